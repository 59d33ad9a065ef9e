package runner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
)

// A flinkJob is a stream as Flink's REST API knows it. Beam's job server accepts a cancellation and leaves the job
// running, takes no savepoint, and says nothing of a job that keeps restarting.
type flinkJob struct {
	url, name       string
	dir             stateDir
	start           start
	checkpointEvery time.Duration
	id              string
	// shared says that the job's checkpoints have been seen in dir, and misses how often they have not.
	shared bool
	misses int
}

const (
	askEvery = 250 * time.Millisecond
	// Faults of the pipeline's own end the job once so many have come in a row, within so long. A checkpoint in between
	// proves nothing, since a sink meets its fault only after one.
	mostRepeats, repeatsWithin = 3, 10 * time.Minute
	// Faults of any kind end it once so many have come with no checkpoint between them. Flink remembers the last 16.
	mostWithoutCheckpoint = 10
)

func (j *flinkJob) call(ctx context.Context, method, path string, request, response any) error {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	var body []byte
	if request != nil {
		body, _ = json.Marshal(request) // It is a map of plain values.
	}
	asked, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(j.url, "/")+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	answer, err := http.DefaultClient.Do(asked)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Body.Close() }()
	if answer.StatusCode >= http.StatusMultipleChoices {
		said, _ := io.ReadAll(io.LimitReader(answer.Body, 200))
		return fmt.Errorf("%s answers %s: %q", path, answer.Status, said)
	}
	return json.NewDecoder(answer.Body).Decode(response)
}

var endStates = []string{"FINISHED", "FAILED", "CANCELED"}

// find learns the id of the job of this name that hasn't ended, if there is one.
func (j *flinkJob) find(ctx context.Context) (found bool, err error) {
	var overview struct {
		Jobs []struct{ JID, Name, State string }
	}
	err = j.call(ctx, http.MethodGet, "/jobs/overview", nil, &overview)
	for _, job := range overview.Jobs {
		if job.Name == j.name && !slices.Contains(endStates, job.State) {
			j.id, found = job.JID, true
		}
	}
	return found, err
}

// follow waits for the job to end. It stops the job when ctx ends, and cancels one that can get no further. Ended is
// the job server's wait for the same job.
func (j *flinkJob) follow(ctx context.Context, ended func(context.Context) error) error {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- ended(lasting) }()
	var stopAsking func() // It is nil until the job is known to have found its state, since a checkpoint would replace that.
	for {
		select {
		case err := <-result:
			return err
		case <-time.After(askEvery):
		}
		if j.id == "" { // The job server takes some seconds to hand it on.
			_, _ = j.find(lasting) // It is asked again.
			continue
		}
		if stopAsking == nil {
			known, fault := j.checkRestored(lasting)
			if fault != nil || !known && ctx.Err() != nil {
				return errors.Join(fault, j.cancel(lasting))
			} else if !known {
				continue
			}
			stopAsking = j.askForCheckpoints(lasting)
		}
		if ctx.Err() != nil {
			stopAsking()
			return j.stop(lasting, stopTime, result)
		}
		if fault := cmp.Or(j.lastingFault(lasting), j.checkShared(lasting)); fault != nil {
			return errors.Join(fault, j.cancel(lasting))
		}
	}
}

// checkRestored fails if the job's tasks have other ids than those in its snapshot, as they might with another version of Beam's
// runner. Flink would start them with no state. Known is false until Flink has listed them.
func (j *flinkJob) checkRestored(ctx context.Context) (known bool, _ error) {
	if j.start.snapshot == "" {
		return true, nil
	}
	var details struct{ Vertices []struct{ ID string } }
	if j.call(ctx, http.MethodGet, "/jobs/"+j.id, nil, &details) != nil || len(details.Vertices) == 0 {
		return false, nil //nolint:nilerr // It is asked again.
	}
	index, err := storage.ReadFile(ctx, storage.Join(j.start.snapshot, "_metadata"))
	if err != nil {
		return true, fmt.Errorf("reading the job's state in %s: %w", j.dir, err)
	}
	missing := j.start.plan.Restored()
	for _, task := range details.Vertices {
		if id, err := hex.DecodeString(task.ID); err == nil && bytes.Contains(index, id) {
			missing--
		}
	}
	if missing > 0 {
		return true, fmt.Errorf("%d of the job's steps can't find their state in %s, so the job was cancelled and the state is as it was; "+
			"use the version of Beam's job server that the job last ran on", missing, j.start.snapshot)
	}
	return true, nil
}

