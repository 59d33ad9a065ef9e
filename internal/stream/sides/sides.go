// Package sides reads the other inputs of a live job's joins, beside the job's own source.
//
// Each is read in a goroutine, which hands over what it has read with its position. The job takes that into its next batch,
// so the journal has the records of a stream, and names the version of each table that the batch met. A [Reader] keeps the
// inputs abreast of each other, and holds the job's watermark for them.
package sides

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/batch/join"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/follow"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Job is what the other inputs need to know of a live job.
type Job struct {
	Run  folder.Run
	Plan *plan.Plan
	// Inputs is the job's own, and Sides has the kind of each join's.
	Inputs  []string
	Sides   []folder.Side
	Options stream.Options
	// Early says that open windows give panes, so that an event should wait as little as it can.
	Early bool
	// Replaced is as in a join.Keeper, but with neither answer the old records stay.
	Replaced  string
	Forgotten folder.Erasures
}

// Choose gives the kind of each join's other input. Follows says that files which can have late records are followed.
func (j Job) Choose(follows bool) (sides []folder.Side, _ error) {
	var faults fault.List
	for i, join := range j.Plan.Joins {
		side := folder.Side{Kind: folder.FileTable, Self: slices.ContainsFunc(j.Inputs, func(input string) bool { return j.isSame(input, join) })}
		side.UnitBySize = j.Plan.Settings.TimeUnit != ""
		switch timed := join.Form != settings.Lookup; {
		case timed && side.Self && len(j.Inputs) == 1:
			side.Kind = folder.OwnStream
		case timed && join.IsTopic(), join.CanBeLate() && follows && j.canFollow(join):
			side.Kind = folder.OtherStream
		case join.IsTopic():
			side.Kind = folder.TopicTable
		case !join.IsFiles():
			faults.Add(j.blame(i, fmt.Errorf("%s gives each message only once, so it can be the other input only if it is the job's one input, and with within or as-of", join.Input)))
		}
		if side.Kind.IsStream() && join.Form == settings.Within && join.Search().Unlimited() && j.Options.Until == "" {
			faults.Add(j.blame(i, errors.New("with within unlimited, an event would wait for its match for ever, and no window would close; give a duration")))
		}
		sides = append(sides, side)
	}
	return sides, faults.Err()
}

func (j Job) blame(number int, err error) error {
	if err == nil {
		return nil
	}
	return fault.OfItem("join", number, fmt.Errorf("the join %s: %w", j.Plan.Joins[number].Name, err))
}

func (j Job) pathOf(name string) string { return source.PathFrom(j.Run.WorkDir, name) }

func (j Job) isSame(input string, join settings.Join) bool {
	if name, followed := strings.CutPrefix(input, follow.Scheme); followed && name != follow.Stdin {
		return j.pathOf(name) == j.pathOf(join.Input)
	}
	return strings.TrimPrefix(input, follow.Scheme) == join.Input
}

// canFollow is false for a folder or a bucket.
func (j Job) canFollow(join settings.Join) bool {
	info, err := os.Stat(j.pathOf(join.Input))
	return join.IsFiles() && !storage.IsRemote(join.Input) && (err != nil || !info.IsDir())
}

// Spec gives that of a stage of the job.
func (j Job) Spec(stage record.Stage) record.Spec {
	return (&folder.Store{Sides: j.Sides}).Spec(j.Plan.Settings.Reading, stage)
}

// suppliedBy gives the fields that a join's records give the events.
func (j Job) suppliedBy(number int) []int {
	events, _ := record.NewProjection(j.Spec(record.Whole)) // The job has been compiled.
	return events.Joins[number].Supplied
}

// Erased gives nil unless a value has been forgotten.
func (j Job) Erased() *erase.Stored {
	return erase.NewStored(&folder.Summary{Kind: folder.KindLive, Settings: j.Plan.Settings, Forgotten: j.Forgotten})
}

func (j Job) keeper(number int) join.Keeper {
	name := j.Plan.Joins[number].Input
	task := join.Task{Run: j.Run, Spec: j.Spec(record.Whole), Number: number, Input: source.Input{Name: name, Path: j.pathOf(name), Skip: j.Options.Skip}}
	for _, input := range j.Inputs {
		if name, followed := strings.CutPrefix(input, follow.Scheme); followed && name != follow.Stdin {
			task.Events = append(task.Events, source.Input{Name: name, Path: j.pathOf(name), Skip: j.Options.Skip})
		}
	}
	replaced := j.Replaced
	if replaced == "" { // A job that is running can't ask.
		replaced = "rotated"
	}
	return join.Keeper{Task: task, Area: folder.Tables, Replaced: replaced, Erased: j.Erased()}
}

// takeMemory is about how much memory the messages of one take may have.
const takeMemory = 8 << 20

// source gives that of a topic or of followed files, with its options. It reads all that is there, whatever the job's own start.
func (j Job) source(number int, wanted source.Wanted) (stream.Source, stream.Options, error) {
	join, own := j.Plan.Joins[number], j.Options
	options := stream.Options{IdleAfter: own.IdleAfter, BatchMemory: takeMemory, WorkDir: j.Run.WorkDir, Out: j.Run.Dir, Skip: own.Skip, Wanted: wanted}
	if own.BatchMemory > 0 {
		options.BatchMemory = min(takeMemory, own.BatchMemory)
	}
	if join.Form == settings.AsOf { // A partition that has been read to its end holds nothing back.
		options.IdleAfter = pollEvery
	}
	input := follow.Scheme + join.Input
	if join.IsTopic() {
		input, options.KafkaConfig, options.SchemaRegistry, options.SkipLost = join.Input, own.KafkaConfig, own.SchemaRegistry, own.SkipLost
		if own.Until != "" {
			options.Until = "end"
		}
	}
	opened, err := stream.DriverOf(input).Source([]string{input}, options)
	return opened, options, err
}

// Check fails if some join can't work, as far as its other input shows now. It writes nothing in the folder. A table of
// files that the folder has stored is not looked at, since the job can go on with that version.
func (j Job) Check(ctx context.Context, stored []folder.Side) error {
	var faults fault.List
	for i, side := range j.Sides {
		isStored := side.Kind == folder.FileTable && stored != nil && stored[i].Table != ""
		if side.Kind != folder.OwnStream && !isStored {
			faults.Add(j.check(ctx, i))
		}
	}
	return faults.Err()
}

func (j Job) check(ctx context.Context, number int) error {
	if j.Plan.Joins[number].IsTopic() {
		topic, _, err := j.source(number, source.Wanted{})
		if err == nil {
			err = stream.Check(ctx, topic)
		}
		if stream.IsUnavailable(err) { // The job waits for it.
			return nil
		}
		return j.blame(number, err)
	}
	err := j.checkFiles(ctx, number)
	for look := 0; look < mostUnsettled && errors.Is(err, storage.ErrChanged); look++ {
		err = j.checkFiles(ctx, number)
	}
	return err
}

func (j Job) checkFiles(ctx context.Context, number int) error {
	k := j.keeper(number)
	k.Rules = windowing.Rules{AllowedLateness: eventtime.Unlimited}
	files, err := k.List(ctx, store.Listing{})
	switch isFollowed := j.Sides[number].Kind.IsStream(); {
	case isFollowed && errors.Is(err, source.ErrNoFiles) && strings.ContainsAny(k.Input.Name, "*?[{"):
		return nil
	case err != nil:
		return err
	case isFollowed:
		return k.CheckStart(ctx, files)
	}
	return k.Run.Try(func() error {
		_, err := k.Refresh(ctx, store.Listing{}, files)
		return err
	})
}
