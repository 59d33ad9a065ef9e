package incremental

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
)

// rejoinShards is above the number of any chunk, and apart from those of the other rounds.
const rejoinShards = 1 << 28

// unusableExtension ends the name of a chunk's file of the events that their matches reject.
const unusableExtension = ".unusable.jsonl"

func (p *Plan) rejoinTasks() []chunkTask {
	return p.chunkTasks(none, func(c *chunk) bool {
		return p.Job.Changes != "" && !c.New && !c.Dropped && c.Events.Path != "" && overlap(p.ChangedTimes, c.Times)
	})
}

// A rejoiner is a chunkTask at work on rejoin.
type rejoiner struct {
	*applier
	joiner *joiner
	wanted store.Wanted
}

// rejoin gives the stored events that the changes of the tables touch their new matches.
func (t chunkTask) rejoin(ctx context.Context) (_ applyResult, err error) {
	t.Job.FirstShard = rejoinShards
	r := &rejoiner{applier: t.newApplier(ctx)}
	defer r.states.discard()
	changes, err := storage.ReadFile(ctx, t.Job.Changes)
	if err = cmp.Or(err, store.EachChange(changes, r.wanted.Add)); err != nil {
		return applyResult{}, err
	}
	r.joiner, err = t.Job.newJoiner(ctx)
	for i := 0; i < len(t.Chunks) && err == nil; i++ {
		err = r.rejoin(ctx, t.Chunks[i])
	}
	if err != nil {
		return applyResult{}, err
	}
	return r.finish(ctx)
}

func (r *rejoiner) rejoin(ctx context.Context, c chunk) error {
	byRecord := map[int64]record.Stored{}
	segment, err := r.openEvents(ctx, &c)
	if err == nil {
		err = segment.Search(ctx, &r.wanted, func(e *store.Entry) { byRecord[e.Serial.N] = e.Event() })
	}
	if err != nil || len(byRecord) == 0 {
		return err
	}
	old, err := r.load(ctx, &c)
	if err != nil {
		return err
	}
	var (
		rows   = make([]row, 0, len(old.status))
		events []record.Stored
		places []int
	)
	err = old.each(func(i int, one *row, _ uint64) error {
		if event, touched := byRecord[one.record]; touched {
			events, places = append(events, event), append(places, i)
		}
		rows = append(rows, *one)
		return nil
	})
	if err != nil {
		return err
	}
	next, unusable := slices.Clone(rows), map[int][]byte{}
	err = r.joiner.join(ctx, events, func(event int) *row { return &next[places[event]] }, func(first int) error {
		for _, rejected := range r.joiner.Rejected {
			event := first + int(rejected.Row)
			unusable[places[event]] = r.joiner.appendUnusable(nil, &c, &rows[places[event]], events[event], rejected.Rejection)
			r.Unusable = cmp.Or(r.Unusable, rejected.Detail)
		}
		return nil
	})
	if err != nil || !slices.ContainsFunc(places, func(i int) bool { return !rows[i].addsAlike(&next[i]) || rows[i].matched != next[i].matched }) && len(unusable) == 0 {
		return err
	}
	if c.Unusable, err = r.rewriteUnusable(ctx, &c, rows, next, unusable); err != nil {
		return err
	}
	return r.write(ctx, c, old.status, rows, next)
}

func (r *row) addsAlike(other *row) bool {
	return r.void == other.void && bytes.Equal(r.key, other.key) && bytes.Equal(r.values, other.values)
}

// write gives a chunk its next rows, and notes the units that change.
func (r *rejoiner) write(ctx context.Context, c chunk, statuses []status, rows, next []row) (err error) {
	var (
		written  rowsWriter
		lateRows []lateRow
		moved    bool
	)
	c.resetCounts()
	for i, s := range statuses {
		written.add(&next[i])
		c.note(r.Job, &next[i], s)
		differs := !rows[i].addsAlike(&next[i])
		for _, one := range [...]*row{&rows[i], &next[i]} {
			if differs && one.adds(s) {
				r.changed.add(unit{wire.HashOf(one.key).Lo, r.units.of(one.Time)})
			}
		}
		if s.reason() != "" {
			lateRows, moved = append(lateRows, lateRow{row: next[i], was: s, is: s}), moved || differs
		}
	}
	if moved {
		if c.Late, err = r.rewriteLate(ctx, &c, lateRows); err != nil {
			return err
		}
	}
	c.OldRows, c.OldStatus, c.Columns = new(c.Rows), new(c.oldStatus()), written.checksums()
	c.Rows, err = r.writeState(ctx, &c, ".rows", c.Rows.Records, written.keys, written.ids, written.rest)
	r.Chunks = append(r.Chunks, c)
	return err
}

// rewriteUnusable keeps a line for each row that its match rejects, in the order of the rows. Lines has the new ones, by place.
func (r *rejoiner) rewriteUnusable(ctx context.Context, c *chunk, rows, next []row, lines map[int][]byte) (piece, error) {
	old, err := c.Unusable.read(ctx, r.Run)
	if err != nil {
		return piece{}, err
	}
	w := r.Run.CreateNamed(ctx, folder.Rejected, r.FirstShard+c.Number, unusableExtension)
	defer w.Discard()
	for i := range rows {
		var line []byte
		if rows[i].void == rejectedByJoin {
			end := bytes.IndexByte(old, '\n') + 1
			line, old = old[:end], old[end:]
		}
		if lines[i] != nil {
			line = lines[i]
		}
		if next[i].void == rejectedByJoin {
			w.Buffer = append(w.Buffer, line...)
			w.Wrote()
		}
	}
	return closeOne(w)
}

// oldRows gives a chunk's rows as they were before the run, or nil if they are the same.
func (j *Job) oldRows(ctx context.Context, c *chunk) (rows []row, _ error) {
	if c.OldRows == nil {
		return nil, nil
	}
	err := j.visit(ctx, &chunk{Rows: *c.OldRows}, func(_ int, r *row, _ uint64, _ status) error {
		rows = append(rows, *r)
		return nil
	})
	return rows, err
}
