package replay

import (
	"context"
	"fmt"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
)

type healTask struct {
	Job      Job
	Shard    int
	Shuffled []spill.Segment
}

type healResult struct {
	Files []folder.File
	reconcile.Outcome
	Warnings []string
}

func (p *Plan) healTasks() (tasks []healTask) {
	for i, shuffled := range spill.Bundle(p.Shuffled, 1) {
		tasks = append(tasks, healTask{p.Job, i, shuffled})
	}
	return tasks
}

func (t healTask) run(ctx context.Context) (result healResult, err error) {
	in := newInbox(t.Job.Compiled)
	if err := in.load(ctx, t); err != nil {
		return result, fmt.Errorf("a window's state in %s: %w", t.Job.Run.Dir, err)
	}
	results, states := t.Job.Run.Create(ctx, folder.Results, t.Shard), t.Job.Run.Create(ctx, folder.State, t.Shard)
	defer results.Discard()
	defer states.Discard()
	reconciler := reconcile.New(t.Job.Compiled, reconcile.Policy{Timing: eventtime.TimingReplay, Merged: true})
	if !t.Job.DryRun {
		reconciler.Results, reconciler.Store = results, states.WriteState
	}
	for key, healed := range in.replay.Heal {
		old := rowsOf(healed.Before)
		gainsNothing := len(old) == 1 && !old[0].Retracted && old[0].Value.Count == healed.After.Value.Count
		if t.Job.Compiled.Fills() && gainsNothing { // It was to be filled, and has a row.
			continue
		}
		reconciler.Reconcile(key, old, []reconcile.Row{{Window: healed.After.Window, Value: healed.After.Value}})
	}
	empty := t.Job.Compiled.Set.New()
	in.eachWithoutState(func(key []byte, window eventtime.Window) {
		reconciler.Reconcile(key, nil, []reconcile.Row{{Window: window, Value: empty}})
	})
	result.Outcome = reconciler.Outcome()
	result.Files, err = folder.Close(results, states)
	return result, err
}

func rowsOf(states []folder.WindowState) (rows []reconcile.Row) {
	for _, state := range states {
		retracted := state.Original && state.Value.Count == 0
		rows = append(rows, reconcile.Row{Window: state.Window, Value: state.Value, Revision: state.Revision, Retracted: retracted})
	}
	return rows
}

func (p *Plan) joinHealed(_ context.Context, results []healResult) error {
	for _, result := range results {
		p.Files = append(p.Files, result.Files...)
		p.Report.Added += result.Added
		p.Report.Changes.Join(result.Changes)
		if p.Report.Warnings == nil {
			p.Report.Warnings = result.Warnings
		}
	}
	p.Shuffled = nil
	return nil
}
