// Package timeindex finds rows by key and time: the first from a time on, or the last up to it.
package timeindex

import (
	"bytes"
	"cmp"
	"iter"
	"runtime"
	"slices"
	"sort"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// An Index is safe for concurrent use. Beside the rows themselves it takes 24 bytes for each, and 16 more for each that shares its key.
type Index struct {
	rows []byte
	// slots is a hash table of the keys, with open addressing.
	slots   []slot
	entries []entry
}

// A slot with a count has a key, which is that of the row at an offset. If it has several rows, their entries are from
// first on, by time and then in their own order.
type slot struct{ check, row, first, count uint32 }

type entry struct {
	millis int64
	nanos  int32
	// payload is an offset in the rows.
	payload uint32
}

func (e entry) time() wire.Time { return wire.Time{Millis: e.millis, Nanos: e.nanos} }

func (e entry) compare(other entry) int {
	return cmp.Or(e.time().Compare(other.time()), cmp.Compare(e.payload, other.payload))
}

// New indexes those of up to 4 GiB of rows whose payload is wanted, or with nil all of them, and keeps the rows.
func New(rows []byte, wanted func(payload []byte) bool) (*Index, error) {
	x, count := &Index{rows: rows}, uint32(0)
	if err := x.each(wanted, func(uint32, []byte, entry) { count++ }); err != nil {
		return nil, err
	}
	x.slots = make([]slot, count+count/2+1)
	_ = x.each(wanted, func(row uint32, key []byte, _ entry) { // The rows have been checked.
		s, check := x.find(key)
		if s.count == 0 {
			s.check, s.row = check, row
		}
		s.count++
	})
	// Each first starts past its entries, and counts down to them.
	past := uint32(0)
	for i := range x.slots {
		if s := &x.slots[i]; s.count > 1 {
			past += s.count
			s.first = past
		}
	}
	if past == 0 {
		return x, nil
	}
	x.entries = make([]entry, past)
	_ = x.each(wanted, func(_ uint32, key []byte, e entry) {
		if s, _ := x.find(key); s.count > 1 {
			s.first--
			x.entries[s.first] = e
		}
	})
	for _, s := range x.slots {
		if s.count > 1 {
			slices.SortFunc(x.entries[s.first:][:s.count], entry.compare)
		}
	}
	return x, nil
}

func (x *Index) each(wanted func([]byte) bool, visit func(row uint32, key []byte, e entry)) error {
	r := wire.NewReader(x.rows)
	offset := func() uint32 { return uint32(len(x.rows) - r.Left()) }
	for r.More() {
		row := offset()
		key, time := r.Bytes(), r.Time()
		e := entry{time.Millis, time.Nanos, offset()}
		if payload := r.Bytes(); r.Err() == nil && (wanted == nil || wanted(payload)) {
			visit(row, key, e)
		}
	}
	return r.Err()
}

// find gives a key's slot, or the free one where it would be.
func (x *Index) find(key []byte) (_ *slot, check uint32) {
	hash := xxh3.Hash(key)
	check = uint32(hash)
	for i := x.firstSlot(hash); ; i++ {
		if i == len(x.slots) {
			i = 0
		}
		if s := &x.slots[i]; s.count == 0 || s.check == check && bytes.Equal(KeyAt(x.rows, s.row), key) {
			return s, check
		}
	}
}

// Prefetch brings what a search for some keys will read into the processor's cache. A large index misses that twice for each key,
// and here those waits overlap.
func (x *Index) Prefetch(keys *wire.Strings, rows []int32) {
	const cached, step = 256 << 10, 64
	var slots [step]*slot
	for ; len(rows) > 0 && len(x.rows) > cached; rows = rows[min(step, len(rows)):] {
		var sum uint32
		some := rows[:min(step, len(rows))]
		for i, row := range some {
			slots[i] = &x.slots[x.firstSlot(xxh3.Hash(keys.At(row)))]
		}
		for _, s := range slots[:len(some)] {
			sum += uint32(x.rows[s.row]) + uint32(x.rows[min(int(s.row)+24, len(x.rows)-1)])
		}
		runtime.KeepAlive(sum)
	}
}

func (x *Index) firstSlot(hash uint64) int { return int(hash >> 32 * uint64(len(x.slots)) >> 32) }

// Keys yields each key once.
func (x *Index) Keys(yield func([]byte) bool) {
	for _, s := range x.slots {
		if s.count > 0 && !yield(KeyAt(x.rows, s.row)) {
			return
		}
	}
}

// Nearest gives the time of a key's row that is closest to t, and false if the key has none.
func (x *Index) Nearest(key []byte, t wire.Time) (wire.Time, bool) {
	entries := x.entriesOf(key, new([1]entry))
	if len(entries) == 0 {
		return wire.Time{}, false
	}
	after := min(firstFrom(entries, t), len(entries)-1)
	before := max(after-1, 0)
	if t.Millis-entries[before].millis <= entries[after].millis-t.Millis {
		return entries[before].time(), true
	}
	return entries[after].time(), true
}

// entriesOf puts the entry of a key with one row in only.
func (x *Index) entriesOf(key []byte, only *[1]entry) []entry {
	if len(x.slots) == 1 { // It is empty.
		return nil
	}
	s, _ := x.find(key)
	if s.count != 1 {
		return x.entries[s.first:][:s.count]
	}
	r := wire.NewReader(x.rows[s.row:])
	r.Bytes()
	time := r.Time()
	only[0] = entry{time.Millis, time.Nanos, uint32(len(x.rows) - r.Left())}
	return only[:]
}

func (x *Index) payload(e entry) []byte {
	r := wire.NewReader(x.rows[e.payload:])
	return r.Bytes()
}

func firstFrom(entries []entry, t wire.Time) int {
	return sort.Search(len(entries), func(i int) bool { return entries[i].time().Compare(t) >= 0 })
}

func firstAfter(entries []entry, t wire.Time) int {
	return sort.Search(len(entries), func(i int) bool { return entries[i].time().Compare(t) > 0 })
}

// Search yields the times and payloads of a key's rows that are within reach of a time, the best match first.
func (x *Index) Search(key []byte, from wire.Time, reach Reach) iter.Seq2[wire.Time, []byte] {
	return func(yield func(wire.Time, []byte) bool) {
		entries, to := x.entriesOf(key, new([1]entry)), reach.Farthest(from)
		if reach.Backward {
			for i := firstAfter(entries, from) - 1; i >= 0 && entries[i].time().Compare(to) >= 0; i-- {
				if !yield(entries[i].time(), x.payload(entries[i])) {
					return
				}
			}
			return
		}
		for i := firstFrom(entries, from); i < len(entries) && entries[i].time().Compare(to) <= 0; i++ {
			if !yield(entries[i].time(), x.payload(entries[i])) {
				return
			}
		}
	}
}

// Rows gives those that it was made of.
func (x *Index) Rows() []byte { return x.rows }
