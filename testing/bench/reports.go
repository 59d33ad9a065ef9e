package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/testing/internal/servers"
	"github.com/tidemark-stream/tidemark/testing/internal/synthetic"
)

func (b *bench) jobFile(name, input string, lines ...string) (string, error) {
	path := filepath.Join(b.dir, name+".yaml")
	return path, os.WriteFile(path, fmt.Appendf(nil, "input: %s\nout: %s\ntime: time\nkey: key\n%s\n", input, b.output(), strings.Join(lines, "\n")), 0o666)
}

// minutesReport is the headline job, as a line of a job file.
const minutesReport = `minutes: {window: "tumbling:1m", agg: [count, "sum:amount"]}`

var allReports = []string{
	minutesReport,
	`hours: {window: "tumbling:1h", agg: [count, "max:amount"]}`,
	`days: {window: day, agg: ["distinct:user"]}`,
	`sessions: {window: "session:30m"}`,
}

// fourReports compares the processor time of a job of four reports with that of the four, each run alone.
func fourReports(k *kafkaBench) error {
	stream := synthetic.Stream{Events: k.events}
	file, err := k.file(stream, "jsonl")
	if err := cmp.Or(err, k.fill("reports", stream)); err != nil {
		return err
	}
	share, err := k.shareOfAlone(k.address("reports"), "--until=end")
	if err != nil {
		return err
	}
	k.row("processor time of four reports from Kafka, over that of the four run alone", share.String(), verdict("at most 0.6×", share.median <= 0.6))
	if share, err = k.shareOfAlone(file); err != nil {
		return err
	}
	k.row("the same, from a file", share.String(), "")
	return nil
}

func (b *bench) shareOfAlone(input string, flags ...string) (ratio, error) {
	together, err := b.reportsTrial("together", input, flags, allReports...)
	if err != nil {
		return ratio{}, err
	}
	alone := make([]*trial, len(allReports))
	for i, report := range allReports {
		if alone[i], err = b.reportsTrial(fmt.Sprint("alone-", i), input, flags, report); err != nil {
			return ratio{}, err
		}
	}
	if err := b.inTurn(append(slices.Clone(alone), together)...); err != nil {
		return ratio{}, err
	}
	log.Printf("four reports took %s of processor time together, and %s alone", processorTime(together).cost().seconds(), processorTime(alone...).cost().seconds())
	return speedInPairs(processorTime(alone...), processorTime(together)), nil
}

// reportsTrial is `tidemark run` with some reports, each of which must read every event.
func (b *bench) reportsTrial(name, input string, flags []string, reports ...string) (*trial, error) {
	lines := []string{"allowed-lateness: " + noneLate.String(), "where: key!=end", "reports:"}
	for _, report := range reports {
		lines = append(lines, "  "+report)
	}
	path, err := b.jobFile(name, input, lines...)
	check := func() error {
		for _, report := range reports {
			name, _, _ := strings.Cut(report, ":")
			s, err := summaryIn(filepath.Join(b.output(), name))
			if err != nil {
				return err
			}
			if s.Read < int64(b.events) {
				return fmt.Errorf("%s has read %d of %d events", name, s.Read, b.events)
			}
		}
		return nil
	}
	return &trial{command: append([]string{b.tidemark, "run", path}, flags...), check: check}, err
}

