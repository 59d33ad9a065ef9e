package deploy_test

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/deploy"
)

// keeperFn notes what it is told under its label, which the runner can't see.
type keeperFn struct {
	Count state.Value[int64]
	label string
	told  map[string]adapt.Deployment
}

func (f *keeperFn) OnDeploy(d adapt.Deployment) { f.told[f.label] = d }

func (*keeperFn) ProcessElement(_ state.Provider, key, value string) (string, string) {
	return key, value
}

type filterFn struct{ Want string }

func (*filterFn) ProcessElement(key, value string) (string, string) { return key, value }

func asPair(text string) (string, string) { return text, text }

// A program builds a pipeline out of stand-ins for the library's transforms.
type program struct {
	s    beam.Scope
	told map[string]adapt.Deployment
}

func (p program) keeper(s beam.Scope, label string, input beam.PCollection) beam.PCollection {
	return beam.ParDo(s, &keeperFn{state.MakeValueState[int64]("count"), label, p.told}, input)
}

func (p program) source(topic string) beam.PCollection {
	s := p.s.Scope("source")
	adapt.Declare(s, adapt.Transform{Kind: "source", Settings: []adapt.Setting{{Name: "the topic", Value: topic}}})
	return p.keeper(s, topic, beam.ParDo(s, asPair, beam.Create(s, "")))
}

func (p program) table(row string) beam.PCollection {
	return beam.ParDo(p.s, asPair, beam.Create(p.s, row))
}

func (p program) filter(want string, input beam.PCollection) beam.PCollection {
	return beam.ParDo(p.s, &filterFn{want}, input)
}

func (p program) aggregate(label, name string, input beam.PCollection, settings ...adapt.Setting) beam.PCollection {
	s := p.s.Scope("aggregate")
	adapt.Declare(s, adapt.Transform{Kind: "Aggregate", Name: name, Settings: settings, Addable: true})
	return p.keeper(s, label, input)
}

func windows(length time.Duration) adapt.Setting {
	return adapt.Setting{Name: "the windows", Value: length}
}

func lateness(d time.Duration) adapt.Setting {
	return adapt.Setting{Name: "the lateness", Value: d, MayChange: true}
}

func key(function any) adapt.Setting { return adapt.Setting{Name: "the key", Value: function} }

func plan(t *testing.T, build func(program), stored []byte) (*deploy.Plan, map[string]adapt.Deployment, error) {
	t.Helper()
	pipeline, s := beam.NewPipelineWithRoot()
	p := program{s, map[string]adapt.Deployment{}}
	build(p)
	steps, _, err := pipeline.Build()
	if err != nil {
		t.Fatal(err)
	}
	planned, err := deploy.New(steps, deploy.Job{}, stored)
	return planned, p.told, err
}

