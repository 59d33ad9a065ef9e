package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/pipelines"
)

const lookbackFlag = "lookback-window-hours"

type incrementalCommand struct {
	job    pipelines.IncrementalJob
	limits limits
	json   asJSON
	strict strict
}

func newIncremental() *cobra.Command {
	c := incrementalCommand{job: pipelines.DefaultIncrementalJob()}
	command := &cobra.Command{
		Use:   "incremental INPUT... --out DIR",
		Short: "Keep sessions or a report up to date over files that land in batches",
		Long: `Incremental reads what is new in the input, and redoes whole every session that has
an event in the run's range. Events that were sent too late, loaded too late for the
lookback, or past a session's greatest length go to DIR/late. Run it on a schedule.

The defaults fit Snowplow's columns. With --window it keeps a report instead of sessions.`,
		Example: `  # Snowplow sessions
  tidemark incremental enriched/ --out sessions

  # Your own fields
  tidemark incremental events/ --session visit --time ts --cursor received --id id --out sessions

  # Daily active users over a folder that grows each night
  tidemark incremental events/ --time ts --window day:Europe/Copenhagen --agg distinct:user --out dau`,
		DisableFlagsInUseLine: true,
		RunE:                  c.run,
	}
	flags, reading, schedule := command.Flags(), &c.job.Settings.Reading, &c.job.Schedule
	flags.StringVar(&c.job.Out, "out", "", "the output folder, `DIR`")
	flags.BoolVar(&c.job.FullRefresh, "full-refresh", false, "forget the earlier runs, and read all the input again")
	flags.BoolVar(&c.job.FullRefresh, "overwrite", false, "the same as --full-refresh")
	flags.Lookup("overwrite").Hidden = true
	flags.BoolVar(&c.job.DiscardHistory, "discard-history", false, "let --full-refresh drop the events of files that have left the input")
	addReplacedFlag(command, &c.job.Replaced)
	flags.Var(&c.job.Retain, "retain", "drop state, late and rejected records more than `D` behind the recent events; results stay")
	addDryRun(flags, &c.job.DryRun, "say what would be read and changed, and change nothing")
	c.json.addFlag(flags, "the run's summary")
	c.strict.addFlag(flags)
	flags.Float64Var(&schedule.DaysLateAllowed, "days-late-allowed", schedule.DaysLateAllowed, "set aside events sent more than so many `DAYS` after they were created")
	flags.Float64Var(&schedule.LookbackWindowHours, lookbackFlag, schedule.LookbackWindowHours, "start the range so many `HOURS` before the cursor")
	flags.Float64Var(&schedule.MaxSessionDays, "max-session-days", schedule.MaxSessionDays, "set aside events more than so many `DAYS` after their session's first")
	flags.Float64Var(&schedule.BackfillLimitDays, "backfill-limit-days", schedule.BackfillLimitDays, "let one step go at most so many `DAYS` past the cursor")
	flags.Var(inUnits{&schedule.LookbackWindowHours, time.Hour}, "lookback", "the same as --lookback-window-hours, as a duration `D`")
	flags.Var(inUnits{&schedule.DaysLateAllowed, 24 * time.Hour}, "late-allowed", "the same as --days-late-allowed, as a duration `D`")
	flags.Var(inUnits{&schedule.MaxSessionDays, 24 * time.Hour}, "max-session", "the same as --max-session-days, as a duration `D`")
	flags.Var(inUnits{&schedule.BackfillLimitDays, 24 * time.Hour}, "backfill-limit", "the same as --backfill-limit-days, as a duration `D`")
	flags.Var(&schedule.StartDate, "start-date", "leave events before this `DATE` pending (default: the earliest event)")
	flags.IntVar(&c.job.Steps, "steps", 0, "take at most `N` steps (default: as many as it takes to catch up)")
	flags.StringVar(&schedule.Cursor, "cursor", schedule.Cursor, "the `FIELD` that the range is on, such as load_tstamp")
	flags.StringVar(&schedule.Session, "session", schedule.Session, "the `FIELD` of the session id")
	addIDFlag(flags, reading, "counted")
	addVersionFlags(flags, reading)
	flags.StringVar(&reading.Time, "time", reading.Time, "the `FIELD` of the event time")
	flags.StringVar(&schedule.Created, "created", schedule.Created, "the `FIELD` of the creation time on the device's clock")
	flags.StringVar(&schedule.Sent, "sent", schedule.Sent, "the `FIELD` of the sending time on the device's clock; with --arrival it corrects the clock")
	flags.StringVar(&c.job.Settings.Arrival, "arrival", "", "the `FIELD` of the arrival time, from which --max-future is measured")
	addWindowFlags(command, &c.job.Settings.Timing)
	addRowFlags(flags, &c.job.Settings)
	addReadingFlags(command, reading)
	c.limits.addFlags(flags)
	addExecutionFlags(command, &c.job.Execution)
	complete(command, "cursor", settings.CollectorColumn, settings.LoadColumn)
	return command
}

