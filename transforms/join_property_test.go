package transforms_test

import (
	"fmt"
	"math/rand/v2"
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

// A topic makes up stamped notes in two partitions, as Kafka's source would.
type topic struct {
	name           string
	clocks, latest [2]int64
	notes          []note
	// watermarks has the source's after each note.
	watermarks []int64
}

func newTopic(name string, random *rand.Rand, notes int) *topic {
	p := &topic{name: name, latest: [2]int64{eventtime.BeginningOfTime, eventtime.BeginningOfTime}}
	for n := range notes {
		part := random.IntN(2)
		p.clocks[part] += random.Int64N(5) * 10_000
		t := at("10:00").UnixMilli() + p.clocks[part]
		if random.IntN(4) == 0 {
			t -= random.Int64N(30) * 10_000
		}
		stamp := eventtime.Stamp{Partition: fmt.Sprint(name, part), Position: int64(n), Latest: p.latest[part], Received: at("23:00").UnixMilli()}
		p.notes = append(p.notes, note{Name: fmt.Sprint(name, n), Key: fmt.Sprint(random.IntN(3)), Time: time.UnixMilli(t).UTC(), Stamp: stamp})
		p.latest[part] = max(p.latest[part], t)
		p.watermarks = append(p.watermarks, min(p.latest[0], p.latest[1]))
	}
	return p
}

// play scripts the next few notes, and then the watermark. It gives how many are done.
func (p *topic) play(from, count int, add func(time.Time, note), move func(time.Time)) int {
	to := min(from+count, len(p.notes))
	for _, n := range p.notes[from:to] {
		add(n.Time, n)
	}
	if to > from && p.watermarks[to-1] > eventtime.BeginningOfTime && (from == 0 || p.watermarks[to-1] > p.watermarks[from-1]) {
		move(time.UnixMilli(p.watermarks[to-1]))
	}
	return to
}

type joinScenario struct {
	left, right                  *topic
	backward                     bool
	reach, lateness, corrections time.Duration
	horizon                      time.Duration
	leftEnds, rightEnds          bool
}

// oracle gives the pairs, the late right notes, and the left ones that are late for their minute.
func (c joinScenario) oracle() (pairs, lateRight, lateLeft []string) {
	behind := func(n note, t time.Time) time.Duration {
		if n.Stamp.Latest == eventtime.BeginningOfTime {
			return -time.Hour
		}
		return time.UnixMilli(n.Stamp.Latest).Add(-c.lateness).Sub(t)
	}
	var timely []note
	for _, r := range c.right.notes {
		if c.reach != eventtime.Unlimited && behind(r, r.Time) > c.corrections {
			lateRight = append(lateRight, r.Name)
		} else {
			timely = append(timely, r)
		}
	}
	for _, l := range c.left.notes {
		pair, nearest := l.Name, c.reach
		for _, r := range timely {
			distance := r.Time.Sub(l.Time)
			if c.backward {
				distance = -distance
			}
			if r.Key == l.Key && distance >= 0 && (distance < nearest || distance == nearest && (c.backward || pair == l.Name)) {
				pair, nearest = l.Name+"+"+r.Name, distance
			}
		}
		if behind(l, l.Time.Truncate(time.Minute).Add(time.Minute)) >= 0 {
			lateLeft = append(lateLeft, l.Name)
			if !c.leftEnds && !c.rightEnds && behind(l, l.Time) > c.horizon {
				pair = l.Name + "?"
			}
		}
		pairs = append(pairs, pair)
	}
	return pairs, lateRight, lateLeft
}

func checkJoin(t *testing.T, on triggers.Runner, seed uint64, notes int) {
	random := rand.New(rand.NewPCG(seed, 7))
	some := func(most int64) time.Duration { return time.Duration(random.Int64N(most)) * 10 * time.Second }
	c := joinScenario{
		left: newTopic("l", random, notes), right: newTopic("r", random, notes), backward: seed%3 > 0,
		reach: some(10), lateness: some(5), corrections: some(5), horizon: time.Second + some(20),
		leftEnds: seed%7 == 3 || seed%7 == 5, rightEnds: seed%7 == 4 || seed%7 == 5,
	}
	j := newJoinTest(t, on)
	j.Pace = min(j.Pace, time.Millisecond) // On Flink, a script with a pace has one worker.
	if seed%3 == 2 {
		c.reach = eventtime.Unlimited
		// A table in any order is complete only at its end, which is when its source moves the watermark.
		for i := range c.right.watermarks[:notes-1] {
			c.right.watermarks[i] = eventtime.BeginningOfTime
		}
	}
	for l, r, leftShare := 0, 0, 1+random.IntN(9); l < notes || r < notes; {
		if random.IntN(10) < leftShare {
			l = c.left.play(l, 1+random.IntN(6), func(t time.Time, n note) { j.AddAt(t, n) }, func(t time.Time) { j.Watermark(t) })
		} else {
			r = c.right.play(r, 1+random.IntN(6), func(t time.Time, n note) { j.right.AddAt(t, n) }, func(t time.Time) { j.right.Watermark(t) })
		}
	}
	j.leftRules.AllowedLateness, j.leftRules.Horizon, j.leftRules.Windows = c.lateness, c.horizon, pairRules.Windows
	j.rightRules.AllowedLateness, j.rightRules.Trigger = c.lateness, triggers.Corrections(c.corrections)
	buildLeft, buildRight, reach := j.Stream, j.right.Stream, transforms.Within(c.reach)
	if c.leftEnds {
		buildLeft = j.Bounded
	}
	if c.rightEnds {
		buildRight = j.right.Bounded
	}
	if c.backward {
		reach = transforms.AsOf(c.reach)
	}
	s, left := buildLeft()
	out := j.join(s, left, buildRight(), reach)
	rules := pairRules
	rules.AllowedLateness = c.lateness
	minutes, err := transforms.Aggregate(s, out.Pairs, rules, matchesFn{})
	j.Must(err)
	pairs, panes := windowtest.Collect[string](j.Test, beam.ParDo(s, describePair, out.Pairs)), windowtest.Collect[transforms.Pane[string]](j.Test, minutes.Results)
	lateRight, lateLeft := windowtest.Collect[transforms.Late[note]](j.Test, out.Late), windowtest.Collect[transforms.Late[notePair]](j.Test, minutes.Late)
	j.Run()

	wantPairs, wantLateRight, wantLateLeft := c.oracle()
	var gotLateRight, gotLateLeft, accounted []string
	for _, l := range lateRight() {
		gotLateRight = append(gotLateRight, l.Element.Name)
	}
	for _, l := range lateLeft() {
		gotLateLeft, accounted = append(gotLateLeft, l.Element.Left.Name), append(accounted, describePair(l.Element))
	}
	for _, p := range panes() {
		accounted = slices.AppendSeq(accounted, strings.FieldsSeq(p.Value))
	}
	for what, diff := range map[string]string{
		"pairs": windowtest.Diff(wantPairs, pairs()), "pairs in panes or late": windowtest.Diff(wantPairs, accounted),
		"late right notes": windowtest.Diff(wantLateRight, gotLateRight), "late pairs": windowtest.Diff(wantLateLeft, gotLateLeft),
	} {
		if diff != "" {
			t.Errorf("the %s (-oracle +got):\n%s", what, diff)
		}
	}
}

func TestJoinsMatchTheOracle(t *testing.T) { eachSeed(t, checkJoin) }

func TestJoinsMatchTheOracleOnFlink(t *testing.T) {
	for _, seed := range []uint64{0, 3, 4, 5} {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { checkJoin(t, triggers.Flink, seed, 40) })
	}
}
