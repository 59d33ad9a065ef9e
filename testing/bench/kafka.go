package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/testing/internal/synthetic"
)

const kafkaPartitions = 6

// A kafkaBench has a real broker of its own, whose data is in the work folder.
type kafkaBench struct {
	*bench
	broker string
	client *kgo.Client
}

func kafkaSuite(title string, measurements ...func(*kafkaBench) error) func(*bench) error {
	return func(b *bench) (err error) {
		script := func(name string, args ...string) (cost, error) {
			lasting := *b
			lasting.ctx = context.WithoutCancel(b.ctx)
			return lasting.execute(filepath.Join(b.root, "run", "kafka", name), args...)
		}
		err = errors.Join(os.Setenv("TIDEMARK_KAFKA_DIR", filepath.Join(b.dir, "kafka")), os.Setenv("TIDEMARK_KAFKA_PORT", strconv.Itoa(20_000+2*rand.IntN(5000))))
		started, startErr := script("start")
		if err := errors.Join(err, startErr); err != nil {
			return err
		}
		defer func() {
			_, stopErr := script("stop", "--delete")
			err = errors.Join(err, stopErr)
		}()
		k := &kafkaBench{bench: b, broker: strings.TrimSpace(started.stdout)}
		k.client, err = kgo.NewClient(kgo.SeedBrokers(k.broker), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableClientMetrics(),
			kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(5*time.Millisecond), kgo.MetadataMinAge(100*time.Millisecond), kgo.UnknownTopicRetries(50))
		if err != nil {
			return err
		}
		defer k.client.Close()
		b.table(title, "measure", "found", "target")
		for _, measure := range measurements {
			if err := measure(k); err != nil {
				return err
			}
		}
		return nil
	}
}

func (k *kafkaBench) create(topic string) error {
	_, err := kadm.NewClient(k.client).CreateTopic(k.ctx, kafkaPartitions, 1, nil, topic)
	return err
}

func (k *kafkaBench) address(topic string) string { return "kafka://" + k.broker + "/" + topic }

// endRecords follow the events: two in each partition, an hour apart, for the peer that has no end of input.
const endRecords = 2 * kafkaPartitions

// fill makes a topic of a stream's events, keyed by their key, without compression.
func (k *kafkaBench) fill(topic string, stream synthetic.Stream) error {
	return k.produce(topic, stream.All(), func(e synthetic.Event) int { return e.Key })
}

// produce is fill for any events, each keyed by a number.
func (k *kafkaBench) produce(topic string, events iter.Seq[synthetic.Event], keyOf func(synthetic.Event) int) error {
	log.Printf("producing the topic %s", topic)
	if err := k.create(topic); err != nil {
		return err
	}
	var (
		failure atomic.Pointer[error]
		last    time.Time
	)
	done := func(_ *kgo.Record, err error) {
		if err != nil {
			failure.Store(&err)
		}
	}
	for e := range events {
		key := strconv.AppendInt([]byte("shop-"), int64(keyOf(e)), 10)
		k.client.Produce(k.ctx, &kgo.Record{Topic: topic, Partition: int32(keyOf(e) % kafkaPartitions), Key: key, Value: e.AppendJSON(make([]byte, 0, 200))}, done)
		last = e.Arrival
	}
	for n := range int32(endRecords) {
		t := last.Add(time.Duration(1+n/kafkaPartitions) * time.Hour).Format("2006-01-02T15:04:05.000Z")
		k.client.Produce(k.ctx, &kgo.Record{Topic: topic, Partition: n % kafkaPartitions, Key: []byte("end"), Value: []byte(`{"time":"` + t + `","key":"end"}`)}, done)
	}
	defer syscall.Sync() // Or the first to be timed would share the machine with the writing.
	return cmp.Or(k.client.Flush(k.ctx), *cmp.Or(failure.Load(), new(error)))
}

// drain is the headline job on a topic. Nothing is late in it, because the peers' verdicts would depend on timing.
func (k *kafkaBench) drain(topic string, events int) *trial {
	return k.drainWith(topic, events, "--key", "key", "--agg", "sum:amount")
}

func (k *kafkaBench) drainWith(topic string, events int, flags ...string) *trial {
	t := &trial{command: slices.Concat([]string{k.tidemark, "window", k.address(topic), "--out", k.output(), "--allowed-lateness", noneLate.String()},
		strings.Fields("--until end --time time --where key!=end --window tumbling:1m --agg count"), flags)}
	t.check = func() error {
		if s := (&liveJob{bench: k.bench}).standing(); s.Verdicts == nil || s.OnTime != int64(events) {
			return fmt.Errorf("of %d events, the job has counted %v", events, s.Counts())
		}
		return nil
	}
	return t
}

