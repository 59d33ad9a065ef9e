package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// A filesJob is a job file whose input is the folder in beside it.
type filesJob struct {
	landing
	file string
}

func newFilesJob(t *testing.T, text string) filesJob {
	dir := t.TempDir()
	j := filesJob{landing{t: t, in: filepath.Join(dir, "in"), out: filepath.Join(dir, "out")}, filepath.Join(dir, "job.yaml")}
	check(t, os.Mkdir(j.in, 0o777))
	j.write(text)
	return j
}

func (j filesJob) write(text string) {
	check(j.t, os.WriteFile(j.file, []byte("input: in\nout: out\ntime: ts\n"+text), 0o666))
}

// do runs a command with the job file as its first argument.
func (j filesJob) do(line string) cli.Result {
	command, rest, _ := strings.Cut(line, " ")
	return cli.Try(j.t, append([]string{command, j.file}, words(rest)...)...)
}

// column gives one column of the rows that a command prints as JSON.
func (j filesJob) column(line, name string) (cells []string) {
	j.t.Helper()
	result := j.do(line + " --format json")
	fails(j.t, result, 0)
	for _, row := range cli.Objects(j.t, result.Stdout) {
		cells = append(cells, fmt.Sprint(row[name]))
	}
	return cells
}

func TestAJobOnFilesIsEstimatedAsItsInputIs(t *testing.T) {
	t.Parallel()
	orders, err := os.ReadFile(minutesOfOrders(t))
	check(t, err)
	j := newFilesJob(t, `arrival: at
estimate: true
reports:
  shops: {window: "tumbling:1m", key: [shop], agg: [count, "distinct:clerk", "sum:amount"]}
  visits: {window: "session:5m", key: [clerk]}
`)
	j.put("orders.csv", string(orders))
	want := cli.Run(t, append([]string{"estimate", j.in}, words("--time ts --arrival at --window tumbling:1m --key shop --agg count --agg sum:amount --json")...)...)
	same(t, "estimate, before any run", want.Stdout, j.do("estimate shops --json").Stdout)
	fails(t, j.do("run"), 0)
	agrees(t, "of the folder", filepath.Join(j.out, "shops"), want)
	same(t, "show with the job file", estimatesOf(cli.Objects(t, want.Stdout)), estimatesOf(cli.Objects(t, j.do("show shops --estimate --format json").Stdout)))
	fails(t, j.do("show visits --estimate"), 2, "sessions")
}

func TestEveryCommandTakesTheJobFile(t *testing.T) {
	t.Parallel()
	j := newFilesJob(t, `reports:
  denmark: {window: "tumbling:1m", where: [country=DK]}
  named: {window: "tumbling:1m", join: ["c=countries.csv on country"], key: [c.name], filter: ["c.name != 'Sweden'"]}
`)
	check(t, os.WriteFile(filepath.Join(filepath.Dir(j.file), "countries.csv"), []byte("country,name\nDK,Denmark\nSE,Sweden\n"), 0o666))
	j.put("a.jsonl", secondLine(0, `"country":"DK"`), secondLine(600, `"country":"SE"`), secondLine(30, `"country":"DK"`))
	fails(t, j.do("run"), 0)
	same(t, "show", []string{"2"}, j.column("show denmark", "count"))
	fails(t, j.do("show"), 2, "several reports, so name one after it: denmark, named")
	fails(t, j.do("show norway"), 2, `has no report "norway"; it has denmark, named`)
	fails(t, j.do("sync"), 2, "names no database")
	for _, command := range []string{"replay", "compact", "status"} {
		all, one := j.do(command), j.do(command+" named")
		fails(t, all, 0)
		says(t, all.Stdout, "out/denmark", "out/named")
		same(t, command+" of one report tells of the other", false, strings.Contains(one.Stdout, "denmark"))
	}
	advice := func(flags string) string {
		return cli.Run(t, append([]string{"advise", j.in, "--time", "ts", "--json"}, words(flags)...)...).Stdout
	}
	same(t, "the advice for the job", advice(""), j.do("advise --json").Stdout)
	same(t, "the advice for a report with a join", advice("--window tumbling:1m"), j.do("advise named --json").Stdout)
	same(t, "the advice with a flag of its own", advice("--window day --where country=SE --id ts --id country"), j.do("advise named --json --window day --where country=SE --id ts --id country").Stdout)
}

