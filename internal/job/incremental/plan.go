// Package incremental is the job that keeps sessions, or a report, up to date
// over files that land batch after batch.
//
// The input is kept in the folder as chunks: runs of records, known by a hash of
// their file's content up to their end, and stored as compact rows with a status
// each. So no record is decoded twice, and archived files aren't needed. A run
// finds the new chunks, works out which rows change status, and aggregates again
// the sessions or windows of those that start or stop counting:
//
//	Match      changed files against the known chunks
//	Read       new chunks into rows
//	Screen     out the rows that are too old for retention, and let in late-sent ones if asked
//	Select     the units (sessions or windows) that have a row in the range
//	Gather     all the rows of those units
//	Trim       each session to its greatest length
//	Probe      stored rows for the ids that came or went
//	Dedupe     each of those ids
//	Apply      the new statuses, and write late/
//	Rejoin     the stored events that a changed record of a join touches
//	Collect    the rows of the units that changed
//	Aggregate  them as they were and as they are, and write what differs
package incremental

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/internal/batch/join"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/batch/tasks"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A Plan is the state of the job between steps. Set the fields down to Earlier.
type Plan struct {
	Job Job
	// JoinInputs has the other input of each join.
	Inputs, JoinInputs []source.Input
	// Steps limits the steps of the range. With 0 the run catches up.
	Steps               int
	FullRefresh, DryRun bool
	// DiscardHistory lets a full refresh drop events whose files have left the input.
	DiscardHistory bool
	// Replaced is what other content under a known name means where nothing shows it, and Retain how much history to keep. Both may be zero.
	Replaced Replacement
	Retain   time.Duration

	// Earlier is the summary that the run goes on from, less its state files, or nil.
	Earlier *folder.Summary
	Index   index
	// Changed is the files to match. While a run checks its history, AllFiles has those that it will read.
	Changed, AllFiles []source.File
	// HasRead says that [ReadTogether] has taken the first steps.
	HasRead, Screened bool
	Sides             []join.Side
	JoinCounts        []record.JoinCounts
	Sample            record.Sample
	// ChangedTimes surrounds the events that the job's Changes may touch.
	ChangedTimes scan.TimeSpan
	JoinChanges  []folder.Cause
	// Rejoined names a join's other input if the events must be read again for its change. JoinFiles is the joins' files, in a replay.
	Rejoined  string
	JoinFiles []folder.File
	// Units, Shuffled and Verdicts are what one round has sent to a later one.
	Units              unitsRef
	Shuffled, Verdicts []spill.Segment
	Receivers          int
	// Losses is the files of losses and of fills, which stand for events that retention has dropped.
	Results, Losses []folder.File
	Report          Report
}

// A Job is what every task needs to know. Set Run, Tuning, and either Replay or Settings, Compiled and Schedule.
type Job struct {
	Run      folder.Run
	Settings settings.Job
	Schedule settings.Incremental
	Tuning   scan.Tuning
	// Replay brings in the late-loaded events, and nothing else. The settings are then the folder's.
	Replay bool
	// LateSent makes a replay bring in the late-sent events too.
	LateSent bool

	// Compiled is Settings, parsed.
	Compiled *plan.Plan
	// TimeUnits is as in record.Spec.
	TimeUnits map[string]string
	Range     Range
	// Cursor is the greatest cursor time processed, by this run too once it has selected.
	Cursor settings.Instant
	// Origins is the spill file that says where chunks' records can be read again.
	Origins string
	// FirstShard sets apart the files of two rounds that write for the same chunks.
	FirstShard int

	// JoinTables and UnitBySize are as in record.Spec, and Joined names the fields that come from them.
	JoinTables []record.JoinTable
	Joined     []string
	UnitBySize bool
	// Tables has the path of each join's listing. Changes is the spill file of what has changed in those, if anything has.
	Tables  []string
	Changes string
	// Filled is for a report with a fill.
	Filled    filling
	Forgotten folder.Erasures
	// ExpiredBefore is as the last run left it. Results is the files of results then, and ExpiredSessions has the key
	// hashes of the sessions that are too old to be redone.
	ExpiredBefore   settings.Instant
	Results         []folder.File
	ExpiredSessions map[uint64]bool
}

