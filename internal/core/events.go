package core

import (
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Events is a batch of events, by column. It is what passes from one [Operator] to the next. The events' values are
// not here but in a payload that a [Fold] owns: columns in the command, and the user's elements in the library.
type Events struct {
	// Rows selects the events, in their order. The columns are by row, and mean nothing at a row that isn't selected.
	Rows []int32
	// Watermark is the one that each event met.
	Time, Watermark []int64
	Keys            Keys
	// ID is nil if the job has no ids, and zero for an event that has none.
	ID []wire.Hash

	// The rest are nil where nothing needs them. An Arrival that isn't known is windowing.NoTime.
	Arrival []int64
	// Own says that an event's Watermark is that of its partition, and so says nothing of other events.
	Own []bool
	// Unchecked marks an event that may be a copy of one whose id has been forgotten.
	Unchecked []bool
}

// Keys is the keys of a batch.
type Keys struct {
	ByRow wire.Strings
	// Dictionary, unless it is nil, replaces ByRow, and has a key for each of Codes. In all the batches that have the
	// same one, a code stands for the same key.
	Dictionary *wire.Strings
	Codes      []int32
}

// Of gives a row's key.
func (k *Keys) Of(row int32) []byte {
	if k.Dictionary != nil {
		return k.Dictionary.At(k.Codes[row])
	}
	return k.ByRow.At(row)
}

// An Operator is one step that every batch goes through.
type Operator interface {
	// Take may take events out of the selection, in place. The next operator gets the rest.
	Take(*Events) error
}

// A Fold adds the payload of the batch in hand to accumulators.
type Fold[A any] interface {
	// Add adds the event of rows[i] to into[numbers[i]], for each i in turn.
	Add(into []A, numbers, rows []int32)
}

// flagged reads a column that may be nil.
func flagged(column []bool, row int32) bool { return column != nil && column[row] }

func (e *Events) arrival(row int32) (t int64, known bool) {
	if e.Arrival == nil {
		return windowing.NoTime, false
	}
	return e.Arrival[row], e.Arrival[row] != windowing.NoTime
}
