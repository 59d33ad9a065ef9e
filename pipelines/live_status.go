package pipelines

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/job/live"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/follow"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A LiveStatus is how a live job stands, as of its last commit.
type LiveStatus struct {
	Summary *Summary
	// Rate is messages a second, over the last few seconds.
	Rate float64
	// Watermark is zero until there is one, and Lag is how far it is behind the clock.
	Watermark time.Time
	Lag       time.Duration
	// Open counts the windows of time that are open and hold events, or the open sessions.
	Open int64
	// Stalled is for how long events have been read while the watermark stood still.
	Stalled time.Duration
	// Keys and IDs count those that the job holds in memory.
	Keys, IDs int64
	// Note says what holds the watermark back, and what to do about it. It is empty if nothing does.
	Note string
	// Backlog is how much is there to read: records of a topic, or bytes of followed files. It is negative for Pub/Sub.
	Backlog int64
	// Unavailable says that the source, a topic or the folder can't be reached, and is being retried.
	Unavailable bool
	// Committed is the time of the last commit.
	Committed time.Time
	// Finished says that the input has ended, and every window has closed.
	Finished bool
	// LatestBy is the most that any event was late by, in milliseconds.
	LatestBy int64

	notes *folder.Notes // a pointer, so that statuses can be compared with ==
}

// Rejections gives the first rejected record for each reason.
func (s LiveStatus) Rejections() []RejectedExample {
	if s.notes == nil {
		return nil
	}
	return s.notes.Examples
}

// String gives the status line.
func (s LiveStatus) String() string {
	watermark := "no watermark yet"
	if !s.Watermark.IsZero() {
		lag := timetext.FormatDuration(s.Lag.Abs().Truncate(time.Second)) + " behind"
		if s.Lag < 0 {
			lag = strings.Replace(lag, "behind", "ahead", 1)
		}
		watermark = fmt.Sprintf("watermark %s (%s)", timetext.FormatTime(s.Watermark.UnixMilli()), lag)
	}
	parts := []string{
		textfmt.Number(s.Summary.Read) + " read", textfmt.Number(int64(s.Rate+0.5)) + "/s", watermark,
		textfmt.Count(s.Open, "open window"), textfmt.Share(s.Summary.Late, folder.Wanted(s.Summary.Tally)) + " late",
	}
	if s.Backlog > 0 && len(s.Summary.Inputs) > 0 && !strings.HasPrefix(s.Summary.Inputs[0], follow.Scheme) {
		parts = slices.Insert(parts, 1, textfmt.Number(s.Backlog)+" to go")
	}
	if s.Summary.Rejected > 0 {
		parts = append(parts, fmt.Sprintf("%s rejected, mostly %s", textfmt.Share(s.Summary.Rejected, folder.Wanted(s.Summary.Tally)), s.Summary.RejectedBy.Commonest()))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Summary.Joins)) {
		if j := s.Summary.Joins[name]; j.Matched+j.Unmatched > 0 {
			parts = append(parts, name+" "+textfmt.Share(j.Matched, j.Matched+j.Unmatched)+" matched")
		}
	}
	if s.Note != "" {
		return strings.Join(parts, ", ") + "; " + s.Note
	}
	return strings.Join(parts, ", ")
}

// rateTime is what the rate is measured over, and how long nothing is read before the status says so.
const rateTime = 3 * time.Second

// A watcher follows a job through its folder, which works wherever the workers are.
type watcher struct {
	dir     string
	samples []readSample
	last    LiveStatus
}

// current is the status with any outage that this process is waiting out, which may be one of the folder itself.
func (w *watcher) current(ctx context.Context) (LiveStatus, error) {
	attempt, cancel := context.WithTimeout(outage.WithPatience(ctx, time.Second), 10*time.Second)
	defer cancel()
	status, err := w.status(attempt)
	cause := outage.Current()
	switch {
	case err == nil:
		w.last = status
	case outage.Is(err) || attempt.Err() != nil:
		status, cause = w.last, cmp.Or(cause, err)
		status.Summary, status.Rate = cmp.Or(status.Summary, &Summary{Verdicts: new(folder.Verdicts)}), 0
	default:
		return status, err
	}
	if cause != nil {
		status.Unavailable, status.Note = true, "connecting to "+cause.Error()
	}
	return status, nil
}

type readSample struct {
	at   time.Time
	read int64
}

func (w *watcher) status(ctx context.Context) (LiveStatus, error) {
	summary, err := folder.Load(ctx, w.dir)
	if err != nil {
		return LiveStatus{}, err
	}
	progress, err := folder.ProgressOf(summary)
	status, now := LiveStatus{
		Summary: summary, Open: progress.Open, Stalled: progress.Stalled(), Keys: progress.Keys, IDs: progress.IDs, Backlog: progress.Backlog, Unavailable: progress.Hold == stream.Connecting, Finished: progress.Ended,
		LatestBy: progress.Notes.LatestBy, notes: &progress.Notes,
	}, time.Now()
	if progress.CommittedAt.Known {
		status.Committed = time.UnixMilli(progress.CommittedAt.Millis).UTC()
	}
	if progress.Watermark.Known {
		status.Watermark = time.UnixMilli(progress.Watermark.Millis).UTC()
		status.Lag = now.Sub(status.Watermark)
	}
	for w.samples = append(w.samples, readSample{now, summary.Read}); len(w.samples) > 1 && now.Sub(w.samples[1].at) >= rateTime; {
		w.samples = w.samples[1:]
	}
	first := w.samples[0]
	if now.After(first.at) {
		status.Rate = float64(summary.Read-first.read) / now.Sub(first.at).Seconds()
	}
	status.Note = live.Note(summary, progress, summary.Read == first.read && now.Sub(first.at) >= rateTime)
	return status, err
}
