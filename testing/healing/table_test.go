package healing_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/connectors/postgres"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
	"github.com/tidemark-stream/tidemark/testing/internal/servers"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
	"github.com/tidemark-stream/tidemark/triggers"
)

// A shop is a topic and a database.
type shop struct {
	t        *testing.T
	database *servers.Postgres
	broker   *kafkatest.Broker
	topic    string
	sent     int
}

func newShop(t *testing.T) *shop {
	t.Helper()
	database, err := servers.StartPostgres(false)
	if errors.Is(err, servers.ErrUnavailable) {
		t.Skip("skipped: ", err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(database.Stop)
	broker := kafkatest.Start(t)
	return &shop{t: t, database: database, broker: broker, topic: broker.Topic(1)}
}

func (s *shop) send(clocks ...string) {
	for _, clock := range clocks {
		s.sent++
		s.broker.Send(s.topic, 0, fmt.Sprintf(`{"number":%d,"shop":"a","millis":%d}`, s.sent, windowtest.At(clock).UnixMilli()))
	}
}

func (s *shop) table() postgres.Table { return postgres.Table{URL: s.database.URL, Name: "sales"} }

func (s *shop) query(query string) ([]string, error) {
	conn, err := pgx.Connect(s.t.Context(), s.database.URL+"&timezone=UTC")
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(context.Background()) }()
	rows, _ := conn.Query(s.t.Context(), query) // CollectRows gives the error.
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

const rowsOfSales = `select concat_ws(' ', to_char(window_start, 'HH24:MI'), to_char(window_end, 'HH24:MI'), "of") from sales order by 1`

func (s *shop) await(query string, want ...string) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		got, err := s.query(query)
		if err == nil && strings.Join(got, "\n") == strings.Join(want, "\n") {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatalf("%v; the rows (-want +got):\n%s", err, cmp.Diff(want, got))
		}
	}
}

var minutes = transforms.Rules[sale]{Name: "minutes", Time: saleTime, Key: saleShop, Windows: eventtime.Tumbling(time.Minute), HealFor: 24 * time.Hour}

func (s *shop) run(ctx context.Context, options kafka.ReadOptions, rules transforms.Rules[sale], table postgres.Table) error {
	p, root := beam.NewPipelineWithRoot()
	options.Topics = []string{s.broker.Address(s.topic)}
	sales, readErr := kafka.ReadAs[sale](root, options, rules)
	out, err := transforms.Aggregate(root, sales.Elements, rules, &numbersFn{})
	if err := errors.Join(readErr, err, postgres.Upsert(root, table, out.Results)); err != nil {
		return err
	}
	_, err = runners.Run(ctx, p, runners.Options{})
	return err
}

// start gives what ends the stream, and tells how.
func (s *shop) start(rules transforms.Rules[sale]) (stop func() error) {
	ctx, cancel := context.WithCancel(s.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- s.run(ctx, kafka.ReadOptions{}, rules, s.table()) }()
	return func() error {
		cancel()
		return <-ended
	}
}

func (s *shop) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func refused(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("the error is %v, want one that says %q", err, says)
	}
}

func TestKafkaATableHealsThroughAnOutageAndANewRunOutranksTheOld(t *testing.T) {
	s, sessions := newShop(t), minutes
	sessions.Windows = eventtime.Sessions(2 * time.Minute)
	stop := s.start(sessions)
	s.send("10:00", "10:03", "11:00")
	s.await(rowsOfSales, "10:00 10:02 [1]", "10:03 10:05 [2]")
	s.database.Crash()
	s.send("10:01:30", "12:00")
	s.must(s.database.Start())
	s.await(rowsOfSales, "10:00 10:05 [1,2,4]", "11:00 11:02 [3]")
	s.send("11:00")
	s.await("select revision || timing from sales where window_start >= '2025-01-01 11:00'", "2replay")
	s.must(stop())

	// With more lateness the next run gives the first revision of each, and never hears of a row that an edit has left.
	_, err := s.query(`insert into sales values ('2025-01-01 10:30', '2025-01-01 10:32', 'gone', '[]', 9, '') returning 'x'`)
	s.must(err)
	sessions.AllowedLateness = 90 * time.Minute
	s.send("11:00", "15:00")
	stop = s.start(sessions)
	s.await(rowsOfSales, "10:00 10:05 [1,2,4]", "11:00 11:02 [3,6,7]", "12:00 12:02 [5]")
	s.must(stop())
}

