package transforms

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// replayFn heals the windows of one key.
//
// A stream may be running beside it. That knows nothing of replays, so a state of its own, an original, may come after a
// replay has made one with the same bounds, or wider or narrower ones. Bounds therefore can't tell whether a replay's state
// holds an original's elements. Its ids do: they name each late element and each original that it holds.
type replayFn[T, A, V any] struct {
	Rules   windowing.Rules
	Folding folding
	// Repeats gives the panes of earlier replays again, in case those never reached their sink.
	Repeats bool

	combiner *combiner[T, A, V]
}

func (f *replayFn[T, A, V]) Setup(ctx context.Context) (err error) {
	f.combiner, err = newCombiner[T, A, V](ctx, f.Folding, false)
	return cause.Mark(err)
}

func (f *replayFn[T, A, V]) Teardown(ctx context.Context) error { return f.combiner.teardown(ctx) }

// A history is what is stored of one window of a key, or of all its sessions.
type history[A any] struct {
	stored []State
	// end is the latest among those.
	end int64

	// The rest is nil until the states have been opened. Ids has all that the replayed ones hold.
	originals, replayed []windowing.State[contents[A]]
	ids                 map[wire.Hash]bool
	// missed has the late elements that are new, by the window that lacks them.
	missed map[eventtime.Window]contents[A]
}

// originalID is the id of an original. A stream that reads its input again may give the same one another revision.
func originalID(w eventtime.Window) wire.Hash {
	return blocks.HashID(fmt.Sprint("state ", w.Start, " ", w.End))
}

func (f *replayFn[T, A, V]) ProcessElement(ctx context.Context, key string, states func(*State) bool, late func(*Late[T]) bool,
	emit func([]byte), waiting func(Late[T]),
) error {
	c, histories := f.combiner, map[int64]*history[A]{}
	c.use(ctx)
	historyOf := func(w eventtime.Window) *history[A] {
		if f.sessions() {
			w.Start = 0
		}
		if histories[w.Start] == nil {
			histories[w.Start] = &history[A]{end: eventtime.BeginningOfTime}
		}
		return histories[w.Start]
	}
	for state := (State{}); states(&state); {
		h := historyOf(state.Window)
		h.stored, h.end = append(h.stored, state), max(h.end, state.Window.End)
	}
	for l := (Late[T]{}); late(&l); {
		if !f.fold(l, historyOf) {
			waiting(l)
		}
	}
	machine := windowing.NewMachine(f.Rules, c)
	for _, start := range slices.Sorted(maps.Keys(histories)) {
		if h := histories[start]; h.ids != nil || slices.ContainsFunc(h.stored, State.isReplayed) {
			f.heal(machine, key, h)
		}
	}
	if report := c.results.Take(); report != nil && c.fault() == nil {
		emit(report)
	}
	return cause.Mark(c.fault())
}

func (f *replayFn[T, A, V]) sessions() bool { return f.Rules.Windows.Kind() == eventtime.KindSession }

// waits reports whether the stream may still give panes that a replay of an element into a window would collide with.
func (f *replayFn[T, A, V]) waits(l Late[T], w eventtime.Window, h *history[A]) bool {
	if f.sessions() {
		return l.SessionAlive && h.end < w.End
	}
	return l.ID != "" && w.End > l.DeadBefore && len(h.stored) == 0
}

// fold adds an element to the windows that lack it, and reports whether none of them has to be waited for.
func (f *replayFn[T, A, V]) fold(l Late[T], historyOf func(eventtime.Window) *history[A]) (done bool) {
	c, id := f.combiner, blocks.HashID(l.ID)
	body, err := c.elements.Append(nil, l.Element)
	done = !c.failed(err)
	windows, _ := missedBy(l, f.Rules.Windows) // The step before has checked them.
	for _, w := range windows {
		h := historyOf(w)
		if f.waits(l, w, h) {
			done = false
			continue
		}
		f.open(h)
		if h.ids[id] {
			continue
		}
		missed, found := h.missed[w]
		if !found {
			missed = c.New()
		}
		missed = c.add(missed, body)
		if l.ID != "" {
			h.ids[id], missed.extras().Replayed[id] = true, true
		}
		h.missed[w] = missed
	}
	f.fill(l, historyOf)
	return done
}

// fill gives a result to the windows that an element fills, and that a stream had let die with none. Bounded input has filled them all.
func (f *replayFn[T, A, V]) fill(l Late[T], historyOf func(eventtime.Window) *history[A]) {
	if f.Rules.Fill == 0 || l.DeadBefore == eventtime.EndOfTime {
		return
	}
	for span := windowing.NewJudge(f.Rules).Fills(l.Time); !span.Empty() && f.Rules.Windows.At(span.From).End <= l.DeadBefore; span.From++ {
		w := f.Rules.Windows.At(span.From)
		if h := historyOf(w); !w.Empty() && len(h.stored) == 0 && len(h.missed) == 0 {
			f.open(h)
			empty := f.combiner.New()
			empty.extras().Replayed[originalID(eventtime.Window{})] = true // So it is known for a replay's.
			h.missed[w] = empty
		}
	}
}

