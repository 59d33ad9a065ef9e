// Command topic is the benchmark's Kafka job as a user of the library writes it: from a topic to minutes and hours, and
// to a topic again. It ends once the hours have every event, and prints the time from the first record that it read to
// the last of those.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/transforms"
)

var (
	broker   = flag.String("broker", "", "the broker's HOST:PORT")
	topic    = flag.String("topic", "", "the topic of events")
	until    = flag.String("until", "", "end, or nothing to read it as a stream")
	events   = flag.Int64("events", 0, "how many events the hours will have")
	lateness = flag.Duration("lateness", 0, "the allowed lateness")
	healFor  = flag.Duration("heal-for", 0, "how long dead windows heal")
	output   = flag.String("output", "", "the topic of minutes, which must exist")
)

func init() {
	transforms.Register[Order](placed, shopOf)
	transforms.RegisterCombine(&RevenueFn{})
}

// An Order is the user's element.
type Order struct {
	Time   time.Time `json:"time"`
	Shop   string    `json:"key"`
	Amount float64   `json:"amount"`
	Stamp  eventtime.Stamp
}

func placed(o Order) time.Time { return o.Time }
func shopOf(o Order) string    { return o.Shop }

// Revenue also has when the first of its orders was read.
type Revenue struct{ Orders, Cents, FirstRead int64 }

// RevenueFn is the user's CombineFn.
type RevenueFn struct{}

func (*RevenueFn) CreateAccumulator() Revenue { return Revenue{FirstRead: math.MaxInt64} }

func (*RevenueFn) AddInput(r Revenue, o Order) Revenue {
	return Revenue{r.Orders + 1, r.Cents + int64(math.Round(o.Amount*100)), min(r.FirstRead, o.Stamp.Received)}
}

func (*RevenueFn) MergeAccumulators(a, b Revenue) Revenue {
	return Revenue{a.Orders + b.Orders, a.Cents + b.Cents, min(a.FirstRead, b.FirstRead)}
}

func (*RevenueFn) ExtractOutput(r Revenue) Revenue { return r }

func main() {
	runners.Init()
	var options runners.Options
	options.AddFlags(flag.CommandLine)
	flag.Parse()
	if err := run(options); err != nil {
		log.Fatal(err)
	}
}

func run(options runners.Options) error {
	results := "hours-" + rand.Text()
	client, err := kgo.NewClient(kgo.SeedBrokers(*broker), kgo.ConsumeTopics(results), kgo.MetadataMinAge(100*time.Millisecond), kgo.DisableClientMetrics())
	if err != nil {
		return err
	}
	defer client.Close()
	p, s := beam.NewPipelineWithRoot()
	_, err = kadm.NewClient(client).CreateTopic(context.Background(), 1, 1, nil, results)
	if err := errors.Join(err, build(s, results)); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(context.Background())
	running, stop := context.WithCancel(ctx)
	defer stop()
	group.Go(func() error {
		_, err := runners.Run(running, p, options)
		return err
	})
	group.Go(func() error {
		if *until == "" {
			defer stop()
		}
		return collect(ctx, client)
	})
	return group.Wait()
}

func build(s beam.Scope, results string) error {
	address := "kafka://" + *broker + "/"
	rules := transforms.Rules[Order]{Time: placed, Key: shopOf, Windows: eventtime.Tumbling(time.Minute), AllowedLateness: *lateness, HealFor: *healFor}
	orders, err := kafka.ReadAs[Order](s, kafka.ReadOptions{Topics: []string{address + *topic}, Until: *until}, rules)
	if err != nil {
		return err
	}
	minutes, err := transforms.Aggregate(s, orders.Elements, rules, &RevenueFn{})
	if err != nil {
		return err
	}
	hours, err := transforms.RollUp(s, minutes, eventtime.Tumbling(time.Hour), &RevenueFn{})
	if err != nil {
		return err
	}
	return errors.Join(
		kafka.WriteJSON(s, kafka.WriteOptions{Topic: address + *output}, minutes.Results),
		kafka.WriteJSON(s, kafka.WriteOptions{Topic: address + results}, hours.Results),
	)
}

// collect reads the hours until they have every event.
func collect(ctx context.Context, client *kgo.Client) error {
	counted, first, last := int64(0), int64(math.MaxInt64), time.Time{}
	type hour struct {
		key   string
		start int64
	}
	orders := map[hour]int64{}
	for counted < *events && ctx.Err() == nil {
		for record := range client.PollFetches(ctx).RecordsAll() {
			var pane transforms.Pane[Revenue]
			if err := json.Unmarshal(record.Value, &pane); err != nil {
				return err
			} else if pane.Key != "end" {
				row := hour{pane.Key, pane.Window.Start}
				counted, orders[row] = counted+pane.Value.Orders-orders[row], pane.Value.Orders
				first, last = min(first, pane.Value.FirstRead), record.Timestamp
			}
		}
	}
	fmt.Println(last.Sub(time.UnixMilli(first)))
	return nil
}
