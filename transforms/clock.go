package transforms

import (
	"errors"
	"fmt"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Clocks names an element's times. All are required.
type Clocks[T any] struct {
	// Created and Sent are by the device's clock, which may be wrong.
	Created, Sent func(T) time.Time
	// Arrival is by the receiver's.
	Arrival func(T) time.Time
}

// CorrectClock stamps each element of a PCollection<T> with its event time on the receiver's clock: its arrival,
// less the time that it waited on the device. Leave Rules.Time nil to window by that timestamp.
//
// If a device time is zero, the element didn't wait. If its arrival is zero, its timestamp is the zero time, which
// [SplitLate] and [Aggregate] reject.
func CorrectClock[T any](s beam.Scope, input beam.PCollection, clocks Clocks[T]) (beam.PCollection, error) {
	faults := []error{checkInput[T](input)}
	fn := &correctClockFn[T]{
		Created: coders.FuncOf("Created", clocks.Created, &faults),
		Sent:    coders.FuncOf("Sent", clocks.Sent, &faults),
		Arrival: coders.FuncOf("Arrival", clocks.Arrival, &faults),
	}
	if clocks.Created == nil || clocks.Sent == nil || clocks.Arrival == nil {
		faults = append(faults, errors.New("all of Created, Sent and Arrival are required"))
	}
	if err := errors.Join(faults...); err != nil {
		return beam.PCollection{}, fmt.Errorf("transforms.CorrectClock: %w", err)
	}
	return beam.ParDo(s.Scope("tidemark.CorrectClock"), fn, input), nil
}

type correctClockFn[T any] struct {
	Created, Sent, Arrival coders.Func[func(T) time.Time]
}

func (f *correctClockFn[T]) ProcessElement(element T, emit func(beam.EventTime, T)) {
	created, sent, arrival := f.Created.Get()(element), f.Sent.Get()(element), f.Arrival.Get()(element)
	t := arrival.UnixMilli()
	if !created.IsZero() && !sent.IsZero() && !arrival.IsZero() {
		t = windowing.CorrectClock(created.UnixMilli(), sent.UnixMilli(), t)
	}
	emit(beam.EventTime(t), element)
}
