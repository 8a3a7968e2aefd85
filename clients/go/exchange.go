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

	"replaystate/pb"
)

const chunkBytes = 32 << 10

var (
	// These statuses are about the credential, the quota or the clock.
	notAboutState = []int{401, 402, 403, 407, 408, 429}

	errSendAgain = errors.New("a cure is stored")
	errSigned    = fmt.Errorf("%w: a request signed with SigV4 cannot be changed", ErrInvalidRequest)
)

// An exchange is one model call: Prepare, send, then Capture or Recover.
type exchange struct {
	service  *service
	base     http.RoundTripper
	request  *http.Request
	body     []byte
	threadID string
	target   *pb.Target

	retried  bool
	prepared *pb.PrepareResponse // Nil after a bypass.
}

func (e *exchange) run() (*http.Response, error) {
	response, err := e.attempt()
	if err == errSendAgain {
		e.retried = true
		return e.attempt()
	}
	return response, err
}

func (e *exchange) attempt() (*http.Response, error) {
	response, err := e.send()
	if err != nil {
		return nil, err
	}
	framing := framingOf(e.target.Url, response.Header)
	stream := &transcript{framing: framing, wire: e.target.Wire}
	switch status := response.StatusCode; {
	case status/100 == 4 && e.enforced() && !slices.Contains(notAboutState, status):
		err = e.rejection(response)
	case status/100 != 2:
	case framing == nil:
		err = e.whole(response)
	case e.service.mode == Strict:
		err = e.heldStream(response, stream)
	default:
		err = e.liveStream(response, stream)
	}
	if err != nil {
		response.Body.Close()
		return nil, err
	}
	return response, nil
}

func (e *exchange) send() (_ *http.Response, err error) {
	request := e.request.Clone(e.request.Context())
	if strings.HasPrefix(request.Header.Get("Authorization"), "AWS4-") {
		err = e.service.bypass(e.threadID, e.target, BypassError, errSigned)
	} else {
		e.prepared, err = e.service.prepare(request.Context(),
			&pb.PrepareRequest{ThreadId: e.threadID, Target: e.target, Request: e.body})
		// net/http decodes a compressed answer only if it asked for one itself.
		request.Header.Del("Accept-Encoding")
	}
	if err != nil {
		return nil, err
	}
	body := e.body
	if e.enforced() {
		body = e.prepared.Request
	}
	request.ContentLength = int64(len(body))
	request.GetBody = func() (io.ReadCloser, error) { return reader(body), nil }
	request.Body = reader(body)
	return e.base.RoundTrip(request)
}

func (e *exchange) enforced() bool { return e.prepared != nil && !e.prepared.Observed }

// recover says whether to send the request again.
func (e *exchange) recover(status int, body []byte) bool {
	return e.enforced() && e.service.recover(e.request.Context(), &pb.RecoverRequest{
		ThreadId:   e.threadID,
		Target:     e.target,
		Receipt:    e.prepared.Receipt,
		HttpStatus: int32(status),
		ErrorBody:  body,
	}) && !e.retried
}

func (e *exchange) answer(whole []byte, events [][]byte) *pb.CaptureRequest {
	return &pb.CaptureRequest{
		ThreadId: e.threadID,
		Target:   e.target,
		Receipt:  e.prepared.GetReceipt(),
		Response: whole,
		Events:   events,
	}
}

func (e *exchange) rejection(response *http.Response) error {
	body, err := buffer(response)
	if err == nil && e.recover(response.StatusCode, body) {
		return errSendAgain
	}
	return err
}

func (e *exchange) whole(response *http.Response) error {
	ctx := e.request.Context()
	body, err := buffer(response)
	if err != nil {
		return err
	}
	if e.service.mode != Strict {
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

func (e *exchange) liveStream(response *http.Response, t *transcript) error {
	// While the application has nothing, an error event can still be answered with a retry.
	first := make([]byte, chunkBytes)
	n, err := response.Body.Read(first)
	t.add(first[:n])
	body := &relay{body: response.Body, held: first[:n], heldErr: err, transcript: t}
	response.Body = body
	if event := t.errorEvent(); event != nil {
		body.settled = t.ends
		if e.recover(http.StatusOK, event) {
			return errSendAgain
		}
	}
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
	return nil
}

func (e *exchange) heldStream(response *http.Response, t *transcript) error {
	for chunk := make([]byte, chunkBytes); !t.broken(); {
		n, err := response.Body.Read(chunk)
		t.add(chunk[:n])
		if err == io.EOF {
			break
		} else if err != nil && t.ending != failed {
			return err
		}
	}
	t.stop(io.EOF)
	response.Body.Close()
	events, err := e.withoutState(t)
	if err != nil {
		return err
	}
	if len(events) == 0 {
		return ErrCutStream
	}
	stream, err := t.framing.encode(events, t.wire)
	rewrite(response, stream)
	return err
}

func (e *exchange) withoutState(t *transcript) ([][]byte, error) {
	ctx := e.request.Context()
	if len(t.events) == 0 {
		return nil, t.failure
	}
	if event := t.errorEvent(); event != nil {
		if e.recover(http.StatusOK, event) {
			return nil, errSendAgain
		}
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
