package transforms

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/typex"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Aggregated is what [Aggregate] gives. All of it is in the global window.
type Aggregated struct {
	// Results holds Pane[V].
	Results beam.PCollection
	// Late holds Late[T], and Rejected holds Rejected[T].
	Late, Rejected beam.PCollection
	// Duplicates holds the T whose id had come before, and Unwindowed those that fell between sliding windows.
	Duplicates, Unwindowed beam.PCollection
	// States holds a State for each window that has died. With Late, it is all that Replay needs.
	States beam.PCollection

	origin *origin
}

// Aggregate combines a PCollection<T> by key and window, and sets aside the elements that are late. For a
// PCollection<KV<K, T>>, use [AggregatePerKey].
//
// It doesn't use the runner's windows or triggers, so every kind of window and every policy works on every runner.
// A closed window that takes an element gives a higher revision, and a session that grows or joins another is
// retracted. The end of the input closes every window.
//
// Bounded input is combined before it is shuffled, unless there are early panes. Its corrections to a window other than
// a session are gathered into one pane.
//
// If the elements are themselves panes, only the current revision of each window counts, and a retracted one doesn't.
// [RollUp] is the shorter way to turn minutes into hours.
//
// With Rules.Version, only the greatest version of each id counts. A stream then keeps the elements of the windows that are
// alive, and combines them afresh for each pane. A window that loses its last element is retracted.
//
// With Rules.HealFor, a late element gives a higher revision of each window that it missed, with the timing "replay".
//
// On a stream, the watermark of the outputs trails by the time for corrections as well, so that a correction is not
// late downstream. A window's state is freed when it dies.
func Aggregate[T, A, V any](s beam.Scope, input beam.PCollection, rules Rules[T], fn CombineFn[T, A, V]) (Aggregated, error) {
	if input.IsValid() && typex.IsKV(input.Type()) {
		return Aggregated{}, fmt.Errorf("transforms.Aggregate: the input holds %v; use transforms.AggregatePerKey", input.Type())
	}
	out, err := buildAggregate(s.Scope("tidemark.Aggregate"), input, rules, fn)
	if err != nil {
		return Aggregated{}, fmt.Errorf("transforms.Aggregate: %w", err)
	}
	return out, nil
}

func buildAggregate[T, A, V any](s beam.Scope, input beam.PCollection, rules Rules[T], fn CombineFn[T, A, V]) (out Aggregated, err error) {
	p, err := rules.plan(s, input)
	combine, combineErr := configureCombine(fn)
	if rules.Trigger.Discards() && (isPane[T]() || rules.Windows.Kind() == eventtime.KindSliding) {
		err = errors.Join(err, errors.New("the trigger can't be Discarding with sliding windows, which share their accumulators, nor where the elements are panes, which replace each other"))
	}
	if err := errors.Join(err, combineErr, rules.checkVersions(input.IsValid() && !blocks.IsBounded(input)), rules.checkAggregation()); err != nil {
		return out, err
	}
	adapt.Declare(s, adapt.Transform{Kind: "Aggregate", Name: rules.Name, Settings: append(p.settings(rules, true), combineSettings[A](fn, combine)...), Addable: true})
	p.shards.Early, p.shards.Clock.Hold = p.trigger.EarlyEvery(), p.rules.Corrections.Milliseconds()
	how := folding{Combine: combine, Discards: p.trigger.Discards(), OfVersions: p.stream && p.reader.amends(), HealFor: rules.HealFor}
	program := aggregation[T, A, V]{how, p.rules, p.trigger.EarlyCount(), p.trigger.EarlyEvery(), rules.WatermarkPerKey, rules.KeyIdleAfter}
	p.perKey, p.shards.Files, p.shards.EveryTick = rules.WatermarkPerKey, rules.HealFor > 0, rules.KeyIdleAfter > 0
	if rules.Arrival != nil { // An element then moves its partition no further than its arrival.
		p.shards.Ahead = min(p.reader.Timing.MaxFuture, 24*time.Hour).Milliseconds()
	}
	// On a stream, only a source's own output is sure to reach the shards before the runner's watermark passes it.
	source := slices.IndexFunc(blocks.Sources(s), func(source blocks.Source) bool { return source.Output == input && source.Gathered.IsValid() })
	if rules.usesStamps() && rules.ID == nil && program.combinesTimely(p.stream) && (source >= 0 || !p.stream) {
		if source >= 0 {
			p.gathered = blocks.Sources(s)[source].Gathered
		}
		if p.timely, err = coders.Configure(program); err != nil {
			return out, err
		}
	}
	events, err := p.events(s, input, blocks.ByKey)
	if err != nil {
		return out, err
	}
	own := &origin{
		name: rules.Name, rules: p.rules, layout: layoutOf[A](fn), shards: p.shards, early: program.early(),
		healFor: rules.HealFor, refusal: rules.refuseRollUp(p.stream),
	}
	var reports beam.PCollection
	if !p.stream {
		reports = program.bounded(s, events)
	} else if reports, err = program.stream(s, own, events); err != nil {
		return out, err
	}
	aside := p.verdicts(s, reports)
	out = Aggregated{Late: aside.Late, Rejected: aside.Rejected, Duplicates: aside.Duplicates, Unwindowed: aside.Unwindowed, origin: own}
	out.Results, out.States = beam.ParDo2(s, &panesFn[V]{Stream: p.stream, Delta: program.Folding.Discards}, reports)
	blocks.SetOrigin(out.Results, originOf(rules.Name, rules.Windows, fn, how))
	return out, nil
}

