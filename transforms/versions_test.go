package transforms_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
	"github.com/tidemark-stream/tidemark/triggers"
)

func init() {
	transforms.Register[note](noteVersion, noteDeleted, noteName, pairID, pairVersion, pairDeleted)
	transforms.RegisterCombine(namesFn{})
}

func noteName(n note) string                    { return n.Name }
func noteVersion(n note) transforms.Version     { return transforms.VersionOf(n.Version) }
func noteDeleted(n note) bool                   { return n.Deleted }
func pairID(p notePair) string                  { return p.Left.ID }
func pairVersion(p notePair) transforms.Version { return noteVersion(p.Left) }
func pairDeleted(p notePair) bool               { return p.Left.Deleted }

func versionAt(id, version, clock string) note {
	return note{Name: id + version, Key: "k", ID: id, Version: version, Time: at(clock)}
}

// deletion is the second version of an id, and has no time.
func deletion(id string) note { return note{Name: id + "2", ID: id, Version: "2", Deleted: true} }

// namesFn lists a window's notes.
type namesFn struct{ matchesFn }

func (namesFn) AddInput(a string, n note) string { return a + " " + n.Name }

var versionRules = transforms.Rules[note]{
	Time: noteTime, Key: noteKey, ID: noteID, Version: noteVersion, Deleted: noteDeleted,
	Windows: eventtime.Tumbling(time.Minute), Trigger: triggers.Corrections(10 * time.Minute), Shards: 2,
}

func (j *joinTest) amend(rules transforms.Rules[note]) transforms.Aggregated {
	var notes beam.PCollection
	j.s, notes = j.Stream()
	out, err := transforms.Aggregate(j.s, notes, rules, namesFn{})
	j.Must(err)
	return out
}

// namesPane gives a revision of a minute, which with no names is retracted.
func namesPane(key, start string, revision int, names string) transforms.Pane[string] {
	pane := transforms.Pane[string]{Key: key, Timing: correction, Revision: revision, Retracted: names == "", Value: names}
	pane.Window = eventtime.Window{Start: at(start).UnixMilli(), End: at(start).Add(time.Minute).UnixMilli()}
	if revision == 1 {
		pane.Timing = onTime
	}
	return pane
}

func TestAVersionAmendsLiveWindowsAndIsLateForDeadOnes(t *testing.T) {
	onEachStreamRunner(t, func(t *testing.T, j *joinTest) {
		j.Add(versionAt("a", "1", "10:00:10"), versionAt("b", "1", "10:00:20"), versionAt("c", "1", "10:01:10")).Watermark(at("10:02"))
		j.Add(versionAt("a", "3", "10:00:10").keyed("other")).Watermark(at("10:03"))
		j.Add(versionAt("a", "2", "10:00:10"), deletion("c")).Watermark(at("10:20"))
		j.Add(versionAt("b", "2", "10:20:00"))
		out := j.amend(versionRules)
		moved := namesPane("other", "10:00", 1, "a3")
		moved.Timing = correction
		windowtest.Expect(j.Test, out.Results,
			namesPane("k", "10:00", 1, "a1 b1"), namesPane("k", "10:00", 2, "b1"), moved, namesPane("k", "10:01", 1, "c1"), namesPane("k", "10:01", 2, ""))
		windowtest.Expect(j.Test, out.Duplicates, versionAt("a", "2", "10:00:10"))
		windowtest.Expect(j.Test, out.Late, transforms.Late[note]{
			Element: versionAt("b", "2", "10:20:00"), Key: "k", Time: at("10:20").UnixMilli(), Watermark: at("10:20").UnixMilli(),
			LateByMillis: (9 * time.Minute).Milliseconds() + 1, Missed: []eventtime.Window{span("10:00", "10:01")},
		})
		checkCounters(t, j.Run(), map[string]int64{"read": 7, "on_time": 3, "corrected": 2, "duplicate": 1, "late": 1})
	})
}

func TestAWindowThatIsEmptiedBeforeItClosesGivesNoPane(t *testing.T) {
	j := newJoinTest(t, triggers.Direct)
	j.Add(versionAt("a", "1", "10:00:10"), versionAt("a", "2", "10:01:10"))
	windowtest.Expect(j.Test, j.amend(versionRules).Results, namesPane("k", "10:01", 1, "a2"))
	j.Run()
}

func TestAReplayLeavesALateVersionOutAndSaysSo(t *testing.T) {
	j, dir := newJoinTest(t, triggers.Direct), t.TempDir()
	j.Add(versionAt("a", "1", "10:00:10")).Watermark(at("11:00")).Add(versionAt("a", "2", "10:00:10"))
	out := j.amend(versionRules)
	j.Must(transforms.Store[note](j.s, dir, out))
	j.Run()

	test := windowtest.New[note](t)
	s, _ := test.Bounded()
	healed, err := transforms.ReplayStored(s, dir, versionRules, namesFn{})
	test.Must(err)
	windowtest.ExpectNone(test, healed.Results)
	windowtest.ExpectLate(test, healed.Unhealable, versionAt("a", "2", "10:00:10"))
	test.Run()
}

func TestADeletionOfAForgottenIDIsLate(t *testing.T) {
	j, rules := newJoinTest(t, triggers.Direct), versionRules
	rules.Horizon, rules.Shards = time.Hour, 1
	j.Add(versionAt("a", "1", "10:00:10")).Watermark(at("15:00")).Add(deletion("a"))
	out := j.amend(rules)
	windowtest.Expect(j.Test, out.Results, namesPane("k", "10:00", 1, "a1"))
	windowtest.ExpectLate(j.Test, out.Late, deletion("a"))
	j.Run()
}