func TestKafkaATableIsLeftAloneByARunThatCannotGiveItsRowsAgain(t *testing.T) {
	s, toEnd := newShop(t), kafka.ReadOptions{Until: "end"}
	s.send("10:00", "10:05", "10:00")
	s.must(s.run(t.Context(), toEnd, minutes, s.table()))
	rows := []string{"10:00 10:01 [1,3]", "10:05 10:06 [2]"}
	s.await(rowsOfSales, rows...)

	renamed, hours, discarding := minutes, minutes, minutes
	renamed.Name, hours.Windows, discarding.Trigger = "other", eventtime.Tumbling(time.Hour), triggers.Early(time.Second).Discarding()
	refused(t, s.run(t.Context(), toEnd, renamed, s.table()), `belongs to the pipeline "minutes" with the windows tumbling:1m, and not to the pipeline "other"`)
	refused(t, s.run(t.Context(), toEnd, hours, s.table()), "tumbling:1h")
	refused(t, s.run(t.Context(), toEnd, discarding, s.table()), "take Discarding out")
	refused(t, s.run(t.Context(), kafka.ReadOptions{Start: "latest"}, minutes, s.table()), "they are from offset 0")
	refused(t, s.run(t.Context(), toEnd, minutes, postgres.Table{URL: s.database.URL, Name: "a.b.c"}), `Table.Name "a.b.c" is not`)
	_, err := s.query("create table mine (a text)")
	s.must(err)
	refused(t, s.run(t.Context(), toEnd, minutes, postgres.Table{URL: s.database.URL, Name: "mine"}), "wasn't made by Tidemark")

	out := t.TempDir() + "/out"
	cli.Run(t, "window", cli.WriteFile(t, "in.jsonl", `{"t":"2025-01-01T10:00:00Z"}`), "--time", "t", "--window", "day", "--allowed-lateness", "0", "--out", out)
	if got := cli.Try(t, "sync", out, s.database.URL, "--table", "sales"); !strings.Contains(got.Stderr, `belongs to the pipeline "minutes"`) {
		t.Errorf("the command's sync said: %s", got.Stderr)
	}
	cli.Run(t, "sync", out, s.database.URL, "--table", "days")
	refused(t, s.run(t.Context(), toEnd, minutes, postgres.Table{URL: s.database.URL, Name: "days"}), "belongs to the folder")

	cut := kadm.Offsets{}
	cut.AddOffset(s.topic, 0, 1, -1)
	_, err = kadm.NewClient(s.broker.Client()).DeleteRecords(t.Context(), cut)
	s.must(err)
	refused(t, s.run(t.Context(), toEnd, minutes, s.table()), "its source no longer reaches back")
	s.await(rowsOfSales, rows...)
	table := s.table()
	table.DiscardHistory = true
	s.must(s.run(t.Context(), toEnd, minutes, table))
	s.await(rowsOfSales, "10:00 10:01 [3]", "10:05 10:06 [2]")
}

func TestKafkaARunThatHasBeenOutrankedStops(t *testing.T) {
	s, ended := newShop(t), make(chan error, 1)
	s.send("10:00", "10:05")
	go func() { ended <- s.run(t.Context(), kafka.ReadOptions{}, minutes, s.table()) }()
	s.await(rowsOfSales, "10:00 10:01 [1]")
	s.must(s.run(t.Context(), kafka.ReadOptions{Until: "end"}, minutes, s.table()))
	s.send("10:00")
	refused(t, <-ended, "has been taken over by a run of this pipeline that started later")
	s.await(rowsOfSales, "10:00 10:01 [1]", "10:05 10:06 [2]")
}

type (
	till struct {
		Shop   string
		Number int
	}
	sums   struct{ TotalCents int64 }
	detail struct {
		sums
		UserIDs  []string
		Share    float64 `json:"percent"`
		Revision *int
		Last     time.Time
		Hidden   bool `json:"-"`
	}
	tillPane = transforms.KeyedPane[till, detail]
)

func init() { beam.RegisterType(reflect.TypeFor[tillPane]()) }

