package window

import (
	"context"
	"slices"
	"sync"

	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/tasks"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// delaysAsOf gives the moment that the folder's record of delays counts back from. It is unknown if the run keeps no
// record, because it has no arrival times or nothing that can be estimated.
func (p *Plan) delaysAsOf() settings.Instant {
	compiled := p.Scan.Job.Compiled
	if p.Healing || !p.Scan.Arrivals.Known || compiled.Sessions() || !slices.ContainsFunc(compiled.Set.Columns, aggregate.Column.Additive) {
		return settings.Instant{}
	}
	return settings.At(p.Scan.Arrivals.Greatest + 1)
}

// recordedDelays is the record of delays of some judge tasks.
type recordedDelays struct {
	Files   []folder.File
	Overdue advice.Histogram
}

func (d *recordedDelays) add(other recordedDelays) {
	d.Files = append(d.Files, other.Files...)
	d.Overdue.Merge(&other.Overdue)
}

func (p *Plan) listDelays(summary *folder.Summary) {
	if asOf := p.delaysAsOf(); asOf.Known {
		summary.Delays = &folder.Delays{AsOf: asOf, Overdue: p.Delays.Overdue.Quantile(nowcast.OverdueShare)}
		summary.Files = append(summary.Files, p.Delays.Files...)
	}
}

// A delayRecorder adds up a judge task's events by key, windows and step of arrival. It works in the pass that judges
// them, because a pass of its own would cost several times as much.
type delayRecorder struct {
	combiner
	frame   *nowcast.Frame
	overdue advice.Histogram
	// timely counts the events that came before a window's end, once for each such window.
	timely int64
}

var spareRecorders = sync.Pool{New: func() any { return new(delayRecorder) }}

// newDelayRecorder gives nil if the run keeps no record.
func (t judgeTask) newDelayRecorder(set *aggregate.Set) *delayRecorder {
	if !t.DelaysAsOf.Known {
		return nil
	}
	r := spareRecorders.Get().(*delayRecorder)
	r.reset(t.Job.Compiled.Rules, set.Additive())
	r.frame, r.overdue, r.timely = nowcast.NewFrame(t.Job.Compiled.Rules.Windows, t.DelaysAsOf.Millis), advice.Histogram{}, 0
	return r
}

// record does nothing if r is nil.
func (r *delayRecorder) record(e *scan.Events) {
	if r == nil {
		return
	}
	r.fold.Values = e.Values
	for _, row := range e.Rows {
		arrival := e.Arrival[row]
		at, found := r.frame.Locate(e.Time[row], arrival)
		if !found {
			continue
		}
		r.Add(&e.Events, row, keytable.Tag{int64(at.Newest*nowcast.MostWindows + at.Oldest), int64(at.Step)})
		back := at.Oldest
		for ; back >= at.Newest && r.frame.Overdue(back, arrival) > 0; back-- {
			r.overdue.Add(r.frame.Overdue(back, arrival))
		}
		r.timely += int64(back + 1 - at.Newest)
	}
	r.Flush(&e.Events)
}

// finish writes the task's part of the record, and ends the use of r.
func (r *delayRecorder) finish(ctx context.Context, w *folder.Writer) (recordedDelays, error) {
	defer spareRecorders.Put(r)
	defer w.Discard()
	var encoded []byte
	for n := range r.Table.Len() {
		key, tag := r.Table.At(n)
		encoded = r.arena.Append(encoded[:0], *r.At(n))
		w.WriteDelay(folder.Delay{Key: key, Newest: tag[0] / nowcast.MostWindows, Oldest: tag[0] % nowcast.MostWindows, Step: tag[1], Accumulator: encoded})
	}
	r.overdue.AddMany(0, r.timely)
	tasks.Yield(ctx)
	files, err := folder.Close(w)
	return recordedDelays{files, r.overdue}, err
}
