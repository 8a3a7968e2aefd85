package replaystate

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Mode says how far a hook goes.
type Mode string

const (
	// Enforce sends the prepared request, and the original one if Prepare fails.
	Enforce Mode = "enforce"
	// Observe sends the original request, and reports what Prepare would have done.
	Observe Mode = "observe"
	// Strict hands back answers without state, strips unknown state and fails closed.
	Strict Mode = "strict"
)

// HookConfig sets up a [Hook]. The zero value works.
type HookConfig struct {
	// Client defaults to one set up from the environment, which closes with the hook.
	Client *Client
	// Mode defaults to [Enforce].
	Mode Mode
	// Timeout is the time that each call to the service may take. The default is 2 s.
	Timeout time.Duration
	// BreakerCooldown is the time between trials of a service that has been failing. The default
	// is 5 s.
	BreakerCooldown time.Duration
	// NeverDemote drops reasoning that cannot be restored, instead of demoting it to text.
	NeverDemote bool
	// OnEvent may be called from several goroutines at once. A panic in it is logged.
	OnEvent func(Event)
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Hook makes the Prepare, Capture and Recover calls for the requests that go through its
// transports. It is safe for concurrent use.
type Hook struct {
	service    *service
	ownsClient bool
}

// NewHook checks the token. An unreachable service is a warning, and in strict mode an error.
func NewHook(ctx context.Context, config HookConfig) (_ *Hook, err error) {
	mode := cmp.Or(config.Mode, Enforce)
	if !slices.Contains([]Mode{Enforce, Observe, Strict}, mode) {
		return nil, misconfigured("Mode must be one of enforce, observe, strict")
	}
	if config.Timeout < 0 {
		return nil, misconfigured("Timeout must not be negative")
	}
	hook := &Hook{ownsClient: config.Client == nil}
	if hook.ownsClient {
		if config.Client, err = NewClient(Config{}); err != nil {
			return nil, err
		}
	}
	client := *config.Client // The same connections and memory, with less patience.
	client.timeout = cmp.Or(config.Timeout, 2*time.Second)
	s := &service{client: &client, mode: mode, neverDemote: config.NeverDemote}
	if mode != Strict {
		client.retryFor = 250 * time.Millisecond
		s.breaker.cooldown = cmp.Or(config.BreakerCooldown, 5*time.Second)
	}
	s.notifier = &notifier{
		logger:   cmp.Or(config.Logger, slog.Default()),
		onEvent:  config.OnEvent,
		warnedAt: map[Cause]time.Time{},
	}
	unhurried := client // No request waits for the queue, so a large answer may take longer there.
	unhurried.timeout = max(client.timeout, config.Client.timeout)
	s.backlog = backlog{
		send: s.sender(context.Background(), &unhurried), delivered: s.captured, lost: s.lose}
	hook.service = s
	if err := hook.checkToken(ctx); err != nil {
		_ = hook.Close(ctx) // Nothing is queued yet.
		return nil, err
	}
	return hook, nil
}

func (h *Hook) checkToken(ctx context.Context) error {
	strict := h.service.mode == Strict
	token, err := h.service.client.CheckToken(ctx)
	switch {
	case isOutage(err) && !strict:
		h.service.notifier.warn("", "the service cannot be reached", "error", err)
	case err != nil:
		return err
	case !slices.Contains(token.Permissions, "replay"):
		return &Error{Code: codes.PermissionDenied, Reason: "MISSING_PERMISSION",
			status: status.New(codes.PermissionDenied, "a hook's token needs the permission replay")}
	case token.Observe && strict:
		return errTenantObserves
	}
	return nil
}

// Close delivers the Captures that are still queued. An error means that some were lost.
// It does so even if ctx has been cancelled, as a program's is when it shuts down, but keeps to a
// deadline.
func (h *Hook) Close(ctx context.Context) error {
	if h.ownsClient {
		defer h.service.client.Close()
	}
	deadline, bounded := ctx.Deadline()
	ctx = context.WithoutCancel(ctx)
	if bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	return h.service.backlog.close(ctx, h.service.sender(ctx, h.service.client))
}

// HTTPClient returns a client for a provider's SDK, on [http.DefaultTransport].
func (h *Hook) HTTPClient() *http.Client { return &http.Client{Transport: h.Transport(nil, "")} }

// Transport wraps base, or [http.DefaultTransport] if that is nil. The account is a stable label
// for the credential's owner, never the key, and may be empty.
func (h *Hook) Transport(base http.RoundTripper, account string) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	return &transport{h.service, base, account}
}
