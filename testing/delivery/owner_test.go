package delivery_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
	"github.com/tidemark-stream/tidemark/testing/internal/servers"
)

// A site is a job file over the log in/app.log, with a database of its own.
type site struct {
	database
	server    *servers.Postgres
	dir, file string
}

const (
	onFiles  = ""
	onStream = "follow: true\nallowed-lateness: 0s\nshards: 1\n"
)

func newSite(t *testing.T, mode, reports string) *site {
	t.Parallel()
	server, err := servers.StartPostgres(false)
	check(t, err)
	t.Cleanup(server.Stop)
	s := &site{database: connect(t, server), server: server, dir: t.TempDir()}
	s.file = filepath.Join(s.dir, "job.yaml")
	check(t, os.Mkdir(filepath.Join(s.dir, "in"), 0o777))
	s.describe(mode, reports)
	return s
}

func (s *site) describe(mode, reports string) {
	text := fmt.Sprintf("input: in/app.log\nout: out\ntime: ts\ndatabase: %s\n%sreports: {%s}\n", s.url, mode, reports)
	check(s.T, os.WriteFile(s.file, []byte(text), 0o666))
}

// log appends an event for each day of May.
func (s *site) log(days ...int) {
	file, err := os.OpenFile(filepath.Join(s.dir, "in", "app.log"), os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o666)
	check(s.T, err)
	for _, day := range days {
		_, err := fmt.Fprintf(file, `{"ts":"2024-05-%02dT10:00:00Z","s":500}`+"\n", day)
		check(s.T, err)
	}
	check(s.T, file.Close())
}

func (s *site) remove(name string) { check(s.T, os.RemoveAll(filepath.Join(s.dir, name))) }

func (s *site) try(command string, flags ...string) cli.Result {
	return cli.Try(s.T, append([]string{command, s.file}, flags...)...)
}

// ask gives the one value that a query selects, or its error.
func (s *site) ask(query string) (answer string) {
	if err := s.QueryRow(s.Context(), "SELECT ("+query+")::text").Scan(&answer); err != nil {
		return err.Error()
	}
	return answer
}

func (s *site) awaitRows(job *running, table string, want int) {
	s.Helper()
	job.until(fmt.Sprint(want, " rows in ", table), func() bool { return s.ask("SELECT count(*) FROM "+table) == fmt.Sprint(want) })
}

func (r *running) awaitWords(text string) {
	r.t.Helper()
	r.until(text, func() bool { return strings.Contains(r.said(), text) })
}

func (r *running) interrupt() cli.Result {
	check(r.t, r.command.Process.Signal(os.Interrupt))
	return r.result()
}

func TestAJobOnAnEmptyVolumeLeavesItsTableAlone(t *testing.T) {
	s := newSite(t, onStream, "daily: {window: day}")
	s.log(1, 2, 3, 4, 5, 6)
	job := start(t, nil, "run", s.file)
	s.awaitRows(job, "daily", 5)
	job.stop()
	s.remove("out")
	s.remove("in/app.log")
	s.log(5, 6)
	for _, flags := range [][]string{nil, {"--dry-run"}} {
		fails(t, s.try("run", flags...), 2, "daily: the table public.daily belongs to another folder", "--discard-history")
	}
	if _, err := os.Stat(filepath.Join(s.dir, "out")); err == nil {
		t.Error("the job that was refused made its folder")
	}

	s.server.Crash()
	job = start(t, nil, "run", s.file)
	job.awaitWords("Waiting for the database")
	check(t, s.server.Start())
	s.Conn = connect(t, s.server).Conn
	job.awaitWords("Alarm, while the job goes on: the table public.daily belongs to another folder")
	fails(t, s.try("status"), 3, "belongs to another folder")
	fails(t, job.interrupt(), 3)
	fails(t, s.try("run", "--discard-history", "--dry-run"), 0, "loses its rows")
	same(t, "the rows", "5", s.ask("SELECT count(*) FROM daily"))

	job = start(t, nil, "run", s.file, "--discard-history")
	s.awaitRows(job, "daily", 1)
	fails(t, s.try("status"), 0, "daily is up to date")
	job.stop()
}

