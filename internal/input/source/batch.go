package source

import (
	"errors"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// BatchRows is the most rows in a [Batch]. Its columns then fit the processor's cache.
const BatchRows = 1024

// A Batch is the picked fields of some records of one layout, by column. It knows nothing of a job, so several reports
// can share it. [Reader.Fill] makes one of a file, and [Batch.Add] of anything else.
type Batch struct {
	Rows int
	// Columns has one for each of Names.
	Names   []string
	Columns []Column
	// Faults has the records that can't be read, in order. All their fields are missing.
	Faults []Fault
	// Arrivals has, unless it is empty, the time at which each record reached its source, or windowing.NoTime.
	Arrivals []int64

	// DecimalMark is the layout's at first.
	DecimalMark byte

	fields *Fields
	texts  []jsonfields.Texts
	// repaired says that some record had to be changed to be JSON.
	repaired bool

	// A plain record is a line of text, which starts at an offset and after so many lines. Any other is in records.
	text    []byte
	offset  int64
	lines   int
	places  []place
	records []Record
	// stored says that the rows are those of Parquet's columns, and have no text.
	stored bool
}

// A Fault says why a record can't be read.
type Fault struct {
	Row int32
	Err error
}

// A place is a line of the batch's text, or with no end the record that has the number start.
type place struct {
	start, end uint32
	line       int32
}

// Reset empties the batch, for records that the fields are to pick.
func (b *Batch) Reset(f *Fields) {
	if len(b.Columns) != len(f.names) {
		b.Columns, b.texts = make([]Column, len(f.names)), make([]jsonfields.Texts, len(f.names))
	}
	b.Rows, b.Names, b.fields, b.repaired, b.stored = 0, f.names, f, false, false
	b.DecimalMark = f.layout.DecimalMark
	b.Faults, b.Arrivals, b.places, b.records = b.Faults[:0], b.Arrivals[:0], b.places[:0], b.records[:0]
	for i := range b.texts {
		texts := &b.texts[i]
		texts.Text, texts.Cells, texts.Apart = nil, wire.Resized(texts.Cells, BatchRows), texts.Apart[:0]
		b.Columns[i] = Column{texts: texts}
	}
}

// Add adds a record with what [Fields.PickRecord] gave, up to BatchRows. It copies none of their text.
func (b *Batch) Add(r *Record, values []jsonfields.Value, fault error) {
	row := int32(b.Rows)
	b.Rows++
	b.places, b.records = append(b.places, place{start: uint32(len(b.records))}), append(b.records, *r)
	b.repaired = b.repaired || b.fields.repaired != nil
	if fault != nil {
		b.Faults = append(b.Faults, Fault{row, fault})
	}
	for i := range b.texts {
		if fault != nil {
			b.texts[i].Cells[row] = jsonfields.Cell{}
		} else {
			b.texts[i].Set(row, values[i])
		}
	}
}

// Pick picks a record and adds it.
func (b *Batch) Pick(r *Record) {
	values, err := b.fields.PickRecord(r)
	b.Add(r, values, err)
}

// DependsOnNames reports whether some record has a fault that it wouldn't have if fewer fields were picked.
func (b *Batch) DependsOnNames() bool {
	return slices.ContainsFunc(b.Faults, func(f Fault) bool { return errors.Is(f.Err, errBrokenInside) })
}

// PickAgain makes b of the records of another batch, by other fields.
func (b *Batch) PickAgain(of *Batch, f *Fields) {
	b.Reset(f)
	for row := range int32(of.Rows) {
		b.Pick(new(of.Record(row)))
	}
}

// Raw is a quicker [Batch.Record], for only the text.
func (b *Batch) Raw(row int32) []byte {
	if b.stored {
		return noText
	}
	at := &b.places[row]
	if at.end == 0 {
		return b.records[at.start].Raw
	}
	return b.text[at.start:at.end]
}

// Layout is that of the records.
func (b *Batch) Layout() *Layout { return &b.fields.layout }

var noText = []byte("{}")

// Record gives a row's record.
func (b *Batch) Record(row int32) Record {
	if b.stored {
		return Record{Raw: noText, Offset: b.offset + int64(row)*rowSize, Line: b.lines + int(row) + 1}
	}
	at := b.places[row]
	if at.end == 0 {
		return b.records[at.start]
	}
	return Record{Raw: b.text[at.start:at.end], Offset: b.offset + int64(at.start), Line: b.lines + int(at.line)}
}

// Locate is a quicker [Batch.Record], for only where a record is.
func (b *Batch) Locate(row int32) (offset int64, line, length int) {
	if b.stored {
		return b.offset + int64(row)*rowSize, b.lines + int(row) + 1, len(noText)
	}
	at := &b.places[row]
	if at.end == 0 {
		r := &b.records[at.start]
		return r.Offset, r.Line, len(r.Raw)
	}
	return b.offset + int64(at.start), b.lines + int(at.line), int(at.end - at.start)
}

// AppendObject appends a record that has no fault as a JSON object on one line. It uses the batch's [Fields].
func (b *Batch) AppendObject(dst []byte, row int32) []byte {
	raw := b.Record(row).Raw
	b.fields.repaired = nil
	if b.repaired || b.fields.picker == nil {
		_ = b.fields.Pick(raw, b.fields.values) // It has been picked once.
	}
	return b.fields.AppendObject(dst, raw)
}

// A Column is one field of a batch. Every column has text. A file that stores times or numbers gives those too, and
// then spells the text only if that is asked for.
type Column struct {
	Numbers *expression.Numbers
	Times   *StoredTimes

	texts   *jsonfields.Texts
	parquet *plainColumn
}

// StoredTimes is a column of times that need no parsing.
type StoredTimes struct {
	// Ticks counts from 1970, with PerMilli to a millisecond. A row where it is negative must be read from its text.
	Ticks    []int64
	PerMilli int64
	// Local says that the times are in no zone.
	Local bool
}

// Texts gives each row's value.
func (c *Column) Texts() *jsonfields.Texts {
	if c.parquet != nil {
		return c.parquet.rowTexts()
	}
	return c.texts
}

// Coded gives the values as a dictionary and each row's code in that, or nil if they aren't stored so. Several batches
// may have the same dictionary.
func (c *Column) Coded() (dictionary *jsonfields.Texts, codes []int32) {
	if c.parquet == nil || !c.parquet.coded {
		return nil, nil
	}
	return c.parquet.dictionaryTexts(), c.parquet.rowCodes()
}

// Having counts the records that have a column's field, even if that is null.
func (b *Batch) Having(column int) (records int) {
	if b.Columns[column].parquet != nil {
		return b.Rows
	}
	for _, cell := range b.texts[column].Cells[:b.Rows] {
		if cell.Kind != jsonfields.Missing {
			records++
		}
	}
	return records
}
