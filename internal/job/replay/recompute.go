package replay

import (
	"cmp"
	"context"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/recompute"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

func (p *Plan) planRecompute(ctx context.Context, summary *folder.Summary) (err error) {
	if err := p.chooseLate(ctx, summary); err != nil {
		return err
	}
	p.Stored, err = recompute.PlanReplay(ctx, p.Job.Run, summary, func(visit func(*folder.Miss)) (err error) {
		for _, file := range p.Late {
			err = cmp.Or(err, file.each(ctx, p.Job.Run.Dir, nil, visit))
		}
		return err
	}, p.Job.Tuning.Bytes())
	if err == nil {
		p.Files, p.Report.Duplicates = p.Stored.Rulings, p.Stored.Duplicates
	}
	return err
}

// A recomputeTask computes some dead windows again from the stored events.
type recomputeTask struct {
	Job     Job
	Summary *folder.Summary
	Shard   int
	Windows windowing.Spans
}

func (p *Plan) recomputeTasks() (tasks []recomputeTask) {
	for i := 0; p.Stored != nil && i < len(p.Stored.Tasks); i++ {
		tasks = append(tasks, recomputeTask{p.Job, p.Stored.Summary, i, p.Stored.Tasks[i]})
	}
	return tasks
}

func (t recomputeTask) run(ctx context.Context) (result healResult, _ error) {
	stored, err := recompute.Open(t.Job.Run, t.Summary)
	if err != nil {
		return result, err
	}
	results, reconciler := t.Job.Run.Create(ctx, folder.Results, t.Shard), reconcile.New(t.Job.Compiled, reconcile.Policy{Timing: eventtime.TimingReplay})
	defer results.Discard()
	if !t.Job.DryRun {
		reconciler.Results = results
	}
	if err := stored.Compare(ctx, t.Windows, reconciler.Reconcile); err != nil {
		return result, err
	}
	result.Outcome, result.Warnings = reconciler.Outcome(), stored.Warnings
	result.Files, err = folder.Close(results)
	return result, err
}
