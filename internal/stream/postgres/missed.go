package postgres

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
)

// missedEvents is what a folder's rows lack. It is read again only when the files that tell have changed.
type missedEvents struct {
	// counts is nil for sessions, whose rows don't say.
	counts    *folder.Losses
	signature string
}

func (m *missedEvents) refresh(ctx context.Context, reader results.Reader) (err error) {
	if !reader.HasMissed() {
		*m = missedEvents{}
		return nil
	}
	var paths []byte
	for _, file := range reader.Summary.Files {
		if file.HoldsLosses() || file.In(folder.Late) && !file.Replayed {
			paths = append(paths, file.Path...)
		}
	}
	signature := hex.EncodeToString(wire.HashOf(paths).Append(nil))
	if signature == m.signature {
		return nil
	}
	counts, err := reader.Missed(ctx)
	if err == nil {
		*m = missedEvents{counts, signature}
	}
	return err
}

func (m *missedEvents) write(c *copier, pane *results.Pane) {
	if m.counts == nil {
		c.text(nil)
	} else {
		c.number(m.counts.Of(pane.Key, pane.Window))
	}
}

// updateMissed sets the column in the rows that have gained or lost late events, but have no new pane.
func (g *target) updateMissed(ctx context.Context, missed *missedEvents) error {
	counts := table{columns: append(slices.Clone(g.columns[:g.keyColumns]), g.missed)}
	if _, err := g.tx.Exec(ctx, fmt.Sprintf("CREATE TEMPORARY TABLE tidemark_missed (%s) ON COMMIT DROP", counts.list(true))); err != nil {
		return err
	}
	_, err := copyFrom(ctx, g.tx, "COPY pg_temp.tidemark_missed FROM STDIN", func(c *copier) (err error) {
		missed.counts.Each(func(key []byte, window eventtime.Window, events int64) {
			c.time(0, window.Start)
			c.time(1, window.End)
			c.texts(key)
			c.number(events)
			err = cmp.Or(err, c.endRow())
		})
		return err
	})
	if err != nil {
		return err
	}
	_, err = g.tx.Exec(ctx, fmt.Sprintf(`ANALYZE pg_temp.tidemark_missed;
		UPDATE %[1]s t SET %[2]s = 0 WHERE %[2]s <> 0 AND NOT EXISTS (SELECT FROM pg_temp.tidemark_missed c WHERE %[3]s);
		UPDATE %[1]s t SET %[2]s = c.%[2]s FROM pg_temp.tidemark_missed c WHERE %[3]s AND t.%[2]s <> c.%[2]s`, g.name.Sanitize(), quote(g.missed.name), g.sameRow()))
	return err
}
