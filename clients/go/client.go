// Package replaystate is the Go client of replaystate, which keeps the private reasoning state of
// LLM answers and restores it where it is valid.
//
// A [Hook] makes the calls from inside an [net/http.Client]. A [Client] has every RPC.
package replaystate

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"replaystate/pb"
)

const (
	maxMessageBytes = 64 << 20
	firstPause      = 20 * time.Millisecond
	longestPause    = 500 * time.Millisecond
	// A deadline that passes during a retry would hide why the call was failing.
	leastTimeToRetry = 50 * time.Millisecond
)

// Client calls the service, and is safe for concurrent use. A failed call returns an [*Error], or
// the context's error if that ended it.
type Client struct {
	pool     *pool
	token    *token
	memory   *memory
	timeout  time.Duration
	retryFor time.Duration
}

// NewClient connects lazily.
func NewClient(config Config) (*Client, error) {
	if config.Timeout < 0 {
		return nil, misconfigured("Timeout must not be negative")
	}
	token, err := config.token()
	if err != nil {
		return nil, err
	}
	pool, err := newPool(config)
	if err != nil {
		return nil, err
	}
	return &Client{
		pool:     pool,
		token:    token,
		memory:   newMemory(cmp.Or(config.ResumeBytes, 128<<20)),
		timeout:  cmp.Or(config.Timeout, 10*time.Second),
		retryFor: math.MaxInt64,
	}, nil
}

// Close closes the connections that the client opened.
func (c *Client) Close() { c.pool.close() }

// Prepare is called before each model call, with the provider request's whole body, and returns
// the whole body to send. Only the part that differs from the thread's last request travels, if the
// replica can resume. The result is the same either way, and the fields for resuming stay empty.
func (c *Client) Prepare(ctx context.Context, in *pb.PrepareRequest) (*pb.PrepareResponse, error) {
	return c.prepareSince(ctx, in, time.Now())
}

func (c *Client) prepareSince(
	ctx context.Context, in *pb.PrepareRequest, began time.Time,
) (*pb.PrepareResponse, error) {
	key := keyOf(in)
	report := in.ClientReport
	send := func(resume, request []byte) (*pb.PrepareResponse, error) {
		return callSince(ctx, c, stub.Prepare, &pb.PrepareRequest{
			ThreadId:         in.ThreadId,
			Target:           in.Target,
			Request:          request,
			KeepUnknownState: in.KeepUnknownState,
			Observe:          in.Observe,
			NeverDemote:      in.NeverDemote,
			DryRun:           in.DryRun,
			Resume:           resume,
			ClientReport:     report,
		}, began)
	}

	var reply *pb.PrepareResponse
	var err error
	last := c.memory.get(key)
	if point := last.sharedWith(in.Request); point != nil {
		if reply, err = send(point.Token, in.Request[point.RequestOffset:]); err != nil {
			return nil, err
		}
		reply.Request = slices.Concat(last.prepared[:point.PreparedOffset], reply.Request)
		report = nil // A miss has counted it too.
	}
	if reply == nil || reply.ResumeMissed {
		if reply, err = send(nil, in.Request); err != nil {
			return nil, err
		}
	}
	c.memory.put(key, lastStep{in.Request, reply.Request, reply.ResumePoints})
	reply.ResumePoints = nil
	return reply, nil
}

// Capture is called after each model call, with the answer's body or a stream's JSON payloads.
// Without a receipt, give AgeMs, which is kept current while the call is retried.
func (c *Client) Capture(ctx context.Context, in *pb.CaptureRequest) (*pb.CaptureResponse, error) {
	return c.captureSince(ctx, in, time.Now())
}

func (c *Client) captureSince(
	ctx context.Context, in *pb.CaptureRequest, began time.Time,
) (*pb.CaptureResponse, error) {
	measured := time.Now()
	aged := func(
		s stub, ctx context.Context, in *pb.CaptureRequest, options ...grpc.CallOption,
	) (*pb.CaptureResponse, error) {
		if waited := time.Since(measured).Milliseconds(); in.GetAgeMs() > 0 && waited > 0 {
			in = proto.Clone(in).(*pb.CaptureRequest)
			in.AgeMs += uint32(waited)
		}
		return s.Capture(ctx, in, options...)
	}
	return callSince(ctx, c, aged, in, began)
}

