package live

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// recordsArrivals reports whether the job keeps a record of arrivals, from which its windows are estimated. One that stores
// its events has those instead.
func (job parsedJob) recordsArrivals() bool { return job.estimable && !job.compiled.Stores() }

// arrivalsReport is the part of a report that has the record of arrivals.
type arrivalsReport struct {
	folder.Arrivals
	Pooled, Keyed buffer
}

func (r *arrivalsReport) add(other arrivalsReport) {
	r.Add(other.Arrivals)
	r.Pooled.add(other.Pooled)
	r.Keyed.add(other.Keyed)
}

// An arrivalRecorder adds up events by key, windows and step of arrival, in the first stage that has no copies of them.
type arrivalRecorder struct {
	core.Combiner[*aggregate.Accumulator]
	windows eventtime.Windows
	judge   *windowing.Judge
	arena   *aggregate.Arena
	fold    aggregate.Fold
	hasKeys bool
	// alike has the times with the same windows as the last event, and step its step of arrival.
	alike, step eventtime.Window
	scratch     []byte
}

// newArrivalRecorder gives nil if the job keeps no record.
func (job parsedJob) newArrivalRecorder() *arrivalRecorder {
	if !job.recordsArrivals() {
		return nil
	}
	r := &arrivalRecorder{windows: job.rules.Windows, judge: windowing.NewJudge(job.rules), hasKeys: len(job.Settings.Keys) > 0}
	r.fold.Set = job.Set.Additive()
	r.Fold, r.arena = &r.fold, r.fold.Set.NewArena()
	r.Reset(job.rules, r.arena)
	return r
}

// record takes the selected events, whose times of arrival are by row. It does nothing if r is nil.
func (r *arrivalRecorder) record(e *core.Events, arrivals []int64, values aggregate.Values) {
	if r == nil || arrivals == nil {
		return
	}
	r.fold.Values = values
	for _, row := range e.Rows {
		if t, arrival := e.Time[row], arrivals[row]; r.holds(t, arrival) || r.moveTo(t, arrival) {
			r.Add(e, row, r.tag())
		}
	}
	r.Flush(e)
}

// takeTimely records the events that are ahead of their watermark, and leaves the others selected.
func (r *arrivalRecorder) takeTimely(e *core.Events, values aggregate.Values) {
	r.fold.Values = values
	fits := func(row int32) bool { return e.Time[row] >= e.Watermark[row] && r.holds(e.Time[row], e.Arrival[row]) }
	others := e.Rows[:0]
	for rows := e.Rows; len(rows) > 0; {
		first := rows[0]
		if !fits(first) && (e.Time[first] < e.Watermark[first] || !r.moveTo(e.Time[first], e.Arrival[first])) {
			others, rows = append(others, first), rows[1:]
			continue
		}
		alike := 1
		for alike < len(rows) && fits(rows[alike]) {
			alike++
		}
		r.AddAll(e, rows[:alike], r.tag())
		rows = rows[alike:]
	}
	e.Rows = others
	r.Flush(e)
}

func (r *arrivalRecorder) tag() keytable.Tag { return keytable.Tag{r.alike.Start, r.step.Start} }

// holds reports whether an event has the last one's windows and step.
func (r *arrivalRecorder) holds(t, arrival int64) bool {
	return r.alike.Start <= t && t < r.alike.End && r.step.Start <= arrival && arrival < r.step.End
}

// moveTo finds an event's windows and step, and reports whether it has both.
func (r *arrivalRecorder) moveTo(t, arrival int64) bool {
	if _, inWindow := r.judge.Ahead(t, eventtime.BeginningOfTime); !inWindow || arrival == windowing.NoTime {
		return false
	}
	r.alike = r.judge.Alike()
	if arrival < r.step.Start || arrival >= r.step.End {
		r.step = folder.ArrivalStep(r.windows, arrival)
	}
	return true
}

// addTo gives a combiner the sums of all steps.
func (r *arrivalRecorder) addTo(combiner *core.Combiner[*aggregate.Accumulator]) {
	for n, t := range r.Times {
		key, _ := r.Table.At(n)
		combiner.Merge(key, t, *r.At(n))
	}
}

// finish moves what has been recorded to a report. It does nothing if r is nil.
func (r *arrivalRecorder) finish(into *arrivalsReport) {
	if r == nil {
		return
	}
	var (
		tags   keytable.Table
		pooled []*aggregate.Accumulator
	)
	for n := range r.Table.Len() {
		key, tag := r.Table.At(n)
		at := tags.Number(nil, tag)
		if at == len(pooled) {
			pooled = append(pooled, r.arena.New())
		}
		r.arena.Merge(pooled[at], *r.At(n))
		if r.hasKeys {
			r.write(&into.Keyed, key, tag, *r.At(n))
		}
	}
	for at, sum := range pooled {
		_, tag := tags.At(at)
		r.write(&into.Pooled, nil, tag, sum)
	}
	r.arena.Reset()
	r.Empty()
}

func (r *arrivalRecorder) write(to *buffer, key []byte, tag keytable.Tag, sum *aggregate.Accumulator) {
	r.scratch = r.arena.Append(r.scratch[:0], sum)
	to.Data = folder.Arrival{Key: key, Time: tag[0], Step: tag[1], Accumulator: r.scratch}.Append(to.Data)
	to.added(1, eventtime.Window{Start: tag[0], End: tag[0] + 1})
}

// noteArrivals tells the report how far the batch in hand has arrived. A wrong arrival far ahead of the clock would stop all estimates.
func (d *decoder) noteArrivals() {
	events := &d.records.Events
	if events.Arrival == nil {
		return
	}
	step, limit := d.lastStep, d.now+eventtime.DefaultMaxFuture.Milliseconds()
	last, furthest := int64(windowing.NoTime), int64(0)
	for _, row := range events.Rows {
		arrival := events.Arrival[row]
		if arrival == windowing.NoTime || arrival > limit {
			continue
		}
		if arrival < step.Start || arrival >= step.End {
			step = folder.ArrivalStep(d.rules.Windows, arrival)
		}
		last, furthest = max(last, arrival), max(furthest, arrival-step.Start)
	}
	d.lastStep = step
	if last != windowing.NoTime {
		d.report.Arrivals.Add(folder.Arrivals{Last: settings.At(last), FurthestInStep: furthest})
	}
}

// commitArrivals takes out the files that no estimate reads any more, and gives those.
func (job parsedJob) commitArrivals(summary *folder.Summary, news folder.Arrivals) (dropped []folder.File) {
	summary.Arrivals.Add(news)
	neededFrom := eventtime.EndOfTime
	if windows := job.rules.Windows; job.estimable && summary.Arrivals.Last.Known {
		neededFrom = windows.At(windows.Of(summary.Arrivals.Last.Millis).From - nowcast.MostWindows).Start
	} else {
		summary.Arrivals = folder.Arrivals{}
	}
	return summary.Drop(func(file folder.File) bool { return file.HoldsArrivals() && file.To.Millis <= neededFrom })
}
