package core

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// generations is how many steps an id's lifetime is cut into. Each step goes through all the ids.
const generations = 16

// IDs is the operator that drops a stream's duplicates. Each id is kept for the horizon, and for as long as a copy of its
// event could still count in a window. It is forgotten at most a sixteenth of the longer of those times later.
//
// The two go by different clocks. The horizon is measured by "now", which for Pub/Sub is the time of publishing.
// Windows die by the watermark.
type IDs struct {
	horizon, step, due int64
	rules              windowing.Rules
	judge              *windowing.Judge // nil if only the horizon counts
	expiries           Duplicates[expiry]
	// forgotten is the greatest Watermark of an id that has been forgotten.
	forgotten int64
	// changes is nil unless they are being recorded.
	changes []byte
	marks   Marks
}

// An expiry lets an id go once both clocks have reached it.
type expiry struct{ Until, Watermark int64 }

// NewIDs makes an empty set that keeps ids for the horizon only.
func NewIDs(horizon time.Duration) *IDs {
	return &IDs{horizon: horizon.Milliseconds(), step: horizon.Milliseconds()/generations + 1, due: eventtime.EndOfTime, forgotten: eventtime.BeginningOfTime}
}

// NewEventIDs makes an empty set for events that are windowed by valid rules, which must have a horizon.
func NewEventIDs(rules windowing.Rules) *IDs {
	ids := NewIDs(rules.Horizon)
	ids.rules, ids.judge = rules, windowing.NewJudge(rules)
	ids.step = max(ids.step, (ids.judge.LateFrom(0)+rules.AllowedLateness.Milliseconds())/generations)
	return ids
}

// nextStep rounds a time up to a step, so that ids expire together.
func (ids *IDs) nextStep(t int64) int64 { return t - (t%ids.step+ids.step)%ids.step + ids.step }

// Repeats reports whether the id is remembered. If not, it is from now on, for the horizon.
func (ids *IDs) Repeats(id wire.Hash, now int64) bool {
	return ids.remember(id, expiry{ids.nextStep(now + ids.horizon), eventtime.BeginningOfTime})
}

// Begin starts a step.
func (ids *IDs) Begin(marks Marks) { ids.marks = marks }

// Trailing gives the marks of a stream whose only clock is the event time that the windows' watermark trails.
func (ids *IDs) Trailing(now int64) Marks {
	return Marks{Watermark: ids.rules.Watermark(now), Frontier: now}
}

// Take leaves the events whose ids are new, or that have none. It sets Unchecked, unless that is nil. It is for a set
// that [NewEventIDs] made.
func (ids *IDs) Take(e *Events) error {
	kept := e.Rows[:0]
	for _, row := range e.Rows {
		id, t := e.ID[row], e.Time[row]
		hasID := id != wire.Hash{}
		if hasID {
			since := max(horizonStart(e, row), ids.marks.Frontier)
			known := ids.remember(id, expiry{ids.nextStep(since + ids.horizon), ids.nextStep(ids.judge.LateFrom(t))})
			if known {
				continue
			}
		}
		if e.Unchecked != nil {
			e.Unchecked[row] = hasID && ids.mayHaveForgotten(t)
		}
		kept = append(kept, row)
	}
	e.Rows = kept
	return nil
}

// horizonStart gives the time from which an id's horizon is counted, on the clock of the frontier.
func horizonStart(e *Events, row int32) int64 {
	switch {
	case e.Arrival == nil:
		return e.Time[row]
	case flagged(e.Own, row): // Its partition's frontier is one of event time.
		return max(e.Arrival[row], e.Time[row])
	}
	return e.Arrival[row]
}

// mayHaveForgotten reports whether the id of an event at time t may have been forgotten. Such an event is late.
func (ids *IDs) mayHaveForgotten(t int64) bool {
	before := ids.rules.Before
	return ids.judge.LateFrom(t) < ids.forgotten || before.Changed && ids.rules.Windows.Kind() == eventtime.KindSession && t < before.HorizonFrom
}

func (ids *IDs) remember(id wire.Hash, at expiry) bool {
	kept, known := ids.expiries.Of(id)
	if !known {
		*kept, ids.due = at, min(ids.due, at.Until)
		if ids.changes != nil {
			ids.changes = binary.AppendVarint(binary.AppendVarint(id.Append(ids.changes), at.Until), at.Watermark)
		}
	}
	return known
}

