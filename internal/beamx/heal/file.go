package heal

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sort"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// A file is its version, blocks of entries in order, and an index. That has for each block the hash and the end of its last entry,
// where the block ends, and its checksum.
const (
	fileVersion   = 1
	blockSize     = 4 << 10
	indexItemSize = 8 + 8 + 8 + 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// An entry is the state of one window of a key. Its slices point into a block.
type entry struct {
	hash uint64
	key  []byte
	State
}

// compare gives 0 for two states of the same window.
func (e *entry) compare(other *entry) int {
	if e.hash != other.hash {
		return cmp.Compare(e.hash, other.hash)
	}
	return cmp.Or(cmp.Compare(e.Window.End, other.Window.End), cmp.Compare(e.Window.Start, other.Window.Start), bytes.Compare(e.key, other.key))
}

// append puts the rest of the entry behind its length, so that a search can pass over it.
func (e *entry) append(dst, scratch []byte) (_, _ []byte) {
	scratch = binary.AppendUvarint(binary.AppendUvarint(scratch[:0], uint64(e.Window.End-e.Window.Start)), uint64(e.Revision))
	scratch = append(wire.AppendBytes(scratch, e.key), e.Value...)
	dst = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, e.hash), uint64(e.Window.End))
	return wire.AppendBytes(dst, scratch), scratch
}

func (e *entry) setRest(rest []byte) {
	r := wire.NewReader(rest)
	e.Window.Start, e.Revision, e.key = e.Window.End-int64(r.Uint()), int(r.Uint()), r.Bytes()
	e.Value = r.Take(uint64(r.Left()))
}

// A file never changes. Snapshots store its exported fields by name.
type file struct {
	Name              string
	IndexAt, Size     int64
	IndexChecksum     uint32
	FirstEnd, LastEnd int64

	// These are set once it has been opened.
	local *os.File
	index []byte
}

type indexItem struct {
	hash          uint64
	end, blockEnd int64
	checksum      uint32
}

func (f *file) item(block int) indexItem {
	item, order := f.index[block*indexItemSize:], binary.LittleEndian
	return indexItem{order.Uint64(item), int64(order.Uint64(item[8:])), int64(order.Uint64(item[16:])), order.Uint32(item[24:])}
}

func (f *file) blocks() int { return len(f.index) / indexItemSize }

func (f *file) read(into []byte, from, to int64, checksum uint32) ([]byte, error) {
	into = wire.Resized(into, int(to-from))
	_, err := f.local.ReadAt(into, from)
	if err == nil && crc32.Checksum(into, castagnoli) != checksum {
		err = wire.ErrDamaged
	}
	if err != nil {
		return nil, fmt.Errorf("reading the dead windows in %s: %w", f.Name, err)
	}
	return into, nil
}

// A cursor goes through a file's entries in order.
type cursor struct {
	entry
	file *file
	// nextBlock is the first that it hasn't read, and left what is left of the one before.
	nextBlock int
	block     []byte
	left      wire.Reader
	err       error
}

// seek goes to the block that has the first entry from a hash and an end on.
func (c *cursor) seek(f *file, hash uint64, end int64) {
	c.file, c.left, c.err = f, wire.Reader{}, nil
	c.nextBlock = sort.Search(f.blocks(), func(block int) bool {
		last := f.item(block)
		return last.hash > hash || last.hash == hash && last.end >= end
	})
}

// next goes to the next entry from a hash and an end on, and reports whether there is one.
func (c *cursor) next(hash uint64, end int64) bool {
	for c.left.More() || c.readBlock() {
		c.hash, c.Window.End = c.left.Fixed(), int64(c.left.Fixed())
		if rest := c.left.Bytes(); c.hash > hash || c.hash == hash && c.Window.End >= end {
			c.setRest(rest)
			return true
		}
	}
	return false
}

func (c *cursor) readBlock() bool {
	if c.nextBlock == c.file.blocks() {
		return false
	}
	from, item := int64(1), c.file.item(c.nextBlock)
	if c.nextBlock > 0 {
		from = c.file.item(c.nextBlock - 1).blockEnd
	}
	c.block, c.err = c.file.read(c.block, from, item.blockEnd, item.checksum)
	c.left, c.nextBlock = wire.NewReader(c.block), c.nextBlock+1
	return c.err == nil
}

// A fileWriter takes entries in order.
type fileWriter struct {
	file
	to             *bufio.Writer
	block, scratch []byte
	lastHash       uint64
	lastEnd        int64
}

func newFileWriter(name string, to io.Writer) *fileWriter {
	w := &fileWriter{file: file{Name: name, FirstEnd: eventtime.EndOfTime, LastEnd: eventtime.BeginningOfTime}, to: bufio.NewWriterSize(to, 64<<10)}
	w.write([]byte{fileVersion})
	return w
}

func (w *fileWriter) write(data []byte) {
	_, _ = w.to.Write(data) // Flush reports a failure.
	w.Size += int64(len(data))
}

func (w *fileWriter) add(e *entry) {
	w.block, w.scratch = e.append(w.block, w.scratch)
	w.lastHash, w.lastEnd = e.hash, e.Window.End
	w.FirstEnd, w.LastEnd = min(w.FirstEnd, e.Window.End), max(w.LastEnd, e.Window.End)
	if len(w.block) >= blockSize {
		w.endBlock()
	}
}

func (w *fileWriter) endBlock() {
	w.write(w.block)
	for _, n := range []uint64{w.lastHash, uint64(w.lastEnd), uint64(w.Size)} {
		w.index = binary.LittleEndian.AppendUint64(w.index, n)
	}
	w.index, w.block = binary.LittleEndian.AppendUint32(w.index, crc32.Checksum(w.block, castagnoli)), w.block[:0]
}

// finish gives a file that hasn't been opened.
func (w *fileWriter) finish() (*file, error) {
	if len(w.block) > 0 {
		w.endBlock()
	}
	w.IndexAt, w.IndexChecksum = w.Size, crc32.Checksum(w.index, castagnoli)
	w.write(w.index)
	w.index = nil
	return new(w.file), w.to.Flush()
}