// mostMisses allows for a checkpoint that is replaced by the next while the folder is being listed.
const mostMisses = 20

// checkShared fails if Flink has completed checkpoints that can't be seen from here. The next start would lose them.
func (j *flinkJob) checkShared(ctx context.Context) error {
	var checkpoints struct{ Counts struct{ Completed int } }
	if j.shared || j.call(ctx, http.MethodGet, "/jobs/"+j.id+"/checkpoints", nil, &checkpoints) != nil || checkpoints.Counts.Completed == 0 {
		return nil //nolint:nilerr // It is asked again.
	}
	h, err := j.dir.history(ctx)
	j.shared, j.misses = err == nil && h.snapshotStart == j.start.number, j.misses+1
	if j.shared || j.misses < mostMisses {
		return nil
	}
	return fmt.Errorf("the job's checkpoints are not in %s as this program sees it, so no later start could resume from them; "+
		"--state-dir must be the same folder or bucket here and on the cluster", j.dir)
}

// A failure is one that made Flink restart the job.
type failure struct {
	Stacktrace string
	Timestamp  int64
}

// lastingFault gives the cause of a job's restarts, once it is plain that they don't mend it.
func (j *flinkJob) lastingFault(ctx context.Context) error {
	var exceptions struct{ ExceptionHistory struct{ Entries []failure } }
	if j.call(ctx, http.MethodGet, "/jobs/"+j.id+"/exceptions", nil, &exceptions) != nil {
		return nil //nolint:nilerr // It is asked again.
	}
	switch failures := exceptions.ExceptionHistory.Entries; { // The newest is first.
	case keepsFailing(failures):
		return explain(failures[0].Stacktrace)
	case len(failures) >= mostWithoutCheckpoint && j.noCheckpointSince(ctx, failures[mostWithoutCheckpoint-1].Timestamp):
		return fmt.Errorf("the job has restarted %d times and completed no checkpoint between them, so it can give no result; "+
			"the last failure was: %w", mostWithoutCheckpoint, explain(failures[0].Stacktrace))
	}
	return nil
}

// keepsFailing reports whether the last failures are all the pipeline's own. A lost worker or machine is never one.
func keepsFailing(failures []failure) bool {
	return len(failures) >= mostRepeats && !slices.ContainsFunc(failures[:mostRepeats], func(f failure) bool {
		return !isOwnFault(f.Stacktrace) || failures[0].Timestamp-f.Timestamp > repeatsWithin.Milliseconds()
	})
}

// noCheckpointSince is false if Flink doesn't answer.
func (j *flinkJob) noCheckpointSince(ctx context.Context, timestamp int64) bool {
	var checkpoints struct {
		Latest struct {
			Completed struct {
				At int64 `json:"latest_ack_timestamp"`
			}
		}
	}
	err := j.call(ctx, http.MethodGet, "/jobs/"+j.id+"/checkpoints", nil, &checkpoints)
	return err == nil && checkpoints.Latest.Completed.At < timestamp
}

// checkNotRunning keeps two jobs from sharing a folder.
func (j *flinkJob) checkNotRunning(ctx context.Context) error {
	running, err := j.find(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("no Flink answers at %s; give --flink-url the address of its web page: %w", j.url, err)
	case running:
		return fmt.Errorf("the job %s is still running on Flink; cancel it on Flink's web page, and the next start resumes from its last checkpoint", j.name)
	}
	return nil
}
