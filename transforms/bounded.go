package transforms

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// bounded aggregates stamped runs, and gives reports. It has three ways, from the one that shuffles least:
//
//   - Windows other than sessions are judged and combined where they are read, and only accumulators are shuffled.
//   - A session's verdicts depend on the key's earlier events. But an event that isn't behind the watermark is on time
//     whatever came before, so neighbours of that kind are combined first.
//   - Early panes, a fill and a key's own watermark depend on all a key's events, so there each event is shuffled.
func (p aggregation[T, A, V]) bounded(s beam.Scope, runs beam.PCollection) beam.PCollection {
	s = s.Scope("Judge")
	shuffled, reports := beam.ParDo2(s, &precombineFn[T, A, V]{Program: p, Host: blocks.NewHost()}, runs)
	closed := beam.ParDo(s, &closeFn[T, A, V]{Program: p, Host: blocks.NewHost()}, beam.GroupByKey(s, shuffled))
	reports = beam.Flatten(s, reports, closed)
	if p.Folding.HealFor > 0 {
		config, _ := coders.Configure(p) // Its CombineFn has been checked.
		reports = healBounded(s, config, reports)
	}
	return blocks.Rewind(s, reports)
}

func (p aggregation[T, A, V]) early() bool { return p.EarlyAfter > 0 || p.EarlyEvery > 0 }

func (p aggregation[T, A, V]) byPartials() bool {
	return !p.byEvents() && p.Rules.Windows.Kind() != eventtime.KindSession
}

func (p aggregation[T, A, V]) byEvents() bool { return p.early() || p.PerKey || p.Rules.Fill > 0 }

const (
	// mostPartials is how many accumulators a worker holds before it sends them on.
	mostPartials = 1 << 17
	// partialsFormat leads a block of packed partials, so that none looks parked.
	partialsFormat = 0
)

// precombineFn is the step before the shuffle.
type precombineFn[T, A, V any] struct {
	Program aggregation[T, A, V]
	Host    blocks.Host

	combiner *combiner[T, A, V]
	judge    *windowing.Judge
	verdicts blocks.Verdicts
	partials core.Combiner[contents[A]]
	feed     *core.Feed[blocks.Event]
	router   blocks.Router
	// greatest is the greatest time that it has routed in this bundle.
	greatest int64
	// fragments has the latest neighbours of each key in the run, numbered by keys.
	keys      keytable.Table
	fragments []fragment[A]
}

// A fragment is on-time events of one key that follow each other, and are sure to be in one session.
type fragment[A any] struct {
	blocks.Event
	value contents[A]
}

func (f *precombineFn[T, A, V]) Setup(ctx context.Context) (err error) {
	f.judge = windowing.NewJudge(f.Program.Rules)
	f.combiner, err = newCombiner[T, A, V](ctx, f.Program.Folding, false)
	return cause.Mark(err)
}

func (f *precombineFn[T, A, V]) Teardown(ctx context.Context) error { return f.combiner.teardown(ctx) }

func (f *precombineFn[T, A, V]) StartBundle(ctx context.Context, _ blocks.Send, _ func([]byte)) {
	f.combiner.use(ctx)
	f.greatest = eventtime.BeginningOfTime
	f.feed = core.NewFeed[blocks.Event](f.combine)
	f.partials.Reset(f.Program.Rules, f.combiner)
	f.partials.SkipsMissed = true // Every window's state is given.
	f.partials.Fold = core.RowFold[contents[A]](func(into contents[A], row int32) contents[A] {
		return f.combiner.count(into, &f.feed.Payload[row])
	})
}

func (f *precombineFn[T, A, V]) combine(events *core.Events) error {
	f.partials.Judge(events, false, func(row int32, verdict windowing.Verdict) {
		if e := &f.feed.Payload[row]; !e.Combined && !f.combiner.OfStates {
			f.combiner.recordBounded(&f.verdicts, e, verdict, f.judge, &f.Program.Rules)
		}
	})
	return f.combiner.fault()
}

