package core

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Replay folds late events into the dead windows that missed them. Give it the late events, then the stored
// states, and call Heal.
type Replay[A any] struct {
	rules    windowing.Rules
	combiner windowing.Combiner[A]

	// missed numbers late by key and window, and groups numbers members by key and [Replay.Group].
	missed, groups keytable.Table
	late           []windowing.State[A]
	members        []replayGroup[A]
}

type replayGroup[A any] struct {
	late   []int
	stored []windowing.State[A]
}

// NewReplay takes valid rules.
func NewReplay[A any](rules windowing.Rules, combiner windowing.Combiner[A]) *Replay[A] {
	return &Replay[A]{rules: rules, combiner: combiner}
}

// Group tags the windows of a key that must be healed together: each window alone, or all the key's sessions.
func (r *Replay[A]) Group(window eventtime.Window) keytable.Tag {
	if r.rules.Windows.Kind() == eventtime.KindSession {
		return keytable.Tag{}
	}
	return keytable.Tag{window.Start}
}

// Missed gives the accumulator of the late events that a key's window lacks. The pointer lasts until the next call.
func (r *Replay[A]) Missed(key []byte, window eventtime.Window) *A {
	n := r.missed.Number(key, keytable.Tag{window.Start, window.End})
	if n == len(r.late) {
		r.late = append(r.late, windowing.State[A]{Window: window, Value: r.combiner.New()})
		group := r.group(key, window)
		group.late = append(group.late, n)
	}
	return &r.late[n].Value
}

func (r *Replay[A]) group(key []byte, window eventtime.Window) *replayGroup[A] {
	n := r.groups.Number(key, r.Group(window))
	if n == len(r.members) {
		r.members = append(r.members, replayGroup[A]{})
	}
	return &r.members[n]
}

// MayOverlap asks for a key's stored sessions to be joined where they overlap, even if it has no late event.
func (r *Replay[A]) MayOverlap(key []byte) { r.group(key, eventtime.Window{}) }

// Late yields what Missed has gathered, as states with no revision.
func (r *Replay[A]) Late(yield func(key []byte, state windowing.State[A]) bool) {
	for n, state := range r.late {
		if key, _ := r.missed.At(n); !yield(key, state) {
			return
		}
	}
}

// Stored takes a dead window's state. It calls value only if some late event may need that state.
func (r *Replay[A]) Stored(key []byte, window eventtime.Window, revision int, value func() A) {
	r.StoredState(key, windowing.State[A]{Window: window, Revision: revision}, value)
}

// StoredState is Stored for a state that may be original.
func (r *Replay[A]) StoredState(key []byte, state windowing.State[A], value func() A) {
	if n, needed := r.groups.Find(key, r.Group(state.Window)); needed {
		state.Value = value()
		r.members[n].stored = append(r.members[n].stored, state)
	}
}

// Heal yields each window that changes, with its key.
func (r *Replay[A]) Heal(yield func(key []byte, healed windowing.Healed[A]) bool) {
	machine := windowing.NewMachine(r.rules, r.combiner)
	var late []windowing.State[A]
	for n, group := range r.members {
		late = late[:0]
		for _, i := range group.late {
			late = append(late, r.late[i])
		}
		key, _ := r.groups.At(n)
		for _, healed := range machine.Replay(group.stored, late) {
			if !yield(key, healed) {
				return
			}
		}
	}
}
