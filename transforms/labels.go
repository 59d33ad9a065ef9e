package transforms

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

// The steps of a join and of versions know nothing of the user's types. What they need beside a blocks.Event is in a
// label, which leads its Body until they take it off. Labels rest in the state of running jobs.

// A role is what a join does with a reader's elements.
type role string

const (
	joinedByTime role = "time"
	lookedUp     role = "lookup"
	tableRow     role = "table"
)

// A side is the part of a reader that is for a join. It is zero for any other transform.
type side[T any] struct {
	Role role
	// OwnInput says that both sides are made of the same elements. ID is then the left rules'.
	OwnInput bool
	ID       coders.Func[func(T) string]
}

// A joinLabel has the nanoseconds of an element's time, and its identity. That of a table's row is its content.
type joinLabel struct {
	nanos int32
	// identity is the same on both sides of a join if they are one element, and 0 if they can't be.
	identity uint64
}

// The lowest two bits of an identity say what it goes by. Other elements can have the same bytes, and then do match.
const byPlaceOrID, byBytes, identityKinds = 1, 2, 3

func (l joinLabel) append(dst []byte) []byte {
	return binary.LittleEndian.AppendUint64(binary.AppendUvarint(dst, uint64(l.nanos)), l.identity)
}

func takeJoinLabel(e *blocks.Event) joinLabel {
	r := wire.NewReader(e.Body)
	label := joinLabel{int32(r.Uint()), r.Fixed()}
	e.Body = r.Take(uint64(r.Left()))
	return label
}

// A versionLabel is one version of an id.
type versionLabel struct {
	number  decimal.Tuple
	content uint64
	deletes bool
	// time is the element's. The event of a deletion has none, so that it moves no watermark.
	time int64
	// partition is a hash of the stamp's, or 0. Received is the stamp's, or else the time of day.
	partition uint64
	received  int64
}

func (l versionLabel) append(dst []byte) []byte {
	var deletes byte
	if l.deletes {
		deletes = 1
	}
	dst = binary.LittleEndian.AppendUint64(wire.AppendBytes(append(dst, deletes), l.number), l.content)
	return binary.AppendVarint(binary.AppendUvarint(binary.AppendVarint(dst, l.time), l.partition), l.received)
}

func takeVersionLabel(e *blocks.Event) versionLabel {
	r := wire.NewReader(e.Body)
	label := versionLabel{deletes: r.Uint() == 1, number: r.Bytes(), content: r.Fixed(), time: r.Int(), partition: r.Uint(), received: r.Int()}
	e.Body, e.Time = r.Take(uint64(r.Left())), label.time
	return label
}

// label starts an event's Body, with nothing if the transform needs no label.
func (f *readFn[T]) label(e *blocks.Event, id string, timestamp int64) (err error) {
	e.Body = e.Body[:0]
	switch {
	case f.Reader.Side.Role != "":
		var label joinLabel
		label, err = f.joinLabel(e)
		e.Body = label.append(e.Body)
	case f.Reader.amends():
		var label versionLabel
		label, err = f.versionLabel(e, id, timestamp)
		e.Body = label.append(e.Body)
	}
	return err
}

func (f *readFn[T]) joinLabel(e *blocks.Event) (label joinLabel, err error) {
	switch f.Reader.Side.Role {
	case lookedUp:
	case tableRow:
		label.identity, err = f.content()
	default:
		if timeOf := f.Reader.Timing.Time.Get(); timeOf != nil {
			label.nanos = wire.TimeOf(timeOf(f.element)).Nanos
		}
		label.identity, err = f.identity(e)
	}
	return label, err
}

func (f *readFn[T]) identity(e *blocks.Event) (_ uint64, err error) {
	var id string
	if idOf := f.Reader.Side.ID.Get(); idOf != nil {
		id = idOf(f.element)
	}
	kind := uint64(byPlaceOrID)
	switch {
	case id != "":
		f.scratch = append(f.scratch[:0], id...)
	case f.stamp.Partition != "":
		f.scratch = binary.AppendVarint(binary.AppendVarint(append(f.scratch[:0], f.stamp.Partition...), f.stamp.Position), e.Time)
	case f.Reader.Side.OwnInput:
		kind = byBytes
		f.scratch, err = f.codec.Append(f.scratch[:0], f.element)
	default:
		return 0, nil
	}
	return xxh3.Hash(f.scratch)&^identityKinds | kind, err
}

// versionLabel rejects an element that has no id, or no valid version.
func (f *readFn[T]) versionLabel(e *blocks.Event, id string, timestamp int64) (label versionLabel, err error) {
	version := f.Reader.Version.Get()(f.element)
	switch {
	case id == "":
		e.Rejection = &blocks.Rejection{Reason: "no_id", Detail: "Rules.ID gave the empty id, so nothing says what this is a version of", Timestamp: timestamp}
	case version.fault != "":
		e.Rejection = &blocks.Rejection{Reason: "bad_value", Detail: version.fault, Timestamp: timestamp}
	}
	// With a missing number at its end, even the zero Version has a place to be compared by.
	label = versionLabel{number: decimal.Tuple(version.numbers).AppendMissing(), deletes: f.deletes, time: e.Time, received: f.now}
	if f.stamp.Partition != "" {
		label.partition, label.received = xxh3.HashString(f.stamp.Partition), f.stamp.Received
	}
	if f.deletes {
		e.Time = eventtime.EarliestTime
	}
	label.content, err = f.content()
	return label, err
}

// content is the same for elements that differ only in where they were read, or in what they were joined with.
func (f *readFn[T]) content() (uint64, error) {
	bare, err := f.clones.Clone(f.element)
	if err != nil {
		return 0, fmt.Errorf("copying an element: %w", err)
	}
	*stampOf[T]().in(&bare) = eventtime.Stamp{}
	if position := positionIn(&bare, f.positionAt); position != nil {
		*position = 0
	}
	clearMatches(reflect.ValueOf(&bare).Elem())
	f.scratch, err = f.codec.Append(f.scratch[:0], bare)
	return xxh3.Hash(f.scratch), err
}
