package window

import (
	"context"
	"fmt"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/tasks"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A sideOutputWriter is a sideOutputTask at work. It reads the records again, since the rows have none of their text.
type sideOutputWriter struct {
	sideOutputResult
	job            job
	chain          *plan.Chain
	encoder        *folder.Encoder
	judge          *windowing.Judge
	late, rejected *folder.Writer

	batch scan.Batch
	// fetched has the records that wait to be written, whose text is in text.
	fetched source.Batch
	text    []byte
	scratch folder.LateEvent
}

// mostFetched is how many bytes of records are projected together.
const mostFetched = 64 << 10

func (t sideOutputTask) run(ctx context.Context) (_ sideOutputResult, err error) {
	w := sideOutputWriter{
		sideOutputResult: sideOutputResult{Suspects: t.Suspects}, job: t.Job, encoder: folder.NewEncoder(t.Job.Compiled), judge: windowing.NewJudge(t.Job.Compiled.Rules),
		late: t.Job.Run.Create(ctx, folder.Late, t.Shard), rejected: t.Job.Run.Create(ctx, folder.Rejected, t.Shard),
	}
	defer w.late.Discard()
	defer w.rejected.Discard()
	w.chain, err = plan.NewChain(ctx, t.Job.Spec)
	for i := 0; i < len(t.Batches) && err == nil; i++ {
		err = w.writeBatch(ctx, t.Batches[i])
	}
	if err != nil {
		return sideOutputResult{}, err
	}
	tasks.Yield(ctx)
	w.Files, err = folder.Close(w.late, w.rejected)
	return w.sideOutputResult, err
}

func (w *sideOutputWriter) writeBatch(ctx context.Context, batch sideOutputBatch) error {
	fetcher, err := batch.NewFetcher(ctx, w.job.Work)
	if err != nil {
		return err
	}
	records, err := batch.load(ctx, w.job.Work)
	w.batch = batch.Batch
	for len(records) > 0 && err == nil {
		inBlock := 1
		for inBlock < len(records) && records[inBlock].place.Block == records[0].place.Block {
			inBlock++
		}
		err = w.writeBlock(ctx, fetcher, records[:inBlock])
		records = records[inBlock:]
	}
	return err
}

func (w *sideOutputWriter) writeBlock(ctx context.Context, fetcher *scan.Fetcher, records []sideRecord) error {
	extents := make([]source.Extent, len(records))
	for i, r := range records {
		extents[i] = r.place.Extent()
		if r.place.Length == scan.TooLargeLength {
			extents[i].Length = source.KeptOfTooLarge
		}
	}
	block := records[0].place.Block
	fields := w.batch.Blocks[block-w.batch.First].Part.Fields(w.chain.Fields)
	w.fetched.Reset(fields)
	return fetcher.Fetch(ctx, block, extents, func(i int, raw []byte) error {
		w.text = append(w.text, raw...)
		w.fetched.Pick(&source.Record{Raw: w.text[len(w.text)-len(raw):], TooLarge: records[i].place.Length == scan.TooLargeLength})
		if w.fetched.Rows < source.BatchRows && len(w.text) < mostFetched && i < len(records)-1 {
			return nil
		}
		err := w.writeFetched(records[i+1-w.fetched.Rows : i+1])
		w.fetched.Reset(fields)
		w.text = w.text[:0]
		return err
	})
}

// writeFetched fails unless each record comes out as it did in the scan.
func (w *sideOutputWriter) writeFetched(records []sideRecord) error {
	if err := w.chain.Run(&w.fetched); err != nil {
		return err
	}
	events, rejected := w.chain.Events.Rows, w.chain.Rejected
	for i := range records {
		row, r := int32(i), &records[i]
		isEvent := len(events) > 0 && events[0] == row
		switch {
		case r.lateBy == 0 && len(rejected) > 0 && rejected[0].Row == row:
			w.rejected.Buffer = folder.AppendRejected(w.rejected.Buffer, rejected[0].Rejection, w.batch.Source(r.place), w.fetched.Record(row).Raw)
			w.rejected.Wrote()
			rejected = rejected[1:]
		// The time of a late version may be that of the windows which it would leave.
		case r.lateBy > 0 && isEvent && (w.chain.Events.Time[row] == r.time || w.chain.Versions != nil):
			w.writeLate(r, row)
			events = events[1:]
		default:
			return fmt.Errorf("%v changed while it was being read", w.batch.Source(r.place))
		}
	}
	return nil
}

func (w *sideOutputWriter) writeLate(r *sideRecord, row int32) {
	late, chain := &w.scratch, w.chain
	late.Time, late.Arrival, late.Watermark, late.LateBy = chain.Events.Time[row], chain.Arrival(row), r.watermark, r.lateBy
	if late.Time == record.NoTime {
		late.Time = r.time
	}
	late.ID, late.Key, late.Values = chain.ID(row), chain.Events.Keys.Of(row), chain.AppendValues(late.Values[:0], row)
	late.Source, late.Object, late.Raw = w.batch.Source(r.place), w.fetched.AppendObject(late.Object[:0], row), w.fetched.Record(row).Raw
	late.Missed = w.missed(r, late.Missed[:0])
	w.encoder.WriteLate(w.late, late)
	w.Suspects.count(r.watermark)
	w.LatestBy = max(w.LatestBy, r.lateBy)
}

// missed gives the windows that a late event missed, in the memory of spare if there is only one.
func (w *sideOutputWriter) missed(r *sideRecord, spare []eventtime.Window) []eventtime.Window {
	if w.job.Compiled.Sessions() {
		return w.judge.Missed(r.time, windowing.Verdict{})
	}
	verdict := w.judge.Verdict(r.time, r.watermark)
	if verdict.Missed.To-verdict.Missed.From == 1 {
		return append(spare, w.job.Compiled.Rules.Windows.At(verdict.Missed.From))
	}
	return w.judge.Missed(r.time, verdict)
}
