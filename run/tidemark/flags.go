package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
)

// addReadingFlags adds the flags that say how any command reads records.
func addReadingFlags(command *cobra.Command, r *settings.Reading) {
	flags := command.Flags()
	r.MaxFuture = settings.DefaultMaxFuture
	flags.StringArrayVar(&r.Where, "where", nil, "keep only records that fit a `CONDITION`, F=V or F!=V; repeats, and F=V for one field gives alternatives")
	flags.StringArrayVar(&r.Filters, "filter", nil, "keep only records for which an `EXPRESSION` is true, such as 'status >= 500'; repeats")
	flags.StringArrayVar(&r.Fields, "field", nil, "compute a field, as `NAME=EXPRESSION`, such as 'total=price * quantity'; repeats")
	flags.Var(&r.MaxFuture, "max-future", "reject events dated more than `D` after their arrival, or the clock")
	flags.Var(&r.Now, "now", "the run's clock, as a `TIME` (default: the real one)")
	addSpellingFlags(command, r)
}

// addSpellingFlags adds the flags that say how records are written.
func addSpellingFlags(command *cobra.Command, r *settings.Reading) {
	flags := command.Flags()
	flags.StringVar(&r.Format, "format", "", "the input's `FORMAT`: "+strings.Join(settings.Formats, ", ")+" (default: detected)")
	flags.StringVar(&r.Pattern, "pattern", "", "read lines of text, whose fields are the named groups of a `REGEX`")
	flags.StringVar(&r.Records, "records", "", "take the events from the array at a `PATH` in each record")
	flags.StringVar(&r.TimeUnit, "time-unit", "", "the `UNIT` of epoch numbers: s, ms, us or ns (default: guessed from their size)")
	flags.StringVar(&r.TimeZone, "time-zone", "", "the `ZONE` of times that name none (default UTC)")
	flags.StringVar(&r.TimeFormat, "time-format", "", "a strftime `PATTERN` for other times, such as '%d/%m/%Y %H:%M:%S'")
	flags.StringVar(&r.DecimalMark, "decimal-mark", "", "the `MARK`, . or a comma, of numbers like 1,234 (default: detected)")
	complete(command, "format", settings.Formats...)
	complete(command, "time-unit", "s", "ms", "us", "ns")
}

// addOrderFlags adds the flags that decide the arrival order and what counts as late.
func addOrderFlags(command *cobra.Command, job *settings.Job) {
	flags := command.Flags()
	flags.StringVar(&job.Arrival, "arrival", "", "the `FIELD` of the arrival time (default: the input's own order)")
	flags.StringVar(&job.WatermarkPer, "watermark-per", "", "keep a watermark for each `file`, or each value of a field")
	flags.StringVar(&job.LateRule, "late-rule", "", "the `RULE` for what is late: window (default), or the stricter event")
	complete(command, "late-rule", "window", "event")
}

func addWindowFlags(command *cobra.Command, timing *settings.Timing) {
	command.Flags().StringVar(&timing.Window, "window", "", "the `WINDOWS`: tumbling:1m, sliding:10m/1m, sliding:7d/1d:ZONE, session:30m, or day, week or month[:ZONE]")
	command.Flags().Var(&timing.Offset, "offset", "move every window later by `D`")
	complete(command, "window", "tumbling:1m", "sliding:10m/1m", "session:30m", "day:UTC", "week:UTC", "month:UTC")
}

func addResultFlags(flags *pflag.FlagSet, r *settings.Reading) {
	flags.StringArrayVar(&r.Keys, "key", nil, "give a result for each value of a `FIELD`; repeats")
	flags.StringArrayVar(&r.Aggregates, "agg", nil, "an `AGGREGATE`: count, or with :FIELD one of "+aggregate.Functions()+
		"; it may have a name and a condition, as in 'errors=count if status >= 500'; repeats")
}

// addExecutionFlags adds the runner's flags. Call it last.
func addExecutionFlags(command *cobra.Command, e *pipelines.Execution) {
	flags := command.Flags()
	flags.Int64Var(&e.BlockSize, "block-size", 0, "the `BYTES` of input that one task reads (default 16 MiB, or more for very large input)")
	flags.IntVar(&e.TaskEvents, "task-events", 0, "the `EVENTS` that one task holds after a shuffle (default 150,000, or more likewise)")
	e.Runner.AddFlags(flags)
	complete(command, "runner", runner.Direct, runner.Prism, runner.Flink, runner.Dataflow)
}

func complete(command *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

func requireFlag(flags *pflag.FlagSet, name, hint string) error {
	if flags.Changed(name) {
		return nil
	}
	return settings.Usage(errors.New("--" + name + " is required: " + hint))
}

// addDryRun goes before addExecutionFlags, whose flag of that name it replaces.
func addDryRun(flags *pflag.FlagSet, dryRun *bool, usage string) {
	flags.BoolVar(dryRun, "dry-run", false, usage+" (on Dataflow: print the job)")
	flags.Lookup("dry-run").DefValue = "" // as for the runners' flags
}

// leaveDryRunToDataflow makes --dry-run Beam's own on that runner.
func leaveDryRunToDataflow(command *cobra.Command, options pipelines.Runner, dryRun *bool) error {
	if !*dryRun || options.Name != runner.Dataflow {
		return nil
	}
	*dryRun = false
	return command.Flags().Set("dry_run", "true")
}

// addRowFlags adds the flags of the commands that keep results.
func addRowFlags(flags *pflag.FlagSet, job *settings.Job) {
	addResultFlags(flags, &job.Reading)
	flags.StringArrayVar(&job.Columns, "column", nil, "compute a column from a row's aggregates, as `NAME=EXPRESSION`, such as 'rate=errors / count'; repeats")
	flags.StringArrayVar(&job.Joins, "join", nil, "give events the fields of a record of another input, as `NAME=INPUT` on FIELD[=OTHER] [within D | as-of D] [at TIME] [if CONDITION]; repeats")
	flags.BoolVar(&job.Estimate, "estimate", false, "keep in the table what each count and sum should end up as, once its delayed events are in")
	flags.Var(&job.Fill, "fill", "give a row to a key's empty windows that start within `D` after one of its events, or unlimited")
}
