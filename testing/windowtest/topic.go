package windowtest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/transforms"
)

// A topic is what an input needs to stamp its elements.
type topic struct {
	// partitionOf has that of each element, and current that of the next. Last is the highest number named.
	partitionOf   []int
	current, last int
	// asked says that the test has called Partition or StampBy, and byHand that it has called Watermark or AddAt.
	asked, byHand bool
	// hasStamps says that the test has filled in a stamp itself.
	hasStamps bool
	// stamping is nil until the event time is known.
	stamping *blocks.Restamping
}

// Partition makes the elements that are added next arrive in this partition of the topic. They start in partition 0, and the
// topic has every number up to the highest. An element is judged by those before it in its own partition, and windows close
// when the slowest partition has passed them. So an empty one keeps them all open until the script ends.
//
//	test.Partition(0).Add(early, later).Partition(1).Add(behind)
func (test *Test[T]) Partition(number int) *Test[T] {
	test.t.Helper()
	test.first.Partition(number)
	return test
}

// StampBy takes the rules that production gives to kafka.ReadAs, which date the topic's elements. Default: those of the first
// transform that is given the elements as they are. So a test needs it if a step such as transforms.Map or Lookup comes first.
//
// An element that the rules reject moves no watermark, and goes on to be rejected by the transform.
func (test *Test[T]) StampBy(rules transforms.Rules[T]) *Test[T] {
	test.t.Helper()
	test.first.StampBy(rules)
	return test
}

// Partition is as [Test.Partition].
func (in *Input[T]) Partition(number int) *Input[T] {
	in.script.t.Helper()
	in.script.checkOpen()
	if number < 0 {
		in.script.t.Fatalf("windowtest: partitions are numbered from 0, and this is %d", number)
	}
	in.topic.asked, in.topic.current, in.topic.last = true, number, max(in.topic.last, number)
	return in
}

// StampBy is as [Test.StampBy].
func (in *Input[T]) StampBy(rules transforms.Rules[T]) *Input[T] {
	in.script.t.Helper()
	in.script.checkOpen()
	var faults []error
	timing := blocks.TimingOf(rules.Time, rules.Arrival, rules.MaxFuture, rules.Deleted, &faults)
	if !coders.Registered[blocks.Timing[T]]() {
		faults = append(faults, fmt.Errorf("windowtest: %[1]v is not registered; call transforms.Register[%[1]v] in an init function", reflect.TypeFor[T]()))
	}
	in.script.must(errors.Join(faults...))
	in.topic.asked, in.topic.stamping = true, new(blocks.NewRestamping(reflect.TypeFor[T](), &timing, blocks.TimeName(rules.Time)))
	return in
}

func (in *Input[T]) isTopic() bool {
	in.script.t.Helper()
	_, stampable := stampField(reflect.TypeFor[T]())
	switch {
	case in.topic.asked && !stampable:
		in.script.t.Fatalf("windowtest: %v has nowhere to carry its partition's watermark; give it the field `Stamp eventtime.Stamp`", reflect.TypeFor[T]())
	case in.topic.asked && in.topic.hasStamps:
		in.script.t.Fatal("windowtest: a topic stamps its elements itself, so leave their Stamp empty")
	}
	return in.topic.asked || stampable && !in.topic.byHand && !in.topic.hasStamps
}

var errNoTime = errors.New("windowtest: nothing says which time the topic's watermark follows; " +
	"call StampBy with the rules that production gives to kafka.ReadAs")

// asTopic gives the input as a source, which the transforms can tell of their time. Play gives the PCollection of a script.
func (in *Input[T]) asTopic(s beam.Scope, play func(beam.Scope, *scriptFn) beam.PCollection) beam.PCollection {
	in.script.t.Helper()
	first := new(in.elements)
	if in.topic.stamping != nil {
		*first = in.stamped(*in.topic.stamping)
	}
	source := blocks.Source{Output: play(s, first), Unchecked: !in.topic.asked}
	source.Follows = func(asking blocks.Asking) (bool, error) {
		switch {
		case in.topic.stamping != nil:
			return asking.Suits(in.topic.stamping.TimeName), nil
		case asking.Mapped && asking.NeedsStamps:
			return false, errNoTime
		case !asking.Mapped && (in.topic.asked || asking.NeedsStamps && asking.TimeName != ""):
			in.topic.stamping = new(blocks.NewRestamping(reflect.TypeFor[T](), asking.Timing, asking.TimeName))
			*first = in.stamped(*in.topic.stamping)
		}
		return true, nil
	}
	source.Reread = func(s beam.Scope, restamping blocks.Restamping) blocks.Source {
		return blocks.Source{Output: play(s, new(in.stamped(restamping)))}
	}
	blocks.AddSource(s, source)
	in.script.faults = append(in.script.faults, func() error {
		if in.topic.asked && in.topic.stamping == nil {
			return errNoTime
		}
		return nil
	})
	return source.Output
}

// stamped gives the script as a reader of the topic would, with each step as one batch.
func (in *Input[T]) stamped(restamping blocks.Restamping) scriptFn {
	in.script.t.Helper()
	restamper, err := restamping.Open()
	in.script.must(err)
	var (
		from, to  = new(coders.Coder[T]), coders.CoderOf[any](restamping.Type.T)
		out       = scriptFn{Type: restamping.Type, AfterMove: map[int64]bool{}}
		latest    = slices.Repeat([]int64{eventtime.BeginningOfTime}, in.topic.last+1)
		offsets   = make([]int64, len(latest))
		watermark = eventtime.BeginningOfTime
	)
	for _, scripted := range in.elements.Steps {
		batch := step{Input: scripted.Input}
		add := func(timestamp int64, element any) {
			body, err := to.Encode(element)
			in.script.must(err)
			batch.Numbers = append(batch.Numbers, int64(len(out.Bodies)))
			out.Bodies, out.Timestamps = append(out.Bodies, body), append(out.Timestamps, timestamp)
		}
		for _, number := range scripted.Numbers {
			element, err := from.Decode(in.elements.Bodies[number])
			in.script.must(err)
			p := in.topic.partitionOf[number]
			stamp := eventtime.Stamp{Partition: in.partitionName(p), Position: offsets[p], Latest: max(latest[p], watermark), Received: time.Now().UnixMilli()}
			offsets[p]++
			if reach, counts := restamper.Restamp(element, in.elements.Timestamps[number], stamp, add); counts {
				latest[p] = max(latest[p], reach)
			}
		}
		watermark = max(watermark, slices.Min(latest))
		if scripted.Watermark > eventtime.EarliestTime {
			watermark = max(watermark, scripted.Watermark)
		}
		batch.Watermark = max(watermark, scripted.Watermark)
		out.Steps = append(out.Steps, batch)
	}
	return out
}

func (in *Input[T]) partitionName(number int) string {
	return topicPrefix + strconv.Itoa(in.number) + "/" + strconv.Itoa(number)
}
