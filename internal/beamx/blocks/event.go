// Package blocks moves a user's elements through the library's transforms. Beam's cost is by the element, so they
// travel as blocks of [Event]. The package knows nothing of their type.
package blocks

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// An Event is a user's element, with what the rules need to know of it. Its slices point into its block.
type Event struct {
	Order
	// Watermark is the one that the event met, once it is known.
	Watermark int64
	// Own says that it is that of the event's partition, and so says nothing of other events.
	Own bool
	// Serial tells the event from others that have the same place in the arrival order.
	Serial uint64
	Key    []byte
	// ID is zero if the element has none.
	ID wire.Hash
	// Body is the encoded element.
	Body []byte

	Duplicate bool
	// Unchecked marks one that may be a copy of an element whose id has been forgotten.
	Unchecked bool
	// Rejection is nil unless the element was rejected.
	Rejection *Rejection
	// Combined marks several on-time events of one session, or of the same windows. Body is their accumulator, and the
	// times of a session's run from Time to Last.
	Combined bool
	Last     int64
	// Report marks no event, but the verdicts on some that were combined. Body is to be passed on.
	Report bool
}

// A Rejection says why an element can't be judged.
type Rejection struct {
	Reason, Detail string
	// Timestamp is the one that the element came with.
	Timestamp int64
}

// An Order is a place in the arrival order. Where the user's functions leave a tie, the older event is first, so
// that neither makes the other late.
type Order struct {
	// Arrival is eventtime.EndOfTime if it isn't known.
	Arrival, Position, Time int64
	// Partition is a hash of what Rules.Partition gave, or 0.
	Partition uint64
}

// compare puts each partition's events together.
func (a Order) compare(b Order) int {
	if a.Partition != b.Partition {
		return cmp.Compare(a.Partition, b.Partition)
	}
	return a.compareArrival(b)
}

func (a Order) compareArrival(b Order) int {
	switch {
	case a.Arrival != b.Arrival:
		return cmp.Compare(a.Arrival, b.Arrival)
	case a.Position != b.Position:
		return cmp.Compare(a.Position, b.Position)
	}
	return cmp.Compare(a.Time, b.Time)
}

// byArrival settles the remaining ties by the bytes, so that every run has the same order.
func byArrival(a, b *Event) int {
	if order := a.compareArrival(b.Order); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), bytes.Compare(a.Key, b.Key), bytes.Compare(a.Body, b.Body))
}

// Counts reports whether the event is still to be judged.
func (e *Event) Counts() bool { return e.Rejection == nil && !e.Duplicate }

// reach gives how far the event moves the greatest event time.
func (e *Event) reach() Reach {
	if e.Rejection != nil || e.Own {
		return noReach
	}
	return Reach{e.Partition, windowing.Reach(e.Time, e.Arrival)}
}

// A Reach is the greatest event time of the last partition among some events. The order has each partition's events
// together, so that is all that later events need to know of them.
type Reach struct {
	Partition uint64
	Time      int64
}

var noReach = Reach{Time: eventtime.BeginningOfTime}

func (a Reach) max(b Reach) Reach {
	if a.Partition > b.Partition || a.Partition == b.Partition && a.Time >= b.Time {
		return a
	}
	return b
}

// A stream's blocks rest in the runner's state, so the first byte of a block says its format.
const flatFormat = 4

const (
	hasID = 1 << iota
	isDuplicate
	isRejected
	isCombined
	isOwn
	hasPartition
	hasSerial
	isReport
	isUnchecked
)

func flagIf(set bool, flag uint64) uint64 {
	if set {
		return flag
	}
	return 0
}

func (e *Event) flags() uint64 {
	return flagIf(e.ID.Hi != 0, hasID) | flagIf(e.Duplicate, isDuplicate) | flagIf(e.Rejection != nil, isRejected) |
		flagIf(e.Combined, isCombined) | flagIf(e.Own, isOwn) | flagIf(e.Partition != 0, hasPartition) |
		flagIf(e.Serial != 0, hasSerial) | flagIf(e.Report, isReport) | flagIf(e.Unchecked, isUnchecked)
}

