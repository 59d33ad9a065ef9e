// Revenue keeps each shop's revenue in PostgreSQL, from a Kafka topic, on any runner. The tables heal however late an order comes.
// docs/own-pipeline-on-flink.md shows how to run it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/transforms"
)

var (
	topic    = flag.String("orders", "", "the topic, as kafka://HOST:PORT/TOPIC")
	database = flag.String("database", "", "the database, as postgres://USER@HOST/DATABASE")
	until    = flag.String("until", "", "end, to read only what is there now")
	load     = flag.String("load", "", "a file of orders to put into the topic, in place of adding up")
)

func main() {
	runners.Init()
	var options runners.Options
	options.AddFlags(flag.CommandLine)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	p, s := beam.NewPipelineWithRoot()
	if *load != "" {
		orders, err := transforms.Read[Order](s, transforms.Files{Inputs: []string{*load}})
		check(err)
		check(kafka.WriteJSON(s, kafka.WriteOptions{Topic: *topic}, orders.Elements))
	} else {
		keepTables(s, kafka.ReadOptions{Topics: []string{*topic}, Until: *until}, *database)
	}
	result, err := runners.Run(ctx, p, options)
	check(err)
	for _, counter := range result.Metrics().AllMetrics().Counters() {
		fmt.Println(counter.Namespace(), counter.Name(), counter.Result())
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
