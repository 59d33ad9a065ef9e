package live

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A kind says what an item is. Journals and runners' state hold items, so a change to one's encoding needs a new kind.
type kind uint64

const (
	// An event's Raw is its record, and a rejected message's is its line of rejected/.
	kindEvent kind = iota + 1
	kindRejected
	kindFiltered
	kindPartial
	kindReport
	// A combined item is an event that stands for many, all on time. Its Values is their accumulator.
	kindCombined
	kindFetch
	// An unchecked item is an event that came after the ids of its time were forgotten.
	kindUnchecked
	// A greatest item tells every shard of a job with a fill the greatest event time so far.
	kindGreatest
	// The rest are of a job that stores its events. The Values of a stored one is a [stored.Event].
	kindStored
	kindRecord
	kindMarks
	// A supplied item is a combined one from a backfill. It isn't counted as read, and it leaves dead windows alone.
	kindSupplied
)

// eachItem calls visit for the items of a block. A block is items end to end, so two blocks joined are a block.
func eachItem(block []byte, visit func(kind kind, body []byte) error) error {
	r := wire.NewReader(block)
	for r.More() {
		kind, body := kind(r.Uint()), r.Bytes()
		if r.Err() != nil || kind < kindEvent || kind > kindSupplied {
			return fmt.Errorf("a block of the live job is damaged, or from a newer Tidemark: it has an item of kind %d", kind)
		}
		if err := visit(kind, body); err != nil {
			return err
		}
	}
	return nil
}

// An outbox holds a block for each shard of the next stage.
type outbox [][]byte

func (o outbox) add(to int, kind kind, body []byte) {
	o[to] = wire.AppendBytes(binary.AppendUvarint(o[to], uint64(kind)), body)
}

// reserve makes room for so many more bytes in each block.
func (o outbox) reserve(size int) {
	for to := range o {
		o[to] = slices.Grow(o[to], size)
	}
}

// addAny adds an item that may go to any shard.
func (o outbox) addAny(from int, kind kind, body []byte) { o.add(from%len(o), kind, body) }

func (o outbox) send(emit core.Emit) {
	for to, block := range o {
		if o[to] = nil; len(block) > 0 {
			emit(to, block)
		}
	}
}

// An event is a decoded message.
type event struct {
	Time, Arrival int64
	// Stated is the arrival in the record's own field, of an event that isn't Ordered and so has the service's as its Arrival.
	Stated settings.Instant
	// Message stands for the subscription and the message id. ID is zero if the event has none.
	Message, ID wire.Hash
	// Attributes is a JSON object, or empty.
	MessageID, Key, Values, Raw, Attributes []byte

	// An Ordered event is of an input with a Watermark of its own. Sequence orders those of one input in a batch.
	Ordered             bool
	Watermark, Sequence int64
	// Source is JSON, and takes the place of MessageID. An ordered event that can't be late has none, and no Raw.
	Source []byte
}

func (e *event) append(dst []byte) []byte {
	dst = e.ID.Append(e.Message.Append(binary.AppendVarint(binary.AppendVarint(dst, e.Time), e.Arrival)))
	for _, field := range [...][]byte{e.MessageID, e.Key, e.Values, e.Raw, e.Attributes} {
		dst = wire.AppendBytes(dst, field)
	}
	if e.Ordered {
		dst = wire.AppendBytes(binary.AppendVarint(binary.AppendVarint(dst, e.Watermark), e.Sequence), e.Source)
	} else if e.Stated.Known {
		dst = binary.AppendVarint(dst, e.Stated.Millis)
	}
	return dst
}

func readEvent(body []byte) (event, error) {
	r := wire.NewReader(body)
	e := event{
		Time: r.Int(), Arrival: r.Int(), Message: r.Hash(), ID: r.Hash(),
		MessageID: r.Bytes(), Key: r.Bytes(), Values: r.Bytes(), Raw: r.Bytes(), Attributes: r.Bytes(), Watermark: eventtime.BeginningOfTime,
	}
	if !r.More() {
		return e, r.Err()
	}
	if first := r.Int(); r.More() {
		e.Ordered, e.Watermark, e.Sequence, e.Source = true, first, r.Int(), r.Bytes()
	} else {
		e.Stated = settings.At(first)
	}
	return e, r.Err()
}

func (e *event) origin() (source folder.Source, err error) {
	if len(e.Source) == 0 {
		return folder.Source{MessageID: string(e.MessageID)}, nil
	}
	err = json.Unmarshal(e.Source, &source)
	return source, err
}

// mayHaveLate reports whether any of a block's ordered events may be late. It reads only the last byte of each, which is
// the length of an empty Source or else the end of one.
func mayHaveLate(block []byte) bool {
	for r := wire.NewReader(block); r.More(); {
		kind, body := kind(r.Uint()), r.Bytes()
		if (kind == kindEvent || kind == kindUnchecked) && !bytes.HasSuffix(body, []byte{0}) {
			return true
		}
	}
	return false
}

func shardOf(hash wire.Hash, shards int) int { return int(hash.Lo % uint64(shards)) }

// A partial is one shard's pane of a window that is spread.
type partial struct {
	Key             []byte
	Window          eventtime.Window
	Shard, Revision int
	Timing          eventtime.Timing
	// Count is of the spread values, and Rest the accumulator without them.
	Count int64
	Rest  []byte
}

func (p partial) append(dst []byte) []byte {
	for _, n := range [...]int64{p.Window.Start, p.Window.End, int64(p.Shard), int64(p.Revision), p.Count} {
		dst = binary.AppendVarint(dst, n)
	}
	return wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(dst, p.Key), []byte(p.Timing)), p.Rest)
}

func readPartial(body []byte) (p partial, err error) {
	r := wire.NewReader(body)
	p.Window.Start, p.Window.End, p.Shard, p.Revision, p.Count = r.Int(), r.Int(), int(r.Int()), int(r.Int()), r.Int()
	p.Key, p.Timing, p.Rest = r.Bytes(), eventtime.Timing(r.Bytes()), r.Bytes()
	return p, r.Err()
}
