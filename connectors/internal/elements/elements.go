// Package elements makes a user's elements of a source's messages, dates them and stamps them.
package elements

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/transforms"
)

func init() { coders.Register(&unpackFn{}) }

// A Spec says how messages become elements. It travels to the workers as JSON.
type Spec struct {
	Type beam.EncodedType
	// Timing is a *blocks.Timing of that type.
	Timing coders.Config
	// Raw says that the element is the connector's own record, which is never rejected.
	Raw bool
	// Decode names the user's function of that record. Without either, Spelling says how the command's reader fills the struct.
	Decode   string
	Spelling settings.Reading
}

// SpecOf checks how a T is to be read and dated. Decode is nil, or a func(R) (T, error) of the connector's record R.
func SpecOf[T, R any](rules transforms.Rules[T], decode any, spelling settings.Reading) (Spec, error) {
	spec, err := specOf[T, R](rules, decode, spelling)
	if t := spec.Type.T; t != nil && record.StampField(t) < 0 {
		err = errors.Join(err, fmt.Errorf("%v has nowhere to carry its partition's watermark; make it a struct with the field `Stamp eventtime.Stamp`", t))
	}
	return spec, err
}

// TableSpecOf is SpecOf for the rows of a table, which need no stamp and may have any time.
func TableSpecOf[T, R any](decode any, spelling settings.Reading) (Spec, error) {
	return specOf[T, R](transforms.Rules[T]{MaxFuture: eventtime.Unlimited}, decode, spelling)
}

func specOf[T, R any](rules transforms.Rules[T], decode any, spelling settings.Reading) (Spec, error) {
	t := reflect.TypeFor[T]()
	if !coders.Registered[blocks.Timing[T]]() {
		return Spec{}, fmt.Errorf("%[1]v is not registered; call transforms.Register[%[1]v] in an init function", t)
	}
	faults := []error{coders.CheckType[T](), plan.CheckSpelling(spelling)}
	if rules.MaxFuture < 0 {
		faults = append(faults, fmt.Errorf("MaxFuture is %v, but can't be negative", rules.MaxFuture))
	}
	spec, err := Spec{Type: beam.EncodedType{T: t}, Spelling: spelling}, error(nil)
	switch function, fits := decode.(func(R) (T, error)); {
	case decode == nil:
		_, err = record.SpecOf(t, spelling)
	case !fits || function == nil:
		err = fmt.Errorf("the option Decode is a %T, where a %T is wanted", decode, function)
	default:
		spec.Decode, err = coders.NameOf("the option Decode", decode)
	}
	faults = append(faults, err)
	spec.Timing, err = coders.Configure(new(blocks.TimingOf(rules.Time, rules.Arrival, rules.MaxFuture, rules.Deleted, &faults)))
	return spec, errors.Join(append(faults, err)...)
}

// A Decoder follows a Spec. It is for one goroutine.
type Decoder struct {
	spec Spec
	// recordOf gives the connector's record of a message.
	recordOf func(*stream.Message) any
	dater    blocks.Dater
	decode   reflect.Value
	fields   *record.StructDecoder
	picker   *stream.Picker
	// The element is made in held, to which pointer points. Stamp is nil, or its field.
	held    reflect.Value
	pointer any
	stamp   *eventtime.Stamp
}

// NewDecoder takes the function that gives the connector's own record of a message.
func NewDecoder(spec Spec, recordOf func(*stream.Message) any) (d *Decoder, err error) {
	pointer := reflect.New(spec.Type.T)
	d = &Decoder{spec: spec, recordOf: recordOf, held: pointer.Elem(), pointer: pointer.Interface()}
	if field := record.StampField(spec.Type.T); field >= 0 {
		d.stamp = d.held.Field(field).Addr().Interface().(*eventtime.Stamp)
	}
	d.dater, err = coders.Build[blocks.Dater](spec.Timing)
	switch {
	case err != nil || spec.Raw:
	case spec.Decode != "":
		d.decode, err = coders.Find(spec.Decode)
	default:
		fields, _ := record.SpecOf(spec.Type.T, spec.Spelling) // SpecOf has checked it.
		if d.fields, err = record.NewStructDecoder(d.pointer, fields); err == nil {
			d.picker = stream.NewPicker(d.fields.Fields)
		}
	}
	return d, err
}