func kafkaThroughput(k *kafkaBench) error {
	const topic = "events"
	consume, err := k.build("testing/bench/consume")
	if err := errors.Join(err, k.fill(topic, synthetic.Stream{Events: k.events})); err != nil {
		return err
	}
	bare, ours := &trial{command: []string{consume, k.broker, topic, strconv.Itoa(k.events + endRecords)}}, k.drain(topic, k.events)
	if err := k.inTurn(bare, ours); err != nil {
		return err
	}
	want, err := k.shownAnswer()
	if err != nil {
		return err
	}
	speed := speedInPairs(ours, bare)
	k.row("Tidemark, the whole process", ours.cost().seconds()+", "+perSecond(float64(k.events)/ours.cost().time.Seconds()), "")
	k.row("its peak memory", ours.cost().megabytes(), verdict("300 MB", ours.cost().memory < 300*megabyte))
	k.row("a bare franz-go consumer that only counts", bare.cost().seconds()+"; Tidemark is "+speed.String(), verdict("0.6×", speed.median >= 0.6))

	window, lateness := millis(time.Minute), millis(noneLate)
	if slices.Contains(k.peers, "streams") {
		_, err = k.javaPeer("Kafka Streams", 3, k.drain(topic, k.events), want, "streams", "StreamsJob", k.broker, topic, strconv.Itoa(kafkaPartitions), window, lateness, k.output())
	}
	if slices.Contains(k.peers, "flink") && err == nil {
		_, err = k.javaPeer("Flink's Kafka job", 2, k.drain(topic, k.events), want, "flink", "KafkaJob",
			"--broker", k.broker, "--topic", topic, "--size", window, "--lateness", lateness, "--output", k.output())
	}
	return err
}

// javaPeer times a peer, by the time that it prints, in turn with Tidemark's whole process, and checks its results.
func (k *kafkaBench) javaPeer(name string, target float64, ours *trial, want answer, project, class string, args ...string) (cost, error) {
	classPath, err := k.buildJava(project)
	if err != nil {
		return cost{}, err
	}
	theirs := &trial{command: append([]string{"java", "-XX:+UseParallelGC", "-XX:MaxRAMPercentage=50", "-cp", classPath, "stream.tidemark.bench." + class}, args...)}
	if err := k.inTurn(ours, theirs); err != nil {
		return cost{}, err
	}
	got, err := readAnswer(k.output())
	if err := errors.Join(err, theirs.useReportedTimes(), want.check(name, got)); err != nil {
		return cost{}, err
	}
	speed := speedInPairs(ours, theirs)
	k.row(name+", without its start-up", fmt.Sprintf("%s and %s; Tidemark is %s, with the same results", theirs.cost().seconds(), theirs.cost().megabytes(), speed),
		verdict(fmt.Sprint(target, "×"), speed.median >= target))
	return theirs.cost(), nil
}

// shownAnswer gives that of the last run.
func (k *kafkaBench) shownAnswer() (answer, error) {
	shown, err := k.execute(k.tidemark, "show", k.output(), "--format", "json")
	if err != nil {
		return answer{}, err
	}
	return readShown(strings.NewReader(shown.stdout))
}

func kafkaFlat(k *kafkaBench) error {
	var peaks []cost
	for _, events := range []int{k.events, 10 * k.events} {
		topic := fmt.Sprint("flat-", events)
		if err := k.fill(topic, synthetic.Stream{Events: events}); err != nil {
			return err
		}
		took, err := k.measure(k.drain(topic, events))
		if err != nil {
			return err
		}
		peaks = append(peaks, took)
		k.row("a backlog of "+humanize.Comma(int64(events)), took.seconds()+" and "+took.megabytes(), verdict("300 MB", took.memory < 300*megabyte))
	}
	k.row("peak memory at ten times the backlog", times(float64(peaks[1].memory)/float64(peaks[0].memory)), "")
	return nil
}

