package pipelines

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/job/live"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

// A LiveJob windows a stream, for as long as it runs. Its fields are the command's flags.
type LiveJob struct {
	// Inputs holds Kafka topics, as kafka://HOST:PORT/TOPIC, or Pub/Sub subscriptions, as
	// pubsub://projects/P/subscriptions/S. With Follow it holds files, or - for the process's standard input.
	// Follow also follows the file of a join by time.
	Inputs []string
	Follow bool
	// Out is a new or empty folder, or a live output with the same Settings, which the job resumes.
	Out       string
	Overwrite bool
	// DiscardHistory lets Overwrite replace a live or incremental folder whose events can't be read again.
	DiscardHistory bool
	Settings       Settings
	// These topics also get what goes to results/, late/ and rejected/. Each is kafka://HOST:PORT/TOPIC or
	// projects/P/topics/T, or the bare name of a topic beside the first input.
	ResultsTopic, LateTopic, RejectedTopic string
	// Print writes each pane to the process's standard output, as a line of results/.
	Print bool
	// Metrics is an address, such as :9464, at which to serve Prometheus metrics and /healthz while the job runs.
	Metrics string

	// Start is where a new folder starts in a topic: "earliest", "latest" or a time. Default: "earliest".
	Start string
	// Until, if "end" or a time, reads a topic that far, closes every window and ends the job.
	Until string
	// Group names a consumer group that is told the committed offsets, for lag monitors.
	Group string
	// KafkaConfig names a file of client properties for TLS and SASL, and SchemaRegistry is the URL for Avro values.
	KafkaConfig, SchemaRegistry string
	// SkipLost goes on past records that retention deleted before they were read. Default: stop.
	SkipLost bool

	// Early gives panes of open windows this often. Default: never.
	Early Duration
	// IdleAfter lets time move the watermark once there has been nothing to read for so long. Default: never.
	IdleAfter Duration
	// Horizon is how long ids and dead sessions are remembered. Default: 24 hours.
	Horizon Duration
	// ReplayEvery makes the job replay its late events this often, and when its input ends. Default: never.
	ReplayEvery Duration
	// DryRun only tells Changed what starting the job would change in its folder. It tries the logins, and the settings on a sample of the input.
	DryRun bool
	// Retain drops the state, late and rejected records that are this far behind the median time of the last thousand
	// events. Default: all is kept.
	Retain Duration
	// Settle is how long a Pub/Sub message may be overtaken by those published after it. Default: a minute at a
	// start and around a backlog, and 700 ms otherwise.
	Settle Duration
	// AckDeadline is the subscriptions' acknowledgement deadline. Default: Pub/Sub is asked.
	AckDeadline Duration
	// Memory is how many bytes this process may use. Near that, the job makes a checkpoint and fails. Default: the
	// limit of the container, or else of the machine.
	Memory int64
	// Shards is how many parts the state is in. It is fixed when the folder is made. Default: 16.
	Shards int

	// Runner's zero value runs the job in this process, and opens no port.
	Runner Runner
	// Status hears how the job stands, twice a second.
	Status func(LiveStatus)
	// Changed hears a sentence for each setting that is another than the folder's.
	Changed func(string)

	report
}

// IsLive reports whether an input names a stream.
func IsLive(input string) bool {
	return strings.Contains(input, "://") && stream.DriverOf(input).Source != nil
}

// drainTime is how long a job that is told to stop gets to commit what it has read. The rest waits in the journal.
const drainTime = 20 * time.Second

