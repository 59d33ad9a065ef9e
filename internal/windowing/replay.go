package windowing

import (
	"cmp"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
)

// A Healed is a window that replay changed.
type Healed[A any] struct {
	// Before is what After replaces: the window's own earlier state, if it had
	// one, or the sessions that it absorbed.
	Before []State[A]
	After  State[A]
}

// Panes gives the retractions and the new result, in the order to apply them.
func (h Healed[A]) Panes() []Pane[A] {
	var panes []Pane[A]
	for _, old := range h.Before {
		if old.Window != h.After.Window {
			panes = append(panes, Pane[A]{Window: old.Window, Timing: eventtime.TimingReplay, Revision: old.Revision + 1, Retracted: true})
		}
	}
	return append(panes, Pane[A]{Window: h.After.Window, Timing: eventtime.TimingReplay, Revision: h.After.Revision, Value: h.After.Value})
}

// EveryRevision marks a stored state that is part of every revision of its window.
// Merging it in twice must change nothing, as with a set of distinct values.
const EveryRevision = -1

// Replay folds one key's late events into its dead windows, and gives those
// that changed, in order. Each of late is a missed window with the accumulator
// of events that missed it, and no revision.
//
// Stored may hold states that an earlier replay has replaced; they are ignored.
// Several states of one window with one revision are shards of it, and are merged.
// Stored sessions that overlap are joined, even with no late event.
func (m *Machine[A]) Replay(stored, late []State[A]) []Healed[A] {
	all := append(m.current(stored), late...)
	slices.SortStableFunc(all, byStartThenLongest)
	var healed []Healed[A]
	for len(all) > 0 {
		bounds, n := all[0].Window, 1
		for ; n < len(all) && (all[n].Window == bounds || m.sessions() && all[n].Window.Overlaps(bounds)); n++ {
			bounds = bounds.Hull(all[n].Window)
		}
		if n > 1 || all[0].Revision == 0 {
			healed = append(healed, m.heal(bounds, all[:n]))
		}
		all = all[n:]
	}
	return healed
}

func (m *Machine[A]) heal(bounds eventtime.Window, pieces []State[A]) Healed[A] {
	h := Healed[A]{After: State[A]{Window: bounds, Revision: 1, Value: m.combiner.New()}}
	for _, piece := range pieces {
		h.After.Value = m.combiner.Merge(h.After.Value, piece.Value)
		if piece.Revision == 0 {
			continue
		}
		h.Before = append(h.Before, piece)
		if piece.Window == bounds {
			h.After.Revision = max(h.After.Revision, piece.Revision+1)
		}
	}
	return h
}

// current keeps one state for each window that has not been replaced.
func (m *Machine[A]) current(stored []State[A]) []State[A] {
	var kept []State[A]
	replacedUntil := eventtime.BeginningOfTime
	for _, state := range slices.SortedStableFunc(slices.Values(stored), byStartThenLongest) {
		if len(kept) > 0 && state.Window == kept[len(kept)-1].Window {
			if last := &kept[len(kept)-1]; state.Revision == last.Revision || state.Revision == EveryRevision {
				last.Value = m.combiner.Merge(m.combiner.Merge(m.combiner.New(), last.Value), state.Value)
			}
			continue
		}
		if state.Window.End <= replacedUntil {
			continue
		}
		kept = append(kept, state)
		if !state.Original {
			replacedUntil = state.Window.End
		}
	}
	return kept
}

// byStartThenLongest puts a state before all those that it replaces.
func byStartThenLongest[A any](a, b State[A]) int {
	return cmp.Or(cmp.Compare(a.Window.Start, b.Window.Start), cmp.Compare(b.Window.End, a.Window.End), cmp.Compare(b.Revision, a.Revision))
}
