package main

import (
	"errors"
	"math"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/transforms"
	"github.com/tidemark-stream/tidemark/triggers"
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
	Time: placed, Key: shopOf,
	Windows:         eventtime.Tumbling(time.Minute),
	AllowedLateness: 30 * time.Second,
	Trigger:         triggers.Corrections(2 * time.Minute),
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

// fromKafka writes to four topics, whose names are the input's with a suffix.
func fromKafka(s beam.Scope, topic, until string) error {
	orders, err := kafka.ReadAs[Order](s, kafka.ReadOptions{Topics: []string{topic}, Until: until}, rules)
	if err != nil {
		return err
	}
	return addUp(s, orders, func(suffix string, values beam.PCollection) error {
		return kafka.WriteJSON(s, kafka.WriteOptions{Topic: topic + suffix}, values)
	})
}

// revenueOf knows no source and no sink, so a test can call it.
func revenueOf(s beam.Scope, orders beam.PCollection) (minutes, hours transforms.Aggregated, err error) {
	if minutes, err = transforms.Aggregate(s, orders, rules, &RevenueFn{}); err == nil {
		hours, err = transforms.RollUp(s, minutes, eventtime.Tumbling(time.Hour), &RevenueFn{})
	}
	return minutes, hours, err
}

func addUp(s beam.Scope, orders transforms.Records, write func(suffix string, values beam.PCollection) error) error {
	minutes, hours, err := revenueOf(s, orders.Elements)
	if err != nil {
		return err
	}
	return errors.Join(
		write("-minutes", minutes.Results), write("-hours", hours.Results), write("-late", minutes.Late), write("-rejected", orders.Rejected),
	)
}
