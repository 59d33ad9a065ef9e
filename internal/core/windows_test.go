package core

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

type keyedWindow struct {
	Key    string
	Window eventtime.Window
}

// counts is a combiner of counts, and a sink that keeps each window's latest.
type counts map[keyedWindow]int64

func (counts) New() int64             { return 0 }
func (counts) Merge(a, b int64) int64 { return a + b }

func (c counts) Pane(key string, pane windowing.Pane[int64]) {
	if pane.Retracted {
		delete(c, keyedWindow{key, pane.Window})
	} else {
		c[keyedWindow{key, pane.Window}] = pane.Value
	}
}

func (counts) Dead(string, windowing.State[int64]) {}

var increment = RowFold[int64](func(n int64, _ int32) int64 { return n + 1 })

func give(to Operator, events ...event) {
	feed := NewFeed[struct{}](to.Take)
	for _, e := range events {
		feed.Add(e.key, e.time, e.watermark, struct{}{})
	}
	if err := feed.Flush(); err != nil {
		panic(err)
	}
}

type event struct {
	key             []byte
	time, watermark int64
}

func stream(seed uint64, events, keys int, rules windowing.Rules) []event {
	random, latest := rand.New(rand.NewPCG(seed, 1)), eventtime.BeginningOfTime
	all := make([]event, events)
	for i := range all {
		all[i] = event{fmt.Append(nil, "key", random.IntN(keys)), int64(i) - int64(random.ExpFloat64()*300), rules.Watermark(latest)}
		latest = max(latest, all[i].time)
	}
	return all
}

func byWindows(rules windowing.Rules, events []event, into counts) {
	windows := NewWindows(WindowsSpec[int64]{Rules: rules, Policy: Policy{Closing: ByKey}, Accumulators: into, Fold: increment, Sink: into})
	give(windows, events...)
	windows.End()
}

func byPartials(rules windowing.Rules, events []event, into counts) {
	var (
		before Combiner[int64]
		after  Partials[int64]
		packed []byte
	)
	before.Reset(rules, into)
	before.Fold = RowFold[int64](func(count int64, _ int32) int64 { return count + 1 })
	after.Reset(rules.Windows, into)
	machine := windowing.NewMachine[int64](rules, into)
	feed := NewFeed[struct{}](func(e *Events) error {
		err := before.Take(e)
		before.Judge(e, false, func(int32, windowing.Verdict) {})
		return err
	})
	for _, e := range events {
		feed.Add(e.key, e.time, e.watermark, struct{}{})
	}
	_ = feed.Flush() // Nothing here fails.
	before.Pack(binary.AppendVarint, func(uint64) *[]byte { return &packed })
	r := wire.NewReader(packed)
	after.Unpack(&r, func(key []byte, tag keytable.Tag, encoded []byte) {
		n, _ := binary.Varint(encoded)
		*after.Of(key, tag) += n
	})
	out := &KeyOutput[int64]{Sink: into}
	after.Finish(machine, func(key []byte, _ eventtime.Window) { out.Key = string(key) }, out)
}

func TestPartialsAndWindowsAgree(t *testing.T) {
	for seed, windows := range []eventtime.Windows{
		eventtime.Tumbling(100 * time.Millisecond),
		eventtime.Sliding(100*time.Millisecond, 30*time.Millisecond),
		eventtime.Sliding(30*time.Millisecond, 100*time.Millisecond),
	} {
		for _, corrections := range []time.Duration{0, 250 * time.Millisecond} {
			rules := windowing.Rules{Windows: windows, AllowedLateness: 50 * time.Millisecond, Corrections: corrections}
			events, want, got := stream(uint64(seed), 5000, 7, rules), counts{}, counts{}
			byWindows(rules, events, want)
			byPartials(rules, events, got)
			if diff := cmp.Diff(want, got); diff != "" || len(want) == 0 {
				t.Errorf("%v with corrections of %v (-Windows +Partials):\n%s", windows, corrections, diff)
			}
		}
	}
}

func TestAReplayGivesTheResultOfUnlimitedLateness(t *testing.T) {
	for _, kind := range []eventtime.Windows{eventtime.Sliding(100*time.Millisecond, 30*time.Millisecond), eventtime.Sessions(5 * time.Millisecond)} {
		rules := windowing.Rules{Windows: kind}
		sink, replay := &keepingStates{counts: counts{}}, NewReplay[int64](rules, counts{})
		events, judge, want := stream(1, 3000, 3, rules), windowing.NewJudge(rules), counts{}
		judged := func(_ int32, verdict windowing.Verdict) {
			e := events[0]
			events = events[1:]
			if verdict.Outcome == windowing.Late {
				for _, missed := range judge.Missed(e.time, verdict) {
					*replay.Missed(e.key, missed)++
				}
			}
		}
		windows := NewWindows(WindowsSpec[int64]{Rules: rules, Policy: Policy{Closing: ByKey}, Accumulators: counts{}, Fold: increment, Sink: sink, Judged: judged})
		give(windows, events...)
		windows.End()
		for i, state := range sink.states {
			replay.Stored([]byte(sink.keys[i]), state.Window, state.Revision, func() int64 { return state.Value })
		}
		for key, healed := range replay.Heal {
			for _, pane := range healed.Panes() {
				sink.Pane(string(key), pane)
			}
		}
		rules.AllowedLateness = eventtime.Unlimited
		byWindows(rules, stream(1, 3000, 3, rules), want)
		if diff := cmp.Diff(want, sink.counts); diff != "" {
			t.Errorf("%v (-unlimited +replayed):\n%s", kind, diff)
		}
	}
}

type keepingStates struct {
	counts
	keys   []string
	states []windowing.State[int64]
}

func (k *keepingStates) Dead(key string, state windowing.State[int64]) {
	k.keys, k.states = append(k.keys, key), append(k.states, state)
}

func TestWithNoWindowsEachKeyIsOneSession(t *testing.T) {
	got := counts{}
	byWindows(windowing.Rules{}, []event{
		{[]byte("a"), 50, eventtime.BeginningOfTime}, {[]byte("b"), 7, 50}, {[]byte("a"), 1e12, 50}, {[]byte("a"), -3, 1e12},
	}, got)
	want := counts{{"a", eventtime.Window{Start: -3, End: 1e12 + 1}}: 3, {"b", eventtime.Window{Start: 7, End: 8}}: 1}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the sessions (-want +got):\n%s", diff)
	}
}
