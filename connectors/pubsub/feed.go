package pubsub

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"strconv"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/util/reflectx"

	"github.com/tidemark-stream/tidemark/connectors/internal/elements"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/internal/beamx/unbounded"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
	"github.com/tidemark-stream/tidemark/internal/stream"
	service "github.com/tidemark-stream/tidemark/internal/stream/pubsub"
	"github.com/tidemark-stream/tidemark/transforms"
)

func init() {
	for _, step := range []any{feed{}, redeliveries{}, &unpackFn{}, &acknowledgeFn{}} {
		coders.Register(step)
	}
	beam.RegisterFunction(inFirstShard)
}

// A feed reads a subscription. Its graph is
//
//	poll ─┬─▶ drop redeliveries ─▶ unpack ─┬─▶ elements
//	      │                                └─▶ stable ─▶ rejected
//	      └─▶ stable ─▶ acknowledge
//
// so a message is acknowledged only once a checkpoint holds all that has come of it.
type feed struct {
	Subscription, TimeAttribute string
	Options                     stream.Options
	AcknowledgeEarly            bool
	Elements                    elements.Spec
	Probe                       watch.Probe `json:",omitzero"`
}

func (f feed) WithProbe(probe watch.Probe) (unbounded.Feed, string) {
	f.Probe = probe
	return f, "subscription " + path.Base(f.Subscription)
}

// messageHorizon is how long, in publish time, a message's id is remembered.
const messageHorizon = time.Hour

func (f feed) build(s beam.Scope) (out transforms.Records, err error) {
	config, err := coders.Configure(f)
	if err != nil {
		return out, err
	}
	batches, ackIDs := unbounded.ReadFeed(s, rand.Text(), &config, 1, reflectx.ByteSlice)
	beam.ParDo0(s, &acknowledgeFn{Subscription: f.Subscription}, shard.Stable(s.Scope("Acknowledge"), ackIDs))
	batches, err = shard.Run(s.Scope("DropRedeliveries"), redeliveries{}, shard.Options{Shards: 1}, beam.ParDo(s, inFirstShard, batches))
	if err != nil {
		return out, err
	}
	read, rejected := beam.ParDo2(s, &unpackFn{Feed: config}, batches, beam.TypeDefinition{Var: beam.TType, T: f.Elements.Type.T})
	return transforms.Records{Elements: read, Rejected: elements.UnpackRejected(s, shard.Stable(s, rejected))}, nil
}

func inFirstShard(batch []byte) (int64, []byte) { return 0, batch }

// A batch is the messages of one poll. Runners store it by the names of its fields.
type batch struct {
	Messages []service.Message
	// Latest is the source's event time before them, and Frontier the publish time by which ids are forgotten.
	Latest, Frontier int64
}

type decoder struct {
	*elements.Decoder
	feed feed
}

func (f feed) decoder() (decoder, error) {
	d, err := elements.NewDecoder(f.Elements, messageOf)
	return decoder{d, f}, err
}

// messageOf leaves no slice or map nil. Beam Go would skip such a field, where Flink expects to read it.
func messageOf(m *stream.Message) any {
	message := Message(service.Delivered(m))
	if message.Data == nil {
		message.Data = []byte{}
	}
	if message.Attributes == nil {
		message.Attributes = map[string]string{}
	}
	return message
}

func (d decoder) decode(m service.Message, latest int64) elements.Decoded {
	stamp := eventtime.Stamp{Partition: d.feed.Subscription, Position: int64(wire.HashOf([]byte(m.ID)).Lo >> 1), Latest: latest, Received: m.Published}
	return d.Decode(m.From(d.feed.Subscription), timeOf(m.Attributes[d.feed.TimeAttribute], m.Published), stamp)
}

func timeOf(attribute string, published int64) int64 {
	if ms, err := strconv.ParseInt(attribute, 10, 64); err == nil && ms >= eventtime.EarliestTime && ms <= eventtime.LatestTime {
		return ms
	}
	if t, err := time.Parse(time.RFC3339, attribute); err == nil {
		return t.UnixMilli()
	}
	return published
}

func (f feed) Open(ctx context.Context, at unbounded.Start) (unbounded.FeedReader, error) {
	decoder, err := f.decoder()
	if err != nil {
		return nil, err
	}
	// Any position makes the watermark wait for what an earlier reader, of this run or another, has left unacknowledged.
	position := append([]byte{}, at.Position...)
	if f.AcknowledgeEarly && !at.Resumed {
		position = nil
	}
	subscription, _ := service.NewSource([]string{f.Subscription}, f.Options) // The launcher has checked it.
	opened, err := subscription.Open(ctx, position)
	if err != nil {
		return nil, err
	}
	return &reader{opened.(*service.Subscriber), decoder, at.StoredWithin, f.AcknowledgeEarly && at.StoredWithin == 0}, nil
}