// Recover is called when the provider rejects a prepared request. On RETRY, prepare again.
func (c *Client) Recover(ctx context.Context, in *pb.RecoverRequest) (*pb.RecoverResponse, error) {
	return call(ctx, c, stub.Recover, in)
}

// Route says which candidate must continue an open tool loop, if Pinned is set.
func (c *Client) Route(ctx context.Context, in *pb.RouteRequest) (*pb.RouteResponse, error) {
	return call(ctx, c, stub.Route, in)
}

// Correct builds the items to append after a text answer where a tool call was required.
func (c *Client) Correct(ctx context.Context, in *pb.CorrectRequest) (*pb.CorrectResponse, error) {
	return call(ctx, c, stub.Correct, in)
}

// InspectThread lists a thread's cures and up to 1,000 turns numbered above After, without state.
func (c *Client) InspectThread(
	ctx context.Context, in *pb.InspectThreadRequest,
) (*pb.InspectThreadResponse, error) {
	return call(ctx, c, stub.InspectThread, in)
}

// DeleteThread erases a thread, in the service and in this client's memory.
func (c *Client) DeleteThread(
	ctx context.Context, in *pb.DeleteThreadRequest,
) (*pb.DeleteThreadResponse, error) {
	c.memory.forget(in.GetThreadId())
	return call(ctx, c, stub.DeleteThread, in)
}

// Redact removes opaque state from any provider JSON, so that it can be logged.
func (c *Client) Redact(ctx context.Context, in *pb.RedactRequest) (*pb.RedactResponse, error) {
	return call(ctx, c, stub.Redact, in)
}

// CheckToken describes the token: its tenant and permissions.
func (c *Client) CheckToken(ctx context.Context) (*pb.CheckTokenResponse, error) {
	return call(ctx, c, stub.CheckToken, &pb.CheckTokenRequest{})
}

type (
	stub             = pb.ReplayStateServiceClient
	rpc[In, Out any] func(stub, context.Context, In, ...grpc.CallOption) (*Out, error)
)

func call[In, Out any](ctx context.Context, c *Client, method rpc[In, Out], in In) (*Out, error) {
	return callSince(ctx, c, method, in, time.Now())
}

// callSince tries each replica, in rounds. Every RPC may repeat.
func callSince[In, Out any](
	ctx context.Context, c *Client, method rpc[In, Out], in In, began time.Time,
) (*Out, error) {
	affinity := began.String() // A call that belongs to no thread may go to any replica.
	if named, ok := any(in).(interface{ GetThreadId() string }); ok {
		affinity = named.GetThreadId()
	}
	deadline := began.Add(c.timeout)
	if given, ok := ctx.Deadline(); ok && given.Before(deadline) {
		deadline = given
	}
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		var failure *Error
		replicas := c.pool.ranked(affinity)
		for index, replica := range replicas {
			isLast, share := index == len(replicas)-1, time.Until(deadline)
			if !isLast {
				share /= 2 // A replica that stays silent must leave time for the next.
			}
			var reply *Out
			if reply, failure = ask(ctx, share, c.token, replica.conn, method, in); failure == nil {
				return reply, nil
			}
			if err := ended(ctx); err != nil {
				return nil, err
			}
			if !errors.Is(failure, ErrUnavailable) {
				return nil, failure
			}
			if failure.Reason == "" { // Otherwise the replica itself is well.
				replica.shun()
			}
			if errors.Is(failure, ErrDeadline) && (isLast || time.Until(deadline) <= 0) {
				return nil, failure
			}
		}
		if time.Since(began)+pause > min(c.retryFor, c.timeout-leastTimeToRetry) {
			return nil, failure
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

func ask[In, Out any](
	ctx context.Context, timeout time.Duration,
	token *token, conn *grpc.ClientConn, method rpc[In, Out], in In,
) (*Out, *Error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		header := token.get()
		// The context may be a provider request's. Its metadata is not for the service.
		authorized := metadata.NewOutgoingContext(ctx, metadata.Pairs("authorization", header))
		reply, err := method(pb.NewReplayStateServiceClient(conn), authorized, in,
			grpc.MaxCallSendMsgSize(maxMessageBytes), grpc.MaxCallRecvMsgSize(maxMessageBytes))
		if err == nil {
			return reply, nil
		}
		failure := fromRPC(err)
		if !errors.Is(failure, ErrAuthentication) || token.reload() != nil || token.get() == header {
			return nil, failure
		}
	}
}

// ended is ctx.Err, which can lag behind the service's notice of the same deadline.
func ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}