func (f *precombineFn[T, A, V]) ProcessElement(ctx context.Context, run []byte, send blocks.Send, report func([]byte)) error {
	c, rules := f.combiner, &f.Program.Rules
	send = f.Host.Parking(ctx, send, &c.err)
	c.failed(blocks.EachStamped(run, *rules, func(e *blocks.Event) {
		switch {
		case e.Report:
			c.failed(f.Host.EmitReport(ctx, bytes.Clone(e.Body), report))
		case !e.Counts():
			f.verdicts.SetAside(e)
		case e.Combined || f.Program.byPartials():
			f.feed.Add(e.Key, e.Time, e.Watermark, *e)
		case f.Program.byEvents() || e.Own: // The run may not have a partition's events in order.
			f.greatest = max(f.greatest, e.Time)
			f.route(e, send)
		default:
			f.addToSession(e, send)
		}
	}))
	c.failed(f.feed.Flush())
	for i := range f.fragments {
		f.sendFragment(&f.fragments[i], send)
	}
	f.keys.Reset()
	f.fragments = f.fragments[:0]
	if f.partials.Table.Len() >= mostPartials {
		f.sendPartials(send)
	}
	return cause.Mark(cmp.Or(c.fault(), f.Host.EmitReport(ctx, f.verdicts.Take(), report), f.Host.EmitReport(ctx, c.results.Take(), report)))
}

func (f *precombineFn[T, A, V]) FinishBundle(ctx context.Context, send blocks.Send, _ func([]byte)) error {
	send = f.Host.Parking(ctx, send, &f.combiner.err)
	f.router.Flush(send)
	for bucket := int64(0); bucket < blocks.Buckets && f.Program.Rules.Fill > 0 && f.greatest > eventtime.BeginningOfTime; bucket++ {
		send(bucket, blocks.Greatest(f.greatest))
	}
	f.sendPartials(send)
	return cause.Mark(f.combiner.fault())
}

func (f *precombineFn[T, A, V]) sendPartials(send blocks.Send) {
	var packed [blocks.Buckets][]byte
	f.partials.Pack(f.combiner.appendAccumulator, func(hash uint64) *[]byte {
		block := &packed[hash>>32*blocks.Buckets>>32]
		if *block == nil {
			*block = []byte{partialsFormat}
		}
		return block
	})
	f.partials.Empty()
	for bucket, block := range packed {
		if block != nil {
			send(int64(bucket), block)
		}
	}
}

func (f *precombineFn[T, A, V]) route(e *blocks.Event, send blocks.Send) {
	f.router.Add(blocks.ByKey.Of(e, "", blocks.Buckets), e, send)
}

func (f *precombineFn[T, A, V]) addToSession(e *blocks.Event, send blocks.Send) {
	n := f.keys.Number(e.Key, keytable.Tag{})
	if n == len(f.fragments) {
		f.fragments = append(f.fragments, fragment[A]{})
	}
	latest, gap := &f.fragments[n], f.Program.Rules.Windows.Size().Milliseconds()
	behind := e.Time < e.Watermark
	if behind || e.Time >= latest.Last+gap || e.Time+gap <= latest.Time {
		f.sendFragment(latest, send)
	}
	if behind {
		f.route(e, send)
		return
	}
	if !latest.Combined {
		*latest = fragment[A]{blocks.Event{Order: e.Order, Watermark: e.Watermark, Key: e.Key, Combined: true, Last: e.Time}, f.combiner.New()}
	}
	latest.Time, latest.Last, latest.value = min(latest.Time, e.Time), max(latest.Last, e.Time), f.combiner.add(latest.value, e.Body)
	f.verdicts.Record(e, windowing.Verdict{Outcome: windowing.OnTime}, f.judge, &f.Program.Rules)
}

func (f *precombineFn[T, A, V]) sendFragment(held *fragment[A], send blocks.Send) {
	if c := f.combiner; held.Combined {
		c.scratch = c.appendAccumulator(c.scratch[:0], held.value)
		held.Body = c.scratch
		f.route(&held.Event, send)
		*held = fragment[A]{}
	}
}

// closeFn is the step after the shuffle. It gives all the panes and states of a bucket.
type closeFn[T, A, V any] struct {
	Program aggregation[T, A, V]
	Host    blocks.Host

	combiner *combiner[T, A, V]
	partials core.Partials[contents[A]]
}

func (f *closeFn[T, A, V]) Setup(ctx context.Context) (err error) {
	f.combiner, err = newCombiner[T, A, V](ctx, f.Program.Folding, false)
	return cause.Mark(err)
}

func (f *closeFn[T, A, V]) Teardown(ctx context.Context) error { return f.combiner.teardown(ctx) }

func (f *closeFn[T, A, V]) ProcessElement(ctx context.Context, _ int64, parked func(*[]byte) bool, emit func([]byte)) error {
	c := f.combiner
	c.use(ctx)
	// report emits a report that has at least so many bytes.
	report := func(of interface {
		Len() int
		Take() []byte
	}, least int) {
		if of.Len() >= least && !c.failed(nil) {
			c.failed(f.Host.EmitReport(ctx, of.Take(), emit))
		}
	}
	if f.Program.byPartials() {
		f.closePartials(parked, func() { report(&c.results, blocks.BlockSize) })
	} else {
		var verdicts blocks.Verdicts
		f.closeEvents(parked, &verdicts, func() {
			report(&verdicts, blocks.BlockSize)
			report(&c.results, blocks.BlockSize)
		})
		report(&verdicts, 0)
	}
	report(&c.results, 0)
	return cause.Mark(c.fault())
}

