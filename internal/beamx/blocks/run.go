package blocks

import (
	"cmp"
	"context"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// samplesPerRun is how many places in the arrival order stand for a full run.
const samplesPerRun = 16

// A Run is a block of bounded input, with what [Stamp] needs to know of it without opening it.
type Run struct {
	// First and Last bound its places in the arrival order, and Samples are some of them, evenly spread by size.
	First, Last Order
	Samples     []Order
	Size        int
	Unsorted    bool
	// Own says that all its events have their own watermarks already.
	Own bool
	// Reach is how far its events move the greatest event time, and Latest, once stamped, is that time before them.
	Reach, Latest Reach
	Parked        []byte
}

// A RunWriter gathers events into runs.
type RunWriter struct {
	Host   Host
	run    Run
	events Writer
}

// Add takes an event, and emits the run if it is full.
func (w *RunWriter) Add(ctx context.Context, e *Event, emit func([]byte)) error {
	r := &w.run
	switch {
	case w.events.Len() == 0:
		r.First, r.Last, r.Reach, r.Own = e.Order, e.Order, noReach, true
	case e.compare(r.Last) > 0:
		r.Last = e.Order
	case e.compare(r.First) < 0:
		r.First, r.Unsorted = e.Order, true
	default:
		r.Unsorted = true
	}
	if w.events.Len() >= len(r.Samples)*(BlockSize/samplesPerRun) {
		r.Samples = append(r.Samples, e.Order)
	}
	r.Reach, r.Own = r.Reach.max(e.reach()), r.Own && e.Own
	w.events.Add(e)
	if w.events.Len() < BlockSize {
		return nil
	}
	return w.Flush(ctx, emit)
}

// Flush emits the run so far, if it has any event.
func (w *RunWriter) Flush(ctx context.Context, emit func([]byte)) (err error) {
	if w.events.Len() == 0 {
		return nil
	}
	run, block := w.run, w.events.Take()
	w.run, run.Size = Run{Latest: run.Latest.max(run.Reach)}, len(block)
	if run.Parked, err = w.Host.Park(ctx, block); err == nil {
		emit(wire.Encode(run))
	}
	if len(run.Parked) < len(block) {
		w.events.data = block[:0] // It is on disk, so its memory is free.
	}
	return err
}

// EachStamped visits the events of an encoded run, each with the watermark that it met. They are in arrival order
// if the run comes from [Stamp], unless they are Own. Under unlimited lateness a run needn't, since no event meets a watermark.
func EachStamped(encoded []byte, rules windowing.Rules, visit func(*Event)) error {
	run, err := wire.Decode[Run](encoded)
	if err != nil {
		return err
	}
	block, err := Fetch(run.Parked)
	latest := run.Latest
	return cmp.Or(err, Each(block, func(e *Event) {
		if !e.Own {
			before := latest.max(Reach{e.Partition, eventtime.BeginningOfTime})
			latest = latest.max(e.reach())
			e.Watermark, e.Own = rules.Watermark(before.Time), e.Partition != 0
		}
		visit(e)
	}))
}
