package timeindex

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// A Reach is how far from an event its match is sought. The match is the nearest record: of equal times the first
// forward, and the last backward.
type Reach struct {
	Backward bool
	// Millis is eventtime.EndOfTime for no limit.
	Millis int64
}

// Unlimited reports whether a record of any age may match.
func (r Reach) Unlimited() bool { return r.Millis == eventtime.EndOfTime }

// Farthest gives the last time at which the match of an event is sought.
func (r Reach) Farthest(t wire.Time) wire.Time {
	if r.Backward {
		return t.Add(-r.Millis)
	}
	return t.Add(r.Millis)
}

// Records gives the times of the records that events of some times may match.
func (r Reach) Records(events eventtime.Window) eventtime.Window {
	if r.Backward {
		return eventtime.Window{Start: max(events.Start-r.Millis, eventtime.BeginningOfTime), End: events.End}
	}
	return eventtime.Window{Start: events.Start, End: min(events.End+r.Millis, eventtime.EndOfTime)}
}

// Events gives the times of the events that records of some times may match.
func (r Reach) Events(records eventtime.Window) eventtime.Window {
	return Reach{!r.Backward, r.Millis}.Records(records)
}

// Lookahead is how far past an event the other input must have come for the event's match to be known.
func (r Reach) Lookahead() int64 {
	if r.Backward {
		return 0
	}
	return r.Millis
}

// Prefers reports whether a record at time t is a better match than one at another time. Order compares their places
// in the other input.
func (r Reach) Prefers(t, other wire.Time, order int) bool {
	if byTime := t.Compare(other); byTime != 0 {
		order = byTime
	}
	return order != 0 && order > 0 == r.Backward
}

// Needs gives a test for those of some rows that events from some time on may match. With no limit backward, they include
// each key's latest before that time.
func (r Reach) Needs(rows []byte, from int64) (func(Row) bool, error) {
	needed, cutOff := r.Records(eventtime.Window{Start: from}).Start, wire.Time{Millis: from}
	if !r.Backward || !r.Unlimited() {
		return func(row Row) bool { return row.Time.Millis >= needed }, nil
	}
	index, err := New(rows, nil)
	return func(row Row) bool {
		if row.Time.Millis >= from {
			return true
		}
		for latest := range index.Search(row.Key, cutOff, r) {
			if latest != cutOff {
				return latest == row.Time
			}
		}
		return false
	}, err
}

// Thin appends the rows that Needs keeps.
func (r Reach) Thin(dst, rows []byte, from int64) ([]byte, error) {
	needed, err := r.Needs(rows, from)
	if err != nil {
		return nil, err
	}
	return Filter(dst, rows, needed)
}
