package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
)

func newBackfill() *cobra.Command {
	var (
		job      pipelines.BackfillJob
		archives []string
	)
	command := &cobra.Command{
		Use:   "backfill DIR|JOB.yaml [REPORT] INPUT... --before TIME",
		Short: "Compute the windows of a range again from an archive",
		Long: `Backfill computes each window that lies wholly within the range from the archive's files
alone, with the folder's settings. A window that comes out differently gets a new revision.
So an archive that overlaps the stream counts nothing twice, and a repeat changes nothing.
It may run beside the live job. A window that is still open, and began before the job did, gets
the archive's events that the job never read.`,
		Example: `  tidemark backfill app.yaml archive/ --before 2024-05-01 --dry-run
  tidemark backfill out archive/april/ --from 2024-04-01 --before 2024-05-01`,
		DisableFlagsInUseLine: true,
		Args:                  cobra.MinimumNArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			job.Inputs, job.JoinArchives = args[1:], map[string][]string{}
			for _, archive := range archives {
				name, input, _ := strings.Cut(archive, "=")
				if name == "" || input == "" {
					return settings.Usage(fmt.Errorf("--join-archive %q: write the join's name and its files, as in paid=archive/payments/", archive))
				}
				job.JoinArchives[name] = append(job.JoinArchives[name], input)
			}
			return runBackfill(command, job, args[0])
		},
	}
	flags := command.Flags()
	flags.Var(&job.Before, "before", "compute the windows that end by this `TIME`")
	flags.Var(&job.From, "from", "and that start at this `TIME` or later (default: any)")
	flags.StringArrayVar(&archives, "join-archive", nil, "also take the records of a join's stream from files, as `NAME=INPUT`; repeats (default: the stored ones)")
	flags.BoolVar(&job.DryRun, "dry-run", false, "say what would change, and change nothing")
	flags.BoolVar(&job.DiscardHistory, "discard-history", false, "go ahead even if a window would end up with fewer events than it has")
	addExecutionFlags(command, &job.Execution)
	return command
}

func runBackfill(command *cobra.Command, job pipelines.BackfillJob, target string) error {
	p := &printer{Writer: command.OutOrStdout()}
	if !isJobFile(target) {
		job.Dir = target
		return cmp.Or(p.backfill(command, job), p.err)
	}
	file, err := loadJob(target)
	if err != nil {
		return err
	}
	if job.Skip, err = file.NotInput(command.Context()); err != nil {
		return err
	}
	if len(job.Inputs) > 1 && file.keepOnly(job.Inputs[0]) {
		job.Inputs = job.Inputs[1:]
	}
	if len(file.Reports) > 1 && slices.Contains(job.Inputs, "-") {
		return settings.Usage(errors.New("several reports can't read standard input; name the archive's files"))
	}
	// A refusal for one report leaves them all as they were.
	for i := 0; i < len(file.Reports) && len(file.Reports) > 1 && !job.DryRun; i++ {
		trial := file.backfillOf(job, file.Reports[i])
		trial.DryRun = true
		if _, err := pipelines.Backfill(command.Context(), trial); err != nil {
			return pipelines.ReportError{Name: file.Reports[i].Name, Err: err}
		}
	}
	return p.eachReport(command, file, !job.DryRun, func(r pipelines.Report) error { return p.backfill(command, file.backfillOf(job, r)) })
}

// backfillOf leaves out the archives of the joins that only other reports have.
func (job *jobFile) backfillOf(own pipelines.BackfillJob, r pipelines.Report) pipelines.BackfillJob {
	own.Dir, own.JoinArchives = job.Dir(r.Name), maps.Clone(own.JoinArchives)
	maps.DeleteFunc(own.JoinArchives, func(name string, _ []string) bool {
		has := func(r pipelines.Report) bool {
			compiled, _ := plan.Of(r.Settings) // The file has been checked.
			return slices.ContainsFunc(compiled.Joins, func(j settings.Join) bool { return j.Name == name })
		}
		return !has(r) && slices.ContainsFunc(job.Reports, has)
	})
	return own
}

func (p *printer) backfill(command *cobra.Command, job pipelines.BackfillJob) error {
	clearBar := connectStreams(command, &job.Execution)
	report, err := pipelines.Backfill(command.Context(), job)
	clearBar()
	if err != nil {
		return err
	}
	verb := "changed"
	if job.DryRun {
		verb = "would change"
	}
	p.line("The archive has %s, and %s in the range. That %s %s.", textfmt.Count(report.Archive.Read, "record"),
		textfmt.Count(report.Windows, "window"), verb, textfmt.Count(report.Changes.Count, "row"))
	if report.Changes.Count > 0 {
		p.changes(pipelines.ReplayJob{Dir: job.Dir, DryRun: job.DryRun}, report.Summary, report.Changes.First, report.Changes.Count)
	}
	if report.Supplied > 0 {
		when := "The job adds them as soon as it runs."
		if job.DryRun {
			when = "The job would add them."
		}
		p.line("The open windows lack %s from before the job started. %s", textfmt.Count(report.Supplied, "event"), when)
	}
	if rejected := report.Archive.Rejected; rejected > 0 {
		p.line("Note: %s of the archive can't be used, mostly as %s; 'tidemark window' on it with the same settings keeps them in rejected/.",
			textfmt.Count(rejected, "record"), report.Archive.RejectedBy.Commonest())
	}
	if report.Summary.Settings.ID == "" {
		p.line("The job has no --id, so the archive is trusted: it settles the %s that waited for these windows, and any that come later are replayed on top.",
			textfmt.Count(report.Settled, "late event"))
	} else if report.Settled > 0 {
		p.line("The archive has %s that waited for a replay.", textfmt.Count(report.Settled, "late event"))
	}
	return nil
}

// syncAfter brings a table up to date after another command. The job's next run does so if the database is away now. Any
// other trouble is an alarm, which the printer keeps so that the command goes on with the other reports.
func (p *printer) syncAfter(command *cobra.Command, table pipelines.SyncJob) {
	sent, err := pipelines.Sync(command.Context(), table)
	switch {
	case outage.Is(err):
		p.line("The database is away, so the table %s follows when the job next reaches it.", table.Table)
	case err != nil:
		p.err = errors.Join(p.err, overLimit{fmt.Errorf("the table %s is as it was: %w", table.Table, err)})
	default:
		p.synced(sent)
	}
}
