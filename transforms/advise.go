package transforms

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Advice is how much lateness some elements need. RecommendedMillis is the value to use, AllowedLatenessMillis the
// least that meets the target on these elements, and Warnings says what weakens them. It marshals to the JSON that
// docs/choosing-lateness.md describes, without the members for groups and incremental runs.
type Advice advice.Advice

// MarshalJSON adds the format's version.
func (a Advice) MarshalJSON() ([]byte, error) { return advice.Advice(a).MarshalJSON() }

// Evidence says how far an [Advice] can be trusted.
type Evidence = advice.Evidence

// The kinds of evidence. With any but EvidenceSteady, a warning says more.
const (
	// EvidenceSteady means that the target was met on the later parts of the elements.
	EvidenceSteady = advice.Steady
	// EvidenceUnsteady means that it was not, or that nothing could be tested.
	EvidenceUnsteady = advice.Unsteady
	// EvidenceTooFew means that the elements are too few for the target.
	EvidenceTooFew = advice.TooFew
	// EvidenceNone means that the order of the elements says nothing of their arrival.
	EvidenceNone = advice.NoEvidence
)

func init() {
	coders.Register(&measureFn{})
	coders.Register(&adviseFn{})
	register.Emitter1[Advice]()
	registerTypes(reflect.TypeFor[Advice]())
	beam.RegisterFunction(encodeAdvice)
	beam.RegisterFunction(decodeAdvice)
	beam.RegisterCoder(reflect.TypeFor[Advice](), encodeAdvice, decodeAdvice)
}

func encodeAdvice(a Advice) ([]byte, error) { return json.Marshal(a) }

func decodeAdvice(data []byte) (a Advice, err error) {
	err = json.Unmarshal(data, &a)
	return a, err
}

// Advise measures a bounded PCollection<T>, and gives a PCollection<Advice> of one element: the allowed lateness
// with which these rules keep the target's share of elements, such as 0.995, which a target of 0 stands for.
//
// The rules need Arrival or Position. Without Windows, the advice is safe for any. Their AllowedLateness and Trigger
// are not used. Duplicates and rejected elements are left out.
func Advise[T any](s beam.Scope, input beam.PCollection, rules Rules[T], target float64) (beam.PCollection, error) {
	question := advice.Question{
		Rules:  windowing.Rules{Windows: rules.Windows, LateRule: rules.LateRule},
		Target: cmp.Or(advice.Target(target), advice.DefaultTarget), HasArrival: rules.Arrival != nil,
	}
	s = s.Scope("tidemark.Advise")
	encoded, err := rules.stampLatest(s, input)
	if err := errors.Join(err, question.Target.Validate()); err != nil {
		return beam.PCollection{}, fmt.Errorf("transforms.Advise: %w", err)
	}
	asked := wire.Encode(question)
	measured := beam.ParDo(s, &measureFn{Question: asked}, encoded)
	return beam.ParDo(s, &adviseFn{Question: asked}, beam.Impulse(s), beam.SideInput{Input: measured}), nil
}

// stampLatest gives runs of events that know the greatest event time before them.
func (r Rules[T]) stampLatest(s beam.Scope, input beam.PCollection) (beam.PCollection, error) {
	if input.IsValid() && !blocks.IsBounded(input) || !r.ordered() {
		return beam.PCollection{}, errors.New("it needs the whole of an order of arrival; give it bounded input, and set Rules.Arrival or Rules.Position")
	}
	if r.WatermarkPerKey {
		return beam.PCollection{}, errors.New("it doesn't take Rules.WatermarkPerKey; give the key as Rules.Partition, with Rules.RunnerWatermark if the elements have stamps")
	}
	if r.AllowedLateness = 0; r.Windows.Kind() == "" {
		r.Windows = eventtime.Tumbling(time.Second) // Any will do for stamping.
	}
	p, err := r.plan(s, input)
	if err := errors.Join(err, r.refuseVersions()); err != nil {
		return beam.PCollection{}, err
	}
	return p.events(s, input, blocks.ByKey)
}

// A measurement is what one bundle found.
type measurement struct {
	Stats    advice.Stats
	Rejected int64
}

type measureFn struct {
	Question []byte

	question advice.Question
	meter    *advice.Meter
	rejected int64
}

func (f *measureFn) Setup() (err error) {
	f.question, err = wire.Decode[advice.Question](f.Question)
	return err
}

func (f *measureFn) StartBundle(func([]byte)) { f.meter, f.rejected = advice.NewMeter(f.question), 0 }

func (f *measureFn) ProcessElement(block []byte, _ func([]byte)) error {
	f.meter.Skip()
	return blocks.EachStamped(block, windowing.Rules{}, func(e *blocks.Event) {
		if e.Rejection != nil {
			f.rejected++
		} else if !e.Duplicate {
			f.meter.Add(advice.Event{Time: e.Time, Arrival: e.Arrival, Latest: e.Watermark})
		}
	})
}

func (f *measureFn) FinishBundle(emit func([]byte)) {
	emit(wire.Encode(measurement{f.meter.Stats, f.rejected}))
}

// adviseFn starts from an impulse, so that empty input is answered too.
type adviseFn struct{ Question []byte }

func (f *adviseFn) ProcessElement(_ []byte, measured func(*[]byte) bool, emit func(Advice)) error {
	question, err := wire.Decode[advice.Question](f.Question)
	if err != nil {
		return err
	}
	var all measurement
	err = coders.Each(measured, func(m measurement) error {
		all.Stats.Merge(&m.Stats)
		all.Rejected += m.Rejected
		return nil
	})
	if err != nil {
		return err
	}
	answer := all.Stats.Advise(question)
	if all.Rejected > 0 {
		answer.Warn("The advice leaves out %s with no usable time, or dated in the future.", textfmt.Count(all.Rejected, "element"))
	}
	emit(Advice(answer))
	return nil
}
