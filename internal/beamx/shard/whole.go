package shard

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

func init() { coders.Register(&wholeFn{}) }

// Whole is for bounded KV<int64, []byte> blocks that go to the shards of a stream. It holds the watermark at the beginning of
// time until all have come. Their own timestamps can't do that: after a grouping, those are later than a [Clock] reaches.
func Whole(s beam.Scope, shards int, blocks beam.PCollection) beam.PCollection {
	s = s.Scope("Whole")
	return beam.ParDo(s, &wholeFn{End: timers.InEventTime("end")}, Seed(s, shards, blocks))
}

type wholeFn struct{ End timers.EventTime }

func (f *wholeFn) ProcessElement(tp timers.Provider, shard int64, block []byte, emit emitter) {
	if len(block) > 0 {
		emit(mtime.MinTimestamp, shard, block)
		return
	}
	f.End.Set(tp, mtime.EndOfGlobalWindowTime.ToTime(), timers.WithOutputTimestamp(mtime.MinTimestamp.ToTime()))
}

// OnTimer has nothing to do: firing ends the hold.
func (*wholeFn) OnTimer(timers.Provider, int64, timers.Context, emitter) {}

// OnDirect holds nothing, since there all bounded input is in the first bundle.
func (*wholeFn) OnDirect(watermarks *adapt.Watermarks) any { return &directStableFn{watermarks} }
