package transforms_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
	"github.com/tidemark-stream/tidemark/triggers"
)

// asVersions makes the notes versions of a few ids in each partition. Some are deletions, and some are copies.
func (p *topic) asVersions(random *rand.Rand) {
	for i := range p.notes {
		n := &p.notes[i]
		n.ID = fmt.Sprint(n.Stamp.Partition, "/", i/10+random.IntN(3))
		n.Version, n.Deleted = fmt.Sprint(min(9, i%30/6+random.IntN(3))), random.IntN(6) == 0
		if earlier := p.notes[max(0, i-1-random.IntN(5))]; random.IntN(4) == 0 && earlier.Stamp.Partition == n.Stamp.Partition {
			earlier.Stamp = n.Stamp
			*n = earlier
		}
	}
}

// A nameTable has the names in each key's windows.
type nameTable map[cell]string

func (t nameTable) add(key string, window eventtime.Window, name string) {
	at := cell{key, window}
	t[at] = strings.Join(slices.Sorted(slices.Values(append(strings.Fields(t[at]), name))), " ")
}

func upserted(panes []transforms.Pane[string]) nameTable {
	slices.SortFunc(panes, func(a, b transforms.Pane[string]) int { return a.Revision - b.Revision })
	table := nameTable{}
	for _, p := range panes {
		table[cell{p.Key, p.Window}] = p.Value
		if p.Retracted {
			delete(table, cell{p.Key, p.Window})
		}
	}
	return table
}

func windowsAt(t time.Time, size, slide time.Duration) (windows []eventtime.Window) {
	for start := t.UnixMilli() - t.UnixMilli()%slide.Milliseconds(); start+size.Milliseconds() > t.UnixMilli(); start -= slide.Milliseconds() {
		windows = append(windows, eventtime.Window{Start: start, End: start + size.Milliseconds()})
	}
	return windows
}

// versionsOracle gives the note that counts of each id, and the names of the late notes and the duplicates.
func versionsOracle(notes []note, rules transforms.Rules[note]) (counted map[string]note, late, duplicates []string) {
	counted = map[string]note{}
	for i, n := range notes {
		deadUntil := n.Stamp.Latest - (rules.AllowedLateness + rules.Trigger.Corrections()).Milliseconds()
		isDead := func(other note) bool {
			windows := windowsAt(other.Time, rules.Windows.Size(), rules.Windows.Slide())
			behind := rules.LateRule == eventtime.LateByEvent && other.Time.UnixMilli() < deadUntil
			return !other.Deleted && slices.ContainsFunc(windows, func(w eventtime.Window) bool { return behind || w.End <= deadUntil })
		}
		old, hasOld := counted[n.ID]
		switch {
		case slices.ContainsFunc(notes[:i], func(earlier note) bool {
			return earlier.ID == n.ID && (earlier.Version > n.Version || earlier.Name == n.Name)
		}):
			duplicates = append(duplicates, n.Name)
		case isDead(n) || hasOld && isDead(old):
			late = append(late, n.Name)
		case n.Deleted:
			delete(counted, n.ID)
		default:
			counted[n.ID] = n
		}
	}
	return counted, late, duplicates
}

func checkVersions(t *testing.T, on triggers.Runner, seed uint64, notes int) {
	random := rand.New(rand.NewPCG(seed, 8))
	some := func(least, most int64) time.Duration {
		return time.Duration(least+random.Int64N(most-least)) * 10 * time.Second
	}
	rules, source := versionRules, newTopic("v", random, notes)
	source.asVersions(random)
	rules.AllowedLateness, rules.Trigger = some(0, 5), triggers.Corrections(some(0, 15))
	switch seed % 4 {
	case 1:
		rules.Windows = eventtime.Sliding(some(2, 9), some(2, 5))
	case 2:
		rules.Trigger = triggers.EarlyAfter(2).WithCorrections(some(1, 15))
	case 3:
		rules.LateRule = eventtime.LateByEvent
	}
	j := newJoinTest(t, on)
	j.Pace = min(j.Pace, time.Millisecond)
	for done := 0; done < notes; {
		done = source.play(done, 1+random.IntN(6), func(t time.Time, n note) { j.AddAt(t, n) }, func(t time.Time) { j.Watermark(t) })
	}
	build := j.Stream
	if seed%3 == 2 {
		build = j.Bounded
	}
	s, input := build()
	out, err := transforms.Aggregate(s, input, rules, namesFn{})
	j.Must(err)
	results := map[eventtime.Windows]func() []transforms.Pane[string]{rules.Windows: windowtest.Collect[transforms.Pane[string]](j.Test, out.Results)}
	if longer := eventtime.Tumbling(3 * time.Minute); seed%4 != 1 {
		rolled, err := transforms.RollUp(s, out, longer, namesFn{})
		j.Must(err)
		results[longer] = windowtest.Collect[transforms.Pane[string]](j.Test, rolled.Results)
	}
	counted, wantLate, wantDuplicates := versionsOracle(source.notes, rules)
	windowtest.Expect(j.Test, beam.ParDo(s, noteName, out.Duplicates), wantDuplicates...)
	late := windowtest.Collect[transforms.Late[note]](j.Test, out.Late)
	checkSum(t, j.Run(), notes)

	var gotLate []string
	for _, l := range late() {
		gotLate = append(gotLate, l.Element.Name)
	}
	if diff := windowtest.Diff(wantLate, gotLate); diff != "" {
		t.Errorf("the late notes (-oracle +got):\n%s", diff)
	}
	for windows, panes := range results {
		want := nameTable{}
		for _, n := range counted {
			for _, window := range windowsAt(n.Time, windows.Size(), windows.Slide()) {
				want.add(n.Key, window, n.Name)
			}
		}
		if diff := cmp.Diff(want, upserted(panes())); diff != "" {
			t.Errorf("the windows of %v (-oracle +got):\n%s", windows, diff)
		}
	}
}

func TestVersionsMatchTheOracle(t *testing.T) { eachSeed(t, checkVersions) }

func TestVersionsMatchTheOracleOnFlink(t *testing.T) {
	for _, seed := range []uint64{0, 1, 2} {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { checkVersions(t, triggers.Flink, seed, 40) })
	}
}

// eachSeed checks a property on the direct runner, and on Prism with nothing but the runner's state.
func eachSeed(t *testing.T, check func(t *testing.T, on triggers.Runner, seed uint64, notes int)) {
	for seed := range seeds(180) {
		t.Run(fmt.Sprint("direct seed=", seed), func(t *testing.T) { check(t, triggers.Direct, seed, 80) })
	}
	for seed := range seeds(7) {
		t.Run(fmt.Sprint("prism seed=", seed), func(t *testing.T) {
			if testing.Short() {
				t.Skip("skipped: Prism takes a bundle for each step")
			}
			shard.WithoutMemory(func() { check(t, triggers.Prism, seed, 25) })
		})
	}
}
