package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/deploy"
)

// runStreamOnFlink goes on from where the last start with the same folder ended, whether it was stopped or failed.
func (o Options) runStreamOnFlink(ctx context.Context, p *beam.Pipeline, all steps, c Checkpoints) (beam.PipelineResult, error) {
	given := map[string]string{}
	for name, value := range o.FlinkOptions {
		given[strings.ReplaceAll(name, "-", "_")] = value
	}
	if err := errors.Join(o.Check(), c.check(), checkStreamOptions(given), all.checkSideInputs(Flink)); err != nil {
		return nil, err
	}
	dir, err := storage.Absolute(c.Dir)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(o.Beam["job_name"], fmt.Sprintf("tidemark-%.6x", sha256.Sum256([]byte(dir))))
	job := &flinkJob{url: c.FlinkURL, name: name, dir: stateDir(dir), checkpointEvery: cmp.Or(c.Interval, DefaultCheckpointInterval)}
	if err := job.checkNotRunning(ctx); err != nil {
		return nil, err
	}
	if job.start, err = job.dir.begin(ctx, all, o.deployedJob(given)); err != nil {
		return nil, err
	}
	options := map[string]string{
		"streaming": "true", "max_bundle_time_mills": "50", "job_check_interval_in_secs": "1",
		"state_backend": defaultStateBackend, "state_backend_storage_path": flinkPath(job.dir.start(job.start.number)),
		"externalized_checkpoints_enabled": "true", "retain_externalized_checkpoints_on_cancellation": "true",
		"number_of_execution_retries": "1000000", "execution_retry_delay": "1000",
		// Without this, what a bundle gives during a checkpoint comes out after later elements.
		"finish_bundle_before_checkpointing": "true",
	}
	maps.Copy(options, scheduleOptions(job.checkpointEvery, !o.Detached(), given))
	if job.start.snapshot != "" {
		options["savepoint_path"], options["allow_non_restored_state"] = flinkPath(job.start.snapshot), "true" // See deploy.Plan.Fit.
	} else if err := all.pinSources(ctx, dir); err != nil {
		return nil, err
	}
	maps.Copy(options, given)
	o.Beam = maps.Collect(maps.All(o.Beam))
	o.FlinkOptions, o.Beam["job_name"], o.flinkJob = options, name, job
	return o.Run(ctx, p)
}

const defaultStateBackend = "filesystem"

// reservedOptions are those that a stream's guarantees rest on, each with what to do instead.
var reservedOptions = map[string]string{
	"checkpointing_interval": "use --checkpoint-interval", "min_pause_between_checkpoints": "use --checkpoint-interval",
	"savepoint_path": "use --state-dir", "state_backend_storage_path": "use --state-dir",
	"allow_non_restored_state": "leave it out", "num_concurrent_checkpoints": "leave it out", "fail_on_checkpointing_errors": "leave it out",
	"finish_bundle_before_checkpointing": "leave it out", "unaligned_checkpoint_enabled": "leave it out",
}

func checkStreamOptions(given map[string]string) error {
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if instead, reserved := reservedOptions[name]; reserved {
			faults = append(faults, fmt.Errorf("the Flink option %s could make a stream lose or change results after a restart; %s", name, instead))
		}
	}
	return errors.Join(faults...)
}

// deployedJob gives the options that the job's state depends on. Beam's runner has the kind of environment in the name of every stage.
func (o Options) deployedJob(given map[string]string) deploy.Job {
	environment := o.environmentType()
	if environment == loopbackEnvironment { // They are the same to the runner.
		environment = externalEnvironment
	}
	keyGroups, _ := strconv.Atoi(given["max_parallelism"]) // The job server refuses what is no number.
	if keyGroups <= 0 {
		keyGroups = 1 << bits.Len(uint(max(128, o.Parallelism+o.Parallelism/2)-1)) // This is Flink's default.
	}
	return deploy.Job{Parallelism: o.Parallelism, KeyGroups: keyGroups, Settings: []adapt.Setting{
		{Name: "the environment type", Value: environment},
		{Name: "the option state_backend", Value: strings.ToLower(cmp.Or(given["state_backend"], defaultStateBackend))},
		{Name: "the option max_parallelism", Value: given["max_parallelism"]},
	}}
}

func (all steps) pinSources(ctx context.Context, dir string) error {
	for _, step := range all {
		if source, pins := doFnAs[adapt.Pinned](step); pins {
			if err := source.Pin(ctx, dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// tellOfFlink must come before the DoFns are encoded.
func (o Options) tellOfFlink(all steps) {
	var checkpointEvery time.Duration
	if o.flinkJob != nil {
		checkpointEvery = o.flinkJob.checkpointEvery
	}
	for _, step := range all {
		if fn, listens := doFnAs[adapt.Streaming](step); listens && o.name() == Flink && o.FlinkOptions["streaming"] == "true" {
			fn.OnFlink(checkpointEvery)
		}
	}
}
