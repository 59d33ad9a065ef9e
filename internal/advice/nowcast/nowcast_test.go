package nowcast

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
)

const day = int64(24 * time.Hour / time.Millisecond)

var days = eventtime.Tumbling(24 * time.Hour)

type event struct {
	key           string
	time, arrival int64
	amount        float64
}

func estimateOf(events []event, now int64, measure int) Result {
	return estimateIn(NewFrame(days, now), events, measure)
}

func estimateIn(frame *Frame, events []event, measure int) Result {
	cells := func(keyed bool) (all []Cell) {
		var key string
		numbers := map[int]int{}
		for _, e := range events { // They come key by key.
			if keyed && e.key != key {
				key, numbers = e.key, map[int]int{}
			}
			frame.Place(e.time, e.arrival, MostWindows, func(back, column int) {
				n, found := numbers[back*MostWindows+column]
				if !found {
					n, all = len(all), append(all, Cell{key, back, column, make([]float64, 2)})
					numbers[back*MostWindows+column] = n
				}
				all[n].Values[0]++
				all[n].Values[1] += e.amount
			})
		}
		return all
	}
	return Estimate(frame, History{Pooled: cells(false), Keyed: cells(true), Measures: []int{measure}}, DefaultLevel)
}

// The Reinsurance Association of America's triangle, as in Mack's paper of 1994. A day stands for a year.
func TestThePublishedTriangleGivesThePublishedReserve(t *testing.T) {
	var events []event
	for year, totals := range [][]float64{
		{5012, 8269, 10907, 11805, 13539, 16181, 18009, 18608, 18662, 18834},
		{106, 4285, 5396, 10666, 13782, 15599, 15496, 16169, 16704},
		{3410, 8992, 13873, 16141, 18735, 22214, 22863, 23466},
		{5655, 11555, 15766, 21266, 23425, 26083, 27067},
		{1092, 9565, 15836, 22169, 25955, 26180},
		{1513, 6445, 11702, 12935, 15852},
		{557, 4020, 10946, 12314},
		{1351, 6947, 13112},
		{3133, 5395},
		{2063},
	} {
		before := 0.0
		for lag, total := range totals {
			events, before = append(events, event{"", int64(year) * day, int64(year+lag) * day, total - before}), total
		}
	}
	reserve := 0.0
	for _, row := range estimateOf(events, 10*day, 1).Rows {
		reserve += row.Values[0].Expected - row.Values[0].SoFar
	}
	if math.Round(reserve) != 52135 {
		t.Errorf("the reserve is %.1f, want 52135", reserve)
	}
}

// A stream gives a key's mean number of events on a day, and a delay in days for an event at a time in days.
type stream struct {
	name   string
	volume map[string]func(day float64) float64
	delay  func(r *rand.Rand, key string, at float64) float64
	// judged is the key that is scored, and measure 1 scores the sum.
	judged  string
	measure int
}

const simulatedDays = 100

func constant(n float64) func(float64) float64 { return func(float64) float64 { return n } }

func one(volume func(float64) float64) map[string]func(float64) float64 {
	return map[string]func(float64) float64{"": volume}
}

func steady(r *rand.Rand, _ string, _ float64) float64 { return 2 * r.ExpFloat64() }

var streams = []stream{
	{name: "steady delays", volume: one(constant(200)), delay: steady},
	{name: "heavy tails", volume: one(constant(200)), delay: func(r *rand.Rand, _ string, _ float64) float64 { return math.Exp(r.ExpFloat64()/1.5) - 1 }},
	{name: "a weekend effect", volume: one(constant(200)), delay: func(r *rand.Rand, _ string, at float64) float64 {
		arrival := at + 1.5*r.ExpFloat64()
		if weekday := math.Mod(arrival, 7); weekday >= 5 && r.Float64() < 0.9 {
			arrival += 7 - weekday + r.Float64()
		}
		return arrival - at
	}},
	{name: "a drift", volume: one(constant(200)), delay: func(r *rand.Rand, _ string, at float64) float64 { return (1 + 2*at/simulatedDays) * r.ExpFloat64() }},
	{name: "a growing volume", volume: one(func(day float64) float64 { return 40 * math.Exp(day/30) }), delay: steady},
	{name: "a sparse key", volume: map[string]func(float64) float64{"big": constant(200), "small": constant(12)}, delay: steady, judged: "small"},
	{name: "a slow key", volume: map[string]func(float64) float64{"fast": constant(200), "slow": constant(100)}, judged: "slow",
		delay: func(r *rand.Rand, key string, _ float64) float64 {
			if key == "slow" {
				return 3 * r.ExpFloat64()
			}
			return r.ExpFloat64() / 2
		}},
	{name: "sums with corrections", volume: one(constant(200)), delay: steady, measure: 1},
}

func (s stream) simulate(r *rand.Rand) (events []event) {
	for _, key := range slices.Sorted(maps.Keys(s.volume)) {
		for at := 0.0; at < simulatedDays; at += r.ExpFloat64() / s.volume[key](at) {
			arrival := at + min(s.delay(r, key, at), 1e4)
			events = append(events, event{key, int64(at * float64(day)), int64(arrival * float64(day)), 30*r.ExpFloat64() - 5})
		}
	}
	return events
}

