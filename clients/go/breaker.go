package replaystate

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const failuresToOpen = 3

var errCircuitOpen = fmt.Errorf("%w: the circuit breaker is open", ErrUnavailable)

// isOutage says whether the service failed, as opposed to refusing this one call.
func isOutage(err error) bool {
	return errors.Is(err, ErrUnavailable) || status.Code(err) == codes.Internal
}

// A breaker spares requests the wait for a service that keeps failing.
type breaker struct {
	cooldown time.Duration

	mu       sync.Mutex
	failures int
	probeAt  time.Time
}

func (b *breaker) run(call func() error) error {
	if !b.admits() {
		return errCircuitOpen
	}
	err := call()
	b.record(err)
	return err
}

func (b *breaker) admits() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures >= failuresToOpen {
		if time.Now().Before(b.probeAt) {
			return false
		}
		b.probeAt = time.Now().Add(b.cooldown)
	}
	return true
}

func (b *breaker) record(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if isOutage(err) {
		b.failures++
		b.probeAt = time.Now().Add(b.cooldown)
	} else if err == nil || errors.As(err, new(*Error)) {
		b.failures = 0
	}
}
