package outside

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-stream/tidemark/internal/runner/flinktest"
	"github.com/tidemark-stream/tidemark/internal/stream/kafka/kafkatest"
	"github.com/tidemark-stream/tidemark/testing/internal/cli"
)

// The page's scripts find the broker and the cluster that are running already.
func TestTheManualsCommandsRunOnFlink(t *testing.T) {
	_, url := flinktest.Cluster(t)
	if os.Getenv(kafkatest.Variable) == "" {
		t.Skipf("skipping: %s is not set; run/kafka/start prints one", kafkatest.Variable)
	}
	cli.WatchSources(t)
	page, err := os.ReadFile(filepath.Join(cli.Root(), "docs", "own-pipeline-on-flink.md"))
	check(t, err)
	var script string
	for _, block := range regexp.MustCompile("(?sm)^```sh\n(.*?)^```").FindAllSubmatch(page, -1) {
		script += string(block[1])
	}
	k := &kafkaShop{t: t, broker: kafkatest.Start(t)}
	k.topic = k.broker.Topic(1)
	ownTopics := regexp.MustCompile(`([ /])orders([ "-])`)
	script = ownTopics.ReplaceAllString(ownTopics.ReplaceAllString(script, "${1}"+k.topic+"$2"), "${1}"+k.topic+"$2")
	last := strings.LastIndex(script, "./revenue")
	k.broker.Create(k.topic+"-aside", 1)
	database := startDatabase(t)

	shell := exec.Command("bash", "-ec", script[:last]+"exec "+strings.Replace(script[last:], "http://127.0.0.1:8101", url, 1)) //nolint:noctx // It must stop its job.
	shell.Dir, shell.Env = t.TempDir(), append(os.Environ(), "TIDEMARK="+cli.Root(), "DATABASE="+database.URL)
	program := startCommand(t, shell)
	program.await("Flink had replaced some of the laptop's rows", func() bool {
		runs, _ := database.query(`select 'x' from tidemark_sync where synced_table::text = 'minutes' and (position #>> '{pipeline,earlier,after_ms}')::bigint > 0`)
		return len(runs) > 0 // Until then there may be no such table.
	})
	check(t, program.Process.Signal(syscall.SIGINT))
	if <-program.ended; !program.ProcessState.Success() {
		t.Fatalf("the commands ended with %v:\n%s", program.ProcessState, &program.stderr)
	}
	for _, shown := range regexp.MustCompile("`(tidemark.minutes \\w+ \\d+)`").FindAllSubmatch(page, -1) {
		same(t, "how often the two runs printed "+string(shown[1]), 2, strings.Count(program.stdout.String(), string(shown[1])+"\n"))
	}
	savepoints, _ := filepath.Glob(filepath.Join(shell.Dir, "revenue", "state", "*", "savepoint-*"))
	same(t, "the savepoints", 1, len(savepoints))
}
