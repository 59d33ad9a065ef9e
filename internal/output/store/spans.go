package store

import (
	"slices"
	"sort"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// mostSpans bounds the spans that a summary holds.
const mostSpans = 256

// Coarsen closes the narrowest gaps of a set until it has few spans. To compute a window again is never wrong.
func Coarsen(spans windowing.Spans) (coarse windowing.Spans) {
	if len(spans) <= mostSpans {
		return spans
	}
	gaps := make([]int64, len(spans)-1)
	for i := range gaps {
		gaps[i] = spans[i+1].From - spans[i].To
	}
	slices.Sort(gaps)
	widestClosed := gaps[len(gaps)-mostSpans]
	for _, span := range spans {
		if last := len(coarse) - 1; last >= 0 && span.From-coarse[last].To <= widestClosed {
			coarse[last].To = span.To
		} else {
			coarse = append(coarse, span)
		}
	}
	return coarse
}

// Union gives a new set.
func Union(sets ...windowing.Spans) (all windowing.Spans) {
	for _, span := range slices.Concat(sets...) {
		all.Add(span)
	}
	return all
}

// Within gives the part of a set that is in a span.
func Within(spans windowing.Spans, limits eventtime.Span) (inside windowing.Spans) {
	for _, span := range spans {
		inside.Add(span.Within(limits))
	}
	return inside
}

// Without gives the part of a set that isn't in another.
func Without(spans, others windowing.Spans) (left windowing.Spans) {
	for _, span := range spans {
		for _, other := range others[firstPast(others, span.From):] {
			if other.From >= span.To {
				break
			}
			left.Add(eventtime.Span{From: span.From, To: other.From})
			span.From = other.To
		}
		left.Add(span)
	}
	return left
}

// Overlaps reports whether a set has any of a span.
func Overlaps(spans windowing.Spans, span eventtime.Span) bool {
	at := firstPast(spans, span.From)
	return at < len(spans) && spans[at].From < span.To && !span.Empty()
}

func firstPast(spans windowing.Spans, n int64) int {
	return sort.Search(len(spans), func(i int) bool { return spans[i].To > n })
}

// SpanOf gives some times as a span of milliseconds.
func SpanOf(times eventtime.Window) eventtime.Span {
	return eventtime.Span{From: times.Start, To: times.End}
}

// TimesOf is the reverse of SpanOf.
func TimesOf(span eventtime.Span) eventtime.Window {
	return eventtime.Window{Start: span.From, End: span.To}
}
