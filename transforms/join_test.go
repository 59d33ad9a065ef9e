package transforms_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
	"github.com/tidemark-stream/tidemark/triggers"
)

func init() {
	transforms.RegisterJoin[note, note](noteTime, noteKey, noteID, pairTime, describePair, isLeft, isRight, ungroupNotes, keyNote, padNote, heapAtPair)
	transforms.RegisterJoin[notePair, note](pairKey)
	transforms.RegisterJoin[sale, sale]()
	transforms.RegisterCombine(matchesFn{})
}

// A note is an element of either side.
type note struct {
	Name, Key, ID string
	Time          time.Time
	Version       string
	Deleted       bool
	Stamp         eventtime.Stamp
}

type notePair = transforms.Pair[note, note]

func noteTime(n note) time.Time     { return n.Time }
func noteKey(n note) string         { return n.Key }
func noteID(n note) string          { return n.ID }
func pairTime(p notePair) time.Time { return p.Left.Time }
func pairKey(p notePair) string     { return p.Left.Key }

func noteAt(name, clock string) note { return note{Name: name, Key: "k", Time: at(clock)} }

func (n note) keyed(key string) note {
	n.Key = key
	return n
}

// after stamps a note as the first of its partition after one of that time.
func (n note) after(latest string) note {
	n.Stamp = eventtime.Stamp{Partition: n.Name, Latest: at(latest).UnixMilli(), Received: at("23:00").UnixMilli()}
	return n
}

func describePair(p notePair) string {
	switch {
	case p.MatchUnknown:
		return p.Left.Name + "?"
	case p.Right == nil:
		return p.Left.Name
	}
	return p.Left.Name + "+" + p.Right.Name
}

// matchesFn lists a window's pairs.
type matchesFn struct{}

func (matchesFn) CreateAccumulator() string            { return "" }
func (matchesFn) AddInput(a string, p notePair) string { return a + " " + describePair(p) }
func (matchesFn) MergeAccumulators(a, b string) string { return a + b }
func (matchesFn) ExtractOutput(a string) string {
	return strings.Join(slices.Sorted(slices.Values(strings.Fields(a))), " ")
}

var (
	noteRules = transforms.Rules[note]{Time: noteTime, Key: noteKey, Shards: 2}
	pairRules = transforms.Rules[notePair]{Time: pairTime, Windows: eventtime.Tumbling(time.Minute), Shards: 2}
	forEver   = transforms.AsOf(eventtime.Unlimited)
)

// A joinTest scripts both sides.
type joinTest struct {
	*windowtest.Test[note]
	right                 *windowtest.Input[note]
	leftRules, rightRules transforms.Rules[note]
	s                     beam.Scope
}

func newJoinTest(t *testing.T, on triggers.Runner) *joinTest {
	t.Helper()
	test := newTestOf[note](t, on, flinkStreaming)
	test.Pace /= 5
	return &joinTest{Test: test, right: windowtest.Other[note](test), leftRules: noteRules, rightRules: noteRules}
}

func onEachStreamRunner(t *testing.T, check func(*testing.T, *joinTest)) {
	for _, on := range streamRunners {
		if on == triggers.Direct || !testing.Short() {
			t.Run(string(on), func(t *testing.T) { check(t, newJoinTest(t, on)) })
		}
	}
}

func (j *joinTest) streams(reach transforms.Reach) transforms.Joined {
	s, left := j.Stream()
	return j.join(s, left, j.right.Stream(), reach)
}

func (j *joinTest) join(s beam.Scope, left, right beam.PCollection, reach transforms.Reach) transforms.Joined {
	out, err := transforms.Join(s, left, right, reach, j.leftRules, j.rightRules)
	j.Must(err)
	j.s = s
	return out
}

func (j *joinTest) expectPairs(pairs beam.PCollection, want ...string) {
	windowtest.Expect(j.Test, beam.ParDo(j.s, describePair, pairs), want...)
}

func (j *joinTest) aggregate(pairs beam.PCollection) transforms.Aggregated {
	out, err := transforms.Aggregate(j.s, pairs, pairRules, matchesFn{})
	j.Must(err)
	return out
}

func firstPane(start, end, pairs string) transforms.Pane[string] {
	return transforms.Pane[string]{Window: span(start, end), Timing: onTime, Revision: 1, Value: pairs}
}

