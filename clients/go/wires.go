package replaystate

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"

	"replaystate/pb"
)

var paths = map[pb.Wire]*regexp.Regexp{
	pb.Wire_WIRE_OPENAI_RESPONSES: regexp.MustCompile(`/responses(/compact)?$`),
	pb.Wire_WIRE_OPENAI_CHAT:      regexp.MustCompile(`/chat/completions$`),
	pb.Wire_WIRE_ANTHROPIC_MESSAGES: regexp.MustCompile(
		`/v1/messages$|/publishers/anthropic/models/[^/]+:(raw|streamRaw)Predict$`),
	pb.Wire_WIRE_GEMINI:           regexp.MustCompile(`:(generate|streamGenerate)Content$`),
	pb.Wire_WIRE_BEDROCK_CONVERSE: regexp.MustCompile(`/model/.+/converse(-stream)?$`),
}

var invokeModel = regexp.MustCompile(`/model/.+/invoke(-with-response-stream)?/?$`)

func wireOf(path string) pb.Wire {
	path = strings.TrimSuffix(path, "/")
	for wire, pattern := range paths {
		if pattern.MatchString(path) && !strings.HasSuffix(path, "/count-tokens:rawPredict") {
			return wire
		}
	}
	return pb.Wire_WIRE_UNSPECIFIED
}

var doneEvent = []byte("[DONE]")

// An ending is what an event says about the end of its stream.
type ending int

const (
	unfinished ending = iota
	complete          // The answer is whole, though more events may follow.
	terminal
	failed
)

// A payload has the fields of an event that can end a stream.
type payload struct {
	Type        string
	Error       any
	MessageStop any
	Choices     []struct {
		FinishReason string `json:"finish_reason"`
	}
	Candidates []struct{ FinishReason string }
}

// parseEvent leaves what it cannot read for the service and the application to judge.
func parseEvent(event []byte) (p payload) {
	_ = json.Unmarshal(event, &p)
	return p
}

func endingOf(wire pb.Wire, event []byte) ending {
	if wire == pb.Wire_WIRE_BEDROCK_CONVERSE {
		if name, _ := bedrockEvent(event); isException(name) {
			return failed
		}
	}
	p := parseEvent(event)
	switch {
	case isFilled(p.Error), p.Type == "error", p.Type == "response.failed":
		return failed
	case bytes.Equal(event, doneEvent), p.MessageStop != nil, p.Type == "message_stop",
		p.Type == "response.completed", p.Type == "response.incomplete":
		return terminal
	}
	for _, candidate := range p.Candidates {
		if candidate.FinishReason != "" {
			return terminal
		}
	}
	for _, choice := range p.Choices {
		if choice.FinishReason != "" {
			return complete
		}
	}
	return unfinished
}

// isFilled is false for the empty error that some gateways put in every chunk.
func isFilled(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) > 0
	case []any:
		return len(value) > 0
	}
	return value != nil && value != "" && value != false && value != 0.0
}

// bedrockEvent splits {"<event type>": <payload>}, the service's form of a Bedrock event.
func bedrockEvent(event []byte) (string, []byte) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(event, &members)
	for name, body := range members {
		return name, body
	}
	return "", nil
}

func isException(name string) bool { return strings.HasSuffix(name, "Exception") }