// estimateCost drains a topic into a table, with estimates and without.
func estimateCost(k *kafkaBench) error {
	server, err := servers.StartPostgres(true)
	if err != nil {
		return err
	}
	defer server.Stop()
	conn, err := pgx.Connect(k.ctx, server.URL)
	if err = cmp.Or(err, k.fill("estimated", synthetic.Stream{Events: k.events})); err != nil {
		return err
	}
	defer func() { _ = conn.Close(context.Background()) }()
	var trials, readings []*trial
	for _, job := range []struct{ name, settings, column string }{{"plain", "", "count"}, {"estimated", "arrival: arrival\nestimate: true", "count_expected"}} {
		path, err := k.jobFile(job.name, k.address("estimated"), job.settings, "allowed-lateness: "+noneLate.String(), "where: key!=end", "database: "+server.URL,
			"reports: {"+strings.Replace(minutesReport, "minutes", job.name, 1)+"}")
		if err != nil {
			return err
		}
		t, reading := &trial{command: []string{k.tidemark, "run", path, "--until=end"}}, new(trial)
		t.check = func() error {
			summary, err := folder.Load(k.ctx, filepath.Join(k.output(), job.name))
			if err != nil {
				return err
			}
			lastSync := time.Since(time.UnixMilli(summary.CommittedAt.Millis))
			reading.runs = append(reading.runs, cost{time: t.runs[len(t.runs)-1].time - lastSync})
			_, err = conn.Exec(k.ctx, fmt.Sprintf("SELECT %s FROM %s; DROP TABLE %[2]s", job.column, job.name))
			return err
		}
		trials, readings = append(trials, t), append(readings, reading)
	}
	if err := k.inTurn(trials...); err != nil {
		return err
	}
	speed := speedInPairs(readings[1], readings[0])
	k.row("the rate from Kafka with `arrival` and `estimate`, over that without, while a table follows", speed.String(), verdict("0.9×", speed.median >= 0.9))
	k.row("the whole run, with the last estimate and sync", fmt.Sprintf("%s against %s", trials[1].cost().seconds(), trials[0].cost().seconds()), "")
	return nil
}

// healingTime produces 20,000 events a second, and among them late ones under keys of their own, which it looks for in the table.
func healingTime(k *kafkaBench) error {
	const rate, keys, replayEvery = 20_000, 60, 2 * time.Second
	server, err := servers.StartPostgres(true)
	if err != nil {
		return err
	}
	defer server.Stop()
	j := &liveJob{bench: k.bench}
	defer j.kill()
	path, err := k.jobFile("healing", k.address("healing"), "allowed-lateness: 0", "replay-every: "+replayEvery.String(), "database: "+server.URL, `reports: {seconds: {window: "tumbling:1s"}}`)
	conn, connErr := pgx.Connect(k.ctx, server.URL)
	if err := errors.Join(err, connErr, k.create("healing"), k.clearOutput(), j.launch("run", path)); err != nil {
		return err
	}
	defer func() { _ = conn.Close(context.Background()) }()
	produce := func(n, key int, t time.Time) { // A failure shows as a missing row.
		k.client.Produce(k.ctx, &kgo.Record{Topic: "healing", Partition: int32(n % kafkaPartitions), Value: synthetic.Event{Time: t.UTC(), Arrival: t.UTC(), Key: key}.AppendJSON(nil)}, nil)
	}
	const warmUp = 4 * time.Second
	var (
		sent           []time.Time
		healed, timely []time.Duration
		closed         time.Time
	)
	probes, started := min(60, k.events/50_000+5), time.Now()
	for n := 0; len(healed) < probes; time.Sleep(20 * time.Millisecond) {
		now := time.Now()
		for ; n < int(rate*now.Sub(started).Seconds()); n++ {
			produce(n, n%keys, now)
		}
		if len(sent) < probes && now.Sub(started) > warmUp+time.Duration(len(sent))*310*time.Millisecond {
			produce(n, keys+len(sent), started.Add(-time.Hour))
			sent = append(sent, now)
		}
		var (
			found  int
			newest time.Time
		)
		err := conn.QueryRow(k.ctx, "SELECT count(*) FILTER (WHERE timing = 'replay'), max(window_end) FROM seconds").Scan(&found, &newest) // At first there is no table.
		for err == nil && len(healed) < found {
			healed = append(healed, time.Since(sent[len(healed)]))
		}
		if err == nil && newest.After(closed) && len(sent) > 0 {
			closed, timely = newest, append(timely, time.Since(newest))
		}
		if j.failure() != nil || now.Sub(started) > 2*time.Minute {
			return fmt.Errorf("%d of %d late events reached the table:\n%s", len(healed), probes, &j.said)
		}
	}
	k.row("at 20,000 a second with `replay-every: 2s`, the longest time from a late event to its row in PostgreSQL",
		fmt.Sprintf("%.2f s, of %d", slices.Max(healed).Seconds(), probes), verdict("7 s", slices.Max(healed) <= replayEvery+5*time.Second))
	k.row("meanwhile, the longest time from a window's end to its row", fmt.Sprintf("%.2f s, of %d", slices.Max(timely).Seconds(), len(timely)), "")
	return nil
}
