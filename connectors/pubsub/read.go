// Package pubsub reads and writes Google Cloud Pub/Sub on every runner. Run such a pipeline with package runners.
//
// On Dataflow, [Read] is Beam's pubsubio, which works nowhere else. Otherwise the source is a splittable DoFn that honours
// PUBSUB_EMULATOR_HOST, and whose watermark a backlog or an outage doesn't mislead; docs/pubsub.md has the rule.
package pubsub

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tidemark-stream/tidemark/connectors/internal/elements"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	service "github.com/tidemark-stream/tidemark/internal/stream/pubsub"
	"github.com/tidemark-stream/tidemark/transforms"
	"github.com/tidemark-stream/tidemark/triggers"
)

func init() {
	beam.RegisterType(reflect.TypeFor[Message]())
	register.Function2x1(fromDataflow)
	coders.Register(blocks.Timing[Message]{})
}

// A Message is one of Pub/Sub's. [Write] ignores ID and Published.
type Message struct {
	Data       []byte
	Attributes map[string]string
	// ID is the same when a message is delivered again.
	ID string
	// Published is the publish time, in milliseconds since the epoch.
	Published int64
}

// ReadOptions says what to read.
type ReadOptions struct {
	// Subscription is the full name, projects/P/subscriptions/S. It is required.
	Subscription string
	// TimeAttribute names an attribute that has the event time, in RFC 3339 or milliseconds since the epoch. The
	// timestamps and the watermark then follow that. Default, and for a message without one: the publish time.
	TimeAttribute string
	// IdleAfter lets the watermark move on by the time that passes, once there has been nothing to read for so
	// long. Default: only messages move it. Dataflow has its own rule.
	IdleAfter time.Duration
	// Settle is how long a message may be overtaken by those published after it. Default: a minute at a start and
	// around a backlog, and 700 ms otherwise.
	Settle time.Duration
	// AckDeadline is the subscription's acknowledgement deadline. At a start the watermark waits that long, for what an
	// earlier reader has left. Default: asked of Pub/Sub, or 10 minutes if the account may not ask.
	AckDeadline time.Duration
	// AcknowledgeEarly acknowledges each message at once on the direct runner and Prism. Whatever is in an open window
	// is then lost when the program ends.
	AcknowledgeEarly bool

	// Decode is for [ReadAs], in place of the command's reader. It is a top-level func(Message) (T, error) that an init
	// function has passed to transforms.Register. A message for which it fails is rejected.
	Decode any
	// TimeUnit, TimeZone and TimeFormat are for [ReadAs], and are as in transforms.Files.
	TimeUnit, TimeZone, TimeFormat string

	// Runner is the runner that [Read] is built for. Default: that of Beam's --runner flag.
	Runner triggers.Runner
}

// ReadAs reads a subscription's messages into your own struct, which needs a field of type eventtime.Stamp.
//
// Their data is JSON. It fills the struct by the tags of transforms.Read, and a tag may also name an attribute,
// publish_time or message_id. Of the rules it uses Time, Arrival and MaxFuture. A message that can't be read, or that they
// would reject, goes to Rejected and moves no watermark. The rest is as with [Read], but it is never Beam's pubsubio.
func ReadAs[T any](s beam.Scope, options ReadOptions, rules transforms.Rules[T]) (out transforms.Records, err error) {
	spelling := settings.Reading{TimeUnit: options.TimeUnit, TimeZone: options.TimeZone, TimeFormat: options.TimeFormat}
	spec, err := elements.SpecOf[T, Message](rules, options.Decode, spelling)
	if err = errors.Join(err, options.check()); err == nil {
		out, err = options.feed(spec).build(s.Scope("pubsub.ReadAs"))
	}
	if err != nil {
		return out, fmt.Errorf("pubsub.ReadAs: %w", err)
	}
	blocks.AddSource(s, blocks.Source{Output: out.Elements})
	return out, nil
}

// Read gives a subscription's messages as an unbounded PCollection<Message>. One that is delivered again is dropped.
// They have no stamp, so a transform that dates them otherwise than by their timestamps needs Rules.RunnerWatermark.
//
// A message is acknowledged only once the runner has stored all that has come of it, which on Flink is at a checkpoint.
// The direct runner and Prism store nothing, so there none is acknowledged, and the next run reads them all again.
func Read(s beam.Scope, options ReadOptions) (beam.PCollection, error) {
	s = s.Scope("pubsub.Read")
	err := options.check()
	if options.Decode != nil || options.TimeUnit+options.TimeZone+options.TimeFormat != "" {
		err = errors.Join(err, errors.New("the options Decode, TimeUnit, TimeZone and TimeFormat are for pubsub.ReadAs"))
	}
	var out transforms.Records
	if err == nil && options.Runner.Is(triggers.Dataflow) {
		native, _ := service.ReadNative(s, options.Subscription, options.TimeAttribute) // It has been checked.
		out.Elements = beam.ParDo(s, fromDataflow, native)
	} else if err == nil {
		timing, _ := coders.Configure(&blocks.Timing[Message]{MaxFuture: eventtime.DefaultMaxFuture}) // It is registered.
		out, err = options.feed(elements.Spec{Type: beam.EncodedType{T: reflect.TypeFor[Message]()}, Timing: timing, Raw: true}).build(s)
	}
	if err != nil {
		return beam.PCollection{}, fmt.Errorf("pubsub.Read: %w", err)
	}
	blocks.AddSource(s, blocks.Source{Output: out.Elements, Unstamped: true})
	return out.Elements, nil
}

func (o ReadOptions) check() error {
	_, _, err := service.Split(o.Subscription, "subscriptions")
	if o.IdleAfter < 0 || o.Settle < 0 || o.AckDeadline < 0 {
		err = errors.Join(err, errors.New("none of IdleAfter, Settle and AckDeadline can be negative"))
	}
	return err
}

func (o ReadOptions) feed(spec elements.Spec) feed {
	options := stream.Options{IdleAfter: o.IdleAfter, Settle: o.Settle, AckDeadline: o.AckDeadline, MessageHorizon: messageHorizon}
	return feed{Subscription: o.Subscription, TimeAttribute: o.TimeAttribute, Options: options, AcknowledgeEarly: o.AcknowledgeEarly, Elements: spec}
}

func fromDataflow(at beam.EventTime, m *pubsubpb.PubsubMessage) Message {
	return Message(service.MessageAt(at, m))
}
