package recompute

import (
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// compareSessions takes, of each key, the events of the stale times and of its old sessions that are within a gap of those. No
// other event can be in a session that differs.
func (f *Folder) compareSessions(ctx context.Context, stale windowing.Spans, compare Comparer) error {
	var near windowing.Spans
	gap, expiredBefore := f.Rules.Windows.Size().Milliseconds(), f.Summary.ExpiredBefore.Or(eventtime.BeginningOfTime)
	for _, span := range stale {
		near.Add(eventtime.Span{From: span.From, To: span.To + gap - 1})
	}
	touched, err := f.oldRows(ctx, near, func(p *results.Pane) bool { return store.Overlaps(near, store.SpanOf(p.Window)) })
	if err != nil {
		return err
	}
	// A session whose first events retention may have dropped stays as it is.
	redone, kept, all := map[string]windowing.Spans{}, map[string]windowing.Spans{}, slices.Clone(stale)
	for key, rows := range touched {
		for _, row := range rows {
			switch own := store.SpanOf(row.Window); {
			case row.Retracted:
			case row.Window.Start < expiredBefore:
				kept[key] = store.Union(kept[key], windowing.Spans{own})
			default:
				redone[key] = store.Union(redone[key], windowing.Spans{own})
				all.Add(own)
			}
		}
	}
	// A session that was retracted may be a row again, and then goes on from its revision.
	old, err := f.oldRows(ctx, all, func(p *results.Pane) bool {
		return p.Window.Start >= expiredBefore && store.Overlaps(all, store.SpanOf(p.Window))
	})
	if err != nil {
		return err
	}
	for key, rows := range old {
		old[key] = slices.DeleteFunc(rows, func(row reconcile.Row) bool { return !row.Retracted && !store.Overlaps(near, store.SpanOf(row.Window)) })
	}
	c := f.newComputation()
	err = f.eachBatch(ctx, all, func(r *eventReader) error {
		events := &r.chain.Events
		events.Rows = slices.DeleteFunc(events.Rows, func(row int32) bool {
			key, moment := events.Keys.Of(row), eventtime.Span{From: events.Time[row], To: events.Time[row] + 1}
			return store.Overlaps(kept[string(key)], moment) || !store.Overlaps(stale, moment) && !store.Overlaps(redone[string(key)], moment)
		})
		return c.take(r)
	})
	if err == nil {
		c.finish(old, func(eventtime.Window) bool { return true }, compare)
	}
	return err
}
