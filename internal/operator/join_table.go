package operator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tidemark-stream/tidemark/internal/base/shared"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
)

// A Table is the other input of a join, in memory. Goroutines may share it.
type Table struct {
	reach timeindex.Reach
	// The rows that are too late to match have an index of their own, so that no search has to pass over them.
	timely, late *timeindex.Index
	// padded gives the keys that have leading zeros, by how they are written without.
	padded func() map[string][]byte
	// changes is nil unless it is a lookup, some of whose keys have other rows since.
	changes *timeindex.Index
}

// RowOf gives a record that has a key as a row of a table. Its payload is appended to dst.
func RowOf(side *record.JoinSide, dst []byte, row int32, flags record.Flags) timeindex.Row {
	r := timeindex.Row{Key: side.Key(row), Time: side.ExactTime(row), Payload: side.AppendPayload(dst, row, flags)}
	if r.Time.Millis == record.NoTime {
		r.Time = wire.Time{}
	}
	return r
}

// NewTable keeps the rows, whose payloads are those of records.
func NewTable(rows []byte, reach timeindex.Reach, lateMatches bool) (*Table, error) {
	tooLate := func(payload []byte) bool { return !lateMatches && record.Payload(payload).Is(record.Late) }
	timely, timelyErr := timeindex.New(rows, func(payload []byte) bool { return !tooLate(payload) })
	late, lateErr := timeindex.New(rows, tooLate)
	t := &Table{reach: reach, timely: timely, late: late}
	t.padded = sync.OnceValue(t.paddedKeys)
	return t, errors.Join(timelyErr, lateErr)
}

// Changed gives a lookup in which the rows of another take the place of those with their keys.
func (t *Table) Changed(by *Table) *Table {
	changed := *t
	changed.changes = by.timely
	return &changed
}

// loadTable reads a table once for all the tasks of a process.
func loadTable(ctx context.Context, path string, reach timeindex.Reach, lateMatches bool) (*Table, error) {
	return shared.Load(ctx, fmt.Sprint(path, reach, lateMatches), func() (*Table, error) {
		rows, err := storage.ReadFile(ctx, path)
		if err != nil {
			return nil, err
		}
		return NewTable(rows, reach, lateMatches)
	})
}

// Match implements [record.Matcher].
func (t *Table) Match(q record.Query) (record.Payload, record.MissCause) {
	if t.changes != nil {
		for _, payload := range t.changes.Search(q.Key, q.Time, t.reach) {
			if record.Payload(payload).Is(record.Removed) {
				return nil, record.OtherKeys
			}
			return payload, 0
		}
	}
	cause := record.OtherKeys
	for _, payload := range t.timely.Search(q.Key, q.Time, t.reach) {
		if !q.Self.Skips(payload) {
			return payload, 0
		}
		cause = record.OnlyItself
	}
	for _, payload := range t.late.Search(q.Key, q.Time, t.reach) {
		if !q.Self.Skips(payload) {
			return nil, record.OnlyLate
		}
		cause = record.OnlyItself
	}
	return nil, cause
}

// nearest gives the time of the row with a key that is closest to a time, and false if there is none.
func (t *Table) nearest(key []byte, to wire.Time) (wire.Time, bool) {
	timely, hasTimely := t.timely.Nearest(key, to)
	late, hasLate := t.late.Nearest(key, to)
	distance := func(other wire.Time) int64 { return max(other.Millis-to.Millis, to.Millis-other.Millis) }
	if hasLate && (!hasTimely || distance(late) < distance(timely)) {
		return late, true
	}
	return timely, hasTimely
}

func (t *Table) paddedKeys() map[string][]byte {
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
