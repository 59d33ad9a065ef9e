package outside

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

const partitions = 6

// A kafkaShop has a topic of orders whose partitions are hours apart, and the program's four topics.
type kafkaShop struct {
	*shopFloor
	t      *testing.T
	broker *kafkatest.Broker
	topic  string
}

func newKafkaShop(t *testing.T) *kafkaShop {
	t.Helper()
	k := &kafkaShop{shopFloor: newShopFloor(partitions, 3*time.Hour), t: t, broker: kafkatest.Start(t)}
	k.topic = k.broker.Topic(partitions)
	for _, suffix := range suffixes {
		k.broker.Create(k.topic+suffix, 1)
	}
	return k
}

func (k *kafkaShop) flags() []string { return []string{"--orders", k.broker.Address(k.topic)} }

// produce sends records to one partition, chosen by chance.
func (k *kafkaShop) produce(records int) {
	partition := k.random.IntN(partitions)
	var values []string
	for range records {
		values = append(values, k.next(partition))
	}
	k.broker.Send(k.topic, int32(partition), values...)
}

func (k *kafkaShop) close() {
	var last []*kgo.Record
	for partition := range int32(partitions) {
		last = append(last, kafkatest.Records(k.topic, partition, lastOrder)...)
	}
	k.broker.Produce(last...)
}

func (k *kafkaShop) outputs() outputs {
	return readOutputs(k.t, func(suffix string) (values [][]byte) {
		for _, record := range k.broker.On(k.topic + suffix) {
			values = append(values, record.Value)
		}
		return values
	})
}

// equalsTheCommand runs the command on the topic, and gives its counts under the names of the library's counters.
func (k *kafkaShop) equalsTheCommand(got outputs) map[string]int64 {
	t, dir := k.t, filepath.Join(k.t.TempDir(), "out")
	t.Helper()
	cli.Run(t, append([]string{"window", k.broker.Address(k.topic), "--out", dir},
		strings.Fields("--until end --time ts --key shop --window tumbling:1m --allowed-lateness 30s --corrections 2m --agg count --agg sum:amount")...)...)
	minutes, late, gotLate := table{}, map[string]string{}, map[string]string{}
	var line struct {
		WindowStart time.Time `json:"window_start"`
		Key         struct{ Shop string }
		Count       int64
		Amount      float64 `json:"sum_amount"`
		Watermark   string
		LateBy      int64 `json:"late_by_ms"`
		Source      struct{ Partition, Offset int64 }
	}
	for text := range strings.Lines(cli.Run(t, "show", dir, "--format", "json").Stdout) {
		check(t, json.Unmarshal([]byte(text), &line))
		minutes.add(line.Key.Shop, line.WindowStart.UnixMilli(), time.Minute, revenue{line.Count, order{Amount: line.Amount}.revenue().Cents})
	}
	for text := range strings.Lines(cli.Run(t, "show", dir, "--late", "--format", "json").Stdout) {
		check(t, json.Unmarshal([]byte(text), &line))
		late[fmt.Sprintf("%s/%d@%d", k.topic, line.Source.Partition, line.Source.Offset)] = fmt.Sprint(line.Watermark, " ", line.LateBy)
	}
	for place, l := range got.late {
		gotLate[place] = fmt.Sprint(timetext.FormatTime(l.Watermark), " ", l.LateByMillis)
	}
	same(t, "the command's minutes", minutes, got.minutes)
	same(t, "the command's late events", late, gotLate)
	summary, counts := cli.Summary(t, dir), map[string]int64{}
	for _, name := range []string{"read", "on_time", "corrected", "late", "rejected"} {
		counts[name] = cli.Int(t, summary, name)
	}
	if slices.Contains(slices.Collect(maps.Values(counts)), 0) {
		t.Errorf("the records don't have every outcome: %v", counts)
	}
	counts["unreadable"], counts["read"] = counts["rejected"], counts["read"]-counts["rejected"]
	delete(counts, "rejected")
	return counts
}

func givesTheCommandsAnswers(t *testing.T, runner func(*testing.T) []string) {
	const sends, each = 60, 50
	for _, how := range []string{"backlog", "live", "until"} {
		t.Run(how, func(t *testing.T) {
			flags := runner(t)
			k := newKafkaShop(t)
			var program *launch
			if how == "live" {
				program = start(t, slices.Concat(k.flags(), flags)...)
			}
			for n := range sends {
				k.produce(each)
				if program != nil && n%10 == 9 { // It keeps up with the feed.
					program.await("it had read what was sent", func() bool { return len(k.outputs().rejected) == k.rejected })
				}
			}
			k.close()
			var counters map[string]int64
			if how == "until" {
				counters = start(t, slices.Concat(k.flags(), flags, []string{"--until", "end"})...).finish()
			} else {
				if program == nil {
					program = start(t, slices.Concat(k.flags(), flags)...)
				}
				program.await("every record had come out", func() bool { return k.outputs().complete(k.shopFloor) })
				if flags == nil {
					same(t, "the ports that it listens on", 0, cli.ListeningSockets(t, program.Process.Pid))
				}
				counters = program.stop()
			}
			got := k.outputs()
			got.accountFor(t, k.shopFloor)
			same(t, "the command's counts", k.equalsTheCommand(got), counters)
			same(t, "what was written twice", 0, got.repeats)
		})
	}
}

func TestKafkaAProgramGivesTheCommandsAnswersAndOpensNoPort(t *testing.T) {
	givesTheCommandsAnswers(t, func(*testing.T) []string { return nil })
}

func TestKafkaAProgramGivesTheCommandsAnswersOnPrism(t *testing.T) {
	givesTheCommandsAnswers(t, func(*testing.T) []string { return []string{"--runner", "prism"} })
}

func TestKafkaAProgramGivesTheCommandsAnswersOnFlink(t *testing.T) {
	givesTheCommandsAnswers(t, onFlink)
}
