package replaystate

import (
	"log/slog"
	"sync"
	"time"

	"replaystate/pb"
)

// EventKind says what a hook did.
type EventKind string

// The kinds of [Event].
const (
	Prepared    EventKind = "prepared"
	Bypassed    EventKind = "bypassed"
	Captured    EventKind = "captured"
	CaptureLost EventKind = "capture_lost"
	Recovered   EventKind = "recovered"
)

// Cause says why a request was sent unprepared, or why a Capture was lost.
type Cause string

// The causes of a bypass.
const (
	BypassNoThread    Cause = "no_thread"
	BypassError       Cause = "error"
	BypassTimeout     Cause = "timeout"
	BypassCircuitOpen Cause = "circuit_open"
)

// The causes of a lost Capture.
const (
	LossRefused    Cause = "refused"
	LossQueueFull  Cause = "queue_full"
	LossExpired    Cause = "expired"
	LossClosed     Cause = "closed"
	LossUnreadable Cause = "unreadable"
)

// Event is what [HookConfig.OnEvent] gets. Which fields are set depends on Kind.
type Event struct {
	Kind     EventKind
	ThreadID string
	Target   *pb.Target

	Outcomes []*pb.TurnOutcome // Prepared
	Repairs  []*pb.Repair      // Prepared
	Observed bool              // Prepared: the original request was sent.

	Cause Cause // Bypassed, CaptureLost
	Err   error // The failure behind Cause, if any.

	Reasoning string            // Captured: the readable reasoning.
	Ignored   map[string]uint32 // Captured: replayed reasoning that the provider ignored.

	Verdict   pb.Verdict // Recovered
	Rejection string     // Recovered: the class of the rejection.
	Advice    string     // Recovered
}

const bypassWarningEvery = time.Minute

// A notifier tells the application what a hook did, through its callback and its logger.
type notifier struct {
	logger  *slog.Logger
	onEvent func(Event)

	mu       sync.Mutex
	warnedAt map[Cause]time.Time
}

func (n *notifier) emit(e Event) {
	n.log(e)
	if n.onEvent == nil {
		return
	}
	defer func() {
		if problem := recover(); problem != nil {
			n.warn(e.ThreadID, "the OnEvent callback failed", "panic", problem)
		}
	}()
	n.onEvent(e)
}

func (n *notifier) warn(threadID, message string, args ...any) {
	if threadID != "" {
		args = append(args, "thread", threadID)
	}
	n.logger.Warn("replaystate: "+message, args...)
}

var invokeModelWarning sync.Once

// warnOfInvokeModel warns once in a process of a model call that a hook sees and cannot handle.
func (n *notifier) warnOfInvokeModel() {
	invokeModelWarning.Do(func() {
		n.warn("", "Bedrock's InvokeModel is not covered, so its reasoning is not kept: use Converse")
	})
}

func (n *notifier) log(e Event) {
	for _, o := range e.Outcomes {
		if o.IsNew && o.Action != pb.Action_ACTION_RESTORED && o.Action != pb.Action_ACTION_KEPT {
			n.warn(e.ThreadID, "reasoning was not restored", "item", o.ItemIndex,
				"action", o.Action.String(), "reason", o.Reason.String(), "observed", e.Observed)
		}
	}
	switch {
	case e.Kind == Bypassed && n.isDue(e.Cause):
		n.warn(e.ThreadID, "a request was sent unprepared", "cause", e.Cause, "error", e.Err)
	case len(e.Ignored) > 0:
		n.warn(e.ThreadID, "the provider ignored replayed reasoning", "counts", e.Ignored)
	case e.Kind == CaptureLost:
		n.warn(e.ThreadID, "an answer was not captured", "cause", e.Cause, "error", e.Err)
	case e.Kind == Recovered && e.Verdict != pb.Verdict_VERDICT_UNRELATED:
		n.warn(e.ThreadID, "the provider rejected reasoning state",
			"rejection", e.Rejection, "advice", e.Advice)
	}
}

func (n *notifier) isDue(cause Cause) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.warnedAt[cause]) < bypassWarningEvery {
		return false
	}
	n.warnedAt[cause] = time.Now()
	return true
}
