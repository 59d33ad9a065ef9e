package transforms

import (
	"context"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

// A Pair is an element with its match, from [Lookup] or [Join]. The transforms judge it by the stamp and the position of
// Left, so [Aggregate] takes it as it is. Its Beam timestamp is Left's event time, or from Lookup the one that Left had.
type Pair[L, R any] struct {
	Left L
	// Right is nil if Left has no match.
	Right *R
	// MatchUnknown says that Join could not look for a match: Left has no valid time, or came after the elements that it
	// could match had been let go. No transform counts such a pair: it is rejected for its time, or else it is late.
	MatchUnknown bool `json:",omitempty"`
}

// RegisterJoin lets workers run [Lookup] and [Join] with these two types. It is also [Register] for both, and for
// their [Pair]. Call it in an init function.
func RegisterJoin[L, R any](functions ...any) {
	Register[L](functions...)
	Register[R]()
	Register[Pair[L, R]]()
	coders.Register(pairsFn[L, R]{})
	register.Emitter2[beam.EventTime, Pair[L, R]]()
}

// A joined is a Pair, or a struct that embeds one.
type joined interface{ lacksMatch() bool }

// lacksMatch reports whether the match of this join, or of one before it, is unknown.
func (p Pair[L, R]) lacksMatch() bool {
	if !isPair(reflect.TypeFor[L]()) || p.MatchUnknown {
		return p.MatchUnknown
	}
	return any(p.Left).(joined).lacksMatch()
}

func isPair(t reflect.Type) bool { return isOurs(t) && t.Implements(reflect.TypeFor[joined]()) }

func isOurs(t reflect.Type) bool { return t.PkgPath() == reflect.TypeFor[State]().PkgPath() }

// The indexes of a Pair's fields.
const leftField, rightField, matchUnknownField = 0, 1, 2

// positionPath gives the way to the field with the tag `tidemark:",position"`, through the Left of pairs, or nil.
func positionPath(t reflect.Type) (path []int) {
	for ; isPair(t); t = t.Field(leftField).Type {
		path = append(path, leftField)
	}
	if field := record.PositionField(t); field >= 0 {
		return append(path, field)
	}
	return nil
}

// positionIn points to an element's position, or is nil.
func positionIn[T any](element *T, path []int) *int64 {
	if path == nil {
		return nil
	}
	return reflect.ValueOf(element).Elem().FieldByIndex(path).Addr().Interface().(*int64)
}

// clearMatches leaves a pair only its first Left, and any other element as it is.
func clearMatches(element reflect.Value) {
	for ; isPair(element.Type()); element = element.Field(leftField) {
		element.Field(rightField).SetZero()
		element.Field(matchUnknownField).SetZero()
	}
}

// pairsFn gives the pairs of reports.
type pairsFn[L, R any] struct {
	Stream    bool
	Namespace string

	meter  blocks.Meter
	lefts  coders.Codec[L]
	rights coders.Codec[R]
}

func (f *pairsFn[L, R]) Setup() { f.lefts, f.rights = coders.For[L](f.Stream), coders.For[R](f.Stream) }

func (f *pairsFn[L, R]) ProcessElement(ctx context.Context, report []byte, emit func(beam.EventTime, Pair[L, R])) error {
	return cause.Mark(blocks.EachPair(f.meter.Context(ctx), f.Namespace, report, func(encoded blocks.Pair) error {
		pair, err := f.decode(encoded)
		if err == nil {
			emit(beam.EventTime(encoded.Timestamp), pair)
		}
		return err
	}))
}

func (f *pairsFn[L, R]) decode(encoded blocks.Pair) (pair Pair[L, R], err error) {
	pair.MatchUnknown = encoded.Match == blocks.Unknown
	if pair.Left, err = f.lefts.Decode(encoded.Left); err != nil || encoded.Match != blocks.Matched {
		return pair, err
	}
	right, err := f.rights.Decode(encoded.Right)
	pair.Right = &right
	return pair, err
}
