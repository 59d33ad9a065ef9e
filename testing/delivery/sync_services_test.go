package delivery_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
	"github.com/tidemark-stream/tidemark/testing/internal/servers"
)

func ownDatabase(t *testing.T) database {
	server, err := servers.StartPostgres(false)
	check(t, err)
	t.Cleanup(server.Stop)
	return connect(t, server)
}

func (d database) run(statements string) {
	d.Helper()
	_, err := d.Exec(d.Context(), statements)
	check(d.T, err)
}

func TestSyncToAPublishedDatabase(t *testing.T) {
	t.Parallel()
	d, f := ownDatabase(t), newFeed(t)
	f.commit(200)
	d.sync(f.out)
	d.run("ALTER TABLE " + d.quoted() + " REPLICA IDENTITY DEFAULT") // As an earlier release made it.
	d.run("CREATE PUBLICATION everything FOR ALL TABLES")
	later := d
	later.table = "later"
	for range 2 {
		f.commit(200)
		for _, d := range []database{d, later} {
			d.sync(f.out, "--late-table", d.table+"_late")
			same(t, "the table", shown(t, f.out), d.rows())
		}
	}
}

func TestSyncNeedsThePrivilegesThatItNames(t *testing.T) {
	t.Parallel()
	d, f := ownDatabase(t), newFeed(t)
	d.run("CREATE ROLE etl LOGIN; REVOKE ALL ON SCHEMA public FROM PUBLIC; REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC; GRANT USAGE ON SCHEMA public TO etl")
	d.url = strings.Replace(d.url, "tidemark@", "etl@", 1)
	f.commit(200)
	fails(t, cli.Try(t, d.syncArgs(f.out)...), 1, "the role etl needs CREATE and USAGE on the schema and TEMPORARY on the database")
	d.run("GRANT CREATE ON SCHEMA public TO etl; GRANT TEMPORARY ON DATABASE postgres TO etl")
	d.sync(f.out)
	f.commit(200)
	d.sync(f.out)
	same(t, "the table", shown(t, f.out), d.rows())
}

func TestSyncRenamesAColumnThatTheServerReserves(t *testing.T) {
	t.Parallel()
	d, out := connect(t, nil), newOut(t)
	cli.Run(t, line("window % --out % --time ts --window day --allowed-lateness 0 --agg xmax=max:x --agg value_xmax=min:x", cli.WriteFile(t, "e.csv", "ts,x\n2024-01-01,1\n2024-01-01,7\n"), out)...)
	d.sync(out)
	var greatest, least int
	check(t, d.QueryRow(t.Context(), "SELECT value_value_xmax, value_xmax FROM "+d.quoted()).Scan(&greatest, &least))
	same(t, "the values", [2]int{7, 1}, [2]int{greatest, least})
}

func TestSyncFollowsAFolderThatHasNoCommitYet(t *testing.T) {
	t.Parallel()
	d, f := connect(t, nil), newFeed(t)
	follow := start(t, nil, d.syncArgs(f.out, "--follow")...)
	follow.until("it says that it waits", func() bool { return strings.Contains(follow.said(), "Waiting for the folder") })
	f.commit(200)
	want := shown(t, f.out)
	follow.until("the first sync", func() bool { return slices.Equal(want, d.rows()) })
	follow.stop()
}

// lateFolder gives a folder with two late events.
func lateFolder(t *testing.T) string {
	out, input := newOut(t), cli.WriteFile(t, "e.csv", "ts\n2024-01-01\n2024-01-05\n2024-01-01\n2024-01-02\n2024-01-06\n")
	cli.Run(t, line("window % --out % --time ts --window day --allowed-lateness 0", input, out)...)
	return out
}

func (d database) count(from string) (n int) {
	d.Helper()
	check(d.T, d.QueryRow(d.Context(), "SELECT count(*) FROM "+from).Scan(&n))
	return n
}

