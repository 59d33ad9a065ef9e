package scan

import (
	"cmp"
	"encoding/binary"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Place is where a record is. Line counts from the start of its block.
type Place struct {
	Offset              int64
	Block, Line, Length int32
}

// Batch is the index of the batch that has the place.
func (p Place) Batch() int { return int(p.Block / blocksPerBatch) }

// Compare orders places as the input does.
func (p Place) Compare(other Place) int {
	if p.Block != other.Block {
		return cmp.Compare(p.Block, other.Block)
	}
	return cmp.Compare(p.Offset, other.Offset)
}

// Extent is for fetching the record.
func (p Place) Extent() source.Extent { return source.Extent{Offset: p.Offset, Length: int(p.Length)} }

// AppendAfter appends p by how it differs from last, and makes it the last. The next line of a file takes two bytes.
func (p Place) AppendAfter(dst []byte, last *Place) []byte {
	gap := p.Offset - last.Offset - int64(last.Length)
	if p.Block == last.Block && p.Line == last.Line+1 && uint64(gap-1) < 2 {
		dst = binary.AppendUvarint(dst, uint64(p.Length)<<2|uint64(gap))
	} else {
		dst = binary.AppendVarint(binary.AppendUvarint(dst, uint64(p.Length)<<2), gap)
		dst = binary.AppendVarint(binary.AppendVarint(dst, int64(p.Block-last.Block)), int64(p.Line-last.Line))
	}
	*last = p
	return dst
}

// ReadNext moves p on by what AppendAfter wrote.
func (p *Place) ReadNext(r *wire.Reader) {
	head := r.Uint()
	if p.Offset += int64(p.Length); head&3 != 0 {
		p.Offset, p.Line = p.Offset+int64(head&3), p.Line+1
	} else {
		p.Offset += r.Int()
		p.Block += int32(r.Int())
		p.Line += int32(r.Int())
	}
	p.Length = int32(head >> 2)
}

// An ArrivalOrder is a place in the arrival order.
type ArrivalOrder struct {
	Arrival int64
	Place   Place
}

// Compare orders by arrival, and ties by position.
func (m ArrivalOrder) Compare(other ArrivalOrder) int {
	if m.Arrival != other.Arrival {
		return cmp.Compare(m.Arrival, other.Arrival)
	}
	return m.Place.Compare(other.Place)
}

// A Row is what is kept of an event.
type Row struct {
	// Time is record.NoTime for a version that neither counts nor moves the watermark.
	Time int64
	ArrivalOrder
	// Key is as record.AppendKeyValue writes it, and Values as package aggregate reads them.
	Key, Values []byte
	// Duplicate marks a row that only moves the watermark: a copy, or a record that a join or a report has dropped.
	Duplicate bool
	extra     []byte // the group, the version, the labels and the further times, if there are any
}

// reach is how far the row moves the greatest event time.
func (row *Row) reach() int64 {
	if row.Arrival == record.NoTime {
		return row.Time
	}
	return windowing.Reach(row.Time, row.Arrival)
}

func (row *Row) group() []byte {
	r := wire.NewReader(row.extra)
	return r.Bytes()
}

// Version gives what [record.ReadVersion] reads, or nothing for a row that only moves the watermark.
func (row *Row) Version() []byte {
	r := wire.NewReader(row.extra)
	r.Bytes()
	return r.Bytes()
}

// Extras gives the row's labels, and appends its further times to times.
func (row *Row) Extras(times []int64) (labels []byte, _ []int64) {
	r := wire.NewReader(row.extra)
	_, _, labels = r.Bytes(), r.Bytes(), r.Bytes()
	for r.More() {
		times = append(times, row.Time+r.Int())
	}
	return labels, times
}

// A RowWriter writes one segment's rows, each by how it differs from the one before.
type RowWriter struct {
	time int64
	last ArrivalOrder
}

// Append appends a row.
func (w *RowWriter) Append(dst []byte, row *Row) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(dst, row.Time-w.time), row.Arrival-w.last.Arrival)
	w.time, w.last.Arrival = row.Time, row.Arrival
	return row.appendTail(row.Place.AppendAfter(dst, &w.last.Place))
}

// appendTail appends what doesn't depend on the row before.
func (row *Row) appendTail(dst []byte) []byte {
	dst = wire.AppendBytes(wire.AppendBytes(dst, row.Key), row.Values)
	mark := uint64(len(row.extra)) << 1
	if row.Duplicate {
		mark |= 1
	}
	return append(binary.AppendUvarint(dst, mark), row.extra...)
}

// ReadNext moves to the next row of a segment. Start from the zero Row.
func (row *Row) ReadNext(r *wire.Reader) {
	row.Time += r.Int()
	row.Arrival += r.Int()
	row.Place.ReadNext(r)
	row.readTail(r)
}

func (row *Row) readTail(r *wire.Reader) {
	row.Key, row.Values = r.Bytes(), r.Bytes()
	mark := r.Uint()
	row.Duplicate, row.extra = mark&1 == 1, r.Take(mark>>1)
}
