// Package windowtest tests windowed Beam pipelines. A test scripts elements, builds its transforms on the resulting
// stream, and says what must come out:
//
//	test := windowtest.New[Click](t)
//	test.Add(first, second).Add(straggler)
//	s, clicks := test.Stream()
//	out, err := transforms.Aggregate(s, clicks, rules, transforms.Count[Click]{})
//	…
//	windowtest.Expect(test, out.Results, transforms.Pane[int64]{…})
//	windowtest.ExpectLate(test, out.Late, straggler)
//	test.Run()
//
// If the elements have an eventtime.Stamp, the script is a topic. It fills in their stamps and moves its watermark as
// kafka.ReadAs does, so the rules of production give the verdicts of production. [Test.Partition] gives it more partitions.
//
// A script that calls [Test.Watermark] or [Test.AddAt] keeps time by hand instead, unless it also calls Partition or
// [Test.StampBy]. So does one whose elements have no stamp, or have stamps that the test has filled in itself.
//
// [Other] gives a test a second input, for a join.
//
// A test runs on the direct runner, and opens no port. It runs on Prism only if the pipeline needs that, as Beam's own
// groupings of a stream do, and on another runner if Beam's --runner flag names one. The workers must see the test's
// temporary folder, as those of a local Flink do.
package windowtest

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/testing/ptest"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

// At gives a time of day, "10:01" or "10:01:30.250", on 1 January 2025 in UTC. It panics on any other text.
func At(clock string) time.Time {
	if len(clock) == len("15:04") {
		clock += ":00"
	}
	t, err := time.Parse(time.DateTime, "2025-01-01 "+clock)
	if err != nil {
		panic("windowtest.At takes a time like 10:01 or 10:01:30.250: " + err.Error())
	}
	return t
}

// Window gives the window between two times, as [At] reads them.
func Window(start, end string) eventtime.Window {
	return eventtime.Window{Start: At(start).UnixMilli(), End: At(end).UnixMilli()}
}

// A Test is a script of elements of type T, the pipeline that reads it, and what is expected of that.
type Test[T any] struct {
	// Execute runs the pipeline. Default: as the package says.
	Execute func(*beam.Pipeline) (beam.PipelineResult, error)
	// Pace makes a stream wait this long after each move of the watermark. Prism lets a pipeline come to
	// rest between the steps of a script. Flink doesn't, so there an element can overtake the timers before it.
	Pace time.Duration

	*script
	first  *Input[T]
	ran    bool
	checks []func()
}

// New starts a test. The test fails if it never calls Run.
func New[T any](t testing.TB) *Test[T] {
	test := &Test[T]{Execute: execute(t), script: &script{t: t, pipeline: beam.NewPipeline()}}
	test.pace, test.first = &test.Pace, newInput[T](test.script)
	t.Cleanup(func() {
		if !test.ran && !t.Failed() && !t.Skipped() {
			t.Error("windowtest: Run was never called, so nothing was checked")
		}
	})
	return test
}

func execute(t testing.TB) func(*beam.Pipeline) (beam.PipelineResult, error) {
	return func(p *beam.Pipeline) (beam.PipelineResult, error) {
		options := runner.Options{Name: cmp.Or(*ptest.Runner, ptest.DefaultRunner())}
		switch {
		case options.Name != runner.Prism && options.Name != runner.Direct:
			return ptest.RunWithMetrics(p)
		case *ptest.Runner == "" && !runner.NeedsPrism(p):
			options.Name = runner.Direct
		}
		return options.Run(t.Context(), p)
	}
}

// Add makes elements arrive together. A topic's watermark moves after them. In any other script their Beam timestamp is
// the watermark, as from a source that knows only arrival times.
func (test *Test[T]) Add(elements ...T) *Test[T] {
	test.t.Helper()
	test.first.Add(elements...)
	return test
}

// AddAt makes elements arrive with this Beam timestamp.
func (test *Test[T]) AddAt(timestamp time.Time, elements ...T) *Test[T] {
	test.t.Helper()
	test.first.AddAt(timestamp, elements...)
	return test
}

// Watermark moves the runner's watermark forward. A transform takes its allowed lateness from that, so with 30 s
// allowed, the window that ends at 10:01 closes at Watermark(At("10:01:30")). In a topic it stands for the time that
// passes under IdleAfter, and later elements of any partition are judged by it.
func (test *Test[T]) Watermark(t time.Time) *Test[T] {
	test.t.Helper()
	test.first.Watermark(t)
	return test
}

// Wait moves the runner's time of day forward, for Beam's processing-time triggers. Flink refuses it.
func (test *Test[T]) Wait(d time.Duration) *Test[T] {
	test.t.Helper()
	test.checkOpen()
	test.steps = append(test.steps, step{Wait: d, Waits: true})
	return test
}

// Stream ends the script by moving the watermark to the end of time, and gives it as an unbounded PCollection<T>.
func (test *Test[T]) Stream() (beam.Scope, beam.PCollection) {
	test.t.Helper()
	return test.pipeline.Root(), test.first.Stream()
}

// Bounded gives the script's elements as a bounded PCollection<T>. The script's watermarks play no part.
func (test *Test[T]) Bounded() (beam.Scope, beam.PCollection) {
	test.t.Helper()
	return test.pipeline.Root(), test.first.Bounded()
}

// Must stops the test if err, such as that of building a transform, is not nil.
func (test *Test[T]) Must(err error) {
	test.t.Helper()
	test.must(err)
}

// Run runs the pipeline and reports each expectation that it didn't meet. It gives Tidemark's counters by name,
// such as "read" and "late", without those that are zero. Those of rules with a Name are under "NAME.read" and so on.
func (test *Test[T]) Run() map[string]int64 {
	test.t.Helper()
	test.ran = true
	for _, fault := range test.faults {
		test.must(fault())
	}
	result, err := test.Execute(test.pipeline)
	if err != nil {
		message, found := cause.Find(err.Error())
		if !found {
			message = err.Error()
		}
		test.t.Fatalf("the pipeline failed: %s", message)
	}
	for _, check := range test.checks {
		check()
	}
	counters := map[string]int64{}
	for _, counter := range result.Metrics().AllMetrics().Counters() {
		if name, ours := strings.CutPrefix(counter.Namespace()+"."+counter.Name(), blocks.Namespace+"."); ours && counter.Result() != 0 {
			counters[name] += counter.Result()
		}
	}
	return counters
}
