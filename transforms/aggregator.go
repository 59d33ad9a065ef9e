package transforms

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/heal"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// An aggregator runs the windows operator in one shard of a stream.
type aggregator[T, A, V any] struct {
	*core.Windows[contents[A]]
	*combiner[T, A, V]
	feed     *core.Feed[blocks.Event]
	rules    windowing.Rules
	perKey   bool
	verdicts blocks.Verdicts
	// reports have come with the step's events, and are to be passed on.
	reports [][]byte

	shard     int
	watermark int64
	awaited   awaited
	// healer is nil unless this build of the job, or an earlier one, heals.
	healer *heal.Healer
	place  heal.Place
	// lastDead is the latest end of a window that has died, and greatest the greatest time of an element with an id.
	lastDead, greatest int64
	// first is the watermark that its first element called for, or eventtime.EndOfTime.
	first int64
}

func (p aggregation[T, A, V]) NewMachine(shard int) (core.Machine, error) {
	c, err := newCombiner[T, A, V](context.Background(), p.Folding, true)
	a := &aggregator[T, A, V]{
		combiner: c, rules: p.Rules, perKey: p.PerKey, shard: shard,
		watermark: eventtime.BeginningOfTime, lastDead: eventtime.BeginningOfTime, greatest: eventtime.BeginningOfTime, first: eventtime.EndOfTime,
	}
	count := func(into contents[A], row int32) contents[A] { return c.count(into, &a.feed.Payload[row]) }
	a.Windows = core.NewWindows(core.WindowsSpec[contents[A]]{
		Rules: p.Rules, Policy: p.policy(core.ByStep), Accumulators: c, Fold: core.RowFold[contents[A]](count), Sink: a, Judged: a.judged,
	})
	a.awaited = newAwaited(p.Rules, a.Windows, p.PerKey)
	a.feed = core.NewFeed[blocks.Event](a.Take)
	a.feed.Unchecked, a.feed.Arrival = make([]bool, core.FeedRows), make([]int64, core.FeedRows)
	if p.Folding.HealFor > 0 {
		a.healer = heal.New(p.Rules, p.Folding.HealFor, c, a.Windows)
	}
	return a, err
}

func (a *aggregator[T, A, V]) Apply(step core.Step, emit core.Emit) error {
	marks := step.Marks()
	if a.perKey && marks.Watermark < a.first { // It is on its way from the beginning of time, and no key has been idle for that long.
		marks.Watermark = eventtime.BeginningOfTime
	}
	err := core.RunStep(a, marks, func() error {
		a.watermark = step.Watermark
		return cmp.Or(blocks.OfStep(step, a.receive), a.feed.Flush())
	})
	if a.healer != nil && err == nil {
		err = a.healer.Finish(context.Background(), a.watermark, a.perKey)
	}
	if err != nil {
		return errors.Join(err, a.fault())
	}
	return a.report(emit)
}

func (a *aggregator[T, A, V]) receive(e *blocks.Event) {
	if e.Unchecked && a.healer != nil {
		e.Duplicate = a.healer.HasID(context.Background(), e.ID, e.Time)
	}
	switch {
	case e.IsGreatest():
		a.Reach(e.Time)
	case e.Report:
		a.reports = append(a.reports, e.Body)
	case a.OfStates && len(e.Body) == 0:
		a.failed(a.feed.Flush()) // A sink has a state before what missed it.
		for span := a.rules.Windows.Of(e.Time); !span.Empty(); span.From++ {
			a.missed(e.Key, a.rules.Windows.At(span.From))
		}
	case e.Counts():
		if a.first == eventtime.EndOfTime {
			a.first = max(e.Watermark, a.rules.Watermark(e.Time))
		}
		row := a.feed.Add(e.Key, e.Time, e.Watermark, *e)
		a.feed.Unchecked[row], a.feed.Arrival[row] = e.Unchecked, e.Arrival
	default:
		a.verdicts.SetAside(e)
	}
}

var errOvertaken = errors.New("the runner has let its watermark overtake elements that were on time")

func (a *aggregator[T, A, V]) judged(row int32, verdict windowing.Verdict) {
	e := &a.feed.Payload[row]
	e.Watermark, a.greatest = a.feed.Watermark[row], max(a.greatest, e.Time)
	if a.healer != nil && e.ID != (wire.Hash{}) && verdict.Outcome != windowing.Unwindowed {
		a.healer.KeepID(e.ID, e.Time)
	}
	isElement := !a.OfStates && !a.OfVersions && !e.Combined
	switch {
	case isElement && verdict.Outcome == windowing.Late:
		a.late(e, verdict)
	case isElement:
		a.verdicts.Record(e, verdict, a.Judge, &a.rules)
	case verdict.Outcome != windowing.Late:
	case a.OfStates && e.Combined && a.healer != nil:
		a.healer.Add(string(e.Key), e.Time, a.Missed(e.Time, verdict), slices.Clone(e.Body))
	default:
		a.failed(errOvertaken)
	}
}

