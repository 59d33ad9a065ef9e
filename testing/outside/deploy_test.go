package outside

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/internal/runner/flinktest"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/transforms"
)

var tillsProgram = executableOf("testing/outside/testdata/tills")

type sale struct {
	Time       time.Time
	Shop, Item string
	Delay      int64
}

// tills runs the editions of that program one after another, on one state.
type tills struct {
	t      *testing.T
	broker *kafkatest.Broker
	topic  string
	flink  []string
	sales  []sale
}

const (
	// Seven sales a minute fit no window, so each stop leaves all of them open.
	betweenSales = time.Minute / 7
	salesAtOnce  = 93
	shops, items = 3, 4
)

func newTills(t *testing.T) *tills {
	t.Helper()
	x := &tills{t: t, flink: onFlink(t), broker: kafkatest.Start(t)}
	x.topic = x.broker.Topic(1)
	for _, suffix := range []string{"-minutes", "-open", "-days", "-numbers", "-items", "-fives"} {
		x.broker.Create(x.topic+suffix, 1)
	}
	return x
}

func (x *tills) start(edits string, flags ...string) *launch {
	x.t.Helper()
	return tillsProgram.start(x.t, slices.Concat(x.flink, flags, []string{"--sales", x.broker.Address(x.topic), "--job_name", x.topic, "--edits", edits})...)
}

func (x *tills) send(sales ...sale) {
	var values []string
	for _, s := range sales {
		text, _ := json.Marshal(s) // It has only plain fields.
		values = append(values, string(text))
	}
	x.broker.Send(x.topic, 0, values...)
}

// sell sends the next sales, and waits until they have closed a minute. The first keeps the step check busy for so many seconds.
func (x *tills) sell(program *launch, delay int64) {
	x.t.Helper()
	from := len(x.sales)
	for n := from; n < from+salesAtOnce; n++ {
		x.sales = append(x.sales, sale{Time: firstTime.Add(time.Duration(n) * betweenSales), Shop: fmt.Sprint("shop-", n%shops), Item: fmt.Sprint("item-", n%items)})
	}
	x.sales[from].Delay = delay
	x.send(x.sales[from:]...)
	closed := row{"shop-0", x.sales[len(x.sales)-1].Time.Add(-2 * time.Minute).Truncate(time.Minute).UnixMilli()}
	program.await("it had caught up", func() bool { return x.written("-minutes")[closed] > 0 })
}

// written gives the value of each window of a topic, and fails the test if one has come with two.
func (x *tills) written(suffix string) map[row]int64 {
	x.t.Helper()
	values, seen := map[row]int64{}, sightings{}
	for _, record := range x.broker.On(x.topic + suffix) {
		var pane transforms.Pane[int64]
		check(x.t, json.Unmarshal(record.Value, &pane))
		key := row{pane.Key, pane.Window.Start}
		seen.again(x.t, fmt.Sprint(suffix, key), record.Value)
		values[key] = pane.Value
	}
	return values
}

// counts gives those of the windows that start at or after a time.
func (x *tills) counts(key func(sale) string, length time.Duration, from time.Time) map[row]int64 {
	counts := map[row]int64{}
	for _, s := range x.sales {
		if start := s.Time.Truncate(length); !start.Before(from) {
			counts[row{key(s), start.UnixMilli()}]++
		}
	}
	return counts
}

func TestKafkaAChangedProgramResumesOrIsRefusedOnFlink(t *testing.T) {
	x := newTills(t)
	run := func(edits string, parallelism int, meanwhile func(*launch)) {
		program := x.start(edits, "--parallelism", strconv.Itoa(parallelism))
		x.sell(program, 0)
		if meanwhile != nil {
			meanwhile(program)
		}
		program.stop()
	}
	run("", 1, nil)
	x.refusesOtherChanges()
	run("check-minutes", 2, x.takesOneCheckpointAtATime)
	run("check-days,swap,lateness", 1, nil)
	addedAt := x.sales[len(x.sales)-1].Time
	run("lateness,items,roll-up", 2, nil)

	// This start follows one that has added transforms. Nothing comes after its last sale, which must close every window.
	shopOf, itemOf := func(s sale) string { return s.Shop }, func(s sale) string { return s.Item }
	run("items,roll-up", 2, func(program *launch) {
		x.send(sale{Time: firstTime.Add(48 * time.Hour), Shop: lastShop})
		last := x.sales[len(x.sales)-1]
		lastFive := last.Time.Truncate(5 * time.Minute).UnixMilli()
		program.await("every window had closed", func() bool {
			return len(x.written("-open")) == shops && len(x.written("-days")) == items &&
				x.written("-items")[row{last.Item, lastFive}] > 0 && x.written("-fives")[row{last.Shop, lastFive}] > 0
		})
	})
	minutes, open := x.counts(shopOf, time.Minute, firstTime), map[row]int64{}
	for minute := range minutes {
		open[row{minute.Shop, firstTime.UnixMilli()}]++
	}
	same(t, "the minutes", minutes, x.written("-minutes"))
	same(t, "the days", x.counts(itemOf, 24*time.Hour, firstTime), x.written("-days"))
	same(t, "the counts of minutes", open, x.written("-open"))
	x.givesOnlyWholeWindows("-items", itemOf, addedAt)
	x.givesOnlyWholeWindows("-fives", shopOf, addedAt)

	var greatest int
	for _, record := range x.broker.On(x.topic + "-numbers") {
		number, err := strconv.Atoi(string(record.Value))
		check(t, err)
		greatest = max(greatest, number)
	}
	same(t, "the count in the program's own state", len(x.sales)/shops, greatest)
}

