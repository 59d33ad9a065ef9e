package windowing

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
)

// counter counts events, and its own merges.
type counter struct{ merges int }

func (*counter) New() int { return 0 }

func (c *counter) Merge(into, from int) int {
	c.merges++
	return into + from
}

// table applies panes, as a reader of the results does.
type table map[eventtime.Window]int

func (t table) Dead(State[int]) {}

func (t table) Pane(pane Pane[int]) {
	t[pane.Window] = pane.Value
	if pane.Retracted {
		delete(t, pane.Window)
	}
}

func countOne(n int) int { return n + 1 }

func TestThousandsOfSessionsInAnyOrderAreThoseOfTheSortedTimes(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		machine := NewMachine[int](Rules{Windows: eventtime.Sessions(3 * time.Millisecond), Corrections: eventtime.Unlimited}, new(counter))
		var (
			timeline Timeline[int]
			times    []int64
		)
		got, want := table{}, table{}
		for i := range int64(4000) {
			times = append(times, random.Int64N(6000))
			machine.Add(&timeline, times[i], i, countOne, got)
			if i%500 == 0 {
				machine.Correct(&timeline, got)
				machine.Early(&timeline, got)
			}
		}
		if len(timeline.LaterSessions) == 0 {
			t.Fatal("the sessions fit in one block, so the test shows too little")
		}
		machine.Advance(&timeline, eventtime.EndOfTime, got)
		slices.Sort(times)
		for from, to := 0, 1; from < len(times); to++ {
			if to == len(times) || times[to] >= times[to-1]+3 {
				want[eventtime.Window{Start: times[from], End: times[to-1] + 3}], from = to-from, to
			}
		}
		if !maps.Equal(want, got) {
			t.Fatalf("seed %d gives %d sessions, want %d others", seed, len(got), len(want))
		}
	}
}

func TestLongSlidingWindowsShareTheirMerges(t *testing.T) {
	const size, events = 2001, 3000
	for seed := range uint64(6) {
		random, merges := rand.New(rand.NewPCG(seed, 0)), new(counter)
		windows := eventtime.Sliding(size*time.Millisecond, time.Duration(1+seed%2)*time.Millisecond)
		machine, got, want := NewMachine[int](Rules{Windows: windows, Corrections: eventtime.Unlimited}, merges), table{}, table{}
		var timeline Timeline[int]
		for i := range int64(events) {
			at := random.Int64N(2000) + 10_000*random.Int64N(2)
			machine.Add(&timeline, at, i/1000*1500, countOne, got)
			for span := windows.Of(at); !span.Empty(); span.From++ {
				want[windows.At(span.From)]++
			}
			if i%1000 == 999 {
				machine.Early(&timeline, got)
			}
		}
		machine.Advance(&timeline, eventtime.EndOfTime, got)
		if !maps.Equal(want, got) {
			t.Fatalf("seed %d gives other windows", seed)
		}
		if merges.merges > 100*(events+len(want)) {
			t.Errorf("%d merges gave %d windows", merges.merges, len(want))
		}
	}
}
