// Package heal adds late elements to dead windows inside a running pipeline.
//
// A [Healer] belongs to one shard, and hears of each window that dies there. It keeps their states in sorted files, of which the
// shard's snapshot has only the list. So they take no memory and add nothing to a checkpoint, and the shard that numbered a window's
// panes goes on numbering them. A runner's keyed state could be reached only from a further stage, with a request for each late element.
//
// States stay encoded here, so the package is compiled once for all of a program's types.
package heal

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Pieces are the encoded states that together make a healed window's. Late has those that no pane has had.
type Pieces struct{ Stored, Late [][]byte }

type joiningPieces struct{}

func (joiningPieces) New() Pieces { return Pieces{} }

func (joiningPieces) Merge(into, from Pieces) Pieces {
	return Pieces{append(into.Stored, from.Stored...), append(into.Late, from.Late...)}
}

// Accumulators is what knows the type of the states. It keeps its own faults.
type Accumulators interface {
	MergeStates(states [][]byte) []byte
	// GiveHealed gives a pane, and unless that is a retraction, the window's new state.
	GiveHealed(key string, pane windowing.Pane[Pieces]) (state []byte)
}

// Alive is the windows that haven't died.
type Alive interface {
	// Closing gives the watermark that closes a key's windows.
	Closing(key string) int64
	FirstSession(key string) (session eventtime.Window, found bool)
}

// A Healer is for one goroutine. Its first fault comes from Finish.
type Healer struct {
	kept
	rules        windowing.Rules
	healFor      int64
	machine      *windowing.Machine[Pieces]
	accumulators Accumulators
	alive        Alive

	// checkedAt is the watermark at which all that waits was last looked at, and touched has the keys with news since.
	checkedAt, due int64
	touched        []string
	// joining has the sessions that have died in this step, and that may overlap healed ones.
	joining map[string][]State
	// filling has the windows that this step's late elements fill.
	filling map[string]windowing.Spans
	err     error
}

// kept is what a snapshot has of a Healer, by the names of its fields.
type kept struct {
	Store store
	// Waiting has the late elements whose windows are still alive, as when a slower partition holds those open.
	Waiting map[string]map[eventtime.Window][][]byte
	// HealedUntil has the end of a key's last healed session, for as long as one of the stream's may grow back into that.
	HealedUntil map[string]int64
	// A window that ends by Expired may have lost its state, and an element before IDsFrom its id.
	Expired, IDsFrom int64
}

// New takes the valid rules of the windows that are alive.
func New(rules windowing.Rules, healFor time.Duration, accumulators Accumulators, alive Alive) *Healer {
	return &Healer{
		kept:  kept{Waiting: map[string]map[eventtime.Window][][]byte{}, HealedUntil: map[string]int64{}, Expired: eventtime.BeginningOfTime, IDsFrom: eventtime.BeginningOfTime},
		rules: rules, healFor: healFor.Milliseconds(), machine: windowing.NewMachine(rules, joiningPieces{}), accumulators: accumulators, alive: alive,
		checkedAt: math.MinInt64, due: eventtime.EndOfTime, joining: map[string][]State{}, filling: map[string]windowing.Spans{},
	}
}

func (h *Healer) sessions() bool { return h.rules.Windows.Kind() == eventtime.KindSession }

// The store has windows and ids apart.
func windowsOf(key string) string  { return "w" + key }
func idKey(id wire.Hash) string    { return string(id.Append([]byte("i"))) }
func (h *Healer) failed(err error) { h.err = cmp.Or(h.err, err) }

// Dead copies the state of a window that has died.
func (h *Healer) Dead(key string, state State) {
	state.Value = bytes.Clone(state.Value)
	if until, healed := h.HealedUntil[key]; healed && state.Window.Start < until {
		h.joining[key], h.touched = append(h.joining[key], state), append(h.touched, key)
		return
	}
	h.Store.put(windowsOf(key), state)
}

// InTime reports whether an element that has met a watermark is early enough to heal the first window that it missed.
func InTime(rules windowing.Rules, healFor time.Duration, missed eventtime.Window, watermark int64) bool {
	return healFor > 0 && rules.Death(missed.End)+healFor.Milliseconds() > watermark
}

// Has reports whether it still has all that a missed window needs.
func (h *Healer) Has(missed eventtime.Window) bool {
	if h.sessions() {
		return missed.Start >= h.Expired
	}
	return missed.End > h.Expired
}

// Add takes the state of a late element at time t, and keeps it.
func (h *Healer) Add(key string, t int64, missed []eventtime.Window, state []byte) {
	const mostPieces = 32
	if h.Waiting[key] == nil {
		h.Waiting[key] = map[eventtime.Window][][]byte{}
	}
	for _, window := range missed {
		waiting := h.Waiting[key]
		if waiting[window] = append(waiting[window], state); len(waiting[window]) >= mostPieces {
			waiting[window] = [][]byte{h.accumulators.MergeStates(waiting[window])}
		}
	}
	if h.rules.Fill > 0 {
		spans := h.filling[key]
		spans.Add(h.machine.Fills(t))
		h.filling[key] = spans
	}
	h.touched = append(h.touched, key)
}

// Finish ends a step: it heals the windows that are dead. If each key has a watermark of its own, any may have moved.
func (h *Healer) Finish(ctx context.Context, watermark int64, perKey bool) error {
	if watermark != h.checkedAt || perKey {
		h.touched, h.checkedAt, h.due = slices.AppendSeq(h.touched, maps.Keys(h.Waiting)), watermark, eventtime.EndOfTime
	}
	slices.Sort(h.touched)
	for _, key := range slices.Compact(h.touched) {
		if h.sessions() {
			h.healSessions(ctx, key)
		} else {
			h.healWindows(ctx, key)
		}
	}
	h.touched = h.touched[:0]
	clear(h.joining)
	clear(h.filling)
	return h.err
}

