package scan

import (
	"slices"
	"testing"

	"github.com/tidemark-stream/tidemark/internal/input/source"
)

// The files exist only as sizes. The sizes in docs/runners.md come from these plans.
func TestTasksGrowWithTheInput(t *testing.T) {
	const recordSize, files = 170, 100
	type plan struct {
		Tuning
		readers, receivers int
	}
	for _, c := range []struct {
		events int64
		given  Tuning
		want   plan
	}{
		{50e6, Tuning{}, plan{Tuning{16 << 20, 150_000}, 600, 334}},
		{1e9, Tuning{}, plan{Tuning{144 << 20, 1_350_000}, 1200, 741}},
		{100e9, Tuning{}, plan{Tuning{1 << 30, 9_600_000}, 15_900, 1024}},
		{1e9, Tuning{256 << 20, 4e6}, plan{Tuning{256 << 20, 4e6}, 700, 251}},
	} {
		var p Plan
		p.Job.Tuning, p.Sample.RecordSize = c.given, recordSize
		parts := slices.Repeat([]source.Part{{TextSize: c.events * recordSize / files}}, files)
		if err := p.cut(t.Context(), [][]source.Part{parts}); err != nil {
			t.Fatal(err)
		}
		if got := (plan{p.Job.Tuning, len(p.Batches), p.Receivers}); got != c.want {
			t.Errorf("the plan for %d events is %+v, want %+v", c.events, got, c.want)
		}
	}
}
