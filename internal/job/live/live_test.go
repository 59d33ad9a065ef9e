package live

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/compact"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream/pubsub"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
)

func TestMain(m *testing.M) {
	runner.Init()
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newJob(dir string) Job {
	return Job{
		Run: must(folder.NewRun(dir, folder.RoleLive)), Inputs: []string{"pubsub://projects/p/subscriptions/s"}, Folder: "f", Shards: 3, Horizon: time.Hour,
		Settings: settings.Job{
			Reading: settings.Reading{Time: "t", ID: "id", Aggregates: []string{"count", "distinct:user"}, MaxFuture: settings.DefaultMaxFuture},
			Timing:  settings.Timing{Window: "tumbling:1m", AllowedLateness: settings.Duration(30 * time.Second), Corrections: settings.Duration(time.Minute)},
		},
	}
}

func message(id int, clock, user string) pubsub.Message {
	t := windowtest.At(clock).UnixMilli()
	return pubsub.Message{ID: fmt.Sprint("m", id), Published: t, Data: fmt.Appendf(nil, `{"id":%d,"t":%d,"user":%q}`, id, t, user)}
}

func linesIn(t *testing.T, dir string, area folder.Area) (lines []string) {
	t.Helper()
	err := folder.Lines(t.Context(), dir, must(folder.Load(t.Context(), dir)).FilesIn(area), func(line []byte) error {
		lines = append(lines, string(line))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

// Everything of the Dataflow job but its source, with TestStream for the service's watermark.
func TestTheJobWithoutAJournal(t *testing.T) {
	if testing.Short() {
		t.Skip("Prism takes seconds over it")
	}
	run := func() {
		job, at := newJob(t.TempDir()), windowtest.At
		test := windowtest.New[pubsub.Message](t)
		test.Execute = func(p *beam.Pipeline) (beam.PipelineResult, error) {
			return runner.Options{Name: runner.Prism}.Run(t.Context(), p)
		}
		test.Watermark(at("10:00:40")).Add(message(1, "10:00:10", "ann"), message(2, "10:00:20", "bo"), message(3, "10:00:30", "ann"), pubsub.Message{Data: []byte("?")}).
			Watermark(at("10:01:40")).Add(message(4, "10:00:40", "cy"), message(1, "10:00:10", "retry")).
			Watermark(at("10:03")).Add(message(5, "10:00:50", "di"))
		test.Must(job.BuildFrom(test.Stream()))
		counters := test.Run()

		want := map[string]int64{"read": 7, "on_time": 3, "corrected": 1, "duplicate": 1, "late": 1, "rejected": 1}
		if diff := cmp.Diff(want, counters); diff != "" {
			t.Errorf("counters (-want +got):\n%s", diff)
		}
		const window = `{"window_start":"2025-01-01T10:00:00.000Z","window_end":"2025-01-01T10:01:00.000Z","key":{},`
		if diff := windowtest.Diff([]string{
			window + `"count":3,"distinct_user":2,"timing":"on_time","revision":1,"retracted":false}`,
			window + `"count":4,"distinct_user":3,"timing":"correction","revision":2,"retracted":false}`,
		}, linesIn(t, job.Run.Dir, folder.Results)); diff != "" {
			t.Errorf("results (-want +got):\n%s", diff)
		}
		summary := must(folder.Load(t.Context(), job.Run.Dir))
		if ready, waiting, err := folder.Replayable(summary, summary.Unreplayed()); len(ready) != 1 || waiting != 0 || err != nil || len(summary.FilesIn(folder.State)) == 0 {
			t.Errorf("replay would take %v and leave %d (%v), of the files %v", ready, waiting, err, summary.Files)
		}
	}
	run()
	shard.WithoutMemory(run)
}

func TestARetriedCommitCountsOnce(t *testing.T) {
	fn := newCommitFn(t, t.TempDir())
	const commits = 3 * compact.JoinAt
	var want []string
	for n := range int64(commits) {
		ch := change{Run: "r", Number: n + 1, Report: report{Tally: folder.Tally{Read: 1, Rejected: 1}}}
		want = append(want, fmt.Sprintf(`{"n":%d}`, n))
		ch.Report.Piles[fileRejected] = buffer{Data: []byte(want[n] + "\n"), Records: 1}
		for range 1 + n%8/7 {
			if err := fn.ProcessElement(t.Context(), 0, wire.Encode(ch)); err != nil {
				t.Fatal(err)
			}
		}
	}
	if diff := cmp.Diff(want, linesIn(t, fn.Job.Run.Dir, folder.Rejected)); diff != "" {
		t.Errorf("the lines, after merging (-want +got):\n%s", diff)
	}
	if summary := must(folder.Load(t.Context(), fn.Job.Run.Dir)); summary.Read != commits || len(summary.Files) >= compact.JoinAt {
		t.Errorf("%d commits gave %d read, in %d files", commits, summary.Read, len(summary.Files))
	}
}

// A chain runs the stages by hand, with every machine's snapshot at the end of each step.
type chain struct {
	programs []program
	machines [][]core.Stateful
}

func newChain(job Job) (c chain) {
	c.programs = must(job.parse()).programs()
	for _, p := range c.programs {
		var machines []core.Stateful
		for n := range p.Shards {
			machines = append(machines, must(p.newMachine(n)))
		}
		c.machines = append(c.machines, machines)
	}
	return c
}

func (c chain) step(t *testing.T, watermark int64, messages ...pubsub.Message) report {
	t.Helper()
	d := must(newDecoder(c.programs[0].Job, nil))
	pubsub.Deliver("s", messages, d.add)
	blocks := d.out
	for i, machines := range c.machines {
		next := make(outbox, c.programs[i].Receivers)
		for n, m := range machines {
			step := core.Step{Watermark: watermark, Block: blocks[n], Early: c.programs[i].Stage == stageGather}
			if err := m.Apply(step, func(to int, block []byte) { next[to] = append(next[to], block...) }); err != nil {
				t.Fatal(err)
			}
		}
		blocks = next
	}
	return must(wire.Decode[change](blocks[0])).Report
}

func TestDistinctValuesAndIDsAreSpreadOverTheShards(t *testing.T) {
	const users = 32_000
	job := newJob(t.TempDir())
	job.Shards = DefaultShards
	c := newChain(job)
	var messages []pubsub.Message
	for _, n := range rand.Perm(2 * users) {
		messages = append(messages, message(n, "10:00:10", fmt.Sprint(n%users)))
	}
	c.step(t, eventtime.BeginningOfTime, messages...)
	for i, machines := range c.machines {
		for _, m := range machines {
			if size, fair := len(m.Snapshot()), 2*users*16/DefaultShards; size > fair*5/4 {
				t.Errorf("a shard of the stage %s has %d bytes of state, and its share is %d", c.programs[i].Stage, size, fair)
			}
		}
	}
	results := string(c.step(t, windowtest.At("10:01").UnixMilli()).Piles[fileResults].Data)
	if want := fmt.Sprintf(`"count":%d,"distinct_user":%d,`, 2*users, users); strings.Count(results, "\n") != 1 || !strings.Contains(results, want) {
		t.Errorf("the results are %s, want one with %s", results, want)
	}
}

func TestALateEventWaitsForTheSessionThatItTouches(t *testing.T) {
	job := newJob(t.TempDir())
	job.Settings.Window, job.Settings.Corrections = "session:1m", 0
	c, at := newChain(job), func(clock string) int64 { return windowtest.At(clock).UnixMilli() }
	c.step(t, at("10:00"), message(1, "10:00", "a"), message(2, "10:01:30", "a"), message(3, "10:02:20", "a"), message(4, "10:03:10", "a"))
	r := c.step(t, at("10:04"), message(5, "10:00:50", "bridges"), message(6, "09:30", "alone"))
	if got := []int64{r.Piles[fileLate].Records, r.Piles[fileLateWaiting].Records}; !slices.Equal(got, []int64{1, 1}) ||
		!strings.Contains(string(r.Piles[fileLateWaiting].Data), "bridges") {
		t.Errorf("ready:\n%s\nwaiting:\n%s", r.Piles[fileLate].Data, r.Piles[fileLateWaiting].Data)
	}
}
