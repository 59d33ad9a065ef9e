package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/output/compact"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/recompute"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream/publish"
	"github.com/tidemark-stream/tidemark/internal/stream/sides"
)

func init() { coders.Register(&commitFn{}) }

// errRepeated stops a commit that has been made before, or whose source has started again.
var errRepeated = errors.New("committed before")

// A committer makes changes part of the folder.
type committer struct {
	parsedJob
	publisher publish.Publisher
	announcer announcer
	// alive is nil unless the job stores its events.
	alive *recompute.Alive
}

func newCommitter(job Job) (committer, error) {
	parsed, err := job.parse()
	c := committer{parsedJob: parsed, publisher: publish.Publisher{Options: job.Options}}
	if err == nil && parsed.compiled.Stores() {
		c.alive = &recompute.Alive{Grid: store.Grid{Plan: parsed.compiled}, Run: job.Run, Early: job.Early}
	}
	return c, err
}

func (c *committer) close() {
	c.publisher.Close()
	c.announcer.close()
}

// commit writes a change's files, and lists them in the summary if admit agrees, which records the change and what is
// dead after it. Only then are they published, so that no message tells of a result that a restart could give differently.
func (c *committer) commit(ctx context.Context, ch change, checkpoint bool, admit func(progress *folder.Progress, deadBefore settings.Instant) error) error {
	written := len(ch.Report.Files)
	if err := ch.Report.flush(ctx, &c.parsedJob, 0); err != nil {
		return err
	}
	r := ch.Report
	all, open := c.overall(ch)
	recomputed, err := c.recompute(ctx, &r, ch.Watermark, c.deadBefore(ch.Watermark, all))
	if err != nil {
		return err
	}
	var (
		committed folder.Progress
		unused    []folder.File
	)
	summary, err := c.update(ctx, func(summary *folder.Summary, progress *folder.Progress) error {
		if err := admit(progress, instant(c.deadBefore(ch.Watermark, all))); err != nil {
			return err
		}
		summary.Tally.Add(r.Tally)
		summary.Verdicts.Add(r.Verdicts)
		summary.RejectedBy.Add(r.RejectedBy)
		summary.Windows, progress.Topics = summary.Windows+r.Rows, c.Topics
		for _, file := range r.Files {
			file.Unpublished = c.Topics.Of(file) != ""
			summary.Files = append(summary.Files, file)
		}
		noteStall(progress, ch.Watermark, folder.Events(r.Tally) > 0)
		if ch.Watermark == eventtime.EndOfTime {
			progress.Ended, progress.Open, progress.Accumulators = true, 0, 0
		} else if !progress.Ended && ch.Watermark >= progress.Watermark.Or(ch.Watermark) {
			progress.Watermark, progress.Open, progress.Due, progress.Accumulators = instant(ch.Watermark), open, instant(all.Due), all.Accumulators
		}
		progress.Keys, progress.IDs = all.Keys, all.IDs
		if r.Condition != nil {
			progress.Condition, progress.Backlog = *r.Condition, r.Backlog
		}
		progress.Unprinted = nil
		if len(c.Watchers) > 0 {
			progress.Unprinted = (&folder.Summary{Files: r.Files}).FilesIn(folder.Results)
		}
		progress.CommittedAt = settings.InstantOf(time.Now())
		summary.FilledUntil = later(summary.FilledUntil, r.Greatest)
		progress.Notes.Merge(r.Notes)
		progress.Notes.Presence.Commit(r.Notes.Presence)
		progress.Notes.Merge(folder.Notes{Warnings: c.announcer.warnings})
		advanceOffsets(progress, r.Offsets, c.host().Ordered())
		progress.Notes.Warn(summary, progress)
		if recomputed != nil {
			c.alive.Record(recomputed, progress)
			r.Store.Commit(summary, progress.Store.Sides, c.compiled.Joins, holdings(r.Gauges))
		}
		unused = nil
		if dropped := append(c.commitArrivals(summary, r.Arrivals.Arrivals), c.commitOpening(summary, progress, r.Opening)...); dropped != nil {
			unused = progress.Retire(dropped, time.Now())
		}
		c.dateRejected(summary, *progress)
		c.noteRecent(summary, progress, r.Times, time.Now())
		committed = *progress
		return nil
	})
	if recomputed != nil {
		written, err = 0, cmp.Or(c.alive.Finish(ctx, recomputed), err) // With a journal, no other commit can have the stages' files.
	}
	if errors.Is(err, errRepeated) {
		summary, err = c.Run.RemoveUnlisted(ctx, r.Files[written:])
	} else if err == nil {
		for name, n := range (&folder.Summary{Tally: r.Tally, Verdicts: &r.Verdicts}).Counts() {
			blocks.Count(ctx, name, n)
		}
		lastCommits.Store(c.Run.ID, committed)
		c.announcer.announce(ctx, c.parsedJob, committed.Offsets, checkpoint || committed.Ended)
		err = c.show(ctx, &c.publisher, summary, r.Files)
		if err == nil && unused != nil {
			_, err = c.Run.RemoveUnlisted(ctx, unused)
		}
	}
	if err != nil {
		return err
	}
	c.Run.Follow(summary)
	if summary, err = c.publisher.Publish(ctx, c.output(), c.Topics, summary); err != nil {
		return err
	}
	if summary, err = c.retain(ctx, summary); err != nil {
		return err
	}
	return compact.Latest(ctx, c.output(), summary, c.Retain)
}

