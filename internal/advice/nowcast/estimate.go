package nowcast

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

const (
	// DefaultLevel is how often an interval should hold the final value, unless another level is given.
	DefaultLevel = 0.9
	// OverdueShare is the share of the events that [History.Overdue] is about.
	OverdueShare = 1 - settledWithin
	// A window has settled within settledWithin of its final value, and is no longer listed within finalWithin.
	settledWithin, finalWithin = 0.01, 0.0001
	fewestWindows              = 6
)

// A History is what an estimate is made from.
type History struct {
	// Pooled has the cells of all keys together, and Keyed each key's, for at least the latest [Depth] windows.
	Pooled, Keyed []Cell
	// Measures says which of the cells' values to estimate. The first decides how complete a window is.
	Measures []int
	// Overdue is how long after its window's end 99% of the events had arrived. It refines when a window settles.
	Overdue int64
}

// A Result is the estimates as of one moment. Times are milliseconds.
type Result struct {
	Now   int64
	Level float64
	// Rows has each key's windows that may still grow, by start and key.
	Rows []Row
	// Refusal says why there is no estimate, if there is none. The rows then have only their values so far.
	Refusal string
	// SettledBefore is the start of the first window that has not settled, for all keys together.
	SettledBefore int64
	// Backtests has one for each measure.
	Backtests []Backtest
	// Totals is the latest windows of all keys together, settled ones too.
	Totals []Row
	// Curve is the share of a window that has arrived, against the time since its start.
	Curve    []Point
	Warnings []string
}

// A Row is one key's window.
type Row struct {
	Window eventtime.Window
	Key    string
	// Values has one for each measure.
	Values []Value
	// Complete is the share of the final value that has arrived, and SettlesAt when that should reach 99%.
	Complete  float64
	SettlesAt int64
}

// A Value is a count or a sum as it stands, what it should end up as, and an interval around that.
type Value struct {
	SoFar, Expected, Low, High float64
	// NoInterval says that the interval failed its backtest, and is left out. Low and High are then the expected value.
	NoInterval bool
	// Unknown says that there is no figure at all, because the aggregate is too new.
	Unknown bool
}

// A Point is the share of a window that has arrived at an age, in milliseconds.
type Point struct {
	Age      int64
	Complete float64
}

// A Backtest is how the method would have done on earlier windows that had not settled.
type Backtest struct {
	Trials int
	// RawError and Error are those of the value so far and of the estimate, as shares of the later value.
	RawError, Error float64
	// Coverage is the share of the trials whose interval held the later value.
	Coverage float64
	// If that was far too low, Widened says how many times as wide the interval now is, or LeftOut that there is none.
	Widened float64
	LeftOut bool
}

// CheckLevel refuses a level that no interval can have.
func CheckLevel(level float64) error {
	if level > 0 && level < 1 {
		return nil
	}
	return fmt.Errorf("the level is %.4g%%, but must be above 0 and below 100%%, such as 90%%", 100*level)
}

// shape is the size of a history's triangles. Horizon is the lag from which windows no longer grow.
type shape struct{ rows, columns, horizon int }

// shapeOf leaves out the windows from before the first arrival, whose early events the input may lack.
func shapeOf(pooled []Cell) (s shape) {
	for _, cell := range pooled {
		s.rows = max(s.rows, cell.Back-lags[cell.Column]+1)
	}
	s.rows, s.columns, s.horizon = max(1, s.rows), 1, 1
	for _, cell := range pooled {
		if cell.Back < s.rows {
			s.columns = max(s.columns, cell.Column+1)
		}
	}
	for i := 0; len(pooled) > 0 && i < len(pooled[0].Values); i++ {
		t := triangleOf(pooled, s.rows, s.columns, func(c Cell) float64 { return math.Abs(c.Values[i]) })
		s.horizon = max(s.horizon, lags[plain.fit(t, 0).pattern().settles(0, finalWithin)])
	}
	s.horizon = min(s.horizon, s.rows)
	return s
}

func (s shape) depth() int { return min(s.rows, 2*s.horizon+mostOrigins) }

// Depth is for how many of the latest windows an estimate needs each key's cells.
func Depth(pooled []Cell) int { return shapeOf(pooled).depth() }

// An estimator holds a history by key.
type estimator struct {
	*Frame
	shape
	History
	names []string
	cells map[string][]Cell
}

