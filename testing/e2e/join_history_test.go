package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// sumOfJoined sums the amounts of the events' matches.
func sumOfJoined(join string) []string {
	return append(words("incremental in --out out --time ts --window day --agg sum_amount=sum:o.amount"), "--join", join)
}

func TestNoMatchOrEventIsDroppedBecauseItsFileHasLeft(t *testing.T) {
	const matches = "the join o would lose the matches"
	first := write(10, "in/app.log", paid(1, 10, 0), "other/a", paid(1, 10, 1))
	more := []string{"in/more", paid(11, 20, 0), "other/b", paid(11, 20, 1)}
	goThrough(t, sumOfJoined("o=other on n within 3h"), map[string][]change{
		"the other's file leaves": {
			first, write(20, append(more, "other/a", gone)...), write(30, "in/again", shifted(1, 10, 0, -1)), refused(matches).with("--full-refresh"),
			write(30, "other/a.gz", gzipped(t, paid(1, 10, 1))), write(30).with("--full-refresh"),
		},
		"its history is discarded": {first, write(10, append(more, "other/a", gone)...).with("--full-refresh --discard-history")},
		"the other is rotated":     {first, refused(asks, "in/more", paid(11, 20, 0), "other/a", paid(11, 20, 1)), write(20, "other/a.1", paid(1, 10, 1))},
		"its rotation is told":     {first, write(20, "in/more", paid(11, 20, 0), "other/a", paid(11, 20, 1)).with("--replaced rotated")},
		"the other rolls":          {first, refused(asks, "in/more", paid(11, 20, 0), "other/a", paid(3, 12, 1)), write(12).with("--replaced rotated")},
		"the other is emptied":     {first, write(20, more...), write(20, "other/a", ""), write(30, "other/a", paid(1, 10, 2))},
		"the other is corrected":   {first, write(18, "other/a", paid(1, 9, 2))},
		"the other's times are":    {first, refused(asks, "other/a", shifted(1, 10, 2, 60)), write(20).with("--replaced corrected")},
		"the other is overwritten": {write(10, "in/a", paid(1, 10, 0), "other/h=1/a", paid(1, 10, 1)), write(18, "other/h=1/a", gone, "other/h=1/b", paid(1, 9, 2))},
		"events leave":             {first, write(10, "in/app.log", gone), write(20, more...), write(30, "other/a", paid(1, 10, 2)), write(30, "in/back", paid(1, 10, 0))},
		"events are rotated":       {first, refused(asks, "in/app.log", paid(11, 20, 0), "other/b", paid(11, 20, 1)), write(20).with("--replaced rotated")},
		"events are corrected":     {first, write(18, "in/app.log", paid(1, 9, 7), "other/a", paid(1, 10, 2))},
		"events roll as their matches change": {
			first, write(22, "in/app.log", paid(3, 12, 0), "other/a", paid(1, 11, 2)).with("--replaced rotated"), refused("rolling export").with("--full-refresh"),
		},
		"events come in another order as their matches change": {first, write(22, "in/b", paid(6, 11, 0)+paid(1, 5, 0), "other/a", paid(1, 11, 2))},
		"their copy is in the input":                           {first, write(20, "in/app.log.1", paid(1, 10, 0), "in/app.log", paid(11, 20, 0), "other/b", paid(11, 20, 1))},
		"a backup is restored": {
			first, write(10, "in/app.log.bak", paid(1, 10, 0), "in/app.log", paid(1, 10, 7)), write(20, append(more, "in/app.log", paid(1, 10, 0))...),
		},
		"a backup stays unread": {first, write(10, "in/app.log.bak", paid(1, 10, 0), "in/app.log", paid(1, 10, 7)), write(20, more...)},
	})
}

func TestALookupIsReplacedWhole(t *testing.T) {
	const events = "in/app.log"
	goThrough(t, sumOfJoined("o=other on n"), map[string][]change{
		"in place":         {write(10, events, paid(1, 10, 0), "other/a", paid(1, 5, 1), "other/b", paid(6, 10, 1)), write(7, "other/a", paid(1, 1, 2))},
		"under a new name": {write(10, events, paid(1, 10, 0), "other/a", paid(1, 10, 1)), write(4, "other/a", gone, "other/b", paid(1, 2, 2))},
		"in new parts":     {write(10, events, paid(1, 10, 0), "other/a", paid(1, 10, 1)), write(18, "other/a", gone, "other/b", paid(2, 5, 2), "other/c", paid(6, 11, 2))},
		"a part leaves":    {write(10, events, paid(1, 10, 0), "other/a", paid(1, 5, 1), "other/b", paid(6, 10, 1)), write(5, "other/a", gone)},
		"the log is rotated as it changes": {
			write(4, events, paid(1, 4, 0), "other/a", paid(1, 8, 1)), write(8, events, paid(5, 8, 0), "other/a", paid(1, 9, 1)).with("--replaced rotated"),
		},
	})
}

