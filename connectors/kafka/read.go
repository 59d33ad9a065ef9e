// Package kafka reads and writes Apache Kafka in any Beam Go pipeline, with no Java expansion service.
//
// A topic is named by its address, kafka://HOST:PORT[,HOST:PORT…]/TOPIC. [ReadAs] gives your own struct, [Read] gives
// the records as they are, and [ReadTable] gives the last of each key. Run a pipeline that reads a stream with package runners.
package kafka

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/connectors/internal/elements"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/internal/beamx/unbounded"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	service "github.com/tidemark-stream/tidemark/internal/stream/kafka"
	"github.com/tidemark-stream/tidemark/transforms"
)

func init() {
	beam.RegisterType(reflect.TypeFor[Record]())
	coders.Register(blocks.Timing[Record]{})
}

// A Record is one of Kafka's. [Write] ignores Topic, Partition, Offset and Stamp.
type Record struct {
	// Key is empty if the record has none.
	Key, Value []byte
	// Tombstone says that the value is null. Beam doesn't keep nil apart from empty.
	Tombstone bool
	Headers   []Header
	Topic     string
	Partition int32
	Offset    int64
	// Timestamp is in milliseconds since the epoch. For zero, Write takes the time of day.
	Timestamp int64
	// Stamp has the partition's watermark. transforms.Map carries it to an element that you make of the record.
	Stamp eventtime.Stamp
}

// A Header is one of a record's.
type Header struct {
	Key   string
	Value []byte
}

// ReadOptions says what to read.
type ReadOptions struct {
	// Topics holds the addresses of topics in one cluster. At least one is required.
	Topics []string
	// Start is "earliest", "latest" or a time in RFC 3339. For a stream on Flink, runners.Run finds the offsets of the last
	// two as it starts the job, so it must reach the brokers too. Default: "earliest".
	Start string
	// Until is "end", for the end offsets as they are when the pipeline starts, or a time in RFC 3339. It makes the
	// result bounded. Default: read for ever, and find partitions that are added.
	Until string
	// IdleAfter keeps a partition that has had nothing to read for so long from holding the others' windows open. Once all
	// are idle, the watermark moves on by the time that passes. Default: an empty or silent partition holds it back.
	IdleAfter time.Duration
	// Readers is how many workers share the partitions of a stream. Each decodes with all its cores. IdleAfter needs one
	// reader that sees them all. Default: 1, or with Until up to 8.
	Readers int
	// SkipLost goes on without records that the broker no longer has. Default: they fail the job.
	SkipLost bool
	// ConfigFile names a file of client properties for TLS and SASL, local or on gs://, which every worker must be
	// able to read. Its contents are never put into the pipeline.
	ConfigFile string
	// SchemaRegistry is a URL. With it, a value in the registry's framing is read as JSON.
	SchemaRegistry string

	// EventTime is for [Read], and gives a record's event time. It must be a top-level function that an init function has
	// passed to transforms.Register. Default: Rules.Time of a transform that is given the records, or else their timestamps.
	EventTime func(Record) time.Time
	// MaxFuture is for [Read]. A record that is dated further ahead than this moves no watermark. Default: 5 minutes.
	MaxFuture time.Duration

	// Decode is for [ReadAs] and [ReadTable], in place of the command's reader. It is a func(Record) (T, error), registered like EventTime.
	// A record for which it fails is rejected.
	Decode any
	// TimeUnit, TimeZone and TimeFormat are for those two, and are as in transforms.Files.
	TimeUnit, TimeZone, TimeFormat string
}

// ReadAs reads the committed records of topics into your own struct, which needs a field of type eventtime.Stamp.
// Each partition has its own watermark, so the transforms give the command's verdicts from a backlog, from a live feed
// and with Until, on every runner.
//
// Values are JSON, or with SchemaRegistry what that describes. They fill the struct by the tags of transforms.Read, and
// a tag may also name kafka.key, kafka.timestamp, kafka.topic, kafka.partition, kafka.offset or kafka.headers.NAME.
//
// Of the rules it uses Time, Arrival, MaxFuture and Deleted. A record that can't be read, or that they would reject, goes to
// Rejected and moves no watermark. The rest is as with [Read].
func ReadAs[T any](s beam.Scope, options ReadOptions, rules transforms.Rules[T]) (transforms.Records, error) {
	spelling := settings.Reading{TimeUnit: options.TimeUnit, TimeZone: options.TimeZone, TimeFormat: options.TimeFormat}
	spec, err := elements.SpecOf[T, Record](rules, options.Decode, spelling)
	if options.EventTime != nil || options.MaxFuture != 0 {
		err = errors.Join(err, errors.New("the rules have the event time and the future guard, so leave EventTime and MaxFuture out of the options"))
	}
	f, optionsErr := newFeed(options, spec)
	if err := errors.Join(err, optionsErr); err != nil {
		return transforms.Records{}, fmt.Errorf("kafka.ReadAs: %w", err)
	}
	s = s.Scope("kafka.ReadAs")
	source, rejected := f.build(s, options.Readers, new(f.config()))
	source.Follows = func(asking blocks.Asking) (bool, error) { return asking.Suits(blocks.TimeName(rules.Time)), nil }
	source.Reread = f.rereading(options.Readers)
	blocks.AddSource(s, source)
	if options.Until == "" {
		rejected = shard.Stable(s, rejected)
	}
	return transforms.Records{Elements: source.Output, Rejected: elements.UnpackRejected(s, rejected)}, nil
}

