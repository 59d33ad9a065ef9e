package store

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// An Entry is an event, a record of a join, or a ruling on an event.
type Entry struct {
	Time   int64
	Serial folder.Serial
	Flags  Flags
	// Behind is how far an event was behind the watermark that it met, if it was.
	Behind int64
	// Keys is what a segment finds it by, each with its length. An event has its id and then the key of each join.
	Keys []byte
	// Body is a record.Stored for an event, a timeindex.Row for a record, and the event's serial for a ruling.
	Body []byte
}

// Flags say whether an event counts.
type Flags uint8

const (
	// Void marks an event that doesn't count unless a ruling says so, and a ruling that one doesn't.
	Void Flags = 1 << iota
	// First marks a version whose id the job didn't have in memory.
	First
)

// IDKey is the place of the id among an event's keys. That of join n is n+1.
const IDKey = 0

// Append appends e for [ReadEntry].
func (e *Entry) Append(dst []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendVarint(dst, e.Time), uint64(e.Behind)<<2|uint64(e.Flags))
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(e.Serial.Batch)), uint64(e.Serial.N))
	return wire.AppendBytes(wire.AppendBytes(dst, e.Keys), e.Body)
}

// ReadEntry fills an entry, which then points into the reader's data.
func ReadEntry(r *wire.Reader, e *Entry) {
	e.Time = r.Int()
	behind := r.Uint()
	e.Behind, e.Flags = int64(behind>>2), Flags(behind&3)
	e.Serial.Batch, e.Serial.N = int64(r.Uint()), int64(r.Uint())
	e.Keys, e.Body = r.Bytes(), r.Bytes()
}

// EachEntry visits entries that follow each other.
func EachEntry(entries []byte, visit func(*Entry)) error {
	var e Entry
	r := wire.NewReader(entries)
	for r.More() {
		if ReadEntry(&r, &e); r.Err() == nil {
			visit(&e)
		}
	}
	return r.Err()
}

// Key gives one of Keys, which is empty if the entry has none.
func (e *Entry) Key(place int) []byte {
	r := wire.NewReader(e.Keys)
	for range place {
		r.Bytes()
	}
	return r.Bytes()
}

// Moment is the millisecond of the entry.
func (e *Entry) Moment() eventtime.Window { return eventtime.Window{Start: e.Time, End: e.Time + 1} }

// Event gives the event that the entry is.
func (e *Entry) Event() record.Stored { return record.ReadStored(e.Time, e.Body) }

// Watermark gives the one that an event met, if it was behind that.
func (e *Entry) Watermark() int64 {
	if e.Behind == 0 {
		return eventtime.BeginningOfTime
	}
	return e.Time + e.Behind
}

// SetEvent gives the entry the time, keys and body of a projection's row, in its own memory. It has the id only if that is given.
func (e *Entry) SetEvent(p *record.Projection, row int32, id wire.Hash) {
	e.Time, e.Keys, e.Body = p.Events.Time[row], e.Keys[:0], p.AppendStored(e.Body[:0], row)
	if id == (wire.Hash{}) {
		e.Keys = append(e.Keys, 0)
	} else {
		e.Keys = id.Append(append(e.Keys, idSize))
	}
	for i := 0; i < len(p.Joins) && (p.Versions == nil || p.Versions[row].Effect == record.Counts); i++ {
		e.Keys = wire.AppendBytes(e.Keys, p.Joins[i].EventKeys.At(row))
	}
}

const idSize = 16

// SetRecord gives the entry the time and body of a record, in its own memory.
func (e *Entry) SetRecord(row timeindex.Row) {
	e.Time, e.Body = row.Time.Millis, row.Append(e.Body[:0])
}

// Record gives the record that the entry is.
func (e *Entry) Record() timeindex.Row { return timeindex.ReadRow(new(wire.NewReader(e.Body))) }

// RulingOn gives a ruling on the event with a time and a serial.
func RulingOn(time int64, event folder.Serial, flags Flags) Entry {
	return Entry{Time: time, Flags: flags, Body: AppendSerial(nil, event)}
}

// AppendSerial appends one for [ReadSerial].
func AppendSerial(dst []byte, s folder.Serial) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(s.Batch)), uint64(s.N))
}

// ReadSerial reads one.
func ReadSerial(data []byte) folder.Serial {
	r := wire.NewReader(data)
	return folder.Serial{Batch: int64(r.Uint()), N: int64(r.Uint())}
}

// hashKey stands for a key at a place among Keys. Segments and changes hold its answers, so they must never change.
func hashKey(place int, key []byte) uint64 { return xxh3.Hash(key) + uint64(place)*0x9e3779b97f4a7c15 }

// appendHashes appends those of the keys that an entry has.
func (e *Entry) appendHashes(dst []uint64) []uint64 {
	r := wire.NewReader(e.Keys)
	for place := 0; r.More(); place++ {
		if key := r.Bytes(); len(key) > 0 {
			dst = append(dst, hashKey(place, key))
		}
	}
	return dst
}
