package core

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

func TestACombinerKeepsTheSharesOfASpreadApart(t *testing.T) {
	var c Combiner[int64]
	c.Reset(windowing.Rules{Windows: eventtime.Tumbling(10 * time.Millisecond)}, counts{})
	c.Fold, c.Spread = increment, []int32{0, 255, 0, 0, 255, 0}
	a, b := []byte("a"), []byte("b")
	give(&c, event{a, 1, 0}, event{a, 2, 0}, event{a, 3, 0}, event{b, 4, 0}, event{a, 15, 0}, event{a, 5, 6})
	var got []string
	for n, t := range c.Times {
		key, share, count := c.Combined(n)
		got = append(got, fmt.Sprintf("%s at %d, share %d: %d", key, t, share, count))
	}
	want := []string{"a at 1, share 0: 2", "a at 2, share 255: 1", "b at 4, share 0: 1", "a at 15, share 255: 1"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the partials (-want +got):\n%s", diff)
	}
}
