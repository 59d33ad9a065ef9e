package deploy

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/typex"

	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/layout"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
)

// A transform is a part of a pipeline that keeps something. That is the state of its steps, or the fact that its impulses have fired.
type transform struct {
	// ID is given when it first joins a job, and is then kept.
	ID       string   `json:"id"`
	Kind     string   `json:"kind"`
	Name     string   `json:"name,omitempty"`
	Settings settings `json:"settings,omitempty"`
	// Inputs has the IDs of the nearest transforms upstream, sorted.
	Inputs []string `json:"inputs,omitempty"`
	// Steps names those that have state.
	Steps []string `json:"steps,omitempty"`
	// Surroundings is a hash of things that may change. It tells apart transforms that are alike in all else.
	Surroundings string `json:"surroundings"`

	// The rest is set only for the pipeline that is being started.
	stateful, impulses []*graph.MultiEdge
	inputs             []*transform
	surroundings       []string
	addable, added     bool
}

func (t *transform) stepName(i int) string { return t.ID + ": " + t.Steps[i] }

// bounded reports whether all that it keeps is that it has been read.
func (t *transform) bounded() bool { return len(t.Steps) == 0 }

func receiver(step *graph.MultiEdge) any {
	if step.DoFn == nil {
		return nil
	}
	return step.DoFn.Recv
}

func hasState(step *graph.MultiEdge) bool {
	if step.Op != graph.ParDo {
		return step.Op == graph.CoGBK
	}
	_, stable := receiver(step).(adapt.StableInput)
	_, hasTimers := step.DoFn.OnTimerFn()
	return stable || hasTimers || step.DoFn.IsSplittable() || len(step.DoFn.PipelineState()) > 0
}

// transformsOf gives each transform after its inputs.
func transformsOf(steps []*graph.MultiEdge) (all []*transform) {
	declared := map[*graph.Scope]*transform{}
	owners := map[*graph.MultiEdge]*transform{}
	for _, step := range steps {
		if step.Op != graph.Impulse && !hasState(step) {
			continue
		}
		scope, declaration := declarationOf(step)
		t := declared[scope]
		if t == nil {
			if scope == nil {
				declaration = undeclared(step, steps)
			}
			t = newTransform(declaration, labels(step.Scope(), nil))
			all = append(all, t)
		}
		if scope != nil {
			declared[scope] = t
		}
		owners[step] = t
		t.add(step, scope)
	}
	producers := map[*graph.Node]*graph.MultiEdge{}
	for _, step := range steps {
		for _, out := range step.Output {
			producers[out.To] = step
		}
	}
	for _, t := range all {
		t.findInputs(producers, owners)
		t.Surroundings = hashOf(t.surroundings)
	}
	return inputsFirst(all)
}

func inputsFirst(all []*transform) (sorted []*transform) {
	seen := map[*transform]bool{}
	var visit func([]*transform)
	visit = func(some []*transform) {
		for _, t := range some {
			if !seen[t] {
				seen[t] = true
				visit(t.inputs)
				sorted = append(sorted, t)
			}
		}
	}
	visit(all)
	return sorted
}

func newTransform(declared adapt.Transform, place []string) *transform {
	t := &transform{Kind: declared.Kind, Name: declared.Name, Settings: settingsOf(declared.Settings), addable: declared.Addable, surroundings: place}
	for _, s := range declared.Settings {
		if s.MayChange {
			t.surroundings = append(t.surroundings, s.Name, textOf(s.Value))
		}
	}
	return t
}

// add names a step by its DoFn, and by the scopes between it and that of its transform.
func (t *transform) add(step *graph.MultiEdge, declaredIn *graph.Scope) {
	if step.Op == graph.Impulse {
		t.impulses = append(t.impulses, step)
		return
	}
	base := shortName(step)
	if declaredIn != nil {
		base = path.Join(append(labels(step.Scope(), declaredIn), base)...)
	}
	t.stateful, t.Steps = append(t.stateful, step), append(t.Steps, unused(base, t.Steps))
}

// unused gives the name, with a number after it if it is taken.
func unused(name string, taken []string) string {
	numbered := name
	for n := 2; slices.Contains(taken, numbered); n++ {
		numbered = fmt.Sprintf("%s #%d", name, n)
	}
	return numbered
}

func (t *transform) findInputs(producers map[*graph.Node]*graph.MultiEdge, owners map[*graph.MultiEdge]*transform) {
	seen := map[*graph.MultiEdge]bool{}
	for pending := slices.Clone(t.stateful); len(pending) > 0; pending = pending[1:] {
		for _, in := range pending[0].Input {
			step := producers[in.From]
			if seen[step] {
				continue
			}
			seen[step] = true
			switch owner := owners[step]; {
			case owner == nil:
				pending = append(pending, step)
				if scope, _ := declarationOf(step); scope == nil {
					t.surroundings = append(t.surroundings, shortName(step), fieldsOf(step))
				}
			case owner != t && !slices.Contains(t.inputs, owner):
				t.inputs = append(t.inputs, owner)
			}
		}
	}
}

