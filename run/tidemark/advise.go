package main

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/present/report"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
)

type adviseCommand struct {
	job    pipelines.AdviseJob
	target advice.Target
	json   bool
	report reportFile
	dryRun bool
}

func newAdvise() *cobra.Command {
	a := adviseCommand{target: advice.DefaultTarget}
	command := &cobra.Command{
		Use:   "advise INPUT... --time FIELD | JOB.yaml [REPORT]",
		Short: "Measure how much lateness to allow",
		Long: `Advise reads events in the order in which they arrived, and recommends an allowed
lateness that keeps the target's share of them, with a margin for tomorrow. It
reads as 'tidemark window' does: give both the same flags for input, keys and aggregates.

Without --window the advice is safe for any window. With Snowplow's columns it
also recommends the limits of 'tidemark incremental'.`,
		Example: `  tidemark advise events.jsonl --time ts
  tidemark advise 'logs/*.csv.gz' --time created --arrival received --window tumbling:1m \
      --target 99.9% --by app_version --report lateness.html`,
		DisableFlagsInUseLine: true,
		RunE:                  a.run,
	}
	flags, job, delivery := command.Flags(), &a.job.Settings, &a.job.Delivery
	flags.StringVar(&job.Time, "time", "", "the `FIELD` of the event time")
	flags.Var(&a.target, "target", "the `SHARE` of events to keep")
	flags.StringVar(&a.job.By, "by", "", "show who is late, for each value of a `FIELD`")
	flags.BoolVar(&a.json, "json", false, "print one JSON object")
	a.report.addFlag(command)
	addDryRun(flags, &a.dryRun, "print the answer, and write no report")
	addWindowFlags(command, &job.Timing)
	addOrderFlags(command, job)
	addIDFlag(flags, &job.Reading, "measured")
	flags.StringArrayVar(&job.Keys, "key", nil, "a key `FIELD`, as for window; it doesn't change the advice")
	flags.StringArrayVar(&job.Aggregates, "agg", nil, "an `AGGREGATE`, as for window, to reject the same records")
	flags.StringVar(&delivery.Created, "created", "", "the `FIELD` of the creation time on a device's clock (default "+settings.CreatedColumn+", or --time)")
	flags.StringVar(&delivery.Sent, "sent", "", "the `FIELD` of the sending time on that clock (default "+settings.SentColumn+"); with --arrival it corrects the clock")
	flags.StringVar(&delivery.Collected, "collected", "", "the `FIELD` of the collector's time (default "+settings.CollectorColumn+", or --arrival, or --time)")
	flags.StringVar(&delivery.Loaded, "loaded", "", "the `FIELD` of the time of loading into the warehouse (default "+settings.LoadColumn+")")
	addReadingFlags(command, &job.Reading)
	flags.StringVar(&a.job.TempDir, "temp-dir", "", "a `DIR` for scratch files that the workers reach (default: the system's, on local runners)")
	addTopicFlags(command, &a.job.KafkaConfig, &a.job.SchemaRegistry)
	addExecutionFlags(command, &a.job.Execution)
	return command
}

// takeJob asks about one report, or else about the input of them all, for any window.
func (a *adviseCommand) takeJob(command *cobra.Command, args []string) error {
	file, err := loadReports(args)
	if err != nil {
		return err
	}
	s := file.Reports[0].Settings
	if len(file.Reports) > 1 {
		s = settings.Job{Reading: file.common.Reading, Timing: settings.Timing{LateRule: file.common.LateRule}}
		s.Time = cmp.Or(s.Time, file.Reports[0].Settings.Time)
	}
	if s.Version != "" { // Each version arrives on its own, and none is a copy.
		s.ID, s.MoreIDs, s.Version, s.MoreVersions, s.Deleted = "", nil, "", nil, ""
	}
	return question{&a.job.Inputs, &a.job.Settings, &a.job.TopicAccess, &a.job.Execution}.takeFrom(command, file, s)
}

func (a *adviseCommand) run(command *cobra.Command, inputs []string) error {
	job := &a.job
	job.Inputs, job.Target, job.Draw = inputs, float64(a.target), a.report != ""
	if len(inputs) > 0 && isJobFile(inputs[0]) {
		if err := a.takeJob(command, inputs); err != nil {
			return err
		}
	}
	if err := errors.Join(a.report.check(command.Context()), leaveDryRunToDataflow(command, a.job.Runner, &a.dryRun)); err != nil {
		return err
	}
	clearBar := connectStreams(command, &job.Execution)
	result, err := pipelines.Advise(command.Context(), *job)
	clearBar()
	if result == nil {
		return err
	}
	answer, messages := &printer{Writer: command.OutOrStdout()}, &printer{Writer: command.ErrOrStderr()}
	if a.json {
		encoder := json.NewEncoder(answer)
		encoder.SetIndent("", "  ")
		answer.check(encoder.Encode(result.Advice))
	} else {
		answer.advice(result, job.By)
	}
	messages.rejections(result.Examples, result.RejectedBy)
	if err := errors.Join(answer.err, messages.err); err != nil || a.report == "" || a.dryRun {
		return err
	}
	job.Settings.Sent = result.Sent
	page, err := report.OfAdvice(result, report.Subject{Inputs: job.Inputs, Settings: job.Settings, By: job.By})
	if err != nil {
		return err
	}
	return a.report.writeAndAnnounce(command, page)
}
