package replaystate

import (
	"context"
	"encoding/json"
	"errors"
	"time"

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
	began := time.Now() // The queued Captures use up part of the Prepare's time.
	err := s.breaker.run(func() error {
		send := func(a answer) (*pb.CaptureResponse, error) { return s.send(ctx, s.client, a, began) }
		if err := s.backlog.flush(ctx, in.ThreadId, send); err != nil {
			return err
		}
		return s.reporting(func(report *pb.ClientReport) (err error) {
			in.ClientReport = report
			// A hook changes neither body, so they are remembered without a copy.
			reply, err = s.client.prepareSince(ctx, in, began, func(body []byte) []byte { return body })
			return err
		})
	})
	switch {
	case err == nil && reply.Observed && s.mode == Strict:
		return nil, errTenantObserves
	case err == nil:
		s.notifier.emit(Event{Kind: Prepared, ThreadID: in.ThreadId, Target: in.Target,
			Outcomes: reply.Outcomes, Repairs: reply.Repairs, Observed: reply.Observed})
		return reply, nil
	case ended(ctx) != nil, errors.Is(err, ErrRefused) && s.mode != Observe:
		return nil, err
	case errors.Is(err, errCircuitOpen):
		return nil, s.bypass(in.ThreadId, in.Target, BypassCircuitOpen, err)
	case errors.Is(err, ErrDeadline):
		return nil, s.bypass(in.ThreadId, in.Target, BypassTimeout, err)
	}
	return nil, s.bypass(in.ThreadId, in.Target, BypassError, err)
}

// bypass notes that a request goes out as it is. Strict mode returns why instead.
func (s *service) bypass(threadID string, target *pb.Target, cause Cause, why error) error {
	if s.mode == Strict {
		return why
	}
	s.unreported.add(bypassCounts[cause])
	s.notifier.emit(Event{Kind: Bypassed, ThreadID: threadID, Target: target, Cause: cause, Err: why})
	return nil
}

// capture never fails a paid answer, and goes on if the application cancels its request.
func (s *service) capture(ctx context.Context, in answer) {
	if _, err := s.captureOrFail(context.WithoutCancel(ctx), in); isOutage(err) {
		s.backlog.add(in)
	} else if err != nil {
		s.lose(in, LossRefused, err)
	}
}

func (s *service) captureOrFail(ctx context.Context, in answer) (reply *pb.CaptureResponse, err error) {
	in.ReturnEvents = s.mode == Strict && len(in.Events) > 0
	err = s.breaker.run(func() (err error) {
		reply, err = s.send(ctx, s.client, in, time.Now())
		return err
	})
	if err == nil {
		s.captured(in, reply)
	}
	return reply, err
}

func (s *service) captured(in answer, reply *pb.CaptureResponse) {
	s.breaker.record(nil)
	s.notifier.emit(Event{Kind: Captured, ThreadID: in.ThreadId, Target: in.Target,
		Reasoning: reply.Reasoning, Ignored: reply.Ignored})
}

func (s *service) lose(in answer, cause Cause, err error) {
	if failure := new(Error); errors.As(err, &failure) && failure.Reason == "THREAD_DELETED" {
		return // The application asked for that.
	}
	s.unreported.add(&pb.ClientReport{LostCaptures: 1})
	s.notifier.emit(
		Event{Kind: CaptureLost, ThreadID: in.ThreadId, Target: in.Target, Cause: cause, Err: err})
}

// recover says whether to prepare and send again.
func (s *service) recover(ctx context.Context, in *pb.RecoverRequest) bool {
	var reply *pb.RecoverResponse
	err := s.breaker.run(func() (err error) {
		reply, err = s.client.Recover(context.WithoutCancel(ctx), in)
		return err
	})
	if err != nil {
		s.notifier.warn(in.ThreadId, "Recover failed", "error", err)
		return false
	}
	s.notifier.emit(Event{Kind: Recovered, ThreadID: in.ThreadId, Target: in.Target,
		Verdict: reply.Verdict, Rejection: reply.Rejection, Advice: reply.Advice})
	return reply.Verdict == pb.Verdict_VERDICT_RETRY
}

func (s *service) redact(ctx context.Context, body []byte) ([]byte, error) {
	reply, err := s.client.Redact(ctx, &pb.RedactRequest{Json: body})
	return reply.GetJson(), err
}

// redactError takes a body that may echo the request, and need not be JSON. Redact reads both in a
// string.
func (s *service) redactError(ctx context.Context, body []byte) ([]byte, error) {
	quoted, _ := json.Marshal(string(body))
	quoted, err := s.redact(ctx, quoted)
	if err != nil {
		return nil, err
	}
	var text string
	err = json.Unmarshal(quoted, &text)
	return []byte(text), err
}

// send makes one Capture, whose timeout counts from began.
func (s *service) send(
	ctx context.Context, client *Client, in answer, began time.Time,
) (reply *pb.CaptureResponse, err error) {
	err = s.reporting(func(report *pb.ClientReport) (err error) {
		message := in.CaptureRequest
		if report != nil || len(in.Receipt) == 0 {
			message = proto.Clone(message).(*pb.CaptureRequest)
			message.ClientReport = report
		}
		if len(in.Receipt) == 0 {
			message.AgeMs = uint32(max(time.Since(in.askedAt).Milliseconds(), 1))
		}
		reply, err = client.captureSince(ctx, message, began)
		return err
	})
	return reply, err
}

// sender makes Captures that each have the client's whole timeout.
func (s *service) sender(ctx context.Context, client *Client) sender {
	return func(a answer) (*pb.CaptureResponse, error) { return s.send(ctx, client, a, time.Now()) }
}

// reporting lends the unreported counts to a call, and takes them back if it fails.
func (s *service) reporting(call func(*pb.ClientReport) error) error {
	report := s.unreported.take()
	err := call(report)
	if err != nil && report != nil {
		s.unreported.add(report)
	}
	return err
}
