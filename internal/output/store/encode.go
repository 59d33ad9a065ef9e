package store

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"slices"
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
	hashes         []uint64
	items          []item
	blocks, pages  []byte
}

// A place is where an entry is among those that are being encoded, and where the hashes of its keys are.
type place struct {
	time                   int64
	start, end             uint32
	firstHash, endOfHashes uint32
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

// sortByTime goes by the first bits in which the times differ, and keeps the order of those that are alike.
func (e *encoder) sortByTime(entries []byte) (times eventtime.Window, _ error) {
	const usualEntry = 32
	times = eventtime.Window{Start: eventtime.EndOfTime, End: eventtime.BeginningOfTime}
	e.places, e.hashes = slices.Grow(e.places[:0], len(entries)/usualEntry), slices.Grow(e.hashes[:0], len(entries)/usualEntry)
	var entry Entry
	r := wire.NewReader(entries)
	for r.More() {
		start, firstHash := len(entries)-r.Left(), len(e.hashes)
		ReadEntry(&r, &entry)
		e.hashes = entry.appendHashes(e.hashes)
		e.places = append(e.places, place{entry.Time, uint32(start), uint32(len(entries) - r.Left()), uint32(firstHash), uint32(len(e.hashes))})
		times.Start, times.End = min(times.Start, entry.Time), max(times.End, entry.Time+1)
	}
	if len(entries) <= blockSize {
		return times, r.Err()
	}
	// Entries mostly come in about their order, so that one digit is quick. It takes two where that leaves too many alike.
	highest := max(0, bits.Len64(uint64(times.End-times.Start))-digit)
	if counts := e.countDigits(times.Start, highest); int(slices.Max(counts[:]))*len(entries)/len(e.places) <= 2*blockSize || highest == 0 {
		e.sortByDigit(times.Start, highest, counts)
		return times, r.Err()
	}
	for _, shift := range [...]int{max(0, highest-digit), highest} {
		e.sortByDigit(times.Start, shift, e.countDigits(times.Start, shift))
	}
	return times, r.Err()
}

// digit is the number of bits by which one pass sorts.
const digit = 11

func digitOf(p *place, least int64, shift int) uint64 {
	return uint64(p.time-least) >> (shift & 63) % (1 << digit)
}

func (e *encoder) countDigits(least int64, shift int) (counts [1 << digit]uint32) {
	for i := range e.places {
		counts[digitOf(&e.places[i], least, shift)]++
	}
	return counts
}

func (e *encoder) sortByDigit(least int64, shift int, next [1 << digit]uint32) {
	var before uint32
	for i, count := range next {
		next[i], before = before, before+count
	}
	e.sorted = wire.Resized(e.sorted, len(e.places))
	for i := range e.places {
		at := &next[digitOf(&e.places[i], least, shift)]
		e.sorted[*at] = e.places[i]
		*at++
	}
	e.places, e.sorted = e.sorted, e.places
}

// cutBlocks gives the first part of the directory, and gathers the items.
func (e *encoder) cutBlocks(entries []byte) []byte {
	var (
		described []byte
		count     int
	)
	e.blocks, e.items = slices.Grow(e.blocks[:0], len(entries)), slices.Grow(e.items[:0], len(e.hashes))
	for rest := e.places; len(rest) > 0; count++ {
		var recent [1024]uint64 // It drops most of a block's repeated keys.
		start, least, greatest := len(e.blocks), eventtime.EndOfTime, eventtime.BeginningOfTime
		for ; len(rest) > 0 && len(e.blocks)-start < blockSize; rest = rest[1:] {
			p := &rest[0]
			e.blocks, least, greatest = append(e.blocks, entries[p.start:p.end]...), min(least, p.time), max(greatest, p.time)
			for _, hash := range e.hashes[p.firstHash:p.endOfHashes] {
				if slot := &recent[hash%uint64(len(recent))]; *slot != hash {
					*slot, e.items = hash, append(e.items, item{hash, uint16(count)})
				}
			}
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
