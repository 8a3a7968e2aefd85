package replaystate

import "context"

// ThreadHeader is a request header that names the thread. A hook removes it before sending, unless
// an AWS signature covers it.
const ThreadHeader = "X-Replaystate-Thread"

type threadKey struct{}

// WithThread returns a context whose model calls belong to the given thread.
func WithThread(ctx context.Context, threadID string) context.Context {
	return context.WithValue(ctx, threadKey{}, threadID)
}

// ThreadFrom returns the id given to [WithThread], or "".
func ThreadFrom(ctx context.Context) string {
	threadID, _ := ctx.Value(threadKey{}).(string)
	return threadID
}
