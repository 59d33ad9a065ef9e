package core

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

func TestRestoredVersionsRuleAsThoseThatWereNeverStored(t *testing.T) {
	windows, _ := eventtime.ParseWindows("tumbling:1s")
	rules := windowing.Rules{Windows: windows, Corrections: time.Second, Horizon: 2 * time.Second}
	random, kept, restored := rand.New(rand.NewPCG(1, 2)), NewVersions(rules), NewVersions(rules)
	firsts := 0
	for now := int64(0); now < 100_000; now += 100 {
		id := wire.HashOf(fmt.Append(nil, random.IntN(30)))
		v := Version[string]{
			Number: decimal.Tuple{}.Append(decimal.Of(random.Int64N(3), 0)), Content: random.Uint64N(4),
			Time: now - random.Int64N(3000), Watermark: now, Record: fmt.Sprint(now),
		}
		want, got := kept.Add(id, v, now), restored.Add(id, v, now)
		describe := func(r Ruling[string]) string {
			if r.Replaced != nil {
				return fmt.Sprint(r.Verdict, r.Replaced.Time, r.Replaced.Record)
			}
			return fmt.Sprint(r.Verdict, r.Duplicate, r.First)
		}
		if describe(got) != describe(want) {
			t.Fatalf("at %d: got %s, want %s", now, describe(got), describe(want))
		}
		if got.First {
			firsts++
		}
		kept.Forget(Marks{Watermark: now, Frontier: now})
		restored.Forget(Marks{Watermark: now, Frontier: now})
		snapshot := restored.Snapshot()
		restored = NewVersions(rules)
		if err := restored.Restore(snapshot); err != nil {
			t.Fatal(err)
		}
	}
	kept.Forget(Marks{Watermark: 200_000, Frontier: 200_000})
	if firsts <= 30 || kept.Len() > 0 {
		t.Errorf("%d versions had an id that wasn't known, and %d ids are left at the end", firsts, kept.Len())
	}
}