// closePartials calls pause now and then, so that reports stay small.
func (f *closeFn[T, A, V]) closePartials(parked func(*[]byte) bool, pause func()) {
	c := f.combiner
	f.partials.Reset(f.Program.Rules.Windows, c)
	for next := []byte(nil); parked(&next); {
		block, err := blocks.Fetch(next)
		if c.failed(err) {
			return
		}
		r := wire.NewReader(block[1:])
		f.partials.Unpack(&r, func(key []byte, tag keytable.Tag, encoded []byte) {
			partial := f.partials.Of(key, tag)
			*partial = c.mergeEncoded(*partial, encoded)
		})
		c.failed(r.Err())
	}
	out := &core.KeyOutput[contents[A]]{Sink: c}
	f.partials.Finish(windowing.NewMachine(f.Program.Rules, c), func(key []byte, _ eventtime.Window) {
		out.Key = string(key)
		pause()
	}, out)
}

// closeEvents gives the windows operator a bucket's events, in arrival order.
func (f *closeFn[T, A, V]) closeEvents(parked func(*[]byte) bool, verdicts *blocks.Verdicts, pause func()) {
	var (
		windows *core.Windows[contents[A]]
		// A row with no payload only stretches a fragment's session.
		feed *core.Feed[*blocks.Event]
	)
	c, p := f.combiner, &f.Program
	count := func(into contents[A], row int32) contents[A] {
		if e := feed.Payload[row]; e != nil {
			return c.count(into, e)
		}
		return into
	}
	judged := func(row int32, verdict windowing.Verdict) {
		if e := feed.Payload[row]; e != nil && !e.Combined {
			e.Watermark = feed.Watermark[row]
			c.recordBounded(verdicts, e, verdict, windows.Judge, &p.Rules)
		}
		pause()
	}
	windows = core.NewWindows(core.WindowsSpec[contents[A]]{
		Rules: p.Rules, Policy: p.policy(core.ByEvent),
		Accumulators: c, Fold: core.RowFold[contents[A]](count), Sink: c, Judged: judged,
	})
	feed = newOrderedFeed(windows.Take)
	events, err := blocks.InArrivalOrder(parked)
	c.failed(err)
	if p.Rules.Fill > 0 {
		if events, err = foresee(windows, events); c.failed(err) {
			return
		}
	}
	for _, e := range events {
		feedOrdered(feed, e, e.Time, e)
		for t := e.Time; e.Combined && t < e.Last; {
			t = min(t+p.Rules.Windows.Size().Milliseconds()-1, e.Last)
			feedOrdered(feed, e, t, nil)
		}
	}
	c.failed(feed.Flush())
	windows.End()
}

type filler interface {
	Reach(t int64)
	Foresee(*core.Events) error
	EmptyRows() int64
}

// foresee tells windows that are filled of all that is to come, and gives the events that are elements.
func foresee(windows filler, events []*blocks.Event) ([]*blocks.Event, error) {
	feed := newOrderedFeed(windows.Foresee)
	events = slices.DeleteFunc(events, func(e *blocks.Event) bool {
		windows.Reach(e.Time)
		if !e.IsGreatest() {
			feedOrdered(feed, e, e.Time, e)
		}
		return e.IsGreatest()
	})
	if err := feed.Flush(); err != nil || windows.EmptyRows() <= core.MostFilled {
		return events, err
	}
	return nil, fmt.Errorf("Rules.Fill would make more than %d results with no element; give a shorter one, or longer windows", core.MostFilled)
}

// newOrderedFeed is for events that come in arrival order.
func newOrderedFeed(take func(*core.Events) error) *core.Feed[*blocks.Event] {
	feed := core.NewFeed[*blocks.Event](take)
	feed.Arrival, feed.Own = make([]int64, core.FeedRows), make([]bool, core.FeedRows)
	return feed
}

// feedOrdered adds a row at time t, with an event's key and place.
func feedOrdered(feed *core.Feed[*blocks.Event], e *blocks.Event, t int64, payload *blocks.Event) {
	row := feed.Add(e.Key, t, e.Watermark, payload)
	feed.Arrival[row], feed.Own[row] = e.Arrival, e.Own
	if e.Arrival == eventtime.EndOfTime {
		feed.Arrival[row] = windowing.NoTime
	}
}
