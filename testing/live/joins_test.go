package live_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/recompute"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// sale gives a record from "KEY CLOCK".
func sale(text string) string {
	words := strings.Fields(text)
	return fmt.Sprintf(`{"k":%q,"t":%d,"v":%q}`, words[0], at(words[1]).UnixMilli(), strings.Join(words[2:], ""))
}

// A joinedJob joins one topic to another. It counts the events with a match, and shows a value of the last one's.
type joinedJob struct {
	*job
	broker        *kafkatest.Broker
	events, other string
}

func newJoinedJob(t *testing.T, form, flags string) joinedJob {
	t.Parallel()
	j := joinedJob{broker: kafkatest.Start(t)}
	j.events, j.other = j.broker.Topic(1), j.broker.Topic(1)
	j.job = jobOn(t, j.broker.Address(j.events), minutes+"--shards 2 --agg count "+flags)
	j.args = append(j.args, "--join", "o="+j.broker.Address(j.other)+" on k "+form, "--agg", "matched=count if o != nil", "--agg", "v=last:o.v if o != nil")
	return j
}

func (j joinedJob) send(topic string, sales ...string) {
	for _, text := range sales {
		j.broker.Send(topic, 0, sale(text))
	}
}

// history gives every pane, as "10:00 COUNT MATCHED VALUE TIMING".
func (j joinedJob) history() (panes []string) {
	for _, row := range cli.Show(j.t, j.dir, "--history") {
		panes = append(panes, fmt.Sprintf("%.5s %v %v %v %v", row["window_start"].(string)[len("2025-01-01T"):], row["count"], row["matched"], row["v"], row["timing"]))
	}
	return panes
}

func (j joinedJob) awaitPanes(want ...string) {
	j.t.Helper()
	j.await(fmt.Sprint("the panes ", want), func(s standing) bool { return s.Windows > 0 && len(j.history()) >= len(want) })
	if diff := cmp.Diff(want, j.history()); diff != "" {
		j.t.Errorf("the panes (-want +got):\n%s", diff)
	}
}

func TestKafkaJoinNeverGivesNoMatchAndThenAMatch(t *testing.T) {
	j := newJoinedJob(t, "within 5m", "")
	j.send(j.events, "a 10:00", "b 10:00", "z 11:00")
	j.start()
	j.awaitSaid("the watermark waits for the join o")
	if got := cli.Run(t, "status", j.dir).Stdout; !strings.Contains(got, "holds the watermark, with 3 events waiting") {
		t.Errorf("status doesn't name the input that holds the watermark:\n%s", got)
	}
	j.send(j.other, "a 10:05 x", "z 10:30")
	j.awaitPanes("10:00 2 1 x on_time")
}

func TestKafkaJoinGivesOneAnswerWhicheverInputIsReadFirst(t *testing.T) {
	for _, first := range []string{"events", "other"} {
		t.Run(first, func(t *testing.T) {
			j := newJoinedJob(t, "within 2m", "")
			sends := []func(){
				func() { j.send(j.events, "a 10:00", "b 10:01", "a 10:04", "z 11:00") },
				func() { j.send(j.other, "a 10:01 x", "a 10:02 y", "b 10:04 late", "a 10:06 z", "z 11:00") },
			}
			if first == "other" {
				slices.Reverse(sends)
			}
			sends[0]()
			j.start().await("the first input", func(s standing) bool { return s.Joins["o"].Held+s.Joins["o"].Read >= 4 })
			sends[1]()
			j.awaitPanes("10:00 1 1 x on_time", "10:01 1 0 <nil> on_time", "10:04 1 1 z on_time")
		})
	}
}

func TestKafkaJoinCountsALateRecordAndHealsTheEarlierMatches(t *testing.T) {
	j := newJoinedJob(t, "as-of 1h", "--replay-every 200ms")
	j.send(j.other, "a 09:30 old", "z 10:10")
	j.send(j.events, "a 10:00", "z 10:10")
	j.start()
	j.awaitPanes("10:00 1 1 old on_time")
	j.send(j.other, "a 09:59 new")
	j.awaitPanes("10:00 1 1 old on_time", "10:00 1 1 new replay")
	if s := j.await("the replay", func(s standing) bool { return s.Waiting() == 0 }); s.Joins["o"].Late != 1 {
		t.Errorf("%d records are counted as late, want 1", s.Joins["o"].Late)
	}
	if late := cli.Show(t, j.dir, "--late"); len(late) != 1 || late[0]["input"] != "o" {
		t.Errorf("the late records are %v, want that of the join o", late)
	}
}