func addReplacedFlag(command *cobra.Command, replaced *string) {
	command.Flags().StringVar(replaced, "replaced", "", "`WHAT` a file with other content under its old name is, where nothing shows it: rotated or corrected")
	complete(command, "replaced", "rotated", "corrected")
}

// replacements tells what has become of the content that files held before. Each line starts with the prefix.
func (p *printer) replacements(prefix string, report *pipelines.IncrementalReport) {
	for _, name := range report.Rotated {
		p.line("%s%s was rotated, so the events that it held stay.", prefix, name)
	}
	for _, name := range report.Overwritten {
		p.line("%s%s was overwritten, so its new files count in place of the old.", prefix, name)
	}
	for _, names := range report.Superseded {
		p.line("%s%s has the events of %s, so it counts in its place.", prefix, names[1], names[0])
	}
}

// inUnits sets a number of hours or days from a duration.
type inUnits struct {
	number *float64
	unit   time.Duration
}

func (inUnits) Type() string { return "duration" }

func (u inUnits) String() string { return settings.Duration(*u.number * float64(u.unit)).String() }

func (u inUnits) Set(text string) error {
	var d settings.Duration
	err := d.Set(text)
	*u.number = float64(d) / float64(u.unit)
	return err
}

func (c *incrementalCommand) run(command *cobra.Command, inputs []string) error {
	c.job.Inputs = inputs
	if err := leaveDryRunToDataflow(command, c.job.Runner, &c.job.DryRun); err != nil {
		return err
	}
	if c.job.Settings.Arrival != "" && command.Flags().Changed("sent") {
		c.job.Settings.Sent = c.job.Schedule.Sent
	}
	started, clearBar := time.Now(), connectStreams(command, &c.job.Execution)
	report, err := pipelines.Incremental(command.Context(), c.job)
	clearBar()
	if report == nil {
		return err
	}
	p := &printer{Writer: command.ErrOrStderr()}
	c.printSummary(p, command.Flags(), report, time.Since(started))
	p.check(c.json.printSummary(command, report.Summary, map[string]any{
		"dry_run": c.job.DryRun, "files": report.FilesRead, "read": report.Tally.Read, "rejected": report.Tally.Rejected,
		"set_aside": report.SetAside, "brought_in": report.BroughtIn, "rows_changed": report.Changes.Count,
	}))
	var setAside int64
	for _, n := range report.SetAside {
		setAside += n
	}
	if report.AllRejected != "" && c.job.DryRun {
		p.check(errors.New(report.AllRejected))
	} else if report.AllRejected != "" {
		p.check(fmt.Errorf("%s\nthe run is committed, with those records in rejected/; the next one reads their file again only if it has changed", report.AllRejected))
	}
	if p.err != nil {
		return p.err
	}
	alarm := c.limits.check(setAside, report.Tally.Rejected, max(folder.Wanted(report.Tally), setAside))
	alarm = errors.Join(append(c.limits.checkJoins(report.Summary, report.Tally.Rejected), alarm)...)
	return errors.Join(c.limits.withStandingAlarm(alarm, c.job.Out), c.strict.check(report.Warnings))
}

