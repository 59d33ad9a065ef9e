package core

import (
	"cmp"
	"encoding/binary"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Codec encodes accumulators.
type Codec[A any] interface {
	Append(dst []byte, value A) []byte
	// Read marks r as damaged if it is.
	Read(r *wire.Reader) A
}

const (
	// warmRows is how many rows of a shard stay as they are. A timeline larger than largestFrozen always does, since
	// each of its events would cost its whole size.
	warmRows, largestFrozen = 1024, 512
)

// A freezer encodes the timelines of all but the latest keys. A key with a count and a sum takes about 450 bytes in
// seven objects, and 170 when it is frozen.
type freezer[A any] struct {
	codec   Codec[A]
	warm    []*row[A]
	scratch []byte
	fault   error
}

// Freeze makes w keep most timelines encoded. It must be the first call.
func (w *Windows[A]) Freeze(codec Codec[A]) { w.codec = codec }

func (f *freezer[A]) keepWarm(r *row[A]) {
	if f.codec != nil && !r.warm {
		r.warm, f.warm = true, append(f.warm, r)
	}
}

func (f *freezer[A]) freezeOldest() {
	for len(f.warm) > warmRows {
		r := f.warm[0]
		f.warm[0], f.warm = nil, f.warm[1:]
		if r.touched || r.Timeline.Empty() {
			r.warm = false
			continue
		}
		f.scratch = f.encode(f.scratch[:0], r.Timeline)
		if len(f.scratch) <= largestFrozen && len(r.Timeline.LaterSessions) == 0 {
			r.Timeline, r.Frozen, r.warm = nil, string(f.scratch), false
		}
	}
}

func (f *freezer[A]) thaw(r *row[A]) {
	if r.Timeline != nil {
		return
	}
	f.scratch = append(f.scratch[:0], r.Frozen...)
	in := wire.NewReader(f.scratch)
	r.Timeline, r.Frozen = f.decode(&in), ""
	f.fault = cmp.Or(f.fault, in.Err())
	f.keepWarm(r)
}

// encode writes the timeline of a key that has had an event. Checkpoints hold this encoding.
func (f *freezer[A]) encode(dst []byte, tl *windowing.Timeline[A]) []byte {
	put := func(numbers ...int64) {
		for _, n := range numbers {
			dst = binary.AppendVarint(dst, n)
		}
	}
	put(tl.Watermark, tl.LastDead.Start, tl.LastDead.End-tl.LastDead.Start, int64(len(tl.Parts)))
	for _, p := range tl.Parts {
		put(p.Span.From, p.Span.To-p.Span.From, flag(p.Fresh))
		dst = f.codec.Append(dst, p.Value)
	}
	put(int64(len(tl.Owed)))
	for _, span := range tl.Owed {
		put(span.From, span.To)
	}
	put(int64(len(tl.Revisions)))
	for _, revision := range tl.Revisions {
		put(revision.Number, int64(revision.Count))
	}
	put(int64(len(tl.Sessions)))
	for _, s := range tl.Sessions {
		put(s.Window.Start, s.Window.End-s.Window.Start, int64(s.Revision), flag(s.Fresh), int64(len(s.Replaces)))
		for _, old := range s.Replaces {
			put(old.Window.Start, old.Window.End-old.Window.Start, int64(old.Revision))
		}
		dst = f.codec.Append(dst, s.Value)
	}
	for _, span := range tl.Fills {
		put(span.From, span.To)
	}
	return dst
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func (f *freezer[A]) decode(r *wire.Reader) *windowing.Timeline[A] {
	window := func() eventtime.Window {
		start := r.Int()
		return eventtime.Window{Start: start, End: start + r.Int()}
	}
	tl := &windowing.Timeline[A]{Started: true, Watermark: r.Int(), LastDead: window()}
	for i := range readList(r, &tl.Parts) {
		p, span := &tl.Parts[i], window()
		p.Span, p.Fresh, p.Value = eventtime.Span{From: span.Start, To: span.End}, r.Int() == 1, f.codec.Read(r)
	}
	for i := range readList(r, &tl.Owed) {
		tl.Owed[i] = eventtime.Span{From: r.Int(), To: r.Int()}
	}
	for i := range readList(r, &tl.Revisions) {
		tl.Revisions[i].Number, tl.Revisions[i].Count = r.Int(), int(r.Int())
	}
	for i := range readList(r, &tl.Sessions) {
		s := &tl.Sessions[i]
		s.Window, s.Revision, s.Fresh = window(), int(r.Int()), r.Int() == 1
		for j := range readList(r, &s.Replaces) {
			s.Replaces[j].Window, s.Replaces[j].Revision = window(), int(r.Int())
		}
		s.Value = f.codec.Read(r)
	}
	for r.More() {
		tl.Fills = append(tl.Fills, eventtime.Span{From: r.Int(), To: r.Int()})
	}
	return tl
}

// readList makes a list of the length that comes next, and gives that length.
func readList[T any](r *wire.Reader, list *[]T) int {
	if length := min(int(r.Int()), r.Left()); length > 0 {
		*list = make([]T, length)
	}
	return len(*list)
}
