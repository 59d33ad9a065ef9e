package core

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Phase is the state in which an event found some of its windows.
type Phase int64

// The phases. A Missed partial counts nothing: it only says that a replay will need those windows' states.
const (
	Open Phase = iota
	Closed
	Missed
)

// Tag packs a partial's windows and phase, for [keytable.Query] and for a shuffle.
func Tag(windows eventtime.Span, phase Phase) keytable.Tag {
	return keytable.Tag{windows.From, (windows.To-windows.From)<<2 | int64(phase)}
}

func untag(tag keytable.Tag) (eventtime.Span, Phase) {
	return eventtime.Span{From: tag[0], To: tag[0] + tag[1]>>2}, Phase(tag[1] & 3)
}

// Partials combines bounded input before it is shuffled. It has one accumulator, a partial, for the events of a key
// that found the same windows in the same phase. So an event is added once, however many sliding windows it is in.
// It is not for sessions.
//
// This is a second way to keep a key's windows, beside [Windows], which needs each key's events in one place and in
// order. Moving every event there took the window job 1.6 times as long, on 5 million events with 1,000 keys. Both
// give their panes through windowing.Machine, and a test holds them equal.
type Partials[A any] struct {
	// Table numbers the partials by key and [Tag].
	Table  keytable.Table
	values []A

	windows  eventtime.Windows
	combiner windowing.Combiner[A]
}

// Reset empties p, and keeps its memory. It must be the first call.
func (p *Partials[A]) Reset(windows eventtime.Windows, combiner windowing.Combiner[A]) {
	p.Table.Reset()
	p.values, p.windows, p.combiner = p.values[:0], windows, combiner
}

// Of gives the accumulator of a key's partial. The pointer lasts until the next new one.
func (p *Partials[A]) Of(key []byte, tag keytable.Tag) *A { return p.At(p.Table.Number(key, tag)) }

// At is Of for a number that Table has given.
func (p *Partials[A]) At(n int) *A {
	if n == len(p.values) {
		p.values = append(p.values, p.combiner.New())
	}
	return &p.values[n]
}

// partition gives the windows that are closed by the same task as window n of a key. Cutting a key's windows into
// such runs spreads a busy key, or a job with no key, over all the workers.
func (p *Partials[A]) partition(n int64) eventtime.Span {
	overlap := p.windows.PerEvent()
	if overlap == 1 {
		return eventtime.Span{From: n, To: n + 1}
	}
	width := 8 * overlap // So that few partials lie in two partitions.
	first := n - (n%width+width)%width
	return eventtime.Span{From: first, To: first + width}
}

// Pack encodes each partial for [Partials.Unpack], into the buffer that to gives for the hash of its partition.
func (p *Partials[A]) Pack(encode func(dst []byte, value A) []byte, to func(hash uint64) *[]byte) {
	var encoded []byte
	for n, value := range p.values {
		key, tag := p.Table.At(n)
		encoded = encode(encoded[:0], value)
		for rest, phase := untag(tag); !rest.Empty(); {
			partition := p.partition(rest.From)
			piece := Tag(eventtime.Span{From: rest.From, To: min(rest.To, partition.To)}, phase)
			dst := to(keytable.Hash(key, keytable.Tag{partition.From}))
			*dst = binary.AppendUvarint(binary.AppendVarint(wire.AppendBytes(*dst, key), piece[0]), uint64(piece[1]))
			*dst, rest.From = wire.AppendBytes(*dst, encoded), partition.To
		}
	}
}

// Unpack visits what Pack wrote. The caller merges each into the partial of that key and tag.
func (*Partials[A]) Unpack(r *wire.Reader, visit func(key []byte, tag keytable.Tag, encoded []byte)) {
	for r.More() {
		visit(r.Bytes(), keytable.Tag{r.Int(), int64(r.Uint())}, r.Bytes())
	}
}

// Finish gives the panes and states of unpacked partials. Before each partition it calls begin, with the key and the
// bounds of the windows that late events missed, which are zero if there are none.
func (p *Partials[A]) Finish(machine *windowing.Machine[A], begin func(key []byte, missed eventtime.Window), out windowing.Output[A]) {
	var (
		timeline windowing.Timeline[A]
		partials []windowing.Partial[A]
	)
	next, follows := p.linkPartitions()
	for first := range next {
		if follows[first] {
			continue
		}
		var missed eventtime.Window
		partials = partials[:0]
		for n := first; n != endOfList; n = int(next[n]) {
			_, tag := p.Table.At(n)
			switch windows, phase := untag(tag); {
			case n >= len(p.values): // It only heads the list.
			case phase == Missed:
				missed = p.windows.Bounds(windows).Hull(cmp.Or(missed, p.windows.Bounds(windows)))
			default:
				partials = append(partials, windowing.Partial[A]{Windows: windows, Closed: phase == Closed, Value: p.values[n]})
			}
		}
		key, _ := p.Table.At(first)
		begin(key, missed)
		machine.Finish(&timeline, partials, out)
	}
}

const endOfList = -1

// linkPartitions makes a linked list of each partition's partials. The head is the open partial of the partition's
// first window, which is added to Table if there is none. Most partials are such heads, and so need no lookup.
func (p *Partials[A]) linkPartitions() (next []int32, follows []bool) {
	next, follows = slices.Repeat([]int32{endOfList}, len(p.values)), make([]bool, len(p.values))
	for n := len(p.values) - 1; n >= 0; n-- {
		key, tag := p.Table.At(n)
		first := p.partition(tag[0]).From
		if headTag := Tag(eventtime.Span{From: first, To: first + 1}, Open); headTag != tag {
			head := p.Table.Number(key, headTag)
			if head == len(next) {
				next, follows = append(next, endOfList), append(follows, false)
			}
			next[n], next[head], follows[n] = next[head], int32(n), true
		}
	}
	return next, follows
}