// Due gives the least watermark at which a window that it waits for dies.
func (h *Healer) Due() int64 { return h.due }

// takeDead gives, in order, the late elements of a key that need wait no longer.
func (h *Healer) takeDead(key string) (late []windowing.State[Pieces]) {
	closing := h.alive.Closing(key)
	first, hasSession := h.alive.FirstSession(key)
	for window, pieces := range h.Waiting[key] {
		switch death := h.rules.Death(window.End); {
		case death > closing:
			h.due = min(h.due, death)
		case hasSession && first.Overlaps(window): // The death of that is a step.
		default:
			late = append(late, windowing.State[Pieces]{Window: window, Value: Pieces{Late: pieces}})
			delete(h.Waiting[key], window)
		}
	}
	if len(h.Waiting[key]) == 0 {
		delete(h.Waiting, key)
	}
	slices.SortFunc(late, func(a, b windowing.State[Pieces]) int { return cmp.Compare(a.Window.Start, b.Window.Start) })
	return late
}

func (h *Healer) find(ctx context.Context, key string, firstEnd, lastEnd int64, most int) []State {
	found, err := h.Store.find(ctx, key, firstEnd, lastEnd, most)
	h.failed(err)
	return found
}

func piecesOf(states []State) (stored []windowing.State[Pieces]) {
	for _, s := range states {
		stored = append(stored, windowing.State[Pieces]{Window: s.Window, Revision: s.Revision, Original: s.Original, Value: Pieces{Stored: [][]byte{s.Value}}})
	}
	return stored
}

// replay gives the panes of the windows that change, and stores their states. It reports whether there were any.
func (h *Healer) replay(key string, stored []State, late ...windowing.State[Pieces]) bool {
	if h.err != nil { // A state may be missing.
		return false
	}
	all := h.machine.Replay(piecesOf(stored), late)
	for _, healed := range all {
		var value []byte
		for _, pane := range healed.Panes() {
			value = h.accumulators.GiveHealed(key, pane)
		}
		h.Store.put(windowsOf(key), State{Window: healed.After.Window, Revision: healed.After.Revision, Value: value})
		if until, found := h.HealedUntil[key]; h.sessions() && (!found || until < healed.After.Window.End) {
			h.HealedUntil[key] = healed.After.Window.End
		}
	}
	return len(all) > 0
}

func (h *Healer) healWindows(ctx context.Context, key string) {
	isNew := false
	for _, late := range h.takeDead(key) {
		stored := h.find(ctx, windowsOf(key), late.Window.End, late.Window.End, 1)
		isNew = isNew || len(stored) == 0
		h.replay(key, stored, late)
	}
	if !isNew && h.rules.Fill == eventtime.Unlimited { // Whatever gave those windows a state has filled all the later ones.
		return
	}
	for _, span := range h.filling[key] {
		h.fill(ctx, key, span)
	}
}

// fill gives a result to those of some windows that have died with none.
func (h *Healer) fill(ctx context.Context, key string, span eventtime.Span) {
	windows := h.rules.Windows
	firstAlive := windows.Of(max(h.rules.DeadBefore(h.alive.Closing(key), 0), eventtime.EarliestTime)).From
	if span.To = min(span.To, firstAlive); span.Empty() {
		return
	}
	stored := h.find(ctx, windowsOf(key), windows.At(span.From).End, windows.At(span.To-1).End, int(span.To-span.From))
	for n := span.From; n < span.To; n++ {
		window := windows.At(n)
		if _, found := slices.BinarySearchFunc(stored, State{Window: window}, byEnd); !found && !window.Empty() {
			h.replay(key, nil, windowing.State[Pieces]{Window: window})
		}
	}
}

func (h *Healer) overlapping(ctx context.Context, key string, session eventtime.Window) []State {
	found := h.find(ctx, windowsOf(key), session.Start+1, session.End+h.Store.Longest, math.MaxInt)
	return slices.DeleteFunc(found, func(s State) bool { return !s.Window.Overlaps(session) })
}

func (h *Healer) healSessions(ctx context.Context, key string) {
	for _, dead := range h.joining[key] {
		original := dead
		original.Original = true
		if !h.replay(key, append(h.overlapping(ctx, key, dead.Window), original)) {
			h.Store.put(windowsOf(key), dead)
		}
	}
	for late := h.takeDead(key); len(late) > 0; {
		hull, n := late[0].Window, 1
		for ; n < len(late) && late[n].Window.Overlaps(hull); n++ {
			hull = hull.Hull(late[n].Window)
		}
		h.replay(key, h.overlapping(ctx, key, hull), late[:n]...)
		late = late[n:]
	}
}

// firstWindow gives that of an element at time t.
func (h *Healer) firstWindow(t int64) eventtime.Window {
	if h.sessions() {
		return eventtime.Window{Start: t, End: t + h.rules.Windows.Size().Milliseconds()}
	}
	return h.rules.Windows.At(h.rules.Windows.Of(t).From)
}

// KeepID stores the id of an element that counts, for as long as a copy could be healed.
func (h *Healer) KeepID(id wire.Hash, t int64) {
	end := h.firstWindow(t).End
	h.Store.put(idKey(id), State{Window: eventtime.Window{Start: end, End: end}})
}

// HasID reports whether an element of the same id and first window has counted. It can tell from IDsFrom on.
func (h *Healer) HasID(ctx context.Context, id wire.Hash, t int64) bool {
	end := h.firstWindow(t).End
	return len(h.find(ctx, idKey(id), end, end, 1)) > 0
}
