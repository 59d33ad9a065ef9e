package core

import "github.com/tidemark-stream/tidemark/internal/base/wire"

// Knows reports whether it has an id.
func (vs *Versions) Knows(id wire.Hash) bool {
	ids := &vs.amendments.ids
	if ids.Len() == 0 {
		return false
	}
	slot, _, _ := ids.find(id)
	return *slot != 0
}

// PassOver takes a version that was sent before an equal one of its id, but has arrived after it. It changes nothing,
// and nor will a copy of it.
func (vs *Versions) PassOver(id wire.Hash, v Version[string]) {
	state, _ := vs.amendments.of(id)
	state.takes(v)
}
