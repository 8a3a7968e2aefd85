package replaystate

import (
	"sync"

	"replaystate/pb"
)

var bypassCounts = map[Cause]*pb.ClientReport{
	BypassNoThread:    {BypassedNoThread: 1},
	BypassError:       {BypassedError: 1},
	BypassTimeout:     {BypassedTimeout: 1},
	BypassCircuitOpen: {BypassedCircuitOpen: 1},
}

// A tally counts what the service has not been told yet.
type tally struct {
	mu     sync.Mutex
	counts *pb.ClientReport
}

func (t *tally) add(more *pb.ClientReport) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts = &pb.ClientReport{
		BypassedNoThread:    t.counts.GetBypassedNoThread() + more.BypassedNoThread,
		BypassedError:       t.counts.GetBypassedError() + more.BypassedError,
		BypassedTimeout:     t.counts.GetBypassedTimeout() + more.BypassedTimeout,
		BypassedCircuitOpen: t.counts.GetBypassedCircuitOpen() + more.BypassedCircuitOpen,
		LostCaptures:        t.counts.GetLostCaptures() + more.LostCaptures,
	}
}

// take returns nil if there is nothing to report.
func (t *tally) take() (counts *pb.ClientReport) {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts, t.counts = t.counts, nil
	return counts
}
