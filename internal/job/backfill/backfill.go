// Package backfill replaces the windows of a range with those of an archive.
//
// The window job computes the archive's windows into a folder of its own. This package sorts them together with all that
// the output folder has about the same windows, compares them one by one, and commits what differs.
package backfill

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream/publish"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A Job is one backfill of a folder whose replay lock the caller holds.
type Job struct {
	Run     folder.Run
	Summary *folder.Summary
	Range   folder.Range
	// Archive is the folder of the archive's windows, and Inputs its files.
	Archive                string
	Inputs                 []source.File
	DryRun, DiscardHistory bool
}

// A Report is what a backfill changed, or would.
type Report struct {
	// Summary is the folder's, and Archive that of the run on the archive.
	Summary, Archive *folder.Summary
	// Windows counts the archive's windows in the range, and Changes those that came out differently.
	Windows int64
	Changes reconcile.Changes
	// Settled counts the late events that no longer wait, because the archive stands for them.
	Settled int64
	// Supplied counts the events that the live job is to add to its open windows.
	Supplied int64
}

// DeadPart gives the part of a range whose windows are dead. It refuses a folder that can't be backfilled, and a range with a window
// that is alive, unless that ends by completable.
func DeadPart(dir string, summary *folder.Summary, r folder.Range, completable settings.Instant) (folder.Range, error) {
	p, err := plan.Of(summary.Settings)
	if err != nil {
		return r, err
	}
	if summary.Kind == folder.KindIncremental {
		return r, settings.Usage(fmt.Errorf("%s is kept from files, so it needs no backfill: add the archive to its input, and to compute all again give --full-refresh", dir))
	}
	if summary.Heals {
		return r, settings.Usage(fmt.Errorf("the late records of %s must be replayed first: %s", dir, textfmt.Command("tidemark", "replay", dir)))
	}
	progress, err := folder.ProgressOf(summary)
	if err != nil || summary.Kind != folder.KindLive {
		return r, err
	}
	if p.Grouped() && !progress.Ended {
		return r, settings.Usage(fmt.Errorf("each key of %s has a watermark of its own, so no range of windows is dead for all keys; send the archive to the job's input", dir))
	}
	if !progress.DeadBefore.Known {
		return r, settings.Usage(fmt.Errorf("the job of %s has no watermark yet, so every window is still alive; backfill once it has read some events", dir))
	}
	dead, latest, firstRefused := progress.DeadBefore.Millis, progress.DeadBefore.Millis, progress.DeadBefore.Millis+1
	if windows := p.Rules.Windows; !p.Sessions() && !progress.Ended {
		refused := windows.Of(max(dead, completable.Or(dead))).From
		latest, firstRefused = windows.At(refused-1).End, windows.At(refused).End
	}
	if r.Before.Millis >= firstRefused {
		return r, settings.Usage(fmt.Errorf("the range holds windows of %s that are still alive; the latest time that would do is --before %s", dir, timetext.FormatTime(latest)))
	}
	if completable.Known {
		r.Before.Millis = min(r.Before.Millis, dead)
	}
	return r, nil
}

// Do compares the archive with the folder, and commits the difference in one write.
func (j Job) Do(ctx context.Context) (Report, error) {
	archive, err := folder.Load(ctx, j.Archive)
	if err != nil {
		return Report{}, err
	}
	m, err := newMerger(ctx, j, eventtime.TimingBackfill)
	if err != nil {
		return Report{}, err
	}
	defer m.discard()
	m.reconciler.Store = m.store
	m.Archive, m.archived = archive, slices.DeleteFunc(slices.Clone(archive.Files), func(file folder.File) bool { return !file.HoldsStates() })
	for _, step := range []func(context.Context) error{
		m.planFill, m.sortArchive, m.sortFilled, m.sortResults, m.sortStates, m.sortLate, m.findWaiting, m.compare, m.refuseLoss, m.storeIDs,
	} {
		if err := step(ctx); err != nil {
			return Report{}, err
		}
	}
	if err := m.settleLate(ctx); err != nil {
		return Report{}, err
	}
	outcome := m.reconciler.Outcome()
	m.Changes = outcome.Changes
	repeated := m.Changes.Count == 0 && len(m.settled) == 0 && folder.InAny(j.Summary.Backfilled, j.Range.Bounds())
	if j.DryRun || repeated {
		return m.Report, nil
	}
	return m.commit(ctx, outcome.Added)
}

func (m *merger) refuseLoss(context.Context) error {
	if m.shrinking == 0 || m.job.DiscardHistory {
		return nil
	}
	return incomplete(m.shrinking, m.shrinkingNames)
}

// namedWindows is how many of those that would shrink a refusal lists.
const namedWindows = 10

func incomplete(windows int64, names []string) error {
	return settings.Usage(fmt.Errorf("the archive is incomplete: %s would end up with fewer events, so nothing is changed\n%s\n"+
		"add the missing files, or narrow the range; --discard-history goes ahead", textfmt.Count(windows, "window"), strings.Join(names[:min(len(names), namedWindows)], "\n")))
}

func (m *merger) commit(ctx context.Context, added int64) (_ Report, err error) {
	written, err := folder.Close(m.writers...)
	if err != nil {
		return Report{}, err
	}
	losses, err := m.losses.Write(ctx, m.job.Run)
	if err != nil {
		return Report{}, err
	}
	fills, err := m.writeFillsLeft(ctx)
	if err != nil {
		return Report{}, err
	}
	written = slices.Concat(written, losses, fills, m.lateFiles)
	m.Summary, err = m.job.Run.Commit(ctx, func(current *folder.Summary) (*folder.Summary, error) {
		if current == nil || current.Lineage != m.job.Summary.Lineage {
			return nil, fmt.Errorf("another command has replaced the output in %s", m.job.Run.Dir)
		}
		listed := len(current.Files)
		current.Files = slices.DeleteFunc(current.Files, func(file folder.File) bool { return m.dropped[file.Path] })
		if len(current.Files) != listed-len(m.dropped) {
			return nil, fmt.Errorf("another command changed %s while this backfill ran; run it again", m.job.Run.Dir)
		}
		files := slices.Clone(written)
		err := folder.MarkUnpublished(current, files)
		for i := range files { // The late events have been published before.
			files[i].Unpublished = files[i].Unpublished && files[i].In(folder.Results)
		}
		current.Files, current.Windows, current.Replayed = append(current.Files, files...), current.Windows+added, current.Replayed+m.Settled
		if m.filling.greatest.Known && (current.FilledUntil.Known || m.job.Summary.Windows == 0) {
			current.FilledUntil = m.filling.greatest
		}
		if !folder.InAny(current.Backfilled, m.job.Range.Bounds()) {
			current.Backfilled = append(current.Backfilled, m.job.Range)
		}
		return current, err
	})
	if err != nil {
		return Report{}, err
	}
	for path := range m.dropped { // A live job's files are not this run's to sweep.
		if err := storage.RemoveAll(ctx, storage.Join(m.job.Run.Dir, path)); err != nil {
			return Report{}, err
		}
	}
	return m.Report, publish.Pending(ctx, m.job.Run, m.Summary)
}
