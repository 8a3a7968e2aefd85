package replaystate

import (
	"fmt"
	"io"
	"sync"

	"replaystate/pb"
)

// A transcript holds the payloads of one stream so far.
type transcript struct {
	framing framing
	wire    pb.Wire
	size    int
	events  [][]byte
	ending  ending
	failure error // Why the stream cannot be captured.
}

func (t *transcript) add(chunk []byte) {
	events, err := t.framing.decode(chunk)
	if t.size += len(chunk); t.size > maxMessageBytes {
		err = fmt.Errorf("%w: the stream is over 64 MiB", ErrLimit)
	}
	if err != nil {
		t.failure, t.events = err, nil
		return
	}
	for _, event := range events {
		if t.ending != failed { // So an error is the last event.
			t.events = append(t.events, event)
			t.ending = max(t.ending, endingOf(t.wire, event))
		}
	}
}

// end ends an event that the stream left without its blank line.
func (t *transcript) end() {
	if !t.settled() {
		t.add([]byte("\n\n"))
	}
}

// settled says that later chunks cannot matter to Capture.
func (t *transcript) settled() bool { return t.failure != nil || t.ending >= terminal }

func (t *transcript) errorEvent() []byte {
	if t.ending != failed {
		return nil
	}
	return t.events[len(t.events)-1]
}

// A relay passes on each chunk of a stream as it arrives. It calls settle at most once, and before
// the application has the chunk that ends the answer.
type relay struct {
	body io.ReadCloser
	// The first chunk, which the transcript already holds, and the error that came with it.
	held    []byte
	heldErr error

	mu         sync.Mutex // Close may interrupt Read.
	transcript *transcript
	settle     func()
}

func (r *relay) Read(p []byte) (n int, err error) {
	if len(r.held) == 0 && r.heldErr == nil {
		n, err = r.body.Read(p)
		r.note(p[:n], err)
		return n, err
	}
	r.note(nil, r.heldErr)
	n = copy(p, r.held)
	if r.held = r.held[n:]; len(r.held) > 0 {
		return n, nil
	}
	return n, r.heldErr
}

func (r *relay) Close() error {
	err := r.body.Close()
	r.note(nil, io.ErrClosedPipe)
	return err
}

func (r *relay) note(chunk []byte, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.settle == nil {
		return
	}
	t := r.transcript
	if !t.settled() {
		t.add(chunk)
	}
	if err == io.EOF {
		t.end()
	}
	if err == io.EOF || t.settled() || (err != nil && t.ending == complete) {
		r.settle()
		r.settle, r.transcript = nil, nil
	}
}
