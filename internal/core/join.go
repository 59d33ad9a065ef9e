package core

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// Join is the operator of a join by time on a stream, for the command and the library. It holds each event until the
// other input has passed all that the event could match, and keeps each record for as long as an event may need it.
//
// Both are rows whose payloads it doesn't read. They stay encoded, so that the collector has nothing to go through.
type Join struct {
	Reach timeindex.Reach
	// Order compares the payloads of two records by their places in the other input. With nil, they come in that order.
	Order func(a, b []byte) int

	// layers has the records, the oldest first, and fresh those that have no index yet.
	layers []layer
	fresh  []byte
	held   []heldRun
	// keptFrom is the earliest event time whose matches are all still here.
	keptFrom int64
}

// A layer is some records. Each is less than half as large as the one before, so there are few.
type layer struct {
	*timeindex.Index
	times eventtime.Window
	count int
}

// A heldRun is events in the order in which they came.
type heldRun struct {
	rows     []byte
	earliest int64
	count    int
}

// heldRunSize keeps a release from going through many events that must still wait.
const heldRunSize = 32 << 10

// NewJoin makes a Join that holds nothing.
func NewJoin(reach timeindex.Reach) *Join {
	return &Join{Reach: reach, keptFrom: eventtime.BeginningOfTime}
}

// AddRecord copies a record of the other input.
func (j *Join) AddRecord(record timeindex.Row) { j.fresh = record.Append(doubled(j.fresh, record)) }

func roomFor(row timeindex.Row) int { return len(row.Key) + len(row.Payload) + 32 }

// doubled makes room for a row with fewer copies than append would.
func doubled(rows []byte, row timeindex.Row) []byte {
	if room := roomFor(row); cap(rows)-len(rows) < room {
		return slices.Grow(rows, len(rows)+room)
	}
	return rows
}

// Hold copies an event.
func (j *Join) Hold(event timeindex.Row) {
	if len(j.held) == 0 {
		j.held = append(j.held, heldRun{earliest: eventtime.EndOfTime})
	} else if len(j.held[len(j.held)-1].rows)+roomFor(event) > heldRunSize {
		j.held = append(j.held, heldRun{rows: make([]byte, 0, heldRunSize), earliest: eventtime.EndOfTime})
	}
	run := &j.held[len(j.held)-1]
	run.rows = doubled(run.rows, event)
	run.rows, run.earliest, run.count = event.Append(run.rows), min(run.earliest, event.Time.Millis), run.count+1
}

// Release gives up the events before a time, in the order in which they came. A row lasts only while it is visited.
func (j *Join) Release(before int64, visit func(event timeindex.Row)) {
	for i := range j.held {
		run := &j.held[i]
		if run.earliest >= before {
			continue
		}
		run.earliest, run.count = eventtime.EndOfTime, 0
		run.rows, _ = timeindex.Filter(run.rows[:0], run.rows, func(event timeindex.Row) bool { // Hold has written them.
			if event.Time.Millis < before {
				visit(event)
				return false
			}
			run.earliest, run.count = min(run.earliest, event.Time.Millis), run.count+1
			return true
		})
		if len(run.rows) < cap(run.rows)/2 {
			run.rows = slices.Clone(run.rows)
		}
	}
	j.held = slices.DeleteFunc(j.held, func(run heldRun) bool { return run.count == 0 })
}

// Knows reports whether it still has every record that an event of this time could match.
func (j *Join) Knows(t int64) bool { return t >= j.keptFrom }

// Match gives the payload of an event's match among the records that accept takes, or with nil among all. An event
// of a time that it no longer [Join.Knows] has none.
func (j *Join) Match(key []byte, t wire.Time, accept func(payload []byte) bool) (payload []byte, found bool) {
	if !j.Knows(t.Millis) {
		return nil, false
	}
	j.indexFresh()
	var best wire.Time
	needed := j.Reach.Records(eventtime.Window{Start: t.Millis, End: t.Millis + 1})
	for _, l := range j.layers {
		if !l.times.Overlaps(needed) {
			continue
		}
		for at, candidate := range l.Search(key, t, j.Reach) {
			if found && at != best && !j.Reach.Prefers(at, best, 0) {
				break
			}
			if accept != nil && !accept(candidate) {
				continue
			}
			if !found || j.Reach.Prefers(at, best, j.orderOf(candidate, payload)) {
				best, payload, found = at, candidate, true
			}
			if j.Order == nil {
				break
			}
		}
	}
	return payload, found
}

// orderOf compares a record with one that was found before it.
func (j *Join) orderOf(record, found []byte) int {
	if j.Order == nil {
		return 1
	}
	return j.Order(record, found)
}

