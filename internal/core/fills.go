package core

import (
	"fmt"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// MostFilled is how many rows with no event a run on files may make, and LongestGap how many a stream fills in one gap.
const MostFilled, LongestGap = 10_000_000, 1_000_000

// Filling reports whether windows that hold no event may give a result.
func (w *Windows[A]) Filling() bool { return w.spec.Rules.Fill > 0 }

// Reach tells of an event time of any key, in any shard. At the end of the input, nothing after the greatest is filled.
func (w *Windows[A]) Reach(t int64) { w.machine.Greatest = max(w.machine.Greatest, t) }

// Foresee is a first look at bounded input, before any of it is taken. Each window that the events fill then gives a
// result, even if all its own turn out late.
func (w *Windows[A]) Foresee(e *Events) error {
	if w.foreseen == nil {
		w.foreseen = map[*row[A]]windowing.Spans{}
	}
	for _, row := range e.Rows {
		r, t := w.touch(e.Keys.Of(row)), e.Time[row]
		r.Timeline.Fills.Add(w.Fills(t))
		own, _ := w.Ahead(t, eventtime.BeginningOfTime)
		held := w.foreseen[r]
		held.Add(own)
		w.foreseen[r] = held
	}
	return nil
}

// Fill takes the windows that an event which isn't at hand fills. It must come before any watermark.
func (w *Windows[A]) Fill(key []byte, windows eventtime.Span) {
	w.touch(key).Timeline.Fills.Add(windows)
}

// afterInput numbers the first window that starts after the input's greatest event time.
func (w *Windows[A]) afterInput() int64 {
	return w.spec.Rules.Windows.Of(max(w.machine.Greatest, eventtime.EarliestTime)).To
}

// EmptyRows counts the results with no event that what has been foreseen would give.
func (w *Windows[A]) EmptyRows() (rows int64) {
	limit := w.afterInput()
	for _, r := range w.touched {
		rows += r.Timeline.Fills.Before(limit) - w.foreseen[r].Before(limit)
	}
	return rows
}

// FillsAfterInput yields the windows that what has been foreseen would fill if the input went on.
func (w *Windows[A]) FillsAfterInput(yield func(key string, windows eventtime.Span) bool) {
	if !w.Filling() {
		return
	}
	later := eventtime.Span{From: w.afterInput(), To: eventtime.EndOfTime}
	for _, r := range w.touched {
		fills := r.Timeline.Fills
		if len(fills) > 0 && !yield(r.Key, fills[len(fills)-1].Within(later)) {
			return
		}
	}
}

// CheckFilled takes the EmptyRows of each share of the keys.
func CheckFilled(counts []int64) error {
	var rows int64
	for _, n := range counts {
		rows += n
	}
	if rows > MostFilled {
		return fmt.Errorf("--fill would make %s rows with no event, and the limit is %s; give a shorter --fill, longer windows or fewer keys",
			textfmt.Number(rows), textfmt.Number(MostFilled))
	}
	return nil
}

// Warnings tells of the gaps that were too long to fill, since it was last called.
func (w *Windows[A]) Warnings() []string {
	unfilled := w.machine.Unfilled
	if unfilled == 0 {
		return nil
	}
	w.machine.Unfilled = 0
	return []string{fmt.Sprintf("--fill has left out %s windows, since the limit for one gap is %s.",
		textfmt.Number(unfilled), textfmt.Number(w.machine.LongestGap))}
}