// Forget is a step with no events, at the marks that Trailing gives.
func (ids *IDs) Forget(now int64) {
	ids.Begin(ids.Trailing(now))
	ids.Finish()
}

// Finish drops the ids whose horizon has passed and whose windows are dead.
func (ids *IDs) Finish() {
	now, watermark := ids.marks.Frontier, ids.marks.Watermark
	if now < ids.due {
		return
	}
	table, next := &ids.expiries, ids.nextStep(now)
	ids.due = eventtime.EndOfTime
	table.entries = slices.DeleteFunc(table.entries, func(e idEntry[expiry]) bool {
		if now >= eventtime.EndOfTime || e.value.Until <= now && e.value.Watermark <= watermark {
			ids.forgotten = max(ids.forgotten, e.value.Watermark)
			return true
		}
		ids.due = min(ids.due, max(e.value.Until, next))
		return false
	})
	table.index(table.Len())
}

// Due gives the least time at which Forget has something to do.
func (ids *IDs) Due() int64 { return ids.due }

// Len is the number of ids.
func (ids *IDs) Len() int { return ids.expiries.Len() }

// Record is for [Incremental]. The changes start with the zero hash, which those of older releases, with no watermarks, lack.
func (ids *IDs) Record() { ids.changes = wire.Hash{}.Append(nil) }

// Changes gives the ids that are new since Record.
func (ids *IDs) Changes() []byte {
	changes := ids.changes
	ids.changes = nil
	if len(changes) == len(wire.Hash{}.Append(nil)) {
		return []byte{}
	}
	return changes
}

// Redo remembers the ids that Changes gave, and forgets as that step did.
func (ids *IDs) Redo(changes []byte, watermark int64) error {
	changes, hasWatermarks := bytes.CutPrefix(changes, wire.Hash{}.Append(nil))
	r := wire.NewReader(changes)
	for r.More() {
		id, at := r.Hash(), expiry{r.Int(), eventtime.BeginningOfTime}
		if hasWatermarks {
			at.Watermark = r.Int()
		}
		ids.remember(id, at)
	}
	ids.Forget(watermark)
	return r.Err()
}

// Size is about that of a snapshot.
func (ids *IDs) Size() int64 { return 16 * int64(ids.expiries.Len()) }

// A generation is the stored form of the ids that expire together. One with no ids holds the set's own times: its due
// time, and the watermark that it has forgotten up to.
type generation struct {
	Until int64
	// Watermark is counted from eventtime.BeginningOfTime, which is what older releases' ids have.
	Watermark int64
	Hashes    []byte
}

// Snapshot encodes the set.
func (ids *IDs) Snapshot() []byte {
	hashes := map[expiry][]byte{}
	for _, e := range ids.expiries.entries {
		hashes[e.value] = e.id.Append(hashes[e.value])
	}
	var stored []generation
	for at, own := range hashes {
		stored = append(stored, generation{at.Until, at.Watermark - eventtime.BeginningOfTime, own})
	}
	slices.SortFunc(stored, func(a, b generation) int {
		return cmp.Or(cmp.Compare(a.Until, b.Until), cmp.Compare(a.Watermark, b.Watermark))
	})
	if ids.judge != nil {
		stored = append(stored, generation{Until: ids.due, Watermark: ids.forgotten - eventtime.BeginningOfTime})
	}
	return wire.Encode(stored)
}

// Restore fills an empty set from a snapshot.
func (ids *IDs) Restore(snapshot []byte) error {
	stored, err := wire.Decode[[]generation](snapshot)
	for _, g := range stored {
		at := expiry{g.Until, g.Watermark + eventtime.BeginningOfTime}
		if len(g.Hashes) == 0 {
			ids.due, ids.forgotten = at.Until, at.Watermark
		}
		for r := wire.NewReader(g.Hashes); r.More(); {
			ids.remember(r.Hash(), at)
		}
	}
	return err
}

// MoveTo gives each id to the sets that it belongs to after a change of the job, and keeps it so much longer.
func (ids *IDs) MoveTo(all []*IDs, to func(wire.Hash) []*IDs, longer time.Duration) {
	for _, e := range ids.expiries.entries {
		for _, other := range to(e.id) {
			other.remember(e.id, expiry{e.value.Until, e.value.Watermark + longer.Milliseconds()})
		}
	}
	for _, other := range all {
		other.forgotten = max(other.forgotten, ids.forgotten)
	}
}
