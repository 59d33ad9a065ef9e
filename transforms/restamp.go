package transforms

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

func init() { blocks.RegisterRestamper(newRestamper) }

// Restamp gives the elements of a Kafka source with the watermark of a second time, which is that of these rules. Each
// partition has its own, so the verdicts are the same at any pace, and windows close by it whatever the first time does.
//
// A transform that is given the source's own elements does this by itself, if its Rules.Time is another function than the
// source's. Call Restamp after [Map] or [FlatMap], where nothing tells a second time from a copy of the first.
//
// A Beam source has one watermark, so the topics are read once more, and the functions of Map and FlatMap are called once more.
// No other step may lie between the source and Restamp. An element that lacks the second time moves no watermark, and the
// next transform rejects it. A record that the source has rejected stays out.
func Restamp[T any](s beam.Scope, input beam.PCollection, rules Rules[T]) (beam.PCollection, error) {
	faults := []error{checkInput[T](input)}
	timing := rules.timing(&faults)
	source := blocks.SourceAt(s, input)
	if rules.Time == nil {
		faults = append(faults, errors.New("Rules.Time is nil, and must give the second time"))
	}
	if stampOf[T]().path == nil {
		faults = append(faults, fmt.Errorf("%v has no place for a stamp; give it the field `Stamp eventtime.Stamp`", reflect.TypeFor[T]()))
	}
	if source.Reread == nil {
		faults = append(faults, errors.New("the input can't be read a second time; give it the elements of kafka.ReadAs or kafka.Read, "+
			"or what Map and FlatMap have made of those, and for Pub/Sub read a second subscription with these rules"))
	}
	if err := errors.Join(faults...); err != nil {
		return beam.PCollection{}, fmt.Errorf("transforms.Restamp: %w", err)
	}
	return reread(s.Scope("tidemark.Restamp"), source, &timing, blocks.TimeName(rules.Time)).Output, nil
}

// followTime tells the input's source of the rules' time. If its stamps follow another, it gives a second reading.
func (r Rules[T]) followTime(s beam.Scope, input beam.PCollection, timing *blocks.Timing[T]) (restamped blocks.Source, err error) {
	source := blocks.SourceAt(s, input)
	if source.Follows == nil {
		return restamped, nil
	}
	judged := r.usesStamps() && r.AllowedLateness != eventtime.Unlimited
	ordersItself := blocks.IsBounded(input) && r.orderedWithoutStamps()
	asking := blocks.Asking{TimeName: blocks.TimeName(r.Time), Timing: timing, NeedsStamps: judged && !ordersItself}
	follows, err := source.Follows(asking)
	if err != nil || follows || !judged {
		return restamped, err
	}
	return reread(s, source, timing, asking.TimeName), nil
}

func reread(s beam.Scope, source blocks.Source, timing blocks.Dater, timeName string) blocks.Source {
	again := source.Reread(s, blocks.NewRestamping(source.Output.Type().Type(), timing, timeName))
	again.Reread = source.Reread
	again.Follows = func(asking blocks.Asking) (bool, error) {
		return asking.Suits(timeName), nil
	}
	blocks.AddSource(s, again)
	return again
}

func newRestamper(how blocks.Restamping) (blocks.Restamper, error) {
	dater, err := coders.Build[blocks.Dater](how.Timing)
	r := &restamper{dater: dater, held: reflect.New(how.Type.T), stampAt: stampIn(how.Type.T)}
	for _, mapping := range how.Mappings {
		step := &mapFn{Mapping: mapping}
		err = errors.Join(err, step.Setup())
		r.steps = append(r.steps, step)
	}
	return r, err
}

type restamper struct {
	steps []*mapFn
	dater blocks.Dater
	// held points to the element in hand.
	held    reflect.Value
	stampAt stampField
}

func (r *restamper) Restamp(element any, timestamp int64, stamp eventtime.Stamp, give func(int64, any)) (reach int64, counts bool) {
	reach = eventtime.BeginningOfTime
	eachMapped(r.steps, element, func(made any) {
		r.held.Elem().Set(reflect.ValueOf(made))
		dating := r.dater.DateAt(r.held.Interface(), timestamp, stamp.Received)
		stamp.Time = dating.Timestamp()
		r.stampAt.set(r.held.Elem(), stamp)
		if dating.Counts() {
			reach, counts = max(reach, dating.Reach()), true
		}
		give(stamp.Time, r.dater.Load(r.held.Interface()))
	})
	return reach, counts
}

func eachMapped(steps []*mapFn, element any, visit func(any)) {
	if len(steps) == 0 {
		visit(element)
		return
	}
	steps[0].ProcessElement(element, func(made beam.U) { eachMapped(steps[1:], made, visit) })
}
