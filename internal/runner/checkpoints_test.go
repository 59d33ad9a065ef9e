package runner

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/runner/deploy"
)

func TestTheRingOutlastsTheCheckpointsThatFlinkCanStartBeforeOneTimesOut(t *testing.T) {
	for _, interval := range []time.Duration{10 * time.Millisecond, DefaultCheckpointInterval, time.Hour} {
		for _, attended := range []bool{true, false} {
			for _, timeout := range []string{"", "3600000"} {
				options := scheduleOptions(interval, attended, map[string]string{"checkpoint_timeout_millis": timeout})
				number := func(name string) int {
					n, _ := strconv.Atoi(options[name]) // Zero fails the test.
					return n
				}
				underWay := number("checkpoint_timeout_millis")/number("checkpointing_interval") + 2
				if ring := number("num_concurrent_checkpoints"); ring <= 2*underWay || ring >= 1<<15-1 { // Beam takes no more.
					t.Errorf("%v has no room for twice %d checkpoints, or more than Beam allows", options, underWay)
				}
			}
		}
	}
}

func TestAnOptionThatWouldBreakAStreamsGuaranteesIsRefused(t *testing.T) {
	err := checkStreamOptions(map[string]string{"savepoint_path": "elsewhere", "state_backend": "rocksdb"})
	if want := "the Flink option savepoint_path could make a stream lose or change results after a restart; use --state-dir"; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAJobWhoseTasksDontFindTheirStateIsAFault(t *testing.T) {
	flink := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"vertices": [{"id": "7461736b"}]}`) // The job sees any failure.
	}))
	defer flink.Close()
	p, s := beam.NewPipelineWithRoot()
	beam.Impulse(s)
	all, _ := stepsOf(p)
	first, _ := deploy.New(all, deploy.Job{}, nil)
	second, err := deploy.New(all, deploy.Job{}, first.Manifest())
	if err != nil {
		t.Fatal(err)
	}
	job := &flinkJob{url: flink.URL, start: start{snapshot: t.TempDir(), plan: second}}
	for index, finds := range map[string]bool{"the task's state": true, "another's state": false} {
		if err := os.WriteFile(filepath.Join(job.start.snapshot, "_metadata"), []byte(index), 0o600); err != nil {
			t.Fatal(err)
		}
		if known, err := job.checkRestored(t.Context()); !known || strings.Contains(fmt.Sprint(err), "can't find their state") == finds {
			t.Errorf("with %s, got %t and %v", index, known, err)
		}
	}
}