// open decodes a history's states, unless it has done so.
func (f *replayFn[T, A, V]) open(h *history[A]) {
	if h.ids != nil {
		return
	}
	h.ids, h.missed = map[wire.Hash]bool{}, map[eventtime.Window]contents[A]{}
	var unlisting []State
	for _, state := range h.stored {
		if state.isEmpty() {
			continue
		}
		opened := windowing.State[contents[A]]{Window: state.Window, Revision: state.Revision, Value: f.combiner.open(state)}
		if !opened.Value.hasIDs() {
			h.originals = append(h.originals, opened)
			continue
		}
		h.replayed = append(h.replayed, opened)
		maps.Copy(h.ids, opened.Value.more.Replayed)
		if !state.isReplayed() {
			unlisting = append(unlisting, state)
		}
	}
	for _, state := range unlisting { // In the older format, a replay's state holds the originals that it replaced.
		for _, original := range h.originals {
			if within(original.Window, state.Window) && (original.Window != state.Window || original.Revision < state.Revision) {
				h.ids[originalID(original.Window)] = true
			}
		}
	}
}

func within(inner, outer eventtime.Window) bool { return outer.Hull(inner) == outer }

// heal merges what replays have made with the late elements and the originals that they lack.
func (f *replayFn[T, A, V]) heal(machine *windowing.Machine[contents[A]], key string, h *history[A]) {
	f.open(h)
	c, replayed, originals := f.combiner, current(h.replayed), current(h.originals)
	var lacking []windowing.State[contents[A]]
	revisions := map[eventtime.Window]int{}
	for _, state := range replayed {
		revisions[state.Window] = state.Revision
	}
	for _, original := range originals {
		revision, sameBounds := revisions[original.Window]
		if !h.ids[originalID(original.Window)] {
			lacking = append(lacking, original)
		} else if sameBounds && original.Revision >= revision { // A stream that has started over has outnumbered the replay's pane.
			lacking = append(lacking, windowing.State[contents[A]]{Window: original.Window, Revision: original.Revision, Value: c.New()})
		}
	}
	for _, w := range slices.SortedFunc(maps.Keys(h.missed), func(a, b eventtime.Window) int { return cmp.Compare(a.Start, b.Start) }) {
		lacking = append(lacking, windowing.State[contents[A]]{Window: w, Value: h.missed[w]})
	}
	for _, healed := range machine.Replay(replayed, lacking) {
		for len(originals) > 0 && originals[0].Window.Start < healed.After.Window.End { // Both are in order.
			if within(originals[0].Window, healed.After.Window) {
				healed.After.Value.extras().Replayed[originalID(originals[0].Window)] = true
			}
			originals = originals[1:]
		}
		if !f.Repeats {
			for _, pane := range healed.Panes() {
				c.Pane(key, pane)
			}
		}
		c.Dead(key, healed.After)
		h.replayed = append(h.replayed, healed.After)
	}
	if f.Repeats {
		f.repeat(key, slices.Concat(h.replayed, h.originals))
	}
}

// lastRevisions keeps the highest revision of each window. Each then comes before those that lie within it.
func lastRevisions[A any](states []windowing.State[A]) []windowing.State[A] {
	sorted := slices.SortedStableFunc(slices.Values(states), func(a, b windowing.State[A]) int {
		return cmp.Or(cmp.Compare(a.Window.Start, b.Window.Start), cmp.Compare(b.Window.End, a.Window.End), cmp.Compare(b.Revision, a.Revision))
	})
	return slices.CompactFunc(sorted, func(a, b windowing.State[A]) bool { return a.Window == b.Window })
}

// current gives, in order, the states that no other among them has replaced.
func current[A any](states []windowing.State[A]) (kept []windowing.State[A]) {
	for _, state := range lastRevisions(states) {
		if len(kept) == 0 || !within(state.Window, kept[len(kept)-1].Window) {
			kept = append(kept, state)
		}
	}
	return kept
}

// repeat gives the pane of each current state that a replay has made, and retracts the sessions that others have absorbed.
func (f *replayFn[T, A, V]) repeat(key string, states []windowing.State[contents[A]]) {
	var panes []windowing.Pane[contents[A]]
	until := eventtime.BeginningOfTime
	for _, state := range lastRevisions(states) {
		pane := windowing.Pane[contents[A]]{Window: state.Window, Timing: eventtime.TimingReplay, Revision: state.Revision}
		if state.Window.End <= until {
			pane.Retracted, pane.Revision = true, state.Revision+1
			f.combiner.Pane(key, pane)
		} else if state.Value.hasIDs() {
			pane.Value = state.Value
			panes = append(panes, pane)
		}
		until = max(until, state.Window.End)
	}
	for _, pane := range panes { // After the retractions, so that a table never counts an element twice.
		f.combiner.Pane(key, pane)
	}
}
