package advice

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tidemark-stream/tidemark/eventtime"
)

var streamsOfEach = flag.Int("streams", 50, "how many streams of each kind the backtest makes")

// A delays gives an event's delay in seconds.
type delays func(r *rand.Rand, at int64) float64

// Each stream has a seed, and from that its own parameters.
var streamKinds = []struct {
	name string
	make func(r *rand.Rand) delays
}{
	{"exponential", func(r *rand.Rand) delays {
		mean := 5 + 55*r.Float64()
		return func(r *rand.Rand, _ int64) float64 { return mean * r.ExpFloat64() }
	}},
	{"heavy-tailed", func(r *rand.Rand) delays { // Pareto
		scale, shape := 1+9*r.Float64(), 1.1+0.9*r.Float64()
		return func(r *rand.Rand, _ int64) float64 { return scale * math.Exp(r.ExpFloat64()/shape) }
	}},
	{"two-peaked", func(r *rand.Rand) delays {
		share, peak := 0.01+0.09*r.Float64(), 60+540*r.Float64()
		return func(r *rand.Rand, _ int64) float64 {
			if r.Float64() < share {
				return max(0, peak*(1+r.NormFloat64()/5))
			}
			return 2 * r.ExpFloat64()
		}
	}},
	{"daily-varying", func(r *rand.Rand) delays { // by the hour, and from day to day
		mean, swing, phase := 5+55*r.Float64(), 0.5+0.4*r.Float64(), r.Float64()
		var days [4]float64
		for i := range days {
			days[i] = math.Exp(0.1 * r.NormFloat64())
		}
		return func(r *rand.Rand, at int64) float64 {
			return mean * days[at/day] * (1 + swing*math.Sin(2*math.Pi*(float64(at)/float64(day)+phase))) * r.ExpFloat64()
		}
	}},
}

// arrive gives a stream of four days in its order of arrival.
func arrive(r *rand.Rand, n int, delay delays) []Event {
	const indexBits = 20
	times, order := make([]int64, n), make([]int64, n)
	for i := range times {
		times[i] = r.Int64N(4 * day)
		order[i] = (times[i]+int64(1000*min(delay(r, times[i]), 1e8)))<<indexBits | int64(i)
	}
	slices.Sort(order)
	events, latest := make([]Event, n), eventtime.BeginningOfTime
	for i, packed := range order {
		events[i] = Event{Time: times[packed&(1<<indexBits-1)], Arrival: packed >> indexBits, Latest: latest}
		latest = max(latest, events[i].Time)
	}
	return events
}

func measure(q Question, events []Event) *Stats {
	meter := NewMeter(q)
	for _, e := range events {
		meter.Add(e)
	}
	return &meter.Stats
}

// trueWait is the oracle: the needs are sorted, and none is rounded.
func trueWait(events []Event) int64 {
	needs := make([]int64, len(events))
	for i, e := range events {
		needs[i] = max(0, e.Latest-e.Time)
	}
	slices.Sort(needs)
	return needs[len(needs)-1-len(needs)/200]
}

// A score holds, for each stream, a chosen wait over the least that met the target on unseen events.
type score []float64

func (s score) met() float64 {
	return float64(len(slices.DeleteFunc(slices.Clone(s), func(ratio float64) bool { return ratio < 1 }))) / float64(len(s))
}

func (s score) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

// With -v this prints the figures behind docs/choosing-lateness.md.
func TestRecommendationHoldsOnUnseenEvents(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped: its shares mean something only over many simulations")
	}
	const events = 100_000
	q := Question{Target: DefaultTarget, HasArrival: true}
	var all [3]score
	log := func(name string, s [3]score) {
		t.Logf("| %s | %.1f%%, %.2f× | %.1f%%, %.2f× | %.1f%%, %.2f× |", name,
			100*s[0].met(), s[0].median(), 100*s[1].met(), s[1].median(), 100*s[2].met(), s[2].median())
		if s[0].met() < 0.9 || s[0].median() > 1.5 {
			t.Errorf("%s: the recommendation must meet the target in 90%% of streams, with a median of at most 1.5 times the true wait", name)
		}
	}
	t.Log("| delays | recommended | plain quantile | maximum |")
	for k, kind := range streamKinds {
		var scores [3]score
		for seed := range *streamsOfEach {
			r := rand.New(rand.NewPCG(uint64(k), uint64(seed)))
			stream := arrive(r, events, kind.make(r))
			stats, truth := measure(q, stream[:events/2]), float64(trueWait(stream[events/2:]))
			advice := stats.Advise(q)
			for i, wait := range []int64{advice.RecommendedMillis, advice.AllowedLatenessMillis, stats.Needs.Total().Max} {
				scores[i], all[i] = append(scores[i], float64(wait)/truth), append(all[i], float64(wait)/truth)
			}
		}
		log(kind.name, scores)
	}
	log("all", all)
}
