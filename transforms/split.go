package transforms

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/windowing"
	"github.com/tidemark-stream/tidemark/triggers"
)

// Split is what [SplitLate] gives.
type Split struct {
	// Timely holds T, stamped with its event time and in Beam's own windows. No grouping downstream drops any of it.
	Timely beam.PCollection
	// Late holds Late[T] and Rejected holds Rejected[T], both in the global window.
	Late, Rejected beam.PCollection
	// Duplicates holds the T whose id had come before, and Unwindowed those that fell between sliding windows.
	Duplicates, Unwindowed beam.PCollection
}

// SplitLate sets aside the elements of a PCollection<T> that are late, and windows the rest for any of Beam's
// combiners. An element that missed only some of its sliding windows is in Late, and in Timely for the others.
//
// The input may also be a PCollection<KV<K, T>>, with any key that Beam can encode. Every output then has those keys.
//
// On a stream, Timely has the trigger, allowed lateness and accumulation of Rules.Trigger. Bounded input gives one
// pane for each window, with the corrections in it.
//
// SplitLate refuses what Beam's windows or the runner would get wrong, such as calendar days and offsets.
// [Aggregate] has none of these limits. With sessions, group Timely by the same key as Rules.Key.
func SplitLate[T any](s beam.Scope, input beam.PCollection, rules Rules[T]) (Split, error) {
	split, err := splitLate(s.Scope("tidemark.SplitLate"), input, rules)
	if err != nil {
		return Split{}, fmt.Errorf("transforms.SplitLate: %w", err)
	}
	return split, nil
}

func splitLate[T any](s beam.Scope, input beam.PCollection, rules Rules[T]) (split Split, err error) {
	p, err := rules.plan(s, input)
	if err := errors.Join(err, rules.refuseVersions(), rules.refuseAggregation()); err != nil {
		return split, err
	}
	windows, err := beamWindows(rules.Windows)
	if err := errors.Join(err, p.checkTrigger()); err != nil {
		return split, err
	}
	adapt.Declare(s, adapt.Transform{Kind: "SplitLate", Name: rules.Name, Settings: p.settings(rules, false)})
	sessions := rules.Windows.Kind() == eventtime.KindSession
	if !sessions {
		p.reader.Earliest = 0
	}
	reports, err := p.events(s, input, blocks.ByID)
	if err != nil {
		return split, err
	}
	var options []beam.WindowIntoOption
	if program := (splitting{Rules: p.rules}); !p.stream {
		reports = program.bounded(s, reports)
	} else if reports, err = program.stream(s, p.shards, reports); err != nil {
		return split, err
	} else {
		options = p.trigger.Options()
	}
	split = p.verdicts(s, reports)
	split.Timely = p.inLiveWindows(s, beam.WindowInto(s, windows, split.Timely, options...))
	return split, nil
}

func beamWindows(w eventtime.Windows) (*window.Fn, error) {
	switch {
	case w.Offset() != 0:
		return nil, errors.New("windows with an offset are not among Beam Go's own; use transforms.Aggregate")
	case w.Zone() != nil:
		return nil, fmt.Errorf("calendar windows such as %v are not among Beam Go's own; use transforms.Aggregate", w)
	case w.Kind() == eventtime.KindTumbling:
		return window.NewFixedWindows(w.Size()), nil
	case w.Kind() == eventtime.KindSession:
		return window.NewSessions(w.Size()), nil
	}
	return window.NewSlidingWindows(w.Slide(), w.Size()), nil
}

func (p plan[T]) checkTrigger() error {
	check := p.trigger.Check
	switch {
	case !p.stream:
		check = p.trigger.CheckBounded
	case p.rules.Windows.Kind() == eventtime.KindSession && p.rules.LateRule != eventtime.LateByEvent:
		return errors.New("a runner drops an old element even if it belongs to an open session; " +
			"set LateRule to eventtime.LateByEvent, or use transforms.Aggregate")
	}
	return p.refuse(func(runner triggers.Runner) error { return check(runner, p.rules.Windows) })
}

// splitting judges events without counting them. On a stream it remembers nothing from block to block: only
// sessions would need that, and there they are judged by the event rule.
type splitting struct{ Rules windowing.Rules }

func (p splitting) stream(s beam.Scope, options shard.Options, events beam.PCollection) (beam.PCollection, error) {
	s, options.Marks = s.Scope("Judge"), true
	reports, err := shard.Run(s, p, options, events)
	if err != nil {
		return beam.PCollection{}, err
	}
	return beam.DropKey(s, shard.Stable(s, reports)), nil
}

func (p splitting) NewMachine(shard int) (core.Machine, error) { return splittingShard{p, shard}, nil }

type splittingShard struct {
	splitting
	shard int
}

func (p splittingShard) Apply(step core.Step, emit core.Emit) error {
	judge := p.start()
	err := blocks.OfStep(step, judge.take)
	if report := judge.verdicts.Take(); report != nil {
		emit(p.shard, report)
	}
	return err
}

type splitter struct {
	rules    windowing.Rules
	judge    *windowing.Judge
	verdicts blocks.Verdicts
	// sessions is nil for other windows, whose verdicts depend on no earlier event.
	sessions *core.Feed[*blocks.Event]
}

