package runner_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/internal/runner/flinktest"
)

func init() {
	coders.Register(&chattyFn{})
	coders.Register(&countBytesFn{})
}

const manyTimers, manyBytes = 300, 3 << 20

// chattyFn sets more timers than Flink takes messages, and its output then fills the connection.
type chattyFn struct{ Timers timers.EventTime }

func (f *chattyFn) ProcessElement(tp timers.Provider, key int, _ int, emit func(int, []byte)) {
	for n := range manyTimers {
		f.Timers.Set(tp, time.UnixMilli(int64(n)), timers.WithTag(strconv.Itoa(n)))
	}
	emit(key, make([]byte, manyBytes))
}

func (*chattyFn) OnTimer(ctx context.Context, _ timers.Provider, _ int, _ timers.Context, _ func(int, []byte)) {
	beam.NewCounter("test", "timers").Inc(ctx, 1)
}

type countBytesFn struct{}

func (*countBytesFn) ProcessElement(ctx context.Context, _ int, next func(*[]byte) bool) {
	for block := []byte(nil); next(&block); {
		beam.NewCounter("test", "bytes").Inc(ctx, int64(len(block)))
	}
}

func TestABundleWithManyMessagesEndsOnFlink(t *testing.T) {
	endpoint, _ := flinktest.Cluster(t)
	p, s := beam.NewPipelineWithRoot()
	blocks := beam.ParDo(s, &chattyFn{timers.InEventTime("many")}, beam.AddFixedKey(s, beam.Create(s, 1)))
	beam.ParDo0(s, &countBytesFn{}, beam.GroupByKey(s, blocks))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	result, err := runner.Options{Name: runner.Flink, Endpoint: endpoint, Parallelism: 1}.Run(ctx, p)
	if err != nil {
		t.Fatal(err)
	}
	if fired, bytes := counter(result, "timers"), counter(result, "bytes"); fired != manyTimers || bytes != manyBytes {
		t.Errorf("%d timers fired and %d bytes came, want %d and %d", fired, bytes, manyTimers, manyBytes)
	}
}
