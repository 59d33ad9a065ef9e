package outside

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/testing/internal/servers"
	"github.com/tidemark-stream/tidemark/transforms"
)

type database struct {
	*servers.Postgres
	t *testing.T
}

func startDatabase(t *testing.T) database {
	t.Helper()
	server, err := servers.StartPostgres(false)
	if errors.Is(err, servers.ErrUnavailable) {
		t.Skip("skipped: ", err)
	}
	check(t, err)
	t.Cleanup(server.Stop)
	return database{server, t}
}

// query gives the one column of text that it selects.
func (d database) query(query string) ([]string, error) {
	conn, err := pgx.Connect(d.t.Context(), d.URL)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(context.Background()) }()
	rows, _ := conn.Query(d.t.Context(), query) // CollectRows gives the error.
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// rows gives none of a table that is missing, or while the server is down.
func (d database) rows(table string) []string {
	rows, _ := d.query(`select concat_ws(' ', key, (1000 * extract(epoch from window_start))::bigint, (1000 * extract(epoch from window_end))::bigint, orders, cents) from ` + table)
	slices.Sort(rows)
	return rows
}

// total is quicker than rows, and 0 where that gives none.
func (d database) total(table string) (orders int) {
	if sums, _ := d.query("select coalesce(sum(orders), 0)::text from " + table); sums != nil {
		orders, _ = strconv.Atoi(sums[0])
	}
	return orders
}

// A healingShop feeds the example, and knows the batch answer.
type healingShop struct {
	*kafkaShop
	database
	t      *testing.T
	orders []order
}

func newHealingShop(t *testing.T) *healingShop {
	t.Helper()
	k := &kafkaShop{shopFloor: newShopFloor(partitions, 10*time.Minute), t: t, broker: kafkatest.Start(t)}
	k.topic, k.shops = k.broker.Topic(partitions), 30
	k.broker.Create(k.topic+"-aside", 1)
	return &healingShop{kafkaShop: k, database: startDatabase(t), t: t}
}

func (h *healingShop) flags() []string { return append(h.kafkaShop.flags(), "--database", h.URL) }

func (h *healingShop) produce(records int) { h.produceIn(h.random.IntN(partitions), records) }

func (h *healingShop) produceIn(partition, records int) {
	var values []string
	for range records {
		rejected := h.rejected
		values = append(values, h.next(partition))
		if h.rejected == rejected {
			var o order
			check(h.t, json.Unmarshal([]byte(values[len(values)-1]), &o))
			h.orders = append(h.orders, o)
		}
	}
	h.broker.Send(h.topic, int32(partition), values...)
}

// answer gives the rows of tumbling windows of a length, or of sessions with that gap, that start from a time on.
func (h *healingShop) answer(length time.Duration, sessions bool, from int64) (rows []string) {
	orders := slices.SortedFunc(slices.Values(h.orders), func(a, b order) int { return cmp.Or(cmp.Compare(a.Shop, b.Shop), a.Placed.Compare(b.Placed)) })
	for len(orders) > 0 {
		shop, start, sum := orders[0].Shop, orders[0].Placed, revenue{}
		if !sessions {
			start = start.Truncate(length)
		}
		end := start.Add(length)
		for ; len(orders) > 0 && orders[0].Shop == shop && orders[0].Placed.Before(end); orders = orders[1:] {
			sum = revenue{sum.Orders + 1, sum.Cents + orders[0].revenue().Cents}
			if sessions {
				end = orders[0].Placed.Add(length)
			}
		}
		if start.UnixMilli() >= from {
			rows = append(rows, fmt.Sprint(shop, " ", start.UnixMilli(), " ", end.UnixMilli(), " ", sum.Orders, " ", sum.Cents))
		}
	}
	slices.Sort(rows)
	return rows
}

func (h *healingShop) awaitRows(program *launch, table string, want []string) {
	h.t.Helper()
	deadline := time.Now().Add(5 * time.Minute)
	program.await("the table "+table+" had healed", func() bool {
		time.Sleep(time.Duration(len(want)) * 10 * time.Microsecond) // Or the asking would slow the job.
		return slices.Equal(want, h.rows(table)) || time.Now().After(deadline)
	})
	if diff := gocmp.Diff(want, h.rows(table)); diff != "" {
		h.t.Fatalf("the table %s (-want +got):\n%.3000s", table, diff)
	}
}

func (h *healingShop) awaitBatchAnswer(program *launch) {
	h.t.Helper()
	h.close()
	h.awaitRows(program, "minutes", h.answer(time.Minute, false, 0))
	h.awaitRows(program, "hours", h.answer(time.Hour, false, 0))
	h.awaitRows(program, "rushes", h.answer(2*time.Minute, true, 0))
	aside := map[string]bool{}
	program.await("the rejected records had come", func() bool {
		for _, record := range h.broker.On(h.topic + "-aside") {
			rejected := decode[transforms.RejectedRecord](h.t, record.Value)
			aside[fmt.Sprint(rejected.File, "@", rejected.Offset)] = true
		}
		return len(aside) >= h.rejected
	})
	same(h.t, "the records that were set aside", h.rejected, len(aside))
}

// feed sends records for a number of polls, which are 50 ms apart, once something holds.
func (h *healingShop) feed(program *launch, polls int, what string, holds func() bool) {
	h.t.Helper()
	program.await(what, func() bool {
		if h.produce(5); polls > 0 && holds() {
			polls--
		}
		return polls == 0
	})
}