func (p splitting) start() *splitter {
	s := &splitter{rules: p.Rules, judge: windowing.NewJudge(p.Rules)}
	if p.sessions() {
		windows := core.NewWindows(core.WindowsSpec[nothing]{
			Rules: p.Rules, Policy: core.Policy{Closing: core.ByKey}, Accumulators: nothing{}, Fold: nothing{}, Sink: nothing{},
			Judged: func(row int32, verdict windowing.Verdict) { s.record(s.sessions.Payload[row], verdict) },
		})
		s.sessions = newOrderedFeed(windows.Take)
	}
	return s
}

func (p splitting) sessions() bool { return p.Rules.Windows.Kind() == eventtime.KindSession }

func (s *splitter) take(e *blocks.Event) {
	switch {
	case !e.Counts():
		s.verdicts.SetAside(e)
	case s.sessions == nil:
		s.record(e, s.judge.Verdict(e.Time, e.Watermark))
	default:
		feedOrdered(s.sessions, e, e.Time, e)
		_ = s.sessions.Flush() // The event is used again for the next. Windows have no fault of their own.
	}
}

func (s *splitter) record(e *blocks.Event, verdict windowing.Verdict) {
	s.verdicts.Record(e, verdict, s.judge, &s.rules)
	if verdict.Outcome < windowing.Late {
		s.verdicts.Pass(e, eventtime.BeginningOfTime)
	} else if !verdict.Open.Empty() || !verdict.Closed.Empty() {
		s.verdicts.Pass(e, s.rules.Windows.At(verdict.Missed.To-1).End)
	}
}

// nothing is the accumulator, combiner, fold and sink of windows that are asked only for verdicts.
type nothing struct{}

func (nothing) New() nothing                          { return nothing{} }
func (nothing) Merge(_, _ nothing) nothing            { return nothing{} }
func (nothing) Add([]nothing, []int32, []int32)       {}
func (nothing) Pane(string, windowing.Pane[nothing])  {}
func (nothing) Dead(string, windowing.State[nothing]) {}

// bounded judges stamped runs where they are. Only sessions need each key's events brought together.
func (p splitting) bounded(s beam.Scope, runs beam.PCollection) beam.PCollection {
	s = s.Scope("Judge")
	byKey, reports := beam.ParDo2(s, &splitRunFn{Program: p, Host: blocks.NewHost()}, runs)
	if p.sessions() {
		reports = beam.ParDo(s, &splitSessionsFn{p, blocks.NewHost()}, beam.GroupByKey(s, byKey))
	}
	return blocks.Rewind(s, reports)
}

type splitRunFn struct {
	Program splitting
	Host    blocks.Host
}

func (f *splitRunFn) ProcessElement(ctx context.Context, run []byte, send blocks.Send, report func([]byte)) (err error) {
	if !f.Program.sessions() {
		judge := f.Program.start()
		return cmp.Or(blocks.EachStamped(run, f.Program.Rules, judge.take), f.Host.EmitReport(ctx, judge.verdicts.Take(), report))
	}
	var router blocks.Router
	defer router.Flush(send)
	return blocks.EachStamped(run, f.Program.Rules, func(e *blocks.Event) { router.Add(blocks.ByKey.Of(e, "", blocks.Buckets), e, send) })
}

type splitSessionsFn struct {
	Program splitting
	Host    blocks.Host
}

func (f *splitSessionsFn) ProcessElement(ctx context.Context, _ int64, grouped func(*[]byte) bool, report func([]byte)) error {
	judge := f.Program.start()
	events, err := blocks.InArrivalOrder(grouped)
	for i := 0; i < len(events) && err == nil; i++ {
		judge.take(events[i])
		if judge.verdicts.Len() >= blocks.BlockSize || i == len(events)-1 {
			err = f.Host.EmitReport(ctx, judge.verdicts.Take(), report)
		}
	}
	return err
}

// inLiveWindows takes each timely element out of the windows that it missed.
func (p plan[T]) inLiveWindows(s beam.Scope, timely beam.PCollection) beam.PCollection {
	if p.plainTimely() {
		return timely
	} else if p.keyed() {
		return beam.ParDo(s, &livePairsFn[T]{p.keys}, timely, beam.TypeDefinition{Var: beam.XType, T: p.keys.Type.T})
	}
	return beam.ParDo(s, &liveWindowsFn[T]{}, timely)
}

type liveWindowsFn[T any] struct{}

func (*liveWindowsFn[T]) ProcessElement(w beam.Window, missedUntil int64, element T, emit func(T)) {
	if w.MaxTimestamp().Milliseconds() >= missedUntil {
		emit(element)
	}
}

type livePairsFn[T any] struct{ Keys coders.Keys }

func (f *livePairsFn[T]) ProcessElement(w beam.Window, label []byte, element T, emit func(beam.X, T)) error {
	missedUntil, length := binary.Varint(label)
	key, err := f.Keys.Parse(string(label[length:]))
	if err == nil && w.MaxTimestamp().Milliseconds() >= missedUntil {
		emit(key, element)
	}
	return err
}