func noMatchIsNotGivenBeforeAMatch(_ *testing.T, j *joinTest) {
	j.Add(noteAt("a", "10:00:10"), noteAt("b", "10:00:20").keyed("unpaid")).Watermark(at("15:00"))
	j.right.Watermark(at("10:30:10")).Add(noteAt("p", "10:30:10")).Watermark(at("11:00"))
	out := j.streams(transforms.Within(30 * time.Minute))
	j.expectPairs(out.Pairs, "a+p", "b")
	windowtest.Expect(j.Test, j.aggregate(out.Pairs).Results, firstPane("10:00", "10:01", "a+p b"))
	windowtest.ExpectNone(j.Test, out.Late)
	j.Run()
}

func TestNoMatchIsNotGivenBeforeAMatch(t *testing.T) {
	onEachStreamRunner(t, noMatchIsNotGivenBeforeAMatch)
}

func TestNoMatchIsNotGivenBeforeAMatchOnFlink(t *testing.T) {
	noMatchIsNotGivenBeforeAMatch(t, newJoinTest(t, triggers.Flink))
}

func TestTheResultIsTheSameWhicheverSideIsReadFirst(t *testing.T) {
	for reach, want := range map[transforms.Reach]string{transforms.Within(time.Hour): "a+q", transforms.AsOf(time.Hour): "a+p", forEver: "a+p"} {
		for _, order := range [][2]int{{0, 1}, {1, 0}} {
			onEachStreamRunner(t, func(_ *testing.T, j *joinTest) {
				for _, side := range order {
					if side == 0 {
						j.Add(noteAt("a", "10:00:10")).Watermark(at("23:00"))
					} else {
						j.right.Add(noteAt("p", "09:30"), noteAt("q", "10:30")).Watermark(at("23:00"))
					}
				}
				windowtest.Expect(j.Test, j.aggregate(j.streams(reach).Pairs).Results, firstPane("10:00", "10:01", want))
				j.Run()
			})
		}
	}
}

func TestALateRightElementIsSetAsideAndMatchesNothing(t *testing.T) {
	onEachStreamRunner(t, func(t *testing.T, j *joinTest) {
		j.rightRules.AllowedLateness, j.rightRules.Trigger = time.Minute, triggers.Corrections(5*time.Minute)
		late, undated := noteAt("late", "10:03:59"), note{Name: "undated"}
		j.Add(noteAt("a", "10:03:59"), noteAt("b", "10:04")).Watermark(at("11:00"))
		j.right.Watermark(at("10:10")).Add(late, noteAt("correction", "10:04"), undated)
		out := j.streams(transforms.AsOf(time.Hour))
		j.expectPairs(out.Pairs, "a", "b+correction")
		windowtest.Expect(j.Test, out.Late, transforms.Late[note]{
			Element: late, Key: "k", Time: late.Time.UnixMilli(), Watermark: at("10:09").UnixMilli(), LateByMillis: 1000,
			Missed: []eventtime.Window{span("10:03:59", "11:03:59.001")},
		})
		windowtest.Expect(j.Test, out.Rejected, transforms.Rejected[note]{Element: undated, Reason: "no_time", Detail: "the event time is the zero time"})
		checkCounters(t, j.Run(), map[string]int64{
			"join.matched": 1, "join.unmatched": 1, "join.read": 3, "join.late": 1, "join.corrected": 1, "join.rejected": 1,
		})
	})
}

func TestARowThatEarlierPairsLackIsCountedAndMatchesLaterOnes(t *testing.T) {
	onEachStreamRunner(t, func(t *testing.T, j *joinTest) {
		j.right.Add(noteAt("old", "09:00")).Watermark(at("12:00"))
		j.Add(noteAt("a", "10:30"))
		j.Watermark(at("10:31"))
		j.right.Add(noteAt("new", "10:00")).Watermark(at("12:01"))
		j.Add(noteAt("b", "10:40"))
		out := j.streams(forEver)
		j.expectPairs(out.Pairs, "a+old", "b+new")
		late := windowtest.Collect[transforms.Late[note]](j.Test, out.Late)
		j.Run()
		if got := late(); len(got) != 1 || got[0].Missed[0] != span("10:00", "10:30:00.001") || !strings.Contains(got[0].Unhealable, "matches only later") {
			t.Errorf("the late elements are %+v, want the new row", got)
		}
	})
}