// Live runs the job until its input ends or ctx does, which is no error, and gives its last status.
// The open windows stay in the
// folder for the next run. A job on Dataflow holds those itself, so it is left running; if it ends first, the
// error says why. On a detached runner the status is nil.
func Live(ctx context.Context, job LiveJob) (*LiveStatus, error) {
	plan, err := job.plan()
	if err != nil {
		return nil, settings.Usage(err)
	}
	if job.Runner.Enabled("dry_run") {
		plan.Shards = cmp.Or(plan.Shards, live.DefaultShards)
		_, err := job.execute(ctx, plan)
		return nil, err
	}
	if job.DryRun {
		_, err := job.adopt(ctx, &plan)
		if err == nil && !job.untried {
			err = job.try(ctx, plan)
		}
		return nil, err
	}
	if _, err := folder.Survey(ctx, plan.Run.Dir); err != nil {
		return nil, err
	}
	if plan.Host == live.Journal {
		unlock, err := plan.Run.Lock(ctx)
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	if job.Metrics != "" {
		server, err := serveMetrics(job.Metrics)
		if err != nil {
			return nil, err
		}
		defer server.close()
		job.Status = server.watching(job.Status)
	}
	adoption, err := job.adopt(ctx, &plan)
	if err == nil {
		err = plan.Prepare(ctx, adoption.Earlier != nil)
	}
	if err == nil && adoption.Changes != nil {
		err = job.change(ctx, &plan, *adoption.Earlier)
	}
	if err != nil {
		return nil, err
	}
	if plan.Host == live.RunnerState {
		return job.submit(ctx, plan)
	}
	run := func(ctx context.Context) error {
		if job.together != nil {
			return job.together.run(ctx, plan)
		}
		_, err := job.execute(ctx, plan)
		return err
	}
	if job.Runner.Detached() {
		return nil, run(ctx)
	}
	return job.follow(ctx, plan, run)
}

// adopt fits the plan to the folder, and writes nothing.
func (job LiveJob) adopt(ctx context.Context, plan *live.Job) (live.Adoption, error) {
	if job.Overwrite && !job.DiscardHistory && !job.Runner.Enabled("update") {
		if err := checkHistory(ctx, plan.Run, "--overwrite", nil); err != nil {
			return live.Adoption{}, err
		}
	}
	adoption, err := plan.Adopt(ctx, job.Overwrite, job.Runner.Enabled("update"))
	plan.Shards = cmp.Or(plan.Shards, live.DefaultShards)
	if isPreviewed := job.shared.ID != ""; err == nil && !isPreviewed {
		err = plan.CheckOthers(ctx)
	}
	sentences := adoption.Changes
	if err == nil && job.DryRun && adoption.Earlier == nil {
		sentences = []string{"It starts a new output."}
	}
	for i := 0; i < len(sentences) && job.Changed != nil; i++ {
		job.Changed(sentences[i])
	}
	return adoption, err
}

// trialTime bounds how long a service that doesn't answer holds up a dry run.
const trialTime = 15 * time.Second

// try takes a service that is away for no fault, since the job would wait for it.
func (job LiveJob) try(ctx context.Context, plan live.Job) error {
	brief, cancel := context.WithTimeout(outage.WithPatience(ctx, 0), trialTime)
	defer cancel()
	findings, err := plan.Try(brief)
	if ctx.Err() == nil && err != nil && (outage.Is(err) || brief.Err() != nil) {
		findings, err = []string{fmt.Sprintf("The input can't be reached, so neither its login nor its records have been tried: %v", err)}, nil
	}
	for i := 0; i < len(findings) && job.Changed != nil; i++ {
		job.Changed(findings[i])
	}
	return err
}

// change moves the folder to the plan's settings. After a crash, the earlier job must first finish its journal.
func (job LiveJob) change(ctx context.Context, plan *live.Job, earlier live.Job) error {
	unsettled, err := earlier.Unsettled(ctx)
	if err != nil {
		return err
	}
	if unsettled && job.Runner.Detached() {
		return settings.Usage(errors.New("the job didn't stop cleanly, so it must run once without --async to change its settings"))
	}
	if unsettled {
		settling, _ := folder.NewRun(earlier.Run.Dir, folder.RoleLive) // The path is absolute.
		earlier.Run.ID, earlier.Settles = settling.ID, true
		job.Status, job.ReplayEvery, job.report = nil, 0, report{}
		_, err := job.follow(ctx, earlier, func(ctx context.Context) error {
			_, err := job.execute(ctx, earlier)
			return err
		})
		if err != nil {
			return err
		}
	}
	return plan.TakeOver(ctx, earlier)
}

// submit gives the job to Dataflow, and follows it unless the runner is detached.
func (job LiveJob) submit(ctx context.Context, plan live.Job) (*LiveStatus, error) {
	submitted, err := job.execute(ctx, plan)
	if err != nil {
		return nil, err
	}
	if err := plan.MarkSubmitted(context.WithoutCancel(ctx)); err != nil {
		return nil, fmt.Errorf("the job %s is submitted, but its folder can't be written: %w", submitted.JobID(), err)
	}
	if job.Runner.Detached() {
		return nil, nil
	}
	return job.follow(ctx, plan, func(ctx context.Context) error { return runner.Follow(ctx, job.Runner, submitted.JobID()) })
}

func (job LiveJob) execute(ctx context.Context, plans ...live.Job) (beam.PipelineResult, error) {
	p, root := beam.NewPipelineWithRoot()
	for _, plan := range plans {
		s := root
		if len(plans) > 1 {
			s = root.Scope(path.Base(plan.Run.Dir))
		}
		if err := plan.Build(s); err != nil {
			return nil, err
		}
	}
	options := job.Runner
	switch options.Name {
	case runner.Flink: // Without streaming, Flink ends no bundle. Each stage waits for one to end.
		options.FlinkOptions = map[string]string{"streaming": "true", "max_bundle_time_mills": "100"}
		// A cluster may have no restart strategy. A fault that a restart can't mend ends the job through its folder.
		options.FlinkOptions["number_of_execution_retries"], options.FlinkOptions["execution_retry_delay"] = "1000000", "2000"
		maps.Copy(options.FlinkOptions, job.Runner.FlinkOptions)
	case runner.Dataflow:
		options.Beam = maps.Clone(options.Beam)
		options.Beam["async"] = "true"
	}
	return options.Run(ctx, p)
}

// follow reports on the job until ctx ends, or run does, which lasts as long as the job.
func (job LiveJob) follow(ctx context.Context, plan live.Job, run func(context.Context) error) (*LiveStatus, error) {
	ctx, release := job.withinMemory(ctx)
	defer release()
	ctx, endReplays := job.replaying(ctx)
	lasting := context.WithoutCancel(ctx)
	running, cancel := context.WithCancel(lasting)
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- run(running) }()

	watch := watcher{dir: plan.Run.Dir}
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	var err error
	for stopped := false; !stopped; {
		select {
		case <-ticker.C:
			if status, err := watch.current(lasting); err == nil && job.Status != nil && (plan.Replaces == "" || status.Summary.Lineage != plan.Replaces) { // The job itself reports a lost folder.
				job.Status(status)
			}
			if job.together != nil && plan.Failure(lasting) != nil { // The pipeline goes on while any report does.
				job.together.stop()
			}
		case err = <-ended:
			stopped = true
		case <-ctx.Done():
			patience := time.Duration(0)
			stopped = true
			if plan.Host == live.Journal {
				patience, err = drainTime, plan.Stop(lasting)
			}
			defer time.AfterFunc(patience, cancel).Stop()
			if ending := <-ended; ending != context.Canceled { //nolint:errorlint // One that wraps it tells of more.
				err = errors.Join(err, ending)
			}
		}
	}
	if outage.Is(err) { // The folder has been out of reach since the job was told to stop.
		lasting = outage.WithPatience(lasting, 0)
	}
	if plan.Host == live.Journal && (job.Runner.InProcess() || err == nil) {
		err = cmp.Or(err, plan.Failure(lasting))
		err = cmp.Or(err, plan.Finish(lasting, err == nil))
	}
	err = cmp.Or(err, endReplays(err == nil))
	status, statusErr := watch.status(lasting)
	if err = cmp.Or(err, statusErr); err != nil {
		return nil, err
	}
	if full, stopped := errors.AsType[fullError](context.Cause(ctx)); stopped && !status.Finished {
		return nil, full.explain(status)
	}
	if status.Finished {
		return &status, status.notes.Check(status.Summary)
	}
	return &status, nil
}
