package keep

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

const (
	pollEvery = 500 * time.Millisecond
	// longestWait is between two tries to reach a sink.
	longestWait = 5 * time.Second
)

// Sync gives a sink the folder's last commit, and gives that commit's summary.
func Sync(ctx context.Context, dir string, sink stream.Sink) (*folder.Summary, error) {
	for tries := 1; ; tries++ {
		summary, err := folder.Load(ctx, dir)
		if err != nil {
			return nil, err
		}
		// A commit may remove files while they are being sent.
		if err = sink.Write(ctx, dir, summary, summary.Files); !errors.Is(err, fs.ErrNotExist) || tries == 10 {
			return summary, err
		}
	}
}

// Follow syncs after every commit, and when new estimates are due, until the context ends, which is no error. It tells heard how each attempt went, and
// tries again after a failure if that says so.
func Follow(ctx context.Context, dir string, sink stream.Sink, estimator *Estimator, heard func(error) (goOn bool)) error {
	var synced *folder.Summary
	for wait := pollEvery; ; {
		summary, err := folder.Load(ctx, dir)
		if err != nil || synced == nil || summary.Generation != synced.Generation || summary.Lineage != synced.Lineage || estimator.IsDue(summary) {
			synced, err = Sync(ctx, dir, sink)
			if ctx.Err() == nil && !heard(err) {
				return err
			}
		}
		if wait = min(2*wait, longestWait); err == nil {
			wait = pollEvery
		} else {
			synced = nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

// Behind gives how long ago the first result after a commit was committed, or 0 if there is none.
func Behind(ctx context.Context, dir string, summary *folder.Summary, commit int) (time.Duration, error) {
	reader, err := results.NewReader(dir, summary)
	if err != nil {
		return 0, err
	}
	oldest := time.Now().UnixMilli()
	note := func(moment folder.Moment) {
		if moment.Commit > commit {
			oldest = min(oldest, moment.At.Or(oldest))
		}
	}
	for _, file := range summary.FilesIn(folder.Results) {
		note(folder.Moment{Commit: file.Commit, At: file.CommittedAt})
		if !file.Compacted || file.Commit <= commit {
			continue
		}
		err := reader.Panes(ctx, []folder.File{file}, func(pane *results.Pane) error {
			note(pane.Moment())
			return nil
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // A commit may have removed it since.
			return 0, err
		}
	}
	return time.Since(time.UnixMilli(oldest)).Truncate(time.Second), nil
}
