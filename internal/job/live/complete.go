package live

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/archive"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A Completion adds to a folder's open windows the events of an archive that the job has never read, because they came before it
// started. The caller holds the folder's replay lock.
type Completion struct {
	Run     folder.Run
	Summary *folder.Summary
	Range   folder.Range
	Archive []source.File
	DryRun  bool
}

// Completable gives the end of the last window that a [Completion] can complete.
func Completable(summary *folder.Summary) (before settings.Instant) {
	if summary.Opening == nil || !summary.Opening.RecordsBefore.Known {
		return before
	}
	compiled, _ := plan.Of(summary.Settings) // The job has run with them.
	windows := compiled.Rules.Windows
	return settings.At(windows.At(windows.Of(summary.Opening.RecordsBefore.Millis-1).To - 1).End)
}

// Do leaves the events in the folder, from where the job takes them. It gives their number. A repeat finds none.
func (c Completion) Do(ctx context.Context) (events int64, _ error) {
	progress, err := folder.ProgressOf(c.Summary)
	if err != nil || !Completable(c.Summary).Known {
		return 0, err
	}
	job, _ := jobOf(c.Run.Dir, c.Summary, progress).parse() // Nothing that is asked of it needs a source.
	opening, windows := c.Summary.Opening, job.rules.Windows
	firstAlive := windows.Of(progress.DeadBefore.Or(eventtime.EarliestTime)).From
	first := windows.At(max(firstAlive, windows.Of(c.Range.From.Or(eventtime.EarliestTime)-1).To))
	times := eventtime.Window{Start: first.Start, End: min(c.Range.Before.Millis, opening.RecordsBefore.Millis)}
	if times.Empty() {
		return 0, nil
	}
	if progress.Backlog > 0 && progress.Watermark.Millis < times.End {
		return 0, settings.Usage(fmt.Errorf("the job of %s has yet to read some events from before %s, which the archive may have too; backfill once it has caught up",
			c.Run.Dir, timetext.FormatTime(times.End)))
	}
	s := newSupply(job)
	if err := s.gather(ctx, c, times); err != nil || c.DryRun {
		return s.record.Records, err
	}
	files, err := s.write(ctx, c.Run)
	if err != nil {
		return 0, err
	}
	completed := folder.Range{From: settings.At(first.Start), Before: Completable(c.Summary)}
	isNews := times.End >= opening.First.Millis && !folder.InAny(slices.Concat(opening.Completed, opening.Completing), completed.Bounds())
	if files == nil && !isNews {
		return 0, nil
	}
	_, err = c.Run.Commit(ctx, func(current *folder.Summary) (*folder.Summary, error) {
		if current == nil || current.Lineage != c.Summary.Lineage || !Completable(current).Known {
			return nil, fmt.Errorf("the open windows of %s have changed while this backfill ran; run it again", c.Run.Dir)
		}
		current.Files = append(current.Files, files...)
		if isNews && HasSupplies(current) {
			current.Opening.Completing = append(current.Opening.Completing, completed)
		} else if isNews {
			current.Opening.Completed = append(current.Opening.Completed, completed)
		}
		return current, nil
	})
	return s.record.Records, err
}

// A supply is the events of an archive that a job lacks, added up by key, windows and shard.
type supply struct {
	parsedJob
	combiner core.Combiner[*aggregate.Accumulator]
	// feed has the events' values.
	feed *core.Feed[[]byte]
	// record has them for the job's own.
	record buffer
}

func newSupply(job parsedJob) *supply {
	s := &supply{parsedJob: job}
	s.feed = core.NewFeed[[]byte](s.combiner.Take)
	s.combiner.Spread = make([]int32, core.FeedRows)
	s.combiner.Fold = core.RowFold[*aggregate.Accumulator](func(sum *aggregate.Accumulator, row int32) *aggregate.Accumulator {
		job.Set.Add(sum, s.feed.Payload[row])
		return sum
	})
	s.combiner.Reset(job.rules, job.Set)
	return s
}

// An archivedEvent waits until it is known whether the job has counted it.
type archivedEvent struct {
	folder.OpeningEvent
	time        int64
	key, values []byte
}

// gather takes the job's events out of the archive's. Those with equal values go first. Any others with the same key and time
// follow, since an event has other values once the aggregates have changed.
func (s *supply) gather(ctx context.Context, c Completion, times eventtime.Window) error {
	counted, atPlace := map[folder.OpeningEvent]int{}, map[uint64]int{}
	err := folder.EachOpeningEvent(ctx, c.Run.Dir, c.Summary, func(e folder.OpeningEvent) {
		counted[e]++
		atPlace[e.Place]++
	})
	if err != nil {
		return err
	}
	var (
		doubtful []archivedEvent
		values   []byte
	)
	erased := newScrubber(s.Job)
	_, err = archive.Read(ctx, c.Archive, record.Spec{Reading: s.Settings.ForArchive()}, func(p *record.Projection, _ int64) error {
		for _, row := range p.Events.Rows {
			key, t := p.Events.Keys.Of(row), p.Events.Time[row]
			if t < times.Start || t >= times.End || erased != nil && erased.Key(key) {
				continue
			}
			values = p.AppendValues(values[:0], row)
			if erased != nil {
				values, _ = erased.Blank.Values(values)
			}
			e := archivedEvent{folder.OpeningEventOf(p.ID(row), key, t, values), t, key, values}
			hasID := p.ID(row) != (wire.Hash{})
			switch {
			case hasID && counted[e.OpeningEvent] > 0:
			case hasID:
				counted[e.OpeningEvent] = 1
				s.add(e)
			case counted[e.OpeningEvent] > 0:
				counted[e.OpeningEvent]--
				atPlace[e.Place]--
			case atPlace[e.Place] > 0:
				e.key, e.values = bytes.Clone(key), bytes.Clone(values)
				doubtful = append(doubtful, e)
			default:
				s.add(e)
			}
		}
		return nil
	})
	for _, e := range doubtful {
		atPlace[e.Place]--
		if atPlace[e.Place] < 0 {
			s.add(e)
		}
	}
	return cmp.Or(err, s.feed.Flush())
}

func (s *supply) add(e archivedEvent) {
	if !s.combiner.Combines(e.time, e.time) { // It is in no window.
		return
	}
	row := s.feed.Add(e.key, e.time, e.time, bytes.Clone(e.values))
	s.combiner.Spread[row] = int32(s.windowShard(e.key, e.values))
	s.record.Data = e.Append(s.record.Data)
	s.record.added(1, eventtime.Window{Start: e.time, End: e.time + 1})
}

func (s *supply) write(ctx context.Context, run folder.Run) ([]folder.File, error) {
	if s.record.Records == 0 {
		return nil, nil
	}
	w := run.WithOwnName().CreateNamed(ctx, folder.State, 0, folder.SupplyExtension)
	defer w.Discard()
	for n := range s.combiner.Times {
		key, shard, sum := s.combiner.Combined(n)
		e := event{Time: s.combiner.Alike(n).Start, Key: key, Values: s.Set.Append(nil, sum)}
		w.Buffer = wire.AppendBytes(binary.AppendUvarint(w.Buffer, uint64(shard)), e.append(nil))
		w.Wrote()
	}
	supplied, err := w.CloseOne()
	if err != nil {
		return nil, err
	}
	recorded, err := s.record.write(run.WithOwnName().CreateNamed(ctx, folder.State, 0, folder.OpeningExtension))
	return []folder.File{supplied, recorded}, err
}
