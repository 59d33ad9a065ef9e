package incremental

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

type applyResult struct {
	// Chunks is those that changed, and Units those in which a row started or stopped counting.
	Chunks    []chunk
	Packs     []folder.File
	Units     unitsRef
	SetAside  map[string]int64
	BroughtIn int64
	Warnings  []string
	// Unusable says why a new match rejects some event.
	Unusable string
}

func (p *Plan) applyTasks() []chunkTask {
	return p.chunkTasks(func(c *chunk) bool { return len(c.Verdicts) > 0 || c.Selected && (c.Dropped || c.Waiting.Known) }, none)
}

// An applier is a chunkTask at work on apply.
type applier struct {
	*Job
	applyResult
	states    *stateWriter
	changed   *unitsWriter
	units     *units
	rereader  rereader
	forgotten *folder.Matcher
}

func (t *chunkTask) newApplier(ctx context.Context) *applier {
	j := &t.Job
	return &applier{
		states: j.newStateWriter(ctx, t.Chunks, ".status"),
		Job:    j, applyResult: applyResult{SetAside: map[string]int64{}},
		changed: newUnitsWriter(), units: j.newUnits(), rereader: rereader{job: j}, forgotten: j.matcher(),
	}
}

func (t chunkTask) apply(ctx context.Context) (_ applyResult, err error) {
	a := t.newApplier(ctx)
	defer a.states.discard()
	for _, c := range t.Chunks {
		if c.Whole {
			err = a.countWhole(ctx, c)
		} else {
			err = a.applyTo(ctx, c, a.next)
		}
		if err != nil {
			return applyResult{}, err
		}
	}
	return a.finish(ctx)
}

func (a *applier) finish(ctx context.Context) (_ applyResult, err error) {
	a.Warnings = a.rereader.warnings("Events were set aside with their file and line, but without their records")
	if a.Units, err = a.changed.send(ctx, a.work()); err == nil {
		a.Packs, err = a.states.close(ctx)
	}
	return a.applyResult, err
}

// applyTo gives each of a chunk's rows its next status.
func (a *applier) applyTo(ctx context.Context, c chunk, next func(c *chunk, r *row, was, verdict status) status) error {
	old, err := a.load(ctx, &c)
	if err != nil {
		return err
	}
	// No verdict is pending, so that stands for none.
	verdicts := make([]status, len(old.status))
	err = a.work().Items(ctx, c.Verdicts, func(r *wire.Reader) {
		if i, s := r.Uint(), status(r.Uint()); i < uint64(len(verdicts)) {
			verdicts[i] = s
		}
	})
	if err != nil {
		return err
	}
	var (
		encoded, changed = make([]byte, len(verdicts)), false
		lateRows         []lateRow
	)
	c.resetCounts()
	c.Verdicts = nil
	err = old.each(func(i int, r *row, keyHash uint64) error {
		was := old.status[i]
		is := next(&c, r, was, verdicts[i])
		encoded[i], changed = byte(is), changed || is != was
		c.note(a.Job, r, is)
		if r.adds(was) != r.adds(is) {
			a.changed.add(unit{keyHash, a.units.of(r.Time)})
		}
		if was.reason() != "" || is.reason() != "" {
			lateRows = append(lateRows, lateRow{row: *r, was: was, is: is})
		}
		return nil
	})
	if err != nil || !changed {
		return err
	}
	if !c.Dropped && slices.ContainsFunc(lateRows, lateRow.differs) {
		if c.Late, err = a.rewriteLate(ctx, &c, lateRows); err != nil {
			return err
		}
	}
	return a.writeStatus(ctx, c, encoded)
}

// countWhole makes every row of a chunk count.
func (a *applier) countWhole(ctx context.Context, c chunk) error {
	err := a.visitPartials(ctx, &c, func(r *row, keyHash uint64) { a.changed.add(unit{keyHash, a.units.of(r.Time)}) })
	if err != nil {
		return err
	}
	c.Counts, c.Waiting = [statuses]int64{counted: c.Rows.Records}, scan.TimeSpan{}
	return a.writeStatus(ctx, c, bytes.Repeat([]byte{byte(counted)}, int(c.Rows.Records)))
}

func (a *applier) writeStatus(ctx context.Context, c chunk, encoded []byte) (err error) {
	c.OldStatus = new(c.Status)
	c.Status, err = a.states.write(ctx, &c, c.Rows.Records, encoded)
	a.Chunks = append(a.Chunks, c)
	return err
}

// next gives a row's status after the run.
func (a *applier) next(c *chunk, r *row, was, verdict status) status {
	switch {
	case c.Dropped:
		return gone
	case verdict != pending && was == lateLoaded|onceLateSent:
		a.BroughtIn++
		return verdict | onceLateSent
	case verdict != pending && was == lateLoaded:
		a.BroughtIn++
		return verdict | onceLateLoaded
	case verdict != pending:
		return verdict | was&once
	case was != pending || !a.reaches(r, was):
		return was
	case r.excluded != pending:
		return r.excluded
	}
	return lateLoaded // It is behind the range, and its unit wasn't redone.
}

func (p *Plan) joinApplied(_ context.Context, results []applyResult) error {
	if p.Report.SetAside == nil {
		p.Report.SetAside = map[string]int64{}
	}
	var unusable string
	for _, result := range results {
		for _, c := range result.Chunks {
			p.Index.Chunks[c.Number] = c
		}
		for reason, n := range result.SetAside {
			p.Report.SetAside[reason] += n
		}
		p.Index.NewPacks = append(p.Index.NewPacks, result.Packs...)
		p.Report.BroughtIn += result.BroughtIn
		p.Units.join(result.Units)
		p.warn(result.Warnings)
		unusable = cmp.Or(unusable, result.Unusable)
	}
	if unusable != "" {
		p.warn([]string{"Events that were read before are now rejected for their new match in a join, as where " + unusable + "."})
	}
	p.expect(applied)
	if p.Job.Compiled.Fills() {
		p.planFill()
	}
	return nil
}

func applied(c *chunk) bool { return c.OldStatus != nil }

// oldStatus gives the file of a chunk's statuses before the run.
func (c *chunk) oldStatus() piece {
	if applied(c) {
		return *c.OldStatus
	}
	return c.Status
}
