package property_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/internal/present/table"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/pipelines"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// A feed is an input that a test adds to: a file, or a topic.
type feed struct {
	t       *testing.T
	address string
	// broker is nil for a file.
	broker     *kafkatest.Broker
	topic      string
	partitions int
}

func (c *combination) newFeed(broker *kafkatest.Broker, partitions int) *feed {
	if broker == nil {
		return &feed{t: c.t, address: c.write(filepath.Join(c.t.TempDir(), "in.log"), nil), partitions: 1}
	}
	topic := broker.Topic(int32(partitions))
	return &feed{c.t, broker.Address(topic), broker, topic, partitions}
}

// send takes a number by which the partition is chosen.
func (f *feed) send(line string, number int) {
	if f.broker != nil {
		f.broker.Send(f.topic, int32(max(number, -number)%f.partitions), line)
		return
	}
	file := must(os.OpenFile(f.address, os.O_APPEND|os.O_WRONLY, 0))(f.t)
	must(file.WriteString(line))(f.t)
	must(0, file.Close())(f.t)
}

// A streamedRun is a combination with a join or versions, which nothing but a job's own run keeps.
type streamedRun struct {
	*combination
	job           pipelines.RunJob
	events, other *feed
	// isTable says that the other input is files that the job reads whole.
	isTable bool
	// sent counts the readings and the rows of the other input that have been sent.
	sent, sentRows int
	stop           func()
	ended          chan error
}

func (c *combination) newStreamedRun() *streamedRun {
	r, random := &streamedRun{combination: c}, c.random
	var broker *kafkatest.Broker
	sometimesTopic := func() *kafkatest.Broker {
		if random.IntN(2) == 0 {
			return nil
		}
		if broker == nil {
			broker = kafkatest.StartFake(c.t)
		}
		return broker
	}
	r.events = c.newFeed(sometimesTopic(), 1+random.IntN(2))
	live := pipelines.LiveJob{
		Inputs: []string{r.events.address}, Follow: r.events.broker == nil || random.IntN(2) == 0, Settings: c.settings, Shards: 1 + random.IntN(3),
		Early: oneOf(random, 0, millis(1)), Horizon: oneOf(random, 0, millis(1000)), ReplayEvery: millis(oneOf[int64](random, 30, 300)), Retain: c.retain,
	}
	live.Settings.Joins = slices.Clone(c.settings.Joins)
	for i, spec := range live.Settings.Joins {
		input, with := settings.JoinInput(spec)
		if input != c.side {
			live.Settings.Joins[i] = with(r.events.address)
			continue
		}
		r.other = c.newFeed(sometimesTopic(), 1+random.IntN(2))
		live.Settings.Joins[i] = with(r.other.address)
		if r.other.broker == nil && random.IntN(3) == 0 {
			live.Settings.Joins[i], r.isTable = with(filepath.Dir(r.other.address)), true
		}
		r.isTable = r.isTable || r.other.broker == nil && (!live.Follow || c.form == "" || strings.HasSuffix(c.form, "unlimited"))
	}
	r.job = pipelines.RunJob{Out: c.t.TempDir(), Reports: []pipelines.Report{{Name: "r", LiveJob: live}}}
	c.t.Logf("on %v and %v, with follow %v, %d shards, early %v and horizon %v", live.Inputs, live.Settings.Joins, live.Follow, live.Shards, live.Early, live.Horizon)
	return r
}

func (r *streamedRun) dir() string { return r.job.Dir("r") }

func (r *streamedRun) start() {
	ctx, cancel := context.WithCancel(r.t.Context())
	ended, job := make(chan error, 1), r.job
	job.Reports = slices.Clone(job.Reports)
	go func() {
		_, err := pipelines.Run(ctx, job)
		ended <- err
	}()
	r.ended, r.stop = ended, func() {
		cancel()
		must(0, <-ended)(r.t)
	}
}

// crash goes on with a copy of the folder, as a kill would have left it.
func (r *streamedRun) crash() {
	live := followedJob{t: r.t, LiveJob: pipelines.LiveJob{Out: r.dir()}, stop: r.stop}
	live.crash()
	r.job.Out = r.t.TempDir()
	must(0, os.Rename(live.Out, r.dir()))(r.t)
}

// await gives up with what the test says is still wrong.
func (r *streamedRun) await(wrong func(pipelines.FolderStatus) string) {
	r.t.Helper()
	for deadline, why := time.Now().Add(time.Minute), "there is no folder"; ; {
		if status, err := pipelines.Status(r.t.Context(), r.dir()); err == nil {
			if why = wrong(status); why == "" {
				return
			}
		}
		select {
		case err := <-r.ended:
			r.t.Fatalf("the job ended: %v", err)
		case <-time.After(15 * time.Millisecond):
		}
		if time.Now().After(deadline) {
			r.stop()
			r.t.Fatalf("%s\n%s", why, cli.Summary(r.t, r.dir())["live"])
		}
	}
}

// awaitRead waits until every event that has been sent has its outcome, or waits for a match.
func (r *streamedRun) awaitRead() {
	r.t.Helper()
	r.await(func(status pipelines.FolderStatus) string {
		read := status.Summary.Read
		for _, join := range status.Summary.Joins {
			read += join.Held
		}
		if read != int64(r.sent) {
			return fmt.Sprintf("%d events are accounted for, of %d", read, r.sent)
		}
		return ""
	})
}

