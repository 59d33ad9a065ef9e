package outside

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
	"github.com/tidemark-stream/tidemark/transforms"
)

var paidProgram = executableOf("testing/outside/testdata/paid")

type (
	totals struct{ Count, Priced, Received int64 }
	// priced is the program's pair of a pair of a pair.
	priced struct {
		Left struct{ Left struct{ Left marketOrder } }
	}
	// An answer has the first results of the market, and counts its late orders and payments by their values.
	answer struct {
		Orders  int
		Minutes map[row]totals
		Late    map[string]int
	}
)

func (m *market) start(flags ...string) *launch {
	return paidProgram.start(m.t, append([]string{"--orders", m.broker.Address(m.topic)}, flags...)...)
}

// commandsAnswer also gives the command's counts, under the names of the library's counters.
func (m *market) commandsAnswer() (answer, map[string]int64) {
	t, dir := m.t, filepath.Join(m.t.TempDir(), "out")
	file := func(suffix string) string { return cli.WriteFile(t, "records.jsonl", m.files[suffix]) }
	cli.Run(t, append([]string{
		"window", file(""), "--out", dir,
		"--join", "shop=" + file("-shops") + " on shop=id",
		"--join", "paid=" + file("-payments") + " on order=of within 2m",
		"--join", "fx=" + file("-rates") + " on currency=of as-of unlimited",
		"--field", "priced=amount * (fx.value ?? 0)", "--field", "received=paid.value ?? 0",
	}, strings.Fields("--time time --watermark-per partition --key shop.region --window tumbling:1m --allowed-lateness 30s --corrections 2m "+
		"--id order --version version --deleted cancelled --agg count --agg sum:priced --agg sum:received")...)...)
	want := answer{Orders: len(m.orders), Minutes: map[row]totals{}, Late: map[string]int{}}
	for text := range strings.Lines(cli.Run(t, "show", dir, "--format", "json").Stdout) {
		var line struct {
			Start    time.Time `json:"window_start"`
			Key      map[string]string
			Count    int64
			Priced   int64 `json:"sum_priced"`
			Received int64 `json:"sum_received"`
		}
		check(t, json.Unmarshal([]byte(text), &line))
		if line.Start.Before(lastTime) {
			want.Minutes[row{line.Key["shop.region"], line.Start.UnixMilli()}] = totals{line.Count, line.Priced, line.Received}
		}
	}
	for text := range strings.Lines(cli.Run(t, "show", dir, "--late", "--format", "json").Stdout) {
		var line struct {
			Input string
			Event json.RawMessage
		}
		check(t, json.Unmarshal([]byte(text), &line))
		if line.Input == "" {
			want.Late[decode[marketOrder](t, line.Event).describe()]++
		} else {
			want.Late[fmt.Sprint(decode[figure](t, line.Event))]++
		}
	}
	summary, counts := cli.Summary(t, dir), map[string]int64{}
	for _, name := range []string{"read", "duplicate", "late"} {
		counts["tidemark.orders."+name] = cli.Int(t, summary, name)
	}
	return want, counts
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	check(t, json.Unmarshal(text, &value))
	return value
}

func (o marketOrder) describe() string { return fmt.Sprint(o.Order, " ", o.Version, " ", o.Amount) }

// programsAnswer fails the test if a pair, a revision or a late element has come with two values. It counts those that have come again.
func (m *market) programsAnswer() (got answer, repeats int) {
	t, seen, revisions := m.t, sightings{}, map[row]int{}
	got = answer{Minutes: map[row]totals{}, Late: map[string]int{}}
	isNew := func(identity string, value []byte) bool {
		again := seen.again(t, identity, value)
		if again {
			repeats++
		}
		return !again
	}
	for _, record := range m.broker.On(m.topic + "-pairs") {
		stamp := decode[priced](t, record.Value).Left.Left.Left.Stamp
		if isNew(fmt.Sprint("the pair of ", stamp.Partition, "@", stamp.Position), record.Value) {
			got.Orders++
		}
	}
	for _, record := range m.broker.On(m.topic + "-minutes") {
		key := decode[minuteKey](t, record.Key)
		at, revision := row{key.Key, key.Start.UnixMilli()}, decode[int](t, record.Headers[1].Value)
		if !isNew(fmt.Sprint(at, revision), record.Value) || revision < revisions[at] || !key.Start.Before(lastTime) {
			continue
		}
		revisions[at] = revision
		delete(got.Minutes, at)
		if record.Value != nil {
			got.Minutes[at] = decode[transforms.Pane[totals]](t, record.Value).Value
		}
	}
	for _, record := range m.broker.On(m.topic + "-late") {
		if isNew(string(record.Key), record.Value) {
			got.Late[decode[transforms.Late[priced]](t, record.Value).Element.Left.Left.Left.describe()]++
		}
	}
	for _, record := range m.broker.On(m.topic + "-late-payments") {
		if isNew(string(record.Key), record.Value) {
			got.Late[fmt.Sprint(decode[transforms.Late[figure]](t, record.Value).Element)]++
		}
	}
	return got, repeats
}

