package windowtest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/typex"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/transforms"
)

// Expect expects a PCollection<V> to hold exactly these values, in any order and in any windows.
func Expect[T, V any](test *Test[T], col beam.PCollection, want ...V) {
	test.t.Helper()
	expect(test, "elements", want, Collect[V](test, col))
}

// ExpectNone expects a PCollection to be empty.
func ExpectNone[T any](test *Test[T], col beam.PCollection) {
	test.t.Helper()
	s := test.pipeline.Root().Scope("windowtest.ExpectNone")
	if typex.IsKV(col.Type()) {
		col = beam.DropKey(s, col)
	}
	printed := Collect[string](test, beam.ParDo(s, printElement, col))
	test.checks = append(test.checks, func() {
		test.t.Helper()
		if got := printed(); len(got) > 0 {
			test.t.Errorf("the PCollection holds %v, want empty", got)
		}
	})
}

func printElement(element beam.T) string { return fmt.Sprintf("%+v", element) }

// ExpectLate expects a PCollection<transforms.Late[T]> to be about exactly these elements. To check the windows that
// they missed as well, use [Expect].
func ExpectLate[T any](test *Test[T], late beam.PCollection, want ...T) {
	test.t.Helper()
	ExpectLateOf(test, late, want...)
}

// ExpectLateOf is [ExpectLate] for elements of another type than the test's, such as pairs or the right side of a join.
func ExpectLateOf[E, T any](test *Test[T], late beam.PCollection, want ...E) {
	test.t.Helper()
	collected := Collect[transforms.Late[E]](test, late)
	expect(test, "late elements", want, func() (got []E) {
		for _, l := range collected() {
			got = append(got, l.Element)
		}
		return got
	})
}

// ExpectWindows expects a PCollection<KV<K, V>> in Beam's own windows, such as the output of beam.CombinePerKey, to
// hold exactly these values in these windows. It ignores their Timing.
func ExpectWindows[T, K, V any](test *Test[T], col beam.PCollection, want ...Pane[K, V]) {
	test.t.Helper()
	untimed := func(panes []Pane[K, V]) []Pane[K, V] {
		for i := range panes {
			panes[i].Timing = ""
		}
		return panes
	}
	collected := CollectPanes[K, V](test, col)
	expect(test, "windows", untimed(slices.Clone(want)), func() []Pane[K, V] { return untimed(collected()) })
}

// ExpectPanes is [ExpectWindows] with the Timing. Prism calls every pane of a combiner early, so there, test the
// timing on a beam.GroupByKey.
func ExpectPanes[T, K, V any](test *Test[T], col beam.PCollection, want ...Pane[K, V]) {
	test.t.Helper()
	expect(test, "panes", want, CollectPanes[K, V](test, col))
}

func expect[T, V any](test *Test[T], what string, want []V, got func() []V) {
	test.checks = append(test.checks, func() {
		test.t.Helper()
		if diff := Diff(want, got()); diff != "" {
			test.t.Errorf("the %s differ (-want +got):\n%s", what, diff)
		}
	})
}

// Diff compares two lists in any order, with windows shown as times. It gives "" if they hold the same values.
// It ignores the ID, DeadBefore, SessionAlive and Unhealable of a transforms.Late, which are only for Replay.
func Diff[V any](want, got []V) string {
	return cmp.Diff(sorted(want), sorted(got), cmpopts.EquateEmpty(), cmp.FilterPath(isForReplay, cmp.Ignore()),
		cmp.Transformer("String", eventtime.Window.String), cmp.Exporter(func(reflect.Type) bool { return true }))
}

func isForReplay(path cmp.Path) bool {
	field, isField := path.Last().(cmp.StructField)
	if !isField || !slices.Contains([]string{"ID", "DeadBefore", "SessionAlive", "Unhealable"}, field.Name()) {
		return false
	}
	parent := path.Index(-2).Type()
	return parent.PkgPath() == reflect.TypeFor[transforms.State]().PkgPath() && strings.HasPrefix(parent.Name(), "Late[")
}

// sorted orders values by their JSON, which follows pointers where fmt would print addresses.
func sorted[V any](values []V) []V {
	text := func(value V) string {
		data, _ := json.Marshal(value) // Values that have no JSON keep their order.
		return string(data)
	}
	return slices.SortedStableFunc(slices.Values(values), func(a, b V) int { return strings.Compare(text(a), text(b)) })
}
