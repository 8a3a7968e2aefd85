// Posts a file's bytes, through the Go hook if a thread is named, and times the answer.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"replaystate"
)

func main() {
	ctx := context.Background()
	hook := must(replaystate.NewHook(ctx, replaystate.HookConfig{}))
	defer hook.Close(ctx)
	hooked := hook.HTTPClient()
	for questions := json.NewDecoder(os.Stdin); questions.More(); {
		var question struct{ URL, File, Thread string }
		must(0, questions.Decode(&question))
		client := http.DefaultClient
		if question.Thread != "" {
			client = hooked
		}
		body := must(os.ReadFile(question.File))
		result := post(replaystate.WithThread(ctx, question.Thread), client, question.URL, body)
		must(0, json.NewEncoder(os.Stdout).Encode(result))
	}
}

func post(ctx context.Context, client *http.Client, url string, body []byte) map[string]any {
	started := time.Now()
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	response := must(client.Do(request))
	defer response.Body.Close()
	reader := bufio.NewReader(response.Body)
	must(reader.Peek(1))
	first := time.Since(started).Seconds()
	answer := must(io.ReadAll(reader))
	total := time.Since(started).Seconds()
	return map[string]any{"first": first, "total": total, "answer": string(answer)}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
