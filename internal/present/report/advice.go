package report

import (
	"cmp"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/job/advise"
)

const groupsDrawn = 12

type advicePage struct {
	Subject
	Advice *advice.Advice
	// Measured says that there is something to draw, and Thinned that the close-up is a sample.
	Measured, Thinned bool
	Groups            int64
	Worst             []advice.Group
	// LongestNeed is the worst group's, and at least 1, for the bars.
	LongestNeed                  int64
	DeliveryWords, DeliveryFlags []string
	Figures                      adviceFigures
}

// adviceFigures is AdviceFigures in page/advice.js.
type adviceFigures struct {
	Events      int64          `json:"events"`
	Target      advice.Target  `json:"target"`
	Recommended int64          `json:"recommended"`
	Stairs      [][2]int64     `json:"stairs"`
	PeriodWidth int64          `json:"periodWidth"`
	Periods     []periodFigure `json:"periods"`
	HasArrival  bool           `json:"hasArrival"`
	// OneWatermark is false if each file or group has its own.
	OneWatermark bool       `json:"oneWatermark"`
	Dots         [][4]int64 `json:"dots"`
}

type periodFigure struct {
	Start   int64 `json:"start"`
	Most    int64 `json:"most"`
	Target  int64 `json:"target"`
	Longest int64 `json:"longest"`
}

// OfAdvice draws the report of a job that was asked to Draw.
func OfAdvice(result *advise.Report, subject Subject) ([]byte, error) {
	charts, err := advise.ChartsOf(result)
	if err != nil {
		return nil, err
	}
	a := &result.Advice
	page := advicePage{Subject: subject, Advice: a, Groups: result.Groups, Measured: a.Evidence != advice.NoEvidence, Worst: a.Groups[:min(len(a.Groups), groupsDrawn)], LongestNeed: 1}
	if len(page.Worst) > 0 {
		page.LongestNeed = max(1, page.Worst[0].AllowedLatenessMillis)
	}
	page.DeliveryWords, page.DeliveryFlags = a.DeliveryWords()
	f := adviceFigures{
		Events: a.Events, Target: a.Target, Recommended: a.RecommendedMillis, PeriodWidth: charts.Needs.Width,
		HasArrival: subject.Settings.Arrival != "", OneWatermark: subject.Settings.WatermarkPer == "", Dots: [][4]int64{},
	}
	for _, stair := range charts.Needs.Total().Stairs().Fine(a.RecommendedMillis) {
		f.Stairs = append(f.Stairs, [2]int64{stair.Wait, stair.Late})
	}
	for _, p := range charts.Needs.Periods {
		f.Periods = append(f.Periods, periodFigure{p.Start, p.Quantile(0.9), p.Quantile(a.Target), p.Max})
	}
	dots := slices.Concat(charts.CloseUp.Timely, charts.CloseUp.Late)
	slices.SortFunc(dots, func(a, b advise.Dot) int { return cmp.Compare(a.Position, b.Position) })
	for _, dot := range dots {
		if dot.Latest == eventtime.BeginningOfTime {
			dot.Latest = dot.Time
		}
		if !f.HasArrival {
			dot.Arrival = dot.Position
		}
		f.Dots = append(f.Dots, [4]int64{dot.Arrival, dot.Time, dot.Latest, dot.Need})
	}
	page.Figures, page.Thinned = f, int64(len(dots)) < charts.CloseUp.Events
	return render("advice.html", page)
}
