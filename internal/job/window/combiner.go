package window

import (
	"sync"

	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A combiner is core's, for the command's aggregates, with an outbox for its partials.
type combiner struct {
	core.Combiner[accumulator]
	arena *aggregate.Arena
	fold  aggregate.Fold

	// packed has the partials that have been packed.
	packed *spill.Outbox
	// packedHashes has a bit for each hash that was packed, by which repeats are roughly counted.
	packedHashes [1 << 14]uint64
	repeats      int
	recurring    bool
}

var spareCombiners = sync.Pool{New: func() any { return new(combiner) }}

var partialOutboxes spill.Pool

// reset makes c empty, and keeps its memory.
func (c *combiner) reset(rules windowing.Rules, set *aggregate.Set) {
	c.arena = set.ReuseArena(c.arena)
	c.Reset(rules, c.arena)
	c.fold.Set, c.Fold, c.packed, c.recurring = set, &c.fold, nil, false
}

// packEarly packs and empties a table that outgrows the cache. With a million keys, a large table combines few events and
// waits for memory on each. It stops once the same partials come up again.
func (c *combiner) packEarly(receivers int) {
	if c.recurring || c.Table.Len() < cachedPartials {
		return
	}
	if c.packed == nil {
		clear(c.packedHashes[:])
	}
	c.repeats = 0
	c.pack(receivers)
	c.recurring = c.repeats > c.Table.Len()/4
	c.arena.Reset()
	c.Empty()
}

// pack addresses each partial to the task that will close its windows. It gives those of earlier calls too.
func (c *combiner) pack(receivers int) *spill.Outbox {
	if c.packed == nil {
		c.packed = partialOutboxes.Get()
	}
	c.Pack(c.arena.Append, func(hash uint64) *[]byte {
		word := &c.packedHashes[hash/64%uint64(len(c.packedHashes))]
		c.repeats += int(*word >> (hash % 64) & 1)
		*word |= 1 << (hash % 64)
		return &c.packed.Item(spill.Pick(hash, receivers)).Data
	})
	return c.packed
}
