package live_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

const fourReports = `time: t
id: id
key: [k]
allowed-lateness: 10s
replay-every: 1s
reports:
  minutes: {window: "tumbling:1m", shards: 2, agg: [count]}
  hours: {window: "tumbling:1h", shards: 2, agg: [count, "max:n"]}
  days: {window: "day:Europe/Copenhagen", shards: 2, early: 1s, agg: ["distinct:user"]}
  sessions: {window: "session:20s", shards: 2, agg: [count]}
`

var soakChanges = [][2]string{
	{`1m", shards: 2, agg: [count]`, `1m", shards: 2, agg: [count, "sum:n"]`},
	{"allowed-lateness: 10s", "allowed-lateness: 1m\ncorrections: 2m"},
	{`1h", shards: 2, agg: [count, "max:n"]`, `1h", shards: 3, agg: [count]`},
	{`20s", shards: 2, agg: [count]`, `20s", shards: 1, agg: [count, "sum:n"]`},
	{"allowed-lateness: 1m", "allowed-lateness: 2s"},
}

type soakEvent struct {
	id, n, user int
	t           time.Time
	k           string
}

func (e soakEvent) String() string {
	return fmt.Sprintf(`{"id":%d,"t":%d,"k":%q,"n":%d,"user":%d}`, e.id, e.t.UnixMilli(), e.k, e.n, e.user)
}

const soakPartitions = 3

// produceWithRetries sends events until the context ends: a tenth of them late, and some twice. It gives each once.
func produceWithRetries(ctx context.Context, client *kgo.Client, topic string) (events []soakEvent) {
	r, now := rand.New(rand.NewPCG(*seed, 2)), at("22:30")
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		var records []*kgo.Record
		for partition := range int32(soakPartitions) {
			now = now.Add(3 * time.Second)
			delay := time.Duration(r.IntN(8000+7_200_000*(r.IntN(10)/9))) * time.Millisecond
			events = append(events, soakEvent{len(events), r.IntN(100), r.IntN(5000), now.Add(-delay), fmt.Sprint("k", r.IntN(4))})
			records = append(records, kafkatest.Records(topic, partition, events[len(events)-1].String())...)
		}
		records = append(records, kafkatest.Records(topic, r.Int32N(soakPartitions), events[r.IntN(len(events))].String())...)
		produce(client, records)
	}
	return events
}

// produce waits for a broker that is down.
func produce(client *kgo.Client, records []*kgo.Record) {
	for deadline := time.Now().Add(patience); client.ProduceSync(context.Background(), records...).FirstErr() != nil && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
}

// batchAnswer gives a report's rows by "START KEY", with none of the product's code.
func batchAnswer(t *testing.T, report string, events []soakEvent) map[string]map[string]int {
	zone, err := time.LoadLocation("Europe/Copenhagen")
	if err != nil {
		t.Fatal(err)
	}
	events = slices.SortedFunc(slices.Values(events), func(a, b soakEvent) int { return a.t.Compare(b.t) })
	rows, users, opened, last := map[string]map[string]int{}, map[string]bool{}, map[string]time.Time{}, map[string]time.Time{}
	for _, e := range events {
		if e.t.Sub(last[e.k]) >= 20*time.Second {
			opened[e.k] = e.t
		}
		last[e.k] = e.t
		year, month, day := e.t.In(zone).Date()
		starts := map[string]time.Time{
			"minutes": e.t.Truncate(time.Minute), "hours": e.t.Truncate(time.Hour), "days": time.Date(year, month, day, 0, 0, 0, 0, zone), "sessions": opened[e.k],
		}
		name := fmt.Sprint(starts[report].UnixMilli(), " ", e.k)
		if rows[name] == nil {
			rows[name] = map[string]int{}
		}
		row, user := rows[name], fmt.Sprint(name, " ", e.user)
		row["count"], row["sum_n"], row["max_n"] = row["count"]+1, row["sum_n"]+e.n, max(row["max_n"], e.n)
		if !users[user] {
			users[user], row["distinct_user"] = true, row["distinct_user"]+1
		}
	}
	return rows
}

