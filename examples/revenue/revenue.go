package main

import (
	"math"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/connectors/postgres"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/transforms"
)

func init() {
	transforms.Register[Order](placed, shopOf)
	transforms.RegisterCombine(&RevenueFn{})
}

// An Order is one record of the topic.
type Order struct {
	Placed time.Time       `json:"ts"`
	Shop   string          `json:"shop"`
	Amount float64         `json:"amount"`
	Stamp  eventtime.Stamp `json:",omitzero"` // The source fills it in.
}

func placed(o Order) time.Time { return o.Placed }
func shopOf(o Order) string    { return o.Shop }

var rules = transforms.Rules[Order]{
	Name: "minutes", Time: placed, Key: shopOf,
	Windows: eventtime.Tumbling(time.Minute), AllowedLateness: 30 * time.Second,
	HealFor: 30 * 24 * time.Hour,
}

// rushRules are for the stretches in which a shop's orders are less than two minutes apart.
func rushRules() transforms.Rules[Order] {
	rushes := rules
	rushes.Name, rushes.Windows = "rushes", eventtime.Sessions(2*time.Minute)
	return rushes
}

// Revenue is that of one shop in one window.
type Revenue struct{ Orders, Cents int64 }

// RevenueFn is an ordinary CombineFn of Beam's.
type RevenueFn struct{}

func (*RevenueFn) CreateAccumulator() Revenue { return Revenue{} }

func (*RevenueFn) AddInput(r Revenue, o Order) Revenue {
	return Revenue{r.Orders + 1, r.Cents + int64(math.Round(o.Amount*100))}
}

func (*RevenueFn) MergeAccumulators(a, b Revenue) Revenue {
	return Revenue{a.Orders + b.Orders, a.Cents + b.Cents}
}

func (*RevenueFn) ExtractOutput(r Revenue) Revenue { return r }

func keepTables(s beam.Scope, options kafka.ReadOptions, url string) {
	orders, err := kafka.ReadAs[Order](s, options, rules)
	check(err)
	minutes, err := transforms.Aggregate(s, orders.Elements, rules, &RevenueFn{})
	check(err)
	check(postgres.Upsert(s, postgres.Table{URL: url, Name: "minutes"}, minutes.Results))

	hours, err := transforms.RollUp(s, minutes, eventtime.Tumbling(time.Hour), &RevenueFn{})
	check(err)
	check(postgres.Upsert(s, postgres.Table{URL: url, Name: "hours"}, hours.Results))

	rushes, err := transforms.Aggregate(s, orders.Elements, rushRules(), &RevenueFn{})
	check(err)
	check(postgres.Upsert(s, postgres.Table{URL: url, Name: "rushes"}, rushes.Results))

	// What no table has goes to a topic, with the reason.
	for _, aside := range []beam.PCollection{orders.Rejected, beam.Flatten(s, minutes.Late, rushes.Late)} {
		check(kafka.WriteJSON(s, kafka.WriteOptions{Topic: options.Topics[0] + "-aside"}, aside))
	}
}