func TestALateElementIsMatchedRightlyOrIsMarked(t *testing.T) {
	onEachStreamRunner(t, func(t *testing.T, j *joinTest) {
		j.leftRules.Horizon = time.Hour
		j.right.Add(noteAt("first", "08:00"), noteAt("second", "09:00"), noteAt("third", "11:30")).Watermark(at("12:00"))
		j.Watermark(at("12:00"))
		j.right.Watermark(at("12:01"))
		j.Add(noteAt("kept", "11:00"), noteAt("gone", "08:30"), note{Name: "undated"})
		out := j.streams(forEver)
		j.expectPairs(out.Pairs, "kept+second", "gone?", "undated?")

		// The day is still open, and would take the pair whose match is unknown.
		rules := pairRules
		rules.Windows = eventtime.Days(time.UTC)
		days, err := transforms.Aggregate(j.s, out.Pairs, rules, matchesFn{})
		j.Must(err)
		results, late := windowtest.Collect[transforms.Pane[string]](j.Test, days.Results), windowtest.Collect[transforms.Late[notePair]](j.Test, days.Late)
		if counters := j.Run(); counters["rejected"] != 1 || counters["join.match_unknown"] != 2 {
			t.Errorf("the counters are %v", counters)
		}
		if got := results(); len(got) != 1 || got[0].Value != "kept+second" {
			t.Errorf("the results are %+v", got)
		}
		if got := late(); len(got) != 1 || !strings.Contains(got[0].Unhealable, "its match is unknown") {
			t.Errorf("the late pairs are %+v", got)
		}
	})
}

func TestMatchesAreKeptWhileTheLeftWindowsAreAlive(t *testing.T) {
	j := newJoinTest(t, triggers.Direct)
	j.leftRules.Horizon, j.leftRules.Windows = time.Minute, eventtime.Days(time.UTC)
	j.right.Add(noteAt("p", "01:00")).Watermark(at("23:00"))
	j.Watermark(at("23:00")).Add(noteAt("a", "00:59"))
	j.expectPairs(j.streams(transforms.Within(time.Minute)).Pairs, "a+p")
	j.Run()
}

// The last element shows that the first had come out, since it would otherwise be its match.
func TestAnUnmatchedElementComesOutThoughItsOwnInputHasStopped(t *testing.T) {
	onEachStreamRunner(t, func(t *testing.T, j *joinTest) {
		j.Add(noteAt("a", "10:00"))
		j.right.Watermark(at("10:30:01")).Watermark(at("10:30:02")).Add(noteAt("p", "10:01").after("09:00"))
		out := j.streams(transforms.Within(30 * time.Minute))
		j.expectPairs(out.Pairs, "a")
		windowtest.ExpectLateOf(j.Test, out.Late, noteAt("p", "10:01").after("09:00"))
		j.Run()
	})
}

func padNote(n note) note {
	n.Name = strings.Repeat("x", 100<<10)
	return n
}

// A heapSize is the live heap when a pair came out.
type heapSize struct {
	Pair string
	MiB  int64
}

func heapAtPair(p notePair) heapSize {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return heapSize{p.Left.Name, int64(stats.HeapAlloc >> 20)}
}

func TestKeysThatHaveGoneQuietKeepNoState(t *testing.T) {
	j := newJoinTest(t, triggers.Direct)
	j.leftRules.Horizon = time.Hour
	for n := range 300 {
		j.right.Add(noteAt("p", "10:00").keyed(fmt.Sprint(n)))
	}
	j.right.Watermark(at("15:00"))
	j.Add(noteAt("while they are kept", "10:00")).Watermark(at("12:00"))
	j.right.Watermark(at("15:01"))
	j.Add(noteAt("afterwards", "12:00"))
	s, left := j.Stream()
	out := j.join(s, left, beam.ParDo(s, padNote, j.right.Stream()), transforms.Within(time.Minute))
	heaps := windowtest.Collect[heapSize](j.Test, beam.ParDo(s, heapAtPair, out.Pairs))
	j.Run()
	got := map[string]int64{}
	for _, heap := range heaps() {
		got[heap.Pair] = heap.MiB
	}
	if len(got) != 2 || got["while they are kept"]-got["afterwards"] < 25 {
		t.Errorf("the heap had %v MiB, want it to lose the 29 MiB of the right side", got)
	}
}

