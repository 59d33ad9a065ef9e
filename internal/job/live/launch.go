package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

// DefaultShards is the number of shards of a new folder.
const DefaultShards = 16

// An Adoption is how a job will take over its folder.
type Adoption struct {
	// Earlier is the job as the folder has it, or nil if it starts a new output.
	Earlier *Job
	// Changes has a sentence for each setting that changes.
	Changes []string
}

// Adopt fits the job to its folder: it resumes the live output that is there, or starts a new one. It writes nothing.
// With overwrite, the caller must have checked that no history is lost.
func (j *Job) Adopt(ctx context.Context, overwrite, update bool) (Adoption, error) {
	summary, err := folder.Survey(ctx, j.Run.Dir)
	if summary != nil {
		j.Forgotten = summary.Forgotten
	}
	switch {
	case err != nil || summary == nil && !update:
		return Adoption{}, err
	case overwrite && !update:
		j.Replaces = summary.Lineage
		return Adoption{}, nil
	case summary == nil:
		return Adoption{}, settings.Usage(fmt.Errorf("--update goes on with a running job's output, and %s holds none", j.Run.Dir))
	case summary.Kind != folder.KindLive:
		return Adoption{}, settings.Usage(fmt.Errorf("%s holds the output of a run on files; name another --out", j.Run.Dir))
	}
	progress, err := folder.ProgressOf(summary)
	stored := jobOf(j.Run.Dir, summary, progress)
	if err != nil || !update && !stored.host().hasState(progress) {
		return Adoption{}, err
	}
	adoption, err := j.resume(summary, progress, update)
	if err != nil && stored.host().isDisposable(ctx, stored, summary, progress) {
		j.Replaces = summary.Lineage
		return Adoption{}, nil
	}
	return adoption, settings.Usage(err)
}

// resume leaves the job as it is if it fails.
func (j *Job) resume(summary *folder.Summary, progress folder.Progress, update bool) (Adoption, error) {
	next, changes, err := plan.Continue(j.Settings, plan.Mode{Kind: plan.Live}, summary.Settings, summary.KeyFields())
	horizon, shards := cmp.Or(time.Duration(progress.Horizon), j.Horizon), cmp.Or(j.Shards, progress.Shards)
	changes = slices.Concat(changes, settings.Retuned("horizon", settings.Duration(horizon), settings.Duration(j.Horizon)), settings.Retuned("shards", progress.Shards, shards))
	stored, _ := jobOf(j.Run.Dir, summary, progress).parse() // Nothing that is asked of it needs a source.
	if stored.compiled.Grouped() && progress.Epoch > 0 {
		changes = append(changes, settings.Retuned("idle-after", progress.IdleAfter, settings.Duration(j.Options.IdleAfter))...)
	}
	refusal := j.host().checkResume(j.Run.Dir, update, changes)
	switch {
	case progress.Finished:
		err = fmt.Errorf("%s holds a run that has read its input to the end; name another --out", j.Run.Dir)
	case stream.SchemeOf(strings.Join(summary.Inputs, " ")) != stream.SchemeOf(j.Inputs[0]):
		err = fmt.Errorf("%s was started on another kind of input (%s); name another --out", j.Run.Dir, strings.Join(summary.Inputs, " "))
	case err != nil:
		err = settings.MeaningError{Dir: j.Run.Dir, Cause: err, Remedy: "name another --out and backfill it"}
	case stored.Host != j.Host:
		err = fmt.Errorf("the open windows of %s can't move to or from Dataflow; name another --out", j.Run.Dir)
	case !slices.EqualFunc(stored.Sides, j.Sides, func(a, b folder.Side) bool { return a.Kind == b.Kind }):
		err = fmt.Errorf("a join of %s would be read in another way than before, as a table or as a stream, as when --follow is added; name another --out and backfill it", j.Run.Dir)
	case refusal != nil:
		err = refusal
	case stored.compiled.Grouped() && (next.Corrections > summary.Settings.Corrections || stored.compiled.Sessions() && j.Horizon > horizon):
		err = fmt.Errorf("each key of %s has a watermark of its own, so longer corrections, or a longer horizon of sessions, would open its dead windows again; name another --out", j.Run.Dir)
	case stored.spreads && shards != progress.Shards:
		err = fmt.Errorf("the distinct values of %s are spread over %d shards, so --shards can't change", j.Run.Dir, progress.Shards)
	}
	if err != nil {
		return Adoption{}, err
	}
	j.Folder, j.Before, j.Sides = progress.Folder, progress.Before, stored.Sides
	j.Run.Follow(summary)
	earlier := *j
	earlier.Settings, earlier.Horizon, earlier.Shards = summary.Settings, horizon, progress.Shards
	if stored.compiled.Grouped() {
		earlier.Options.IdleAfter = time.Duration(progress.IdleAfter)
	}
	j.Settings, j.Shards = next, shards
	return Adoption{&earlier, changes}, nil
}

