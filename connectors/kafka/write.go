package kafka

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/connectors/internal/elements"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	service "github.com/tidemark-stream/tidemark/internal/stream/kafka"
)

func init() {
	register.Function2x1(func(context.Context, Record) error { return nil })
	coders.RegisterHot(func(f *writeFn) any { return f.ProcessElement })
	register.Function1x2(func(beam.T) (Record, error) { return Record{}, nil })
	coders.RegisterHot(func(f *asJSONFn) any { return f.ProcessElement })
}

// WriteOptions says where to write.
type WriteOptions struct {
	// Topic is the topic's address. It is required.
	Topic string
	// ConfigFile is as in [ReadOptions].
	ConfigFile string
	// CommandFormat makes [WriteJSON] give panes as the command writes its results: with times in RFC 3339, and the fields of the value
	// beside them, under the names that postgres.Upsert gives its columns.
	CommandFormat bool
}

// Write produces a PCollection<Record> to a topic. Records with one key go to one partition, the same that Kafka's
// Java client would choose.
//
// A bundle ends only once the broker has its records, so each is written at least once. A broken connection is
// retried. A missing topic or permission, or a record over the broker's limit, fails the job.
func Write(s beam.Scope, options WriteOptions, records beam.PCollection) error {
	if _, _, err := service.Split(options.Topic); err != nil {
		return fmt.Errorf("kafka.Write: %w", err)
	}
	if !records.IsValid() || records.Type().Type() != reflect.TypeFor[Record]() {
		return fmt.Errorf("kafka.Write: the input is %v, where a PCollection of kafka.Record is wanted", records)
	}
	beam.ParDo0(s.Scope("kafka.Write"), &writeFn{Options: options}, records)
	return nil
}

// WriteJSON is [Write] for a PCollection of any values, as package encoding/json gives them.
//
// A pane is keyed by its window and key, and a retraction is a tombstone, so a compacted topic is the current table. Each
// has the headers "retracted", "revision" and "timing", by which a reader can tell one that a crash or a replay has repeated
// after a newer one. A late element is keyed by its ID.
func WriteJSON(s beam.Scope, options WriteOptions, values beam.PCollection) error {
	format, err := elements.FormatOf(s, values, options.CommandFormat)
	if err != nil {
		return fmt.Errorf("kafka.WriteJSON: %w", err)
	}
	s = s.Scope("kafka.WriteJSON")
	return Write(s, options, beam.ParDo(s, &asJSONFn{format}, values))
}

type asJSONFn struct{ Format elements.Format }

func (f *asJSONFn) ProcessElement(value beam.T) (Record, error) {
	row, err := f.Format.Row(value)
	record := Record{Key: []byte(row.Key), Value: row.JSON, Tombstone: row.Deleted}
	if row.Revision > 0 {
		record.Headers = []Header{
			{"retracted", strconv.AppendBool(nil, row.Deleted)}, {"revision", []byte(strconv.Itoa(row.Revision))}, {"timing", []byte(row.Timing)},
		}
	}
	return record, err
}

type writeFn struct {
	Options WriteOptions
	topic   *service.Topic
}

func (f *writeFn) Setup() (err error) {
	f.topic, err = service.NewTopic(f.Options.Topic, f.Options.ConfigFile)
	return err
}

func (f *writeFn) ProcessElement(ctx context.Context, r Record) error {
	record := &kgo.Record{}
	if len(r.Key) > 0 {
		record.Key = r.Key
	}
	if !r.Tombstone {
		record.Value = append([]byte{}, r.Value...)
	}
	if r.Timestamp != 0 {
		record.Timestamp = time.UnixMilli(r.Timestamp)
	}
	for _, header := range r.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader(header))
	}
	return cause.Mark(f.topic.Add(ctx, record))
}

func (f *writeFn) FinishBundle(ctx context.Context) error { return cause.Mark(f.topic.Flush(ctx)) }

func (f *writeFn) Teardown() { f.topic.Close() }
