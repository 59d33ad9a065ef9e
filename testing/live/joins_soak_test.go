package live_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
)

const revenueJob = `input: %[1]s
time: placed
id: order
version: updated
deleted: status == "cancelled"
allowed-lateness: 6m
replay-every: 1s
join:
  - shop=shops.csv on shop=id
  - fx=%[2]s on currency as-of 2d
  - name: paid
    input: %[3]s
    on: [order]
    within: 30m
reports:
  revenue:
    window: day
    key: [shop.region]
    field: [eur=amount * fx.rate]
    agg: ["sum:eur", "paid=count if paid != nil"]
`

// revenueInDuckDB gives the job's rows as "DAY REGION SUM PAID". The rates are in quarters, so the sums are exact.
const revenueInDuckDB = `
with latest as (select * from 'orders.jsonl' qualify row_number() over (partition by "order" order by updated desc) = 1),
joined as (
	select o.placed // 86400000 as day, coalesce(s.region, '') as region,
		case when o.placed - fx.placed <= 2 * 86400000 then o.amount * fx.rate end as eur,
		exists (from 'payments.jsonl' p where p."order" = o."order" and p.placed between o.placed and o.placed + 30 * 60000) as paid
	from latest o
		asof left join 'rates.jsonl' fx on o.currency = fx.currency and o.placed >= fx.placed
		left join 'shops.csv' s on o.shop = s.id
	where o.status <> 'cancelled')
select concat_ws(' ', day, region, coalesce(4 * sum(eur), 0)::bigint, count(*) filter (paid)) from joined group by day, region order by day, region`

const revenueInPostgres = `
select concat_ws(' ', extract(epoch from window_start)::bigint / 86400, coalesce("shop.region", ''), coalesce(4 * sum_eur, 0)::bigint, paid)
from revenue order by window_start, coalesce("shop.region", '')`

const soakShops = 12

// A market makes up orders, their changes, their payments and the rates, and keeps all that it has sent.
type market struct {
	random *rand.Rand
	now    time.Time
	orders []order
	// topics and sent are by the name of an input. Due has what is sent late, by the step in which it is.
	topics map[string]string
	sent   map[string][]string
	due    map[int][][2]string
	step   int
}

type order struct {
	id, shop, amount int
	placed           time.Time
	currency, status string
}

// The rates of the last currency come so seldom that many orders have none.
var currencies = []string{"USD", "DKK", "GBP", "ISK"}

// post holds a tenth of the records back for up to two days of event time, and sends some twice.
func (m *market) post(input, record string) {
	for range 1 + m.random.IntN(20)/19 {
		step := m.step + m.random.IntN(600)*(m.random.IntN(10)/9)
		m.due[step] = append(m.due[step], [2]string{input, record})
	}
}

func (m *market) postOrder(o order) {
	m.now = m.now.Add(time.Second) // So no two versions are equal.
	m.post("orders", fmt.Sprintf(`{"order":%d,"placed":%d,"updated":%d,"status":%q,"shop":%d,"currency":%q,"amount":%d}`,
		o.id, o.placed.UnixMilli(), m.now.UnixMilli(), o.status, o.shop, o.currency, o.amount))
}

func (m *market) postPayment(id int, at time.Time) {
	m.post("payments", fmt.Sprintf(`{"order":%d,"placed":%d}`, id, at.UnixMilli()))
}

// trade makes up about five minutes.
func (m *market) trade() {
	r := m.random
	for range 3 {
		m.now = m.now.Add(100 * time.Second)
		o := order{len(m.orders), r.IntN(soakShops), 1 + r.IntN(500), m.now.Add(-time.Duration(r.IntN(240)) * time.Second), currencies[r.IntN(4)], "placed"}
		m.orders = append(m.orders, o)
		m.postOrder(o)
		m.postPayment(max(0, o.id-r.IntN(30)), m.now)
	}
	changed := &m.orders[max(0, len(m.orders)-1-r.IntN([]int{5, 2000}[r.IntN(2)]))]
	switch r.IntN(4) {
	case 0:
		changed.status = []string{"cancelled", "placed"}[r.IntN(2)]
	case 1:
		changed.placed = changed.placed.Add(-time.Duration(r.IntN(600)) * time.Minute)
	default:
		changed.shop, changed.amount = r.IntN(soakShops), 1+r.IntN(500)
	}
	m.postOrder(*changed)
	for i, currency := range currencies {
		if r.IntN([]int{5, 20, 100, 900}[i]) == 0 {
			m.post("rates", fmt.Sprintf(`{"currency":%q,"placed":%d,"rate":%.2f}`, currency, m.now.UnixMilli(), float64(1+r.IntN(12))/4))
		}
	}
}

