package transforms

import (
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A timelyCombiner adds up stamped elements where they are read, if they are not behind their own watermark. Such an
// element is on time whatever else has come, so it need never be encoded.
type timelyCombiner[T any] interface {
	use(ctx context.Context)
	// add reports whether it has taken the element.
	add(e *blocks.Event, element T) bool
	full() bool
	// flush gives a Combined event for each accumulator, and a Report of their verdicts.
	flush(give func(*blocks.Event)) error
	teardown(ctx context.Context) error
}

// A timelyProgram is an aggregation of elements T.
type timelyProgram[T any] interface {
	newTimelyCombiner(ctx context.Context, stream bool) (timelyCombiner[T], error)
}

// combinesTimely reports whether the order in which timely elements come can change no pane.
func (p aggregation[T, A, V]) combinesTimely(stream bool) bool {
	return p.EarlyAfter == 0 && (stream || p.EarlyEvery == 0) && p.Rules.Windows.Kind() != eventtime.KindSession && !p.Folding.Discards && !isPane[T]() && !p.PerKey && p.Rules.Fill == 0
}

func (p aggregation[T, A, V]) newTimelyCombiner(ctx context.Context, stream bool) (timelyCombiner[T], error) {
	c, err := newCombiner[T, A, V](ctx, p.Folding, stream)
	e := &elementCombiner[T, A, V]{combiner: c, rules: p.Rules, judge: windowing.NewJudge(p.Rules), stream: stream}
	e.feed = core.NewFeed[T](e.partials.Take)
	e.partials.Reset(p.Rules, c)
	e.partials.Fold = core.RowFold[contents[A]](func(into contents[A], row int32) contents[A] {
		if c.fault() == nil {
			into.Box = c.addInput(into.Box, e.feed.Payload[row])
		}
		return into
	})
	return e, err
}

// An elementCombiner gives core's combiner the user's elements as its payload.
type elementCombiner[T, A, V any] struct {
	*combiner[T, A, V]
	partials core.Combiner[contents[A]]
	feed     *core.Feed[T]
	clones   coders.Compact[T]

	rules    windowing.Rules
	judge    *windowing.Judge
	verdicts blocks.Verdicts
	stream   bool
	// from is the greatest event time before its first element, once it has started. If a job resumes with more allowed
	// lateness, the windows before that may be closed, whatever an element's own watermark says.
	from    int64
	started bool
}

func (c *elementCombiner[T, A, V]) add(e *blocks.Event, element T) bool {
	if !c.started {
		c.from, c.started = e.Watermark+c.rules.AllowedLateness.Milliseconds(), true
	}
	if c.stream && e.Time < c.from || !c.partials.Combines(e.Time, e.Watermark) {
		return false
	}
	element, err := c.clones.Clone(element) // Other steps have the same element, and AddInput may change it.
	if !c.failed(err) {
		c.feed.Add(e.Key, e.Time, e.Watermark, element)
	}
	c.verdicts.Record(e, windowing.Verdict{Outcome: windowing.OnTime}, c.judge, &c.rules)
	return true
}

func (c *elementCombiner[T, A, V]) full() bool {
	return len(c.partials.Times) >= mostPartials || c.verdicts.Len() >= blocks.BlockSize
}

func (c *elementCombiner[T, A, V]) flush(give func(*blocks.Event)) error {
	c.failed(c.feed.Flush())
	for n, t := range c.partials.Times {
		key, _, value := c.partials.Combined(n)
		c.scratch = c.appendAccumulator(c.scratch[:0], value)
		if c.fault() == nil {
			give(&blocks.Event{
				Order: blocks.Order{Time: t}, Watermark: eventtime.BeginningOfTime, Own: true, Key: key, Body: c.scratch, Combined: true, Last: t,
			})
		}
	}
	if report := c.verdicts.Take(); report != nil {
		give(&blocks.Event{Own: true, Report: true, Body: report})
	}
	c.partials.Empty()
	return c.fault()
}

// These methods make readFn a blocks.Gatherer. It then has no context of Beam's, and so keeps no block in a file.

func (f *readFn[T]) InSource() bool { return f.Movable }

func (f *readFn[T]) Open() error {
	err := f.Setup(context.Background())
	if err == nil {
		f.StartBundle(context.Background(), nil)
	}
	return err
}

func (f *readFn[T]) Gather(at beam.EventTime, pointer any, send sendAt) error {
	return f.ProcessElement(at, *pointer.(*T), send)
}

func (f *readFn[T]) Flush(send sendAt) error {
	defer f.StartBundle(context.Background(), nil)
	return f.FinishBundle(send)
}

func (f *readFn[T]) Close() { _ = f.Teardown(context.Background()) } // There is no step left to fail.
