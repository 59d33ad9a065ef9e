package live_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tidemark-stream/tidemark/internal/input/demo"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// awaitAlarm gives what status says once it exits with 3 and says some text.
func (j *job) awaitAlarm(text string, args ...string) (said string) {
	j.t.Helper()
	j.await("the alarm "+text, func(standing) bool {
		result := cli.Try(j.t, append([]string{"status"}, args...)...)
		said = result.Stderr
		return result.Status == 3 && strings.Contains(said, text)
	})
	return said
}

func TestKafkaSilenceIsAnAlarmThatNamesItsCause(t *testing.T) {
	t.Parallel()
	broker := kafkatest.StartFake(t, kfake.NumBrokers(1))
	topic, metrics := broker.Topic(1), freeAddress(t)
	j := newRunJob(t, "input: "+broker.Address(topic)+"\nmax-silence: 3s\nmetrics: "+metrics+"\n"+twoReports, "everything")
	j.start()
	sent := time.Now()
	broker.Send(topic, 0, typed("1 open 10:00")...)
	j.awaitRead(1)
	seen := time.Now()
	said := j.awaitAlarm("look at the producers", j.file)
	// The alarm goes by this time alone, so it is raised as soon as the limit has passed.
	since, err := time.Parse(time.RFC3339, regexp.MustCompile(`since (\S+),`).FindStringSubmatch(said)[1])
	if last := j.standing().LastEventAt.Millis; err != nil || last < sent.UnixMilli() || last > seen.UnixMilli() || since.UnixMilli() < last {
		t.Errorf("an event that was sent at %v and counted by %v gave %s", sent, seen, said)
	}
	checkMetrics(t, metrics, `tidemark_last_event_timestamp_seconds{report="opens"}`, `tidemark_last_event_timestamp_seconds{report="everything"}`)

	// Events for one report are enough for the job, and not for the other.
	id := 1
	j.await("health", func(standing) bool {
		id++
		broker.Send(topic, 0, typed(fmt.Sprint(id, " tap 10:00"))...)
		return cli.Try(t, "status", j.file).Status == 0 && strings.Contains(cli.Try(t, "status", j.file, "opens").Stderr, "each is filtered out or rejected")
	})

	broker.Fake.Close()
	j.awaitAlarm("the job is connecting to Kafka at "+broker.Addr, j.file)
	j.awaitAlarm("--max-lag 1s ago; the job is connecting to Kafka at "+broker.Addr, j.file, "--max-lag", "1s", "--max-silence", "1h")
}

func TestKafkaTheTablesLagIsThatOfWhatItLacks(t *testing.T) {
	t.Parallel()
	broker := kafkatest.Start(t)
	topic, metrics := broker.Topic(1), freeAddress(t)
	j := newRunJob(t, "input: "+broker.Address(topic)+"\nmetrics: "+metrics+"\n"+twoReports, "opens")
	broker.Send(topic, 0, typed("1 open 10:00", "2 open 10:05")...)
	j.start()
	j.awaitRows("opens", "count", "10:00 1")
	j.stop()
	j.database.Crash()
	j.start().awaitSaid("Waiting for the database")
	checkMetrics(t, metrics, `tidemark_table_lag_seconds{report="opens"} 0`+"\n", `tidemark_database_up{report="opens"} 0`)
	sent := time.Now()
	broker.Send(topic, 0, typed("3 open 10:10")...)
	var lag float64
	j.await("a lag", func(standing) bool {
		lag, _ = strconv.ParseFloat(regexp.MustCompile(`table_lag_seconds\{report="opens"\} (.*)`).FindStringSubmatch(get("http://" + metrics + "/metrics"))[1], 64)
		return lag > 0
	})
	if lag > time.Since(sent).Seconds() {
		t.Errorf("the lag is %v s, though the event was sent %v ago", lag, time.Since(sent))
	}
}

