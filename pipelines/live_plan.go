package pipelines

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/job/live"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/follow" // Each source and sink registers itself.
	"github.com/tidemark-stream/tidemark/internal/stream/kafka"
	"github.com/tidemark-stream/tidemark/internal/stream/pubsub"
	"github.com/tidemark-stream/tidemark/internal/stream/stdout"
)

func (job LiveJob) plan() (planned live.Job, err error) {
	planned = live.Job{
		Inputs: job.inputs(), Settings: job.Settings, Shards: job.Shards, Forgotten: job.forgotten,
		Host: job.host(), Local: cmp.Or(job.Runner.Name, runner.Direct) == runner.Direct,
		Retain: time.Duration(job.Retain),
		Early:  time.Duration(job.Early), Horizon: cmp.Or(time.Duration(job.Horizon), eventtime.DefaultHorizon),
		Options: stream.Options{
			IdleAfter: time.Duration(job.IdleAfter), Settle: time.Duration(job.Settle), AckDeadline: time.Duration(job.AckDeadline),
			Start: job.Start, Until: job.Until, Group: job.Group, SchemaRegistry: job.SchemaRegistry, SkipLost: job.SkipLost,
			Shared: job.shared, BatchMemory: job.batchMemory(),
		},
	}
	planned.Settings.Reading = job.Settings.WithDefaults(time.Time{})
	planned.Settings.Now = settings.Instant{}
	planned.JoinsOthers = job.joinsOthers && job.mode(planned.Inputs).Source == plan.Subscriptions
	if job.Print {
		planned.Watchers = []string{stdout.Address}
	}
	compiled, err := plan.Compile(job.Settings, job.mode(planned.Inputs))
	faults := fault.List{err, job.checkOptions(planned.Inputs), job.setPaths(&planned)}
	if err == nil {
		faults.Add(job.setSides(&planned, compiled))
	}
	if planned.Inputs != nil {
		faults.Add(job.setTopics(&planned))
	}
	return planned, faults.Err()
}

func (job LiveJob) mode(inputs []string) plan.Mode {
	mode := plan.Mode{Kind: plan.Live, Source: plan.Subscriptions, Endless: job.Until == "", Detached: job.Runner.Detached(), Given: map[string]bool{
		"idle-after": job.IdleAfter != 0, "settle": job.Settle != 0, "memory": job.Memory != 0, "follow": job.Follow && !slices.ContainsFunc(job.Inputs, IsLive), "print": job.Print,
		"replay-every": job.ReplayEvery > 0, "metrics": job.Metrics != "",
	}}
	if len(inputs) > 0 && strings.HasPrefix(inputs[0], kafka.Scheme) {
		mode.Source = plan.Topics
	} else if job.Follow && (len(inputs) == 0 || strings.HasPrefix(inputs[0], follow.Scheme)) {
		mode.Source = plan.FollowedFiles
	}
	if !job.Runner.InProcess() {
		mode.Cluster = job.Runner.Name
	}
	return mode
}

// setPaths makes the job's paths absolute, and reports those that it or its workers can't use.
func (job LiveJob) setPaths(planned *live.Job) (err error) {
	planned.Run, err = folder.NewRun(job.Out, folder.RoleLive)
	planned.Folder = planned.Run.ID
	faults, paths := fault.List{fault.Of("out", err)}, []string{job.Out}
	if job.KafkaConfig != "" {
		planned.Options.KafkaConfig, err = storage.Absolute(job.KafkaConfig)
		faults.Add(fault.Of("kafka-config", err))
		paths = append(paths, job.KafkaConfig)
	}
	planned.Options.Skip = job.skip
	if job.Follow && !slices.ContainsFunc(job.Inputs, IsLive) {
		planned.Options.WorkDir, err = os.Getwd()
		faults.Add(err)
		for _, name := range job.Inputs {
			path, _ := storage.Absolute(name) // The source reports a fault in it.
			faults.AddIf(planned.Run.Manages(path), "input", inputInOutput, name)
		}
	}
	faults.Add(job.Runner.Check(paths...))
	return faults.Err()
}

