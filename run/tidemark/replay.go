package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/present/table"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/pipelines"
)

// changesShown is how many windows a replay lists; show --changes has the rest.
const changesShown = 20

type replayCommand struct {
	job  pipelines.ReplayJob
	json asJSON
}

func newReplay() *cobra.Command {
	var r replayCommand
	command := &cobra.Command{
		Use:   "replay DIR|JOB.yaml [REPORT]",
		Short: "Fold the late events into the results",
		Long: `Replay adds the events in DIR/late to the windows that they missed, and says what
changed. It needs only the folder. Afterwards the results are those of a run with
unlimited lateness. Running it again, or after it was killed, counts nothing twice.`,
		Example: `  tidemark replay out --dry-run
  tidemark replay out`,
		Args: folderOrJob,
		RunE: r.run,
	}
	command.Flags().BoolVar(&r.job.DryRun, "dry-run", false, "say what would change, and change nothing")
	command.Flags().BoolVar(&r.job.LateSent, "late-sent", false, "also add the events that incremental runs set aside as sent too late")
	r.json.addFlag(command.Flags(), "the folder's summary")
	addExecutionFlags(command, &r.job.Execution)
	return command
}

func (r *replayCommand) run(command *cobra.Command, args []string) error {
	p := r.json.printer(command)
	return p.eachFolder(command, args, !r.job.DryRun, func(dir string) error { return r.replay(command, p, dir) })
}

func (r *replayCommand) replay(command *cobra.Command, p *printer, dir string) error {
	r.job.Dir = dir
	clearBar := connectStreams(command, &r.job.Execution)
	report, err := pipelines.Replay(command.Context(), r.job)
	clearBar()
	if report == nil {
		return err
	}
	p.check(r.json.printSummary(command, report.Summary, map[string]any{
		"dry_run": r.job.DryRun, "replayed": report.Events, "rows_changed": report.Changes.Count,
	}))
	var lateSent int64
	if s := report.Summary; s.Batches != nil {
		lateSent = s.Waiting() - s.LateLoaded
	}
	if lateSent > 0 {
		p.line("The results lack %s. To add those too: %s", textfmt.Count(lateSent, "late-sent event"), replayCommandOf(r.job.Dir, report.Summary))
	}
	switch {
	case report.Waiting > 0:
		p.line("Left for a later replay: %s, whose windows aren't dead yet.", textfmt.Count(report.Waiting, "late event"))
	case report.Events > 0 || lateSent > 0 || report.Changes.Count > 0:
	case report.Summary.Expired > 0:
		p.line("Nothing to replay. The results in %s lack %s, which no replay can add.", r.job.Dir, textfmt.Count(report.Summary.Expired, "expired event"))
	default:
		p.line("Nothing to replay: the results in %s lack no late event.", r.job.Dir)
	}
	if report.Duplicates > 0 {
		p.line("Dropped as copies of events that count already: %s.", textfmt.Count(report.Duplicates, "late event"))
	}
	if report.Events == 0 && report.Changes.Count == 0 {
		return nil
	}
	verb := "Replayed %s, which changed %s:"
	if r.job.DryRun {
		verb = "Replaying %s would change %s:"
	}
	p.line(verb, textfmt.Count(report.Events, "late event"), textfmt.Count(report.Changes.Count, unitOf(report.Summary)))
	p.changes(r.job, report.Summary, report.Changes.First, report.Changes.Count)
	p.warnings(report.Warnings)
	return nil
}

// replayCommandOf gives the command that adds all that a folder's results lack.
func replayCommandOf(dir string, summary *pipelines.Summary) string {
	if summary.Batches != nil && summary.Waiting() > summary.LateLoaded {
		return textfmt.Command("tidemark", "replay", dir, "--late-sent")
	}
	return textfmt.Command("tidemark", "replay", dir)
}

func unitOf(summary *pipelines.Summary) string {
	if summary.HasSessionIDs() {
		return "session"
	}
	return "window"
}

// changes lists the first of all the windows that a replay changed.
func (p *printer) changes(job pipelines.ReplayJob, summary *pipelines.Summary, changes []reconcile.Change, all int64) {
	out, err := table.Of(job.Dir, summary)
	if p.check(err); err != nil {
		return
	}
	if !job.DryRun {
		changes = changes[:min(len(changes), changesShown)]
	}
	table := textfmt.Table{Indent: "  "}
	table.Add(out.Header()...)
	for _, change := range changes {
		cells := append([]string{timetext.FormatTime(change.Window.Start), timetext.FormatTime(change.Window.End)}, record.KeyValues(change.Key)...)
		if summary.HasSessionIDs() {
			cells = slices.Concat(cells[2:], cells[:2])
		}
		for i, cell := range cells {
			if cell == "" {
				cells[i] = "null"
			}
		}
		table.Add(append(cells, describeChange(change)...)...)
	}
	p.check(table.Write(p))
	if more := all - int64(len(changes)); more > 0 && job.DryRun {
		p.line("  and %s more", textfmt.Number(more))
	} else if more > 0 {
		p.line("  and %s more; see them with: %s", textfmt.Number(more), textfmt.Command("tidemark", "show", job.Dir, "--changes"))
	}
}

// describeChange gives a cell for each aggregate, and one for what became of the window.
func describeChange(change reconcile.Change) (cells []string) {
	if change.After == nil {
		return append(slices.Clone(change.Before), "removed")
	} else if change.Before == nil {
		return append(slices.Clone(change.After), "new")
	}
	for i, after := range change.After {
		was, wasNumber := decimal.Parse([]byte(change.Before[i]))
		now, isNumber := decimal.Parse([]byte(after))
		cell := change.Before[i] + " → " + after
		if after == change.Before[i] {
			cell = after
		} else if by := now.Add(was.Neg()).String(); wasNumber && isNumber {
			cell += " (" + strings.Replace("+"+by, "+-", "-", 1) + ")"
		}
		cells = append(cells, cell)
	}
	if change.Absorbed > 0 {
		cells = append(cells, "replaces "+textfmt.Count(change.Absorbed, "session"))
	}
	return cells
}
