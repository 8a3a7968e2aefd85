package replaystate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"replaystate/pb"
)

var (
	// These statuses are about the credential, the quota or the clock.
	notAboutState = []int{401, 402, 403, 407, 408, 429}

	errRejected = errors.New("replaystate: the provider rejected the prepared request")
	errSigned   = fmt.Errorf("%w: a request signed with SigV4 cannot be changed", ErrInvalidRequest)
)

// An exchange is one model call: Prepare, send, then Capture or Recover.
type exchange struct {
	service  *service
	base     http.RoundTripper
	request  *http.Request
	body     []byte
	threadID string
	target   *pb.Target
	askedAt  time.Time

	prepared     *pb.PrepareResponse // Nil after a bypass.
	originalSent bool
	fallingBack  bool
}

func (e *exchange) run() (*http.Response, error) {
	response, err := e.respond()
	if err != nil || e.service.mode != Strict || response.StatusCode/100 == 2 {
		return response, err
	}
	body, err := buffer(response)
	if err == nil {
		body, err = e.service.redactError(e.request.Context(), body)
	}
	if err != nil {
		return nil, err
	}
	rewrite(response, body)
	return response, nil
}

func (e *exchange) respond() (*http.Response, error) {
	for retried := false; ; retried = true {
		if err := e.prepare(); err != nil {
			return nil, err
		}
		response, rejection, err := e.attempt()
		switch {
		case rejection == nil:
			return response, err
		case e.recover(response.StatusCode, rejection) && !retried:
			response.Body.Close()
		case e.service.mode == Strict || e.originalSent:
			return response, nil
		default:
			return e.fallBack(response)
		}
	}
}

// fallBack sends the original request, which may fare better than the prepared one.
func (e *exchange) fallBack(rejected *http.Response) (*http.Response, error) {
	e.prepared, e.fallingBack = nil, true
	response, rejection, err := e.attempt()
	switch {
	case err == nil && rejection == nil && response.StatusCode/100 == 2:
		rejected.Body.Close()
		return response, nil
	case err == nil:
		response.Body.Close()
	case ended(e.request.Context()) != nil:
		rejected.Body.Close()
		return nil, err
	}
	return rejected, nil
}

// noteAccepted counts a fallback as a bypass, now that it has helped.
func (e *exchange) noteAccepted() {
	if e.fallingBack {
		_ = e.service.bypass(e.threadID, e.target, BypassError, errRejected) // Never in strict mode.
	}
}

func (e *exchange) prepare() (err error) {
	if e.signed() {
		return e.service.bypass(e.threadID, e.target, BypassError, errSigned)
	}
	e.prepared, err = e.service.prepare(e.request.Context(),
		&pb.PrepareRequest{ThreadId: e.threadID, Target: e.target, Request: e.body})
	return err
}

// attempt also returns the body of a rejection, or an error event that came while the application
// had nothing.
func (e *exchange) attempt() (response *http.Response, rejection []byte, err error) {
	if response, err = e.send(); err != nil {
		return nil, nil, err
	}
	if status := response.StatusCode; status/100 == 2 {
		rejection, err = e.receive(response)
	} else if status/100 == 4 && !slices.Contains(notAboutState, status) {
		rejection, err = buffer(response)
	}
	if err != nil {
		response.Body.Close()
		return nil, nil, err
	}
	return response, rejection, nil
}

func (e *exchange) send() (*http.Response, error) {
	request, body := e.request.Clone(e.request.Context()), e.body
	if !e.signed() {
		// net/http decodes a compressed answer only if it asked for one itself.
		request.Header.Del("Accept-Encoding")
	}
	if e.enforced() {
		body = e.prepared.Request
	}
	e.originalSent = e.originalSent || bytes.Equal(body, e.body)
	request.ContentLength = int64(len(body))
	request.GetBody = func() (io.ReadCloser, error) { return reader(body), nil }
	request.Body = reader(body)
	return e.base.RoundTrip(request)
}

func (e *exchange) signed() bool {
	return strings.HasPrefix(e.request.Header.Get("Authorization"), "AWS4-")
}

func (e *exchange) enforced() bool { return e.prepared != nil && !e.prepared.Observed }

// recover says whether a cure was stored.
func (e *exchange) recover(status int, body []byte) bool {
	return e.enforced() && e.service.recover(e.request.Context(), &pb.RecoverRequest{
		ThreadId:   e.threadID,
		Target:     e.target,
		Receipt:    e.prepared.Receipt,
		HttpStatus: int32(status),
		ErrorBody:  body,
	})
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

// buffer reads the body, and leaves it for the application to read again.
func buffer(response *http.Response) ([]byte, error) {
	body, err := io.ReadAll(response.Body)
	response.Body.Close()
	response.Body = reader(body)
	return body, err
}

func rewrite(response *http.Response, body []byte) {
	response.Body, response.ContentLength = reader(body), int64(len(body))
	response.TransferEncoding = nil
	response.Header.Set("Content-Length", strconv.Itoa(len(body)))
}

func reader(body []byte) io.ReadCloser { return io.NopCloser(bytes.NewReader(body)) }
