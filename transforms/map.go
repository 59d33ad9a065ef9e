package transforms

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

func init() {
	register.Function2x0(func(beam.T, func(beam.U)) {})
	coders.RegisterHot(func(f *mapFn) any { return f.ProcessElement })
	register.Emitter1[beam.U]()
}

// Map makes a U of each element of a PCollection<T>, and gives it the element's stamp. So the transforms after it judge a U
// by its partition's watermark, as they would the T. If T has an eventtime.Stamp, U needs a field of that type too.
//
// The function must be a top-level one that was passed to [Register]. The stamp holds for the time that the source gave
// the T. To window by another, see [Restamp].
func Map[T, U any](s beam.Scope, input beam.PCollection, convert func(T) U) (beam.PCollection, error) {
	out, err := mapElements[T, U](s.Scope("tidemark.Map"), input, convert, false)
	if err != nil {
		return out, fmt.Errorf("transforms.Map: %w", err)
	}
	return out, nil
}

// FlatMap is [Map] for a function that gives any number of elements. With none, it is a filter.
func FlatMap[T, U any](s beam.Scope, input beam.PCollection, convert func(T) []U) (beam.PCollection, error) {
	out, err := mapElements[T, U](s.Scope("tidemark.FlatMap"), input, convert, true)
	if err != nil {
		return out, fmt.Errorf("transforms.FlatMap: %w", err)
	}
	return out, nil
}

func mapElements[T, U any](s beam.Scope, input beam.PCollection, convert any, flat bool) (beam.PCollection, error) {
	if reflect.ValueOf(convert).IsNil() {
		return beam.PCollection{}, errors.New("the function is nil")
	}
	from, to := reflect.TypeFor[T](), reflect.TypeFor[U]()
	name, err := coders.NameOf("the function", convert)
	if err := errors.Join(err, checkElements[T](input), coders.CheckType[U](), checkCarried(from, to)); err != nil {
		return beam.PCollection{}, err
	}
	mapping := blocks.Mapping{Function: name, Flat: flat}
	out := beam.ParDo(s, &mapFn{Mapping: mapping}, input, beam.TypeDefinition{Var: beam.UType, T: to})
	if source := blocks.SourceAt(s, input); source.Reread != nil {
		blocks.AddSource(s, mapped(source, out, mapping))
	}
	return out, nil
}

func checkCarried(from, to reflect.Type) error {
	switch {
	case stampsOf(from) == nil:
	case stampIn(from).path == nil:
		return fmt.Errorf("%v has several stamps, so nothing says which to carry; give it a field `Stamp eventtime.Stamp` of its own", from)
	case stampIn(to).path == nil:
		return fmt.Errorf("%v has no place for the stamp of %v; give it the field `Stamp eventtime.Stamp`, or use beam.ParDo if it is not to be windowed", to, from)
	}
	return nil
}

// mapped describes what a mapping makes of a source's output, so that this can be read again too.
func mapped(source blocks.Source, out beam.PCollection, mapping blocks.Mapping) blocks.Source {
	return blocks.Source{
		Output: out, Unchecked: source.Unchecked,
		Follows: func(asking blocks.Asking) (bool, error) {
			asking.Mapped = true
			return source.Follows(asking)
		},
		Reread: func(s beam.Scope, restamping blocks.Restamping) blocks.Source {
			restamping.Mappings = slices.Concat([]blocks.Mapping{mapping}, restamping.Mappings)
			return source.Reread(s, restamping)
		},
	}
}

// mapFn knows the two types from its function, so that they needn't be registered together.
type mapFn struct {
	Mapping blocks.Mapping

	convert reflect.Value
	// These point to the element in hand, and to one that was made of it.
	from, to           reflect.Value
	fromStamp, toStamp stampField
}

func (f *mapFn) Setup() (err error) {
	if f.convert, err = coders.Find(f.Mapping.Function); err != nil {
		return cause.Mark(err)
	}
	from, to := f.convert.Type().In(0), f.convert.Type().Out(0)
	if f.Mapping.Flat {
		to = to.Elem()
	}
	f.from, f.to, f.fromStamp, f.toStamp = reflect.New(from), reflect.New(to), stampIn(from), stampIn(to)
	return nil
}

func (f *mapFn) ProcessElement(element beam.T, emit func(beam.U)) {
	f.from.Elem().Set(reflect.ValueOf(element))
	stamp := *f.fromStamp.in(f.from.Interface())
	made := f.convert.Call([]reflect.Value{f.from.Elem()})[0]
	if !f.Mapping.Flat {
		emit(f.stamped(made, stamp))
		return
	}
	for i := range made.Len() {
		emit(f.stamped(made.Index(i), stamp))
	}
}

func (f *mapFn) stamped(made reflect.Value, stamp eventtime.Stamp) any {
	if f.fromStamp.path == nil {
		return made.Interface()
	}
	f.to.Elem().Set(made)
	f.toStamp.set(f.to.Elem(), stamp)
	return f.to.Elem().Interface()
}
