package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

func repositoryFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(cli.Root(), name))
	check(t, err)
	return string(data)
}

func readmeBlocks(t *testing.T, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?sm)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(repositoryFile(t, "README.md"), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("the README has no %s block", language)
	}
	return blocks
}

// sampleCopy gives a folder in which the docs' commands find the sample.
func sampleCopy(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(filepath.Join(dir, "run", "sample"), os.DirFS(filepath.Join(cli.Root(), "run", "sample"))))
	return dir
}

// runScript runs commands from the docs, which must succeed, and gives what they printed.
func runScript(t *testing.T, dir, script string) string {
	t.Helper()
	// The command is built already, and this test is part of "go test".
	script = strings.NewReplacer("go run ./run/tidemark", "tidemark", "go install ", ": ", "go tool ", ": ", "tidemark demo", ": ").Replace(script)
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
	shell.Dir, shell.Env = dir, append(os.Environ(), "PATH="+filepath.Dir(cli.Binary(t))+string(filepath.ListSeparator)+os.Getenv("PATH"))
	result := cli.Finish(t, shell)
	fails(t, result, 0)
	return result.Stderr + result.Stdout
}

func TestTheReadmesCommandsRunTwiceAndSayWhatItShows(t *testing.T) {
	t.Parallel()
	dir := sampleCopy(t)
	for range 2 {
		printed := runScript(t, dir, strings.Join(readmeBlocks(t, "sh"), ""))
		for line := range strings.Lines(strings.Join(readmeBlocks(t, "text"), "")) {
			says(t, printed, strings.TrimSpace(line))
		}
	}
}

func TestTheReadmesCodeIsAnExampleThatRuns(t *testing.T) {
	for _, block := range readmeBlocks(t, "go") {
		says(t, strings.Join(words(repositoryFile(t, "examples/revenue/revenue.go")), " "), strings.Join(words(block), " "))
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(filepath.Join(cli.Root(), "docs", "*.md"))
	for _, page := range append(pages, filepath.Join(cli.Root(), "README.md")) {
		text, err := os.ReadFile(page)
		check(t, err)
		for _, link := range regexp.MustCompile(`\]\(([^):# ]+\.\w+)[)#]`).FindAllSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), string(link[1]))); err != nil {
				t.Errorf("%s links to %s, which is missing", filepath.Base(page), link[1])
			}
		}
	}
}
