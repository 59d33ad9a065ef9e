package advice

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

func above(sorted []int64, wait int64) int64 {
	at, _ := slices.BinarySearch(sorted, wait+1)
	return int64(len(sorted) - at)
}

func TestHistogramAgreesWithSortedValues(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{1, fewValues, fewValues + 1, 20_000} {
		var h Histogram
		values := make([]int64, n)
		for i := range values {
			values[i] = int64(math.Exp(34*r.Float64())) - 1 // up to 18,000 years
			h.Add(values[i])
		}
		slices.Sort(values)
		stairs := h.Stairs()
		for i, value := range values {
			if got := stairs.Wait(int64(n - 1 - i)); got < value || 100*got > 101*value {
				t.Fatalf("of %d values, number %d is %d, and was told as %d", n, i, value, got)
			}
			round := roundUp(value)
			if got, want := stairs.Late(round), above(values, round); got != want || round < value || 5*round > 6*value {
				t.Fatalf("%d rounds to %d, above which are %d values, told as %d", value, round, want, got)
			}
		}
		for _, stair := range stairs.Fine(0) {
			if want := above(values, stair.Wait); stair.Late != want {
				t.Fatalf("%d values are above %d, told as %d", want, stair.Wait, stair.Late)
			}
		}
	}
}

func TestAdviceIsTheSameHoweverTheWorkIsShared(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	q := Question{Target: 0.99, HasArrival: true, Rules: windowing.Rules{Windows: eventtime.Tumbling(time.Minute)}}
	events := arrive(r, 120_000, streamKinds[1].make(r))
	whole := measure(q, events)
	for _, size := range []int{97, 5000, 70_000} {
		parts := slices.Collect(slices.Chunk(events, size))
		var merged Stats
		for _, i := range r.Perm(len(parts)) {
			merged.Merge(measure(q, parts[i]))
		}
		if diff := cmp.Diff(whole.Advise(q), merged.Advise(q)); diff != "" {
			t.Errorf("in parts of %d (-whole +merged):\n%s", size, diff)
		}
	}
}

func TestSeriesStaysSmallAndSharpBesideAStrayDate(t *testing.T) {
	var s Series
	s.Add(-400*day, 1)
	for at := int64(0); at < day; at += second {
		s.Add(at, 1)
	}
	if got, want := []int64{s.Width, int64(len(s.Periods)), s.Total().Count}, []int64{15 * minute, 97, 86_401}; !slices.Equal(got, want) {
		t.Errorf("width, periods and count are %v, want %v", got, want)
	}
}

func TestEvidence(t *testing.T) {
	steady := func(r *rand.Rand, _ int64) float64 { return 60 * r.ExpFloat64() }
	worsening := func(r *rand.Rand, at int64) float64 { return steady(r, at) * math.Pow(3, float64(at/day)) }
	for _, c := range []struct {
		name   string
		events int
		delay  delays
		target Target
		want   Evidence
	}{
		{"steady", 40_000, steady, DefaultTarget, Steady},
		{"worse each day", 40_000, worsening, DefaultTarget, Unsteady},
		{"one short of enough", 1999, steady, DefaultTarget, TooFew},
		{"all of them", 40_000, steady, 1, TooFew},
		{"one event", 1, steady, DefaultTarget, NoEvidence},
		{"none", 0, steady, DefaultTarget, NoEvidence},
	} {
		q := Question{Target: c.target, HasArrival: true}
		a := measure(q, arrive(rand.New(rand.NewPCG(3, 3)), c.events, c.delay)).Advise(q)
		if a.Evidence != c.want || (len(a.Warnings) == 0) != (c.want == Steady) || a.RecommendedMillis < a.AllowedLatenessMillis {
			t.Errorf("%s: got %+v, want the evidence %s", c.name, a, c.want)
		}
	}
}

func TestOnlyALongTailGetsASecondOption(t *testing.T) {
	q, r := Question{Target: DefaultTarget, HasArrival: true}, rand.New(rand.NewPCG(4, 4))
	if a := measure(q, arrive(r, 50_000, func(r *rand.Rand, _ int64) float64 { return 600 * r.Float64() })).Advise(q); a.Quick != nil {
		t.Errorf("even delays got %+v", a.Quick)
	}
	a := measure(q, arrive(r, 50_000, streamKinds[2].make(r))).Advise(q)
	if a.Quick == nil || a.Quick.AllowedLatenessMillis+a.Quick.CorrectionsMillis < a.RecommendedMillis || a.Quick.FirstCompleteness < 0.8 {
		t.Errorf("two peaks got %+v beside %d ms", a.Quick, a.RecommendedMillis)
	}
}

func TestTarget(t *testing.T) {
	for text, want := range map[string]int64{"99.5%": 5, "0.995": 5, "99.5": 5, "99.9 %": 1, "100%": 0, "1": 0, "1%": 990} {
		var target Target
		if err := target.Set(text); err != nil || target.MayLose(1000) != want {
			t.Errorf("%q may lose %d of 1,000 (%v), want %d", text, target.MayLose(1000), err, want)
		}
	}
	for _, text := range []string{"", "0", "-1", "101%", "NaN", "Inf", "99,5%", "most"} {
		if err := new(Target).Set(text); err == nil {
			t.Errorf("%q was taken for a target", text)
		}
	}
}

func TestLookback(t *testing.T) {
	for _, c := range []struct {
		name          string
		every         int64
		loaded        func(collected int64) int64
		period, hours int64
	}{
		{"continuous", minute, func(c int64) int64 { return c + 5*minute }, 0, 1},
		{"rare events, loaded at once", 5 * hour, func(c int64) int64 { return c + minute }, 0, 1},
		{"every six hours", minute, func(c int64) int64 { return (c/(6*hour)+1)*6*hour + c%7*minute }, 6 * hour, 9},
		{"nightly", minute, func(c int64) int64 { return (c/day+1)*day + 30*minute }, day, 27},
	} {
		var d Delivery
		for collected := int64(0); collected < 10*day; collected += c.every {
			d.AddLoading(collected, c.loaded(collected))
		}
		if got := d.lateLoaded(DefaultTarget); got.BatchPeriodMillis != c.period || got.LookbackWindowHours != c.hours || got.Over != 0 {
			t.Errorf("%s: got %+v, want a period of %d ms and %d hours", c.name, got, c.period, c.hours)
		}
	}
}
