package heal_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/heal"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// joined has states that are text, and merges them by joining that.
type joined struct{ panes []string }

func (*joined) MergeStates(states [][]byte) []byte { return bytes.Join(states, nil) }

func (j *joined) GiveHealed(key string, pane windowing.Pane[heal.Pieces]) []byte {
	state := j.MergeStates(append(pane.Value.Stored, pane.Value.Late...))
	j.panes = append(j.panes, fmt.Sprintf("%s %d: %s", key, pane.Revision, state))
	return state
}

// A shard has let each window of so many keys die, minute after minute.
type shard struct {
	*heal.Healer
	joined
	t         *testing.T
	dir       string
	watermark int64
}

func (s *shard) Closing(string) int64                       { return s.watermark }
func (*shard) FirstSession(string) (eventtime.Window, bool) { return eventtime.Window{}, false }

func minute(n int64) eventtime.Window {
	return eventtime.Window{Start: n * 60_000, End: (n + 1) * 60_000}
}

func (s *shard) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shard) restart(snapshot []byte) {
	s.Healer = heal.New(windowing.Rules{Windows: eventtime.Tumbling(time.Minute)}, 100*time.Minute, &s.joined, s)
	s.KeepIn(heal.Place{Folder: s.dir})
	s.t.Cleanup(s.Close)
	if snapshot != nil {
		s.must(s.Restore(snapshot))
	}
}

func (s *shard) runUntil(minutes int64) {
	for n := s.watermark / 60_000; n < minutes; n++ {
		for key := range 1000 {
			s.Dead(fmt.Sprint("k", key), heal.State{Window: minute(n), Revision: 1, Value: fmt.Append(nil, n)})
		}
		s.watermark = minute(n).End
		obsolete, err := s.Settle(s.t.Context(), s.watermark)
		s.must(err)
		for _, path := range obsolete {
			s.must(os.Remove(path))
		}
	}
}

func (s *shard) heal(n int64) (string, error) {
	s.panes = nil
	s.Add("k7", minute(n).Start, []eventtime.Window{minute(n)}, []byte("+"))
	err := s.Finish(s.t.Context(), s.watermark, false)
	return strings.Join(s.panes, ", "), err
}

func (s *shard) files() (paths []string, size int64) {
	paths, _ = filepath.Glob(filepath.Join(s.dir, "*", "*")) // The pattern is valid.
	for _, path := range paths {
		info, err := os.Stat(path)
		s.must(err)
		size += info.Size()
	}
	return paths, size
}

func TestFilesAreMergedAndExpireAndALostWorkersAreRemoved(t *testing.T) {
	s := &shard{t: t, dir: t.TempDir()}
	s.restart(nil)
	s.runUntil(100)
	_, full := s.files()
	for round := range int64(5) {
		now := 100 + 150*round
		s.runUntil(now)
		for revision, want := range []string{"k7 2: %d+", "k7 3: %d++"} {
			if got, err := s.heal(now - 60); got != fmt.Sprintf(want, now-60) {
				t.Fatalf("healing number %d at minute %d gave %q and %v", revision, now, got, err)
			}
			s.runUntil(now + 20)
			s.restart(s.Snapshot())
		}
		paths, _ := s.files()
		s.must(os.WriteFile(filepath.Join(filepath.Dir(paths[0]), "lost.windows"), nil, 0o600))
	}
	s.runUntil(900)
	paths, size := s.files()
	if len(paths) > 10 || size > 3*full || strings.Contains(fmt.Sprint(paths), "lost") || len(s.Snapshot()) > 500_000 {
		t.Errorf("after nine times the time to heal there are %d bytes, against %d after once, in %v", size, full, paths)
	}
	if s.Has(minute(700)) || !s.Has(minute(801)) {
		t.Errorf("it has windows that end after %d", s.Expired/60_000)
	}
}

func TestADamagedOrMissingFileHealsNothing(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"no such file": os.Remove,
		"damaged": func(path string) error {
			data, _ := os.ReadFile(path) // Nothing would be no better.
			return os.WriteFile(path, bytes.ReplaceAll(data, []byte("wk7"), []byte("wk8")), 0o600)
		},
	} {
		s := &shard{t: t, dir: t.TempDir()}
		s.restart(nil)
		s.runUntil(20)
		s.restart(s.Snapshot())
		paths, _ := s.files()
		for _, path := range paths {
			s.must(spoil(path))
		}
		if panes, err := s.heal(1); panes != "" || err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: it gave %q and %v", name, panes, err)
		}
	}
}
