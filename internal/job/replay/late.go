package replay

import (
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// A lateFile is one that has events to replay.
type lateFile struct {
	folder.File
	// Ready holds the windows of those events, if the file has others that must wait. Otherwise it is empty.
	Ready eventtime.Window
	// Number is its place in the plan, and Copies holds the lines that are to be dropped.
	Number int
	Copies []spill.Segment
}

func (f lateFile) takes(miss *folder.Miss) bool {
	return f.Ready.Empty() || f.Ready.Start <= miss.Windows[0].Start && miss.Windows[len(miss.Windows)-1].End <= f.Ready.End
}

// each visits the events to replay.
func (f lateFile) each(ctx context.Context, dir string, keys []string, visit func(*folder.Miss)) error {
	return folder.Misses(ctx, dir, keys, f.File, func(miss *folder.Miss) {
		if f.takes(miss) {
			visit(miss)
		}
	})
}

// chooseLate finds and counts the late events whose windows are dead.
func (p *Plan) chooseLate(ctx context.Context, summary *folder.Summary) error {
	whole, waiting, err := folder.Replayable(summary, summary.Unreplayed())
	if err != nil {
		return err
	}
	progress, _ := folder.ProgressOf(summary) // Replayable has read it.
	ready := eventtime.Window{Start: summary.ExpiredBefore.Or(eventtime.BeginningOfTime), End: progress.DeadBefore.Or(eventtime.BeginningOfTime)}
	for _, file := range summary.Unreplayed() {
		late, events := lateFile{File: file, Number: len(p.Late)}, int64(0)
		switch {
		case len(whole) > 0 && whole[0].Path == file.Path:
			whole, events = whole[1:], file.Records
		case !file.Unpublished && !ready.Empty() && ready.Overlaps(file.Bounds()):
			late.Ready = ready
			if err := late.each(ctx, p.Job.Run.Dir, nil, func(*folder.Miss) { events++ }); err != nil {
				return err
			}
			waiting -= events
		}
		if events > 0 {
			p.Late, p.Report.Events = append(p.Late, late), p.Report.Events+events
		}
	}
	p.Report.Waiting = waiting
	return nil
}

func (p *Plan) lateGroups() [][]lateFile {
	if p.Stored != nil {
		return nil
	}
	files := slices.Clone(p.Late)
	for i, copies := range spill.ByReceiver(len(files), p.Copies) {
		files[i].Copies = copies
	}
	return scan.Group(files, func(file lateFile) int64 { return file.Bytes }, p.Job.Tuning.Bytes(), 1000)
}

// asReplayed gives what takes the file's place after the replay: itself, or one file of the replayed events and one of the rest.
func (f lateFile) asReplayed(ctx context.Context, run folder.Run) ([]folder.File, error) {
	if f.Ready.Empty() {
		f.Replayed = true
		return []folder.File{f.File}, nil
	}
	return run.SplitLate(ctx, f.Number, f.File, f.takes)
}
