package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// Checkpoints is what a stream on Flink needs to survive a crash and a stop.
type Checkpoints struct {
	// Dir has a folder for each start of the job, with its checkpoints and its savepoint.
	Dir string
	// FlinkURL is that of Flink's REST API. Beam's job server can't stop a job.
	FlinkURL string
	Interval time.Duration
}

// DefaultCheckpointInterval is short because results wait for a checkpoint.
const DefaultCheckpointInterval = 3 * time.Second

func (c Checkpoints) check() error {
	var faults []error
	if c.Dir == "" {
		faults = append(faults, errors.New("a stream on Flink needs --state-dir (Options.StateDir), a folder for its checkpoints that this program and the cluster both see"))
	}
	if address, err := url.Parse(c.FlinkURL); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		faults = append(faults, errors.New("a stream on Flink needs --flink-url (Options.FlinkURL), the address of Flink's web page, such as http://127.0.0.1:8101"))
	}
	if c.Interval != 0 && c.Interval < 10*time.Millisecond {
		faults = append(faults, fmt.Errorf("the checkpoint interval is %v, and Flink takes none under 10ms", c.Interval))
	}
	return errors.Join(faults...)
}

// runStreamOnFlink goes on from where the last start with the same folder ended, whether it was stopped or failed.
func (o Options) runStreamOnFlink(ctx context.Context, p *beam.Pipeline, all steps, c Checkpoints) (beam.PipelineResult, error) {
	if err := errors.Join(o.Check(), c.check(), all.checkSideInputs(Flink)); err != nil {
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
	start, resumeFrom, err := job.dir.begin(ctx, all)
	if err != nil {
		return nil, err
	}
	job.start = start
	options := map[string]string{
		"streaming": "true", "max_bundle_time_mills": "50", "job_check_interval_in_secs": "1",
		"checkpointing_interval": strconv.FormatInt(job.checkpointEvery.Milliseconds(), 10),
		"state_backend":          "filesystem", "state_backend_storage_path": flinkPath(job.dir.start(start)),
		"externalized_checkpoints_enabled": "true", "retain_externalized_checkpoints_on_cancellation": "true",
		"number_of_execution_retries": "1000000", "execution_retry_delay": "1000",
		// Without this, what a bundle gives during a checkpoint comes out after later elements.
		"finish_bundle_before_checkpointing": "true",
		// Beam holds stable input in a ring with one more buffer than this. Each checkpoint under way takes one, and so does each
		// that a restore brings back. If the ring is full, a buffer is filled again before its release, and what is added to it
		// comes out early. A job that is catching up has dozens under way, and each buffer adds some kB to every checkpoint.
		"num_concurrent_checkpoints": "64", "min_pause_between_checkpoints": "10",
	}
	if resumeFrom != "" {
		options["savepoint_path"] = flinkPath(resumeFrom)
	} else if err := all.pinSources(ctx, dir); err != nil {
		return nil, err
	}
	maps.Copy(options, o.FlinkOptions)
	o.Beam = maps.Collect(maps.All(o.Beam))
	o.FlinkOptions, o.Beam["job_name"], o.flinkJob = options, name, job
	return o.Run(ctx, p)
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

const stableInputRequirement = "beam:requirement:pardo:stable_input:v1"

// requireStableInput sets a field of the model that Flink honours and Beam Go has no way to set.
func requireStableInput(all steps, model *pipepb.Pipeline) error {
	for _, step := range all {
		if _, requires := doFnAs[adapt.StableInput](step); !requires {
			continue
		}
		spec, payload := model.GetComponents().GetTransforms()[fmt.Sprint("e", step.ID())].GetSpec(), new(pipepb.ParDoPayload)
		if spec == nil {
			return errors.New("this version of Beam names its transforms in an unknown way; use the version in Tidemark's go.mod")
		}
		err := proto.Unmarshal(spec.GetPayload(), payload)
		if err != nil {
			return err
		}
		payload.RequiresStableInput = true
		if !slices.Contains(model.Requirements, stableInputRequirement) {
			model.Requirements = append(model.Requirements, stableInputRequirement)
		}
		if spec.Payload, err = proto.Marshal(payload); err != nil {
			return err
		}
	}
	return nil
}
