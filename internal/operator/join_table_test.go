package operator

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
)

// Otherwise a key with many late records would cost each of its events a step for every one.
func TestASearchForAMatchMeetsNoLateRow(t *testing.T) {
	const late = 1000
	key := []byte("hot")
	rows := timeindex.Row{Key: key, Time: wire.Time{Millis: late}, Payload: []byte{0, 0}}.Append(nil)
	for millis := range int64(late) {
		rows = timeindex.Row{Key: key, Time: wire.Time{Millis: millis}, Payload: []byte{byte(record.Late), 0}}.Append(rows)
	}
	path := filepath.Join(t.TempDir(), "table")
	if err := os.WriteFile(path, rows, 0o666); err != nil {
		t.Fatal(err)
	}
	for lateMatches, want := range map[bool]int{false: 1, true: late + 1} {
		table, err := loadTable(t.Context(), path, timeindex.Reach{Millis: late}, lateMatches)
		if err != nil {
			t.Fatal(err)
		}
		if met := maps.Collect(table.timely.Search(key, wire.Time{}, table.reach)); len(met) != want {
			t.Errorf("where late rows match is %v, a search meets %d rows, want %d", lateMatches, len(met), want)
		}
	}
}
