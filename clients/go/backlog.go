package replaystate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"replaystate/pb"
)

const (
	backlogAnswers    = 1000
	backlogBytes      = 64 << 20
	backlogRetryEvery = time.Second
	backlogRetryFor   = 5 * time.Minute
)

// An answer is a Capture to make. Its message is shared, so a sender changes only a copy.
type answer struct {
	*pb.CaptureRequest
	askedAt time.Time // When the application made the model call.
}

type queued struct {
	answer answer
	size   int
	expiry time.Time
}

type sender func(answer) (*pb.CaptureResponse, error)

// A backlog holds the Captures that wait for the service to come back, oldest first.
type backlog struct {
	send      sender // For the tries in the background.
	delivered func(answer, *pb.CaptureResponse)
	lost      func(answer, Cause, error)

	mu      sync.Mutex
	waiting []*queued
	size    int
	timer   *time.Timer
}

func (b *backlog) add(a answer) {
	entry := &queued{a, proto.Size(a.CaptureRequest), time.Now().Add(backlogRetryFor)}
	if entry.size > backlogBytes {
		b.lost(a, LossQueueFull, nil)
		return
	}
	b.mu.Lock()
	b.waiting = append(b.waiting, entry)
	b.size += entry.size
	if b.timer == nil {
		b.timer = time.AfterFunc(backlogRetryEvery, b.retry)
	}
	b.mu.Unlock()
	b.drop(LossQueueFull, func(*queued) bool {
		return len(b.waiting) > backlogAnswers || b.size > backlogBytes
	})
}

// flush delivers one thread's Captures, or all for an empty id, until the service is unavailable.
func (b *backlog) flush(ctx context.Context, threadID string, send sender) error {
	for _, entry := range b.list(threadID) {
		reply, err := send(entry.answer)
		if errors.Is(err, ErrDeadline) && threadID == "" { // The fault may be this answer's alone.
			b.postpone(entry.answer.ThreadId)
		}
		if errors.Is(err, ErrUnavailable) || (err != nil && ended(ctx) != nil) {
			return err
		}
		if isOutage(err) {
			continue // One answer that the service fails on holds up no other.
		}
		b.mu.Lock()
		found := b.remove(entry) // Another flush may have been quicker.
		b.mu.Unlock()
		if found && err == nil {
			b.delivered(entry.answer, reply)
		} else if found {
			b.lost(entry.answer, LossRefused, err)
		}
	}
	return nil
}

// close tries once more, and gives up on the rest.
func (b *backlog) close(ctx context.Context, send sender) error {
	err := b.flush(ctx, "", send)
	if lost := b.drop(LossClosed, func(*queued) bool { return true }); lost > 0 {
		return fmt.Errorf("%w (queued Captures lost: %d)", cmp.Or(err, ErrUnavailable), lost)
	}
	return nil
}

func (b *backlog) retry() {
	_ = b.flush(context.Background(), "", b.send) // The rest waits for the next round.
	b.drop(LossExpired, func(q *queued) bool { return time.Now().After(q.expiry) })
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) > 0 {
		b.timer.Reset(backlogRetryEvery)
	} else {
		b.timer = nil
	}
}

func (b *backlog) list(threadID string) (entries []*queued) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, entry := range b.waiting {
		if threadID == "" || entry.answer.ThreadId == threadID {
			entries = append(entries, entry)
		}
	}
	return entries
}

// postpone moves a thread's Captures to the back, in their order.
func (b *backlog) postpone(threadID string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var others, its []*queued
	for _, entry := range b.waiting {
		if entry.answer.ThreadId == threadID {
			its = append(its, entry)
		} else {
			others = append(others, entry)
		}
	}
	b.waiting = append(others, its...)
}

// drop gives up on each Capture, from the front, for which applies holds, and counts them.
// applies runs under the lock.
func (b *backlog) drop(cause Cause, applies func(*queued) bool) int {
	var dropped []*queued
	b.mu.Lock()
	for _, entry := range slices.Clone(b.waiting) {
		if applies(entry) && b.remove(entry) {
			dropped = append(dropped, entry)
		}
	}
	b.mu.Unlock()
	for _, entry := range dropped {
		b.lost(entry.answer, cause, nil)
	}
	return len(dropped)
}

func (b *backlog) remove(entry *queued) bool {
	index := slices.Index(b.waiting, entry)
	if index >= 0 {
		b.waiting = slices.Delete(b.waiting, index, index+1)
		b.size -= entry.size
	}
	return index >= 0
}
