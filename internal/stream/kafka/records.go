package kafka

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Record is what Kafka has of a message besides its value. It lasts as long as the message.
type Record struct {
	stream.Partition
	Offset, Timestamp int64
	// Key is nil if the record has none.
	Key []byte

	headers []byte
}

// A partition is the [stream.Metadata] of its messages. Their Details are the timestamp, and then the key and the headers
// as Kafka writes them.
type partition stream.Partition

// RecordOf takes a message from Kafka.
func RecordOf(m *stream.Message) Record {
	details := wire.NewReader(m.Details)
	r := Record{Partition: stream.Partition(*m.Metadata.(*partition)), Offset: m.Position, Timestamp: int64(details.Fixed()), Key: nullable(&details)}
	r.headers = details.Take(uint64(details.Left()))
	return r
}

// TimestampOf is a quicker [RecordOf], for only that field.
func TimestampOf(m *stream.Message) int64 {
	details := wire.NewReader(m.Details)
	return int64(details.Fixed())
}

func (*partition) Field(m *stream.Message, name string) (text string, found bool) {
	if !strings.HasPrefix(name, fieldPrefix) {
		return "", false
	}
	return new(RecordOf(m)).Field(name)
}

func (*partition) Origin(m *stream.Message) (folder.Source, map[string]string) {
	return new(RecordOf(m)).Origin()
}

// The prefix of the fields that a record has besides those of its value.
const fieldPrefix, headerPrefix = "kafka.", "headers."

// Headers yields the record's headers in order.
func (r *Record) Headers() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		in := wire.NewReader(r.headers)
		for n := in.Int(); n > 0 && in.Err() == nil && yield(string(nullable(&in)), nullable(&in)); n-- {
		}
	}
}

// Field gives kafka.key, kafka.timestamp, kafka.topic, kafka.partition, kafka.offset or kafka.headers.NAME.
func (r *Record) Field(name string) (text string, found bool) {
	switch name, ours := strings.CutPrefix(name, fieldPrefix); {
	case !ours:
	case name == "key":
		return string(r.Key), true
	case name == "timestamp" && r.Timestamp >= 0:
		return timetext.FormatTime(r.Timestamp), true
	case name == "topic":
		return r.Topic, true
	case name == "partition":
		return strconv.Itoa(int(r.Number)), true
	case name == "offset":
		return strconv.FormatInt(r.Offset, 10), true
	case strings.HasPrefix(name, headerPrefix):
		for header, value := range r.Headers() {
			if header == name[len(headerPrefix):] { // The last of that name counts, as in Kafka's own clients.
				text, found = string(value), true
			}
		}
	}
	return text, found
}

// Origin gives the record's place, and its key, timestamp and headers under their names as fields.
func (r *Record) Origin() (folder.Source, map[string]string) {
	attributes := map[string]string{}
	attributes[fieldPrefix+"timestamp"], _ = r.Field(fieldPrefix + "timestamp")
	if r.Key != nil {
		attributes[fieldPrefix+"key"] = string(r.Key)
	}
	for header, value := range r.Headers() {
		attributes[fieldPrefix+headerPrefix+header] = string(value)
	}
	return folder.Source{Topic: r.Topic, Partition: r.Number, Offset: r.Offset}, attributes
}

func nullable(r *wire.Reader) []byte {
	if size := r.Int(); size >= 0 {
		return r.Take(uint64(size))
	}
	return nil
}

// The layout of a record batch, from Kafka's protocol guide.
const (
	lengthEnd, magicAt, checksummedFrom = 12, 16, 21

	codecBits, logAppendTimeBit, transactionalBit, controlBit = 7, 1 << 3, 1 << 4, 1 << 5
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A batchReader reads the record batches of a fetch in place. kgo.ProcessFetchPartition does the same, and a test holds
// the two equal, but it makes a struct of each record, which BenchmarkReadingBatches shows to take four times as long.
type batchReader struct {
	decompressor kgo.Decompressor
	message      stream.Message
	details      []byte
	// epoch is that of the batch that the last read got into.
	epoch stream.Epoch
}

// read visits the committed records of a range, and gives the offset after the last that it got past. It stops where
// the epoch changes.
func (b *batchReader) read(fetched *kmsg.FetchResponseTopicPartition, r stream.Range, visit func(*stream.Message) error) (next int64, err error) {
	aborted := slices.Clone(fetched.AbortedTransactions)
	next, b.message.Metadata = r.From, new(partition(r.Partition))
	for data := fetched.RecordBatches; len(data) > magicAt && next < r.To && err == nil; {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[8:]))
		if size > len(data) { // A fetch may end in the middle of a batch.
			break
		}
		var batch kmsg.RecordBatch
		if data[magicAt] != 2 {
			return next, fmt.Errorf("%v has records from before Kafka 0.11 at offset %d, whose format Tidemark doesn't read", r.Partition, next)
		} else if batch.ReadFrom(data[:size]) != nil || crc32.Checksum(data[checksummedFrom:size], castagnoli) != uint32(batch.CRC) {
			return next, fmt.Errorf("%v is damaged at offset %d: a batch's checksum is wrong", r.Partition, next)
		}
		before, epoch := next, stream.Epoch(max(0, batch.PartitionLeaderEpoch+1))
		if next > r.From && epoch != b.epoch {
			break
		}
		// A producer's transaction lasts from its first offset up to that producer's next marker.
		isOwn := func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
			return t.ProducerID == batch.ProducerID && t.FirstOffset <= batch.FirstOffset
		}
		if batch.Attributes&controlBit != 0 {
			aborted = slices.DeleteFunc(aborted, isOwn)
		} else if batch.Attributes&transactionalBit == 0 || !slices.ContainsFunc(aborted, isOwn) {
			next, err = b.readRecords(&batch, r, next, visit)
		}
		if err == nil {
			next, data = max(next, min(r.To, batch.FirstOffset+int64(batch.LastOffsetDelta)+1)), data[size:]
		}
		if next > before {
			b.epoch = epoch
		}
	}
	return next, err
}

func (b *batchReader) readRecords(batch *kmsg.RecordBatch, r stream.Range, next int64, visit func(*stream.Message) error) (int64, error) {
	if b.decompressor == nil {
		b.decompressor = kgo.DefaultDecompressor()
	}
	data, err := b.decompressor.Decompress(batch.Records, kgo.CompressionCodecType(batch.Attributes&codecBits))
	m, records := &b.message, wire.NewReader(data)
	for err == nil && records.More() && next < r.To {
		in := wire.NewReader(nullable(&records))
		in.Take(1) // A record's attributes are unused.
		timestamp := batch.FirstTimestamp + in.Int()
		m.Position, m.Arrival, m.Unreadable = batch.FirstOffset+in.Int(), windowing.NoTime, nil
		if batch.Attributes&logAppendTimeBit != 0 {
			timestamp, m.Arrival = batch.MaxTimestamp, batch.MaxTimestamp
		}
		atKey := in
		nullable(&in)
		key := atKey.Take(uint64(atKey.Left() - in.Left()))
		m.Data = nullable(&in)
		headers := in.Take(uint64(in.Left()))
		err = in.Err()
		if err != nil || m.Position < next || m.Position >= r.To {
			continue
		}
		b.details = append(append(binary.LittleEndian.AppendUint64(b.details[:0], uint64(timestamp)), key...), headers...)
		m.Details = b.details
		if err := visit(m); err != nil {
			return next, err
		}
		next = m.Position + 1
	}
	if err != nil {
		err = fmt.Errorf("%v is damaged at offset %d: %w", r.Partition, next, err)
	}
	return next, err
}