func TestARepeatOrAnOlderRevisionChangesNothing(t *testing.T) {
	s := newShop(t)
	paneOf := func(shop string, revision int, retracted bool) tillPane {
		value := detail{UserIDs: []string{"a\x00"}, Share: 0.5 * float64(revision), Last: windowtest.At("10:00:01")}
		return tillPane{Key: till{shop, 7}, Window: windowtest.Window("10:00", "10:01"), Revision: revision, Retracted: retracted, Value: value}
	}
	const odd = "'); drop table sales; \t\\\x00\xff"
	test := windowtest.New[tillPane](t)
	for i, p := range []tillPane{
		paneOf("", 2, false), paneOf("", 1, false), paneOf("", 2, false),
		paneOf("gone", 1, false), paneOf("gone", 2, true), paneOf("gone", 1, false),
		paneOf("never", 2, true), paneOf("never", 1, false),
		paneOf(odd, 2, true), paneOf(odd, 3, false), paneOf(odd, 2, true),
	} {
		test.Add(p).Watermark(windowtest.At("11:00").Add(time.Duration(i) * time.Second))
	}
	root, panes := test.Stream()
	test.Must(postgres.Upsert(root, s.table(), panes))
	test.Run()
	s.await("select to_jsonb(sales) - 'window_start' - 'window_end' #>> '{}' from (select shop, number, total_cents, user_ids::text, percent, value_revision, last, revision from sales) sales order by revision",
		`{"last": "2025-01-01T10:00:01+00:00", "shop": null, "number": "7", "percent": 1, "revision": 2, "user_ids": "[\"a\\u0000\"]", "total_cents": 0, "value_revision": null}`,
		`{"last": "2025-01-01T10:00:01+00:00", "shop": "'); drop table sales; \t\\␀␛ff", "number": "7", "percent": 1.5, "revision": 3, "user_ids": "[\"a\\u0000\"]", "total_cents": 0, "value_revision": null}`)

	p, root := beam.NewPipelineWithRoot()
	s.must(postgres.Upsert(root, s.table(), beam.Create(root, paneOf("", 1, false))))
	_, err := runners.Run(t.Context(), p, runners.Options{})
	refused(t, err, "nothing shows that their input can be read again")
	refused(t, postgres.Upsert(root, s.table(), beam.Create(root, "text")), "where panes are wanted")
}

func TestAReplayGoesOnFromATablesRevisionsAndMeasuresAreItsColumns(t *testing.T) {
	s, store, rules := newShop(t), t.TempDir(), minutes
	rules.HealFor = time.Minute
	fn := transforms.Measures(transforms.Sum("sum", saleNumber), transforms.Distinct("shops", saleShop))
	f := newFeed(t, 1)
	for number, clock := range []string{"10:00", "10:01:30", "10:00", "10:30", "10:00"} {
		f.send(0, sale{Number: int64(number), Shop: "a", Millis: windowtest.At(clock).UnixMilli()})
	}
	root, sales := f.Stream()
	out, err := transforms.Aggregate(root, sales, rules, fn)
	f.Must(errors.Join(err, postgres.Upsert(root, s.table(), out.Results), transforms.Store[sale](root, store, out)))
	f.Run()
	const first = `select concat_ws(' ', key, count, sum, pg_typeof(sum), shops, pg_typeof(shops), revision) from sales order by window_start limit 1`
	s.await(first, "a 2 2 numeric 1 bigint 2")

	p, root := beam.NewPipelineWithRoot()
	healed, err := transforms.ReplayStored(root, store, rules, fn)
	s.must(errors.Join(err, postgres.Upsert(root, s.table(), healed.Results)))
	_, err = runners.Run(t.Context(), p, runners.Options{})
	s.must(err)
	s.await(first, "a 3 6 numeric 1 bigint 3")
	s.await("select count(*)::text from sales", "3")
}

func TestKafkaWriteJSONCanGiveTheCommandsFormat(t *testing.T) {
	broker := kafkatest.Start(t)
	s, ours, theirs := &shop{t: t, broker: broker, topic: broker.Topic(1)}, broker.Topic(1), broker.Topic(1)
	s.send("10:00", "10:00:30")
	cli.Run(t, "window", broker.Address(s.topic), "--until", "end", "--time", "millis", "--field", "key=shop", "--key", "key", "--window", "tumbling:1m", "--allowed-lateness", "0",
		"--agg", "count", "--agg", "total=sum:number", "--out", t.TempDir()+"/out", "--results-topic", theirs)
	p, root := beam.NewPipelineWithRoot()
	sales, readErr := kafka.ReadAs[sale](root, kafka.ReadOptions{Topics: []string{broker.Address(s.topic)}, Until: "end"}, minutes)
	out, err := transforms.Aggregate(root, sales.Elements, minutes, transforms.Measures(transforms.Sum("total", saleNumber)))
	options := kafka.WriteOptions{Topic: broker.Address(ours), CommandFormat: true}
	s.must(errors.Join(readErr, err, kafka.WriteJSON(root, options, out.Results)))
	refused(t, kafka.WriteJSON(root, options, out.Late), "the command's format is for results")
	_, err = runners.Run(t.Context(), p, runners.Options{})
	s.must(err)
	want, got := broker.On(theirs)[0], broker.On(ours)[0]
	if diff := cmp.Diff(fmt.Sprintf("%s %s %s", want.Key, want.Value, want.Headers), fmt.Sprintf("%s %s %s", got.Key, got.Value, got.Headers)); diff != "" {
		t.Errorf("the record (-command +library):\n%s", diff)
	}
}
