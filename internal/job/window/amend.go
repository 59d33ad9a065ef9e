package window

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Two rounds choose the version of each id that counts. They give every other version its outcome, and hide it from the judge.

func (p *Plan) amends() bool { return p.Scan.Job.Compiled.Amends() }

// A versionsTask sends one range's versions to the tasks of their ids.
type versionsTask struct {
	Job               job
	Range             scan.ArrivalRange
	Number, Receivers int
}

func (p *Plan) versionsTasks() (tasks []versionsTask) {
	for i, arrivals := range p.Scan.Ranges {
		tasks = append(tasks, versionsTask{p.job(), arrivals, i, p.Scan.Receivers})
	}
	return tasks
}

func (t versionsTask) run(ctx context.Context) ([]spill.Segment, error) {
	out, rows := spill.NewOutbox(), int64(0)
	_, err := t.Range.Each(ctx, func(row *scan.Row, latest int64) {
		if version := row.Version(); len(version) > 0 {
			box := out.Item(spill.Pick(record.ReadVersion(new(wire.NewReader(version))).ID.Lo, t.Receivers))
			for _, n := range [...]int64{int64(t.Number), rows, row.Time, t.Job.Compiled.Rules.Watermark(latest)} {
				box.Data = binary.AppendVarint(box.Data, n)
			}
			box.Data = row.Place.AppendAfter(append(box.Data, version...), new(scan.Place))
		}
		rows++
	})
	if err != nil {
		return nil, err
	}
	return out.Send(ctx, t.Job.Work)
}

func (p *Plan) joinVersions(_ context.Context, results [][]spill.Segment) error {
	p.Versions = slices.Concat(results...)
	return nil
}

// An amendTask has every version of some ids, in arrival order.
type amendTask struct {
	Job      job
	Versions []spill.Segment
}

type amendResult struct {
	Tally               folder.Tally
	Verdicts            folder.Verdicts
	Hidden, SideOutputs []spill.Segment
}

// A storedVersion is a row of a range, and the outcome that it had.
type storedVersion struct {
	arrivals, row int64
	outcome       windowing.Outcome
}

func (p *Plan) amendTasks() (tasks []amendTask) {
	for _, versions := range spill.Bundle(p.Versions, 1) {
		tasks = append(tasks, amendTask{p.job(), versions})
	}
	return tasks
}

func (t amendTask) run(ctx context.Context) (result amendResult, err error) {
	amendments, hidden, late := core.NewAmendments[*storedVersion](t.Job.Compiled.Rules), spill.NewOutbox(), newLateOutbox()
	hide := func(v *storedVersion) {
		box := hidden.Item(int(v.arrivals))
		box.Data = binary.AppendVarint(box.Data, v.row)
	}
	err = t.Job.Work.Items(ctx, t.Versions, func(r *wire.Reader) {
		stored, place := &storedVersion{arrivals: r.Int(), row: r.Int()}, scan.Place{}
		v := core.Version[*storedVersion]{Time: r.Int(), Watermark: r.Int(), Record: stored}
		amendment := record.ReadVersion(r)
		place.ReadNext(r)
		v.Number, v.Content = amendment.Number, amendment.Content
		if amendment.Effect != record.Counts {
			v.Time = windowing.NoTime
		}
		ruling := amendments.Add(amendment.ID, v)
		stored.outcome = ruling.Verdict.Outcome
		if ruling.Replaced != nil {
			hide(ruling.Replaced.Record)
			folder.CountIn(&result.Verdicts, ruling.Replaced.Record.outcome)
		}
		switch {
		case ruling.Duplicate:
			result.Tally.Duplicate++
		case stored.outcome == windowing.Late:
			result.Verdicts.Late++
			late.add(sideRecord{place, ruling.Missed, v.Watermark, ruling.Verdict.LateBy})
		case amendment.Effect == record.Filters:
			result.Tally.Filtered++
		case amendment.Effect == record.Deletes:
			folder.CountIn(&result.Verdicts, stored.outcome)
		default:
			return
		}
		hide(stored)
	})
	if err != nil {
		return result, err
	}
	if result.Hidden, err = hidden.Send(ctx, t.Job.Work); err != nil {
		return result, err
	}
	result.SideOutputs, err = late.Send(ctx, t.Job.Work)
	return result, err
}

func (p *Plan) joinAmended(_ context.Context, results []amendResult) error {
	var hidden []spill.Segment
	for _, result := range results {
		p.Scan.Tally.Add(result.Tally)
		p.Verdicts.Add(result.Verdicts)
		hidden, p.SideOutputs = append(hidden, result.Hidden...), append(p.SideOutputs, result.SideOutputs...)
	}
	for i, own := range spill.ByReceiver(len(p.Scan.Ranges), hidden) {
		p.Scan.Ranges[i].Hidden = own
	}
	p.Versions = nil
	return nil
}
