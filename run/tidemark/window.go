package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
)

type windowCommand struct {
	job    pipelines.WindowJob
	limits limits
	json   asJSON
	strict strict
	dryRun bool
	live   pipelines.LiveJob
}

func newWindow() *cobra.Command { return new(windowCommand).command() }

func (w *windowCommand) command() *cobra.Command {
	command := &cobra.Command{
		Use:   "window INPUT... --time FIELD --window WINDOWS --allowed-lateness D --out DIR",
		Short: "Aggregate events in windows of their own time, and set the late ones aside",
		Long: `Window reads events that arrived out of order, and writes a result for each window
and key. An event that arrives too late for its window goes to DIR/late, and a
record that can't be read to DIR/rejected.

An INPUT is a file, folder or pattern, local or on gs:// or s3://, or - for standard input:
JSON, CSV, Parquet, Avro, a log or Snowplow's enriched TSV, plain or compressed.
With kafka://HOST:PORT/TOPIC, pubsub://projects/P/subscriptions/S or --follow, it runs
live until Ctrl-C, and the same command resumes. There --out - only prints the results.
A duration D is written like 500ms, 30s, 1h30m or 2d.`,
		Example: `  # Orders and revenue for each shop and minute, waiting 30 seconds for stragglers
  tidemark window orders.jsonl --time ts --key shop --window tumbling:1m \
      --allowed-lateness 30s --agg count --agg sum:amount --out out

  # Daily active users in local days, corrected for three days more
  tidemark window 'logs/*.csv.gz' --time created --arrival received --id event_id \
      --window day:Europe/Copenhagen --allowed-lateness 1h --corrections 3d \
      --agg distinct:user --out dau

  # Requests and failures in a web server's log
  tidemark window access.log --format combined --window tumbling:5m --allowed-lateness 1m \
      --agg count --agg 'errors=count if status >= 500' --out requests

  # Live from Kafka, printing each window as it closes
  tidemark window kafka://127.0.0.1:9092/orders --time ts --key shop \
      --window tumbling:1m --allowed-lateness 30s --out out --print`,
		DisableFlagsInUseLine: true,
		RunE:                  w.run,
	}
	flags, job := command.Flags(), &w.job.Settings
	flags.StringVar(&job.Time, "time", "", "the `FIELD` of the event time")
	addWindowFlags(command, &job.Timing)
	flags.Var(&job.AllowedLateness, "allowed-lateness", "let the watermark trail the greatest event time by `D`, or unlimited")
	flags.StringVar(&w.job.Out, "out", "", "the output folder, `DIR`")
	flags.BoolVar(&w.job.Overwrite, "overwrite", false, "replace an earlier output in DIR")
	flags.BoolVar(&w.job.DiscardHistory, "discard-history", false, "let --overwrite drop a live or incremental folder's events that can't be read again")
	addRowFlags(flags, job)
	addVersionFlags(flags, &job.Reading)
	flags.Var(&job.Corrections, "corrections", "let a closed window take events for `D` more, and correct its result")
	addIDFlag(flags, &job.Reading, "counted")
	addOrderFlags(command, job)
	flags.StringVar(&job.Sent, "sent", "", "the `FIELD` of the sending time on a device's clock, to correct that by --arrival")
	addReadingFlags(command, &job.Reading)
	w.limits.addFlags(flags)
	w.json.addFlag(flags, "the run's summary")
	w.strict.addFlag(flags)
	addDryRun(flags, &w.dryRun, "say what would come of it, and leave DIR as it is")
	addLiveFlags(command, &w.live)
	addExecutionFlags(command, &w.job.Execution)
	return command
}

func (w *windowCommand) run(command *cobra.Command, inputs []string) error {
	w.job.Inputs = inputs
	if flags := command.Flags(); !flags.Changed("allowed-lateness") {
		// The job can't tell a missing allowed lateness from 0. The other missing flags are reported with it, to save a retry.
		var noTime error
		if settings.TimeFieldOf(w.job.Settings.Format) == "" {
			noTime = requireFlag(flags, "time", "name the field that holds the event time")
		}
		return errors.Join(noTime,
			requireFlag(flags, "window", "write one like tumbling:1m"),
			requireFlag(flags, "allowed-lateness", "give one like 30s, or unlimited; 'tidemark advise' measures what your data needs"),
			requireFlag(flags, "out", "name a folder for the output"))
	}
	if err := leaveDryRunToDataflow(command, w.job.Runner, &w.dryRun); err != nil {
		return err
	}
	if live, err := isLive(command, inputs, w.live.Follow); err != nil {
		return err
	} else if live {
		return w.runLive(command)
	}
	if w.dryRun {
		return w.preview(command)
	}
	started, clearBar := time.Now(), connectStreams(command, &w.job.Execution)
	report, err := pipelines.Window(command.Context(), w.job)
	clearBar()
	if report == nil {
		return err
	}
	if err := printWindowSummary(command.Context(), command.ErrOrStderr(), w.job.Out, report, time.Since(started)); err != nil {
		return err
	}
	return w.finish(command, report.Summary)
}

// preview runs the job into a temporary folder, and prints its counts.
func (w *windowCommand) preview(command *cobra.Command) (err error) {
	job := w.job
	if job.Out, err = os.MkdirTemp("", "tidemark-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(job.Out)) }()
	clearBar := connectStreams(command, &job.Execution)
	report, err := pipelines.Window(command.Context(), job)
	clearBar()
	if report == nil {
		return err
	}
	p, summary := &printer{Writer: command.ErrOrStderr()}, report.Summary
	p.line("Read %s from %s, which would give %s.", textfmt.Count(summary.Read, "record"), textfmt.Count(report.Files, "file"), textfmt.Count(summary.Windows, "result"))
	p.outcomes(summary, "on_time", "late")
	p.rejections(report.Rejections, summary.RejectedBy)
	p.warnings(summary.Warnings)
	p.paragraph("This was a dry run, so %s is as it was.", w.job.Out)
	return errors.Join(p.err, w.finish(command, summary))
}

// finish prints the JSON, and raises any alarm.
func (w *windowCommand) finish(command *cobra.Command, summary *pipelines.Summary) error {
	if err := w.json.printSummary(command, summary, nil); err != nil {
		return err
	}
	alarms := append(w.limits.checkJoins(summary, summary.Rejected), w.limits.check(summary.Waiting(), summary.Rejected, folder.Wanted(summary.Tally)))
	return errors.Join(append(alarms, w.strict.check(summary.Warnings))...)
}
