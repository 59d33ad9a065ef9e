package recompute

import (
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Replay is the part of one that is particular to a folder with stored events. It travels between the replay's steps.
type Replay struct {
	// Summary is the folder's when it began, with its Rulings.
	Summary *folder.Summary
	// Changes has the files that it uses up.
	Changes, Rulings []folder.File
	// Tasks has the dead windows to compute again, in parts.
	Tasks []windowing.Spans
	// Duplicates counts the late events that are copies of stored ones.
	Duplicates int64

	// Stale and Late have what it has found for the folder's sets of those names, and Dead is what it takes out of them.
	Stale, Late windowing.Spans
	Dead        eventtime.Span
	Batch       int64
}

// NeedsReplay reports whether one would have anything to do, apart from late events.
func NeedsReplay(summary *folder.Summary) bool {
	f, err := Open(folder.Run{}, summary)
	if err != nil || f.Progress.Store == nil {
		return false
	}
	return len(f.changes()) > 0 || store.Overlaps(store.Union(f.Progress.Store.Stale, f.Progress.Store.Late), f.Dead(f.Progress))
}

func (f *Folder) changes() []folder.File {
	return slices.DeleteFunc(slices.Clone(f.Summary.Files), func(file folder.File) bool { return !file.Holds(folder.ChangesExtension) })
}

// PlanReplay finds the windows that the folder's changes touch, and those of the late events that eachLate visits. Each task has
// about so many bytes to read.
func PlanReplay(ctx context.Context, run folder.Run, summary *folder.Summary, eachLate func(func(*folder.Miss)) error, size int64) (*Replay, error) {
	f, err := Open(run, new(*summary))
	if err != nil {
		return nil, err
	}
	l := &locator{Folder: f}
	if err := eachLate(l.addMiss); err != nil {
		return nil, err
	}
	return f.planReplay(ctx, l, nil, size)
}

// planReplay also computes some windows that may have expired.
func (f *Folder) planReplay(ctx context.Context, l *locator, also windowing.Spans, size int64) (_ *Replay, err error) {
	r := &Replay{Summary: f.Summary, Changes: f.changes(), Dead: f.Dead(f.Progress), Batch: f.Progress.Batch}
	if err := l.locate(ctx, r.Changes); err != nil {
		return nil, err
	}
	if r.Rulings, err = l.rulings.Flush(ctx, f.Run, f.Plan, 0); err != nil {
		return nil, err
	}
	f.Summary.Files = slices.Concat(f.Summary.Files, r.Rulings)
	r.Stale, r.Late, r.Duplicates = l.stale, l.late, l.copies
	all := store.Union(f.Progress.Store.Stale, f.Progress.Store.Late, r.Stale, r.Late)
	healable := f.Healable(f.Summary, f.Progress)
	if f.Rules.Fill == eventtime.Unlimited && store.Overlaps(all, healable) { // Every later window has its keys from the one before.
		all = windowing.Spans{{From: all[0].From, To: f.Of(store.AllTime).To}}
		r.Stale = all
	}
	r.Tasks, err = f.divide(ctx, store.Union(store.Within(all, healable), also), size)
	return r, err
}

func (l *locator) addMiss(miss *folder.Miss) {
	switch {
	case l.Sessions():
		l.touch(miss.Time)
	case l.Fills():
		l.late.Add(l.OfLate(miss.Time, miss.Watermark))
	default:
		l.late.Add(eventtime.Span{From: l.NumberOf(miss.Windows[0]).From, To: l.NumberOf(miss.Windows[len(miss.Windows)-1]).To})
	}
}

// IsEmpty reports whether it has nothing to commit, unless it has late events.
func (r *Replay) IsEmpty() bool { return !NeedsReplay(r.Summary) }

// Record brings the store of a later summary up to date with the replay. It leaves the stale windows that are alive to the job.
func (r *Replay) Record(summary *folder.Summary) error {
	progress, err := folder.ProgressOf(summary)
	if err != nil {
		return err
	}
	s, dead := progress.Store, windowing.Spans{r.Dead}
	s.Stale, s.Late = store.Coarsen(store.Without(store.Union(s.Stale, r.Stale), dead)), store.Coarsen(store.Without(store.Union(s.Late, r.Late), dead))
	s.Replays, s.Replayed = s.Replays+1, r.Batch
	return progress.StoreIn(summary)
}
