package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
)

type runCommand struct {
	until, replaced                             string
	dryRun, schema, fullRefresh, discardHistory bool
}

func newRun() *cobra.Command {
	var c runCommand
	command := &cobra.Command{
		Use:   "run JOB.yaml",
		Short: "Keep a job's reports and tables up to date, and heal them as late events come",
		Long: `Run does all that a job file describes. On a stream it runs until Ctrl-C, replays the late
events by itself, and keeps each report in a table. On files it reads what is new, brings
the tables up to date, and exits. To change the job, edit the file and run it again.

The file has the flags of window under their own names, and a list of reports:

  input: kafka://127.0.0.1:9092/events
  out: app
  time: ts
  allowed-lateness: 6m
  database: postgres://etl@db/analytics
  reports:
    opens: {where: [type=app_open], window: "tumbling:1m", key: [country]}
    dau: {window: "day:Europe/Copenhagen", agg: ["distinct:user"]}`,
		Example: `  tidemark run app.yaml --dry-run
  tidemark run app.yaml`,
		RunE: c.run,
	}
	flags := command.Flags()
	flags.StringVar(&c.until, "until", "", "read a topic up to `WHERE`, end or a time, then close every window and exit")
	flags.BoolVar(&c.dryRun, "dry-run", false, "check the file, say what its changes would do, and change nothing")
	flags.BoolVar(&c.fullRefresh, "full-refresh", false, "on files: forget the earlier runs, and read all the input again")
	addDiscardHistory(flags, &c.discardHistory, "replace a table that is another folder's or ahead of this one, and let --full-refresh drop the events of files that have left the input")
	addReplacedFlag(command, &c.replaced)
	flags.BoolVar(&c.schema, "schema", false, "print the JSON Schema of a job file, for an editor")
	return command
}

func (c *runCommand) run(command *cobra.Command, args []string) error {
	if c.schema {
		text, err := jobSchema()
		if err == nil {
			_, err = command.OutOrStdout().Write(text)
		}
		return err
	}
	if len(args) != 1 {
		return settings.Usage(fmt.Errorf("run takes one job file, and was given %d", len(args)))
	}
	job, err := loadJob(args[0])
	if err != nil {
		return err
	}
	for i := range job.Reports {
		job.Reports[i].Until = cmp.Or(c.until, job.Reports[i].Until)
		job.Reports[i].Replaced = cmp.Or(c.replaced, job.Reports[i].Replaced)
	}
	job.DryRun, job.FullRefresh, job.DiscardHistory = c.dryRun, c.fullRefresh, c.discardHistory
	p := &printer{Writer: command.ErrOrStderr()}
	if runner := job.Reports[0].Runner; runner.Name == "prism" && runner.Endpoint == "" && !c.dryRun {
		p.warnOfPrism()
	}
	log := newRunLog(p, job)
	reports, err := pipelines.Run(command.Context(), job.RunJob)
	log.line.clear()
	alarms := []error{asAlarm(err), p.err}
	for _, report := range reports {
		alarms = append(alarms, job.finish(p, report))
	}
	if c.dryRun && err == nil {
		p.line("The file has no fault. This was a dry run, so %s is as it was.", job.Out)
	}
	if err != nil && !onlyOfTables(err) {
		return job.withLines(err)
	}
	return errors.Join(alarms...)
}

// finish prints what became of a report, and gives its alarm.
func (job *jobFile) finish(p *printer, report pipelines.RunReport) error {
	limits := job.limits[report.Name]
	var err error
	switch files, live := report.Incremental, report.Live; {
	case files != nil:
		p.line("%s: read %s from %s, which changed %s of %s.", report.Name, textfmt.Count(files.Tally.Read, "new record"),
			textfmt.Count(len(files.FilesRead), "file"), textfmt.Count(files.Changes.Count, "row"), textfmt.Number(files.Summary.Windows))
		p.joins(files.Summary)
		p.replacements(report.Name+": ", files)
		p.rejections(files.Examples, files.RejectedBy)
		p.warnings(files.Warnings)
		if files.AllRejected != "" {
			return pipelines.ReportError{Name: report.Name, Err: errors.New(files.AllRejected)}
		}
		err = errors.Join(limits.check(files.SetAside[folder.ReasonExpired], files.Tally.Rejected, folder.Wanted(files.Tally)), strict(limits.strict).check(files.Warnings))
		err = errors.Join(append(limits.checkJoins(files.Summary, files.Tally.Rejected), err)...)
	case live != nil:
		ending := "every window is closed"
		if !live.Finished {
			ending = "the same command resumes its " + textfmt.Count(live.Open, "open window")
		}
		s := live.Summary
		p.line("%s: has read %s into %s, and %s.", report.Name, textfmt.Count(s.Read, "record"), textfmt.Count(s.Windows, "row"), ending)
		if live.Finished {
			err = errors.Join(limits.check(s.Waiting()+s.Lost(), s.Rejected, folder.Wanted(s.Tally)), strict(limits.strict).check(s.Warnings))
		}
	}
	if err == nil {
		return nil
	}
	return pipelines.ReportError{Name: report.Name, Err: err}
}
