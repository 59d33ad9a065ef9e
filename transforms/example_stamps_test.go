package transforms_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/transforms"
)

// A Trip is what the topic has. The source fills in its stamp.
type Trip struct {
	Start, End time.Time
	Stamp      eventtime.Stamp
}

// A Stop needs a field for the stamp, but nothing of yours has to fill it in.
type Stop struct {
	At    time.Time
	Stamp eventtime.Stamp
}

func tripStart(t Trip) time.Time { return t.Start }
func stopTime(s Stop) time.Time  { return s.At }
func departure(t Trip) Stop      { return Stop{At: t.Start} }
func arrival(t Trip) Stop        { return Stop{At: t.End} }
func bothStops(t Trip) []Stop    { return []Stop{departure(t), arrival(t)} }

func printStop(s Stop) { fmt.Println(s.At.Format(time.TimeOnly), "from offset", s.Stamp.Position) }

func printLateStop(l transforms.Late[Stop]) { fmt.Println("late:", clock(l.Time)) }

func init() {
	transforms.Register[Trip](tripStart, departure, arrival, bothStops)
	transforms.Register[Stop](stopTime, printStop, printLateStop)
}

var stopRules = transforms.Rules[Stop]{Time: stopTime, Windows: eventtime.Tumbling(time.Minute)}

// withTrips runs a pipeline on a topic with these three trips, which a broker in this process holds.
func withTrips(build func(s beam.Scope, trips beam.PCollection)) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "trips"))
	check(err)
	defer broker.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.DefaultProduceTopic("trips"))
	check(err)
	defer client.Close()
	for _, trip := range [][2]string{{"10:00", "10:50"}, {"10:10", "10:20"}, {"10:05", "10:55"}} {
		value := fmt.Sprintf(`{"start": "2025-01-01T%s:00Z", "end": "2025-01-01T%s:00Z"}`, trip[0], trip[1])
		check(client.ProduceSync(context.Background(), kgo.StringRecord(value)).FirstErr())
	}
	p, s := beam.NewPipelineWithRoot()
	topic := kafka.ReadOptions{Topics: []string{"kafka://" + broker.ListenAddrs()[0] + "/trips"}, Until: "end"}
	trips, err := kafka.ReadAs(s, topic, transforms.Rules[Trip]{Time: tripStart})
	check(err)
	build(s, trips.Elements)
	_, err = runners.Run(context.Background(), p, runners.Options{})
	check(err)
}

func ExampleMap() {
	withTrips(func(s beam.Scope, trips beam.PCollection) {
		departures, err := transforms.Map(s, trips, departure)
		check(err)
		out, err := transforms.Aggregate(s, departures, stopRules, transforms.Count[Stop]{})
		check(err)
		beam.ParDo0(s, printLateStop, out.Late)
	})
	// Output: late: 10:05:00
}

func ExampleFlatMap() {
	withTrips(func(s beam.Scope, trips beam.PCollection) {
		stops, err := transforms.FlatMap(s, trips, bothStops)
		check(err)
		beam.ParDo0(s, printStop, stops)
	})
	// Unordered output:
	// 10:00:00 from offset 0
	// 10:50:00 from offset 0
	// 10:10:00 from offset 1
	// 10:20:00 from offset 1
	// 10:05:00 from offset 2
	// 10:55:00 from offset 2
}

func ExampleRestamp() {
	withTrips(func(s beam.Scope, trips beam.PCollection) {
		arrivals, err := transforms.Map(s, trips, arrival) // Their stamps still follow the trips' starts.
		check(err)
		arrivals, err = transforms.Restamp(s, arrivals, stopRules)
		check(err)
		out, err := transforms.Aggregate(s, arrivals, stopRules, transforms.Count[Stop]{})
		check(err)
		beam.ParDo0(s, printLateStop, out.Late)
	})
	// Output: late: 10:20:00
}

func ExampleStore() {
	dir, err := os.MkdirTemp("", "store")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	p, s := beam.NewPipelineWithRoot()
	out, err := transforms.Aggregate(s, beam.CreateList(s, someClicks), clickRules, transforms.Count[Click]{})
	check(err)
	check(transforms.Store[Click](s, dir, out, transforms.Retention(30*24*time.Hour)))
	run(p)

	p, s = beam.NewPipelineWithRoot()
	healed, err := transforms.ReplayStored(s, dir, clickRules, transforms.Count[Click]{})
	check(err)
	beam.ParDo0(s, printPane, healed.Results)
	run(p)
	// Output: 10:00:00 /home 2 replay
}
