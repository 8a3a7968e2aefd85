package replaystate

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"

	"replaystate/pb"
)

const (
	chunkBytes = 32 << 10
	blank      = " \t\r\n" + byteOrderMark
)

// A head is a body's start, up to the first chunk that is not blank, and the error that came with it.
type head struct {
	bytes []byte
	err   error
	// No stream starts with a brace, as a whole answer under a wrong content type does.
	isJSON bool
}

func readHead(body io.Reader) (h head) {
	for chunk := make([]byte, chunkBytes); h.err == nil; {
		var n int
		n, h.err = body.Read(chunk)
		h.bytes = append(h.bytes, chunk[:n]...)
		for _, char := range chunk[:n] {
			if strings.IndexByte(blank, char) < 0 {
				h.isJSON = char == '{'
				return h
			}
		}
	}
	return h
}

// A transcript holds the payloads of one stream so far.
type transcript struct {
	framing framing
	wire    pb.Wire
	size    int
	events  [][]byte
	ending  ending
	failure error // Why the stream cannot be captured.
	// Counts the times that the stream seemed over. Each of Gemini's candidates has its own end.
	ends int
}

func (t *transcript) add(chunk []byte) {
	if t.broken() {
		return
	}
	events, err := t.framing.decode(chunk)
	if t.size += len(chunk); t.size > maxMessageBytes {
		err = fmt.Errorf("%w: the stream is over 64 MiB", ErrLimit)
	}
	if err != nil {
		t.failure, t.events = err, nil
		t.ends++
		return
	}
	for _, event := range events {
		if t.broken() || (t.ends > 0 && bytes.Equal(event, doneEvent)) {
			continue
		}
		t.events = append(t.events, event)
		ending := endingOf(t.wire, event)
		if t.ending = max(t.ending, ending); ending >= terminal {
			t.ends++
		}
	}
}

// stop notes the error that ended the reading, which is io.EOF at the stream's end.
func (t *transcript) stop(err error) {
	if err == io.EOF {
		t.add([]byte("\n\n")) // The last event may lack its blank line.
	}
	if err == io.EOF || t.ending == complete {
		t.ends = max(t.ends, 1)
	}
}

// broken says that later chunks cannot matter.
func (t *transcript) broken() bool { return t.failure != nil || t.ending == failed }

func (t *transcript) errorEvent() []byte {
	if t.ending != failed || t.failure != nil {
		return nil
	}
	return t.events[len(t.events)-1]
}

// A relay passes on each chunk of a stream as it arrives. It calls settle before the application
// has a chunk that ends the answer.
type relay struct {
	body io.ReadCloser
	held head // The transcript already holds it.

	mu         sync.Mutex // Close may interrupt Read.
	transcript *transcript
	settle     func()
	settled    int
}

func (r *relay) Read(p []byte) (n int, err error) {
	if len(r.held.bytes) == 0 && r.held.err == nil {
		n, err = r.body.Read(p)
		r.note(p[:n], err)
		return n, err
	}
	r.note(nil, r.held.err)
	n = copy(p, r.held.bytes)
	if r.held.bytes = r.held.bytes[n:]; len(r.held.bytes) > 0 {
		return n, nil
	}
	return n, r.held.err
}

func (r *relay) Close() error {
	err := r.body.Close()
	r.note(nil, io.ErrClosedPipe)
	return err
}

func (r *relay) note(chunk []byte, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.transcript.add(chunk)
	if err != nil {
		r.transcript.stop(err)
	}
	if r.settled < r.transcript.ends {
		r.settled = r.transcript.ends
		r.settle()
	}
}