// late heals the windows that an element has missed, or else sets it aside.
func (a *aggregator[T, A, V]) late(e *blocks.Event, verdict windowing.Verdict) {
	key, missed := string(e.Key), a.Missed(e.Time, verdict)
	a.verdicts.Count(e, windowing.Late, &a.rules)
	if a.heals(e, missed[0], &a.rules) && a.healer.Has(missed[0]) && (!e.Unchecked || e.Time >= a.healer.IDsFrom) {
		a.verdicts.SetHealed(verdict.LateBy)
		a.healer.Add(key, e.Time, missed, a.stateOfLate(e))
		return
	}
	switch {
	case a.isPartial(missed[0]):
		a.verdicts.SetUnhealable(lateForPartial)
	case e.Unchecked && a.perKey:
		a.verdicts.SetUnhealable(lateUnchecked)
	}
	a.verdicts.SetDeadBefore(max(eventtime.BeginningOfTime, a.Closing(key)-a.rules.Corrections.Milliseconds()))
	a.verdicts.SetSessionAlive(a.awaited.sessionAlive(key, missed[0]))
	a.verdicts.SetLate(e, verdict.LateBy, missed...)
	for _, window := range missed {
		a.missed(e.Key, window)
	}
}

const (
	lateUnchecked  = "it is further behind the stream than Rules.Horizon, so it may be a copy of one whose id has been forgotten"
	lateForPartial = "its window began before the transform was added to the job, and gives no result"
)

func (a *aggregator[T, A, V]) MissedUntil(t int64) {
	if a.rules.Windows.Kind() == eventtime.KindSession {
		t += a.rules.Windows.Size().Milliseconds()
	}
	a.firstWhole = new(t + 1)
}

func (a *aggregator[T, A, V]) missed(key []byte, window eventtime.Window) {
	a.awaited.add(string(key), window)
	if a.GivesStates {
		a.results.Add(string(key), windowing.Pane[[]byte]{Window: window, Timing: blocks.MissedInRollUp})
	}
}

func (a *aggregator[T, A, V]) Dead(key string, state windowing.State[contents[A]]) {
	a.awaited.remove(key, state.Window)
	a.combiner.Dead(key, state)
	a.lastDead = max(a.lastDead, state.Window.End)
	if a.healer != nil && a.fault() == nil {
		a.healer.Dead(key, heal.State{Window: state.Window, Revision: state.Revision, Value: a.scratch})
	}
}

func (a *aggregator[T, A, V]) report(emit core.Emit) error {
	a.awaited.giveEmpty(a.watermark, &a.results)
	reports := append(a.reports, a.results.Take(), a.verdicts.Take()) //nolint:gocritic // It takes them over.
	a.reports = nil
	for _, report := range reports { // A sink has a state before what missed it.
		if report != nil && a.fault() == nil {
			emit(a.shard, report)
		}
	}
	return a.fault()
}

func (a *aggregator[T, A, V]) Due() int64 {
	due := min(a.Windows.Due(), a.awaited.due)
	if a.healer != nil {
		due = min(due, a.healer.Due())
	}
	return due
}

func (a *aggregator[T, A, V]) KeepIn(place heal.Place) {
	a.place = place
	if a.healer != nil {
		a.healer.KeepIn(place)
	}
}

func (a *aggregator[T, A, V]) Settle(emit core.Emit) error {
	if a.healer == nil {
		return nil
	}
	obsolete, err := a.healer.Settle(context.Background(), a.watermark)
	if len(obsolete) > 0 {
		emit(a.shard, blocks.ObsoleteFiles(obsolete))
	}
	return err
}

// A shardSnapshot is stored by the names of its fields.
type shardSnapshot struct {
	Layout                    uint64
	Windows                   []byte
	Awaited                   []keyedWindow
	LastDead, Greatest, First int64
	// Healer is empty unless it has one.
	Healer  []byte
	HealFor time.Duration
}

func (a *aggregator[T, A, V]) Snapshot() []byte {
	snapshot := shardSnapshot{
		Layout: a.layout, Windows: a.Windows.Snapshot(), Awaited: slices.Collect(maps.Keys(a.awaited.windows)),
		LastDead: a.lastDead, Greatest: a.greatest, First: a.first, HealFor: a.HealFor,
	}
	if a.healer != nil {
		snapshot.Healer = a.healer.Snapshot()
	}
	return wire.Encode(snapshot)
}

var errOtherProgram = errors.New("the job's state holds another accumulator than its CombineFn has now; resume it with the program that it was started with, or start afresh")

func (a *aggregator[T, A, V]) Restore(snapshot []byte) error {
	stored, err := wire.Decode[shardSnapshot](snapshot)
	if err != nil || stored.Layout != a.layout {
		return errOtherProgram
	}
	a.lastDead, a.greatest, a.first = stored.LastDead, stored.Greatest, stored.First
	a.awaited.restore(stored.Awaited)
	return cmp.Or(a.Windows.Restore(stored.Windows), a.restoreHealer(stored))
}

// restoreHealer follows a change of Rules.HealFor. What died while the job didn't heal can't be healed.
func (a *aggregator[T, A, V]) restoreHealer(stored shardSnapshot) (err error) {
	switch {
	case stored.Healer != nil:
		a.healer = heal.New(a.rules, a.HealFor, a.combiner, a.Windows)
		a.healer.KeepIn(a.place)
		err = a.healer.Restore(stored.Healer)
	case a.healer != nil:
		a.healer.Expired = a.lastDead
	default:
		return nil
	}
	if stored.HealFor == 0 {
		a.healer.IDsFrom = a.greatest + 1
	}
	return err
}

// Close is called when a worker lets go of the shard.
func (a *aggregator[T, A, V]) Close() error {
	if a.healer != nil {
		a.healer.Close()
	}
	return a.teardown(context.Background())
}
