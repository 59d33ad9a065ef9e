package kafka_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/transforms/stats"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/internal/runner/flinktest"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
)

func init() {
	transforms.Register[tap](tapTime, tapID, parseTap, tapOf, bareTapOf)
	transforms.Register[bareTap](bareTapTime)
	transforms.Register[kafka.Record](recordTime, offsetOf)
}

type tap struct {
	Time  time.Time `json:"time"`
	ID    string    `tidemark:"kafka.key"`
	Stamp eventtime.Stamp
}

// A bareTap is the element of a program that knows nothing of stamps.
type bareTap struct{ Time time.Time }

func tapTime(t tap) time.Time         { return t.Time }
func tapID(t tap) string              { return t.ID }
func bareTapTime(t bareTap) time.Time { return t.Time }
func offsetOf(r kafka.Record) int64   { return r.Offset }

func parseTap(r kafka.Record) (t tap, err error) {
	err = json.Unmarshal(r.Value, &t)
	return t, err
}

func recordTime(r kafka.Record) time.Time { return tapOf(r).Time }

func tapOf(r kafka.Record) tap {
	t, _ := parseTap(r) // The zero time is rejected.
	t.Stamp = r.Stamp
	return t
}

func bareTapOf(r kafka.Record) bareTap { return bareTap{recordTime(r)} }

func tapsAt(first time.Time, n int, apart time.Duration) (values []string) {
	for i := range n {
		values = append(values, fmt.Sprintf(`{"time":%q}`, first.Add(time.Duration(i)*apart).Format(time.RFC3339Nano)))
	}
	return values
}

var (
	ten        = windowtest.At("10:00")
	tapRules   = transforms.Rules[tap]{Time: tapTime, Windows: eventtime.Tumbling(time.Minute), AllowedLateness: 30 * time.Second}
	recordRule = transforms.Rules[kafka.Record]{Time: recordTime, Windows: tapRules.Windows, AllowedLateness: tapRules.AllowedLateness}
)

// A counting is a pipeline that counts a topic's records by the minute.
type counting struct {
	*kafkatest.Broker
	t           *testing.T
	taps, panes string
	p           *beam.Pipeline
	s           beam.Scope
}

func newCounting(t *testing.T, partitions int32) *counting {
	t.Helper()
	c := &counting{Broker: kafkatest.Start(t), t: t}
	c.taps, c.panes = c.Topic(partitions), c.Topic(1)
	c.p, c.s = beam.NewPipelineWithRoot()
	return c
}

func (c *counting) options(until string) kafka.ReadOptions {
	return kafka.ReadOptions{Topics: []string{c.Address(c.taps)}, Until: until}
}

func count[T any](c *counting, input beam.PCollection, rules transforms.Rules[T]) {
	c.t.Helper()
	out, err := transforms.Aggregate(c.s, input, rules, transforms.Count[T]{})
	c.Check(err)
	c.Check(kafka.WriteJSON(c.s, kafka.WriteOptions{Topic: c.Address(c.panes)}, out.Results))
}

func (c *counting) readAs(options kafka.ReadOptions, rules transforms.Rules[tap]) {
	c.t.Helper()
	taps, err := kafka.ReadAs(c.s, options, rules)
	c.Check(err)
	count(c, taps.Elements, rules)
}

func (c *counting) read(options kafka.ReadOptions) beam.PCollection {
	c.t.Helper()
	records, err := kafka.Read(c.s, options)
	c.Check(err)
	return records
}

// counted adds up the panes so far, each row once.
func (c *counting) counted() (total int64) {
	rows := map[string]bool{}
	for _, record := range c.On(c.panes) {
		var pane transforms.Pane[int64]
		if c.Check(json.Unmarshal(record.Value, &pane)); !rows[string(record.Key)] {
			total, rows[string(record.Key)] = total+pane.Value, true
		}
	}
	return total
}

