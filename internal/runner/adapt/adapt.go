// Package adapt has the ways in which a DoFn can ask to be fitted to its runner. A pipeline is built before its runner
// is known, so package runner does that as it starts the pipeline.
package adapt

import (
	"context"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
)

// A Direct is a DoFn that needs state, timers or checkpoints, and has another form for the direct runner.
//
// There a stream runs as one bundle after another, and bounded input is all in the first. A step's FinishBundle follows those
// of all the steps before it, so that is when it learns their watermark.
type Direct interface {
	OnDirect(*Watermarks) (doFn any)
}

// Watermarks are those of one step on the direct runner, in milliseconds.
type Watermarks struct {
	// In gives the least Out of the nearest such steps upstream, or [Ended] if there are none.
	In func() int64
	// Out is set by the step. The pipeline is done when all have reached [Ended].
	Out int64
}

// Ended is the watermark of a stream that has no more elements.
const Ended = int64(mtime.MaxTimestamp)

// A Repeatable is a DoFn whose impulse may fire in every bundle.
type Repeatable interface{ Repeatable() }

// A StableInput is a DoFn that makes the input of the next steps stable. It has two outputs of KV<int64, []byte>, of which they read
// only the first. Flink is to hold that back until a checkpoint has it, and to give them the second as well, at once.
type StableInput interface{ HoldsBack() }

// A Streaming is a DoFn that is told when Flink will run it in streaming mode, and how often it takes a checkpoint,
// which is 0 for never.
type Streaming interface {
	OnFlink(checkpointEvery time.Duration)
}

// A Pinned is a source whose start may depend on the moment, as "the latest offsets" do. Pin settles it before a job that
// has no checkpoint is started, so that a restart begins at the same place. It may keep a file in the folder of the job's state.
type Pinned interface {
	Pin(ctx context.Context, dir string) error
}

// A Source is a DoFn that is told which DoFn alone reads its first output, or nil, so that it can do that one's work itself.
type Source interface{ OnlyReadBy(doFn any) }

// A Wait is what a step needs to hear of a source, by the source's watermark.
type Wait int

const (
	// ForEventTime is the usual: the watermark follows the source's event times, so a quiet source holds it back.
	ForEventTime Wait = iota
	// ForEventTimeOrEnd also lets a source that has been read to its end move its watermark to the time of day.
	ForEventTimeOrEnd
	// ForEnd is for a table in any order, whose watermark is to move only then.
	ForEnd
)

// A Waiting is a DoFn that says what it waits for.
type Waiting interface{ WaitsFor() Wait }

// An Awaited is a source that is told what all the steps that go by its watermark wait for.
type Awaited interface{ AwaitedFor(Wait) }