// givesOnlyWholeWindows checks a transform that was added when the sales had come to some time.
func (x *tills) givesOnlyWholeWindows(suffix string, key func(sale) string, addedAt time.Time) {
	x.t.Helper()
	got, want := x.written(suffix), x.counts(key, 5*time.Minute, addedAt.Add(time.Minute))
	for window, count := range x.counts(key, 5*time.Minute, firstTime) {
		if _, given := got[window]; given {
			want[window] = count
		}
	}
	same(x.t, "the windows in "+suffix, want, got)
}

func (x *tills) refusesOtherChanges() {
	x.t.Helper()
	for _, c := range []struct{ edits, flags, want string }{
		{"key", "", `changes Rules.Key of the Aggregate "minutes" from main.shopOf (which gives ".Shop" for a sample) to main.itemOf`},
		{"key-body", "", `from main.shopOf (which gives ".Shop" for a sample) to main.shopOf (which gives ".SHOP" for a sample)`},
		{"time", "", "changes the function for the event time of the Kafka source with the topics " + x.topic + " from main.saleTime to main.booked"},
		{"windows", "", `changes the windows of the Aggregate "minutes" from tumbling:1m to tumbling:2m`},
		{"element", "", `changes the element type of the Aggregate "minutes"`},
		{"accumulator", "", `changes the accumulator type of the Aggregate "minutes" from int64 to float64`},
		{"shards", "", `changes Rules.Shards of the Aggregate "minutes" from 2 to 3`},
		{"topic", "", "from " + x.topic + " to " + x.topic + "-items"},
		{"readers", "", "changes the number of readers of the Kafka source"},
		{"name", "", `renames the Aggregate "minutes" to "per-minute"`},
		{"no-days", "", "no longer has the Aggregate with the windows tumbling:1d"},
		{"own-step", "", `adds the stateful DoFn "main.numberFn"`},
		{"own-state", "", `changes the state "total" of the stateful DoFn "main.numberFn"`},
		{"", "--environment_type LOOPBACK", "changes the environment type of the job from PROCESS to EXTERNAL"},
		{"", "--parallelism 200", "raises the parallelism to 200"},
	} {
		program := x.start(c.edits, strings.Fields(c.flags)...)
		select {
		case <-program.ended:
		case <-time.After(time.Minute):
			x.t.Fatalf("%s%s was not refused", c.edits, c.flags)
		}
		said := program.stderr.String()
		if !strings.Contains(said, c.want) || !strings.HasSuffix(said, "undo that change, or name a new --state-dir to start afresh\n") || strings.Count(said, "\n") != 1 {
			x.t.Errorf("%s%s gave %q, want one sentence with %q", c.edits, c.flags, said, c.want)
		}
	}
	same(x.t, "the jobs that Flink has been given", 1, len(x.jobs()))
}

func (x *tills) ask(path string, answer any) {
	x.t.Helper()
	_, url := flinktest.Cluster(x.t)
	request, err := http.NewRequestWithContext(x.t.Context(), http.MethodGet, url+path, nil)
	check(x.t, err)
	response, err := http.DefaultClient.Do(request)
	check(x.t, err)
	check(x.t, json.NewDecoder(response.Body).Decode(answer))
	check(x.t, response.Body.Close())
}

type flinkJob struct{ JID, Name, State string }

func (x *tills) jobs() []flinkJob {
	var overview struct{ Jobs []flinkJob }
	x.ask("/jobs/overview", &overview)
	return slices.DeleteFunc(overview.Jobs, func(job flinkJob) bool { return job.Name != x.topic })
}

// takesOneCheckpointAtATime stalls a step for five times the interval.
func (x *tills) takesOneCheckpointAtATime(program *launch) {
	x.t.Helper()
	type checkpoint struct {
		ID     int
		Status string
		Began  int64 `json:"trigger_timestamp"`
		Took   int64 `json:"end_to_end_duration"`
	}
	jobs := x.jobs()
	id := jobs[slices.IndexFunc(jobs, func(job flinkJob) bool { return job.State == "RUNNING" })].JID
	stalledAt, completed, slow := time.Now().UnixMilli(), map[int]checkpoint{}, 0
	x.sell(program, 5)
	program.await("a slow checkpoint and the next had completed", func() bool {
		var checkpoints struct{ History []checkpoint }
		x.ask("/jobs/"+id+"/checkpoints", &checkpoints)
		for _, c := range checkpoints.History {
			if c.Status == "COMPLETED" {
				completed[c.ID] = c
			}
			if c.Status == "COMPLETED" && c.Took > 3000 && c.Began+c.Took > stalledAt {
				slow = c.ID
			}
		}
		return slow > 0 && completed[slow+1].ID > 0
	})
	var before checkpoint
	for _, number := range slices.Sorted(maps.Keys(completed)) {
		if completed[number].Began < before.Began+before.Took {
			x.t.Errorf("the checkpoint %+v began before the end of %+v", completed[number], before)
		}
		before = completed[number]
	}
}
