package windowing_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// letters combines events, which are letters, by joining them.
type letters struct{ said []string }

func (*letters) New() string                    { return "" }
func (*letters) Merge(into, from string) string { return into + from }

func (l *letters) Pane(p windowing.Pane[string]) {
	if p.Retracted {
		p.Value = "retracted"
	}
	l.said = append(l.said, fmt.Sprintf("%s %d-%d #%d %s", p.Timing, p.Window.Start, p.Window.End, p.Revision, p.Value))
}

func (l *letters) Dead(s windowing.State[string]) {
	l.said = append(l.said, fmt.Sprintf("dead %d-%d", s.Window.Start, s.Window.End))
}

// tell plays a story. Each line is a step, and after "=>" what the machine says to it.
func tell(t *testing.T, rules windowing.Rules, story string) {
	t.Helper()
	var (
		out      letters
		timeline windowing.Timeline[string]
	)
	machine, watermark := windowing.NewMachine[string](rules, &out), eventtime.BeginningOfTime
	for line := range strings.Lines(strings.TrimSpace(story)) {
		step, want, _ := strings.Cut(line, "=>")
		var (
			verb string
			at   int64
		)
		switch _, _ = fmt.Sscan(step, &verb, &at); verb {
		case "watermark":
			watermark = at
			machine.Advance(&timeline, watermark, &out)
		case "correct":
			machine.Correct(&timeline, &out)
		case "early":
			machine.Early(&timeline, &out)
		case "due":
			out.said = append(out.said, fmt.Sprint(machine.Due(&timeline)))
		default:
			verdict := machine.Add(&timeline, at, watermark, func(s string) string { return s + verb }, &out)
			out.said = append(out.said, strings.TrimSuffix(fmt.Sprint(verdict.Outcome, " by ", verdict.LateBy), " by 0"))
		}
		if got := strings.Join(out.said, "; "); got != strings.TrimSpace(want) {
			t.Fatalf("%s\ngot: %s", strings.TrimSpace(line), got)
		}
		out.said = nil
	}
}

const ms = time.Millisecond

func TestAWindowOpensClosesAndDies(t *testing.T) {
	tell(t, windowing.Rules{Windows: eventtime.Tumbling(10 * ms), Corrections: 5 * ms}, `
		a 3          => on_time
		early        => early 0-10 #1 a
		early        =>
		watermark 9  =>
		b 0          => on_time
		due          => 10
		watermark 10 => on_time 0-10 #2 ab
		c 9          => corrected
		correct      => correction 0-10 #3 abc
		d 1          => corrected
		due          => 15
		watermark 15 => correction 0-10 #4 abcd; dead 0-10
		e 9          => late by 1
		f -1         => late by 11`)
}

func TestAnEventCountsInTheSlidingWindowsThatLive(t *testing.T) {
	tell(t, windowing.Rules{Windows: eventtime.Sliding(10*ms, 5*ms)}, `
		a 7          => on_time
		watermark 10 => on_time 0-10 #1 a; dead 0-10
		b 6          => late by 1
		watermark 99 => on_time 5-15 #1 ab; dead 5-15`)
}

func TestALateEventJoinsSessions(t *testing.T) {
	tell(t, windowing.Rules{Windows: eventtime.Sessions(10 * ms), Corrections: 30 * ms}, `
		a 0          => on_time
		b 18         => on_time
		watermark 30 => on_time 0-10 #1 a; on_time 18-28 #1 b
		c 9          => corrected
		correct      => correction 0-10 #2 retracted; correction 18-28 #2 retracted; correction 0-28 #1 abc
		watermark 58 => dead 0-28
		d 27         => late by 1
		e 28         => corrected`)
}

func TestTheEventRuleSetsAsideWhatAnOpenWindowWouldTake(t *testing.T) {
	tell(t, windowing.Rules{Windows: eventtime.Tumbling(10 * ms), LateRule: eventtime.LateByEvent}, `
		watermark 5 =>
		a 5         => on_time
		b 4         => late by 1`)
}

func ExampleJudge() {
	rules := windowing.Rules{Windows: eventtime.Tumbling(time.Minute), AllowedLateness: 30 * time.Second}
	judge, latest := windowing.NewJudge(rules), eventtime.BeginningOfTime
	for _, second := range []int64{10, 80, 50, 95, 55} {
		t := second * 1000
		fmt.Println(second, judge.Verdict(t, rules.Watermark(latest)).Outcome)
		latest = max(latest, t)
	}
	// Output:
	// 10 on_time
	// 80 on_time
	// 50 on_time
	// 95 on_time
	// 55 late
}
