package transforms

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

// contents is what a window holds. Mostly that is the CombineFn's accumulator alone.
type contents[A any] struct {
	coders.Box[A]
	more *extras[A]
}

type extras[A any] struct {
	// Unreported accumulates the elements since the last pane, under a Discarding policy.
	Unreported coders.Box[A]
	// Panes has the highest revision of each row, where the elements are panes or versions. An accumulator can't take a value
	// back, so these are combined afresh for each result.
	Panes map[string]heldPane
	// Replayed has the ids of the late elements that replays have folded in, and of the stream's states.
	Replayed map[wire.Hash]bool
}

// A heldPane is an element that is a pane, or a version whose Row is its id.
type heldPane struct {
	Row       string
	Revision  int
	Retracted bool
	// Value is the element in Beam's encoding or, for a version, as in a block. With IsState it is a State.Accumulator.
	Value   []byte
	IsState bool
}

func (c *contents[A]) extras() *extras[A] {
	if c.more == nil {
		c.more = &extras[A]{Unreported: coders.Box[A]{Empty: true}, Panes: map[string]heldPane{}, Replayed: map[wire.Hash]bool{}}
	}
	return c.more
}

// hasIDs reports whether a replay has made the contents.
func (c contents[A]) hasIDs() bool { return c.more != nil && len(c.more.Replayed) > 0 }

func (e *extras[A]) keep(pane heldPane) {
	if pane.Revision > e.Panes[pane.Row].Revision {
		e.Panes[pane.Row] = pane
	}
}

// take adds another's panes and ids.
func (e *extras[A]) take(from *extras[A]) {
	for _, pane := range from.Panes {
		e.keep(pane)
	}
	maps.Copy(e.Replayed, from.Replayed)
}

// current gives the panes that count, always in the same order.
func (e *extras[A]) current() []heldPane {
	if e == nil {
		return nil
	}
	return slices.DeleteFunc(e.sortedPanes(), func(pane heldPane) bool { return pane.Retracted })
}

// allRetracted reports whether it has had panes, and none counts.
func (e *extras[A]) allRetracted() bool {
	if e == nil {
		return false
	}
	for _, pane := range e.Panes {
		if !pane.Retracted {
			return false
		}
	}
	return len(e.Panes) > 0
}

func (e *extras[A]) sortedPanes() []heldPane {
	return slices.SortedFunc(maps.Values(e.Panes), func(a, b heldPane) int { return strings.Compare(a.Row, b.Row) })
}

// The parts that encoded contents may have. Stored states hold this encoding, so a part can only be added.
const (
	hasAccumulator = 1 << iota
	hasUnreported
	hasPanesAndIDs
)

func (c contents[A]) GobEncode() ([]byte, error) { return c.append(nil, coders.Box[A].GobEncode) }

func (c *contents[A]) GobDecode(data []byte) error { return c.read(data, (*coders.Box[A]).GobDecode) }

func (c contents[A]) append(dst []byte, encode func(coders.Box[A]) ([]byte, error)) (_ []byte, err error) {
	parts := len(dst)
	dst = append(dst, 0)
	appendBox := func(part byte, box coders.Box[A]) {
		if !box.Empty && err == nil {
			var encoded []byte
			encoded, err = encode(box)
			dst[parts] |= part
			dst = wire.AppendBytes(dst, encoded)
		}
	}
	appendBox(hasAccumulator, c.Box)
	if c.more == nil {
		return dst, err
	}
	appendBox(hasUnreported, c.more.Unreported)
	dst[parts] |= hasPanesAndIDs
	dst = binary.AppendUvarint(dst, uint64(len(c.more.Panes)))
	for _, pane := range c.more.sortedPanes() {
		dst = pane.append(dst)
	}
	for _, id := range slices.SortedFunc(maps.Keys(c.more.Replayed), func(a, b wire.Hash) int { return bytes.Compare(a.Append(nil), b.Append(nil)) }) {
		dst = id.Append(dst)
	}
	return dst, err
}

func (c *contents[A]) read(data []byte, decode func(*coders.Box[A], []byte) error) (err error) {
	r := wire.NewReader(data)
	parts := r.Uint()
	*c = contents[A]{Box: coders.Box[A]{Empty: parts&hasAccumulator == 0}}
	if !c.Empty {
		err = decode(&c.Box, r.Bytes())
	}
	if parts&hasUnreported != 0 && err == nil {
		c.extras().Unreported.Empty = false
		err = decode(&c.more.Unreported, r.Bytes())
	}
	if err != nil {
		return err
	}
	if parts&hasPanesAndIDs != 0 {
		for n := r.Uint(); n > 0 && r.Err() == nil; n-- {
			c.extras().keep(readHeldPane(&r))
		}
		for r.More() {
			c.extras().Replayed[r.Hash()] = true
		}
	}
	return r.Err()
}

func (p heldPane) append(dst []byte) []byte {
	flags := uint64(0)
	if p.Retracted {
		flags |= 1
	}
	if p.IsState {
		flags |= 2
	}
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, flags), uint64(p.Revision))
	return wire.AppendBytes(wire.AppendBytes(dst, []byte(p.Row)), p.Value)
}

func readHeldPane(r *wire.Reader) heldPane {
	flags := r.Uint()
	return heldPane{Retracted: flags&1 != 0, IsState: flags&2 != 0, Revision: int(r.Uint()), Row: string(r.Bytes()), Value: bytes.Clone(r.Bytes())}
}

func decodeHeldPane(data []byte) (heldPane, error) {
	r := wire.NewReader(data)
	pane := readHeldPane(&r)
	return pane, r.Err()
}
