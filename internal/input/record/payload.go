package record

import (
	"encoding/binary"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// A Payload is what is kept of a record of a join's other input, besides its key and time. It has its flags, perhaps an
// identity, and the fields that it gives an event.
type Payload []byte

// Flags say what is special about a record.
type Flags byte

// The flags.
const (
	// Late marks one that came behind its input's watermark.
	Late Flags = 1 << iota
	// identified marks one that has the hash of its event's id, or else of its text.
	identified
	// Removed marks a row of a lookup that stands for no record with its key.
	Removed
	// Erased marks one that has lost a forgotten value which would be in its events' key. It drops those events.
	Erased
)

// Tombstone is the payload of a row that is Removed.
var Tombstone = Payload{byte(Removed)}

// Is reports whether it has any of some flags.
func (p Payload) Is(flags Flags) bool { return Flags(p[0])&flags != 0 }

// Fields gives the encoded fields.
func (p Payload) Fields() []byte {
	if p.Is(identified) {
		return p[9:]
	}
	return p[1:]
}

// Skips reports whether a record is the event itself, which never matches. With no id, a second record that is the same is
// another event, so the identity is then used up.
func (i *Identity) Skips(p Payload) bool {
	if !i.Known || !p.Is(identified) || binary.LittleEndian.Uint64(p[1:]) != i.Hash {
		return false
	}
	i.Known = i.ByID
	return true
}

func appendValue(dst []byte, value jsonfields.Value) []byte {
	return wire.AppendBytes(append(dst, byte(value.Kind)), value.Text)
}

// ReadValue reads the next of a payload's fields, or of a stored event's. One that the job has come to need since is missing.
func ReadValue(r *wire.Reader) jsonfields.Value {
	if r.Left() < 2 {
		return jsonfields.Value{}
	}
	return jsonfields.Value{Kind: jsonfields.Kind(r.Uint()), Text: r.Bytes()}
}

// Blank gives a record's payload without the values that are forgotten, which it is asked by the job's names for them. It
// gives nil if there are none.
func (p *Projection) Blank(j *Join, payload Payload, forgotten func(field string, text []byte) bool) (blanked Payload) {
	if payload.Is(Removed) {
		return nil
	}
	fields, changed := wire.NewReader(payload.Fields()), false
	blanked = append(blanked, payload[:len(payload)-fields.Left()]...)
	for _, field := range j.Supplied {
		value, name := ReadValue(&fields), p.nameOf(field)
		if forgotten(name, value.Text) {
			value, changed = jsonfields.Value{}, true
			if p.keyReads(name) {
				blanked[0] |= byte(Erased)
			}
		}
		blanked = appendValue(blanked, value)
	}
	if !changed {
		return nil
	}
	return append(blanked, 0)
}