func (j *Job) work() spill.Dir { return spill.Dir(j.Run.Work()) }

// jobOf gives the job that has written a folder.
func jobOf(run folder.Run, summary *folder.Summary) (Job, error) {
	compiled, err := plan.Of(summary.Settings)
	return Job{Run: run, Settings: summary.Settings, Schedule: summary.Schedule, Compiled: compiled}, err
}

// A Report is what a finished run has to tell. Its counts are of that run alone.
type Report struct {
	Summary *folder.Summary
	// Range is known if a step ran on a cursor.
	Range   Range
	Stepped bool
	// Tally counts the new records, and those of them that were filtered or rejected.
	Tally      folder.Tally
	RejectedBy folder.Rejections
	// Examples has the first rejection for each reason.
	Examples []folder.Example
	// AllRejected says why, if every new record was rejected. A later run commits
	// all the same, so that one bad batch doesn't fail every run after it.
	AllRejected string
	// SetAside counts the events that were newly set aside, by reason.
	SetAside map[string]int64
	// BroughtIn counts the late-loaded events that no longer are.
	BroughtIn int64
	// NeededLookback is the lookback, in hours, that brings in all the events that are late loaded.
	NeededLookback int64
	Redone, Added  int64
	Changes        reconcile.Changes
	Warnings       []string
	// FilesRead names the new or changed files, and Rotated those whose earlier content was kept as a rotated log's.
	FilesRead, Rotated []string
	// Overwritten names the partitions whose new files count in place of their old ones.
	Overwritten []string
	// Retuned has a sentence for each setting that the run changes.
	Retuned []string
	// Superseded names each file that has given way to another with all its events, and that other.
	Superseded [][2]string
}

// Program is the incremental job.
var Program = tasks.Define("Incremental",
	tasks.Once("Begin", (*Plan).begin).If(func(p *Plan) bool { return !p.HasRead }),
	tasks.Round("MatchHistory", (*Plan).matchHistoryTasks, alone(matchTogether), (*Plan).joinMatches).If(mayCheckHistory),
	tasks.Round("CheckHistory", (*Plan).historyTasks, alone(readTogether), (*Plan).checkHistory).If(mayCheckHistory),
	tasks.Round("Match", (*Plan).matchTasks, alone(matchTogether), (*Plan).joinMatches).If(readsInput),
	tasks.Round("Read", (*Plan).readTasks, alone(readTogether), (*Plan).joinRead).If(readsInput),
	tasks.Once("Range", (*Plan).chooseRange),
	tasks.Round("Screen", (*Plan).screenTasks, chunkTask.screen, (*Plan).joinScreened),
	tasks.Round("Select", (*Plan).selectTasks, chunkTask.selectUnits, (*Plan).joinSelected),
	tasks.Round("Gather", (*Plan).gatherTasks, chunkTask.gather, (*Plan).joinShuffled),
	tasks.Round("Trim", (*Plan).shuffledTasks, shuffledTask.trim, (*Plan).joinTrimmed),
	tasks.Round("Probe", (*Plan).probeTasks, chunkTask.probe, (*Plan).joinShuffled),
	tasks.Round("Dedupe", (*Plan).shuffledTasks, shuffledTask.dedupe, (*Plan).joinDeduped),
	tasks.Round("Apply", (*Plan).applyTasks, chunkTask.apply, (*Plan).joinApplied),
	tasks.Round("Rejoin", (*Plan).rejoinTasks, chunkTask.rejoin, (*Plan).joinApplied).If(func(p *Plan) bool { return p.Job.Settings.Joins != nil }),
	tasks.Round("Collect", (*Plan).collectTasks, chunkTask.collect, (*Plan).joinShuffled),
	tasks.Once("CollectKeptFills", (*Plan).collectKeptFills).If((*Plan).mayFill),
	tasks.Round("CountFilled", (*Plan).countFilledTasks, shuffledTask.countFilled, (*Plan).checkFilled).If((*Plan).mayFill),
	tasks.Round("Aggregate", (*Plan).shuffledTasks, shuffledTask.aggregate, (*Plan).joinAggregated),
	tasks.Once("Commit", (*Plan).commit),
)

