package blocks

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Timing is the part of a user's rules that dates an element. A source and the transform after it share it, and so
// reject the same elements.
type Timing[T any] struct {
	Time, Arrival coders.Func[func(T) time.Time]
	MaxFuture     time.Duration
	Deleted       coders.Func[func(T) bool] `json:",omitzero"`
}

// TimingOf takes the fields of a user's rules, and reports to faults the functions that a worker couldn't find.
func TimingOf[T any](timeOf, arrival func(T) time.Time, maxFuture time.Duration, deleted func(T) bool, faults *[]error) Timing[T] {
	return Timing[T]{
		Time: coders.FuncOf("Rules.Time", timeOf, faults), Arrival: coders.FuncOf("Rules.Arrival", arrival, faults),
		MaxFuture: cmp.Or(maxFuture, eventtime.DefaultMaxFuture), Deleted: coders.FuncOf("Rules.Deleted", deleted, faults),
	}
}

// A Dating is what [Timing] makes of an element.
type Dating struct {
	// Arrival is eventtime.EndOfTime if the rules name none.
	Time, Arrival int64
	// Reason is empty unless the element is to be rejected.
	Reason, Detail string
	// Deletes marks a version that deletes its id. It moves no watermark, and its Time is eventtime.EarliestTime if it has none.
	Deletes bool
}

// Timestamp gives the time within the range of Beam's timestamps, even if it is to be rejected.
func (d Dating) Timestamp() int64 {
	return min(max(d.Time, eventtime.EarliestTime), eventtime.LatestTime+1)
}

// Counts reports whether the element moves the greatest event time of its partition.
func (d Dating) Counts() bool { return d.Reason == "" && !d.Deletes }

// Reach is how far it moves that.
func (d Dating) Reach() int64 { return windowing.Reach(d.Timestamp(), d.Arrival) }

// Date takes the element's time if the rules name none, and the clock of the future guard if they name no arrival.
func (t *Timing[T]) Date(element *T, timestamp, now int64) Dating {
	d := Dating{Time: timestamp, Arrival: eventtime.EndOfTime}
	if timeOf := t.Time.Get(); timeOf != nil {
		d.Time = timeOf(*element).UnixMilli()
	}
	switch deleted := t.Deleted.Get(); {
	case deleted != nil && deleted(*element):
		return t.dateDeletion(element, d)
	case d.Time == eventtime.EarliestTime:
		d.Reason, d.Detail = "no_time", "the event time is the zero time"
		return d
	case d.Time < eventtime.EarliestTime || d.Time > eventtime.LatestTime:
		d.Reason, d.Detail = "bad_time", fmt.Sprintf("the event time, %d ms from the epoch, is outside the years 1 to 9999", d.Time)
		return d
	}
	if arrivalOf := t.Arrival.Get(); arrivalOf != nil {
		arrival := arrivalOf(*element)
		if arrival.IsZero() {
			d.Reason, d.Detail = "no_time", "Rules.Arrival gave the zero time"
			return d
		}
		d.Arrival, now = arrival.UnixMilli(), arrival.UnixMilli()
	}
	if windowing.InFuture(d.Time, now, t.MaxFuture) {
		d.Reason, d.Detail = "future", fmt.Sprintf("it is dated %s, and arrived at %s", timetext.FormatTime(d.Time), timetext.FormatTime(now))
	}
	return d
}

func (t *Timing[T]) dateDeletion(element *T, d Dating) Dating {
	d.Deletes = true
	if d.Time < eventtime.EarliestTime || d.Time > eventtime.LatestTime {
		d.Time = eventtime.EarliestTime
	}
	if arrivalOf := t.Arrival.Get(); arrivalOf != nil && !arrivalOf(*element).IsZero() {
		d.Arrival = arrivalOf(*element).UnixMilli()
	}
	return d
}

// A Dater is a *[Timing] of any type. Each pointer is a *T.
type Dater interface {
	DateAt(pointer any, timestamp, now int64) Dating
	Load(pointer any) (element any)
}

// DateAt is Date for a [Dater].
func (t *Timing[T]) DateAt(pointer any, timestamp, now int64) Dating {
	return t.Date(pointer.(*T), timestamp, now)
}

// Load copies an element, faster than reflection can.
func (*Timing[T]) Load(pointer any) any { return *pointer.(*T) }
