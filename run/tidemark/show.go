package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark-stream/tidemark/internal/present/table"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

type showCommand struct {
	format                           string
	late, rejected, changes, history bool
	filter                           table.Filter
	since, asOf                      table.Since
	estimate                         bool
	limit, top                       int
	by                               string
	report                           reportFile
}

func newShow() *cobra.Command {
	var s showCommand
	command := &cobra.Command{
		Use:   "show DIR|JOB.yaml [REPORT]",
		Short: "Print an output folder's results, what changed, or what was set aside",
		Long: `Show prints the current value of every window, sorted by start and key. Its
"missed" is the number of late events that the window still lacks.`,
		Example: `  tidemark show out
  tidemark show app.yaml dau --estimate
  tidemark show out --format csv > results.csv
  tidemark show out --late --key shop=north --from 2024-05-06T10:00 --to 2024-05-06T11:00
  tidemark show out --top 3 --by count
  tidemark show out --changes
  tidemark show out --as-of 2024-05-06T09:00Z
  tidemark show out --report results.html`,
		Args: folderOrJob,
		RunE: s.run,
	}
	flags := command.Flags()
	flags.StringVar(&s.format, "format", "table", "the `FORMAT`: "+strings.Join(table.Formats, ", "))
	flags.BoolVar(&s.late, "late", false, "show the late events")
	flags.BoolVar(&s.rejected, "rejected", false, "show the rejected records")
	flags.BoolVar(&s.changes, "changes", false, "show the windows that have changed since their first result")
	flags.Var(&s.since, "since", "with --changes: every window that is new or changed since a `TIME`, or a commit's number")
	flags.Var(&s.asOf, "as-of", "show the results as they stood at a `TIME`, or after a commit's number")
	flags.BoolVar(&s.history, "history", false, "show each revision of each window, with when it was committed and why")
	flags.StringArrayVar(&s.filter.Keys, "key", nil, "only rows with this `KEY`: FIELD=VALUE, or a bare VALUE; repeats")
	flags.Var(&s.filter.From, "from", "only windows and events from this `TIME` on")
	flags.Var(&s.filter.To, "to", "only windows and events before this `TIME`")
	flags.IntVar(&s.limit, "limit", 0, "only the first `N` rows")
	flags.IntVar(&s.top, "top", 0, "only the `N` greatest rows of each window")
	flags.StringVar(&s.by, "by", "", "with --top: the `COLUMN` that ranks the rows (default: the first aggregate)")
	flags.BoolVar(&s.estimate, "estimate", false, "add what each window should end up as, once its delayed events are in")
	s.report.addFlag(command)
	complete(command, "format", table.Formats...)
	return command
}

func (s *showCommand) check(command *cobra.Command) error {
	switch {
	case !slices.Contains(table.Formats, s.format):
		return fmt.Errorf("--format %q is not one of: %s", s.format, strings.Join(table.Formats, " "))
	case s.late && s.rejected || s.changes && (s.late || s.rejected):
		return errors.New("give only one of --late, --rejected and --changes")
	case (s.history || s.asOf.String() != "") && (s.late || s.rejected || s.changes || s.estimate || s.report != ""):
		return errors.New("--history and --as-of take none of --late, --rejected, --changes, --estimate and --report")
	case s.history && (s.top > 0 || s.asOf.String() != ""):
		return errors.New("--history shows every revision, so it takes no --top or --as-of")
	case s.format == "parquet" && isTerminal(command.OutOrStdout()):
		return errors.New("a terminal can't show Parquet; add > FILE.parquet")
	case s.report != "" && (s.late || s.rejected || s.changes || s.limit > 0 || command.Flags().Changed("format")):
		return errors.New("--report draws the results and prints no rows, so it takes only --key, --from and --to")
	case s.since.String() != "" && !s.changes:
		return errors.New("--since goes with --changes; to pick windows by their own time, use --from")
	case s.top <= 0 && (s.by != "" || command.Flags().Changed("top")):
		return errors.New("--top must be 1 or more, and --by goes with it")
	case s.top > 0 && (s.late || s.rejected || s.changes || s.report != ""):
		return errors.New("--top ranks the current results, so it takes none of --late, --rejected, --changes and --report")
	case s.estimate && (s.late || s.rejected || s.changes || s.report != ""):
		return errors.New("--estimate adds columns to the results, so it can't go with --late, --rejected, --changes or --report")
	case s.limit < 0:
		return errors.New("--limit can't be negative")
	}
	return nil
}

func (s *showCommand) run(command *cobra.Command, args []string) error {
	if err := s.check(command); err != nil {
		return settings.Usage(err)
	}
	dir, err := folderOf(args)
	if err != nil {
		return err
	}
	return retryAcrossCommits(command.OutOrStdout(), func(to io.Writer) error { return s.show(command, to, dir) })
}

// retryAcrossCommits starts again if another run's commit deleted a file while show was reading
// the folder. It can't once rows have been printed.
func retryAcrossCommits(to io.Writer, show func(io.Writer) error) error {
	w := &watchedWriter{Writer: to}
	for tries := 1; ; tries++ {
		switch err := show(w); {
		case !errors.Is(err, fs.ErrNotExist) || tries == 5:
			return err
		case w.used:
			return fmt.Errorf("%w; if a run has just committed, show the folder again", err)
		}
	}
}

type watchedWriter struct {
	io.Writer
	used bool
}

func (w *watchedWriter) Write(data []byte) (int, error) {
	w.used = true
	return w.Writer.Write(data)
}

func (s *showCommand) show(command *cobra.Command, to io.Writer, dir string) error {
	if s.report != "" {
		return s.report.show(command, dir, s.filter)
	}
	sheet, err := s.sheet(command, dir)
	if err == nil && s.top > 0 {
		sheet, err = sheet.Top(s.top, s.by)
	}
	if err != nil {
		return err
	}
	if s.limit > 0 {
		sheet = sheet.Limit(s.limit)
	}
	rows, err := sheet.Write(to, s.format)
	if rows == 0 && err == nil && s.format == "table" {
		command.PrintErrln("There are no such rows.")
	}
	return err
}

func (s *showCommand) sheet(command *cobra.Command, dir string) (*table.Sheet, error) {
	ctx := command.Context()
	out, err := table.Open(ctx, dir)
	switch {
	case err != nil:
		return nil, err
	case s.estimate:
		return estimatedSheet(command, out, s.filter)
	case s.history:
		return out.History(ctx, s.filter)
	case s.asOf.String() != "":
		return out.AsOf(ctx, s.filter, s.asOf)
	case s.late:
		return out.Late(ctx, s.filter)
	case s.rejected:
		return out.Rejected(ctx, s.filter)
	case s.changes:
		return out.Changes(ctx, s.filter, s.since)
	}
	return out.Current(ctx, s.filter)
}
