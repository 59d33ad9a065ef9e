package keep

import (
	"context"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/job/estimate"
	"github.com/tidemark-stream/tidemark/internal/job/incremental"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/recompute"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// Estimate estimates a folder's windows.
func Estimate(ctx context.Context, dir string, summary *folder.Summary, level float64) (*estimate.Report, error) {
	return estimate.OfFolder(ctx, toEstimate(dir, summary), level)
}

func toEstimate(dir string, summary *folder.Summary) estimate.Folder {
	f := estimate.Folder{Dir: dir, Summary: summary}
	if summary.Kind == folder.KindIncremental {
		f.EachEvent = incremental.EachArrival
	} else if progress, _ := folder.ProgressOf(summary); progress.Store != nil { // Others report a fault in it.
		f.EachEvent = recompute.EachArrival
	}
	return f
}

// restFactor keeps the estimates of a table that follows a job to a twenty-fifth of one core.
const restFactor = 24

// While a job has more than farBehind to read, its estimates are of the past and slow its catching up. So they come only every so often.
const farBehind, everyWhileBehind = 100_000, time.Minute

// An Estimator gives the estimates of one folder as it grows. It is for one goroutine.
type Estimator struct {
	// Follows says that it will be asked again, so that the first estimates may wait too.
	Follows bool

	last *results.Estimates
	// of is the folder as it was estimated, asOf that estimate's moment, and restsUntil when the next may be made.
	of                 estimate.Folder
	asOf               int64
	madeAt, restsUntil time.Time
}

func isFarBehind(summary *folder.Summary) bool {
	progress, _ := folder.ProgressOf(summary) // Others report a fault in it.
	return progress.Backlog > farBehind
}

// IsDue reports whether Estimates would make new ones. It is false until that has been called.
func (e *Estimator) IsDue(summary *folder.Summary) bool {
	if e.last == nil || !summary.Settings.Estimate || time.Now().Before(e.restsUntil) {
		return false
	}
	if isFarBehind(summary) && time.Since(e.madeAt) < everyWhileBehind {
		return false
	}
	was := e.of.Summary
	changed := folder.Events(summary.Tally) != folder.Events(was.Tally) || summary.Replayed != was.Replayed || summary.Arrivals != was.Arrivals
	return changed || toEstimate(e.of.Dir, summary).AsOf(time.Now()) != e.asOf
}

// Estimates gives the same value as before, unless new ones are due or the folder means something else.
func (e *Estimator) Estimates(ctx context.Context, dir string, summary *folder.Summary) (*results.Estimates, error) {
	if was := e.of.Summary; e.last != nil && !e.IsDue(summary) && was.Lineage == summary.Lineage && was.Settings.AggregateHistory.Version == summary.Settings.AggregateHistory.Version {
		return e.last, nil
	}
	began, f, next := time.Now(), toEstimate(dir, summary), new(results.Estimates)
	waits := e.Follows && e.last == nil && isFarBehind(summary)
	if estimate.CanEstimate(summary) && !waits {
		r, err := estimate.OfFolder(ctx, f, nowcast.DefaultLevel)
		if err != nil {
			return nil, err
		}
		if r.Refusal == "" {
			next.FinalBefore = settings.At(r.Now)
			for _, row := range r.Rows {
				next.FinalBefore.Millis = min(next.FinalBefore.Millis, row.Window.Start) // A key that is new since has no estimate yet.
				next.Rows = append(next.Rows, results.EstimatedRow{Key: []byte(row.Key), Window: row.Window, Cells: r.Cells(row)})
			}
		}
	}
	e.last, e.of, e.asOf = next, f, f.AsOf(began)
	e.madeAt, e.restsUntil = began, time.Now().Add(restFactor*time.Since(began))
	if waits {
		e.asOf = eventtime.BeginningOfTime // So they are due even if nothing more comes.
	}
	return next, nil
}