func TestEachTransformKeepsItsOwnStateOrTheChangeIsRefused(t *testing.T) {
	one := func(p program) { p.aggregate("a", "", p.source("x"), windows(time.Minute)) }
	filtered := func(labels ...string) func(program) {
		return func(p program) {
			in := p.source("x")
			for _, label := range labels {
				p.aggregate(label[:1], "", p.filter(label, in))
			}
		}
	}
	lookingUp := func(row string, labels ...string) func(program) {
		return func(p program) {
			in := beam.Flatten(p.s, p.source("x"), p.table(row))
			for _, label := range labels {
				p.aggregate(label, label, in)
			}
		}
	}
	keyedBy := func(function any) func(program) {
		return func(p program) { p.aggregate("a", "a", p.source("x"), key(function)) }
	}
	for name, c := range map[string]struct {
		before, after func(program)
		refusal       string
	}{
		"naming one": {one, func(p program) { p.aggregate("a", "minutes", p.source("x"), windows(time.Minute)) }, ""},
		"adding a named twin first": {one, func(p program) {
			in := p.source("x")
			p.aggregate("b", "b", in, windows(time.Minute))
			p.aggregate("a", "", in, windows(time.Minute))
		}, ""},
		"a new setting that is zero": {one, func(p program) {
			p.aggregate("a", "", p.source("x"), windows(time.Minute), adapt.Setting{Name: "new", Value: false})
		}, ""},
		"swapping twins":             {filtered("a", "b"), filtered("b", "a"), ""},
		"adding a twin first":        {filtered("a"), filtered("b", "a"), ""},
		"changing around one twin":   {filtered("a", "b"), filtered("b", "a2"), ""},
		"changing around both twins": {filtered("a", "b"), filtered("b2", "a2"), "neither has a Rules.Name of its own"},
		"swapping twins with other latenesses": {func(p program) {
			in := p.source("x")
			p.aggregate("a", "same", in, lateness(1))
			p.aggregate("b", "same", in, lateness(2))
		}, func(p program) {
			in := p.source("x")
			p.aggregate("b", "same", in, lateness(2))
			p.aggregate("a", "same", in, lateness(3))
		}, ""},
		"other windows with no name": {one, func(p program) { p.aggregate("a", "", p.source("x"), windows(time.Hour)) },
			"changes the windows of the Aggregate with the windows 1m0s from 1m0s to 1h0m0s"},
		"a new source": {one, func(p program) { one(p); p.source("y") }, "adds the source with the topic y"},
		"another input": {
			func(p program) { p.source("y"); p.aggregate("a", "a", p.source("x")) },
			func(p program) { p.source("x"); p.aggregate("a", "a", p.source("y")) },
			`changes the input of the Aggregate "a" from the source with the topic x to the source with the topic y`,
		},
		"a new grouping":                {one, func(p program) { beam.GroupByKey(p.s, p.aggregate("a", "", p.source("x"), windows(time.Minute))) }, "adds the grouping"},
		"another table":                 {lookingUp("old", "a"), lookingUp("new", "a"), `changes the hash of the values of the input "beam.Create"`},
		"a new reader of an old table":  {lookingUp("old", "a"), lookingUp("old", "a", "b"), `would miss the input "beam.Create" that the job has already read`},
		"another branch with no state":  {func(p program) { one(p); p.table("old") }, func(p program) { one(p); p.table("new") }, ""},
		"a function that panics":        {keyedBy(panics), keyedBy(panics), ""},
		"a function that reads a clock": {keyedBy(today), keyedBy(today), ""},
		"no function":                   {keyedBy(today), keyedBy((func(string) string)(nil)), `changes the key of the Aggregate "a" from deploy_test.today to none`},
	} {
		t.Run(name, func(t *testing.T) {
			first, before, err := plan(t, c.before, nil)
			if err != nil {
				t.Fatal(err)
			}
			_, after, err := plan(t, c.after, first.Manifest())
			if c.refusal != "" || err != nil {
				if err == nil || c.refusal == "" || !strings.Contains(err.Error(), c.refusal) {
					t.Errorf("got the refusal %v, want %q", err, c.refusal)
				}
				return
			}
			want, steps := maps.Clone(after), map[string]bool{}
			for label, told := range after {
				want[label], steps[told.Step] = adapt.Deployment{Step: told.Step, Resumed: true, Added: true}, true
			}
			for label, told := range before {
				want[label] = adapt.Deployment{Step: told.Step, Resumed: true}
			}
			if diff := cmp.Diff(want, after); diff != "" || len(steps) != len(after) {
				t.Errorf("the steps were told %v (-want +got):\n%s", after, diff)
			}
		})
	}
}

func panics(string) string { panic("no sample is welcome") }

func today(string) time.Time { return time.Now().Truncate(time.Hour) }

func TestAManifestOfAnotherFormatIsRefused(t *testing.T) {
	_, _, err := plan(t, func(p program) { p.source("x") }, []byte(`{"format": 1000}`))
	if !errors.Is(err, deploy.ErrOtherVersion) {
		t.Errorf("got %v, want %v", err, deploy.ErrOtherVersion)
	}
}
