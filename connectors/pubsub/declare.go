package pubsub

import "github.com/tidemark-stream/tidemark/internal/runner/adapt"

func (f feed) Declaration() adapt.Transform {
	return adapt.Transform{Kind: "Pub/Sub source", Settings: append([]adapt.Setting{
		{Name: "the subscription", Value: f.Subscription},
		{Name: "the option TimeAttribute", Value: f.TimeAttribute},
	}, f.Elements.Settings()...)}
}