// indexFresh makes a layer of the fresh records, and of the latest layers unless those are much larger.
func (j *Join) indexFresh() {
	if len(j.fresh) == 0 {
		return
	}
	first, size := len(j.layers), len(j.fresh)
	for ; first > 0 && len(j.layers[first-1].Rows()) <= 2*size; first-- {
		size += len(j.layers[first-1].Rows())
	}
	rows := make([]byte, 0, size)
	for _, l := range j.layers[first:] {
		rows = append(rows, l.Rows()...)
	}
	j.layers = append(slices.Delete(j.layers, first, len(j.layers)), j.newLayer(append(rows, j.fresh...)))
	j.fresh = nil
}

// newLayer leaves out the records that no event needs any more.
func (j *Join) newLayer(rows []byte) layer {
	thinned, _ := j.Reach.Thin(make([]byte, 0, len(rows)), rows, j.keptFrom) // They were written here, or Restore has checked them.
	if len(thinned) < len(rows)/2 {
		thinned = slices.Clone(thinned)
	}
	l := layer{times: eventtime.Window{Start: eventtime.EndOfTime, End: eventtime.BeginningOfTime}}
	_ = timeindex.Each(thinned, func(row timeindex.Row) {
		l.times, l.count = l.times.Hull(eventtime.Window{Start: row.Time.Millis, End: row.Time.Millis + 1}), l.count+1
	})
	l.Index, _ = timeindex.New(thinned, nil)
	return l
}

// KeepFrom lets go of the records that only events before a time could match. The events that it holds keep theirs.
func (j *Join) KeepFrom(t int64) {
	j.keptFrom = max(j.keptFrom, min(t, j.Due()))
	needed := j.Reach.Records(eventtime.Window{Start: j.keptFrom}).Start
	for i, l := range j.layers {
		if l.times.End <= needed {
			j.layers[i] = layer{}
		} else if needed > l.times.Start+(l.times.End-l.times.Start)/2 {
			j.layers[i] = j.newLayer(l.Rows())
		}
	}
	j.layers = slices.DeleteFunc(j.layers, func(l layer) bool { return l.count == 0 })
	j.indexFresh()
}

// Due gives the time of the earliest event that it holds, or eventtime.EndOfTime.
func (j *Join) Due() int64 {
	due := eventtime.EndOfTime
	for _, run := range j.held {
		due = min(due, run.earliest)
	}
	return due
}

// Len counts the events that it holds, and its records as of the last KeepFrom.
func (j *Join) Len() (events, records int) {
	for _, run := range j.held {
		events += run.count
	}
	for _, l := range j.layers {
		records += l.count
	}
	return events, records
}

// Snapshot encodes it.
func (j *Join) Snapshot() []byte { return j.SnapshotAfter(nil) }

// SnapshotAfter puts a header before the snapshot, with no second copy of that.
func (j *Join) SnapshotAfter(header []byte) []byte {
	var events, records [][]byte
	for _, run := range j.held {
		events = append(events, run.rows)
	}
	for _, l := range j.layers {
		records = append(records, l.Rows())
	}
	var size uint64
	for _, rows := range events {
		size += uint64(len(rows))
	}
	start := binary.AppendUvarint(binary.AppendVarint(header, j.keptFrom), size)
	return slices.Concat(slices.Concat([][]byte{start}, events, records, [][]byte{j.fresh})...)
}

// Restore fills an empty Join from a snapshot.
func (j *Join) Restore(snapshot []byte) error {
	r := wire.NewReader(snapshot)
	j.keptFrom = r.Int()
	eventsErr := timeindex.Each(r.Bytes(), j.Hold)
	recordsErr := timeindex.Each(r.Take(uint64(r.Left())), j.AddRecord)
	return cmp.Or(r.Err(), eventsErr, recordsErr)
}

// MoveTo deals its events and records out to the shards of a changed job, which ends its use.
func (j *Join) MoveTo(shards []*Join, ofKey func(key []byte) int) {
	j.indexFresh()
	for _, l := range j.layers {
		_ = timeindex.Each(l.Rows(), func(record timeindex.Row) { shards[ofKey(record.Key)].AddRecord(record) })
	}
	j.Release(eventtime.EndOfTime, func(event timeindex.Row) { shards[ofKey(event.Key)].Hold(event) })
	for _, to := range shards {
		to.keptFrom = max(to.keptFrom, j.keptFrom)
	}
}

// Edit passes every event and record through a function, which may change its payload, and reports whether to keep it.
func (j *Join) Edit(event, record func(*timeindex.Row) bool) {
	j.indexFresh()
	old := *j
	j.layers, j.held = nil, nil
	for _, l := range old.layers {
		_ = timeindex.Each(l.Rows(), func(row timeindex.Row) {
			if record(&row) {
				j.AddRecord(row)
			}
		})
	}
	old.Release(eventtime.EndOfTime, func(row timeindex.Row) {
		if event(&row) {
			j.Hold(row)
		}
	})
}
