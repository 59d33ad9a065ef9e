package e2e_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

const sentNotifications = `{"ts":"2024-05-06T10:00:00Z","notification":1,"campaign":"a"}
{"ts":"2024-05-06T10:10:00Z","notification":2.0,"campaign":"a"}
{"ts":"2024-05-06T11:00:00Z","notification":3,"campaign":"a"}
`

func folderOf(t *testing.T, contents map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range contents {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	return dir
}

func TestTheManualsJoinsAndAmendmentsHeal(t *testing.T) {
	t.Parallel()
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(repositoryFile(t, "docs/joins.md"), -1)
	dir := folderOf(t, map[string]string{
		"sent.jsonl": sentNotifications,
		"opens.jsonl": `{"ts":"2024-05-06T10:30:00Z","notification":1}
{"ts":"2024-05-06T11:30:01Z","notification":3}
{"ts":"2024-05-06T10:11:00Z","notification":"2","user":"ann@example.com"}
{"notification":4}
`,
		"orders.jsonl": `{"order":1,"placed":"2024-05-06T10:00:00Z","updated":"2024-05-06T10:00:00Z","amount":10,"status":"new"}
{"order":2,"placed":"2024-05-06T11:00:00Z","updated":"2024-05-06T11:00:00Z","amount":5}
{"order":2,"placed":"2024-05-06T11:00:00Z","updated":"2024-05-06T12:00:00Z","amount":7}
{"order":3,"placed":"2024-05-09T10:00:00Z","updated":"2024-05-09T10:00:00Z","amount":1}
{"order":1,"updated":"2024-05-09T11:00:00Z","status":"cancelled"}
`,
	})
	out := filepath.Join(dir, "out")
	for i, c := range [][3]string{{"opened", "1 0", "2 0"}, {"sum_amount", "17 1", "7 1"}} {
		check(t, os.RemoveAll(out))
		said := runScript(t, dir, blocks[i][1])
		same(t, "the first results", words(c[1]), csvOf(t, out, c[0]))
		if i == 0 {
			says(t, said, "The join open matched 1 event of 3 (33.33%). Of its 4 records, 1 came late and 1 couldn't be read.", "tidemark replay")
			same(t, "the late record", []string{"10:11,open"}, csvOf(t, out, "event_time input", "--late"))
			fails(t, cli.Try(t, "status", out, "--max-late", "0", "--verify"), 3, "lack 1 late event")
		}
		cli.Run(t, "compact", out)
		cli.Run(t, "replay", out)
		same(t, "the results after a replay", words(c[2]), csvOf(t, out, c[0]))
		cli.Run(t, "status", out, "--max-late", "0", "--verify")
		if i == 0 {
			cli.Run(t, "forget", out, "--where", "user=ann@example.com")
			same(t, "the late records after forget", 0, len(cli.Show(t, out, "--late")))
		}
	}
}

func TestAJoinSaysWhatIsWrongWithIt(t *testing.T) {
	t.Parallel()
	dir := folderOf(t, map[string]string{"sent.jsonl": sentNotifications, "twice.csv": "id,name\na,one\na,one\na,two\n", "names.csv": "id;price\nA;1,5\n"})
	try := func(join string, flags ...string) cli.Result {
		command := cli.Command(t, append(words("window sent.jsonl --time ts --window day --allowed-lateness 0 --overwrite --out out"), append(flags, "--join", join)...)...)
		command.Dir = dir
		return cli.Finish(t, command)
	}
	fails(t, try("c=twice.csv on campaign=id"), 1, "twice.csv:2 and twice.csv:4 both have the key")
	fails(t, try("c=names.csv on campaign"), 1, `the join c:`, `"campaign"`)
	fails(t, try("c=names.csv on campagne=id"), 1, `"campagne"`)
	fails(t, try("c=names.csv on campaign=id", "--key", "c.cost"), 1, `"cost"`)
	fails(t, try("c=names.csv on campaign=id within 1h"), 1, "at FIELD")
	fails(t, try("c=names.csv on campaign=id within"), 2, "not a duration")
	fails(t, try("names.csv"), 2, "NAME=INPUT on FIELD")
	fails(t, try("c=names.csv on campaign=id", "--field", "x=c.price", "--id", "x"), 2, "x has the name of a --join or comes from one")
	fails(t, try("c=names.csv on campaign=id"), 0, `matched no event. One event has the key "a", and one record of names.csv has "A"`)
	check(t, os.WriteFile(filepath.Join(dir, "one.csv"), []byte("id,name\na,spring\n"), 0o666))
	fails(t, try("campaign=one.csv on campaign=id", "--key", "campaign", "--key", "campaign.name"), 0)
	same(t, "a join that is named after its field", []string{"a,spring"}, csvOf(t, filepath.Join(dir, "out"), "campaign campaign.name"))
	fails(t, try("c=names.csv on big=id", "--field", "big=upper(campaign)", "--agg", "sum:c.price"), 0)
	same(t, "a sum of numbers with a decimal comma", []string{"4.5"}, csvOf(t, filepath.Join(dir, "out"), "sum_c.price"))
}

func TestAFileJoinedWithItselfMatchesNoEventToItself(t *testing.T) {
	t.Parallel()
	line := func(clock, user string) string {
		return `{"t":"2024-05-06T` + clock + `:00Z","user":"` + user + "\"}\n"
	}
	input, out := cli.WriteFile(t, "in.jsonl", line("10:00", "a")+line("10:01", "b")+line("10:01", "b")+line("10:02", "a")+line("10:30", "a")), t.TempDir()
	cli.Run(t, append(words("window --time t --window day --allowed-lateness 0 --key user --out "+out), input,
		"--join", "next="+input+" on user within 5m", "--field", "gap=next.t - t", "--agg", "count if next != nil", "--agg", "max:gap")...)
	same(t, "the rows", []string{"a,1,120", "b,2,0"}, csvOf(t, out, "user count_if max_gap"))
}

func TestALookupThatChangesMovesEventsToTheirKey(t *testing.T) {
	t.Parallel()
	dir := folderOf(t, map[string]string{
		"sent.jsonl": sentNotifications, "names.csv": "id,name\nb,other\n",
		"app.yaml": "input: sent.jsonl\nout: app\ntime: ts\njoin: c=names.csv on campaign=id\nreports: {days: {window: day, key: c.name}}\n",
	})
	file, out := filepath.Join(dir, "app.yaml"), filepath.Join(dir, "app", "days")
	cli.Run(t, "run", file)
	same(t, "before", []string{"<nil>,3"}, csvOf(t, out, "c.name count"))
	check(t, os.WriteFile(filepath.Join(dir, "names.csv"), []byte("id,name\nb,other\na,spring\n"), 0o666))
	for _, changed := range []string{"2 rows", "0 rows"} {
		says(t, cli.Run(t, "run", file).Stderr, "read 0 new records from 0 files, which changed "+changed)
	}
	same(t, "the history", "<nil>,3,new <nil>,<nil>,retracted spring,3,new", strings.Join(csvOf(t, out, "c.name count change", "--history"), " "))
	same(t, "the count of records", int64(3), cli.Int(t, cli.Summary(t, out), "read"))
}
