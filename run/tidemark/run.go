package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	at := slices.IndexFunc(job.Reports, func(r pipelines.Report) bool { return r.Name == report.Name })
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
		err = errors.Join(job.limits[at].check(files.SetAside[folder.ReasonExpired], files.Tally.Rejected, folder.Wanted(files.Tally)), job.strict[at].check(files.Warnings))
		err = errors.Join(append(job.limits[at].checkJoins(files.Summary, files.Tally.Rejected), err)...)
	case live != nil:
		ending := "every window is closed"
		if !live.Finished {
			ending = "the same command resumes its " + textfmt.Count(live.Open, "open window")
		}
		s := live.Summary
		p.line("%s: has read %s into %s, and %s.", report.Name, textfmt.Count(s.Read, "record"), textfmt.Count(s.Windows, "row"), ending)
		if live.Finished {
			err = errors.Join(job.limits[at].check(s.Waiting()+s.Lost(), s.Rejected, folder.Wanted(s.Tally)), job.strict[at].check(s.Warnings))
		}
	}
	if err == nil {
		return nil
	}
	return pipelines.ReportError{Name: report.Name, Err: err}
}

// A runLog tells of a run in one status line, and says other news once.
type runLog struct {
	line     *statusLine
	names    []string
	statuses map[string]pipelines.LiveStatus
	// synced has the reports whose tables have been written since the database was last away.
	synced map[string]bool
	away   bool
	// trouble has the alarm that stands for each report's table.
	trouble map[string]string
}

func newRunLog(p *printer, job *jobFile) *runLog {
	l := &runLog{line: &statusLine{out: p, told: map[string]bool{}}, statuses: map[string]pipelines.LiveStatus{}, synced: map[string]bool{}, trouble: map[string]string{}}
	l.line.out, l.line.rewrites = p.Writer, isTerminal(p.Writer) && !slices.ContainsFunc(job.Reports, func(r pipelines.Report) bool { return r.Print || r.Runner.Verbose })
	for _, r := range job.Reports {
		l.names = append(l.names, r.Name)
	}
	job.Status = l.show
	job.Changed = func(report, sentence string) { p.line("%s: %s", report, asSettings(sentence)) }
	job.Synced = func(report string, sent pipelines.SyncReport) {
		if !l.synced[report] || sent.Created || sent.Replaced || sent.Added != "" {
			l.line.clear()
			p.synced(sent)
		}
		l.synced[report], l.trouble[report], l.away = true, "", false
	}
	job.Unavailable = func(report string, err error) {
		cause, away := inOneLine(err), !onlyOfTables(err)
		switch {
		case away && job.DryRun:
			p.line("The database is away, so its tables are not checked: %s", cause)
		case away && !l.away:
			l.line.clear()
			p.line("Waiting for the database, while the job goes on: %s", cause)
		case !away && l.trouble[report] != cause:
			l.line.clear()
			p.line("%s: Alarm, while the job goes on: %s", report, cause)
			l.trouble[report] = cause
		}
		l.synced[report], l.away = false, away
	}
	return l
}

func (l *runLog) show(report string, status pipelines.LiveStatus) {
	l.line.tell(report+": ", status)
	l.statuses[report] = status
	if report != l.names[0] || len(l.statuses) < len(l.names) {
		return
	}
	var (
		parts, notes []string
		read         int64
	)
	for _, name := range l.names {
		s := l.statuses[name]
		if s.Note != "" && !slices.Contains(notes, s.Note) {
			notes = append(notes, s.Note)
		}
		s.Note = ""
		parts, read = append(parts, name+": "+s.String()), read+s.Summary.Read
	}
	l.line.write(strings.Join(append(parts, notes...), "; "), strings.Join(notes, "; "), read)
}
