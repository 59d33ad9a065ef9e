package stored

import (
	"context"
	"encoding/binary"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/operator"
	"github.com/tidemark-stream/tidemark/internal/plan"
)

// A Projector makes the keys and values of stored events, from their matches in streams and those that it finds in tables.
type Projector struct {
	*plan.Chain
	shard *Shard
	// found has one for each join with a stream.
	found []*operator.Found
	// text has so many events, until they are projected.
	text  []byte
	count int

	events []record.Stored
	items  [][]byte
}

// NewProjector makes one with no events in hand.
func NewProjector(s *Shard) (*Projector, error) {
	chain, err := plan.NewChain(context.Background(), s.Spec(record.FromStore))
	if err != nil {
		return nil, err
	}
	p := &Projector{Chain: chain, shard: s}
	for i, side := range s.Sides {
		if side.Kind.IsStream() {
			p.found = append(p.found, new(operator.Found))
			chain.Joins[i].Records = p.found[len(p.found)-1]
		}
	}
	return p, nil
}

// Add copies an event, with all that the job has of it. It reports whether the batch is full.
func (p *Projector) Add(e *Event, item []byte) (full bool) {
	p.text = wire.AppendBytes(wire.AppendBytes(binary.AppendVarint(p.text, e.Time), e.Body), item)
	p.text = append(p.text, e.Matches...)
	p.count++
	return p.count == source.BatchRows
}

// Flush projects the events in hand, some at a time. It calls each with their items by row, while the chain has the outcomes.
func (p *Projector) Flush(ctx context.Context, each func(items [][]byte) error) error {
	if p.count == 0 {
		return nil
	}
	if err := p.shard.UseTables(ctx, p.Chain); err != nil {
		return err
	}
	p.events, p.items = p.events[:0], p.items[:0]
	for _, found := range p.found {
		found.Matches = found.Matches[:0]
	}
	for r := wire.NewReader(p.text); r.More(); {
		t := r.Int()
		p.events, p.items = append(p.events, record.ReadStored(t, r.Bytes())), append(p.items, r.Bytes())
		for _, found := range p.found {
			found.Matches = append(found.Matches, r.Bytes())
		}
	}
	p.text, p.count = p.text[:0], 0
	err := p.Resume(p.events, func(first int) error {
		for _, found := range p.found {
			found.First = first + p.Batch.Rows
		}
		return each(p.items[first:][:p.Batch.Rows])
	})
	for _, found := range p.found {
		found.First = 0
	}
	p.shard.Report.CountMatches(p.Projection)
	return err
}

// Object gives the stored fields of an event in place of its record.
func (p *Projector) Object(e *Event) []byte { return p.AppendObject(nil, e.Event()) }
