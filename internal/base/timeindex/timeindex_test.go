package timeindex

import (
	"fmt"
	"sync"
	"testing"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

func TestSeveralGoroutinesSearchAnIndexOfAnySize(t *testing.T) {
	var rows []byte
	for keys := range 70 {
		x, err := New(rows, func([]byte) bool { return true })
		if err != nil {
			t.Fatal(err)
		}
		want := map[bool]string{}
		if keys > 0 {
			want = map[bool]string{false: "[b c a]", true: "[a c b]"}
		}
		var searches sync.WaitGroup
		for backward, times := range map[bool][2]int64{false: {5, 9}, true: {9, 5}} {
			searches.Go(func() {
				var found [][]byte
				for _, payload := range x.Search([]byte("0"), wire.Time{Millis: times[0]}, Reach{backward, 4}) {
					found = append(found, payload)
				}
				if got := fmt.Sprintf("%s", found); got != want[backward] && (keys > 0 || found != nil) {
					t.Errorf("among %d keys, from %d to %d: got %s, want %s", keys, times[0], times[1], got, want[backward])
				}
			})
		}
		searches.Wait()
		for i, time := range []int64{9, 5, 5, 4, 10} {
			rows = Row{fmt.Append(nil, keys), wire.Time{Millis: time}, []byte{byte('a' + i)}}.Append(rows)
		}
	}
}
