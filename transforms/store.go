package transforms

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/typex"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

// Store keeps the States and Late of an [Aggregate] or a [RollUp] in a folder, local or in a bucket, for [ReplayStored].
// Each transform needs a folder of its own, in which all workers can write and delete. A folder of other windows fails the job.
//
// It joins small files as it goes. Without a [Retention], it keeps everything.
//
// Late elements are kept by the names of their fields, as package encoding/gob does, so T may gain and lose fields.
func Store[T any](s beam.Scope, dir string, out Aggregated, options ...StoreOption) error {
	s, late := s.Scope("tidemark.Store"), out.Late
	if late.IsValid() && typex.IsKV(late.Type()) {
		late = beam.DropKey(s, late)
	}
	dir, err := storeAt[T](dir)
	store := storing[T]{Dir: dir, ID: rand.Text()}
	if out.origin != nil {
		store.Windows = textOf(out.origin.rules.Windows)
	}
	faults := []error{err, checkElements[State](out.States), checkElements[Late[T]](late)}
	for _, option := range options {
		store.Retention = option.retention
		if option.retention <= 0 {
			faults = append(faults, fmt.Errorf("the retention is %v, and must be positive; leave it out to keep everything", option.retention))
		} else if out.origin == nil {
			faults = append(faults, errors.New("a retention needs to know the windows; give Store what Aggregate or RollUp gave"))
		}
	}
	if err := errors.Join(faults...); err != nil {
		return fmt.Errorf("transforms.Store: %w", err)
	}
	beam.ParDo0(s, &storeStatesFn[T]{Store: store}, out.States)
	beam.ParDo0(s, &storeLateFn[T]{Store: store}, late)
	return nil
}

// A StoreOption is an option of [Store].
type StoreOption struct{ retention time.Duration }

// Retention lets a store drop the windows that ended more than d before its newest one, in event time. It goes in steps of an eighth of d.
//
// [ReplayStored] then heals those windows no more. A late element that they still lack stays in the store, and each replay gives
// it in Unhealable. The states themselves stay for as long again, but at most for a week, so that a replay which has failed can be repeated.
// A longer retention brings nothing back.
func Retention(d time.Duration) StoreOption { return StoreOption{d} }

func storeAt[T any](dir string) (string, error) {
	if dir == "" {
		return "", errors.New("the folder's name is empty")
	}
	dir, err := storage.Absolute(dir)
	return dir, errors.Join(err, checkRegistered[T](), coders.CheckGob(reflect.TypeFor[T]()))
}

// storing is what the two steps of [Store] share. Each writes a file for each bundle.
type storing[T any] struct {
	// Windows is empty if they aren't known. ID is that of no other call of Store.
	Dir, Windows, ID string
	Retention        time.Duration

	shared *storeInProcess
}

// A storeInProcess is what all the steps of one store share in a process.
type storeInProcess struct {
	sync.Mutex
	// unwritten states are shared so that [storeLateFn] can write them first: a replay that saw a late element without
	// the state of its window would give a revision that the stream has used.
	unwritten []State
	// newest is the latest end of a window that has been written.
	newest int64
	// untilUpkeep counts down the files that may be written before the next.
	untilUpkeep int
}

// storesInProcess holds the *storeInProcess of each ID.
var storesInProcess sync.Map

func (s *storing[T]) setup(ctx context.Context) error {
	shared, _ := storesInProcess.LoadOrStore(s.ID, &storeInProcess{newest: eventtime.BeginningOfTime})
	s.shared = shared.(*storeInProcess)
	switch stored, err := storedWindows(ctx, s.Dir); {
	case err != nil || s.Windows == "" || stored == s.Windows:
		return cause.Mark(err)
	case stored != "":
		return cause.Mark(fmt.Errorf("%s holds windows of %s, and these are of %s; give each transform a folder of its own", s.Dir, stored, s.Windows))
	}
	return cause.Mark(storeWindows(ctx, s.Dir, wholeStore, s.Windows))
}

// write keeps the states if it fails, since some may be those of another bundle.
func (s *storing[T]) write(ctx context.Context, late []Late[T]) error {
	shared := s.shared
	shared.Lock()
	defer shared.Unlock()
	states := shared.unwritten
	if len(states)+len(late) == 0 {
		return nil
	}
	if err := writeStored(ctx, storage.Join(s.Dir, statesFolder), states, ""); err != nil {
		return err
	}
	shared.unwritten = nil
	if err := writeStored(ctx, storage.Join(s.Dir, lateFolder), late, ""); err != nil {
		return err
	}
	if shared.newest == eventtime.BeginningOfTime && states != nil { // A short run may write no more.
		shared.untilUpkeep = 0
	}
	for _, state := range states {
		shared.newest = max(shared.newest, state.Window.End)
	}
	shared.untilUpkeep--
	if shared.untilUpkeep > 0 {
		return nil
	}
	shared.untilUpkeep = filesToJoin
	if err := s.upkeep(ctx, shared.newest); err != nil {
		return cause.Mark(fmt.Errorf("tidying the store %s: %w", s.Dir, err))
	}
	return nil
}

type storeStatesFn[T any] struct{ Store storing[T] }

func (f *storeStatesFn[T]) Setup(ctx context.Context) error { return f.Store.setup(ctx) }

func (f *storeStatesFn[T]) ProcessElement(ctx context.Context, state State) error {
	shared := f.Store.shared
	shared.Lock()
	shared.unwritten = append(shared.unwritten, state)
	full := len(shared.unwritten) >= mostInAFile
	shared.Unlock()
	if full {
		return f.FinishBundle(ctx)
	}
	return nil
}

func (f *storeStatesFn[T]) FinishBundle(ctx context.Context) error { return f.Store.write(ctx, nil) }

type storeLateFn[T any] struct {
	Store storing[T]
	list  []Late[T]
}

func (f *storeLateFn[T]) Setup(ctx context.Context) error { return f.Store.setup(ctx) }

func (f *storeLateFn[T]) ProcessElement(ctx context.Context, late Late[T]) error {
	f.list = append(f.list, late)
	if len(f.list) < mostInAFile {
		return nil
	}
	return f.FinishBundle(ctx)
}

func (f *storeLateFn[T]) FinishBundle(ctx context.Context) error {
	list := f.list
	f.list = nil
	return f.Store.write(ctx, list)
}
