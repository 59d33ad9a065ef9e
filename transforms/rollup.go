package transforms

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// RollUp merges the windows of an [Aggregate], or of another RollUp, into longer ones with the same keys. Give it the
// same CombineFn, or one with the same accumulator. It merges accumulators and not values, so a distinct count or a
// percentile is right too.
//
// A longer window closes with the last of its shorter ones. It counts the current revision of each, so an element that
// corrects a minute corrects its hour. Early panes follow those of the shorter windows.
//
// Results holds Pane[V], and States those of the longer windows. The other outputs are those of the shorter. What Rules.HealFor
// adds to a shorter window reaches the longer too. For the elements that are left in Late, give [Replay] their States, that same Late, and rules with the longer Windows.
func RollUp[T, A, V any](s beam.Scope, shorter Aggregated, windows eventtime.Windows, fn CombineFn[T, A, V]) (Aggregated, error) {
	from := shorter.origin
	if from == nil {
		return Aggregated{}, errors.New("transforms.RollUp: it takes what Aggregate or RollUp gave")
	}
	combine, err := configureCombine(fn)
	if err == nil && layoutOf[A](fn) != from.layout {
		err = fmt.Errorf("%T has another accumulator than the CombineFn of the shorter windows", fn)
	}
	if err := errors.Join(err, from.refusal, checkNesting(from.rules.Windows, windows)); err != nil {
		return Aggregated{}, fmt.Errorf("transforms.RollUp: %w", err)
	}
	s = s.Scope("tidemark.RollUp")
	adapt.Declare(s, adapt.Transform{Kind: "RollUp", Name: from.name, Settings: append(windowSettings(windows), combineSettings[A](fn, combine)...), Addable: true})
	program := aggregation[T, A, V]{Folding: folding{Combine: combine, OfStates: true}, Rules: windowing.Rules{Windows: windows, Corrections: from.rules.Corrections}}
	out, options := shorter, from.shards
	out.origin = &origin{name: from.name, rules: program.Rules, layout: from.layout}
	var reports beam.PCollection
	if options.Shards == 0 {
		program.Rules.AllowedLateness = eventtime.Unlimited
		reports = program.bounded(s, beam.ParDo(s, &stateRunsFn{Runs: blocks.RunWriter{Host: blocks.NewHost()}}, shorter.States))
	} else {
		from.giveStates()
		program.Folding.HealFor, out.origin.healFor = from.healFor, from.healFor
		// The input's watermark trails the shorter windows' by the time for corrections.
		options.Clock = shard.Clock{Tick: shard.ClockFor(program.Rules, longestTick).Tick, Lag: -options.Clock.Hold, Hold: options.Clock.Hold}
		options.Clock = options.Clock.CountingFrom(from.shards.Clock.Origin)
		if from.early {
			options.Early = time.Millisecond
		}
		out.origin.shards, out.origin.early = options, from.early
		if reports, err = program.stream(s, out.origin, beam.ParDo(s, stateEvents, from.reports)); err != nil {
			return Aggregated{}, fmt.Errorf("transforms.RollUp: %w", err)
		}
	}
	out.Results, out.States = beam.ParDo2(s, &panesFn[V]{Stream: options.Shards > 0}, reports)
	blocks.SetOrigin(out.Results, originOf(from.name, windows, fn, program.Folding))
	return out, nil
}

// RollUpPerKey is [RollUp] for what [AggregatePerKey] gave. Results holds KeyedPane[K, V].
func RollUpPerKey[K, T, A, V any](s beam.Scope, shorter Aggregated, windows eventtime.Windows, fn CombineFn[T, A, V]) (Aggregated, error) {
	if err := checkKeyed[K, V](shorter.Late); err != nil {
		return Aggregated{}, fmt.Errorf("transforms.RollUpPerKey: %w", err)
	}
	out, err := RollUp(s, shorter, windows, fn)
	if err == nil {
		out.Results = withKeys[K, V](s, out.Results)
	}
	return out, err
}

// An origin is what RollUp needs to know of the transform before it.
type origin struct {
	name   string
	rules  windowing.Rules
	layout uint64
	// refusal is nil unless it can't be rolled up.
	refusal error
	healFor time.Duration

	// The rest is zero for bounded input. The reports are those of the shards, before a checkpoint holds them.
	shards     shard.Options
	early      bool
	reports    beam.PCollection
	giveStates func()
}

