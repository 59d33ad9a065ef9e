package incremental

import (
	"context"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/batch/tasks"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

func (p *Plan) commit(ctx context.Context) (err error) {
	p.Index.TimeUnits = p.Job.TimeUnits
	p.nameCauses()
	p.Index.Chunks = slices.DeleteFunc(p.Index.Chunks, func(c chunk) bool { return c.Dropped })
	if p.Retain > 0 && !p.DryRun {
		if err := p.retain(ctx); err != nil {
			return err
		}
	}
	summary := p.summarise()
	if err := summary.CheckTotal(); err != nil {
		return err
	}
	p.Report.Summary = summary
	if !p.DryRun && (!p.Job.Replay || p.Report.BroughtIn > 0 || p.Screened) {
		if summary.Files, err = p.compactResults(ctx, summary); err != nil {
			return err
		}
		summary.Files = append(summary.Files, p.Losses...)
		p.summariseJoins(summary)
		p.Report.Warnings = summary.Warnings
		if err := p.Index.store(ctx, p.Job.Run, summary, false); err != nil {
			return err
		}
		if p.Report.Summary, err = p.Job.Run.Replace(ctx, summary); err != nil {
			return err
		}
	}
	tasks.Count(ctx, summary.Counts())
	*p = Plan{Report: p.Report}
	return nil
}

// withinInput takes the input's folder off a file's name, since each compacted row repeats its cause.
func (p *Plan) withinInput(name string) string {
	for _, input := range p.Inputs {
		if rest, within := strings.CutPrefix(name, strings.TrimSuffix(input.Name, "/")+"/"); within {
			return rest
		}
	}
	return name
}

// nameCauses tells the run's own results which files it has taken events from or taken them back from, and which joins have changed.
func (p *Plan) nameCauses() {
	causes := p.JoinChanges
	for i := range p.Index.Chunks {
		c := &p.Index.Chunks[i]
		if (c.New || c.Dropped || c.OldStatus != nil && c.OldRows == nil && (p.Job.Replay || p.Job.Schedule.Cursor != "")) && c.Times.Known {
			causes = append(causes, folder.Cause{Name: p.withinInput(c.Name), From: c.Times.Least, To: c.Times.Greatest})
		}
	}
	text := folder.Causes(causes)
	for i := range p.Results {
		if p.Results[i].Commit == 0 {
			p.Results[i].Causes = text
		}
	}
}

// compactResults leaves out the run's own files, which stay as they are for a warehouse to merge.
func (p *Plan) compactResults(ctx context.Context, summary *folder.Summary) ([]folder.File, error) {
	earlier := slices.DeleteFunc(slices.Clone(p.Results), func(file folder.File) bool { return file.Commit == 0 })
	from := results.Due(earlier)
	if from == len(earlier) {
		return p.Results, nil
	}
	compacted, err := results.Compact(ctx, p.Job.Run, summary, earlier[from:])
	return slices.Replace(p.Results, from, len(earlier), compacted), err
}

func (p *Plan) summarise() *folder.Summary {
	s := &folder.Summary{
		Kind: folder.KindIncremental, Settings: p.Job.Settings, Windows: p.Report.Added, Warnings: p.Report.Warnings,
		ExpiredBefore: p.Job.ExpiredBefore, Forgotten: p.Job.Forgotten,
		Batches: &folder.Batches{Cursor: p.Job.Cursor, SessionsRedone: p.Report.Redone, FilesRead: len(p.Changed), Schedule: p.Job.Schedule},
	}
	for _, input := range p.Inputs {
		s.Inputs = append(s.Inputs, input.Name)
	}
	if p.Earlier != nil {
		s.Windows, s.Replayed, s.Lineage = s.Windows+p.Earlier.Windows, p.Earlier.Replayed, p.Earlier.Lineage
		s.AcceptedLoss = p.Earlier.AcceptedLoss
		if p.Job.Replay {
			s.Joins = p.Earlier.Joins
			s.Inputs, s.Replayed = p.Earlier.Inputs, s.Replayed+p.Report.BroughtIn
		}
	}
	if p.Job.Compiled.Fills() && p.Job.Filled.After != eventtime.BeginningOfTime {
		s.FilledUntil = settings.At(p.Job.Filled.After)
	}
	if p.Job.Compiled.NamedSessions() {
		s.Sessions = s.Windows
	}
	p.Index.count(s)
	for _, c := range p.Index.Chunks {
		if c.Counts[lateLoaded] > 0 {
			p.Report.NeededLookback = max(p.Report.NeededLookback, windowing.NeededLookback(c.FirstLateLoaded, p.Job.Cursor.Millis))
		}
	}
	return s
}
