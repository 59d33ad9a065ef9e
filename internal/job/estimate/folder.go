package estimate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// checkFolder says why a folder's results can't be estimated, if they can't.
func checkFolder(summary *folder.Summary) error {
	p, err := plan.Of(summary.Settings)
	switch {
	case err != nil:
		return err
	case !p.FixedWindows():
		return errors.New("this folder holds sessions, which can't be estimated")
	case !slices.ContainsFunc(p.Set.Columns, aggregate.Column.Additive):
		return errors.New("this folder has no count or sum, and other aggregates can't be estimated")
	case summary.Delays != nil || summary.Arrivals.Last.Known || arrivesByCursor(summary):
	case summary.Settings.Arrival == "" && summary.Kind == folder.KindWindow:
		return errors.New("this folder's run knew no arrival times; run it again with --overwrite and an --arrival field that says when each event arrived")
	case summary.Settings.Arrival == "" && summary.Kind == folder.KindIncremental && summary.Schedule.Cursor != "":
		return errors.New("this folder's runs knew no arrival times; give them a --cursor field that says when each event arrived")
	case summary.Settings.Arrival == "" && !summary.Settings.Estimate:
		return errors.New("this folder's job knows no arrival times; name the field that says when each event arrived, with arrival in a job file, --arrival for window, or --cursor for incremental")
	case folder.Events(summary.Tally) == 0:
		return errors.New("this folder has had no events, so there is nothing to estimate")
	case summary.Kind == folder.KindLive:
		return errors.New("this folder has no record of arrivals yet; its job starts one with the next events that it reads")
	case summary.Kind == folder.KindIncremental:
		return errors.New("this folder's events were stored without their arrival times; run the job with --full-refresh, or wait for new files")
	default:
		return errors.New("this folder has no record of delays, because an older Tidemark wrote it; run the job again with --overwrite, or run 'tidemark estimate' on its input")
	}
	return nil
}

func arrivesByCursor(s *folder.Summary) bool {
	return s.Kind == folder.KindIncremental && s.Schedule.Cursor != "" && s.Schedule.Cursor != s.Settings.Time && s.Cursor.Known
}

// CanEstimate reports whether OfFolder takes the folder.
func CanEstimate(summary *folder.Summary) bool { return checkFolder(summary) == nil }

// A Folder is an output folder to estimate.
type Folder struct {
	Dir     string
	Summary *folder.Summary
	// EachEvent visits the stored events from an event time on. It is nil unless the folder has those in place of a record.
	EachEvent func(ctx context.Context, dir string, summary *folder.Summary, from int64, visit func(key []byte, time, arrival int64, values []byte)) error
}

// AsOf gives the moment that the estimate of a folder answers for, which is just after its last arrival if the folder can tell that.
func (f Folder) AsOf(now time.Time) int64 {
	s := f.Summary
	switch {
	case s.Delays != nil:
		return s.Delays.AsOf.Millis
	case arrivesByCursor(s):
		return s.Cursor.Millis + 1
	case f.EachEvent != nil || !s.Arrivals.Last.Known:
		return s.Arrivals.Last.Millis + 1
	}
	compiled, _ := plan.Of(s.Settings) // The job has run with them.
	progress, _ := folder.ProgressOf(s)
	last := s.Arrivals.Last.Millis
	switch step := folder.ArrivalStep(compiled.Rules.Windows, last); {
	case s.Arrivals.FurthestInStep == 0: // All arrive at the start of a step, as dates do.
		return last + 1
	case step.End <= now.UnixMilli() && progress.Backlog <= 0 && progress.Hold != folder.Connecting:
		return step.End
	default:
		return step.Start
	}
}

// OfFolder estimates a folder's windows.
func OfFolder(ctx context.Context, f Folder, level float64) (*Report, error) {
	if err := checkFolder(f.Summary); err != nil {
		return nil, settings.Usage(err)
	}
	return ofFolder(ctx, f, level, len(f.Summary.Settings.Keys) > 0)
}

// SettledBefore gives the start of a folder's first window that has not settled, if that can be estimated.
func SettledBefore(ctx context.Context, f Folder) (before settings.Instant, err error) {
	if !CanEstimate(f.Summary) {
		return before, nil
	}
	r, err := ofFolder(ctx, f, nowcast.DefaultLevel, false)
	if err == nil && r.Refusal == "" {
		before = settings.At(r.SettledBefore)
	}
	return before, err
}

func ofFolder(ctx context.Context, f Folder, level float64, byKey bool) (*Report, error) {
	dir, summary, asOf := f.Dir, f.Summary, f.AsOf(time.Now())
	p, _ := plan.Of(summary.Settings) // It has been checked.
	read := func(depth, windows int) (*tally, error) {
		t := newTally(p.Set, p.Rules.Windows, asOf, depth)
		from := max(t.frame.Window(windows-1).Start, summary.ExpiredBefore.Or(eventtime.BeginningOfTime))
		if summary.HasPartialRows() { // The first windows lack their early events.
			from = max(from, p.Rules.Windows.At(p.Rules.Windows.Of(summary.Opening.PartialBefore.Millis-1).To).Start)
		}
		switch {
		case summary.Delays != nil:
			return t, t.loadDelays(ctx, dir, summary)
		case f.EachEvent != nil:
			return t, f.EachEvent(ctx, dir, summary, from, t.add)
		}
		return t, t.loadArrivals(ctx, dir, summary, from)
	}
	pooled, err := read(0, nowcast.MostWindows)
	if err != nil {
		return nil, err
	}
	history, columns := pooled.history()
	if summary.Delays != nil {
		history.Overdue = summary.Delays.Overdue
	}
	if depth := nowcast.Depth(history.Pooled); byKey {
		keyed, err := read(depth, depth)
		if err != nil {
			return nil, err
		}
		history.Keyed = keyed.figures()
	}
	r := &Report{Columns: columns}
	r.estimate(pooled.frame, history, level)
	r.estimateAdded(pooled.frame, history, pooled.wholeWindows())
	if summary.HasPartialRows() {
		r.Rows = slices.DeleteFunc(r.Rows, func(row nowcast.Row) bool { return row.Window.Start < summary.Opening.PartialBefore.Millis })
	}
	return r, nil
}

// estimateAdded replaces the figures of each aggregate that was added later, with those from the windows that have it.
func (r *Report) estimateAdded(frame *nowcast.Frame, all nowcast.History, wholeWindows []int) {
	for column, windows := range wholeWindows {
		if windows == nowcast.MostWindows || r.Refusal != "" {
			continue
		}
		isOlder := func(cell nowcast.Cell) bool { return cell.Back >= windows }
		own := nowcast.Estimate(frame, nowcast.History{
			Pooled: slices.DeleteFunc(slices.Clone(all.Pooled), isOlder), Keyed: slices.DeleteFunc(slices.Clone(all.Keyed), isOlder),
			Measures: all.Measures[column : column+1], Overdue: all.Overdue,
		}, r.Level)
		type place struct {
			key    string
			window eventtime.Window
		}
		values := map[place]nowcast.Value{}
		r.Backtests[column] = nowcast.Backtest{}
		if own.Refusal == "" {
			r.Backtests[column] = own.Backtests[0]
			for _, row := range own.Rows {
				values[place{row.Key, row.Window}] = row.Values[0]
			}
		}
		for _, row := range r.Rows {
			value, found := values[place{row.Key, row.Window}]
			value.Unknown = !found
			row.Values[column] = value
		}
	}
}