// Pointer points to the last element, until the next message.
func (d *Decoder) Pointer() any { return d.pointer }

// Element gives a copy of it.
func (d *Decoder) Element() any { return d.dater.Load(d.pointer) }

// Decoded is what became of a message: an element, unless it is Rejected.
type Decoded struct {
	Rejected *transforms.RejectedRecord
	// Time is the element's Beam timestamp. Reach is how far it moves the greatest event time, if it Counts.
	Time, Reach int64
	Counts      bool
}

// Decode takes the message's own timestamp, which is the event time unless the rules name one.
func (d *Decoder) Decode(m *stream.Message, timestamp int64, stamp eventtime.Stamp) Decoded {
	var why record.Rejection
	if err := d.fill(m); err != nil {
		why = *record.RejectionOf(err)
	} else if dating := d.dater.DateAt(d.pointer, timestamp, stamp.Received); dating.Reason == "" || d.spec.Raw {
		stamp.Time = dating.Timestamp()
		if d.stamp != nil {
			*d.stamp = stamp
		}
		return Decoded{Time: stamp.Time, Reach: dating.Reach(), Counts: dating.Counts()}
	} else {
		why = record.Rejection{Reason: record.Reason(dating.Reason), Detail: dating.Detail}
	}
	return Decoded{Rejected: &transforms.RejectedRecord{
		Reason: string(why.Reason), Detail: why.Detail, File: stamp.Partition, Offset: stamp.Position, Record: bytes.Clone(m.Data),
	}}
}

// fill gives only a *record.Rejection.
func (d *Decoder) fill(m *stream.Message) error {
	switch {
	case d.spec.Raw:
		d.held.Set(reflect.ValueOf(d.recordOf(m)))
	case d.fields != nil:
		values, err := d.picker.Pick(m)
		if err != nil {
			return record.Unreadable(err)
		}
		return d.fields.FillFrom(values)
	default:
		results := d.decode.Call([]reflect.Value{reflect.ValueOf(d.recordOf(m))})
		if err, failed := results[1].Interface().(error); failed {
			return &record.Rejection{Reason: record.Malformed, Detail: err.Error()}
		}
		d.held.Set(results[0])
	}
	return nil
}

// PackRejected makes a block of rejected records.
func PackRejected(rejected []transforms.RejectedRecord) []byte { return wire.Encode(rejected) }

// UnpackRejected gives the PCollection<transforms.RejectedRecord> of such blocks, which are KV<int64, []byte>.
func UnpackRejected(s beam.Scope, packed beam.PCollection) beam.PCollection {
	return beam.ParDo(s, &unpackFn{meter: blocks.NewMeter(s)}, packed)
}

type unpackFn struct {
	Probe watch.Probe
	meter blocks.Meter
}

func (f *unpackFn) Watch(probe watch.Probe) watch.Role {
	f.Probe = probe
	return watch.Role{Kind: watch.PartOfSource, Asides: map[int]string{0: watch.Rejected}}
}

func (f *unpackFn) ProcessElement(ctx context.Context, _ int64, block []byte, emit func(transforms.RejectedRecord)) error {
	rejected, err := wire.Decode[[]transforms.RejectedRecord](block)
	f.meter.Count(ctx, "unreadable", int64(len(rejected)))
	f.Probe.SetAside(ctx, watch.Rejected, int64(len(rejected)))
	for _, r := range rejected {
		emit(r)
	}
	return cause.Mark(err)
}
