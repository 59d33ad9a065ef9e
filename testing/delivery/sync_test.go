package delivery_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
	"github.com/tidemark-stream/tidemark/testing/internal/servers"
)

// A feed is a report of session windows that each batch changes all over, with merges and retractions.
type feed struct {
	*testing.T
	input, out string
	random     *rand.Rand
	batches    int
}

func newFeed(t *testing.T) *feed {
	return &feed{T: t, input: t.TempDir(), out: newOut(t), random: rand.New(rand.NewPCG(3, 4))}
}

func (f *feed) commit(events int) {
	batch := make([]event, events)
	for i := range batch {
		batch[i] = event{"ts": 1_700_000_000 + f.random.IntN(20_000), "k": f.random.IntN(300)}
	}
	f.batches++
	writeEvents(f.T, filepath.Join(f.input, fmt.Sprint(f.batches, ".jsonl")), batch...)
	cli.Run(f.T, line("incremental % --out % --time ts --key k --window session:10m", f.input, f.out)...)
}

func TestFiftyKillsLoseAndDoubleNothing(t *testing.T) {
	d, f := connect(t, nil), newFeed(t)
	f.commit(3000)
	var before []string
	longest, midway := 200*time.Millisecond, 0
	for kills, want := 0, shown(t, f.out); kills < 50; {
		wasKilled := killed(t, longest/2+time.Duration(f.random.Int64N(int64(longest/2))), d.syncArgs(f.out)...)
		got := d.rows()
		if wasKilled {
			kills, longest = kills+1, longest*11/10 // So the kills keep to the end of a sync, where its transaction is.
		} else {
			longest = longest * 8 / 10
		}
		if wasKilled && slices.Equal(got, before) {
			midway++
			continue
		}
		same(t, "the table", want, got)
		f.commit(300)
		before, want = got, shown(t, f.out)
	}
	d.sync(f.out)
	same(t, "the table", shown(t, f.out), d.rows())
	t.Logf("%d of the kills came before the commit, over %d batches", midway, f.batches)
}

func TestFollowOutlastsRestartsOfTheServer(t *testing.T) {
	t.Parallel()
	server, err := servers.StartPostgres(false)
	check(t, err)
	defer server.Stop()
	d, f := connect(t, server), newFeed(t)
	f.commit(1000)
	var stderr bytes.Buffer
	follow := cli.Command(t, d.syncArgs(f.out, "--follow")...)
	follow.Stderr = &stderr
	check(t, follow.Start())
	for round := range 4 {
		want := shown(t, f.out)
		for started := time.Now(); !slices.Equal(want, d.rows()) && time.Since(started) < time.Minute; {
			time.Sleep(50 * time.Millisecond)
		}
		same(t, "the table", want, d.rows())
		if round < 3 {
			f.commit(1000)
			time.Sleep(time.Duration(round) * 250 * time.Millisecond)
			server.Crash()
			f.commit(100)
			check(t, server.Start())
			d.Conn = connect(t, server).Conn
		}
	}
	check(t, follow.Process.Signal(os.Interrupt))
	check(t, follow.Wait())
	fails(t, cli.Result{Stderr: stderr.String()}, 0, "Waiting for the database")
}

func TestSyncsAtOnceSendOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	d, f := connect(t, nil), newFeed(t)
	for range 3 {
		f.commit(2000)
		var group sync.WaitGroup
		for range 3 {
			group.Go(func() { fails(t, cli.Try(t, d.syncArgs(f.out)...), 0) })
		}
		group.Wait()
		same(t, "the table", shown(t, f.out), d.rows())
	}
	f.commit(1)
	cli.Run(t, "compact", f.out)
	same(t, "the rows written for one event", 1, cli.Int(t, d.sync(f.out), "written"))
	same(t, "the rows written for nothing", 0, cli.Int(t, d.sync(f.out), "written"))

	_, err := d.Exec(t.Context(), "TRUNCATE "+d.quoted())
	check(t, err)
	d.sync(f.out)
	same(t, "the table after it was emptied", shown(t, f.out), d.rows())
}

func TestAFolderFromABackupReplacesTheTable(t *testing.T) {
	t.Parallel()
	d, f, backup := connect(t, nil), newFeed(t), newOut(t)
	f.commit(50)
	check(t, os.CopyFS(backup, os.DirFS(f.out)))
	f.commit(50)
	d.sync(f.out)
	check(t, os.Remove(filepath.Join(f.input, "2.jsonl")))
	f.out = backup
	f.commit(50)
	f.commit(50)
	d.sync(f.out)
	same(t, "the table", shown(t, f.out), d.rows())
}

