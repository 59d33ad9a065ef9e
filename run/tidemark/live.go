package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/pipelines"
)

// addLiveFlags adds the window command's flags that only a live run takes.
func addLiveFlags(command *cobra.Command, job *pipelines.LiveJob) {
	flags := command.Flags()
	flags.BoolVar(&job.Follow, "follow", false, "go on reading the files as they grow, or standard input as it comes")
	flags.BoolVar(&job.Print, "print", false, "print each result on standard output as its window closes")
	flags.StringVar(&job.Metrics, "metrics", "", "serve Prometheus metrics and /healthz at an `ADDRESS`, such as :9464")
	flags.StringVar(&job.Start, "start", "", "in a new folder, start at `WHERE`: earliest (default), latest or a time")
	flags.StringVar(&job.Until, "until", "", "read up to `WHERE`, end or a time, then close every window and exit")
	flags.StringVar(&job.Group, "group", "", "tell the committed offsets to a consumer group with this `NAME`, for lag monitors")
	flags.BoolVar(&job.SkipLost, "skip-lost", false, "go on past records that retention deleted before they were read")
	addTopicFlags(command, &job.KafkaConfig, &job.SchemaRegistry)
	flags.StringVar(&job.ResultsTopic, "results-topic", "", "also publish each result to a Kafka or Pub/Sub `TOPIC`")
	flags.StringVar(&job.LateTopic, "late-topic", "", "also publish each late event to a `TOPIC`")
	flags.StringVar(&job.RejectedTopic, "rejected-topic", "", "also publish each rejected message to a `TOPIC`")
	flags.Var(&job.Early, "early", "give early results of open windows every `D`")
	flags.Var((*interval)(&job.ReplayEvery), "replay-every", "replay the late events every `D` (default: never)")
	flags.Var(&job.IdleAfter, "idle-after", "after `D` with nothing to read, let time move the watermark")
	flags.Var(&job.Retain, "retain", "drop state, late and rejected records more than `D` behind the recent events; results stay")
	flags.Var(&job.Horizon, "horizon", "remember ids and dead sessions for `D` (default 24h)")
	flags.Var(&job.Settle, "settle", "Pub/Sub: wait `D` for an overtaken message (default: 1m around a backlog, else 700ms)")
	flags.Var(&job.AckDeadline, "ack-deadline", "Pub/Sub: the subscription's deadline, `D`, if the job may not ask for it")
	flags.Var((*byteSize)(&job.Memory), "memory", "stop with a checkpoint before the job outgrows a `SIZE`, such as 2GB (default: the container's limit)")
	flags.IntVar(&job.Shards, "shards", 0, "keep the state in `N` parts (default 16)")
}

// An interval is a duration, or "never".
type interval pipelines.Duration

func (*interval) Type() string { return "duration" }

func (i *interval) String() string {
	if *i == 0 {
		return ""
	}
	return pipelines.Duration(*i).String()
}

func (i *interval) Set(text string) error {
	if strings.EqualFold(text, "never") {
		text = "0s"
	}
	return (*pipelines.Duration)(i).Set(text)
}

// A byteSize is written like 500MB or 2GiB.
type byteSize int64

func (*byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b == 0 {
		return ""
	}
	return humanize.Bytes(uint64(*b))
}

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	*b = byteSize(min(size, math.MaxInt64))
	return err
}

func addTopicFlags(command *cobra.Command, config, registry *string) {
	command.Flags().StringVar(config, "kafka-config", "", "a `FILE` of client properties for TLS and SASL")
	command.Flags().StringVar(registry, "schema-registry", "", "the `URL` of the schema registry, for Avro values")
}

// isLive reports whether the run is a live one. It refuses a mixture of inputs, and live flags in a run on files.
func isLive(command *cobra.Command, inputs []string, follow bool) (live bool, err error) {
	streams := slices.ContainsFunc(inputs, pipelines.IsLive)
	if streams && slices.ContainsFunc(inputs, func(input string) bool { return !pipelines.IsLive(input) }) {
		err = errors.New("the inputs are both streams and files; a run reads one kind or the other")
	}
	for _, flag := range slices.Concat(flagsOf(command, liveGroup), flagsOf(command, kafkaGroup)) {
		if flag.Changed && !streams && !follow && flag.Name != "follow" {
			err = errors.Join(err, fmt.Errorf("--%s is for a live run: of kafka://HOST:PORT/TOPIC, of pubsub://projects/PROJECT/subscriptions/NAME, or of files with --follow", flag.Name))
		}
	}
	return streams || follow, settings.Usage(err)
}

