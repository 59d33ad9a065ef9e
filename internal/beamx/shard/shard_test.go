package shard

import (
	"bytes"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// However the watermark jumps, the timers find it, in few rounds, and no two pending ones share a tag.
func TestTheTimersFindTheWatermark(t *testing.T) {
	clock, r := Clock{Tick: 1000}, rand.New(rand.NewPCG(1, 1))
	pending, found := clock.initialTicks(), clock.firstTick()
	for watermark := int64(1_700_000_000); watermark < 1_800_000_000; watermark += r.Int64N(1 << r.IntN(24)) {
		for rounds := 0; slices.Min(pending) <= watermark; rounds++ {
			if rounds > 64 {
				t.Fatalf("after %d rounds the timers have found %d, and the watermark is %d", rounds, found, watermark)
			}
			var next []int64
			for _, tick := range pending {
				if tick <= watermark {
					found = max(found, tick)
				} else {
					next = append(next, tick)
				}
			}
			pending = slices.Concat(next, clock.ticksAfter(found))
			tags := map[int]bool{}
			for _, tick := range pending {
				tags[bits.TrailingZeros64(uint64(tick))] = true
			}
			if len(tags) != len(pending) {
				t.Fatalf("two of the pending ticks %v have one tag", pending)
			}
		}
		if found != watermark || slices.Min(pending) != watermark+1 {
			t.Fatalf("at the watermark %d, the timers have found %d, and the next is %d", watermark, found, slices.Min(pending))
		}
	}
}

func TestTheOriginOfAClockChangesNoWatermark(t *testing.T) {
	plain := Clock{Tick: 1000, Lag: 30_500, Hold: -30_500}
	moved := plain.CountingFrom(-plain.Lag)
	for _, runner := range []int64{-1, 0, 30_499, 30_500, 1_700_000_000_499, 1_700_000_000_500} {
		watermark := moved.trailing(runner)
		if want := plain.trailing(runner); watermark != want || moved.hold(watermark) != plain.hold(want) {
			t.Errorf("at %d the watermark is %d and is held at %d, want %d and %d", runner, watermark, moved.hold(watermark), want, plain.hold(want))
		}
		if next := moved.watermark(moved.tickHolding(moved.hold(watermark))); next != watermark+moved.Tick {
			t.Errorf("the timer that holds the watermark %d moves it to %d, want the next tick", watermark, next)
		}
	}
}

func TestATickFallsOnEveryEndAndDeath(t *testing.T) {
	rules := windowing.Rules{Windows: eventtime.Tumbling(1500 * time.Millisecond), Corrections: 200 * time.Millisecond}
	if got := ClockFor(rules, time.Second).Tick; got != 100 {
		t.Errorf("the tick is %d ms, want 100", got)
	}
}

// A runnerState is one key's state, as a runner keeps it. It gives a bag back in another order.
type runnerState struct {
	state.Provider
	values  map[string]any
	bags    map[string][]any
	written int
}

func newRunnerState() *runnerState {
	return &runnerState{values: map[string]any{}, bags: map[string][]any{}}
}

func (s *runnerState) ReadValueState(id string) (any, []state.Transaction, error) {
	return s.values[id], nil, nil
}

func (s *runnerState) WriteValueState(t state.Transaction) error {
	s.values[t.Key] = t.Val
	return nil
}

func (s *runnerState) ReadBagState(id string) ([]any, []state.Transaction, error) {
	bag := slices.Clone(s.bags[id])
	slices.Reverse(bag)
	return bag, nil, nil
}

func (s *runnerState) WriteBagState(t state.Transaction) error {
	s.bags[t.Key], s.written = append(s.bags[t.Key], t.Val), s.written+len(t.Val.([]byte))
	return nil
}

func (s *runnerState) ClearBagState(t state.Transaction) error {
	delete(s.bags, t.Key)
	return nil
}

// A recorder keeps the first hundred bytes of each block, and emits all that it has.
type recorder struct{ kept []byte }

func (*recorder) NewMachine(int) (core.Machine, error) { return new(recorder), nil }
func (*recorder) Due() int64                           { return eventtime.EndOfTime }
func (r *recorder) Snapshot() []byte                   { return r.kept }

func (r *recorder) Restore(snapshot []byte) error {
	r.kept = snapshot
	return nil
}

func (r *recorder) Apply(step core.Step, emit core.Emit) error {
	r.kept = append(r.kept, step.Block[:100]...)
	emit(0, r.kept)
	return nil
}

func applyInBundle(t *testing.T, program Program, sp state.Provider, step core.Step) (emitted []byte) {
	t.Helper()
	fn := &shardFn{program: program, Head: state.MakeValueState[[]byte]("head"), Log: state.MakeBagState[[]byte]("log")}
	fn.StartBundle(nil)
	store, err := fn.open(sp, 0)
	if err == nil {
		err = store.close(store.apply(step, func(_ int, block []byte) { emitted = block }))
	}
	if err == nil {
		err = fn.FinishBundle(nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return emitted
}

func TestANewWorkerRebuildsTheMachineFromSnapshotAndLog(t *testing.T) {
	WithoutMemory(func() {
		sp, want := newRunnerState(), []byte(nil)
		for n := range 50 {
			block := bytes.Repeat([]byte{byte(n)}, leastLog/7)
			want = append(want, block[:100]...)
			if got := applyInBundle(t, new(recorder), sp, core.Step{Block: block}); !bytes.Equal(got, want) {
				t.Fatalf("after step %d the machine has %d bytes, or other ones, want %d", n, len(got), len(want))
			}
		}
		if entries := len(sp.bags["log"]); entries > 9 {
			t.Errorf("the log has %d entries, so no snapshot has replaced it", entries)
		}
	})
}

func TestAFailedBundleLeavesNothingInMemory(t *testing.T) {
	sp, step := newRunnerState(), core.Step{Block: make([]byte, 100)}
	applyInBundle(t, new(recorder), sp, step)
	head, log := sp.values["head"], sp.bags["log"]
	applyInBundle(t, new(recorder), sp, step)
	sp.values["head"], sp.bags["log"] = head, log // The runner drops that bundle's writes, and tries it again.
	if got := len(applyInBundle(t, new(recorder), sp, step)); got != 200 {
		t.Errorf("two steps, one of them retried, left %d bytes, want 200", got)
	}
}

// An idCounter takes each hundred bytes of a block for an event, and emits how many were duplicates.
type idCounter struct{ *core.IDs }

func (idCounter) NewMachine(int) (core.Machine, error) {
	return idCounter{core.NewIDs(time.Second)}, nil
}

func (c idCounter) Apply(step core.Step, emit core.Emit) error {
	var duplicates byte
	for event := range slices.Chunk(step.Block, 100) {
		if c.Repeats(wire.HashOf(event), step.Watermark) {
			duplicates++
		}
	}
	c.Forget(step.Watermark)
	emit(0, []byte{duplicates})
	return nil
}

func TestIDsAreWrittenAboutOnce(t *testing.T) {
	const steps, each = 5000, 200 // Five horizons.
	block := func(step int64) (events []byte) {
		for n := range each {
			events = fmt.Appendf(events, "%050d%050d", step, n)
		}
		return events
	}
	sp := newRunnerState()
	for step := range int64(steps) {
		applyInBundle(t, idCounter{}, sp, core.Step{Watermark: step, Block: block(step)})
	}
	if perID := sp.written / (steps * each); perID > 40 {
		t.Errorf("%d bytes were written for each id, whose hash has 16 and whose two times up to 12", perID)
	}
	WithoutMemory(func() {
		for step, want := range map[int64]byte{steps - 1: each, steps - 900: each, steps - 1200: 0} {
			if got := applyInBundle(t, idCounter{}, sp, core.Step{Watermark: steps, Block: block(step)})[0]; got != want {
				t.Errorf("a new worker finds %d duplicates of step %d, want %d", got, step, want)
			}
		}
	})
}
