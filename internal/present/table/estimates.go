package table

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/job/estimate"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

func estimateColumns(names []string) (columns []column) {
	for _, name := range names {
		for _, suffix := range []string{"_expected", "_low", "_high"} {
			columns = append(columns, column{name: name + suffix, kind: numberKind})
		}
	}
	return append(columns, column{name: "complete", kind: numberKind}, column{name: "settles_at", kind: timeKind})
}

// figure writes a value without the last digits, which are only the noise of adding fractions.
func figure(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 13, 64), 64) // It was just written.
	return strconv.FormatFloat(rounded+0, 'f', -1, 64)
}

// estimated rounds an estimate to hundredths, or a small one to three digits, but never past the value so far.
func estimated(value, soFar float64) string {
	if value == soFar {
		return figure(value)
	}
	scale := math.Pow(10, max(2, 3-math.Ceil(math.Log10(math.Abs(soFar)+math.Abs(value)))))
	rounded := math.Round(value*scale) / scale
	if value > soFar != (rounded > soFar) {
		rounded = soFar
	}
	return figure(rounded)
}

func appendEstimates(cells []string, r *estimate.Report, row nowcast.Row) []string {
	if r.Refusal != "" {
		return append(cells, make([]string, 3*len(r.Columns)+2)...)
	}
	for _, v := range row.Values {
		cells = append(cells, estimated(v.Expected, v.SoFar), estimated(v.Low, v.SoFar), estimated(v.High, v.SoFar))
	}
	return append(cells, figure(math.Round(row.Complete*1e4)/1e4), timetext.FormatTime(row.SettlesAt))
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
				cells = append(cells, figure(v.SoFar))
			}
			err = each(appendEstimates(cells, r, r.Rows[i]))
		}
		return err
	}
	return sheet
}

// Estimated is Current with the columns of an estimate, and with the windows that may grow but have no result yet.
func (f *Folder) Estimated(ctx context.Context, filter Filter, r *estimate.Report) (*Sheet, error) {
	current, err := f.Current(ctx, filter)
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
	values := 2 + len(f.Summary.Settings.Keys)
	sheet := &Sheet{keyAt: current.keyAt, columns: slices.Concat(current.columns, estimateColumns(r.Columns))}
	sheet.rows = func(each func([]string) error) error {
		waiting := slices.DeleteFunc(slices.Clone(r.Rows), func(row nowcast.Row) bool { return !passes([]byte(row.Key), row.Window) })
		// Both lists are sorted by start and key. catchUp gives the waiting rows that come before a result.
		order := func(cells []string) int {
			start, _ := timetext.ParseTime([]byte(cells[0])) // It was just written.
			return cmp.Or(cmp.Compare(waiting[0].Window.Start, start), slices.Compare(record.KeyValues([]byte(waiting[0].Key)), cells[2:values]))
		}
		catchUp := func(cells []string) (err error) {
			for ; err == nil && len(waiting) > 0 && (cells == nil || order(cells) < 0); waiting = waiting[1:] {
				row := waiting[0]
				empty := append(f.appendNoValues(identityOf(r, row)), strconv.FormatInt(missed.Of([]byte(row.Key), row.Window), 10))
				err = each(appendEstimates(empty, r, row))
			}
			return err
		}
		err := current.rows(func(cells []string) error {
			if err := catchUp(cells); err != nil {
				return err
			}
			if len(waiting) > 0 && order(cells) == 0 {
				cells, waiting = appendEstimates(cells, r, waiting[0]), waiting[1:]
				return each(cells)
			}
			return each(f.appendFinal(cells, values, r))
		})
		if err != nil {
			return err
		}
		return catchUp(nil)
	}
	return sheet, nil
}

func (f *Folder) appendNoValues(cells []string) []string {
	for _, c := range f.Columns {
		if cells = append(cells, ""); c.Type == aggregate.Whole {
			cells[len(cells)-1] = "0"
		}
	}
	return cells
}

// appendFinal adds the estimate of a window that no longer grows, which is its own value. One that lacks late events
// gets none, and neither does one that has yet to begin.
func (f *Folder) appendFinal(cells []string, values int, r *estimate.Report) []string {
	if missed := cells[len(cells)-1]; r.Refusal != "" || missed != "0" || cells[0] >= timetext.FormatTime(r.Now) {
		return append(cells, make([]string, 3*len(r.Columns)+2)...)
	}
	for i, c := range f.Columns {
		if value := cells[values+i]; c.Additive() {
			cells = append(cells, value, value, value)
		}
	}
	return append(cells, "1", "")
}