// The join holds the first versions, and lets those that are older than its right side's watermark pass.
func TestVersionsThatAJoinHasReorderedCountAsInTheirPartition(t *testing.T) {
	j := newJoinTest(t, triggers.Direct)
	j.right.Watermark(at("10:00"))
	tie := versionAt("tie", "1", "09:59:10")
	tie.Name = "second"

	for position, n := range []note{
		versionAt("tie", "1", "10:00:10"), tie, versionAt("gone", "1", "10:00:10"), deletion("gone"),
		versionAt("a", "1", "10:00:10"), versionAt("a", "2", "10:00:20"), versionAt("a", "3", "08:00"),
	} {
		n = n.after("09:00")
		n.Stamp.Partition, n.Stamp.Position = "p", int64(position)
		j.Add(n)
	}
	rules := pairRules
	rules.ID, rules.Version, rules.Deleted = pairID, pairVersion, pairDeleted
	pairs := j.streams(transforms.AsOf(time.Minute)).Pairs
	out, err := transforms.Aggregate(j.s, pairs, rules, matchesFn{})
	j.Must(err)
	windowtest.Expect(j.Test, out.Results, firstPane("09:59", "10:00", "second"), firstPane("10:00", "10:01", "a2"))
	checkCounters(t, j.Run(), map[string]int64{"read": 7, "on_time": 4, "duplicate": 2, "late": 1, "join.unmatched": 6, "join.match_unknown": 1})
}

func TestBoundedSessionsHaveOnlyTheGreatestVersions(t *testing.T) {
	test, rules := windowtest.New[note](t), versionRules
	rules.Windows, rules.AllowedLateness, rules.Trigger = eventtime.Sessions(time.Minute), eventtime.Unlimited, triggers.Final()
	s, notes := test.Add(versionAt("a", "", "10:00"), deletion("b"), versionAt("b", "1", "10:00:50"), versionAt("c", "", "10:01:40")).Bounded()
	out, err := transforms.Aggregate(s, notes, rules, namesFn{})
	test.Must(err)
	windowtest.Expect(test, out.Results, namesPane("k", "10:00", 1, "a"), namesPane("k", "10:01:40", 1, "c"))
	test.Run()
}

func TestAnElementWithNoIDOrABadVersionIsRejected(t *testing.T) {
	j := newJoinTest(t, triggers.Direct)
	j.Add(versionAt("", "1", "10:00"), versionAt("a", "soon", "10:00"))
	out := j.amend(versionRules)
	windowtest.ExpectNone(j.Test, out.Results)
	rejected := windowtest.Collect[transforms.Rejected[note]](j.Test, out.Rejected)
	j.Run()
	var reasons []string
	for _, r := range rejected() {
		reasons = append(reasons, r.Element.Name+" "+r.Reason)
	}
	if diff := windowtest.Diff([]string{"1 no_id", "asoon bad_value"}, reasons); diff != "" {
		t.Errorf("the rejected notes (-want +got):\n%s", diff)
	}
}

func init() { transforms.Register[note](listedVersion) }

// risingVersions has each kind of value that VersionOf takes.
var risingVersions = []transforms.Version{
	transforms.VersionOf(nil, 1), transforms.VersionOf(time.Time{}, 2), transforms.VersionOf(-2), transforms.VersionOf(-1.5), transforms.VersionOf(new(uint8(2)), 1),
	transforms.VersionOf("2", 3), transforms.VersionOf("10"), transforms.VersionOf(time.Unix(-1, 0)), transforms.VersionOf(time.Unix(-1, 1)),
}

func listedVersion(n note) transforms.Version { return risingVersions[len(n.Version)] }

func TestVersionsAreComparedAsNumbers(t *testing.T) {
	j, rules := newJoinTest(t, triggers.Direct), versionRules
	rules.Version = listedVersion
	var want []string
	for n := 1; n < len(risingVersions); n++ {
		id := string(rune('a' + n))
		greater := versionAt(id, strings.Repeat("+", n), "10:00")
		j.Add(greater, versionAt(id, strings.Repeat("+", n-1), "10:00"))
		want = append(want, greater.Name)
	}
	windowtest.Expect(j.Test, j.amend(rules).Results, namesPane("k", "10:00", 1, strings.Join(slices.Sorted(slices.Values(want)), " ")))
	j.Run()
}

func TestVersionRefusals(t *testing.T) {
	j := newJoinTest(t, triggers.Direct)
	s, stream := j.Stream()
	aggregate := func(change func(*transforms.Rules[note])) error {
		rules := versionRules
		change(&rules)
		_, err := transforms.Aggregate(s, stream, rules, namesFn{})
		return err
	}
	_, splitErr := transforms.SplitLate(s, stream, versionRules)
	for want, err := range map[string]error{
		"needs Rules.ID":            aggregate(func(r *transforms.Rules[note]) { r.ID = nil }),
		"Rules.Deleted needs both":  aggregate(func(r *transforms.Rules[note]) { r.Version = nil }),
		"can't be Discarding":       aggregate(func(r *transforms.Rules[note]) { r.Trigger = r.Trigger.Discarding() }),
		"may fall into two":         aggregate(func(r *transforms.Rules[note]) { r.Windows = eventtime.Sessions(time.Minute) }),
		"only transforms.Aggregate": splitErr,
	} {
		checkRefusal(t, err, want)
	}
	j.Run()
}
