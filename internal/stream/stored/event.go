package stored

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/store"
)

// An Event is a stored one on its way to its windows.
type Event struct {
	store.Entry
	// Matches has one for each join with a stream that it has been through, each with its length.
	Matches []byte
}

// Append appends e for [ReadEvent].
func (e *Event) Append(dst []byte) []byte { return append(e.Entry.Append(dst), e.Matches...) }

// ReadEvent fills an event, which then points into data.
func ReadEvent(data []byte, e *Event) error {
	r := wire.NewReader(data)
	store.ReadEntry(&r, &e.Entry)
	e.Matches = r.Take(uint64(r.Left()))
	return r.Err()
}

// Shard gives the shard of a join's stage that it goes to. One with no key matches nothing, and may wait in any.
func (e *Event) Shard(join, shards int) int {
	if key := e.Key(join + 1); len(key) > 0 {
		return ShardOf(key, shards)
	}
	return int(e.Serial.N % int64(shards))
}

// A Record is one of a stream, on its way to its join.
type Record struct {
	Join int
	// Delivery is zero unless its message may come again.
	Delivery wire.Hash
	timeindex.Row
}

// Append appends r for [ReadRecord].
func (r *Record) Append(dst []byte) []byte {
	dst = r.Row.Append(binary.AppendUvarint(dst, uint64(r.Join)))
	if r.Delivery == (wire.Hash{}) {
		return dst
	}
	return r.Delivery.Append(dst)
}

// ReadRecord gives one that points into data.
func ReadRecord(data []byte) (Record, error) {
	in := wire.NewReader(data)
	r := Record{Join: int(in.Uint()), Row: timeindex.ReadRow(&in)}
	if in.More() {
		r.Delivery = in.Hash()
	}
	return r, in.Err()
}

// ShardOf gives the shard of a join's stage that has a key. Folders depend on its answers.
func ShardOf(key []byte, shards int) int { return int(xxh3.Hash(key) % uint64(shards)) }