// try runs the pipeline to its end or, if done is given, until that holds.
func (c *counting) try(options runners.Options, done func() bool) (result beam.PipelineResult, err error) {
	ctx, stop := context.WithCancel(c.t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() {
		var err error
		result, err = runners.Run(ctx, c.p, options)
		ended <- err
	}()
	if done != nil {
		for len(ended) == 0 && !done() {
			time.Sleep(20 * time.Millisecond)
		}
		stop()
	}
	err = <-ended
	return result, err
}

// run is try for a pipeline that must succeed. It gives the counters.
func (c *counting) run(options runners.Options, done func() bool) map[string]int64 {
	c.t.Helper()
	result, err := c.try(options, done)
	c.Check(err)
	counters := map[string]int64{}
	for _, counter := range result.Metrics().AllMetrics().Counters() {
		counters[counter.Name()] += counter.Result()
	}
	return counters
}

func (c *counting) has(n int64) func() bool { return func() bool { return c.counted() >= n } }

func (c *counting) want(want, got map[string]int64) {
	c.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		c.t.Errorf("the counters (-want +got):\n%s", diff)
	}
}

func TestKafkaPartitionsThatAreEachInOrderHaveNothingLate(t *testing.T) {
	c := newCounting(t, 2)
	c.Send(c.taps, 0, tapsAt(ten, 500, time.Second)...)
	c.Send(c.taps, 1, tapsAt(ten.Add(5*time.Hour), 510, time.Second)...)
	options, rules := c.options("end"), recordRule
	options.EventTime, rules.Position = recordTime, offsetOf
	count(c, c.read(options), rules)
	c.want(map[string]int64{"read": 1010, "on_time": 1010}, c.run(runners.Options{}, nil))
}

func TestKafkaAWildClockHarmsOnlyItsOwnRecord(t *testing.T) {
	for name, build := range map[string]func(*counting) map[string]int64{
		"ReadAs": func(c *counting) map[string]int64 {
			c.readAs(c.options(""), tapRules)
			return map[string]int64{"read": 501, "on_time": 501, "unreadable": 1}
		},
		"Read, and a struct with no stamp": func(c *counting) map[string]int64 {
			options := c.options("")
			options.EventTime = recordTime
			count(c, beam.ParDo(c.s, bareTapOf, c.read(options)), transforms.Rules[bareTap]{Time: bareTapTime, Windows: tapRules.Windows, RunnerWatermark: true})
			return map[string]int64{"read": 502, "on_time": 501, "rejected": 1}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCounting(t, 1)
			c.Send(c.taps, 0, tapsAt(time.Now().AddDate(10, 0, 0), 1, 0)...)
			c.Send(c.taps, 0, append(tapsAt(ten, 500, time.Second), tapsAt(ten.Add(time.Hour), 1, 0)...)...)
			c.want(build(c), c.run(runners.Options{}, c.has(500)))
		})
	}
}

func TestKafkaReadTakesTheEventTimeOfTheRules(t *testing.T) {
	c := newCounting(t, 1)
	c.Send(c.taps, 0, append(tapsAt(ten, 3000, time.Second), tapsAt(ten.Add(time.Hour), 1, 0)...)...) // Their timestamps are the time of day.
	records := c.read(c.options(""))
	count(c, records, recordRule)
	c.want(map[string]int64{"read": 3001, "on_time": 3001}, c.run(runners.Options{}, c.has(3000)))
}

func TestKafkaAStampThatIsCopiedKeepsItsVerdict(t *testing.T) {
	c := newCounting(t, 2)
	c.Send(c.taps, 0, tapsAt(ten.Add(time.Hour), 3, -10*time.Minute)...)
	c.Send(c.taps, 1, tapsAt(ten, 2, time.Hour)...)
	options := c.options("")
	options.EventTime = recordTime
	count(c, beam.ParDo(c.s, tapOf, c.read(options)), tapRules)
	c.want(map[string]int64{"read": 5, "on_time": 3, "late": 2}, c.run(runners.Options{}, c.has(1)))
}

func TestKafkaOldEventsAreOnTimeAfterAnIdlePartition(t *testing.T) {
	c := newCounting(t, 2)
	old := time.Now().Add(-10 * time.Minute).Truncate(time.Minute)
	c.Send(c.taps, 0, tapsAt(old, 2, 2*time.Minute)...)
	options := c.options("")
	options.IdleAfter = 200 * time.Millisecond
	c.readAs(options, tapRules)
	sent := false
	c.want(map[string]int64{"read": 4, "on_time": 4}, c.run(runners.Options{}, func() bool {
		if c.counted() == 1 && !sent { // The empty partition has been passed over.
			sent = true
			c.Send(c.taps, 1, tapsAt(old.Add(3*time.Minute), 2, 4*time.Minute)...)
		}
		return c.counted() >= 3
	}))
}

