package healing_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
	"github.com/tidemark-stream/tidemark/triggers"
)

type row struct {
	Shop   string
	Window eventtime.Window
}

type table map[row][]int64

// tableOf applies panes by their revisions, and fails if one is given twice.
func tableOf(t *testing.T, panes []pane) table {
	t.Helper()
	slices.SortStableFunc(panes, func(a, b pane) int { return a.Revision - b.Revision })
	rows, revisions := table{}, map[row]int{}
	for _, p := range panes {
		r := row{p.Key, p.Window}
		if p.Revision != revisions[r]+1 {
			t.Errorf("%v has the revision %d after %d", r, p.Revision, revisions[r])
		}
		revisions[r], rows[r] = p.Revision, p.Value.Of
		if p.Retracted {
			delete(rows, r)
		}
	}
	return rows
}

// A grid is windows in seconds. With no slide it is sessions.
type grid struct{ size, slide, fill int64 }

func (g grid) windows() eventtime.Windows {
	if g.slide == 0 {
		return eventtime.Sessions(seconds(g.size))
	}
	return eventtime.Sliding(seconds(g.size), seconds(g.slide))
}

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }

// answer is the batch answer, without the windows that some sales have missed for good. It has none of the product's code.
func (g grid) answer(sales []sale, missed map[int64][]eventtime.Window) table {
	sales = slices.SortedFunc(slices.Values(sales), func(a, b sale) int { return cmp.Or(cmp.Compare(a.Shop, b.Shop), cmp.Compare(a.Millis, b.Millis)) })
	rows, size, slide, last := table{}, 1000*g.size, 1000*g.slide, row{}
	greatest := slices.MaxFunc(sales, func(a, b sale) int { return cmp.Compare(a.Millis, b.Millis) }).Millis
	for _, s := range sales {
		if slide == 0 && missed[s.Number] == nil {
			session, held := row{s.Shop, eventtime.Window{Start: s.Millis, End: s.Millis + size}}, []int64(nil)
			if last.Shop == s.Shop && last.Window.End > s.Millis {
				session.Window.Start, held = last.Window.Start, rows[last]
				delete(rows, last)
			}
			rows[session], last = append(held, s.Number), session
		}
		for start := s.Millis - size + 1; slide > 0 && start <= min(s.Millis+1000*g.fill, greatest); start += slide {
			start += (slide - start%slide) % slide
			switch r := (row{s.Shop, eventtime.Window{Start: start, End: start + size}}); {
			case start <= s.Millis && !slices.ContainsFunc(missed[s.Number], r.Window.Overlaps), start <= s.Millis && size > slide && !slices.Contains(missed[s.Number], r.Window):
				rows[r] = append(rows[r], s.Number)
			case start > s.Millis && start <= min(s.Millis+1000*g.fill, greatest):
				rows[r] = append(rows[r], nil...)
			}
		}
	}
	for _, held := range rows {
		slices.Sort(held)
	}
	return rows
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomRules(r *rand.Rand) (transforms.Rules[sale], grid) {
	g := oneOf(r, grid{size: 10, slide: 10}, grid{size: 10, slide: 10}, grid{size: 30, slide: 10}, grid{size: 8}, grid{size: 20})
	rules := transforms.Rules[sale]{
		Time: saleTime, Key: saleShop, Windows: g.windows(), Shards: 1 + r.IntN(2),
		AllowedLateness: seconds(oneOf[int64](r, 0, 5)), LateRule: oneOf(r, eventtime.LateByWindow, eventtime.LateByWindow, eventtime.LateByEvent),
		Trigger: oneOf(r, triggers.Final(), triggers.Corrections(10*time.Second), triggers.EarlyAfter(3)),
		HealFor: oneOf(r, time.Hour, time.Hour, time.Minute), Horizon: oneOf(r, 0, 30*time.Second), WatermarkPerKey: r.IntN(4) == 0,
	}
	if g.size == g.slide {
		rules.Windows = eventtime.Tumbling(seconds(g.size))
	}
	if rules.HealFor == time.Hour && g.slide > 0 {
		g.fill = oneOf[int64](r, 0, 0, 25, 1e6)
		rules.Fill = oneOf(r, seconds(g.fill), map[bool]time.Duration{true: eventtime.Unlimited, false: seconds(g.fill)}[g.fill == 1e6])
	}
	if rules.HealFor == time.Hour && r.IntN(2) == 0 {
		rules.ID = saleID
	}
	if rules.WatermarkPerKey && g.fill == 0 { // An idle key would be filled beyond the end of the input.
		rules.KeyIdleAfter = oneOf(r, 0, 20*time.Second)
	}
	return rules, g
}

// sendRandomly sends a third of the sales up to five minutes late, and with ids some again long afterwards. It gives each once.
func sendRandomly(r *rand.Rand, f *feed, count int, copies bool) (sales []sale) {
	now, ahead := windowtest.At("10:00").UnixMilli(), []int64{0, oneOf[int64](r, 0, 40_000)}
	for number := range int64(count) {
		now += r.Int64N(6000)
		partition := r.IntN(2)
		s := sale{Number: number, Shop: fmt.Sprint("shop ", partition+2*r.IntN(2)), Millis: now + ahead[partition] - r.Int64N(oneOf[int64](r, 3000, 3000, 300_000))}
		sales = append(sales, s)
		f.send(partition, s)
		if copies && r.IntN(4) == 0 {
			f.send(partition, sales[r.IntN(len(sales))])
		}
		if r.IntN(4) == 0 {
			f.moveWatermark()
		}
	}
	return sales
}

func checkHealing(t *testing.T, seed, count int, stream bool, prepare func(*feed)) {
	r := rand.New(rand.NewPCG(uint64(seed), 1))
	rules, g := randomRules(r)
	t.Logf("%+v with %+v", g, rules)
	f := newFeed(t, 2)
	prepare(f)
	sales := sendRandomly(r, f, count, rules.ID != nil)
	s, input := f.input(stream)
	out, err := transforms.Aggregate(s, input, rules, &numbersFn{})
	f.Must(err)
	panes, late := windowtest.Collect[pane](f.Test, out.Results), windowtest.Collect[transforms.Late[sale]](f.Test, out.Late)
	longer := map[grid]func() []pane{}
	if from := out; g.size == g.slide && g.fill == 0 && !rules.WatermarkPerKey {
		for _, next := range []grid{{size: 30, slide: 30}, {size: 120, slide: 60}} {
			from, err = transforms.RollUp(s, from, next.windows(), &numbersFn{})
			f.Must(err)
			longer[next] = windowtest.Collect[pane](f.Test, from.Results)
		}
	}
	counters := f.Run()

	missed, kept := map[int64][]eventtime.Window{}, slices.Clone(sales)
	for _, l := range late() {
		missed[l.Element.Number] = l.Missed
		kept = slices.DeleteFunc(kept, func(s sale) bool { return s.Number == l.Element.Number })
		if died := l.Missed[0].End + rules.Trigger.Corrections().Milliseconds(); l.Watermark < died+rules.HealFor.Milliseconds() && !rules.WatermarkPerKey {
			t.Errorf("%+v wasn't healed", l)
		}
	}
	if counters["late"] != counters["healed"]+int64(len(missed)) || counters["read"] != f.sent || counters["duplicate"] != f.sent-int64(count) {
		t.Errorf("the counters are %v, of %d elements with %d copies and %d in Late", counters, f.sent, f.sent-int64(count), len(missed))
	}
	if diff := gocmp.Diff(g.answer(sales, missed), tableOf(t, panes()), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("the table (-want +got):\n%s", diff)
	}
	for next, panes := range longer {
		if diff := gocmp.Diff(next.answer(kept, nil), tableOf(t, panes()), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("the roll-up to %v (-want +got):\n%s", next.windows(), diff)
		}
	}
}

// forSeeds tries as many as TIDEMARK_SEEDS says, for a longer hunt.
func forSeeds(t *testing.T, seeds int, check func(t *testing.T, seed int)) {
	if more, err := strconv.Atoi(os.Getenv("TIDEMARK_SEEDS")); err == nil {
		seeds = more
	} else if testing.Short() {
		seeds = 1 + seeds/10
	}
	for seed := 0; seed < seeds && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { check(t, seed) })
	}
}

func TestAStreamHealsToTheBatchAnswer(t *testing.T) {
	forSeeds(t, 100, func(t *testing.T, seed int) { checkHealing(t, seed, 200, true, func(*feed) {}) })
}

func TestBoundedInputHealsToTheBatchAnswer(t *testing.T) {
	forSeeds(t, 40, func(t *testing.T, seed int) { checkHealing(t, seed, 200, false, func(*feed) {}) })
}

func TestAStreamHealsThoughEachStepComesToANewWorker(t *testing.T) {
	forSeeds(t, 6, func(t *testing.T, seed int) {
		shard.WithoutMemory(func() { checkHealing(t, seed, 60, true, func(f *feed) { f.runOnPrism(t) }) })
	})
}
