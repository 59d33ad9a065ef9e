package scan

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A stamper keeps the greatest event time of a range, and its trace.
type stamper struct {
	Trace
	latest   *int64
	previous int64
	started  bool
}

func (s *stamper) row(row *Row) {
	if row.Time == record.NoTime {
		return
	}
	if s.started { // By the sign bits, since a branch would be mispredicted half the time.
		s.Forwards, s.Backwards = s.Forwards-(s.previous-row.Time)>>63, s.Backwards-(row.Time-s.previous)>>63
	}
	s.previous, s.started = row.Time, true
	if reach := row.reach(); reach > *s.latest {
		s.noteMove(*s.latest, reach, row.Place)
		*s.latest = reach
	}
}

func (s *stamper) noteMove(from, to int64, place Place) {
	switch {
	case from != eventtime.BeginningOfTime && to-from > s.Jump.By:
		s.Jump = Move{true, to - from, to, place}
	case from == eventtime.BeginningOfTime && !s.First.Known:
		s.First = Move{true, 0, to, place}
	}
}

// batch sets the watermarks of some rows. They have no arrival times, and are not the first of the input.
func (s *stamper) batch(e *Events, moving []int32, rules windowing.Rules) {
	times, watermarks, lateness := e.Time, e.Watermark, rules.AllowedLateness.Milliseconds()
	if !s.started {
		s.previous, s.started = times[moving[0]], true
	}
	latest, previous := *s.latest, s.previous
	var forwards, backwards int64
	for _, row := range moving {
		t := times[row]
		forwards, backwards = forwards-(previous-t)>>63, backwards-(t-previous)>>63
		if t > latest+s.Jump.By {
			s.noteMove(latest, t, e.Place(row))
		}
		watermarks[row], previous, latest = latest-lateness, t, max(latest, t)
	}
	*s.latest, s.previous, s.Forwards, s.Backwards = latest, previous, s.Forwards+forwards, s.Backwards+backwards
	if rules.AllowedLateness == eventtime.Unlimited {
		for _, row := range moving {
			watermarks[row] = eventtime.BeginningOfTime
		}
	}
}
