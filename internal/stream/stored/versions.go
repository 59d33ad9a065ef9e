package stored

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Versions chooses among those of the ids in a shard.
type Versions struct {
	*core.Versions
	shard  *Shard
	serial []byte
}

// NewVersions knows no id yet.
func NewVersions(s *Shard) *Versions {
	return &Versions{Versions: core.NewVersions(s.rules), shard: s}
}

// Take stores a version that is news, which has the N of its serial. Now is on the clock of the frontier. It counts if it is no
// duplicate, isn't late, and has that effect.
func (vs *Versions) Take(e *store.Entry, id wire.Hash, met, now int64) (core.Ruling[string], record.Effect) {
	s, event := vs.shard, e.Event()
	vs.serial = store.AppendSerial(vs.serial[:0], folder.Serial{Batch: s.batch(), N: e.Serial.N})
	v := core.Version[string]{Number: event.Number, Content: event.Content, Time: e.Time, Watermark: met, Record: string(vs.serial)}
	if event.Effect != record.Counts {
		v.Time = windowing.NoTime
	}
	if s.Plan.Grouped() { // The job computes any of those windows again itself.
		v.Watermark = eventtime.BeginningOfTime
	}
	ruling := vs.Add(id, v, now)
	if ruling.Duplicate {
		return ruling, event.Effect
	}
	if ruling.First {
		e.Flags |= store.First
	}
	if ruling.Verdict.Outcome == windowing.Late {
		e.Flags |= store.Void
	}
	if ruling.Replaced != nil {
		vs.void(ruling.Replaced)
	}
	if e.Time == windowing.NoTime { // Retention should keep it for as long as what it has removed, or as the events around it.
		e.Time = max(met, eventtime.EarliestTime)
		if ruling.Replaced != nil {
			e.Time = max(e.Time, ruling.Replaced.Time)
		}
	} else if e.Flags&store.Void != 0 {
		s.Withhold(e.Time, met)
	}
	s.add(e, met)
	// The store may have versions of the id that have left memory.
	s.Report.Pending.AddChange(store.ChangeOfID(e, store.AllTime))
	return ruling, event.Effect
}

func (vs *Versions) void(replaced *core.Version[string]) {
	ruling := store.RulingOn(replaced.Time, store.ReadSerial([]byte(replaced.Record)), store.Void)
	ruling.Serial.Batch = vs.shard.batch()
	vs.shard.Report.Pending.AddRuling(&ruling)
	vs.shard.Report.Pending.MarkStale(ruling.Moment())
}

// Missed gives the windows that make a version late.
func (vs *Versions) Missed(ruling core.Ruling[string]) []eventtime.Window {
	return vs.shard.judge.Missed(ruling.Missed, ruling.Verdict)
}
