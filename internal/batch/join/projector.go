package join

import (
	"context"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/shared"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/operator"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Projector takes a file job's stored events through the tables that keepers have made. It is for one goroutine.
type Projector struct {
	*plan.Chain
	run folder.Run
	// listings has the path of each join's.
	listings []string
}

// NewProjector takes the job's spec.
func NewProjector(ctx context.Context, run folder.Run, spec record.Spec, listings []string) (*Projector, error) {
	spec.Stage = record.FromStore
	chain, err := plan.NewChain(ctx, spec)
	return &Projector{chain, run, listings}, err
}

// Project is [plan.Chain.Resume], with the records that the events may match.
func (p *Projector) Project(ctx context.Context, events []record.Stored, each func(first int) error) (err error) {
	if len(events) == 0 {
		return nil
	}
	times := eventtime.Window{Start: eventtime.EndOfTime, End: eventtime.BeginningOfTime}
	for i := range events {
		times.Start, times.End = min(times.Start, events[i].Time.Millis), max(times.End, events[i].Time.Millis+1)
	}
	for i, path := range p.listings {
		if p.Joins[i].Records, err = p.tableFor(ctx, p.Joins[i].Join, path, times); err != nil {
			return err
		}
	}
	return p.Resume(events, each)
}

// tableFor gives the whole table, which the tasks of a process share, unless the events need only a small part of it.
func (p *Projector) tableFor(ctx context.Context, join settings.Join, path string, events eventtime.Window) (*operator.Table, error) {
	const smallPart = 8
	if join.Form != settings.Lookup && !join.Search().Unlimited() {
		listing, err := shared.Load(ctx, p.run.Dir+path+" listing", func() (store.Listing, error) { return store.ReadListing(ctx, p.run, path) })
		if err != nil {
			return nil, err
		}
		records, err := listing.Records(ctx, p.run, join, events)
		if err != nil {
			return nil, err
		}
		if records.Size(events)*smallPart < listing.Size() {
			return records.Table(ctx, windowing.Spans{store.SpanOf(events)})
		}
	}
	whole, err := shared.Load(ctx, p.run.Dir+path, func() (store.Loaded, error) { return store.LoadTable(ctx, p.run, join, path) })
	return whole.Table, err
}