func TestKafkaALogHasALineForEachReportAndANoteOnce(t *testing.T) {
	t.Parallel()
	broker := kafkatest.Start(t)
	topic := broker.Topic(1)
	j := newRunJob(t, "input: "+broker.Address(topic)+"\n"+twoReports, "opens")
	broker.Send(topic, 0, append(typed("1 open 10:00"), `{"id":2,"type":"open","t":"soon"}`)...)
	j.start().awaitSaid("\nopens: 2 read")
	j.awaitSaid("\neverything: 2 read")
	j.stop()
	if n := strings.Count(j.said(), "A record was rejected"); n != 1 {
		t.Errorf("the rejection is told of %d times:\n%s", n, j.said())
	}
}

func TestKafkaADryRunTriesTheLoginsAndASample(t *testing.T) {
	t.Parallel()
	broker := kafkatest.Start(t)
	topic := broker.Topic(1)
	j := newRunJob(t, "input: "+broker.Address(topic)+"\n"+twoReports, "opens")
	broker.Send(topic, 0, typed("1 open 10:00", "2 tap 10:01")...)
	j.wants(0, "opens: Of a sample of 2 records, 1 would count", "--dry-run")
	j.edit("[count]", `["sum:type"]`)
	j.wants(2, "in a sample of the input", "--dry-run")
	j.edit("sum:type", "sum:price")
	j.wants(0, `No record of the sample has the field "price"`, "--dry-run")
	j.edit("//tidemark@", "//nobody@")
	j.wants(3, `"nobody"`, "--dry-run")
	j.edit(topic, "missing")
	j.wants(1, "the topic missing doesn't exist", "--dry-run")
}

func TestKafkaALiveJobFollowsARenamedField(t *testing.T) {
	t.Parallel()
	broker := kafkatest.Start(t)
	topic := broker.Topic(1)
	j := newRunJob(t, "input: "+broker.Address(topic)+"\n"+strings.Replace(twoReports, "[count]", `["sum:n"]`, 1), "opens")
	var archive []string
	send := func(name string, events ...string) {
		for _, value := range typed(events...) {
			archive = append(archive, strings.Replace(value, `"n"`, name, 1))
			broker.Send(topic, 0, archive[len(archive)-1])
		}
	}
	send(`"n"`, "1 open 10:00", "2 open 10:01")
	send(`"number"`, "30 open 10:01", "40 tap 10:05")
	j.start()
	j.awaitRows("opens", "sum_n", "10:00 1", "10:01 2")
	j.stop()
	j.edit("reports:", `field: ["n=n ?? number"]`+"\nreports:")
	j.start().awaitSaid("opens: The field n has gained a fallback, which applies from now")
	send(`"number"`, "500 open 10:06", "6 tap 10:09")
	j.awaitRows("opens", "sum_n", "10:00 1", "10:01 2", "10:06 500")
	j.other(0, "", "backfill", j.file, "opens", cli.WriteFile(t, "archive.jsonl", strings.Join(archive, "\n")), "--before", at("10:05").Format(time.RFC3339))
	j.awaitRows("opens", "sum_n", "10:00 1", "10:01 32", "10:06 500")
	if strings.Contains(j.said(), "everything: The") {
		t.Errorf("the change concerned a report that doesn't use the field:\n%s", j.said())
	}
}

func TestKafkaABackfillCompletesAnOpenWindow(t *testing.T) {
	for name, id := range map[string]string{"with ids": "id: id\n", "without": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := kafkatest.Start(t)
			topic := broker.Topic(1)
			j := newRunJob(t, "input: "+broker.Address(topic)+"\n"+id+`time: t
allowed-lateness: 5m
early: 200ms
start: latest
reports:
  months: {window: month, agg: [count, "sum:n", "distinct:type"]}
`, "months")
			archive := typed("1 a 08:00", "2 b 09:00", "4 a 10:01")
			broker.Send(topic, 0, archive...)
			send := func(events ...string) {
				archive = append(archive, typed(events...)...)
				broker.Send(topic, 0, typed(events...)...)
			}
			j.start().await("the start", func(s standing) bool { return s.Batch > 0 })
			send("8 c 10:00", "16 a 10:02", "32 a 11:00")
			const columns = "count,sum_n,distinct_type,partial"
			j.awaitRows("months", columns, "00:00 3 56 2 true")
			if rows := cli.Show(t, j.dir); len(rows) != 1 || rows[0]["partial"] != true {
				t.Errorf("show gave %v", rows)
			}
			backfill := []string{"backfill", j.file, cli.WriteFile(t, "archive.jsonl", strings.Join(archive, "\n")), "--before", at("12:00").Format(time.RFC3339)}
			j.other(0, "lack 3 events", append(backfill, "--dry-run")...)
			j.other(0, "lack 3 events", backfill...)
			j.kill()
			j.other(0, "", backfill...)
			j.start()
			send("64 a 11:30")
			j.awaitRows("months", columns, "00:00 7 127 3 false")
			j.other(0, "", backfill...)
			broker.Send(topic, 0, fmt.Sprintf(`{"id":0,"t":%d}`, at("00:00").AddDate(0, 1, 1).UnixMilli()))
			j.awaitRows("(select * from months where timing = 'on_time') closed", columns, "00:00 7 127 3 false")
		})
	}
}

