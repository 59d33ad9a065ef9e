package incremental

import (
	"cmp"
	"context"
	"encoding/binary"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
)

// A row counted before the run, or after it, or both.
const (
	before = iota
	after
)

func (p *Plan) collectTasks() []chunkTask {
	if p.Job.Compiled.Fills() {
		return p.chunkTasks(p.Job.Filled.needs, none)
	}
	return p.chunkTasks(func(c *chunk) bool { return applied(c) && p.Units.mayBeIn(c) }, func(c *chunk) bool { return c.Counts[counted] > 0 && p.Units.mayBeIn(c) })
}

// combined marks an item whose values are an accumulator.
const combined = 1 << 3

func (t chunkTask) collect(ctx context.Context) ([]spill.Segment, error) {
	out, units, fills := spill.NewOutbox(), t.Job.newUnits(), t.Job.Compiled.Fills()
	byWindow := t.Job.Compiled.Rules.Windows.PerEvent() == 1 && !fills // Windows that don't overlap can each go to another task.
	send := func(r *row, sides byte) {
		var tag keytable.Tag
		if byWindow {
			tag[0] = units.of(r.Time).Start
		}
		box := out.Item(spill.Pick(keytable.Hash(r.key, tag), t.Receivers))
		box.Data = wire.AppendBytes(append(binary.AppendVarint(wire.AppendBytes(box.Data, r.key), r.Time), sides), r.values)
	}
	err := t.search(ctx, func(c *chunk) bool { return fills || applied(c) }, keyColumn, func(c *chunk) error {
		if c.Whole {
			return t.Job.visitPartials(ctx, c, func(r *row, _ uint64) { send(r, 1<<after|combined) })
		}
		old, err := t.Job.loadStatus(ctx, c, c.oldStatus())
		if err != nil {
			return err
		}
		earlier, err := t.Job.oldRows(ctx, c)
		if err != nil {
			return err
		}
		return t.Job.visit(ctx, c, func(i int, r *row, keyHash uint64, s status) error {
			was, is := r.adds(old[i]), r.adds(s)
			if earlier != nil && !earlier[i].addsAlike(r) {
				if was = false; earlier[i].adds(old[i]) {
					send(&earlier[i], 1<<before)
				}
			}
			if was && is && !fills {
				if changed, err := t.has(ctx, keyHash, r.Time); !changed {
					return err
				}
			}
			if was || is {
				send(r, bit(was)<<before|bit(is)<<after)
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return out.Send(ctx, t.Job.work())
}

type accumulator = *aggregate.Accumulator

// totals makes accumulators, and collects a key's windows.
type totals struct {
	*aggregate.Arena
	windows []folder.WindowState
}

func (*totals) Pane(string, folder.Pane) {}

func (t *totals) Dead(_ string, state folder.WindowState) { t.windows = append(t.windows, state) }

// A comparison has the windows of a share of the keys, as they were before the run and as they are after it.
type comparison struct {
	sides [2]*core.Windows[accumulator]
	feed  *core.Feed[collected]
}

// collected is the payload of a row that collect has sent.
type collected struct {
	values []byte
	// sides has a bit for each side on which the row counts.
	sides uint64
}

func (j *Job) newComparison(spec core.WindowsSpec[accumulator]) *comparison {
	spec.Rules = j.Compiled.Rules
	c := &comparison{sides: [2]*core.Windows[accumulator]{core.NewWindows(spec), core.NewWindows(spec)}}
	c.sides[before].Reach(j.Filled.Before)
	c.sides[after].Reach(j.Filled.After)
	return c
}

// read gives each side its rows of a task, by a method of its windows.
func (c *comparison) read(ctx context.Context, t shuffledTask, take func(*core.Windows[accumulator], *core.Events) error) error {
	c.feed = core.NewFeed[collected](func(e *core.Events) error {
		for side, windows := range c.sides {
			e.Rows = e.Rows[:0]
			for row, payload := range c.feed.Payload {
				if payload.sides>>side&1 == 1 {
					e.Rows = append(e.Rows, int32(row))
				}
			}
			if err := take(windows, e); err != nil {
				return err
			}
		}
		return nil
	})
	err := t.Job.work().Each(ctx, t.Items, func(r *wire.Reader) {
		for r.More() {
			key, at, sides, values := r.Bytes(), r.Int(), r.Uint(), r.Bytes()
			if sides != keptFill {
				c.feed.Add(key, at, eventtime.BeginningOfTime, collected{values, sides})
				continue
			}
			for _, windows := range c.sides {
				windows.Fill(key, keptWindows(at, values))
			}
		}
		_ = c.feed.Flush() // The reader's memory is used again. The last Flush gives any fault.
	})
	return cmp.Or(err, c.feed.Flush())
}

type aggregateResult struct {
	Files []folder.File
	reconcile.Outcome
}

func (t shuffledTask) aggregate(ctx context.Context) (aggregateResult, error) {
	set := t.Job.Compiled.Set
	var (
		c       *comparison
		partial wire.Reader
		damage  error
	)
	out := &totals{Arena: set.NewArena()}
	add := func(into accumulator, row int32) accumulator {
		item := &c.feed.Payload[row]
		if item.sides&combined == 0 {
			set.Add(into, item.values)
			return into
		}
		partial = wire.NewReader(item.values)
		set.Read(&partial, into)
		damage = cmp.Or(damage, partial.Err())
		return into
	}
	c = t.Job.newComparison(core.WindowsSpec[accumulator]{Accumulators: out, Fold: core.RowFold[accumulator](add), Sink: out})
	if err := c.read(ctx, t, (*core.Windows[accumulator]).Take); err != nil || damage != nil {
		return aggregateResult{}, cmp.Or(err, damage)
	}
	sides := c.sides
	reconciler := reconcile.New(t.Job.Compiled, t.Job.policy())
	reconciler.Results = t.Job.Run.Create(ctx, folder.Results, t.Shard)
	defer reconciler.Results.Discard()
	expired, err := t.Job.expiredSessions(ctx, sides[before].Touched, sides[after].Touched)
	if err != nil {
		return aggregateResult{}, err
	}
	out.Arena = set.NewArena() // for one key's merges at a time
	var (
		key          []byte
		old, current []reconcile.Row
	)
	for _, windows := range sides {
		for touched := range windows.Touched { // A key that both sides have is empty the second time.
			key, out.windows = append(key[:0], touched...), out.windows[:0]
			sides[before].EndKey(touched)
			split := len(out.windows)
			sides[after].EndKey(touched)
			if !expired[string(key)] {
				// A sliding window at the edge of what was collected is partial, but the same on both sides, and so isn't written.
				was, is := t.Job.withoutExpired(out.windows[:split], out.windows[split:])
				old, current = t.Job.appendRows(old[:0], was), t.Job.appendRows(current[:0], is)
				reconciler.Reconcile(key, old, current)
			}
			out.Reset()
		}
	}
	files, err := folder.Close(reconciler.Results)
	return aggregateResult{files, reconciler.Outcome()}, err
}

// policy has the run's number for every revision, which so rises without being stored.
func (j *Job) policy() reconcile.Policy {
	if j.Replay {
		return reconcile.Policy{Timing: eventtime.TimingReplay, Revision: j.Run.Generation}
	}
	return reconcile.Policy{Timing: eventtime.TimingCorrection, FirstTiming: eventtime.TimingOnTime, Revision: j.Run.Generation, Unlisted: true}
}

func (j *Job) appendRows(rows []reconcile.Row, states []folder.WindowState) []reconcile.Row {
	for _, state := range states {
		row := reconcile.Row{Window: state.Window, Value: state.Value}
		if j.Compiled.NamedSessions() {
			row.Window.End = state.Window.Last()
		}
		rows = append(rows, row)
	}
	return rows
}

func (p *Plan) joinAggregated(_ context.Context, results []aggregateResult) error {
	for _, result := range results {
		p.Results, p.Report.Added = append(p.Results, result.Files...), p.Report.Added+result.Added
		p.Report.Changes.Join(result.Changes)
	}
	p.Shuffled = nil
	return nil
}