// With -v this prints the figures behind docs/estimate.md.
func TestSimulationsWithKnownTruth(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped: its shares mean something only over many simulations")
	}
	const seeds = 100
	for k, s := range streams {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			var held, judged, raw, estimated, warned float64
			for seed := range seeds {
				r := rand.New(rand.NewPCG(uint64(k), uint64(seed)))
				events, truth := s.simulate(r), map[int64]float64{}
				for _, e := range events {
					if e.key == s.judged {
						truth[e.time/day*day] += [...]float64{1, e.amount}[s.measure]
					}
				}
				result := estimateOf(events, (simulatedDays-7)*day+r.Int64N(7*day), s.measure)
				if result.Refusal != "" {
					t.Fatal(result.Refusal)
				}
				warned += float64(len(result.Warnings))
				for _, row := range result.Rows {
					v, final := row.Values[0], truth[row.Window.Start]
					if row.Key != s.judged || row.Complete >= 0.9 {
						continue
					}
					judged, raw, estimated = judged+1, raw+math.Abs(final-v.SoFar), estimated+math.Abs(final-v.Expected)
					if v.Low <= final && final <= v.High {
						held++
					}
				}
			}
			t.Logf("| %s | %.1f%% | %.2f | %.0f of %d warned", s.name, 100*held/judged, estimated/raw, warned, seeds)
			if !(held/judged >= 0.85 && held/judged <= 0.96 && estimated <= raw/2 && warned <= seeds/10) {
				t.Error("want a coverage of 85% to 96%, at most half the raw error, and few warnings")
			}
		})
	}
}

func TestAnOutageIsWarnedOf(t *testing.T) {
	events := streams[0].simulate(rand.New(rand.NewPCG(1, 1)))
	for i, e := range events {
		if 90*day <= e.arrival && e.arrival < 92*day {
			events[i].arrival = 92 * day
		}
	}
	for now, want := range map[int64]string{89 * day: "", 91 * day: "far fewer", 93 * day: "far more"} {
		got := strings.Join(estimateOf(events, now, 0).Warnings, " ")
		if !strings.Contains(got, want) || strings.Contains(got, "unlike the history") != (want != "") {
			t.Errorf("on day %d the warning is %q, want %q", now/day, got, want)
		}
	}
}

func TestTooLittleHistoryGivesNoEstimate(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	slow := stream{volume: one(constant(200)), delay: func(r *rand.Rand, _ string, _ float64) float64 { return 50 * r.Float64() }}
	for want, result := range map[string]Result{
		"No event":      estimateOf(nil, day, 0),
		"3 windows":     estimateOf(streams[0].simulate(r), 3*day, 0),
		"still filling": estimateOf(slow.simulate(r), 20*day, 0),
	} {
		if !strings.Contains(result.Refusal, want) {
			t.Errorf("the refusal is %q, want %q", result.Refusal, want)
		}
	}
}

func TestAmountsOfAnySign(t *testing.T) {
	for name, shift := range map[string]float64{"negative": -100, "cancelling": -25} {
		events, truth := streams[0].simulate(rand.New(rand.NewPCG(2, 2))), map[int64]float64{}
		for i := range events {
			events[i].amount += shift
			truth[events[i].time/day*day] += events[i].amount
		}
		var held, judged float64
		for now := 70 * day; now < simulatedDays*day; now += 2 * day {
			rows := estimateOf(events, now, 1).Rows
			for _, row := range rows[len(rows)-4:] {
				if judged++; row.Values[0].Low <= truth[row.Window.Start] && truth[row.Window.Start] <= row.Values[0].High {
					held++
				}
			}
		}
		if held < 0.75*judged {
			t.Errorf("%s amounts: %v of %v intervals held", name, held, judged)
		}
	}
}

func TestAnIntervalThatFailsItsBacktestIsWidenedOrLeftOut(t *testing.T) {
	mended := 0
	for seed := range uint64(20) {
		// Delays that become less and less regular, so that one half of the history misleads about the other.
		erratic := stream{volume: one(constant(300)), delay: func(r *rand.Rand, _ string, at float64) float64 {
			if at < simulatedDays-20 {
				return r.ExpFloat64()
			}
			return (1 + float64(seed%5+1)*math.Abs(math.Sin(7*math.Floor(at)))) * r.ExpFloat64()
		}}
		result := estimateOf(erratic.simulate(rand.New(rand.NewPCG(seed, 1))), simulatedDays*day, 0)
		backtest, last := result.Backtests[0], result.Totals[len(result.Totals)-1].Values[0]
		sentence, failed := backtest.Sentence("count", DefaultLevel), backtest.Coverage < DefaultLevel-0.1
		if told := strings.Contains(sentence, "times as wide") || strings.Contains(sentence, "left out"); failed != (backtest.Widened > 1 || backtest.LeftOut) || told != failed {
			t.Errorf("seed %d: %+v: %s", seed, backtest, sentence)
		}
		if backtest.LeftOut != (last.Interval(true) == "none") {
			t.Errorf("seed %d: %+v gave the interval %s", seed, backtest, last.Interval(true))
		}
		if failed {
			mended++
		}
	}
	if mended < 5 {
		t.Errorf("only %d of the intervals failed their backtests", mended)
	}
	hopeless := model{low: -1, high: 1, backtest: Backtest{Trials: 4, Coverage: 0.25}}
	if hopeless.widen([]float64{2, 3, 9}, DefaultLevel); !hopeless.backtest.LeftOut {
		t.Errorf("an interval that missed by several times its width gave %+v", hopeless.backtest)
	}
}
