package advice

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// FormatVersion is that of an Advice's JSON.
const FormatVersion = 1

// Advice is the answer, and what "tidemark advise --json" prints. Lengths of time are milliseconds.
type Advice struct {
	// Events counts those that were measured, and OutOfOrder those older than one that arrived before them.
	Events     int64  `json:"events"`
	OutOfOrder int64  `json:"out_of_order"`
	Target     Target `json:"target"`
	// AllowedLatenessMillis is the least value that meets the target on these events, or at most 1% more.
	AllowedLatenessMillis int64 `json:"allowed_lateness_ms"`
	// RecommendedMillis is a round value with a margin for events yet to come.
	RecommendedMillis int64 `json:"recommended_ms"`
	// Evidence says how far the recommendation can be trusted.
	Evidence Evidence `json:"evidence"`
	// Backtest is nil if the events can't be cut into earlier and later ones.
	Backtest *Backtest `json:"backtest"`
	// Curve runs from no wait to one that loses nothing.
	Curve []Point `json:"curve"`
	// Quick is there if the delays have a long tail.
	Quick *Quick `json:"quick,omitempty"`
	// QuickLeads says that it is the better answer, because the recommended wait is far longer than a window.
	QuickLeads bool `json:"quick_leads,omitempty"`
	// ProcessingTime is there if the windows and the arrival times are known.
	ProcessingTime *Loss `json:"processing_time,omitempty"`
	// Groups is worst first.
	Groups     []Group     `json:"groups,omitempty"`
	LateSent   *LateSent   `json:"late_sent,omitempty"`
	LateLoaded *LateLoaded `json:"late_loaded,omitempty"`
	Warnings   []string    `json:"warnings"`
}

// manyWindows is how many windows' lengths a wait may be, and still be the first thing to advise.
const manyWindows = 10

// Evidence says what stands behind a recommendation.
type Evidence string

// The kinds of evidence. With any but Steady, a warning says more.
const (
	// Steady means that the target was met on the later parts of the events.
	Steady Evidence = "steady"
	// Unsteady means that it was not, or that nothing could be tested.
	Unsteady Evidence = "unsteady"
	// TooFew means that the events are too few for the target.
	TooFew Evidence = "too_few"
	// NoEvidence means that the order of the events says nothing of their arrival.
	NoEvidence Evidence = "none"
)

// A Loss is how many events were late, and the share that were not.
type Loss struct {
	Late         int64   `json:"late"`
	Completeness float64 `json:"completeness"`
}

// A Point is the loss at one allowed lateness.
type Point struct {
	AllowedLatenessMillis int64 `json:"allowed_lateness_ms"`
	Loss
}

// A Backtest is how the recommendations from earlier parts of the events did on the later ones.
type Backtest struct {
	Events int64 `json:"events"`
	Loss
	Worst   Trial   `json:"worst_period"`
	Periods []Trial `json:"periods"`
}

// A Trial is one part of a backtest, with the value that the parts before it recommended.
type Trial struct {
	From   settings.Instant `json:"from"`
	To     settings.Instant `json:"to"`
	Events int64            `json:"events"`
	Point
}

// Quick is a short wait for a first result, and corrections that then keep what the recommendation keeps.
type Quick struct {
	AllowedLatenessMillis int64 `json:"allowed_lateness_ms"`
	CorrectionsMillis     int64 `json:"corrections_ms"`
	// FirstCompleteness is the share of events that the first results hold.
	FirstCompleteness float64 `json:"first_completeness"`
}

// A Group is the events with one value of a field.
type Group struct {
	// Group is nil for a missing or empty value.
	Group  *string `json:"group"`
	Events int64   `json:"events"`
	// AllowedLatenessMillis is the least value that meets the target on this group alone.
	AllowedLatenessMillis int64 `json:"allowed_lateness_ms"`
	// Late counts its events that the recommendation for all would lose.
	Late int64 `json:"late"`
}

// Name gives the value as tables show it.
func (g Group) Name() string {
	if g.Group == nil {
		return "null"
	}
	return *g.Group
}

