// Package nowcast estimates what windows will end up as, from how earlier windows filled. It is pure: no Beam, no I/O,
// no clock. The method is the chain ladder. As in the R package baselinenowcast, the intervals come from its own past errors.
//
// A [Frame] cuts time into steps of one window, counted back from now. A window's lag is its age in steps, so every
// earlier window can be seen as it stood at exactly the age that a recent one has now. Events are added up into
// [Cell]s, by window and by the lag at which they arrived. [Estimate] learns from the cells what share of a window has
// arrived at each lag, and takes its intervals from how wrong it would have been at earlier steps.
//
// The growth from each lag to the next is measured only on the windows that have reached both, so that recent ones don't make the
// delays look short. The backtest also decides whether to favour recent windows or the same weekday or time of day, and how far to
// lean on the size of the windows before. The coverage that it reports tests each half with intervals from the other.
package nowcast

import (
	"errors"
	"sort"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// MostWindows is how many of the latest windows are looked at.
const MostWindows = 2048

// lags has the greatest lag of each column of a triangle. Long lags share columns, which bounds its width.
var lags, columnOf = func() (lags, columnOf []int) {
	for lag := 0; len(columnOf) < MostWindows; lag += max(1, lag/16) {
		for len(columnOf) <= lag {
			columnOf = append(columnOf, len(lags))
		}
		lags = append(lags, lag)
	}
	return lags, columnOf
}()

// lastWholeColumn is the last column that a window of this lag has finished.
func lastWholeColumn(lag int) int {
	column := columnOf[lag]
	if lags[column] > lag {
		column--
	}
	return column
}

// CheckWindows refuses windows that can't be estimated.
func CheckWindows(windows eventtime.Windows) error {
	if windows.Kind() == eventtime.KindSession {
		return errors.New("sessions have no fixed bounds, so they can't be estimated; use tumbling, sliding or calendar windows")
	}
	return windows.Validate()
}

// A Frame is some windows as seen from one moment. It is for one goroutine.
type Frame struct {
	windows eventtime.Windows
	// judge finds an event's windows, and is quick where they are those of the event before.
	judge *windowing.Judge
	now   int64
	// newest numbers the last window that has begun, and cutoffs[i] is now as it was i steps ago.
	newest  int64
	cutoffs []int64
	ends    []int64
	step    int
}

// NewFrame makes a frame in which events that arrive at or after now don't count.
func NewFrame(windows eventtime.Windows, now int64) *Frame {
	f := &Frame{windows: windows, now: now, newest: windows.Of(now-1).To - 1, cutoffs: make([]int64, MostWindows+1)}
	f.judge = windowing.NewJudge(windowing.Rules{Windows: windows})
	for back := range f.cutoffs {
		f.cutoffs[back], f.ends = f.cutoff(back), append(f.ends, f.Window(back).End)
	}
	return f
}

// cutoff is as far into an earlier window as now is into the newest. Calendar windows differ in length.
func (f *Frame) cutoff(back int) int64 {
	next := f.Window(back - 1).Start
	if f.now == f.Window(-1).Start {
		return next
	}
	return min(next, f.Window(back).Start+f.now-f.Window(0).Start)
}

// Window gives the window that is so many steps before the newest.
func (f *Frame) Window(back int) eventtime.Window { return f.windows.At(f.newest - int64(back)) }

// A Position is where an event stands in a frame, in steps back from now: its newest and oldest window, and its arrival.
type Position struct{ Newest, Oldest, Step int }

// Valid reports whether [Frame.Locate] can give the position.
func (p Position) Valid() bool {
	return 0 <= p.Newest && p.Newest <= p.Oldest && p.Oldest < MostWindows && 0 <= p.Step && p.Step < MostWindows
}

// Locate gives an event's position, unless it arrives too late for the frame or is in none of its windows.
func (f *Frame) Locate(time, arrival int64) (_ Position, found bool) {
	span, _ := f.judge.Ahead(time, eventtime.BeginningOfTime)
	from, to := max(0, f.newest-span.To+1), min(MostWindows-1, f.newest-span.From)
	if arrival >= f.now || from > to {
		return Position{}, false
	}
	if arrival >= f.cutoffs[f.step] || arrival < f.cutoffs[f.step+1] {
		f.step = sort.Search(MostWindows-1, func(i int) bool { return f.cutoffs[i+1] <= arrival })
	}
	return Position{int(from), int(to), f.step}, true
}

// Cells visits the cells that an event at the position belongs to, among the latest depth windows.
func (p Position) Cells(depth int, visit func(back, column int)) {
	for back := p.Newest; back <= min(p.Oldest, depth-1); back++ {
		visit(back, columnOf[max(0, back-p.Step)])
	}
}

// Place visits the cells that an event belongs to, among the latest depth windows.
func (f *Frame) Place(time, arrival int64, depth int, visit func(back, column int)) {
	if at, found := f.Locate(time, arrival); found {
		at.Cells(depth, visit)
	}
}

// season is after how many windows the delays may repeat: a week of days, or a day of hours. It is 1 if they don't.
func (f *Frame) season() int {
	const day, mostInADay = 24 * 60 * 60 * 1000, 48
	switch step := f.windows.Slide().Milliseconds(); {
	case f.windows.Kind() == eventtime.KindDay || step == day:
		return 7
	case step >= day/mostInADay && day%step == 0:
		return int(day / step)
	}
	return 1
}

// A Cell is the events of one window that arrived in one column of lags, as [Frame.Place] gave them.
type Cell struct {
	Key          string
	Back, Column int
	// Values has the number of events, and then any amounts.
	Values []float64
}

// Overdue is how long after a window's end an event arrived, or 0.
func (f *Frame) Overdue(back int, arrival int64) int64 { return max(0, arrival-f.ends[back]) }
