package runner

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/base/fault"
)

// The runners' names.
const (
	Direct   = "direct"
	Prism    = "prism"
	Flink    = "flink"
	Dataflow = "dataflow"
)

// Options say where and how a pipeline runs. The zero value is the direct runner.
type Options struct {
	// Name is one of the runners' names.
	Name string
	// Verbose shows Beam's log on standard error.
	Verbose bool
	// Endpoint is the job server's HOST:PORT. Flink needs one; without one, Prism runs in this process.
	Endpoint string
	// ArtifactEndpoint is the HOST:PORT at which the job server takes the workers' program, where that is not the one that
	// it advertises, as in Kubernetes.
	ArtifactEndpoint string
	// Parallelism is the number of Flink slots to use; 0 leaves it to the cluster.
	Parallelism int
	// Beam holds Beam's other flags by their own names, such as job_name. A flag that repeats has a value on each line.
	Beam map[string]string
	// FlinkOptions holds pipeline options of Beam's Flink runner, such as checkpointing_interval.
	FlinkOptions map[string]string
	// Stdout takes the job that a dry run prints. The default is os.Stdout.
	Stdout io.Writer

	// RunPipeline sets these for a stream.
	stopsInOrder bool
	// stateDir is that of a user's stream, or empty.
	stateDir string
	flinkJob *flinkJob
}

func (o Options) name() string { return cmp.Or(o.Name, Direct) }

// Enabled reports whether one of Beam's boolean flags is on.
func (o Options) Enabled(flag string) bool {
	on, err := strconv.ParseBool(o.Beam[flag])
	return on && err == nil
}

// InProcess reports whether the workers share the launcher's process, and so its memory and files.
func (o Options) InProcess() bool {
	return o.name() == Direct || o.name() == Prism && o.environmentType() == loopbackEnvironment
}

// Detached reports whether Run returns before the job is done: after a dry run, a template or an async submission.
func (o Options) Detached() bool {
	return o.Enabled("dry_run") || o.Enabled("async") || o.Beam["template_location"] != ""
}

// Check reports every fault in the options, and every one of the job's paths that its workers couldn't see.
// It contacts nothing.
func (o Options) Check(paths ...string) error {
	var faults []error
	switch o.name() {
	case Direct:
	case Prism, Flink:
		faults = o.jobServerFaults()
	case Dataflow:
		faults = o.dataflowFaults(paths)
	default:
		return fault.Errorf("runner", "unknown runner %q; --runner takes direct, prism, flink or dataflow", o.Name)
	}
	return errors.Join(append(faults, o.strayFlags()...)...)
}

// strayFlags refuses the flags that the chosen runner would ignore, to the user's surprise.
func (o Options) strayFlags() (faults []error) {
	stray := func(flag, runners string) {
		faults = append(faults, fault.Errorf(dashed(flag), "--%s is for --runner %s, and the runner is %s", dashed(flag), runners, o.name()))
	}
	if o.Endpoint != "" && o.name() != Flink && o.name() != Prism {
		stray("endpoint", "flink or prism")
	}
	if o.ArtifactEndpoint != "" && o.Endpoint == "" {
		stray("artifact_endpoint", "flink")
	}
	if len(o.FlinkOptions) > 0 && o.name() != Flink {
		stray("flink_option", Flink)
	}
	if o.Enabled("async") && o.InProcess() {
		stray("async", "flink or dataflow")
	}
	for _, flag := range slices.Sorted(maps.Keys(o.Beam)) {
		switch {
		case o.name() == Dataflow || slices.Contains(portableFlags, flag):
		case flag == "zone":
			faults = append(faults, fault.Errorf("zone", "--zone is Dataflow's compute zone; for times written without a zone, use --time-zone"))
		default:
			stray(flag, Dataflow)
		}
	}
	return faults
}

func (o Options) jobServerFaults() (faults []error) {
	if o.Endpoint == "" && o.name() == Flink {
		faults = append(faults, fault.Errorf("runner", "--runner flink needs --endpoint HOST:PORT, the address of Beam's Flink job server; run/flink/start starts one"))
	}
	if _, _, err := net.SplitHostPort(o.Endpoint); o.Endpoint != "" && err != nil {
		faults = append(faults, fault.Errorf("endpoint", "--endpoint %q is not HOST:PORT, such as localhost:8099", o.Endpoint))
	}
	if _, _, err := net.SplitHostPort(o.ArtifactEndpoint); o.ArtifactEndpoint != "" && err != nil {
		faults = append(faults, fault.Errorf("artifact-endpoint", "--artifact-endpoint %q is not HOST:PORT, such as localhost:8098", o.ArtifactEndpoint))
	}
	if o.Parallelism < 0 {
		faults = append(faults, fault.Errorf("parallelism", "--parallelism is %d; give 1 or more", o.Parallelism))
	}
	return append(faults, o.environmentFaults()...)
}

func dashed(flag string) string { return strings.ReplaceAll(flag, "_", "-") }