func TestKafkaTheTableHasTheEstimateOfTheDemosDay(t *testing.T) {
	t.Parallel()
	// Each of these has the arrivals recorded in another place.
	for name, settings := range map[string]string{"counts": "", "ids": "id: id", "others": `agg: [count, "distinct:phone"]`, "stored events": "id: id\nversion: time"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkDemosEstimates(t, settings)
		})
	}
}

func checkDemosEstimates(t *testing.T, settings string) {
	broker := kafkatest.Start(t)
	topic := broker.Topic(1)
	j := newRunJob(t, "input: "+broker.Address(topic)+"\n"+settings+`
time: time
arrival: arrival
allowed-lateness: 30s
replay-every: 200ms
estimate: true
reports:
  minutes: {window: "tumbling:1m"}
  networks: {window: "tumbling:1m", key: [network]}
`, "minutes")
	day, sent := demo.Day(1), []string{}
	slices.SortStableFunc(day, func(a, b demo.Event) int { return a.Arrival.Compare(b.Arrival) })
	for _, moment := range []time.Duration{8*time.Hour + 15*time.Minute, 17*time.Hour + 30*time.Minute} {
		now, before := demo.Midnight.Add(moment), len(sent)
		for day[len(sent)].Arrival.Before(now) {
			sent = append(sent, strings.TrimSpace(string(day[len(sent)].AppendJSON(nil))))
		}
		broker.Send(topic, 0, sent[before:]...)
		j.start().awaitRead(len(sent))
		input := cli.WriteFile(t, "day.jsonl", strings.Join(sent, "\n"))
		for table, key := range map[string]string{"minutes": "", "networks": "network"} {
			flags := "--time time --arrival arrival --id id --window tumbling:1m --json"
			if !strings.Contains(settings, "version") { // Stored events have their own arrivals, and not only the steps.
				flags += " --now " + now.Format(time.RFC3339)
			}
			if key != "" {
				flags += " --key " + key
			}
			var want []string
			for _, row := range cli.Objects(t, cli.Run(t, append([]string{"estimate", input}, strings.Fields(flags)...)...).Stdout) {
				if keys, _ := row["key"].(cli.Object); row["settles_at"] != nil {
					want = append(want, fmt.Sprintf("%.5s %v %v %v %v %v", row["window_start"].(string)[len("2025-01-01T"):], keys[key], row["count_expected"], row["count_low"], row["count_high"], row["complete"]))
				}
			}
			if slices.Sort(want); len(want) < 5 {
				t.Fatalf("estimate gave only %q", want)
			}
			j.awaitTable("select array_to_string(array[to_char(window_start at time zone 'UTC', 'HH24:MI'), to_jsonb(t)->>'network', "+
				"count_expected::text, count_low::text, count_high::text, complete::text], ' ', '<nil>') from "+table+" t where settles_at is not null order by 1", func(got []string) string { return cmp.Diff(want, got) })
			j.awaitTable("select count(*)::text from "+table+" where settles_at is null and (count_expected is distinct from count or complete <> 1)",
				func(got []string) string { return cmp.Diff([]string{"0"}, got) })
		}
		j.kill()
	}
}

