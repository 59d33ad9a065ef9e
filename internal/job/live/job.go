// Package live is the window job on a [stream.Source].
//
// Messages are decoded into events, and pass through stages of shards. Each shard is a repeatable machine:
//
//	read     by partition, for a [stream.Log]: fetches and decodes a batch's ranges of offsets
//	ids      by id: drops redeliveries, chooses among versions, and counts duplicates, rejected and filtered messages
//	join     by a join's key, for each join with a stream: holds events until their matches are known
//	windows  by key, or by distinct value: judges events, and gives panes, late events and dead states
//	merge    by key: adds up a window's shards, if it was spread by distinct value
//	gather   one shard: joins the stages' reports, which are then committed to the folder
//
// A [Host] keeps the machines' state: on Dataflow the runner does (see package shard), and elsewhere a journal (see
// package journal).
package live

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/sides"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Job is what every worker needs to know.
type Job struct {
	Run      folder.Run
	Inputs   []string
	Settings settings.Job
	Topics   folder.Topics

	// Watchers holds sinks that get each commit's results. After a crash they get those of the last commit again.
	Watchers []string
	Options  stream.Options

	Early, Horizon time.Duration
	Shards         int
	Host           Host
	// Local is true on the direct runner.
	Local bool
	// Folder tells this output from others that have had its path.
	Folder string

	// Replaces is the lineage of the output that the job is to take the place of, once it has started.
	Replaces string `json:",omitempty"`
	// Before is what earlier settings have settled. See [windowing.Rules].
	Before windowing.Earlier `json:",omitzero"`
	// Sides has the kind of each join's other input, and Replaced is as in a [sides.Job].
	Sides    []folder.Side `json:",omitempty"`
	Replaced string        `json:",omitempty"`
	// JoinsOthers says that other reports have taken messages from its subscription before it was made.
	JoinsOthers bool `json:",omitempty"`
	// Settles makes the job only go through its journal, and stop with a checkpoint.
	Settles bool `json:",omitempty"`
	// Retain is 0 to keep everything. Forgotten is as in the summary when the job starts.
	Retain    time.Duration   `json:",omitempty"`
	Forgotten folder.Erasures `json:",omitempty"`
}

// A parsedJob is a job's settings, parsed. It is for one goroutine.
type parsedJob struct {
	Job
	*folder.Encoder
	compiled *plan.Plan
	// rules is the plan's, with what only a stream has.
	rules windowing.Rules
	// spread is used if spreads is set. A key's sessions must be in one place, so they are never spread.
	spread    aggregate.Spread
	spreads   bool
	estimable bool
	// log is the source, if that is one.
	log stream.Log
}

func (j Job) parse() (job parsedJob, err error) {
	job.Job = j
	if job.compiled, err = plan.Of(j.Settings); err != nil {
		return job, err
	}
	job.Encoder, job.rules = folder.NewEncoder(job.compiled), job.compiled.Rules
	job.rules.Before = j.Before
	job.rules.Horizon = cmp.Or(j.Horizon, eventtime.DefaultHorizon)
	job.spread, job.spreads = job.Set.Spread()
	job.spreads = job.spreads && !job.compiled.Sessions() && !job.compiled.Grouped()
	job.estimable = job.compiled.Estimable()
	source, err := j.Source()
	job.log, _ = source.(stream.Log)
	return job, err
}

// deduplicates reports whether the job has an ids stage. A log delivers nothing twice.
func (job parsedJob) deduplicates() bool { return job.log == nil || job.Settings.ID != "" }

// Others gives what the other inputs of its joins need to know of the job.
func (j Job) Others(compiled *plan.Plan) sides.Job {
	return sides.Job{
		Run: j.Run, Plan: compiled, Inputs: j.Inputs, Sides: j.Sides, Options: j.Options, Early: j.Early > 0, Replaced: j.Replaced, Forgotten: j.Forgotten,
	}
}

// windowShard gives the shard of the windows stage that an event belongs to.
func (job *parsedJob) windowShard(key, values []byte) int {
	if job.compiled.Grouped() {
		return shardOf(core.GroupOf(key, job.compiled.GroupKey()), job.Shards)
	}
	hash := wire.HashOf(key)
	if job.spreads {
		hash.Lo += job.spread.Value(values).Lo
	}
	return shardOf(hash, job.Shards)
}

// Source gives the job's source, and checks its inputs.
func (j Job) Source() (stream.Source, error) {
	j.Options.MessageHorizon, j.Options.Out = j.messageHorizon(), j.Run.Dir
	if projection, err := record.NewProjection(record.Spec{Reading: j.Settings.Reading}); err == nil { // The settings' own check reports it.
		j.Options.Wanted = projection.Wanted()
	}
	if stream.SchemeOf(j.Inputs[0]) != "kafka" && slices.ContainsFunc(j.Settings.Joins, settings.JoinsTopic) { // They are for that topic.
		j.Options.SchemaRegistry, j.Options.SkipLost = "", false
	}
	return stream.DriverOf(j.Inputs[0]).Source(j.Inputs, j.Options)
}

// jobOf gives as much of the job that wrote a folder as the folder tells.
func jobOf(dir string, summary *folder.Summary, progress folder.Progress) Job {
	return Job{
		Sides: cmp.Or(progress.Store, new(folder.Store)).Sides,
		Run:   folder.Run{Dir: dir}, Inputs: summary.Inputs, Settings: summary.Settings, Forgotten: summary.Forgotten,
		Folder: progress.Folder, Shards: progress.Shards, Host: hostOf(progress), Horizon: time.Duration(progress.Horizon), Before: progress.Before,
		Options: stream.Options{KafkaConfig: progress.KafkaConfig, IdleAfter: time.Duration(progress.IdleAfter)},
	}
}
