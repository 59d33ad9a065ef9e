package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/testing/internal/synthetic"
)

// mending times the healing of one changed row of a lookup, after a tenth of the events and after all. The row's user has as many
// events in both, in the first minutes.
func mending(b *bench) error {
	b.table("Mending one row of a lookup", "job", "history", "ten times the history", "ratio", "target")
	for _, job := range []struct {
		name string
		mend func(*lookupHistory) (*trial, error)
	}{{"a run on files", (*lookupHistory).onFiles}, {"a live job's replay", (*lookupHistory).live}} {
		var took []*trial
		for _, events := range []int{b.events / 10, b.events} {
			h := &lookupHistory{bench: b, input: filepath.Join(b.dir, "history.jsonl"), users: filepath.Join(b.dir, "users.csv"), count: events}
			if err := cmp.Or(h.write(), writeUsers(h.users, -1), b.clearOutput()); err != nil {
				return err
			}
			t, err := job.mend(h)
			if err != nil {
				return err
			}
			took = append(took, t)
		}
		slower := speedInPairs(took[0], took[1])
		b.row(job.name, took[0].cost().seconds(), took[1].cost().seconds(), slower.String(), verdict("1.5×", slower.median <= 1.5))
	}
	return nil
}

// A lookupHistory is a folder that has read so many events.
type lookupHistory struct {
	*bench
	input, users string
	count        int
}

// The moved user is user 0, who has one in every hundred of the first touched events.
const touched = 10_000

func (h *lookupHistory) write() error {
	file, err := os.Create(h.input)
	if err != nil {
		return err
	}
	text, n := bufio.NewWriter(file), 0
	for e := range (synthetic.Stream{Events: h.count, Spacing: 10 * time.Millisecond}).All() {
		if e.User = max(e.User, 1); n < touched && n%100 == 0 {
			e.User = 0
		}
		_, _ = text.Write(append(e.AppendJSON(text.AvailableBuffer()), '\n')) // Flush gives any fault.
		n++
	}
	return errors.Join(text.Flush(), file.Close())
}

func (h *lookupHistory) flags() []string {
	return append(strings.Fields("--time time --window tumbling:1m --key buyer.region --agg count --agg sum:amount --out "+h.output()), "--join", "buyer="+h.users+" on user=id")
}

// mendInTurn moves the user there and back. Prepare comes before each timed command.
func (h *lookupHistory) mendInTurn(prepare func() error, args ...string) (*trial, error) {
	t := new(trial)
	for round := range h.runs {
		if err := cmp.Or(writeUsers(h.users, -round%2), prepare()); err != nil {
			return nil, err
		}
		syscall.Sync()
		took, err := h.execute(h.tidemark, args...)
		if err != nil {
			return nil, err
		}
		shown, err := h.execute(h.tidemark, "show", h.output(), "--key", "moved", "--format", "json")
		if isMoved := strings.Contains(shown.stdout, "moved"); err != nil || isMoved != (round%2 == 0) {
			return nil, cmp.Or(err, errors.New("the changed row of the lookup has not moved its events"))
		}
		t.runs = append(t.runs, took)
	}
	return t, nil
}

func (h *lookupHistory) onFiles() (*trial, error) {
	args := append([]string{"incremental", h.input}, h.flags()...)
	if _, err := h.execute(h.tidemark, args...); err != nil {
		return nil, err
	}
	return h.mendInTurn(func() error { return nil }, args...)
}

func (h *lookupHistory) live() (*trial, error) {
	j := &liveJob{bench: h.bench}
	defer j.kill()
	if err := j.launch(append([]string{"window", h.input, "--follow", "--allowed-lateness", "10s"}, h.flags()...)...); err != nil {
		return nil, err
	}
	if err := j.await(func() bool { return j.read() == h.count }); err != nil {
		return nil, fmt.Errorf("%w:\n%s", err, &j.said)
	}
	if _, err := h.execute(h.tidemark, "replay", h.output()); err != nil { // The late events come first.
		return nil, err
	}
	hasChanges := func(file folder.File) bool { return file.Holds(folder.ChangesExtension) }
	return h.mendInTurn(func() error {
		return j.await(func() bool { return slices.ContainsFunc(j.standing().Files, hasChanges) })
	}, "replay", h.output())
}
