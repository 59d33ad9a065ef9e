package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/keep"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/present/report"
	"github.com/tidemark-stream/tidemark/internal/present/table"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream/pubsub"
	"github.com/tidemark-stream/tidemark/pipelines"
)

// estimatesShown is how many rows the text lists; the JSON has the rest.
const estimatesShown = 40

type estimateCommand struct {
	job    pipelines.EstimateJob
	level  advice.Target
	json   bool
	report reportFile
	dryRun bool
}

func newEstimate() *cobra.Command {
	e := estimateCommand{level: nowcast.DefaultLevel}
	command := &cobra.Command{
		Use:   "estimate INPUT... --time FIELD --arrival FIELD --window WINDOWS | JOB.yaml [REPORT]",
		Short: "Estimate what the latest windows will end up as",
		Long: `The newest windows look too low, because their delayed events have not arrived yet.
Estimate learns from earlier windows how much is usually missing at each age. It gives
each window's expected final value, an interval around that, and when it should settle.`,
		Example: `  tidemark estimate orders.jsonl --time placed --arrival received --window day
  tidemark estimate cases.csv --time onset --arrival reported --window week --key region \
      --agg sum:cases --now 2024-05-06 --report estimate.html`,
		DisableFlagsInUseLine: true,
		RunE:                  e.run,
	}
	flags, job := command.Flags(), &e.job.Settings
	flags.StringVar(&job.Time, "time", "", "the `FIELD` of the event time")
	flags.StringVar(&job.Arrival, "arrival", "", "the `FIELD` of the arrival time")
	flags.StringVar(&job.Sent, "sent", "", "the `FIELD` of the sending time on a device's clock, to correct that by --arrival")
	addIDFlag(flags, &job.Reading, "counted")
	flags.Var(&e.level, "level", "the `SHARE` of the time that an interval should hold the final value")
	flags.BoolVar(&e.json, "json", false, "print JSON Lines, one for each window and key that may still grow")
	flags.StringVar(&e.job.TempDir, "temp-dir", "", "a `DIR` for scratch files that the workers reach (default: the system's, on local runners)")
	e.report.addFlag(command)
	addDryRun(flags, &e.dryRun, "print the answer, and write no report")
	addWindowFlags(command, &job.Timing)
	addResultFlags(flags, &job.Reading)
	addReadingFlags(command, &job.Reading)
	flags.Lookup("window").Usage = "the `WINDOWS`: tumbling:1h, sliding:1h/10m, or day, week or month[:ZONE]"
	flags.Lookup("agg").Usage = "an `AGGREGATE`: count (default) or sum:FIELD; repeats"
	flags.Lookup("now").Usage = "answer as of a `TIME`, and ignore what arrives from then on (default: just after the last arrival)"
	addTopicFlags(command, &e.job.KafkaConfig, &e.job.SchemaRegistry)
	addExecutionFlags(command, &e.job.Execution)
	return command
}

// takeJob gives the report's folder if the input alone can't tell which events count, or when they arrived.
func (e *estimateCommand) takeJob(command *cobra.Command, args []string) (dir string, _ error) {
	file, err := loadReport(args)
	if err != nil {
		return "", err
	}
	r := file.Reports[0]
	s := settings.Job{Reading: r.Settings.Reading, Timing: settings.Timing{Window: r.Settings.Window, Offset: r.Settings.Offset}}
	s.Columns, s.WatermarkPer = nil, ""
	compiled, _ := plan.Of(s) // The file has been checked.
	var additive []string
	for _, column := range compiled.Set.Columns {
		if column.Additive() {
			additive = append(additive, column.Spec)
		}
	}
	if len(additive) > 0 {
		s.Aggregates = additive
	}
	if err := (question{&e.job.Inputs, &e.job.Settings, &e.job.TopicAccess, &e.job.Execution}).takeFrom(command, file, s); err != nil {
		return "", err
	}
	if s = e.job.Settings; s.Arrival != "" && s.Version == "" && len(s.Joins) == 0 && !strings.HasPrefix(r.Inputs[0], pubsub.Scheme) {
		return "", nil
	}
	for _, flag := range slices.Concat(flagsOf(command, inputGroup), flagsOf(command, timeGroup), flagsOf(command, windowGroup)) {
		if flag.Changed {
			return "", settings.Usage(fmt.Errorf("the report %s is estimated from its folder, as it stands, so --%s doesn't apply", r.Name, flag.Name))
		}
	}
	return file.Dir(r.Name), nil
}

