package incremental

import (
	"context"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// noteArrival gives the row in hand its arrival. One that is far ahead of the clock is wrong, and would stop all estimates.
func (r *chunkReader) noteArrival(n int32) {
	arrival := r.chain.FurtherTimes[arrivalTime][n]
	r.row.arrival = settings.Instant{}
	if arrival == record.NoTime || windowing.InFuture(arrival, r.Settings.Now.Millis, eventtime.DefaultMaxFuture) {
		return
	}
	r.row.arrival = settings.At(arrival)
	r.chunk.LastArrival = settings.At(max(arrival, r.chunk.LastArrival.Or(arrival)))
}

// EachArrival visits a folder's events from some event time on. With a cursor, that is their arrival. It takes those that count,
// and those that a replay could add. The slices last only for the visit.
func EachArrival(ctx context.Context, dir string, summary *folder.Summary, from int64, visit func(key []byte, time, arrival int64, values []byte)) error {
	x, err := loadIndex(ctx, dir, summary)
	job, byCursor := Job{Run: folder.Run{Dir: dir}}, summary.Schedule.Cursor != ""
	for i := range x.Chunks {
		if c := &x.Chunks[i]; !byCursor && !c.LastArrival.Known && c.Times.Known { // Windows up to there would lack its events.
			from = max(from, c.Times.Greatest+1)
		}
	}
	for i := 0; i < len(x.Chunks) && err == nil; i++ {
		c := &x.Chunks[i]
		if c.Rows.Records == 0 || c.Times.Greatest < from {
			continue
		}
		err = job.visit(ctx, c, func(_ int, r *row, _ uint64, s status) error {
			arrival := r.arrival
			if byCursor {
				arrival = settings.At(r.Cursor)
			}
			mayCount := s.plain() == counted || s.plain() == lateLoaded || s.plain() == lateSent
			if mayCount && r.void == notVoid && r.Time >= from && arrival.Known {
				visit(r.key, r.Time, arrival.Millis, r.values)
			}
			return nil
		})
	}
	return err
}
