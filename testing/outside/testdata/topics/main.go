// Topics adds up each shop's orders by the minute and by the hour, from Kafka or Pub/Sub into topics of the same service.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/connectors/pubsub"
	"github.com/tidemark-stream/tidemark/runners"
)

var (
	input  = flag.String("orders", "", "kafka://HOST:PORT/TOPIC or projects/P/subscriptions/S")
	until  = flag.String("until", "", "Kafka: end, to read only what is there now")
	settle = flag.Duration("settle", 0, "Pub/Sub: how long a message may be overtaken")
)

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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	p, s := beam.NewPipelineWithRoot()
	if err := build(s); err != nil {
		return err
	}
	result, err := runners.Run(ctx, p, options)
	if err != nil {
		return err
	}
	for _, counter := range result.Metrics().AllMetrics().Counters() {
		fmt.Println(counter.Name(), counter.Result())
	}
	return nil
}

func build(s beam.Scope) error {
	if strings.HasPrefix(*input, "projects/") {
		return fromPubSub(s, *input, *settle)
	}
	return fromKafka(s, *input, *until)
}

func fromPubSub(s beam.Scope, subscription string, settle time.Duration) error {
	orders, err := pubsub.ReadAs[Order](s, pubsub.ReadOptions{Subscription: subscription, Settle: settle}, rules)
	if err != nil {
		return err
	}
	return addUp(s, orders, func(suffix string, values beam.PCollection) error {
		return pubsub.WriteJSON(s, strings.Replace(subscription, "/subscriptions/", "/topics/", 1)+suffix, values)
	})
}
