package kafka_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
	"github.com/tidemark-stream/tidemark/triggers"
)

func TestMain(m *testing.M) {
	transforms.Register[kafka.Record](clockIn)
	beam.RegisterFunction(describePane)
	runner.Init()
	os.Exit(m.Run())
}

func clockIn(r kafka.Record) time.Time { return windowtest.At(string(r.Value)) }

func describePane(p transforms.Pane[int64]) kafka.Record {
	return kafka.Record{Value: fmt.Appendf(nil, "%d from %s", p.Value, time.UnixMilli(p.Window.Start).UTC().Format("15:04"))}
}

func TestKafkaABoundedReadCopiesCommittedRecordsWhole(t *testing.T) {
	for _, on := range []triggers.Runner{triggers.Direct, triggers.Prism} {
		broker := kafkatest.Start(t)
		from, to := broker.Topic(3), broker.Topic(1)
		at := windowtest.At("10:00")
		broker.Produce(
			&kgo.Record{Topic: from, Key: []byte("k"), Value: []byte("v"), Timestamp: at, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("1")}}},
			&kgo.Record{Topic: from, Partition: 1, Key: []byte("gone"), Timestamp: at},
			&kgo.Record{Topic: from, Partition: 1, Value: []byte{}, Timestamp: at})
		broker.Begin(kafkatest.Records(from, 1, "aborted")...)(false)

		p, s := beam.NewPipelineWithRoot()
		records, err := kafka.Read(s, kafka.ReadOptions{Topics: []string{broker.Address(from)}, Until: "end"})
		broker.Check(err)
		broker.Check(kafka.Write(s, kafka.WriteOptions{Topic: broker.Address(to)}, records))
		_, err = runner.Options{Name: string(on)}.Run(t.Context(), p)
		broker.Check(err)

		describe := func(topic string) (all []string) {
			for _, r := range broker.On(topic) {
				all = append(all, fmt.Sprintf("%#v %#v %v %v", r.Key, r.Value, r.Headers, r.Timestamp))
			}
			return slices.Sorted(slices.Values(all))
		}
		if diff := cmp.Diff(describe(from), describe(to)); diff != "" || len(describe(to)) != 3 {
			t.Errorf("on %s, the copy (-want +got):\n%s", on, diff)
		}
	}
}

func TestKafkaTheWatermarkIsThatOfTheSlowestPartition(t *testing.T) {
	broker := kafkatest.Start(t)
	clicks, counts := broker.Topic(2), broker.Topic(1)
	p, s := beam.NewPipelineWithRoot()
	records, err := kafka.Read(s, kafka.ReadOptions{Topics: []string{broker.Address(clicks)}, EventTime: clockIn})
	broker.Check(err)
	out, err := transforms.Aggregate(s, records, transforms.Rules[kafka.Record]{Windows: eventtime.Tumbling(time.Minute), Runner: triggers.Prism}, transforms.Count[kafka.Record]{})
	broker.Check(err)
	broker.Check(kafka.Write(s, kafka.WriteOptions{Topic: broker.Address(counts)}, beam.ParDo(s, describePane, out.Results)))

	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		_, err := runner.Options{Name: runner.Prism}.Run(ctx, p)
		ended <- err
	}()
	defer func() { t.Log("the pipeline ended with:", <-ended) }()
	defer stop()
	await := func(want ...string) {
		t.Helper()
		var got []string
		for deadline := time.Now().Add(time.Minute); len(got) < len(want) && len(ended) == 0 && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
			got = nil
			for _, r := range broker.On(counts) {
				got = append(got, string(r.Value))
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("the panes (-want +got):\n%s", diff)
		}
	}
	broker.Send(clicks, 0, "09:58", "10:00:10", "11:00")
	broker.Send(clicks, 1, "09:59:30")
	await("1 from 09:58")
	broker.Send(clicks, 1, "10:00:20", "10:00:30")
	await("1 from 09:58", "1 from 09:59")
	broker.Send(clicks, 1, "10:01:30")
	await("1 from 09:58", "1 from 09:59", "3 from 10:00")
}

func TestKafkaRefusals(t *testing.T) {
	_, s := beam.NewPipelineWithRoot()
	read := func(options kafka.ReadOptions) error {
		_, err := kafka.Read(s, options)
		return err
	}
	topics := []string{"kafka://127.0.0.1:1/t"}
	for want, err := range map[string]error{
		"name at least one topic":          read(kafka.ReadOptions{}),
		"not the address of a Kafka topic": read(kafka.ReadOptions{Topics: []string{"t"}}),
		"IdleAfter needs one reader":       read(kafka.ReadOptions{Topics: topics, Readers: 2, IdleAfter: time.Second}),
		"is a closure":                     read(kafka.ReadOptions{Topics: topics, EventTime: func(kafka.Record) time.Time { return time.Time{} }}),
		"kafka.Record is wanted":           kafka.Write(s, kafka.WriteOptions{Topic: topics[0]}, beam.Create(s, "text")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
