package windowtest

import (
	"cmp"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/testing/teststream"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

func init() {
	for _, fn := range []any{scriptFn{}, boundedScriptFn{}, keyTurnFn{}, playFn{}} {
		coders.Register(fn)
	}
}

type emitter = func(beam.EventTime, beam.T)

// scriptFn looks elements up by number, because Flink's TestStream carries only numbers.
type scriptFn struct {
	Type       beam.EncodedType
	Bodies     [][]byte
	Timestamps []int64
	AfterMove  map[int64]bool
	Pace       time.Duration

	coder *coders.Coder[beam.T]
	// Steps are the script as this input sees it.
	Steps []step
}

func (f *scriptFn) typed() beam.TypeDefinition {
	return beam.TypeDefinition{Var: beam.TType, T: f.Type.T}
}

func (f *scriptFn) Setup() { f.coder = coders.CoderOf[beam.T](f.Type.T) }

func (f *scriptFn) ProcessElement(number int64, emit emitter) error {
	if f.AfterMove[number] {
		time.Sleep(f.Pace)
	}
	element, err := f.coder.Decode(f.Bodies[number])
	if err == nil {
		emit(beam.EventTime(f.Timestamps[number]), element)
	}
	return err
}

func (f *scriptFn) play(next step, emit emitter) (err error) {
	for _, number := range next.Numbers {
		err = cmp.Or(err, f.ProcessElement(number, emit))
	}
	return err
}

func (*scriptFn) Repeatable() {}

func (f *scriptFn) OnDirect(watermarks *adapt.Watermarks) any { return &directScriptFn{*f, watermarks} }

// directScriptFn plays one step for each impulse.
type directScriptFn struct {
	script     scriptFn
	watermarks *adapt.Watermarks
}

func (f *directScriptFn) Setup() { f.script.Setup() }

func (f *directScriptFn) ProcessElement(_ []byte, emit emitter) error {
	if len(f.script.Steps) == 0 {
		return nil
	}
	next := f.script.Steps[0]
	f.script.Steps, f.watermarks.Out = f.script.Steps[1:], next.Watermark
	return f.script.play(next, emit)
}

// boundedScriptFn is scriptFn with no other form for the direct runner.
type boundedScriptFn struct{ Script *scriptFn }

func (f *boundedScriptFn) Setup() { f.Script.Setup() }

func (f *boundedScriptFn) ProcessElement(number int64, emit emitter) error {
	return f.Script.ProcessElement(number, emit)
}

// A pipeline can have only one TestStream, and so one watermark. With several inputs, that stream has the numbers of the
// steps, and its watermark is far ahead. Each input holds its own back with a timer.
const (
	beforeFirstStep = -1
	farAhead        = 1 << 52
)

// takeTurns gives the PCollection<KV<int64, int64>> of those numbers, under one key.
func (s *script) takeTurns() beam.PCollection {
	s.t.Helper()
	if s.turns.IsValid() {
		return s.turns
	}
	stream := teststream.NewConfig()
	s.must(stream.AddElementList(mtime.MinTimestamp.Milliseconds(), []int64{beforeFirstStep}))
	for n, step := range s.steps {
		// Prism comes to rest before each move of the watermark.
		s.must(stream.AdvanceWatermark(farAhead + int64(n)))
		if step.Waits {
			stream.AdvanceProcessingTime(step.Wait.Milliseconds())
		} else {
			s.must(stream.AddElementList(farAhead+int64(n), []int64{int64(n)}))
		}
	}
	s.must(stream.AdvanceWatermarkToInfinity())
	s.turns = beam.ParDo(s.pipeline.Root(), &keyTurnFn{}, teststream.Create(s.pipeline.Root(), stream))
	return s.turns
}

type keyTurnFn struct{}

func (*keyTurnFn) ProcessElement(number int64) (key, turn int64) { return 0, number }

func (*keyTurnFn) Repeatable() {}

func (*keyTurnFn) OnDirect(watermarks *adapt.Watermarks) any {
	watermarks.Out = adapt.Ended
	return func(impulse []byte) []byte { return impulse }
}

// play gives a stream of the elements, which may be changed until the pipeline is run.
func (s *script) play(scope beam.Scope, elements *scriptFn) beam.PCollection {
	s.t.Helper()
	return beam.ParDo(scope, &playFn{Script: elements, Pace: *s.pace, Hold: timers.InEventTime("hold")}, s.takeTurns(), elements.typed())
}

// playFn plays a topic, or one of several inputs.
type playFn struct {
	Script *scriptFn
	Pace   time.Duration
	Hold   timers.EventTime
}

func (f *playFn) Setup() { f.Script.Setup() }

func (f *playFn) ProcessElement(tp timers.Provider, _, turn int64, emit emitter) error {
	next := step{Watermark: mtime.MinTimestamp.Milliseconds()}
	if turn != beforeFirstStep {
		next = f.Script.Steps[turn]
	}
	time.Sleep(f.Pace)
	// Of a timer that is set twice for one time, Prism may release the earlier hold, and then panics.
	fires := mtime.EndOfGlobalWindowTime - mtime.Time(int64(len(f.Script.Steps))-turn)
	f.Hold.Set(tp, fires.ToTime(), timers.WithOutputTimestamp(time.UnixMilli(next.Watermark)))
	return f.Script.play(next, emit)
}

// OnTimer has nothing to do: firing ends the hold.
func (*playFn) OnTimer(timers.Provider, int64, timers.Context, emitter) {}

func (f *playFn) OnDirect(watermarks *adapt.Watermarks) any { return f.Script.OnDirect(watermarks) }
