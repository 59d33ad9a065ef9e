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
	coders.Register(&holdBackFn{})
	coders.Register(&stableFn{})
}

// Stable passes KV<int64, []byte> blocks on, each key's in order, once the runner has stored them. So after a crash the
// steps that follow may get a block again, but never another in its place. Flink does that at each checkpoint, for a
// step that requires stable input. Dataflow does it for any stateful step.
//
// Flink's own watermark is no use at such a step. It forgets the timestamps of the blocks that it holds back whenever a checkpoint
// completes, so the watermark could overtake them. And it lowers its input watermark to the earliest of them until another
// watermark comes, which on a quiet stream none does. So the blocks are held back with their timestamps hidden, and an empty block
// marks how far its key has come. The output's watermark is held at the last mark's timestamp, until one comes from beyond
// eventtime.LatestTime. A key's first mark must be from before eventtime.EarliestTime.
func Stable(s beam.Scope, blocks beam.PCollection) beam.PCollection {
	s = s.Scope("Stable")
	stored, _ := beam.ParDo2(s, &holdBackFn{}, blocks)
	return beam.ParDo(s, &stableFn{Hold: timers.InEventTime("hold")}, stored)
}

// holdBackFn puts a block's timestamp in front of it, where the runner holds blocks back.
type holdBackFn struct{ HeldBack bool }

func (*holdBackFn) HoldsBack() {}

func (f *holdBackFn) OnFlink(checkpointEvery time.Duration) { f.HeldBack = checkpointEvery > 0 }

func (f *holdBackFn) ProcessElement(at beam.EventTime, key int64, block []byte, held, atOnce emitter) {
	switch {
	case !f.HeldBack:
		held(at, key, block)
	case len(block) == 0 && at.Milliseconds() < eventtime.EarliestTime: // The hold must be there before the first checkpoint.
		atOnce(at, key, block)
	default:
		held(mtime.EndOfGlobalWindowTime, key, append(binary.AppendVarint(nil, at.Milliseconds()), block...))
	}
}

// stableFn gives the blocks their timestamps again, and holds the watermark at the marks.
type stableFn struct {
	Hold     timers.EventTime
	HeldBack bool
}

func (f *stableFn) OnFlink(checkpointEvery time.Duration) { f.HeldBack = checkpointEvery > 0 }

func (f *stableFn) ProcessElement(at beam.EventTime, tp timers.Provider, key int64, block []byte, emit emitter) {
	if f.HeldBack && len(block) > 0 {
		millis, n := binary.Varint(block)
		at, block = beam.EventTime(millis), block[n:]
	}
	switch {
	case len(block) > 0:
		emit(at, key, block)
	case !f.HeldBack:
	case at.Milliseconds() > eventtime.LatestTime:
		f.Hold.Clear(tp)
	default:
		f.Hold.Set(tp, mtime.EndOfGlobalWindowTime.ToTime(), timers.WithOutputTimestamp(at.ToTime()))
	}
}

// OnTimer has nothing to do: firing ends the hold.
func (*stableFn) OnTimer(timers.Provider, int64, timers.Context, emitter) {}

func (*stableFn) OnDirect(watermarks *adapt.Watermarks) any { return &directStableFn{watermarks} }

type directStableFn struct{ watermarks *adapt.Watermarks }

func (*directStableFn) ProcessElement(at beam.EventTime, key int64, block []byte, emit emitter) {
	if len(block) > 0 {
		emit(at, key, block)
	}
}

func (f *directStableFn) FinishBundle(emitter) { f.watermarks.Out = f.watermarks.In() }
