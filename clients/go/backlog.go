package replaystate

import (
	"context"
	"errors"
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

type queued struct {
	capture *pb.CaptureRequest
	size    int
	expiry  time.Time
}

// A backlog holds the Captures that wait for the service to come back, oldest first.
type backlog struct {
	send      func(context.Context, *pb.CaptureRequest, time.Time) (*pb.CaptureResponse, error)
	delivered func(*pb.CaptureRequest, *pb.CaptureResponse)
	lost      func(*pb.CaptureRequest, Cause, error)

	mu      sync.Mutex
	waiting []*queued
	size    int
	timer   *time.Timer
}

func (b *backlog) add(capture *pb.CaptureRequest) {
	entry := &queued{capture, proto.Size(capture), time.Now().Add(backlogRetryFor)}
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
// The timeout of each counts from began().
func (b *backlog) flush(ctx context.Context, threadID string, began func() time.Time) error {
	for _, entry := range b.list(threadID) {
		reply, err := b.send(ctx, entry.capture, began())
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
			b.delivered(entry.capture, reply)
		} else if found {
			b.lost(entry.capture, LossRefused, err)
		}
	}
	return nil
}

// close tries once more, and gives up on the rest.
func (b *backlog) close(ctx context.Context) error {
	err := b.flush(ctx, "", time.Now)
	b.drop(LossClosed, func(*queued) bool { return true })
	return err
}

func (b *backlog) retry() {
	_ = b.flush(context.Background(), "", time.Now) // The rest waits for the next round.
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
		if threadID == "" || entry.capture.ThreadId == threadID {
			entries = append(entries, entry)
		}
	}
	return entries
}

// drop gives up on the oldest Captures while applies, which runs under the lock, holds.
func (b *backlog) drop(cause Cause, applies func(*queued) bool) {
	var dropped []*queued
	b.mu.Lock()
	for len(b.waiting) > 0 && applies(b.waiting[0]) {
		dropped = append(dropped, b.waiting[0])
		b.remove(b.waiting[0])
	}
	b.mu.Unlock()
	for _, entry := range dropped {
		b.lost(entry.capture, cause, nil)
	}
}

func (b *backlog) remove(entry *queued) bool {
	index := slices.Index(b.waiting, entry)
	if index >= 0 {
		b.waiting = slices.Delete(b.waiting, index, index+1)
		b.size -= entry.size
	}
	return index >= 0
}
