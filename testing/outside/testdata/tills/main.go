// Tills is a user's program in many editions: each word of --edits makes one change to it. It counts sales by shop and minute,
// and by item and day. Its topics are named by suffixes to that of the sales.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/transforms"
)

type (
	Sale struct {
		Time, Booked time.Time
		Shop, Item   string
		// Delay is how many seconds the step check takes over it.
		Delay int64
		Stamp eventtime.Stamp
	}
	// A Refund is a Sale with one more field.
	Refund struct {
		Sale
		Reason string
	}
	Minute = transforms.Pane[int64]
)

var edits = flag.String("edits", "", "the changes, with commas between them")

func edited(word string) bool { return slices.Contains(strings.Split(*edits, ","), word) }

func init() {
	transforms.Register[Sale](saleTime, booked, shopOf, itemOf)
	transforms.Register[Refund](refundTime, refundShop)
	transforms.Register[Minute](shopOfMinute)
	transforms.RegisterCombine(CountFn[Sale]{})
	transforms.RegisterCombine(CountFn[Refund]{})
	transforms.RegisterCombine(CountFn[Minute]{})
	transforms.RegisterCombine(FloatCountFn{})
	register.Function1x1(check)
	register.Function1x1(asRefund)
	register.Function1x2(byShop)
	register.DoFn3x2[state.Provider, string, int64, int64, error](&numberFn{})
}

func saleTime(s Sale) time.Time     { return s.Time }
func booked(s Sale) time.Time       { return s.Booked }
func itemOf(s Sale) string          { return s.Item }
func refundTime(r Refund) time.Time { return r.Time }
func refundShop(r Refund) string    { return r.Shop }
func shopOfMinute(m Minute) string  { return m.Key }
func asRefund(s Sale) Refund        { return Refund{Sale: s} }
func byShop(s Sale) (string, int64) { return s.Shop, 1 }

func shopOf(s Sale) string {
	if edited("key-body") {
		return strings.ToUpper(s.Shop)
	}
	return s.Shop
}

func check(s Sale) Sale {
	time.Sleep(time.Duration(s.Delay) * time.Second)
	return s
}

type CountFn[T any] struct{}

func (CountFn[T]) CreateAccumulator() int64           { return 0 }
func (CountFn[T]) AddInput(n int64, _ T) int64        { return n + 1 }
func (CountFn[T]) MergeAccumulators(a, b int64) int64 { return a + b }
func (CountFn[T]) ExtractOutput(n int64) int64        { return n }

type FloatCountFn struct{}

func (FloatCountFn) CreateAccumulator() float64             { return 0 }
func (FloatCountFn) AddInput(n float64, _ Sale) float64     { return n + 1 }
func (FloatCountFn) MergeAccumulators(a, b float64) float64 { return a + b }
func (FloatCountFn) ExtractOutput(n float64) int64          { return int64(n) }

// numberFn gives each sale its number in its shop.
type numberFn struct{ Count state.Value[int64] }

func (f *numberFn) ProcessElement(sp state.Provider, _ string, sales int64) (int64, error) {
	count, _, err := f.Count.Read(sp)
	if err != nil {
		return 0, err
	}
	return count + sales, f.Count.Write(sp, count+sales)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// when gives the changed value if the program has an edit.
func when[T any](word string, changed, usual T) T {
	if edited(word) {
		return changed
	}
	return usual
}

type program struct {
	s     beam.Scope
	topic string
	sales beam.PCollection
}

func (p program) write(suffix string, values beam.PCollection) {
	must(0, kafka.WriteJSON(p.s, kafka.WriteOptions{Topic: p.topic + suffix}, values))
}

func (p program) checkedIf(word string) beam.PCollection {
	if edited(word) {
		return beam.ParDo(p.s, check, p.sales)
	}
	return p.sales
}

func (p program) minutes() {
	rules := transforms.Rules[Sale]{
		Name: when("name", "per-minute", "minutes"), Time: saleTime, Key: when("key", itemOf, shopOf), Shards: when("shards", 3, 2),
		Windows: eventtime.Tumbling(when("windows", 2*time.Minute, time.Minute)), AllowedLateness: when("lateness", 50*time.Second, 10*time.Second),
	}
	var minutes transforms.Aggregated
	switch {
	case edited("element"):
		refunds := transforms.Rules[Refund]{Name: rules.Name, Time: refundTime, Key: refundShop, Windows: rules.Windows, Shards: rules.Shards}
		minutes = must(transforms.Aggregate(p.s, beam.ParDo(p.s, asRefund, p.sales), refunds, CountFn[Refund]{}))
	case edited("accumulator"):
		minutes = must(transforms.Aggregate(p.s, p.sales, rules, FloatCountFn{}))
	default:
		minutes = must(transforms.Aggregate(p.s, p.checkedIf("check-minutes"), rules, CountFn[Sale]{}))
	}
	p.write("-minutes", minutes.Results)
	if edited("roll-up") {
		p.write("-fives", must(transforms.RollUp(p.s, minutes, eventtime.Tumbling(5*time.Minute), CountFn[Sale]{})).Results)
	}
	open := transforms.Rules[Minute]{Name: "open", Key: shopOfMinute, Windows: eventtime.Tumbling(24 * time.Hour), Shards: 1}
	p.write("-open", must(transforms.Aggregate(p.s, minutes.Results, open, CountFn[Minute]{})).Results)
}

// days has no Name.
func (p program) days() {
	rules := transforms.Rules[Sale]{Time: saleTime, Key: itemOf, Windows: eventtime.Tumbling(24 * time.Hour), Shards: 2}
	if !edited("no-days") {
		p.write("-days", must(transforms.Aggregate(p.s, p.checkedIf("check-days"), rules, CountFn[Sale]{})).Results)
	}
}

func (p program) items() {
	rules := transforms.Rules[Sale]{Name: "items", Time: saleTime, Key: itemOf, Windows: eventtime.Tumbling(5 * time.Minute), Shards: 2}
	if edited("items") {
		p.write("-items", must(transforms.Aggregate(p.s, p.sales, rules, CountFn[Sale]{})).Results)
	}
}

func (p program) numbers() {
	fn := &numberFn{state.MakeValueState[int64](when("own-state", "total", "count"))}
	p.write("-numbers", beam.ParDo(p.s, fn, beam.ParDo(p.s, byShop, p.sales)))
}

func build(s beam.Scope, topic string) {
	from := kafka.ReadOptions{Topics: []string{topic + when("topic", "-items", "")}, Readers: when("readers", 2, 1)}
	p := program{s, topic, must(kafka.ReadAs(s, from, transforms.Rules[Sale]{Time: when("time", booked, saleTime)})).Elements}
	if edited("time") { // The transforms would refuse another time than their source's.
		return
	}
	parts := []func(){p.minutes, p.days, p.numbers, p.items}
	if edited("swap") {
		slices.Reverse(parts)
	}
	if edited("own-step") {
		parts = append(parts, p.numbers)
	}
	for _, add := range parts {
		add()
	}
}

func main() {
	runners.Init()
	var options runners.Options
	options.AddFlags(flag.CommandLine)
	topic := flag.String("sales", "", "kafka://HOST:PORT/TOPIC")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	p, s := beam.NewPipelineWithRoot()
	build(s, *topic)
	must(runners.Run(ctx, p, options))
}
