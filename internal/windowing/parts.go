package windowing

import (
	"cmp"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
)

// A part accumulates the events that count in exactly the same windows. A
// window's value is the merge of the parts that cover it, so an event is added
// once however far the windows overlap. Timelines sort parts by To, then From.
type part[A any] struct {
	Span  eventtime.Span
	Value A
	Fresh bool // since the last early panes
}

// A revision counts the panes of a window that is still alive.
type revision struct {
	Number int64
	Count  int
}

// A Partial is events of one key that a [Judge] sent to the same windows,
// combined ahead of the [Machine].
type Partial[A any] struct {
	Windows eventtime.Span
	// Closed says that the events found these windows closed.
	Closed bool
	Value  A
}

// Finish gives all the panes and states of a key whose events were judged
// elsewhere, in any order: for each window, the on-time pane and at most one
// correction. It takes over the partials and their accumulators, and uses the
// timeline as scratch space. It is not for sessions.
func (m *Machine[A]) Finish(tl *Timeline[A], partials []Partial[A], out Output[A]) {
	tl.Reset()
	if len(partials) > manyWindows { // In this order none has to make room for another.
		slices.SortFunc(partials, func(a, b Partial[A]) int { return compareSpans(a.Windows, b.Windows) })
	}
	corrected := false
	for _, partial := range partials {
		if partial.Closed {
			corrected = true
		} else {
			m.takePart(tl, partial)
		}
	}
	if !corrected {
		m.closeParts(tl, allWindows, allWindows.To, out)
		return
	}
	m.closeParts(tl, allWindows, allWindows.From, out)
	for _, partial := range partials {
		if partial.Closed {
			m.takePart(tl, partial)
			tl.owe(partial.Windows)
		}
	}
	m.correctParts(tl, out)
	m.buryParts(tl, allWindows, out)
}

var allWindows = eventtime.Span{From: 2 * eventtime.BeginningOfTime, To: 2 * eventtime.EndOfTime}

func (m *Machine[A]) takePart(tl *Timeline[A], partial Partial[A]) {
	if at, found := tl.findPart(partial.Windows); found {
		tl.Parts[at].Value = m.combiner.Merge(tl.Parts[at].Value, partial.Value)
	} else {
		tl.Parts = slices.Insert(tl.Parts, at, part[A]{Span: partial.Windows, Value: partial.Value})
	}
}

func (m *Machine[A]) addToPart(tl *Timeline[A], windows eventtime.Span, add func(A) A) {
	if windows.Empty() {
		return
	}
	at, found := tl.findPart(windows)
	if !found {
		tl.Parts = slices.Insert(tl.Parts, at, part[A]{Span: windows, Value: m.combiner.New()})
	}
	p := &tl.Parts[at]
	p.Value, p.Fresh = add(p.Value), true
}

func (m *Machine[A]) advanceParts(tl *Timeline[A], watermark int64, out Output[A]) {
	wasAlive, wasOpen := m.firstAlive(tl.Watermark), m.firstOpen(tl.Watermark)
	alive, open := m.firstAlive(watermark), m.firstOpen(watermark)
	if alive == wasAlive && open == wasOpen {
		return
	}
	m.correctParts(tl, out)
	m.buryParts(tl, eventtime.Span{From: wasAlive, To: min(alive, wasOpen)}, out)
	m.closeParts(tl, eventtime.Span{From: wasOpen, To: open}, alive, out)
	tl.Parts = slices.Delete(tl.Parts, 0, tl.firstPartPast(alive))
	dead, _ := tl.findRevision(alive)
	tl.Revisions = slices.Delete(tl.Revisions, 0, dead)
}

// closeParts gives the on-time panes of the windows that hold events, and the
// states of those among them that come before alive.
func (m *Machine[A]) closeParts(tl *Timeline[A], windows eventtime.Span, alive int64, out Output[A]) {
	m.eachValue(tl, windows, func(n int64, value A) {
		pane := m.nextPane(tl, n, eventtime.TimingOnTime, value)
		out.Pane(pane)
		if n < alive {
			out.Dead(State[A]{Window: pane.Window, Revision: pane.Revision, Value: pane.Value})
		}
	})
}

func (m *Machine[A]) buryParts(tl *Timeline[A], windows eventtime.Span, out Output[A]) {
	m.eachValue(tl, windows, func(n int64, value A) {
		out.Dead(State[A]{Window: m.windows.At(n), Revision: *tl.revision(n), Value: value})
	})
}

