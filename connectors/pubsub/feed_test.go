package pubsub_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"google.golang.org/grpc/codes"

	"github.com/tidemark-stream/tidemark/connectors/pubsub"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/runner/flinktest"
	"github.com/tidemark-stream/tidemark/internal/stream/pubsub/pubsubtest"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/transforms"
)

func init() { beam.RegisterFunction(timeInData) }

func timeInData(m pubsub.Message) time.Time {
	t, _ := time.Parse(time.RFC3339, string(m.Data)) // The zero time is rejected.
	return t
}

// reading starts a fake with the topics "in" and "out", and a pipeline that reads the first.
func reading(t *testing.T) (*pubsubtest.Fake, *beam.Pipeline, beam.PCollection) {
	t.Helper()
	fake, p := pubsubtest.Start(t, "in", "out"), beam.NewPipeline()
	t.Setenv(pubsubtest.Variable, fake.Addr)
	messages, err := pubsub.Read(p.Root(), pubsub.ReadOptions{Subscription: pubsubtest.Subscription("in"), Settle: 500 * time.Millisecond})
	check(err)
	return fake, p, messages
}

// runUntil stops a stream once done holds, unless it has failed by then.
func runUntil(t *testing.T, p *beam.Pipeline, options runners.Options, done func() bool) error {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() {
		_, err := runners.Run(ctx, p, options)
		ended <- err
	}()
	for len(ended) == 0 && !done() {
		time.Sleep(100 * time.Millisecond)
	}
	stop()
	return <-ended
}

func TestAnEventTimeThatTheWatermarkDoesNotFollowIsAnError(t *testing.T) {
	fake, p, messages := reading(t)
	out, err := transforms.Aggregate(p.Root(), messages, transforms.Rules[pubsub.Message]{Time: timeInData, Windows: eventtime.Tumbling(time.Minute)}, transforms.Count[pubsub.Message]{})
	check(err)
	check(pubsub.WriteJSON(p.Root(), pubsubtest.Topic("out"), out.Results))
	fake.Send("in", "2025-01-01T10:00:00Z")
	err = runUntil(t, p, runners.Options{}, func() bool { return len(fake.On("out")) > 0 })
	if err == nil || !strings.Contains(err.Error(), "ReadAs") || !strings.Contains(err.Error(), "Rules.RunnerWatermark") {
		t.Errorf("got %v, want an error that says what to do", err)
	}
}

func onFlink(t *testing.T) runners.Options {
	t.Helper()
	endpoint, url := flinktest.Cluster(t)
	return runners.Options{Runner: "flink", Endpoint: endpoint, FlinkURL: url, StateDir: t.TempDir(), CheckpointInterval: time.Second, Parallelism: 1}
}

func TestAMessageOfABacklogThatIsNeverAcknowledgedCountsOnceOnFlink(t *testing.T) {
	flink := onFlink(t)
	fake, p, messages := reading(t)
	check(pubsub.Write(p.Root(), pubsubtest.Topic("out"), messages))
	fake.SendBacklog("in", "old", "new", 3*time.Hour)
	fake.FailAcknowledgements(codes.InvalidArgument) // As for ids that have expired.
	copies := func(data string) int {
		return len(slices.DeleteFunc(fake.On("out"), func(m *pstest.Message) bool { return string(m.Data) != data }))
	}
	err := runUntil(t, p, flink, func() bool {
		if fake.On("in")[1].Deliveries >= 3 {
			fake.Send("in", "last")
		}
		return copies("last") > 5
	})
	if err != nil || copies("old") != 1 {
		t.Errorf("the old message came out %d times, and the job ended with %v", copies("old"), err)
	}
}

func TestAcknowledgementsThatAreRefusedEndTheJobOnFlink(t *testing.T) {
	flink := onFlink(t)
	fake, p, messages := reading(t)
	check(pubsub.Write(p.Root(), pubsubtest.Topic("out"), messages))
	fake.FailAcknowledgements(codes.PermissionDenied)
	fake.Send("in", "{}")
	err := runUntil(t, p, flink, func() bool { return fake.On("in")[0].Deliveries > 8 })
	if err == nil || !strings.Contains(err.Error(), "roles/pubsub.subscriber") {
		t.Errorf("got %v, want the cause", err)
	}
}

func TestAnOrderedSubscriptionThatWouldStallIsRefused(t *testing.T) {
	fake, p := pubsubtest.Start(t, "in"), beam.NewPipeline()
	t.Setenv(pubsubtest.Variable, fake.Addr)
	ordered := &pubsubpb.Subscription{Name: pubsubtest.Subscription("ordered"), Topic: pubsubtest.Topic("in"), AckDeadlineSeconds: 10, EnableMessageOrdering: true}
	_, err := fake.GServer.CreateSubscription(t.Context(), ordered)
	check(err)
	_, err = pubsub.Read(p.Root(), pubsub.ReadOptions{Subscription: ordered.GetName()})
	check(err)
	fake.PublishOrdered(pubsubtest.Topic("in"), []byte("a"), nil, "key")
	deadline := time.Now().Add(time.Minute) // It ends only a test that fails.
	err = runUntil(t, p, runners.Options{}, func() bool { return time.Now().After(deadline) })
	if err == nil || !strings.Contains(err.Error(), "message ordering") || !strings.Contains(err.Error(), "AcknowledgeEarly") {
		t.Errorf("got %v, want an error that says what to do", err)
	}
}