func TestKafkaJoinMatchesALateEventWithARecordThatHasLeftMemory(t *testing.T) {
	j := newJoinedJob(t, "as-of 10m", "--replay-every 200ms")
	j.send(j.other, "a 09:55 then", "a 14:00 now")
	j.send(j.events, "a 10:00", "z 13:00", "z 14:00")
	j.start()
	j.awaitPanes("10:00 1 1 then on_time", "13:00 1 0 <nil> on_time")
	j.await("the old record to leave memory", func(s standing) bool { return s.Joins["o"].Records == 1 })
	j.send(j.events, "a 10:01")
	j.awaitPanes("10:00 1 1 then on_time", "10:01 1 1 then replay", "13:00 1 0 <nil> on_time")
}

func TestKafkaJoinGivesItsUnmatchedEventsWhenTheInputsStop(t *testing.T) {
	for _, flags := range []string{"--idle-after 300ms", "--until end"} {
		t.Run(flags, func(t *testing.T) {
			j := newJoinedJob(t, "within 1s", flags)
			j.args = append(j.args, "--allowed-lateness", "0")
			j.broker.Send(j.events, 0, fmt.Sprintf(`{"k":"a","t":%d}`, at("10:01").UnixMilli()-1))
			if j.start(); flags == "--until end" {
				<-j.ended
			}
			j.awaitPanes("10:00 1 0 <nil> on_time")
		})
	}
}

func TestKafkaJoinIsNotHeldBackByATableThatSeldomChanges(t *testing.T) {
	for _, form := range []string{"", "as-of 30d", "as-of unlimited"} {
		t.Run(form, func(t *testing.T) {
			j := newJoinedJob(t, form, "")
			j.send(j.other, "a 01:00 x")
			j.send(j.events, "a 10:00", "a 10:05")
			j.start()
			j.awaitPanes("10:00 1 1 x on_time")
		})
	}
}

func TestKafkaJoinKeepsNothingOfKeysThatHaveGoneQuiet(t *testing.T) {
	j := newJoinedJob(t, "within 1m", "")
	for key := range 200 {
		j.send(j.events, fmt.Sprint(key, " 10:00"))
		j.send(j.other, fmt.Sprint(key, " 10:00 x"))
	}
	j.start().await("the records", func(s standing) bool { return s.Joins["o"].Records == 200 && s.Joins["o"].Held == 200 })
	j.send(j.events, "z 11:00")
	j.send(j.other, "z 11:00")
	j.await("the state to go", func(s standing) bool { return s.Joins["o"].Records == 1 && s.Joins["o"].Held == 1 && s.Keys == 0 })
}

func TestKafkaJoinWithRetentionKeepsEachKeysLatestRecord(t *testing.T) {
	j := newJoinedJob(t, "as-of unlimited", "--retain 30m --replay-every 200ms")
	j.send(j.other, "a 01:00 first", "a 02:00 latest", "b 02:00 other")
	j.send(j.events, "a 03:00", "a 03:02")
	j.start()
	j.awaitPanes("03:00 1 1 latest on_time")
	j.send(j.events, "z 10:00", "z 10:00", "z 10:00", "z 10:05")
	stored := func(s standing, extension string) (records int64) {
		for _, file := range s.Files {
			if file.Holds(extension) {
				records += file.Records
			}
		}
		return records
	}
	j.await("retention", func(s standing) bool {
		return stored(s, folder.RecordsExtension) == 2 && stored(s, folder.EventsExtension) == 4
	})
	j.send(j.events, "a 09:50")
	j.awaitPanes("03:00 1 1 latest on_time", "03:02 1 1 latest on_time", "09:50 1 1 latest replay", "10:00 3 0 <nil> on_time")
	j.stop()
	events, records := cli.WriteFile(t, "events.jsonl", strings.Join([]string{sale("a 01:30"), sale("a 03:00"), sale("a 03:02")}, "\n")), cli.WriteFile(t, "records.jsonl", sale("a 01:00 first")+"\n"+sale("a 02:00 latest")+"\n"+sale("b 02:00 other"))
	backfill := []string{"backfill", j.dir, events, "--before", at("04:00").Format(time.RFC3339)}
	if got := cli.Try(t, backfill...); got.Status != 2 || !strings.Contains(got.Stderr, "--join-archive o=FILES") {
		t.Errorf("a backfill of expired times with no archive of the join gave %d:\n%s", got.Status, got.Stderr)
	}
	cli.Run(t, append(backfill, "--join-archive", "o="+records)...)
	j.awaitPanes("01:30 1 1 first backfill", "03:00 1 1 latest on_time", "03:02 1 1 latest on_time", "09:50 1 1 latest replay", "10:00 3 0 <nil> on_time")
}

