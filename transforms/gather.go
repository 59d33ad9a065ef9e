package transforms

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/internal/windowing"
	"github.com/tidemark-stream/tidemark/triggers"
)

// events gives the input as blocks, with duplicates marked. A stream's are KV<int64, []byte>, sent to their shards by
// the route. Bounded ones are encoded blocks.Runs.
func (p plan[T]) events(s beam.Scope, input beam.PCollection, route blocks.Route) (beam.PCollection, error) {
	switch {
	case p.reader.amends() && p.stream:
		return p.streamVersions(s, input)
	case p.reader.amends():
		return p.boundedVersions(s, input), nil
	case p.stream:
		return p.streamEvents(s, input, route)
	}
	return p.stampedRuns(s, input), nil
}

// stampedRuns gives bounded input as runs that know their watermarks.
func (p plan[T]) stampedRuns(s beam.Scope, input beam.PCollection) beam.PCollection {
	events := p.read(s, input, blocks.ByID, 0)
	if p.reader.dropsCopies() {
		events = blocks.MarkDuplicates(s, events)
	} else {
		events = beam.DropKey(s, events)
	}
	if p.rules.AllowedLateness == eventtime.Unlimited {
		return events
	}
	return blocks.Stamp(s, events)
}

// streamEvents keeps a partition's order where the verdicts depend on it: among the copies of an id, and among the
// elements of a key that has sessions or its own watermark.
func (p plan[T]) streamEvents(s beam.Scope, input beam.PCollection, route blocks.Route) (events beam.PCollection, err error) {
	keepsKeyOrder, shards := route == blocks.ByKey && (p.perKey || p.rules.Windows.Kind() == eventtime.KindSession), p.shards.Shards
	if keepsKeyOrder && p.reader.dropsCopies() { // Several shards of ids would each pass on their part of a key in their own time.
		shards = 1
	}
	if p.reader.dropsCopies() {
		events, err = blocks.MarkStreamDuplicates(s, p.rules, shards, route, p.shards, p.inOrder(s, p.read(s, input, blocks.ByID, shards)))
	} else {
		events = p.read(s, input, route, shards)
	}
	if keepsKeyOrder && err == nil {
		events = p.inOrder(s, events)
	}
	return events, err
}

// inOrder leaves elements without stamps to the runner, whose watermark judges them.
func (p plan[T]) inOrder(s beam.Scope, events beam.PCollection) beam.PCollection {
	if !p.reader.UsesStamps {
		return events
	}
	return blocks.KeepOrder(s, events)
}

// read gathers the input into KV<int64, []byte> blocks for so many shards, which is 0 for bounded input.
func (p plan[T]) read(s beam.Scope, input beam.PCollection, route blocks.Route, shards int) beam.PCollection {
	if p.restamped.Output.IsValid() {
		input, p.gathered = p.restamped.Output, beam.PCollection{}
	}
	read := readFn[T]{Reader: p.reader, Route: route, Shards: shards, Timely: p.timely, Movable: p.gathered.IsValid(), Host: blocks.NewHost()}
	var fn any = &read
	if p.keyed() {
		fn = &readPairFn[T]{Read: read, Keys: p.keys}
	}
	if p.stream || input.WindowingStrategy().Fn.Kind != window.GlobalWindows {
		input = inGlobalWindow(s, input)
	}
	events := beam.ParDo(s.Scope("Read"), fn, input)
	if p.gathered.IsValid() {
		return beam.Flatten(s, events, p.gathered)
	}
	return events
}

func inGlobalWindow(s beam.Scope, input beam.PCollection) beam.PCollection {
	return beam.WindowInto(s, window.NewGlobalWindows(), input)
}

// A reader is the part of Rules that looks at one element.
type reader[T any] struct {
	Timing             blocks.Timing[T]
	Position           coders.Func[func(T) int64]
	Key, ID, Partition coders.Func[func(T) string]
	// Rules make a watermark of a stamp. NeedsStamp says that nothing else would put the elements in order.
	Rules                  windowing.Rules
	UsesStamps, NeedsStamp bool
	Sources                sourceCheck
	Earliest               int64
	// Refusals says why the pipeline would be wrong on a runner, by the runner's name.
	Refusals map[string]string
	Version  coders.Func[func(T) Version] `json:",omitzero"`
	Side     side[T]                      `json:",omitzero"`
}

func (r *reader[T]) amends() bool { return r.Version.Get() != nil }

func (r *reader[T]) dropsCopies() bool { return r.ID.Get() != nil && !r.amends() }

type sendAt = func(beam.EventTime, int64, []byte)

