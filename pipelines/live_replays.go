package pipelines

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/recompute"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/stdout"
)

// mostFailedReplays is how many in a row may fail before the job stops. One can fail by meeting another command.
const mostFailedReplays = 3

// replaying replays the job's late events at intervals, beside the job. It gives a context that ends if they keep
// failing. The function that ends them makes a last one if the job has read its input to the end.
func (job LiveJob) replaying(ctx context.Context) (_ context.Context, end func(succeeded bool) error) {
	if job.ReplayEvery == 0 {
		return ctx, func(bool) error { return nil }
	}
	lasting := context.WithoutCancel(ctx)
	replays, stopReplays := context.WithCancel(outage.WithPatience(lasting, outage.Forever))
	ctx, stopJob := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		defer stopJob()
		ended <- job.replayAtIntervals(replays)
	}()
	return ctx, func(succeeded bool) error {
		stopReplays()
		if err := <-ended; err != nil || !succeeded {
			return err
		}
		if status, err := Status(lasting, job.Out); err != nil || status.Running {
			return err
		}
		return job.replay(lasting)
	}
}

func (job LiveJob) replayAtIntervals(ctx context.Context) error {
	for failed, ticks := 0, time.Tick(time.Duration(job.ReplayEvery)); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		switch err := job.replay(ctx); {
		case err == nil || ctx.Err() != nil || errors.Is(err, storage.ErrLocked):
			failed = 0
		case failed+1 == mostFailedReplays:
			return fmt.Errorf("replaying the late events: %w", err)
		default:
			failed++
		}
	}
}

// mayNeedReplay is also true where a replay joins sessions to replayed ones, or goes on with the fill of a backfill.
func mayNeedReplay(summary *folder.Summary) bool {
	joinsSessions := summary.Replayed > 0 && strings.HasPrefix(strings.ToLower(summary.Settings.Window), "session")
	return summary.Waiting() > 0 || joinsSessions || recompute.NeedsReplay(summary) || slices.ContainsFunc(summary.Files, folder.File.HoldsFills)
}

// replay runs in this process, whatever the job's runner. It reads only what has come since the last one.
func (job LiveJob) replay(ctx context.Context) error {
	summary, err := folder.Load(ctx, job.Out)
	if err != nil || !mayNeedReplay(summary) {
		return err
	}
	report, err := Replay(ctx, ReplayJob{Dir: job.Out})
	if err != nil || !job.Print || report.Changes.Count == 0 {
		return err
	}
	printer, err := stream.NewSink(stdout.Address, stream.Options{})
	if err != nil {
		return err
	}
	defer printer.Close()
	own := slices.DeleteFunc(report.Summary.FilesIn(folder.Results), func(file folder.File) bool { return file.Commit != report.Summary.Generation })
	return printer.Write(ctx, job.Out, report.Summary, own)
}