func (r Rules[T]) refuseRollUp(stream bool) error {
	const instead = "; give the same input to a second Aggregate, with the longer windows"
	switch {
	case stream && r.WatermarkPerKey:
		return errors.New("on a stream, windows with Rules.WatermarkPerKey can't be rolled up" + instead)
	case stream && r.HealFor > 0 && isPane[T]():
		return errors.New("on a stream, windows of panes with Rules.HealFor can't be rolled up" + instead)
	}
	return nil
}

// checkNesting refuses longer windows that would cut through a shorter one, or count an element twice.
func checkNesting(shorter, longer eventtime.Windows) error {
	if err := longer.Validate(); err != nil {
		return err
	}
	switch {
	case shorter.Kind() == eventtime.KindSession || longer.Kind() == eventtime.KindSession:
		return errors.New("sessions have no fixed bounds to roll up by; give their Results to Aggregate, which counts the current ones")
	case shorter.PerEvent() > 1:
		return fmt.Errorf("an element is in several windows of %v, and would be counted in each; roll up tumbling windows", shorter)
	}
	// So many windows from now on cover the changes of a calendar's clocks.
	first := longer.Of(time.Now().UnixMilli()).From
	for n := first; n < first+400; n++ {
		for _, bound := range []int64{longer.At(n).Start, longer.At(n).End} {
			if within := shorter.Of(bound); !within.Empty() && shorter.At(within.From).Start != bound {
				return fmt.Errorf("the windows of %v don't fit into those of %v: %v would be cut at %s", shorter, longer, shorter.At(within.From), timetext.FormatTime(bound))
			}
		}
	}
	return nil
}

// stateEvent makes an event of one revision of a shorter window.
func stateEvent(key []byte, state windowing.Pane[[]byte]) *blocks.Event {
	pane := heldPane{Row: strconv.FormatInt(state.Window.Start, 10), Revision: state.Revision, Retracted: state.Retracted, Value: state.Value, IsState: true}
	return &blocks.Event{Order: blocks.Order{Arrival: eventtime.EndOfTime, Time: state.Window.Last()}, Key: key, Body: pane.append(nil)}
}

// stateEvents turns a shard's report into a block for the same shard of the longer windows. An event with no body
// stands for a window that a late element has missed.
func stateEvents(shard int64, report []byte, emit func(int64, []byte)) error {
	if len(report) == 0 {
		return nil
	}
	var block blocks.Writer
	err := blocks.EachResult(report, func(r *blocks.Result) error {
		switch r.Timing {
		case blocks.ForRollUp:
			block.Add(stateEvent(r.Key, r.Pane))
		case blocks.Healing:
			block.Add(&blocks.Event{Order: blocks.Order{Time: r.Window.Last()}, Key: r.Key, Body: r.Value, Combined: true, Last: r.Window.Last()})
		case blocks.MissedInRollUp:
			block.Add(&blocks.Event{Order: blocks.Order{Time: r.Window.Last()}, Key: r.Key})
		}
		return nil
	})
	if block.Len() > 0 {
		emit(shard, block.Take())
	}
	return cause.Mark(err)
}

// stateRunsFn makes runs of the states of bounded input, which has one for each window.
type stateRunsFn struct{ Runs blocks.RunWriter }

func (f *stateRunsFn) ProcessElement(ctx context.Context, state State, emit func([]byte)) error {
	pane := windowing.Pane[[]byte]{Window: state.Window, Revision: state.Revision, Value: state.Accumulator}
	return f.Runs.Add(ctx, stateEvent([]byte(state.Key), pane), emit)
}

func (f *stateRunsFn) FinishBundle(ctx context.Context, emit func([]byte)) error {
	return f.Runs.Flush(ctx, emit)
}

// stream runs the program in shards, and gives its reports once they are stable. It fills in the origin's.
func (p aggregation[T, A, V]) stream(s beam.Scope, own *origin, events beam.PCollection) (beam.PCollection, error) {
	config, err := coders.Configure(p)
	if err != nil {
		return beam.PCollection{}, err
	}
	own.giveStates = func() {
		p.Folding.GivesStates = true
		config, _ = coders.Configure(p) // It has worked once.
	}
	s = s.Scope("Judge")
	own.shards.Marks = true
	if p.Rules.Fill > 0 {
		events = blocks.ShareGreatest(s, own.shards.Shards, events)
	}
	own.reports = shard.RunConfigured(s, &config, own.shards, events)
	reports := beam.DropKey(s, shard.Stable(s, own.reports))
	blocks.RemoveObsolete(s, reports)
	return reports, nil
}
