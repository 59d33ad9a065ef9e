package recompute

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Backfill is stored events that take the place of those of some times.
type Backfill struct {
	// Windows lie wholly within the Times.
	Windows eventtime.Span
	Times   eventtime.Window
	// Files has the events and their changes, and Greatest is the greatest event time among them.
	Files    []folder.File
	Replaced []folder.Replacement
	Greatest settings.Instant
}

// Backfillable gives the windows in a range, and the times that they cover.
func (f *Folder) Backfillable(r folder.Range) (windows eventtime.Span, times eventtime.Window, _ error) {
	times = eventtime.Window{Start: max(r.Bounds().Start, eventtime.EarliestTime), End: min(r.Before.Millis, eventtime.LatestTime)}
	if expired := f.Summary.ExpiredBefore; f.Sessions() {
		if times.End < expired.Or(times.End) {
			return windows, times, settings.Usage(fmt.Errorf("retention has dropped the events before %v, with which a session may go on; give that time or a later one as --before", expired))
		}
		return store.SpanOf(times), times, nil
	}
	windows = eventtime.Span{From: f.Rules.Windows.Of(times.Start - 1).To, To: f.FirstEndingAfter(times.End)}
	if windows.Empty() {
		return windows, times, settings.Usage(errors.New("no window lies wholly within the range; give an earlier --from, or a later --before"))
	}
	return windows, f.Rules.Windows.Bounds(windows), nil
}

// Plan gives the replay that computes its windows, and all else that the folder's changes touch. The folder then has its events.
func (b *Backfill) Plan(ctx context.Context, f *Folder, size int64) (*Replay, error) {
	stale := windowing.Spans{f.Of(b.Times)}
	if f.Fills() && f.Progress.Ended { // Every key is filled up to the greatest event time, which may have moved.
		stale.Add(f.Of(eventtime.Window{Start: f.Summary.GreatestFilled(f.Rules.Windows), End: b.Times.End}))
	}
	f.Summary.Files = slices.Concat(f.Summary.Files, slices.DeleteFunc(slices.Clone(b.Files), folder.File.IsSegment))
	if err := b.Record(f.Summary); err != nil {
		return nil, err
	}
	f.Progress.Store.Replaced = append(f.Progress.Store.Replaced, b.Replaced...)
	healable := f.Healable(f.Summary, f.Progress)
	if f.Sessions() && b.Times.Start < healable.From {
		f.Summary.ExpiredBefore = settings.At(b.Times.Start)
	}
	return f.planReplay(ctx, &locator{Folder: f, stale: stale}, windowing.Spans{{From: b.Windows.From, To: min(b.Windows.To, healable.To)}}, size)
}

// Record adds its events to a summary.
func (b *Backfill) Record(summary *folder.Summary) error {
	progress, err := folder.ProgressOf(summary)
	if err != nil {
		return err
	}
	summary.Files = slices.Concat(summary.Files, slices.DeleteFunc(slices.Clone(b.Files), func(file folder.File) bool { return !file.IsSegment() }))
	if summary.Settings.Fill > 0 && b.Greatest.Or(windowing.NoTime) > summary.FilledUntil.Or(windowing.NoTime) {
		summary.FilledUntil = b.Greatest
	}
	for _, next := range b.Replaced {
		progress.Store.Replaced = append(slices.DeleteFunc(progress.Store.Replaced, func(earlier folder.Replacement) bool {
			return earlier.Input == next.Input && next.Times.Hull(earlier.Times) == next.Times
		}), next)
	}
	return progress.StoreIn(summary)
}
