package store

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"sync"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// A segment is a header, a directory, the pages of an index, and blocks of entries in about the order of their times.
// The header has the directory's size and checksum, and the directory those of every page and block, so that any part
// can be read by itself. A page has an item for each key and block: 32 more bits of the key's hash, and the block's number.
const (
	headerSize = 8
	blockSize  = 64 << 10
	itemSize   = 6
	pageItems  = 1024
	// FullSegment is about the most bytes of entries that a writer should gather for one segment.
	FullSegment = 32 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// An encoder is the memory in which a segment is made.
type encoder struct {
	places, sorted []place
	items          []item
	blocks, pages  []byte
}

// A place is where an entry is among those that are being encoded.
type place struct {
	time       int64
	start, end uint32
}

type item struct {
	hash  uint64
	block uint16
}

var spareEncoders = sync.Pool{New: func() any { return new(encoder) }}

// Encode makes a segment of entries that follow each other. It gives write its parts, which last only for that call, with the
// number of the entries and their times.
func Encode(entries []byte, write func(count int64, times eventtime.Window, parts ...[]byte)) error {
	e := spareEncoders.Get().(*encoder)
	defer spareEncoders.Put(e)
	times, err := e.sortByTime(entries)
	if err != nil {
		return err
	}
	directory := e.cutBlocks(entries)
	directory = e.index(directory)
	header := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(len(directory))), crc32.Checksum(directory, castagnoli))
	write(int64(len(e.places)), times, header, directory, e.pages, e.blocks)
	return nil
}

// Write writes a segment as a whole file, which is about the times that about gives for those of its entries.
func Write(w *folder.Writer, entries []byte, about func(eventtime.Window) eventtime.Window) (folder.File, error) {
	defer w.Discard()
	err := Encode(entries, func(count int64, times eventtime.Window, parts ...[]byte) {
		w.WriteMany(count, about(times), nil)
		for _, part := range parts {
			w.WriteMany(0, eventtime.Window{}, part)
		}
	})
	if err != nil {
		return folder.File{}, err
	}
	return w.CloseOne()
}

// sortByTime goes by the first 22 bits in which the times differ, and keeps the order of those that are alike.
func (e *encoder) sortByTime(entries []byte) (times eventtime.Window, _ error) {
	times, e.places = eventtime.Window{Start: eventtime.EndOfTime, End: eventtime.BeginningOfTime}, e.places[:0]
	var entry Entry
	r := wire.NewReader(entries)
	for r.More() {
		start := len(entries) - r.Left()
		ReadEntry(&r, &entry)
		e.places = append(e.places, place{entry.Time, uint32(start), uint32(len(entries) - r.Left())})
		times.Start, times.End = min(times.Start, entry.Time), max(times.End, entry.Time+1)
	}
	if len(entries) <= blockSize {
		return times, r.Err()
	}
	const digit = 11
	lowest := max(0, bits.Len64(uint64(times.End-times.Start))-2*digit)
	e.sorted = wire.Resized(e.sorted, len(e.places))
	for _, shift := range [...]int{lowest, lowest + digit} {
		digitOf := func(p place) uint64 { return uint64(p.time-times.Start) >> (shift & 63) % (1 << digit) }
		var next [1<<digit + 1]uint32
		for _, p := range e.places {
			next[digitOf(p)+1]++
		}
		for i := range 1 << digit {
			next[i+1] += next[i]
		}
		for _, p := range e.places {
			at := &next[digitOf(p)]
			e.sorted[*at] = p
			*at++
		}
		e.places, e.sorted = e.sorted, e.places
	}
	return times, r.Err()
}

// cutBlocks gives the first part of the directory, and gathers the items.
func (e *encoder) cutBlocks(entries []byte) []byte {
	var (
		described []byte
		count     int
		entry     Entry
	)
	e.blocks, e.items = e.blocks[:0], e.items[:0]
	for rest := e.places; len(rest) > 0; count++ {
		start, least, greatest := len(e.blocks), eventtime.EndOfTime, eventtime.BeginningOfTime
		for ; len(rest) > 0 && len(e.blocks)-start < blockSize; rest = rest[1:] {
			e.blocks = append(e.blocks, entries[rest[0].start:rest[0].end]...)
			least, greatest = min(least, rest[0].time), max(greatest, rest[0].time)
		}
		var recent [1024]uint64 // It drops most of a block's repeated keys.
		for r := wire.NewReader(e.blocks[start:]); r.More(); {
			ReadEntry(&r, &entry)
			entry.eachKey(func(hash uint64) {
				if slot := &recent[hash%uint64(len(recent))]; *slot != hash {
					*slot, e.items = hash, append(e.items, item{hash, uint16(count)})
				}
			})
		}
		described = binary.AppendUvarint(binary.AppendVarint(described, least), uint64(greatest+1-least))
		described = describe(described, e.blocks[start:])
	}
	return append(binary.AppendUvarint(nil, uint64(count)), described...)
}

func describe(directory, part []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(directory, uint64(len(part))), uint64(crc32.Checksum(part, castagnoli)))
}

// index deals the items out to pages by the first bits of their hashes, and adds those to the directory.
func (e *encoder) index(directory []byte) []byte {
	pageBits := bits.Len(uint(len(e.items) / pageItems))
	ends := make([]int, 1<<pageBits)
	for _, it := range e.items {
		ends[pageOf(it.hash, pageBits)] += itemSize
	}
	size := 0
	for page := range ends {
		ends[page], size = size, size+ends[page]
	}
	e.pages = wire.Resized(e.pages, size)
	for _, it := range e.items {
		end := &ends[pageOf(it.hash, pageBits)]
		binary.LittleEndian.PutUint32(e.pages[*end:], uint32(it.hash))
		binary.LittleEndian.PutUint16(e.pages[*end+4:], it.block)
		*end += itemSize
	}
	directory, size = binary.AppendUvarint(directory, uint64(pageBits)), 0
	for _, end := range ends {
		directory, size = describe(directory, e.pages[size:end]), end
	}
	return directory
}

func pageOf(hash uint64, pageBits int) uint64 { return hash >> (64 - pageBits) }