// CheckOthers fails if some join can't work. It writes nothing in the folder.
func (j Job) CheckOthers(ctx context.Context) error {
	compiled, err := plan.Of(j.Settings)
	if err != nil {
		return err
	}
	var stored []folder.Side
	if progress, err := loadProgress(ctx, j.Run.Dir); err == nil && progress.Folder == j.Folder && progress.Store != nil {
		stored = progress.Store.Sides
	}
	return settings.Usage(j.Others(compiled).Check(ctx, stored))
}

// Prepare makes sure that the job can start, and commits the first summary of a new output. An earlier output stays
// until the job has started.
func (j Job) Prepare(ctx context.Context, resumed bool) error {
	return j.host().prepare(ctx, j, func() error {
		if resumed || j.Replaces != "" {
			return nil
		}
		return j.startFolder(ctx)
	})
}

// replaceEarlier starts the folder in place of the earlier output, once the source is known to be there.
func (j Job) replaceEarlier(ctx context.Context, source stream.Source) error {
	if j.Replaces == "" || j.HasFolder(ctx) {
		return nil
	}
	if err := stream.Check(ctx, source); err != nil {
		return fmt.Errorf("%v\nthe job has not started, and %s is as it was", err, j.Run.Dir) //nolint:errorlint // It is not to be retried.
	}
	return j.startFolder(ctx)
}

// HasFolder reports whether the folder holds this job's output, and not one that it has yet to replace.
func (j Job) HasFolder(ctx context.Context) bool {
	progress, err := loadProgress(ctx, j.Run.Dir)
	return j.Replaces == "" || err == nil && progress.Folder == j.Folder
}

// startFolder commits the first summary, and clears away all else.
func (j Job) startFolder(ctx context.Context) error {
	resume, err := j.Run.PauseReplays(ctx)
	if err != nil {
		return fmt.Errorf("a replay may be writing %s: %w", j.Run.Dir, err)
	}
	defer resume()
	summary, err := j.Run.Commit(ctx, func(current *folder.Summary) (*folder.Summary, error) {
		if current != nil && j.Replaces != "" && current.Lineage != j.Replaces && current.Run != j.Run.ID {
			return nil, fmt.Errorf("another command has replaced the output in %s", j.Run.Dir)
		}
		return j.firstSummary(), nil
	})
	if err != nil {
		return err
	}
	replay := j.Run
	replay.Role = folder.RoleReplay
	return errors.Join(j.removeOtherJournals(ctx), j.Run.Sweep(ctx, summary), replay.Sweep(ctx, summary))
}

// MarkSubmitted records that Dataflow has the job, which makes the folder that job's even before its first commit.
func (j Job) MarkSubmitted(ctx context.Context) error {
	if !j.HasFolder(ctx) {
		if err := j.startFolder(ctx); err != nil {
			return err
		}
	}
	_, err := j.update(ctx, func(_ *folder.Summary, progress *folder.Progress) error {
		progress.Submitted = true
		return nil
	})
	return err
}