// The second element is late only if its window has closed.
func TestABoundedSideHoldsNoWindowOpen(t *testing.T) {
	onEachStreamRunner(t, func(_ *testing.T, j *joinTest) {
		j.right.Add(noteAt("p", "10:20"))
		j.Add(noteAt("a", "10:00:10")).Watermark(at("10:01:01")).Add(noteAt("b", "10:00:20"))
		s, left := j.Stream()
		minutes := j.aggregate(j.join(s, left, j.right.Bounded(), transforms.Within(time.Hour)).Pairs)
		windowtest.Expect(j.Test, minutes.Results, firstPane("10:00", "10:01", "a+p"))
		windowtest.ExpectLateOf(j.Test, minutes.Late, notePair{Left: noteAt("b", "10:00:20"), Right: new(noteAt("p", "10:20"))})
		j.Run()
	})
}

func TestALateCopyDoesNotOvertakeItsOriginal(t *testing.T) {
	j := newJoinTest(t, triggers.Direct)
	j.leftRules.Horizon = time.Hour
	original, again := versionAt("a", "", "10:00:10").after("10:00"), versionAt("a", "", "10:00:10").after("12:00")
	j.Add(original).Add(again)
	rules := pairRules
	rules.ID = pairID
	pairs := j.streams(transforms.Within(time.Minute)).Pairs
	minutes, err := transforms.Aggregate(j.s, pairs, rules, matchesFn{})
	j.Must(err)
	windowtest.Expect(j.Test, minutes.Results, firstPane("10:00", "10:01", "a"))
	windowtest.Expect(j.Test, minutes.Duplicates, notePair{Left: again, MatchUnknown: true})
	j.Run()
}

func TestATableMayComeFromFiles(t *testing.T) {
	file := filepath.Join(t.TempDir(), "table.csv")
	check(os.WriteFile(file, []byte("name,key\nrow,k\n"), 0o600))
	onEachStreamRunner(t, func(t *testing.T, j *joinTest) {
		var orders beam.PCollection
		j.s, orders = j.Add(noteAt("a", "10:00")).Watermark(at("11:00")).Add(noteAt("b", "11:00")).Stream()
		table, err := transforms.Read[note](j.s, transforms.Files{Inputs: []string{file}})
		j.Must(err)
		pairs, err := transforms.Lookup(j.s, orders, table.Elements, noteKey, noteKey)
		j.Must(err)
		j.expectPairs(pairs, "a+row", "b+row")
		checkCounters(t, j.Run(), map[string]int64{"lookup.matched": 2})
	})
}

func TestALatePairIsJudgedByItsOwnStampAndAReplayHealsIt(t *testing.T) {
	j, dir := newJoinTest(t, triggers.Direct), t.TempDir()
	j.Add(noteAt("a", "10:00:10").after("10:00"), noteAt("b", "10:00:20").after("10:05"))
	j.leftRules.Horizon = time.Hour
	j.Add(noteAt("c", "10:00:30").after("12:00"))
	j.right.Add(noteAt("p", "10:01").after("22:00").keyed("other"), noteAt("q", "10:01").after("10:00"))
	minutes := j.aggregate(j.streams(transforms.Within(time.Hour)).Pairs)
	windowtest.Expect(j.Test, minutes.Results, firstPane("10:00", "10:01", "a+q"))
	j.Must(transforms.Store[notePair](j.s, dir, minutes))
	j.Run()

	test := windowtest.New[note](t)
	s, _ := test.Bounded()
	healed, err := transforms.ReplayStored(s, dir, pairRules, matchesFn{})
	test.Must(err)
	windowtest.Expect(test, healed.Results, transforms.Pane[string]{Window: span("10:00", "10:01"), Timing: eventtime.TimingReplay, Revision: 2, Value: "a+q b+q"})
	windowtest.ExpectLateOf(test, healed.Unhealable, notePair{Left: noteAt("c", "10:00:30").after("12:00"), MatchUnknown: true})
	test.Run()
}