func (j runJob) awaitBatchAnswer(report, column string, mayBeNull bool, events []soakEvent) {
	j.t.Helper()
	answer := batchAnswer(j.t, report, events)
	query := fmt.Sprintf("select (1000*extract(epoch from window_start))::bigint || ' ' || k || '=' || coalesce(%s::text, '') from %s where k <> 'end'", column, report)
	j.awaitTable(query, func(rows []string) string {
		missing, nulls := maps.Clone(answer), 0
		for _, row := range rows {
			name, value, _ := strings.Cut(row, "=")
			if value == "" && mayBeNull && missing[name] != nil {
				nulls++
			} else if want, found := missing[name][column]; !found || value != fmt.Sprint(want) {
				return fmt.Sprintf("the table has %s, want %v", row, missing[name])
			}
			delete(missing, name)
		}
		if len(missing) > 0 || mayBeNull && nulls == 0 {
			return fmt.Sprintf("the table has %d nulls, and lacks %v", nulls, missing)
		}
		return ""
	})
}

func TestKafkaJobSoak(t *testing.T) {
	t.Parallel()
	soakJob(t, max(*kills, len(soakChanges)), soakChanges, "")
}

func TestKafkaJobSoakOnFlink(t *testing.T) {
	soakJob(t, 2, soakChanges[:3], onFlink(t))
}

func onFlink(t *testing.T) string {
	return "runner: flink\nparallelism: 1\nendpoint: " + flinkRunner(t)[3] + "\n"
}

// interrupt ends a running job at random moments and starts it again, and sometimes crashes its servers.
// It kills the command, except on a cluster, where that would leave the job running.
func (j runJob) interrupt(broker ownBroker, rounds int, onCluster bool, meanwhile func(round int)) {
	r := rand.New(rand.NewPCG(*seed, 1))
	for round := range rounds {
		if (round+1)**restarts/rounds > round**restarts/rounds {
			broker.stop()
			j.database.Crash()
			broker.start()
			if err := j.database.Start(); err != nil {
				j.t.Fatal(err)
			}
		}
		end := j.kill
		if onCluster {
			before := j.standing().Read
			j.await("more records", func(s standing) bool { return s.Read > before })
			end = j.stop
		}
		time.Sleep(time.Duration(r.IntN(1000+4000*r.IntN(2))) * time.Millisecond)
		if j.hasEnded() {
			j.t.Fatalf("the job ended by itself:\n%s", j.said())
		}
		end()
		meanwhile(round)
		j.start()
	}
}

func soakJob(t *testing.T, rounds int, changes [][2]string, runner string) {
	broker := startOwnBroker(t)
	topic := broker.Topic(soakPartitions)
	j := newRunJob(t, "input: "+broker.Address(topic)+"\n"+runner+fourReports, "minutes")
	var (
		events    []soakEvent
		producing sync.WaitGroup
	)
	ctx, stop := context.WithCancel(t.Context())
	defer producing.Wait()
	defer stop()
	client := broker.Client()
	producing.Go(func() { events = produceWithRetries(ctx, client, topic) })
	j.start()
	for _, report := range []string{"minutes", "hours", "days", "sessions"} {
		j.awaitTable("select 'a row' from "+report, func(rows []string) string { return map[bool]string{true: "no rows"}[len(rows) == 0] })
	}
	j.interrupt(broker, rounds, runner != "", func(round int) {
		for _, change := range changes[round*len(changes)/rounds : (round+1)*len(changes)/rounds] {
			j.edit(change[0], change[1])
		}
	})
	stop()
	producing.Wait()
	closing := events[len(events)-1].t.Add(72 * time.Hour)
	for partition := range soakPartitions {
		if err := client.ProduceSync(t.Context(), kafkatest.Records(topic, int32(partition), soakEvent{id: -1 - partition, t: closing, k: "end"}.String())...).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	for report, column := range map[string]string{"minutes": "count", "hours": "count", "days": "distinct_user", "sessions": "count"} {
		j.awaitBatchAnswer(report, column, false, events)
	}
	added := []string{"minutes", "sessions"}[:1+len(changes)/4]
	for _, report := range added {
		j.awaitBatchAnswer(report, "sum_n", true, events)
	}
	j.awaitBatchAnswer("hours", "max_n", true, events)

	var archive strings.Builder
	for _, e := range events {
		fmt.Fprintln(&archive, e)
	}
	j.other(0, "", "backfill", j.file, cli.WriteFile(t, "archive.jsonl", archive.String()), "--before", closing.Add(-24*time.Hour).Format(time.RFC3339))
	for _, report := range added {
		j.awaitBatchAnswer(report, "sum_n", false, events)
		j.awaitBatchAnswer(report, "count", false, events)
	}
	j.other(0, "", "status", j.file, "--max-late", "0", "--verify")
	j.stop()
	t.Logf("%d events, %d restarts of the job, %d of the broker and the database, and %d changes", len(events), rounds, *restarts, len(changes))
}
