package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/graphx"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/metricsx"
	jobpb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/jobmanagement_v1"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/prism"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/universal/extworker"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/universal/runnerlib"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"
)

// This file speaks Beam's job API itself. Beam's own client reads global flags, compiles the worker from source,
// can't cancel a job, and takes a cancelled one for a success.

// answerTime is how long a service gets to answer a small request.
const answerTime = 10 * time.Second

// localPrism is shared by the process's runs, because Prism offers no way to stop a server.
var localPrism = sync.OnceValues(func() (jobpb.JobServiceClient, error) {
	return prism.CreateJobServer(context.Background(), prism.Options{})
})

func (o Options) runOnPrism(ctx context.Context, p *beam.Pipeline) (beam.PipelineResult, error) {
	if o.Endpoint != "" {
		return o.runOnJobServer(ctx, p)
	}
	server, err := localPrism()
	if err != nil {
		return nil, fmt.Errorf("starting Prism: %w", err)
	}
	return o.runJob(ctx, server, p)
}

func (o Options) runOnJobServer(ctx context.Context, p *beam.Pipeline) (beam.PipelineResult, error) {
	conn, err := dial(o.Endpoint)
	if err != nil {
		return nil, fmt.Errorf("--endpoint %s: %w", o.Endpoint, err)
	}
	defer func() { _ = conn.Close() }()
	server := jobpb.NewJobServiceClient(conn)

	probe, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	if _, err := server.GetJobs(probe, &jobpb.GetJobsRequest{}); err != nil {
		jobLog.Error("probing the job server", "error", err)
		return nil, fmt.Errorf("no Beam job server answers at %s; start one (run/flink/start does), "+
			"and give --endpoint its port, not that of Flink's web page", o.Endpoint)
	}
	return o.runJob(ctx, server, p)
}

func (o Options) runJob(ctx context.Context, server jobpb.JobServiceClient, p *beam.Pipeline) (beam.PipelineResult, error) {
	config, err := o.environmentConfig()
	if err != nil {
		return nil, err
	}
	job := serverJob{server: server}
	if o.environmentType() == loopbackEnvironment {
		beam.PipelineOptions.Set(runnerOption, o.name())
		// The workers outlive ctx until the job is cancelled, or the runner would take their end for a failure.
		working := context.WithoutCancel(ctx)
		if o.name() == Prism {
			job.bundles = newLocalBundles()
			working = context.WithValue(working, bundlesKey{}, job.bundles)
		}
		workers, err := extworker.StartLoopback(working, 0)
		if err != nil {
			return nil, fmt.Errorf("starting workers: %w", err)
		}
		defer workers.Stop(ctx) //nolint:errcheck // It always returns nil.
		config = workers.EnvironmentConfig(ctx)
	}
	model, err := o.model(ctx, p, config)
	if err != nil {
		return nil, err
	}
	if job.id, err = o.submit(ctx, server, model); err != nil {
		return nil, fmt.Errorf("%s refused the job: %w", o.name(), explain(status.Convert(err).Message()))
	}
	if o.Detached() {
		return jobResult{id: job.id}, nil
	}
	if err := o.await(ctx, job); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTime)
	defer cancel()
	return job.result(ctx, model), nil
}

func (o Options) await(ctx context.Context, job serverJob) error {
	if o.flinkJob != nil {
		return o.flinkJob.follow(ctx, job.wait)
	}
	waitErr := job.wait(ctx)
	if waitErr == nil {
		return nil
	}
	stopped := o.stopsInOrder && ctx.Err() != nil
	if stopped && job.bundles != nil {
		job.bundles.finish()
	}
	err := cancelIfEnded(ctx, job.id, job.cancel, waitErr)
	if stopped && errors.Is(err, waitErr) {
		return nil
	}
	return err
}

func (o Options) submit(ctx context.Context, server jobpb.JobServiceClient, model *pipepb.Pipeline) (id string, err error) {
	name := o.jobName()
	options, err := o.pipelineOptions(name, slices.Contains(model.GetRequirements(), graphx.URNRequiresStatefulProcessing))
	if err != nil {
		return "", err
	}
	prepared, err := server.Prepare(ctx, &jobpb.PrepareJobRequest{Pipeline: model, PipelineOptions: options, JobName: name})
	if err != nil {
		return "", err
	}
	token, err := o.stage(ctx, prepared)
	if err != nil {
		return "", err
	}
	// Once the request is sent, only its answer tells which job to cancel.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	started, err := server.Run(ctx, &jobpb.RunJobRequest{PreparationId: prepared.GetPreparationId(), RetrievalToken: token})
	return started.GetJobId(), err
}