// setSides chooses how each join's other input is read.
func (job LiveJob) setSides(planned *live.Job, compiled *plan.Plan) (err error) {
	planned.Replaced = job.replaced
	planned.Sides, err = planned.Others(compiled).Choose(job.Follow)
	faults := fault.List{err}
	for i, join := range compiled.Joins {
		path, _ := storage.Absolute(join.Input) // Reading it reports a fault.
		switch {
		case !join.IsFiles():
		case planned.Run.Manages(path):
			faults.Add(fault.OfItem("join", i, fmt.Errorf(inputInOutput, join.Input)))
		case planned.Sides[i].Kind == folder.OtherStream && !job.Runner.InProcess():
			faults.Add(fault.OfItem("join", i, fmt.Errorf("the join %s follows a file of this machine, so it takes no --runner %s", join.Name, job.Runner.Name)))
		}
	}
	return faults.Err()
}

// setTopics checks the source, and gives each topic its full address.
func (job LiveJob) setTopics(planned *live.Job) error {
	source, err := planned.Source()
	if err != nil {
		return fault.Of("input", err)
	}
	var faults fault.List
	topic := func(setting, address string) string {
		if address == "" {
			return ""
		}
		address = strings.TrimPrefix(address, pubsub.Scheme)
		if !strings.Contains(address, "/") {
			address = source.Beside(address)
		}
		_, err := stream.NewSink(address, planned.Options)
		if !strings.Contains(address, "/") {
			err = fmt.Errorf("write the topic %q in full, as kafka://HOST:PORT/TOPIC or projects/PROJECT/topics/NAME", address)
		} else if slices.Contains(planned.Inputs, address) {
			err = fmt.Errorf("%s is an input, so the job would read what it writes; name another topic", address)
		}
		faults.Add(fault.Of(setting, err))
		return address
	}
	planned.Topics = folder.Topics{
		Results: topic("results-topic", job.ResultsTopic), Late: topic("late-topic", job.LateTopic), Rejected: topic("rejected-topic", job.RejectedTopic),
	}
	return faults.Err()
}

func (job LiveJob) host() live.Host {
	if job.Runner.Name == runner.Dataflow {
		return live.RunnerState
	}
	return live.Journal
}

// inputs gives each input once, with its scheme.
func (job LiveJob) inputs() (inputs []string) {
	for _, input := range job.Inputs {
		if !IsLive(input) && job.Follow {
			input = follow.Scheme + input
		} else if !IsLive(input) {
			input = pubsub.Scheme + input
		}
		if !slices.Contains(inputs, input) {
			inputs = append(inputs, input)
		}
	}
	return inputs
}

// mostShards bounds the parts that each batch makes, which are its square.
const mostShards = 256

// checkOptions reports the faults of the flags that decide no result.
func (job LiveJob) checkOptions(inputs []string) error {
	var faults fault.List
	if job.DiscardHistory && !job.Overwrite {
		faults.Add(errDiscardAlone)
	}
	if job.Out == "" {
		faults.Add(errNoOut)
	}
	faults.AddIf(len(inputs) == 0, "input", "name an input: kafka://HOST:PORT/TOPIC, pubsub://projects/PROJECT/subscriptions/NAME, or a file with --follow")
	mixed := slices.ContainsFunc(inputs, func(input string) bool { return stream.SchemeOf(input) != stream.SchemeOf(inputs[0]) })
	faults.AddIf(mixed, "input", "the inputs are of more than one kind; a run reads topics, subscriptions or files")
	faults.AddIf(job.Retain < 0, "retain", "--retain can't be negative")
	faults.AddIf(job.ReplayEvery < 0, "replay-every", "--replay-every can't be negative")
	limited := func(setting string, d Duration) {
		faults.AddIf(d < 0 || d == Duration(eventtime.Unlimited), setting, "--%s can't be negative or unlimited", setting)
	}
	limited("early", job.Early)
	limited("idle-after", job.IdleAfter)
	limited("horizon", job.Horizon)
	limited("settle", job.Settle)
	limited("ack-deadline", job.AckDeadline)
	faults.AddIf(job.Settle > 0 && job.Settle < Duration(live.LeastSettle), "settle",
		"--settle is %v, which would make timely events late; give at least %v", job.Settle, live.LeastSettle)
	faults.AddIf(job.Memory != 0 && job.Memory < leastMemory, "memory", "--memory must be at least 200MB")
	faults.AddIf(job.Shards < 0 || job.Shards > mostShards, "shards", "--shards is %d; give 1 to %d", job.Shards, mostShards)
	return faults.Err()
}
