package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Segment is stored entries whose directory has been read. It holds no file open.
type Segment struct {
	path          string
	blocks, pages []part
	pageBits      int
}

// A part is a block or a page. Only a block has times.
type part struct {
	offset, size int64
	checksum     uint32
	times        eventtime.Window
}

// AllTime holds the time of every entry.
var AllTime = eventtime.Window{Start: eventtime.BeginningOfTime, End: eventtime.EndOfTime}

// mostDirectory is far more than a segment's, and keeps a damaged header from asking for gigabytes.
const mostDirectory = 16 << 20

// Open reads the directory of the segment that starts at an offset in a file.
func Open(ctx context.Context, path string, offset int64) (*Segment, error) {
	s := &Segment{path: path}
	var header [headerSize]byte
	if err := storage.ReadAt(ctx, path, header[:], offset); err != nil {
		return nil, err
	}
	directory := part{offset: offset + headerSize, size: int64(binary.LittleEndian.Uint32(header[:])), checksum: binary.LittleEndian.Uint32(header[4:])}
	if directory.size > mostDirectory {
		return nil, s.damaged()
	}
	err := s.read(ctx, []part{directory}, nil, func(_ int, data []byte) error { return s.readDirectory(data, directory.offset+directory.size) })
	return s, err
}

// OpenFiles opens those of a folder's files that are wanted, each of which is one segment.
func OpenFiles(ctx context.Context, run folder.Run, files []folder.File, wanted func(folder.File) bool) (segments []*Segment, _ error) {
	for _, file := range files {
		if !wanted(file) {
			continue
		}
		s, err := Open(ctx, storage.Join(run.DirOf(file), file.Path), 0)
		if err != nil {
			return nil, err
		}
		segments = append(segments, s)
	}
	return segments, nil
}

func (s *Segment) readDirectory(data []byte, offset int64) error {
	r := wire.NewReader(data)
	for n := r.Uint(); n > 0 && r.Err() == nil; n-- {
		start := r.Int()
		s.blocks = append(s.blocks, part{times: eventtime.Window{Start: start, End: start + int64(r.Uint())}, size: int64(r.Uint()), checksum: uint32(r.Uint())})
	}
	s.pageBits = int(r.Uint())
	for r.More() {
		s.pages = append(s.pages, part{size: int64(r.Uint()), checksum: uint32(r.Uint())})
	}
	for _, parts := range [][]part{s.pages, s.blocks} {
		for i := range parts {
			parts[i].offset, offset = offset, offset+parts[i].size
		}
	}
	if r.Err() != nil || len(s.pages) != 1<<s.pageBits {
		return s.damaged()
	}
	return nil
}

func (s *Segment) damaged() error {
	return fmt.Errorf("%s has been changed or damaged: a part of it doesn't have the checksum that it was written with; restore it from a backup", s.path)
}

// longestRead bounds what is read in one request.
const longestRead = 4 << 20

// read visits the parts that are wanted, or with nil all. It reads those that follow each other together. Their data is the
// visitor's to keep.
func (s *Segment) read(ctx context.Context, parts []part, wanted []bool, visit func(n int, data []byte) error) error {
	for first := 0; first < len(parts); {
		end, size := first, int64(0)
		for ; end < len(parts) && (wanted == nil || wanted[end]) && size < longestRead; end++ {
			size += parts[end].size
		}
		data := make([]byte, size)
		if size > 0 {
			if err := storage.ReadAt(ctx, s.path, data, parts[first].offset); err != nil {
				return err
			}
		}
		for n := first; n < end; n++ {
			own := data[parts[n].offset-parts[first].offset:][:parts[n].size]
			if crc32.Checksum(own, castagnoli) != parts[n].checksum {
				return s.damaged()
			}
			if err := visit(n, own); err != nil {
				return err
			}
		}
		first = max(end, first+1)
	}
	return ctx.Err()
}

// Blocks yields the times and the size of each block.
func (s *Segment) Blocks(yield func(times eventtime.Window, size int64) bool) {
	for _, block := range s.blocks {
		if !yield(block.times, block.size) {
			return
		}
	}
}

func (s *Segment) blocksWithin(times windowing.Spans) []bool {
	wanted := make([]bool, len(s.blocks))
	for n, block := range s.blocks {
		wanted[n] = Overlaps(times, SpanOf(block.times))
	}
	return wanted
}

// Each visits the entries of some times, or with nil all. What an entry points to is the visitor's to keep.
func (s *Segment) Each(ctx context.Context, times windowing.Spans, visit func(*Entry)) error {
	if times == nil {
		times = windowing.Spans{SpanOf(AllTime)}
	}
	return s.read(ctx, s.blocks, s.blocksWithin(times), func(n int, block []byte) error {
		own := times[firstPast(times, s.blocks[n].times.Start):]
		whole := own[0].From <= s.blocks[n].times.Start && s.blocks[n].times.End <= own[0].To
		return EachEntry(block, func(e *Entry) {
			if whole || Overlaps(own, SpanOf(e.Moment())) {
				visit(e)
			}
		})
	})
}

// First visits the first entry, if there is one.
func (s *Segment) First(ctx context.Context, visit func(*Entry)) error {
	return s.read(ctx, s.blocks[:min(1, len(s.blocks))], nil, func(_ int, block []byte) error {
		var e Entry
		ReadEntry(new(wire.NewReader(block)), &e)
		visit(&e)
		return nil
	})
}

// Search visits the entries that are wanted, and reads only the pages and blocks that may have one.
func (s *Segment) Search(ctx context.Context, w *Wanted, visit func(*Entry)) error {
	inTime := s.blocksWithin(windowing.Spans{SpanOf(w.times)})
	if !slices.Contains(inTime, true) {
		return nil
	}
	blocks := make([]bool, len(s.blocks))
	err := s.read(ctx, s.pages, w.pages(s.pageBits), func(page int, items []byte) error {
		for ; len(items) >= itemSize; items = items[itemSize:] {
			if w.mayHave(uint64(page), s.pageBits, binary.LittleEndian.Uint32(items)) {
				n := binary.LittleEndian.Uint16(items[4:])
				blocks[n] = inTime[n]
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.read(ctx, s.blocks, blocks, func(_ int, block []byte) error {
		return EachEntry(block, func(e *Entry) {
			if w.Has(e) {
				visit(e)
			}
		})
	})
}

// Entries gives all that the segment has, one after another, as edit leaves them. That reports whether to keep one, and may be nil.
func (s *Segment) Entries(ctx context.Context, dst []byte, edit func(*Entry) bool) ([]byte, error) {
	err := s.Each(ctx, nil, func(e *Entry) {
		if edit == nil || edit(e) {
			dst = e.Append(dst)
		}
	})
	return dst, err
}
