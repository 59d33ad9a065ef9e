package shard

import (
	"encoding/binary"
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

// A job on Dataflow keeps both through an update.
func TestTheHeadAndTimersOfFormat1AreKnown(t *testing.T) {
	data, _ := binary.Append(nil, binary.BigEndian, struct {
		Version                                                         uint8
		Started, EarlySet, Stateful                                     bool
		Watermark, Due, EarlyByClock, EarlyByWatermark, CacheKey, Nonce int64
		Entries                                                         uint32
		SnapshotBytes, StepBytes                                        int64
	}{Version: 1, Started: true, Watermark: 7000, Entries: 3, StepBytes: 90})
	var got head
	if want := (head{Version: formatVersion, Started: true, Watermark: 7000, Entries: 3, StepBytes: 90}); !got.decode(data) || got != want {
		t.Errorf("got the head %+v, want %+v", got, want)
	}
	if tag := got.Timed.tag(5); tag != "5" {
		t.Errorf("its timers have the tag %q, want 5", tag)
	}
}
