package window

import (
	"context"
	"encoding/binary"
	"encoding/gob"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

type judgeTask struct {
	Job       job
	Ranges    []scan.ArrivalRange
	Receivers int
	// Shard names the task's file of the record of delays, which it writes if DelaysAsOf is known.
	Shard      int
	DelaysAsOf settings.Instant
}

type judgeResult struct {
	Trace                 scan.Trace
	Verdicts              folder.Verdicts
	Shuffled, SideOutputs spill.Index
	Delays                recordedDelays
}

func (p *Plan) judgeTasks() (tasks []judgeTask) {
	asOf := p.delaysAsOf()
	for i, ranges := range scan.Group(p.unjudged(), scan.ArrivalRange.Size, int64(p.Scan.Job.Tuning.Events()), 16) {
		tasks = append(tasks, judgeTask{p.job(), ranges, p.Scan.Receivers, i, asOf})
	}
	return tasks
}

func (p *Plan) unjudged() []scan.ArrivalRange {
	return slices.DeleteFunc(slices.Clone(p.Scan.Ranges), func(s scan.ArrivalRange) bool { return s.Eager != nil })
}

func init() { gob.Register(judgeResult{}) }

func judgeWhileReading(ctx context.Context, in scan.Job, receivers int, s scan.ArrivalRange) (any, error) {
	results, err := judgeTask{Job: job{Job: in}, Ranges: []scan.ArrivalRange{s}, Receivers: receivers}.run(ctx)
	return results[0], err
}

// run gives one result for each range.
func (t judgeTask) run(ctx context.Context) (results []judgeResult, err error) {
	results = make([]judgeResult, len(t.Ranges))
	delays := t.newDelayRecorder(t.Job.Compiled.Set)
	if t.Job.byKey() {
		for i := 0; i < len(results) && err == nil; i++ {
			results[i], err = t.sendByKey(ctx, t.Ranges[i], delays)
		}
	} else {
		err = t.combine(ctx, t.Job.Compiled.Set, delays, results)
	}
	if err == nil && delays != nil {
		results[0].Delays, err = delays.finish(ctx, t.Job.Run.CreateDelays(ctx, t.Shard))
	}
	return results, err
}

// combine judges the ranges and adds up their events. Each range has its own trace; the verdicts and partials of them
// all go in the first result.
func (t judgeTask) combine(ctx context.Context, set *aggregate.Set, delays *delayRecorder, results []judgeResult) (err error) {
	result, partials, records := &results[0], spareCombiners.Get().(*combiner), newLateOutbox()
	defer spareCombiners.Put(partials)
	partials.reset(t.Job.Compiled.Rules, set)
	visit := func(e *scan.Events) error {
		delays.record(e)
		partials.fold.Values = e.Values
		all := len(e.Rows)
		if err := partials.Take(&e.Events); err != nil {
			return err
		}
		result.Verdicts.OnTime += int64(all - len(e.Rows))
		partials.Judge(&e.Events, t.Job.Compiled.Grouped(), func(row int32, verdict windowing.Verdict) {
			folder.CountIn(&result.Verdicts, verdict.Outcome)
			if verdict.Outcome == windowing.Late {
				records.add(sideRecord{e.Place(row), e.Time[row], e.Watermark[row], verdict.LateBy})
			}
		})
		if e.Keys.Dictionary == nil { // Codes find their partials with no wait for memory.
			partials.packEarly(t.Receivers)
		}
		return nil
	}
	for i, arrivals := range t.Ranges {
		if results[i].Trace, err = arrivals.EachBatch(ctx, t.Job.Compiled.Rules, visit); err != nil {
			return err
		}
	}
	if result.SideOutputs, err = records.Send(ctx, t.Job.Work); err != nil {
		return err
	}
	result.Shuffled, err = partials.pack(t.Receivers).Send(ctx, t.Job.Work)
	return err
}

// sendByKey sends each event to the task that judges its key. That needs them in arrival order, so each range writes a
// spill file of its own.
func (t judgeTask) sendByKey(ctx context.Context, arrivals scan.ArrivalRange, delays *delayRecorder) (result judgeResult, err error) {
	shuffled, last := spill.NewOutbox(), make([]keyedEvent, t.Receivers)
	var event keyedEvent
	result.Trace, err = arrivals.EachBatch(ctx, t.Job.Compiled.Rules, func(e *scan.Events) error {
		delays.record(e)
		for _, row := range e.Rows {
			event.time, event.watermark, event.key = e.Time[row], e.Watermark[row], e.Keys.Of(row)
			event.place, event.values = e.Place(row), e.Values.Append(event.values[:0], row)
			to := spill.Pick(keytable.Hash(event.key, keytable.Tag{}), t.Receivers)
			box := shuffled.Item(to)
			box.Data = event.appendAfter(box.Data, &last[to])
		}
		return nil
	})
	if err == nil {
		result.Shuffled, err = shuffled.Send(ctx, t.Job.Work)
	}
	return result, err
}

// A keyedEvent is one on its way to the task of its key.
type keyedEvent struct {
	time, watermark int64
	key             []byte
	keyedPayload
}

// appendAfter appends e by how it differs from the last of its segment, and makes it the last.
func (e *keyedEvent) appendAfter(dst []byte, last *keyedEvent) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(dst, e.time-last.time), e.watermark-last.watermark)
	last.time, last.watermark = e.time, e.watermark
	return wire.AppendBytes(wire.AppendBytes(e.place.AppendAfter(dst, &last.place), e.key), e.values)
}

// readNext moves to the next event of a segment. Start from the zero keyedEvent.
func (e *keyedEvent) readNext(r *wire.Reader) {
	e.time += r.Int()
	e.watermark += r.Int()
	e.place.ReadNext(r)
	e.key, e.values = r.Bytes(), r.Bytes()
}

func (p *Plan) joinJudged(_ context.Context, grouped [][]judgeResult) error {
	results := slices.Concat(grouped...)
	for _, arrivals := range p.Scan.Ranges { // in order, which a key's sessions depend on
		result, eager := arrivals.Eager.(judgeResult)
		if !eager {
			result, results = results[0], results[1:]
		}
		p.Trace.Add(result.Trace)
		p.Verdicts.Add(result.Verdicts)
		p.Delays.add(result.Delays)
		p.Shuffled, p.SideOutputs = append(p.Shuffled, result.Shuffled...), append(p.SideOutputs, result.SideOutputs...)
	}
	p.Scan.Ranges = nil
	return nil
}