func TestDiscardingHistoryTakesATableOnlyOnce(t *testing.T) {
	s := newSite(t, onStream, "daily: {window: day}")
	s.log(1, 2)
	job := start(t, nil, "run", s.file, "--discard-history")
	s.awaitRows(job, "daily", 1)
	other := newOut(t)
	cli.Run(t, line("incremental % --out % --time ts --window tumbling:1h", filepath.Join(s.dir, "in"), other)...)
	s.table = "daily"
	s.sync(other, "--discard-history")
	s.log(3, 4)
	job.awaitWords("belongs to another folder")
	fails(t, job.interrupt(), 3)
	same(t, "the table", shown(t, other), s.rows())
}

func TestNoFileCanHoldDiscardHistory(t *testing.T) {
	t.Parallel()
	fails(t, cli.Try(t, "run", cli.WriteFile(t, "job.yaml", "out: out\ndiscard-history: true\n")), 2, "job.yaml:2: a file can't hold discard-history")
	config := cli.WriteFile(t, "flags.yaml", "discard-history: true\n")
	fails(t, cli.Try(t, "sync", "out", "postgres://", "--table", "a", "--config", config), 2, "flags.yaml:1: a file can't hold discard-history")
}

func TestAFolderKeepsItsTablesWhenItsResultsStartAgain(t *testing.T) {
	t.Parallel()
	d, f, other := connect(t, nil), newFeed(t), newFeed(t)
	late := []string{"--late-table", d.table + "_late"}
	f.commit(50)
	other.commit(5)
	d.sync(f.out, late...)
	fails(t, cli.Try(t, d.syncArgs(other.out)...), 2, "belongs to another folder", f.out)
	fails(t, cli.Try(t, append([]string{"sync", other.out, d.url, "--table", d.table + "_other"}, late...)...), 2, "_late belongs to another folder")
	for _, args := range [][]string{
		line("incremental % --out % --time ts --key k --window day --full-refresh", f.input, f.out),
		line("forget % --where %", f.out, fmt.Sprint("k=", cli.Show(t, f.out)[0]["key"].(cli.Object)["k"])),
		line("window % --out % --time ts --key k --window tumbling:1h --allowed-lateness 0 --overwrite", f.input, f.out),
	} {
		cli.Run(t, args...)
		d.sync(f.out, late...)
		same(t, "the table after "+args[0], shown(t, f.out), d.rows())
	}
}

func TestATableFollowsItsFolderAgainAfterACopyHasSynced(t *testing.T) {
	t.Parallel()
	d, f, stale := connect(t, nil), newFeed(t), newFeed(t)
	f.commit(30)
	check(t, os.CopyFS(stale.out, os.DirFS(f.out)))
	f.commit(20)
	d.sync(f.out)
	stale.commit(80)
	d.sync(stale.out)
	same(t, "the table after a copy has come as far", shown(t, stale.out), d.rows())
	d.sync(f.out)
	same(t, "the table after the folder's own sync", shown(t, f.out), d.rows())
}

func TestARestoredBackupLeavesItsTableAlone(t *testing.T) {
	s, backup := newSite(t, onFiles, "daily: {window: day}"), newOut(t)
	for day := 1; day <= 3; day++ {
		s.log(day)
		fails(t, s.try("run"), 0)
		if day == 1 {
			check(t, os.CopyFS(backup, os.DirFS(filepath.Join(s.dir, "out"))))
		}
	}
	s.remove("out")
	check(t, os.Rename(backup, filepath.Join(s.dir, "out")))
	s.remove("in/app.log")
	s.log(1)
	s.table = "daily"
	const behind = "the folder is behind the table public.daily"
	fails(t, cli.Try(t, s.syncArgs(filepath.Join(s.dir, "out", "daily"))...), 3, behind, "commit 3, and the folder at 1")
	fails(t, s.try("run", "--dry-run"), 3, behind)
	for range 3 { // Runs that read nothing make up the number of commits.
		fails(t, s.try("run"), 3, behind)
		fails(t, s.try("status"), 3, behind)
	}
	same(t, "the rows", "3", s.ask("SELECT count(*) FROM daily"))
	fails(t, s.try("run", "--discard-history"), 0)
	same(t, "the rows after --discard-history", "1", s.ask("SELECT count(*) FROM daily"))
	fails(t, s.try("run"), 0)
}

