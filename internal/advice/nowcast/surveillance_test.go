package nowcast

import (
	"cmp"
	"flag"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
)

// A surveillance is how cases of a disease occur and are reported. Its dates are in steps of a day or a week.
type surveillance struct {
	name string
	// step is the unit of the dates, and window that of the results, both in days.
	step, window int64
	// steps is the length of the data, of which the estimates are asked from step first on.
	steps, first int
	// cases gives the mean number of cases at each step.
	cases func(r *rand.Rand) func(step float64) float64
	// chance is that of a waiting case to be reported at each lag. The last holds for all longer lags.
	chance []float64
	// weekdays scales the chance by the day of the report.
	weekdays []float64
	// uneven is the spread of the log of that chance, and speedUp how much it grows over the whole data.
	uneven, speedUp float64
	// stalls is how often reporting nearly stops for a few steps, and mislaid the share of cases that wait for a dump.
	stalls, mislaid float64
	// withdrawn is the share of reported cases that are taken back later.
	withdrawn float64
}

func waves(mean, height, period float64) func(*rand.Rand) func(float64) float64 {
	return func(r *rand.Rand) func(float64) float64 {
		a, b := 7*r.Float64(), 7*r.Float64()
		return func(step float64) float64 {
			turn := 2 * math.Pi * step / period
			return mean * math.Exp(height*(math.Sin(turn+a)+0.6*math.Sin(turn/2.7+b)))
		}
	}
}

func outbreak(peak, at, width float64) func(*rand.Rand) func(float64) float64 {
	return func(*rand.Rand) func(float64) float64 {
		return func(step float64) float64 {
			x := (step - at) / width
			return 0.3 + peak*math.Exp(1-x-math.Exp(-x))
		}
	}
}

var (
	officeDays = []float64{1.1, 1.3, 1.2, 1.1, 1, 0.45, 0.15}
	fourDays   = []float64{0, 1.8, 1.5, 1.4, 1.3, 0, 0}
)

var surveillances = []surveillance{
	{name: "daily, in waves", step: 1, window: 1, steps: 160, first: 45, cases: waves(300, 1, 120),
		chance: []float64{0.15, 0.25, 0.2}, weekdays: officeDays, uneven: 0.25},
	{name: "daily, with a long tail and withdrawals", step: 1, window: 1, steps: 180, first: 70, cases: waves(600, 0.8, 150),
		chance: []float64{0.25, 0.22, 0.14, 0.1, 0.1, 0.1, 0.1, 0.1, 0.07}, weekdays: officeDays, uneven: 0.12, withdrawn: 0.02},
	{name: "daily, with backlogs", step: 1, window: 1, steps: 160, first: 45, cases: waves(100, 1, 120),
		chance: []float64{0.1, 0.3, 0.3, 0.25}, weekdays: officeDays, uneven: 0.25, stalls: 0.025, mislaid: 0.04},
	{name: "daily, reported on four days a week", step: 1, window: 1, steps: 160, first: 50, cases: waves(40, 0.9, 170),
		chance: []float64{0, 0.05, 0.1, 0.13}, weekdays: fourDays, uneven: 0.3, stalls: 0.01},
	{name: "daily, one outbreak", step: 1, window: 1, steps: 75, first: 24, cases: outbreak(60, 28, 12),
		chance: []float64{0.03, 0.15, 0.25}, weekdays: officeDays, uneven: 0.25, speedUp: 0.7},
	{name: "weekly, over years", step: 7, window: 7, steps: 300, first: 60, cases: waves(35, 1, 52),
		chance: []float64{0.04, 0.45, 0.65, 0.6, 0.5}, uneven: 0.4, stalls: 0.02, mislaid: 0.01},
	{name: "weekly, one year", step: 7, window: 7, steps: 52, first: 14, cases: waves(400, 1, 30),
		chance: []float64{0.3, 0.5, 0.4, 0.3}, uneven: 0.25, stalls: 0.02, mislaid: 0.03},
	{name: "weekly, few cases", step: 7, window: 7, steps: 150, first: 30, cases: waves(6, 0.7, 52),
		chance: []float64{0.1, 0.4, 0.4}, uneven: 0.2},
	{name: "weeks of daily reports", step: 1, window: 7, steps: 280, first: 84, cases: waves(100, 1, 150),
		chance: []float64{0.05, 0.12, 0.14, 0.12}, weekdays: officeDays, uneven: 0.25, stalls: 0.01, mislaid: 0.02},
}

// binomial counts the successes of n tries.
func binomial(r *rand.Rand, n, chance float64) (successes float64) {
	if mean := n * chance; mean*(1-chance) > 9 {
		return min(n, max(0, math.Round(mean+math.Sqrt(mean*(1-chance))*r.NormFloat64())))
	}
	for at := 0.0; chance > 0; successes++ {
		if at += math.Floor(r.ExpFloat64()/-math.Log1p(-chance)) + 1; at > n {
			break
		}
	}
	return successes
}

// longestLag is the number of steps after which a case is never reported.
const longestLag = 60

