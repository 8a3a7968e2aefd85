package replaystate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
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
	if !e.signed() && request.Header.Get("Accept-Encoding") != "identity" {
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
