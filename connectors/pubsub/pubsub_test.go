package pubsub_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tidemark-stream/tidemark/connectors/pubsub"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/internal/stream/pubsub/pubsubtest"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/transforms"
)

func TestMain(m *testing.M) {
	runner.Init()
	os.Exit(m.Run())
}

func init() {
	transforms.Register[pubsub.Message](messageID)
	register.Function1x1(describePane)
	register.Function1x1(describeLate)
}

func messageID(m pubsub.Message) string { return m.ID }

func describePane(p transforms.Pane[int64]) pubsub.Message {
	return pubsub.Message{Data: fmt.Append(nil, p.Value, " from ", timetext.FormatTime(p.Window.Start))}
}

func describeLate(l transforms.Late[pubsub.Message]) pubsub.Message {
	return pubsub.Message{Data: append([]byte("late: "), l.Element.Data...)}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// This counts a subscription's messages by the minute of their attribute "time", and publishes the counts.
func Example() {
	fake, err := pubsubtest.New("clicks", "counts") // In place of the real service.
	check(err)
	check(os.Setenv("PUBSUB_EMULATOR_HOST", fake.Addr))

	p, s := beam.NewPipelineWithRoot()
	clicks, err := pubsub.Read(s, pubsub.ReadOptions{Subscription: "projects/p/subscriptions/clicks", TimeAttribute: "time", Settle: 700 * time.Millisecond})
	check(err)
	out, err := transforms.Aggregate(s, clicks, transforms.Rules[pubsub.Message]{
		ID: messageID, Windows: eventtime.Tumbling(time.Minute), AllowedLateness: 30 * time.Second,
	}, transforms.Count[pubsub.Message]{})
	check(err)
	lines := beam.Flatten(s, beam.ParDo(s, describePane, out.Results), beam.ParDo(s, describeLate, out.Late))
	check(pubsub.Write(s, "projects/p/topics/counts", lines))

	go func() { // A stream has no end, so the job lasts as long as the process.
		_, err := runners.Run(context.Background(), p, runners.Options{})
		check(err)
	}()
	deadline := time.Now().Add(time.Minute)
	for n, clocks := range [][]string{{"10:00:10", "10:00:50", "10:02:00"}, {"10:00:30"}} {
		for _, clock := range clocks {
			fake.Publish("projects/p/topics/clicks", []byte(clock), map[string]string{"time": "2025-01-01T" + clock + "Z"})
		}
		for time.Now().Before(deadline) && len(fake.On("counts")) <= n {
			time.Sleep(10 * time.Millisecond)
		}
	}
	for _, m := range fake.On("counts") {
		fmt.Println(string(m.Data))
	}
	// Output:
	// 2 from 2025-01-01T10:00:00.000Z
	// late: 10:00:30
}

func TestAMissingTopicFailsTheJob(t *testing.T) {
	t.Setenv(pubsubtest.Variable, pubsubtest.Start(t).Addr)
	p, s := beam.NewPipelineWithRoot()
	if err := pubsub.Write(s, pubsubtest.Topic("nope"), beam.Create(s, pubsub.Message{Data: []byte("x")})); err != nil {
		t.Fatal(err)
	}
	if _, err := (runner.Options{}).Run(t.Context(), p); err == nil || !strings.Contains(err.Error(), "topics/nope doesn't exist") {
		t.Errorf("got %v, want the cause", err)
	}
}

func TestRefusals(t *testing.T) {
	s := beam.NewPipeline().Root()
	_, short := pubsub.Read(s, pubsub.ReadOptions{Subscription: "clicks"})
	_, unstamped := pubsub.ReadAs(s, pubsub.ReadOptions{Subscription: pubsubtest.Subscription("clicks")}, transforms.Rules[pubsub.Message]{})
	for want, err := range map[string]error{
		"write projects/PROJECT/subscriptions/NAME": short,
		"Stamp eventtime.Stamp":                     unstamped,
		"pubsub.Message is wanted":                  pubsub.Write(s, pubsubtest.Topic("counts"), beam.Create(s, "text")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
