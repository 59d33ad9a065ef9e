package blocks

import (
	"cmp"
	"context"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

func init() { coders.Register(&toBucketsFn{}) }

// ToBuckets takes encoded [Run]s, and gives parked KV<int64, []byte> blocks to be grouped. Each event has the watermark
// that it met, as from [EachStamped].
func ToBuckets(s beam.Scope, rules windowing.Rules, route Route, runs beam.PCollection) beam.PCollection {
	return beam.ParDo(s, &toBucketsFn{AllowedLateness: rules.AllowedLateness, Route: route, Host: NewHost()}, runs)
}

type toBucketsFn struct {
	AllowedLateness time.Duration
	Route           Route
	Host            Host

	router Router
}

func (f *toBucketsFn) ProcessElement(ctx context.Context, run []byte, send Send) error {
	var fault error
	send = f.Host.Parking(ctx, send, &fault)
	err := EachStamped(run, windowing.Rules{AllowedLateness: f.AllowedLateness}, func(e *Event) {
		bucket := int(e.ID.Lo % Buckets)
		if f.Route == ByKey {
			bucket = ByKey.Of(e, "", Buckets)
		}
		f.router.Add(bucket, e, send)
	})
	return cmp.Or(err, fault)
}

func (f *toBucketsFn) FinishBundle(ctx context.Context, send Send) (err error) {
	f.router.Flush(f.Host.Parking(ctx, send, &err))
	return err
}
