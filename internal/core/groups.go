package core

import (
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// WholeKey is the field by which each key is a group of its own.
const WholeKey = -1

// GroupOf stands for the value of one field of a key.
func GroupOf(key []byte, field int) wire.Hash {
	if field == WholeKey {
		return wire.HashOf(key)
	}
	r := wire.NewReader(key)
	for range field {
		r.Bytes()
	}
	return wire.HashOf(r.Bytes())
}

// groups is the state of the policy [ByGroup].
type groups struct {
	byName map[wire.Hash]*group
	// met is the watermark that the event in hand met, and least the lowest of a group that has windows alive.
	met, least int64
}

// A group is kept for good, since without its watermark its dead windows would open again.
type group struct {
	// Heard is the stream's watermark at its last event, and Own its own watermark then.
	Watermark, Heard, Own int64

	keys []string
	due  int64
}

func newGroups() *groups { return &groups{byName: map[wire.Hash]*group{}, least: eventtime.EndOfTime} }

// adopt takes a group whose keys are still to come.
func (g *groups) adopt(name wire.Hash, from *group) {
	g.byName[name] = &group{Watermark: from.Watermark, Heard: from.Heard, Own: from.Own, due: eventtime.EndOfTime}
}

func (w *Windows[A]) groupOf(key []byte) *group {
	name := GroupOf(key, w.spec.Policy.GroupField)
	if w.groups.byName[name] == nil {
		w.groups.adopt(name, &group{Watermark: eventtime.BeginningOfTime, Heard: eventtime.BeginningOfTime})
	}
	return w.groups.byName[name]
}

// takeInGroup judges an event by its group's watermark, and then moves that as far as the event reaches.
func (w *Windows[A]) takeInGroup(e *Events, row int32) {
	key, t := e.Keys.Of(row), e.Time[row]
	own := w.groupOf(key)
	w.groups.met, e.Watermark[row] = own.Watermark, own.Watermark
	unchecked := flagged(e.Unchecked, row)
	if unchecked && w.spec.Rules.Fill == 0 {
		w.judged(row, w.uncheckedVerdict(t))
		return
	}
	r := w.touch(key)
	wasEmpty := r.Timeline.Empty()
	if wasEmpty {
		r.Timeline.Reset()
	}
	var verdict windowing.Verdict
	if unchecked { // A copy fills the same windows as its original.
		w.fillOnly(r, t, own.Watermark)
	} else {
		verdict = w.add(r, t, own.Watermark, own.Watermark)
	}
	if wasEmpty && !r.Timeline.Empty() {
		own.keys = append(own.keys, r.Key)
	}
	own.due = min(own.due, w.machine.Due(r.Timeline))
	if unchecked {
		w.judged(row, w.uncheckedVerdict(t))
		return
	}
	own.Heard = eventtime.BeginningOfTime
	reach := t
	if arrival, known := e.arrival(row); known {
		reach = windowing.Reach(t, arrival)
	}
	w.advanceGroup(own, w.spec.Rules.Watermark(reach))
	w.judged(row, verdict)
}

func (w *Windows[A]) fillOnly(r *row[A], t, closing int64) {
	w.machine.Fill(r.Timeline, t, closing, w.outputOf(r))
	r.corrected = r.corrected || len(r.Timeline.Owed) > 0
}

// uncheckedVerdict sets aside an event that may be a copy, though its group's windows be alive. Only a replay can tell.
func (w *Windows[A]) uncheckedVerdict(t int64) windowing.Verdict {
	if w.spec.Rules.Windows.Kind() == eventtime.KindSession {
		return windowing.Verdict{Outcome: windowing.Late}
	}
	verdict := w.Verdict(t, eventtime.EndOfTime)
	verdict.LateBy = 0
	return verdict
}

func (w *Windows[A]) advanceGroup(own *group, watermark int64) {
	own.Watermark = max(own.Watermark, watermark)
	if own.due > own.Watermark {
		return
	}
	own.due = eventtime.EndOfTime
	own.keys = slices.DeleteFunc(own.keys, func(key string) bool {
		r := w.touch([]byte(key))
		w.advance(r, own.Watermark)
		own.due = min(own.due, w.machine.Due(r.Timeline))
		return r.Timeline.Empty()
	})
}

// advanceGroups ends a step of a stream with this watermark.
func (w *Windows[A]) advanceGroups(stream int64) {
	least, idleAfter := eventtime.EndOfTime, w.spec.Policy.IdleAfter.Milliseconds()
	if stream == eventtime.EndOfTime {
		w.End()
	} else {
		for _, own := range w.groups.byName {
			if own.Heard == eventtime.BeginningOfTime {
				own.Heard, own.Own = stream, own.Watermark
			} else if idleAfter > 0 {
				w.advanceGroup(own, own.Own+stream-own.Heard-idleAfter)
			}
			if len(own.keys) > 0 {
				least = min(least, own.Watermark)
			}
		}
		w.advanceAll(eventtime.BeginningOfTime)
	}
	w.changed = w.changed || least != w.groups.least
	w.groups.least = least
}

// Closing gives the watermark that has closed a key's windows.
func (w *Windows[A]) Closing(key string) int64 {
	if w.groups == nil || w.marks.Watermark == eventtime.EndOfTime {
		return w.marks.Watermark
	}
	if own := w.groups.byName[GroupOf([]byte(key), w.spec.Policy.GroupField)]; own != nil {
		return own.Watermark
	}
	return eventtime.BeginningOfTime
}

// LeastWatermark gives the lowest watermark of a group that has windows alive, and whether there are groups at all.
// The stream's own watermark then closes nothing.
func (w *Windows[A]) LeastWatermark() (least int64, grouped bool) {
	if w.groups == nil {
		return 0, false
	}
	return w.groups.least, true
}
