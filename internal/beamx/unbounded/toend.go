package unbounded

import (
	"cmp"
	"context"
	"io"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

func init() {
	coders.Register(&sharesFn{})
	coders.Register(&toEndFn{})
}

// ReadToEnd is [ReadFeed] for a feed that ends, and gives bounded PCollections without the empty blocks. For no number of
// parts it takes one on a local runner, and clusterParts elsewhere.
func ReadToEnd(s beam.Scope, feed *coders.Config, parts int, element reflect.Type) (elements, encoded beam.PCollection) {
	declare(s, feed, parts)
	shares := beam.Reshuffle(s, beam.ParDo(s, &sharesFn{parts, blocks.NewHost()}, beam.Impulse(s)))
	return beam.ParDo2(s, &toEndFn{Feed: feed}, shares, beam.TypeDefinition{Var: beam.TType, T: element})
}

const clusterParts = 8

type sharesFn struct {
	Parts int
	Host  blocks.Host
}

func (f *sharesFn) ProcessElement(ctx context.Context, _ []byte, emit func(part, parts int64)) {
	parts := int64(cmp.Or(f.Parts, clusterParts))
	if f.Parts == 0 && f.Host.Local(ctx) {
		parts = 1
	}
	for part := range parts {
		emit(part, parts)
	}
}

type toEndFn struct {
	Feed     *coders.Config
	Gatherer coders.Config
}

func (f *toEndFn) OnlyReadBy(doFn any) { f.Gatherer = blocks.GathererOf(doFn) }

func (f *toEndFn) ProcessElement(ctx context.Context, part, parts int64, element func(beam.EventTime, beam.T), block Emit) error {
	feed, err := coders.Build[Feed](*f.Feed)
	if err != nil {
		return cause.Mark(err)
	}
	reader, err := feed.Open(ctx, Start{Part: int(part), Parts: int(parts), Gatherer: f.Gatherer})
	if err != nil {
		return cause.Mark(err)
	}
	defer reader.Close()
	out := Outputs{element, func(at beam.EventTime, key int64, data []byte) {
		if len(data) > 0 {
			block(at, key, data)
		}
	}}
	for err == nil {
		_, err = reader.Poll(ctx, out)
	}
	if err == io.EOF { //nolint:errorlint // One that wraps it is a failure.
		return nil
	}
	return cause.Mark(err)
}
