package core

import (
	"container/heap"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A row is one key. Snapshots store its exported fields by name.
type row[A any] struct {
	Key string
	// A row has either a Timeline, or the same encoded in Frozen.
	Timeline *windowing.Timeline[A]
	Frozen   string
	// Unreported counts the events since the key's last early panes.
	Unreported int32

	due                        int64
	place                      int32
	touched, corrected, listed bool
	// warm says that the freezer has listed it, or has found it too large.
	warm bool
}

func (w *Windows[A]) touch(key []byte) *row[A] {
	if w.last != nil && w.last.Key == string(key) {
		return w.last
	}
	r := w.rows[string(key)]
	if r == nil {
		r = &row[A]{Key: string(key), Timeline: new(windowing.Timeline[A]), place: unqueued}
		w.rows[r.Key] = r
	}
	if !r.touched {
		w.open(r)
		r.touched, w.touched = true, append(w.touched, r)
	}
	w.last = r
	return r
}

// advanceAll gives the corrections that the last events call for, then all that is due at this watermark.
func (w *Windows[A]) advanceAll(watermark int64) {
	for _, r := range w.touched {
		if r.corrected {
			w.machine.Correct(r.Timeline, w.outputOf(r))
		}
		if watermark == eventtime.EndOfTime {
			w.advance(r, watermark) // Bounded input ends so, and its keys need never be queued.
		}
		r.touched, r.corrected = false, false
		w.schedule(r)
	}
	clear(w.touched)
	w.touched, w.last = w.touched[:0], nil
	for len(w.queue) > 0 && w.queue[0].due <= watermark {
		r := w.queue[0]
		w.open(r)
		w.advance(r, watermark)
		w.schedule(r)
		w.freezeOldest()
	}
	w.freezeOldest()
}

// EndKey closes all the windows of one key, which must take no further event.
func (w *Windows[A]) EndKey(key string) {
	if r := w.rows[key]; r != nil {
		w.thaw(r)
		w.advance(r, eventtime.EndOfTime)
	}
}

func (w *Windows[A]) advance(r *row[A], watermark int64) {
	w.machine.Advance(r.Timeline, watermark, w.outputOf(r))
	if watermark == eventtime.EndOfTime {
		r.Timeline.Reset()
	}
}

// unqueued is the place of a row that advanceAll hasn't seen yet.
const unqueued = -1

// open readies a row for changes, which schedule ends.
func (w *Windows[A]) open(r *row[A]) {
	w.changed = true
	w.thaw(r)
	count(w.census, r.Timeline, -1)
}

func (w *Windows[A]) schedule(r *row[A]) {
	if r.Timeline.Empty() {
		if r.place != unqueued {
			heap.Remove(&w.queue, int(r.place))
		}
		delete(w.rows, r.Key)
		return
	}
	r.due = w.machine.Due(r.Timeline)
	count(w.census, r.Timeline, 1)
	w.keepWarm(r)
	if r.place == unqueued {
		heap.Push(&w.queue, r)
	} else {
		heap.Fix(&w.queue, int(r.place))
	}
}

// Touched yields the keys that have had an event in this step, in the order of their first.
func (w *Windows[A]) Touched(yield func(string) bool) {
	for _, r := range w.touched {
		if !yield(r.Key) {
			return
		}
	}
}

// earlyAll gives a pane for each open window that has taken events since its last one.
func (w *Windows[A]) earlyAll() {
	rows := w.unreported
	if !w.listing {
		rows = w.queue
	}
	for _, r := range rows {
		r.listed = false
		if r.Unreported > 0 {
			w.thaw(r)
			w.early(r)
			w.freezeOldest()
		}
	}
	w.listing, w.unreported = true, nil
}

func (w *Windows[A]) early(r *row[A]) {
	w.machine.Early(r.Timeline, w.outputOf(r))
	r.Unreported = 0
}

// Keys counts the keys that are remembered.
func (w *Windows[A]) Keys() int { return len(w.rows) }

// Due gives the least watermark at which a step has something to do.
func (w *Windows[A]) Due() int64 {
	if len(w.queue) == 0 {
		return eventtime.EndOfTime
	}
	return w.queue[0].due
}

// Timeline gives a key's timeline, to be read only, or nil if it has none.
func (w *Windows[A]) Timeline(key string) *windowing.Timeline[A] {
	r := w.rows[key]
	if r == nil {
		return nil
	}
	w.thaw(r)
	return r.Timeline
}

// FirstSession gives the earliest of a key's sessions that are alive.
func (w *Windows[A]) FirstSession(key string) (session eventtime.Window, found bool) {
	if timeline := w.Timeline(key); timeline != nil && len(timeline.Sessions) > 0 {
		return timeline.Sessions[0].Window, true
	}
	return session, false
}

// A queue is a heap of rows, the soonest due first.
type queue[A any] []*row[A]

func (q queue[A]) Len() int           { return len(q) }
func (q queue[A]) Less(i, j int) bool { return q[i].due < q[j].due }

func (q queue[A]) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].place, q[j].place = int32(i), int32(j)
}

func (q *queue[A]) Push(x any) {
	r := x.(*row[A])
	r.place, *q = int32(len(*q)), append(*q, r)
}

func (q *queue[A]) Pop() any {
	last := len(*q) - 1
	r := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return r
}
