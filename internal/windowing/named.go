package windowing

import "github.com/tidemark-stream/tidemark/eventtime"

// Under rules with no windows, the key names a session: all its events are in one window, from the first to the last.
// None is late, and only the end of the input closes it.

func (m *Machine[A]) named() bool { return m.windows.Kind() == "" }

func (m *Machine[A]) addToNamed(tl *Timeline[A], t int64, add func(A) A) Verdict {
	own := eventtime.Window{Start: t, End: t + 1}
	if len(tl.Sessions) == 0 {
		tl.insert(place{}, session[A]{Window: own, Value: m.combiner.New()})
	}
	m.joinSessions(tl, place{}, 1, own.Hull(tl.Sessions[0].Window))
	s := &tl.Sessions[0]
	s.Value, s.Fresh = add(s.Value), true
	return Verdict{Outcome: OnTime}
}

func (m *Machine[A]) advanceNamed(tl *Timeline[A], watermark int64, out Output[A]) {
	if watermark < eventtime.EndOfTime || len(tl.Sessions) == 0 {
		return
	}
	s := &tl.Sessions[0]
	s.report(eventtime.TimingOnTime, out)
	out.Dead(State[A]{Window: s.Window, Revision: s.Revision, Value: s.Value})
	tl.remove(place{}, 1)
}
