// Package live_test runs the command on streams: Kafka, Pub/Sub's fake, and followed files.
package live_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/stream/pubsub/pubsubtest"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// patience is long, because it ends only tests that fail.
const patience = 90 * time.Second

// A job is one command line, which can be started again and again. One on Pub/Sub has a fake of its own.
type job struct {
	*pubsubtest.Fake
	t           *testing.T
	dir         string
	args        []string
	runner      []string
	environment []string

	process *exec.Cmd
	ended   chan struct{}
	mutex   sync.Mutex
	stderr  bytes.Buffer
}

const minutes = "--time t --window tumbling:1m --allowed-lateness 30s "

func newJob(t *testing.T, flags string) *job {
	t.Helper()
	j := &job{Fake: pubsubtest.Start(t, "in", "other", "results", "late", "rejected"), t: t, dir: filepath.Join(t.TempDir(), "out")}
	j.args = append([]string{"window", "pubsub://" + pubsubtest.Subscription("in"), "--out", j.dir}, strings.Fields(flags)...)
	j.args = slices.Insert(j.args, 2, "--settle", "700ms") // The default waits a minute at each start.
	return j
}

// jobOn gives the job on an input that is no subscription.
func jobOn(t *testing.T, input, flags string) *job {
	j := &job{t: t, dir: filepath.Join(t.TempDir(), "out")}
	j.args = append([]string{"window", input, "--out", j.dir}, strings.Fields(flags)...)
	return j
}

// finish runs the command to its own end, with further flags.
func (j *job) finish(flags ...string) cli.Result {
	j.t.Helper()
	return cli.Finish(j.t, j.command(slices.Concat(j.args, j.runner, flags)...))
}

// wants checks a run's exit status and something that it says.
func (j *job) wants(status int, text string, flags ...string) {
	j.t.Helper()
	if got := j.finish(flags...); got.Status != status || !strings.Contains(got.Stderr, text) {
		j.t.Fatalf("%v gave status %d, want %d and %q:\n%s", flags, got.Status, status, text, got.Stderr)
	}
}

func (j *job) Write(text []byte) (int, error) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.stderr.Write(text)
}

func (j *job) said() string {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	return j.stderr.String()
}

func (j *job) command(args ...string) *exec.Cmd {
	command := cli.Command(j.t, args...)
	if j.Fake != nil {
		command.Env = append(append(os.Environ(), j.environment...), j.Environment())
	}
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) } // So that a cluster's job ends too.
	command.WaitDelay = 20 * time.Second
	return command
}

func (j *job) start() *job {
	j.t.Helper()
	process, ended := j.command(slices.Concat(j.args, j.runner)...), make(chan struct{})
	j.process, j.ended, process.Stderr = process, ended, j
	if err := process.Start(); err != nil {
		j.t.Fatal(err)
	}
	go func() {
		defer close(ended)
		_ = process.Wait()
	}()
	j.t.Cleanup(func() { <-ended })
	return j
}

func (j *job) signal(signal os.Signal) {
	j.t.Helper()
	if err := j.process.Process.Signal(signal); err != nil {
		j.t.Fatalf("%v\n%s", err, j.said())
	}
}

func (j *job) kill() {
	j.t.Helper()
	j.signal(os.Kill)
	<-j.ended
}

func (j *job) stop() {
	j.t.Helper()
	j.signal(os.Interrupt)
	if <-j.ended; j.process.ProcessState.ExitCode() != 0 {
		j.t.Fatalf("Ctrl-C gave %v\n%s", j.process.ProcessState, j.said())
	}
}

func (j *job) replay() {
	j.t.Helper()
	if result := cli.Finish(j.t, j.command("replay", j.dir)); result.Status != 0 {
		j.t.Fatalf("replay: %s", result.Stderr)
	}
}

// A standing is what the folder says of the job.
type standing struct {
	*folder.Summary
	folder.Progress
}

func (j *job) standing() (s standing) {
	var err error
	if s.Summary, err = folder.Load(context.Background(), j.dir); err != nil {
		return standing{Summary: &folder.Summary{Verdicts: new(folder.Verdicts)}}
	}
	if s.Progress, err = folder.ProgressOf(s.Summary); err != nil {
		j.t.Fatal(err)
	}
	return s
}

func (j *job) await(what string, done func(standing) bool) standing {
	j.t.Helper()
	for deadline := time.After(patience); ; {
		s := j.standing()
		if done(s) {
			return s
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-deadline:
		case <-j.ended:
		}
		j.t.Fatalf("waiting for %s: the counts are %v, the progress %s, and the command said:\n%s", what, s.Counts(), s.Live, j.said())
	}
}

func (j *job) awaitRead(n int) {
	j.t.Helper()
	j.await(fmt.Sprint(n, " messages"), func(s standing) bool { return s.Read >= int64(n) })
}

func (j *job) awaitWatermark(t time.Time) {
	j.t.Helper()
	j.await(fmt.Sprint("the watermark ", t), func(s standing) bool { return s.Watermark.Or(0) >= t.UnixMilli() })
}

func (j *job) awaitSaid(text string) {
	j.t.Helper()
	j.await(fmt.Sprintf("%q", text), func(standing) bool { return strings.Contains(j.said(), text) })
}

// checkCounts compares the outcomes that aren't zero.
func (j *job) checkCounts(want map[string]int64) {
	j.t.Helper()
	got := j.standing().Counts()
	maps.DeleteFunc(got, func(_ string, n int64) bool { return n == 0 })
	if diff := cmp.Diff(want, got); diff != "" {
		j.t.Errorf("the outcomes (-want +got):\n%s", diff)
	}
}

// checkForgotten fails if any file of the folder has a value.
func (j *job) checkForgotten(value string) {
	j.t.Helper()
	err := filepath.WalkDir(j.dir, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(value)) { // A folder has no data.
			j.t.Errorf("%s still has the value", path)
		}
		return err
	})
	if err != nil {
		j.t.Fatal(err)
	}
}

// checkRows compares what show gives, as "10:00=3" for a window's start and count.
func (j *job) checkRows(want ...string) {
	j.t.Helper()
	var got []string
	for _, row := range cli.Show(j.t, j.dir) {
		got = append(got, fmt.Sprintf("%.5s=%v", row["window_start"].(string)[len("2025-01-01T"):], row["count"]))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		j.t.Errorf("show (-want +got):\n%s", diff)
	}
}

func event(t time.Time) string { return fmt.Sprintf(`{"t":%d}`, t.UnixMilli()) }

func (j *job) sendAt(clocks ...string) {
	for _, clock := range clocks {
		j.Send("in", event(at(clock)))
	}
}
