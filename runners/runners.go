// Package runners runs your own pipeline with one call, on a laptop or on a cluster.
//
//	func main() {
//		runners.Init()
//		var options runners.Options
//		options.AddFlags(flag.CommandLine)
//		flag.Parse()
//		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
//		defer stop()
//		_, err := runners.Run(ctx, buildPipeline(), options)
//		…
//	}
package runners

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	beamrunners "github.com/apache/beam/sdks/v2/go/pkg/beam/runners"

	"github.com/tidemark-stream/tidemark/internal/runner"
)

// Options say where a pipeline runs. The zero value runs it in this process.
type Options struct {
	// Runner is "direct", "prism", "flink" or "dataflow". Default: that of Beam's --runner flag, or else the direct runner,
	// which opens no port. Only a pipeline that depends on Beam's own triggers or sessions gets Prism unasked.
	Runner string
	// Endpoint is the HOST:PORT of Beam's job server, which Flink needs. Default: that of Beam's --endpoint flag.
	Endpoint string
	// ArtifactEndpoint is the HOST:PORT of the job server's artifact service. Default: the one that it advertises.
	ArtifactEndpoint string
	// Parallelism is how many of Flink's slots to use. Default: that of Beam's --parallelism flag, or else the cluster's.
	Parallelism int

	// FlinkURL is the address of Flink's web page, through which a stream is stopped. A stream on Flink needs it.
	FlinkURL string
	// StateDir is where a stream on Flink keeps its checkpoints and savepoints: a folder or a bucket that this program and
	// the cluster both see. A run with the same folder goes on from where the last one ended. A stream on Flink needs it.
	StateDir string
	// CheckpointInterval is how often Flink takes a checkpoint. Results wait for the next one. Default: 3 seconds.
	CheckpointInterval time.Duration
	// FlinkOptions holds further pipeline options of Beam's Flink runner, such as "state_backend".
	FlinkOptions map[string]string

	// Status hears how the pipeline stands, once a second and as it ends. It is called from one goroutine at a time.
	// On a cluster it needs StateDir, through which the workers report, and so does Metrics.
	Status func(Status)
	// Metrics is the address at which this program serves the status to Prometheus, at /metrics, and answers /healthz.
	// It is HOST:PORT, or :PORT for loopback. There is no login. Default: no server.
	Metrics string
	// Warn hears of elements that go to an output which nothing reads, of a partition that keeps windows from closing, and of
	// a source that can't be reached. Each warning comes at once, and again after pauses that grow from a minute to an hour.
	// It is called like Status. Default: a line on standard error.
	Warn func(string)

	// Beam holds Beam's other options by the names of its flags, such as "job_name", "environment_type" or "project".
	// Default: those flags, where the command line has set them.
	Beam map[string]string
	// Verbose shows Beam's log on standard error.
	Verbose bool
}

// Init must be the first call in main. On a cluster the workers run your own program, and in a worker Init never returns.
// Nor does it with the one argument --worker-pool=PORT, with which the program starts workers for a task manager beside it.
func Init() { runner.Init() }

// AddFlags adds --flink-url, --state-dir, --checkpoint-interval, --artifact-endpoint, --flink-option, --metrics and
// --verbose. Beam itself has put --runner, --endpoint, --parallelism and its other flags into flag.CommandLine.
func (o *Options) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.FlinkURL, "flink-url", o.FlinkURL, "the `URL` of Flink's web page")
	flags.StringVar(&o.StateDir, "state-dir", o.StateDir, "the `FOLDER` of a stream's checkpoints on Flink")
	flags.DurationVar(&o.CheckpointInterval, "checkpoint-interval", cmp.Or(o.CheckpointInterval, runner.DefaultCheckpointInterval), "how often Flink takes a checkpoint")
	flags.StringVar(&o.ArtifactEndpoint, "artifact-endpoint", o.ArtifactEndpoint, "the `HOST:PORT` of the job server's artifact service")
	if flags.Lookup("metrics") == nil { // The program may have a flag of that name already.
		flags.StringVar(&o.Metrics, "metrics", o.Metrics, "serve Prometheus metrics at this `ADDRESS`, such as :9464 for loopback")
	}
	flags.BoolVar(&o.Verbose, "verbose", o.Verbose, "show Beam's log")
	flags.Func("flink-option", "a pipeline option of Beam's Flink runner, as `NAME=VALUE`; repeats", func(text string) error {
		name, value, found := strings.Cut(text, "=")
		if !found {
			return errors.New("write NAME=VALUE")
		}
		if o.FlinkOptions == nil {
			o.FlinkOptions = map[string]string{}
		}
		o.FlinkOptions[name] = value
		return nil
	})
}

// Run runs a pipeline, and waits until it is done. A failure is reported as its cause alone. It warns of late, rejected
// and unwindowed elements that go to an output which nothing reads.
//
// A stream runs until ctx ends. It is then stopped in order, and Run returns no error. Windows that are still open give
// no pane. On Dataflow the job goes on, and the result has its id and no metrics. A bounded pipeline that is
// interrupted gives the context's error.
//
// On Flink, a stream gets streaming mode, checkpoints and restarts, and stops at a savepoint. Tidemark's transforms let
// nothing out until a checkpoint holds it, so a crash changes nothing that was written. Three failures of the pipeline's own
// in a row, within ten minutes, end the job. So do ten of any kind with no checkpoint between them. A side input is refused,
// since Beam's runner can't checkpoint one.
func Run(ctx context.Context, p *beam.Pipeline, options Options) (beam.PipelineResult, error) {
	internal := runner.Options{
		Name:     strings.TrimSuffix(strings.ToLower(cmp.Or(options.Runner, *beamrunners.Runner)), "runner"),
		Endpoint: options.Endpoint, ArtifactEndpoint: options.ArtifactEndpoint, Parallelism: options.Parallelism,
		Beam: options.Beam, FlinkOptions: options.FlinkOptions, Verbose: options.Verbose,
	}
	checkpoints := runner.Checkpoints{Dir: options.StateDir, FlinkURL: options.FlinkURL, Interval: options.CheckpointInterval}
	return runner.RunWatched(ctx, p, runner.WithBeamFlags(internal), checkpoints, options.watching())
}