func (w *windowCommand) runLive(command *cobra.Command) (err error) {
	job, started := w.live, time.Now()
	job.Inputs, job.Out, job.Overwrite, job.Settings, job.Runner = w.job.Inputs, w.job.Out, w.job.Overwrite, w.job.Settings, w.job.Runner
	job.DiscardHistory = w.job.DiscardHistory
	temporary := job.Out == "-"
	if temporary {
		if job.Out, err = os.MkdirTemp("", "tidemark-"); err != nil {
			return err
		}
		job.Print = true
	}
	job.Runner.Stdout = command.OutOrStdout()
	p := &printer{Writer: command.ErrOrStderr()}
	if job.Runner.Name == runner.Prism && job.Runner.Endpoint == "" {
		p.warnOfPrism()
	}
	line := &statusLine{out: command.ErrOrStderr(), told: map[string]bool{}}
	line.rewrites = isTerminal(line.out) && !job.Runner.Verbose && (!job.Print || !isTerminal(command.OutOrStdout()))
	job.Status, job.Changed, job.DryRun = line.show, func(sentence string) { p.line("%s", sentence) }, w.dryRun
	status, err := pipelines.Live(command.Context(), job)
	line.clear()
	if temporary && !holdsMoreThanResults(command.Context(), job.Out) {
		err = errors.Join(err, os.RemoveAll(job.Out))
		job.Out = ""
	} else if temporary && err != nil {
		p.line("What was read so far is in %s.", job.Out)
	}
	if w.dryRun && err == nil {
		p.line("This was a dry run, so %s is as it was.", w.job.Out)
	}
	if status == nil || err != nil {
		return err
	}
	summary := status.Summary
	switch {
	case status.Finished:
		p.line("Read %s in %.2f s, and closed every window.", textfmt.Count(summary.Read, "record"), time.Since(started).Seconds())
	case job.Runner.Name == runner.Dataflow:
		p.line("The job goes on in Dataflow; drain or cancel it there. It has read %s.", textfmt.Count(summary.Read, "message"))
	case temporary:
		p.line("Stopped after %s, with %s.", textfmt.Count(summary.Read, "record"), textfmt.Count(status.Open, "open window"))
	case job.Overwrite:
		p.line("Stopped after %s, with %s kept. To resume, run the command without --overwrite and --discard-history.",
			textfmt.Count(summary.Read, "record"), textfmt.Count(status.Open, "open window"))
	default:
		p.line("Stopped after %s, with %s kept. The same command resumes.", textfmt.Count(summary.Read, "record"), textfmt.Count(status.Open, "open window"))
	}
	p.outcomes(summary, "on_time", "late")
	if summary.Late > 0 && status.LatestBy > 0 {
		p.paragraph("%s:", textfmt.Count(summary.Late, "late event"))
		p.enoughLateness(summary.Settings.Timing, status.LatestBy)
	}
	p.rejections(status.Rejections(), summary.RejectedBy)
	p.warnings(summary.Warnings)
	if job.Out != "" {
		p.suggestAfterWindow(job.Out, summary)
	}
	return errors.Join(p.err, w.finish(command, summary))
}

// holdsMoreThanResults reports whether a live folder has events that no printed result shows.
func holdsMoreThanResults(ctx context.Context, dir string) bool {
	summary, err := folder.Load(context.WithoutCancel(ctx), dir)
	if err != nil {
		return false
	}
	progress, err := folder.ProgressOf(summary)
	return err != nil || summary.Late+summary.Rejected > 0 || summary.Read > 0 && !progress.Ended
}

func (p *printer) warnOfPrism() {
	p.line("Warning: while this runs, Prism's job port is open to the network and asks for no login, so anyone who can reach this machine can run commands on it.")
}
