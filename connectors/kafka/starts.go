package kafka

import (
	"context"
	"fmt"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/stream"
	service "github.com/tidemark-stream/tidemark/internal/stream/kafka"
)

func init() { coders.Register(starting{}) }

// starting is a feed's blocks.Starting.
type starting struct {
	Topics  []string
	Options stream.Options
}

func (f feed) starting() coders.Config {
	config, _ := coders.Configure(starting{f.Topics, f.Options}) // It is registered.
	return config
}

// Starts names a partition with its topic's id, since one that was deleted and made again starts at 0 too.
func (s starting) Starts(ctx context.Context) (map[string]int64, error) {
	topics, _ := service.NewTopics(s.Topics, s.Options) // The launcher has checked these and the bounds.
	start, _, _ := s.Options.Bounds()
	if err := stream.Check(ctx, topics); err != nil {
		return nil, stream.Explain(err, optionWords)
	}
	client, err := topics.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	extents, err := client.Partitions(ctx)
	if err != nil {
		return nil, err
	}
	offsets, err := client.Offsets(ctx, start)
	starts := map[string]int64{}
	for _, e := range extents {
		starts[fmt.Sprintf("%v (topic id %s)", e.Partition, e.TopicID)] = offsets[e.Partition]
	}
	return starts, err
}

// Greatest makes the feed an unbounded.Dated.
func (feed) Greatest(stored []byte) (int64, error) {
	greatest := eventtime.BeginningOfTime
	if len(stored) == 0 {
		return greatest, nil
	}
	at, err := wire.Decode[position](stored)
	for _, offset := range at.Offsets {
		greatest = max(greatest, offset.Latest)
	}
	return greatest, err
}
