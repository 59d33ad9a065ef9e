package live

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/internal/beamx/unbounded"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/pubsub"
)

func init() {
	coders.Register(&decodeFn{})
	coders.Register(logProgram{})
}

// commitEvery keeps a job without a journal well under Cloud Storage's one write a second to an object.
const commitEvery = 5 * time.Second

// runnerHost runs a job on package shard, in the runner's state and by its watermark.
type runnerHost struct{}

func (runnerHost) Ordered() bool    { return false }
func (runnerHost) redelivers() bool { return false }

// idMarks takes the step's watermark for the event time that the windows' watermark trails.
func (runnerHost) idMarks(step core.Step, ids *core.IDs) core.Marks {
	return ids.Trailing(step.Watermark)
}

func (runnerHost) sourceStages(parsedJob) []stage { return nil }

func (runnerHost) hasState(progress folder.Progress) bool {
	return progress.Submitted || progress.Recent != nil
}

func (runnerHost) isDisposable(context.Context, Job, *folder.Summary, folder.Progress) bool {
	return false
}

func (runnerHost) checkResume(dir string, update bool, changes []string) error {
	switch {
	case !update:
		return fmt.Errorf("the open windows of %s are in a Dataflow job, and a new job would give them again with partial results; use --update while that job runs, or name another --out", dir)
	case changes != nil:
		return fmt.Errorf("%s\nDataflow holds the state of %s, so its settings can't change; name another --out and backfill it", strings.Join(changes, " "), dir)
	}
	return nil
}

func (runnerHost) prepare(_ context.Context, _ Job, start func() error) error { return start() }

func (runnerHost) lockStopped(context.Context, folder.Run) (unlock func(), err error) {
	return func() {}, nil
}

// build must change no name of a transform, since Dataflow's --update matches them by it.
func (runnerHost) build(s beam.Scope, job parsedJob) error {
	j := job.Job
	if job.log != nil {
		encoded, err := stream.ReadLog(s.Scope("Read"), logProgram{j})
		if err != nil {
			return err
		}
		return job.buildStages(s, encoded)
	}
	timeAttribute, named := strings.CutPrefix(j.Settings.Time, pubsub.AttributePrefix)
	if !named {
		timeAttribute = ""
	}
	var messages []beam.PCollection
	for i, name := range j.Inputs {
		read, err := pubsub.ReadOnDataflow(s.Scope(fmt.Sprint("Subscription", i+1)), strings.TrimPrefix(name, pubsub.Scheme), timeAttribute)
		if err != nil {
			return err
		}
		messages = append(messages, read)
	}
	return j.BuildFrom(s, beam.Flatten(s, messages...))
}

// BuildFrom adds a job without a journal, on a stream of pubsub.Message whose runner keeps state and a watermark.
func (j Job) BuildFrom(s beam.Scope, messages beam.PCollection) error {
	job, err := j.parse()
	if err != nil {
		return err
	}
	return job.buildStages(s, beam.ParDo(s.Scope("Decode"), &decodeFn{Job: j}, messages))
}

func (job parsedJob) buildStages(s beam.Scope, encoded beam.PCollection) (err error) {
	for _, p := range job.programs() {
		// Only the windows trail their input's watermark. The stages after them follow theirs.
		options := shard.Options{Shards: p.Shards, Clock: shard.Clock{Tick: shard.ClockFor(job.rules, time.Second).Tick}}
		switch p.Stage {
		case stageWindows:
			options.Clock.Lag, options.Early = job.rules.AllowedLateness.Milliseconds(), job.Early
		case stageGather:
			options.Early = commitEvery
		}
		if encoded, err = shard.Run(s.Scope(string(p.Stage)), p, options, encoded); err != nil {
			return err
		}
	}
	s = s.Scope("Commit")
	beam.ParDo0(s, &commitFn{Job: job.Job}, beam.Reshuffle(s, encoded))
	return nil
}

// decodeFn gathers a bundle's messages into blocks, each stamped no later than its oldest message.
type decodeFn struct {
	Job      Job
	decoder  *decoder
	messages []pubsub.Message
	oldest   beam.EventTime
	size     int
}

func (f *decodeFn) Setup() (err error) {
	f.decoder, err = newDecoder(f.Job, nil)
	return cause.Mark(err)
}

func (f *decodeFn) StartBundle(unbounded.Emit) {
	clear(f.decoder.out)
	f.messages, f.oldest, f.size = nil, mtime.EndOfGlobalWindowTime, 0
}

func (f *decodeFn) ProcessElement(at beam.EventTime, m pubsub.Message, emit unbounded.Emit) error {
	f.messages, f.oldest, f.size = append(f.messages, m), min(f.oldest, at), f.size+len(m.Data)
	if f.size < blocks.BlockSize {
		return nil
	}
	return f.FinishBundle(emit)
}

func (f *decodeFn) FinishBundle(emit unbounded.Emit) error {
	if len(f.messages) == 0 {
		return nil
	}
	pubsub.Deliver("", f.messages, f.decoder.add)
	f.messages, f.size = nil, 0
	return cause.Mark(f.decoder.emit(f.oldest, nil, emit))
}

// emit sends what has been decoded to the shards of a job without a journal.
func (d *decoder) emit(at beam.EventTime, offsets []readOffset, emit unbounded.Emit) error {
	own, err := d.finish()
	if err != nil {
		return err
	}
	own.Offsets = offsets
	// A bundle may hold a single message, and mostly has nothing new to tell.
	if !reflect.DeepEqual(own, d.lastReport) || own.Tally.Read > 0 || own.Notes.AmbiguousTimes > 0 {
		d.out.add(rand.IntN(len(d.out)), kindReport, reports().Encode(own))
	}
	d.lastReport = own
	d.out.send(func(to int, block []byte) { emit(at, int64(to), block) })
	return nil
}

// A logProgram decodes a log's records for a job without a journal.
type logProgram struct{ Job Job }

func (p logProgram) Start() (stream.Log, stream.Options, stream.LogHandler, error) {
	d, err := newDecoder(p.Job, nil)
	if err != nil {
		return nil, stream.Options{}, nil, err
	}
	return d.log, p.Job.Options, logHandler{d}, nil
}

type logHandler struct{ *decoder }

func (h logHandler) Handle(b *stream.Batch) {
	if h.sequence == 0 {
		h.begin(time.Now().UnixMilli(), eventtime.EndOfTime)
	}
	h.add(b)
}

// Flush stamps the blocks with the partition's event time before them, which holds the runner's watermark until they
// have been judged.
func (h logHandler) Flush(before, after stream.Offset, emit unbounded.Emit) error {
	return h.emit(mtime.Normalize(beam.EventTime(before.Latest)), []readOffset{{after, before.Records}}, emit)
}