func TestTiesKeysAndNanoseconds(t *testing.T) {
	for reach, want := range map[transforms.Reach][]string{
		transforms.Within(time.Second): {"tie+first", "close+after", "edge", "NA+NA"},
		transforms.AsOf(time.Second):   {"tie+last", "close+before", "edge+reached", "NA+NA"},
	} {
		j := newJoinTest(t, triggers.Direct)
		j.Add(noteAt("tie", "10:00"), noteAt("close", "11:00:00.0000005"), noteAt("edge", "12:00:00.0000005"))
		j.right.Add(noteAt("last", "10:00").keyed("other"), noteAt("first", "10:00"), noteAt("middle", "10:00"), noteAt("last", "10:00"))
		j.right.Add(noteAt("before", "11:00:00.0000004"), noteAt("after", "11:00:00.0000006"))
		j.right.Add(noteAt("reached", "11:59:59.0000005"), noteAt("beyond", "12:00:01.0000006"))
		for _, key := range []string{"", "NULL", `\N`, "undefined", "00000000-0000-0000-0000-000000000000", "NA"} {
			j.Add(noteAt(key, "13:00").keyed(key))
			j.right.Add(noteAt(key, "13:00").keyed(key))
			if key != "NA" {
				want = append(want, key)
			}
		}
		j.expectPairs(j.streams(reach).Pairs, want...)
		j.Run()
	}
}

func TestAJoinByTimeMayHaveNoKey(t *testing.T) {
	j := newJoinTest(t, triggers.Direct)
	j.leftRules.Key, j.rightRules.Key = nil, nil
	j.Add(noteAt("a", "10:00"))
	j.right.Add(noteAt("p", "09:00").keyed("other"))
	j.expectPairs(j.streams(forEver).Pairs, "a+p")
	j.Run()
}

func isLeft(n note, emit func(note))  { emit(n) }
func isRight(n note, emit func(note)) { emit(n) }

func TestAnElementNeverMatchesItselfOrItsCopy(t *testing.T) {
	withID := func(n note, id string) note {
		n.ID = id
		return n
	}
	for name, c := range map[string]struct {
		notes []note
		want  []string
	}{
		"stamped": {[]note{noteAt("a", "10:00").after("09:00"), noteAt("b", "10:01").after("10:00")}, []string{"a+b", "b"}},
		"twins":   {[]note{noteAt("a", "10:00"), noteAt("a", "10:00"), noteAt("b", "10:01")}, []string{"a+a", "a+a", "b"}},
		"ids":     {[]note{withID(noteAt("a", "10:00"), "1"), withID(noteAt("copy", "10:00"), "1"), noteAt("b", "10:01")}, []string{"a+b", "copy+b", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJoinTest(t, triggers.Direct)
			j.leftRules.ID = noteID
			s, notes := j.Add(c.notes...).Stream()
			j.expectPairs(j.join(s, beam.ParDo(s, isLeft, notes), beam.ParDo(s, isRight, notes), transforms.Within(time.Hour)).Pairs, c.want...)
			j.Run()
		})
	}
}

func keyNote(n note) (string, note) { return n.Key, n }

func ungroupNotes(_ string, next func(*note) bool, emit func(note)) {
	for n := (note{}); next(&n); {
		emit(n)
	}
}

// regroup gives a table the timestamps of a grouping, which are at the end of time.
func regroup(s beam.Scope, table beam.PCollection) beam.PCollection {
	return beam.ParDo(s, ungroupNotes, beam.GroupByKey(s, beam.ParDo(s, keyNote, table)))
}

func lookupWaitsForItsTable(_ *testing.T, j *joinTest) {
	j.right.Add(noteAt("row", "20:00"), noteAt("row", "20:00").after("10:00"), note{Name: "keyless"}, note{Name: "keyless too"})
	j.AddAt(at("10:00:10"), noteAt("a", "10:00:10"), noteAt("b", "10:00:10").keyed("other"), noteAt("c", "10:00:10").keyed("")).Watermark(at("11:00"))
	s, left := j.Stream()
	pairs, err := transforms.Lookup(s, left, regroup(s, j.right.Bounded()), noteKey, noteKey)
	j.Must(err)
	byTimestamp := pairRules
	byTimestamp.Time = nil
	minutes, err := transforms.Aggregate(s, pairs, byTimestamp, matchesFn{})
	j.Must(err)
	windowtest.Expect(j.Test, minutes.Results, firstPane("10:00", "10:01", "a+row b c"))
	j.Run()
}

func TestALookupWaitsForItsTable(t *testing.T) { onEachStreamRunner(t, lookupWaitsForItsTable) }

func TestALookupWaitsForItsTableOnFlink(t *testing.T) {
	lookupWaitsForItsTable(t, newJoinTest(t, triggers.Flink))
}

