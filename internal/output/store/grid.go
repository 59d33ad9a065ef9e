package store

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Grid numbers what is marked as stale: windows, or with sessions the milliseconds of event time.
type Grid struct{ *plan.Plan }

// Everything holds every number.
var Everything = SpanOf(AllTime)

func clamp(t int64) int64 { return min(max(t, eventtime.EarliestTime), eventtime.LatestTime) }

// Of gives those whose rows depend on the events of some times.
func (g Grid) Of(times eventtime.Window) eventtime.Span {
	if g.Sessions() {
		return SpanOf(times)
	}
	last := times.End - 1 + g.Rules.Fill.Milliseconds()
	if g.Rules.Fill == eventtime.Unlimited {
		last = eventtime.LatestTime
	}
	return eventtime.Span{From: g.FirstEndingAfter(times.Start), To: g.Rules.Windows.Of(clamp(last)).To}
}

// OfLate gives those of an event that was late by a watermark, and the ones before that which it fills.
func (g Grid) OfLate(t, watermark int64) eventtime.Span {
	span := g.Of(eventtime.Window{Start: t, End: t + 1})
	if g.Fills() {
		span.To = min(span.To, max(g.Rules.Windows.Of(t).To, g.FirstEndingAfter(watermark)))
	}
	return span
}

// OfAll is Of for a set of times.
func (g Grid) OfAll(times windowing.Spans) (spans windowing.Spans) {
	for _, span := range times {
		spans.Add(g.Of(TimesOf(span)))
	}
	return spans
}

// FirstEndingAfter gives the number of the first window that ends after a time.
func (g Grid) FirstEndingAfter(t int64) int64 { return g.Rules.Windows.Of(clamp(t)).From }

// NumberOf takes a window for the last of those that hold its start.
func (g Grid) NumberOf(window eventtime.Window) eventtime.Span {
	to := g.Rules.Windows.Of(window.Start).To
	return eventtime.Span{From: to - 1, To: to}
}

// TimesIn gives the times in some windows.
func (g Grid) TimesIn(spans windowing.Spans) (times windowing.Spans) {
	if g.Sessions() {
		return spans
	}
	for _, span := range spans {
		times.Add(SpanOf(g.Rules.Windows.Bounds(span)))
	}
	return times
}

// Dead gives those that no pane of the job will change any more, expired ones too.
func (g Grid) Dead(progress folder.Progress) eventtime.Span {
	dead := progress.DeadBefore.Or(eventtime.EarliestTime)
	switch {
	case progress.Ended:
		return Everything
	case g.Sessions(): // The session that an event would open must be dead.
		return eventtime.Span{From: Everything.From, To: dead - g.Rules.Windows.Size().Milliseconds() + 1}
	}
	return eventtime.Span{From: Everything.From, To: g.FirstEndingAfter(dead)}
}

// Healable gives those that a replay may compute again.
func (g Grid) Healable(summary *folder.Summary, progress folder.Progress) eventtime.Span {
	healable := g.Dead(progress)
	if g.Fills() && progress.Ended {
		healable.To = g.Rules.Windows.Of(summary.GreatestFilled(g.Rules.Windows)).To
	}
	healable.From = summary.ExpiredBefore.Or(eventtime.EarliestTime)
	if !g.Sessions() {
		healable.From = g.Rules.Windows.Of(healable.From - 1).To
	}
	return healable
}

// NeededFrom gives the earliest time of an event in a window that is alive.
func (g Grid) NeededFrom(deadBefore int64) int64 {
	if g.Sessions() {
		return deadBefore
	}
	return g.Rules.Windows.At(g.FirstEndingAfter(deadBefore)).Start
}

// KeptFrom gives the time before which retention may drop stored events. Those of windows that are alive stay.
func (g Grid) KeptFrom(expiredBefore settings.Instant, progress folder.Progress) settings.Instant {
	if !expiredBefore.Known || !progress.DeadBefore.Known {
		return settings.Instant{}
	}
	return settings.At(min(expiredBefore.Millis, g.NeededFrom(progress.DeadBefore.Millis)))
}