func TestWhatIsForgottenStaysErasedThroughAJoin(t *testing.T) {
	t.Parallel()
	const users = "id,email\n1,ann@example.com\n2,bob@example.com\n"
	for _, where := range words("u.email=ann@example.com email=ann@example.com") {
		for flags, want := range map[string]string{"--key u.email --agg last:u.email": "bob@example.com", "--key n --agg last:u.email": "<nil> bob@example.com"} {
			dir := t.TempDir()
			run := func(c change) {
				c.apply(t, dir)
				fails(t, tryIn(t, dir, slices.Concat(words("incremental in --out out --time ts --window day "+flags+" "+c.flags), []string{"--join", "u=users.csv on n=id"})...), 0)
			}
			run(write(0, "in/1", paid(1, 2, 0), "users.csv", users))
			fails(t, tryIn(t, dir, "forget", "out", "--where", where), 0)
			for _, c := range []change{write(0, "in/2", shifted(1, 2, 0, 60)), write(0, "users.csv", users+"3,cy@example.com\n"), write(0).with("--full-refresh")} {
				run(c)
				same(t, "the files with the value", nil, filesHolding(t, filepath.Join(dir, "out"), "ann@example.com"))
				same(t, "the rows", words(want), csvOf(t, filepath.Join(dir, "out"), "last_u.email"))
			}
		}
	}
}

func TestOneForgetReachesAJoinsRecordsAndTheHealedStates(t *testing.T) {
	t.Parallel()
	opens := secondLine(9000, `"n":3,"user":"bob@example.com"`) + secondLine(5, `"n":1,"user":"ann@example.com"`) + secondLine(6, `"n":2,"user":"bob@example.com"`) +
		`{"ts":"soon","n":1,"user":"ann@example.com"}` + "\n"
	for _, command := range []string{"window --allowed-lateness 0 --overwrite", "incremental"} {
		for _, where := range words("o.user=ann@example.com user=ann@example.com") {
			dir := folderOf(t, map[string]string{"sent": paid(1, 2, 0), "opens": opens})
			out, run := filepath.Join(dir, "out"), append(words(command+" sent --out out --time ts --window day --key o.user"), "--join", "o=opens on n within 1h")
			fails(t, tryIn(t, dir, run...), 0)
			if said := cli.Run(t, "forget", out, "--where", where).Stdout; strings.Contains(said, "still in") || strings.Contains(said, "not a key") {
				t.Error(said)
			}
			for _, next := range [][]string{{"replay", out}, run, {"replay", out}} {
				fails(t, tryIn(t, dir, next...), 0)
				same(t, "the files with the value", nil, filesHolding(t, out, "ann@example.com"))
			}
			same(t, "the rows", []string{"bob@example.com,1"}, csvOf(t, out, "o.user count"))
		}
	}
}

func TestAStoredJoinGoesOnWithoutItsArchivedEvents(t *testing.T) {
	s := newStoredFolder(t)
	check(t, os.Remove(filepath.Join(s.dir, "events", "1.jsonl")))
	s.write("events/3.jsonl", furtherMessages[2:]...)
	args := slices.Concat(words("incremental events --out incremental-join --key r.region"), storedMinutes, []string{"--join", "r=regions.csv on k"}, storedOpens, storedEnds)
	s.run(nil, args)
	same(t, "the events", 10, totalOf(t, filepath.Join(s.dir, "incremental-join"), "count"))
}

// A folder of format 3 has no stored events, so its first run stores them.
func TestAStoredJoinFollowsAChangedLookupAndThenNeedsNoOldFiles(t *testing.T) {
	s := newStoredFolder(t)
	args := slices.Concat(words("incremental events --out incremental-join --key r.region"), storedMinutes, []string{"--join", "r=regions.csv on k"}, storedOpens, storedEnds)
	for _, region := range words("east west") {
		s.write("regions.csv", "k,region", "a,"+region, "b,"+region, "c,"+region)
		s.run(nil, args)
		same(t, "the rows", []string{region + ",2", region + ",1", region + ",4"}, csvOf(t, filepath.Join(s.dir, "incremental-join"), "r.region count"))
		check(t, os.RemoveAll(filepath.Join(s.dir, "events", "1.jsonl")))
	}
}

func TestNamedSessionsWithACursorTakeAJoinAndVersions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	args := append(words("incremental in --out out --time ts --cursor got --lookback 1h --session visit --id n --version v --agg total=sum:o.price"), "--join", "o=prices.csv on item")
	const event = `{"ts":"2024-05-06T10:00:00Z","got":"2024-05-06T%s:00Z","visit":%q,"n":%d,"v":%d,"item":%q}` + "\n"
	for _, c := range []struct {
		change
		want string
	}{
		{write(0, "prices.csv", "item,price\nx,1\ny,10\n", "in/1", fmt.Sprintf(event+event, "10:00", "a", 1, 1, "x", "15:00", "a", 2, 1, "x")), "a,2"},
		{write(0, "in/1", gone, "in/2", fmt.Sprintf(event, "16:00", "b", 2, 2, "y")), "a,1 b,10"},
		{write(0, "in/3", fmt.Sprintf(event, "11:00", "c", 3, 1, "x"), "prices.csv", "item,price\nx,2\ny,20\n"), "a,2 b,20"},
		{write(0).with("--lookback 6h"), "a,2 b,20 c,2"},
	} {
		c.apply(t, dir)
		fails(t, tryIn(t, dir, slices.Concat(args, words(c.flags))...), 0)
		same(t, "the sessions", words(c.want), csvOf(t, filepath.Join(dir, "out"), "session_id total"))
	}
}
