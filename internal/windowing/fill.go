package windowing

import (
	"cmp"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
)

// Spans is a set of windows by their numbers, as spans that are in order and don't touch.
type Spans []eventtime.Span

// Add adds a span to the set.
func (s *Spans) Add(span eventtime.Span) {
	all := *s
	if last := len(all) - 1; span.Empty() || last >= 0 && all[last].From <= span.From && span.To <= all[last].To {
		return
	}
	from, _ := slices.BinarySearchFunc(all, span.From, func(s eventtime.Span, n int64) int { return cmp.Compare(s.To, n) })
	to := from
	for ; to < len(all) && all[to].From <= span.To; to++ {
		span = eventtime.Span{From: min(span.From, all[to].From), To: max(span.To, all[to].To)}
	}
	*s = slices.Replace(all, from, to, span)
}

// Before counts the windows of the set whose numbers are less than limit.
func (s Spans) Before(limit int64) (count int64) {
	for _, span := range s {
		count += max(0, min(span.To, limit)-span.From)
	}
	return count
}

// Fills gives the windows that have a result because of an event at time t, even if they hold none: its own, and those
// that start after it by no more than [Rules.Fill].
func (j *Judge) Fills(t int64) eventtime.Span {
	own := j.windowsOf(t)
	if j.fill == 0 || own.Empty() {
		return eventtime.Span{}
	}
	return eventtime.Span{From: own.From, To: j.filled.firstStartingAfter(&j.windows, min(t+j.fill, eventtime.LatestTime))}
}

// fillStep is how many windows are filled at a time, so that a long gap takes little memory.
const fillStep = 4096

// Fill is [Machine.Add] for an event that only fills windows, and counts in none.
func (m *Machine[A]) Fill(tl *Timeline[A], t, watermark int64, out Output[A]) {
	m.Advance(tl, watermark, out)
	m.fillFor(tl, t)
}

// fillFor takes the windows that an event fills. Those that have closed empty are corrected to a result.
func (m *Machine[A]) fillFor(tl *Timeline[A], t int64) {
	m.Greatest = max(m.Greatest, t)
	fills, open := m.Fills(t), m.firstOpen(tl.Watermark)
	tl.Fills.Add(eventtime.Span{From: max(fills.From, open), To: fills.To})
	closed := eventtime.Span{From: max(fills.From, m.firstAlive(tl.Watermark)), To: min(fills.To, open)}
	if !closed.Empty() && m.mayFill(closed) {
		tl.Owed = append(tl.Owed, m.addEmptyParts(tl, closed)...)
	}
}

func (m *Machine[A]) mayFill(windows eventtime.Span) bool {
	if m.LongestGap > 0 && windows.To-windows.From > m.LongestGap {
		m.Unfilled += windows.To - windows.From
		return false
	}
	return true
}

// advanceFilling is advanceParts with an empty part for each window that closes and is to be filled.
func (m *Machine[A]) advanceFilling(tl *Timeline[A], watermark int64, out Output[A]) {
	limit := m.firstOpen(watermark)
	if watermark == eventtime.EndOfTime {
		limit = m.windows.Of(max(m.Greatest, eventtime.EarliestTime)).To
	}
	for len(tl.Fills) > 0 && tl.Fills[0].From < limit {
		first := &tl.Fills[0]
		closing := eventtime.Span{From: max(first.From, m.firstOpen(tl.Watermark)), To: min(first.To, limit)}
		if !closing.Empty() && m.mayFill(closing) {
			closing.To = min(closing.To, closing.From+fillStep)
			m.addEmptyParts(tl, closing)
			if step := m.windows.At(closing.To - 1).End; step < watermark {
				m.advanceParts(tl, step, out)
				tl.Watermark = step
			}
		}
		if first.From = closing.To; first.Empty() {
			tl.Fills = tl.Fills[1:]
		}
	}
	m.advanceParts(tl, watermark, out)
}

// addEmptyParts gives a part to each of some windows that has none, and names those.
func (m *Machine[A]) addEmptyParts(tl *Timeline[A], windows eventtime.Span) (gaps Spans) {
	var empty []part[A]
	for n := windows.From; n < windows.To; n++ {
		for held := min(m.nextFilled(tl, n), windows.To); n < held; n++ {
			if m.windows.At(n).Empty() {
				continue
			}
			empty = append(empty, part[A]{Span: eventtime.Span{From: n, To: n + 1}, Value: m.combiner.New()})
			gaps.Add(eventtime.Span{From: n, To: n + 1})
		}
	}
	if empty != nil {
		from, to := tl.firstPartPast(windows.From), tl.firstPartPast(windows.To)
		tl.Parts = slices.Insert(tl.Parts, to, empty...)
		slices.SortFunc(tl.Parts[from:to+len(empty)], func(a, b part[A]) int { return compareSpans(a.Span, b.Span) })
	}
	return gaps
}
