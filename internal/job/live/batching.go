package live

import (
	"context"
	"io"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/unbounded"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/journal"
	"github.com/tidemark-stream/tidemark/internal/stream/stored"
)

// LeastSettle keeps the frontier from passing the messages of a batch that is still being gathered.
const LeastSettle = 2 * batchTime

const (
	// A batch gathers messages for batchTime, or until it has batchBytes or batchMessages.
	batchTime     = 250 * time.Millisecond
	batchBytes    = 8 << 20
	batchMessages = 50_000
	// If all before it is committed, promptMessages are enough, or burstMessages once no more come. They are acknowledged
	// sooner so, which matters to a sender or a service that limits what is unacknowledged.
	promptMessages, burstMessages = 4000, 1000
	// A log's batches are at least logBatchTime apart, unless it has a backlog.
	logBatchTime = 100 * time.Millisecond
	// Cloud Storage takes about one write a second to the summary, and a batch that is published makes two. So there
	// batches are further apart, and larger.
	remoteBatchTime, remoteBatchScale = 2500 * time.Millisecond, 8

	// A checkpoint is due when the batches since the last are as large as it, or leastJournal.
	leastJournal = 4 << 20
	// A checkpoint is a durable file for each shard. So within checkpointPause of the last, busyJournal is the least.
	checkpointPause, busyJournal = 2 * time.Second, 32 << 20
	// The journal has none of a log's records, so there a checkpoint is due by the clock: after logCheckpointTime, or
	// later if that keeps the writing to checkpointRate bytes a second.
	logCheckpointTime, checkpointRate = 5 * time.Second, 2 << 20

	// idleReport is how often a watermark that only time moves is committed, if it closes nothing.
	idleReport = 10 * time.Second
	// With more than mostAccumulators in memory, a partition that is ahead waits even for one that is silent.
	mostAccumulators = 250_000
)

// batching is a reader's batch in the making.
type batching struct {
	decoder     *decoder
	size, count int
	// reported is the source's status in the last batch, which was cut at cutAt.
	reported stream.Status
	cutAt    time.Time
	// earlyAt is when early panes are due, unless no event has come since the last ones.
	earlyAt time.Time
}

// listen reads for a moment, and ends the batch if it is time to.
func (r *reader) listen(ctx context.Context, emit unbounded.Emit) error {
	if err := r.lookAtOpening(ctx); err != nil {
		return err
	}
	before := r.count
	paused, err := r.read(ctx)
	if err != nil || !r.batchIsDue(r.count == before) {
		return err
	}
	ranges := r.plan(paused)
	status, read := r.source.Status(), r.count > 0 || ranges != nil
	if status.Ended && ranges == nil && r.stopped(ctx) { // Ctrl-C also ends the command that was writing to us.
		r.stopping = true
		return nil
	}
	if r.others != nil {
		status = r.others.Hold(status)
	}
	if read && r.earlyAt.IsZero() {
		r.earlyAt = time.Now().Add(r.Early)
	}
	m := r.header(status)
	if status.Ended && !read {
		m.Watermark, m.Frontier, m.Checkpoint = eventtime.EndOfTime, eventtime.EndOfTime, false
	}
	if !read && !r.hasNews(m, status) {
		r.showAlive(ctx, status)
		return nil // A job with nothing to do commits nothing.
	}
	return r.cut(ctx, m, status, ranges, emit)
}

// read takes what the other inputs have, and then the source's messages unless those must wait for them.
func (r *reader) read(ctx context.Context) (paused bool, err error) {
	if r.others != nil {
		err = r.others.Pull(r.writer.Last.Number+1, func(join int, row timeindex.Row) { r.decoder.sendRecord(stored.Record{Join: join, Row: row}) })
		paused = r.others.PausesEvents()
	}
	if err != nil || paused {
		time.Sleep(shortWait)
		return paused, err
	}
	r.decoder.now = time.Now().UnixMilli()
	return false, r.source.Read(ctx, func(b *stream.Batch) {
		r.size, r.count = r.size+b.Bytes(), r.count+b.Rows
		r.decoder.add(b)
	})
}

// hasNews reports whether a batch with no message is worth a commit.
func (r *reader) hasNews(m journal.Header, status stream.Status) bool {
	overdue := time.Since(r.cutAt) >= idleReport
	closesWindows := r.progress.Batch == r.writer.Last.Number && m.Watermark >= r.progress.Due.Or(eventtime.EndOfTime)
	switch {
	case r.cutAt.IsZero(): // It is the first.
	case m.Early, r.fresh != nil, r.owesPanes, r.others != nil && r.others.HasNews():
	case m.Checkpoint && r.writer.Unsaved:
	case m.Watermark > r.writer.Last.Watermark && (!status.Idle || closesWindows || overdue || status.Ended):
	case status.Condition != r.reported.Condition || status.Warnings != nil:
	case status.Backlog != r.reported.Backlog && overdue:
	default:
		return false
	}
	return true
}

