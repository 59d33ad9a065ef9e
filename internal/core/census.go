package core

import (
	"container/heap"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Census describes all the keys of some [Windows] as of their last step. It is kept up to date key by key, so a
// step costs only the keys that it touches.
type Census struct {
	Accumulators, OpenSessions int64

	// spans counts the accumulators of each span of windows, and starts the keys by the start of their first session.
	spans  map[eventtime.Span]int
	starts map[int64]int
	// earliest has all of starts, and some that have since left it.
	earliest int64Heap
}

// KeepCensus must come before any event or Restore.
func (w *Windows[A]) KeepCensus() *Census {
	w.census = &Census{spans: map[eventtime.Span]int{}, starts: map[int64]int{}}
	return w.census
}

// count adds a key to a census, or with a negative sign takes it out. The census may be nil.
func count[A any](c *Census, tl *windowing.Timeline[A], sign int) {
	if c == nil {
		return
	}
	c.Accumulators += int64(sign * len(tl.Parts))
	for i := range tl.Parts {
		addCount(c.spans, tl.Parts[i].Span, sign)
	}
	for window := range tl.EachSession {
		c.Accumulators += int64(sign)
		if window.End > tl.Watermark {
			c.OpenSessions += int64(sign)
		}
	}
	if len(tl.Sessions) > 0 && addCount(c.starts, tl.Sessions[0].Window.Start, sign) == 1 && sign > 0 {
		heap.Push(&c.earliest, tl.Sessions[0].Window.Start)
	}
}

func addCount[K comparable](counts map[K]int, key K, n int) int {
	n += counts[key]
	if n == 0 {
		delete(counts, key)
	} else {
		counts[key] = n
	}
	return n
}

// Spans gives the numbers of the windows that hold events.
func (c *Census) Spans() []eventtime.Span { return slices.Collect(maps.Keys(c.spans)) }

// FirstStart gives the start of the earliest session that isn't dead, or eventtime.EndOfTime.
func (c *Census) FirstStart() int64 {
	if len(c.earliest) > 2*len(c.starts) {
		c.earliest = slices.AppendSeq(c.earliest[:0], maps.Keys(c.starts))
		heap.Init(&c.earliest)
	}
	for len(c.earliest) > 0 {
		if c.starts[c.earliest[0]] > 0 {
			return c.earliest[0]
		}
		heap.Pop(&c.earliest)
	}
	return eventtime.EndOfTime
}

type int64Heap []int64

func (h int64Heap) Len() int           { return len(h) }
func (h int64Heap) Less(i, j int) bool { return h[i] < h[j] }
func (h int64Heap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *int64Heap) Push(x any)        { *h = append(*h, x.(int64)) }

func (h *int64Heap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
