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

// manualPages gives the text of the README and of each page in docs, by its path.
func manualPages(t *testing.T) map[string]string {
	paths, _ := filepath.Glob(filepath.Join(cli.Root(), "docs", "*.md")) // The pattern is valid.
	pages := map[string]string{"README.md": repositoryFile(t, "README.md")}
	for _, path := range paths {
		pages["docs/"+filepath.Base(path)] = repositoryFile(t, "docs/"+filepath.Base(path))
	}
	return pages
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := manualPages(t)
	pages["CHANGELOG.md"], pages["run/dataflow/README.md"] = repositoryFile(t, "CHANGELOG.md"), repositoryFile(t, "run/dataflow/README.md")
	for page, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+\.\w+)?(?:#([\w-]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			heading := regexp.MustCompile("(?mi)^#+ " + strings.ReplaceAll(link[2], "-", "[ -]") + "$")
			if found := repositoryFile(t, target); link[2] != "" && !heading.MatchString(found) {
				t.Errorf("%s links to a heading that %s doesn't have: %s", page, target, link[2])
			}
		}
	}
}

func TestTheManualStaysShort(t *testing.T) {
	total := 0
	for page, text := range manualPages(t) {
		total += len(words(text))
		if isForUsers := page != "docs/architecture.md" && page != "docs/performance.md"; isForUsers && len(words(text)) > 2000 {
			t.Errorf("%s has %d words, which is over 2,000", page, len(words(text)))
		}
	}
	if total >= 25_000 {
		t.Errorf("the manual has %d words, and should have under 25,000", total)
	}
}

func TestTheManualsServiceOutlastsALeaseAndAnyNumberOfKills(t *testing.T) {
	page := repositoryFile(t, "docs/production.md")
	unit := regexp.MustCompile("(?s)```ini\n(.*?)```").FindStringSubmatch(page)[1]
	says(t, unit, "[Unit]\nStartLimitIntervalSec=0\n", "Restart=on-failure\nRestartSec=")
	cron := regexp.MustCompile("(?s)```cron\n(.*?)```").FindStringSubmatch(page)[1]
	same(t, "the commands that cron's short PATH must find", 0, strings.Count(cron, " tidemark "))
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("skipped: systemd isn't installed, so it can't check the unit")
	}
	file := cli.WriteFile(t, "tidemark-app.service", strings.Replace(unit, "/usr/local/bin/tidemark", cli.Binary(t), 1))
	result := cli.Finish(t, exec.CommandContext(t.Context(), "systemd-analyze", "verify", file))
	if result.Status != 0 || strings.Contains(result.Stderr, "tidemark-app") {
		t.Errorf("systemd finds fault with the unit:\n%s", result.Stderr)
	}
}
