package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/googleapis/gax-go/v2"
)

// Checkpoints is what a stream on Flink needs to survive a crash and a stop.
type Checkpoints struct {
	// Dir has a folder for each start of the job, with its checkpoints and its savepoint.
	Dir string
	// FlinkURL is that of Flink's REST API. Beam's job server can't stop a job.
	FlinkURL string
	Interval time.Duration
}

// DefaultCheckpointInterval is short because results wait for a checkpoint.
const DefaultCheckpointInterval = 3 * time.Second

func (c Checkpoints) check() error {
	var faults []error
	if c.Dir == "" {
		faults = append(faults, errors.New("a stream on Flink needs --state-dir (Options.StateDir), a folder for its checkpoints that this program and the cluster both see"))
	}
	if address, err := url.Parse(c.FlinkURL); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		faults = append(faults, errors.New("a stream on Flink needs --flink-url (Options.FlinkURL), the address of Flink's web page, such as http://127.0.0.1:8101"))
	}
	if c.Interval != 0 && c.Interval < 10*time.Millisecond {
		faults = append(faults, fmt.Errorf("the checkpoint interval is %v, and Flink takes none under 10ms", c.Interval))
	}
	return errors.Join(faults...)
}

const (
	// unattendedAfter is how long after a checkpoint was due Flink takes one unasked, as it must if the launcher has died.
	unattendedAfter = time.Minute
	// defaultCheckpointTimeout is Flink's own. A checkpoint that takes longer restarts the job.
	defaultCheckpointTimeout = 10 * time.Minute
	// spareBuffers are for the checkpoints that the launcher asks for, and for one more after each of several quick restarts.
	spareBuffers = 14
)

// scheduleOptions gives Flink's own schedule of checkpoints.
//
// Beam holds stable input in a ring of buffers. Each checkpoint under way takes one, and so does each that a restore brings back.
// If the ring is full, a buffer is filled again before its release, and what is added to it comes out early. One option sets both
// the ring's size and how many checkpoints Flink lets pile up, so no value of it is safe under load. So the launcher asks for the
// checkpoints, one at a time, and Flink's schedule is so slow that the ring holds twice what it can start before one times out.
func scheduleOptions(interval time.Duration, attended bool, given map[string]string) map[string]string {
	period, pause := max(interval, time.Second), 10*time.Millisecond
	if attended {
		period, pause = interval+unattendedAfter, interval+unattendedAfter
	}
	timeout := defaultCheckpointTimeout.Milliseconds()
	if millis, err := strconv.ParseInt(given["checkpoint_timeout_millis"], 10, 64); err == nil && millis > 0 {
		timeout = millis
	}
	text := func(n int64) string { return strconv.FormatInt(n, 10) }
	return map[string]string{
		"checkpointing_interval": text(period.Milliseconds()), "min_pause_between_checkpoints": text(pause.Milliseconds()),
		"checkpoint_timeout_millis": text(timeout), "fail_on_checkpointing_errors": "true",
		"num_concurrent_checkpoints": text(2*(timeout/period.Milliseconds()) + spareBuffers),
	}
}

// askForCheckpoints has Flink take one after another, until stop is called.
func (j *flinkJob) askForCheckpoints(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for pause := j.checkpointEvery; gax.Sleep(ctx, pause) == nil; {
			began := time.Now()
			if err := j.checkpoint(ctx); err != nil {
				jobLog.Info("asking for a checkpoint", "job", j.id, "error", err)
			}
			// However slow they are, the job gets some time without one.
			pause = max(j.checkpointEvery-time.Since(began), j.checkpointEvery/4)
		}
	}()
	return stop
}

// checkpoint waits until one has completed or failed. It fails at once while the job is starting.
func (j *flinkJob) checkpoint(ctx context.Context) error {
	return j.snapshot(ctx, "checkpoints", "checkpoints", map[string]any{})
}

// A snapshotProgress is COMPLETED whether the snapshot was taken or has failed.
type snapshotProgress struct {
	Status    struct{ ID string }
	Operation struct {
		CheckpointFailure *javaException `json:"failureCause"`
		SavepointFailure  *javaException `json:"failure-cause"`
	}
}

type javaException struct {
	Trace string `json:"stack-trace"`
}

// snapshot asks for a checkpoint or a savepoint at one of the job's paths, and follows it to its end at another.
func (j *flinkJob) snapshot(ctx context.Context, askAt, followAt string, request map[string]any) error {
	var trigger struct {
		ID string `json:"request-id"`
	}
	job := "/jobs/" + j.id + "/"
	if err := j.call(ctx, http.MethodPost, job+askAt, request, &trigger); err != nil {
		return err
	}
	for gax.Sleep(ctx, min(askEvery, j.checkpointEvery/2)) == nil {
		var progress snapshotProgress
		err := j.call(ctx, http.MethodGet, job+followAt+"/"+trigger.ID, nil, &progress)
		_, unanswered := errors.AsType[*url.Error](err) // Flink may only be too busy.
		switch failure := cmp.Or(progress.Operation.CheckpointFailure, progress.Operation.SavepointFailure); {
		case failure != nil:
			return errors.New(messageOf(failure.Trace))
		case progress.Status.ID == "COMPLETED" || err != nil && !unanswered:
			return err
		}
	}
	return ctx.Err()
}
