package transforms

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/heal"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// awaited has the windows whose State a [Replay] will wait for.
//
// An element can be late by its own partition's watermark while its window still takes those of slower partitions.
// So a stream's shard remembers such windows, and gives an empty State for each that dies with nothing in it.
//
// A late element's session is alive until it has died and so has any session that overlaps it. Replay waits for a State
// of the key that ends no earlier: that of the overlapping session, or else an empty one.
type awaited struct {
	windows map[keyedWindow]bool
	// due is the stream's watermark at which some may have died.
	due    int64
	rules  windowing.Rules
	alive  heal.Alive
	perKey bool
}

type keyedWindow struct {
	Key    string
	Window eventtime.Window
}

func newAwaited(rules windowing.Rules, alive heal.Alive, perKey bool) awaited {
	return awaited{windows: map[keyedWindow]bool{}, due: eventtime.EndOfTime, rules: rules, alive: alive, perKey: perKey}
}

func (a *awaited) isAlive(key string, window eventtime.Window) bool {
	return a.rules.Death(window.End) > a.alive.Closing(key)
}

// add notes a window that a late element has missed, if it is alive.
func (a *awaited) add(key string, window eventtime.Window) {
	if a.isAlive(key, window) {
		a.windows[keyedWindow{key, window}], a.due = true, min(a.due, a.rules.Death(window.End))
	}
}

func (a *awaited) restore(windows []keyedWindow) {
	for _, w := range windows {
		a.windows[w], a.due = true, min(a.due, a.rules.Death(w.Window.End))
	}
}

func (a *awaited) remove(key string, window eventtime.Window) {
	delete(a.windows, keyedWindow{key, window})
}

// sessionAlive is false for any other window.
func (a *awaited) sessionAlive(key string, session eventtime.Window) bool {
	return a.rules.Windows.Kind() == eventtime.KindSession && (a.isAlive(key, session) || a.overlapped(key, session))
}

// overlapped reports whether a session that is alive overlaps a window that has died. Only the key's first one can.
func (a *awaited) overlapped(key string, dead eventtime.Window) bool {
	first, found := a.alive.FirstSession(key)
	return found && first.Overlaps(dead)
}

// giveEmpty gives the states of the windows that have died without one.
func (a *awaited) giveEmpty(watermark int64, results *blocks.Results) {
	if a.due > watermark && !a.perKey {
		return
	}
	a.due = eventtime.EndOfTime
	for _, w := range slices.SortedFunc(maps.Keys(a.windows), func(a, b keyedWindow) int { return cmp.Compare(a.Window.End, b.Window.End) }) {
		if a.isAlive(w.Key, w.Window) {
			a.due = min(a.due, a.rules.Death(w.Window.End))
			continue
		}
		delete(a.windows, w)
		if !a.overlapped(w.Key, w.Window) {
			results.Add(w.Key, windowing.Pane[[]byte]{Window: w.Window, Value: []byte{labelledState}})
		}
	}
}