type minuteKey struct {
	Start time.Time `json:"window_start"`
	Key   string
}

// awaitLastMinute waits until the last orders have been counted, which only their minute's result shows. The orders that close it
// come after every payment, so they wait in the join, and are never counted themselves.
func (m *market) awaitLastMinute(program *launch) {
	for partition := range int32(marketPartitions) {
		m.broker.Produce(m.record("", partition, marketOrder{Time: lastTime.Add(2 * time.Hour), Order: fmt.Sprint("held-", partition), Partition: partition}))
	}
	program.await("the last minute had closed", func() bool {
		return slices.ContainsFunc(m.broker.On(m.topic+"-minutes"), func(record *kgo.Record) bool {
			return !decode[minuteKey](m.t, record.Key).Start.Before(lastTime)
		})
	})
}

// stopAt stops the program once it has an answer.
func (m *market) stopAt(want answer, program *launch) (counters map[string]int64) {
	var diff string
	defer func() {
		if diff != "" {
			m.t.Errorf("the answer so far (-command +program):\n%.3000s", diff)
		}
	}()
	program.await("it had the command's answer", func() bool {
		got, _ := m.programsAnswer()
		diff = cmp.Diff(want, got)
		return diff == ""
	})
	return program.stop()
}

func (m *market) hasResults() bool { return len(m.broker.On(m.topic+"-minutes")) > 0 }

func joinsAsTheCommandDoes(t *testing.T, runner func(*testing.T) []string) {
	for _, how := range []string{"backlog", "live", "until"} {
		t.Run(how, func(t *testing.T) {
			flags, m := runner(t), newMarket(t)
			var program *launch
			if how == "live" {
				program = m.start(flags...)
				program.await("output had begun", func() bool {
					m.produce(5)
					return m.hasResults()
				})
			}
			for range 30 {
				m.produce(50)
			}
			m.close()
			if how != "live" {
				program = m.start(slices.Concat(flags, map[string][]string{"until": {"--until", "end"}}[how])...)
			}
			want, counts := m.commandsAnswer()
			var counters map[string]int64
			if how == "until" {
				counters = program.finish()
			} else {
				m.awaitLastMinute(program)
				counters = m.stopAt(want, program)
			}
			got, repeats := m.programsAnswer()
			same(t, "the command's answer", want, got)
			same(t, "what was written twice", 0, repeats)
			for name, count := range counts {
				same(t, name, count, counters[name])
			}
			for _, name := range []string{"lookup.matched", "lookup.unmatched", "join.matched", "join.unmatched", "join.late", "orders.duplicate", "orders.late"} {
				if counters["tidemark."+name] == 0 {
					t.Errorf("the records don't have the outcome %s: %v", name, counters)
				}
			}
		})
	}
}

func TestKafkaAProgramJoinsAsTheCommandDoes(t *testing.T) {
	joinsAsTheCommandDoes(t, func(*testing.T) []string { return nil })
}

func TestKafkaAProgramJoinsAsTheCommandDoesOnPrism(t *testing.T) {
	joinsAsTheCommandDoes(t, func(*testing.T) []string { return []string{"--runner", "prism"} })
}

func TestKafkaAProgramJoinsAsTheCommandDoesOnFlink(t *testing.T) {
	joinsAsTheCommandDoes(t, onFlinkByDefault)
}

func TestKafkaSoakOfAProgramThatJoinsOnFlink(t *testing.T) {
	flink, m := onFlinkByDefault(t), newMarket(t)
	program := withFaults(func() *launch { return m.start(flink...) }, m.produce, m.hasResults, m.random)
	m.close()
	want, _ := m.commandsAnswer()
	m.stopAt(want, program)
	got, repeats := m.programsAnswer()
	same(t, "the command's answer", want, got)
	t.Logf("%d orders: %d minutes, %d late, %d written again", got.Orders, len(got.Minutes), len(got.Late), repeats)
}
