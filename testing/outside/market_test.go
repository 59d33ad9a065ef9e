package outside

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
)

type (
	marketOrder struct {
		Time      time.Time       `json:"time"`
		Order     string          `json:"order"`
		Shop      string          `json:"shop"`
		Currency  string          `json:"currency"`
		Version   int64           `json:"version"`
		Amount    int64           `json:"amount"`
		Cancelled bool            `json:"cancelled"`
		Partition int32           `json:"partition"`
		Stamp     eventtime.Stamp `json:",omitzero"`
	}
	// A figure is a payment of an order, or the rate of a currency.
	figure struct {
		Time  time.Time `json:"time"`
		Of    string    `json:"of"`
		Value int64     `json:"value"`
	}
)

const marketPartitions = 3

// A market fills the topics of testdata/paid, and keeps the same records as files for the command.
type market struct {
	t      *testing.T
	broker *kafkatest.Broker
	topic  string
	random *rand.Rand
	clock  time.Time
	orders []marketOrder
	// files has JSON Lines by the suffix of their topic.
	files map[string]string
}

// newMarket has its shops and its rates from the start. The rates are in no order.
func newMarket(t *testing.T) *market {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped: it links a program")
	}
	m := &market{t: t, broker: kafkatest.Start(t), random: rand.New(rand.NewPCG(3, 4)), clock: firstTime, files: map[string]string{}}
	m.topic = m.broker.Topic(marketPartitions)
	for _, suffix := range []string{"-shops", "-rates", "-payments", "-pairs", "-minutes", "-late", "-late-payments"} {
		m.broker.Create(m.topic+suffix, 1)
	}
	var records []*kgo.Record
	for n := range 6 {
		id := fmt.Sprint("shop-", n)
		records = append(records, &kgo.Record{Topic: m.topic + "-shops", Key: []byte(id), Value: fmt.Appendf(nil, `{"id":%q,"region":"former"}`, id)})
		if n == 0 {
			records = append(records, &kgo.Record{Topic: m.topic + "-shops", Key: []byte(id)})
		} else {
			records = append(records, m.record("-shops", 0, map[string]string{"id": id, "region": fmt.Sprint("region-", n%3)}))
		}
	}
	for range 200 {
		records = append(records, m.record("-rates", 0, figure{firstTime.Add(m.upTo(5 * time.Hour)), m.currency(), 1 + m.random.Int64N(100)}))
	}
	m.broker.Produce(records...)
	return m
}

func (m *market) upTo(most time.Duration) time.Duration {
	return time.Duration(m.random.Int64N(most.Milliseconds())) * time.Millisecond
}

func (m *market) currency() string { return fmt.Sprint("currency-", m.random.IntN(3)) }

func (m *market) record(suffix string, partition int32, value any) *kgo.Record {
	text, err := json.Marshal(value)
	check(m.t, err)
	m.files[suffix] += string(text) + "\n"
	return &kgo.Record{Topic: m.topic + suffix, Partition: partition, Value: text}
}

func (m *market) order(o marketOrder) *kgo.Record {
	m.orders = append(m.orders, o)
	return m.record("", o.Partition, o)
}

// produce sends orders and their payments. A third of the orders are copies or further versions of earlier ones.
func (m *market) produce(orders int) {
	var records []*kgo.Record
	for range orders {
		m.clock = m.clock.Add(m.upTo(10 * time.Second))
		if len(m.orders) > 0 && m.random.IntN(3) == 0 {
			records = append(records, m.order(m.nextVersion()))
			continue
		}
		o := m.newOrder()
		records = append(records, m.order(o))
		for range m.random.IntN(3) {
			records = append(records, m.record("-payments", 0, figure{o.Time.Add(m.upTo(3 * time.Minute)), o.Order, 1 + m.random.Int64N(1000)}))
		}
	}
	m.broker.Produce(records...)
}

func (m *market) newOrder() marketOrder {
	o := marketOrder{
		Time: m.clock, Order: fmt.Sprint("order-", len(m.orders)), Shop: fmt.Sprint("shop-", m.random.IntN(6)), Currency: m.currency(),
		Amount: 1 + m.random.Int64N(1000), Partition: m.random.Int32N(marketPartitions),
	}
	switch {
	case m.random.IntN(5) == 0:
		o.Time = o.Time.Add(-m.upTo(6 * time.Minute))
	case m.random.IntN(50) == 0:
		o.Time = o.Time.Add(-48 * time.Hour)
	}
	return o
}

func (m *market) nextVersion() marketOrder {
	o := m.orders[max(0, len(m.orders)-1-m.random.IntN(40))]
	if m.random.IntN(5) > 0 {
		o.Version, o.Amount, o.Cancelled = o.Version+1, 1+m.random.Int64N(1000), m.random.IntN(3) == 0
	}
	return o
}

// lastTime is that of the records which close the windows of all the others.
var lastTime = firstTime.AddDate(0, 5, 0)

func (m *market) close() {
	records := []*kgo.Record{m.record("-payments", 0, figure{Time: lastTime.Add(time.Hour)})}
	for partition := range int32(marketPartitions) {
		records = append(records, m.order(marketOrder{Time: lastTime, Order: fmt.Sprint("last-", partition), Partition: partition}))
	}
	m.broker.Produce(records...)
}