type reader struct {
	*service.Subscriber
	decoder      decoder
	storedWithin time.Duration
	early        bool
}

// pollTime is how long a poll gathers messages.
const pollTime = 250 * time.Millisecond

func (r *reader) Poll(ctx context.Context, out unbounded.Outputs) (_ unbounded.Progress, err error) {
	if r.early {
		r.Acknowledge()
	}
	status := r.Status()
	read, held := batch{Latest: status.Latest, Frontier: status.Frontier}, mtime.Normalize(beam.EventTime(status.Latest))
	for started := time.Now(); time.Since(started) < pollTime && ctx.Err() == nil && err == nil; {
		err = r.Read(ctx, stream.EachMessage(func(delivered *stream.Message, _ int64) (int64, bool) {
			m := service.Delivered(delivered)
			read.Messages = append(read.Messages, m)
			d := r.decoder.decode(m, read.Latest)
			return d.Reach, d.Counts
		}))
	}
	if r.storedWithin > 0 {
		for _, ids := range r.HandOver(2*r.storedWithin + 5*time.Second) {
			out.Block(held, 0, wire.Encode(ids))
		}
	} else if !r.early { // A message that is never acknowledged may come again at any time.
		read.Frontier = eventtime.BeginningOfTime
		if keepErr := r.Keep(); keepErr != nil {
			err = cmp.Or(err, fmt.Errorf("%w, and this runner acknowledges none; set ReadOptions.AcknowledgeEarly, or run on Flink or Dataflow", keepErr))
		}
	}
	if read.Messages != nil {
		out.Element(held, wire.Encode(read))
	}
	status = r.Status()
	reading := status.Reading()
	reading.Parts = 1
	r.decoder.feed.Probe.Tell(reading)
	return unbounded.Progress{Watermark: status.Latest, Position: r.Position()}, err
}

// redeliveries drops the messages that have come before.
type redeliveries struct{}

func (redeliveries) NewMachine(int) (core.Machine, error) {
	return redeliveryMachine{core.NewIDs(messageHorizon)}, nil
}

type redeliveryMachine struct{ *core.IDs }

func (m redeliveryMachine) Apply(step core.Step, emit core.Emit) error {
	if len(step.Block) == 0 {
		return nil
	}
	read, err := wire.Decode[batch](step.Block)
	fresh := read.Messages[:0]
	for _, message := range read.Messages {
		if !m.Repeats(wire.HashOf([]byte(message.ID)), max(message.Published, read.Frontier)) {
			fresh = append(fresh, message)
		}
	}
	m.Forget(read.Frontier)
	read.Messages = fresh
	if len(fresh) > 0 {
		emit(0, wire.Encode(read))
	}
	return err
}

type unpackFn struct {
	Feed    coders.Config
	decoder decoder
}

func (f *unpackFn) Setup() error {
	built, err := coders.Build[feed](f.Feed)
	if err == nil {
		f.decoder, err = built.decoder()
	}
	return cause.Mark(err)
}

func (f *unpackFn) ProcessElement(held beam.EventTime, _ int64, encoded []byte, emit func(beam.EventTime, beam.T), reject unbounded.Emit) error {
	read, err := wire.Decode[batch](encoded)
	reject(held, 0, []byte{}) // A mark for shard.Stable.
	var rejected []transforms.RejectedRecord
	for _, m := range read.Messages {
		if d := f.decoder.decode(m, read.Latest); d.Rejected != nil {
			rejected = append(rejected, *d.Rejected)
		} else {
			emit(beam.EventTime(d.Time), f.decoder.Element())
		}
	}
	if rejected != nil {
		reject(held, 0, elements.PackRejected(rejected))
	}
	return cause.Mark(err)
}

// acknowledgeFn stands in for bundle finalization, whose callbacks Beam Go loses once it has used a bundle's plan again.
type acknowledgeFn struct {
	Subscription string
	acknowledger *service.Acknowledger
}

func (f *acknowledgeFn) ProcessElement(ctx context.Context, _ int64, encoded []byte) error {
	ids, err := wire.Decode[[]string](encoded)
	if err == nil && f.acknowledger == nil {
		var connected *service.Acknowledger
		if connected, err = service.NewAcknowledger(context.WithoutCancel(ctx), f.Subscription); err == nil {
			f.acknowledger = connected
		}
	}
	if err != nil {
		return cause.Mark(err)
	}
	taken, err := f.acknowledger.Acknowledge(ctx, ids)
	if !taken {
		blocks.Count(ctx, "unacknowledged", int64(len(ids)))
	}
	return cause.Mark(err)
}

func (f *acknowledgeFn) Teardown() {
	if f.acknowledger != nil {
		f.acknowledger.Close()
	}
}
