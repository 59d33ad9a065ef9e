package runner

import (
	"bytes"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A stoppingFlink answers for one job. Its snapshots fail while there are failures left.
type stoppingFlink struct {
	checkpointFailures, savepointFailures int
	exceptions                            string

	mu    sync.Mutex
	ended bool
	taken []string
}

func (f *stoppingFlink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, _ = fmt.Fprint(w, f.answer(r.Method+" "+r.URL.Path)) // The job sees any failure.
}

func (f *stoppingFlink) answer(request string) string {
	const failed = `{"status": {"id": "COMPLETED"}, "operation": {%q: {"stack-trace": "java.lang.Exception: a task is not running"}}}`
	switch request {
	case "GET /jobs/overview":
		if !f.ended {
			return `{"jobs": [{"jid": "1", "name": "orders", "state": "RUNNING"}]}`
		}
	case "GET /jobs/1/exceptions":
		return `{"exceptionHistory": {"entries": [` + f.exceptions + `]}}`
	case "POST /jobs/1/checkpoints", "POST /jobs/1/stop":
		return `{"request-id": "r"}`
	case "GET /jobs/1/checkpoints/r":
		if f.checkpointFailures--; f.checkpointFailures >= 0 {
			return fmt.Sprintf(failed, "failureCause")
		}
		f.taken = append(f.taken, "checkpoint")
	case "GET /jobs/1/savepoints/r":
		if f.savepointFailures--; f.savepointFailures >= 0 {
			return fmt.Sprintf(failed, "failure-cause")
		}
		f.taken, f.ended = append(f.taken, "savepoint"), true
	case "PATCH /jobs/1":
		f.taken, f.ended = append(f.taken, "cancel"), true
	}
	return `{"status": {"id": "COMPLETED"}}`
}

func TestAStopTakesACheckpointAndThenASavepointOrSaysWhyNot(t *testing.T) {
	const always, panicked = 1 << 20, `{"stacktrace": "panic: no price"}`
	for name, c := range map[string]struct {
		flink       *stoppingFlink
		limit       time.Duration
		taken, said string
	}{
		"a running job":         {&stoppingFlink{}, stopTime, "checkpoint savepoint", ""},
		"during a restart":      {&stoppingFlink{checkpointFailures: 2}, stopTime, "checkpoint savepoint", ""},
		"a savepoint that dies": {&stoppingFlink{savepointFailures: 1}, stopTime, "checkpoint checkpoint savepoint", ""},
		"a job that never runs": {&stoppingFlink{checkpointFailures: always}, 2 * askEvery, "cancel", "reached no savepoint in time"},
		"a job that keeps failing": {
			&stoppingFlink{checkpointFailures: always, exceptions: strings.Join(slices.Repeat([]string{panicked}, mostRepeats), ",")},
			stopTime, "cancel", "a worker panicked: no price",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var said bytes.Buffer
			defer log.SetOutput(log.Writer())
			defer slog.SetDefault(slog.Default())
			slog.SetDefault(slog.New(slog.NewTextHandler(&said, nil)))
			server := httptest.NewServer(c.flink)
			serverKnows := make(chan error)
			close(serverKnows)
			job := &flinkJob{url: server.URL, name: "orders", checkpointEvery: time.Millisecond}
			if err := job.stop(t.Context(), c.limit, serverKnows); err != nil {
				said.WriteString(err.Error())
			}
			server.Close()
			if got := strings.Join(c.flink.taken, " "); got != c.taken {
				t.Errorf("Flink did %q, want %q", got, c.taken)
			}
			if !strings.Contains(said.String(), c.said) || c.said == "" && said.Len() > 0 {
				t.Errorf("the program said %q, want %q", &said, c.said)
			}
		})
	}
}
