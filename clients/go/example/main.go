// A tool loop on DeepSeek's Chat Completions whose history keeps no reasoning. DeepSeek refuses
// such a history, so the second call succeeds only because the hook restores the reasoning.
//
// It needs REPLAYSTATE_TOKEN and DEEPSEEK_API_KEY. DEEPSEEK_BASE_URL names another endpoint.
package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"replaystate"
)

// A message has no field for reasoning_content.
type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string          `json:"id"`
	Type     string          `json:"type"`
	Function json.RawMessage `json:"function"`
}

var tools = json.RawMessage(`[{"type": "function", "function": {"name": "get_weather",
	"parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}}]`)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	hook, err := replaystate.NewHook(ctx, replaystate.HookConfig{})
	if err != nil {
		return err
	}
	defer hook.Close(ctx)
	client := hook.HTTPClient()
	ctx = replaystate.WithThread(ctx, newThreadID())

	history := []message{{Role: "user", Content: "What is the weather in Paris?"}}
	for {
		answer, err := complete(ctx, client, history)
		if err != nil {
			return err
		}
		if len(answer.ToolCalls) == 0 {
			fmt.Println(answer.Content)
			return nil
		}
		history = append(history, answer)
		for _, call := range answer.ToolCalls {
			history = append(history, message{Role: "tool", ToolCallID: call.ID, Content: "Sunny"})
		}
	}
}

func complete(ctx context.Context, client *http.Client, history []message) (message, error) {
	body, err := json.Marshal(
		map[string]any{"model": "deepseek-v4-pro", "messages": history, "tools": tools})
	if err != nil {
		return message{}, err
	}
	url := cmp.Or(os.Getenv("DEEPSEEK_BASE_URL"), "https://api.deepseek.com") + "/chat/completions"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return message{}, err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("DEEPSEEK_API_KEY"))
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return message{}, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return message{}, err
	}
	var completion struct{ Choices []struct{ Message message } }
	if json.Unmarshal(body, &completion) != nil || len(completion.Choices) == 0 {
		return message{}, fmt.Errorf("%s: %s", response.Status, body)
	}
	return completion.Choices[0].Message, nil
}

func newThreadID() string {
	id := make([]byte, 16)
	rand.Read(id)
	return fmt.Sprintf("weather-%x", id)
}
