package timetext_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/internal/timetext"
)

func TestDurations(t *testing.T) {
	got := map[string]string{}
	want := map[string]string{"0": "0", "1h30m": "1h30m", "1.5s": "1s500ms", "36H": "1d12h", "unlimited": "unlimited", "30": "", "0.5ms": "", "-1s": "", "1w": "", "999999d": ""}
	for text := range want {
		got[text] = "" // refused
		if d, err := timetext.ParseDuration(text); err == nil {
			got[text] = timetext.FormatDuration(d)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
