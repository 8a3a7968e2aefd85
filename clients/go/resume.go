package replaystate

import (
	"bytes"
	"context"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"replaystate/pb"
)

const stepOverhead = 1024

// A keeper gives a body that nobody will change: a copy, or the body itself.
type keeper func([]byte) []byte

// prepareSince sends as little of the request as it can, and returns the whole prepared one.
func (c *Client) prepareSince(
	ctx context.Context, in *pb.PrepareRequest, began time.Time, keep keeper,
) (*pb.PrepareResponse, error) {
	send := func(from *pb.ResumePoint, report *pb.ClientReport) (*pb.PrepareResponse, error) {
		return callSince(ctx, c, stub.Prepare, &pb.PrepareRequest{
			ThreadId:         in.ThreadId,
			Target:           in.Target,
			Request:          in.Request[from.GetRequestOffset():],
			KeepUnknownState: in.KeepUnknownState,
			Observe:          in.Observe,
			NeverDemote:      in.NeverDemote,
			DryRun:           in.DryRun,
			Resume:           from.GetToken(),
			ClientReport:     report,
		}, began)
	}

	key := keyOf(in)
	last := c.memory.get(key)
	point := last.sharedWith(in.Request)
	reply, err := send(point, in.ClientReport)
	if reply.GetResumeMissed() {
		reply, err = send(nil, nil) // A miss has counted the report too.
	} else if err == nil && point != nil {
		// Unlike slices.Concat, this does not clear the memory first.
		reply.Request = bytes.Join([][]byte{last.prepared[:point.PreparedOffset], reply.Request}, nil)
	}
	if err != nil {
		return nil, err
	}
	c.memory.put(key, lastStep{in.Request, reply.Request, reply.ResumePoints}, keep)
	reply.ResumePoints = nil
	return reply, nil
}

type stepKey struct {
	threadID, url, account, model                  string
	wire                                           pb.Wire
	keepUnknownState, observe, neverDemote, dryRun bool
}

func keyOf(in *pb.PrepareRequest) stepKey {
	t := in.GetTarget()
	return stepKey{
		in.ThreadId, t.GetUrl(), t.GetAccount(), t.GetModel(), t.GetWire(),
		in.KeepUnknownState, in.Observe, in.NeverDemote, in.DryRun,
	}
}

// A lastStep is a thread's last Prepare, which lets the next send only what is new.
type lastStep struct {
	request, prepared []byte
	points            []*pb.ResumePoint
}

func (s lastStep) size() int { return len(s.request) + len(s.prepared) + stepOverhead }

// sharedWith returns the last point up to which request equals this step's, or nil.
func (s lastStep) sharedWith(request []byte) (shared *pb.ResumePoint) {
	for _, point := range s.points {
		start := shared.GetRequestOffset()
		if !bytes.HasPrefix(request[start:], s.request[start:point.RequestOffset]) {
			break
		}
		shared = point
	}
	return shared
}

// A memory holds the most recent steps that fit in a number of bytes.
type memory struct {
	budget int

	mu    sync.Mutex
	used  int
	steps *simplelru.LRU[stepKey, lastStep]
}

func newMemory(budget int) *memory {
	m := &memory{budget: max(budget, 0)}
	m.steps, _ = simplelru.NewLRU(math.MaxInt, func(_ stepKey, s lastStep) { m.used -= s.size() })
	return m
}

func (m *memory) get(key stepKey) lastStep {
	m.mu.Lock()
	defer m.mu.Unlock()
	step, _ := m.steps.Get(key)
	return step
}

func (m *memory) put(key stepKey, step lastStep, keep keeper) {
	fits := len(step.points) > 0 && step.size() <= m.budget
	if fits {
		step.request, step.prepared = keep(step.request), keep(step.prepared)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.steps.Remove(key)
	if fits {
		m.steps.Add(key, step)
		m.used += step.size()
	}
	for m.used > m.budget {
		m.steps.RemoveOldest()
	}
}

func (m *memory) forget(threadID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range m.steps.Keys() {
		if key.threadID == threadID {
			m.steps.Remove(key)
		}
	}
}