// readFn gathers a bundle's elements into blocks, because Beam's cost is by the element.
type readFn[T any] struct {
	Reader reader[T]
	Route  blocks.Route
	// Shards is 0 for bounded input.
	Shards int
	// Timely is empty, or a timelyProgram.
	Timely coders.Config
	// Movable says that what the source makes as a blocks.Gatherer joins this step's output.
	Movable bool
	Host    blocks.Host

	timely  timelyCombiner[T]
	ctx     context.Context
	codec   coders.Codec[T]
	event   blocks.Event
	element T
	// These point into element, or else to nil and to an empty stamp.
	position   *int64
	stamp      *eventtime.Stamp
	stampAt    stampField
	positionAt []int
	ofPanes    bool
	// pair is element, if a pair whose match is unknown is to be late. Judge is then not nil.
	pair  joined
	judge *windowing.Judge
	// deletes says that element is a version which does.
	deletes bool
	clones  coders.Compact[T]
	scratch []byte
	// previous is the last stamp, and copies how often it has come again.
	previous eventtime.Stamp
	copies   uint64
	now      int64
	router   blocks.Router
	runs     blocks.RunWriter
	oldest   beam.EventTime
}

func (f *readFn[T]) Setup(ctx context.Context) error {
	f.codec = coders.For[T](f.Shards > 0)
	f.positionAt = positionPath(reflect.TypeFor[T]())
	f.position, f.ofPanes = positionIn(&f.element, f.positionAt), isPane[T]()
	if pair, isJoined := any(&f.element).(joined); isJoined && f.Reader.Side.Role == "" {
		f.pair, f.judge = pair, windowing.NewJudge(f.Reader.Rules)
	}
	if f.Reader.UsesStamps {
		f.stampAt = stampOf[T]()
	}
	f.stamp = f.stampAt.in(&f.element)
	on := f.Host.Runner(ctx)
	if refusal := f.Reader.Refusals[string(on)]; refusal != "" {
		return cause.Mark(fmt.Errorf("this pipeline was built for another runner, and is running on %s: %s", on, refusal))
	}
	if f.Timely.Type == "" {
		return nil
	}
	program, err := coders.Build[timelyProgram[T]](f.Timely)
	if err == nil {
		f.timely, err = program.newTimelyCombiner(ctx, f.Shards > 0)
	}
	return cause.Mark(err)
}

func (f *readFn[T]) StartBundle(ctx context.Context, _ sendAt) {
	f.ctx, f.router, f.runs, f.oldest = ctx, blocks.Router{}, blocks.RunWriter{Host: f.Host}, mtime.EndOfGlobalWindowTime
	f.now, f.previous = time.Now().UnixMilli(), eventtime.Stamp{}
	if f.timely != nil {
		f.timely.use(ctx)
	}
}

func (f *readFn[T]) ProcessElement(at beam.EventTime, element T, send sendAt) error {
	if key := f.Reader.Key.Get(); key != nil {
		f.event.Key = append(f.event.Key[:0], key(element)...)
	}
	return f.add(at, element, send)
}

// add takes an element whose key is in f.event.
func (f *readFn[T]) add(at beam.EventTime, element T, send sendAt) (err error) {
	e, id := &f.event, ""
	f.element = element
	if f.stampAt.indirect {
		f.stamp = f.stampAt.in(&f.element)
	}
	f.date(e, at.Milliseconds())
	if err := f.checkElement(e, at.Milliseconds()); err != nil {
		return cause.Mark(err)
	}
	f.place(e)
	if f.pair != nil && e.Rejection == nil && !f.deletes && f.pair.lacksMatch() {
		f.makeLate(e)
	}
	f.oldest = min(f.oldest, at)
	if f.timely != nil && e.Own && e.Rejection == nil && f.timely.add(e, element) {
		if f.timely.full() {
			return f.flushTimely(send)
		}
		return nil
	}
	if idOf := f.Reader.ID.Get(); idOf != nil {
		id = idOf(element)
		e.ID = blocks.HashID(id)
	}
	if err := f.label(e, id, at.Milliseconds()); err != nil {
		return err
	}
	if e.Body, err = f.codec.Append(e.Body, element); err != nil {
		return err
	}
	return f.route(e, id, send)
}

// makeLate gives an event a watermark at which all its windows are dead, unless it has met one.
func (f *readFn[T]) makeLate(e *blocks.Event) {
	dead := max(f.judge.LateFrom(e.Time), f.Reader.Rules.Death(e.Time+1))
	if !e.Own || e.Watermark < dead {
		e.Own, e.Watermark = true, dead
	}
}

func (f *readFn[T]) flushTimely(send sendAt) (err error) {
	fault := f.timely.flush(func(e *blocks.Event) { err = cmp.Or(err, f.route(e, "", send)) })
	return cause.Mark(cmp.Or(fault, err))
}