func estimateFolder(command *cobra.Command, dir string, level float64) (*pipelines.EstimateReport, error) {
	out, err := table.Open(command.Context(), dir)
	if err = errors.Join(err, settings.Usage(nowcast.CheckLevel(level))); err != nil {
		return nil, err
	}
	return keep.Estimate(command.Context(), out.Dir, out.Summary, level)
}

func (e *estimateCommand) run(command *cobra.Command, inputs []string) error {
	job := &e.job
	job.Inputs, job.Level = inputs, float64(e.level)
	estimate := func() (*pipelines.EstimateReport, error) { return pipelines.Estimate(command.Context(), *job) }
	if len(inputs) > 0 && isJobFile(inputs[0]) {
		dir, err := e.takeJob(command, inputs)
		if err != nil {
			return err
		} else if dir != "" {
			estimate = func() (*pipelines.EstimateReport, error) { return estimateFolder(command, dir, job.Level) }
		}
	}
	if err := errors.Join(e.report.check(command.Context()), leaveDryRunToDataflow(command, e.job.Runner, &e.dryRun)); err != nil {
		return err
	}
	clearBar := connectStreams(command, &job.Execution)
	result, err := estimate()
	clearBar()
	if result == nil {
		return err
	}
	answer, messages := &printer{Writer: command.OutOrStdout()}, &printer{Writer: command.ErrOrStderr()}
	if e.json {
		_, err := table.Estimates(result, job.Settings.Keys).Write(answer, "json")
		answer.check(err)
		messages.line("%s", result.Headline())
		messages.evidence(result)
	} else {
		answer.line("%s", result.Headline())
		answer.estimates(result, job.Settings.Keys)
		answer.evidence(result)
	}
	messages.rejections(result.Examples, result.RejectedBy)
	if err := errors.Join(answer.err, messages.err); err != nil || e.report == "" || e.dryRun {
		return err
	}
	page, err := report.OfEstimate(result, report.Subject{Inputs: job.Inputs, Settings: job.Settings})
	if err != nil {
		return err
	}
	return e.report.writeAndAnnounce(command, page)
}

// estimates lists the windows that have not settled, after the last that has.
func (p *printer) estimates(r *pipelines.EstimateReport, keys []string) {
	if r.Refusal != "" {
		return
	}
	rows := r.Rows
	if first := slices.IndexFunc(rows, func(row nowcast.Row) bool { return row.SettlesAt > r.Now }); first > 0 {
		rows = rows[slices.IndexFunc(rows, func(row nowcast.Row) bool { return row.Window == rows[first-1].Window }):]
	}
	shown := rows[max(0, len(rows)-estimatesShown):]
	header := append([]string{"window_start"}, keys...)
	for _, column := range r.Columns {
		header = append(header, column, "expected", nowcast.Percent(r.Level)+" interval")
	}
	lines := textfmt.Table{Indent: "  ", Right: func(column int) bool { return column > len(keys) && column <= len(header) }}
	lines.Add(slices.Concat(header, []string{"complete", "settles"})...)
	for _, row := range shown {
		cells := append([]string{nowcast.ShortTime(row.Window.Start)}, r.KeyValues(row)...)
		for i, v := range row.Values {
			figure := func(value float64) string { return nowcast.Figure(value, r.Columns[i] == "count") }
			cells = append(cells, figure(v.SoFar), figure(v.Expected), v.Interval(r.Columns[i] == "count"))
		}
		lines.Add(append(cells, nowcast.Percent(row.Complete), r.Settles(row))...)
	}
	p.line("")
	p.check(lines.Write(p))
	if len(shown) < len(rows) {
		p.paragraph("These are the last %d of %s. --json gives them all.", len(shown), textfmt.Count(len(r.Rows), "row"))
	}
}

// evidence tells how far an estimate can be trusted.
func (p *printer) evidence(r *pipelines.EstimateReport) {
	for i, backtest := range r.Backtests {
		p.paragraph("%s", backtest.Sentence(textfmt.Text(r.Columns[i]), r.Level))
	}
	p.warnings(r.Warnings)
}

// estimatedSheet is what show --estimate prints.
func estimatedSheet(command *cobra.Command, out *table.Folder, filter table.Filter) (*table.Sheet, error) {
	result, err := keep.Estimate(command.Context(), out.Dir, out.Summary, nowcast.DefaultLevel)
	if err != nil {
		return nil, err
	}
	messages := &printer{Writer: command.ErrOrStderr()}
	messages.line("%s", result.Headline())
	messages.evidence(result)
	sheet, err := out.Estimated(command.Context(), filter, result)
	return sheet, errors.Join(err, messages.err)
}