func (m *Machine[A]) correctParts(tl *Timeline[A], out Output[A]) {
	m.report(tl, tl.Owed, allWindows.From, eventtime.TimingCorrection, out)
	tl.Owed = tl.Owed[:0]
}

func (m *Machine[A]) reportEarlyParts(tl *Timeline[A], out Output[A]) {
	var fresh []eventtime.Span
	for i := range tl.Parts {
		if p := &tl.Parts[i]; p.Fresh {
			fresh, p.Fresh = append(fresh, p.Span), false
		}
	}
	if len(fresh) > 0 {
		m.report(tl, fresh, m.firstOpen(tl.Watermark), eventtime.TimingEarly, out)
	}
}

// report gives one pane for each window of the spans, from the number next on.
func (m *Machine[A]) report(tl *Timeline[A], spans []eventtime.Span, next int64, timing eventtime.Timing, out Output[A]) {
	slices.SortFunc(spans, func(a, b eventtime.Span) int { return cmp.Compare(a.From, b.From) })
	pending, give := eventtime.Span{From: next, To: next}, func(n int64, value A) { out.Pane(m.nextPane(tl, n, timing, value)) }
	for _, span := range spans {
		if span.From > pending.To {
			m.eachValue(tl, pending, give)
			pending.From = span.From
		}
		pending.To = max(pending.To, span.To)
	}
	m.eachValue(tl, pending, give)
}

func (m *Machine[A]) nextPane(tl *Timeline[A], n int64, timing eventtime.Timing, value A) Pane[A] {
	count := tl.revision(n)
	*count++
	return Pane[A]{Window: m.windows.At(n), Timing: timing, Revision: *count, Value: value}
}

// nextFilled numbers the first window from n on that holds an event, or gives allWindows.To.
func (m *Machine[A]) nextFilled(tl *Timeline[A], n int64) int64 {
	next := allWindows.To
	for i := tl.firstPartPast(n); i < len(tl.Parts) && next > max(n, tl.Parts[i].Span.To-m.perEvent); i++ {
		next = min(next, max(n, tl.Parts[i].Span.From))
	}
	return next
}

func (m *Machine[A]) partsDue(tl *Timeline[A]) int64 {
	due := eventtime.EndOfTime
	if n := m.nextFilled(tl, m.firstAlive(tl.Watermark)); n < allWindows.To {
		due = min(due, m.death(m.windows.At(n).End))
	}
	if n := m.nextFilled(tl, m.firstOpen(tl.Watermark)); n < allWindows.To {
		due = min(due, m.windows.At(n).End)
	}
	if len(tl.Fills) > 0 {
		due = min(due, m.windows.At(tl.Fills[0].From).End)
	}
	return due
}

func compareSpans(a, b eventtime.Span) int {
	return cmp.Or(cmp.Compare(a.To, b.To), cmp.Compare(a.From, b.From))
}

func (tl *Timeline[A]) findPart(windows eventtime.Span) (int, bool) {
	low, high := 0, len(tl.Parts)
	for low < high {
		middle := (low + high) / 2
		if span := tl.Parts[middle].Span; span.To < windows.To || span.To == windows.To && span.From < windows.From {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(tl.Parts) && tl.Parts[low].Span == windows
}

// firstPartPast finds the first part that covers window n or a later one.
func (tl *Timeline[A]) firstPartPast(n int64) int {
	low, high := 0, len(tl.Parts)
	for low < high {
		if middle := (low + high) / 2; tl.Parts[middle].Span.To <= n {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

func (tl *Timeline[A]) owe(windows eventtime.Span) {
	if !windows.Empty() && !slices.Contains(tl.Owed, windows) {
		tl.Owed = append(tl.Owed, windows)
	}
}

func (tl *Timeline[A]) findRevision(n int64) (int, bool) {
	if last := len(tl.Revisions) - 1; last < 0 || tl.Revisions[last].Number < n {
		return last + 1, false
	}
	return slices.BinarySearchFunc(tl.Revisions, n, func(r revision, n int64) int { return cmp.Compare(r.Number, n) })
}

func (tl *Timeline[A]) revision(n int64) *int {
	at, found := tl.findRevision(n)
	if !found {
		tl.Revisions = slices.Insert(tl.Revisions, at, revision{Number: n})
	}
	return &tl.Revisions[at].Count
}