func TestATableHasOneReportUnderEitherOfItsNames(t *testing.T) {
	s := newSite(t, onFiles, "a: {window: day}, b: {window: week, table: public.a}")
	s.log(1)
	fails(t, s.try("run"), 2, "the table public.a is also that of the report a")
	fails(t, cli.Try(t, "sync", "out", s.url, "--table", "a", "--late-table", "public.a"), 2, "the same table")
	s.run("CREATE SCHEMA tidemark") // The role's own comes first in the search path.
	s.describe(onFiles, "a: {window: day}, b: {window: week, table: tidemark.a}")
	fails(t, s.try("run", "--discard-history"), 2, "the table tidemark.a is also that of the report a")
}

func TestAColumnThatAViewUsesStaysAsNull(t *testing.T) {
	const (
		with    = `errors: {window: day, agg: [count, "bad=count if s >= 500"], column: ["rate=bad / count"]}, other: {window: day}`
		without = `errors: {window: day, agg: [count, "bad=count if s >= 500"]}, other: {window: day}`
		rates   = "SELECT string_agg(coalesce(rate::text, 'null'), ' ') FROM dashboard"
	)
	s, day := newSite(t, onStream, with), 1
	s.log(day)
	runADay := func(reports string) {
		t.Helper()
		s.describe(onStream, reports)
		job := start(t, nil, "run", s.file)
		s.log(day + 1)
		s.awaitRows(job, "errors", day)
		s.awaitRows(job, "other", day)
		job.stop()
		day++
	}
	runADay(with)
	s.run("CREATE VIEW dashboard AS SELECT * FROM errors")
	s.describe(onStream, without)
	fails(t, s.try("run", "--dry-run"), 0, "keeps the column rate, as null, because the view dashboard uses it")
	runADay(without)
	same(t, "the rates", "null null", s.ask(rates))
	runADay(with)
	same(t, "the rates with the earlier file", "1 1 1", s.ask(rates))

	s.describe(onStream, strings.Replace(with, "bad / count", "string(bad)", 1))
	fails(t, s.try("run", "--dry-run"), 3, "needs another type than numeric, but the view dashboard uses it")
	runADay(without)
	s.run("DROP VIEW dashboard")
	runADay(without)
	same(t, "the column once nothing uses it", "0", s.ask("SELECT count(*) FROM information_schema.columns WHERE column_name = 'rate'"))
}

func TestATablesTroubleIsAnAlarmAndStopsNoReport(t *testing.T) {
	s := newSite(t, onStream, "a: {window: day, key: s}, b: {window: day, key: s}")
	s.log(1, 2)
	job := start(t, nil, "run", s.file)
	s.awaitRows(job, "a", 1)
	s.awaitRows(job, "b", 1)

	s.run("ALTER TABLE a ADD CONSTRAINT only_old CHECK (window_start < '2024-05-02T00:00Z')")
	s.log(3)
	job.awaitWords("a: Alarm, while the job goes on")
	s.log(4)
	s.awaitRows(job, "b", 3)
	fails(t, s.try("status"), 3, "a: PostgreSQL refused the last sync", "only_old")
	s.run("ALTER TABLE a DROP CONSTRAINT only_old")
	s.awaitRows(job, "a", 3)
	fails(t, s.try("status"), 0)
	job.stop()

	s.run("TRUNCATE a")
	fails(t, s.try("status"), 3, "the table public.a has been emptied")
	s.run("DROP TABLE a")
	fails(t, s.try("status"), 3, "the table public.a has been dropped")
	s.run("CREATE TABLE a (mine text)")
	fails(t, s.try("run", "--dry-run"), 3, "wasn't made by Tidemark")
	fails(t, s.try("forget", "--where", "s=500"), 3, "the table a is as it was")
	same(t, "the rows of the other report after forget", "0", s.ask("SELECT count(*) FROM b"))
}

func TestADryRunNamesAMissingPrivilege(t *testing.T) {
	s := newSite(t, onFiles, "")
	s.run("CREATE ROLE etl LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	s.url = strings.Replace(s.url, "tidemark@", "etl@", 1)
	s.describe(onFiles, "daily: {window: day}")
	s.log(1)
	for _, flags := range [][]string{{"--dry-run"}, nil} {
		fails(t, s.try("run", flags...), 3, "the role etl needs CREATE")
	}
	same(t, "the rows of the folder", 1, len(shown(t, filepath.Join(s.dir, "out", "daily"))))
}
