package transforms

import (
	"bytes"
	"cmp"
	"context"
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
	if err := errors.Join(err, combineErr, rules.checkVersions(input.IsValid() && !blocks.IsBounded(input))); err != nil {
		return out, err
	}
	adapt.Declare(s, adapt.Transform{Kind: "Aggregate", Name: rules.Name, Settings: append(p.settings(rules, true), combineSettings[A](fn, combine)...), Addable: true})
	p.shards.Early, p.shards.Clock.Hold = p.trigger.EarlyEvery(), p.rules.Corrections.Milliseconds()
	how := folding{Combine: combine, Discards: p.trigger.Discards(), OfVersions: p.stream && p.reader.amends()}
	program := aggregation[T, A, V]{how, p.rules, p.trigger.EarlyCount(), p.trigger.EarlyEvery()}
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
	own := &origin{name: rules.Name, rules: p.rules, layout: layoutOf[A](fn), shards: p.shards, early: program.early()}
	var reports beam.PCollection
	if !p.stream {
		reports = program.bounded(s, events)
	} else if reports, err = program.stream(s, own, events); err != nil {
		return out, err
	}
	aside := p.verdicts(s, reports)
	out = Aggregated{Late: aside.Late, Rejected: aside.Rejected, Duplicates: aside.Duplicates, Unwindowed: aside.Unwindowed, origin: own}
	out.Results, out.States = beam.ParDo2(s, &panesFn[V]{Stream: p.stream, Delta: program.Folding.Discards}, reports)
	return out, nil
}

// An aggregation is the program of Aggregate and RollUp.
type aggregation[T, A, V any] struct {
	Folding    folding
	Rules      eventtime.Rules
	EarlyAfter int
	EarlyEvery time.Duration
}

// An aggregator runs the windows operator in one shard of a stream.
type aggregator[T, A, V any] struct {
	*core.Windows[contents[A]]
	*combiner[T, A, V]
	feed     *core.Feed[blocks.Event]
	rules    eventtime.Rules
	verdicts blocks.Verdicts
	// reports have come with the step's events, and are to be passed on.
	reports [][]byte

	shard      int
	watermark  int64
	awaited    map[keyedWindow]bool
	awaitedDue int64
}

var errOtherProgram = errors.New("the job's state holds another accumulator than its CombineFn has now; resume it with the program that it was started with, or start afresh")

func (p aggregation[T, A, V]) NewMachine(shard int) (core.Machine, error) {
	c, err := newCombiner[T, A, V](context.Background(), p.Folding, true)
	a := &aggregator[T, A, V]{
		combiner: c, rules: p.Rules, shard: shard, watermark: eventtime.BeginningOfTime, awaited: map[keyedWindow]bool{}, awaitedDue: eventtime.EndOfTime,
	}
	count := func(into contents[A], row int32) contents[A] { return c.count(into, &a.feed.Payload[row]) }
	a.Windows = core.NewWindows(core.WindowsSpec[contents[A]]{
		Rules: p.Rules, Policy: core.Policy{EarlyAfter: p.EarlyAfter}, Accumulators: c, Fold: core.RowFold[contents[A]](count), Sink: a, Judged: a.judged,
	})
	a.feed = core.NewFeed[blocks.Event](a.Take)
	return a, err
}

func (a *aggregator[T, A, V]) Apply(step core.Step, emit core.Emit) error {
	err := core.RunStep(a, step.Marks(), func() error {
		a.watermark = step.Watermark
		a.verdicts.SetDeadBefore(max(eventtime.BeginningOfTime, step.Watermark-a.rules.Corrections.Milliseconds()))
		return cmp.Or(blocks.OfStep(step, a.receive), a.feed.Flush())
	})
	return errors.Join(err, a.report(emit))
}

func (a *aggregator[T, A, V]) receive(e *blocks.Event) {
	switch {
	case e.Report:
		a.reports = append(a.reports, e.Body)
	case a.OfStates && len(e.Body) == 0:
		a.failed(a.feed.Flush()) // A sink has a state before what missed it.
		for span := a.rules.Windows.Of(e.Time); !span.Empty(); span.From++ {
			a.missed(e.Key, a.rules.Windows.At(span.From))
		}
	case e.Counts():
		a.feed.Add(e.Key, e.Time, e.Watermark, *e)
	default:
		a.verdicts.SetAside(e)
	}
}

func (a *aggregator[T, A, V]) judged(row int32, verdict eventtime.Verdict) {
	e := &a.feed.Payload[row]
	itemized := !a.OfStates && !a.OfVersions && !e.Combined
	if verdict.Outcome == eventtime.Late && a.sessions() {
		a.verdicts.SetSessionAlive(a.sessionAlive(string(e.Key), a.Missed(e.Time, verdict)[0]))
	}
	if itemized {
		a.verdicts.Record(e, verdict, a.Judge, &a.rules)
	}
	if verdict.Outcome != eventtime.Late {
		return
	}
	if !itemized {
		a.failed(errors.New("the runner has let its watermark overtake elements that were on time"))
	}
	for _, window := range a.Missed(e.Time, verdict) {
		a.missed(e.Key, window)
	}
}

func (a *aggregator[T, A, V]) missed(key []byte, window eventtime.Window) {
	a.await(key, window)
	if a.GivesStates {
		a.results.Add(string(key), eventtime.Pane[[]byte]{Window: window, Timing: blocks.MissedInRollUp})
	}
}

func (a *aggregator[T, A, V]) report(emit core.Emit) error {
	a.reportEmpty()
	reports := append(a.reports, a.results.Take(), a.verdicts.Take()) //nolint:gocritic // It takes them over.
	a.reports = nil
	for _, report := range reports { // A sink has a state before what missed it.
		if report != nil && a.fault() == nil {
			emit(a.shard, report)
		}
	}
	return a.fault()
}

// Close is called when a worker lets go of the shard.
func (a *aggregator[T, A, V]) Close() error { return a.teardown(context.Background()) }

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
		case blocks.ForRollUp, blocks.MissedInRollUp:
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