// interrupt is stop for a program that may have told of an outage.
func (l *launch) interrupt() {
	l.t.Helper()
	check(l.t, l.Process.Signal(os.Interrupt))
	if <-l.ended; !l.ProcessState.Success() {
		l.t.Fatalf("the program ended with %v:\n%s", l.ProcessState, &l.stderr)
	}
}

var example = executableOf("examples/revenue")

func TestKafkaTheExampleHealsItsTablesThroughKills(t *testing.T) {
	h := newHealingShop(t)
	kills, _ := faults()
	for range kills {
		program := example.start(t, h.flags()...)
		h.feed(program, 1+h.random.IntN(30), "the next kill", func() bool { return h.total("minutes") > 0 })
		check(t, program.Process.Kill())
		<-program.ended
	}
	program := example.start(t, h.flags()...)
	h.awaitBatchAnswer(program)
	program.interrupt()
}

// A build changes the one before it: each pair of edits is some text of revenue.go, and what takes its place.
type build struct {
	parallelism string
	edits       []string
}

const quarters = `quarterRules := rules
	quarterRules.Name, quarterRules.Windows = "quarters", eventtime.Tumbling(15*time.Minute)
	quarters, err := transforms.Aggregate(s, orders.Elements, quarterRules, &RevenueFn{})
	check(err)
	check(postgres.Upsert(s, postgres.Table{URL: url, Name: "quarters"}, quarters.Results))
	minutes, err :=`

// builds adds an aggregate and a step, changes the lateness both ways and the time to heal, and takes the step out again.
var builds = []build{
	{"2", []string{"minutes, err :=", quarters, "30 * time.Second", "3 * time.Minute"}},
	{"2", []string{"func placed(", "func init() { beam.RegisterFunction(same) }\nfunc same(o Order) Order { return o }\nfunc placed(", "orders.Elements, rules,", "beam.ParDo(s, same, orders.Elements), rules,"}},
	{"1", []string{"3 * time.Minute", "5 * time.Second"}},
	{"1", []string{"30 * 24 * time.Hour", "60 * 24 * time.Hour"}},
	{"2", []string{"beam.ParDo(s, same, orders.Elements)", "orders.Elements", "5 * time.Second", "time.Minute"}},
}

// rebuild changes a copy of the example, and builds that.
func rebuild(t *testing.T, dir string, edits []string) {
	t.Helper()
	path := filepath.Join(dir, "revenue.go")
	source, err := os.ReadFile(path)
	check(t, err)
	for edit := range slices.Chunk(edits, 2) {
		if !strings.Contains(string(source), edit[0]) {
			t.Fatalf("the example has no %q", edit[0])
		}
		source = []byte(strings.Replace(string(source), edit[0], edit[1], 1))
	}
	check(t, os.WriteFile(path, source, 0o600))
	_, err = runGo(dir, "build", "-o", "program")
	check(t, err)
}

// killWorker waits for one that is new, and lets it work for a while.
func (h *healingShop) killWorker(program *launch, dead map[int]bool) {
	for killed := false; !killed; {
		var alive []int
		h.feed(program, 1+h.random.IntN(80), "there was a worker to kill", func() bool {
			alive = slices.DeleteFunc(program.workers(), func(id int) bool { return dead[id] })
			return len(alive) > 0
		})
		victim := alive[h.random.IntN(len(alive))]
		dead[victim], killed = true, syscall.Kill(victim, syscall.SIGKILL) == nil // It may have just ended by itself.
	}
}

func TestKafkaSoakOfTheExampleOnFlink(t *testing.T) {
	flink, h, dir := onFlink(t), newHealingShop(t), filepath.Join(t.TempDir(), "revenue")
	kills, deployed := 2, builds[:1]
	if os.Getenv("TIDEMARK_SOAK") != "" {
		kills, deployed = 30, builds
	}
	check(t, asModule("examples/revenue", dir))
	copied := executable(func() (string, error) { return filepath.Join(dir, "program"), nil })
	for partition := range partitions { // That makes enough dead windows for each shard to keep some in files.
		h.produceIn(partition, 30_000)
	}
	var program *launch
	for i, b := range slices.Concat([]build{{parallelism: "1"}}, deployed) {
		if program != nil {
			program.interrupt()
			h.produce(100)
		}
		rebuild(t, dir, b.edits)
		before := h.total("minutes")
		program = copied.start(t, slices.Concat(h.flags(), flink, []string{"--parallelism", b.parallelism})...)
		h.feed(program, 1, "the table had changed", func() bool { return h.total("minutes") > before })
		dead := map[int]bool{}
		for range kills / (1 + len(deployed)) {
			h.killWorker(program, dead)
		}
		if i%3 == 1 {
			h.Crash()
			h.feed(program, 100, "the database was back", func() bool { return true })
			check(t, h.Start())
		}
	}
	h.feed(program, 1, "the new aggregate had results", func() bool { return h.total("quarters") > 0 })
	h.awaitBatchAnswer(program)
	first, err := h.query("select (1000 * extract(epoch from min(window_start)))::bigint::text from quarters")
	check(t, err)
	var from int64
	_, err = fmt.Sscan(first[0], &from)
	check(t, err)
	h.awaitRows(program, "quarters", h.answer(15*time.Minute, false, from))
	program.interrupt()
	if files, _ := filepath.Glob(filepath.Join(flink[slices.Index(flink, "--state-dir")+1], "dead-windows", "*", "*.windows")); len(files) == 0 {
		t.Error("no dead window has left memory")
	}
	t.Logf("%d kills and %d builds: %d orders gave %d minutes, %d hours and %d rushes", kills, len(deployed), len(h.orders), len(h.rows("minutes")), len(h.rows("hours")), len(h.rows("rushes")))
}
