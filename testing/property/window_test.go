package property_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

const hour = 3600_000

// randomShape gives windows, and the unit of time and the start at which they are worth trying.
func randomShape(t *testing.T, random *rand.Rand) (s shape, unit, origin int64) {
	origin = oneOf[int64](random, -150, 0, 1_700_000_000_000)
	switch random.IntN(7) {
	case 0, 1:
		s = shape{size: 1 + random.Int64N(60), offset: oneOf[int64](random, 0, 7, -3)}
		s.flag, s.slide = fmt.Sprintf("tumbling:%dms", s.size), s.size
	case 2, 3:
		s = shape{size: 1 + random.Int64N(50), slide: 2 + random.Int64N(25), offset: oneOf[int64](random, 0, 5)}
		s.flag = fmt.Sprintf("sliding:%dms/%dms", s.size, s.slide)
	case 4, 5:
		s = shape{gap: 1 + random.Int64N(20)}
		s.flag = fmt.Sprintf("session:%dms", s.gap)
	default:
		zone := oneOf(random, "Europe/Copenhagen", "Australia/Lord_Howe", "UTC")
		s = shape{calendar: oneOf(random, "day", "week", "month"), zone: must(time.LoadLocation(zone))(t)}
		s.flag = s.calendar + ":" + zone
		return s, hour, time.Date(2024, 3, 27, 0, 0, 0, 0, time.UTC).UnixMilli()
	}
	return s, 1, origin
}

func randomEvents(random *rand.Rand, unit, origin int64) []event {
	events, clock, keys := make([]event, 1+random.IntN(oneOf(random, 20, 120, 400))), origin, 1+random.IntN(4)
	for i := range events {
		clock += unit * oneOf[int64](random, 0, 0, 1, 2, 5)
		e := event{
			serial: i, arrival: clock, time: clock - unit*oneOf(random, 0, 0, random.Int64N(8), random.Int64N(30), random.Int64N(150), -random.Int64N(12)),
			key: oneOf(random, []string{"a", "", "b", "c"}[:keys]...), user: oneOf(random, "", fmt.Sprint("u", random.IntN(9))),
			id: oneOf(random, "", fmt.Sprint(random.IntN(len(events))), fmt.Sprint("e", i)),
			// The first is sound and whole, so that every field exists.
			broken: i > 0 && random.IntN(30) == 0, unwanted: i > 0 && random.IntN(20) == 0,
		}
		if i == 0 || random.IntN(5) > 0 {
			e.cents = new(random.Int64N(20000) - 3000)
		}
		if i == 0 {
			e.time, e.key, e.user, e.id = clock, "a", "u0", "0"
		}
		events[i] = e
	}
	return events
}

var columns = []string{"serial", "t", "at", "key", "id", "user", "amount", "kind", "created", "sent"}

func (e event) record() map[string]any {
	if e.broken {
		return nil
	}
	record := map[string]any{"serial": e.serial, "t": e.time, "at": stamp(e.arrival), "kind": map[bool]string{true: "bot", false: "person"}[e.unwanted]}
	for name, text := range map[string]string{"key": e.key, "id": e.id, "user": e.user} {
		if text != "" {
			record[name] = text
		}
	}
	if e.cents != nil {
		record["amount"] = money(*e.cents)
	}
	if e.sent != 0 {
		record["created"], record["sent"] = e.created, e.sent
	}
	return record
}

func writeEvents(t *testing.T, path string, events []event) {
	records := make([]map[string]any, len(events))
	for i, e := range events {
		records[i] = e.record()
	}
	writeRecords(t, path, columns, records)
}

func millis(n int64) pipelines.Duration {
	return pipelines.Duration(time.Duration(n) * time.Millisecond)
}

func (p policy) settings() pipelines.Settings {
	s := pipelines.DefaultSettings()
	s.Time, s.TimeUnit, s.Where, s.Aggregates, s.WatermarkPer = "t", "ms", []string{"kind!=bot"}, allAggregates, p.watermarkPer
	s.Window, s.Offset, s.AllowedLateness, s.Corrections = p.flag, millis(p.offset), millis(p.lateness), millis(p.corrections)
	s.Now, s.MaxFuture = settings.At(p.now), millis(p.maxFuture)
	if p.unlimited {
		s.AllowedLateness = pipelines.Duration(eventtime.Unlimited)
	}
	if p.eventRule {
		s.LateRule = "event"
	}
	if p.useArrival {
		s.Arrival = "at"
	}
	if p.useID {
		s.ID = "id"
	}
	if p.keyed {
		s.Keys = []string{"key"}
	}
	return s
}

