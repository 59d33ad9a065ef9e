package incremental

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
)

// A joinedChunk is the rows of the chunk in hand, in a job with a join. They wait for the chunk's end, which tells what part of
// the tables they need.
type joinedChunk struct {
	*joiner
	states *stateWriter

	rows []row
	// entries has those of the rows at places. Text has the rows' keys and versions.
	entries, text []byte
	places        []int
	entry         store.Entry
	events        []record.Stored
}

func (r *chunkReader) newJoinedChunk(ctx context.Context) (*joinedChunk, error) {
	joiner, err := r.newJoiner(ctx)
	return &joinedChunk{joiner: joiner, states: r.newStateWriter(ctx, r.Chunks, folder.EventsExtension)}, err
}

// hold takes the row of an event of the batch in hand.
func (c *joinedChunk) hold(p *record.Projection, n int32, r row) {
	keep := func(data []byte) []byte {
		c.text = append(c.text, data...)
		return c.text[len(c.text)-len(data):]
	}
	if r.key, r.values = keep(r.key), nil; r.version != nil {
		r.version = keep(r.version)
	}
	if r.isJoined() {
		c.entry.Serial.N = r.record
		c.entry.SetEvent(p, n, wire.Hash{})
		c.entries, c.places = c.entry.Append(c.entries), append(c.places, len(c.rows))
	}
	c.rows = append(c.rows, r)
}

// endJoined joins the chunk's rows, and writes them.
func (r *chunkReader) endJoined(ctx context.Context) (err error) {
	c, unusable := r.joined, r.Run.CreateNamed(ctx, folder.Rejected, r.chunk.Number, unusableExtension)
	defer unusable.Discard()
	rowOf := func(event int) *row { return &c.rows[c.places[event]] }
	_ = store.EachEntry(c.entries, func(e *store.Entry) { c.events = append(c.events, e.Event()) }) // They have just been written.
	err = c.join(ctx, c.events, rowOf, func(first int) error {
		for _, rejected := range c.Rejected {
			event := first + int(rejected.Row)
			unusable.Buffer = c.appendUnusable(unusable.Buffer, r.chunk, rowOf(event), c.events[event], rejected.Rejection)
			unusable.Wrote()
		}
		// The chunk's own tally has them as events, since another match may let them in.
		r.Count(c.Projection, func(n int32) folder.Source {
			return folder.Source{File: r.chunk.Name, Line: rowOf(first + int(n)).line}
		})
		r.Tally.Read -= int64(c.Batch.Rows)
		return r.combine(c.Projection, c.rows[c.places[first]:c.places[first+c.Batch.Rows-1]+1])
	})
	for i := range c.rows {
		r.write(&c.rows[i])
	}
	if err == nil {
		r.chunk.Unusable, err = closeOne(unusable)
	}
	err = cmp.Or(err, c.states.writeEvents(ctx, r.chunk, c.entries))
	c.rows, c.entries, c.text, c.places, c.events = c.rows[:0], c.entries[:0], c.text[:0], c.places[:0], c.events[:0]
	return err
}

func (r *chunkReader) combine(p *record.Projection, rows []row) error {
	if r.combiner == nil {
		return nil
	}
	return r.combiner.add(p, !slices.ContainsFunc(rows, func(r row) bool { return !r.isPlain() }))
}
