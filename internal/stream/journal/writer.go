package journal

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/unbounded"
)

const (
	// MostAhead is how many batches may be uncommitted before the source must stop reading.
	MostAhead = 4
	// So that a restart is quick, a batch counts for at least leastBatch bytes.
	leastBatch = 64 << 10
	// repeatedBytes is about how much one call of Repeat emits.
	repeatedBytes = 8 << 20
)

// A Writer is the source's end of a journal, for one epoch. Only it sets its fields.
type Writer struct {
	Epoch Epoch
	// Last is the journal's last batch, and Emitted the number of the last that the shards have been sent.
	Last    Header
	Emitted int64
	// The last checkpoint was asked for at CheckpointAt. CheckpointSize is that of the last that was committed.
	CheckpointAt   time.Time
	CheckpointSize int64
	// Grown is the size of the batches since, and Unsaved says that some of them only name a log's records.
	Grown   int64
	Unsaved bool

	dir     Dir
	trimmed int64
}

// NewWriter starts an epoch. Recover must come next.
func (d Dir) NewWriter(epoch Epoch) Writer {
	return Writer{
		Epoch: epoch, Last: Header{Watermark: eventtime.BeginningOfTime, Frontier: eventtime.BeginningOfTime},
		Emitted: epoch.Checkpoint, CheckpointAt: time.Now(), dir: d, trimmed: epoch.Checkpoint,
	}
}

// Recover finds the journal's end, and gives its last batch, or the zero batch.
func (w *Writer) Recover(ctx context.Context) (_ Batch, err error) {
	var last int64
	if w.CheckpointSize, last, err = w.dir.Trim(ctx, w.trimmed); err != nil {
		return Batch{}, err
	}
	if last < w.Epoch.Committed {
		return Batch{}, fmt.Errorf("the journal in %s ends at batch %d, but %d were committed: files have been removed, so the job can't resume", w.dir, last, w.Epoch.Committed)
	}
	if last == 0 {
		return Batch{}, nil
	}
	b, _, err := w.dir.read(ctx, last)
	if err == nil {
		w.Last = b.Mark
	}
	return b, err
}

// Repeating reports whether an earlier epoch has left batches that the shards have yet to be sent.
func (w *Writer) Repeating() bool { return w.Emitted < w.Last.Number }

// Repeat emits some of those.
func (w *Writer) Repeat(ctx context.Context, emit unbounded.Emit) error {
	for sent := int64(0); w.Repeating() && sent < repeatedBytes; {
		b, size, err := w.dir.read(ctx, w.Emitted+1)
		if err != nil {
			return err
		}
		w.send(b, size, emit)
		sent += max(size, leastBatch)
	}
	return nil
}

// SkipRepeats is for a stream whose end has been committed.
func (w *Writer) SkipRepeats() { w.Emitted = w.Last.Number }

// Append stores the next batch, and only then acknowledges and emits it.
func (w *Writer) Append(ctx context.Context, b Batch, acknowledge func(), emit unbounded.Emit) error {
	size, err := w.dir.Write(ctx, b)
	if err != nil {
		return err
	}
	acknowledge()
	w.send(b, size, emit)
	w.Last = b.Mark
	return nil
}

func (w *Writer) send(b Batch, size int64, emit unbounded.Emit) {
	for to, block := range b.Blocks {
		emit(mtime.Now(), int64(to), part{partHeader{Epoch: w.Epoch, Mark: b.Mark}, block}.append(nil))
	}
	w.Emitted = b.Mark.Number
	w.Grown += max(size, leastBatch)
	w.Unsaved = w.Unsaved || b.Ranges > 0
	if b.Mark.Checkpoint {
		w.Grown, w.Unsaved, w.CheckpointAt = 0, false, time.Now()
	}
}

// Trim removes what comes before a checkpoint that has been committed.
func (w *Writer) Trim(ctx context.Context, checkpoint int64) (err error) {
	if checkpoint > w.trimmed {
		w.trimmed = checkpoint
		w.CheckpointSize, _, err = w.dir.Trim(ctx, checkpoint)
	}
	return err
}
