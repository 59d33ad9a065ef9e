package blocks

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

func init() { coders.Register(&shareGreatestFn{}) }

// Greatest makes a block of no element, which only tells of an event time. Nothing after the greatest of all keys is filled.
func Greatest(t int64) []byte {
	var w Writer
	w.Add(&Event{Order: Order{Time: t}, Own: true, Report: true})
	return w.Take()
}

// IsGreatest reports whether it is that of [Greatest].
func (e *Event) IsGreatest() bool { return e.Report && len(e.Body) == 0 }

// ShareGreatest passes a stream's KV<int64, []byte> blocks on, and tells every shard of the greatest event time in them.
func ShareGreatest(s beam.Scope, shards int, blocks beam.PCollection) beam.PCollection {
	return beam.ParDo(s, &shareGreatestFn{Shards: shards}, blocks)
}

type shareGreatestFn struct {
	Shards int

	greatest int64
	oldest   beam.EventTime
}

func (f *shareGreatestFn) StartBundle(func(beam.EventTime, int64, []byte)) {
	f.greatest, f.oldest = eventtime.BeginningOfTime, mtime.MaxTimestamp
}

func (f *shareGreatestFn) ProcessElement(at beam.EventTime, shard int64, block []byte, emit func(beam.EventTime, int64, []byte)) error {
	emit(at, shard, block)
	f.oldest = min(f.oldest, at)
	return Each(block, func(e *Event) {
		if e.Counts() && !e.Report {
			f.greatest = max(f.greatest, e.Time)
		}
	})
}

func (f *shareGreatestFn) FinishBundle(emit func(beam.EventTime, int64, []byte)) {
	for shard := 0; shard < f.Shards && f.greatest > eventtime.BeginningOfTime; shard++ {
		emit(f.oldest, int64(shard), Greatest(f.greatest))
	}
}