func TestKafkaSeveralReadersDecodeByTheUsersFunction(t *testing.T) {
	for _, runner := range []string{"direct", "prism"} {
		c := newCounting(t, 3)
		for partition := range int32(3) {
			c.Send(c.taps, partition, append(append(tapsAt(ten, 100, time.Second), "not JSON"), tapsAt(ten.Add(time.Hour), 1, 0)...)...)
		}
		options := c.options("")
		options.Readers, options.Decode = 2, parseTap
		c.readAs(options, tapRules)
		c.want(map[string]int64{"read": 303, "on_time": 303, "unreadable": 3}, c.run(runners.Options{Runner: runner}, c.has(300)))
	}
}

func TestKafkaAnIDCountsOnceOverAllPartitions(t *testing.T) {
	for _, until := range []string{"", "end"} {
		c := newCounting(t, 2)
		for n, value := range append(tapsAt(ten, 50, time.Second), tapsAt(ten.Add(time.Hour), 1, 0)...) {
			key := fmt.Append(nil, n)
			c.Produce(&kgo.Record{Topic: c.taps, Key: key, Value: []byte(value)}, &kgo.Record{Topic: c.taps, Partition: 1, Key: key, Value: []byte(value)})
		}
		rules, done := tapRules, map[string]func() bool{"": c.has(50)}
		rules.ID = tapID
		c.readAs(c.options(until), rules)
		c.want(map[string]int64{"read": 102, "on_time": 51, "duplicate": 51}, c.run(runners.Options{}, done[until]))
	}
}

func TestKafkaMistakesAreNamed(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped: it waits to be sure that a topic is missing")
	}
	c := newCounting(t, 1)
	readAs := func(change func(*kafka.ReadOptions)) error {
		options := c.options("")
		change(&options)
		p, s := beam.NewPipelineWithRoot()
		if _, err := kafka.ReadAs(s, options, tapRules); err != nil {
			return err
		}
		_, err := runners.Run(t.Context(), p, runners.Options{})
		return err
	}
	_, unstamped := kafka.ReadAs(c.s, c.options(""), transforms.Rules[bareTap]{})
	c.readAs(c.options(""), tapRules)
	_, byBeam := beam.Run(t.Context(), "direct", c.p)
	_, noState := runners.Run(t.Context(), c.p, runners.Options{Runner: "flink", Endpoint: "127.0.0.1:1"})
	for want, err := range map[string]error{
		"`Stamp eventtime.Stamp`":     unstamped,
		"call Tidemark's runners.Run": byBeam,
		"needs --state-dir":           noState,
		"leave EventTime":             readAs(func(o *kafka.ReadOptions) { o.EventTime = recordTime }),
		"where a func(kafka.Record)":  readAs(func(o *kafka.ReadOptions) { o.Decode = tapOf }),
		"none of the 1 partitions":    readAs(func(o *kafka.ReadOptions) { o.Readers = 2 }),
		"no-such-topic":               readAs(func(o *kafka.ReadOptions) { o.Topics[0] = c.Address("no-such-topic") }),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func onFlink(t *testing.T) runners.Options {
	t.Helper()
	endpoint, url := flinktest.Cluster(t)
	return runners.Options{Runner: "flink", Endpoint: endpoint, FlinkURL: url, StateDir: t.TempDir(), CheckpointInterval: time.Second}
}

// This is all that beam.Run can make of Flink, whatever beam.PipelineOptions holds.
func TestKafkaAStreamInBatchModeFailsAndSaysWhatToCallOnFlink(t *testing.T) {
	options, c := onFlink(t), newCounting(t, 1)
	c.readAs(c.options(""), tapRules)
	_, err := runner.Options{Name: runner.Flink, Endpoint: options.Endpoint}.Run(t.Context(), c.p)
	if err == nil || !strings.Contains(err.Error(), "call Tidemark's runners.Run") {
		t.Errorf("got %v, want a failure that names runners.Run", err)
	}
}

func TestKafkaAFaultThatRestartsDoNotMendEndsTheJobOnFlink(t *testing.T) {
	options, c := onFlink(t), newCounting(t, 1)
	c.readAs(kafka.ReadOptions{Topics: []string{c.Address("no-such-topic")}}, tapRules)
	if _, err := runners.Run(t.Context(), c.p, options); err == nil || errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "no-such-topic") {
		t.Errorf("got %v, want the cause", err)
	}
}

