package delivery_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/pipelines"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// TestRetentionKeepsAFolderFlat runs a job every hour for twelve periods, and retains one period. That is 20 hours
// long, or with TIDEMARK_YEAR=1 a month. With -v it logs each period's figures.
func TestRetentionKeepsAFolderFlat(t *testing.T) {
	// The state of a short period is so small that it varies by a tenth with how its files happen to be packed.
	period, retained, percentMore := 20, 20, int64(25)
	if os.Getenv("TIDEMARK_YEAR") != "" {
		period, retained, percentMore = 730, 30*24, 10
	}
	for name, window := range map[string]string{"report": "sliding:4h/2h", "sessions": "", "session windows": "session:25m"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := pipelines.DefaultIncrementalJob()
			job.Inputs, job.Out, job.Retain = []string{t.TempDir()}, newOut(t), pipelines.Duration(time.Duration(retained)*time.Hour)
			job.Settings.Time, job.Settings.ID, job.Settings.Window, job.Settings.Aggregates = "ts", "id", window, []string{"count", "sum:n"}
			if job.Schedule.MaxSessionDays = 1000; window == "" {
				job.Schedule.Session = "visit"
			} else {
				job.Settings.Keys = []string{"shop"}
			}
			y := year{T: t, job: job, random: rand.New(rand.NewPCG(1, 2)), retained: retained, archive: t.TempDir(), expired: map[any]bool{}}
			var second usage
			for n := 1; n <= 12; n++ {
				used := y.runPeriod(period)
				t.Logf("period %2d: at most %d files and %d bytes of state; the median run took %v", n, used.files, used.state, used.median)
				if n == 2 {
					second = used
				} else if n > 2 && (used.files > second.files*3/2 || used.state > second.state*(100+percentMore)/100) {
					t.Errorf("period %d has %+v, and the second had %+v", n, used, second)
				}
			}
			y.checkResults()
		})
	}
}

type year struct {
	*testing.T
	job            pipelines.IncrementalJob
	random         *rand.Rand
	hour, retained int
	archive        string
	events         []event
	// expired has the id of each event that late/ has had with that reason.
	expired map[any]bool
	summary *pipelines.Summary
}

type usage struct {
	files  int
	state  int64
	median time.Duration
}

func (y *year) runPeriod(hours int) (most usage) {
	var times []time.Duration
	for n := range hours {
		y.land()
		started := time.Now()
		report, err := pipelines.Incremental(y.Context(), y.job)
		check(y.T, err)
		times, y.summary = append(times, time.Since(started)), report.Summary
		var state int64
		for _, file := range y.summary.FilesIn("state") {
			state += file.Bytes
		}
		most.files, most.state = max(most.files, len(y.summary.Files)), max(most.state, state)
		if y.hour%(y.retained/2) == 0 || n == hours-1 { // Before retention drops them from late/.
			for _, late := range cli.Show(y.T, y.job.Out, "--late") {
				same(y.T, "the reason", any("expired"), late["reason"])
				y.expired[late["event"].(cli.Object)["id"]] = true
			}
		}
	}
	slices.Sort(times)
	most.median = times[len(times)/2]
	return most
}

// land adds an hour's file, some of whose events are late or too late, and archives an old one.
func (y *year) land() {
	var events []event
	for i := range 20 {
		hour := y.hour
		if i == 0 {
			hour -= y.random.IntN(min(y.hour+1, 3*y.retained))
		}
		at := time.Date(2024, 1, 1, hour, y.random.IntN(60), 0, 0, time.UTC)
		events = append(events, event{
			"id": fmt.Sprint(y.hour, "-", i), "ts": at, "n": i, "shop": y.random.IntN(3), "visit": fmt.Sprint(hour/2, "-", y.random.IntN(4)),
		})
	}
	path := func(dir string, hour int) string { return filepath.Join(dir, fmt.Sprintf("%05d.jsonl", hour)) }
	writeEvents(y.T, path(y.job.Inputs[0], y.hour), append(slices.Clone(events), event{"ts": "soon"})...)
	if old := y.hour - y.retained*3/2; old >= 0 {
		check(y.T, os.Rename(path(y.job.Inputs[0], old), path(y.archive, old)))
	}
	y.events = append(y.events, events...)
	y.hour++
}

func (y *year) checkResults() {
	same(y.T, "the records read", int64(21*y.hour), y.summary.Read)
	same(y.T, "the expired events", int64(len(y.expired)), y.summary.Expired)
	same(y.T, "the counted events", int64(len(y.events)-len(y.expired)), y.summary.Counted)
	if len(y.expired) < y.hour/4 || len(y.expired) > y.hour*3/4 {
		y.Errorf("%d events expired in %d hours, where about two in three of the stragglers should", len(y.expired), y.hour)
	}
	whole := y.job
	whole.Inputs, whole.Out, whole.Retain = []string{filepath.Join(y.TempDir(), "all.jsonl")}, newOut(y.T), 0
	writeEvents(y.T, whole.Inputs[0], slices.DeleteFunc(y.events, func(e event) bool { return y.expired[e["id"]] })...)
	_, err := pipelines.Incremental(y.Context(), whole)
	check(y.T, err)
	same(y.T, "the results", shown(y.T, whole.Out), shown(y.T, y.job.Out))
}

func TestAnExpiredFileIsNotReadAgain(t *testing.T) {
	t.Parallel()
	input, out := t.TempDir(), newOut(t)
	run := func() cli.Object {
		return cli.Objects(t, cli.Run(t, line("incremental % --out % --time ts --window day --retain 2d --json", input, out)...).Stdout)[0]
	}
	old := filepath.Join(input, "old.jsonl")
	writeEvents(t, old, event{"ts": "2024-01-01"}, event{"ts": "2024-01-02"})
	writeEvents(t, filepath.Join(input, "new.jsonl"), event{"ts": "2024-02-01"}, event{"ts": "2024-02-02"}, event{"ts": "2024-02-03"})
	run()
	same(t, "state with the old file's name", nil, filesWith(t, filepath.Join(out, "state"), "old.jsonl"))
	same(t, "the files read", 0, cli.Int(t, run(), "files_read"))
	check(t, os.Rename(old, old+".1"))
	same(t, "the records after a rename", 5, cli.Int(t, run(), "read"))
	writeEvents(t, old+".1", event{"ts": "2024-01-01"}, event{"ts": "2024-01-02"}, event{"ts": "2024-01-02T10:00:00Z"})
	summary := run()
	same(t, "read and expired after an append", []int64{6, 1}, []int64{cli.Int(t, summary, "read"), cli.Int(t, summary, "expired")})
	fails(t, cli.Try(t, "replay", out), 0, "1 expired event")
	same(t, "the old day", 1, cli.Int(t, cli.Show(t, out)[1], "count"))
}
