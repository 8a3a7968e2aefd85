package replaystate

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/protocol/eventstream"

	"replaystate/pb"
)

// A framing is one of the three ways in which providers frame a stream's JSON payloads. A value
// decodes one stream.
type framing interface {
	// decode takes the stream's chunks in order, and returns the payloads that each finishes.
	decode(chunk []byte) ([][]byte, error)
	encode(events [][]byte, wire pb.Wire) ([]byte, error)
}

// framingOf returns nil for an answer that is not streamed.
func framingOf(url string, header http.Header) framing {
	switch kind := strings.ToLower(header.Get("Content-Type")); {
	case strings.Contains(kind, "amazon.eventstream"):
		return &awsEventStream{}
	case !strings.Contains(kind, "json"): // Not every stream names its type.
		return &serverSentEvents{}
	case strings.HasSuffix(strings.TrimSuffix(url, "/"), "streamGenerateContent"):
		return &jsonArray{}
	}
	return nil
}

type serverSentEvents struct {
	line    []byte
	data    [][]byte
	afterCR bool
}

func (s *serverSentEvents) decode(chunk []byte) (events [][]byte, _ error) {
	for _, char := range chunk {
		switch {
		case char == '\n' && s.afterCR:
		case char != '\n' && char != '\r':
			s.line = append(s.line, char)
		case len(s.line) > 0:
			line := bytes.TrimPrefix(s.line, []byte(byteOrderMark))
			if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
				s.data = append(s.data, bytes.TrimPrefix(value, []byte(" ")))
			}
			s.line = nil
		default:
			if event := bytes.TrimSpace(bytes.Join(s.data, []byte("\n"))); len(event) > 0 {
				events = append(events, event)
			}
			s.data = nil
		}
		s.afterCR = char == '\r'
	}
	return events, nil
}

var (
	eventName = regexp.MustCompile(`^[\w.]+$`)
	lineBreak = regexp.MustCompile(`\r\n?|\n`)
)

func (*serverSentEvents) encode(events [][]byte, wire pb.Wire) ([]byte, error) {
	if wire == pb.Wire_WIRE_OPENAI_CHAT && !bytes.Equal(events[len(events)-1], doneEvent) {
		events = append(events, doneEvent)
	}
	var stream bytes.Buffer
	for _, event := range events {
		if name := parseEvent(event).Type; eventName.MatchString(name) {
			stream.WriteString("event: " + name + "\n")
		}
		stream.WriteString("data: " + lineBreak.ReplaceAllString(string(event), "\ndata: ") + "\n\n")
	}
	return stream.Bytes(), nil
}

// A jsonArray is Gemini's stream without alt=sse.
type jsonArray struct {
	event           []byte
	depth           int
	quoted, escaped bool
}

func (a *jsonArray) decode(chunk []byte) (events [][]byte, _ error) {
	for _, char := range chunk {
		if a.depth == 0 && char != '{' {
			continue
		}
		a.event = append(a.event, char)
		switch {
		case a.escaped || char == '\\':
			a.escaped = !a.escaped
		case char == '"':
			a.quoted = !a.quoted
		case char == '{' && !a.quoted:
			a.depth++
		case char == '}' && !a.quoted:
			if a.depth--; a.depth == 0 {
				events, a.event = append(events, a.event), nil
			}
		}
	}
	return events, nil
}

func (*jsonArray) encode(events [][]byte, _ pb.Wire) ([]byte, error) {
	return []byte("[" + string(bytes.Join(events, []byte(","))) + "]"), nil
}

type awsEventStream struct{ pending []byte }

func (a *awsEventStream) decode(chunk []byte) (events [][]byte, _ error) {
	a.pending = append(a.pending, chunk...)
	for len(a.pending) >= 4 {
		length := binary.BigEndian.Uint32(a.pending)
		if uint32(len(a.pending)) < length {
			break
		}
		message, err := eventstream.NewDecoder().Decode(bytes.NewReader(a.pending[:length]), nil)
		if err != nil {
			return nil, err
		}
		a.pending = a.pending[length:]
		events = append(events, fromBedrock(message))
	}
	return events, nil
}

// fromBedrock makes {"<event type>": <payload>}, the service's form of a Bedrock event.
func fromBedrock(message eventstream.Message) []byte {
	header := func(name string) string {
		text, _ := message.Headers.Get(name).(eventstream.StringValue)
		return string(text)
	}
	name, body := cmp.Or(header(":event-type"), header(":exception-type")), message.Payload
	if name == "" { // An error that the API does not model has no payload.
		name = "unknownException"
		text := header(":error-code") + ": " + header(":error-message")
		body, _ = json.Marshal(map[string]string{"message": text})
	}
	quoted, _ := json.Marshal(name)
	return []byte("{" + string(quoted) + ":" + cmp.Or(string(body), "{}") + "}")
}

func (*awsEventStream) encode(events [][]byte, _ pb.Wire) ([]byte, error) {
	var stream bytes.Buffer
	for _, event := range events {
		name, body := bedrockEvent(event)
		kind := "event"
		if isException(name) {
			kind = "exception"
		}
		message := eventstream.Message{Payload: body}
		message.Headers.Set(":message-type", eventstream.StringValue(kind))
		message.Headers.Set(":"+kind+"-type", eventstream.StringValue(name))
		message.Headers.Set(":content-type", eventstream.StringValue("application/json"))
		if err := eventstream.NewEncoder().Encode(&stream, message); err != nil {
			return nil, err
		}
	}
	return stream.Bytes(), nil
}
