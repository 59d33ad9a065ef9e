package kafka_test

import (
	"context"
	"fmt"
	"log"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/transforms"
)

func init() { transforms.Register[page](pageID, printPage) }

func printPage(p page) { fmt.Println(p.ID, p.Title) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func run(p *beam.Pipeline) {
	_, err := runners.Run(context.Background(), p, runners.Options{})
	check(err)
}

func ExampleReadTable() {
	broker, err := kfake.NewCluster(kfake.SeedTopics(1, "pages"))
	check(err)
	defer broker.Close()
	topic := "kafka://" + broker.ListenAddrs()[0] + "/pages"

	p, s := beam.NewPipelineWithRoot()
	check(kafka.Write(s, kafka.WriteOptions{Topic: topic}, beam.Create(s,
		kafka.Record{Key: []byte("/home"), Value: []byte(`{"id":"/home","title":"Welcome"}`)},
		kafka.Record{Key: []byte("/shop"), Value: []byte(`{"id":"/shop","title":"Sale"}`)},
		kafka.Record{Key: []byte("/home"), Value: []byte(`{"id":"/home","title":"Hello"}`)},
		kafka.Record{Key: []byte("/shop"), Tombstone: true},
	)))
	run(p)

	p, s = beam.NewPipelineWithRoot()
	pages, err := kafka.ReadTable(s, kafka.ReadOptions{Topics: []string{topic}}, pageID) // for transforms.Lookup
	check(err)
	beam.ParDo0(s, printPage, pages)
	run(p)
	// Output: /home Hello
}
