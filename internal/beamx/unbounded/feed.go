package unbounded

import (
	"context"
	"errors"
	"io"
	"reflect"
	"strconv"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/sdf"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/triggers"
)

func init() {
	coders.Register(&partsFn{})
	coders.Register(&pollFn{})
	register.Emitter2[beam.EventTime, beam.T]()
	register.Emitter3[beam.EventTime, int64, []byte]()
}

// A Feed is a source whose position the runner keeps. It travels to the workers as a coders.Config.
type Feed interface {
	// Open starts to read. The context ends when the reader is no longer wanted.
	Open(ctx context.Context, at Start) (FeedReader, error)
}

// A Start says what a reader is to read.
type Start struct {
	// Part is one of so many Parts, which share the feed.
	Part, Parts int
	// Position is the last one that the runner has kept, if Resumed. Otherwise it is empty, or what [Moving] gave.
	Position []byte
	Resumed  bool
	// StoredWithin is about how long the runner takes to store what is emitted, or 0 if a crash would lose it.
	StoredWithin time.Duration
	// Gatherer is empty, or the blocks.Gatherer that is to have the elements in place of the runner.
	Gatherer coders.Config
	// Wait says what the watermark is to follow.
	Wait adapt.Wait
}

// A FeedReader is an open part of a feed.
type FeedReader interface {
	// Poll emits what has come within about a second. From Poll or Open, io.EOF ends the part.
	Poll(ctx context.Context, out Outputs) (Progress, error)
	Close()
}

// Outputs emit to the two PCollections of [ReadFeed].
type Outputs struct {
	Element func(beam.EventTime, beam.T)
	Block   Emit
}

// Progress is how far a reader has come.
type Progress struct {
	Watermark int64
	Position  []byte
}

// ReadFeed gives a feed's elements, which have this type, and its KV<int64, []byte> blocks. The id must be that of no
// other source. The feed may be changed until the pipeline is run.
func ReadFeed(s beam.Scope, id string, feed *coders.Config, parts int, element reflect.Type) (elements, encoded beam.PCollection) {
	declare(s, feed, parts)
	numbers := beam.ParDo(s, &partsFn{parts}, beam.Impulse(s))
	return beam.ParDo2(s, &pollFn{ID: id, Feed: feed, Parts: parts, Host: blocks.NewHost()}, numbers, beam.TypeDefinition{Var: beam.TType, T: element})
}

// partsFn gives each part an element of its own, because that is what a runner spreads over its workers.
type partsFn struct{ Parts int }

func (*partsFn) Repeatable() {}

func (f *partsFn) ProcessElement(_ []byte, emit func(int64)) {
	for part := range int64(f.Parts) {
		emit(part)
	}
}

type pollFn struct {
	Watermarked[int64, place]
	ID       string
	Feed     *coders.Config
	Parts    int
	Host     blocks.Host
	Gatherer coders.Config
	Wait     adapt.Wait
	// Starts is empty, or has the first position of each part.
	Starts  [][]byte
	Recalls recall
	// These say how Flink runs the job.
	Streaming       bool
	CheckpointEvery time.Duration
}

func (f *pollFn) OnFlink(checkpointEvery time.Duration) {
	f.Streaming, f.CheckpointEvery = true, checkpointEvery
}

func (f *pollFn) OnlyReadBy(doFn any) { f.Gatherer = blocks.GathererOf(doFn) }

func (f *pollFn) AwaitedFor(wait adapt.Wait) { f.Wait = wait }

func (f *pollFn) Setup(ctx context.Context) error {
	switch on := f.Host.Runner(ctx); {
	case on == triggers.Direct:
		return cause.Mark(errors.New("beam.Run can't run a stream on the direct runner; call Tidemark's runners.Run in its place"))
	case on == triggers.Flink && !f.Streaming:
		return cause.Mark(errors.New("this stream has reached Flink in batch mode, where it would never give a result; " +
			"call Tidemark's runners.Run in place of beam.Run, which can't set Flink's options"))
	}
	return nil
}

func (f *pollFn) CreateInitialRestriction(part int64) place {
	if len(f.Starts) == 0 {
		return place{}
	}
	return place{Position: f.Starts[part]}
}

func (*pollFn) SplitRestriction(_ int64, at place) []place { return []place{at} }

func (*pollFn) RestrictionSize(int64, place) float64 { return 1 }

func (*pollFn) CreateTracker(at place) *sdf.LockRTracker {
	return sdf.NewLockRTracker(&tracker{at: at})
}

func (f *pollFn) ProcessElement(ctx context.Context, estimator *sdf.ManualWatermarkEstimator, rt *sdf.LockRTracker, part int64,
	element func(beam.EventTime, beam.T), block Emit,
) (sdf.ProcessContinuation, error) {
	at := rt.GetRestriction().(place)
	if at.Ended {
		return sdf.StopProcessing(), nil
	}
	if err := f.Recalls.write(ctx, *f.Feed, part, at.Position); err != nil {
		return sdf.StopProcessing(), cause.Mark(err)
	}
	start := Start{int(part), f.Parts, at.Position, at.Poll > 0, f.CheckpointEvery, f.Gatherer, f.Wait}
	if f.Host.Runner(ctx) == "" { // It is taken to store each bundle, as Dataflow does.
		start.StoredWithin = 5 * time.Second
	}
	progress, err := readerSlotOf(slotID(f.ID, part)).take(ctx, *f.Feed, start, at.Poll, Outputs{element, block})
	switch {
	case err == io.EOF: //nolint:errorlint // One that wraps it is a failure.
		rt.TryClaim(place{Ended: true})
		return sdf.StopProcessing(), nil
	case err != nil:
		return sdf.StopProcessing(), cause.Mark(err)
	case progress.Watermark > estimator.State.UnixMilli():
		estimator.UpdateWatermark(time.UnixMilli(progress.Watermark))
	}
	rt.TryClaim(place{Poll: at.Poll + 1, Position: progress.Position})
	return sdf.ResumeProcessingIn(0), nil
}

func slotID(id string, part int64) string { return id + "/" + strconv.FormatInt(part, 10) }

// Watermarked gives a splittable DoFn, of elements E and restrictions R, a watermark that it sets itself.
type Watermarked[E, R any] struct{}

// InitialWatermarkEstimatorState is the beginning of time.
func (Watermarked[E, R]) InitialWatermarkEstimatorState(beam.EventTime, R, E) int64 {
	return mtime.MinTimestamp.Milliseconds()
}

// CreateWatermarkEstimator restores an estimator.
func (Watermarked[E, R]) CreateWatermarkEstimator(watermark int64) *sdf.ManualWatermarkEstimator {
	return &sdf.ManualWatermarkEstimator{State: time.UnixMilli(watermark)}
}

// WatermarkEstimatorState stores an estimator.
func (Watermarked[E, R]) WatermarkEstimatorState(estimator *sdf.ManualWatermarkEstimator) int64 {
	return estimator.State.UnixMilli()
}
