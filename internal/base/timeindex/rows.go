package timeindex

import "github.com/tidemark-stream/tidemark/internal/base/wire"

// A Row is one of the rows that follow each other in a table.
type Row struct {
	Key     []byte
	Time    wire.Time
	Payload []byte
}

// Append appends the row to a table.
func (row Row) Append(dst []byte) []byte {
	return wire.AppendBytes(row.Time.Append(wire.AppendBytes(dst, row.Key)), row.Payload)
}

// ReadRow gives a row that points into the reader's data.
func ReadRow(r *wire.Reader) Row { return Row{r.Bytes(), r.Time(), r.Bytes()} }

// KeyAt gives the key of the row that starts at an offset.
func KeyAt(rows []byte, offset uint32) []byte {
	r := wire.NewReader(rows[offset:])
	return r.Bytes()
}

// Each visits the rows of a table.
func Each(rows []byte, visit func(Row)) error {
	r := wire.NewReader(rows)
	for r.More() {
		if row := ReadRow(&r); r.Err() == nil {
			visit(row)
		}
	}
	return r.Err()
}

// Filter appends the rows that are to be kept. Dst may be rows[:0].
func Filter(dst, rows []byte, keep func(Row) bool) ([]byte, error) {
	r := wire.NewReader(rows)
	for start := 0; r.More(); start = len(rows) - r.Left() {
		if row := ReadRow(&r); r.Err() == nil && keep(row) {
			dst = append(dst, rows[start:len(rows)-r.Left()]...)
		}
	}
	return dst, r.Err()
}
