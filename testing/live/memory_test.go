package live_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

func TestAJobNearItsMemoryStopsWithACheckpointAndResumes(t *testing.T) {
	t.Parallel()
	const keys = 700_000
	var text strings.Builder
	for key := range keys {
		fmt.Fprintf(&text, `{"t":%d,"k":"user%d"}`+"\n", at("10:00").UnixMilli(), key)
	}
	j := jobOn(t, cli.WriteFile(t, "in.log", text.String()), minutes+"--key k --follow")
	j.wants(1, "keys and 0 ids, and has made a checkpoint", "--memory", "200MB")
	if s := j.standing(); s.Checkpoint != s.Batch || s.Keys != s.Read {
		t.Errorf("it stopped with %s", s.Live)
	}
	j.start().await("every key", func(s standing) bool { return s.Keys == keys })
	j.stop()
	j.checkCounts(map[string]int64{"read": keys, "on_time": keys})
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory runs a command, and gives the most megabytes that it was seen to have had. The count that the system keeps
// of an ended process won't do, since it starts at the parent's.
func peakMemory(t *testing.T, command *exec.Cmd) (megabytes int) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("skipped: it reads Linux's count of memory")
	}
	var said strings.Builder
	command.Stderr = &said
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for ticks := time.Tick(5 * time.Millisecond); ; {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid)) // It may have ended.
		if found := highWater.FindSubmatch(status); found != nil {
			kilobytes, _ := strconv.Atoi(string(found[1]))
			megabytes = max(megabytes, kilobytes/1000)
		}
		select {
		case <-ticks:
		case err := <-ended:
			if err != nil || megabytes == 0 {
				t.Fatalf("%v gave %v, with %d MB:\n%s", command.Args, err, megabytes, &said)
			}
			return megabytes
		}
	}
}

// aYearLate has a key's first events, and then one for each of three more keys from a clock that is a year slow.
func aYearLate() string {
	var text strings.Builder
	for i, key := range []string{"a", "a", "b", "c", "d"} {
		when := at("10:00").Add(time.Duration(min(i, 1)) * 15 * time.Minute)
		if key != "a" {
			when = when.Add(-yearOfMinutes * time.Minute)
		}
		fmt.Fprintf(&text, `{"t":%d,"k":%q}`+"\n", when.UnixMilli(), key)
	}
	return text.String()
}

const yearOfMinutes = 365 * 24 * 60

func TestALongFillTakesLittleMemory(t *testing.T) {
	t.Parallel()
	const flags, rows = "--key k --follow --fill unlimited --memory 300MB", 16 + 3*(yearOfMinutes+1)
	within := func(t *testing.T, what string, command *exec.Cmd, megabytes int) {
		t.Helper()
		if peak := peakMemory(t, command); peak > megabytes {
			t.Errorf("%s took %d MB, want at most %d", what, peak, megabytes)
		}
	}
	t.Run("in the job", func(t *testing.T) {
		j := jobOn(t, "-", minutes+flags)
		command := j.command(j.args...)
		command.Stdin = strings.NewReader(aYearLate()) // One batch, so the windows to fill are still open.
		within(t, "the job", command, 300)
		within(t, "the replay", j.command("replay", j.dir), 300)
		if got := j.standing().Windows; got != rows {
			t.Errorf("there are %d rows, want %d", got, rows)
		}
	})
	t.Run("in a replay", func(t *testing.T) {
		lines := strings.SplitAfter(aYearLate(), "\n")
		input := cli.WriteFile(t, "in.log", lines[0]+lines[1])
		j := jobOn(t, input, minutes+flags).start()
		j.awaitWatermark(at("10:14"))
		writeTo(t, input, os.O_APPEND, strings.Join(lines[2:], ""))
		j.awaitRead(5)
		j.stop()
		within(t, "the replay", j.command("replay", j.dir), 150)
		if got, dead := j.standing().Windows, int64(rows-4*2); got != dead {
			t.Errorf("there are %d rows, want %d", got, dead)
		}
	})
}

// It runs alone, since the commits of fifty reports would starve other jobs of the disk.
func TestReportsWithLittleStateShareTheirMemory(t *testing.T) {
	for _, c := range []struct {
		reports, events int
		memory          string
	}{{50, 30_000, "400MB"}, {2, 500_000, "200MB"}} {
		var events strings.Builder
		for n := range c.events {
			fmt.Fprintf(&events, `{"t":%d,"k":"k%d","v":1}`+"\n", at("10:00").Unix()+int64(n/20), n%20)
		}
		text := fmt.Sprintf("input: %s\nfollow: true\nmemory: %s\nout: out\ntime: t\nallowed-lateness: 1s\nreports:\n", cli.WriteFile(t, "in.log", events.String()), c.memory)
		for n := range c.reports {
			text += fmt.Sprintf("  r%d: {window: 'tumbling:%dm', key: [k], agg: [count, 'sum:v']}\n", n, n+1)
		}
		file := cli.WriteFile(t, "job.yaml", text)
		j := (&job{t: t, args: []string{"run", file}}).start()
		for n := range c.reports {
			j.dir = filepath.Join(filepath.Dir(file), "out", fmt.Sprint("r", n))
			j.awaitRead(c.events)
		}
		j.stop()
	}
}

func bytesIn(dir string) (size int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error { // Files come and go.
		if err == nil {
			size += info.Size()
		}
		return nil
	})
	return size
}

func TestALongFillThatIsKilledGivesEachRowOnce(t *testing.T) {
	t.Parallel()
	const closed = 14 + 3*(yearOfMinutes-1)
	j := jobOn(t, cli.WriteFile(t, "in.log", aYearLate()), minutes+"--key k --follow --fill unlimited").start()
	j.await("some of the rows", func(standing) bool { return bytesIn(j.dir) > 5<<20 })
	j.kill()
	j.start().awaitWatermark(at("10:14"))
	j.kill() // The next run goes through the same step, which is now committed.
	j.start().await("a third run", func(s standing) bool { return s.Epoch == 3 })
	j.stop()
	lines := 0
	for _, file := range j.standing().FilesIn(folder.Results) {
		data, err := os.ReadFile(filepath.Join(j.dir, file.Path))
		if err != nil {
			t.Fatal(err)
		}
		lines += bytes.Count(data, []byte("\n"))
	}
	if rows := j.standing().Windows; rows != closed || lines != closed {
		t.Errorf("there are %d rows in %d lines, want %d", rows, lines, closed)
	}
}

func TestKafkaABacklogIsReadInBatchesThatFitTheMemory(t *testing.T) {
	t.Parallel()
	const records = 300_000
	j := newKafkaJob(t, 1, minutes+"--until end --memory 200MB")
	j.broker.Send(j.topic, 0, slices.Repeat(events("10:00"), records)...)
	j.wants(0, "")
	// A thirtieth of the memory is for one batch.
	if s, least := j.standing(), int64(records*stream.MessageMemory*30/200_000_000); s.Read != records || s.Batch < least {
		t.Errorf("it read %d records in %d batches, want %d in at least %d", s.Read, s.Batch, records, least)
	}
}
