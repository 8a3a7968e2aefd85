package replaystate

import (
	"io"
	"net/http"

	"replaystate/pb"
)

// receive takes a successful response, and returns the error event with which it began, if any.
func (e *exchange) receive(response *http.Response) ([]byte, error) {
	framing := framingOf(e.target.Url, response.Header)
	if framing == nil {
		return nil, e.whole(response, head{})
	}
	start := readHead(response.Body)
	if start.isJSON {
		return nil, e.whole(response, start)
	}
	t := &transcript{framing: framing, wire: e.target.Wire}
	t.add(start.bytes)
	if e.service.mode == Strict {
		return e.heldStream(response, t, start.err)
	}
	return e.liveStream(response, t, start), nil
}

func (e *exchange) whole(response *http.Response, start head) error {
	ctx := e.request.Context()
	if start.err != nil && start.err != io.EOF {
		return start.err
	}
	body, err := buffer(response)
	if err != nil {
		return err
	}
	if start.bytes != nil {
		body = append(start.bytes, body...)
		response.Body = reader(body)
	}
	if e.service.mode != Strict {
		e.noteAccepted()
		e.service.capture(ctx, e.answer(body, nil))
		return nil
	}
	reply, err := e.service.captureOrFail(ctx, e.answer(body, nil))
	clean := reply.GetResponse()
	if err == nil && len(clean) == 0 {
		clean, err = e.service.redact(ctx, body)
	}
	rewrite(response, clean)
	return err
}

func (e *exchange) liveStream(response *http.Response, t *transcript, start head) []byte {
	body := &relay{body: response.Body, held: start, transcript: t}
	response.Body = body
	body.settle = func() {
		switch {
		case len(t.events) == 0:
			e.service.lose(e.answer(nil, nil), LossUnreadable, t.failure)
		case t.ending == failed:
			e.recover(http.StatusOK, t.errorEvent())
		default:
			e.service.capture(e.request.Context(), e.answer(nil, t.events))
		}
	}
	rejection := t.errorEvent()
	if rejection == nil {
		e.noteAccepted()
	} else {
		body.settled = t.ends
	}
	return rejection
}

// heldStream reads on from a head that came with err.
func (e *exchange) heldStream(response *http.Response, t *transcript, err error) ([]byte, error) {
	for chunk := make([]byte, chunkBytes); err == nil && !t.broken(); {
		var n int
		n, err = response.Body.Read(chunk)
		t.add(chunk[:n])
	}
	if err != nil && err != io.EOF && t.ending != failed {
		return nil, err
	}
	t.stop(io.EOF)
	response.Body.Close()
	events, err := e.withoutState(t)
	if err != nil {
		return nil, err
	}
	if len(events) == 0 {
		return nil, ErrCutStream
	}
	stream, err := t.framing.encode(events, t.wire)
	rewrite(response, stream)
	return t.errorEvent(), err
}

func (e *exchange) withoutState(t *transcript) ([][]byte, error) {
	ctx := e.request.Context()
	if len(t.events) == 0 {
		return nil, t.failure
	}
	if event := t.errorEvent(); event != nil {
		redacted, err := e.service.redact(ctx, event)
		return [][]byte{redacted}, err
	}
	reply, err := e.service.captureOrFail(ctx, e.answer(nil, t.events))
	return reply.GetEvents(), err
}

func (e *exchange) answer(whole []byte, events [][]byte) answer {
	return answer{&pb.CaptureRequest{
		ThreadId: e.threadID,
		Target:   e.target,
		Receipt:  e.prepared.GetReceipt(),
		Response: whole,
		Events:   events,
	}, e.askedAt}
}