func (f *readFn[T]) route(e *blocks.Event, id string, send sendAt) (err error) {
	if f.Shards == 0 && !f.Reader.dropsCopies() {
		return f.runs.Add(f.ctx, e, func(run []byte) { send(f.oldest, 0, run) })
	}
	f.router.Add(f.Route.Of(e, id, cmp.Or(f.Shards, blocks.Buckets)), e, func(to int64, block []byte) { err = cmp.Or(err, f.send(to, block, send)) })
	return err
}

// send gives a block its oldest element's timestamp, so that the runner's watermark waits for it as for them.
func (f *readFn[T]) send(to int64, block []byte, send sendAt) (err error) {
	if f.Shards == 0 {
		block, err = f.Host.Park(f.ctx, block)
	}
	if err == nil {
		send(f.oldest, to, block)
	}
	return err
}

func (f *readFn[T]) FinishBundle(send sendAt) (err error) {
	if f.timely != nil {
		err = f.flushTimely(send)
	}
	f.router.Flush(func(to int64, block []byte) { err = cmp.Or(err, f.send(to, block, send)) })
	return cmp.Or(err, f.runs.Flush(f.ctx, func(run []byte) { send(f.oldest, 0, run) }))
}

// date fills in the event's time and arrival, or its rejection.
func (f *readFn[T]) date(e *blocks.Event, timestamp int64) {
	now := f.now
	switch {
	case f.ofPanes: // That of a window which is still open is stamped with a time to come.
		timestamp, now = any(f.element).(paired).window().Last(), eventtime.LatestTime
	case f.stamp.Partition != "":
		now = f.stamp.Received
	}
	d := f.Reader.Timing.Date(&f.element, timestamp, now)
	if d.Reason == "future" && now == f.now { // A bundle may last for hours.
		f.now = time.Now().UnixMilli()
		d = f.Reader.Timing.Date(&f.element, timestamp, f.now)
	}
	if d.Reason == "" && d.Time < f.Reader.Earliest {
		d.Reason, d.Detail = "bad_time", "Beam's own windows are wrong before 1970, and the event time is "+timetext.FormatTime(d.Time)+"; use Aggregate"
	}
	e.Order, e.Rejection, f.deletes = blocks.Order{Arrival: d.Arrival, Time: d.Time}, nil, d.Deletes
	if d.Reason != "" {
		e.Rejection = &blocks.Rejection{Reason: d.Reason, Detail: d.Detail, Timestamp: timestamp}
	}
}

// place fills in where the event stands in its input.
func (f *readFn[T]) place(e *blocks.Event) {
	stamp := f.stamp
	e.Own, e.Position, e.Serial, e.Watermark = stamp.Partition != "", stamp.Position, 0, 0
	switch position := f.Reader.Position.Get(); {
	case e.Own:
		if stamp.Position == f.previous.Position && stamp.Partition == f.previous.Partition { // Both were made from one record.
			f.copies++
		} else {
			f.previous, f.copies = *stamp, 0
		}
		e.Watermark, e.Serial = f.Reader.Rules.Watermark(stamp.Latest), f.copies
		return
	case position != nil:
		e.Position = position(f.element)
	case f.position != nil:
		e.Position = *f.position
	}
	if partition := f.Reader.Partition.Get(); f.Shards > 0 {
		e.Serial = rand.Uint64() // Nothing else tells equal elements of a stream apart.
	} else if partition != nil {
		e.Partition = wire.HashOf([]byte(partition(f.element))).Hi
	}
}

// Teardown follows the whole job on the direct runner, even one that has failed.
func (f *readFn[T]) Teardown(ctx context.Context) error {
	if f.Host.Runner(ctx) == triggers.Direct {
		f.Host.Abandon(ctx)
	}
	if f.timely == nil {
		return nil
	}
	return f.timely.teardown(ctx)
}

// readPairFn is readFn for a PCollection<KV<K, T>>.
type readPairFn[T any] struct {
	Read readFn[T]
	Keys coders.Keys
}

func (f *readPairFn[T]) Setup(ctx context.Context) error              { return f.Read.Setup(ctx) }
func (f *readPairFn[T]) Teardown(ctx context.Context) error           { return f.Read.Teardown(ctx) }
func (f *readPairFn[T]) StartBundle(ctx context.Context, send sendAt) { f.Read.StartBundle(ctx, send) }
func (f *readPairFn[T]) FinishBundle(send sendAt) error               { return f.Read.FinishBundle(send) }

func (f *readPairFn[T]) ProcessElement(at beam.EventTime, key beam.X, element T, send sendAt) (err error) {
	if f.Read.event.Key, err = f.Keys.Append(f.Read.event.Key[:0], key); err != nil {
		return err
	}
	return f.Read.add(at, element, send)
}