// A Writer builds a block. Each event's times are written as steps from those of the one before. The zero value is empty.
type Writer struct {
	data      []byte
	last      Order
	watermark int64
}

// Len is the size of the block so far.
func (w *Writer) Len() int { return len(w.data) }

// Add appends an event.
func (w *Writer) Add(e *Event) {
	if len(w.data) == 0 {
		w.data = append(w.data, flatFormat)
	}
	data := binary.AppendUvarint(w.data, e.flags())
	data = binary.AppendVarint(binary.AppendVarint(data, e.Arrival-w.last.Arrival), e.Position-w.last.Position)
	data = binary.AppendVarint(binary.AppendVarint(data, e.Time-w.last.Time), e.Watermark-w.watermark)
	data = wire.AppendBytes(wire.AppendBytes(data, e.Key), e.Body)
	if e.ID.Hi != 0 {
		data = e.ID.Append(data)
	}
	if r := e.Rejection; r != nil {
		data = binary.AppendVarint(wire.AppendBytes(wire.AppendBytes(data, []byte(r.Reason)), []byte(r.Detail)), r.Timestamp)
	}
	if e.Combined {
		data = binary.AppendVarint(data, e.Last-e.Time)
	}
	if e.Partition != 0 {
		data = binary.LittleEndian.AppendUint64(data, e.Partition)
	}
	if e.Serial != 0 {
		data = binary.AppendUvarint(data, e.Serial)
	}
	w.data, w.last, w.watermark = data, e.Order, e.Watermark
}

// Take gives the block, and empties the writer.
func (w *Writer) Take() []byte {
	block := w.data
	*w = Writer{}
	return block
}

// A cursor reads a block's events, one after another.
type cursor struct {
	wire.Reader
	last      Order
	watermark int64
}

func (c *cursor) next(e *Event) {
	flags := c.Uint()
	c.last = Order{Arrival: c.last.Arrival + c.Int(), Position: c.last.Position + c.Int(), Time: c.last.Time + c.Int()}
	c.watermark += c.Int()
	*e = Event{Order: c.last, Watermark: c.watermark, Key: c.Bytes(), Body: c.Bytes(), Duplicate: flags&isDuplicate != 0, Own: flags&isOwn != 0, Report: flags&isReport != 0}
	e.Unchecked = flags&isUnchecked != 0
	if flags&hasID != 0 {
		e.ID = c.Hash()
	}
	if flags&isRejected != 0 {
		e.Rejection = &Rejection{string(c.Bytes()), string(c.Bytes()), c.Int()}
	}
	if flags&isCombined != 0 {
		e.Combined, e.Last = true, e.Time+c.Int()
	}
	if flags&hasPartition != 0 {
		e.Partition = c.Fixed()
	}
	if flags&hasSerial != 0 {
		e.Serial = c.Uint()
	}
}

// Each visits a block's events. The Event is used again for the next, and its slices are not.
func Each(block []byte, visit func(*Event)) error {
	switch {
	case len(block) == 0:
		return nil
	case block[0] != flatFormat:
		return wire.ErrDamaged
	}
	var e Event
	c := cursor{Reader: wire.NewReader(block[1:])}
	for c.More() {
		if c.next(&e); c.Err() == nil {
			visit(&e)
		}
	}
	return c.Err()
}

// HashID gives zero for the empty id, which is never a duplicate.
func HashID(id string) wire.Hash {
	if id == "" {
		return wire.Hash{}
	}
	return wire.HashOf([]byte(id))
}

// OfStep visits the events of a stream's step, which have met the shard's watermark, or their own if that is higher.
func OfStep(step core.Step, visit func(*Event)) error {
	return Each(step.Block, func(e *Event) {
		if !e.Own || e.Watermark < step.Watermark {
			e.Watermark = step.Watermark
		}
		visit(e)
	})
}
