package backfill

import (
	"bytes"
	"context"
	"errors"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A fill crosses the ends of the range. The archive's events fill later windows of the folder, and where the archive goes
// on after the folder's last event, the folder's events fill windows of the range.

// A filling is what a backfill does about that.
type filling struct {
	// fills has the windows that must have a row. Those from limit on are left for later.
	fills folder.Fills
	limit int64
	// greatest is the folder's greatest event time after the backfill, unless a live job decides that.
	greatest settings.Instant

	// The rest is of the key in hand. It has shrunk if it has lost events, and then only those that are left justify a
	// row with none: one that starts no later than reach.
	key    []byte
	shrunk bool
	reach  int64
}

// planFill must come before anything is sorted.
func (m *merger) planFill(ctx context.Context) error {
	if !m.plan.Fills() {
		return nil
	}
	f, summary := &m.filling, m.job.Summary
	if err := m.findLimit(); err != nil {
		return err
	}
	f.fills = folder.Fills{}
	if err := errors.Join(f.fills.Read(ctx, m.job.Run.Dir, summary.Files), f.fills.Read(ctx, m.job.Archive, m.Archive.Files)); err != nil {
		return err
	}
	for _, file := range summary.Files {
		if file.HoldsFills() {
			m.dropped[file.Path] = true
		}
	}
	m.reach = eventtime.Window{Start: eventtime.BeginningOfTime, End: eventtime.EndOfTime}
	return nil
}

func (m *merger) findLimit() error {
	f, summary, windows := &m.filling, m.job.Summary, m.plan.Rules.Windows
	progress, err := folder.ProgressOf(summary)
	if err != nil {
		return err
	}
	if summary.Kind == folder.KindLive && !progress.Ended {
		dead, err := folder.Fillable(summary, m.plan)
		f.limit = dead.To
		return err
	}
	afterRange := windows.At(windows.Of(m.job.Range.Before.Millis).From)
	own, archived := summary.GreatestFilled(windows), min(m.Archive.GreatestFilled(windows), afterRange.Start-1)
	f.greatest = settings.At(max(own, archived))
	f.limit = windows.Of(f.greatest.Millis).To
	keepsFills := summary.Kind == folder.KindWindow && summary.FilledUntil.Known || summary.Windows == 0
	if f.limit > windows.Of(own).To && !keepsFills {
		return settings.Usage(errors.New("the archive goes on after the folder's last event, and the folder doesn't record how far its own events would fill; " +
			"give an earlier --before, or run the job on all the input with another --out"))
	}
	return nil
}

// takeFilled takes an empty window of the archive that is after the range.
func (m *merger) takeFilled(state folder.StoredState) {
	if state.Window.End > m.job.Range.Before.Millis && m.accumulatorOf(item{StoredState: state}).Count == 0 {
		n := m.plan.Rules.Windows.Of(state.Window.End).From - 1
		m.filling.fills.Add(string(state.Key), eventtime.Span{From: n, To: n + 1})
	}
}

func (m *merger) sortFilled(context.Context) error {
	if !m.plan.Fills() {
		return nil
	}
	due := m.filling.fills.Within(eventtime.Span{From: eventtime.BeginningOfTime, To: m.filling.limit})
	if err := core.CheckFilled([]int64{due.Count()}); err != nil {
		return err
	}
	due.Each(m.plan.Rules.Windows, func(key []byte, window eventtime.Window) {
		m.add(item{StoredState: folder.StoredState{Key: key, Window: window}, kind: filled})
	})
	return nil
}

// turnTo starts on a key, or with nil ends the last. One that has shrunk fills no later window than its events justify.
func (m *merger) turnTo(key []byte) {
	f := &m.filling
	if f.key != nil && key != nil && bytes.Equal(f.key, key) {
		return
	}
	if f.shrunk && f.fills != nil {
		justified := eventtime.Span{From: eventtime.BeginningOfTime, To: m.plan.Rules.Windows.Of(max(f.reach, eventtime.EarliestTime)).To}
		spans := f.fills[string(f.key)]
		delete(f.fills, string(f.key))
		for _, span := range spans {
			f.fills.Add(string(f.key), span.Within(justified))
		}
	}
	f.key, f.shrunk, f.reach = append([]byte{}, key...), false, eventtime.BeginningOfTime
}

// holdsEvents notes a window that has some. The last of a key's such windows has them before the next one starts.
func (m *merger) holdsEvents(window eventtime.Window) {
	latest := window.End - 1
	if windows := m.plan.Rules.Windows; windows.Kind() == eventtime.KindSliding {
		latest = min(latest, windows.At(windows.Of(window.Start).To).Start-1)
	}
	m.filling.reach = min(latest+m.plan.Rules.Fill.Milliseconds(), eventtime.LatestTime)
	if m.plan.Rules.Fill == eventtime.Unlimited {
		m.filling.reach = eventtime.LatestTime
	}
}

// justifies reports whether a window with no event keeps its row, or gets one.
func (m *merger) justifies(window eventtime.Window) bool {
	return m.plan.Fills() && m.timing != eventtime.TimingReplay && (!m.filling.shrunk || window.Start <= m.filling.reach)
}

// refill is for a window outside the range. It gives it an empty row or takes that away, and reports whether it did.
func (m *merger) refill(group []item, window eventtime.Window) bool {
	row := find(group, result, window)
	present := row != nil
	if present && m.eventsOf(*row, group) > 0 || find(group, waiting, window) != nil {
		m.holdsEvents(window)
	}
	switch {
	case present && m.eventsOf(*row, group) == 0 && !m.justifies(window):
		m.reconcile(group, nil)
	case !present && find(group, filled, window) != nil && m.justifies(window):
		m.reconcile(group, m.emptyRow(window))
	default:
		return false
	}
	return true
}

// writeFillsLeft writes those that the folder's time has yet to reach.
func (m *merger) writeFillsLeft(ctx context.Context) ([]folder.File, error) {
	m.turnTo(nil)
	return m.filling.fills.From(m.filling.limit).Write(ctx, m.job.Run, m.plan.Rules.Windows)
}
