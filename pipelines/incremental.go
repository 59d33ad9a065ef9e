package pipelines

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/batch/join"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/job/incremental"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// Schedule is the settings that only incremental runs have: the names of the Cursor, Session, Created and Sent fields,
// and limits such as LookbackWindowHours. docs/incremental.md explains them.
type Schedule = settings.Incremental

// An IncrementalJob brings sessions, or a report, up to date with the files that
// have landed since the last run. Start from [DefaultIncrementalJob].
type IncrementalJob struct {
	// Inputs names files, folders and patterns, local or on gs:// or s3://.
	Inputs []string
	// Out is a new or empty folder, or that of the earlier runs.
	Out string
	// FullRefresh forgets the earlier runs, and reads all the input again. It is refused if some of their events came from
	// files that are no longer in the input, unless DiscardHistory is set.
	FullRefresh, DiscardHistory bool
	// Replaced says what it means when a file has other content under its old name, and nothing shows why: "rotated", where
	// the old events stay, or "corrected", where the new ones count in their place. Default: the run is refused.
	Replaced string
	// Retain drops the stored events, and late and rejected records, that are this far behind the median time of the run's
	// new events. Results stay, and an event for a window that old is set aside as expired. Default: all is kept.
	Retain Duration
	// DryRun reports what the run would read and change, and commits nothing.
	DryRun bool
	// Steps limits the run to so many steps of Schedule.BackfillLimitDays. Default: as many as it takes to catch up.
	Steps int
	// With a Window in Settings, the job keeps a report instead of sessions. It has no watermark, so leave those settings unset.
	Settings Settings
	Schedule Schedule
	Execution

	// forgotten is what a new folder leaves out from the start.
	forgotten Erasures
}

// DefaultIncrementalJob has the command's defaults, which fit Snowplow's columns.
func DefaultIncrementalJob() IncrementalJob {
	job := IncrementalJob{Settings: DefaultSettings(), Schedule: settings.DefaultIncremental()}
	job.Settings.Time, job.Settings.ID = settings.DerivedColumn, settings.IDColumn
	return job
}

// An IncrementalReport describes one incremental run: its [Range], the [Tally] of new records, what it SetAside and its
// [Changes]. Its Summary covers all the input so far.
type IncrementalReport = incremental.Report

// Incremental runs the job. It commits results, late events and cursor together
// or not at all. On a detached runner the report is nil.
func Incremental(ctx context.Context, job IncrementalJob) (report *IncrementalReport, _ error) {
	err := job.hold(ctx, func(state *incremental.Plan) (err error) {
		report, err = job.run(ctx, state)
		return err
	})
	if err != nil {
		return nil, err
	}
	return report, nil
}

// hold does some work on the job's plan, with its folder locked and its inputs found.
func (job IncrementalJob) hold(ctx context.Context, work func(*incremental.Plan) error) error {
	state, err := job.plan()
	if err != nil {
		return err
	}
	if !job.Runner.Detached() {
		if err := state.Admit(ctx); err != nil {
			return err
		}
	}
	return job.writeOrTry(ctx, &state.Job.Run, job.DryRun, func() (err error) {
		run := state.Job.Run
		if state.Inputs, err = job.skipping(source.Locate(ctx, job.Inputs, job.Stdin, run.Work())); err != nil {
			return err
		}
		if state.JoinInputs, err = job.skipping(join.Locate(ctx, job.Settings.Reading)); err != nil {
			return err
		}
		// The job itself checks an incremental folder, by reading the input.
		if earlier, _ := folder.Load(ctx, run.Dir); job.FullRefresh && !job.DiscardHistory && earlier != nil && earlier.Kind == folder.KindLive {
			if err := checkHistory(ctx, run, "--full-refresh", nil); err != nil {
				return err
			}
		}
		return work(&state)
	})
}

func (job IncrementalJob) run(ctx context.Context, state *incremental.Plan) (*IncrementalReport, error) {
	if err := incremental.Program.Run(ctx, job.launch(state.Job.Run.Work()), state); err != nil || job.Runner.Detached() {
		return nil, err
	}
	return &state.Report, nil
}

func (job IncrementalJob) plan() (incremental.Plan, error) {
	if own := settings.TimeFieldOf(job.Settings.Format); own != "" && job.Settings.Time == settings.DerivedColumn {
		job.Settings.Time = own
	}
	given := job.Settings.Aggregates
	job.Settings.Reading = job.Settings.WithDefaults(time.Now())
	if job.Settings.Window == "" {
		job.Settings.Aggregates = given // A session has total_events.
	} else if job.Schedule.Session == settings.SessionColumn {
		job.Schedule.Session = ""
	}
	run, err := folder.NewRun(job.Out, folder.RoleWhole)
	if err != nil {
		return incremental.Plan{}, err
	}
	compiled, err := job.compile(run)
	if err != nil {
		return incremental.Plan{}, settings.Usage(err)
	}
	return incremental.Plan{
		Job:   incremental.Job{Run: run, Settings: job.Settings, Compiled: compiled, Schedule: job.Schedule, Tuning: job.tuning(), Forgotten: job.forgotten},
		Steps: job.Steps, FullRefresh: job.FullRefresh, DiscardHistory: job.DiscardHistory, DryRun: job.DryRun,
		Replaced: incremental.Replacement(job.Replaced), Retain: time.Duration(job.Retain),
	}, nil
}

func (job IncrementalJob) compile(run folder.Run) (*plan.Plan, error) {
	s := job.Schedule
	compiled, err := plan.Compile(job.Settings, plan.Mode{Kind: plan.Incremental, Early: []string{s.Session, s.Cursor, s.Created, s.Sent}, Given: map[string]bool{"cursor": s.Cursor != ""}})
	faults := fault.List{err, job.Schedule.Validate()}
	faults.AddIf(job.Retain < 0, "retain", "--retain can't be negative")
	faults.AddIf(job.DiscardHistory && !job.FullRefresh, "discard-history", "--discard-history goes with --full-refresh")
	faults.AddIf(!slices.Contains([]incremental.Replacement{"", incremental.Rotated, incremental.Corrected}, incremental.Replacement(job.Replaced)),
		"replaced", "--replaced is either rotated or corrected")
	faults.AddIf(job.Steps < 0, "steps", "--steps can't be negative")
	hasWindow, hasSession := job.Settings.Window != "", job.Schedule.Session != ""
	faults.AddIf(!hasWindow && !hasSession, "window", "give --session for sessions, or --window for a report")
	faults.AddIf(hasWindow && hasSession, "session", "give either --session for sessions or --window for a report, not both")
	faults.Add(job.checkPaths(job.Inputs, job.Out, run))
	return compiled, faults.Err()
}

func replayIncremental(ctx context.Context, job ReplayJob) (*ReplayReport, error) {
	run, err := folder.NewRun(job.Dir, folder.RoleWhole)
	if err != nil {
		return nil, err
	}
	state := incremental.Plan{Job: incremental.Job{Run: run, Replay: true, LateSent: job.LateSent, Tuning: job.tuning()}, DryRun: job.DryRun}
	if err := job.writeOrTry(ctx, &state.Job.Run, job.DryRun, func() error { return incremental.Program.Run(ctx, job.launch(state.Job.Run.Work()), &state) }); err != nil {
		return nil, err
	}
	report := &state.Report
	return &ReplayReport{Summary: report.Summary, Events: report.BroughtIn, Added: report.Added, Changes: report.Changes, Warnings: report.Warnings}, nil
}