// recompute gives a report the panes of its stale windows. It gives nil unless the job stores its events.
func (c *committer) recompute(ctx context.Context, r *report, watermark, deadBefore int64) (*recompute.Commit, error) {
	if c.alive == nil {
		return nil, nil
	}
	commit := &recompute.Commit{
		Watermark: watermark, DeadBefore: deadBefore, Greatest: r.Greatest, Stale: r.Store.Pending.Stale, Files: r.Files, Rows: r.Rows,
		Released: instant(r.Store.Marks.Release), Tables: r.Store.Marks.Tables,
	}
	err := c.alive.Prepare(ctx, commit)
	r.Files, r.Rows, r.Notes.Warnings = commit.Files, commit.Rows, slices.Concat(r.Notes.Warnings, r.Store.Warnings, commit.Warnings)
	return commit, err
}

// overall joins the gauges of all shards, and counts the windows or sessions that are open and hold events.
func (job parsedJob) overall(c change) (all gauge, open int64) {
	all = gauge{Due: eventtime.EndOfTime, FirstStart: eventtime.EndOfTime, LeastWatermark: eventtime.EndOfTime}
	for id, g := range c.Report.Gauges {
		if id.Stage != stageWindows {
			g.LeastWatermark = eventtime.EndOfTime
		}
		all = gauge{
			min(all.Due, g.Due), append(all.Open, g.Open...), all.Sessions + g.Sessions, min(all.FirstStart, g.FirstStart),
			all.Accumulators + g.Accumulators, all.Keys + g.Keys, all.IDs + g.IDs, min(all.LeastWatermark, g.LeastWatermark), sides.Holding{},
		}
	}
	if job.compiled.Sessions() || c.Watermark == eventtime.EndOfTime {
		return all, all.Sessions
	}
	slices.SortFunc(all.Open, func(a, b eventtime.Span) int { return cmp.Compare(a.From, b.From) })
	next := eventtime.BeginningOfTime
	if c.Watermark > eventtime.EarliestTime && !job.compiled.Grouped() {
		next = job.rules.Windows.Of(c.Watermark).From
	}
	for _, span := range all.Open {
		open += max(0, span.To-max(span.From, next))
		next = max(next, span.To)
	}
	return all, open
}

// deadBefore gives the latest end of a missed window that a replay may heal, for every key.
func (job parsedJob) deadBefore(watermark int64, all gauge) int64 {
	if job.compiled.Grouped() && watermark != eventtime.EndOfTime {
		watermark = min(watermark, all.LeastWatermark)
	}
	return job.rules.DeadBefore(watermark, all.FirstStart)
}

// recentCommits is how many commits are remembered. At one every few seconds, a retry comes long before it's forgotten.
const recentCommits = 256

// commitFn commits the changes of a job without a journal.
type commitFn struct {
	Job       Job
	committer committer
}

func (f *commitFn) Setup() (err error) {
	f.committer, err = newCommitter(f.Job)
	return cause.Mark(err)
}

func (f *commitFn) ProcessElement(ctx context.Context, _ int64, block []byte) error {
	ch, err := wire.Decode[change](block)
	if err != nil {
		return cause.Mark(err)
	}
	name := fmt.Sprint(ch.Run, "/", ch.Number)
	return cause.Mark(f.committer.commit(ctx, ch, true, func(progress *folder.Progress, deadBefore settings.Instant) error {
		if slices.Contains(progress.Recent, name) {
			return errRepeated
		}
		progress.Recent = append(progress.Recent[max(0, len(progress.Recent)+1-recentCommits):], name)
		markLanded(progress, ch.Number, deadBefore)
		return nil
	}))
}

// markLanded moves DeadBefore across the changes that have no gap before them. A missing one may hold a dead window's state.
func markLanded(p *folder.Progress, number int64, deadBefore settings.Instant) {
	if number <= p.Landed {
		return
	}
	if p.Ahead == nil {
		p.Ahead = map[int64]settings.Instant{}
	}
	p.Ahead[number] = deadBefore
	for next, found := p.Ahead[p.Landed+1]; found; next, found = p.Ahead[p.Landed+1] {
		p.Landed, p.DeadBefore = p.Landed+1, next
		delete(p.Ahead, p.Landed)
	}
}

func (f *commitFn) Teardown() { f.committer.close() }