// Estimate gives the final values of the windows that may still grow.
func Estimate(frame *Frame, h History, level float64) Result {
	e := estimator{Frame: frame, shape: shapeOf(h.Pooled), History: h, cells: map[string][]Cell{}}
	for _, cell := range h.Keyed {
		if cell.Back < e.depth() {
			e.cells[cell.Key] = append(e.cells[cell.Key], cell)
		}
	}
	e.names = slices.Sorted(maps.Keys(e.cells))
	r := Result{Now: frame.now, Level: level}
	if len(e.names) == 0 {
		r.Refusal = "No event of the last " + textfmt.Count(MostWindows, "window") + " had arrived by " + timetext.FormatTime(frame.now) + "."
		return r
	}
	events := e.measure(0)
	if r.Refusal = e.judgeHistory(events, &r); r.Refusal != "" {
		e.horizon = e.depth()
	}
	r.Rows, r.Totals = e.emptyRows(e.names, e.horizon), e.emptyRows([]string{""}, min(e.rows, e.horizon+mostOrigins/4))
	if r.Refusal == "" {
		events.learn(e.season(), level)
		e.warnOfSurprise(events.model, &r)
	}
	for i, index := range h.Measures {
		m := events
		if index != 0 {
			m = e.measure(index)
			if r.Refusal == "" {
				m.learn(e.season(), level)
			}
		}
		e.fill(&r, m, i == 0)
	}
	return r
}

func (e *estimator) emptyRows(keys []string, windows int) (rows []Row) {
	for back := windows - 1; back >= 0; back-- {
		window := e.Window(back)
		for _, key := range keys {
			rows = append(rows, Row{Window: window, Key: key})
		}
	}
	return rows
}

// judgeHistory says why the history is too short, if it is.
func (e *estimator) judgeHistory(events measure, r *Result) string {
	filled := 0
	for back := range e.rows {
		if events.pooled.values.soFar(back) > 0 {
			filled++
		}
	}
	if filled < fewestWindows {
		return fmt.Sprintf("There is too little history: %s with events, and an estimate needs %d. Give more input, or use shorter windows.", textfmt.Count(filled, "window"), fewestWindows)
	}
	first := events
	if e.Measures[0] != 0 {
		first = e.measure(e.Measures[0])
	}
	switch growth := 1 - plain.fit(first.pooled.values, 0).pattern().at(0, (e.rows-1)*2/3); {
	case growth > 0.15:
		return "There is too little history: even the oldest windows are still filling, so nothing shows where they end. Give more input, or use longer windows."
	case growth > 0.02:
		r.Warnings = append(r.Warnings, "The oldest windows are still growing. Delays longer than the history can't be seen, so the estimates may be too low.")
	}
	return ""
}

func (e *estimator) warnOfSurprise(events *model, r *Result) {
	if ratio, step := events.surprise(); ratio != 1 {
		what := "far fewer events arrived than usual, as in an outage"
		if ratio > 1 {
			what = "far more events arrived than usual, as after an outage"
		}
		r.Warnings = append(r.Warnings, fmt.Sprintf("Recent delays are unlike the history: between %s and %s %s. The estimates and their intervals may be wrong.",
			timetext.FormatTime(e.cutoffs[step+1]), timetext.FormatTime(e.cutoffs[step]), what))
	}
}

// A measure is a model of a count or a sum. Models need values that are mostly positive, so a negative sum is turned
// round, and one whose amounts mostly cancel is modelled by their sizes.
type measure struct {
	*model
	index int
	// worth has, for each column, what one unit of the model's later growth adds to the real value.
	worth []float64
	// grows says that no value ever falls.
	grows bool
	// whole says that the values are whole numbers.
	whole bool
}

func (e *estimator) measure(index int) measure {
	var net, gross, events float64
	m := measure{model: &model{horizon: e.horizon, crossover: 1}, index: index, worth: make([]float64, e.columns), grows: true, whole: true}
	for _, cell := range e.Keyed {
		if v := cell.Values[index]; cell.Back < e.depth() {
			net, gross, events, m.grows = net+v, gross+math.Abs(v), events+cell.Values[0], m.grows && v >= 0
			m.whole = m.whole && v == math.Round(v)
		}
	}
	sign, cancels := math.Copysign(1, net), math.Abs(net) < gross/3
	value := func(c Cell) float64 {
		if cancels {
			return math.Abs(c.Values[index])
		}
		return sign * c.Values[index]
	}
	perRow := e.eventsPerRow(index)
	seriesOf := func(cells []Cell, rows int) series {
		s, count := series{values: triangleOf(cells, rows, e.columns, value)}, 0.0
		for _, cell := range cells {
			if cell.Back < rows {
				count += cell.Values[0]
			}
		}
		count *= perRow
		s.events, s.size = count/float64(rows), cmp.Or(math.Abs(s.values.total())/max(1, count), gross/events/perRow, 1)
		return s
	}
	m.pooled = seriesOf(e.Pooled, e.rows)
	for i, name := range e.names {
		m.keys = append(m.keys, seriesOf(e.cells[name], e.depth()))
		m.keys[i].number = i + 1
	}
	for column := range m.worth {
		if m.worth[column] = sign; cancels {
			var lateNet, lateGross float64
			for _, cell := range e.Keyed {
				if cell.Column > column && cell.Back < e.depth() {
					lateNet, lateGross = lateNet+cell.Values[index], lateGross+value(cell)
				}
			}
			m.worth[column] = lateNet / cmp.Or(lateGross, 1)
		}
	}
	return m
}

