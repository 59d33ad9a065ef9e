package windowing

import "github.com/tidemark-stream/tidemark/eventtime"

// A session is one that is open or closed. Timelines keep them in order, and
// they never overlap.
type session[A any] struct {
	Window   eventtime.Window
	Value    A
	Revision int
	Fresh    bool // it has taken an event since its last pane
	// Replaces is retracted together with the session's next pane, so that a
	// table of results never lacks events that it once had.
	Replaces []reported
}

type reported struct {
	Window   eventtime.Window
	Revision int
}

func (m *Machine[A]) addToSession(tl *Timeline[A], t, watermark int64, add func(A) A) Verdict {
	own, lastDead, after := m.session(t), tl.LastDead, t
	if watermark > tl.Watermark { // The timeline may still have sessions that are dead to this event.
		after = max(t, m.deadUntil(watermark))
		if dead := tl.before(tl.firstEndingAfter(m.deadUntil(watermark))); dead != nil {
			lastDead = dead.Window
		}
	}
	// No session is shorter than the gap, so the event overlaps two at most.
	first, overlapped, merged := tl.firstEndingAfter(after), 0, own
	for at := first; tl.session(at) != nil && tl.session(at).Window.Overlaps(own); at = tl.after(at) {
		overlapped, merged = overlapped+1, merged.Hull(tl.session(at).Window)
	}
	if lateBy := m.sessionLateBy(watermark, own, merged, lastDead); lateBy > 0 {
		return Verdict{Outcome: Late, LateBy: lateBy}
	}
	earliestEnd := merged.End
	if overlapped == 0 {
		first = tl.insert(first, session[A]{Window: own, Value: m.combiner.New()})
	} else {
		earliestEnd = tl.session(first).Window.End
		m.joinSessions(tl, first, overlapped, merged)
	}
	s := tl.session(first)
	s.Value, s.Fresh = add(s.Value), true
	if earliestEnd <= watermark {
		return Verdict{Outcome: Corrected}
	}
	return Verdict{Outcome: OnTime}
}

// sessionLateBy is positive when the event that opens own, and would end up in merged, is late.
func (m *Machine[A]) sessionLateBy(watermark int64, own, merged, lastDead eventtime.Window) int64 {
	if own.Start >= watermark {
		return 0
	}
	if m.byEvent {
		return max(m.behind(own.Start, watermark), m.horizonFrom(watermark)-own.Start)
	}
	end := merged.End
	// An event before the last dead session needs no check: what it opens is dead too.
	if lastDead != (eventtime.Window{}) && lastDead.Overlaps(own) {
		end = lastDead.End
	}
	return max(m.deadBy(end, watermark), m.horizonFrom(watermark)-own.Start)
}

// joinSessions makes so many sessions, from the first on, one session with the bounds merged.
func (m *Machine[A]) joinSessions(tl *Timeline[A], first place, count int, merged eventtime.Window) {
	joined := tl.session(first)
	if joined.Window == merged {
		return
	}
	joined.replace(joined)
	for range count - 1 {
		absorbed := tl.session(tl.after(first))
		joined.Value = m.combiner.Merge(joined.Value, absorbed.Value)
		joined.Replaces = append(joined.Replaces, absorbed.Replaces...)
		joined.replace(absorbed)
		tl.remove(tl.after(first), 1)
	}
	joined.Window, joined.Revision = merged, 0
}

// replace notes that the result of old, if it has given one, is to be retracted.
func (s *session[A]) replace(old *session[A]) {
	if old.Revision > 0 {
		s.Replaces = append(s.Replaces, reported{old.Window, old.Revision})
	}
}

func (m *Machine[A]) advanceSessions(tl *Timeline[A], watermark int64, out Output[A]) {
	deadUntil := m.deadUntil(watermark)
	tl.reportSessions(eventtime.BeginningOfTime, min(deadUntil, tl.Watermark), eventtime.TimingCorrection, out)
	for at := tl.firstEndingAfter(tl.Watermark); tl.session(at) != nil && tl.session(at).Window.End <= watermark; at = tl.after(at) {
		tl.session(at).report(eventtime.TimingOnTime, out)
	}
	for len(tl.Sessions) > 0 && tl.Sessions[0].Window.End <= deadUntil {
		dead := 0
		for ; dead < len(tl.Sessions) && tl.Sessions[dead].Window.End <= deadUntil; dead++ {
			s := &tl.Sessions[dead]
			out.Dead(State[A]{Window: s.Window, Revision: s.Revision, Value: s.Value})
			tl.LastDead = s.Window
		}
		tl.remove(place{}, dead)
	}
	if tl.LastDead.End+m.horizon <= watermark {
		tl.LastDead = eventtime.Window{}
	}
}

// reportSessions gives a pane for each fresh session that ends after one time, and no later than another.
func (tl *Timeline[A]) reportSessions(after, until int64, timing eventtime.Timing, out Output[A]) {
	for at := tl.firstEndingAfter(after); tl.session(at) != nil && tl.session(at).Window.End <= until; at = tl.after(at) {
		if s := tl.session(at); s.Fresh {
			s.report(timing, out)
		}
	}
}

func (m *Machine[A]) sessionsDue(tl *Timeline[A]) int64 {
	due := eventtime.EndOfTime
	if tl.LastDead != (eventtime.Window{}) {
		due = tl.LastDead.End + m.horizon
	}
	if len(tl.Sessions) > 0 {
		due = min(due, m.death(tl.Sessions[0].Window.End))
	}
	if open := tl.session(tl.firstEndingAfter(tl.Watermark)); open != nil {
		due = min(due, open.Window.End)
	}
	return due
}

func (s *session[A]) report(timing eventtime.Timing, out Output[A]) {
	for _, old := range s.Replaces {
		out.Pane(Pane[A]{Window: old.Window, Timing: timing, Revision: old.Revision + 1, Retracted: true})
	}
	s.Revision++
	s.Fresh, s.Replaces = false, nil
	out.Pane(Pane[A]{Window: s.Window, Timing: timing, Revision: s.Revision, Value: s.Value})
}
