package transforms

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
)

// Replayed is what [Replay] gives.
type Replayed struct {
	// Results holds a Pane[V] for each window that changed, and retracts the sessions that were absorbed.
	Results beam.PCollection
	// States holds the new State of each window that changed. Keep them with the old ones, for the next replay.
	States beam.PCollection
	// Waiting holds each Late[T] that has missed a window whose State hasn't come yet. Give it to the next replay too.
	Waiting beam.PCollection
	// Unhealable holds each Late[T] that no replay can count, with the reason in its field of that name. To heal its windows,
	// run the pipeline on the whole input, bounded and with unlimited lateness.
	Unhealable beam.PCollection
}

// Replay folds late elements into the dead windows that missed them, without the original input. After its panes
// are applied, the results are those of unlimited lateness, unless some elements are Unhealable.
// [Store] and [ReplayStored] keep its inputs for you.
//
// States is a bounded PCollection<State> of all that [Aggregate] and earlier replays have given; those that were
// replaced are ignored. A state that holds another accumulator than fn's fails the job; see [Migrate]. So does one of
// other windows than the rules'.
//
// Late is a bounded PCollection<Late[T]>. An element counts once by its ID, however often it is given to this replay or
// to later ones. One with no ID counts each time. The same inputs give the same outputs.
//
// The stream may still be running. An element whose window or session is alive there comes back in Waiting, and a
// session that the stream ends later is joined to those of replays by the next one.
func Replay[T, A, V any](s beam.Scope, states, late beam.PCollection, rules Rules[T], fn CombineFn[T, A, V]) (Replayed, error) {
	out, err := replay(s.Scope("tidemark.Replay"), states, late, rules, fn, "")
	if err != nil {
		return out, fmt.Errorf("transforms.Replay: %w", err)
	}
	return out, nil
}

// replay keeps the new states in the store, if it is given one.
func replay[T, A, V any](s beam.Scope, states, late beam.PCollection, rules Rules[T], fn CombineFn[T, A, V], store string) (out Replayed, err error) {
	combine, err := configureCombine(fn)
	err = errors.Join(err, rules.timeRules().Validate(), checkElements[State](states), checkElements[Late[T]](late))
	if err == nil && (!blocks.IsBounded(states) || !blocks.IsBounded(late)) {
		err = errors.New("the states and the late elements must be bounded; store those of a stream, and replay them in a batch")
	}
	if err != nil {
		return out, err
	}
	how := folding{Combine: combine, Discards: rules.Trigger.Discards()}
	states = beam.ParDo(s, &keyStateFn{rules.Windows}, inGlobalWindow(s, states))
	late, out.Unhealable = beam.ParDo2(s, &keyLateFn[T]{Windows: rules.Windows, Name: rules.Name}, inGlobalWindow(s, late))
	byKey := beam.CoGroupByKey(s, states, late)
	reports, waiting := beam.ParDo2(s, &replayFn[T, A, V]{Rules: rules.timeRules(), Folding: how, Repeats: store != "" && !how.Discards}, byKey)
	if store != "" {
		reports = beam.ParDo(s, &storeFirstFn{Dir: store}, reports)
	}
	out.Results, out.States = beam.ParDo2(s, &panesFn[V]{Delta: how.Discards}, blocks.Rewind(s, reports))
	out.Waiting = waiting
	origin := originOf(rules.Name, rules.Windows, fn, how)
	origin.Replays = true
	blocks.SetOrigin(out.Results, origin)
	return out, nil
}

// The steps before the shuffle refuse other windows than the rules', so that nothing has been given or stored by then.

const replayWithOwnWindows = "replay with the windows of the transform that gave it"

type keyStateFn struct{ Windows eventtime.Windows }

func (f *keyStateFn) ProcessElement(state State) (string, State, error) {
	if !isOneOf(state.Window, f.Windows) {
		return "", state, cause.Mark(fmt.Errorf("the state of key %q is of %v, which is no window of %s; %s",
			state.Key, state.Window, textOf(f.Windows), replayWithOwnWindows))
	}
	return state.Key, state, nil
}

type keyLateFn[T any] struct {
	Windows eventtime.Windows
	Name    string
	Probe   watch.Probe
}

func (f *keyLateFn[T]) Watch(probe watch.Probe) watch.Role {
	f.Probe = probe
	return watch.Role{Name: f.Name, Asides: map[int]string{1: watch.Unhealable}}
}

func (f *keyLateFn[T]) ProcessElement(ctx context.Context, late Late[T], keyed func(string, Late[T]), unhealable func(Late[T])) error {
	if late.Unhealable != "" {
		f.Probe.SetAside(ctx, watch.Unhealable, 1)
		unhealable(late)
		return nil
	}
	_, err := missedBy(late, f.Windows)
	if err == nil {
		keyed(late.Key, late)
	}
	return cause.Mark(err)
}

// textOf includes the offset.
func textOf(windows eventtime.Windows) string {
	text, _ := windows.MarshalText() // It never fails.
	return string(text)
}

func isOneOf(w eventtime.Window, windows eventtime.Windows) bool {
	if windows.Kind() == eventtime.KindSession {
		return w.End-w.Start >= windows.Size().Milliseconds()
	}
	return slices.Contains(holding(w.Last(), windows), w)
}

// holding gives the windows of a time, or the session that it opens.
func holding(t int64, windows eventtime.Windows) (found []eventtime.Window) {
	if windows.Kind() == eventtime.KindSession {
		return []eventtime.Window{{Start: t, End: t + windows.Size().Milliseconds()}}
	}
	for span := windows.Of(t); !span.Empty(); span.From++ {
		found = append(found, windows.At(span.From))
	}
	return found
}

// missedBy gives the windows that lack an element. They are longer than its own after a [RollUp].
func missedBy[T any](l Late[T], windows eventtime.Windows) (missed []eventtime.Window, err error) {
	all := holding(l.Time, windows)
	for _, own := range l.Missed {
		switch {
		case slices.Contains(all, own):
			missed = append(missed, own)
		case windows.Kind() == eventtime.KindSession || slices.ContainsFunc(all, func(w eventtime.Window) bool { return !within(own, w) }):
			return nil, fmt.Errorf("a late element has missed %v, which doesn't fit the windows of %s; %s", own, textOf(windows), replayWithOwnWindows)
		default:
			missed = append(missed, all...)
		}
	}
	return missed, nil
}
