package live_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// A recipe has the records of each topic of a job in the manual, and the rows that it must end with.
type recipe struct {
	topics          map[string]string
	report, columns string
	want            string
}

// The last record of each input is late.
var recipes = map[string]recipe{
	"lookup": {map[string]string{"orders": `{"placed":"2024-05-06T10:00:00Z","shop":1,"amount":10}
{"placed":"2024-05-06T11:00:00Z","shop":2,"amount":5}
{"placed":"2024-05-08T10:00:00Z","shop":1,"amount":1}
{"placed":"2024-05-06T12:00:00Z","shop":1,"amount":7}`}, "regions", "shop.region sum_amount", "[north 17] [south 5]"},
	"within": {map[string]string{"sent": `{"ts":"2024-05-06T10:00:00Z","notification":1,"campaign":"a"}
{"ts":"2024-05-06T10:10:00Z","notification":2,"campaign":"a"}
{"ts":"2024-05-06T10:20:00Z","notification":3,"campaign":"a"}
{"ts":"2024-05-06T14:00:00Z","notification":4,"campaign":"a"}
{"ts":"2024-05-06T10:30:00Z","notification":5,"campaign":"b"}`, "opens": `{"ts":"2024-05-06T10:30:00Z","notification":1}
{"ts":"2024-05-06T10:51:00Z","notification":3}
{"ts":"2024-05-06T14:00:00Z","notification":4}
{"ts":"2024-05-06T10:11:00Z","notification":2}`}, "campaigns", "campaign count opened", "[a 3 2] [b 1 0]"},
	"as-of": {map[string]string{"orders": `{"placed":"2024-05-06T10:00:00Z","currency":"USD","amount":10}
{"placed":"2024-05-06T11:00:00Z","currency":"ISK","amount":500}
{"placed":"2024-05-08T10:00:00Z","currency":"USD","amount":1}
{"placed":"2024-05-06T13:00:00Z","currency":"USD","amount":100}`, "rates": `{"since":"2024-05-05T12:00:00Z","currency":"USD","rate":0.9}
{"since":"2024-05-07T12:00:00Z","currency":"USD","rate":0.7}
{"since":"2024-05-06T12:00:00Z","currency":"USD","rate":0.8}`}, "revenue", "sum_eur no_rate", "[89 1]"},
	"debezium": {map[string]string{"changes": `{"op":"c","before":null,"after":{"id":1,"placed_at":1714989600000,"amount":"10.50"},"source":{"lsn":1}}
{"op":"c","before":null,"after":{"id":2,"placed_at":1714989600000,"amount":"1.25"},"source":{"lsn":2}}
{"op":"u","before":null,"after":{"id":2,"placed_at":1714989600000,"amount":"2.25"},"source":{"lsn":3}}
{"op":"r","before":null,"after":{"id":2,"placed_at":1714989600000,"amount":"1.25"},"source":{"lsn":9}}
{"op":"c","before":null,"after":{"id":3,"placed_at":1715989600000,"amount":"1.00"},"source":{"lsn":10}}
{"op":"d","before":{"id":1},"after":null,"source":{"lsn":11}}
`}, "revenue", "sum_after.amount", "[2.25]"},
}

func TestKafkaTheManualsRecipesForJoins(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(cli.Root(), "docs", "joins.md"))
	jobs := regexp.MustCompile("(?s)```yaml\n(.*?out: (\\S+).*?)```").FindAllStringSubmatch(string(page), -1)
	if len(jobs) != len(recipes) {
		t.Fatalf("the page has %d jobs, want %d: %v", len(jobs), len(recipes), err)
	}
	for _, found := range jobs {
		text, name := found[1], found[2]
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, broker := recipes[name], kafkatest.Start(t)
			for input, lines := range r.topics {
				topic := broker.Topic(1)
				records := kafkatest.Records(topic, 0, strings.Split(lines, "\n")...)
				if last := records[len(records)-1]; len(last.Value) == 0 {
					last.Key, last.Value = []byte(`{"id":1}`), nil // A tombstone.
				}
				broker.Produce(records...)
				text = strings.ReplaceAll(text, "kafka://127.0.0.1:9092/"+input, broker.Address(topic))
			}
			file := cli.WriteFile(t, "job.yaml", text+"replay-every: 200ms\n")
			if err := os.WriteFile(filepath.Join(filepath.Dir(file), "shops.csv"), []byte("id,region\n1,north\n2,south\n"), 0o666); err != nil {
				t.Fatal(err)
			}
			j := (&job{t: t, dir: filepath.Join(filepath.Dir(file), name, r.report), args: []string{"run", file}}).start()
			j.awaitShown(r.columns, r.want)
			cli.Run(t, "status", file, "--strict", "--verify")
		})
	}
}

// awaitShown waits until some columns of the rows are as wanted, as in "[a 1] [b 2]".
func (j *job) awaitShown(columns, want string) {
	j.t.Helper()
	shown := ""
	defer func() {
		if j.t.Failed() {
			j.t.Log("the rows are ", shown)
		}
	}()
	j.await("the rows "+want, func(s standing) bool {
		if s.Windows == 0 {
			return false
		}
		var rows []string
		for _, row := range cli.Show(j.t, j.dir) {
			var cells []any
			for column := range strings.FieldsSeq(columns) {
				cells = append(cells, row[column])
				if key, isKey := row["key"].(map[string]any)[column]; isKey {
					cells[len(cells)-1] = key
				}
			}
			rows = append(rows, fmt.Sprint(cells))
		}
		shown = strings.Join(rows, " ")
		return shown == want
	})
}
