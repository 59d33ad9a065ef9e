// Package advice chooses an allowed lateness from events that have arrived. It is pure: no Beam, no I/O, no clock.
//
// An event's need is the least allowed lateness that keeps it. A [Meter] counts
// needs into [Stats], which are of bounded size and merge in any order, so workers
// can each measure a part. [Stats.Advise] reads the advice off their quantiles.
//
// It may import base, settings and eventtime.
package advice

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// clockTolerance is how far ahead of its arrival an event may be dated without remark.
const clockTolerance = second

// Stats is what is kept of some events.
type Stats struct {
	// Needs is by the arrival time, or without one by the greatest event time.
	Needs      Series
	OutOfOrder int64
	// Forwards and Backwards count the events that are later, and earlier, than the one just before.
	Forwards, Backwards int64
	// LateByArrival counts the events that arrived after the end of their window.
	LateByArrival int64
	// Ahead counts the events that are dated after their arrival, by up to MostAhead.
	Ahead, MostAhead int64
	Delivery         Delivery
}

// Merge adds the stats of other events.
func (s *Stats) Merge(other *Stats) {
	s.Needs.Merge(&other.Needs)
	s.Delivery.merge(&other.Delivery)
	s.OutOfOrder += other.OutOfOrder
	s.Forwards += other.Forwards
	s.Backwards += other.Backwards
	s.LateByArrival += other.LateByArrival
	s.Ahead, s.MostAhead = s.Ahead+other.Ahead, max(s.MostAhead, other.MostAhead)
}

// A Question is what advice is sought for.
type Question struct {
	// Rules gives the windows, if any, and the late rule.
	Rules  windowing.Rules
	Target Target
	// HasArrival says that events know when they arrived.
	HasArrival bool
}

// An Event is one event as it arrived.
type Event struct {
	Time, Arrival int64
	// Latest is the greatest event time before it, or eventtime.BeginningOfTime.
	Latest int64
}

// Clock gives the time at which an event came in, as well as that is known.
func (q *Question) Clock(e Event) int64 {
	if q.HasArrival {
		return e.Arrival
	}
	return max(e.Time, e.Latest)
}

// A Meter measures events in their order of arrival. It is for one goroutine.
type Meter struct {
	Stats
	question        Question
	judge, byWindow *windowing.Judge
	// gap is that of sessions, which stay open for as long.
	gap      int64
	previous int64
	started  bool
}

// NewMeter makes a Meter with no events.
func NewMeter(q Question) *Meter {
	m := &Meter{question: q, judge: windowing.NewJudge(q.Rules), byWindow: windowing.NewJudge(windowing.Rules{Windows: q.Rules.Windows})}
	if q.Rules.Windows.Kind() == eventtime.KindSession {
		m.gap = q.Rules.Windows.Size().Milliseconds() - 1
	}
	return m
}

// Skip says that the next event doesn't follow the last.
func (m *Meter) Skip() { m.started = false }

// Add measures an event, and gives its need.
func (m *Meter) Add(e Event) (need int64) {
	need = m.judge.Need(e.Time, e.Latest)
	m.Needs.Add(m.question.Clock(e), need)
	if e.Time < e.Latest {
		m.OutOfOrder++
	}
	if m.started && e.Time > m.previous {
		m.Forwards++
	} else if m.started && e.Time < m.previous {
		m.Backwards++
	}
	if m.previous, m.started = e.Time, true; !m.question.HasArrival {
		return need
	}
	if m.byWindow.Need(e.Time, e.Arrival) > m.gap {
		m.LateByArrival++
	}
	if ahead := e.Time - e.Arrival; ahead > clockTolerance {
		m.Ahead, m.MostAhead = m.Ahead+1, max(m.MostAhead, ahead)
	}
	return need
}
