package api_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// testdata/released holds the programs, commands and flags of the manual of the last release, 4146313.
// One may change only together with an upgrade step in CHANGELOG.md.

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func releasedCopy(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/released")))
	for name, from := range map[string]string{"go.mod": "go.mod", "go.sum": "go.sum", "orders.jsonl": "run/sample/orders.jsonl"} {
		data, err := os.ReadFile(filepath.Join(cli.Root(), from))
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

func succeed(t *testing.T, dir string, words ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), words[0], words[1:]...)
	command.Dir, command.Env = dir, append(os.Environ(), "PATH="+filepath.Dir(cli.Binary(t))+string(filepath.ListSeparator)+os.Getenv("PATH"))
	result := cli.Finish(t, command)
	if result.Status != 0 {
		t.Fatalf("%v: exit status %d\n%s%s", words, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func TestTheReleasedProgramsRunInAnotherModule(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped: it links four programs")
	}
	t.Parallel()
	dir, path := releasedCopy(t), strings.TrimSuffix(module, "/")
	succeed(t, dir, "go", "mod", "edit", "-module=example.com/released", "-require="+path+"@v0.0.0", "-replace="+path+"="+cli.Root())
	printed := succeed(t, dir, "go", "test", "-count=1", "-v", "-vet=off", "./...")
	for _, name := range []string{"ExampleAggregate", "ExampleLive", "ExampleBackfill", "TestAForgottenOrderIsLate", "TestAStoreIsReplayed"} {
		if !strings.Contains(printed, "--- PASS: "+name) {
			t.Errorf("%s did not run:\n%s", name, printed)
		}
	}
}

func TestTheReleasedCommandsRun(t *testing.T) {
	t.Parallel()
	succeed(t, releasedCopy(t), "sh", "-ex", "commands.sh")
}

func TestEveryReleasedFlagRemains(t *testing.T) {
	t.Parallel()
	released, err := os.ReadFile("testdata/released/flags.txt")
	check(t, err)
	for line := range strings.Lines(string(released)) {
		words := strings.Fields(line)
		help := cli.Run(t, words[0], "--help").Stdout
		for _, flag := range words[1:] {
			if strings.Contains(help, "      "+flag+" ") {
				continue
			}
			// The parser stops at the first fault, and the last flag is one.
			if said := cli.Try(t, words[0], flag+"=1", "--no-such-flag").Stderr; strings.Contains(said, "unknown flag: "+flag+"\n") {
				t.Errorf("tidemark %s no longer takes %s", words[0], flag)
			}
		}
	}
}
