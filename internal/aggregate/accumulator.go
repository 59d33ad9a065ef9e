package aggregate

import (
	"encoding/binary"
	"strconv"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// An Accumulator is the mergeable state of all a [Set]'s aggregates.
type Accumulator struct {
	// Count is the number of events, whether or not count is a column.
	Count int64
	slots []slot
	// oldest and newest are the versions of its events. See [History].
	oldest, newest int32
}

// New gives the accumulator of no events.
func (s *Set) New() *Accumulator { return &Accumulator{slots: make([]slot, len(s.slots))} }

// Add counts an event, given its encoded values.
func (s *Set) Add(acc *Accumulator, values []byte) {
	if s.version > 0 {
		var version int32
		version, values = splitVersion(values)
		acc.cover(version, version)
	}
	acc.Count++
	if len(values) == 0 {
		return
	}
	// The commonest job has one sum, whose values have the same number of decimals.
	if s.oneSum && len(values) == 9 && values[0] >= smallValue {
		if sum := &acc.slots[0]; sum.number.AddAligned(int64(binary.LittleEndian.Uint64(values[1:])), smallValue-int32(values[0])) {
			sum.values++
			return
		}
	}
	r := wire.NewReader(values)
	for _, slots := range s.slotsOf {
		v, present := readValue(&r)
		for i := 0; present && i < len(slots); i++ {
			slot := &acc.slots[slots[i]]
			s.slots[slots[i]].add(slot, v)
			slot.values++
		}
	}
}

// Merge adds from's events to into, and returns into.
func (s *Set) Merge(into, from *Accumulator) *Accumulator {
	if s.version > 0 && from.Count > 0 {
		into.cover(from.oldest, from.newest)
	}
	into.Count += from.Count
	for i := range from.slots {
		if a, b := &into.slots[i], &from.slots[i]; b.values > 0 {
			s.slots[i].merge(a, b)
			a.values += b.values
		}
	}
	return into
}

// AppendResult appends the value of Columns[column] as JSON.
func (s *Set) AppendResult(dst []byte, acc *Accumulator, column int) []byte {
	switch c := &s.Columns[column]; {
	case c.Postdates(acc) || c.until > 0 && (acc.Count == 0 || acc.newest >= c.until):
	case c.result == nil:
		return strconv.AppendInt(dst, acc.Count, 10)
	case acc.slots[c.slot].values > 0:
		return c.result(dst, &acc.slots[c.slot])
	case c.Type == Whole:
		return append(dst, '0')
	}
	return append(dst, "null"...)
}

// Results gives the text of every column.
func (s *Set) Results(acc *Accumulator) []string {
	results := make([]string, len(s.Columns))
	for i := range results {
		results[i] = string(s.AppendResult(nil, acc, i))
	}
	return results
}

// Append appends acc for [Set.Read]. State files hold this encoding, so a change
// to it needs a new format version.
func (s *Set) Append(dst []byte, acc *Accumulator) []byte {
	if s.version > 0 {
		dst = binary.AppendUvarint(binary.AppendUvarint(append(dst, versionMark...), uint64(acc.oldest)), uint64(acc.newest))
		dst = binary.AppendUvarint(dst, uint64(len(acc.slots)))
	}
	dst = binary.AppendUvarint(dst, uint64(acc.Count))
	for i := range acc.slots {
		slot := &acc.slots[i]
		dst = binary.AppendUvarint(dst, uint64(slot.values))
		if slot.values > 0 {
			dst = s.slots[i].append(dst, slot)
		}
	}
	return dst
}

// Read merges into acc what [Set.Append] wrote. A fault shows in r.Err.
func (s *Set) Read(r *wire.Reader, acc *Accumulator) {
	for i := range s.readHeader(r, acc) {
		if values := int64(r.Uint()); values > 0 {
			s.slots[i].read(r, &acc.slots[i])
			acc.slots[i].values += values
		}
	}
}