func TestWindowAndReplayEqualTheOracle(t *testing.T) {
	forSeeds(t, 150, func(t *testing.T, random *rand.Rand) {
		shape, unit, origin := randomShape(t, random)
		events := randomEvents(random, unit, origin)
		p := policy{
			shape: shape, lateness: unit * oneOf[int64](random, 0, 3, 20), corrections: unit * oneOf[int64](random, 0, 0, 10, 60),
			eventRule: random.IntN(5) == 0, useArrival: random.IntN(2) == 0, useID: random.IntN(2) == 0, keyed: random.IntN(5) > 0,
			now: events[len(events)-1].arrival, maxFuture: 8 * unit, watermarkPer: oneOf(random, "", "", "", "key", "file"),
		}
		if p.gap > 0 && (p.watermarkPer == "file" || !p.keyed) {
			p.watermarkPer = ""
		}
		if p.useArrival && random.IntN(3) > 0 {
			random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
		}
		input, out := t.TempDir(), filepath.Join(t.TempDir(), "out")
		for file, from := 0, 0; from < len(events); file++ {
			to := min(len(events), from+1+random.IntN(2*len(events)))
			for i := from; i < to; i++ {
				events[i].file = file
			}
			writeEvents(t, filepath.Join(input, fmt.Sprintf("%03d.%s", file, oneOf(random, "jsonl", "csv", "jsonl.gz", "csv.gz", "jsonl.zst"))), events[from:to])
			from = to
		}
		t.Logf("%d events, %+v", len(events), p)

		must(pipelines.Window(t.Context(), pipelines.WindowJob{Inputs: []string{input}, Out: out, Settings: p.settings(), Execution: execution(random)}))(t)
		want := p.judge(events)
		sameCounts(t, want.counts, cli.Summary(t, out), "on_time", "corrected", "late", "duplicate", "rejected", "filtered", "unwindowed")
		sameRows(t, "the results", p.rows(want), shown(t, out))
		checkAsides(t, p, out, events, want)
		checkPanes(t, out, p.watermarkPer != "")

		must(0, os.RemoveAll(input))(t)
		p.unlimited = true
		for _, wantEvents := range []int64{want.counts["late"], 0} {
			report := must(pipelines.Replay(t.Context(), pipelines.ReplayJob{Dir: out, Execution: execution(random)}))(t)
			if report.Events != wantEvents {
				t.Fatalf("replayed %d events, want %d", report.Events, wantEvents)
			}
			sameRows(t, "the results after replay", p.rows(p.judge(events)), shown(t, out))
			checkPanes(t, out, false)
		}
	})
}

// checkAsides checks that each late and rejected record is there once, and that late_by_ms is just enough.
func checkAsides(t *testing.T, p policy, out string, events []event, want answer) {
	t.Helper()
	if got := len(stored(t, out, "rejected")); int64(got) != want.counts["rejected"] {
		t.Errorf("rejected/ has %d records, want %d", got, want.counts["rejected"])
	}
	lines, got := stored(t, out, "late"), map[int]int64{}
	for i, line := range lines {
		var serial int
		must(fmt.Sscan(fmt.Sprint(line["event"].(cli.Object)["serial"]), &serial))(t)
		got[serial] = must(time.Parse(time.RFC3339, line["watermark"].(string)))(t).UnixMilli()
		if by := cli.Int(t, line, "late_by_ms"); p.gap == 0 && i < 3 {
			enough, tooLittle := p, p
			enough.lateness, tooLittle.lateness = p.lateness+by, p.lateness+by-1
			_, lateWithEnough := enough.judge(events).late[serial]
			if _, lateWithLess := tooLittle.judge(events).late[serial]; lateWithEnough || !lateWithLess {
				t.Errorf("event %d is not late by exactly %d ms", serial, by)
			}
		}
	}
	if diff := cmp.Diff(want.late, got); diff != "" || len(lines) != len(got) {
		t.Fatalf("%d late lines; their watermarks by serial (-want +got):\n%s", len(lines), diff)
	}
}

// checkPanes applies the panes to a table, as someone would who knows nothing else.
func checkPanes(t *testing.T, out string, onePaneEach bool) {
	t.Helper()
	identity := func(row cli.Object) string {
		if id, named := row["session_id"]; named {
			return fmt.Sprint(id)
		}
		return fmt.Sprint(row["window_start"], row["window_end"], row["key"])
	}
	table, revisions := map[string]cli.Object{}, map[string]int64{}
	for _, pane := range stored(t, out, "results") {
		id, revision, retracted := identity(pane), cli.Int(t, pane, "revision"), pane["retracted"].(bool)
		if revision <= revisions[id] || retracted && table[id] == nil && pane["commit"] == nil || onePaneEach && revision != 1 {
			t.Fatalf("the pane %v follows revision %d", pane, revisions[id])
		}
		for _, name := range []string{"revision", "retracted", "timing", "commit", "committed_at", "first_pane", "later_panes"} {
			delete(pane, name) // A compacted line has the last four.
		}
		if revisions[id], table[id] = revision, pane; retracted {
			delete(table, id)
		}
	}
	want := map[string]cli.Object{}
	for _, row := range shown(t, out) {
		delete(row, "missed")
		want[identity(row)] = row
	}
	if diff := cmp.Diff(want, table); diff != "" {
		t.Fatalf("the applied panes (-show +panes):\n%s", diff)
	}
	if windows := cli.Int(t, cli.Summary(t, out), "windows"); windows != int64(len(table)) {
		t.Fatalf("the summary has %d windows, and show %d", windows, len(table))
	}
}