func (c *incrementalCommand) printSummary(p *printer, flags *pflag.FlagSet, report *pipelines.IncrementalReport, took time.Duration) {
	summary, dir, unit := report.Summary, c.job.Out, unitOf(report.Summary)
	for _, change := range report.Retuned {
		p.line("%s", change)
	}
	p.line("Read %s from %s in %s.", textfmt.Count(report.Tally.Read, "new record"), textfmt.Count(summary.FilesRead, "new or changed file"), seconds(took))
	for i := 0; c.job.DryRun && i < len(report.FilesRead); i++ {
		p.line("  %s", report.FilesRead[i])
	}
	p.replacements("", report)
	switch {
	case !report.Stepped:
		p.line("Nothing is new or due, so no step ran.")
	case summary.Schedule.Cursor != "":
		p.line("Range: %s to %s, on %s.", timetext.FormatTime(report.Range.From), timetext.FormatTime(report.Range.To), summary.Schedule.Cursor)
	default:
		p.line("Range: all that is new, because there is no cursor field.")
	}
	if report.Stepped {
		p.line("Redone: %s; %s changed.", textfmt.Count(report.Redone, unit), textfmt.Count(report.Changes.Count, "row"))
		var reasons []string
		for _, reason := range []string{"late_sent", "late_loaded", "over_long", "expired"} {
			if n := report.SetAside[reason]; n > 0 {
				reasons = append(reasons, textfmt.Number(n)+" "+strings.ReplaceAll(reason, "_", " "))
			}
		}
		if reasons == nil {
			reasons = []string{"nothing"}
		}
		p.line("Set aside: %s.", strings.Join(reasons, ", "))
	}
	if report.BroughtIn > 0 {
		p.line("Brought in: %s.", textfmt.Count(report.BroughtIn, "late-loaded event"))
	}
	cursor := ""
	if summary.Cursor.Known {
		cursor = ", and the cursor is at " + summary.Cursor.String()
	}
	p.paragraph("All the input so far is %s in %s%s:", textfmt.Count(summary.Read, "record"), textfmt.Count(summary.Windows, unit), cursor)
	p.outcomes(summary, "counted")
	p.rejections(report.Examples, report.RejectedBy)
	p.warnings(report.Warnings)
	if c.job.DryRun {
		p.paragraph("This was a dry run, so %s is as it was.", dir)
		return
	}
	if summary.LateLoaded > 0 {
		p.paragraph("The lookback has missed %s. This brings them in:", textfmt.Count(summary.LateLoaded, "late-loaded event"))
		p.line("  %s", c.commandWithLookback(flags, report.NeededLookback))
	}
	p.suggest(dir,
		suggestion{true, "the " + unit + "s", []string{"show", dir}},
		suggestion{summary.LateSent+summary.LateLoaded+summary.OverLong+summary.Expired > 0, "what was set aside", []string{"show", dir, "--late"}},
		suggestion{summary.Rejected > 0, "what couldn't be read", []string{"show", dir, "--rejected"}},
		suggestion{summary.LateLoaded > 0, "bring in the late-loaded events, and nothing else", []string{"replay", dir}},
		suggestion{summary.Waiting() > summary.LateLoaded, "bring in the late-sent events too", []string{"replay", dir, "--late-sent"}})
}

// commandWithLookback gives the command that was run, with another lookback.
func (c *incrementalCommand) commandWithLookback(flags *pflag.FlagSet, lookback int64) string {
	words := []string{"tidemark", "incremental"}
	for _, input := range c.job.Inputs {
		if input != "-" && strings.HasPrefix(input, "-") {
			input = "./" + input
		}
		words = append(words, input)
	}
	flags.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if slice, repeats := flag.Value.(pflag.SliceValue); repeats {
			values = slice.GetSlice()
		} else if flag.Value.Type() == "stringToString" {
			values[0] = strings.Trim(values[0], "[]")
		}
		for _, value := range values {
			switch {
			case slices.Contains([]string{lookbackFlag, "lookback", "full-refresh", "overwrite", "discard-history"}, flag.Name):
			case flag.NoOptDefVal != "":
				words = append(words, "--"+flag.Name+"="+value)
			default:
				words = append(words, "--"+flag.Name, value)
			}
		}
	})
	return textfmt.Command(append(words, "--"+lookbackFlag, fmt.Sprint(lookback))...)
}
