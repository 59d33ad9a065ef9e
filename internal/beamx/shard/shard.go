// Package shard runs a pure state machine in each of a fixed number of shards of a stream.
//
// It solves two problems for every streaming transform. Beam Go can't read the runner's watermark, so a [Clock]
// finds it with timers. And a runner's state is slow to read, so a shard's [core.Machine] stays in the worker's memory,
// while the state holds only what is needed to build it again.
package shard

import (
	"maps"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/internal/beamx/heal"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

func init() {
	coders.Register(&shardFn{})
	coders.Register(&seedFn{})
	register.Emitter3[beam.EventTime, int64, []byte]()
	register.Emitter2[int64, []byte]()
}

// A Program makes machines. It travels to the workers as a coders.Config.
type Program interface {
	NewMachine(shard int) (core.Machine, error)
}

// A Filing machine keeps part of its state in files, which its snapshots name.
type Filing interface {
	KeepIn(heal.Place)
	// Settle comes between two steps, and is followed by a snapshot. So no step that is applied again needs a file that it gives up.
	Settle(emit core.Emit) error
}

func newMachine(program Program, shard int, place heal.Place) (core.Machine, error) {
	machine, err := program.NewMachine(shard)
	if filing, files := machine.(Filing); files && err == nil {
		filing.KeepIn(place)
	}
	return machine, err
}

// Options shape a stage of shards.
type Options struct {
	Shards int
	// Clock is left zero if the blocks carry their own watermarks.
	Clock Clock
	// Early, if positive, gives an early step this long after a block, by the time of day or by the watermark.
	Early time.Duration
	// Marks says that the output goes to [Stable], which may need to hear how far the watermark has come.
	Marks bool
	// EveryTick gives each machine a step whenever the watermark moves, even before its first block.
	EveryTick bool `json:",omitempty"`
	// Ahead is how far an event may be beyond the greatest time that its source has counted, in milliseconds.
	Ahead int64 `json:",omitempty"`
	// Files says that the machines need a folder.
	Files bool `json:",omitempty"`
	// Wait is what the stage needs to hear of its sources.
	Wait adapt.Wait `json:",omitempty"`
}

// Run gives each block to the machine of its shard. Blocks in and out are KV<int64, []byte> in the global window.
func Run(s beam.Scope, program Program, options Options, blocks beam.PCollection) (beam.PCollection, error) {
	config, err := coders.Configure(program)
	if err != nil {
		return beam.PCollection{}, err
	}
	return RunConfigured(s, &config, options, blocks), nil
}

// RunConfigured is [Run] for a program that may be changed until the pipeline is run.
func RunConfigured(s beam.Scope, program *coders.Config, options Options, blocks beam.PCollection) beam.PCollection {
	if options.Clock.Tick > 0 {
		blocks = Seed(s, options.Shards, blocks)
	}
	return beam.ParDo(s, &shardFn{
		Program: program,
		Options: options,
		Head:    state.MakeValueState[[]byte]("head"),
		Log:     state.MakeBagState[[]byte]("log"),
		Logged:  state.MakeValueState[[]byte]("program"),
		Timers:  timers.InEventTime("rungs"), // Running jobs have timers under this name.
	}, blocks)
}

// Seed adds an empty block for each shard, at the beginning of time. A shard must hold the watermark back before its
// first event comes, or that event could be dropped.
func Seed(s beam.Scope, shards int, blocks beam.PCollection) beam.PCollection {
	return beam.Flatten(s, blocks, beam.ParDo(s, &seedFn{Shards: shards}, beam.Impulse(s)))
}

type seedFn struct{ Shards int }

func (*seedFn) Repeatable() {}

func (f *seedFn) ProcessElement(_ []byte, emit func(int64, []byte)) {
	for shard := range int64(f.Shards) {
		emit(shard, []byte{})
	}
}

type emitter = func(beam.EventTime, int64, []byte)

type shardFn struct {
	Program *coders.Config
	Options Options
	// HeldBack says that the runner holds the input of [Stable] back.
	HeldBack bool
	// Folder is empty if the runner has none for it.
	Folder string
	// Missed is nil unless the stage is added at this start of the job.
	Missed *adapt.Missed `json:",omitempty"`

	Head state.Value[[]byte]
	Log  state.Bag[[]byte]
	// Logged is the program that has written the log.
	Logged state.Value[[]byte]
	Timers timers.EventTime

	program Program
	// programHash stands for Program.
	programHash uint64
	added       bool
	// A bundle has its shards to itself, so these hold until it ends.
	heads map[int64]*head
	armed map[armedTimer]bool
	// unwritten has the shards whose heads have changed.
	unwritten map[int64]*store
	// movedFrom has the watermark that a shard's machine last heard of, if timers have moved it since.
	movedFrom map[int64]int64
}

type armedTimer struct {
	shard int64
	tag   string
}

func (f *shardFn) OnFlink(checkpointEvery time.Duration) {
	f.HeldBack, f.Options.Clock.Sooner = checkpointEvery > 0, 1
}

func (f *shardFn) NeedsFiles() bool       { return f.Options.Files }
func (f *shardFn) KeepFilesIn(dir string) { f.Folder = dir }

func (f *shardFn) WaitsFor() adapt.Wait { return f.Options.Wait }

func (f *shardFn) mark(shard, watermark int64, emit emitter) {
	if f.Options.Marks && f.HeldBack {
		emit(f.Options.Clock.hold(watermark), shard, []byte{})
	}
}

func (f *shardFn) Setup() (err error) {
	f.program, err = coders.Build[Program](*f.Program)
	f.programHash = xxh3.HashString(f.Program.JSON)
	return cause.Mark(err)
}

func (f *shardFn) StartBundle(emitter) {
	f.heads, f.armed = map[int64]*head{}, map[armedTimer]bool{}
	f.unwritten, f.movedFrom = map[int64]*store{}, map[int64]int64{}
}

// FinishBundle uses the state providers of earlier calls, which last as long as their bundle.
func (f *shardFn) FinishBundle(emit emitter) error {
	for _, shard := range slices.Sorted(maps.Keys(f.unwritten)) {
		store := f.unwritten[shard]
		if err := f.catchUp(store, emit); err != nil {
			return cause.Mark(err)
		}
		if err := store.writeHead(); err != nil {
			return cause.Mark(err)
		}
	}
	return nil
}

func (f *shardFn) ProcessElement(at beam.EventTime, sp state.Provider, tp timers.Provider, shard int64, block []byte, emit emitter) error {
	store, err := f.open(sp, shard)
	if err != nil {
		return cause.Mark(err)
	}
	if err := f.catchUp(store, emit); err != nil {
		return cause.Mark(err)
	}
	clock := f.Options.Clock
	if clock.Tick > 0 {
		at = clock.hold(store.Watermark)
		if !store.Started {
			if err := store.noteMissed(); err != nil {
				return cause.Mark(err)
			}
			store.Started, store.Timed, store.changed = true, clock.timing(), true
			f.arm(tp, shard, clock.initialTicks())
			f.mark(shard, store.Watermark, emit)
		}
		f.retime(tp, store)
	}
	if len(block) == 0 {
		return store.close(nil)
	}
	store.changed = store.expectEarly(f.Options.Early) || store.changed
	return store.close(store.apply(core.Step{Watermark: store.Watermark, Block: block, Early: store.takeEarly()}, emitAt(at, emit)))
}

func (f *shardFn) OnTimer(held beam.EventTime, sp state.Provider, tp timers.Provider, shard int64, timer timers.Context, _ emitter) error {
	// The SDK fires a timer in the bundle that set it only when a later one is about to fire. That one will do.
	if f.armed[armedTimer{shard, timer.Tag}] {
		return nil
	}
	store, err := f.open(sp, shard)
	if err != nil {
		return cause.Mark(err)
	}
	clock := f.Options.Clock
	f.retime(tp, store)
	tick := clock.tickHolding(held)
	if timer.Tag != clock.timing().tag(lowestBit(tick)) || clock.watermark(tick) <= store.Watermark {
		return store.close(nil)
	}
	if _, moved := f.movedFrom[shard]; !moved {
		f.movedFrom[shard] = store.Watermark
	}
	store.Watermark, store.changed = clock.watermark(tick), true
	f.arm(tp, shard, clock.ticksAfter(tick))
	return store.close(nil)
}

// catchUp gives a machine one step for all the timers that have fired since its last, because each step is a write to the state.
func (f *shardFn) catchUp(s *store, emit emitter) (err error) {
	from, moved := f.movedFrom[s.shard]
	if !moved {
		return nil
	}
	delete(f.movedFrom, s.shard)
	early := s.takeEarly()
	if early || f.Options.EveryTick || s.Stateful && s.Due <= s.Watermark {
		err = s.apply(core.Step{Watermark: s.Watermark, Early: early}, emitAt(f.Options.Clock.hold(from), emit))
	}
	f.mark(s.shard, s.Watermark, emit)
	return err
}

// retime replaces the timers of a build with another allowed lateness. They would fire too soon or too late.
func (f *shardFn) retime(tp timers.Provider, s *store) {
	clock := f.Options.Clock
	if s.Timed == clock.timing() {
		return
	}
	f.arm(tp, s.shard, clock.pendingAt(s.Watermark))
	for bit := range 65 {
		f.Timers.ClearTag(tp, s.Timed.tag(bit))
	}
	s.Timed, s.changed = clock.timing(), true
}

// expectEarly makes early results due, unless they are already, and reports whether it did.
func (h *head) expectEarly(after time.Duration) bool {
	every := after.Milliseconds()
	if every <= 0 || h.EarlySet {
		return false
	}
	h.EarlySet, h.EarlyByClock, h.EarlyByWatermark = true, time.Now().UnixMilli()+every, h.Watermark+every
	return true
}

// takeEarly reports whether early results are due. Flink has no processing-time timers for Go, so a shard looks at
// the time of day whenever something else wakes it.
func (h *head) takeEarly() bool {
	due := h.EarlySet && (time.Now().UnixMilli() >= h.EarlyByClock || h.Watermark >= h.EarlyByWatermark)
	h.EarlySet = h.EarlySet && !due
	return due
}

func (f *shardFn) arm(tp timers.Provider, shard int64, ticks []int64) {
	for _, tick := range ticks {
		f.armed[armedTimer{shard, f.Options.Clock.set(f.Timers, tp, tick)}] = true
	}
}

func emitAt(at beam.EventTime, emit emitter) core.Emit {
	return func(to int, block []byte) { emit(at, int64(to), block) }
}
