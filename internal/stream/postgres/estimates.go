package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
)

// An Estimator gives a folder's estimates. It gives the same pointer for as long as they are the same.
type Estimator interface {
	Estimates(ctx context.Context, dir string, summary *folder.Summary) (*results.Estimates, error)
}

// estimated is the columns that a table has for estimates.
type estimated struct {
	// columns is those of results.EstimateColumns, and of and numbers have the name and place of each aggregate that they are about.
	columns []column
	of      []string
	numbers []int
}

// write gives a row that is final its own values, which saves an update. Any other has nulls for now.
func (e estimated) write(c *copier, pane *results.Pane, isFinal bool) {
	if !isFinal {
		for range e.columns {
			c.text(nil)
		}
		return
	}
	values := pane.Values()
	for _, number := range e.numbers {
		for range 3 {
			c.text([]byte(values[number]))
		}
	}
	c.number(1)
	c.text(nil)
}

func (e estimated) complete() string  { return quote(e.columns[len(e.columns)-2].name) }
func (e estimated) settlesAt() string { return quote(e.columns[len(e.columns)-1].name) }

// unsettled is the condition for the few rows whose estimate may have to change without a new pane.
func (g *target) unsettled() string {
	return fmt.Sprintf("(%s IS NULL OR %s IS NOT NULL OR %s <> 0)", g.estimated.complete(), g.estimated.settlesAt(), quote(g.missed.name))
}

// writeEstimates gives every row its estimate. A window that has one but no result yet gets a row with the revision 0.
func (g *target) writeEstimates(ctx context.Context, e *results.Estimates, missed *missedEvents) error {
	staged := table{columns: slices.Concat(g.columns[:g.keyColumns], []column{g.missed}, g.estimated.columns)}
	if _, err := g.tx.Exec(ctx, fmt.Sprintf("CREATE TEMPORARY TABLE tidemark_estimates (%s) ON COMMIT DROP", staged.list(true))); err != nil {
		return err
	}
	_, err := copyFrom(ctx, g.tx, "COPY pg_temp.tidemark_estimates FROM STDIN", func(c *copier) (err error) {
		for _, row := range e.Rows {
			c.time(0, row.Window.Start)
			c.time(1, row.Window.End)
			c.texts(row.Key)
			c.number(missed.counts.Of(row.Key, row.Window))
			for _, cell := range row.Cells {
				c.text([]byte(cell))
			}
			err = cmp.Or(err, c.endRow())
		}
		return err
	})
	if err != nil {
		return err
	}
	var own, listed, final []string
	for _, c := range g.estimated.columns {
		own, listed = append(own, "t."+quote(c.name)), append(listed, "c."+quote(c.name))
	}
	isFinal := "false"
	if e.FinalBefore.Known {
		isFinal = fmt.Sprintf("%s = 0 AND window_start < to_timestamp(%d / 1000.0)", quote(g.missed.name), e.FinalBefore.Millis)
	}
	if g.partial.name != "" {
		isFinal += " AND NOT " + quote(g.partial.name)
	}
	ifFinal := func(value string) string { return fmt.Sprintf("CASE WHEN %s THEN %s::numeric END", isFinal, value) }
	for _, name := range g.estimated.of {
		final = append(final, slices.Repeat([]string{ifFinal("t." + quote(name))}, 3)...)
	}
	final = append(final, ifFinal("1"), "NULL::timestamptz")
	set := func(values []string) string {
		return fmt.Sprintf("UPDATE %s t SET (%s) = (%s)", g.name.Sanitize(), table{columns: g.estimated.columns}.list(false), strings.Join(values, ", "))
	}
	differs := func(values []string) string {
		return fmt.Sprintf("(%s) IS DISTINCT FROM (%s)", strings.Join(own, ", "), strings.Join(values, ", "))
	}
	sameRow := g.sameRow()
	unlisted := g.unsettled() + " AND NOT EXISTS (SELECT FROM pg_temp.tidemark_estimates c WHERE " + sameRow + ")"
	_, err = g.tx.Exec(ctx, strings.Join([]string{
		"ANALYZE pg_temp.tidemark_estimates",
		fmt.Sprintf("DELETE FROM %s t WHERE revision = 0 AND %s", g.name.Sanitize(), unlisted),
		fmt.Sprintf("%s WHERE %s AND %s", set(final), unlisted, differs(final)),
		fmt.Sprintf("%s FROM pg_temp.tidemark_estimates c WHERE %s AND %s", set(listed), sameRow, differs(listed)),
		fmt.Sprintf("INSERT INTO %s (%s, revision) SELECT *, 0 FROM pg_temp.tidemark_estimates c WHERE NOT EXISTS (SELECT FROM %[1]s t WHERE %[3]s)",
			g.name.Sanitize(), staged.list(false), sameRow),
	}, ";"))
	return err
}

// estimatesFor gives nil for a table that has none.
func (s *Sink) estimatesFor(ctx context.Context, g *target, reader results.Reader) (*results.Estimates, error) {
	if g.estimated.columns == nil {
		return nil, nil
	}
	return s.Estimator.Estimates(ctx, reader.Dir, reader.Summary)
}

// writeEstimates does nothing if neither they nor the rows have changed.
func (s *Sink) writeEstimates(ctx context.Context, g *target, estimates *results.Estimates) error {
	if estimates == nil || estimates == s.estimates && !g.rowsChanged {
		return nil
	}
	s.estimates = estimates
	return g.writeEstimates(ctx, estimates, &s.missed)
}