// kafkaLatency times each window from the producing of the records that close it to when a consumer has its results.
// Then it watches the same job do nothing.
func kafkaLatency(k *kafkaBench) error {
	const rate, beat, size, keys = 20_000, 10 * time.Millisecond, 100 * time.Millisecond, 60
	windows := min(300, k.events/5000+10)
	j := &liveJob{bench: k.bench}
	defer j.kill()
	err := cmp.Or(k.create("steady"), k.create("results"), k.clearOutput())
	if err == nil {
		err = j.startOn(k.address("steady"), "--time time --key key --window tumbling:100ms --allowed-lateness 0 --agg count --agg sum:amount --results-topic results")
	}
	consumer, consumerErr := kgo.NewClient(kgo.SeedBrokers(k.broker), kgo.ConsumeTopics("results"), kgo.DisableClientMetrics())
	if err := errors.Join(err, consumerErr); err != nil {
		return err
	}
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(k.ctx, 2*time.Minute)
	defer cancel()
	arrivedAt := make(chan map[string]time.Time)
	go func() {
		last := map[string]time.Time{}
		for results := 0; results < windows*keys && ctx.Err() == nil; {
			for record := range consumer.PollFetches(ctx).RecordsAll() {
				last[strings.Split(string(record.Key), `"`)[7]], results = time.Now(), results+1
			}
		}
		arrivedAt <- last
	}()
	time.Sleep(time.Until(time.Now().Truncate(size).Add(size)))
	closedAt, started := map[string]time.Time{}, time.Now()
	for n, end := 0, started.Truncate(size).Add(size); len(closedAt) < windows; time.Sleep(beat) {
		now := time.Now()
		for ; !end.After(now); end = end.Add(size) {
			closedAt[end.UTC().Format("2006-01-02T15:04:05.000Z")] = now
		}
		for due := max(n+keys, int(rate*now.Sub(started).Seconds())); n < due; n++ {
			e := synthetic.Event{Time: now.UTC(), Arrival: now.UTC(), Key: n % keys, Cents: n % 1000}
			k.client.Produce(ctx, &kgo.Record{Topic: "steady", Partition: int32(n % kafkaPartitions), Value: e.AppendJSON(nil)}, nil) // A failure shows as a missing result.
		}
	}
	time.AfterFunc(10*time.Second, cancel) // A window in which this process was not scheduled has no results.
	var waits []time.Duration
	for end, at := range <-arrivedAt {
		waits = append(waits, at.Sub(closedAt[end]))
	}
	if len(waits) < windows*9/10 {
		return fmt.Errorf("only %d of %d windows gave results:\n%s", len(waits), windows, &j.said)
	}
	median, p99 := percentiles(waits)
	k.row("at 20,000 a second, from the record that closes a window to its last result at a consumer",
		fmt.Sprintf("median %.2f s, 99th percentile %.2f s, of %d", median.Seconds(), p99.Seconds(), len(waits)), verdict("1 s", p99 <= time.Second))
	time.Sleep(6 * time.Second) // For its checkpoint.
	return j.watchIdle(time.Duration(windows)*size*2/3, 0.02)
}

// kafkaTrickle watches a job that has little to do, which is how most spend their time.
func kafkaTrickle(k *kafkaBench) error {
	const rate, keys, warmUp = 400, 60, 1200
	records, j := warmUp+min(20*rate, k.events/100), &liveJob{bench: k.bench}
	defer j.kill()
	err := cmp.Or(k.create("trickle"), k.clearOutput())
	if err == nil {
		err = j.startOn(k.address("trickle"), "--time time --key key --window tumbling:1m --allowed-lateness 5s --agg count --agg sum:amount")
	}
	if err != nil {
		return err
	}
	var before time.Duration
	started := time.Now()
	for n := range records {
		time.Sleep(time.Until(started.Add(time.Duration(n) * time.Second / rate)))
		if n == warmUp {
			before, _ = j.usage()
		}
		e := synthetic.Event{Time: time.Now().UTC(), Arrival: time.Now().UTC(), Key: n % keys, Cents: n % 1000}
		k.client.Produce(k.ctx, &kgo.Record{Topic: "trickle", Partition: int32(n % kafkaPartitions), Value: e.AppendJSON(nil)}, nil) // A failure shows in the count.
	}
	after, memory := j.usage()
	if memory == 0 {
		return errNoUsage
	} else if read := j.standing().Read; read < warmUp {
		return fmt.Errorf("the job has read only %d of %d records:\n%s", read, records, &j.said)
	}
	share := (after - before).Seconds() * rate / float64(records-warmUp)
	k.row("share of a core at 400 records a second", fmt.Sprintf("%.1f%%", 100*share), verdict("5%", share < 0.05))
	return nil
}
