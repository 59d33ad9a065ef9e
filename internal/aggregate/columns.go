package aggregate

import (
	"encoding/binary"

	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// Values is what the aggregates read of a batch of events. It is for one goroutine.
type Values interface {
	// Append appends a row's values as [Set.Add] reads them.
	Append(dst []byte, row int32) []byte
	addTo(s *Set, into []*Accumulator, numbers, rows []int32)
}

// A Fold adds the values of the batch in hand to the accumulators of a set.
type Fold struct {
	Set    *Set
	Values Values
}

// Add adds the event of rows[i] to into[numbers[i]].
func (f *Fold) Add(into []*Accumulator, numbers, rows []int32) {
	f.Values.addTo(f.Set, into, numbers, rows)
}

// Encoded is the values of events that have been stored or sent.
type Encoded struct{ wire.Strings }

// Append implements [Values].
func (e *Encoded) Append(dst []byte, row int32) []byte { return append(dst, e.At(row)...) }

func (e *Encoded) addTo(s *Set, into []*Accumulator, numbers, rows []int32) {
	for i, row := range rows {
		s.Add(into[numbers[i]], e.At(row))
	}
}

// Columns is the values of events that have just been read.
type Columns struct {
	// Inputs has one for each of the set's.
	Inputs []InputColumn
	// Millis and Nanos are the events' times, for an input that is [AsDated].
	Millis []int64
	Nanos  []int32

	set *Set
	// numbers and rows are those of the events that have a value of the input in hand.
	numbers, rows []int32
}

// An InputColumn has Numbers, Hashes or Texts, by the input's [Form].
type InputColumn struct {
	// Present is nil if every event has a value.
	Present []bool
	Numbers []decimal.Number
	// IsTime is nil unless some of the numbers are times.
	IsTime []bool
	Hashes []wire.Hash
	Texts  *jsonfields.Texts
}

// NewColumns gives columns that are yet to be filled.
func (s *Set) NewColumns() *Columns {
	return &Columns{Inputs: make([]InputColumn, len(s.Inputs)), set: s}
}

// Append implements [Values].
func (c *Columns) Append(dst []byte, row int32) []byte {
	dst = c.set.StartValues(dst)
	for i := range c.Inputs {
		switch input := &c.Inputs[i]; {
		case input.Present != nil && !input.Present[row]:
			dst = AppendNone(dst)
		case input.IsTime != nil && input.IsTime[row]:
			dst = input.Numbers[row].Append(binary.AppendUvarint(dst, timeValue))
		case input.Numbers != nil:
			dst = AppendNumber(dst, input.Numbers[row])
		case input.Hashes != nil:
			dst = input.Hashes[row].Append(append(dst, textValue))
		default:
			dst = AppendDated(dst, wire.Time{Millis: c.Millis[row], Nanos: c.Nanos[row]}, input.Texts.At(row).Text)
		}
	}
	return dst
}

func (c *Columns) addTo(s *Set, into []*Accumulator, numbers, rows []int32) {
	for _, n := range numbers {
		if s.version > 0 {
			into[n].cover(s.version, s.version)
		}
		into[n].Count++
	}
	for input, slots := range s.slotsOf {
		if len(slots) == 0 {
			continue
		}
		batch := slotBatch{InputColumn: &c.Inputs[input], into: into, numbers: numbers, rows: rows}
		if batch.Present != nil {
			batch.numbers, batch.rows = c.present(batch.Present, numbers, rows)
		}
		for _, batch.slot = range slots {
			if quick, is := s.slots[batch.slot].state.(batchState); is {
				quick.addBatch(batch)
			} else {
				c.addEach(s.slots[batch.slot].state, batch)
			}
		}
	}
}

// present leaves out the events with no value. It has no branch on that, which would often be mispredicted.
func (c *Columns) present(present []bool, numbers, rows []int32) (_, _ []int32) {
	c.numbers, c.rows = wire.Resized(c.numbers, len(rows)), wire.Resized(c.rows, len(rows))
	kept := 0
	for i, row := range rows {
		c.numbers[kept], c.rows[kept] = numbers[i], row
		if present[row] {
			kept++
		}
	}
	return c.numbers[:kept], c.rows[:kept]
}

// A slotBatch is the values of one input, each of which is for the same slot of some accumulator.
type slotBatch struct {
	*InputColumn
	into          []*Accumulator
	numbers, rows []int32
	slot          int
}

// slotOf gives the slot for rows[i].
func (b *slotBatch) slotOf(i int) *slot { return &b.into[b.numbers[i]].slots[b.slot] }

// A batchState has a loop of its own, which saves a call for each value. It counts the slots' values too.
type batchState interface{ addBatch(slotBatch) }

func (c *Columns) addEach(s state, b slotBatch) {
	v := value{dated: new(dated)}
	for i, row := range b.rows {
		switch {
		case b.Numbers != nil:
			v.number = b.Numbers[row]
		case b.Hashes != nil:
			v.hash = b.Hashes[row]
		default:
			*v.dated = dated{wire.Time{Millis: c.Millis[row], Nanos: c.Nanos[row]}, b.Texts.At(row).Text}
		}
		slot := b.slotOf(i)
		s.add(slot, v)
		slot.values++
	}
}
