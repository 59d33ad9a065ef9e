package live

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/beamx/unbounded"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/recompute"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/journal"
	"github.com/tidemark-stream/tidemark/internal/stream/publish"
	"github.com/tidemark-stream/tidemark/internal/stream/sides"
)

const (
	longestPoll = time.Second
	// folderPoll is how often the folder is read for news of a commit or a stop, and shortWait the pause between looks.
	folderPoll, shortWait = 100 * time.Millisecond, 5 * time.Millisecond
)

// A reader turns a source into batches. Each is in the journal before it is acknowledged or emitted.
type reader struct {
	parsedJob
	batching
	supplying
	writer journal.Writer
	source stream.Reader
	// others is nil unless the job stores its events.
	others *sides.Reader
	unlock func()

	// progress is as it was last read, at polledAt.
	progress folder.Progress
	polledAt time.Time
	stopping bool
	aliveAt  time.Time
	// owesPanes says that a replay had left stale windows to the job, at lookedAt.
	owesPanes bool
	lookedAt  time.Time
}

func (p journalProgram) Open(ctx context.Context, _ bool) (_ unbounded.Reader, err error) {
	ctx = outage.WithPatience(ctx, outage.Forever)
	r := new(reader)
	if p.Job.stopped(ctx) {
		return nil, io.EOF
	}
	if r.decoder, err = newDecoder(p.Job, nil); err != nil {
		return nil, err
	}
	r.parsedJob = r.decoder.parsedJob
	if r.unlock, err = p.Job.lockJournal(ctx, lockTimeout); err != nil {
		return nil, err
	}
	var last journal.Batch
	source, _ := r.Source() // newDecoder has checked it.
	err = r.replaceEarlier(ctx, source)
	if err == nil {
		last, err = r.recover(ctx)
	}
	if err == nil {
		err = r.open(ctx, source, last)
	}
	if err != nil {
		r.fail(ctx, r.writer.Epoch.Number, err)
		r.unlock()
		return nil, err
	}
	if planner, plans := r.source.(*stream.Planner); plans {
		planner.Committed(r.progress.Offsets)
	}
	return r, nil
}

// open goes on reading after the journal's last batch.
func (r *reader) open(ctx context.Context, source stream.Source, last journal.Batch) (err error) {
	if r.compiled.Stores() {
		if r.others, err = sides.NewReader(r.Others(r.compiled), last.Others); err != nil {
			return err
		}
	}
	if r.Settles {
		r.source = closedSource{position: last.Position}
		return nil
	}
	if r.source, err = stream.OpenShared(ctx, source, r.Options.Shared, r.decoder.fields, last.Position); err != nil || r.others == nil {
		return err
	}
	if err = r.others.Start(ctx); err != nil {
		r.source.Close()
	}
	return err
}

// recover starts an epoch, after which nothing of an earlier one can be committed, and finds the journal's end.
func (r *reader) recover(ctx context.Context) (last journal.Batch, _ error) {
	summary, err := r.update(ctx, func(summary *folder.Summary, progress *folder.Progress) error {
		progress.Horizon = settings.Duration(r.Horizon)
		if r.compiled.Grouped() {
			progress.IdleAfter = settings.Duration(r.Options.IdleAfter)
		}
		summary.Inputs, progress.Topics, progress.Merged = r.Inputs, r.Topics, nil
		progress.Epoch++
		r.progress = *progress
		return nil
	})
	if err != nil {
		return last, err
	}
	r.writer = r.journal().NewWriter(journal.Epoch{Number: r.progress.Epoch, Checkpoint: r.progress.Checkpoint, Committed: r.progress.Batch})
	r.earlyAt = time.Now().Add(r.Early)
	if last, err = r.writer.Recover(ctx); err != nil {
		return last, err
	}
	r.opening, r.firstOwn = summary.Opening, last.Mark.Number+1
	if err := r.showAgain(ctx, summary, r.progress.Unprinted); err != nil {
		return last, err
	}
	if r.progress.Ended { // No commit is to come, which would publish what the last one hasn't.
		r.writer.SkipRepeats()
		if err := publish.Pending(ctx, r.Run, summary); err != nil {
			return last, err
		}
	}
	return last, errors.Join(r.removeOtherJournals(ctx), r.Run.Sweep(ctx, summary))
}

// Poll gives the time of day as the watermark. The shards go by the batches' own, so the runner's need only keep moving.
func (r *reader) Poll(ctx context.Context, emit unbounded.Emit) (watermark int64, err error) {
	ctx = outage.WithPatience(ctx, outage.Forever)
	started := time.Now()
	for emitted := r.writer.Emitted; r.writer.Emitted == emitted && time.Since(started) < longestPoll && err == nil; {
		err = errors.Join(ctx.Err(), r.refresh(ctx))
		switch {
		case err != nil:
		case r.stopping:
			return 0, r.stop(ctx, emit)
		case r.writer.Emitted-r.progress.Batch >= r.allowedAhead():
			time.Sleep(shortWait)
			if time.Since(started) >= folderPoll { // A runner may hold back what was emitted until a poll ends.
				return started.UnixMilli(), nil
			}
		case r.writer.Repeating():
			err = r.writer.Repeat(ctx, emit)
		case r.writer.Last.Watermark == eventtime.EndOfTime:
			return 0, io.EOF
		case r.Settles:
			return 0, r.stop(ctx, emit)
		default:
			err = r.listen(ctx, emit)
		}
	}
	if err != nil {
		r.fail(ctx, r.writer.Epoch.Number, err)
	}
	return started.UnixMilli(), err
}

// allowedAhead is lower for a large state, since each batch under way thaws some of it.
func (r *reader) allowedAhead() int64 {
	if r.progress.Accumulators > mostAccumulators {
		return 1
	}
	return journal.MostAhead
}

// refresh learns what has been committed and whether to stop, and trims the journal.
func (r *reader) refresh(ctx context.Context) (err error) {
	found, _ := lastCommits.Load(r.Run.ID)
	known, nearby := found.(folder.Progress)
	nearby = nearby && known.Epoch == r.writer.Epoch.Number
	if nearby {
		r.progress = known
	}
	if time.Since(r.polledAt) >= folderPoll {
		r.polledAt, r.stopping = time.Now(), r.stopped(ctx)
		if !nearby && r.progress.Batch < r.writer.Last.Number {
			r.progress, err = loadProgress(ctx, r.Run.Dir)
		}
	}
	if err == nil && r.others != nil && time.Since(r.lookedAt) >= longestPoll {
		err = r.lookAtStore(ctx)
	}
	if err != nil {
		return err
	}
	return r.writer.Trim(ctx, r.progress.Checkpoint)
}

// lookAtStore reads the summary, which replays and retention change too.
func (r *reader) lookAtStore(ctx context.Context) error {
	summary, err := folder.Load(ctx, r.Run.Dir)
	if err != nil {
		return err
	}
	progress, err := folder.ProgressOf(summary)
	if err != nil || progress.Folder != r.Folder { // The next commit tells of that.
		return err
	}
	alive := recompute.Alive{Grid: store.Grid{Plan: r.compiled}, Early: r.Early}
	r.lookedAt, r.owesPanes = time.Now(), alive.Owes(progress) && progress.Batch == r.writer.Last.Number
	return r.others.Committed(ctx, progress.Checkpoint, alive.KeptFrom(summary.ExpiredBefore, progress))
}

// Close leaves what isn't in the journal to be delivered again.
func (r *reader) Close() {
	if r.others != nil {
		r.others.Close()
	}
	r.source.Close()
	r.unlock()
}
