package parcels_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/connectors/pubsub"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/runner/flinktest"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/internal/stream/pubsub/pubsubtest"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
	"github.com/tidemark-stream/tidemark/triggers"
)

// An onlooker keeps what a run reports.
type onlooker struct {
	mutex    sync.Mutex
	last     runners.Status
	warnings []string
}

func (o *onlooker) watching(options runners.Options) runners.Options {
	options.Status = func(status runners.Status) {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		o.last = status
	}
	options.Warn = func(text string) {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		o.warnings = append(o.warnings, text)
	}
	return options
}

func (o *onlooker) status() runners.Status {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.last
}

func (o *onlooker) heard(text string) (times int) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return strings.Count(strings.Join(o.warnings, "\n"), text)
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	must(t, listener.Close())
	return port
}

func get(t *testing.T, url string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	body, err := io.ReadAll(response.Body)
	must(t, err)
	must(t, response.Body.Close())
	return string(body)
}

func TestKafkaAStreamCanBeWatched(t *testing.T) {
	for _, on := range []string{"direct", "prism"} {
		t.Run(on, func(t *testing.T) { watchAStream(t, runners.Options{Runner: on}) })
	}
}

func TestKafkaAStreamCanBeWatchedOnFlink(t *testing.T) {
	endpoint, url := flinktest.Cluster(t)
	watchAStream(t, runners.Options{Runner: "flink", Endpoint: endpoint, FlinkURL: url, StateDir: t.TempDir(), CheckpointInterval: time.Second})
}

func watchAStream(t *testing.T, options runners.Options) {
	t.Helper()
	d, o, rules := newDepot(t, 2, ""), new(onlooker), bySending
	rules.Trigger = triggers.Corrections(time.Minute)
	d.table(count(t, d.s, d.parcels.Elements, rules))
	second := count(t, d.s, d.parcels.Elements, byDelivery)
	must(t, kafka.WriteJSON(d.s, kafka.WriteOptions{Topic: d.Address(d.Topic(1))}, second.Late))
	d.send(0, partition0...)
	d.Send(d.topic, 0, "not JSON")
	port := freePort(t)
	options.Metrics = ":" + port
	stop := d.start(o.watching(options))

	empty := "topic " + d.topic + ": the partition " + d.topic + "/1 has had no event, so no window closes"
	eventually(t, "the warning of an empty partition", func() bool { return o.heard(empty) > 0 })
	d.send(1, "10:05 15:10")
	eventually(t, "the watermarks", func() bool {
		return !slices.ContainsFunc(o.status().Transforms, func(s runners.TransformStatus) bool { return s.Read < 6 || s.Watermark.IsZero() }) &&
			len(o.status().Unread) == 3
	})
	metrics := get(t, "http://127.0.0.1:"+port+"/metrics") + get(t, "http://127.0.0.1:"+port+"/healthz")
	stop()

	status := o.status()
	for i := range status.Transforms {
		if status.Transforms[i].Lag < time.Since(windowtest.At("16:00")) {
			t.Errorf("the lag is only %v", status.Transforms[i].Lag)
		}
		status.Transforms[i].Lag, status.Transforms[i].Stalled = 0, 0
	}
	outcomes := func(onTime, rejected int64) map[string]int64 {
		return map[string]int64{"on_time": onTime, "late": 1, "rejected": rejected, "corrected": 0, "duplicate": 0, "unwindowed": 0}
	}
	same(t, "the status", runners.Status{
		Transforms: []runners.TransformStatus{
			{Name: "sent", Read: 6, Outcomes: outcomes(5, 0), Watermark: windowtest.At("10:04:30"), HeldBy: d.topic + "/1"},
			{Name: "delivered", Read: 6, Outcomes: outcomes(4, 1), Watermark: windowtest.At("15:09:30"), HeldBy: d.topic + "/1"},
		},
		Sources: []runners.SourceStatus{
			{Name: "topic " + d.topic, Latest: windowtest.At("10:05"), HeldBy: d.topic + "/1", Rejected: 1},
			{Name: "topic " + d.topic + " by parcels_test.delivered", Latest: windowtest.At("15:10"), HeldBy: d.topic + "/1"},
		},
		Unread: []runners.Unread{
			{Name: "topic " + d.topic, Output: "rejected", Count: 1}, {Name: "sent", Output: "late", Count: 1}, {Name: "delivered", Output: "rejected", Count: 1},
		},
	}, status)
	same(t, "the warnings of the late element", 1, o.heard("sent: 1 late element went to an output that nothing reads"))
	for _, line := range []string{
		`tidemark_records_read_total{report="sent"} 6`, `tidemark_records_total{outcome="late",report="sent"} 1`,
		`tidemark_watermark_timestamp_seconds{report="sent"} 1.73572587e+09`, `tidemark_source_lag{report="sent"} 0`,
		`tidemark_watermark_held{partition="` + d.topic + `/1",report="sent"} 1`, `tidemark_unread_total{output="late",report="sent"} 1`, "ok",
	} {
		if !strings.Contains(metrics, "\n"+line+"\n") {
			t.Errorf("the metrics lack %s:\n%s", line, metrics)
		}
	}
}

func TestABoundedRunSaysWhatNothingRead(t *testing.T) {
	sayWhatNothingRead(t, new(onlooker).watching(runners.Options{}))
}

