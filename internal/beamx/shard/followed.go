package shard

import (
	"encoding/binary"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

func init() {
	coders.Register(&hideTimeFn{})
	coders.Register(&restoreTimeFn{})
}

// StableFollowed is [Stable] for an output whose watermark further steps wait for.
//
// Flink lowers a stable step's input watermark to the earliest timestamp that it holds back, and raises it only when another
// watermark comes. On a stream that has gone quiet, none does. So here the blocks pass that step with their timestamps hidden,
// and a step after it holds the watermark at the marks.
func StableFollowed(s beam.Scope, blocks beam.PCollection) beam.PCollection {
	hidden, firstMarks := beam.ParDo2(s, &hideTimeFn{}, blocks)
	restore := &restoreTimeFn{Hold: timers.InEventTime("hold")}
	return beam.ParDo(s, restore, beam.Flatten(s, Stable(s, hidden), firstMarks))
}

// hideTimeFn puts a block's timestamp in front of it, where the runner holds blocks back.
type hideTimeFn struct{ HeldBack bool }

func (f *hideTimeFn) OnFlink(checkpointEvery time.Duration) { f.HeldBack = checkpointEvery > 0 }

func (f *hideTimeFn) ProcessElement(at beam.EventTime, key int64, block []byte, hidden, firstMarks emitter) {
	switch {
	case !f.HeldBack:
		hidden(at, key, block)
	case len(block) == 0 && at.Milliseconds() < eventtime.EarliestTime: // The hold must be there before the first checkpoint.
		firstMarks(at, key, block)
	default:
		hidden(mtime.EndOfGlobalWindowTime, key, append(binary.AppendVarint(nil, at.Milliseconds()), block...))
	}
}

type restoreTimeFn struct {
	Hold     timers.EventTime
	HeldBack bool
}

func (f *restoreTimeFn) OnFlink(checkpointEvery time.Duration) { f.HeldBack = checkpointEvery > 0 }

func (f *restoreTimeFn) ProcessElement(at beam.EventTime, tp timers.Provider, key int64, block []byte, emit emitter) {
	if f.HeldBack && len(block) > 0 {
		millis, n := binary.Varint(block)
		at, block = beam.EventTime(millis), block[n:]
	}
	(&stableFn{Hold: f.Hold, HeldBack: f.HeldBack}).ProcessElement(at, tp, key, block, emit)
}

// OnTimer has nothing to do: firing ends the hold.
func (*restoreTimeFn) OnTimer(timers.Provider, int64, timers.Context, emitter) {}

func (*restoreTimeFn) OnDirect(watermarks *adapt.Watermarks) any { return &directStableFn{watermarks} }
