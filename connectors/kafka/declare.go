package kafka

import (
	"path"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	service "github.com/tidemark-stream/tidemark/internal/stream/kafka"
)

// Declaration lets the brokers' addresses change, since a reader notices by its id that a topic is another.
func (f feed) Declaration() adapt.Transform {
	var topics []string
	for _, address := range f.Topics {
		_, topic, _ := service.Split(address) // It has been checked.
		topics = append(topics, topic)
	}
	slices.Sort(topics)
	return adapt.Transform{Kind: "Kafka source", Settings: append([]adapt.Setting{
		{Name: "the topics", Value: strings.Join(topics, ", ")},
		{Name: "the addresses", Value: f.Topics, MayChange: true},
		{Name: "the start", Value: f.Options.Start, MayChange: true},
		{Name: "the second time", Value: f.secondTime()},
	}, f.Elements.Settings()...)}
}

// secondTime names the function that a second reading follows, and is empty for a first.
func (f feed) secondTime() string {
	if f.Restamping == nil {
		return ""
	}
	return path.Base(f.Restamping.TimeName)
}

func (f *tableFn) Loads() adapt.Transform {
	topics, _ := coders.Build[feed](f.Feed) // ReadTable has made it.
	table := topics.Declaration()
	table.Kind, table.Settings = "Kafka table", append(table.Settings, adapt.Setting{Name: "the key", Value: path.Base(f.Key)})
	return table
}