func (r *streamedRun) sendEvents(readings []reading) {
	for i, line := range linesOfReadings(readings) {
		r.events.send(line, readings[i].ID)
	}
	r.sent += len(readings)
}

// sendRows brings the other input up to so many rows.
func (r *streamedRun) sendRows(rows int) {
	for ; r.other != nil && r.sentRows < rows; r.sentRows++ {
		if r.form != "" {
			r.other.send(r.sideRows[r.sentRows], r.sentRows)
		}
	}
	if r.other != nil && r.form == "" {
		r.setLookup(r.sideRows[:r.sentRows], rows < len(r.sideRows))
	}
}

// setLookup gives the lookup some rows. With mistakes, some are wrong or missing.
func (r *streamedRun) setLookup(rows []string, mistakes bool) {
	var lines []string
	for i, line := range rows {
		if mistakes && r.random.IntN(3) == 0 {
			line = strings.NewReplacer(`"x"`, `"y"`, `"y"`, `"z"`).Replace(line)
		}
		record := &kgo.Record{Topic: r.other.topic, Partition: int32(i % r.other.partitions), Key: fmt.Append(nil, "row ", i)}
		if !mistakes || i == 0 || r.random.IntN(5) > 0 {
			lines, record.Value = append(lines, line), []byte(line)
		}
		if r.other.broker != nil {
			r.other.broker.Produce(record)
		}
	}
	if r.other.broker == nil {
		must(0, os.Rename(r.write(filepath.Join(r.t.TempDir(), "next"), lines), r.other.address))(r.t)
	}
}

// end sends what closes the windows of every key, and gives the events among it.
func (r *streamedRun) end(second int64) (ends []reading) {
	// With a watermark for each key, the last two let the others through the joins.
	for i, key := range []string{"a", "a", "b", "b", "c", "c", "a", "a"} {
		ends = append(ends, readingAt(second+int64(i/6*200), key, -1-i))
		ends[i].Value = -1 // It has no match that could filter it.
	}
	r.sendEvents(ends)
	for partition := 0; r.other != nil && r.form != "" && partition < r.other.partitions; partition++ {
		r.other.send(fmt.Sprintf(`{"t":%d,"link":"end","zone":"x"}`+"\n", readingAt(second+400, "", 0).Micros), partition)
	}
	return ends
}

func (c *combination) runOnStreams() {
	r, random := c.newStreamedRun(), c.random
	// With retention, the other input must come before its events' windows have expired.
	ahead := oneOf(random, -30, -5, 0, 5, 1000)
	if c.retain > 0 {
		ahead = 1000
	}
	due := func() int { return max(1, min(len(c.sideRows), len(c.sideRows)*(r.sent+ahead)/len(c.readings))) }
	streamed := c.readings
	backfills := c.settings.WatermarkPer == "" && c.retain == 0 && random.IntN(3) == 0
	if backfills { // The job never gets the events of that key.
		streamed = slices.DeleteFunc(slices.Clone(streamed), func(r reading) bool { return r.Key == "c" })
	}
	r.sendRows(due())
	r.start()
	for batch := range slices.Chunk(streamed, 8+random.IntN(15)) {
		r.sendEvents(batch)
		r.sendRows(due())
		r.awaitRead()
		switch live := &r.job.Reports[0]; random.IntN(6) {
		case 0, 1:
			r.crash()
			r.start()
		case 2:
			r.stop()
			must(pipelines.Compact(c.t.Context(), r.dir()))(c.t)
			if c.settings.WatermarkPer == "" {
				live.Settings.AllowedLateness = millis(oneOf[int64](random, 0, 15_000))
			}
			if !slices.Contains(c.settings.Aggregates, "distinct:v") {
				live.Shards = 1 + random.IntN(3)
			}
			r.start()
		}
	}
	r.sendRows(len(c.sideRows))
	until := lastSecond(c.readings) + longestDelay
	want := c.answer(slices.Concat(c.readings, r.end(until+200)), until)
	r.awaitRead()
	if backfills {
		r.await(func(pipelines.FolderStatus) string {
			err := c.backfill(r.dir(), c.readings, -always, lastSecond(c.readings)+c.size+1, c.settings.Version != "")
			if err != nil && !strings.Contains(err.Error(), "alive") {
				c.t.Fatal(err)
			}
			return strings.TrimPrefix(fmt.Sprint(err), "<nil>")
		})
	}
	r.await(func(status pipelines.FolderStatus) string {
		rows, err := table.Open(c.t.Context(), r.dir())
		if err != nil {
			return err.Error()
		}
		sheet, err := rows.Current(c.t.Context(), table.Filter{})
		if err != nil {
			return err.Error()
		}
		if status.Waiting > 0 && c.settings.WatermarkPer == "" {
			return fmt.Sprint(status.Waiting, " late events wait")
		}
		return cmp.Diff(want, rowsUntil(rowsOf(c.t, sheet), until))
	})
	r.stop()
	c.replay(r.dir()) // It must find that the job has left nothing wrong.
	c.checkRows("a run on streams", r.dir(), want, until)
	if c.retain == 0 {
		checkPanes(c.t, r.dir(), false)
	}
}
