package replaystate

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/protobuf/proto"

	"replaystate/pb"
)

// A service makes a hook's calls, and decides what happens when they fail.
type service struct {
	client      *Client
	mode        Mode
	neverDemote bool
	notifier    *notifier
	breaker     breaker
	backlog     backlog
	unreported  tally
}

var errTenantObserves = misconfigured("strict mode cannot work for a tenant in observe mode")

// prepare returns no reply and no error for a bypass.
func (s *service) prepare(ctx context.Context, in *pb.PrepareRequest) (*pb.PrepareResponse, error) {
	in.KeepUnknownState, in.Observe = s.mode != Strict, s.mode == Observe
	in.NeverDemote = s.neverDemote
	var reply *pb.PrepareResponse
	err := s.backlog.flush(ctx, in.ThreadId)
	if err == nil {
		err = s.reporting(func(report *pb.ClientReport) (err error) {
			in.ClientReport = report
			reply, err = s.client.Prepare(ctx, in)
			return err
		})
	}
	switch {
	case err == nil && reply.Observed && s.mode == Strict:
		return nil, errTenantObserves
	case err == nil:
		s.notifier.emit(Event{Kind: Prepared, ThreadID: in.ThreadId,
			Outcomes: reply.Outcomes, Repairs: reply.Repairs, Observed: reply.Observed})
		return reply, nil
	case ended(ctx) != nil, errors.Is(err, ErrRefused) && s.mode != Observe:
		return nil, err
	case errors.Is(err, errCircuitOpen):
		return nil, s.bypass(in.ThreadId, BypassCircuitOpen, err)
	case errors.Is(err, ErrDeadline):
		return nil, s.bypass(in.ThreadId, BypassTimeout, err)
	}
	return nil, s.bypass(in.ThreadId, BypassError, err)
}

var bypassCounts = map[BypassCause]*pb.ClientReport{
	BypassNoThread:    {BypassedNoThread: 1},
	BypassError:       {BypassedError: 1},
	BypassTimeout:     {BypassedTimeout: 1},
	BypassCircuitOpen: {BypassedCircuitOpen: 1},
}

// bypass notes that a request goes out as it is. Strict mode returns why instead.
func (s *service) bypass(threadID string, cause BypassCause, why error) error {
	if s.mode == Strict {
		return why
	}
	s.unreported.add(bypassCounts[cause])
	s.notifier.emit(Event{Kind: Bypassed, ThreadID: threadID, Cause: cause, Err: why})
	return nil
}

// capture never fails a paid answer, and goes on if the application cancels its request.
func (s *service) capture(ctx context.Context, in *pb.CaptureRequest) {
	if reply, err := s.sendCapture(context.WithoutCancel(ctx), in); isOutage(err) {
		s.backlog.add(in)
	} else {
		s.captured(in.ThreadId, reply, err)
	}
}

// captureStrictly returns the answer without state, or fails.
func (s *service) captureStrictly(
	ctx context.Context, in *pb.CaptureRequest,
) (*pb.CaptureResponse, error) {
	in.ReturnEvents = len(in.Events) > 0
	reply, err := s.sendCapture(ctx, in)
	if err == nil {
		s.captured(in.ThreadId, reply, nil)
	}
	return reply, err
}

// captured notes that a Capture has arrived, or is lost.
func (s *service) captured(threadID string, reply *pb.CaptureResponse, err error) {
	if err != nil {
		s.unreported.add(&pb.ClientReport{LostCaptures: 1})
		s.notifier.emit(Event{Kind: CaptureLost, ThreadID: threadID, Err: err})
		return
	}
	s.notifier.emit(Event{
		Kind: Captured, ThreadID: threadID, Reasoning: reply.Reasoning, Ignored: reply.Ignored})
}

// recover says whether to prepare and send again.
func (s *service) recover(ctx context.Context, in *pb.RecoverRequest) bool {
	var reply *pb.RecoverResponse
	err := s.guarded(func() (err error) {
		reply, err = s.client.Recover(context.WithoutCancel(ctx), in)
		return err
	})
	if err != nil {
		s.notifier.warn(in.ThreadId, "Recover failed", "error", err)
		return false
	}
	s.notifier.emit(Event{Kind: Recovered, ThreadID: in.ThreadId,
		Verdict: reply.Verdict, Rejection: reply.Rejection, Advice: reply.Advice})
	return reply.Verdict == pb.Verdict_VERDICT_RETRY
}

func (s *service) redact(ctx context.Context, json []byte) ([]byte, error) {
	reply, err := s.client.Redact(ctx, &pb.RedactRequest{Json: json})
	return reply.GetJson(), err
}

func (s *service) sendCapture(
	ctx context.Context, in *pb.CaptureRequest,
) (reply *pb.CaptureResponse, err error) {
	err = s.reporting(func(report *pb.ClientReport) (err error) {
		message := in
		if report != nil { // The backlog may be sending the same message.
			message = proto.Clone(in).(*pb.CaptureRequest)
			message.ClientReport = report
		}
		reply, err = s.client.Capture(ctx, message)
		return err
	})
	return reply, err
}

// reporting lends the unreported counts to a call, and takes them back if it fails.
func (s *service) reporting(call func(*pb.ClientReport) error) error {
	return s.guarded(func() error {
		report := s.unreported.take()
		err := call(report)
		if err != nil && report != nil {
			s.unreported.add(report)
		}
		return err
	})
}

func (s *service) guarded(call func() error) error {
	if s.mode != Strict && !s.breaker.admits() {
		return errCircuitOpen
	}
	err := call()
	s.breaker.record(err)
	return err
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
