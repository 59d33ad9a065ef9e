package backfill

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/batch/archive"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/recompute"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/stream/publish"
)

// DoStored is Do for a live folder that stores its events. The archive's events take the place of those, and the windows are
// computed again from the store, as by a replay. Joins is as in an [archive.Import].
func (j Job) DoStored(ctx context.Context, joins map[string][]source.File, taskBytes int64) (report Report, _ error) {
	stored, err := recompute.Open(j.Run, new(*j.Summary))
	if err != nil {
		return report, err
	}
	windows, times, err := stored.Backfillable(j.Range)
	if err != nil {
		return report, err
	}
	im := archive.Import{Folder: stored, Times: times, Events: j.Inputs, Joins: joins}
	if err := im.Do(ctx); err != nil {
		return report, err
	}
	fill := recompute.Backfill{Windows: windows, Times: times, Files: im.Files, Replaced: im.Replaced, Greatest: im.Greatest}
	replay, err := fill.Plan(ctx, stored, taskBytes)
	if err != nil {
		return report, err
	}
	losses, expired, err := j.splitLosses(ctx)
	if err != nil {
		return report, err
	}
	reconciler := reconcile.New(stored.Plan, reconcile.Policy{Timing: eventtime.TimingBackfill})
	reconciler.Results = j.Run.Create(ctx, folder.Results, 0)
	defer reconciler.Results.Discard()
	for i := 0; i < len(replay.Tasks) && err == nil; i++ {
		err = stored.Compare(ctx, replay.Tasks[i], func(key []byte, old, current []reconcile.Row) {
			reconciler.Reconcile(key, old, current)
			report.Windows += expired.count(j, stored.Set, old, current)
		})
	}
	expired.eachShrinking(func(window eventtime.Window, has, gets int64) { im.Lack(window, "event", has, gets) })
	if err != nil || im.Lacking != nil && !j.DiscardHistory {
		return report, cmp.Or(err, incomplete(int64(len(im.Lacking)), im.Lacking))
	}
	outcome := reconciler.Outcome()
	report.Summary, report.Archive, report.Changes = j.Summary, &folder.Summary{Tally: im.Scanned.Tally, RejectedBy: im.Scanned.RejectedBy}, outcome.Changes
	settled, _, _ := folder.Replayable(j.Summary, j.Summary.Unreplayed()) // Open has read the progress.
	settled = slices.DeleteFunc(settled, func(file folder.File) bool { return file.Input != "" || !j.Range.Holds(file.Bounds()) })
	for _, file := range settled {
		report.Settled += file.Records
	}
	if j.DryRun || outcome.Changes.Count == 0 && len(settled) == 0 && folder.InAny(j.Summary.Backfilled, j.Range.Bounds()) {
		return report, nil
	}
	written, err := folder.Close(reconciler.Results)
	if err != nil {
		return report, err
	}
	report.Summary, err = j.commitStored(ctx, replay, slices.Concat(written, losses, replay.Rulings), settled, func(current *folder.Summary) error {
		current.Windows, current.Replayed = current.Windows+outcome.Added, current.Replayed+report.Settled
		return fill.Record(current)
	})
	return report, err
}

func (j Job) commitStored(ctx context.Context, replay *recompute.Replay, written, settled []folder.File, record func(*folder.Summary) error) (*folder.Summary, error) {
	var unused []folder.File
	summary, err := j.Run.Commit(ctx, func(current *folder.Summary) (_ *folder.Summary, err error) {
		if current == nil || current.Lineage != j.Summary.Lineage {
			return nil, fmt.Errorf("another command has replaced the output in %s", j.Run.Dir)
		}
		files := slices.Clone(written)
		if err := cmp.Or(record(current), replay.Record(current), folder.MarkUnpublished(current, files)); err != nil {
			return nil, err
		}
		gone := slices.DeleteFunc(slices.Clone(current.Files), func(file folder.File) bool { return !file.HoldsLosses() && !hasPath(replay.Changes, file) })
		current.Files = append(slices.DeleteFunc(current.Files, func(file folder.File) bool { return hasPath(gone, file) }), files...)
		for i := range current.Files {
			current.Files[i].Replayed = current.Files[i].Replayed || hasPath(settled, current.Files[i])
		}
		if !folder.InAny(current.Backfilled, j.Range.Bounds()) {
			current.Backfilled = append(current.Backfilled, j.Range)
		}
		unused, err = folder.Retire(current, gone)
		return current, err
	})
	if err != nil {
		return nil, err
	}
	if _, err := j.Run.RemoveUnlisted(ctx, unused); err != nil {
		return nil, err
	}
	return summary, publish.Pending(ctx, j.Run, summary)
}

func hasPath(files []folder.File, file folder.File) bool {
	return slices.ContainsFunc(files, func(other folder.File) bool { return other.Path == file.Path })
}

// expiredCounts has the events that windows have and would get, where retention has dropped their stored events.
type expiredCounts map[eventtime.Window][2]int64

// splitLosses writes the losses that are outside the range, and counts the others.
func (j Job) splitLosses(ctx context.Context) ([]folder.File, expiredCounts, error) {
	var kept folder.Losses
	counts := expiredCounts{}
	err := folder.EachLoss(ctx, j.Run.Dir, j.Summary.Files, func(loss folder.Loss) {
		if j.Range.Holds(loss.Window) {
			counts.add(loss.Window, 0, loss.Events)
		} else {
			kept.Add(loss)
		}
	})
	written, writeErr := kept.Write(ctx, j.Run)
	return written, counts, cmp.Or(err, writeErr)
}

func (c expiredCounts) add(window eventtime.Window, side int, events int64) {
	counts := c[window]
	counts[side] += events
	c[window] = counts
}

// count takes a key's rows, and gives how many of the current ones are in the range.
func (c expiredCounts) count(j Job, set *aggregate.Set, old, current []reconcile.Row) (inRange int64) {
	isExpired := func(row reconcile.Row) bool {
		return row.Window.Start < j.Summary.ExpiredBefore.Or(eventtime.BeginningOfTime)
	}
	for _, row := range old {
		if !row.Retracted && isExpired(row) {
			c.add(row.Window, 0, leastEvents(set, j.Summary.Settings.Fill > 0, row.Texts))
		}
	}
	for _, row := range current {
		if isExpired(row) {
			c.add(row.Window, 1, row.Value.Count)
		}
		if j.Range.Holds(row.Window) {
			inRange++
		}
	}
	return inRange
}

func (c expiredCounts) eachShrinking(visit func(window eventtime.Window, has, gets int64)) {
	for _, window := range slices.SortedFunc(maps.Keys(c), func(a, b eventtime.Window) int { return cmp.Compare(a.Start, b.Start) }) {
		if counts := c[window]; counts[1] < counts[0] {
			visit(window, counts[0], counts[1])
		}
	}
}
