// Package advise is the advise job on files. After the scan it takes up to three rounds:
//
//	Measure  each run of the arrival order: its events' needs, as mergeable stats
//	Group    each share of the values of --by: their needs
//	Inspect  each run again, once the advice is known: the events that a jump of the watermark made late, and the events to draw
package advise

import (
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/batch/tasks"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// mostTasks bounds a round, and so the results that meet in one worker, whatever the input's size.
const mostTasks = 32

// A Plan is the state of the job between steps. Set Scan, Question, Fields and Draw.
type Plan struct {
	Scan     scan.Plan
	Question advice.Question
	Fields   DeliveryFields
	// Draw asks for the Charts.
	Draw bool

	Labelled []spill.Segment
	Suspect  scan.Move

	Report Report
	Charts Charts
}

// A Report is what a finished job has to tell.
type Report struct {
	Advice advice.Advice
	// Sent names the field by which clocks were corrected, if they were.
	Sent string
	// Tally counts the records, also those that were no events.
	Tally      folder.Tally
	RejectedBy folder.Rejections
	// Examples has the first rejection for each reason.
	Examples []folder.Example
	// Groups counts the values of --by. The advice lists at most MostGroups.
	Groups int64
	// Charts is nil unless the job was to Draw. It is encoded, since only the command's HTML report reads it.
	Charts []byte
}

// Charts has what a report's charts are drawn from.
type Charts struct {
	Needs   advice.Series
	CloseUp CloseUp
}

// ChartsOf decodes those of a report.
func ChartsOf(report *Report) (Charts, error) { return wire.Decode[Charts](report.Charts) }

// Program is the advise job.
var Program = func() *tasks.Program[Plan] {
	reading := tasks.Within(func(p *Plan) *scan.Plan { return &p.Scan }, scan.Steps(nil)...)
	// The scan's first step takes the sample that shows which fields exist.
	return tasks.Define("Advise", append(slices.Insert(reading, 1, tasks.Once("ChooseFields", (*Plan).chooseFields)),
		tasks.Round("Measure", (*Plan).measureTasks, measureTask.run, (*Plan).joinMeasured),
		tasks.Round("Group", (*Plan).groupTasks, groupTask.run, (*Plan).joinGroups).If((*Plan).grouped),
		tasks.Round("Inspect", (*Plan).inspectTasks, inspectTask.run, (*Plan).joinInspected),
		tasks.Once("Conclude", (*Plan).conclude),
	)...)
}()

// A rangeGroup is consecutive ranges, and the number of rows before them.
type rangeGroup struct {
	Ranges []scan.ArrivalRange
	Before int64
}

func (p *Plan) taskRanges() (taskRanges []rangeGroup) {
	before := int64(0)
	for ranges := range slices.Chunk(p.Scan.Ranges, len(p.Scan.Ranges)/mostTasks+1) {
		taskRanges = append(taskRanges, rangeGroup{ranges, before})
		for _, s := range ranges {
			before += int64(spill.Count(s.Rows))
		}
	}
	return taskRanges
}

func eventOf(row *scan.Row, latest int64) advice.Event {
	return advice.Event{Time: row.Time, Arrival: row.Arrival, Latest: latest}
}

func (p *Plan) conclude(ctx context.Context) error {
	in, a := &p.Scan, &p.Report.Advice
	if shards := in.ShardsWarning(); shards != "" {
		a.Warn("%s", shards)
	}
	if n := in.RejectedBy[record.Future]; n > 0 {
		a.Warn("Some clocks run ahead by more than --max-future %v, so the advice leaves out %s.", in.Job.Spec.MaxFuture, textfmt.Count(n, "event"))
	}
	if n := in.Tally.Rejected - in.RejectedBy[record.Future]; n > 0 {
		a.Warn("The advice leaves out %s that could not be read.", textfmt.Count(n, "record"))
	}
	if in.Sample.Unreadable != "" && p.Fields != (DeliveryFields{}) {
		a.Warn("The delays of sending and loading leave out times that could not be read, as at %s.", in.Sample.Unreadable)
	}
	if a.Events == 0 && in.Tally.Filtered > 0 {
		a.Warn("--where left out %s.", textfmt.Count(in.Tally.Filtered, "record"))
	}
	a.Warnings = append(a.Warnings, in.Warnings...)
	tasks.Count(ctx, map[string]int64{"read": in.Tally.Read, "rejected": in.Tally.Rejected, "out_of_order": a.OutOfOrder})
	p.Report.Sent, p.Report.Tally, p.Report.RejectedBy, p.Report.Examples = in.Job.Spec.Sent, in.Tally, in.RejectedBy, in.Examples
	if p.Draw {
		p.Report.Charts = wire.Encode(p.Charts)
	}
	*p = Plan{Report: p.Report}
	return nil
}