// stage hands the job server the workers' program. It must be called even if there is none to hand over.
func (o Options) stage(ctx context.Context, prepared *jobpb.PrepareJobResponse) (token string, err error) {
	address := cmp.Or(o.ArtifactEndpoint, prepared.GetArtifactStagingEndpoint().GetUrl())
	probe, err := (&net.Dialer{Timeout: answerTime}).DialContext(ctx, "tcp", address) // Beam would wait for two minutes.
	if err == nil {
		_ = probe.Close() // Nothing was sent.
		token, err = runnerlib.Stage(ctx, prepared.GetPreparationId(), address, "", prepared.GetStagingSessionToken())
	}
	if err != nil && ctx.Err() == nil {
		jobLog.Error("staging", "error", err)
		return "", fmt.Errorf("no artifact service answers at %s; name the job server's artifact port with --artifact-endpoint HOST:PORT", address)
	}
	return token, err
}

func (o Options) jobName() string {
	return cmp.Or(o.Beam["job_name"], fmt.Sprintf("tidemark-%d", time.Now().UnixMicro()))
}

// wholeBundles is the experiment that keeps Prism from splitting a slow bundle. Prism would run the two halves of one
// key at once, on the same state, so that an update is lost or made twice.
const wholeBundles = "prism_disable_sdf_split"

func (o Options) pipelineOptions(jobName string, stateful bool) (*structpb.Struct, error) {
	forWorkers := map[string]any{}
	for name, value := range beam.PipelineOptions.Export().Options {
		forWorkers[name] = value
	}
	forWorkers[runnerOption] = o.name()
	if timeout := o.Beam["element_processing_timeout"]; timeout != "" {
		forWorkers["element_processing_timeout"] = timeout
	}
	experiments := []any{"beam_fn_api"}
	if o.name() == Prism && stateful {
		experiments = append(experiments, wholeBundles)
	}
	for experiment := range strings.FieldsFuncSeq(o.Beam["experiments"], func(r rune) bool { return r == ',' }) {
		experiments = append(experiments, experiment)
	}
	options := map[string]any{}
	set := func(name string, value any) { options["beam:option:"+name+":v1"] = value }
	set("go_options", map[string]any{"options": forWorkers})
	set("app_name", jobName)
	set("job_name", jobName)
	set("experiments", experiments)
	set("retain_docker_containers", o.Enabled("retain_docker_containers"))
	set("parallelism", cmp.Or(o.Parallelism, -1))
	for name, value := range o.FlinkOptions {
		set(strings.ReplaceAll(name, "-", "_"), value)
	}
	return structpb.NewStruct(options)
}

// serverJob is a job that a job server has accepted.
type serverJob struct {
	server jobpb.JobServiceClient
	id     string
	// bundles is nil unless the job is on Prism, with its workers in this process.
	bundles *localBundles
}

// wait follows the job to its end, and returns nil only if it is done.
func (j serverJob) wait(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		state  jobpb.JobState_Enum
		report string
		update *jobpb.JobMessagesResponse
	)
	stream, err := j.server.GetMessageStream(ctx, &jobpb.JobMessagesRequest{JobId: j.id})
	for err == nil {
		update, err = stream.Recv()
		if message := update.GetMessageResponse(); message != nil {
			jobLog.Info(message.GetMessageText(), "job", j.id)
			if message.GetImportance() == jobpb.JobMessage_JOB_MESSAGE_ERROR {
				report = message.GetMessageText()
			}
		}
		if event := update.GetStateResponse(); event != nil {
			state = event.GetState()
			jobLog.Info("job state", "job", j.id, "state", state)
		}
		switch {
		case state == jobpb.JobState_DONE:
			return nil
		case state == jobpb.JobState_CANCELLED, state == jobpb.JobState_DRAINED:
			return ErrCancelled
		case state == jobpb.JobState_FAILED && (report != "" || err != nil): // The report may follow the state.
			return explain(report)
		}
	}
	if errors.Is(err, io.EOF) || status.Code(err) == codes.Unavailable {
		return fmt.Errorf("lost the job server while job %s was running; the job may still finish on the cluster", j.id)
	}
	return fmt.Errorf("following job %s: %w", j.id, err)
}

func (j serverJob) cancel(ctx context.Context) error {
	_, err := j.server.Cancel(ctx, &jobpb.CancelJobRequest{JobId: j.id})
	return err
}

// result fetches the metrics. A job that is done stays done if they can't be had.
func (j serverJob) result(ctx context.Context, model *pipepb.Pipeline) jobResult {
	response, err := j.server.GetJobMetrics(ctx, &jobpb.GetJobMetricsRequest{JobId: j.id})
	if err != nil {
		jobLog.Warn("fetching the job's metrics", "job", j.id, "error", err)
	}
	reported := response.GetMetrics()
	all := *metricsx.FromMonitoringInfos(model, reported.GetAttempted(), reported.GetCommitted())
	if j.bundles != nil {
		all = j.bundles.correct(all)
	}
	return jobResult{id: j.id, metrics: all}
}
