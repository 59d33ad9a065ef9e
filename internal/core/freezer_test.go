package core

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A transcript counts events, and writes down all that it is given.
type transcript struct{ lines []string }

func (*transcript) New() int64                        { return 0 }
func (*transcript) Merge(into, from int64) int64      { return into + from }
func (*transcript) Append(dst []byte, n int64) []byte { return binary.AppendVarint(dst, n) }
func (*transcript) Read(r *wire.Reader) int64         { return r.Int() }

func (t *transcript) Pane(key string, pane windowing.Pane[int64]) {
	t.lines = append(t.lines, fmt.Sprint(key, pane))
}

func (t *transcript) Dead(key string, state windowing.State[int64]) {
	t.lines = append(t.lines, fmt.Sprint(key, state))
}

func TestFrozenKeysGiveTheSamePanesAndTheCensusIsTrue(t *testing.T) {
	for _, windows := range []eventtime.Windows{eventtime.Sliding(6*time.Second, 2*time.Second), eventtime.Sessions(4 * time.Second)} {
		rules := windowing.Rules{Windows: windows, Corrections: 3 * time.Second, Horizon: 10 * time.Second}
		var want, got transcript
		start := func() (*Windows[int64], *Census) {
			w := NewWindows(WindowsSpec[int64]{Rules: rules, Accumulators: &got, Fold: increment, Sink: &got})
			w.Freeze(&got)
			return w, w.KeepCensus()
		}
		plain, random := NewWindows(WindowsSpec[int64]{Rules: rules, Accumulators: &want, Fold: increment, Sink: &want}), rand.New(rand.NewPCG(1, 2))
		frozen, census := start()
		for step := range int64(20) {
			var events []event
			for range 2000 {
				events = append(events, event{fmt.Append(nil, random.IntN(3*warmRows)), step*1000 + 2000 - random.Int64N(9000), step * 1000})
			}
			for _, w := range []*Windows[int64]{plain, frozen} {
				w.Begin(Marks{Watermark: step * 1000, Early: step%3 == 0})
				give(w, events...)
				w.Finish()
			}
			if step%7 == 6 {
				snapshot := frozen.Snapshot()
				frozen, census = start()
				if err := frozen.Restore(snapshot); err != nil {
					t.Fatal(err)
				}
			}
			checkCensus(t, plain, census, step*1000)
		}
		if !slices.ContainsFunc(frozen.queue, func(r *row[int64]) bool { return r.Frozen != "" }) {
			t.Error("no key is frozen")
		}
		plain.End()
		frozen.End()
		slices.Sort(want.lines)
		slices.Sort(got.lines)
		if !slices.Equal(want.lines, got.lines) {
			t.Errorf("%v: freezing gives %d panes and states, want %d others", windows, len(got.lines), len(want.lines))
		}
	}
}

func checkCensus(t *testing.T, w *Windows[int64], census *Census, watermark int64) {
	t.Helper()
	accumulators, open, first, spans := int64(0), int64(0), eventtime.EndOfTime, map[eventtime.Span]bool{}
	for key := range w.rows {
		timeline := w.Timeline(key)
		for _, part := range timeline.Parts {
			accumulators, spans[part.Span] = accumulators+1, true
		}
		for window := range timeline.EachSession {
			accumulators, first, open = accumulators+1, min(first, window.Start), open+flag(window.End > watermark)
		}
	}
	want := []int64{accumulators, open, first, int64(len(spans))}
	if got := []int64{census.Accumulators, census.OpenSessions, census.FirstStart(), int64(len(census.Spans()))}; !slices.Equal(want, got) {
		t.Fatalf("at %d the census is %v, want %v", watermark, got, want)
	}
}