func (r *reader) batchIsDue(quiet bool) bool {
	waited := time.Since(r.cutAt)
	switch remote := storage.IsRemote(r.Run.Dir); {
	case r.others != nil && r.others.IsFull():
		return true
	case r.log != nil && r.reported.Backlog > 0 && r.reported.Hold == "":
		return true
	case r.Options.BatchMemory > 0 && r.size+r.count*stream.MessageMemory >= r.Options.BatchMemory:
		return true
	case remote:
		return waited >= remoteBatchTime || r.size >= remoteBatchScale*batchBytes || r.count >= remoteBatchScale*batchMessages
	case r.log != nil:
		return waited >= logBatchTime
	}
	prompt := (r.count >= promptMessages || quiet && r.count >= burstMessages) && r.progress.Batch == r.writer.Last.Number
	return prompt || waited >= batchTime || r.size >= batchBytes || r.count >= batchMessages
}

// plan gives the ranges of a log's next batch.
func (r *reader) plan(paused bool) []stream.Range {
	planner, plans := r.source.(*stream.Planner)
	if !plans {
		return nil
	}
	planner.Committed(r.progress.Offsets)
	if paused {
		return nil
	}
	if r.progress.Accumulators <= mostAccumulators || r.rules.AllowedLateness == eventtime.Unlimited {
		return planner.Plan(eventtime.Unlimited)
	}
	length := r.rules.Windows.Size()
	if length == 0 { // A calendar's windows differ in length.
		length = 24 * time.Hour
	}
	return planner.Plan(max(length, time.Minute))
}

func (r *reader) header(status stream.Status) journal.Header {
	m := journal.Header{
		Number: r.writer.Last.Number + 1, Watermark: max(r.writer.Last.Watermark, r.rules.Watermark(status.Latest)), Frontier: max(r.writer.Last.Frontier, status.Frontier),
		Early:      r.Early > 0 && (r.fresh != nil || !r.earlyAt.IsZero() && !time.Now().Before(r.earlyAt)),
		Checkpoint: r.writer.Grown >= max(leastJournal, r.writer.CheckpointSize),
	}
	if r.log != nil {
		every := max(logCheckpointTime, time.Duration(r.writer.CheckpointSize/checkpointRate)*time.Second)
		m.Checkpoint = time.Since(r.writer.CheckpointAt) >= every && (r.writer.Unsaved || m.Checkpoint)
	} else if time.Since(r.writer.CheckpointAt) < checkpointPause && r.writer.Grown < busyJournal {
		m.Checkpoint = false
	}
	return m
}

// stop ends the source, after a last batch with what is in hand. It makes a checkpoint, so that the next run needs
// no record that this one has read, and starts with no more in memory than the state.
func (r *reader) stop(ctx context.Context, emit unbounded.Emit) error {
	if (r.count > 0 || r.writer.Grown > 0) && r.writer.Emitted == r.writer.Last.Number && r.writer.Last.Watermark != eventtime.EndOfTime {
		m := journal.Header{Number: r.writer.Last.Number + 1, Watermark: r.writer.Last.Watermark, Frontier: r.writer.Last.Frontier, Checkpoint: true}
		if err := r.cut(ctx, m, r.reported, nil, emit); err != nil {
			return err
		}
	}
	return io.EOF
}

// cut ends a batch.
func (r *reader) cut(ctx context.Context, m journal.Header, status stream.Status, ranges []stream.Range, emit unbounded.Emit) error {
	own, err := r.decoder.finish()
	if err != nil {
		return err
	}
	out := r.decoder.out
	own.Condition, own.Backlog, own.Notes.Warnings = &status.Condition, status.Backlog, status.Warnings
	own.Opening.Supplied, r.fresh = r.fresh, nil
	if planner, plans := r.source.(*stream.Planner); plans {
		own.Opening.Skipped = planner.StartedLate()
	}
	var others []byte
	if r.others != nil {
		others = r.cutOthers(m.Number, &own)
	}
	out.add(0, kindReport, reports().Encode(own))
	orders := map[int][]stream.Range{}
	for _, one := range ranges {
		to := readShard(one.Partition, len(out))
		orders[to] = append(orders[to], one)
	}
	for to, ranges := range orders {
		out.add(to, kindFetch, wire.Encode(fetchOrder{time.Now().UnixMilli(), ranges, r.decoder.recordsUntil}))
	}
	b := journal.Batch{Mark: m, Position: r.source.Position(), Others: others, Blocks: out, Ranges: len(ranges)}
	if err := r.writer.Append(ctx, b, r.source.Acknowledge, emit); err != nil {
		return err
	}
	r.reported, r.size, r.count, r.cutAt = status, 0, 0, time.Now()
	if m.Early {
		r.earlyAt = time.Time{}
	}
	for i, block := range out {
		out[i] = block[:0]
	}
	if r.Options.Shared.Readers > 1 { // Many reports would each keep a batch's memory while they wait for their commits.
		clear(out)
	}
	return nil
}

// cutOthers gives every shard the batch's marks, and gives the position of the other inputs.
func (r *reader) cutOthers(batch int64, own *report) (position []byte) {
	news, position := r.others.Cut(batch)
	own.Store.Add(news)
	marks := news.Marks.Append(nil)
	for to := range r.decoder.out {
		r.decoder.out.add(to, kindMarks, marks)
	}
	r.owesPanes = false
	return position
}
