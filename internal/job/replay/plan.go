// Package replay is the job that folds a folder's late events into its results.
// It reads the late files that haven't been replayed and the states of the
// windows near them, and never the input.
package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/batch/tasks"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/recompute"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/plan"
)

// A Plan is the state of the job between steps. Set Job's Run, DryRun and Tuning.
type Plan struct {
	Job Job
	// Late is the files to replay, Fills those with windows to fill, and States those that may hold the windows of either.
	Late          []lateFile
	Fills, States []folder.File
	// Range surrounds the windows that may change.
	Range eventtime.Window
	// JoinsFrom is the first commit whose sessions are to be joined to those of earlier replays, or 0 for none.
	JoinsFrom int
	// Unchecked bounds the late events that may be copies, and Copies holds the lines of those that are, by file.
	Unchecked eventtime.Window
	Copies    []spill.Segment
	Shuffled  []spill.Segment
	Files     []folder.File
	// Stored is nil unless the folder stores its events. The windows are then computed again, and no state is read.
	Stored *recompute.Replay
	Report Report
}

// A Job is what every task needs to know.
type Job struct {
	Run    folder.Run
	DryRun bool
	Tuning scan.Tuning
	// NoIDs leaves the search for copies out of the pipeline, for a folder that is known to need none.
	NoIDs bool

	// Compiled is the folder's settings.
	Compiled  *plan.Plan
	Receivers int
	// FillsLate says that it is a live job with a fill, and Dead is then the windows that a replay may fill.
	FillsLate bool
	Dead      eventtime.Span
}

func (j Job) work() spill.Dir { return spill.Dir(j.Run.Work()) }

// A Report is what a replay changed, or would.
type Report struct {
	Summary *folder.Summary
	// Waiting counts the late events of a live folder that were left, because their windows aren't dead.
	Waiting int64
	// Events counts the late events, and Added how many more rows there are for
	// them, which merged sessions can make negative.
	Events, Added int64
	// Duplicates is the part of Events that was dropped, as copies of events that count already.
	Duplicates int64
	Changes    reconcile.Changes
	Warnings   []string
}

// Program is the replay job.
var Program = tasks.Define("Replay",
	tasks.Once("Begin", (*Plan).begin),
	tasks.Round("SendUnchecked", (*Plan).uncheckedTasks, idTask.sendUnchecked, (*Plan).joinUnchecked).If(mayHaveIDs),
	tasks.Round("SendIDs", (*Plan).storedIDTasks, idTask.sendStored, (*Plan).joinShuffled).If(mayHaveIDs),
	tasks.Round("FindCopies", (*Plan).copyTasks, copyTask.run, (*Plan).joinCopies).If(mayHaveIDs),
	tasks.Round("Read", (*Plan).readTasks, readTask.run, (*Plan).joinShuffled),
	tasks.Round("Heal", (*Plan).healTasks, healTask.run, (*Plan).joinHealed),
	tasks.Round("Recompute", (*Plan).recomputeTasks, recomputeTask.run, (*Plan).joinHealed),
	tasks.Once("Commit", (*Plan).commit),
)

func (p *Plan) begin(ctx context.Context) error {
	summary, err := folder.Load(ctx, p.Job.Run.Dir)
	if err != nil {
		return err
	}
	if summary.Kind == folder.KindIncremental {
		return fmt.Errorf("%s is the folder of incremental runs, whose replay can't be left to run detached", p.Job.Run.Dir)
	}
	if summary.Heals {
		return fmt.Errorf("%s has late records of a join or late versions, whose replay can't be left to run detached", p.Job.Run.Dir)
	}
	p.Job.Run.Follow(summary)
	p.Report.Summary = summary
	if p.Job.Compiled, err = plan.Of(summary.Settings); err != nil {
		return err
	}
	if summary.Kind == folder.KindLive && p.Job.Compiled.Stores() {
		return p.planRecompute(ctx, summary)
	}
	if err := errors.Join(p.chooseLate(ctx, summary), p.planFills(summary)); err != nil {
		return err
	}
	var lateBytes int64
	for _, file := range p.Late {
		lateBytes += file.Bytes
	}
	// A sliding window's late event may have missed many, and each takes about this much of its line.
	const bytesPerMiss = 100
	items := max(p.Report.Events, lateBytes/bytesPerMiss/4)
	p.chooseStates(summary)
	for _, file := range p.States {
		items += max(file.Records, file.Bytes/bytesPerMiss)
	}
	p.Job.Receivers = spill.Receivers(items, p.Job.Tuning.Events())
	return nil
}

// chooseStates finds the files of states that the replay needs.
//
// A live job knows nothing of replays, so one of its sessions can grow back into a session that a replay has made. Each
// replay therefore also takes the sessions that have died since the last one, and joins those that overlap.
func (p *Plan) chooseStates(summary *folder.Summary) {
	states := slices.DeleteFunc(summary.FilesIn(folder.State), func(file folder.File) bool { return !file.HoldsStates() })
	causes, liveSessions := slices.Clone(p.Fills), summary.Kind == folder.KindLive && p.Job.Compiled.Sessions()
	for _, late := range p.Late {
		if p.Job.FillsLate {
			late.To.Millis = p.Job.filledUntil(late.File)
		}
		causes = append(causes, late.File)
	}
	for _, file := range states {
		if liveSessions && summary.Replayed > 0 && file.Commit > summary.SessionsJoined && !file.ByReplay() {
			causes, p.JoinsFrom = append(causes, file), summary.SessionsJoined+1
		}
	}
	p.Range = eventtime.Window{Start: eventtime.EndOfTime, End: eventtime.BeginningOfTime}
	for _, file := range causes {
		p.Range = p.Range.Hull(file.Bounds())
	}
	// Of earlier sessions, retention may have dropped the one that replaces another.
	p.Range.Start = max(p.Range.Start, summary.ExpiredBefore.Or(eventtime.BeginningOfTime))
	p.States = slices.DeleteFunc(states, func(file folder.File) bool {
		if liveSessions { // Every session that is loaded needs the one that replaces it, or it would seem to overlap others.
			return !p.Range.Overlaps(file.Bounds())
		}
		return !slices.ContainsFunc(causes, func(cause folder.File) bool { return cause.Bounds().Overlaps(file.Bounds()) })
	})
}
