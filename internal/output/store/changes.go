package store

import (
	"encoding/binary"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A Change says that some events may count otherwise than they do. It holds no value of theirs.
type Change struct {
	Kind ChangeKind
	// Hash stands for the key or the id that they have.
	Hash  uint64
	Times eventtime.Window
}

// A ChangeKind says which of the events of some times a change touches.
type ChangeKind uint8

// The kinds.
const (
	OfTimes ChangeKind = iota
	OfKey
	OfID
	OfLate
)

// ChangeOfRecord is that of a record which a join's other input has gained or lost.
func ChangeOfRecord(number int, join settings.Join, row timeindex.Row) Change {
	c := Change{OfKey, hashKey(number+1, row.Key), AllTime}
	if join.Form != settings.Lookup {
		c.Times = join.Search().Events(eventtime.Window{Start: row.Time.Millis, End: row.Time.Millis + 1})
	}
	return c
}

// ChangeOfID asks which of the events of some times that have an entry's id counts.
func ChangeOfID(e *Entry, times eventtime.Window) Change {
	return Change{OfID, hashKey(IDKey, e.Key(IDKey)), times}
}

// ChangeOfLate is that of an event which was late by a watermark. The job leaves it out of the windows that end before that
// for as long as they are alive.
func ChangeOfLate(t, watermark int64) Change {
	return Change{Kind: OfLate, Times: eventtime.Window{Start: t, End: max(watermark, t+1)}}
}

// Append appends c for [EachChange]. All time takes two bytes.
func (c Change) Append(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(append(dst, byte(c.Kind)), c.Hash)
	if c.Times == AllTime {
		return append(dst, 0)
	}
	return binary.AppendVarint(binary.AppendUvarint(dst, uint64(c.Times.End-c.Times.Start)), c.Times.Start)
}

// EachChange visits changes that follow each other.
func EachChange(changes []byte, visit func(Change)) error {
	r := wire.NewReader(changes)
	for r.More() {
		c := Change{Kind: ChangeKind(r.Uint()), Hash: r.Fixed(), Times: AllTime}
		if length := int64(r.Uint()); length > 0 {
			c.Times.Start = r.Int()
			c.Times.End = c.Times.Start + length
		}
		if r.Err() == nil {
			visit(c)
		}
	}
	return r.Err()
}

// Wanted is the events that some changes of keys or ids touch. The zero value is none. It is for one goroutine.
type Wanted struct {
	// byHash has, for each key, times that surround those of its changes, and times those of all.
	byHash map[uint64]eventtime.Window
	times  eventtime.Window
	// These are made for the first search. A bitmap spares most of a page's items the map of what an index has of each hash.
	bitmap  []uint64
	byCheck map[uint32][]uint64
	byBits  map[int][]bool
}

// Add takes a change.
func (w *Wanted) Add(c Change) {
	if w.byHash == nil {
		w.byHash, w.times = map[uint64]eventtime.Window{}, c.Times
	}
	if earlier, known := w.byHash[c.Hash]; known {
		c.Times = c.Times.Hull(earlier)
	}
	w.byHash[c.Hash], w.times, w.byBits = c.Times, w.times.Hull(c.Times), nil
}

// Len counts the keys and ids.
func (w *Wanted) Len() int { return len(w.byHash) }

// Times surrounds the events. It is empty if there are none.
func (w *Wanted) Times() eventtime.Window { return w.times }

// Has reports whether an event is wanted.
func (w *Wanted) Has(e *Entry) bool {
	return slices.ContainsFunc(e.appendHashes(make([]uint64, 0, 8)), func(hash uint64) bool {
		times := w.byHash[hash]
		return times.Start <= e.Time && e.Time < times.End
	})
}

// pages marks those of an index that may have a wanted key.
func (w *Wanted) pages(pageBits int) []bool {
	if w.byBits == nil {
		w.bitmap, w.byCheck, w.byBits = make([]uint64, len(w.byHash)/2+64), map[uint32][]uint64{}, map[int][]bool{}
		for hash := range w.byHash {
			word, bit := w.bitOf(uint32(hash))
			*word |= bit
			w.byCheck[uint32(hash)] = append(w.byCheck[uint32(hash)], hash)
		}
	}
	if w.byBits[pageBits] == nil {
		w.byBits[pageBits] = make([]bool, 1<<pageBits)
		for hash := range w.byHash {
			w.byBits[pageBits][pageOf(hash, pageBits)] = true
		}
	}
	return w.byBits[pageBits]
}

func (w *Wanted) bitOf(check uint32) (word *uint64, bit uint64) {
	return &w.bitmap[uint64(check)*uint64(len(w.bitmap))>>32], 1 << (check & 63)
}

func (w *Wanted) mayHave(page uint64, pageBits int, check uint32) bool {
	if word, bit := w.bitOf(check); *word&bit == 0 {
		return false
	}
	for _, hash := range w.byCheck[check] {
		if pageOf(hash, pageBits) == page {
			return true
		}
	}
	return false
}
