package windowtest

import (
	"reflect"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/testing/teststream"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// A script has the steps of all a test's inputs, in their order.
type script struct {
	t        testing.TB
	pipeline *beam.Pipeline
	pace     *time.Duration
	inputs   int
	steps    []step
	// over says that some input has been built. Turns is then valid, if that is a topic or one of several streams.
	over  bool
	turns beam.PCollection
	// faults are asked for just before the pipeline runs.
	faults []func() error
}

// A step gives one input some elements, in one bundle, and may move its watermark. One that waits does neither.
type step struct {
	Input   int
	Numbers []int64
	// Watermark is the input's after the step.
	Watermark int64
	Wait      time.Duration
	// Waits is set even if that is for no time.
	Waits bool
}

func (s *script) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *script) checkOpen() {
	s.t.Helper()
	if s.over {
		s.t.Fatal("windowtest: the script is over once Stream or Bounded has been called")
	}
}

// An Input is a further input of a test, such as the right side of a join. It has a watermark of its own.
type Input[T any] struct {
	script    *script
	number    int
	elements  scriptFn
	watermark int64
	built     bool
	topic     topic
}

// Other gives a test a further input. The calls on all its inputs make one script, in the order in which they are made.
//
//	payments := windowtest.Other[Payment](test)
//	test.Add(order).Watermark(windowtest.At("12:00"))
//	payments.Add(payment).Watermark(windowtest.At("11:00"))
//	s, orders := test.Stream()
//	paid, err := transforms.Join(s, orders, payments.Stream(), …)
func Other[T, First any](test *Test[First]) *Input[T] {
	test.t.Helper()
	test.checkOpen()
	return newInput[T](test.script)
}

func newInput[T any](s *script) *Input[T] {
	s.inputs++
	return &Input[T]{
		script: s, number: s.inputs - 1, watermark: mtime.MinTimestamp.Milliseconds(),
		elements: scriptFn{Type: beam.EncodedType{T: reflect.TypeFor[T]()}, AfterMove: map[int64]bool{}},
	}
}

// Add is as [Test.Add].
func (in *Input[T]) Add(elements ...T) *Input[T] {
	in.script.t.Helper()
	return in.add(in.watermark, elements)
}

// AddAt is as [Test.AddAt].
func (in *Input[T]) AddAt(timestamp time.Time, elements ...T) *Input[T] {
	in.script.t.Helper()
	in.topic.byHand = true
	return in.add(timestamp.UnixMilli(), elements)
}

func (in *Input[T]) add(timestamp int64, elements []T) *Input[T] {
	in.script.t.Helper()
	in.script.checkOpen()
	coder := new(coders.Coder[T])
	var numbers []int64
	for _, element := range elements {
		body, err := coder.Encode(element)
		in.script.must(err)
		numbers = append(numbers, int64(len(in.elements.Bodies)))
		in.elements.Bodies = append(in.elements.Bodies, body)
		in.elements.Timestamps = append(in.elements.Timestamps, timestamp)
		in.topic.partitionOf = append(in.topic.partitionOf, in.topic.current)
		in.topic.hasStamps = in.topic.hasStamps || hasStamp(element)
	}
	if len(numbers) > 0 {
		in.script.steps = append(in.script.steps, step{Input: in.number, Numbers: numbers, Watermark: in.watermark})
	}
	return in
}

// Watermark is as [Test.Watermark], and moves that of this input alone.
func (in *Input[T]) Watermark(t time.Time) *Input[T] {
	in.script.t.Helper()
	in.script.checkOpen()
	if t.UnixMilli() <= in.watermark {
		in.script.t.Fatalf("windowtest: a watermark can only move forward, and %v is not after %v", t.UTC(), time.UnixMilli(in.watermark).UTC())
	}
	in.topic.byHand = true
	in.watermark, in.elements.AfterMove[int64(len(in.elements.Bodies))] = t.UnixMilli(), true
	in.script.steps = append(in.script.steps, step{Input: in.number, Watermark: in.watermark})
	return in
}

// Stream is as [Test.Stream]. The watermarks of all the inputs go to the end of time together.
func (in *Input[T]) Stream() beam.PCollection {
	in.script.t.Helper()
	if len(in.elements.Bodies) == 0 && in.script.inputs == 1 {
		in.script.t.Fatal("windowtest: a stream needs at least one element; call Add before Stream")
	}
	s := in.build()
	in.elements.Steps = in.script.stepsOf(in.number)
	if in.isTopic() {
		return in.asTopic(s, in.script.play)
	} else if in.script.inputs > 1 {
		return in.script.play(s, &in.elements)
	}
	in.elements.Pace = *in.script.pace
	return beam.ParDo(s, &in.elements, in.onlyStream(), in.elements.typed())
}

// onlyStream gives the numbers of a test's only input, under its watermark.
func (in *Input[T]) onlyStream() beam.PCollection {
	in.script.t.Helper()
	stream := teststream.NewConfig()
	for _, step := range in.script.steps {
		switch {
		case step.Waits:
			stream.AdvanceProcessingTime(step.Wait.Milliseconds())
		case step.Numbers == nil:
			in.script.must(stream.AdvanceWatermark(step.Watermark))
		default:
			in.script.must(stream.AddElementList(in.elements.Timestamps[step.Numbers[0]], step.Numbers))
		}
	}
	in.script.must(stream.AdvanceWatermarkToInfinity())
	return teststream.Create(in.script.pipeline.Root(), stream)
}

// stepsOf gives the script as one input sees it, to its end. The steps of the others leave it as it is.
func (s *script) stepsOf(input int) (steps []step) {
	watermark := mtime.MinTimestamp.Milliseconds()
	for _, next := range s.steps {
		if next.Input != input || next.Waits {
			next = step{Input: input, Watermark: watermark}
		}
		steps, watermark = append(steps, next), next.Watermark
	}
	return append(steps, step{Input: input, Watermark: adapt.Ended})
}

// Bounded is as [Test.Bounded].
func (in *Input[T]) Bounded() beam.PCollection {
	in.script.t.Helper()
	s := in.build()
	if in.isTopic() {
		in.elements.Steps = in.script.stepsOf(in.number)
		return in.asTopic(s, playBounded)
	}
	return playBounded(s, &in.elements)
}

func playBounded(s beam.Scope, elements *scriptFn) beam.PCollection {
	numbers := make([]int64, len(elements.Bodies))
	for i := range numbers {
		numbers[i] = int64(i)
	}
	return beam.ParDo(s, &boundedScriptFn{elements}, beam.CreateList(s, numbers), elements.typed())
}

func (in *Input[T]) build() beam.Scope {
	in.script.t.Helper()
	if in.built {
		in.script.checkOpen()
	}
	in.built, in.script.over = true, true
	return in.script.pipeline.Root().Scope("windowtest.Script")
}
