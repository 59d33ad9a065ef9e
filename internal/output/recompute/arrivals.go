package recompute

import (
	"context"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// EachArrival visits the stored events that count, late ones too, from some event time on. It leaves out those that were stored
// with no time of arrival. The slices last only for the visit.
func EachArrival(ctx context.Context, dir string, summary *folder.Summary, from int64, visit func(key []byte, time, arrival int64, values []byte)) error {
	f, err := Open(folder.Run{Dir: dir}, summary)
	if err != nil {
		return err
	}
	var values []byte
	return f.eachBatch(ctx, windowing.Spans{{From: max(from, store.Everything.From), To: store.Everything.To}}, func(r *eventReader) error {
		events, arrivals := &r.chain.Events, r.chain.StoredArrivals()
		for _, row := range events.Rows {
			if arrivals[row] != windowing.NoTime {
				values = r.appendValues(values[:0], row)
				visit(events.Keys.Of(row), events.Time[row], arrivals[row], values)
			}
		}
		return nil
	})
}