func TestAReportMergesAnothersSettings(t *testing.T) {
	t.Parallel()
	j := newFilesJob(t, `reports:
  denmark: &daily
    window: day
    agg: [sum:n]
    where: [country=DK]
  sweden: &sweden
    <<: *daily
    where: [country=SE]
  both:
    <<: [{agg: [sum:n, count]}, *sweden]
`)
	j.put("a.csv", "ts,country,n\n2024-05-06T10:00:00Z,DK,1\n2024-05-06T10:00:01Z,SE,10\n")
	fails(t, j.do("run"), 0)
	same(t, "the sums", []string{"1", "10", "10"}, append(append(j.column("show denmark", "sum_n"), j.column("show sweden", "sum_n")...), j.column("show both", "sum_n")...))
	same(t, "the count of the first that is merged", []string{"1"}, j.column("show both", "count"))
	j.write("reports:\n  a: &a\n    window: day\n    <<: *a\n  b:\n    window: day\n    <<: 3\n")
	fails(t, j.do("run"), 2, ":5: these settings are merged into themselves", ":10: what << merges in must be lines of NAME: VALUE")
}

func TestAJobGainsAField(t *testing.T) {
	t.Parallel()
	j := newFilesJob(t, "reports: {r: {window: day}}")
	j.put("1.jsonl", secondLine(0, `"price":2,"n":1`))
	fails(t, j.do("run"), 0)
	j.write(`field: ["total=price * n"]` + "\n" + `reports: {r: {window: day, agg: [count, "sum:total"]}, big: {window: day, filter: ["total > 5"]}}`)
	j.put("2.jsonl", secondLine(86400, `"price":3,"n":4`))
	fails(t, j.do("run"), 0, "r: The field total is new.")
	same(t, "the sums", []string{"<nil>", "12"}, j.column("show r", "sum_total"))
	same(t, "the new report", []string{"1"}, j.column("show big", "count"))
}

func TestARenamedFieldGainsAFallback(t *testing.T) {
	t.Parallel()
	const reports = `reports: {revenue: {window: day, agg: ["sum:amount"]}, orders: {window: day}}`
	j := newFilesJob(t, reports)
	j.put("1.jsonl", secondLine(0, `"amount":1`), secondLine(86400, `"amount":2`), secondLine(86401, `"amount_eur":20`))
	fails(t, j.do("run"), 0)
	j.write(`field: ["amount=amount_eur"]` + "\n" + reports)
	fails(t, j.do("run"), 2, "revenue: ", "it may only gain a fallback, as in 'amount=amount ?? OTHER'")
	j.write(`field: ["amount=amount ?? amount_eur"]` + "\n" + reports)
	j.put("2.jsonl", secondLine(2*86400, `"amount_eur":300`))
	result := j.do("run")
	fails(t, result, 0, "revenue: The field amount has gained a fallback, which applies from now")
	same(t, "whether the other report is concerned", false, strings.Contains(result.Stderr, "orders: The"))
	same(t, "the sums", []string{"1", "2", "300"}, j.column("show revenue", "sum_amount"))
	fails(t, j.do("run --full-refresh"), 0)
	same(t, "the sums after a refresh", []string{"1", "22", "300"}, j.column("show revenue", "sum_amount"))
}

func TestChangesAndHistorySayWhatChangedAndWhy(t *testing.T) {
	t.Parallel()
	j := newFilesJob(t, `reports: {r: {window: day, join: ["p=prices.csv on item"], agg: ["sum:p.price"]}}`)
	price := func(text string) {
		check(t, os.WriteFile(filepath.Join(filepath.Dir(j.file), "prices.csv"), []byte("item,price\na,"+text+"\n"), 0o666))
	}
	price("1")
	var commits []string
	for _, name := range []string{"first.jsonl", "second.jsonl", "third.jsonl"} {
		j.put(name, secondLine(len(commits), `"item":"a"`))
		fails(t, j.do("run"), 0)
		commits = append(commits, fmt.Sprint(cli.Summary(t, filepath.Join(j.out, "r"))["generation"]))
	}
	price("100")
	fails(t, j.do("run"), 0)
	for range 2 {
		says(t, j.do("show --changes --format csv --since "+commits[1]).Stdout, ",2,300")
		says(t, j.do("show --changes --format csv").Stdout, ",1,300")
		causes := j.column("show --history", "cause")
		for i, want := range []string{"first.jsonl", "second.jsonl", "third.jsonl", "prices.csv"} {
			says(t, causes[i], want)
		}
		same(t, "whether the third revision names an earlier file", false, strings.Contains(causes[2], "second"))
		fails(t, j.do("compact"), 0)
	}
}

