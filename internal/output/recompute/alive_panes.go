package recompute

import (
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// droppedPanes is what the job's own panes of recomputed windows have said: that those have news, and for whom.
type droppedPanes struct {
	// closed is those of windows that had an on-time pane, and early says that some had an early one.
	windows, closed windowing.Spans
	early           bool
	// timings is kept where each key has its own watermark.
	timings map[rowID]eventtime.Timing
}

type rowID struct {
	key    string
	window eventtime.Window
}

// dropPanes writes the commit's results again without those of recomputed windows.
func (a *Alive) dropPanes(ctx context.Context, c *Commit, f *Folder) (dropped droppedPanes, _ error) {
	reader, err := results.NewReader(a.Run.Dir, f.Summary)
	if err != nil {
		return dropped, err
	}
	dropped.timings = map[rowID]eventtime.Timing{}
	parser, times := reader.NewParser(), a.TimesIn(store.Within(c.recomputed, a.Of(eventtime.Window{Start: eventtime.EarliestTime, End: eventtime.LatestTime})))
	for i, file := range c.Files {
		if !file.In(folder.Results) || !store.Overlaps(times, store.SpanOf(file.Bounds())) {
			continue
		}
		kept := a.Run.WithOwnName().Create(ctx, folder.Results, 0)
		defer kept.Discard()
		err := folder.Lines(ctx, a.Run.Dir, []folder.File{file}, func(line []byte) error {
			pane, err := parser.Pane(line)
			if err == nil && store.Overlaps(c.recomputed, a.NumberOf(pane.Window)) {
				a.drop(&pane, c, &dropped)
			} else {
				kept.Buffer = append(append(kept.Buffer, line...), '\n')
				kept.WroteAbout(pane.Window)
			}
			return err
		})
		if err != nil {
			return dropped, err
		}
		if c.Files[i], err = kept.CloseOne(); err != nil {
			return dropped, err
		}
		c.unused = append(c.unused, file)
	}
	c.Files = slices.DeleteFunc(c.Files, func(file folder.File) bool { return file.Path == "" })
	return dropped, nil
}

func (a *Alive) drop(pane *results.Pane, c *Commit, dropped *droppedPanes) {
	if pane.Revision == 1 {
		c.Rows--
	}
	dropped.windows.Add(a.NumberOf(pane.Window))
	dropped.early = dropped.early || pane.Timing == eventtime.TimingEarly
	if !a.Grouped() {
		return
	}
	dropped.closed.Add(a.NumberOf(pane.Window)) // Only this pane tells that the key's window has closed, so it can't wait.
	if id := (rowID{string(pane.Key), pane.Window}); dropped.timings[id] != eventtime.TimingOnTime {
		dropped.timings[id] = pane.Timing
	}
}

// panes writes those of the windows that a commit computes again.
type panes struct {
	*Alive
	*reconcile.Reconciler
	commit  *Commit
	dropped droppedPanes
	// wasOpen numbers the first window that was open before the commit.
	wasOpen int64
}

func (p *panes) compare(key []byte, old, current []reconcile.Row) {
	for len(old)+len(current) > 0 {
		var was, is []reconcile.Row
		switch {
		case len(current) == 0 || len(old) > 0 && old[0].Window.Start < current[0].Window.Start:
			was, old = old[:1], old[1:]
		case len(old) == 0 || current[0].Window.Start < old[0].Window.Start:
			is, current = current[:1], current[1:]
		default:
			was, is, old, current = old[:1], current[:1], old[1:], current[1:]
		}
		timing := p.timingOf(key, slices.Concat(was, is)[0])
		if timing == eventtime.TimingEarly && is != nil && is[0].Value.Count == 0 { // A window is filled only when it closes.
			is = nil
		}
		if timing != "" {
			p.Retime(timing)
			p.Reconcile(key, was, is)
		}
	}
}

// timingOf takes the old row if there is one. It gives "" for a row that must wait.
func (p *panes) timingOf(key []byte, row reconcile.Row) eventtime.Timing {
	if !p.Grouped() {
		switch {
		case row.Window.End > p.commit.Watermark:
			return eventtime.TimingEarly
		case p.NumberOf(row.Window).From >= p.wasOpen:
			return eventtime.TimingOnTime
		}
		return eventtime.TimingCorrection
	}
	isFirst := row.Timing == "" || row.Timing == eventtime.TimingEarly
	switch timing, dead := p.dropped.timings[rowID{string(key), row.Window}], row.Window.End <= p.commit.DeadBefore; {
	case timing != "" && (timing != eventtime.TimingEarly || !dead):
		return timing
	case isFirst && dead:
		return eventtime.TimingOnTime
	case isFirst:
		return row.Timing
	}
	return eventtime.TimingCorrection
}