func TestKafkaForgetReachesBothInputsOfAJoin(t *testing.T) {
	const secret = "ann@example.com"
	for _, form := range []string{"", "within 10m"} {
		t.Run(form, func(t *testing.T) {
			j := newJoinedJob(t, form, "--replay-every 200ms")
			j.send(j.events, secret+" 10:00", "b 10:00", "b 10:20", secret+" 10:20")
			j.send(j.other, secret+" 10:01 x", "b 10:01 y", "c 10:20", secret+" 10:20 x")
			j.start().await("the first window", func(s standing) bool { return s.Windows == 1 && s.Read+s.Joins["o"].Held == 4 })
			j.kill()
			cli.Run(t, "forget", j.dir, "--where", "k="+secret)
			j.send(j.events, secret+" 10:20", "z 11:00")
			j.send(j.other, secret+" 10:21 x", "z 11:00")
			j.start().await("the windows", func(s standing) bool { return s.Windows == 2 && !recompute.NeedsReplay(s.Summary) })
			j.stop()
			j.checkRows("10:00=1", "10:20=1")
			j.checkForgotten(secret)
		})
	}
}

func writeTo(t *testing.T, path string, flag int, text string) {
	t.Helper()
	file, err := os.OpenFile(path, flag|os.O_WRONLY, 0)
	if err == nil {
		_, err = file.WriteString(text)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestALookupThatCannotBeReadIsAnAlarmAndTheLastGoodOneStays(t *testing.T) {
	t.Parallel()
	input, table, metrics := cli.WriteFile(t, "in.log", sale("a 10:00")+"\n"), cli.WriteFile(t, "names.csv", "k,v\na,x\n"), freeAddress(t)
	j := joinedJob{job: jobOn(t, input, minutes+"--follow --replay-every 200ms --agg count --metrics "+metrics)}
	j.args = append(j.args, "--join", "o="+table+" on k", "--agg", "matched=count if o != nil", "--agg", "v=last:o.v if o != nil")
	j.start().awaitRead(1)
	writeTo(t, table, os.O_TRUNC, "k,v\na,y\na,z\n")
	j.awaitSaid("both have the key")
	j.kill()
	writeTo(t, input, os.O_APPEND, sale("a 10:00")+"\n"+sale("a 10:05")+"\n")
	j.start()
	j.awaitPanes("10:00 2 2 x on_time")
	checkMetrics(t, metrics, `tidemark_join_events_total{join="o",outcome="matched"} 3`, `tidemark_join_input_readable{join="o"} 0`)
	if got := cli.Try(t, "status", j.dir, "--verify"); got.Status != 3 || !strings.Contains(got.Stderr, "the last version that it could read") {
		t.Errorf("status gave %d, want an alarm:\n%s", got.Status, got.Stderr)
	}
	writeTo(t, table, os.O_TRUNC, "k,v\na,y\n")
	j.awaitPanes("10:00 2 2 x on_time", "10:00 2 2 y replay")
	cli.Run(t, "status", j.dir, "--verify")
}

func TestAVersionIsInTheNextPaneWhileItsWindowIsAlive(t *testing.T) {
	t.Parallel()
	j := newJob(t, minutes+"--corrections 10m --id k --version v --agg count --agg min:v")
	j.start()
	j.Send("in", sale("a 10:00 1"), sale("b 10:00 5"), sale("z 10:03 1"))
	j.await("the first pane", func(s standing) bool { return s.Windows == 1 })
	j.Send("in", sale("a 10:01 7"))
	j.awaitRead(4) // Pub/Sub keeps no order, and only a version that follows a greater one is a duplicate.
	j.Send("in", sale("a 10:00 2"))
	j.awaitRead(5)
	j.await("the corrections", func(s standing) bool { return s.Windows == 2 && len(s.Store.Stale) == 0 })
	j.checkCounts(map[string]int64{"read": 5, "on_time": 3, "corrected": 1, "duplicate": 1})
	if rows := cli.Show(t, j.dir); len(rows) != 2 || cli.Int(t, rows[0], "min_v") != 5 || cli.Int(t, rows[1], "min_v") != 7 {
		t.Errorf("the rows are %v, want the minima 5 and 7", rows)
	}
}

func TestKafkaJobRefusesAJoinThatCannotWorkWithItsLine(t *testing.T) {
	t.Parallel()
	broker := kafkatest.Start(t)
	events := broker.Address(broker.Topic(1))
	for join, want := range map[string]string{
		"b=none.csv on k":                                  "none.csv",
		"b=shops.csv on k=nothing":                         `"nothing"`,
		"b=" + broker.Address("missing") + " on k":         "missing",
		"b=" + events + " on k within unlimited":           "for ever",
		"b=pubsub://projects/p/subscriptions/s on k":       "only once",
		"{name: b, input: shops.csv, on: k, until: 1h}":    "no such setting",
		"{name: b, input: shops.csv}":                      "needs on",
		"{name: b, input: shops.csv, on: k, format: none}": "none",
	} {
		file := cli.WriteFile(t, "app.yaml", "input: "+events+"\nout: app\ntime: t\nallowed-lateness: 1m\njoin:\n  - a=shops.csv on k\n  - "+join+"\nreports: {r: {window: day}, s: {window: day}}\n")
		if err := os.WriteFile(filepath.Join(filepath.Dir(file), "shops.csv"), []byte("k,v\n1,2\n"), 0o666); err != nil {
			t.Fatal(err)
		}
		got := cli.Try(t, "run", file)
		_, err := os.Stat(filepath.Join(filepath.Dir(file), "app"))
		if got.Status != 2 || strings.Count(got.Stderr, "app.yaml:7: ") != 1 || !strings.Contains(got.Stderr, want) || err == nil {
			t.Errorf("%s gave %d, want 2, its line, %q and no folder:\n%s", join, got.Status, want, got.Stderr)
		}
	}
}

func TestAJoinPastTheMemoryLimitStopsTheJobWithACheckpointAndIsNamed(t *testing.T) {
	t.Parallel()
	const waiting = 1_000_000
	var text strings.Builder
	for key := range waiting {
		fmt.Fprintln(&text, sale(fmt.Sprint("a-key-that-is-as-long-as-a-uuid-", key, " 10:00")))
	}
	other := cli.WriteFile(t, "other.log", sale("a-key-that-is-as-long-as-a-uuid-7 10:01 x")+"\n")
	j := jobOn(t, cli.WriteFile(t, "in.log", text.String()+sale("z 11:00")+"\n"), minutes+"--follow --agg count")
	j.args = append(j.args, "--join", "o="+other+" on k within 5m", "--agg", "matched=count if o != nil")
	j.wants(1, "fewer fields in the join o", "--memory", "200MB")
	if s := j.standing(); s.Checkpoint != s.Batch || s.Joins["o"].Held == 0 {
		t.Errorf("it stopped with %s and %+v", s.Live, s.Joins)
	}
	writeTo(t, other, os.O_APPEND, sale("z 12:00")+"\n")
	j.start().awaitShown("count matched", fmt.Sprintf("[%d 1]", waiting))
}

func TestKafkaReportsShareAJoinAndOneWithAJoinCanBeAddedAndChanged(t *testing.T) {
	t.Parallel()
	broker := kafkatest.Start(t)
	events, other := broker.Topic(1), broker.Topic(1)
	j := newRunJob(t, fmt.Sprintf(`input: %s
time: t
allowed-lateness: 30s
replay-every: 200ms
shards: 2
reports:
  plain: {window: "tumbling:1h"}
  first: {window: "tumbling:1h", join: [&o "o=%s on k as-of 1h"], agg: [count, "v=max:o.v if o != nil"]}
`, broker.Address(events), broker.Address(other)), "first")
	broker.Send(other, 0, sale("a 09:30 1"), sale("z 12:00"))
	broker.Send(events, 0, sale("a 10:00"), sale("b 10:10"), sale("z 12:00"))
	j.start()
	j.awaitRows("first", "count,v", "10:00 2 1")
	j.kill()
	j.edit(`"v=max:o.v if o != nil"]}`, `"v=max:o.v if o != nil", "n=count if o != nil"]}
  second: {window: "tumbling:1m", join: [*o], id: k, version: t, agg: ["v=sum:o.v if o != nil"]}`)
	j.start()
	j.awaitRows("second", "v", "10:00 1", "10:10 null")
	broker.Send(other, 0, sale("b 10:05 5"))
	broker.Send(events, 0, sale("a 10:20"), sale("z 14:00"))
	j.awaitRows("plain", "count", "10:00 3", "12:00 1")
	j.awaitRows("first", "count,v", "10:00 3 5", "12:00 1 null")
	j.awaitRows("second", "v", "10:10 5", "10:20 1")
}
