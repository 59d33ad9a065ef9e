package windowtest

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/typex"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

func init() {
	coders.Register(&recordFn{})
	beam.RegisterFunction(printElement)
}

// A Pane is one element of a PCollection<KV<K, V>>, with what Beam knows of it.
type Pane[K, V any] struct {
	// Window is zero for the global window.
	Window eventtime.Window
	Key    K
	// Timing is empty if no trigger fired the element. What Beam calls a late pane is a correction.
	Timing eventtime.Timing
	Value  V
}

// Collect gives a function that, after Run, gives the elements of a PCollection<V> in no order. It is for checks
// that are more than a list of values. The stamps that the test filled in are empty again.
func Collect[V, T any](test *Test[T], col beam.PCollection) func() []V {
	test.t.Helper()
	if got, want := col.Type().Type(), reflect.TypeFor[V](); got != want {
		test.t.Fatalf("windowtest: the PCollection holds %v, and the test expects %v", col.Type(), want)
	}
	panes := CollectPanes[int, V](test, beam.AddFixedKey(test.pipeline.Root(), col))
	return func() (values []V) {
		for _, pane := range panes() {
			values = append(values, pane.Value)
		}
		return values
	}
}

// CollectPanes is [Collect] for a PCollection<KV<K, V>>.
func CollectPanes[K, V, T any](test *Test[T], col beam.PCollection) func() []Pane[K, V] {
	test.t.Helper()
	key, value := reflect.TypeFor[K](), reflect.TypeFor[V]()
	if t := col.Type(); !typex.IsKV(t) || t.Components()[0].Type() != key || t.Components()[1].Type() != value {
		test.t.Fatalf("windowtest: the PCollection holds %v, and the test expects KV<%v,%v>", t, key, value)
	}
	dir := test.t.TempDir()
	beam.ParDo0(test.pipeline.Root().Scope("windowtest.Collect"), &recordFn{Dir: dir}, col)
	return func() (panes []Pane[K, V]) {
		test.t.Helper()
		if !test.ran {
			test.t.Fatal("windowtest: nothing is collected until Run has been called")
		}
		keys, values := new(coders.Coder[K]), new(coders.Coder[V])
		for _, r := range test.records(dir) {
			pane := Pane[K, V]{Window: r.Window, Timing: r.Timing}
			var err error
			pane.Key, err = keys.Decode(r.Key)
			test.Must(err)
			pane.Value, err = values.Decode(r.Value)
			test.Must(err)
			clearStamps(reflect.ValueOf(&pane.Value).Elem())
			panes = append(panes, pane)
		}
		return panes
	}
}

type record = Pane[[]byte, []byte]

func (test *Test[T]) records(dir string) (all []record) {
	files, err := os.ReadDir(dir)
	test.Must(err)
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		test.Must(err)
		some, err := wire.Decode[[]record](data)
		test.Must(err)
		all = slices.Concat(all, some)
	}
	return all
}

var timings = map[typex.PaneTiming]eventtime.Timing{
	typex.PaneEarly: eventtime.TimingEarly, typex.PaneOnTime: eventtime.TimingOnTime, typex.PaneLate: eventtime.TimingCorrection,
}

// recordFn writes a file for each bundle, so that the workers needn't be in the test's process.
type recordFn struct {
	Dir string

	keys, values *coders.Coder[any]
	records      []record
}

func (f *recordFn) ProcessElement(pane beam.PaneInfo, w beam.Window, _ beam.EventTime, key beam.X, value beam.Y) (err error) {
	if f.keys == nil {
		f.keys, f.values = coders.CoderOf[any](reflect.TypeOf(key)), coders.CoderOf[any](reflect.TypeOf(value))
	}
	r := record{Timing: timings[pane.Timing]}
	if interval, ok := w.(window.IntervalWindow); ok {
		r.Window = eventtime.Window{Start: interval.Start.Milliseconds(), End: interval.End.Milliseconds()}
	}
	if r.Key, err = f.keys.Encode(key); err == nil {
		r.Value, err = f.values.Encode(value)
	}
	f.records = append(f.records, r)
	return err
}

func (f *recordFn) FinishBundle() error {
	records := f.records
	if f.records = nil; len(records) == 0 {
		return nil
	}
	return os.WriteFile(filepath.Join(f.Dir, rand.Text()), wire.Encode(records), 0o600)
}