func TestTwoRowsThatDifferFailALookup(t *testing.T) {
	p, s := beam.NewPipelineWithRoot()
	if _, err := transforms.Lookup(s, beam.Create(s, noteAt("a", "10:00").keyed("other")), beam.Create(s, noteAt("p", "10:00"), noteAt("q", "10:00")), noteKey, noteKey); err != nil {
		t.Fatal(err)
	}
	_, err := runners.Run(t.Context(), p, runners.Options{})
	checkRefusal(t, err, `two rows with the key "k", and they differ`)
}

func TestAPairOfAPairKeepsTheStampAndTheMark(t *testing.T) {
	j := newJoinTest(t, triggers.Direct)
	j.leftRules.Horizon = time.Hour
	table := windowtest.Other[note](j.Test).Add(noteAt("row", "00:00").after("23:00"))
	j.Add(noteAt("timely", "10:00").after("10:00"), noteAt("late", "10:00").after("10:30"), noteAt("unknown", "10:00").after("12:00"))
	paid := j.streams(transforms.Within(time.Hour))
	rich, err := transforms.Lookup(j.s, paid.Pairs, table.Bounded(), pairKey, noteKey)
	j.Must(err)
	type twice = transforms.Pair[notePair, note]
	split, err := transforms.SplitLate(j.s, rich, transforms.Rules[twice]{Windows: eventtime.Tumbling(time.Minute)})
	j.Must(err)
	late := windowtest.Collect[transforms.Late[twice]](j.Test, split.Late)
	j.Run()
	got := map[string]bool{}
	for _, l := range late() {
		got[describePair(l.Element.Left)+" "+l.Element.Right.Name] = l.Unhealable != ""
	}
	if diff := cmp.Diff(map[string]bool{"late row": false, "unknown? row": true}, got); diff != "" {
		t.Errorf("the late pairs, and whether each is unhealable (-want +got):\n%s", diff)
	}
}

func TestBoundedSidesAreOrderedByTheirPositions(t *testing.T) {
	test := newTest(t, triggers.Direct).Add(saleAt(1, "10:00"), saleAt(2, "10:10"))
	right := windowtest.Other[sale](test).Add(saleAt(14, "10:00:10"), saleAt(13, "10:10"), saleAt(12, "10:10"), saleAt(11, "10:00:20"))
	s, left := test.Bounded()
	out, err := transforms.Join(s, left, right.Bounded(), transforms.Within(time.Minute), minutes(triggers.Direct), minutes(triggers.Direct))
	test.Must(err)
	windowtest.Expect(test, out.Pairs,
		transforms.Pair[sale, sale]{Left: saleAt(1, "10:00"), Right: new(saleAt(11, "10:00:20"))},
		transforms.Pair[sale, sale]{Left: saleAt(2, "10:10"), Right: new(saleAt(12, "10:10"))})
	windowtest.ExpectLate(test, out.Late, saleAt(14, "10:00:10"))
	test.Run()
}

func TestJoinRefusals(t *testing.T) {
	j := newJoinTest(t, triggers.Direct)
	s, stream := j.Stream()
	table, within := j.right.Bounded(), transforms.Within(time.Hour)
	join := func(reach transforms.Reach, change func(right *transforms.Rules[note])) error {
		right := noteRules
		if change != nil {
			change(&right)
		}
		_, err := transforms.Join(s, table, stream, reach, noteRules, right)
		return err
	}
	second := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"the Reach is empty":                                join(transforms.Reach{}, nil),
		"would wait for ever":                               join(transforms.Within(eventtime.Unlimited), nil),
		"that is not negative":                              join(transforms.AsOf(-time.Hour), nil),
		"only one side's rules":                             join(within, func(r *transforms.Rules[note]) { r.Key = nil }),
		"can't be taken back":                               join(within, func(r *transforms.Rules[note]) { r.Deleted = func(note) bool { return false } }),
		"on the right: on a stream":                         join(within, func(r *transforms.Rules[note]) { r.AllowedLateness = eventtime.Unlimited }),
		"the table is a stream":                             second(transforms.Lookup(s, table, stream, noteKey, noteKey)),
		"functions is nil":                                  second(transforms.Lookup[note, note](s, stream, table, noteKey, nil)),
		"the table's key is a clos":                         second(transforms.Lookup(s, stream, table, noteKey, func(note) string { return "" })),
		fmt.Sprintf("RegisterJoin[%T, %T]", note{}, sale{}): second(transforms.Lookup(s, stream, beam.Create(s, sale{}), noteKey, saleShop)),
	} {
		checkRefusal(t, err, want)
	}
	j.Run()
}
