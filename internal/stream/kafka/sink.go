package kafka

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

const (
	// A batch stays under a broker's default limit of 1 MiB, or under the topic's own. If the account may not ask for
	// that, a refusal halves the batches, down to leastBatchBytes.
	mostBatchBytes, leastBatchBytes = 1_000_000, 1024
	mostKeyBytes                    = 64_000
	// A producer retries in silence, so one that delivers nothing for stallTime is taken to be cut off.
	stallTime = 2 * time.Second
)

// A Topic produces records, in order for each key. It is for one goroutine, and is a [stream.Sink].
type Topic struct {
	brokers      []string
	name, config string
	kafka        *kgo.Client
	failure      atomic.Pointer[error]
	delivered    atomic.Int64
	// batchBytes is zero until the topic has been asked. unflushed holds the records that may have to be sent again.
	batchBytes     int32
	unflushed      []*kgo.Record
	unflushedBytes int
	// holdsLines says that the records are those of Write.
	holdsLines bool
}

// NewTopic gives the topic at an address. It connects when it is first used.
func NewTopic(address, configFile string) (*Topic, error) {
	brokers, name, err := Split(address)
	return &Topic{brokers: brokers, name: name, config: configFile}, err
}

func newSink(address string, options stream.Options) (stream.Sink, error) {
	return NewTopic(address, options.KafkaConfig)
}

func (t *Topic) connect(ctx context.Context) (err error) {
	if t.kafka == nil {
		t.kafka, err = Dial(ctx, t.brokers, t.config, kgo.ProducerBatchMaxBytes(cmp.Or(t.batchBytes, mostBatchBytes)),
			kgo.DefaultProduceTopic(t.name), kgo.MaxBufferedRecords(math.MaxInt32), kgo.MetadataMinAge(time.Second), kgo.RetryTimeout(2*time.Second))
	}
	return err
}

// Create makes the topic, unless it exists.
func (t *Topic) Create(ctx context.Context, partitions int32) error {
	if err := t.connect(ctx); err != nil {
		return err
	}
	_, err := kadm.NewClient(t.kafka).CreateTopic(ctx, partitions, -1, nil, t.name)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	} else if err != nil {
		return t.explain(err)
	}
	return t.Check(ctx)
}

// Check fails if the topic is known not to exist, or the login to be wrong.
func (t *Topic) Check(ctx context.Context) error {
	if err := t.connect(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*missingFor)
	defer cancel()
	var err error
	for started := time.Now(); ; time.Sleep(missingFor / 50) {
		var described *kmsg.MetadataResponse
		if described, err = describe(ctx, t.kafka, t.name); err == nil && len(described.Topics) == 1 {
			err = kerr.ErrorForCode(described.Topics[0].ErrorCode)
		}
		if !errors.Is(err, kerr.UnknownTopicOrPartition) || time.Since(started) > missingFor {
			break
		}
	}
	if err = t.explain(err); stream.IsUnavailable(err) {
		return nil
	}
	return err
}

func (t *Topic) explain(err error) error {
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return missing(t.name, t.brokers)
	} else if err != nil {
		err = fmt.Errorf("the topic %s: %w", t.name, err)
	}
	return explain(err, t.brokers)
}

// limit learns how large a batch may be, unless that is known.
func (t *Topic) limit(ctx context.Context) error {
	if t.batchBytes > 0 {
		return nil
	}
	if err := t.Check(ctx); err != nil {
		return err
	}
	c, err := loadConfig(ctx, t.config)
	if err != nil {
		return err
	}
	least := int64(mostBatchBytes)
	for _, text := range []string{topicSettings(ctx, t.kafka, t.name)["max.message.bytes"], c["max.request.size"], c["message.max.bytes"]} {
		if size, err := strconv.ParseInt(text, 10, 32); err == nil {
			least = min(least, size)
		}
	}
	return t.reconnect(ctx, int32(least))
}

func (t *Topic) reconnect(ctx context.Context, batchBytes int32) error {
	t.Close()
	t.kafka, t.batchBytes = nil, max(batchBytes, leastBatchBytes)
	return t.connect(ctx)
}

// mostUnflushed bounds the memory of records that the broker may not have yet.
const mostUnflushed = 16 << 20

// Add takes a record, which it keeps. The broker has it after the next Flush.
func (t *Topic) Add(ctx context.Context, record *kgo.Record) error {
	if err := t.limit(ctx); err != nil {
		return err
	}
	t.unflushed, t.unflushedBytes = append(t.unflushed, record), t.unflushedBytes+len(record.Key)+len(record.Value)+200
	t.produce(ctx, record)
	if t.unflushedBytes > mostUnflushed {
		return t.Flush(ctx)
	}
	return nil
}

