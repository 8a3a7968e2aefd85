package replaystate

import (
	"bytes"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"replaystate/pb"
)

const stepOverhead = 1024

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

func (m *memory) put(key stepKey, step lastStep) {
	keep := len(step.points) > 0 && step.size() <= m.budget
	if keep { // The caller may reuse its buffer, and the one that it gets back.
		step.request, step.prepared = bytes.Clone(step.request), bytes.Clone(step.prepared)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.steps.Remove(key)
	if keep {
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
