package parcels_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
)

func minute(n int) time.Time { return windowtest.At("00:00").Add(time.Duration(n) * time.Minute) }

// storing scripts a stream with a parcel for each minute, in a batch of its own. Each from the sixth on is followed by a late
// one, which was sent five minutes before. It has not been run.
func storing(t *testing.T, dir string, rules transforms.Rules[Parcel], from, to int, options ...transforms.StoreOption) *windowtest.Test[Parcel] {
	t.Helper()
	test := windowtest.New[Parcel](t)
	for n := from; n < to; n++ {
		test.Add(Parcel{Sent: minute(n)})
		if n >= from+5 {
			test.Add(Parcel{Sent: minute(n - 5).Add(time.Second)})
		}
	}
	s, parcels := test.Stream()
	test.Must(transforms.Store[Parcel](s, dir, count(t, s, parcels, rules), options...))
	return test
}

// replay gives the count of each healed window and the number of unhealable parcels, both by their minutes.
func replay(t *testing.T, dir string, rules transforms.Rules[Parcel]) (healed, unhealable map[int]int64) {
	t.Helper()
	test := windowtest.New[string](t)
	s, _ := test.Bounded()
	out, err := transforms.ReplayStored(s, dir, rules, transforms.Count[Parcel]{})
	test.Must(err)
	panes, left := windowtest.Collect[transforms.Pane[int64]](test, out.Results), windowtest.Collect[transforms.Late[Parcel]](test, out.Unhealable)
	test.Run()
	healed, unhealable = map[int]int64{}, map[int]int64{}
	for _, pane := range panes() {
		if !pane.Retracted {
			healed[int(pane.Window.StartTime().Sub(minute(0)).Minutes())] = pane.Value
		}
	}
	for _, late := range left() {
		unhealable[int(late.EventTime().Sub(minute(0)).Minutes())]++
	}
	return healed, unhealable
}

func each(from, to int, value int64) map[int]int64 {
	values := map[int]int64{}
	for n := from; n < to; n++ {
		values[n] = value
	}
	return values
}

func filesIn(t *testing.T, dir string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*", "*.gob"))
	must(t, err)
	return files
}

func TestAStoreJoinsItsFilesBesideAReplay(t *testing.T) {
	const minutes = 400
	dir := t.TempDir()
	stream, ended := storing(t, dir, bySending, 0, minutes), make(chan struct{})
	go func() {
		defer close(ended)
		stream.Run()
	}()
	eventually(t, "the first file", func() bool { return filesIn(t, dir) != nil })
	for running := true; running; {
		select {
		case <-ended:
			running = false
		default:
		}
		healed, _ := replay(t, dir, bySending)
		same(t, "the healed minutes", each(0, len(healed), 2), healed)
		if !running && len(healed) != minutes-5 {
			t.Errorf("%d minutes are healed, want %d", len(healed), minutes-5)
		}
	}
	if files := filesIn(t, dir); len(files) > 40 {
		t.Errorf("the store has %d files", len(files))
	}
	t.Log(len(filesIn(t, dir)), "files")
}

func TestACrashWhileFilesAreJoinedChangesNoReplay(t *testing.T) {
	dir, before := t.TempDir(), t.TempDir()
	storing(t, dir, bySending, 0, 20).Run()
	must(t, os.CopyFS(before, os.DirFS(dir)))
	storing(t, dir, bySending, 20, 60).Run()
	restored := 0
	for _, old := range filesIn(t, before) { // As if the crash had come before they were removed.
		if os.Link(old, filepath.Join(dir, old[len(before):])) == nil {
			restored++
		}
	}
	want := each(0, 55, 2)
	for n := 15; n < 20; n++ {
		delete(want, n)
	}
	healed, _ := replay(t, dir, bySending)
	same(t, "the healed minutes", want, healed)
	same(t, "whether any file had been joined", true, restored > 0)
}

func TestARetentionHealsNothingWronglyAndLosesNothing(t *testing.T) {
	sessions := bySending
	sessions.Windows = eventtime.Sessions(10 * time.Second)
	for _, rules := range []transforms.Rules[Parcel]{bySending, sessions} {
		t.Run(fmt.Sprint(rules.Windows), func(t *testing.T) {
			dir, hour := t.TempDir(), transforms.Retention(time.Hour)
			storing(t, dir, rules, 0, 25, hour).Run()
			healed, _ := replay(t, dir, rules)
			same(t, "the first replay", each(0, 20, 2), healed)

			storing(t, dir, rules, 100, 125, hour).Run() // No replay follows in time.
			storing(t, dir, rules, 300, 325, hour).Run()
			for range 2 {
				healed, unhealable := replay(t, dir, rules)
				same(t, "the healed minutes", each(300, 320, 2), healed)
				same(t, "the unhealable parcels", each(100, 120, 1), unhealable)
			}

			must(t, os.Remove(filepath.Join(dir, "marks.json"))) // This shows what the files still hold.
			healed, _ = replay(t, dir, rules)
			same(t, "the minutes whose states are gone", [2]int64{0, 1}, [2]int64{healed[0], healed[100]})
		})
	}
}

func TestAReplayCanBeRepeatedJustAfterItsWindowsHaveExpired(t *testing.T) {
	dir, hour := t.TempDir(), transforms.Retention(time.Hour)
	storing(t, dir, bySending, 0, 25, hour).Run()
	replay(t, dir, bySending)
	storing(t, dir, bySending, 100, 103, hour).Run()
	healed, unhealable := replay(t, dir, bySending)
	same(t, "the healed minutes", each(0, 20, 2), healed)
	same(t, "the unhealable parcels", map[int]int64{}, unhealable)
}

func TestARetentionMustBePositive(t *testing.T) {
	test := windowtest.New[Parcel](t).Add(parcel("10:00"))
	s, parcels := test.Stream()
	fails(t, transforms.Store[Parcel](s, t.TempDir(), count(t, s, parcels, bySending), transforms.Retention(0)), "must be positive")
	test.Run()
}
