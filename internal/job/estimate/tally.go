package estimate

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// A tally adds events up into cells. Its sums are exact, so they don't depend on how the work was shared.
type tally struct {
	set   *aggregate.Set
	frame *nowcast.Frame
	// depth is how many windows are kept for each key. With 0, all keys are pooled and every window is kept.
	depth   int
	table   keytable.Table
	cells   []*aggregate.Accumulator
	overdue advice.Histogram
}

// A Part is a tally as it travels, and as it is merged.
type Part struct {
	Cells   []byte
	Overdue advice.Histogram
}

func newTally(set *aggregate.Set, windows eventtime.Windows, now int64, depth int) *tally {
	return &tally{set: set.Additive(), frame: nowcast.NewFrame(windows, now), depth: depth}
}

func (t *tally) cell(key []byte, back, column int64) *aggregate.Accumulator {
	n := t.table.Number(key, keytable.Tag{back, column})
	if n == len(t.cells) {
		t.cells = append(t.cells, t.set.New())
	}
	return t.cells[n]
}

func (t *tally) add(key []byte, time, arrival int64, values []byte) {
	if t.depth == 0 {
		key = nil
	}
	t.frame.Place(time, arrival, cmp.Or(t.depth, nowcast.MostWindows), func(back, column int) {
		t.set.Add(t.cell(key, int64(back), int64(column)), values)
		if t.depth == 0 {
			t.overdue.Add(t.frame.Overdue(back, arrival))
		}
	})
}

func (t *tally) part() Part {
	part := Part{Overdue: t.overdue}
	for n, cell := range t.cells {
		key, tag := t.table.At(n)
		part.Cells = t.set.Append(binary.AppendVarint(binary.AppendVarint(wire.AppendBytes(part.Cells, key), tag[0]), tag[1]), cell)
	}
	return part
}

func (t *tally) merge(parts []Part) error {
	for _, part := range parts {
		t.overdue.Merge(&part.Overdue)
		r := wire.NewReader(part.Cells)
		for r.More() {
			t.set.Read(&r, t.cell(r.Bytes(), r.Int(), r.Int()))
		}
		if r.Err() != nil {
			return r.Err()
		}
	}
	return nil
}

// figures gives the cells in a fixed order. Their values are the count, and then each additive column.
func (t *tally) figures() []nowcast.Cell {
	cells, text := make([]nowcast.Cell, len(t.cells)), []byte(nil)
	for n, cell := range t.cells {
		key, tag := t.table.At(n)
		values := []float64{float64(cell.Count)}
		for i, column := range t.set.Columns {
			if !column.CountsAll() {
				text = t.set.AppendResult(text[:0], cell, i)
				value, _ := strconv.ParseFloat(string(text), 64) // A sum of no values is null, and adds nothing.
				values = append(values, value)
			}
		}
		cells[n] = nowcast.Cell{Key: string(key), Back: int(tag[0]), Column: int(tag[1]), Values: values}
	}
	slices.SortFunc(cells, func(a, b nowcast.Cell) int {
		return cmp.Or(a.Back-b.Back, a.Column-b.Column, cmp.Compare(a.Key, b.Key))
	})
	return cells
}

// history starts a history from a pooled tally, and names the columns that it estimates.
func (t *tally) history() (h nowcast.History, columns []string) {
	h.Pooled, h.Overdue = t.figures(), t.overdue.Quantile(nowcast.OverdueShare)
	h.Keyed = h.Pooled
	amounts := 0
	for _, column := range t.set.Columns {
		if column.CountsAll() {
			h.Measures, columns = append(h.Measures, 0), append(columns, column.Name)
		} else {
			amounts++
			h.Measures, columns = append(h.Measures, amounts), append(columns, column.Name)
		}
	}
	return h, columns
}

// wholeWindows gives, for each column, how many of the latest windows have no event from before it was added.
func (t *tally) wholeWindows() []int {
	windows := slices.Repeat([]int{nowcast.MostWindows}, len(t.set.Columns))
	for n, cell := range t.cells {
		_, tag := t.table.At(n)
		for i, column := range t.set.Columns {
			if column.Postdates(cell) {
				windows[i] = min(windows[i], int(tag[0]))
			}
		}
	}
	return windows
}