// eventsPerRow is above 1 if the input's rows are totals, such as the cases of one date that were reported on another.
// It shows in the rows that come last: few events are left for them, so their amounts are about that of one.
func (e *estimator) eventsPerRow(index int) float64 {
	const lateShare, fewestLate, clearly = 0.2, 10, 1.5
	rows, amounts := make([]float64, e.columns), make([]float64, e.columns)
	var allRows, all, lateRows, late float64
	for _, cell := range e.Keyed {
		if amount := math.Abs(cell.Values[index]); cell.Back < e.depth() {
			rows[cell.Column], amounts[cell.Column] = rows[cell.Column]+cell.Values[0], amounts[cell.Column]+amount
			allRows, all = allRows+cell.Values[0], all+amount
		}
	}
	for column := e.columns - 1; column >= 0 && lateRows < max(fewestLate, lateShare*allRows); column-- {
		lateRows, late = lateRows+rows[column], late+amounts[column]
	}
	if ratio := all / allRows / (late / lateRows); late > 0 && ratio > clearly {
		return ratio
	}
	return 1
}

// fill adds a measure's values to the rows.
func (e *estimator) fill(r *Result, m measure, first bool) {
	all := ladder{{1}}
	if r.Refusal == "" {
		all = m.weighting.fit(m.pooled.values, 0)
		r.Backtests = append(r.Backtests, m.backtest)
	}
	fillKey := func(rows []Row, key, keys int, cells []Cell, s series, p pattern) {
		windows := len(rows) / keys
		soFar := triangleOf(cells, windows, 1, func(c Cell) float64 { return c.Values[m.index] })
		for back := range windows {
			row, value := &rows[(windows-1-back)*keys+key], Value{SoFar: soFar.soFar(back)}
			if r.Refusal == "" {
				v := s.view(p, back, 0)
				value = m.estimate(value.SoFar, v, s, back)
				if first {
					row.Complete, row.SettlesAt = v.share, e.settlesAt(p, back)
					if final := v.soFar + v.final(m.prior)*(1-v.share); final > 0 {
						row.Complete = v.soFar / final
					}
				}
			}
			row.Values = append(row.Values, value)
		}
	}
	pooled := all.pattern()
	fillKey(r.Totals, 0, 1, e.Pooled, m.pooled, pooled)
	for i, key := range m.keys {
		p := pooled
		if r.Refusal == "" {
			p = m.patternOf(all, key, 0)
		}
		fillKey(r.Rows, i, len(m.keys), e.cells[e.names[i]], key, p)
	}
	if !first || r.Refusal != "" {
		return
	}
	r.SettledBefore = e.Window(-1).Start
	for back := range e.horizon {
		if e.settlesAt(pooled, back) > e.now {
			r.SettledBefore = e.Window(back).Start
		}
	}
	usual := weighting{m.weighting.decay, 1}.fit(m.pooled.values, 0).pattern()
	for _, lag := range lags[:min(e.columns, columnOf[min(e.horizon, MostWindows-1)]+1)] {
		r.Curve = append(r.Curve, Point{e.now - e.Window(lag).Start, usual.at(0, lag)})
	}
}

func (m measure) estimate(soFar float64, v view, s series, lag int) Value {
	missing, worth := v.final(m.prior)*(1-v.share), m.worth[min(lastWholeColumn(lag), len(m.worth)-1)]
	low, high := m.interval(missing, s.size, s.number, lag)
	switch {
	case v.share == 1 || v.soFar == 0 && v.usual == 0:
		low, high = 0, 0
	case worth == -1:
		low, high = -high, -low
	case worth != 1: // Each missing amount may have either sign.
		high = max(high, -low) + 2*math.Sqrt(math.Abs(missing)*s.size)
		low = -high
	}
	expected := soFar + worth*missing
	if m.backtest.LeftOut && v.share != 1 {
		return Value{SoFar: soFar, Expected: expected, Low: expected, High: expected, NoInterval: true}
	}
	value := Value{SoFar: soFar, Expected: expected, Low: expected + low, High: expected + high}
	if m.grows {
		value.Low = max(value.Low, soFar)
	}
	if m.whole {
		// The value is whole, so both ends count as inside. Rounding a little inwards makes up for that.
		value.Low, value.High = min(math.Round(value.Low+0.25), math.Floor(expected)), max(math.Round(value.High-0.25), math.Round(expected))
		value.High = max(value.High, expected)
	}
	return value
}

// settlesAt is when a window should be 99% complete. The pattern gives the step, and Overdue the moment if it agrees.
func (e *estimator) settlesAt(p pattern, back int) int64 {
	column, window := p.settles(back, settledWithin), e.Window(back)
	from, to := window.Start, e.cutoff(back-lags[column])
	if column > 0 {
		from = e.cutoff(back - lags[column-1])
	}
	if at := window.End + e.History.Overdue; from < at && at < to {
		return at
	}
	return to
}
