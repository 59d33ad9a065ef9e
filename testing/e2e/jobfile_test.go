package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

func TestEveryFaultOfAJobFileIsGivenWithItsLine(t *testing.T) {
	t.Parallel()
	file := cli.WriteFile(t, "app.yaml", `input: kafka://127.0.0.1:1/events
out: app
time: ts
allowed-lateness: 6m
Max_Future: 1h
corrections: soon
reports:
  opens:
    window: tumbling:1m
    agg: [summ:x]
    input: other
  a/b:
    window: day:Europe/Atlantis
    window: week
    key: {a: b}
`)
	fails(t, cli.Try(t, "run", file), 2, `:5: a job has no setting "Max_Future"; write max-future`, `:6: invalid argument "soon"`, `:10: unknown aggregate`,
		":11: input is for the whole job", ":12: a/b: a report's name", ":13: window: unknown time zone", ":14: window is given twice", ":15: key: it takes no NAME: VALUE")
	left, err := os.ReadDir(filepath.Dir(file))
	check(t, err)
	same(t, "the files beside the job's", 1, len(left))
}

func TestTheJobFileThatInspectPrintsRuns(t *testing.T) {
	t.Parallel()
	file := cli.WriteFile(t, "app.yaml", cli.Run(t, "inspect", filepath.Join(cli.Root(), "run", "sample", "orders.jsonl"), "--job").Stdout)
	says(t, cli.Run(t, "run", file).Stderr, "read 60 new records")
	says(t, cli.Run(t, "run", file).Stderr, "read 0 new records")
	fails(t, cli.Try(t, "status", file, "--max-rejected", "0"), 3, "events: the job has rejected 1 record")
}

func TestTheManualsSchemaIsCurrent(t *testing.T) {
	t.Parallel()
	same(t, "docs/job.schema.json, which 'tidemark run --schema' prints", cli.Run(t, "run", "--schema").Stdout, repositoryFile(t, "docs/job.schema.json"))
}

func TestSentCorrectsAClockAndDryRunWritesNothingInEveryCommand(t *testing.T) {
	t.Parallel()
	input := cli.WriteFile(t, "in.jsonl", `{"t":"2024-05-06T07:00:00Z","sent":"2024-05-06T07:00:05Z","got":"2024-05-06T10:00:05Z"}`+"\n")
	for _, command := range []string{"window --allowed-lateness 1m --out", "incremental --out", "advise --report", "estimate --report"} {
		out := filepath.Join(t.TempDir(), "out.html")
		args := append(words(command), out, input, "--time", "t", "--arrival", "got", "--sent", "sent", "--window", "tumbling:1h")
		cli.Run(t, append(args, "--dry-run")...)
		if _, err := os.Stat(out); err == nil {
			t.Errorf("%s wrote on a dry run", command)
		}
		if cli.Run(t, args...); strings.HasSuffix(command, "--out") {
			same(t, command, "2024-05-06T10:00:00.000Z", cli.Show(t, out)[0]["window_start"])
		}
	}
}
