package incremental

import (
	"context"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// EachArrival visits a folder's events from some event time on, with their cursor time as their arrival. It takes
// those that count, and those that a replay could add. The slices last only for the visit.
func EachArrival(ctx context.Context, dir string, summary *folder.Summary, from int64, visit func(key []byte, time, arrival int64, values []byte)) error {
	x, err := loadIndex(ctx, dir, summary)
	job := Job{Run: folder.Run{Dir: dir}}
	for i := 0; i < len(x.Chunks) && err == nil; i++ {
		if c := &x.Chunks[i]; c.Rows.Records > 0 && c.Times.Greatest >= from {
			err = job.visit(ctx, c, func(_ int, r *row, _ uint64, s status) error {
				if s = s.plain(); r.Time >= from && r.void == notVoid && (s == counted || s == lateLoaded || s == lateSent) {
					visit(r.key, r.Time, r.Cursor, r.values)
				}
				return nil
			})
		}
	}
	return err
}
