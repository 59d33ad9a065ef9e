package transforms

import (
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

// Register lets workers run these transforms on elements of type T, with the functions that their rules name.
// Call it in an init function. It also registers [Count] and [Measures] of T.
func Register[T any](functions ...any) {
	for _, function := range functions {
		beam.RegisterFunction(function)
	}
	registerTypes(reflect.TypeFor[T](), reflect.TypeFor[Late[T]](), reflect.TypeFor[Rejected[T]]())
	registerHotPaths[T]()
	for _, fn := range []any{
		verdictsFn[T]{}, pairVerdictsFn[T]{}, keyLateFn[T]{}, lateSentFn[T]{}, correctClockFn[T]{},
		bySessionFn[T]{}, redoFn[T]{}, firstOfIDFn[T]{}, readFilesFn[T]{}, amountsFn[T]{},
		blocks.Timing[T]{}, storeStatesFn[T]{}, storeLateFn[T]{}, loadFn[T]{}, oneOfEachFn[T]{},
	} {
		coders.Register(fn)
	}
	RegisterCombine(Count[T]{})
	RegisterCombine(Measures[T]())
}

// registerHotPaths spares reflection to the calls that Beam makes for each element. The empty functions only name signatures.
func registerHotPaths[T any]() {
	register.Function3x1(func(beam.EventTime, T, sendAt) error { return nil })
	coders.RegisterHot(func(f *readFn[T]) any { return f.ProcessElement })
	register.Function4x1(func(beam.EventTime, beam.X, T, sendAt) error { return nil })
	coders.RegisterHot(func(f *readPairFn[T]) any { return f.ProcessElement })
	register.Function4x0(func(beam.Window, int64, T, func(T)) {})
	coders.RegisterHot(func(f *liveWindowsFn[T]) any { return f.ProcessElement })
	register.Function4x1(func(beam.Window, []byte, T, func(beam.X, T)) error { return nil })
	coders.RegisterHot(func(f *livePairsFn[T]) any { return f.ProcessElement })
	register.Emitter1[T]()
	register.Emitter2[beam.X, T]()
	register.Emitter2[beam.EventTime, T]()
	register.Emitter3[beam.EventTime, int64, T]()
	register.Emitter3[beam.EventTime, []byte, T]()
	register.Emitter2[beam.EventTime, Late[T]]()
}

// RegisterCombine lets workers run [Aggregate] and [Replay] with this type of CombineFn. Call it in an init function.
func RegisterCombine[T, A, V any](fn CombineFn[T, A, V]) {
	if wrapper, ok := fn.(*adapted[T, A, V]); ok {
		wrapper.register()
	}
	registerTypes(reflect.TypeOf(fn), reflect.TypeFor[A](), reflect.TypeFor[V](), reflect.TypeFor[Pane[V]]())
	for _, step := range []any{aggregation[T, A, V]{}, precombineFn[T, A, V]{}, closeFn[T, A, V]{}, replayFn[T, A, V]{}, panesFn[V]{}} {
		coders.Register(step)
	}
	register.Emitter2[beam.EventTime, Pane[V]]()
}

// RegisterCombinePerKey is RegisterCombine for [AggregatePerKey] and [ReplayPerKey] with keys of type K:
//
//	transforms.RegisterCombinePerKey[Shop](&RevenueFn{})
func RegisterCombinePerKey[K, T, A, V any](fn CombineFn[T, A, V]) {
	RegisterCombine(fn)
	registerTypes(reflect.TypeFor[K](), reflect.TypeFor[KeyedPane[K, V]]())
	coders.Register(keyedPaneFn[K, V]{})
}

func init() {
	registerTypes(reflect.TypeFor[State](), reflect.TypeFor[sessionEvent](), reflect.TypeFor[RejectedRecord](), reflect.TypeFor[storedFile](), reflect.TypeFor[storeMarks]())
	register.Function3x1(stateEvents)
	register.Emitter2[beam.EventTime, State]()
	register.Emitter3[beam.EventTime, int64, []byte]()
	for _, fn := range []any{
		routeHealingFn{}, healBucketFn{}, matching{}, matchBucketFn{}, amending{}, amendBucketFn{},
		splitting{}, splitRunFn{}, splitSessionsFn{}, pairFn{}, listFilesFn{},
		migrateFn{}, stateRunsFn{}, keyStateFn{}, storeFirstFn{}, readStoreFn{},
	} {
		coders.Register(fn)
	}
}

// registerTypes skips the types that have no name of their own, which Beam knows already.
func registerTypes(types ...reflect.Type) {
	for _, t := range types {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if t.PkgPath() != "" {
			beam.RegisterType(t)
		}
	}
}
