package core

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Versions is [Amendments] on a stream, for the command and the library. It keeps an id for the horizon after its last
// version, and for as long as the windows of any of its versions are alive. A version's Record is whatever lets the host
// take that version back.
type Versions struct {
	amendments    *Amendments[string]
	horizon, step int64
	// due is the frontier at which it next looks for ids to forget.
	due int64
}

// NewVersions takes valid rules with a horizon, and with windows that are no sessions.
func NewVersions(rules windowing.Rules) *Versions {
	return &Versions{amendments: NewAmendments[string](rules), horizon: rules.Horizon.Milliseconds(), step: NewEventIDs(rules).step, due: eventtime.EndOfTime}
}

// Add is [Amendments.Add]. Now is on the clock of the frontier.
func (vs *Versions) Add(id wire.Hash, v Version[string], now int64) Ruling[string] {
	state, known := vs.amendments.of(id)
	if !known {
		state.until, state.lateFrom = eventtime.BeginningOfTime, eventtime.BeginningOfTime
	}
	state.until = max(state.until, now+vs.horizon)
	if v.Time != windowing.NoTime {
		state.lateFrom = max(state.lateFrom, vs.amendments.judge.LateFrom(v.Time))
	}
	vs.due = min(vs.due, state.until+vs.step)
	ruling := vs.amendments.rule(state, v)
	ruling.First = !known
	return ruling
}

// Forget drops the ids whose horizon has passed and whose windows are dead.
func (vs *Versions) Forget(marks Marks) {
	if marks.Frontier < vs.due {
		return
	}
	table := &vs.amendments.ids
	vs.due = eventtime.EndOfTime
	table.entries = slices.DeleteFunc(table.entries, func(e idEntry[*amended[string]]) bool {
		if e.value.until <= marks.Frontier && e.value.lateFrom <= marks.Watermark {
			return true
		}
		vs.due = min(vs.due, max(e.value.until, marks.Frontier)+vs.step)
		return false
	})
	table.index(table.Len())
}

// Due gives the least frontier at which Forget has something to do.
func (vs *Versions) Due() int64 { return vs.due }

// Len is the number of ids.
func (vs *Versions) Len() int { return vs.amendments.ids.Len() }

// Snapshot encodes them.
func (vs *Versions) Snapshot() []byte {
	data := binary.AppendVarint(nil, vs.due)
	for _, e := range vs.amendments.ids.entries {
		a := e.value
		data = wire.AppendBytes(binary.AppendVarint(binary.AppendVarint(e.id.Append(data), a.until), a.lateFrom), a.greatest)
		data = binary.AppendUvarint(binary.LittleEndian.AppendUint64(data, a.first), uint64(len(a.later)))
		if a.later != nil {
			for _, content := range slices.Sorted(maps.Keys(a.later)) {
				data = binary.LittleEndian.AppendUint64(data, content)
			}
		}
		data = binary.AppendVarint(data, flag(a.counted != nil))
		if a.counted != nil {
			data = wire.AppendBytes(binary.AppendVarint(data, a.counted.Time), []byte(a.counted.Record))
		}
	}
	return data
}

// Restore fills empty Versions from a snapshot.
func (vs *Versions) Restore(snapshot []byte) error {
	r := wire.NewReader(snapshot)
	vs.due = r.Int()
	for r.More() {
		a, _ := vs.amendments.of(r.Hash())
		a.until, a.lateFrom, a.greatest, a.first = r.Int(), r.Int(), bytes.Clone(r.Bytes()), r.Fixed()
		for n := r.Uint(); n > 0 && r.Err() == nil; n-- {
			a.addLater(r.Fixed())
		}
		if r.Int() == 1 {
			a.counted = &Version[string]{Time: r.Int(), Record: string(r.Bytes())}
		}
	}
	return r.Err()
}

// MoveTo deals the ids out to the shards of a changed job, whose windows live so many milliseconds longer.
func (vs *Versions) MoveTo(shards []*Versions, ofID func(wire.Hash) int, longer int64) {
	for _, e := range vs.amendments.ids.entries {
		to := shards[ofID(e.id)]
		state, _ := to.amendments.of(e.id)
		*state, to.due = *e.value, min(to.due, vs.due)
		state.lateFrom += longer
	}
}
