package folder

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A Live is a live job's output, as one run writes it. Unlike other runs, that one commits again and again.
type Live struct {
	Run Run
	// ID is the Folder of its [Progress].
	ID string
	// First gives the summary to start from if there is none. With nil, that is a fault.
	First func() *Summary
}

// Update commits a change to the summary and its progress. Edit may be called again.
func (l Live) Update(ctx context.Context, edit func(*Summary, *Progress) error) (*Summary, error) {
	return l.Run.Commit(ctx, func(summary *Summary) (*Summary, error) {
		if summary == nil && l.First == nil {
			return nil, fmt.Errorf("%s has lost its %s while the job ran; restore the folder from a backup", l.Run.Dir, SummaryFile)
		} else if summary == nil {
			summary = l.First()
		}
		progress, err := ProgressOf(summary)
		if err != nil {
			return nil, err
		} else if summary.Kind != KindLive || progress.Folder != l.ID {
			return nil, fmt.Errorf("another command has replaced the output in %s", l.Run.Dir)
		}
		if err := edit(summary, &progress); err != nil {
			return nil, err
		}
		progress.Version = ProgressVersion
		return summary, progress.StoreIn(summary)
	})
}

// NoteOutage tells of a service that is away in a commit of its own, because no batch can be committed until it is back.
func (l Live) NoteOutage(ctx context.Context, cause error) {
	_, _ = l.Update(ctx, func(_ *Summary, progress *Progress) error { // The next commit meets any fault too.
		progress.Condition = Condition{Hold: Connecting, Detail: cause.Error()}
		return nil
	})
}

// WithOwnName gives a run's next file a name of its own, so that a step that is tried again changes none.
func (r Run) WithOwnName() Run {
	if r.Role == RoleLive {
		r.ID = string(RoleLive)
	}
	r.ID += "-" + strings.ToLower(rand.Text()[:12])
	return r
}

// RemoveUnlisted removes those of the files that the summary doesn't list, and gives the summary. A commit that seems
// repeated may be the very one that listed them: when Cloud Storage's answer is lost, the edit is tried again.
func (r Run) RemoveUnlisted(ctx context.Context, files []File) (*Summary, error) {
	summary, err := Load(ctx, r.Dir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if !slices.ContainsFunc(summary.Files, func(listed File) bool { return listed.Path == file.Path }) {
			err = errors.Join(err, storage.RemoveAll(ctx, storage.Join(r.Dir, file.Path)))
		}
	}
	return summary, err
}

// Replayable drops from a folder's late files those whose windows may still change, and counts their events.
func Replayable(summary *Summary, late []File) (ready []File, waiting int64, err error) {
	if summary.Kind != KindLive {
		return late, 0, nil
	}
	progress, err := ProgressOf(summary)
	for _, file := range late {
		// Without a journal, one shard's late event may be committed before another's state of that window.
		// A window that is computed again from stored events must be dead for every key.
		dead := !file.Waits && progress.Journaled && progress.Store == nil || progress.DeadBefore.Known && file.To.Millis <= progress.DeadBefore.Millis
		if file.Input != "" || dead && !HoldsExpired(file, summary.ExpiredBefore) { // A record of a join is in no window.
			ready = append(ready, file)
		} else {
			waiting += file.Records
		}
	}
	return ready, waiting, err
}

// HoldsExpired reports whether a file of late events has some that no replay may add, and that aren't marked so yet.
func HoldsExpired(file File, before settings.Instant) bool {
	return file.In(Late) && file.Input == "" && !file.Replayed && !file.Expired && before.Known && file.From.Millis < before.Millis
}

// Fillable gives the windows of a live folder that are dead, and that retention hasn't let go. Once its input has ended,
// those after the last event are not among them.
func Fillable(summary *Summary, p *plan.Plan) (eventtime.Span, error) {
	progress, err := ProgressOf(summary)
	windows := p.Rules.Windows
	dead := eventtime.Span{
		From: windows.Of(summary.ExpiredBefore.Or(eventtime.EarliestTime) - 1).To,
		To:   windows.Of(progress.DeadBefore.Or(eventtime.EarliestTime)).From,
	}
	if progress.Ended {
		dead.To = windows.Of(summary.GreatestFilled(windows)).To
	}
	return dead, err
}

// MarkUnpublished marks those of a replay's files that the folder has a topic for.
func MarkUnpublished(summary *Summary, files []File) error {
	progress, err := ProgressOf(summary)
	for i := range files {
		files[i].Unpublished = progress.Topics.Of(files[i]) != ""
	}
	return err
}

// Retire is [Progress.Retire] for a run other than the folder's live job.
func Retire(summary *Summary, files []File) (unused []File, _ error) {
	progress, err := ProgressOf(summary)
	if err != nil || len(files) == 0 {
		return nil, err
	}
	unused = progress.Retire(files, time.Now())
	return unused, progress.StoreIn(summary)
}
