package core

import (
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Knows reports whether it has an id.
func (vs *Versions) Knows(id wire.Hash) bool {
	ids := &vs.amendments.ids
	if ids.Len() == 0 {
		return false
	}
	slot, _, _ := ids.find(id)
	return *slot != 0
}

// PassOver takes a version that was sent before its id's greatest, but has arrived after it. It changes nothing,
// and nor will a copy of it.
func (vs *Versions) PassOver(id wire.Hash, v Version[string]) {
	state, _ := vs.amendments.of(id)
	state.takes(v)
}

// AddAfter is [Versions.PassOver] where the greatest was late. It judges v as if it had come straight after another, of which
// it needs only the Number and the Content. With no Number, v is the first.
func (vs *Versions) AddAfter(id wire.Hash, other, v Version[string]) Ruling[string] {
	state, _ := vs.amendments.of(id)
	state.takes(v)
	earlier := amended[string]{greatest: append([]byte(nil), other.Number...), first: other.Content, counted: state.counted}
	ruling := vs.amendments.rule(&earlier, v)
	state.counted = earlier.counted
	if v.Time != windowing.NoTime {
		state.lateFrom = max(state.lateFrom, vs.amendments.judge.LateFrom(v.Time))
	}
	return ruling
}
