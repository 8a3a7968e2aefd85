package replaystate

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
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

type (
	stub                           = pb.ReplayStateServiceClient
	rpc[In proto.Message, Out any] func(stub, context.Context, In, ...grpc.CallOption) (*Out, error)
)

func call[In proto.Message, Out any](
	ctx context.Context, c *Client, method rpc[In, Out], in In,
) (*Out, error) {
	return callSince(ctx, c, method, in, time.Now())
}

// callSince tries each replica, in rounds. Every RPC may repeat.
func callSince[In proto.Message, Out any](
	ctx context.Context, c *Client, method rpc[In, Out], in In, began time.Time,
) (*Out, error) {
	// A call that belongs to no thread may go to any replica.
	affinity := strconv.Itoa(began.Nanosecond())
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

func ask[In proto.Message, Out any](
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
		// gRPC calls a string that is not UTF-8 an internal error, though no replica is at fault.
		if status.Code(err) == codes.Internal {
			if _, unfit := proto.Marshal(in); unfit != nil {
				err = status.Error(codes.InvalidArgument, unfit.Error())
			}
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
