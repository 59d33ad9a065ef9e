package shard

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheTimersThatAreSetAgainAreThoseThatWerePending(t *testing.T) {
	clock, random := Clock{Tick: 1000, Origin: -30_000}, rand.New(rand.NewPCG(1, 1))
	pending := map[int64]bool{}
	for _, tick := range clock.initialTicks() {
		pending[tick] = true
	}
	// The runner's watermark jumps to before 1970, to about today, and then creeps.
	for _, target := range slices.Concat([]int64{-5_000_000, -1, 0, 1_800_000_000}, slices.Repeat([]int64{0}, 200)) {
		least := slices.Min(slices.Collect(maps.Keys(pending)))
		target = max(target, least+random.Int64N(40))
		for {
			ticks := slices.Sorted(maps.Keys(pending))
			due, _ := slices.BinarySearch(ticks, target+1)
			if due == 0 {
				break
			}
			maps.DeleteFunc(pending, func(tick int64, _ bool) bool { return tick <= target })
			for _, tick := range clock.ticksAfter(ticks[due-1]) {
				pending[tick] = true
			}
		}
		if diff := cmp.Diff(slices.Sorted(maps.Keys(pending)), clock.pendingAt(clock.watermark(target))); diff != "" {
			t.Fatalf("at tick %d (-pending +set again):\n%s", target, diff)
		}
	}
}
