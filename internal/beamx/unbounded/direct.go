package unbounded

import (
	"context"
	"io"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

func (f *pollFn) OnDirect(watermarks *adapt.Watermarks) any {
	return &directPollFn{
		feed: *f.Feed, gatherer: f.Gatherer, wait: f.Wait, watermarks: watermarks,
		reached: slices.Repeat([]int64{watermarks.Out}, f.Parts), readers: make([]FeedReader, f.Parts),
	}
}

// directPollFn polls each part once in every bundle.
type directPollFn struct {
	feed, gatherer coders.Config
	wait           adapt.Wait
	watermarks     *adapt.Watermarks
	reached        []int64
	readers        []FeedReader
}

func (f *directPollFn) ProcessElement(ctx context.Context, part int64, element func(beam.EventTime, beam.T), block Emit) error {
	if f.reached[part] == adapt.Ended {
		return nil
	}
	progress, err := f.poll(ctx, int(part), Outputs{element, block})
	if err == io.EOF { //nolint:errorlint // One that wraps it is a failure.
		progress.Watermark, err = adapt.Ended, nil
	}
	f.reached[part] = max(f.reached[part], progress.Watermark)
	f.watermarks.Out = slices.Min(f.reached)
	return cause.Mark(err)
}

func (f *directPollFn) poll(ctx context.Context, part int, out Outputs) (Progress, error) {
	if f.readers[part] == nil {
		feed, err := coders.Build[Feed](f.feed)
		if err != nil {
			return Progress{}, err
		}
		reader, err := feed.Open(ctx, Start{Part: part, Parts: len(f.readers), Gatherer: f.gatherer, Wait: f.wait})
		if err != nil {
			return Progress{}, err
		}
		f.readers[part] = reader
	}
	return f.readers[part].Poll(ctx, out)
}

func (f *directPollFn) Teardown() {
	for _, reader := range f.readers {
		if reader != nil {
			reader.Close()
		}
	}
}