func TestALogicalSubscriberFollowsTheLateTable(t *testing.T) {
	t.Parallel()
	server, err := servers.StartPostgres(false)
	check(t, err)
	t.Cleanup(server.Stop)
	connect(t, server).run("ALTER SYSTEM SET wal_level = logical")
	server.Crash()
	check(t, server.Start())
	d, subscriber, out := connect(t, server), ownDatabase(t), lateFolder(t)
	d.table = "days"
	d.sync(out, "--late-table", "late")
	// As an earlier release made it.
	d.run("ALTER TABLE late DROP COLUMN file_line, REPLICA IDENTITY FULL; CREATE INDEX ON late (file)")
	d.sync(out, "--late-table", "late")
	same(t, "the late events", 2, d.count("late WHERE file_line > 0"))

	subscriber.table = d.table
	subscriber.sync(out, "--late-table", "late")
	subscriber.run("TRUNCATE days, late")
	d.run("CREATE PUBLICATION both_tables FOR TABLE days, late")
	subscriber.run("CREATE SUBSCRIPTION copied CONNECTION '" + d.url + "' PUBLICATION both_tables")
	await := func(from string, want int) {
		t.Helper()
		for deadline := time.Now().Add(90 * time.Second); subscriber.count(from) != want; time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the subscriber has %d rows of %s, want %d", subscriber.count(from), from, want)
			}
		}
	}
	await("late WHERE NOT replayed", 2)
	cli.Run(t, "replay", out)
	d.sync(out, "--late-table", "late")
	await("late WHERE replayed", 2)
	await("days", 4)
}

func TestAlteringATableKeepsNoReaderWaiting(t *testing.T) {
	t.Parallel()
	d, other, out := connect(t, nil), connect(t, nil), newOut(t)
	run := line("incremental % --out % --time ts --window day --agg count", cli.WriteFile(t, "e.csv", "ts,x\n2024-01-01,1\n"), out)
	cli.Run(t, run...)
	d.sync(out)
	cli.Run(t, append(run, "--agg", "sum:x")...)
	other.run("BEGIN; SELECT FROM " + d.quoted()) // A long query, behind which the change would queue, and every reader behind that.
	fails(t, cli.Try(t, d.syncArgs(out)...), 1, "must be altered")
	other.run("COMMIT")
	same(t, "the new columns", any("sum_x"), d.sync(out)["added"])
	same(t, "the table", shown(t, out), d.rows())
}

func TestAStatementThatTimesOutIsNoOutage(t *testing.T) {
	t.Parallel()
	d, f := connect(t, nil), newFeed(t)
	f.commit(20)
	d.sync(f.out)
	f.commit(20)
	d.run("CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(60); RETURN NULL; END';" +
		"CREATE TRIGGER slow BEFORE INSERT ON " + d.quoted() + " EXECUTE FUNCTION slowly()")
	d.url += "&statement_timeout=500"
	fails(t, cli.Try(t, d.syncArgs(f.out, "--follow")...), 1, "statement timeout", "SET statement_timeout")
}

func TestAJobKeepsAndChecksItsTableThroughPgBouncer(t *testing.T) {
	t.Parallel()
	server, err := servers.StartPostgres(false)
	check(t, err)
	t.Cleanup(server.Stop)
	pooled, err := server.StartPgBouncer()
	check(t, err)
	// Two connections to the server, which then take turns.
	pool := &servers.Postgres{URL: pooled + "&default_query_exec_mode=simple_protocol"}
	first, second := connect(t, pool), connect(t, pool)
	for _, statement := range []string{"BEGIN; SELECT 1", "COMMIT"} {
		first.run(statement)
		second.run(statement)
	}
	input := t.TempDir()
	file := cli.WriteFile(t, "app.yaml", fmt.Sprintf("{input: %q, out: out, database: %q, time: ts, reports: {days: {window: day, late-table: late}}}", input, pooled))
	for day := range 4 {
		writeEvents(t, filepath.Join(input, fmt.Sprint(day, ".jsonl")), event{"ts": 1_700_000_000 + day*86400})
		cli.Run(t, "run", file)
		fails(t, cli.Try(t, "status", file, "--max-lag", "1h"), 0, "days is up to date")
	}
	same(t, "the rows", 4, first.count("days"))
}
