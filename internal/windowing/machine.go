package windowing

import "github.com/tidemark-stream/tidemark/eventtime"

// A Pane is one result of one key's window. Applied in order, as upserts and
// deletes by window, a key's panes give its current results.
type Pane[A any] struct {
	Window eventtime.Window
	Timing eventtime.Timing
	// Revision rises from 1 with each pane of this key and window.
	Revision int
	// Retracted removes a session that a longer one has replaced. Such a pane has no Value.
	Retracted bool
	// Value is the accumulator of everything that the window holds.
	Value A
}

// A State is what a dead window leaves behind for replay.
type State[A any] struct {
	Window eventtime.Window
	// Revision is that of the window's last pane.
	Revision int
	Value    A
	// Original marks a session that a stream made while replays ran beside it. It has none of the events of a replay's
	// session, even of one that lies inside it.
	Original bool
}

// A Combiner makes and merges accumulators of type A.
type Combiner[A any] interface {
	New() A
	// Merge may change and return into. It must neither change nor keep from.
	Merge(into, from A) A
}

// An Output receives what a [Machine] gives. The accumulators stay the
// machine's: read or copy them before returning.
type Output[A any] interface {
	Pane(Pane[A])
	Dead(State[A])
}

// A Timeline is all that a [Machine] remembers of one key. The zero value is a
// key that has had no event. Its fields are exported only so that it can be
// stored, for instance with encoding/gob.
type Timeline[A any] struct {
	// Watermark is the last one seen, if Started.
	Watermark int64
	Started   bool

	Parts     []part[A]
	Owed      []eventtime.Span
	Revisions []revision
	// Fills has the open windows that will give a result even if they stay empty.
	Fills Spans

	Sessions      []session[A]
	LaterSessions [][]session[A]
	LastDead      eventtime.Window
}

// Reset forgets the key, and keeps the memory for another.
func (tl *Timeline[A]) Reset() {
	*tl = Timeline[A]{Parts: tl.Parts[:0], Owed: tl.Owed[:0], Revisions: tl.Revisions[:0], Sessions: tl.Sessions[:0]}
}

// Empty reports whether the timeline holds nothing, so that its key can be forgotten.
func (tl *Timeline[A]) Empty() bool {
	return len(tl.Parts) == 0 && len(tl.Fills) == 0 && len(tl.Sessions) == 0 && tl.LastDead == eventtime.Window{}
}

// A Machine turns events and watermarks into panes, one key at a time. It keeps
// nothing about a key itself: that is in the [Timeline] which each call is given.
// Like a [Judge], it is for one goroutine.
//
// Give it a key's events in arrival order. A key needn't hear of every move of
// the watermark: [Machine.Due] tells when the next one matters.
type Machine[A any] struct {
	*Judge
	// Greatest is the greatest event time of all keys, after which nothing is filled when the input ends. Add raises it too.
	Greatest int64
	// A gap of more than LongestGap windows isn't filled, unless that is 0. Unfilled counts such windows.
	LongestGap, Unfilled int64

	combiner Combiner[A]
	perEvent int64
}

// NewMachine makes a Machine of valid rules. If they have no Windows, all the events of a key are one session.
func NewMachine[A any](rules Rules, combiner Combiner[A]) *Machine[A] {
	return &Machine[A]{Judge: NewJudge(rules), Greatest: eventtime.BeginningOfTime, combiner: combiner, perEvent: rules.Windows.PerEvent()}
}

func (m *Machine[A]) sessions() bool { return m.windows.Kind() == eventtime.KindSession }

// Add advances the key to the watermark that an event at time t met, and judges
// the event. It calls add for each accumulator that must count the event: at
// most two, however many windows overlap.
func (m *Machine[A]) Add(tl *Timeline[A], t, watermark int64, add func(A) A, out Output[A]) Verdict {
	return m.AddAhead(tl, t, watermark, watermark, add, out)
}

// AddAhead is Add for an event of a partition whose own watermark may be ahead of the one that closes
// windows. The higher of the two decides the verdict, and only the latter advances the key. So a window
// that the event found closed may not have given its on-time pane yet, which will then include the event.
func (m *Machine[A]) AddAhead(tl *Timeline[A], t, own, watermark int64, add func(A) A, out Output[A]) Verdict {
	m.Advance(tl, watermark, out)
	own = max(own, tl.Watermark)
	switch {
	case m.sessions():
		return m.addToSession(tl, t, own, add)
	case m.named():
		return m.addToNamed(tl, t, add)
	}
	verdict := m.Verdict(t, own)
	open, closed := verdict.Open, verdict.Closed
	if !closed.Empty() {
		closed.To = min(max(m.firstOpen(tl.Watermark), closed.From), closed.To)
		open.From = closed.To
	}
	m.addToPart(tl, open, add)
	m.addToPart(tl, closed, add)
	tl.owe(closed)
	if m.fill > 0 {
		m.fillFor(tl, t)
	}
	return verdict
}

// Advance moves the key's watermark, which never goes back. Windows that close
// give their on-time panes. Those that die give any correction that they owe,
// then their state, and are forgotten. [eventtime.EndOfTime] ends them all.
func (m *Machine[A]) Advance(tl *Timeline[A], watermark int64, out Output[A]) {
	if !tl.Started {
		tl.Started, tl.Watermark = true, watermark
		if len(tl.Fills) > 0 { // Windows that were expected of it may have closed before its first event.
			tl.Watermark = eventtime.BeginningOfTime
		}
	}
	switch {
	case watermark <= tl.Watermark:
		return
	case m.sessions():
		m.advanceSessions(tl, watermark, out)
	case m.named():
		m.advanceNamed(tl, watermark, out)
	case len(tl.Fills) > 0:
		m.advanceFilling(tl, watermark, out)
	default:
		m.advanceParts(tl, watermark, out)
	}
	tl.Watermark = watermark
}

// Correct gives a pane for each closed window that has taken events since its
// last one. Calling it less often gathers corrections into fewer panes.
func (m *Machine[A]) Correct(tl *Timeline[A], out Output[A]) {
	m.correctParts(tl, out)
	tl.reportSessions(eventtime.BeginningOfTime, tl.Watermark, eventtime.TimingCorrection, out)
}

// Early gives a pane for each open window that has taken events since its last one.
func (m *Machine[A]) Early(tl *Timeline[A], out Output[A]) {
	m.reportEarlyParts(tl, out)
	tl.reportSessions(tl.Watermark, eventtime.EndOfTime, eventtime.TimingEarly, out)
}

// Due gives the least watermark at which Advance has something to do for this
// key, or [eventtime.EndOfTime].
func (m *Machine[A]) Due(tl *Timeline[A]) int64 {
	switch {
	case m.sessions():
		return min(m.sessionsDue(tl), eventtime.EndOfTime)
	case m.named():
		return eventtime.EndOfTime
	}
	return m.partsDue(tl)
}
