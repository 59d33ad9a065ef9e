package live_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-stream/tidemark/internal/input/demo"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/internal/stream/pubsub/pubsubtest"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// pagesRunElsewhere have commands that need more than this test sets up, and each has a test of its own.
var pagesRunElsewhere = []string{"joins.md", "own-pipeline-on-flink.md", "runners.md", "performance.md"}

const aVisit = `{"ts":"2024-05-06T10:00:00Z","received":"2024-05-06T10:00:01Z","path":"/","visit":"v","user":"u"}` + "\n"

// manualFiles are those that the manual's commands name, besides the sample and the demo's.
var manualFiles = map[string]string{
	"app.log":            "2024-05-06 10:00:00 INFO started\n",
	"orders.csv":         "date,clock,shop,price,quantity\n2024-05-06,10:00:00,north,2.5,4\n",
	"access.jsonl":       aVisit,
	"events/1.jsonl":     aVisit,
	"enriched/1.csv":     "event_id,domain_sessionid,collector_tstamp,derived_tstamp\n1,s,2024-05-06 10:00:01,2024-05-06 10:00:00\n",
	"run/kafka/start":    "#!/bin/sh\n", // The test has a broker already, and so for Flink.
	"run/flink/start":    "#!/bin/sh\n",
	"run/flink/stop":     "#!/bin/sh\n",
	"archive/taps.jsonl": "", // It gets the day that the topic has.
}

var (
	manualBlock = regexp.MustCompile("(?sm)^```(sh|text|yaml)\n(.*?)^```")
	namedFile   = regexp.MustCompile(`^# (\S+\.yaml)\n`)
	// endlessCommand finds those that run until they are stopped, and caughtUp a status line that says so.
	endlessCommand = regexp.MustCompile(`window (kafka|pubsub)://|--follow|^tidemark run \S+$`)
	caughtUp       = regexp.MustCompile(`(85,541|\b1) read`)
)

func TestKafkaTheManualsCommandsPrintWhatItShows(t *testing.T) {
	t.Parallel()
	pages, _ := filepath.Glob(filepath.Join(cli.Root(), "docs", "*.md")) // The pattern is valid.
	for _, page := range pages {
		if name := filepath.Base(page); !slices.Contains(pagesRunElsewhere, name) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				followPage(t, name, nil)
			})
		}
	}
}

func TestTheManualsCommandRunsOnFlink(t *testing.T) {
	runner := flinkRunner(t)
	followPage(t, "runners.md", []string{"127.0.0.1:8099", runner[slices.Index(runner, "--endpoint")+1]})
}

// followPage runs each command in turn, and checks that each block of text has only lines that the commands before it printed.
func followPage(t *testing.T, name string, addresses []string) {
	data, err := os.ReadFile(filepath.Join(cli.Root(), "docs", name))
	if err != nil {
		t.Fatal(err)
	}
	page, printed := string(data), ""
	if !strings.Contains(page, "```sh") {
		return
	}
	r := newReader(t, page)
	for _, block := range manualBlock.FindAllStringSubmatch(strings.NewReplacer(append(r.addresses, addresses...)...).Replace(page), -1) {
		switch language, text := block[1], block[2]; language {
		case "yaml":
			if file := namedFile.FindStringSubmatch(text); file != nil {
				r.write(file[1], text)
			}
		case "sh":
			printed = ""
			for command := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
				printed += r.do(strings.TrimSpace(command))
			}
		case "text":
			for line := range strings.Lines(text) {
				if !strings.Contains(printed, strings.TrimSpace(line)) {
					t.Errorf("the page shows %q, and the commands printed:\n%s", line, printed)
				}
			}
		}
	}
}

// A reader has what someone who follows a page would: the sample, some files, and the servers that the page names.
type reader struct {
	t           *testing.T
	dir         string
	environment []string
	// addresses has pairs of one in the page and the one to use.
	addresses []string
}

func newReader(t *testing.T, page string) *reader {
	r := &reader{t: t, dir: t.TempDir()}
	r.environment = append(os.Environ(), "PATH="+filepath.Dir(cli.Binary(t))+string(filepath.ListSeparator)+os.Getenv("PATH"))
	if err := os.CopyFS(filepath.Join(r.dir, "run", "sample"), os.DirFS(filepath.Join(cli.Root(), "run", "sample"))); err != nil {
		t.Fatal(err)
	}
	for name, text := range manualFiles {
		r.write(name, text)
	}
	if !strings.Contains(page, "--out out") {
		r.do("tidemark window run/sample/orders.jsonl --time ts --key shop --window tumbling:1m --allowed-lateness 30s --out out")
	}
	if strings.Contains(page, "postgres://localhost") {
		r.addresses = append(r.addresses, "postgres://localhost/analytics", "'"+newRunJob(t, "", "").database.URL+"'")
	}
	if strings.Contains(page, "kafka://127") {
		broker := kafkatest.Start(t)
		topic := broker.Topic(1)
		r.addresses = append(r.addresses, "kafka://127.0.0.1:9092/taps", broker.Address(topic))
		if !strings.Contains(page, "tidemark demo --to") {
			var day []string
			for _, e := range demo.Day(1) {
				day = append(day, string(e.AppendJSON(nil)))
			}
			broker.Send(topic, 0, day...)
			r.write("archive/taps.jsonl", strings.Join(day, "\n"))
		}
	}
	if strings.Contains(page, "pubsub://") {
		fake := pubsubtest.Start(t, "phones", "dau")
		fake.Send("phones", `{"created":"2024-05-06T10:00:00Z","event_id":1,"user":"u"}`)
		r.environment, r.addresses = append(r.environment, fake.Environment()), append(r.addresses, "projects/shop/", "projects/p/")
	}
	return r
}

func (r *reader) write(name, text string) {
	path := filepath.Join(r.dir, name)
	err := os.MkdirAll(filepath.Dir(path), 0o777)
	if err == nil {
		err = os.WriteFile(path, []byte(text), 0o777)
	}
	if err != nil {
		r.t.Fatal(err)
	}
}

// do gives what a command printed. It stops one that would go on, once that has read its input.
func (r *reader) do(command string) string {
	if strings.HasPrefix(command, "go install") { // It is built already.
		return ""
	}
	j := &job{t: r.t, ended: make(chan struct{})}
	j.process = exec.CommandContext(r.t.Context(), "sh", "-c", "exec "+command)
	j.process.Dir, j.process.Env, j.process.Stdout, j.process.Stderr = r.dir, r.environment, j, j
	if err := j.process.Start(); err != nil {
		r.t.Fatal(err)
	}
	go func() {
		defer close(j.ended)
		_ = j.process.Wait() // Its status is checked below.
	}()
	if endlessCommand.MatchString(command) {
		j.await("the input to be read", func(standing) bool { return caughtUp.MatchString(j.said()) })
		j.signal(os.Interrupt)
	}
	if <-j.ended; !j.process.ProcessState.Success() {
		r.t.Fatalf("%s: %v\n%s", command, j.process.ProcessState, j.said())
	}
	return j.said()
}