func TestABoundedRunSaysWhatNothingReadOnFlink(t *testing.T) {
	endpoint, _ := flinktest.Cluster(t)
	sayWhatNothingRead(t, runners.Options{Runner: "flink", Endpoint: endpoint})
}

func sayWhatNothingRead(t *testing.T, options runners.Options) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "parcels.jsonl")
	must(t, os.WriteFile(file, []byte(`{"sent":"2025-01-01T10:12:00Z"}
{"sent":"2025-01-01T10:00:00Z"}
{"sent":"2025-01-01T10:13:00Z"}
{"sent":"yesterday"}
`), 0o600))
	p, s := beam.NewPipelineWithRoot()
	parcels, err := transforms.Read[Parcel](s, transforms.Files{Inputs: []string{file}})
	must(t, err)
	rules := minutesBy("", sent)
	count(t, s, parcels.Elements, rules)
	rules.Windows, rules.AllowedLateness = eventtime.Sliding(time.Minute, 2*time.Minute), eventtime.Unlimited
	count(t, s, parcels.Elements, rules)
	var said []string
	options.Warn = func(text string) { said = append(said, strings.Split(text, " went to")[0]) }
	_, err = runners.Run(t.Context(), p, options)
	must(t, err)
	slices.Sort(said)
	same(t, "the warnings", []string{"Aggregate #2: 1 unwindowed element", "Aggregate: 1 late element", "Read: 1 rejected element"}, said)
}

func TestWatchingThatCannotWorkIsRefused(t *testing.T) {
	p, s := beam.NewPipelineWithRoot()
	beam.Impulse(s)
	_, err := runners.Run(t.Context(), p, runners.Options{Metrics: "a:b:c"})
	fails(t, err, "--metrics takes an address")
	_, err = runners.Run(t.Context(), p, runners.Options{Metrics: freePort(t), Runner: "flink", Endpoint: "127.0.0.1:" + freePort(t)})
	fails(t, err, "through --state-dir")
}

func TestKafkaWhatIsHealedIsNotLost(t *testing.T) {
	d, o, rules := newDepot(t, 1, ""), new(onlooker), byDelivery
	rules.HealFor = time.Hour
	deliveries := d.table(count(t, d.s, d.parcels.Elements, rules))
	rules.Name = "again"
	count(t, d.s, d.parcels.Elements, rules)
	d.send(0, "10:00 15:00", "10:01 15:20")
	stop := d.start(o.watching(runners.Options{}))
	eventually(t, "the first minute", func() bool { return deliveries()["15:00"] == 1 })
	d.send(0, "10:02 15:00:10", "10:03 11:00")
	eventually(t, "the healed minute", func() bool { return deliveries()["15:00"] == 2 })
	eventually(t, "the last parcel", func() bool { return len(o.status().Unread) == 2 })
	stop()
	status := o.status()
	same(t, "the readings of the topic", 2, len(status.Sources))
	same(t, "what nothing read", runners.Unread{Name: "delivered", Output: "late", Count: 1}, status.Unread[0])
	same(t, "the watermark", windowtest.At("15:19:30"), status.Transforms[0].Watermark)
	same(t, "the late and the healed", [2]int64{2, 1}, [2]int64{status.Transforms[0].Outcomes["late"], status.Transforms[0].Healed})
}

func TestASubscriptionCanBeWatched(t *testing.T) {
	fake, o := pubsubtest.Start(t, "parcels"), new(onlooker)
	t.Setenv("PUBSUB_EMULATOR_HOST", fake.Addr)
	d := &depot{t: t}
	d.p, d.s = beam.NewPipelineWithRoot()
	options := pubsub.ReadOptions{Subscription: pubsubtest.Subscription("parcels"), Settle: 100 * time.Millisecond, AcknowledgeEarly: true}
	parcels, err := pubsub.ReadAs(d.s, options, bySending)
	must(t, err)
	count(t, d.s, parcels.Elements, bySending)
	_, err = transforms.Restamp(d.s, parcels.Elements, byDelivery)
	fails(t, err, "a second subscription")
	fake.Send("parcels", `{"sent":"2025-01-01T10:12:00Z"}`, "not JSON")
	d.start(o.watching(runners.Options{}))
	eventually(t, "the watermark", func() bool {
		return o.heard("subscription parcels: 1 rejected element") == 1 && o.status().Transforms != nil && !o.status().Transforms[0].Watermark.IsZero()
	})
	same(t, "the watermark", windowtest.At("10:11:30"), o.status().Transforms[0].Watermark)
	same(t, "the backlog", -1, o.status().Transforms[0].Backlog)
}

func TestKafkaABrokerThatIsAwayIsNamed(t *testing.T) {
	d, o := &depot{t: t}, new(onlooker)
	d.p, d.s = beam.NewPipelineWithRoot()
	broker := kafkatest.StartFake(t)
	topic := broker.Topic(1)
	_, err := kafka.ReadAs(d.s, kafka.ReadOptions{Topics: []string{broker.Address(topic)}}, bySending)
	must(t, err)
	d.start(o.watching(runners.Options{}))
	eventually(t, "the source", func() bool { return o.status().Sources != nil })
	broker.Fake.Close()
	eventually(t, "the outage", func() bool { return o.status().Sources[0].Unavailable })
	same(t, "the warnings", 1, o.heard("topic "+topic+": connecting to"))
}
