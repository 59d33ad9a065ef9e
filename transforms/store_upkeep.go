package transforms

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

// Files are joined filesToJoin at a time, with others below the same one of these sizes. So an element is written again only a
// few times, and a folder has few files but those over the last size.
var sizesToJoin = []int64{32 << 10, 256 << 10, 2 << 20}

const (
	filesToJoin = 8
	// mostToJoin spreads the work on a store with many small files over many bundles.
	mostToJoin = 256
	// A retention moves in so many steps, since each reads the whole store.
	retentionSteps = 8
	longestGrace   = 7 * 24 * time.Hour
)

// upkeep may run in several workers at once, and beside a replay. Newest is the end of a window that the store has.
func (s *storing[T]) upkeep(ctx context.Context, newest int64) error {
	if err := joinSmall(ctx, s.Dir, statesFolder, identityOfState); err != nil {
		return err
	}
	if err := joinSmall(ctx, s.Dir, lateFolder, func(l Late[T]) (string, bool) { return l.ID, l.ID != "" }); err != nil {
		return err
	}
	if s.Retention == 0 || newest == eventtime.BeginningOfTime {
		return nil
	}
	marks, err := readMarks(ctx, s.Dir)
	expired := min(newest, time.Now().UnixMilli()) - s.Retention.Milliseconds()
	if err != nil || expired-marks.Expired < s.Retention.Milliseconds()/retentionSteps {
		return err
	}
	return s.expire(ctx, expired)
}

type stateIdentity struct {
	of          keyedWindow
	revision    int
	accumulator wire.Hash
}

func identityOfState(state State) (stateIdentity, bool) {
	return stateIdentity{keyedWindow{state.Key, state.Window}, state.Revision, wire.HashOf(state.Accumulator)}, true
}

// joinSmall keeps one of the elements with the same identity. It leaves a file alone if that has an element with none, which a
// replay might count twice, or if it can't be decoded, which the replay reports.
func joinSmall[E any, I comparable](ctx context.Context, dir, folder string, identify func(E) (I, bool)) error {
	files, err := listStored(ctx, storage.Join(dir, folder))
	if err != nil {
		return err
	}
	bySize := make([][]string, len(sizesToJoin))
	for _, file := range files {
		if class := slices.IndexFunc(sizesToJoin, func(size int64) bool { return file.Size < size }); class >= 0 {
			bySize[class] = append(bySize[class], file.Path)
		}
	}
	for _, paths := range bySize {
		if len(paths) < filesToJoin {
			continue
		}
		if err := joinFiles(ctx, dir, folder, paths[:min(len(paths), mostToJoin)], identify); err != nil {
			return err
		}
	}
	return nil
}

func joinFiles[E any, I comparable](ctx context.Context, dir, folder string, paths []string, identify func(E) (I, bool)) error {
	var (
		joined []E
		old    []string
		seen   = map[I]bool{}
	)
	lacksIdentity := func(element E) bool {
		_, has := identify(element)
		return !has
	}
	for _, path := range paths {
		data, err := storage.ReadFile(ctx, path)
		if errors.Is(err, fs.ErrNotExist) { // Another worker has joined it.
			continue
		} else if err != nil {
			return err
		}
		list, err := decodeStored[E](storedFile{folder, path, data})
		if err != nil || slices.ContainsFunc(list, lacksIdentity) {
			continue
		}
		old = append(old, path)
		for _, element := range list {
			if identity, _ := identify(element); !seen[identity] {
				seen[identity], joined = true, append(joined, element)
			}
		}
	}
	if len(old) < 2 {
		return nil
	}
	return replaceStored(ctx, dir, folder, old, joined)
}

// expire moves the store's marks. A crash between its steps leaves only more than is needed, for the next time.
func (s *storing[T]) expire(ctx context.Context, expired int64) error {
	var windows eventtime.Windows
	if err := windows.UnmarshalText([]byte(s.Windows)); err != nil {
		return err
	}
	// The healed elements go first, or a replay would call them unhealable.
	healed, err := healedIn(ctx, s.Dir, windows)
	if err != nil {
		return err
	}
	err = dropStored(ctx, s.Dir, lateFolder, func(l Late[T]) bool {
		missed, err := missedBy(l, windows)
		return err == nil && anyExpired(missed, windows, expired) && healed.holdAll(l.Key, l.ID, missed)
	})
	if err != nil {
		return err
	}
	if err := storeWindows(ctx, s.Dir, trimmedStore, s.Windows); err != nil {
		return err
	}
	dropped := expired - min(s.Retention, longestGrace).Milliseconds()
	err = changeMarks(ctx, s.Dir, func(marks *storeMarks) {
		marks.Expired, marks.Dropped = max(marks.Expired, expired), max(marks.Dropped, dropped)
	})
	if err != nil {
		return err
	}
	return dropStored(ctx, s.Dir, statesFolder, func(state State) bool { return state.Window.End <= dropped })
}

// anyExpired reports whether a late element would need a state that ends by expired. Its session may join any that it overlaps.
func anyExpired(missed []eventtime.Window, windows eventtime.Windows, expired int64) bool {
	return slices.ContainsFunc(missed, func(w eventtime.Window) bool {
		return w.End <= expired || windows.Kind() == eventtime.KindSession && w.Start < expired
	})
}

// dropStored leaves a file that can't be decoded, as [joinSmall] does.
func dropStored[E any](ctx context.Context, dir, folder string, drops func(E) bool) error {
	return eachStored(ctx, dir, folder, func(file storedFile) error {
		list, _ := decodeStored[E](file)
		if kept := slices.DeleteFunc(slices.Clone(list), drops); len(kept) < len(list) {
			return replaceStored(ctx, dir, folder, []string{file.Path}, kept)
		}
		return nil
	})
}

// healings has the late elements that the states of replays hold.
type healings struct {
	sessions bool
	held     map[healing]bool
}

type healing struct {
	in keyedWindow
	id wire.Hash
}

func (h healings) of(key string, window eventtime.Window, id wire.Hash) healing {
	if h.sessions { // An element is in one of them, whatever its bounds have become.
		window = eventtime.Window{}
	}
	return healing{keyedWindow{key, window}, id}
}

func (h healings) holdAll(key, id string, missed []eventtime.Window) bool {
	return !slices.ContainsFunc(missed, func(w eventtime.Window) bool { return !h.held[h.of(key, w, blocks.HashID(id))] })
}

func healedIn(ctx context.Context, dir string, windows eventtime.Windows) (healings, error) {
	h := healings{windows.Kind() == eventtime.KindSession, map[healing]bool{}}
	return h, eachStored(ctx, dir, statesFolder, func(file storedFile) error {
		states, _ := decodeStored[State](file) // The elements of one that can't be read stay in the store.
		for _, state := range states {
			for id := range state.replayedIDs() {
				h.held[h.of(state.Key, state.Window, id)] = true
			}
		}
		return nil
	})
}

// replayedIDs gives those that a state holds, without decoding its accumulator.
func (s State) replayedIDs() map[wire.Hash]bool {
	if len(s.Accumulator) < labelEnd || s.Accumulator[0] != labelledState && !s.isReplayed() {
		return nil
	}
	var held contents[struct{}]
	err := held.read(s.Accumulator[labelEnd:], func(*coders.Box[struct{}], []byte) error { return nil })
	if err != nil || !held.hasIDs() {
		return nil
	}
	return held.more.Replayed
}