// reports gives an event for each date of onset and date of report, whose amount is the number of cases.
func (s surveillance) reports(r *rand.Rand) (events []event) {
	effort, dump := make([]float64, s.steps+longestLag), make([]bool, s.steps+longestLag)
	drift, stalled := 0.0, 0
	for i := range effort {
		drift = 0.95*drift + 0.25*s.uneven*r.NormFloat64()
		effort[i], dump[i] = math.Exp(drift+s.uneven*r.NormFloat64()+s.speedUp*(float64(i)/float64(s.steps)-0.5)), r.IntN(20) == 0
		if s.weekdays != nil {
			effort[i] *= s.weekdays[i%7]
		}
		if stalled == 0 && r.Float64() < s.stalls {
			stalled = 2 + r.IntN(3)
		}
		if stalled > 0 {
			stalled--
			if effort[i] *= 0.1; stalled == 0 {
				effort[i] *= 25
			}
		}
	}
	cases, unit := s.cases(r), s.step*day
	for onset := range s.steps {
		mean := cases(float64(onset)) * math.Exp(0.15*r.NormFloat64())
		if s.weekdays != nil {
			mean *= 0.7 + 0.3*officeDays[onset%7]
		}
		waiting, pace, reported := binomial(r, 1e6, mean/1e6), math.Exp(0.5*s.uneven*r.NormFloat64()), 0.0
		mislaid := binomial(r, waiting, s.mislaid)
		waiting -= mislaid
		for lag := range longestLag {
			n := binomial(r, waiting, 1-math.Pow(1-s.chance[min(lag, len(s.chance)-1)], pace*effort[onset+lag]))
			if waiting -= n; dump[onset+lag] && lag > 1 {
				n, mislaid = n+mislaid, 0
			}
			if n -= binomial(r, reported, s.withdrawn*0.1*math.Pow(0.9, float64(lag))); n != 0 {
				events, reported = append(events, event{"", int64(onset) * unit, int64(onset+lag) * unit, n}), reported+n
			}
		}
	}
	return events
}

// chainLadder is the textbook method, with volume-weighted factors from all windows. It gives the latest windows'
// estimates, newest first, and shares no code with the package.
func chainLadder(events []event, window, now int64, latest int) []float64 {
	newest := (now - 1) / window
	totals := make([][]float64, newest+1) // by window, and by its age in whole windows back from now
	for w := range totals {
		totals[w] = make([]float64, int(newest)-w+1)
	}
	for _, e := range events {
		if w := e.time / window; e.arrival < now {
			totals[w][max(0, newest-w-(now-1-e.arrival)/window)] += e.amount
		}
	}
	before, after := make([]float64, newest+1), make([]float64, newest+1)
	for _, row := range totals {
		for age := 1; age < len(row); age++ {
			row[age] += row[age-1]
			before[age-1], after[age-1] = before[age-1]+row[age-1], after[age-1]+row[age]
		}
	}
	estimates, factor := make([]float64, newest+1), 1.0
	for age := newest; age >= 0; age-- {
		if before[age] > 0 {
			factor *= cmp.Or(after[age], 1) / before[age]
		}
		estimates[age] = factor * totals[newest-age][age]
	}
	return estimates[:latest]
}

var histories = flag.Int("histories", 4, "how many histories of each kind of surveillance to simulate")

// With -v -histories 20 this prints the figures behind docs/estimate.md.
func TestSurveillanceIsEstimatedNoWorseThanByThePlainChainLadder(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped: its shares mean something only over many simulations")
	}
	const dates = 8
	for k, s := range surveillances {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			var held, judged, leftOut, raw, ours, plainError float64
			window, latest := s.window*day, map[int64]int{1: 7, 7: 4}[s.window]
			for seed := range *histories {
				r := rand.New(rand.NewPCG(uint64(k), uint64(1000+seed)))
				events, truth := s.reports(r), map[int64]float64{}
				for _, e := range events {
					truth[e.time/window*window] += e.amount
				}
				for i := range dates {
					span := s.steps - s.first
					now := int64(s.first+(i*span+r.IntN(span))/dates) * s.step * day
					result := estimateIn(NewFrame(eventtime.Tumbling(time.Duration(window)*time.Millisecond), now), events, 1)
					for back, plainly := range chainLadder(events, window, now, min(latest, len(result.Rows))) {
						row := result.Rows[len(result.Rows)-1-back]
						v, final := row.Values[0], truth[row.Window.Start]
						if result.Refusal != "" { // The user is left with the raw value.
							v.Expected, v.Low, v.High = v.SoFar, v.SoFar, v.SoFar
						}
						raw, ours, plainError = raw+math.Abs(final-v.SoFar), ours+math.Abs(final-v.Expected), plainError+math.Abs(final-plainly)
						if v.NoInterval {
							leftOut++
						} else if judged++; v.Low <= final && final <= v.High {
							held++
						}
					}
				}
			}
			t.Logf("| %s | %.1f%% | %.2f | %.2f | %.0f%% left out", s.name, 100*held/judged, ours/raw, plainError/raw, 100*leftOut/(judged+leftOut))
			if !(held >= 0.75*judged && leftOut <= judged/20 && ours <= plainError) {
				t.Error("want nearly all intervals to be given, three in four of them to hold, and no more error than the plain chain ladder")
			}
		})
	}
}
