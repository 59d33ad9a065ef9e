package replay

import (
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A live job fills only windows that are alive, and only for events that it has read. So a replay fills those that were
// dead when a late event came, and those that a backfill has left to fill, as they die.

// planFills finds the dead windows, and the files of fills that have some of them.
func (p *Plan) planFills(summary *folder.Summary) (err error) {
	if !p.Job.Compiled.Fills() || summary.Kind != folder.KindLive {
		return nil
	}
	if p.Job.Dead, err = folder.Fillable(summary, p.Job.Compiled); err != nil {
		return err
	}
	firstAlive := p.Job.Compiled.Rules.Windows.At(p.Job.Dead.To)
	p.Fills = slices.DeleteFunc(slices.Clone(summary.Files), func(file folder.File) bool {
		return !file.HoldsFills() || file.From.Millis >= firstAlive.Start
	})
	p.Job.FillsLate = true
	return nil
}

// filledUntil gives the end of the last dead window that a file's events may fill.
func (j Job) filledUntil(file folder.File) int64 {
	last := windowing.NewJudge(j.Compiled.Rules).Fills(file.To.Millis - 1).To
	if !j.Compiled.Grouped() {
		last = min(last, j.Dead.To)
	}
	return max(file.To.Millis, j.Compiled.Rules.Windows.At(last-1).End)
}

// fillsOf gives the windows that a late event should have filled, but found dead.
func (j Job) fillsOf(judge *windowing.Judge, miss *folder.Miss) eventtime.Span {
	dead := eventtime.Span{From: j.Dead.From, To: min(j.Dead.To, j.Compiled.Rules.Windows.Of(miss.Watermark).From)}
	if j.Compiled.Grouped() { // Only the watermark that an event met tells which are dead.
		dead.To = j.Compiled.Rules.Windows.Of(j.Compiled.Rules.DeadBefore(miss.Watermark, eventtime.EndOfTime)).From
	}
	windows := judge.Fills(miss.Time).Within(dead)
	if windows.To-windows.From > core.LongestGap {
		return eventtime.Span{}
	}
	return windows
}

// writeFillsLeft writes what the files of fills have beyond the dead windows.
func (p *Plan) writeFillsLeft(ctx context.Context) ([]folder.File, error) {
	fills := folder.Fills{}
	if err := fills.Read(ctx, p.Job.Run.Dir, p.Fills); err != nil {
		return nil, err
	}
	return fills.From(p.Job.Dead.To).Write(ctx, p.Job.Run, p.Job.Compiled.Rules.Windows)
}
