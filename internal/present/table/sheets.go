package table

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A kind is a column's type.
type kind uint8

const (
	textKind kind = iota
	timeKind
	countKind
	numberKind
	flagKind
	// recordKind is the text of a whole record, which a table cuts short.
	recordKind
)

var kindOf = map[aggregate.Type]kind{aggregate.Whole: countKind, aggregate.Decimal: numberKind, aggregate.Text: textKind, aggregate.Time: timeKind}

type column struct {
	name string
	kind kind
	// group is the object that holds the column in JSON, if any.
	group string
}

// A Sheet is rows to write in any format. A cell is its text, and null if that is empty.
type Sheet struct {
	columns []column
	// keyAt is the column before which JSON has the key object, even an empty one. It is -1 if there is none.
	keyAt int
	rows  func(each func(cells []string) error) error
	// lines, if set, gives the rows as the folder stores them, which JSON shows whole.
	lines func(each func(line []byte) error) error
}

// identity gives the columns that say which window a row is about.
func (f *Folder) identity() *Sheet {
	if f.Summary.HasSessionIDs() {
		return &Sheet{keyAt: -1, columns: []column{{name: "session_id"}, {name: "start_tstamp", kind: timeKind}, {name: "end_tstamp", kind: timeKind}}}
	}
	return &Sheet{keyAt: 2, columns: append([]column{{name: "window_start", kind: timeKind}, {name: "window_end", kind: timeKind}}, f.keyColumns()...)}
}

func (f *Folder) keyColumns() (columns []column) {
	for _, name := range f.Summary.Settings.Keys {
		columns = append(columns, column{name: name, group: "key"})
	}
	return columns
}

func (f *Folder) appendIdentity(cells []string, pane *results.Pane) []string {
	start, end := timetext.FormatTime(pane.Window.Start), timetext.FormatTime(pane.Window.End)
	if f.Summary.HasSessionIDs() {
		return append(cells, record.KeyValues(pane.Key)[0], start, end)
	}
	return append(append(cells, start, end), record.KeyValues(pane.Key)...)
}

func (f *Folder) valueColumns(group string) (columns []column) {
	if f.Summary.HasSessionIDs() {
		columns = append(columns, column{"total_events", countKind, group})
	}
	for _, c := range f.Columns {
		columns = append(columns, column{c.Name, kindOf[c.Type], group})
	}
	return columns
}

// Current gives the current value of every window that passes the filter.
func (f *Folder) Current(ctx context.Context, filter Filter) (*Sheet, error) {
	all, err := f.histories(ctx, filter)
	if err != nil {
		return nil, err
	}
	var missed *Missed
	if f.HasMissed() {
		missed, err = f.Missed(ctx)
	}
	return f.withPartial(f.current(all, missed)), err
}

// withPartial adds a last column that says whether a window may lack events from before the job started, if any may.
func (f *Folder) withPartial(s *Sheet) *Sheet {
	if !f.Summary.HasPartialRows() {
		return s
	}
	return &Sheet{keyAt: s.keyAt, columns: append(s.columns, column{name: "partial", kind: flagKind}), rows: func(each func([]string) error) error {
		return s.rows(func(cells []string) error {
			return each(append(cells, strconv.FormatBool(f.Summary.IsPartial(windowOf(cells)))))
		})
	}}
}

// windowOf reads a row's first cells, which have just been written.
func windowOf(cells []string) eventtime.Window {
	start, _ := timetext.ParseTime([]byte(cells[0]))
	end, _ := timetext.ParseTime([]byte(cells[1]))
	return eventtime.Window{Start: start, End: end}
}

// CurrentOf is Current for results that are already loaded. If missed is nil, that column is left out.
func (f *Folder) CurrentOf(all Results, missed *Missed) *Sheet { return f.current(all.each, missed) }

func (f *Folder) current(all histories, missed *Missed) *Sheet {
	sheet := f.identity()
	sheet.columns = append(sheet.columns, f.valueColumns("")...)
	if missed != nil {
		sheet.columns = append(sheet.columns, column{name: "missed", kind: countKind})
	}
	sheet.rows = func(each func([]string) error) error {
		var cells []string
		return all(func(history results.History) error {
			pane := history.Last()
			if pane.Retracted {
				return nil
			}
			cells = append(f.appendIdentity(cells[:0], pane), pane.Values()...)
			if missed != nil {
				cells = append(cells, strconv.FormatInt(missed.Of(pane.Key, pane.Window), 10))
			}
			return each(cells)
		})
	}
	return sheet
}

// Header names the columns of a window and its values.
func (f *Folder) Header() []string { return f.CurrentOf(nil, nil).flatNames() }

// Without leaves out the named columns, other than keys.
func (s *Sheet) Without(names ...string) *Sheet {
	dropped := func(c column) bool { return c.group == "" && slices.Contains(names, c.name) }
	return &Sheet{columns: slices.DeleteFunc(slices.Clone(s.columns), dropped), keyAt: s.keyAt, rows: func(each func([]string) error) error {
		return s.rows(func(cells []string) error {
			kept := cells[:0]
			for i, cell := range cells {
				if !dropped(s.columns[i]) {
					kept = append(kept, cell)
				}
			}
			return each(kept)
		})
	}}
}

var errLimitReached = errors.New("enough rows")

// Limit keeps the first n rows.
func (s *Sheet) Limit(n int) *Sheet { return s.limit(n, new(int)) }

// limit keeps the first n rows, and counts those that are read.
func (s *Sheet) limit(n int, count *int) *Sheet {
	limited := *s
	limited.rows = firstOf(n, count, s.rows)
	if s.lines != nil {
		limited.lines = firstOf(n, count, s.lines)
	}
	return &limited
}

func firstOf[T any](n int, count *int, all func(func(T) error) error) func(func(T) error) error {
	return func(each func(T) error) error {
		*count = 0
		err := all(func(item T) error {
			if *count == n {
				return errLimitReached
			}
			*count++
			return each(item)
		})
		if errors.Is(err, errLimitReached) {
			return nil
		}
		return err
	}
}
