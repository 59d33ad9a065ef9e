package windowing

import (
	"cmp"
	"math"
	"time"
)

// NoTime stands for a time that a record lacks.
const NoTime = math.MinInt64

// DeriveTime gives an event's time as Snowplow does: its true time, or else the time
// of its collection less its wait on the device. Each, and the result, may be [NoTime].
func DeriveTime(trueTime, created, sent, collected int64) int64 {
	switch {
	case trueTime != NoTime:
		return trueTime
	case collected == NoTime || created == NoTime || sent == NoTime:
		return collected
	}
	return CorrectClock(created, sent, collected)
}

// RangeStart is the first cursor time that a run from cursor takes.
func RangeStart(cursor int64, lookback time.Duration) int64 { return cursor - lookback.Milliseconds() }

// StepEnd is the last cursor time that a step from cursor takes, when the earliest that
// waits is next. It goes on past a gap in the data that is longer than the backfill limit.
func StepEnd(cursor, next, now int64, backfill time.Duration) int64 {
	limit := max(1, backfill.Milliseconds())
	if next > cursor+limit {
		cursor = next
	}
	return min(cursor+limit, now)
}

// OverLong reports whether an event, by its cursor time, is further after its session's first than a session may last.
func OverLong(cursor, first int64, longest time.Duration) bool { return cursor-first > millis(longest) }

// A Rank decides which of a batch job's events with one id counts: the least.
type Rank struct {
	Cursor, Time int64
}

// Compare orders by cursor time, then by event time. On a tie, the smaller record counts.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(cmp.Compare(r.Cursor, other.Cursor), cmp.Compare(r.Time, other.Time))
}

// NeededLookback is the least lookback, in whole hours, with which a run from cursor takes an event at t.
func NeededLookback(t, cursor int64) int64 {
	hour := time.Hour.Milliseconds()
	return max(0, (cursor-t+hour-1)/hour)
}