func TestKafkaReplayAndSyncKeepAJobsTablesAndStatusTellsTheirLag(t *testing.T) {
	t.Parallel()
	broker := kafkatest.Start(t)
	topic := broker.Topic(1)
	j := newRunJob(t, "input: "+broker.Address(topic)+`
time: at
allowed-lateness: 0
replay-every: never
reports: {minutes: {window: "tumbling:1m", agg: [count, "min:at"]}}
`, "minutes")
	send := func(clocks ...string) {
		for _, clock := range clocks {
			broker.Send(topic, 0, fmt.Sprintf(`{"at":%q}`, at(clock).Format(time.RFC3339)))
		}
	}
	j.start().awaitSaid("Made the table") // Before any value has told that the least is a time.
	send("10:00", "10:05", "10:00")
	const columns = "count,missed,(min_at = window_start)"
	j.awaitRows("minutes", columns, "10:00 1 1 true")
	j.stop()
	j.other(0, "Replayed 1 late event", "replay", j.file)
	j.awaitRows("minutes", columns, "10:00 2 0 true")

	// The table misses two results, which a compaction then puts into one file with those that it has.
	j.edit("database:", "# database:")
	j.start()
	send("10:10")
	first := j.await("a result", func(s standing) bool { return s.Windows == 2 }).FilesIn(folder.Results)
	lackedSince := time.UnixMilli(first[len(first)-1].CommittedAt.Millis)
	j.await("time to pass", func(standing) bool { return time.Since(lackedSince) > 3*time.Second })
	send("10:15")
	j.await("another", func(s standing) bool { return s.Windows == 3 })
	j.stop()
	j.edit("# database:", "database:")
	j.other(0, "", "compact", j.file)
	least := time.Since(lackedSince).Truncate(time.Second)
	status := cli.Objects(t, cli.Run(t, "status", j.file, "--json").Stdout)[0]["reports"].(cli.Object)["minutes"].(cli.Object)
	if lag := time.Duration(cli.Int(t, status, "table_lag_ms")) * time.Millisecond; lag < least || lag > time.Since(lackedSince) {
		t.Errorf("the lag is %v, and the table has lacked a result for %v", lag, least)
	}
	j.other(0, "Wrote 2 rows", "sync", j.file, "minutes")
}

func TestALiveFolderIsEstimatedAndForgetsAKeysArrivals(t *testing.T) {
	t.Parallel()
	var day []string
	for _, e := range demo.Day(1)[:3000] {
		day = append(day, string(e.AppendJSON(nil)))
	}
	const flags = "--time time --arrival arrival --window tumbling:1m --allowed-lateness 5m --key network --estimate "
	onFile, onSubscription := jobOn(t, cli.WriteFile(t, "day.jsonl", strings.Join(day, "\n")+"\n"), flags+"--follow"), newJob(t, flags+"--id id")
	onSubscription.Send("in", day...)
	var estimates [2][]string
	for i, j := range []*job{onFile, onSubscription} {
		j.start().awaitRead(len(day))
		j.stop()
		j.wants(0, "", "--dry-run")
		cli.Run(t, "forget", j.dir, "--where", "network=metro")
		for _, row := range cli.Show(t, j.dir, "--estimate") {
			if row["settles_at"] != nil {
				estimates[i] = append(estimates[i], fmt.Sprint(row["window_start"], row["key"], row["count_expected"]))
			}
		}
		j.checkForgotten("metro")
	}
	if diff := cmp.Diff(estimates[0], estimates[1]); diff != "" || len(estimates[0]) < 3 {
		t.Errorf("of %d estimates (-on a file +on a subscription):\n%.2000s", len(estimates[0]), diff)
	}
}

func TestAPanicIsNotTakenForWrongUsage(t *testing.T) {
	t.Parallel()
	j := jobOn(t, cli.WriteFile(t, "events.jsonl", event(at("10:00"))+"\n"), minutes+"--follow")
	j.start().awaitRead(1)
	j.signal(syscall.SIGABRT) // Go's runtime ends as it does after a panic.
	if <-j.ended; j.process.ProcessState.ExitCode() == 2 || !strings.Contains(j.said(), "goroutine ") {
		t.Errorf("it ended with %v, after which the manual's service would stay down:\n%.500s", j.process.ProcessState, j.said())
	}
}
