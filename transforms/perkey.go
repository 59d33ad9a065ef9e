package transforms

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/typex"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

// AggregatePerKey is [Aggregate] for a PCollection<KV<K, T>>, with any key that Beam can encode. Name the key's type
// in the call, and pass the CombineFn to [RegisterCombinePerKey]:
//
//	out, err := transforms.AggregatePerKey[Shop](s, ordersByShop, rules, &RevenueFn{})
//
// Results holds KeyedPane[K, V]. Late, Rejected, Duplicates and Unwindowed are as from Aggregate, each in a KV with
// its key. Rules.Key must be nil.
func AggregatePerKey[K, T, A, V any](s beam.Scope, input beam.PCollection, rules Rules[T], fn CombineFn[T, A, V]) (out Aggregated, err error) {
	s = s.Scope("tidemark.AggregatePerKey")
	if err = checkKeyed[K, V](input); err == nil {
		out, err = buildAggregate(s, input, rules, fn)
	}
	if err != nil {
		return Aggregated{}, fmt.Errorf("transforms.AggregatePerKey: %w", err)
	}
	out.Results = withKeys[K, V](s, out.Results)
	return out, nil
}

// ReplayPerKey is [Replay] for what [AggregatePerKey] gave. Late is a PCollection<KV<K, Late[T]>>, and Results holds
// KeyedPane[K, V]. Waiting and Unhealable hold Late[T], without the keys.
func ReplayPerKey[K, T, A, V any](s beam.Scope, states, late beam.PCollection, rules Rules[T], fn CombineFn[T, A, V]) (out Replayed, err error) {
	s = s.Scope("tidemark.ReplayPerKey")
	if err := checkKeyed[K, V](late); err != nil {
		return out, fmt.Errorf("transforms.ReplayPerKey: %w", err)
	}
	if out, err = Replay(s, states, beam.DropKey(s, late), rules, fn); err == nil {
		out.Results = withKeys[K, V](s, out.Results)
	}
	return out, err
}

func checkKeyed[K, V any](input beam.PCollection) error {
	switch key := reflect.TypeFor[K](); {
	case !input.IsValid():
		return errors.New("the PCollection is not valid")
	case !typex.IsKV(input.Type()) || input.Type().Components()[0].Type() != key:
		return fmt.Errorf("the input holds %v, where pairs with keys of %v are wanted", input.Type(), key)
	case !coders.Registered[keyedPaneFn[K, V]]():
		return fmt.Errorf("the CombineFn is not registered for these keys; pass one to transforms.RegisterCombinePerKey[%v] in an init function", key)
	}
	return nil
}

func withKeys[K, V any](s beam.Scope, panes beam.PCollection) beam.PCollection {
	return beam.ParDo(s, &keyedPaneFn[K, V]{}, panes)
}

type keyedPaneFn[K, V any] struct{ keys coders.Keys }

func (f *keyedPaneFn[K, V]) Setup() { f.keys = coders.KeysOf(reflect.TypeFor[K]()) }

func (f *keyedPaneFn[K, V]) ProcessElement(p Pane[V]) (KeyedPane[K, V], error) {
	parsed, err := f.keys.Parse(p.Key)
	key, _ := parsed.(K)
	return KeyedPane[K, V]{key, p.Window, p.Timing, p.Revision, p.Retracted, p.Value, p.Delta}, err
}

// Values gives the Results of a transform as a PCollection<KV<K, V>>, as beam.CombinePerKey would. K is string for a
// Pane[V]. Each value's Beam timestamp is the last instant of its window.
//
// Every pane gives a value, so this suits triggers.Final. A value can't say that it is withdrawn, so a retraction
// fails the job. With corrected sessions, use [PanesByKey].
func Values(s beam.Scope, panes beam.PCollection) (beam.PCollection, error) {
	return asPairs(s, "Values", panes, false)
}

// PanesByKey gives the Results of a transform as a PCollection<KV<string, Pane[V]>> or <KV<K, KeyedPane[K, V]>>.
func PanesByKey(s beam.Scope, panes beam.PCollection) (beam.PCollection, error) {
	return asPairs(s, "PanesByKey", panes, true)
}

// A paired is a Pane or a KeyedPane.
type paired interface {
	pair() (key, value any, retracted bool)
	held() heldPane
	window() eventtime.Window
}

func isPane[T any]() bool {
	return reflect.TypeFor[T]().Kind() == reflect.Struct && reflect.TypeFor[T]().Implements(reflect.TypeFor[paired]())
}

func (p Pane[V]) window() eventtime.Window         { return p.Window }
func (p KeyedPane[K, V]) window() eventtime.Window { return p.Window }

func (p Pane[V]) held() heldPane {
	return heldPane{Row: rowOf(p.Key, p.Window, p.Revision, p.Delta), Revision: p.Revision, Retracted: p.Retracted}
}

func (p KeyedPane[K, V]) held() heldPane {
	return heldPane{Row: rowOf(p.Key, p.Window, p.Revision, p.Delta), Revision: p.Revision, Retracted: p.Retracted}
}

func (p Pane[V]) pair() (key, value any, retracted bool)         { return p.Key, p.Value, p.Retracted }
func (p KeyedPane[K, V]) pair() (key, value any, retracted bool) { return p.Key, p.Value, p.Retracted }

func asPairs(s beam.Scope, name string, panes beam.PCollection, whole bool) (beam.PCollection, error) {
	if !panes.IsValid() || !panes.Type().Type().Implements(reflect.TypeFor[paired]()) {
		return beam.PCollection{}, fmt.Errorf("transforms.%s: it takes the Results of Aggregate or Replay, and was given %v", name, panes)
	}
	pane := panes.Type().Type()
	key, _ := pane.FieldByName("Key")
	value, _ := pane.FieldByName("Value")
	if whole {
		value.Type = pane
	}
	return beam.ParDo(s.Scope("tidemark."+name), &pairFn{whole}, panes,
		beam.TypeDefinition{Var: beam.XType, T: key.Type}, beam.TypeDefinition{Var: beam.YType, T: value.Type}), nil
}

type pairFn struct{ Whole bool }

func (f *pairFn) ProcessElement(pane beam.T) (beam.X, beam.Y, error) {
	switch key, value, retracted := pane.(paired).pair(); {
	case f.Whole:
		return key, pane, nil
	case retracted:
		return nil, nil, cause.Mark(errors.New("transforms.Values met a retracted session or window, which a value can't express; use transforms.PanesByKey"))
	default:
		return key, value, nil
	}
}