// declarationOf gives the innermost scope around a step that has one, or nil.
func declarationOf(step *graph.MultiEdge) (*graph.Scope, adapt.Transform) {
	for scope := step.Scope(); scope != nil; scope = scope.Parent {
		if declared, found := adapt.Declared(scope); found {
			return scope, declared
		}
	}
	return nil, adapt.Transform{}
}

// labels gives those of the scopes from within outer down to inner.
func labels(inner, outer *graph.Scope) []string {
	if inner == outer {
		return nil
	}
	return append(labels(inner.Parent, outer), inner.Label)
}

// shortName leaves out a DoFn's import path and type arguments.
func shortName(step *graph.MultiEdge) string {
	if step.DoFn == nil {
		return string(step.Op)
	}
	name, _, _ := strings.Cut(step.DoFn.Name(), "[")
	return path.Base(name)
}

func fieldsOf(step *graph.MultiEdge) string {
	if _, watched := receiver(step).(watch.Watched); watched { // Its probe is another at each start.
		return ""
	}
	fields, _ := json.Marshal(receiver(step)) // Beam reports a DoFn that can't be encoded.
	return string(fields)
}

func hashOf(texts []string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}

// undeclared describes a step of the user's own.
func undeclared(step *graph.MultiEdge, steps []*graph.MultiEdge) adapt.Transform {
	if step.Op == graph.Impulse {
		return boundedInput(step, steps)
	}
	var types []string
	for _, in := range step.Input {
		types = append(types, typeText(in.From.Type()))
	}
	windows := step.Input[0].From.WindowingStrategy()
	own := adapt.Transform{Kind: "grouping", Settings: []adapt.Setting{
		{Name: "the input type", Value: strings.Join(types, " and ")},
		{Name: "the windows", Value: windows.Fn},
		{Name: "the trigger", Value: fmt.Sprint(windows.Trigger, " ", windows.AccumulationMode)},
		{Name: "the allowed lateness in milliseconds", Value: windows.AllowedLateness},
	}}
	if step.DoFn == nil {
		return own
	}
	own.Kind, own.Name = "stateful DoFn", shortName(step)
	own.Settings = append(own.Settings, adapt.Setting{Name: "its fields", Value: fieldsOf(step), MayChange: true})
	for _, state := range step.DoFn.PipelineState() {
		kept := fmt.Sprintf("kind %d of %s", state.StateType(), layouts(state.KeyCoderType(), state.CoderType()))
		own.Settings = append(own.Settings, adapt.Setting{Name: fmt.Sprintf("the state %q", state.StateKey()), Value: kept})
	}
	timers, _ := step.DoFn.PipelineTimers()
	for _, timer := range timers {
		families := timer.Timers()
		for _, family := range slices.Sorted(maps.Keys(families)) {
			own.Settings = append(own.Settings, adapt.Setting{Name: fmt.Sprintf("the timer %q", family), Value: fmt.Sprint("time domain ", families[family])})
		}
	}
	if step.DoFn.IsSplittable() {
		own.Settings = append(own.Settings, adapt.Setting{Name: "the restriction type", Value: layout.Of((*graph.SplittableDoFn)(step.DoFn).RestrictionT())})
	}
	return own
}

// boundedInput describes an impulse by the first step that reads it.
func boundedInput(impulse *graph.MultiEdge, steps []*graph.MultiEdge) adapt.Transform {
	input := adapt.Transform{Kind: "input"}
	for _, step := range steps {
		if len(step.Input) == 0 || step.Input[0].From != impulse.Output[0].To {
			continue
		}
		if fn, describes := receiver(step).(adapt.Loading); describes {
			return fn.Loads()
		}
		input.Name = shortName(step)
		if input.Name == "beam.createFn" {
			input.Name, input.Settings = "beam.Create", []adapt.Setting{{Name: "the hash of the values", Value: hashOf([]string{fieldsOf(step)})}}
		}
		break
	}
	return input
}

func typeText(t typex.FullType) string {
	if len(t.Components()) == 0 || t.Class() != typex.Composite {
		return layout.Of(t.Type())
	}
	var parts []string
	for _, component := range t.Components() {
		parts = append(parts, typeText(component))
	}
	return t.Type().Name() + "<" + strings.Join(parts, ", ") + ">"
}

func layouts(types ...reflect.Type) string {
	var texts []string
	for _, t := range types {
		if t != nil {
			texts = append(texts, layout.Of(t))
		}
	}
	return strings.Join(texts, " to ")
}
