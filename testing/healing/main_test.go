// These tests of the library have a package of their own, since each of a package's element types adds to its compile time.
package healing_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/heal"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
)

func TestMain(m *testing.M) {
	runner.Init()
	heal.MostRecent = 600 // So that a few windows make many files.
	os.Exit(m.Run())
}

func init() {
	transforms.Register[sale](saleTime, saleShop, saleID, saleNumber)
	transforms.RegisterCombine(&numbersFn{})
}

type sale struct {
	Number int64
	Shop   string
	Millis int64
	Stamp  eventtime.Stamp
}

func saleTime(s sale) time.Time { return time.UnixMilli(s.Millis) }
func saleShop(s sale) string    { return s.Shop }
func saleNumber(s sale) int64   { return s.Number }
func saleID(s sale) string      { return fmt.Sprint(s.Number) }

// numbers says exactly which sales a window holds.
type numbers struct{ Of []int64 }

type numbersFn struct{}

func (*numbersFn) CreateAccumulator() numbers             { return numbers{} }
func (*numbersFn) AddInput(n numbers, s sale) numbers     { return numbers{append(n.Of, s.Number)} }
func (*numbersFn) MergeAccumulators(a, b numbers) numbers { return numbers{append(a.Of, b.Of...)} }
func (*numbersFn) ExtractOutput(n numbers) numbers {
	return numbers{slices.Sorted(slices.Values(n.Of))}
}

type pane = transforms.Pane[numbers]

// A feed stamps sales as Kafka's source does, and moves the watermark after every few.
type feed struct {
	*windowtest.Test[sale]
	latest    []int64
	watermark int64
	sent      int64
}

func newFeed(t *testing.T, partitions int) *feed {
	return &feed{Test: windowtest.New[sale](t), latest: slices.Repeat([]int64{eventtime.BeginningOfTime}, partitions), watermark: eventtime.BeginningOfTime}
}

func (f *feed) send(partition int, s sale) {
	f.sent++
	s.Stamp = eventtime.Stamp{Partition: fmt.Sprint("sales/", partition), Position: f.sent, Latest: f.latest[partition], Received: time.Now().UnixMilli(), Time: s.Millis}
	f.latest[partition] = max(f.latest[partition], s.Millis)
	f.AddAt(saleTime(s), s)
}

func (f *feed) moveWatermark() {
	if least := slices.Min(f.latest); least > f.watermark {
		f.watermark = least
		f.Watermark(time.UnixMilli(least))
	}
}

func (f *feed) input(stream bool) (beam.Scope, beam.PCollection) {
	if stream {
		return f.Stream()
	}
	return f.Bounded()
}

func (f *feed) runOnPrism(t *testing.T) {
	f.Execute = func(p *beam.Pipeline) (beam.PipelineResult, error) {
		return runner.Options{Name: runner.Prism}.Run(t.Context(), p)
	}
}
