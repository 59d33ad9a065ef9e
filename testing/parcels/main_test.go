// Package parcels_test uses the library as a program that tracks parcels would. It has few element types, and so compiles quickly.
package parcels_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
)

func init() {
	transforms.Register[Parcel](sent, delivered, scansOf, sendingOf, townOf)
	transforms.Register[Scan](scanned)
}

func TestMain(m *testing.M) {
	runners.Init()
	os.Exit(m.Run())
}

type Parcel struct {
	Stamp           eventtime.Stamp `json:",omitzero"`
	Sent, Delivered time.Time
	Town            string
}

type Scan struct {
	At    time.Time
	Stamp *eventtime.Stamp
}

func sent(p Parcel) time.Time      { return p.Sent }
func delivered(p Parcel) time.Time { return p.Delivered }
func townOf(p Parcel) string       { return p.Town }
func scanned(s Scan) time.Time     { return s.At }
func sendingOf(p Parcel) Scan      { return Scan{At: p.Sent} }

// scansOf gives the delivery twice: at the van and at the door.
func scansOf(p Parcel) []Scan {
	if p.Delivered.IsZero() {
		return nil
	}
	return []Scan{{At: p.Delivered}, {At: p.Delivered}}
}

// parcel takes "10:00", or "10:00 12:30" for one that has been delivered.
func parcel(times string) Parcel {
	from, to, isDelivered := strings.Cut(times, " ")
	p := Parcel{Sent: windowtest.At(from)}
	if isDelivered {
		p.Delivered = windowtest.At(to)
	}
	return p
}

func minutesBy[T any](name string, timeOf func(T) time.Time) transforms.Rules[T] {
	return transforms.Rules[T]{Name: name, Time: timeOf, Windows: eventtime.Tumbling(time.Minute), AllowedLateness: 30 * time.Second}
}

var bySending, byDelivery, byScan = minutesBy("sent", sent), minutesBy("delivered", delivered), minutesBy("scans", scanned)

func count[T any](t *testing.T, s beam.Scope, input beam.PCollection, rules transforms.Rules[T]) transforms.Aggregated {
	t.Helper()
	out, err := transforms.Aggregate(s, input, rules, transforms.Count[T]{})
	must(t, err)
	return out
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[V any](t *testing.T, what string, want, got V) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// A depot is a pipeline that reads a topic of parcels by the time of their sending.
type depot struct {
	*kafkatest.Broker
	t       *testing.T
	topic   string
	p       *beam.Pipeline
	s       beam.Scope
	parcels transforms.Records
}

func newDepot(t *testing.T, partitions int32, until string) *depot {
	t.Helper()
	d := &depot{Broker: kafkatest.Start(t), t: t}
	d.topic = d.Topic(partitions)
	d.p, d.s = beam.NewPipelineWithRoot()
	var err error
	d.parcels, err = kafka.ReadAs(d.s, kafka.ReadOptions{Topics: []string{d.Address(d.topic)}, Until: until}, bySending)
	must(t, err)
	return d
}

func (d *depot) send(partition int32, parcels ...string) {
	for _, times := range parcels {
		value, _ := json.Marshal(parcel(times))
		d.Send(d.topic, partition, string(value))
	}
}

// table writes counts to a topic, and gives a function that reads them back, by the start of their minute.
func (d *depot) table(out transforms.Aggregated) func() map[string]int64 {
	topic := d.Topic(1)
	must(d.t, kafka.WriteJSON(d.s, kafka.WriteOptions{Topic: d.Address(topic)}, out.Results))
	return func() map[string]int64 {
		counts := map[string]int64{}
		for _, record := range d.On(topic) {
			var pane transforms.Pane[int64]
			must(d.t, json.Unmarshal(record.Value, &pane))
			counts[pane.Window.StartTime().Format("15:04")] = pane.Value
		}
		return counts
	}
}

// start runs the pipeline until the function that it gives is called.
func (d *depot) start(options runners.Options) (stop func()) {
	ctx, cancel := context.WithCancel(d.t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if _, err := runners.Run(ctx, d.p, options); err != nil {
			panic(fmt.Sprint(d.t.Name(), ": ", err)) // The test would wait for minutes.
		}
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		<-ended
	})
	d.t.Cleanup(stop)
	return stop
}
