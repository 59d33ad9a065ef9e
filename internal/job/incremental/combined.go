package incremental

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Most new chunks of a report have no ids, and a run takes all their rows. Each of those then counts, whatever the others
// are. So the chunk's events are combined as they are read, and the later rounds go through its partials, not its rows.

// A combination is the partials of a chunk that is new in this run. It stands for the rows unless those are written again.
type combination struct {
	Rows     piece
	Partials []spill.Segment
}

// A chunkCombiner combines the events of one chunk after another.
type chunkCombiner struct {
	core.Combiner[accumulator]
	arena *aggregate.Arena
	fold  aggregate.Fold
	// complete says that every row of the chunk so far has been combined.
	complete bool
	events   core.Events
}

var noWatermarks = slices.Repeat([]int64{eventtime.BeginningOfTime}, source.BatchRows)

// newCombiner gives nil for a job that needs each event's own time, or must change its values.
func (j *Job) newCombiner() *chunkCombiner {
	if !j.Compiled.FixedWindows() || j.Compiled.Fills() || j.Forgotten != nil {
		return nil
	}
	c := &chunkCombiner{arena: j.Compiled.Set.NewArena(), complete: true}
	c.Reset(j.Compiled.Rules, c.arena)
	c.fold.Set, c.Fold = j.Compiled.Set, &c.fold
	return c
}

// add takes a batch. Plain says that none of its events has an id, or is excluded.
func (c *chunkCombiner) add(p *record.Projection, plain bool) error {
	c.complete = c.complete && plain
	if !c.complete {
		return nil
	}
	c.events = core.Events{Rows: append(c.events.Rows[:0], p.Events.Rows...), Time: p.Events.Time, Watermark: noWatermarks, Keys: p.Events.Keys}
	c.fold.Values = p.Values
	return c.Take(&c.events)
}

// finish ends a chunk. It gives nil unless all its rows have been combined.
func (c *chunkCombiner) finish(ctx context.Context, dir spill.Dir, rows piece) (*combination, error) {
	defer func() {
		c.arena.Reset()
		c.Empty()
		c.complete = true
	}()
	if !c.complete || len(c.Times) == 0 {
		return nil, nil
	}
	out := spill.NewOutbox()
	var encoded []byte
	for n, t := range c.Times {
		key, _, value := c.Combined(n)
		encoded = c.arena.Append(encoded[:0], value)
		box := out.Item(0)
		box.Data = wire.AppendBytes(binary.AppendVarint(wire.AppendBytes(box.Data, key), t), encoded)
	}
	partials, err := out.Send(ctx, dir)
	return &combination{rows, partials}, err
}

// takesWhole reports whether every row of a chunk is about to count, and has been combined.
func (j *Job) takesWhole(c *chunk) bool {
	if c.Combined == nil || c.Combined.Rows != c.Rows || c.Dropped || c.Counts[pending] < c.Rows.Records {
		return false
	}
	earliest, latest := row{Rank: windowing.Rank{Cursor: c.Cursors.Least}}, row{Rank: windowing.Rank{Cursor: c.Cursors.Greatest}}
	return j.touches(c, &earliest, 0, pending) && j.touches(c, &latest, 0, pending)
}

// visitPartials visits each partial of a chunk as a row, whose time is that of one of its events and whose values are
// an accumulator.
func (j *Job) visitPartials(ctx context.Context, c *chunk, visit func(r *row, keyHash uint64)) error {
	var partial row
	return j.work().Items(ctx, c.Combined.Partials, func(r *wire.Reader) {
		partial.key, partial.Time, partial.values = r.Bytes(), r.Int(), r.Bytes()
		visit(&partial, wire.HashOf(partial.key).Lo)
	})
}
