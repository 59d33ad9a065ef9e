package watch

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestAGrowingCountIsSaidLessAndLessOften(t *testing.T) {
	var minutes []int
	start, minute := time.Now(), 0
	w := warnings{func(string) { minutes = append(minutes, minute) }, map[string]warning{}}
	for ; minute <= 200; minute++ {
		w.update([]Unread{{"orders", Late, int64(1 + minute)}}, nil, start.Add(time.Duration(minute)*time.Minute), minute == 200)
	}
	if diff := cmp.Diff([]int{0, 1, 3, 7, 15, 31, 63, 123, 183, 200}, minutes); diff != "" {
		t.Errorf("the minutes of the warnings (-want +got):\n%s", diff)
	}
}

func TestTheSlowestOfSeveralReadersIsNamed(t *testing.T) {
	early, late := new(int64(0)), new(time.Hour.Milliseconds())
	busy := Reading{Parts: 2, Watermark: late, Greatest: late, Slowest: "orders/0", WaitsForEver: true}
	for want, other := range map[string]Reading{
		"orders/1 has had no event":  {Quiet: emptyFor, WaitsForEver: true},
		"orders/1 has fallen silent": {Watermark: early, Greatest: early, Quiet: silentFor, WaitsForEver: true},
		"connecting to the broker":   {Outage: "the broker"},
		"":                           {Quiet: silentFor}, // IdleAfter will leave it out.
	} {
		other.Part, other.Parts, other.Slowest = 1, 2, "orders/1"
		status, alarming := sourceStatus("orders", &stepNotes{Readings: map[int]Reading{0: busy, 1: other}}, true)
		if status.HeldBy != "orders/1" || !strings.Contains(status.Note, want) || alarming != (want != "") {
			t.Errorf("got %+v and the alarm %v, want the note %q", status, alarming, want)
		}
	}
}
