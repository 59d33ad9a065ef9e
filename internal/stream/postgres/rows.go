package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
)

// writeResults sends each window's last pane, if that is later than the table's position.
func (g *target) writeResults(ctx context.Context, reader results.Reader, at position, missed *missedEvents, estimates *results.Estimates, sent *Sent) error {
	summary, files, since := reader.Summary, reader.Summary.FilesIn(folder.Results), 0
	follows := g.position.leadsTo(summary)
	if follows {
		since = g.position.Commit
		files = slices.DeleteFunc(files, func(file folder.File) bool { return file.Commit <= since })
	}
	at.Missed = missed.signature
	if follows && len(files) == 0 && at.Missed == g.position.Missed && at.Whole == g.position.Whole {
		return g.keepUp(ctx, at)
	}
	write := func(c *copier) error {
		return reader.Each(ctx, files, func(pane *results.Pane) bool { return pane.Commit > since }, func(h results.History) error {
			pane := h.Last()
			if pane.Retracted && !follows {
				return nil
			}
			c.pane(pane, summary.HasSessionIDs())
			missed.write(c, pane)
			if summary.HasPartialRows() {
				c.flag(summary.IsPartial(pane.Window))
			}
			if estimates != nil {
				g.estimated.write(c, pane, pane.Window.Start < estimates.FinalBefore.Or(eventtime.BeginningOfTime) &&
					missed.counts.Of(pane.Key, pane.Window) == 0 && !summary.IsPartial(pane.Window))
			}
			if follows {
				c.flag(pane.Retracted)
			}
			if !pane.Retracted {
				sent.Written++
			}
			return c.endRow()
		})
	}
	g.rowsChanged = true
	var err error
	if follows {
		sent.Deleted, err = g.merge(ctx, write)
		if err == nil && at.Missed != g.position.Missed {
			err = g.updateMissed(ctx, missed)
		}
		if err == nil && at.Whole != g.position.Whole {
			err = g.updatePartial(ctx, summary.WholeRanges())
		}
	} else {
		sent.Replaced, err = !g.created && g.added == nil, g.clear(ctx)
		if err == nil {
			_, err = g.load(ctx, write)
		}
	}
	if err != nil {
		return err
	}
	return g.finish(ctx, at)
}

// updatePartial is for the rows that a backfill has found whole, and so given no new pane.
func (g *target) updatePartial(ctx context.Context, whole []folder.Range) (err error) {
	for i := 0; i < len(whole) && err == nil; i++ {
		_, err = g.tx.Exec(ctx, fmt.Sprintf("UPDATE %s SET %s = false WHERE %[2]s AND window_start >= $1 AND window_end <= $2", g.name.Sanitize(), quote(g.partial.name)),
			time.UnixMilli(whole[i].From.Or(eventtime.EarliestTime)), time.UnixMilli(whole[i].Before.Millis))
	}
	return err
}

func (c *copier) pane(pane *results.Pane, hasSessionID bool) {
	if hasSessionID {
		c.texts(pane.Key)
	}
	c.time(0, pane.Window.Start)
	c.time(1, pane.Window.End)
	if !hasSessionID {
		c.texts(pane.Key)
	}
	c.texts(pane.EncodedValues())
	c.number(int64(pane.Revision))
	c.text([]byte(pane.Timing))
}

func (g *target) load(ctx context.Context, write func(*copier) error) (int64, error) {
	return copyFrom(ctx, g.tx, fmt.Sprintf("COPY %s (%s) FROM STDIN", g.name.Sanitize(), g.whole().list(false)), write)
}

// retracted names the last cell of a staged row. The padding keeps it apart from a key of that name.
var retracted = "retracted" + strings.Repeat("_", longestName-len("retracted"))

// merge takes rows with a further cell that says whether they are retracted, and counts those that were there to delete.
func (g *target) merge(ctx context.Context, write func(*copier) error) (deleted int64, err error) {
	if err := g.stage(ctx, write); err != nil {
		return 0, err
	}
	return g.applyStaged(ctx)
}

func (g *target) stage(ctx context.Context, write func(*copier) error) error {
	if _, err := g.tx.Exec(ctx, fmt.Sprintf("CREATE TEMPORARY TABLE tidemark_changes (%s, %s boolean) ON COMMIT DROP", g.whole().list(true), retracted)); err != nil {
		return err
	}
	if _, err := copyFrom(ctx, g.tx, "COPY pg_temp.tidemark_changes FROM STDIN", write); err != nil {
		return err
	}
	_, err := g.tx.Exec(ctx, "ANALYZE pg_temp.tidemark_changes ("+table{columns: g.columns[:max(1, g.keyColumns)]}.list(false)+")") // Only those are joined on.
	return err
}

func (g *target) applyStaged(ctx context.Context) (deleted int64, err error) {
	err = g.tx.QueryRow(ctx, fmt.Sprintf(`WITH gone AS (DELETE FROM %s t USING pg_temp.tidemark_changes c WHERE %s RETURNING c.%s AND t.revision > 0 AS retracted)
		SELECT count(*) FROM gone WHERE retracted`, g.name.Sanitize(), g.sameRow(), retracted)).Scan(&deleted)
	if err == nil {
		_, err = g.tx.Exec(ctx, fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM pg_temp.tidemark_changes WHERE NOT %s", g.name.Sanitize(), g.whole().list(false), retracted))
	}
	return deleted, err
}

// writeLate makes the table hold the files of late/ that the summary lists. A late event has no identity but its file.
func (g *target) writeLate(ctx context.Context, dir string, summary *folder.Summary, at position, sent *Sent) (err error) {
	kept := []string{}
	at.Files = map[string]bool{}
	files := slices.DeleteFunc(summary.FilesIn(folder.Late), func(file folder.File) bool {
		at.Files[file.Path] = file.Replayed
		replayed, held := g.position.Files[file.Path]
		if held = held && replayed == file.Replayed; held {
			kept = append(kept, file.Path)
		}
		return held
	})
	if g.position.Version != 0 && maps.Equal(at.Files, g.position.Files) {
		return g.keepUp(ctx, at)
	}
	if !g.created { // Until a new table has its key, a publication would refuse even a deletion of nothing.
		if _, err := g.tx.Exec(ctx, "DELETE FROM "+g.name.Sanitize()+" WHERE file <> ALL ($1)", kept); err != nil {
			return err
		}
	}
	p := folder.NewLineParser(summary.Settings.Keys, "event_time", "session_id", "reason", "late_by_ms", "brought_in", "source", "event")
	sent.Late, err = g.load(ctx, func(c *copier) (err error) {
		for i := 0; i < len(files) && err == nil; i++ {
			var number int64
			err = folder.Lines(ctx, dir, files[i:i+1], func(line []byte) error {
				number++
				p.Parse(line)
				if c.time(0, p.Time(0)); p.Err() != nil {
					return p.Err()
				} else if summary.HasSessionIDs() {
					c.text(p.Values[1].Text)
				}
				c.texts(p.Key())
				c.text([]byte(cmp.Or(string(p.Values[2].Text), "late")))
				c.text(p.Values[3].Text)
				c.flag(files[i].Replayed || string(p.Values[4].Text) == "true")
				c.exact(p.Values[5].Text)
				c.exact(p.Values[6].Text)
				c.text([]byte(files[i].Path))
				c.number(number)
				return c.endRow()
			})
		}
		return err
	})
	if err != nil {
		return err
	}
	return g.finish(ctx, at)
}
