package incremental

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A filling says what a run must redo of a report with a fill. Any key's rows may change when the greatest event time does,
// so it redoes all keys, near the times that have changed.
type filling struct {
	// Before and After are the input's greatest event time, before the run and after it.
	Before, After int64
	Times         scan.TimeSpan
}

// mayFill is asked before a replay has read its folder's settings.
func (p *Plan) mayFill() bool { return p.Job.Replay || p.Job.Settings.Fill > 0 }

func (f filling) needs(c *chunk) bool {
	return f.Times.Known && c.Times.Known && Range{f.Times.Least, f.Times.Greatest}.overlaps(c.Times)
}

// greatest is that of all the chunk's records that would move a watermark, whether they count or not.
func (c *chunk) greatest() int64 {
	greatest := c.GreatestDropped.Or(eventtime.BeginningOfTime)
	if c.Times.Known && c.Counts[pending] < c.Rows.Records {
		greatest = max(greatest, c.Times.Greatest)
	}
	return greatest
}

func (p *Plan) planFill() {
	f := filling{Before: eventtime.BeginningOfTime, After: eventtime.BeginningOfTime}
	if p.Earlier != nil {
		f.Before = p.Earlier.FilledUntil.Or(f.Before)
	}
	if !slices.ContainsFunc(p.Index.Chunks, func(c chunk) bool { return c.Dropped }) { // Retention may have let go of the chunk that set it.
		f.After = f.Before
	}
	for i := range p.Index.Chunks {
		c := &p.Index.Chunks[i]
		if !c.Dropped {
			f.After = max(f.After, c.greatest())
		}
		if applied(c) {
			f.Times.Join(c.Times)
		}
	}
	for _, greatest := range []int64{f.Before, f.After} {
		if f.Before != f.After && greatest != eventtime.BeginningOfTime {
			f.Times.Add(greatest)
		}
	}
	const longestMonth = 32 * 24 * 60 * 60 * 1000
	length := p.Job.Compiled.Rules.Windows.Size().Milliseconds()
	if length == 0 {
		length = longestMonth
	}
	reach := p.Job.Compiled.Rules.Fill.Milliseconds() + 2*length
	f.Times.Least, f.Times.Greatest = f.Times.Least-reach, f.Times.Greatest+reach
	p.Job.Filled = f
	p.expect(f.needs)
}

// keptFill marks an item that is no row, but windows that the events which retention has dropped still fill.
const keptFill = 1 << 2

// collectKeptFills sends those with the rows, as items whose time is the first window's number and whose values have the end.
func (p *Plan) collectKeptFills(ctx context.Context) error {
	fills, out := folder.Fills{}, spill.NewOutbox()
	if err := fills.Read(ctx, p.Job.Run.Dir, p.Losses); err != nil || !p.Job.Filled.Times.Known {
		return err
	}
	first := p.Job.Compiled.Rules.Windows.Of(max(p.Job.Filled.Times.Least, eventtime.EarliestTime)).From
	for key, spans := range fills.From(first) {
		for _, span := range spans {
			box := out.Item(spill.Pick(keytable.Hash([]byte(key), keytable.Tag{}), p.Receivers))
			box.Data = append(binary.AppendVarint(wire.AppendBytes(box.Data, []byte(key)), span.From), keptFill)
			box.Data = wire.AppendBytes(box.Data, binary.AppendVarint(nil, span.To))
		}
	}
	sent, err := out.Send(ctx, p.Job.work())
	p.Shuffled = append(p.Shuffled, sent...)
	return err
}

func keptWindows(from int64, values []byte) eventtime.Span {
	to, _ := binary.Varint(values)
	return eventtime.Span{From: from, To: to}
}

// keepFills keeps what the events of some chunks fill among the windows that haven't expired, before retention drops those events.
func (p *Plan) keepFills(ctx context.Context, dropped []chunk) error {
	j := &p.Job
	if !j.Compiled.Fills() || len(dropped) == 0 {
		return nil
	}
	fills, judge := folder.Fills{}, windowing.NewJudge(j.Compiled.Rules)
	alive := eventtime.Span{From: j.Compiled.Rules.Windows.Of(j.ExpiredBefore.Or(eventtime.EarliestTime) - 1).To, To: eventtime.EndOfTime}
	err := fills.Read(ctx, j.Run.Dir, p.Losses)
	for i := 0; i < len(dropped) && err == nil; i++ {
		err = j.visit(ctx, &dropped[i], func(_ int, r *row, _ uint64, s status) error {
			if r.adds(s) {
				fills.Add(string(r.key), judge.Fills(r.Time).Within(alive))
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	files, err := fills.Within(alive).Write(ctx, j.Run, j.Compiled.Rules.Windows)
	p.Losses = append(slices.DeleteFunc(p.Losses, folder.File.HoldsFills), files...)
	return err
}

func (p *Plan) countFilledTasks() []shuffledTask {
	if !p.Job.Compiled.Fills() {
		return nil
	}
	return p.shuffledTasks()
}

// countFilled gives how many more rows with no event there will be.
func (t shuffledTask) countFilled(ctx context.Context) (int64, error) {
	c := t.Job.newComparison(core.WindowsSpec[accumulator]{})
	err := c.read(ctx, t, (*core.Windows[accumulator]).Foresee)
	return c.sides[after].EmptyRows() - c.sides[before].EmptyRows(), err
}

func (*Plan) checkFilled(_ context.Context, rows []int64) error { return core.CheckFilled(rows) }
