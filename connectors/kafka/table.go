package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/connectors/internal/elements"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/unbounded"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	service "github.com/tidemark-stream/tidemark/internal/stream/kafka"
	"github.com/tidemark-stream/tidemark/transforms"
)

func init() { coders.Register(&tableFn{}) }

// ReadTable reads topics to their end, and gives a bounded PCollection<T> with the last record of each key, for
// transforms.Lookup. Values fill the struct as in [ReadAs], but it needs no stamp. Key must be a top-level function that an init
// function has passed to transforms.Register or RegisterJoin.
//
// A tombstone removes the rows whose record had its Kafka key, or whose own key is that text. Within a partition the offsets
// say which record is later, and between partitions the timestamps. A record that can't be read fails the job, unless a later
// one has its Kafka key.
//
// The end is that of Until, and by default where the topics end when the pipeline starts. Later records are not read, not
// even by a job that resumes from a checkpoint. One worker reads the whole table, and holds it in memory while it does.
func ReadTable[T any](s beam.Scope, options ReadOptions, key func(T) string) (beam.PCollection, error) {
	spelling := settings.Reading{TimeUnit: options.TimeUnit, TimeZone: options.TimeZone, TimeFormat: options.TimeFormat}
	spec, err := elements.TableSpecOf[T, Record](options.Decode, spelling)
	faults := []error{err}
	if options.EventTime != nil || options.MaxFuture != 0 || options.IdleAfter != 0 || options.Readers != 0 {
		faults = append(faults, errors.New("a table has no watermark and one reader, so leave EventTime, MaxFuture, IdleAfter and Readers out of the options"))
	}
	var keyName string
	if key == nil {
		faults = append(faults, errors.New("the function that gives a row's key is nil"))
	} else if keyName, err = coders.NameOf("the key", key); err != nil {
		faults = append(faults, err)
	}
	options.Until = cmp.Or(options.Until, "end")
	f, err := newFeed(options, spec)
	if err := errors.Join(append(faults, err)...); err != nil {
		return beam.PCollection{}, fmt.Errorf("kafka.ReadTable: %w", err)
	}
	s, f.Table = s.Scope("kafka.ReadTable"), true
	return beam.ParDo(s, &tableFn{Feed: f.config(), Key: keyName}, beam.Impulse(s), beam.TypeDefinition{Var: beam.TType, T: spec.Type.T}), nil
}

// A change is one record of a table's topic. It has a row, or a reason why not, unless it is a tombstone.
type change struct {
	partition         string
	offset, timestamp int64
	kafkaKey          string
	row               any
	rejected          *transforms.RejectedRecord
}

func (f *fetcher) changeOf(m *stream.Message, partition string, d elements.Decoded) change {
	c := change{partition: partition, offset: m.Position, timestamp: service.TimestampOf(m), kafkaKey: string(service.RecordOf(m).Key)}
	switch {
	case m.Data == nil:
	case d.Rejected != nil:
		c.rejected = d.Rejected
	default:
		c.row = f.decoder.Element()
	}
	return c
}

func (c change) compare(other change) int {
	if c.partition == other.partition {
		return cmp.Compare(c.offset, other.offset)
	}
	return cmp.Or(cmp.Compare(c.timestamp, other.timestamp), cmp.Compare(c.partition, other.partition))
}

// lastChanges has each partition's last change of each key. Timestamps may fall within a partition, so partitions can be
// compared only once each has been read.
type lastChanges map[string][]change

func (l lastChanges) add(key string, c change) {
	for i, earlier := range l[key] {
		if earlier.partition == c.partition {
			l[key][i] = c
			return
		}
	}
	l[key] = append(l[key], c)
}

// follows reports whether a key has a change after this one.
func (l lastChanges) follows(key string, c change) bool {
	return key != "" && slices.ContainsFunc(l[key], func(other change) bool { return other.compare(c) > 0 })
}

// A table is what is left of the changes so far. Rows go by their own keys, and the rest by Kafka's.
type table struct {
	keyOf reflect.Value

	rows, tombstones, records lastChanges
}

func (t *table) add(c change) {
	if c.kafkaKey != "" || c.rejected != nil { // No record replaces one that has no key.
		t.records.add(c.kafkaKey, c)
	}
	switch {
	case c.row != nil:
		t.rows.add(t.keyOf.Call([]reflect.Value{reflect.ValueOf(c.row)})[0].String(), c)
	case c.rejected == nil:
		t.tombstones.add(c.kafkaKey, c)
	}
}

// check fails if the last record of some key could not be read.
func (t *table) check() error {
	var unread []change
	for _, changes := range t.records {
		if last := slices.MaxFunc(changes, change.compare); last.rejected != nil {
			unread = append(unread, last)
		}
	}
	if len(unread) == 0 {
		return nil
	}
	first := slices.MinFunc(unread, change.compare)
	return fmt.Errorf("kafka.ReadTable can't read the record of %s at offset %d, so the table would be wrong: %s; "+
		"send a new record or a tombstone with its key, or read it with ReadOptions.Decode", first.partition, first.offset, first.rejected.Detail)
}

func (t *table) each(visit func(row beam.T)) {
	for key, changes := range t.rows {
		last := slices.MaxFunc(changes, change.compare)
		if !t.tombstones.follows(last.kafkaKey, last) && !t.tombstones.follows(key, last) {
			visit(last.row)
		}
	}
}

type tableFn struct {
	Feed coders.Config
	Key  string
}

func (f *tableFn) ProcessElement(ctx context.Context, _ []byte, emit func(beam.T)) error {
	t, err := f.read(ctx)
	if err == nil {
		t.each(emit)
	}
	return cause.Mark(err)
}

func (f *tableFn) read(ctx context.Context) (*table, error) {
	keyOf, keyErr := coders.Find(f.Key)
	topics, err := coders.Build[feed](f.Feed)
	if err := errors.Join(keyErr, err); err != nil {
		return nil, err
	}
	reader, err := topics.Open(ctx, unbounded.Start{Parts: 1})
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	t := &table{keyOf: keyOf, rows: lastChanges{}, tombstones: lastChanges{}, records: lastChanges{}}
	out := unbounded.Outputs{Element: func(_ beam.EventTime, c beam.T) { t.add(c.(change)) }, Block: func(beam.EventTime, int64, []byte) {}}
	for err == nil {
		_, err = reader.Poll(ctx, out)
	}
	if err != io.EOF { //nolint:errorlint // One that wraps it is a failure.
		return nil, err
	}
	return t, t.check()
}
