package recompute

import (
	"context"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Comparer takes a key's rows in some windows as results/ has them, and as the stored events give them. Both are in order, and
// last only for the call.
type Comparer func(key []byte, old, current []reconcile.Row)

// divide deals some stale windows out to tasks that each have about so many bytes to read.
func (f *Folder) divide(ctx context.Context, stale windowing.Spans, size int64) (tasks []windowing.Spans, _ error) {
	if len(stale) == 0 {
		return nil, nil
	}
	if f.Sessions() || f.Rules.Fill == eventtime.Unlimited { // There one row may depend on the one before, without end.
		return []windowing.Spans{stale}, nil
	}
	parts, err := f.cut(ctx, f.TimesIn(stale), size)
	for _, part := range parts {
		windows := eventtime.Span{From: f.FirstEndingAfter(part.From), To: f.FirstEndingAfter(part.To)}
		if own := store.Within(stale, windows); own != nil {
			tasks = append(tasks, own)
		}
	}
	return tasks, err
}

// Compare computes some stale windows again, which must be closed if the job has a fill.
func (f *Folder) Compare(ctx context.Context, stale windowing.Spans, compare Comparer) error {
	if len(stale) == 0 {
		return nil
	}
	if f.Sessions() {
		return f.compareSessions(ctx, stale, compare)
	}
	isStale := func(window eventtime.Window) bool { return store.Overlaps(stale, f.NumberOf(window)) }
	old, err := f.oldRows(ctx, f.TimesIn(stale), func(p *results.Pane) bool { return isStale(p.Window) })
	if err != nil {
		return err
	}
	c := f.newComputation()
	times, err := f.prepareFill(ctx, c, stale)
	if err != nil {
		return err
	}
	if err := f.eachBatch(ctx, times, c.take); err != nil {
		return err
	}
	c.finish(old, isStale, compare)
	return nil
}

// prepareFill gives the times of the events that some windows depend on. With no limit to the fill, a key has a row in each
// window after one in which it has one, so the window before stands for all earlier events.
func (f *Folder) prepareFill(ctx context.Context, c *computation, stale windowing.Spans) (times windowing.Spans, _ error) {
	if !f.Fills() {
		return f.TimesIn(stale), nil
	}
	last := stale[len(stale)-1].To
	c.Reach(f.Rules.Windows.At(last - 1).Start)
	if f.Rules.Fill != eventtime.Unlimited {
		for _, span := range f.TimesIn(stale) {
			times.Add(eventtime.Span{From: span.From - f.Rules.Fill.Milliseconds(), To: span.To})
		}
		return times, nil
	}
	whole, before := eventtime.Span{From: stale[0].From, To: last}, f.Rules.Windows.At(stale[0].From-1)
	for n := stale[0].From - 2; before.Empty(); n-- { // A zone may have skipped a day.
		before = f.Rules.Windows.At(n)
	}
	rows, err := f.oldRows(ctx, windowing.Spans{store.SpanOf(before)}, func(p *results.Pane) bool { return p.Window == before })
	for key, own := range rows {
		if !own[0].Retracted {
			c.Fill([]byte(key), whole)
		}
	}
	return f.TimesIn(windowing.Spans{whole}), err
}

// oldRows gives, by key, the last pane of each wanted window among those of some times.
func (f *Folder) oldRows(ctx context.Context, times windowing.Spans, wanted func(*results.Pane) bool) (map[string][]reconcile.Row, error) {
	reader, err := results.NewReader(f.Run.Dir, f.Summary)
	if err != nil {
		return nil, err
	}
	rows := map[string][]reconcile.Row{}
	files := slices.DeleteFunc(f.Summary.FilesIn(folder.Results), func(file folder.File) bool { return !store.Overlaps(times, store.SpanOf(file.Bounds())) })
	err = reader.Each(ctx, files, wanted, func(h results.History) error {
		p := h.Last()
		rows[string(p.Key)] = append(rows[string(p.Key)], reconcile.Row{Window: p.Window, Texts: p.Values(), Revision: int(p.Revision), Retracted: p.Retracted, Timing: p.Timing})
		return nil
	})
	return rows, err
}

type accumulator = *aggregate.Accumulator

// A computation runs the windows operator on stored events, as on bounded input.
type computation struct {
	*core.Windows[accumulator]
	set    *aggregate.Set
	reader *eventReader
	values []byte
	// rows is those of the key that is being ended.
	rows []reconcile.Row
}

func (f *Folder) newComputation() *computation {
	c := &computation{set: f.Set}
	c.Windows = core.NewWindows(core.WindowsSpec[accumulator]{
		Rules: f.Rules, Policy: core.Policy{LongestGap: core.LongestGap}, Accumulators: f.Set, Fold: core.RowFold[accumulator](c.add), Sink: c,
	})
	return c
}

func (c *computation) take(r *eventReader) error {
	c.reader = r
	return c.Take(&r.chain.Events)
}

func (c *computation) add(into accumulator, row int32) accumulator {
	c.values = c.reader.appendValues(c.values[:0], row)
	c.set.Add(into, c.values)
	return into
}

func (*computation) Pane(string, folder.Pane) {}

func (c *computation) Dead(_ string, state folder.WindowState) {
	c.rows = append(c.rows, reconcile.Row{Window: state.Window, Value: c.set.Merge(c.set.New(), state.Value)})
}

// finish compares the wanted windows of each key that has any.
func (c *computation) finish(old map[string][]reconcile.Row, wanted func(eventtime.Window) bool, compare Comparer) {
	for key := range c.Touched {
		c.rows = c.rows[:0]
		c.EndKey(key)
		compare([]byte(key), old[key], slices.DeleteFunc(c.rows, func(row reconcile.Row) bool { return !wanted(row.Window) }))
		delete(old, key)
	}
	for _, key := range slices.Sorted(maps.Keys(old)) {
		compare([]byte(key), old[key], nil)
	}
}
