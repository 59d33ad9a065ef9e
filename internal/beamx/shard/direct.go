package shard

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark-stream/tidemark/internal/beamx/heal"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/local"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

func (f *shardFn) OnDirect(watermarks *adapt.Watermarks) any {
	return &directFn{program: *f.Program, options: f.Options, watermarks: watermarks}
}

// directBacklog is how many blocks may wait for a shard's goroutine.
const directBacklog = 4

// directFn is shardFn for the direct runner. Its shards work in goroutines for the length of a bundle. At its end
// they hear of the watermark, and their output is emitted.
type directFn struct {
	program    coders.Config
	options    Options
	watermarks *adapt.Watermarks

	shards []directShard
	stage  local.Stage
	group  *errgroup.Group
	ctx    context.Context
}

type directShard struct {
	head
	machine core.Machine
	output  []routedBlock
}

type routedBlock struct {
	to    int
	block []byte
}

func (f *directFn) Setup() error {
	program, err := coders.Build[Program](f.program)
	for n := 0; n < f.options.Shards && err == nil; n++ {
		s := directShard{head: head{Watermark: eventtime.BeginningOfTime}}
		if s.machine, err = newMachine(program, n, heal.Place{Private: true}); err == nil {
			f.shards = append(f.shards, s)
		}
	}
	return cause.Mark(err)
}

func (f *directFn) StartBundle(ctx context.Context, _ emitter) {
	f.group, f.ctx = errgroup.WithContext(ctx)
	f.stage = local.Start(f.group, len(f.shards), directBacklog, func(n int) local.Shard {
		return local.Shard{Receive: func(block []byte) error { return f.receive(&f.shards[n], block) }}
	}, nil)
}

func (f *directFn) ProcessElement(shard int64, block []byte, _ emitter) {
	if len(block) > 0 {
		f.stage.Send(f.ctx, shard, block)
	}
}

// receive takes the empty block for the end of the bundle.
func (f *directFn) receive(s *directShard, block []byte) (err error) {
	defer func() { // Beam would report a panic of the user's code, but this goroutine is not Beam's.
		if fault := recover(); fault != nil {
			err = fmt.Errorf("a worker panicked: %v", fault)
		}
	}()
	before := s.Watermark
	if len(block) > 0 {
		s.expectEarly(f.options.Early)
	} else {
		s.Watermark = max(s.Watermark, f.options.Clock.trailing(f.watermarks.In()))
	}
	step := core.Step{Watermark: s.Watermark, Block: block, Early: s.takeEarly()}
	stateful, isStateful := s.machine.(core.Stateful)
	due := isStateful && stateful.Due() <= s.Watermark || f.options.EveryTick && s.Watermark > before
	if len(block) == 0 && !step.Early && !due {
		return nil
	}
	emit := func(to int, block []byte) { s.output = append(s.output, routedBlock{to, block}) }
	if err := s.machine.Apply(step, emit); err != nil {
		return err
	}
	if filing, files := s.machine.(Filing); files {
		return filing.Settle(emit)
	}
	return nil
}

func (f *directFn) FinishBundle(emit emitter) error {
	for n := range f.shards {
		f.stage.Send(f.ctx, int64(n), nil)
	}
	if err := f.wait(); err != nil {
		return cause.Mark(err)
	}
	held, clock := beam.EventTime(f.watermarks.Out), f.options.Clock
	for n := range f.shards {
		for _, out := range f.shards[n].output {
			emit(held, int64(out.to), out.block)
		}
		f.shards[n].output = nil
	}
	f.watermarks.Out = f.watermarks.In()
	if clock.Tick > 0 && f.watermarks.Out < adapt.Ended {
		f.watermarks.Out = clock.hold(f.shards[0].Watermark).Milliseconds()
	}
	return nil
}

func (f *directFn) wait() error {
	if f.stage == nil {
		return nil
	}
	f.stage.End()
	f.stage = nil
	return f.group.Wait()
}

func (f *directFn) Teardown() (err error) {
	_ = f.wait() // Only a bundle that has failed leaves any at work.
	for _, s := range f.shards {
		err = errors.Join(err, release(s.machine))
	}
	return cause.Mark(err)
}
