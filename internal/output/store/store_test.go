package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

func randomEntries(random *rand.Rand) (all []Entry) {
	spread := []int64{1, 1000, 1e9}[random.IntN(3)]
	for n := range random.Int64N(20_000) {
		e := Entry{Time: n*random.Int64N(3) - random.Int64N(spread), Serial: folder.Serial{Batch: 2, N: n}, Flags: Flags(random.IntN(4)), Behind: random.Int64N(9)}
		if n%5000 == 7 { // One wild time puts all the others in one digit.
			e.Time = -1e13
		}
		e.Keys = wire.AppendBytes([]byte{0}, fmt.Append(nil, random.IntN(3000)))
		e.Body = fmt.Append(nil, "the body of ", n)
		all = append(all, e)
	}
	return all
}

func segmentOf(t *testing.T, all []Entry) (path string, data []byte) {
	var entries []byte
	for i := range all {
		entries = all[i].Append(entries)
	}
	err := Encode(entries, func(count int64, _ eventtime.Window, parts ...[]byte) {
		if data = slices.Concat(parts...); count != int64(len(all)) {
			t.Errorf("the segment counts %d entries, want %d", count, len(all))
		}
	})
	path = filepath.Join(t.TempDir(), "segment")
	if err := errors.Join(err, os.WriteFile(path, data, 0o666)); err != nil {
		t.Fatal(err)
	}
	return path, data
}

func TestASegmentFindsEntriesByTimeAndByKey(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 1))
		all := randomEntries(random)
		path, _ := segmentOf(t, all)
		segment, err := Open(t.Context(), path, 0)
		if err != nil {
			t.Fatal(err)
		}
		check := func(what string, wanted func(Entry) bool, read func(visit func(*Entry)) error) {
			got := []Entry{}
			err := read(func(e *Entry) { got = append(got, *e) })
			slices.SortFunc(got, func(a, b Entry) int { return a.Serial.Compare(b.Serial) })
			if want := slices.DeleteFunc(append([]Entry{}, all...), func(e Entry) bool { return !wanted(e) }); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("seed %d: %s gives %d entries, want %d: %v", seed, what, len(got), len(want), err)
			}
		}
		check("all time", func(Entry) bool { return true }, func(visit func(*Entry)) error { return segment.Each(t.Context(), nil, visit) })
		from := random.Int64N(10_000) - 2000
		check("two spans", func(e Entry) bool {
			return e.Time >= from && e.Time < from+50 || e.Time >= from+900 && e.Time < from+5000
		}, func(visit func(*Entry)) error {
			return segment.Each(t.Context(), windowing.Spans{{From: from, To: from + 50}, {From: from + 900, To: from + 5000}}, visit)
		})
		var wanted Wanted
		wanted.Add(ChangeOfRecord(0, settings.Join{}, timeindex.Row{Key: []byte("17")}))
		wanted.Add(ChangeOfRecord(0, settings.Join{Form: settings.AsOf, Reach: settings.Duration(time.Second)}, timeindex.Row{Key: []byte("18"), Time: wire.Time{Millis: from}}))
		wanted.Add(ChangeOfRecord(1, settings.Join{}, timeindex.Row{Key: []byte("19")}))
		check("a search", func(e Entry) bool {
			return string(e.Key(1)) == "17" || string(e.Key(1)) == "18" && e.Time >= from && e.Time <= from+1000
		}, func(visit func(*Entry)) error { return segment.Search(t.Context(), &wanted, visit) })
	}
}

func TestNoChangedByteOfASegmentGoesUnnoticed(t *testing.T) {
	all := []Entry{{Time: 5, Keys: []byte{0, 1, 'k'}, Body: []byte("first")}, {Time: 9, Keys: []byte{0, 1, 'k'}, Body: []byte("second")}}
	path, data := segmentOf(t, all)
	var wanted Wanted
	wanted.Add(ChangeOfRecord(0, settings.Join{}, timeindex.Row{Key: []byte("k")}))
	for at := range data {
		changed := slices.Clone(data)
		changed[at] ^= 1
		if err := os.WriteFile(path, changed, 0o666); err != nil {
			t.Fatal(err)
		}
		segment, err := Open(t.Context(), path, 0)
		if err == nil {
			err = segment.Search(t.Context(), &wanted, func(*Entry) {})
		}
		if err == nil {
			t.Errorf("a change of byte %d of %d is not noticed", at, len(data))
		}
	}
}

func TestCoarsenKeepsAllThatASetHas(t *testing.T) {
	var spans windowing.Spans
	for n := range int64(3 * mostSpans) {
		spans.Add(eventtime.Span{From: n * n * 2, To: n*n*2 + 1})
	}
	if coarse := Coarsen(spans); len(coarse) > mostSpans || Without(spans, coarse) != nil {
		t.Errorf("%d spans have become %d, which lack %v", len(spans), len(coarse), Without(spans, coarse))
	}
}
