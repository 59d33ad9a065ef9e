package transforms

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/heal"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// heals reports whether Rules.HealFor reaches a late element, which has missed this window first.
func (c *combiner[T, A, V]) heals(e *blocks.Event, missed eventtime.Window, rules *windowing.Rules) bool {
	if !heal.InTime(*rules, c.HealFor, missed, e.Watermark) {
		return false
	}
	var element T
	pair, isJoined := any(&element).(joined)
	if !isJoined {
		return true
	}
	element, err := c.elements.Decode(e.Body)
	return !c.failed(err) && !pair.lacksMatch()
}

// stateOfLate gives that of a window which holds only this element.
func (c *combiner[T, A, V]) stateOfLate(e *blocks.Event) []byte {
	return c.appendState(nil, c.add(c.New(), e.Body))
}

func (c *combiner[T, A, V]) openHealing(state []byte) contents[A] {
	return c.open(State{Revision: 1, Accumulator: state})
}

func (c *combiner[T, A, V]) merged(states [][]byte) contents[A] {
	if len(states) == 0 {
		return c.New()
	}
	all := c.openHealing(states[0])
	for _, state := range states[1:] {
		all = c.Merge(all, c.openHealing(state))
	}
	return all
}

// MergeStates is for a heal.Healer, as GiveHealed is.
func (c *combiner[T, A, V]) MergeStates(states [][]byte) []byte {
	return c.appendState(nil, c.merged(states))
}

// GiveHealed tells a RollUp of only what is new. The longer window may have died, and can then take nothing back.
func (c *combiner[T, A, V]) GiveHealed(key string, pane windowing.Pane[heal.Pieces]) []byte {
	late := c.merged(pane.Value.Late)
	if c.GivesStates && !c.isPartial(pane.Window) {
		c.results.Add(key, windowing.Pane[[]byte]{Window: pane.Window, Timing: blocks.Healing, Value: c.appendState(nil, late)})
	}
	all := c.Merge(c.merged(pane.Value.Stored), late)
	if c.Discards {
		all.extras().Unreported = late.Box
	}
	c.Pane(key, windowing.Pane[contents[A]]{Window: pane.Window, Timing: pane.Timing, Revision: pane.Revision, Retracted: pane.Retracted, Value: all})
	if pane.Retracted {
		return nil
	}
	c.Dead(key, windowing.State[contents[A]]{Window: pane.Window, Revision: pane.Revision, Value: all})
	return slices.Clone(c.scratch)
}

// recordBounded takes the verdict on an element of bounded input. One that heals goes into the results, for [healBounded].
func (c *combiner[T, A, V]) recordBounded(verdicts *blocks.Verdicts, e *blocks.Event, verdict windowing.Verdict, judge *windowing.Judge, rules *windowing.Rules) {
	var missed []eventtime.Window
	if verdict.Outcome == windowing.Late && c.HealFor > 0 {
		missed = judge.Missed(e.Time, verdict)
	}
	if missed == nil || !c.heals(e, missed[0], rules) {
		verdicts.Record(e, verdict, judge, rules)
		return
	}
	verdicts.Count(e, windowing.Late, rules)
	verdicts.SetHealed(verdict.LateBy)
	state := c.stateOfLate(e)
	for _, window := range missed {
		c.results.Add(string(e.Key), windowing.Pane[[]byte]{Window: window, Timing: blocks.Healing, Value: state})
	}
}

// healBounded brings the states of bounded input together with its late elements, and adds the reports of what changes.
func healBounded(s beam.Scope, program coders.Config, reports beam.PCollection) beam.PCollection {
	s = s.Scope("Heal")
	routed, reports := beam.ParDo2(s, &routeHealingFn{Host: blocks.NewHost()}, reports)
	return beam.Flatten(s, reports, beam.ParDo(s, &healBucketFn{Program: program, Host: blocks.NewHost()}, beam.GroupByKey(s, routed)))
}

// routeHealingFn passes the reports on too, since one that is parked can be read only once.
type routeHealingFn struct{ Host blocks.Host }

func (f *routeHealingFn) ProcessElement(ctx context.Context, report []byte, send blocks.Send, pass func([]byte)) error {
	if !blocks.HasResults(report) {
		pass(report)
		return nil
	}
	var (
		buckets [blocks.Buckets]blocks.Results
		passed  blocks.Results
	)
	err := blocks.EachResult(report, func(r *blocks.Result) error {
		key := string(r.Key)
		if r.Timing == "" || r.Timing == blocks.Healing {
			buckets[core.ShardOf(key, blocks.Buckets)].Add(key, r.Pane)
		}
		if r.Timing != blocks.Healing {
			passed.Add(key, r.Pane)
		}
		return nil
	})
	err = cmp.Or(err, f.Host.EmitReport(ctx, passed.Take(), pass))
	for bucket := 0; bucket < len(buckets) && err == nil; bucket++ {
		err = f.Host.EmitReport(ctx, buckets[bucket].Take(), func(part []byte) { send(int64(bucket), part) })
	}
	return cause.Mark(err)
}

// A healingProgram is an aggregation, of any types.
type healingProgram interface {
	newHealing(ctx context.Context) (healingCombiner, windowing.Rules, error)
}

type healingCombiner interface {
	heal.Accumulators
	takeResults() ([]byte, error)
	teardown(ctx context.Context) error
}

func (p aggregation[T, A, V]) newHealing(ctx context.Context) (healingCombiner, windowing.Rules, error) {
	c, err := newCombiner[T, A, V](ctx, p.Folding, false)
	return c, p.Rules, err
}

func (c *combiner[T, A, V]) takeResults() ([]byte, error) { return c.results.Take(), c.fault() }

// allDead is the windows of bounded input, once that has ended.
type allDead struct{}

func (allDead) Closing(string) int64                         { return 2 * eventtime.EndOfTime }
func (allDead) FirstSession(string) (eventtime.Window, bool) { return eventtime.Window{}, false }

type healBucketFn struct {
	Program coders.Config
	Host    blocks.Host

	combiner healingCombiner
	rules    windowing.Rules
}

func (f *healBucketFn) Setup(ctx context.Context) error {
	program, err := coders.Build[healingProgram](f.Program)
	if err == nil {
		f.combiner, f.rules, err = program.newHealing(ctx)
	}
	f.rules.Fill = 0 // Late elements have filled their windows already.
	return cause.Mark(err)
}

func (f *healBucketFn) ProcessElement(ctx context.Context, _ int64, reports func(*[]byte) bool, emit func([]byte)) (err error) {
	healer := heal.New(f.rules, eventtime.Unlimited, f.combiner, allDead{})
	for report := []byte(nil); err == nil && reports(&report); {
		err = blocks.EachResult(report, func(r *blocks.Result) error {
			if r.Timing == blocks.Healing {
				healer.Add(string(r.Key), r.Window.Start, []eventtime.Window{r.Window}, slices.Clone(r.Value))
			} else {
				healer.Dead(string(r.Key), heal.State{Window: r.Window, Revision: r.Revision, Value: r.Value})
			}
			return nil
		})
	}
	err = cmp.Or(err, healer.Finish(ctx, eventtime.EndOfTime, false))
	report, fault := f.combiner.takeResults()
	if err = cmp.Or(err, fault); err != nil {
		return cause.Mark(err)
	}
	return cause.Mark(f.Host.EmitReport(ctx, report, emit))
}

func (f *healBucketFn) Teardown(ctx context.Context) error {
	if f.combiner == nil {
		return nil
	}
	return f.combiner.teardown(ctx)
}
