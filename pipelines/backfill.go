package pipelines

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/job/backfill"
	"github.com/tidemark-stream/tidemark/internal/job/live"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A BackfillJob computes some of a folder's windows again from an archive, with the folder's settings.
type BackfillJob struct {
	Dir string
	// Inputs names the archive's files, as in a [WindowJob].
	Inputs []string
	// JoinArchives has more files, by the name of a join whose other input is a stream. Default: its stored records are used.
	JoinArchives map[string][]string
	// The windows that lie wholly between From and Before are computed. From may be unset.
	From, Before Instant
	// DryRun reports the changes, and makes none.
	DryRun bool
	// DiscardHistory goes ahead even if a window would end up with fewer events than it has.
	DiscardHistory bool
	Execution
}

// A BackfillReport has the folder's [Summary] and that of the Archive, the number of its Windows in the range, the
// [Changes] that they made, how many waiting late events they Settled, and how many events it has Supplied for open windows.
type BackfillReport = backfill.Report

// Backfill runs the job, which may be beside the folder's live job. A repeat changes nothing. Dead windows change in one commit.
// Open ones that began before the job did get the archive's events that the job never read, as soon as it runs.
func Backfill(ctx context.Context, job BackfillJob) (report BackfillReport, err error) {
	if !job.Before.Known || job.From.Or(eventtime.BeginningOfTime) >= job.Before.Millis || job.Runner.Detached() {
		return report, settings.Usage(errors.New("backfill needs --before TIME, later than any --from, and can't be detached"))
	}
	summary, err := folder.Open(ctx, job.Dir)
	if err != nil {
		return report, err
	}
	work, whole := backfill.Job{DryRun: job.DryRun, DiscardHistory: job.DiscardHistory}, folder.Range{From: job.From, Before: job.Before}
	if work.Range, err = backfill.DeadPart(job.Dir, summary, whole, live.Completable(summary)); err != nil {
		return report, err
	}
	for name := range job.JoinArchives {
		if _, known := summary.Joins[name]; !known || summary.Kind != folder.KindLive {
			return report, settings.Usage(fmt.Errorf("--join-archive is for a join of a live job, and %s has none named %s", job.Dir, name))
		}
	}
	job.Skip = append(slices.Clip(job.Skip), job.Dir)
	if work.Run, err = folder.NewRun(job.Dir, folder.RoleReplay); err != nil {
		return report, err
	}
	err = job.writeOrTry(ctx, &work.Run, job.DryRun, func() (err error) {
		if progress, _ := folder.ProgressOf(summary); progress.Store != nil { // Check has read it.
			report, err = job.intoStore(ctx, work)
			return err
		}
		if err := job.computeArchive(ctx, &work, summary); err != nil {
			return err
		}
		// The live job has gone on meanwhile.
		if work.Summary, err = folder.Load(ctx, job.Dir); err != nil {
			return err
		}
		if now, was := work.Summary.Settings, summary.Settings; !reflect.DeepEqual(now.AggregateHistory, was.AggregateHistory) || !slices.Equal(now.Fields, was.Fields) {
			return errors.New("the job's aggregates or fields changed while the archive was read; run the backfill again")
		}
		work.Run.Follow(work.Summary)
		if report, err = work.Do(ctx); err != nil {
			return err
		}
		work.Run.Follow(report.Summary)
		report.Supplied, err = live.Completion{Run: work.Run, Summary: report.Summary, Range: whole, Archive: work.Inputs, DryRun: job.DryRun}.Do(ctx)
		return err
	})
	return report, err
}

func (job BackfillJob) locate(ctx context.Context, run folder.Run, names []string) ([]source.Input, []source.File, error) {
	inputs, err := job.skipping(source.Locate(ctx, names, job.Stdin, run.Work()))
	if err != nil {
		return nil, nil, err
	}
	files, err := source.List(ctx, inputs, run.Dir)
	return inputs, files, err
}

// intoStore runs in this process, whatever the runner.
func (job BackfillJob) intoStore(ctx context.Context, work backfill.Job) (report BackfillReport, err error) {
	if work.Summary, err = folder.Load(ctx, job.Dir); err != nil {
		return report, err
	}
	work.Run.Follow(work.Summary)
	if _, work.Inputs, err = job.locate(ctx, work.Run, job.Inputs); err != nil {
		return report, err
	}
	joins := map[string][]source.File{}
	for name, inputs := range job.JoinArchives {
		if _, joins[name], err = job.locate(ctx, work.Run, inputs); err != nil {
			return report, err
		}
	}
	return work.DoStored(ctx, joins, job.tuning().Bytes())
}

func (job BackfillJob) computeArchive(ctx context.Context, work *backfill.Job, summary *Summary) error {
	inputs, files, err := job.locate(ctx, work.Run, job.Inputs)
	if err != nil {
		return err
	}
	work.Inputs = files
	work.Archive = storage.Join(work.Run.Work(), "archive")
	archive := WindowJob{Inputs: job.Inputs, Out: work.Archive, Settings: summary.Settings, Execution: job.Execution, allStates: true, forgotten: summary.Forgotten}
	for i, input := range inputs {
		if input.Name == "-" { // It has been copied to a file.
			archive.Inputs = slices.Concat(archive.Inputs[:i], []string{input.Path}, archive.Inputs[i+1:])
		}
	}
	s := &archive.Settings
	s.Joins = nil
	for _, spec := range summary.Settings.Joins {
		input, with := settings.JoinInput(spec)
		switch {
		case !slices.Contains(summary.Inputs, input):
			input = source.PathFrom(summary.WorkDir, input)
		case len(archive.Inputs) == 1: // The events are joined with their own input.
			input = archive.Inputs[0]
		default:
			return settings.Usage(fmt.Errorf("the events of %s are joined with their own input, so name the archive as one folder or pattern", job.Dir))
		}
		s.Joins = append(s.Joins, with(input))
	}
	s.AllowedLateness, s.LateRule, s.WatermarkPer, s.Now = Duration(eventtime.Unlimited), "", "", Instant{}
	s.Reading = s.ForArchive()
	_, err = Window(ctx, archive)
	return err
}
