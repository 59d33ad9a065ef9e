package folder

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A live job can't keep a record of delays, since that counts back from one moment. It keeps a record of arrivals, which has
// times. There is one for all keys together, which is read whole, and one by key, of which only the latest windows are read.
const (
	PooledArrivalsExtension = ".arrivals"
	KeyedArrivalsExtension  = ".keyarrivals"
)

// Arrivals says how far a folder's events have arrived.
type Arrivals struct {
	// Last is the latest arrival.
	Last settings.Instant `json:"last"`
	// FurthestInStep is, in a live folder, the furthest that any arrival was from the start of its step.
	FurthestInStep int64 `json:"furthest_in_step_ms,omitempty"`
}

// Add adds other events.
func (a *Arrivals) Add(other Arrivals) {
	if other.Last.Known {
		a.Last, a.FurthestInStep = settings.At(max(other.Last.Millis, a.Last.Or(other.Last.Millis))), max(a.FurthestInStep, other.FurthestInStep)
	}
}

// ArrivalStep gives the step that holds an arrival. Steps count from the start of the newest window, which has at least four.
func ArrivalStep(windows eventtime.Windows, arrival int64) eventtime.Window {
	n := windows.Of(arrival).To - 1
	start, next := windows.At(n).Start, windows.At(n+1).Start
	length := next - start
	for _, step := range []time.Duration{15 * time.Minute, 5 * time.Minute, time.Minute, 15 * time.Second, 5 * time.Second, time.Second} {
		if 4*step.Milliseconds() <= length {
			length = step.Milliseconds()
			break
		}
	}
	start += (arrival - start) / length * length
	return eventtime.Window{Start: start, End: min(start+length, next)}
}

// An Arrival is some events of one key that share their windows and their step of arrival. Several records may each have a part of them.
type Arrival struct {
	Key []byte
	// Time is the first that has those windows, and Step the start of the step.
	Time, Step int64
	// Accumulator has only the counts and sums.
	Accumulator []byte
}

// Append appends it for [EachArrival].
func (a Arrival) Append(dst []byte) []byte {
	return wire.AppendBytes(binary.AppendVarint(binary.AppendVarint(wire.AppendBytes(dst, a.Key), a.Time), a.Step-a.Time), a.Accumulator)
}

// HoldsArrivals reports whether the file is part of either record of arrivals.
func (f File) HoldsArrivals() bool {
	return f.Holds(PooledArrivalsExtension) || f.Holds(KeyedArrivalsExtension)
}

// EachArrival calls each for every record in a file.
func EachArrival(ctx context.Context, dir string, file File, each func(Arrival) error) error {
	data, err := ReadWhole(ctx, dir, file)
	if err != nil {
		return err
	}
	for r := wire.NewReader(data); r.More(); {
		a := Arrival{Key: r.Bytes(), Time: r.Int()}
		a.Step, a.Accumulator = a.Time+r.Int(), r.Bytes()
		if err = r.Err(); err == nil {
			err = each(a)
		}
		if err != nil {
			return fmt.Errorf("%s in %s: %w", file.Path, dir, err)
		}
	}
	return nil
}