func TestMinAndMaxTakeTimes(t *testing.T) {
	t.Parallel()
	j := newFilesJob(t, `reports: {r: {window: day, agg: ["min:ts", "max:ts"]}}`)
	j.put("a.csv", "ts\n2024-05-06T12:00:00+02:00\n2024-05-06 09:30:00\n2024-05-06T11:00:00Z\n")
	fails(t, j.do("run"), 0)
	same(t, "the least", []string{"2024-05-06T09:30:00.000Z"}, j.column("show", "min_ts"))
	same(t, "the greatest", []string{"2024-05-06T11:00:00.000Z"}, j.column("show", "max_ts"))
}

func TestADryRunOnFilesTriesTheSettings(t *testing.T) {
	t.Parallel()
	j := newFilesJob(t, `reports: {r: {window: day, agg: ["sum:shop"]}}`)
	j.put("a.jsonl", secondLine(0, `"shop":"north"`))
	fails(t, j.do("run --dry-run"), 1, "shop")
}

func TestRollingLocalDaysFollowTheClocks(t *testing.T) {
	t.Parallel()
	// Copenhagen's clocks went forward on 31 March. Each event is half an hour after a local midnight.
	out := window(t, cli.WriteFile(t, "e.csv", "ts\n2024-03-29T23:30:00Z\n2024-03-31T22:30:00Z\n"), words("--time ts --window sliding:3d/1d:Europe/Copenhagen --allowed-lateness 0"))
	var got []string
	for _, row := range cli.Show(t, out) {
		got = append(got, fmt.Sprintf("%.13s %.13s %v", row["window_start"], row["window_end"], row["count"]))
	}
	same(t, "the windows", []string{
		"2024-03-27T23 2024-03-30T23 1", "2024-03-28T23 2024-03-31T22 1", "2024-03-29T23 2024-04-01T22 2", "2024-03-30T23 2024-04-02T22 1", "2024-03-31T22 2024-04-03T22 1",
	}, got)
}

func TestAJobOnFilesTellsANoteOnceAndSilenceIsAnAlarm(t *testing.T) {
	t.Parallel()
	j := newFilesJob(t, "max-silence: 1h\nreports: {a: {window: day, key: [user]}, b: {window: week}}")
	j.put("a.jsonl", secondLine(0), secondLine(1, `"user":"ann"`), `{"ts":"soon"}`+"\n")
	same(t, "how often the record is told of", 1, strings.Count(j.do("run").Stderr, "soon"))
	fails(t, j.do("status"), 0)
	last := cli.Objects(t, j.do("status a --json").Stdout)[0]["reports"].(cli.Object)["a"].(cli.Object)["last_event_at"].(string)
	fails(t, j.do("run"), 0)
	fails(t, j.do("forget --where user=ann"), 0)
	fails(t, j.do("status a --max-silence 1ms"), 3, "no event has come since "+last, "the runs have found nothing new")
}

func TestHelpLeadsWithTheMainFlagsAndHasTheRunnersOnRequest(t *testing.T) {
	t.Parallel()
	help := cli.Run(t, "window", "--help").Stdout
	_, flags, _ := strings.Cut(help, " flags:")
	same(t, "the first flags", []string{" --time", " --window", " --allowed-lateness", " --out"}, regexp.MustCompile(` --[a-z-]+`).FindAllString(flags, 4))
	same(t, "whether it has Flink's flags", false, strings.Contains(help, "--endpoint"))
	says(t, help, "tidemark help runners")
	says(t, cli.Run(t, "help", "runners").Stdout, "--runner", "--endpoint", "--project")
}