// send sends what is due, each to any partition.
func (m *market) send(client *kgo.Client) {
	var records []*kgo.Record
	for _, due := range m.due[m.step] {
		m.sent[due[0]] = append(m.sent[due[0]], due[1])
		records = append(records, kafkatest.Records(m.topics[due[0]], m.random.Int32N(soakPartitions), due[1])...)
	}
	produce(client, records)
	delete(m.due, m.step)
	m.step++
}

// close sends what is held back, and then records that close every window and count in none.
func (m *market) close(client *kgo.Client) {
	for len(m.due) > 0 {
		m.send(client)
	}
	for partition := range int32(soakPartitions) {
		last := fmt.Sprintf(`{"order":%d,"placed":%d,"updated":1,"status":"placed","shop":"end"}`, -1-partition, m.now.Add(72*time.Hour).UnixMilli())
		produce(client, append(kafkatest.Records(m.topics["orders"], partition, last), kafkatest.Records(m.topics["payments"], partition, last)...))
	}
}

// writeShops leaves some shops out, and puts the others in any region. A job never sees half of the file.
func writeShops(t *testing.T, dir string, r *rand.Rand) {
	text := "id,region\n"
	for _, shop := range r.Perm(soakShops)[2:] {
		text += fmt.Sprintf("%d,%s\n", shop, []string{"east", "north", "south", "west"}[r.IntN(4)])
	}
	path := filepath.Join(dir, "shops.csv")
	if err := os.WriteFile(path+".new", []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(path+".new", path); err != nil {
		t.Fatal(err)
	}
}

func TestKafkaJoinSoak(t *testing.T) {
	t.Parallel()
	soakJoins(t, *kills, "")
}

func TestKafkaJoinSoakOnFlink(t *testing.T) { soakJoins(t, 2, onFlink(t)) }

func soakJoins(t *testing.T, rounds int, runner string) {
	duckdb, err := exec.LookPath("duckdb")
	if err != nil {
		t.Skip("skipped: duckdb is not installed")
	}
	broker := startOwnBroker(t)
	m := &market{random: rand.New(rand.NewPCG(*seed, 3)), now: at("10:00"), topics: map[string]string{}, sent: map[string][]string{}, due: map[int][][2]string{}}
	var addresses []any
	for _, input := range []string{"orders", "rates", "payments"} {
		m.topics[input] = broker.Topic(soakPartitions)
		addresses = append(addresses, broker.Address(m.topics[input]))
	}
	j := newRunJob(t, runner+fmt.Sprintf(revenueJob, addresses...), "revenue")
	dir, shops, client := filepath.Dir(j.file), rand.New(rand.NewPCG(*seed, 4)), broker.Client()
	writeShops(t, dir, shops)

	var producing sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer producing.Wait()
	defer stop()
	producing.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			m.trade()
			m.send(client)
		}
	})
	j.start()
	j.awaitTable("select 'a row' from revenue", func(rows []string) string { return map[bool]string{true: "no rows"}[len(rows) == 0] })
	j.interrupt(broker, rounds, runner != "", func(round int) {
		if round%7 == 0 {
			writeShops(t, dir, shops)
		}
	})
	before := j.standing().Read
	j.await("more records", func(s standing) bool { return s.Read > before })
	writeShops(t, dir, shops)
	stop()
	producing.Wait()
	m.close(client)

	for input, records := range m.sent {
		if err := os.WriteFile(filepath.Join(dir, input+".jsonl"), []byte(strings.Join(records, "\n")), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	command := exec.CommandContext(t.Context(), duckdb, "-list", "-noheader", "-c", revenueInDuckDB)
	command.Dir = dir
	answer, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("DuckDB gave %v:\n%s", err, answer)
	}
	want := strings.Split(strings.TrimSpace(string(answer)), "\n")
	j.awaitTable(revenueInPostgres, func(got []string) string { return cmp.Diff(want, got) })
	s := j.await("the last replay", func(s standing) bool { return s.Waiting() == 0 })
	if s.Late == 0 || s.Joins["paid"].Late == 0 || s.Joins["fx"].Late == 0 {
		t.Errorf("the counts are %v and %+v, want late records of each input", s.Counts(), s.Joins)
	}
	j.other(0, "", "status", j.file, "--verify")
	j.stop()
	t.Logf("%d versions of %d orders, %d payments and %d rates gave %d rows, through %d restarts of the job, and %d of the broker and the database",
		len(m.sent["orders"]), len(m.orders), len(m.sent["payments"]), len(m.sent["rates"]), len(want), rounds, *restarts)
}
