package replaystate

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"replaystate/pb"
)

// A transport picks the model calls out of the requests that pass through it.
type transport struct {
	service *service
	base    http.RoundTripper
	account string
}

var errNoThread = misconfigured("no thread id: use WithThread, or the header %s", ThreadHeader)

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	threadID := cmp.Or(request.Header.Get(ThreadHeader), ThreadFrom(request.Context()))
	// An AWS signature lists the headers that it covers, and fails without one of them.
	isSigned := strings.Contains(request.Header.Get("Authorization"), strings.ToLower(ThreadHeader))
	if request.Header.Values(ThreadHeader) != nil && !isSigned {
		request = request.Clone(request.Context())
		request.Header.Del(ThreadHeader)
	}
	if request.Method == http.MethodPost && invokeModel.MatchString(request.URL.Path) {
		t.service.notifier.warnOfInvokeModel()
	}
	wire := wireOf(request.URL.Path)
	if request.Method != http.MethodPost || request.Body == nil || wire == pb.Wire_WIRE_UNSPECIFIED {
		return t.base.RoundTrip(request)
	}
	u := request.URL
	endpoint := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	target := &pb.Target{Wire: wire, Url: endpoint.String(), Account: t.account}
	if threadID == "" {
		if err := t.service.bypass("", target, BypassNoThread, errNoThread); err != nil {
			request.Body.Close()
			return nil, err
		}
		return t.base.RoundTrip(request)
	}
	body, err := readAndClose(request.Body, request.ContentLength)
	if err != nil {
		return nil, err
	}
	return (&exchange{
		service:  t.service,
		base:     t.base,
		request:  request,
		body:     body,
		threadID: threadID,
		target:   target,
		askedAt:  time.Now(),
	}).run()
}

// CloseIdleConnections lets [http.Client.CloseIdleConnections] reach the wrapped transport.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}
