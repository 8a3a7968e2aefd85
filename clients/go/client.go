// Package replaystate is the Go client of replaystate, which keeps the private reasoning state of
// LLM answers and restores it where it is valid.
//
// A [Hook] makes the calls from inside an [net/http.Client]. A [Client] has every RPC.
package replaystate

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"replaystate/pb"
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
	return c.prepareSince(ctx, in, time.Now(), bytes.Clone) // The caller may reuse both bodies.
}

// Capture is called after each model call, with the answer's body or a stream's JSON payloads.
// Without a receipt, give AgeMs. The time that this call spends on retries is added to it.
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
		if waited := time.Since(measured).Milliseconds(); len(in.GetReceipt()) == 0 && waited > 0 {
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
