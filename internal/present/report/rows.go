package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/job/estimate"
	"github.com/tidemark-stream/tidemark/internal/keep"
	"github.com/tidemark-stream/tidemark/internal/present/table"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A row is one key's window, with what late events did to it.
type row struct {
	Window eventtime.Window
	key    string
	// Now is nil if only late events fell in the window.
	Now []string
	// firsts has its first result, or for a session those of all that it grew from.
	firsts [][]string
	// revisions has the values of each result that it has had, early ones aside.
	revisions [][]string
	Changed   bool
	// Gained counts the events added after the first result. Without a count aggregate, it is 1 if the window changed.
	Gained, Missed int64
	// toCome is how much each column is expected to grow, or nil.
	toCome []float64
}

func (r *row) weight() int64 { return r.Gained + r.Missed }

// Start gives the window's start as show writes it.
func (r *row) Start() string { return timetext.FormatTime(r.Window.Start) }

// Key gives the key's values.
func (r *row) Key() string {
	values := record.KeyValues([]byte(r.key))
	for i, value := range values {
		values[i] = cmp.Or(value, "null")
	}
	return name(strings.Join(values, ", "))
}

// Cells gives the value of each aggregate, as "first → now" if it has changed.
func (r *row) Cells(columns int) []string {
	cells := slices.Repeat([]string{"–"}, columns)
	for i, now := range r.Now {
		if cells[i] = cmp.Or(now, "null"); len(r.firsts) == 1 && r.firsts[0][i] != now {
			cells[i] = cmp.Or(r.firsts[0][i], "null") + " → " + cells[i]
		}
	}
	return cells
}

// Steps gives the points of a line through the revisions of the first column, in a box of 100 by 20.
func (r *row) Steps() string {
	var values []float64
	for _, revision := range r.revisions {
		value, _ := strconv.ParseFloat(revision[0], 64) // A null, or text, is drawn as 0.
		values = append(values, value)
	}
	var points []string
	for i, value := range values {
		low, high := slices.Min(values), slices.Max(values)
		y := 18 - 16*(value-low)/cmp.Or(high-low, 1)
		points = append(points, fmt.Sprintf("%.1f,%.1f %.1f,%.1[2]f", 100*float64(i)/float64(len(values)), y, 100*float64(i+1)/float64(len(values))))
	}
	return strings.Join(points, " ")
}

// Revisions lists the values of the first column.
func (r *row) Revisions() string {
	var values []string
	for _, revision := range r.revisions {
		values = append(values, cmp.Or(revision[0], "null"))
	}
	return name(strings.Join(values, " → "))
}

// readRows gives the rows sorted by start. Count is the column that counts events, or -1.
func readRows(ctx context.Context, out *table.Folder, filter table.Filter, count int) ([]*row, error) {
	results, err := out.Results(ctx, filter)
	if err != nil {
		return nil, err
	}
	missed, err := out.Missed(ctx)
	if err != nil {
		return nil, err
	}
	passes, err := out.Passes(filter)
	if err != nil {
		return nil, err
	}
	var rows []*row
	byKey := map[string][]*row{}
	for _, h := range results {
		if last := h.Last(); !last.Retracted {
			r := &row{Window: last.Window, key: string(last.Key), Now: last.Values(), Changed: h.First() != last && last.Timing != eventtime.TimingEarly}
			for i := range h {
				if h[i].Timing != eventtime.TimingEarly && !h[i].Retracted {
					r.revisions = append(r.revisions, h[i].Values())
				}
			}
			rows, byKey[r.key] = append(rows, r), append(byKey[r.key], r)
		}
	}
	// A retracted session's first result belongs to the session that took its place.
	holding := func(key []byte, window eventtime.Window) *row {
		own := byKey[string(key)]
		if i := sort.Search(len(own), func(i int) bool { return own[i].Window.Start > window.Start }); i > 0 && own[i-1].Window.End >= window.End {
			return own[i-1]
		}
		return nil
	}
	for _, h := range results {
		r, first := holding(h.Last().Key, h.Last().Window), h.First()
		if h.Last().Timing == eventtime.TimingEarly {
			first = h.Last()
		}
		if r != nil && first != nil {
			r.firsts, r.Changed = append(r.firsts, first.Values()), r.Changed || h.Last().Retracted
		}
	}
	for _, r := range rows {
		r.countGain(count)
	}
	missed.Each(func(key []byte, window eventtime.Window, n int64) {
		if r := holding(key, window); r != nil {
			r.Missed = n
		} else if passes(key, window) {
			rows = append(rows, &row{Window: window, key: string(key), Missed: n})
		}
	})
	slices.SortStableFunc(rows, func(a, b *row) int { return cmp.Compare(a.Window.Start, b.Window.Start) })
	return rows, nil
}

func (r *row) countGain(count int) {
	if !r.Changed {
		return
	}
	r.Gained = 1
	if count < 0 {
		return
	}
	events := func(result []string) int64 {
		n, _ := strconv.ParseInt(result[count], 10, 64) // A count is never null.
		return n
	}
	r.Gained = events(r.Now)
	for _, first := range r.firsts {
		r.Gained -= events(first)
	}
}

// addEstimates does nothing for a folder that can't be estimated.
func addEstimates(ctx context.Context, out *table.Folder, rows []*row) error {
	if !estimate.CanEstimate(out.Summary) {
		return nil
	}
	estimates, err := keep.Estimate(ctx, out.Dir, out.Summary, nowcast.DefaultLevel)
	if err != nil || estimates.Refusal != "" {
		return err
	}
	growing := map[string]nowcast.Row{}
	for _, e := range estimates.Rows {
		growing[fmt.Sprint(e.Window, e.Key)] = e
	}
	for _, r := range rows {
		e, grows := growing[fmt.Sprint(r.Window, r.key)]
		for i := 0; grows && i < len(r.Now); i++ {
			more := 0.0
			if at := slices.Index(estimates.Columns, out.Columns[i].Name); at >= 0 {
				now, _ := strconv.ParseFloat(r.Now[i], 64) // A null is 0.
				more = e.Values[at].Expected - now
			}
			r.toCome = append(r.toCome, more)
		}
	}
	return nil
}
