package kafka_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/transforms"
)

func init() { transforms.RegisterJoin[tap, page](pageID, pageOf) }

// A page is a row of a table, and so has no stamp.
type page struct {
	ID    string `json:"id"`
	Title string `json:"title"`
}

func pageID(p page) string { return p.ID }

func pageOf(r kafka.Record) (page, error) { return page{string(r.Key), string(r.Value)}, nil }

func titled(id, title string) string { return fmt.Sprintf(`{"id":%q,"title":%q}`, id, title) }

// put sends a record whose timestamp is so many seconds after ten. With no value it is a tombstone.
func (c *counting) put(topic string, partition int32, second int, key, value string) {
	record := &kgo.Record{Topic: topic, Partition: partition, Timestamp: ten.Add(time.Duration(second) * time.Second)}
	if key != "" {
		record.Key = []byte(key)
	}
	if value != "" {
		record.Value = []byte(value)
	}
	c.Produce(record)
}

func (c *counting) written() (values []string) {
	for _, record := range c.On(c.panes) {
		values = append(values, string(record.Value))
	}
	return slices.Sorted(slices.Values(values))
}

// copyTable writes the table of the taps' topic.
func (c *counting) copyTable(options kafka.ReadOptions) error {
	c.t.Helper()
	table, err := kafka.ReadTable(c.s, options, pageID)
	c.Check(err)
	c.Check(kafka.WriteJSON(c.s, kafka.WriteOptions{Topic: c.Address(c.panes)}, table))
	_, err = c.try(runners.Options{}, nil)
	return err
}

func (c *counting) wantWritten(want ...string) {
	c.t.Helper()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), c.written()); diff != "" {
		c.t.Errorf("what was written (-want +got):\n%s", diff)
	}
}

func TestKafkaATableHasTheLastRecordOfEachKey(t *testing.T) {
	c := newCounting(t, 2)
	for _, r := range []struct {
		partition  int32
		second     int
		key, value string
	}{
		{0, 9, "a", titled("a", "old")}, {0, 1, "a", titled("a", "by offset")},
		{0, 2, "b", titled("b", "by timestamp")}, {1, 1, "b", titled("b", "old")},
		{0, 1, `{"id":"c"}`, titled("c", "removed by its Kafka key")}, {0, 2, `{"id":"c"}`, ""},
		{0, 1, "", titled("d", "removed by its own key")}, {1, 2, "d", ""},
		{1, 1, "e", titled("e", "old")}, {1, 2, "e", ""}, {1, 3, "e", titled("e", "back")},
		{0, 1, "f", "not JSON"}, {1, 2, "f", titled("f", "mended")},
		{0, 1, "g", "not JSON"}, {0, 2, "g", ""},
		{0, 1, "", titled("h", "no Kafka key")}, {0, 2, "", ""},
	} {
		c.put(c.taps, r.partition, r.second, r.key, r.value)
	}
	c.Check(c.copyTable(c.options("")))
	c.wantWritten(titled("a", "by offset"), titled("b", "by timestamp"), titled("e", "back"), titled("f", "mended"), titled("h", "no Kafka key"))
}

func TestKafkaATableMayHaveItsOwnDecoder(t *testing.T) {
	c := newCounting(t, 1)
	c.put(c.taps, 0, 1, "a", "plain")
	c.put(c.taps, 0, 1, "b", "removed")
	c.put(c.taps, 0, 2, "b", "")
	options := c.options("")
	options.Decode = pageOf
	c.Check(c.copyTable(options))
	c.wantWritten(titled("a", "plain"))
}

func TestKafkaATableWhoseLastRecordIsUnreadableFails(t *testing.T) {
	for _, key := range []string{"a", ""} {
		c := newCounting(t, 1)
		c.put(c.taps, 0, 1, key, titled("a", "stale"))
		c.put(c.taps, 0, 2, key, "not JSON")
		c.put(c.taps, 0, 3, "", titled("b", "another"))
		if err := c.copyTable(c.options("")); err == nil || !strings.Contains(err.Error(), c.taps+"/0 at offset 1") {
			t.Errorf("with the key %q, got %v, want the record's place", key, err)
		}
		c.wantWritten()
	}
}

func TestKafkaTableRefusals(t *testing.T) {
	c := newCounting(t, 1)
	idle := c.options("")
	idle.IdleAfter = time.Second
	second := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"a table has no watermark": second(kafka.ReadTable(c.s, idle, pageID)),
		"a row's key is nil":       second(kafka.ReadTable[page](c.s, c.options(""), nil)),
		"is a closure":             second(kafka.ReadTable(c.s, c.options(""), func(page) string { return "" })),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
