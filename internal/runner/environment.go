package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/graphx"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/universal/runnerlib"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-stream/tidemark/internal/base/fault"
)

// Beam's ways to start a worker.
const (
	processEnvironment  = "PROCESS"
	dockerEnvironment   = "DOCKER"
	externalEnvironment = "EXTERNAL"
	loopbackEnvironment = "LOOPBACK"
)

var environmentURNs = map[string]string{
	processEnvironment:  graphx.URNEnvProcess,
	dockerEnvironment:   graphx.URNEnvDocker,
	externalEnvironment: graphx.URNEnvExternal,
	loopbackEnvironment: graphx.URNEnvExternal,
}

// emulatorVariables are handed on to workers, which must talk to the same services as the launcher.
var emulatorVariables = []string{"STORAGE_EMULATOR_HOST", "PUBSUB_EMULATOR_HOST"}

func (o Options) environmentType() string {
	chosen := strings.ToUpper(o.Beam["environment_type"])
	switch o.name() {
	case Flink:
		return cmp.Or(chosen, processEnvironment)
	case Dataflow:
		return cmp.Or(chosen, dockerEnvironment)
	default:
		return cmp.Or(chosen, loopbackEnvironment)
	}
}

// uploadsWorker reports whether workers start in Beam's boot loader, which fetches the program from the job server.
func (o Options) uploadsWorker() bool {
	kind := o.environmentType()
	return kind != loopbackEnvironment && (kind != processEnvironment || o.Beam["environment_config"] != "")
}

func (o Options) environmentFaults() (faults []error) {
	kind, config := o.environmentType(), o.Beam["environment_config"]
	switch {
	case environmentURNs[kind] == "":
		return []error{fault.Errorf("environment-type", "unknown --environment-type %q; it takes PROCESS, DOCKER, EXTERNAL or LOOPBACK", kind)}
	case kind == externalEnvironment && config == "":
		faults = append(faults, fault.Errorf("environment-type", "--environment-type EXTERNAL needs --environment-config HOST:PORT, the worker pool's address"))
	case kind == processEnvironment && config != "" && protojson.Unmarshal([]byte(config), new(pipepb.ProcessPayload)) != nil:
		faults = append(faults, fault.Errorf("environment-config", `--environment-config %q is not JSON such as {"command": "/opt/apache/beam/boot"}`, config))
	case kind == loopbackEnvironment && o.name() == Flink && o.Enabled("async"):
		faults = append(faults, fault.Errorf("async", "--async would stop the LOOPBACK workers, which live in the launcher; choose another --environment-type"))
	}
	if o.uploadsWorker() {
		_, err := o.workerBinary()
		faults = append(faults, err)
	}
	return faults
}

// environmentConfig returns the user's setting, or the default: workers are this very program, or Beam's image.
func (o Options) environmentConfig() (string, error) {
	given := o.Beam["environment_config"]
	if o.environmentType() != processEnvironment {
		return cmp.Or(given, core.DefaultDockerImage), nil
	}
	process, variables := new(pipepb.ProcessPayload), map[string]string{}
	var err error
	if given != "" {
		err = protojson.Unmarshal([]byte(given), process)
	} else {
		process.Command, variables[buildVariable], err = ownBuild()
	}
	if err != nil {
		return "", fmt.Errorf("finding the program that the workers run: %w", err)
	}
	for _, name := range emulatorVariables {
		if value := os.Getenv(name); value != "" {
			variables[name] = value
		}
	}
	maps.Copy(variables, process.GetEnv())
	process.Env = variables
	config, err := protojson.Marshal(process)
	return string(config), err
}

// poolPayload tells a pool which program the job needs. Beam's own pool ignores that, and fetches the program.
func (o Options) poolPayload(address string) ([]byte, error) {
	binary, err := o.workerBinary()
	if err != nil {
		return nil, err
	}
	sum, err := checksumOf(binary)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(&pipepb.ExternalPayload{Endpoint: &pipepb.ApiServiceDescriptor{Url: address}, Params: map[string]string{buildVariable: sum}})
}

// model returns the pipeline as a job server takes it.
func (o Options) model(ctx context.Context, p *beam.Pipeline, environmentConfig string) (*pipepb.Pipeline, error) {
	edges, err := stepsOf(p)
	if err != nil {
		return nil, err
	}
	o.tellOfFlink(edges)
	environment, err := graphx.CreateEnvironment(ctx, environmentURNs[o.environmentType()],
		func(context.Context) string { return environmentConfig })
	if err != nil {
		return nil, err
	}
	if !o.uploadsWorker() {
		environment.Dependencies = nil
	}
	if o.environmentType() == externalEnvironment {
		if environment.Payload, err = o.poolPayload(environmentConfig); err != nil {
			return nil, err
		}
	}
	model, err := graphx.Marshal(edges, &graphx.Options{Environment: environment})
	if err == nil && o.flinkJob != nil {
		err = o.flinkJob.start.plan.Fit(model)
	}
	if err != nil || !o.uploadsWorker() {
		return model, err
	}
	binary, err := o.workerBinary()
	if err != nil {
		return nil, err
	}
	return model, runnerlib.UpdateGoEnvironmentWorker(binary, model)
}