func (t *Topic) produce(ctx context.Context, record *kgo.Record) {
	t.kafka.Produce(ctx, record, func(_ *kgo.Record, err error) {
		t.delivered.Add(1)
		if err != nil {
			t.failure.CompareAndSwap(nil, &err)
		}
	})
}

// Flush returns once the broker has every record. It retries a fault that may pass until the context ends. After a
// refusal all are sent again, so that the last of each key is still the last.
func (t *Topic) Flush(ctx context.Context) error {
	if t.unflushed == nil {
		return nil
	}
	defer func() { t.unflushed, t.unflushedBytes = nil, 0 }()
	return stream.Retry(ctx, func() error {
		if err := t.awaitAnswers(ctx); err != nil {
			return err
		}
		failure := t.failure.Swap(nil)
		if failure == nil {
			return nil
		}
		err := t.explain(*failure)
		if (errors.Is(*failure, kerr.MessageTooLarge) || errors.Is(*failure, kerr.RecordListTooLarge)) && t.batchBytes > leastBatchBytes {
			err = cmp.Or(t.reconnect(ctx, t.batchBytes/2), error(stream.UnavailableError{Err: err}))
		}
		if errors.Is(*failure, kerr.UnknownTopicID) { // The topic has been made again, and the client holds on to the old one's id.
			t.kafka.PurgeTopicsFromClient(t.name)
		}
		for i := 0; i < len(t.unflushed) && stream.IsUnavailable(err); i++ {
			was := t.unflushed[i]
			again := &kgo.Record{Key: was.Key, Value: was.Value, Headers: was.Headers, Timestamp: was.Timestamp}
			if t.holdsLines {
				t.shrink(again)
			}
			t.produce(ctx, again)
		}
		return err
	})
}

func (t *Topic) awaitAnswers(ctx context.Context) error {
	for before := int64(-1); before != t.delivered.Load(); {
		before = t.delivered.Load()
		waiting, cancel := context.WithTimeout(ctx, stallTime)
		err := t.kafka.Flush(waiting)
		cancel()
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return cmp.Or(t.Check(ctx), t.explain(errors.New("no broker takes its records")))
}

// shrink makes the record of a line fit a batch. The folder has what is left out.
func (t *Topic) shrink(record *kgo.Record) {
	if len(record.Key) > min(mostKeyBytes, int(t.batchBytes)/2) {
		record.Key = fmt.Appendf(nil, "sha256:%x", sha256.Sum256(record.Key))
	}
	if len(record.Value) > min(int(t.batchBytes)*9/10, int(t.batchBytes)-len(record.Key)-256) {
		record.Value = []byte(`{"too_large":true}`)
	}
}

// Write produces a record for each line. A pane is keyed by its window and key, and a retraction is a tombstone, so a
// compacted topic is the current table. A late or rejected line is keyed by its source.
func (t *Topic) Write(ctx context.Context, dir string, _ *folder.Summary, files []folder.File) error {
	if err := t.limit(ctx); err != nil {
		return err
	}
	t.holdsLines = true
	const start, end, key, source, retracted = 0, 1, 2, 3, 4
	members := []string{"window_start", "window_end", "key", "source", "retracted", "revision", "timing", "reason"}
	picker, values := jsonfields.NewPicker(members).Enclosing(), make([]jsonfields.Value, len(members))
	err := folder.Lines(ctx, dir, files, func(line []byte) error {
		if err := picker.Pick(line, values); err != nil {
			return err
		}
		record := &kgo.Record{Key: bytes.Clone(values[source].Text)}
		if len(values[start].Text) > 0 {
			record.Key = fmt.Appendf(nil, `{"window_start":"%s","window_end":"%s","key":%s}`, values[start].Text, values[end].Text, values[key].Text)
		}
		for i := retracted; i < len(members); i++ {
			if len(values[i].Text) > 0 {
				record.Headers = append(record.Headers, kgo.RecordHeader{Key: members[i], Value: bytes.Clone(values[i].Text)})
			}
		}
		if string(values[retracted].Text) != "true" {
			record.Value = bytes.Clone(line)
		}
		t.shrink(record)
		return t.Add(ctx, record)
	})
	if err != nil {
		return err
	}
	return t.Flush(ctx)
}

// Close drops what hasn't been flushed.
func (t *Topic) Close() {
	if t.kafka != nil {
		t.kafka.Close()
	}
}
