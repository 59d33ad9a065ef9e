package heal

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A State is that of a dead window, encoded.
type State = windowing.State[[]byte]

// MostRecent is about how many bytes of states a shard keeps in memory. Only tests change it.
var MostRecent = 1 << 20

const (
	// stateOverhead is about what a state takes in memory besides its key and value.
	stateOverhead = 96
	// So many files of about one size are merged, unless that would make a larger one than largestFile.
	mergedAtOnce, largestFile = 4, 64 << 20
)

// A store has the latest state of each dead window of one shard: the recent ones in memory, and the rest in sorted files.
// Snapshots store its exported fields by name.
type store struct {
	// Recent has each key's states by their ends.
	Recent      map[string][]State
	RecentBytes int
	// Files has the oldest first. Subfolder is this shard's alone.
	Files     []*file
	Subfolder string
	// Longest is the length of the longest window that it has had.
	Longest int64

	place  Place
	cursor cursor
}

func byEnd(a, b State) int {
	return cmp.Or(cmp.Compare(a.Window.End, b.Window.End), cmp.Compare(a.Window.Start, b.Window.Start))
}

// put keeps the state's value.
func (s *store) put(key string, state State) {
	if s.Recent == nil {
		s.Recent = map[string][]State{}
	}
	states := s.Recent[key]
	at, found := slices.BinarySearchFunc(states, state, byEnd)
	if found {
		s.RecentBytes += len(state.Value) - len(states[at].Value)
		states[at] = state
		return
	}
	s.Recent[key] = slices.Insert(states, at, state)
	s.RecentBytes += len(key) + len(state.Value) + stateOverhead
	s.Longest = max(s.Longest, state.Window.End-state.Window.Start)
}

// find gives the states of a key's windows that end from firstEnd to lastEnd. It looks no further once it has the most that there can be.
func (s *store) find(ctx context.Context, key string, firstEnd, lastEnd int64, most int) (found []State, _ error) {
	recent := s.Recent[key]
	at, _ := slices.BinarySearchFunc(recent, firstEnd, func(state State, end int64) int { return cmp.Compare(state.Window.End, end) })
	for ; at < len(recent) && recent[at].Window.End <= lastEnd; at++ {
		found = append(found, recent[at])
	}
	c, hash := &s.cursor, xxh3.HashString(key)
	for _, f := range slices.Backward(s.Files) {
		if len(found) >= most || f.LastEnd < firstEnd || f.FirstEnd > lastEnd {
			continue
		}
		if err := s.open(ctx, f); err != nil {
			return nil, err
		}
		newer := len(found)
		for c.seek(f, hash, firstEnd); len(found) < most && c.next(hash, firstEnd) && c.hash == hash && c.Window.End <= lastEnd; {
			if _, replaced := slices.BinarySearchFunc(found[:newer], c.State, byEnd); !replaced && string(c.key) == key {
				found = append(found, State{Window: c.Window, Revision: c.Revision, Value: bytes.Clone(c.Value)})
			}
		}
		if c.err != nil {
			return nil, c.err
		}
		slices.SortFunc(found, byEnd)
	}
	return found, nil
}

func (s *store) isFull() bool { return s.RecentBytes >= MostRecent }

// settle moves the recent states to a file. It may drop those of older files that end by a time.
func (s *store) settle(ctx context.Context, expired int64) error {
	s.replace(func(f *file) bool { return f.LastEnd <= expired })
	s.Subfolder = cmp.Or(s.Subfolder, rand.Text())
	if err := s.mergeNewest(ctx, expired); err != nil {
		return err
	}
	f, err := s.create(ctx, s.addRecent)
	if err == nil {
		s.Files, s.Recent, s.RecentBytes = append(s.Files, f), nil, 0
	}
	return err
}

// expireRecent is settle for a store with no place.
func (s *store) expireRecent(keep func(key string, state State) bool) {
	all := s.Recent
	s.Recent, s.RecentBytes = nil, 0
	for key, states := range all {
		for _, state := range states {
			if keep(key, state) {
				s.put(key, state)
			}
		}
	}
}

func (s *store) replace(old func(*file) bool, merged ...*file) {
	s.Files = slices.DeleteFunc(s.Files, func(f *file) bool {
		if old(f) {
			f.close()
			return true
		}
		return false
	})
	s.Files = append(s.Files, merged...)
}

func (s *store) addRecent(w *fileWriter) error {
	var entries []entry
	for _, key := range slices.Collect(maps.Keys(s.Recent)) {
		e := entry{hash: xxh3.HashString(key), key: []byte(key)}
		for _, e.State = range s.Recent[key] {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.compare(&b) })
	for i := range entries {
		w.add(&entries[i])
	}
	return nil
}

// mergeable gives the newest files that are each no larger than those after them together, if there are enough.
func (s *store) mergeable() []*file {
	first, size := len(s.Files), int64(0)
	for ; first > 0 && size+s.Files[first-1].Size <= largestFile && (size == 0 || s.Files[first-1].Size <= size+size/2); first-- {
		size += s.Files[first-1].Size
	}
	if len(s.Files)-first < mergedAtOnce {
		return nil
	}
	return slices.Clone(s.Files[first:])
}

func (s *store) mergeNewest(ctx context.Context, expired int64) error {
	files := s.mergeable()
	if files == nil {
		return nil
	}
	for _, f := range files {
		if err := s.open(ctx, f); err != nil {
			return err
		}
	}
	merged, err := s.create(ctx, func(w *fileWriter) error { return merge(w, files, expired) })
	if err == nil {
		s.replace(func(f *file) bool { return slices.Contains(files, f) }, merged)
	}
	return err
}

// merge takes open files, the oldest first. Of one window it keeps the state in the newest.
func merge(w *fileWriter, files []*file, expired int64) (err error) {
	var cursors []*cursor
	ends := func(c *cursor) bool {
		more := c.next(0, eventtime.BeginningOfTime)
		err = cmp.Or(err, c.err)
		return !more
	}
	for _, f := range slices.Backward(files) {
		if c := (&cursor{file: f}); !ends(c) {
			cursors = append(cursors, c)
		}
	}
	for len(cursors) > 0 {
		least := slices.MinFunc(cursors, func(a, b *cursor) int { return a.compare(&b.entry) })
		if least.Window.End > expired {
			w.add(&least.entry)
		}
		cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return c != least && c.compare(&least.entry) == 0 && ends(c) })
		if ends(least) {
			cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return c == least })
		}
	}
	return err
}
