package transforms

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A stampField is the way to the eventtime.Stamp of a type, through nested and embedded structs.
type stampField struct {
	// path has the index of each field on the way, and name their names. The path is nil if the type has no stamp.
	path []int
	name string
	of   reflect.Type
	// indirect says that there is a pointer on the way.
	indirect bool
}

// stampFields holds what findStamps gave for each type.
var stampFields sync.Map

// stampsOf gives the outermost stamps of a type.
func stampsOf(t reflect.Type) []stampField {
	found, known := stampFields.Load(t)
	if !known {
		found, _ = stampFields.LoadOrStore(t, findStamps(t))
	}
	return found.([]stampField)
}

// stampOf gives the stamp that T's elements are judged by. Of several nested ones, none can be told to be the right one.
func stampOf[T any]() stampField { return stampIn(reflect.TypeFor[T]()) }

func stampIn(t reflect.Type) stampField {
	if stamps := stampsOf(t); len(stamps) == 1 || len(stamps) > 1 && len(stamps[0].path) == 1 {
		return stamps[0]
	}
	return stampField{}
}

// findStamps searches one level of nesting after another.
func findStamps(t reflect.Type) (stamps []stampField) {
	seen := map[reflect.Type]bool{}
	for level := []stampField{{of: t}}; len(level) > 0 && stamps == nil; {
		var next []stampField
		for _, outer := range level {
			seen[outer.of] = true
			next = append(next, outer.fields()...)
		}
		level = slices.DeleteFunc(next, func(field stampField) bool { return seen[field.of] })
		for _, field := range level {
			if field.of == reflect.TypeFor[eventtime.Stamp]() || field.of == reflect.TypeFor[*eventtime.Stamp]() {
				stamps = append(stamps, field)
			}
		}
	}
	return stamps
}

// fields gives the ways that lead on from f. None leads into a [Late] or a [Pane], whose elements have been judged,
// nor into the match of a [Pair].
func (f stampField) fields() (inner []stampField) {
	t := f.of
	if t.Kind() == reflect.Pointer {
		t, f.indirect = t.Elem(), true
	}
	if t.Kind() != reflect.Struct || isOurs(t) && !isPair(t) {
		return nil
	}
	for field := range t.Fields() {
		if isPair(t) && field.Index[0] != leftField {
			continue
		}
		if field.IsExported() || field.Anonymous {
			inner = append(inner, stampField{
				path: slices.Concat(f.path, field.Index), name: strings.TrimPrefix(f.name+"."+field.Name, "."),
				of: field.Type, indirect: f.indirect || field.Type.Kind() == reflect.Pointer,
			})
		}
	}
	return inner
}

// in gives the stamp of the element that pointer points to, or a new and empty one if it has none.
func (f stampField) in(pointer any) *eventtime.Stamp {
	value := reflect.Indirect(reflect.ValueOf(pointer).Elem())
	for _, index := range f.path {
		if value.IsValid() {
			value = reflect.Indirect(value.Field(index))
		}
	}
	if f.path == nil || !value.IsValid() {
		return new(eventtime.Stamp)
	}
	return value.Addr().Interface().(*eventtime.Stamp)
}

// set gives a stamp to an addressable element. It copies what lies behind a pointer, which other elements may share.
func (f stampField) set(element reflect.Value, stamp eventtime.Stamp) {
	for _, index := range f.path {
		element = unshared(element).Field(index)
	}
	*unshared(element).Addr().Interface().(*eventtime.Stamp) = stamp
}

func unshared(value reflect.Value) reflect.Value {
	if value.Kind() != reflect.Pointer {
		return value
	}
	own := reflect.New(value.Type().Elem())
	if !value.IsNil() {
		own.Elem().Set(value.Elem())
	}
	value.Set(own)
	return own.Elem()
}

// usesStamps reports whether the elements are judged by their stamps.
func (r Rules[T]) usesStamps() bool { return !r.RunnerWatermark && stampOf[T]().path != nil }

// A sourceCheck is what each element must have for its source's watermark to be the right one for it.
type sourceCheck struct {
	// Stamp asks for a stamp that a source has filled in, and Timestamp for the event time to be the Beam timestamp.
	Stamp, Timestamp bool
}

const orRunnersWatermark = "or set Rules.RunnerWatermark to have the runner's watermark judge them, " +
	"with verdicts that depend on timing (bounded input then needs Rules.Arrival or Rules.Position)"

// checkSources gives what a stream from these sources is checked for. It refuses a type that has lost their stamp.
func (r Rules[T]) checkSources(sources []blocks.Source) (check sourceCheck, err error) {
	if r.RunnerWatermark {
		return check, nil
	}
	for _, source := range sources {
		check.Stamp, check.Timestamp = check.Stamp || !source.Unstamped && !source.Unchecked, check.Timestamp || source.Unstamped
	}
	switch stamps := stampsOf(reflect.TypeFor[T]()); {
	case !check.Stamp || r.usesStamps():
		return check, nil
	case len(stamps) > 1:
		return check, fmt.Errorf("%v has both %s and %s, so nothing says which watermark judges it; give it a field `Stamp eventtime.Stamp` of its own, "+
			"and copy one of those into it, %s", reflect.TypeFor[T](), stamps[0].name, stamps[1].name, orRunnersWatermark)
	}
	return check, fmt.Errorf("%v has no eventtime.Stamp, so the elements have lost their source's watermark; give it the field `Stamp eventtime.Stamp`, "+
		"and make the elements with transforms.Map or FlatMap, which fill it in, %s", reflect.TypeFor[T](), orRunnersWatermark)
}

var errEmptyStamp = errors.New("an element has an empty eventtime.Stamp, so nothing says what had arrived before it; " +
	"make it with transforms.Map or FlatMap, or copy the stamp of what it was made from, " + orRunnersWatermark)

// checkElement fails if the watermark that an event would meet follows another time than its own, or has been lost.
func (f *readFn[T]) checkElement(e *blocks.Event, timestamp int64) error {
	stamp, r := f.stamp, &f.Reader
	switch {
	case e.Rejection != nil && e.Rejection.Reason != "future", r.Rules.AllowedLateness == eventtime.Unlimited:
		return nil
	case stamp.Partition != "" && stamp.Time != 0 && stamp.Time != e.Time:
		return fmt.Errorf("the element from %s at %d has the event time %s, and its stamp is of another time, %s, which its watermark follows; "+
			"give this transform's time to the source, or pass elements from Kafka through transforms.Restamp for a second watermark, %s",
			stamp.Partition, stamp.Position, timetext.FormatTime(e.Time), timetext.FormatTime(stamp.Time), orRunnersWatermark)
	case stamp.Partition != "":
		return nil
	case r.Sources.Stamp, r.NeedsStamp && *stamp == eventtime.Stamp{}:
		return errEmptyStamp
	case r.Sources.Timestamp && e.Time != timestamp:
		return fmt.Errorf("an element has the event time %s, and the watermark of pubsub.Read follows another time, which for this one is %s; "+
			"read the elements with pubsub.ReadAs, or name their time in ReadOptions.TimeAttribute, %s",
			timetext.FormatTime(e.Time), timetext.FormatTime(timestamp), orRunnersWatermark)
	}
	return nil
}
