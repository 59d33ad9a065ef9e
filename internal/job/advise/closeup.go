package advise

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

const (
	// A close-up spans at least so many waits and about so many events, and draws at most so many of each kind.
	waitsInCloseUp, eventsInCloseUp = 8, 600
	mostTimelyDots, mostLateDots    = 3000, 600
	// fewestAffected keeps ordinary stragglers after a pause from being blamed on it.
	fewestAffected = 3
)

// A CloseUp is a sample of the events that came in from From to To, where most were late.
type CloseUp struct {
	From, To     int64
	Timely, Late []Dot
	// Events counts all of that time.
	Events int64
}

// A Dot is an event, its need, and its position in the arrival order.
type Dot struct {
	advice.Event
	Need, Position int64
}

// frame chooses the time around the longest need of the period that loses most.
func frame(needs *advice.Series, wait int64) CloseUp {
	if len(needs.Periods) == 0 {
		return CloseUp{}
	}
	worst := slices.MaxFunc(needs.Periods, func(a, b advice.Period) int {
		return cmp.Or(cmp.Compare(a.Stairs().Late(wait), b.Stairs().Late(wait)), cmp.Compare(a.Max, b.Max))
	})
	span := max(waitsInCloseUp*wait, needs.Width*eventsInCloseUp/worst.Count, 1)
	return CloseUp{From: worst.PeakAt - span*2/3, To: worst.PeakAt + span/3 + 1}
}

// thin keeps the dots that a scramble of their positions puts first, so the sample doesn't depend on the tasks.
func thin(dots []Dot, most int) []Dot {
	scramble := func(d Dot) uint64 { return uint64(d.Position) * 0x9e3779b97f4a7c15 }
	slices.SortFunc(dots, func(a, b Dot) int { return cmp.Compare(scramble(a), scramble(b)) })
	return dots[:min(len(dots), most)]
}

func (c *CloseUp) add(dot Dot, late bool) {
	dots, most := &c.Timely, mostTimelyDots
	if c.Events++; late {
		dots, most = &c.Late, mostLateDots
	}
	if *dots = append(*dots, dot); len(*dots) > 4*most {
		*dots = thin(*dots, most)
	}
}

func (c *CloseUp) merge(other CloseUp) {
	c.Timely, c.Late = thin(append(c.Timely, other.Timely...), mostTimelyDots), thin(append(c.Late, other.Late...), mostLateDots)
	c.Events += other.Events
}

// suspect gives the one timestamp that may have shaped the advice: the first, if
// the watermark then stood still for most events, or else a jump of about the advice's size.
func suspect(a *advice.Advice, needs *advice.Series, trace scan.Trace) scan.Move {
	switch {
	case a.Evidence == advice.NoEvidence || a.OutOfOrder == 0:
		return scan.Move{}
	case 2*needs.Periods[0].Count > a.Events && 2*a.OutOfOrder > a.Events && needs.Periods[0].Max > trace.Jump.By:
		return trace.First
	case 2*trace.Jump.By >= a.AllowedLatenessMillis:
		return trace.Jump
	}
	return scan.Move{}
}

type inspectTask struct {
	Group    rangeGroup
	Question advice.Question
	Wait     int64
	Suspect  scan.Move
	CloseUp  CloseUp
}

type inspectResult struct {
	Affected int64
	CloseUp  CloseUp
}

func (p *Plan) inspectTasks() (tasks []inspectTask) {
	if !p.Draw && !p.Suspect.Known {
		return nil
	}
	for _, rangeGroup := range p.taskRanges() {
		tasks = append(tasks, inspectTask{rangeGroup, p.Question, p.Report.Advice.RecommendedMillis, p.Suspect, p.Charts.CloseUp})
	}
	return tasks
}

func (t inspectTask) run(ctx context.Context) (result inspectResult, err error) {
	judge, position := windowing.NewJudge(t.Question.Rules), t.Group.Before
	for _, arrivals := range t.Group.Ranges {
		_, err := arrivals.Each(ctx, func(row *scan.Row, latest int64) {
			if position++; row.Duplicate {
				return
			}
			e := eventOf(row, latest)
			need := judge.Need(e.Time, latest)
			if t.Suspect.Known && latest == t.Suspect.To && 2*need > t.Suspect.By {
				result.Affected++
			}
			if at := t.Question.Clock(e); t.CloseUp.From <= at && at < t.CloseUp.To {
				result.CloseUp.add(Dot{e, need, position}, need > t.Wait)
			}
		})
		if err != nil {
			return result, err
		}
	}
	return result, nil
}

func (p *Plan) joinInspected(_ context.Context, results []inspectResult) error {
	affected, a := int64(0), &p.Report.Advice
	for _, result := range results {
		affected += result.Affected
		p.Charts.CloseUp.merge(result.CloseUp)
	}
	if affected < max(fewestAffected, a.Target.MayLose(a.Events)/10) {
		return nil
	}
	moved, remedy := "made the watermark jump by "+advice.FormatWait(p.Suspect.By), ""
	if p.Suspect.By == 0 {
		moved = "came first and made the watermark jump ahead"
	}
	if !p.Question.HasArrival {
		remedy = " If that clock is wrong, so is the advice: --arrival FIELD keeps it from moving the watermark, and --now TIME with --max-future rejects it."
	}
	a.Warn("One timestamp, %s at %v, %s, and left %s behind.%s",
		timetext.FormatTime(p.Suspect.To), p.Scan.Source(p.Suspect.Place), moved, textfmt.Count(affected, "event"), remedy)
	return nil
}
