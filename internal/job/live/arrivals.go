package live

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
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
	// Its shares are one more than the numbers of the steps, and 0 for events with no arrival.
	core.Combiner[*aggregate.Accumulator]
	steps   keytable.Table
	windows eventtime.Windows
	arena   *aggregate.Arena
	fold    aggregate.Fold
	hasKeys bool
	rows    []int32
	scratch []byte
}

// newArrivalRecorder gives nil if the job keeps no record.
func (job parsedJob) newArrivalRecorder() *arrivalRecorder {
	if !job.recordsArrivals() {
		return nil
	}
	r := &arrivalRecorder{windows: job.rules.Windows, hasKeys: len(job.Settings.Keys) > 0}
	r.fold.Set = job.Set.Additive()
	r.Fold, r.arena = &r.fold, r.fold.Set.NewArena()
	r.Reset(job.rules, r.arena)
	return r
}

// record takes the selected events, whose times of arrival are by row, and leaves them selected. It does nothing if r is nil.
func (r *arrivalRecorder) record(e *core.Events, arrivals []int64, values aggregate.Values) error {
	if r == nil || arrivals == nil {
		return nil
	}
	r.rows = append(r.rows[:0], e.Rows...)
	// No event is behind its own time.
	return r.takeTimely(&core.Events{Rows: r.rows, Time: e.Time, Watermark: e.Time, Keys: e.Keys, Arrival: arrivals}, values)
}

// takeTimely records the events that are ahead of their watermark, and leaves the others selected.
func (r *arrivalRecorder) takeTimely(e *core.Events, values aggregate.Values) error {
	r.fold.Values, r.Spread = values, wire.Resized(r.Spread, len(e.Arrival))
	var (
		step  eventtime.Window
		share int32
	)
	for _, row := range e.Rows {
		if arrival := e.Arrival[row]; arrival == windowing.NoTime {
			step, share = eventtime.Window{}, 0
		} else if arrival < step.Start || arrival >= step.End {
			step = folder.ArrivalStep(r.windows, arrival)
			share = int32(r.steps.Number(nil, keytable.Tag{step.Start})) + 1
		}
		r.Spread[row] = share
	}
	return r.Take(e)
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
		key, share, sum := r.Combined(n)
		if share == 0 {
			continue
		}
		_, step := r.steps.At(share - 1)
		tag := keytable.Tag{r.Alike(n).Start, step[0]}
		at := tags.Number(nil, tag)
		if at == len(pooled) {
			pooled = append(pooled, r.arena.New())
		}
		r.arena.Merge(pooled[at], sum)
		if r.hasKeys {
			r.write(&into.Keyed, key, tag, sum)
		}
	}
	for at, sum := range pooled {
		_, tag := tags.At(at)
		r.write(&into.Pooled, nil, tag, sum)
	}
	r.arena.Reset()
	r.steps.Reset()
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
