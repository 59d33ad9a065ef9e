package incremental

import (
	"context"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// readTogether takes tasks whose chunks are the same blocks, and picks each record once for them all.
func readTogether(ctx context.Context, all []chunkTask) ([]readResult, error) {
	var (
		readers []*chunkReader
		names   []string
	)
	for n := range all {
		r, err := all[n].newReader(ctx)
		if err != nil {
			return nil, err
		}
		defer r.release()
		readers, names = append(readers, r), append(names, r.chain.Fields...)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for i := range all[0].Chunks {
		if err := readChunk(ctx, readers, i, names); err != nil {
			return nil, err
		}
	}
	var results []readResult
	for _, r := range readers {
		r.Finish(r.chain.Projection)
		packs, err := r.states.close(ctx)
		if err != nil {
			return nil, err
		}
		r.Packs = packs
		if r.joined != nil {
			if packs, err = r.joined.states.close(ctx); err != nil {
				return nil, err
			}
			r.Packs, r.Matches = append(r.Packs, packs...), r.joined.JoinCounts()
		}
		results = append(results, r.readResult)
	}
	return results, nil
}

func readChunk(ctx context.Context, readers []*chunkReader, i int, names []string) error {
	records, err := readers[0].Chunks[i].Fresh.Block.Open(ctx)
	if err != nil {
		return err
	}
	defer storage.Release(records)
	for _, r := range readers {
		r.begin(ctx, &r.Chunks[i])
		defer r.rejected.Discard()
	}
	for fields, batch := records.Layout.Fields(names), new(source.Batch); records.Fill(fields, batch); {
		for _, r := range readers {
			if err := r.take(batch); err != nil {
				return err
			}
		}
	}
	err = records.Err()
	for n := 0; n < len(readers) && err == nil; n++ {
		err = readers[n].end(ctx)
	}
	return err
}

// A chunkReader makes one job's rows of one chunk after another.
type chunkReader struct {
	*Job
	readResult
	chain  *plan.Chain
	units  *units
	states *stateWriter
	// erased is nil unless a value has been forgotten, and combiner unless the job's events can be combined.
	erased   *erase.Lines
	combiner *chunkCombiner
	// joined is nil unless the job has a join.
	joined *joinedChunk

	// The rest is of the chunk in hand.
	chunk    *chunk
	rows     *rowsWriter
	scanned  folder.Scanned
	rejected *folder.Writer
	// cursors and sentLate are by row of the batch in hand.
	cursors  [source.BatchRows]int64
	sentLate [source.BatchRows]bool
	// These are for one event at a time.
	times  eventTimes
	row    row
	values []byte
}

func (t *chunkTask) newReader(ctx context.Context) (*chunkReader, error) {
	j := &t.Job
	chain, err := plan.NewChain(ctx, j.spec())
	if err != nil {
		return nil, err
	}
	r := &chunkReader{
		Job: j, readResult: readResult{Chunks: t.Chunks}, chain: chain, units: j.newUnits(), states: j.newStateWriter(ctx, t.Chunks, ".rows"),
		erased: j.erasedLines(), combiner: j.newCombiner(), rows: spareRows.Get().(*rowsWriter),
	}
	chain.DeriveTime = r.deriveTime
	if j.Settings.Joins != nil {
		r.joined, err = r.newJoinedChunk(ctx)
	}
	return r, err
}

var spareRows = sync.Pool{New: func() any { return new(rowsWriter) }}

func (r *chunkReader) release() {
	r.states.discard()
	if r.joined != nil {
		r.joined.states.discard()
	}
	spareRows.Put(r.rows)
}

func (r *chunkReader) deriveTime(row int32) (t int64, why *record.Rejection) {
	for i, column := range r.chain.FurtherTimes[:len(r.times)] {
		r.times[i] = column[row]
	}
	t, r.cursors[row], why = r.Job.times(r.chain.Projection, &r.times)
	r.sentLate[row] = r.Job.sentLate(&r.times)
	return t, why
}

func (r *chunkReader) begin(ctx context.Context, c *chunk) {
	r.chunk, r.scanned, r.rejected = c, folder.Scanned{}, r.Run.Create(ctx, folder.Rejected, c.Number)
	*r.rows = rowsWriter{keys: r.rows.keys[:0], ids: r.rows.ids[:0], rest: r.rows.rest[:0]}
	if forgotten := r.forgottenIn(c.Fresh.Block.Part.Layout); forgotten != nil {
		r.chain.Skips = func(raw []byte) bool { return r.countForgotten(forgotten(raw)) }
	}
}

func (r *chunkReader) end(ctx context.Context) (err error) {
	c := r.chunk
	if c.Rejected, err = closeOne(r.rejected); err != nil {
		return err
	}
	if c.Stored = r.joined != nil; c.Stored {
		if err := r.endJoined(ctx); err != nil {
			return err
		}
	}
	if c.Rows, err = r.states.write(ctx, c, c.Counts[pending], r.rows.keys, r.rows.ids, r.rows.rest); err != nil {
		return err
	}
	c.Tally, c.RejectedBy, c.Columns = r.scanned.Tally, r.scanned.RejectedBy, r.rows.checksums()
	if c.Unfinished {
		r.Unfinished += c.Tally.Rejected
	}
	r.Add(r.scanned)
	if r.combiner != nil {
		c.Combined, err = r.combiner.finish(ctx, r.work(), c.Rows)
	}
	return err
}

func (r *chunkReader) countForgotten(forgotten bool) bool {
	if forgotten {
		r.readResult.Forgotten++
	}
	return forgotten
}

func (r *chunkReader) sourceOf(row int32) folder.Source {
	return folder.Source{File: r.chunk.Name, Line: r.chunk.Fresh.LinesBefore + int64(r.chain.Batch.Record(row).Line)}
}

func (r *chunkReader) take(batch *source.Batch) error {
	part := &r.chunk.Fresh.Block.Part
	if batch.DependsOnNames() {
		all := batch
		batch = new(source.Batch)
		batch.PickAgain(all, part.Fields(r.chain.Fields))
	}
	batch.DecimalMark = part.DecimalMark
	if err := r.chain.Run(batch); err != nil {
		return err
	}
	events := &r.chain.Events
	r.noteDropped()
	if r.Compiled.Amends() && r.Schedule.Cursor != "" {
		r.chain.Require(cursorTime, record.MissingTime(r.Schedule.Cursor))
	}
	if r.erased != nil { // A key that is computed is not in the record.
		events.Rows = slices.DeleteFunc(events.Rows, func(row int32) bool { return r.countForgotten(r.erased.Key(events.Keys.Of(row))) })
	}
	plain := true
	for _, row := range events.Rows {
		r.keep(row)
		plain = plain && r.row.isPlain()
	}
	for _, rejected := range r.chain.Rejected {
		r.rejected.Buffer = folder.AppendRejected(r.rejected.Buffer, rejected.Rejection, r.sourceOf(rejected.Row), batch.Raw(rejected.Row))
		r.rejected.Wrote()
	}
	r.scanned.Count(r.chain.Projection, r.sourceOf)
	if r.combiner == nil || r.joined != nil {
		return nil
	}
	return r.combiner.add(r.chain.Projection, plain)
}

// noteDropped notes the times of the records that are no events, and still show how far the input has come.
func (r *chunkReader) noteDropped() {
	events, c := r.chain.Events.Rows, r.chunk
	for _, row := range r.chain.Moving {
		if len(events) > 0 && events[0] == row {
			events = events[1:]
		} else if t := r.chain.Events.Time[row]; t > c.GreatestDropped.Or(record.NoTime) {
			c.GreatestDropped = settings.At(t)
		}
	}
}

// keep writes an event's row, and leaves it in r.row.
func (r *chunkReader) keep(n int32) {
	chain, c, kept := r.chain, r.chunk, &r.row
	_, line, _ := chain.Batch.Locate(n)
	r.values = chain.AppendValues(r.values[:0], n)
	kept.Time, kept.Cursor, kept.record, kept.line = chain.Events.Time[n], r.cursors[n], r.scanned.Tally.Read+int64(n), c.Fresh.LinesBefore+int64(line)
	kept.key, kept.values, kept.id, kept.digest, kept.excluded = chain.Events.Keys.Of(n), r.values, chain.ID(n), 0, pending
	if r.erased != nil {
		kept.values, _ = r.erased.Blank.Values(kept.values)
	}
	kept.amendable = amendable{present: r.Compiled.Stores()}
	if chain.Versions != nil {
		r.setVersion(n)
	}
	if kept.id.Hi == 0 {
		kept.digest = xxh3.Hash(chain.Batch.Raw(n))
	}
	switch windowless := r.Compiled.NamedSessions() && isNullKey(kept.key) || r.units.none(kept.Time); {
	case kept.void != notVoid:
	case windowless && kept.version != nil: // It still replaces the earlier ones.
		kept.void = windowlessVersion
	case windowless:
		kept.excluded = noSession
	case r.sentLate[n]:
		kept.excluded = lateSent
	}
	if chain.Events.Time[n] != record.NoTime {
		c.Times.Add(kept.Time)
	}
	c.Cursors.Add(kept.Cursor)
	r.noteArrival(n)
	if r.joined != nil {
		r.joined.hold(chain.Projection, n, *kept)
	} else {
		r.write(kept)
	}
}

func (r *chunkReader) write(kept *row) {
	r.rows.add(kept)
	r.chunk.note(r.Job, kept, pending)
}

// setVersion gives the row in hand its version. One that doesn't count needs no time, and then has the run's.
func (r *chunkReader) setVersion(n int32) {
	v, kept := &r.chain.Versions[n], &r.row
	kept.id, kept.version, kept.content = v.ID, v.Number, v.Content
	kept.void = [...]void{record.Counts: notVoid, record.Filters: filteredVersion, record.Deletes: deletingVersion}[v.Effect]
	if kept.Time != record.NoTime {
		return
	}
	if kept.Time = r.chain.FurtherTimes[eventTime][n]; kept.Time == record.NoTime {
		kept.Time = r.Settings.Now.Millis
	}
	if kept.Cursor = kept.Time; r.Schedule.Cursor != "" {
		kept.Cursor = r.chain.FurtherTimes[cursorTime][n]
	}
}

func isNullKey(key []byte) bool {
	r := wire.NewReader(key)
	return len(r.Bytes()) == 0
}
