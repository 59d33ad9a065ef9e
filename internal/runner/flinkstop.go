package runner

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/googleapis/gax-go/v2"
)

// stopTime is how long a job gets to reach a savepoint. If a worker has died before it opened its data stream, Beam waits three
// minutes for it, and only then does the job restart.
const stopTime = 4 * time.Minute

// stop ends the job at a savepoint. Failing that within the limit it cancels the job, whose last checkpoint is as good to resume from.
func (j *flinkJob) stop(ctx context.Context, limit time.Duration, serverKnows <-chan error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for gax.Sleep(limited, askEvery) == nil {
		if running, err := j.find(limited); err == nil && !running {
			return nil
		}
		err := j.stopAtSavepoint(limited)
		if err == nil {
			select {
			case err := <-serverKnows: // Only then does the job server have the metrics.
				jobLog.Info("stopped at a savepoint", "job", j.id, "error", err)
			case <-time.After(answerTime):
			}
			return j.awaitEnd(ctx)
		}
		jobLog.Warn("stopping at a savepoint", "job", j.id, "error", err)
		if fault := j.lastingFault(limited); fault != nil {
			return errors.Join(fault, j.cancel(ctx))
		}
	}
	slog.Warn("tidemark: the job reached no savepoint in time, so it is cancelled; the next start resumes from its last checkpoint", "job", j.name)
	return j.cancel(ctx)
}

// stopAtSavepoint takes a checkpoint first, and waits for that unless it is slow. What a savepoint lets out is written only once the
// job resumes. And until a checkpoint follows a restore, Beam keeps each task's unreleased buffers in every task, so a savepoint would
// multiply them.
func (j *flinkJob) stopAtSavepoint(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	if err := j.checkpoint(brief); err != nil && brief.Err() == nil {
		return err
	}
	return j.snapshot(ctx, "stop", "savepoints", map[string]any{"targetDirectory": flinkPath(j.dir.start(j.start.number)), "drain": false})
}

func (j *flinkJob) cancel(ctx context.Context) error {
	if err := j.call(ctx, http.MethodPatch, "/jobs/"+j.id+"?mode=cancel", nil, new(struct{})); err != nil {
		return &uncancelledError{id: j.name, reason: err}
	}
	return j.awaitEnd(ctx)
}

func (j *flinkJob) awaitEnd(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stopTime)
	defer cancel()
	for {
		if running, err := j.find(ctx); err == nil && !running {
			return nil
		}
		if err := gax.Sleep(ctx, askEvery); err != nil {
			return &uncancelledError{id: j.name, reason: err}
		}
	}
}
