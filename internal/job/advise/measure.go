package advise

import (
	"context"
	"encoding/binary"

	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
)

type measureTask struct {
	Group    rangeGroup
	Question advice.Question
	Fields   DeliveryFields
	// Receivers is how many tasks share the groups, if there are any.
	Receivers int
}

type measureResult struct {
	Stats    advice.Stats
	Trace    scan.Trace
	Labelled []spill.Segment
}

func (p *Plan) measureTasks() (tasks []measureTask) {
	for _, rangeGroup := range p.taskRanges() {
		tasks = append(tasks, measureTask{rangeGroup, p.Question, p.Fields, p.groupReceivers()})
	}
	return tasks
}

func (t measureTask) run(ctx context.Context) (result measureResult, err error) {
	meter := advice.NewMeter(t.Question)
	for _, arrivals := range t.Group.Ranges {
		if err := t.measure(ctx, arrivals, meter, &result); err != nil {
			return result, err
		}
	}
	result.Stats = meter.Stats
	return result, nil
}

func (t measureTask) measure(ctx context.Context, arrivals scan.ArrivalRange, meter *advice.Meter, result *measureResult) error {
	var (
		label []byte
		times []int64
	)
	labelled, extras := spill.NewOutbox(), t.Receivers > 0 || t.Fields != DeliveryFields{}
	trace, err := arrivals.Each(ctx, func(row *scan.Row, latest int64) {
		if row.Duplicate { // It is never late.
			return
		}
		e := eventOf(row, latest)
		need := meter.Add(e)
		if !extras {
			return
		}
		if label, times = row.Extras(times[:0]); t.Receivers > 0 {
			box := labelled.Item(spill.Pick(keytable.Hash(label, keytable.Tag{}), t.Receivers))
			box.Data = binary.AppendVarint(wire.AppendBytes(box.Data, label), need)
		}
		sending, loading := t.Fields.pairs(times)
		if known(sending) {
			meter.Delivery.AddSending(t.Question.Clock(e), sending[0], sending[1])
		}
		if known(loading) {
			meter.Delivery.AddLoading(loading[0], loading[1])
		}
	})
	if err != nil {
		return err
	}
	result.Trace.Add(trace)
	segments, err := labelled.Send(ctx, arrivals.Work)
	result.Labelled = append(result.Labelled, segments...)
	return err
}

func (p *Plan) joinMeasured(_ context.Context, results []measureResult) error {
	var (
		stats advice.Stats
		trace scan.Trace
	)
	for i := range results {
		stats.Merge(&results[i].Stats)
		trace.Add(results[i].Trace)
		p.Labelled = append(p.Labelled, results[i].Labelled...)
	}
	p.Report.Advice = stats.Advise(p.Question)
	p.Suspect = suspect(&p.Report.Advice, &stats.Needs, trace)
	if p.Draw {
		p.Charts.Needs, p.Charts.CloseUp = stats.Needs, frame(&stats.Needs, p.Report.Advice.RecommendedMillis)
	}
	return nil
}