func TestTablesThatAreNotOursAreRefused(t *testing.T) {
	t.Parallel()
	d, f := connect(t, nil), newFeed(t)
	f.commit(5)
	exec := func(statement string) {
		_, err := d.Exec(t.Context(), strings.Replace(statement, "%", d.quoted(), 1))
		check(t, err)
	}
	exec("CREATE TABLE % AS SELECT 'mine' AS k")
	fails(t, cli.Try(t, d.syncArgs(f.out)...), 1, "wasn't made by Tidemark", "it lacks window_start timestamp with time zone")
	same(t, "the table", []string{`{"k":"mine"}`}, d.rows())
	exec("DROP TABLE %")
	d.sync(f.out)
	cli.Run(t, line("incremental % --out % --time ts --key k --window day --agg max:k --full-refresh", f.input, f.out)...)
	fails(t, cli.Try(t, d.syncArgs(f.out)...), 1, "it lacks max_k numeric; it has count bigint")
	fails(t, cli.Try(t, "sync", f.out, d.url, "--table", strings.Repeat("x", 64)), 2, "63 bytes")
}

func TestOddNamesAndTimesFitATable(t *testing.T) {
	t.Parallel()
	d, out, input, long := connect(t, nil), newOut(t), filepath.Join(t.TempDir(), "e.jsonl"), strings.Repeat("é", 40)
	writeEvents(t, input, event{"ts": "0001-01-01T00:00:00Z", "xmin": 1, "revision": 2, long + "a": 3, long + "b": 4, `"; --`: 5},
		event{"ts": "0001-06-01T00:00:00Z"}, event{"ts": "0001-01-01T00:00:01Z", "xmin": 1, "revision": 2, long + "a": 3, long + "b": 4, `"; --`: 5})
	cli.Run(t, line("window % --out % --time ts --window sliding:2d/1d --allowed-lateness 0 --key xmin --key revision --key % --key % --key %", input, out, long+"a", long+"b", `"; --`)...)
	d.sync(out)
	cli.Run(t, "replay", out)
	d.sync(out)
	var got string
	check(t, d.QueryRow(t.Context(), `SELECT concat_ws(' ', window_start AT TIME ZONE 'UTC', key_xmin, key_revision, """; --", count, revision) FROM `+d.quoted()+" ORDER BY window_start").Scan(&got))
	same(t, "the first row", "0001-12-31 00:00:00 BC 1 2 5 2 2", got)
	same(t, "the rows", 4, len(d.rows()))
}

func TestNoPasswordIsPrinted(t *testing.T) {
	t.Parallel()
	f := newFeed(t)
	f.commit(1)
	absent := "postgres://ann:hunter2@/db?host=" + t.TempDir()
	for _, args := range [][]string{{f.out, absent}, {absent, f.out}, {f.out, "postgres://ann:hunter2%zz@[/db"}, {f.out, "password=hunter2 port=x"}} {
		if result := cli.Try(t, append([]string{"sync", "--table", "t"}, args...)...); result.Status == 0 || strings.Contains(result.Stderr, "hunter2") {
			t.Errorf("%v gives %+v", args, result)
		}
	}
}

func TestFoldersOfVersion1AreSyncedAndGoOn(t *testing.T) {
	t.Parallel()
	stored := t.TempDir()
	check(t, os.CopyFS(stored, os.DirFS("../e2e/testdata/format-1")))
	for _, kind := range line("window incremental live") {
		d, dir := connect(t, nil), filepath.Join(stored, kind)
		lineage := d.sync(dir)["lineage"]
		same(t, "the table", shown(t, dir), d.rows())
		same(t, "the version after a sync", 1, cli.Int(t, cli.Summary(t, dir), "format_version"))
		cli.Run(t, "replay", dir)
		cli.Run(t, "compact", dir)
		same(t, "the lineage", lineage, d.sync(dir)["lineage"])
		same(t, "the table after a replay", shown(t, dir), d.rows())
		same(t, "the version of "+kind, folder.FormatVersion, cli.Int(t, cli.Summary(t, dir), "format_version"))
	}
}
