package runner_test

import (
	"context"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/testing/teststream"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner"
)

func init() { coders.Register(&stoppingFn{}) }

// stopStream reaches Prism's workers, since they are in the test's process.
var stopStream context.CancelFunc

// stoppingFn asks for a stop in the middle of its bundle, and leaves time for the bundle to be cut off.
type stoppingFn struct{}

func (*stoppingFn) ProcessElement(ctx context.Context, _ string) error {
	stopStream()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(300 * time.Millisecond):
	}
	beam.NewCounter("test", "handled").Inc(ctx, 1)
	return nil
}

func TestAStreamOnPrismFinishesItsBundlesBeforeItStops(t *testing.T) {
	var ctx context.Context
	ctx, stopStream = context.WithCancel(t.Context())
	defer stopStream()
	script := teststream.NewConfig()
	if err := script.AddElements(0, "one"); err != nil {
		t.Fatal(err)
	}
	p, s := beam.NewPipelineWithRoot()
	beam.ParDo0(s, &stoppingFn{}, teststream.Create(s, script))
	result, err := runner.RunPipeline(ctx, p, runner.Options{Name: runner.Prism}, runner.Checkpoints{})
	if err != nil {
		t.Fatal(err)
	}
	if got := counter(result, "handled"); got != 1 {
		t.Errorf("%d elements were finished and counted, want 1", got)
	}
}