// GroupOf sums up the needs of the events with one value.
func GroupOf(a *Advice, value string, needs *Histogram) Group {
	stairs := needs.Stairs()
	g := Group{Events: needs.Count, AllowedLatenessMillis: stairs.Wait(a.Target.MayLose(needs.Count)), Late: stairs.Late(a.RecommendedMillis)}
	if value != "" {
		g.Group = &value
	}
	return g
}

// WorstFirst sorts groups, and keeps at most so many.
func WorstFirst(groups []Group, most int) []Group {
	slices.SortFunc(groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(b.AllowedLatenessMillis, a.AllowedLatenessMillis), cmp.Compare(b.Events, a.Events), cmp.Compare(a.Name(), b.Name()))
	})
	return groups[:min(len(groups), most)]
}

// MarshalJSON adds the format's version, and writes no warnings as an empty list.
func (a Advice) MarshalJSON() ([]byte, error) {
	type fields Advice
	a.Warnings = append([]string{}, a.Warnings...)
	return json.Marshal(struct {
		Version int `json:"format_version"`
		fields
	}{FormatVersion, fields(a)})
}

// Advise answers the question that the stats were measured for.
func (s *Stats) Advise(q Question) Advice {
	all, history := s.Needs.Total(), s.Needs.history()
	stairs := all.Stairs()
	a := Advice{
		Events: all.Count, OutOfOrder: s.OutOfOrder, Target: q.Target,
		AllowedLatenessMillis: all.Quantile(q.Target), RecommendedMillis: history.recommend(q.Target),
		Backtest: history.backtest(all.Count, q.Target),
		LateSent: s.Delivery.lateSent(q.Target), LateLoaded: s.Delivery.lateLoaded(q.Target),
	}
	a.drawCurve(stairs)
	if a.weigh(s, q); a.Evidence != NoEvidence {
		a.Quick = a.quick(stairs)
		length := q.Rules.Windows.Size().Milliseconds()
		a.QuickLeads = a.Quick != nil && length > 0 && a.RecommendedMillis > manyWindows*length
	}
	if q.HasArrival && q.Rules.Windows.Kind() != "" {
		a.ProcessingTime = &Loss{s.LateByArrival, completeness(s.LateByArrival, a.Events)}
		if q.Rules.Windows.Kind() == eventtime.KindSession {
			a.Warn("The loss by processing time is an upper bound: it counts each event that arrived a whole gap after its time, though other events may have kept its session open.")
		}
	}
	return a
}

// drawCurve has the two answers, and the round waits that keep ever more nines.
func (a *Advice) drawCurve(stairs Stairs) {
	waits := []int64{0, a.AllowedLatenessMillis, a.RecommendedMillis}
	for _, share := range []Target{0.5, 0.9, 0.95, 0.99, 0.999, 0.9999, 1} {
		waits = append(waits, roundUp(stairs.Wait(share.MayLose(a.Events))))
	}
	slices.Sort(waits)
	for _, wait := range slices.Compact(waits) {
		a.Curve = append(a.Curve, pointAt(stairs, a.Events, wait))
	}
}

// longTail is how many times sooner a first result must come to be worth a second option.
const longTail = 8

func (a *Advice) quick(stairs Stairs) *Quick {
	for _, share := range []Target{0.95, 0.9, 0.8} {
		if wait := roundUp(stairs.Wait(share.MayLose(a.Events))); a.RecommendedMillis >= max(second, longTail*wait) {
			return &Quick{wait, min(roundUp(a.RecommendedMillis-wait), a.RecommendedMillis), completeness(stairs.Late(wait), a.Events)}
		}
	}
	return nil
}

func pointAt(stairs Stairs, events, wait int64) Point {
	late := stairs.Late(wait)
	return Point{wait, Loss{late, completeness(late, events)}}
}

func completeness(late, events int64) float64 {
	if events == 0 {
		return 1
	}
	return float64(events-late) / float64(events)
}
