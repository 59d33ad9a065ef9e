// Package cluster_test runs the command where its workers are elsewhere: on Flink, on a mock of Dataflow, and over a
// fake Cloud Storage.
package cluster_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
	"github.com/tidemark-stream/tidemark/testing/internal/synthetic"
)

// generatedJob suits the generated events. Its clock is fixed, so that two runs record the same settings.
const generatedJob = "--time time --key key --window tumbling:1m --allowed-lateness 30s --agg count --agg sum:amount " + fixedClock

const fixedClock = "--now 2025-01-01T00:00:00Z"

// args splits flags at spaces, and puts whole arguments, such as paths, before them.
func args(flags string, whole ...string) []string { return append(whole, strings.Fields(flags)...) }

// A process is a running command.
type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
	ended          chan struct{}
}

func start(t *testing.T, program string, arguments ...[]string) *process {
	t.Helper()
	p := &process{Cmd: exec.CommandContext(t.Context(), program, slices.Concat(arguments...)...), ended: make(chan struct{})}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.ended)
		_ = p.Wait() // The status is in ProcessState.
	}()
	return p
}

func (p *process) status() int {
	<-p.ended
	return p.ProcessState.ExitCode()
}

// want waits for the process, and requires its exit status and a part of its messages.
func (p *process) want(t *testing.T, status int, message string) *process {
	t.Helper()
	if p.status() != status || !strings.Contains(p.stderr.String(), message) {
		t.Fatalf("%s\nexited with %d, want %d and the message %q; it said:\n%s", p.Cmd, p.status(), status, message, &p.stderr)
	}
	return p
}

// until waits for something to hold while the process runs.
func (p *process) until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for !holds() {
		select {
		case <-p.ended:
			t.Fatalf("%s\nended before %s; it said:\n%s", p.Cmd, what, &p.stderr)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// tidemark runs the command, requires success, and returns its standard output.
func tidemark(t *testing.T, arguments ...[]string) string {
	t.Helper()
	return start(t, cli.Binary(t), arguments...).want(t, 0, "").stdout.String()
}

func generate(t *testing.T, events int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "events.jsonl")
	// Whatever their number, the events span enough minutes for some to be late.
	if err := (synthetic.Stream{Events: events, Spacing: 20 * time.Minute / time.Duration(events)}).WriteFile(path); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func write(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o777); err != nil {
		t.Fatal(err)
	}
	return path
}

// An output is all that a user can read from a folder.
type output struct {
	Rows, Late, Rejected []string
	Summary              map[string]any
}

// outputOf reads a folder on disk, or on the cloud if that isn't nil.
func outputOf(t *testing.T, dir string, cloud *fakeCloud) (o output) {
	t.Helper()
	show := func(flags string) []string {
		return slices.Collect(strings.Lines(tidemark(t, args("--format json "+flags, "show", dir))))
	}
	o.Rows, o.Late, o.Rejected = show(""), show("--late"), show("--rejected")
	var summary []byte
	if cloud != nil {
		summary = cloud.get(t, dir+"/summary.json")
	} else {
		summary = read(t, filepath.Join(dir, "summary.json"))
	}
	if err := json.Unmarshal(summary, &o.Summary); err != nil {
		t.Fatal(err)
	}
	// Each run has an id, a lineage and a time of its own, and one that is tried again may commit twice.
	for _, name := range []string{"generation", "run", "runs", "folder_id", "lineage", "committed_at", "last_event_at", "last_record_at", "files", "crc32c"} {
		delete(o.Summary, name)
	}
	if len(o.Rows) == 0 {
		t.Fatalf("%s has no results", dir)
	}
	return o
}

// window runs a job into a new local folder, and returns that.
func window(t *testing.T, input, flags string, more ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "out")
	tidemark(t, args(flags, "window", input, "--out", dir), more)
	return dir
}

func sameOutput(t *testing.T, want, got output) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the outputs differ (-want +got):\n%.4000s", diff)
	}
}
