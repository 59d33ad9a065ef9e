package transforms_test

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
	"github.com/tidemark-stream/tidemark/triggers"
)

func TestMain(m *testing.M) {
	runner.Init()
	os.Exit(m.Run())
}

func init() {
	transforms.Register[sale](saleTime, saleArrival, saleSent, saleNumber, saleShop, saleID)
	transforms.RegisterCombine(&numbersFn{})
	register.Function1x2(numberByShop)
	register.Function2x2(sortedNumbers)
	register.Iter1[int64]()
}

type sale struct {
	Number              int64
	Shop, ID            string
	Time, Sent, Arrival time.Time
}

func saleTime(s sale) time.Time    { return s.Time }
func saleSent(s sale) time.Time    { return s.Sent }
func saleArrival(s sale) time.Time { return s.Arrival }
func saleNumber(s sale) int64      { return s.Number }
func saleShop(s sale) string       { return s.Shop }
func saleID(s sale) string         { return s.ID }

var (
	at   = windowtest.At
	span = windowtest.Window
)

func saleAt(number int64, clock string) sale { return sale{Number: number, Shop: "a", Time: at(clock)} }

// numbers says exactly which sales a window holds.
type numbers struct{ Of []int64 }

func of(list ...int64) numbers { return numbers{list} }

// numbersFn changes and keeps its arguments wherever Beam allows that.
type numbersFn struct{}

func (*numbersFn) CreateAccumulator() *numbers { return &numbers{} }

func (*numbersFn) AddInput(n *numbers, s sale) *numbers {
	n.Of = append(n.Of, s.Number)
	return n
}

func (*numbersFn) MergeAccumulators(a, b *numbers) *numbers {
	b.Of, a.Of = append(b.Of, a.Of...), []int64{-2}
	return b
}

// ExtractOutput gives the accumulator's own memory away, and leaves it spoilt.
func (*numbersFn) ExtractOutput(n *numbers) numbers {
	slices.Sort(n.Of)
	out := numbers{n.Of}
	n.Of = []int64{-1}
	return out
}

func numberByShop(s sale) (string, int64) { return s.Shop, s.Number }

func sortedNumbers(shop string, next func(*int64) bool) (string, numbers) {
	var n numbers
	for number := int64(0); next(&number); {
		n.Of = append(n.Of, number)
	}
	slices.Sort(n.Of)
	return shop, n
}

// groupByShop is a user's own grouping, with nothing of Tidemark in it.
func groupByShop(s beam.Scope, sales beam.PCollection) beam.PCollection {
	return beam.ParDo(s, sortedNumbers, beam.GroupByKey(s, beam.ParDo(s, numberByShop, sales)))
}

type (
	pane     = transforms.Pane[numbers]
	beamPane = windowtest.Pane[string, numbers]
)

const (
	early      = eventtime.TimingEarly
	onTime     = eventtime.TimingOnTime
	correction = eventtime.TimingCorrection
)

// minutes gives one-minute windows with 30 s of allowed lateness.
func minutes(on triggers.Runner) transforms.Rules[sale] {
	return transforms.Rules[sale]{
		Time: saleTime, Position: saleNumber, Key: saleShop,
		Windows: eventtime.Tumbling(time.Minute), AllowedLateness: 30 * time.Second, Shards: 2, Runner: on,
	}
}

// In Flink's streaming mode bounded input has watermarks too. Each waits for a bundle to end, so bundles are small.
var flinkStreaming = map[string]string{"streaming": "true", "max_bundle_size": "1", "max_bundle_time_mills": "10"}

func newTest(t *testing.T, on triggers.Runner) *windowtest.Test[sale] {
	t.Helper()
	return newTestWith(t, on, flinkStreaming)
}

func newTestWith(t *testing.T, on triggers.Runner, flinkOptions map[string]string) *windowtest.Test[sale] {
	t.Helper()
	return newTestOf[sale](t, on, flinkOptions)
}

func newTestOf[T any](t *testing.T, on triggers.Runner, flinkOptions map[string]string) *windowtest.Test[T] {
	t.Helper()
	options, test := runner.Options{Name: string(on)}, windowtest.New[T](t)
	if on == triggers.Flink {
		if options.Endpoint, options.Parallelism = os.Getenv("TIDEMARK_FLINK_ENDPOINT"), 2; options.Endpoint == "" {
			t.Skip("skipping Flink: TIDEMARK_FLINK_ENDPOINT is not set; run/flink/start prints one")
		}
		options.FlinkOptions, test.Pace = flinkOptions, 5*time.Second
	}
	test.Execute = func(p *beam.Pipeline) (beam.PipelineResult, error) {
		if test.Pace > 0 {
			options.Parallelism = 1 // Two workers would play the script's steps side by side.
		}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		return options.Run(ctx, p)
	}
	return test
}

func checkCounters(t *testing.T, got, want map[string]int64) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("counters (-want +got):\n%s", diff)
	}
}
