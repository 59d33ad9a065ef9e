package table

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/job/estimate"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

func estimateColumns(aggregates []string) (columns []column) {
	for _, name := range results.EstimateColumns(aggregates) {
		columns = append(columns, column{name: name, kind: numberKind})
	}
	columns[len(columns)-1].kind = timeKind
	return columns
}

func identityOf(r *estimate.Report, row nowcast.Row) []string {
	return append([]string{timetext.FormatTime(row.Window.Start), timetext.FormatTime(row.Window.End)}, r.KeyValues(row)...)
}

// Estimates gives the rows of an estimate with these key fields.
func Estimates(r *estimate.Report, keys []string) *Sheet {
	sheet := &Sheet{keyAt: 2, columns: []column{{name: "window_start", kind: timeKind}, {name: "window_end", kind: timeKind}}}
	for _, name := range keys {
		sheet.columns = append(sheet.columns, column{name: name, group: "key"})
	}
	for _, name := range r.Columns {
		sheet.columns = append(sheet.columns, column{name: name, kind: numberKind})
	}
	sheet.columns = append(sheet.columns, estimateColumns(r.Columns)...)
	sheet.rows = func(each func([]string) error) (err error) {
		for i := 0; i < len(r.Rows) && err == nil; i++ {
			cells := identityOf(r, r.Rows[i])
			for _, v := range r.Rows[i].Values {
				cells = append(cells, estimate.Figure(v.SoFar))
			}
			err = each(append(cells, r.Cells(r.Rows[i])...))
		}
		return err
	}
	return sheet
}

// Estimated is Current with the columns of an estimate, and with the windows that may grow but have no result yet.
func (f *Folder) Estimated(ctx context.Context, filter Filter, r *estimate.Report) (*Sheet, error) {
	all, err := f.histories(ctx, filter)
	if err != nil {
		return nil, err
	}
	passes, err := f.Passes(filter)
	if err != nil {
		return nil, err
	}
	missed, err := f.Missed(ctx)
	if err != nil {
		return nil, err
	}
	current := f.current(all, missed)
	progress, err := folder.ProgressOf(f.Summary)
	if err != nil {
		return nil, err
	}
	closedUntil := eventtime.EndOfTime
	if f.Summary.Kind == folder.KindLive && !progress.Ended {
		closedUntil = progress.Watermark.Or(eventtime.BeginningOfTime)
	}
	values := 2 + len(f.Summary.Settings.Keys)
	sheet := &Sheet{keyAt: current.keyAt, columns: slices.Concat(current.columns, estimateColumns(r.Columns))}
	sheet.rows = func(each func([]string) error) error {
		waiting := slices.DeleteFunc(slices.Clone(r.Rows), func(row nowcast.Row) bool { return !passes([]byte(row.Key), row.Window) })
		// Both lists are sorted by start and key. catchUp gives the waiting rows that come before a result.
		order := func(cells []string) int {
			return cmp.Or(cmp.Compare(waiting[0].Window.Start, windowOf(cells).Start), slices.Compare(record.KeyValues([]byte(waiting[0].Key)), cells[2:values]))
		}
		catchUp := func(cells []string) (err error) {
			for ; err == nil && len(waiting) > 0 && (cells == nil || order(cells) < 0); waiting = waiting[1:] {
				row := waiting[0]
				empty := append(f.appendNoValues(identityOf(r, row), row.Window.End > closedUntil), strconv.FormatInt(missed.Of([]byte(row.Key), row.Window), 10))
				err = each(append(empty, r.Cells(row)...))
			}
			return err
		}
		err := current.rows(func(cells []string) error {
			if err := catchUp(cells); err != nil {
				return err
			}
			if len(waiting) > 0 && order(cells) == 0 {
				cells, waiting = append(cells, r.Cells(waiting[0])...), waiting[1:]
				return each(cells)
			}
			return each(f.appendFinal(cells, values, r))
		})
		if err != nil {
			return err
		}
		return catchUp(nil)
	}
	return f.withPartial(sheet), nil
}

// appendNoValues is for a window with no result. Unless it is still open, it has no event.
func (f *Folder) appendNoValues(cells []string, open bool) []string {
	for _, c := range f.Columns {
		if c.Type == aggregate.Whole && !open {
			cells = append(cells, "0")
		} else {
			cells = append(cells, "")
		}
	}
	return cells
}

// appendFinal adds the estimate of a window that no longer grows, which is its own value. One that lacks events
// gets none, and neither does one that has yet to begin.
func (f *Folder) appendFinal(cells []string, values int, r *estimate.Report) []string {
	if missed := cells[len(cells)-1]; r.Refusal != "" || missed != "0" || windowOf(cells).Start >= r.Now || f.Summary.IsPartial(windowOf(cells)) {
		return append(cells, make([]string, 3*len(r.Columns)+2)...)
	}
	for i, c := range f.Columns {
		if value := cells[values+i]; c.Additive() {
			cells = append(cells, value, value, value)
		}
	}
	return append(cells, "1", "")
}