func TestKafkaAJobThatStartedAtTheLatestResumesWhereItWasOnFlink(t *testing.T) {
	flink, c := onFlink(t), newCounting(t, 1)
	c.Send(c.taps, 0, tapsAt(ten.Add(-time.Hour), 7, time.Minute)...)
	options, minute := c.options(""), ten
	options.Start = "latest"
	c.readAs(options, tapRules)
	c.run(flink, func() bool {
		c.Send(c.taps, 0, tapsAt(minute, 1, 0)...)
		minute = minute.Add(time.Minute)
		return c.counted() > 0
	})
	c.Send(c.taps, 0, append(tapsAt(minute, 2000, time.Second), tapsAt(minute.Add(time.Hour), 1, 0)...)...)
	first := minute.UnixMilli()
	for _, record := range c.On(c.panes) {
		var pane transforms.Pane[int64]
		c.Check(json.Unmarshal(record.Value, &pane))
		first = min(first, pane.Window.Start)
	}
	want := 2000 + (minute.UnixMilli()-first)/time.Minute.Milliseconds()
	if c.run(flink, c.has(want)); c.counted() != want || first < ten.UnixMilli() {
		t.Errorf("it counted %d records from %s, want %d and none from before it started", c.counted(), timetext.FormatTime(first), want)
	}
}

func init() { beam.RegisterFunction(paneOfCount) }

func paneOfCount(w beam.Window, _, n int) transforms.Pane[int64] {
	end := w.MaxTimestamp().Milliseconds() + 1
	return transforms.Pane[int64]{Window: eventtime.Window{Start: end - time.Minute.Milliseconds(), End: end}, Value: int64(n)}
}

// Each record closes a window, and they keep coming while checkpoints are taken.
func TestKafkaNothingThatWaitsForACheckpointIsDroppedByAGroupingOnFlink(t *testing.T) {
	const records = 400
	flink, c := onFlink(t), newCounting(t, 1)
	taps, err := kafka.ReadAs(c.s, c.options(""), tapRules)
	c.Check(err)
	split, err := transforms.SplitLate(c.s, taps.Elements, tapRules)
	c.Check(err)
	counts := stats.Count(c.s, beam.DropValue(c.s, beam.AddFixedKey(c.s, split.Timely)))
	c.Check(kafka.WriteJSON(c.s, kafka.WriteOptions{Topic: c.Address(c.panes)}, beam.ParDo(c.s, paneOfCount, counts)))
	sent, last := 0, timetext.FormatTime(ten.Add(records*time.Minute).UnixMilli())
	c.run(flink, func() bool {
		c.Send(c.taps, 0, tapsAt(ten.Add(time.Duration(sent)*time.Minute), 1, 0)...)
		sent++
		return sent > records && slices.ContainsFunc(c.On(c.panes), func(r *kgo.Record) bool { return strings.Contains(string(r.Key), last) })
	})
	written := map[string]bool{}
	for _, record := range c.On(c.panes) {
		written[strings.Split(string(record.Key), `"`)[3]] = true
	}
	for n := range time.Duration(records - 1) {
		if start := timetext.FormatTime(ten.Add(n * time.Minute).UnixMilli()); !written[start] {
			t.Errorf("the minute from %s has no result", start)
		}
	}
}

// With one reader the source would combine the elements itself, and give none.
func TestKafkaTwoTransformsEachGetEveryElement(t *testing.T) {
	for until, runner := range map[string]string{"": "direct", "end": "prism"} {
		c := newCounting(t, 1)
		c.Send(c.taps, 0, slices.Concat(tapsAt(ten, 300, time.Second), tapsAt(ten, 1, 0), tapsAt(ten.Add(2*time.Hour), 1, 0))...)
		taps, err := kafka.ReadAs(c.s, c.options(until), tapRules)
		c.Check(err)
		hourly, done := tapRules, map[string]func() bool{"": c.has(601)}
		hourly.Windows = eventtime.Tumbling(time.Hour)
		count(c, taps.Elements, tapRules)
		count(c, taps.Elements, hourly)
		c.want(map[string]int64{"read": 604, "on_time": 603, "late": 1}, c.run(runners.Options{Runner: runner}, done[until]))
	}
}