// Read gives the committed records of topics as a PCollection<Record>, each with its event time as its timestamp.
//
// A partition's watermark is the greatest event time that it has had, and the runner's is the least of those. The
// partitions that are furthest behind are read first, so a backlog keeps few windows open.
//
// The offsets are in the runner's checkpoints, and in no consumer group. A broker that is down is retried. A missing
// topic, a refused login, or an offset that retention has deleted fails the job, with the cause.
func Read(s beam.Scope, options ReadOptions) (beam.PCollection, error) {
	var faults []error
	if options.Decode != nil || options.TimeUnit+options.TimeZone+options.TimeFormat != "" {
		faults = append(faults, errors.New("the options Decode, TimeUnit, TimeZone and TimeFormat are for kafka.ReadAs"))
	}
	f, err := newFeed(options, elements.Spec{Type: beam.EncodedType{T: reflect.TypeFor[Record]()}, Raw: true})
	eventTime, config := coders.FuncOf("EventTime", options.EventTime, &faults), new(coders.Config)
	if err := errors.Join(append(faults, err)...); err != nil {
		return beam.PCollection{}, fmt.Errorf("kafka.Read: %w", err)
	}
	configure := func() {
		f.Elements.Timing, _ = coders.Configure(&blocks.Timing[Record]{Time: eventTime, MaxFuture: cmp.Or(options.MaxFuture, eventtime.DefaultMaxFuture)}) // It is registered.
		*config = f.config()
	}
	configure()
	source, _ := f.build(s.Scope("kafka.Read"), options.Readers, config)
	source.Follows = func(asking blocks.Asking) (bool, error) {
		if eventTime.Get() == nil && !asking.Mapped {
			eventTime = asking.Timing.(*blocks.Timing[Record]).Time
			configure()
		}
		return asking.Suits(blocks.TimeName(eventTime.Get())), nil
	}
	source.Reread = f.rereading(options.Readers)
	blocks.AddSource(s, source)
	return source.Output, nil
}

func newFeed(o ReadOptions, spec elements.Spec) (feed, error) {
	f := feed{Topics: o.Topics, Elements: spec, Options: stream.Options{
		Start: o.Start, Until: o.Until, IdleAfter: o.IdleAfter, KafkaConfig: o.ConfigFile, SchemaRegistry: o.SchemaRegistry, SkipLost: o.SkipLost,
	}}
	_, err := service.NewTopics(f.Topics, f.Options)
	switch {
	case len(o.Topics) == 0 || o.IdleAfter < 0 || o.Readers < 0 || o.MaxFuture < 0:
		err = errors.New("name at least one topic, and no negative IdleAfter, Readers or MaxFuture")
	case o.IdleAfter > 0 && o.Readers > 1:
		err = errors.Join(err, errors.New("IdleAfter needs one reader that sees all the partitions, so leave Readers out"))
	}
	return f, err
}

func (f feed) config() coders.Config {
	config, _ := coders.Configure(f) // It is registered, and its type has been checked.
	return config
}

func (f feed) build(s beam.Scope, readers int, config *coders.Config) (source blocks.Source, rejected beam.PCollection) {
	var encoded beam.PCollection
	if f.Options.Until != "" {
		source.Output, encoded = unbounded.ReadToEnd(s, config, readers, f.elementType())
	} else {
		source.Output, encoded = unbounded.ReadFeed(s, rand.Text(), config, max(1, readers), f.elementType())
	}
	rejected, source.Gathered = beam.ParDo2(s, sortBlocks, encoded)
	source.Starts = f.starting()
	return source, rejected
}

// rereading gives the feed's blocks.Source.Reread. Transforms that date the same elements alike share a reading.
func (f *feed) rereading(readers int) func(beam.Scope, blocks.Restamping) blocks.Source {
	readings := map[coders.Config]blocks.Source{}
	return func(s beam.Scope, restamping blocks.Restamping) blocks.Source {
		again := *f
		again.Restamping = &restamping
		config := again.config()
		if _, found := readings[config]; !found {
			source, _ := again.build(s.Scope("kafka.Reread"), readers, new(config)) // The first reading has the rejected records.
			readings[config] = blocks.Source{Output: source.Output}
		}
		return readings[config]
	}
}

// elementType is that of what the feed gives.
func (f feed) elementType() reflect.Type {
	if f.Restamping != nil {
		return f.Restamping.Type.T
	}
	return f.Elements.Type.T
}

// recordOf leaves no slice nil. Beam Go would skip such a field, where Flink expects to read it.
func recordOf(m *stream.Message) any {
	from := service.RecordOf(m)
	record := Record{
		Key: append([]byte{}, from.Key...), Value: append([]byte{}, m.Data...), Tombstone: m.Data == nil, Headers: []Header{},
		Topic: from.Topic, Partition: from.Number, Offset: from.Offset, Timestamp: from.Timestamp,
	}
	for key, value := range from.Headers() {
		record.Headers = append(record.Headers, Header{key, append([]byte{}, value...)})
	}
	return record
}
