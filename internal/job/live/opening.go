package live

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A job that starts in the middle of a month has only a part of that window. A backfill can add the rest while the window is open, if it
// can tell which of the archive's events the job has counted. So the job keeps a record of the events from around its start.

// shortestCompleted is the least window for which that is worth it. A shorter one is soon dead, and is then backfilled like any other.
const shortestCompleted = time.Hour

// completesOpenWindows reports whether a job with these settings keeps that record.
func (job parsedJob) completesOpenWindows() bool {
	p := job.compiled
	if !p.FixedWindows() || p.Grouped() || p.Stores() || p.Rules.LateRule == eventtime.LateByEvent || !job.host().Ordered() {
		return false
	}
	first := p.Rules.Windows.At(0)
	return first.End-first.Start >= shortestCompleted.Milliseconds()
}

// recordsBefore gives the time before which events go into the record. Until the first are committed, that is all.
func (job parsedJob) recordsBefore(opening *folder.Opening) settings.Instant {
	switch {
	case opening == nil || !job.completesOpenWindows():
		return settings.Instant{}
	case !opening.First.Known:
		return settings.At(eventtime.EndOfTime)
	}
	return opening.RecordsBefore
}

// openingReport is the part of a report that is about the job's start.
type openingReport struct {
	// First is as in a folder.Opening, and Greatest is the greatest event time. Both are of inputs that had no event before.
	First, Greatest settings.Instant
	Skipped         bool
	Events          buffer
	// Supplied names the files whose events have been added.
	Supplied []string
}

func (r *openingReport) add(other openingReport) {
	r.First, r.Greatest, r.Skipped = later(r.First, other.First), later(r.Greatest, other.Greatest), r.Skipped || other.Skipped
	r.Events.add(other.Events)
	r.Supplied = append(r.Supplied, other.Supplied...)
}

// noteOpening comes before the batch in hand has moved its input's greatest event time.
func (d *decoder) noteOpening(b *stream.Batch) {
	events, own := &d.records.Events, &d.report.Opening
	if b.Latest == eventtime.BeginningOfTime {
		var first settings.Instant
		for _, row := range d.records.Moving {
			if t := events.Time[row]; t != windowing.NoTime {
				first, own.Greatest = cmp.Or(first, settings.At(t)), later(own.Greatest, settings.At(t))
			}
		}
		if b.Ordered || !own.First.Known {
			own.First = later(own.First, first)
		}
	}
	if !d.recordsUntil.Known {
		return
	}
	for _, row := range events.Rows {
		if t := events.Time[row]; t < d.recordsUntil.Millis {
			d.values = d.fold.Values.Append(d.values[:0], row)
			own.Events.Data = folder.OpeningEventOf(d.records.ID(row), events.Keys.Of(row), t, d.values).Append(own.Events.Data)
			own.Events.added(1, eventtime.Window{Start: t, End: t + 1})
		}
	}
}

// commitOpening follows the commit's change of DeadBefore. It takes out the files that are of no more use, and gives those.
func (job parsedJob) commitOpening(summary *folder.Summary, progress *folder.Progress, news openingReport) (dropped []folder.File) {
	opening, lateness := summary.Opening, min(job.rules.AllowedLateness, eventtime.DefaultHorizon).Milliseconds()
	if opening == nil {
		return nil
	}
	if !opening.First.Known && news.First.Known {
		opening.First, opening.Skipped = news.First, news.Skipped || job.JoinsOthers
		opening.PartialBefore = settings.At(news.First.Millis + lateness)
		if job.compiled.Sessions() {
			opening.PartialBefore.Millis += job.rules.Windows.Size().Milliseconds()
		}
		if job.completesOpenWindows() {
			opening.RecordsBefore = settings.At(news.Greatest.Millis + lateness + 1)
		}
	}
	deadBefore, windows := progress.DeadBefore.Or(eventtime.EarliestTime), job.rules.Windows
	if opening.RecordsBefore.Known && deadBefore >= windows.At(windows.Of(opening.RecordsBefore.Millis-1).To-1).End {
		opening.RecordsBefore, opening.Completing = settings.Instant{}, nil
	}
	isOver := opening.First.Known && !opening.RecordsBefore.Known
	dropped = summary.Drop(func(file folder.File) bool {
		return slices.Contains(news.Supplied, file.Path) || isOver && (file.Holds(folder.OpeningExtension) || file.Holds(folder.SupplyExtension))
	})
	if opening.Completing != nil && !HasSupplies(summary) {
		firstAlive := windows.At(windows.Of(deadBefore).From).Start // One that has died meanwhile got nothing.
		for _, r := range opening.Completing {
			opening.Completed = append(opening.Completed, folder.Range{From: settings.At(max(r.From.Millis, firstAlive)), Before: r.Before})
		}
		opening.Completing = nil
	}
	return dropped
}

// HasSupplies reports whether a backfill has left events that the job has yet to add.
func HasSupplies(summary *folder.Summary) bool {
	return slices.ContainsFunc(summary.Files, func(file folder.File) bool { return file.Holds(folder.SupplyExtension) })
}

// supplying is the part of a reader that brings a backfill's events into the journal.
type supplying struct {
	opening *folder.Opening
	// firstOwn is the first batch that this reader makes. Until all before it are committed, a listed file may be in one of those.
	firstOwn int64
	// taken names the files that it has put into batches, and fresh those of the batch in the making.
	taken, fresh []string
	openedAt     time.Time
}

// lookAtOpening reads the summary, for as long as the job's first windows are open.
func (r *reader) lookAtOpening(ctx context.Context) error {
	r.decoder.recordsUntil = r.recordsBefore(r.opening)
	if !r.decoder.recordsUntil.Known {
		return nil
	}
	every := longestPoll
	if !r.opening.First.Known && r.progress.ReadAt.Known {
		every = 0
	}
	if time.Since(r.openedAt) < every {
		return nil
	}
	summary, err := folder.Load(ctx, r.Run.Dir)
	if err != nil {
		return err
	}
	progress, err := folder.ProgressOf(summary)
	if err != nil || progress.Folder != r.Folder { // The next commit tells of that.
		return err
	}
	r.opening, r.openedAt = summary.Opening, time.Now()
	for _, file := range summary.Files {
		if !file.Holds(folder.SupplyExtension) || slices.Contains(r.taken, file.Path) || progress.Batch+1 < r.firstOwn {
			continue
		}
		data, err := folder.ReadWhole(ctx, r.Run.Dir, file)
		if err != nil {
			return err
		}
		for in := wire.NewReader(data); in.More(); {
			shard, body := int(in.Uint()), in.Bytes()
			if e, _ := readEvent(body); !r.spreads { // The shards may have changed since.
				shard = r.windowShard(e.Key, nil)
			}
			r.decoder.out.add(shard, kindSupplied, body)
		}
		r.taken, r.fresh = append(r.taken, file.Path), append(r.fresh, file.Path)
	}
	return nil
}
