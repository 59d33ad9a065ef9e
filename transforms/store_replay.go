package transforms

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

// ReplayStored is [Replay] of all that [Store] has kept in a folder. It may run beside the stream, as often as you like,
// but only one at a time. The rules must have the windows of the transform that was stored.
//
// It adds its new states to the folder before it gives their panes. It also gives the panes of earlier replays again, with
// the same revisions, so nothing is lost if one of those failed. Under a Discarding policy it gives each pane only once.
//
// A late element whose window is beyond the store's [Retention] comes back in Unhealable.
//
// Each of migrations, such as a call of [Migrate], is applied to the stored states.
func ReplayStored[T, A, V any](s beam.Scope, dir string, rules Rules[T], fn CombineFn[T, A, V],
	migrations ...func(states beam.PCollection) (beam.PCollection, error),
) (out Replayed, err error) {
	s = s.Scope("tidemark.ReplayStored")
	if dir, err = storeAt[T](dir); err != nil {
		return out, fmt.Errorf("transforms.ReplayStored: %w", err)
	}
	files, marks := beam.ParDo2(s, &readStoreFn{dir, textOf(rules.Windows)}, beam.Impulse(s))
	states, byID := beam.ParDo2(s, &loadFn[T]{rules.Windows}, beam.CoGroupByKey(s, marks, files))
	late := beam.ParDo(s, &oneOfEachFn[T]{}, beam.GroupByKey(s, byID))
	for i := 0; i < len(migrations) && err == nil; i++ {
		states, err = migrations[i](states)
	}
	if err == nil {
		out, err = replay(s, states, late, rules, fn, storage.Join(dir, statesFolder))
	}
	if err != nil {
		return out, fmt.Errorf("transforms.ReplayStored: %w", err)
	}
	return out, nil
}

// storeFirstFn passes reports on once their states are stored.
type storeFirstFn struct {
	Dir     string
	reports [][]byte
	states  []State
}

func (f *storeFirstFn) ProcessElement(ctx context.Context, report []byte, emit func([]byte)) error {
	f.reports = append(f.reports, report)
	err := blocks.EachResult(report, func(r *blocks.Result) error {
		if r.Timing == "" {
			f.states = append(f.states, State{string(r.Key), r.Window, r.Revision, r.Value})
		}
		return nil
	})
	if err != nil || len(f.reports)+len(f.states) < mostInAFile {
		return err
	}
	return f.FinishBundle(ctx, emit)
}

func (f *storeFirstFn) FinishBundle(ctx context.Context, emit func([]byte)) error {
	reports, states := f.reports, f.states
	f.reports, f.states = nil, nil
	if err := writeStored(ctx, f.Dir, states, ""); err != nil {
		return err
	}
	for _, report := range reports {
		emit(report)
	}
	return nil
}

// loaders is how many workers can share the decoding of a store.
const loaders = 64

// readStoreFn reads the files itself, since one may have been joined to others by the time that another step gets its name.
type readStoreFn struct{ Dir, Windows string }

func (f *readStoreFn) ProcessElement(ctx context.Context, _ []byte, files func(int64, storedFile), marks func(int64, storeMarks)) error {
	windows, err := storedWindows(ctx, f.Dir)
	if err != nil {
		return cause.Mark(err)
	} else if windows != "" && windows != f.Windows {
		return cause.Mark(fmt.Errorf("%s holds windows of %s, and the rules have %s; replay with the windows that it holds", f.Dir, windows, f.Windows))
	}
	var found int64
	for _, folder := range []string{lateFolder, statesFolder} { // So it has all the states that were written before a late element.
		err := eachStored(ctx, f.Dir, folder, func(file storedFile) error {
			files(found%loaders, file)
			found++
			return nil
		})
		if err != nil {
			return cause.Mark(err)
		}
	}
	if windows == "" && found == 0 {
		return cause.Mark(fmt.Errorf("%s holds nothing that transforms.Store has written: %w", f.Dir, fs.ErrNotExist))
	}
	last, err := readMarks(ctx, f.Dir) // They move before a state is dropped, so these cover all that was missed.
	for loader := range min(found, loaders) {
		marks(loader, last)
	}
	return cause.Mark(err)
}

const lateExpired = "the store has dropped its window, which is older than the retention"

// loadFn gives the states that count, and the late elements by their ids.
type loadFn[T any] struct{ Windows eventtime.Windows }

func (f *loadFn[T]) ProcessElement(_ int64, nextMarks func(*storeMarks) bool, files func(*storedFile) bool, states func(State), late func(string, Late[T])) (err error) {
	var marks storeMarks
	if !nextMarks(&marks) {
		return errors.New("the store's marks have not come with its files")
	}
	for file := (storedFile{}); err == nil && files(&file); {
		if file.Folder == lateFolder {
			err = f.loadLate(file, marks, late)
		} else {
			err = loadStates(file, marks, states)
		}
	}
	return cause.Mark(err)
}

// loadStates leaves out what is being dropped, since some states of such a window may be gone already.
func loadStates(file storedFile, marks storeMarks, emit func(State)) error {
	list, err := decodeStored[State](file)
	for _, state := range list {
		if state.Window.End > marks.Dropped {
			emit(state)
		}
	}
	return err
}

func (f *loadFn[T]) loadLate(file storedFile, marks storeMarks, emit func(string, Late[T])) error {
	list, err := decodeStored[Late[T]](file)
	for _, l := range list {
		missed, _ := missedBy(l, f.Windows) // The replay refuses one that doesn't fit.
		if l.Unhealable == "" && anyExpired(missed, f.Windows, marks.Expired) {
			l.Unhealable = lateExpired
		}
		emit(l.ID, l)
	}
	return err
}

// oneOfEachFn drops the copies of a late element, which would otherwise be in Waiting or Unhealable twice.
type oneOfEachFn[T any] struct{}

func (*oneOfEachFn[T]) ProcessElement(id string, copies func(*Late[T]) bool, emit func(Late[T])) {
	for l := (Late[T]{}); copies(&l); {
		emit(l)
		if id != "" {
			return
		}
	}
}
