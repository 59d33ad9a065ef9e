package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream/postgres"
	"github.com/tidemark-stream/tidemark/pipelines"
)

type syncCommand struct {
	job  pipelines.SyncJob
	json asJSON
}

func newSync() *cobra.Command {
	var s syncCommand
	command := &cobra.Command{
		Use:   "sync DIR postgres://USER@HOST/DATABASE --table NAME | JOB.yaml [REPORT]",
		Short: "Make a PostgreSQL table equal to an output folder's results",
		Long: `Sync sends what has changed since the table's last sync, in one transaction, and
makes the table if there is none. Afterwards the table has the rows that show prints.
It is safe to kill it, to repeat it, and to run it beside the job that writes DIR.
A table belongs to the folder that made it, and any other is refused.

The PG* variables and ~/.pgpass fill in what the address leaves out.`,
		Example: `  tidemark sync dau postgres://etl@db.example.com/analytics --table daily_users
  tidemark sync out postgres:// --table shop.orders --late-table shop.late_orders --follow`,
		DisableFlagsInUseLine: true,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 && (len(args) != 1 || !isJobFile(args[0])) {
				return fmt.Errorf("sync takes an output folder and a database's address, or a job file, and was given %s", textfmt.Count(len(args), "argument"))
			}
			return nil
		},
		RunE: s.run,
	}
	flags := command.Flags()
	flags.StringVar(&s.job.Table, "table", "", "the table of results, as `NAME` or SCHEMA.NAME")
	flags.StringVar(&s.job.LateTable, "late-table", "", "also keep the late events in the table `NAME`")
	flags.BoolVar(&s.job.Follow, "follow", false, "go on syncing after each commit, until Ctrl-C")
	addDiscardHistory(flags, &s.job.DiscardHistory, "replace the rows of a table that is another folder's, or ahead of this one")
	s.json.addFlag(flags, "what was sent")
	return command
}

func (s *syncCommand) run(command *cobra.Command, args []string) error {
	p := &printer{Writer: command.ErrOrStderr()}
	if isJobFile(args[0]) {
		return s.syncReports(command, p, args)
	}
	if err := requireFlag(command.Flags(), "table", "name the table to keep"); err != nil {
		return err
	}
	s.job.Dir, s.job.Database = args[0], args[1]
	return cmp.Or(s.sync(command, p), p.err)
}

func (s *syncCommand) syncReports(command *cobra.Command, p *printer, args []string) error {
	if s.job.Table != "" || s.job.LateTable != "" || s.job.Follow || postgres.IsAddress(args[len(args)-1]) {
		return settings.Usage(errors.New("a job file names its own database and tables, which 'tidemark run' keeps following; for others, name a report's folder"))
	}
	job, err := loadReports(args)
	if err != nil {
		return err
	} else if job.Database == "" {
		return settings.Usage(fmt.Errorf("%s names no database", args[0]))
	}
	discardHistory := s.job.DiscardHistory
	return p.eachReport(command, job, false, func(r pipelines.Report) error {
		s.job = job.SyncOf(r)
		s.job.DiscardHistory = discardHistory
		return s.sync(command, p)
	})
}

func (s *syncCommand) sync(command *cobra.Command, p *printer) error {
	quiet, away := false, false
	s.job.Synced = func(sent pipelines.SyncReport) {
		if !quiet || sent.Replaced || sent.Written+sent.Deleted+sent.Late > 0 {
			p.synced(sent)
			p.check(s.json.print(command, sent))
		}
		quiet, away = true, false
	}
	s.job.Unavailable = func(err error) {
		what := "the database"
		if strings.HasPrefix(err.Error(), s.job.Dir) {
			what = "the folder"
		}
		if !away {
			p.line("Waiting for %s: %s", what, inOneLine(err))
		}
		quiet, away = false, true
	}
	sent, err := pipelines.Sync(command.Context(), s.job)
	if err == nil && !s.job.Follow {
		s.job.Synced(sent)
	}
	return asAlarm(err)
}

func (p *printer) synced(sent pipelines.SyncReport) {
	did := fmt.Sprintf("Wrote %s and deleted %s", textfmt.Count(sent.Written, "row"), textfmt.Number(sent.Deleted))
	switch {
	case sent.Created:
		did = "Made the table"
	case sent.Added != "":
		did = "Added the columns " + sent.Added
	case sent.Replaced:
		did = "Replaced every row, because the results or their columns didn't follow on from the table's"
	case sent.Written+sent.Deleted == 0:
		did = "No result is new"
	}
	if sent.Late > 0 {
		did += ", and sent " + textfmt.Count(sent.Late, "late event")
	}
	p.line("%s. %s has %s, as of commit %d.", did, sent.Table, textfmt.Count(sent.Rows, "row"), sent.Commit)
}

// addDiscardHistory adds the flag as one that no file may hold, since it would then discard history at every run.
func addDiscardHistory(flags *pflag.FlagSet, discard *bool, usage string) {
	flags.BoolVar(discard, "discard-history", false, usage)
	flags.Lookup("discard-history").Annotations = map[string][]string{onlyOnCommandLine: nil}
}

// onlyOfTables reports whether all that failed is tables, and none because the database is away.
func onlyOfTables(err error) bool {
	return err != nil && !slices.ContainsFunc(leavesOf(err), func(leaf error) bool { return !errors.As(leaf, new(pipelines.TableError)) })
}

// asAlarm makes the trouble of tables an alarm, and leaves any other error as it is.
func asAlarm(err error) error {
	if onlyOfTables(err) {
		return overLimit{err}
	}
	return err
}

func inOneLine(err error) string {
	return strings.Join(strings.Fields(strings.NewReplacer(":\n", ": ", "\n", "; ").Replace(err.Error())), " ")
}