func readsInput(p *Plan) bool { return !p.Job.Replay && !p.HasRead }

// Admit checks that the run may write its folder.
func (p *Plan) Admit(ctx context.Context) error {
	_, err := p.admit(ctx)
	return err
}

// admit gives the folder's summary, or nil if it has none.
func (p *Plan) admit(ctx context.Context) (*folder.Summary, error) {
	earlier, err := folder.Survey(ctx, p.Job.Run.Dir)
	p.Job.Run.Follow(earlier)
	switch {
	case err != nil || p.FullRefresh || earlier == nil && !p.Job.Replay:
		return earlier, err
	case earlier == nil:
		return nil, fmt.Errorf("%s: %w", p.Job.Run.Dir, folder.ErrNoSummary)
	case earlier.Kind != folder.KindIncremental:
		return nil, settings.Usage(fmt.Errorf("%s holds the output of another command; name another --out", p.Job.Run.Dir))
	case p.Job.Replay || earlier.Read == 0:
		return earlier, nil
	}
	_, p.Report.Retuned, err = p.Job.goOnFrom(earlier)
	return earlier, settings.Usage(err)
}

func (p *Plan) begin(ctx context.Context) error {
	earlier, err := p.admit(ctx)
	if err != nil {
		return err
	}
	if err := p.Job.Run.Begin(ctx); err != nil {
		return err
	}
	if earlier != nil {
		p.Job.Forgotten = earlier.Forgotten
	}
	if earlier != nil && !p.FullRefresh {
		p.Earlier = new(*earlier)
		if p.Index, err = loadIndex(ctx, p.Job.Run.Dir, p.Earlier); err != nil {
			return err
		}
		p.Losses = slices.DeleteFunc(p.Earlier.FilesIn(folder.State), func(f folder.File) bool { return belongsToIndex(f) || f.Input != "" })
		p.Results, p.Earlier.Files = p.Earlier.FilesIn(folder.Results), nil
		if p.Job.Replay {
			p.Job.Settings, p.Job.Schedule, p.Job.Run.WorkDir = p.Earlier.Settings, p.Earlier.Schedule, p.Earlier.WorkDir
			p.JoinFiles = slices.DeleteFunc(slices.Clone(earlier.Files), func(f folder.File) bool { return f.Input == "" })
		} else if p.Earlier.Read > 0 {
			p.Job.Schedule.StartDate = p.Earlier.Schedule.StartDate
			p.Job.Schedule.Cursor = p.Earlier.Schedule.Cursor
			p.Job.Settings, _, _ = p.Job.goOnFrom(p.Earlier) // admit has checked it.
		}
		p.Job.ExpiredBefore = p.Earlier.ExpiredBefore
		if p.Job.ExpiredBefore.Known && p.Earlier.HasSessionIDs() {
			p.Job.Results = slices.Clone(p.Results)
		}
		p.Job.Cursor, p.Job.TimeUnits = p.Earlier.Cursor, p.Index.TimeUnits
	}
	if p.Job.Compiled, err = plan.Of(p.Job.Settings); err != nil || p.Job.Replay {
		return err
	}
	all, err := p.findChanged(ctx)
	if err != nil {
		return err
	}
	if err := p.readSides(ctx, earlier); err != nil {
		return err
	}
	p.Report.FilesRead = namesOf(p.Changed)
	if err := p.sample(ctx); err != nil || !checksHistory(p) {
		return err
	}
	p.AllFiles = all
	if !p.FullRefresh {
		return nil
	}
	return p.loadHistory(ctx, earlier)
}
