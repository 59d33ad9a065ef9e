package operator

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/shared"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
)

// The flags of a row. One that is identified has the hash of its event's id, or else of its text.
const (
	lateRow = 1 << iota
	identifiedRow
)

// A TableWriter makes the rows of a join's table. A folder remembers the hash of those, so their encoding must not change.
type TableWriter struct {
	values  []jsonfields.Value
	payload []byte
}

// Append appends a record of the other input to a table.
func (w *TableWriter) Append(table []byte, side *record.JoinSide, row int32, late bool) []byte {
	w.payload = append(w.payload[:0], 0)
	if late {
		w.payload[0] |= lateRow
	}
	if side.Self {
		w.payload[0] |= identifiedRow
		w.payload = binary.LittleEndian.AppendUint64(w.payload, side.IdentityAsEvent(row))
	}
	w.values = side.AppendSupplied(w.values[:0], row)
	for _, value := range w.values {
		w.payload = wire.AppendBytes(binary.AppendUvarint(w.payload, uint64(value.Kind)), value.Text)
	}
	t := side.ExactTime(row)
	if t.Millis == record.NoTime {
		t = wire.Time{}
	}
	w.payload = append(w.payload, 0)
	return timeindex.Row{Key: side.Events.Keys.Of(row), Time: t, Payload: w.payload}.Append(table)
}

// splitPayload gives a row's identity, or zero, and its encoded fields, which are never empty.
func splitPayload(payload []byte) (identity uint64, fields []byte) {
	if payload[0]&identifiedRow == 0 {
		return 0, payload[1:]
	}
	return binary.LittleEndian.Uint64(payload[1:]), payload[9:]
}

// A table is the other input of a join, in memory.
type table struct {
	rows []byte
	// The rows that are too late to match have an index of their own, so that no search has to pass over them.
	timely, late *timeindex.Index
	// padded gives the keys that have leading zeros, by how they are written without.
	padded func() map[string][]byte
}

// loadTable reads a table once for all the tasks of a process.
func loadTable(ctx context.Context, path string, lateMatches bool) (*table, error) {
	return shared.Load(ctx, fmt.Sprint(path, lateMatches), func() (*table, error) {
		rows, err := storage.ReadFile(ctx, path)
		if err != nil {
			return nil, err
		}
		tooLate := func(payload []byte) bool { return !lateMatches && payload[0]&lateRow != 0 }
		timely, timelyErr := timeindex.New(rows, func(payload []byte) bool { return !tooLate(payload) })
		late, lateErr := timeindex.New(rows, tooLate)
		t := &table{rows: rows, timely: timely, late: late}
		t.padded = sync.OnceValue(t.paddedKeys)
		return t, errors.Join(timelyErr, lateErr)
	})
}

// nearest gives the time of the row with a key that is closest to a time, and false if there is none.
func (t *table) nearest(key []byte, to wire.Time) (wire.Time, bool) {
	timely, hasTimely := t.timely.Nearest(key, to)
	late, hasLate := t.late.Nearest(key, to)
	distance := func(other wire.Time) int64 { return max(other.Millis-to.Millis, to.Millis-other.Millis) }
	if hasLate && (!hasTimely || distance(late) < distance(timely)) {
		return late, true
	}
	return timely, hasTimely
}

func (t *table) paddedKeys() map[string][]byte {
	padded := map[string][]byte{}
	var short []byte
	for _, index := range []*timeindex.Index{t.timely, t.late} {
		for key := range index.Keys {
			short = appendUnpadded(short[:0], key)
			if len(short) < len(key) {
				padded[string(short)] = key
			}
		}
	}
	return padded
}

// appendUnpadded appends a key without the leading zeros of its whole numbers.
func appendUnpadded(dst, key []byte) []byte {
	for r := wire.NewReader(key); r.More(); {
		value := r.Bytes()
		if !bytes.ContainsFunc(value, func(r rune) bool { return r < '0' || r > '9' }) {
			for len(value) > 1 && value[0] == '0' {
				value = value[1:]
			}
		}
		dst = record.AppendKeyValue(dst, value)
	}
	return dst
}
