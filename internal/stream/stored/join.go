package stored

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/operator"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/stream/sides"
)

// A Join is one shard of a join with a stream.
type Join struct {
	*core.Join
	shard  *Shard
	number int
	// released is the time before which events have gone on, as of the step before.
	released int64

	// records counts those of the step.
	records int64
	entry   store.Entry
	matches []byte
}

// leastKept is how far behind the job's watermark an event can be, and still find its match in memory, unless its windows are dead.
const leastKept = 10 * time.Minute

// NewJoin takes the place of a join.
func NewJoin(s *Shard, number int) *Join {
	return &Join{Join: core.NewJoin(s.Plan.Joins[number].Search()), shard: s, number: number, released: eventtime.BeginningOfTime}
}

// AddRecord stores a record. The events that have gone on without it get it when their windows are computed again.
func (j *Join) AddRecord(row timeindex.Row) {
	s, join := j.shard, &j.shard.Plan.Joins[j.number]
	j.Join.AddRecord(row)
	j.entry.Serial, j.records = folder.Serial{Batch: s.batch(), N: j.records}, j.records+1
	j.entry.SetRecord(row)
	s.Report.Pending.AddRecord(join.Name, &j.entry)
	if j.Reach.Events(j.entry.Moment()).Start >= j.released {
		return
	}
	change, late := store.ChangeOfRecord(j.number, *join, row), record.Payload(row.Payload).Is(record.Late)
	change.Times.End = min(change.Times.End, j.released)
	if !late {
		s.Report.Pending.MarkStale(change.Times)
	}
	if late || s.Plan.Sessions() || change.Times.Start < s.DeadBefore() {
		s.Report.Pending.AddChange(change)
	}
}

// Hold keeps an event until its match is known. Item is all that the job has of it.
func (j *Join) Hold(e *Event, item []byte) {
	j.Join.Hold(timeindex.Row{Key: e.Key(j.number + 1), Time: e.Event().Time, Payload: item})
}

// Match adds an event's match to those that it has, in memory that lasts until the next.
func (j *Join) Match(e *Event) {
	var (
		match   record.Payload
		metLate bool
	)
	pending, key := &j.shard.Report.Pending, e.Key(j.number+1)
	switch {
	case len(key) == 0:
	case !j.Knows(e.Time):
		pending.Recheck(e.Moment())
	default:
		event := e.Event()
		q := record.Query{Key: key, Time: event.Time}
		if j.shard.Sides[j.number].Self {
			q.Self = event.Identity
		}
		match, metLate = operator.MatchInStream(j.Join, q)
	}
	if metLate {
		pending.AddChange(store.Change{Kind: store.OfTimes, Times: e.Moment()})
	}
	j.matches = wire.AppendBytes(append(j.matches[:0], e.Matches...), match)
	e.Matches = j.matches
}

// Finish ends a step. It gives up the items of the events that wait no longer, and lets go of the records that few could need.
func (j *Join) Finish(release func(item []byte)) {
	s := j.shard
	j.released, j.records = max(j.released, s.marks.Release), 0
	j.Release(j.released, func(event timeindex.Row) { release(event.Payload) })
	if s.closing >= eventtime.EarliestTime {
		recent := s.closing - max(s.rules.AllowedLateness, leastKept).Milliseconds()
		j.KeepFrom(max(recent, store.Grid{Plan: s.Plan}.NeededFrom(s.DeadBefore())))
	}
}

// Holding counts what it has in memory.
func (j *Join) Holding() sides.Holding {
	events, records := j.Len()
	return sides.Holding{Events: int64(events), Records: int64(records)}
}

// Snapshot encodes it.
func (j *Join) Snapshot() []byte {
	return j.SnapshotAfter(binary.AppendVarint(nil, j.released))
}

// Restore fills an empty Join from a snapshot.
func (j *Join) Restore(snapshot []byte) error {
	r := wire.NewReader(snapshot)
	j.released = r.Int()
	return cmp.Or(r.Err(), j.Join.Restore(r.Take(uint64(r.Left()))))
}

// MoveTo deals its state out to the shards of a changed job, which ends its use.
func (j *Join) MoveTo(shards []*Join) {
	var operators []*core.Join
	for _, to := range shards {
		operators, to.released = append(operators, to.Join), j.released
	}
	j.Join.MoveTo(operators, func(key []byte) int { return ShardOf(key, len(shards)) })
}
