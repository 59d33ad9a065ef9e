package window

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// paneCounts has the counts of each key's panes, in order.
type paneCounts struct {
	key    string
	counts map[string][]int64
}

func (c *paneCounts) Pane(pane windowing.Pane[accumulator]) {
	c.counts[c.key] = append(c.counts[c.key], pane.Value.Count)
}

func (*paneCounts) Dead(windowing.State[accumulator]) {}

func TestPartialsThatArePackedEarlyAndSplitStillMeet(t *testing.T) {
	const rounds = 6
	set, err := aggregate.Parse([]string{"count"})
	if err != nil {
		t.Fatal(err)
	}
	rules, work := windowing.Rules{Windows: eventtime.Sliding(2*time.Minute, time.Minute)}, spill.Dir(t.TempDir())
	// The keys come in turn, so early packing must notice that they recur.
	for keys, wantSplit := range map[int]bool{5000: false, 40_000: true} {
		c, p := new(combiner), new(partials)
		c.reset(rules, set)
		c.fold.Values = set.NewColumns()
		feed := core.NewFeed[struct{}](func(e *core.Events) error {
			defer c.packEarly(1)
			return c.Take(e)
		})
		for i := range rounds * keys {
			feed.Add(fmt.Append(nil, i%keys), int64(1+i/keys/4)*time.Minute.Milliseconds(), eventtime.BeginningOfTime, struct{}{})
		}
		_ = feed.Flush() // Nothing here fails.
		segments, err := c.pack(1).Send(t.Context(), work)
		if err != nil || !c.recurring || spill.Count(segments) >= rounds*keys {
			t.Fatalf("%d keys gave %d partials, and %v", keys, spill.Count(segments), err)
		}
		out, parts := &paneCounts{counts: map[string][]int64{}}, 0
		err = work.Receive(t.Context(), segments, func(in spill.Inbox) error {
			p.reset(rules.Windows, set)
			return p.unpack(t.Context(), in, func() {
				parts++
				p.Finish(windowing.NewMachine[accumulator](rules, set), func(key []byte, _ eventtime.Window) { out.key = string(key) }, out)
			})
		})
		if err != nil || len(out.counts) != keys || parts > 1 != wantSplit {
			t.Fatalf("%d of %d keys in %d parts, and %v", len(out.counts), keys, parts, err)
		}
		for key, counts := range out.counts {
			if fmt.Sprint(counts) != "[4 6 2]" {
				t.Fatalf("the key %s has the panes %v", key, counts)
			}
		}
	}
}
