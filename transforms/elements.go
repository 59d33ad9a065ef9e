package transforms

import (
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// The times in these types are milliseconds since the epoch, as in package eventtime. Their methods give them as
// time.Time, and so do those of eventtime.Window.

// A Late is an element that missed a window. Its Beam timestamp is no earlier than the watermark that it met, so it
// can't be late again on its way to a sink.
type Late[T any] struct {
	Element T
	// Key is the text of the key. That of KV input is a string itself, an integer in decimal, or else an encoding.
	Key string
	// Time is the event time, and Watermark the one that the element met.
	Time, Watermark int64
	// LateByMillis is the further allowed lateness that would have kept it.
	LateByMillis int64
	// Missed lists the windows that lack it. It still counts in any others. For a session, it is the one that the
	// element would have opened.
	Missed []eventtime.Window

	// ID is the same each time that this element is delivered, and is that of no other. [Replay] counts each ID once.
	ID string
	// DeadBefore is the latest end of a window that had died when the element was set aside. A later one may still have
	// been taking the elements of slower partitions, so [Replay] waits for its State.
	DeadBefore int64
	// SessionAlive says that the session which it missed, or one that overlaps that, was still alive in the stream. [Replay]
	// then waits for a State of the key that ends no earlier.
	SessionAlive bool `json:",omitempty"`
	// Unhealable is empty, or says why [Replay] leaves the element out: it is a version, a pair whose match is unknown, or
	// from the right side of a [Join].
	Unhealable string `json:",omitempty"`
}

// Row gives ID, as the key of a table or a compacted topic. The row is never deleted.
func (l Late[T]) Row() (key string, deleted bool) { return l.ID, false }

// EventTime gives Time, in UTC.
func (l Late[T]) EventTime() time.Time { return time.UnixMilli(l.Time).UTC() }

// WatermarkTime gives Watermark, in UTC.
func (l Late[T]) WatermarkTime() time.Time { return time.UnixMilli(l.Watermark).UTC() }

// LateBy gives LateByMillis, or eventtime.Unlimited if that is more than a duration can hold.
func (l Late[T]) LateBy() time.Duration {
	if l.LateByMillis >= eventtime.Unlimited.Milliseconds() {
		return eventtime.Unlimited
	}
	return time.Duration(l.LateByMillis) * time.Millisecond
}

// A Rejected is an element that could not be judged.
type Rejected[T any] struct {
	Element T
	// Reason is no_time, bad_time or future, or with Rules.Version no_id or bad_value, and Detail says more.
	Reason, Detail string
}

// A Pane is one result of one key's window. The highest Revision of a key and window is its current value, and a
// retracted one removes it.
//
// Its Beam timestamp is the window's last instant, unless it is a retraction on a stream that must stay ahead of the
// watermark. Beam's own combiners would add up every revision, so give panes to [RollUp] or [Aggregate].
type Pane[V any] struct {
	Key    string
	Window eventtime.Window
	Timing eventtime.Timing
	// Revision rises from 1 with each pane of this key and window. With Rules.Version, the first may be 2.
	Revision int
	// Retracted removes a session that a longer one has replaced, or a window whose last element a version has taken away.
	// Value is then that of no elements.
	Retracted bool
	// Value is the CombineFn's output for all that the window holds.
	Value V
	// Delta says that Value is only of the elements since the last pane, under a Discarding policy.
	Delta bool `json:",omitempty"`
}

// Row names what the pane updates in a table or a compacted topic, and reports whether it deletes that. A Delta
// replaces nothing, so each is a row of its own.
func (p Pane[V]) Row() (key string, deleted bool) {
	return rowOf(p.Key, p.Window, p.Revision, p.Delta), p.Retracted
}

// Row is as that of a [Pane].
func (p KeyedPane[K, V]) Row() (key string, deleted bool) {
	return rowOf(p.Key, p.Window, p.Revision, p.Delta), p.Retracted
}

func rowOf(key any, window eventtime.Window, revision int, delta bool) string {
	text, err := json.Marshal(key)
	if s, isText := key.(string); err != nil || isText && !utf8.ValidString(s) { // JSON would make different keys equal.
		text, _ = json.Marshal(fmt.Sprintf("%#v", key)) // No string fails.
	}
	if delta {
		text = fmt.Appendf(text, `,"revision":%d`, revision)
	}
	return fmt.Sprintf(`{"window_start":"%s","window_end":"%s","key":%s}`, timetext.FormatTime(window.Start), timetext.FormatTime(window.End), text)
}

// A KeyedPane is a [Pane] with a key of any type, from [AggregatePerKey].
type KeyedPane[K, V any] struct {
	Key       K
	Window    eventtime.Window
	Timing    eventtime.Timing
	Revision  int
	Retracted bool
	Value     V
	Delta     bool `json:",omitempty"`
}

// A State is what a dead window leaves behind. Store it in any format, and give it to [Replay].
type State struct {
	Key    string
	Window eventtime.Window
	// Revision is that of the window's last pane. It is 0 if a stream's window or session had only late elements.
	Revision int
	// Accumulator has a format version, the CombineFn's accumulator, a hash of its type, and the ids that were replayed.
	Accumulator []byte
}
