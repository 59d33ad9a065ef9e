// Paid is a user's program. It gives each order its shop, its payment and the rate of its currency, and adds up the latest
// versions of the orders by region. Its topics are named by suffixes to that of the orders.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/transforms"
	"github.com/tidemark-stream/tidemark/triggers"
)

type (
	Order struct {
		Time                  time.Time
		Order, Shop, Currency string
		Version, Amount       int64
		Cancelled             bool
		Stamp                 eventtime.Stamp
	}
	Shop struct{ ID, Region string }
	// A Figure is a payment of an order, or the rate of a currency.
	Figure struct {
		Time  time.Time
		Of    string
		Value int64
		Stamp eventtime.Stamp
	}

	Placed = transforms.Pair[Order, Shop]
	Paid   = transforms.Pair[Placed, Figure]
	Priced = transforms.Pair[Paid, Figure]
)

func init() {
	transforms.RegisterJoin[Order, Shop](orderTime, shopOf, shopID)
	transforms.RegisterJoin[Placed, Figure](placedTime, placedOrder, figureTime, figureOf)
	transforms.RegisterJoin[Paid, Figure](paidTime, paidCurrency, pricedTime, region, id, version, cancelled)
	transforms.RegisterCombine(TotalsFn{})
}

func orderTime(o Order) time.Time         { return o.Time }
func shopOf(o Order) string               { return o.Shop }
func shopID(s Shop) string                { return s.ID }
func figureTime(f Figure) time.Time       { return f.Time }
func figureOf(f Figure) string            { return f.Of }
func placedTime(p Placed) time.Time       { return p.Left.Time }
func placedOrder(p Placed) string         { return p.Left.Order }
func paidTime(p Paid) time.Time           { return p.Left.Left.Time }
func paidCurrency(p Paid) string          { return p.Left.Left.Currency }
func orderOf(p Priced) Order              { return p.Left.Left.Left }
func pricedTime(p Priced) time.Time       { return orderOf(p).Time }
func id(p Priced) string                  { return orderOf(p).Order }
func version(p Priced) transforms.Version { return transforms.VersionOf(orderOf(p).Version) }
func cancelled(p Priced) bool             { return orderOf(p).Cancelled }

func region(p Priced) string {
	if shop := p.Left.Left.Right; shop != nil {
		return shop.Region
	}
	return ""
}

func valueOf(f *Figure) int64 {
	if f == nil {
		return 0
	}
	return f.Value
}

type Totals struct{ Count, Priced, Received int64 }

type TotalsFn struct{}

func (TotalsFn) CreateAccumulator() Totals     { return Totals{} }
func (TotalsFn) ExtractOutput(t Totals) Totals { return t }

func (f TotalsFn) AddInput(t Totals, p Priced) Totals {
	return f.MergeAccumulators(t, Totals{1, orderOf(p).Amount * valueOf(p.Right), valueOf(p.Left.Right)})
}

func (TotalsFn) MergeAccumulators(a, b Totals) Totals {
	return Totals{a.Count + b.Count, a.Priced + b.Priced, a.Received + b.Received}
}

func rules[T any](timeOf func(T) time.Time, key func(T) string) transforms.Rules[T] {
	return transforms.Rules[T]{
		Time: timeOf, Key: key, Windows: eventtime.Tumbling(time.Minute), AllowedLateness: 30 * time.Second, Trigger: triggers.Corrections(2 * time.Minute),
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func build(s beam.Scope, topic, until string) error {
	from := func(suffix string) kafka.ReadOptions {
		return kafka.ReadOptions{Topics: []string{topic + suffix}, Until: until}
	}
	figures := rules(figureTime, figureOf)
	orders := must(kafka.ReadAs(s, from(""), rules(orderTime, shopOf)))
	payments := must(kafka.ReadAs(s, from("-payments"), figures))
	rates := must(kafka.ReadAs(s, from("-rates"), figures))
	shops := must(kafka.ReadTable(s, from("-shops"), shopID))

	placed := must(transforms.Lookup(s, orders.Elements, shops, shopOf, shopID))
	paid := must(transforms.Join(s, placed, payments.Elements, transforms.Within(2*time.Minute), rules(placedTime, placedOrder), figures))
	priced := must(transforms.Join(s, paid.Pairs, rates.Elements, transforms.AsOf(eventtime.Unlimited), rules(paidTime, paidCurrency), figures))
	versions := rules(pricedTime, region)
	versions.Name, versions.ID, versions.Version, versions.Deleted = "orders", id, version, cancelled
	minutes := must(transforms.Aggregate(s, priced.Pairs, versions, TotalsFn{}))

	write := func(suffix string, values beam.PCollection) error {
		return kafka.WriteJSON(s, kafka.WriteOptions{Topic: topic + suffix}, values)
	}
	return errors.Join(write("-pairs", priced.Pairs), write("-minutes", minutes.Results), write("-late", minutes.Late), write("-late-payments", paid.Late))
}

func main() {
	runners.Init()
	var options runners.Options
	options.AddFlags(flag.CommandLine)
	topic, until := flag.String("orders", "", "kafka://HOST:PORT/TOPIC"), flag.String("until", "", "end, to read only what is there now")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	p, s := beam.NewPipelineWithRoot()
	if err := build(s, *topic, *until); err != nil {
		log.Fatal(err)
	}
	for _, counter := range must(runners.Run(ctx, p, options)).Metrics().AllMetrics().Counters() {
		fmt.Println(counter.Namespace()+"."+counter.Name(), counter.Result())
	}
}