// An aggregation is the program of Aggregate and RollUp.
type aggregation[T, A, V any] struct {
	Folding    folding
	Rules      windowing.Rules
	EarlyAfter int
	EarlyEvery time.Duration
	// PerKey and IdleAfter are the rules' WatermarkPerKey and KeyIdleAfter.
	PerKey    bool          `json:",omitempty"`
	IdleAfter time.Duration `json:",omitempty"`
}

// policy takes how windows are closed if the keys share a watermark.
func (p aggregation[T, A, V]) policy(shared core.Closing) core.Policy {
	policy := core.Policy{Closing: shared, EarlyAfter: p.EarlyAfter, EarlyEvery: p.EarlyEvery, LongestGap: core.LongestGap}
	if p.PerKey {
		policy.Closing, policy.GroupField, policy.IdleAfter = core.ByGroup, core.WholeKey, p.IdleAfter
	}
	return policy
}

// checkAggregation checks the rules that only Aggregate has.
func (r Rules[T]) checkAggregation() error {
	switch {
	case r.HealFor < 0 || r.KeyIdleAfter < 0:
		return fmt.Errorf("HealFor is %v and KeyIdleAfter is %v, but neither can be negative", r.HealFor, r.KeyIdleAfter)
	case r.KeyIdleAfter > 0 && !r.WatermarkPerKey:
		return errors.New("Rules.KeyIdleAfter needs Rules.WatermarkPerKey; for a quiet partition, set the source's IdleAfter")
	case r.WatermarkPerKey && r.Partition != nil:
		return errors.New("Rules.WatermarkPerKey and Rules.Partition both say which elements share a watermark; set one of them")
	case r.Version != nil && r.HealFor > 0:
		return errors.New("Rules.HealFor can't go with Rules.Version, since a dead window can't give up the version that it has; allow corrections for as long as your elements change")
	case r.Version != nil && (r.Fill > 0 || r.WatermarkPerKey):
		return errors.New("Rules.Version can't go with Rules.Fill or Rules.WatermarkPerKey")
	}
	return nil
}

// refuseAggregation is for a transform that judges elements and has no windows of its own.
func (r Rules[T]) refuseAggregation() error {
	if r.HealFor != 0 || r.Fill != 0 || r.WatermarkPerKey {
		return errors.New("only transforms.Aggregate has Rules.HealFor, Rules.Fill and Rules.WatermarkPerKey; use that, or leave them out")
	}
	return nil
}

// originOf tells sinks of a transform.
func originOf(name string, windows eventtime.Windows, fn any, how folding) blocks.Origin {
	origin := blocks.Origin{Name: name, Windows: textOf(windows), Discards: how.Discards}
	if measures, has := fn.(interface{ columns() []blocks.Measure }); has {
		origin.Measures = measures.columns()
	}
	return origin
}

// panesFn gives the panes and states of reports.
type panesFn[V any] struct {
	Stream, Delta bool
	values        coders.Codec[V]
}

func (f *panesFn[V]) Setup() { f.values = coders.For[V](f.Stream) }

func (f *panesFn[V]) ProcessElement(held beam.EventTime, report []byte, panes func(beam.EventTime, Pane[V]), states func(beam.EventTime, State)) error {
	var key string
	return cause.Mark(blocks.EachResult(report, func(r *blocks.Result) error {
		if key != string(r.Key) {
			key = string(r.Key)
		}
		at := notBehind(held, f.Stream, r.Window.Last())
		switch r.Timing {
		case blocks.ForRollUp, blocks.MissedInRollUp, blocks.Healing:
			return nil
		case "":
			states(at, State{Key: key, Window: r.Window, Revision: r.Revision, Accumulator: bytes.Clone(r.Value)})
			return nil
		}
		value, err := f.values.Decode(r.Value)
		if err == nil {
			panes(at, Pane[V]{Key: key, Window: r.Window, Timing: r.Timing, Revision: r.Revision, Retracted: r.Retracted, Value: value, Delta: f.Delta})
		}
		return err
	}))
}
