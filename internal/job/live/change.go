package live

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/journal"
)

// Batches in the journal must give the same results when they are applied again. So settings change only at a
// checkpoint that has no batch after it, and the changed job starts a journal of its own from that checkpoint.

// Unsettled reports whether the job must run with Settles before its settings can change.
func (j Job) Unsettled(ctx context.Context) (bool, error) {
	progress, err := loadProgress(ctx, j.Run.Dir)
	if err != nil {
		return false, err
	}
	last, err := j.journal().Last(ctx)
	return last.Mark.Number > progress.Checkpoint && !progress.Ended, err
}

// TakeOver moves the folder from a settled earlier job to this one, in one commit.
func (j *Job) TakeOver(ctx context.Context, earlier Job) error {
	unlock, err := j.lockJournal(ctx, 0)
	if err != nil {
		return err
	}
	defer unlock()
	old, err := earlier.parse()
	if err != nil {
		return err
	}
	last, err := earlier.journal().Last(ctx)
	if err != nil {
		return err
	}
	if last.Mark.Watermark == eventtime.EndOfTime {
		return settings.Usage(fmt.Errorf("%s holds a run that has read its input to the end; name another --out", j.Run.Dir))
	}
	if last.Mark.Number > 0 && last.Mark.Watermark >= eventtime.EarliestTime && !old.compiled.Grouped() {
		j.Before = old.rules.AsOf(last.Mark.Watermark)
	}
	j.Folder = j.Run.WithOwnName().ID
	if last.Mark.Number > 0 {
		if err := j.convertCheckpoint(ctx, old, last); err != nil {
			return err
		}
	}
	_, err = earlier.update(ctx, func(summary *folder.Summary, progress *folder.Progress) error {
		if progress.Checkpoint != last.Mark.Number {
			return fmt.Errorf("the job was stopped before it had a checkpoint, so the settings of %s are as they were", j.Run.Dir)
		}
		summary.Settings = j.Settings
		if old.compiled.Grouped() {
			progress.IdleAfter = settings.Duration(j.Options.IdleAfter)
		}
		progress.Folder, progress.Shards, progress.Before, progress.Horizon = j.Folder, j.Shards, j.Before, settings.Duration(j.Horizon)
		return nil
	})
	if err != nil {
		return err
	}
	return j.removeOtherJournals(ctx)
}

// removeOtherJournals removes those of earlier jobs, and any that a change left behind when it was killed.
func (j Job) removeOtherJournals(ctx context.Context) error {
	root := storage.Join(j.Run.Dir, folder.Journal)
	files, err := storage.List(ctx, root)
	removed := map[string]bool{j.Folder: true}
	for i := 0; i < len(files) && err == nil; i++ {
		name, _ := storage.Within(root, files[i].Path)
		other, _, nested := strings.Cut(name, "/")
		if nested && !removed[other] {
			removed[other] = true
			err = storage.RemoveAll(ctx, storage.Join(root, other))
		}
	}
	return err
}

// convertCheckpoint writes the earlier job's checkpoint as this job's, stage by stage.
func (j Job) convertCheckpoint(ctx context.Context, old parsedJob, last journal.Batch) error {
	job, err := j.parse()
	if err != nil {
		return err
	}
	c, number := &conversion{from: old, gauges: map[gaugeID]gauge{}}, last.Mark.Number
	for i, p := range job.programs() {
		machines, err := p.Stage.definition().convert(c, p, old.programs()[i].Shards, func(n int) ([]byte, error) {
			return folder.ReadJournalFile(ctx, old.journal().Checkpoint(number, string(p.Stage), n))
		})
		for n := 0; n < len(machines) && err == nil; n++ {
			err = folder.WriteJournalFile(ctx, j.journal().Checkpoint(number, string(p.Stage), n), machines[n].Snapshot())
		}
		if err != nil {
			return err
		}
	}
	_, err = j.journal().Write(ctx, journal.Batch{Mark: last.Mark, Position: last.Position, Others: last.Others})
	return err
}

// A conversion is a change of a job's settings. Its machines all have the new ones, which read all that earlier ones stored.
type conversion struct {
	from parsedJob
	// gauges are those of the new shards, which report only when they change.
	gauges map[gaugeID]gauge
}

// convertStage deals the state of each earlier shard out to a stage's new machines.
func convertStage[M movable[M]](c *conversion, p program, newMachine func(*machineBase) M, earlier int, snapshot func(int) ([]byte, error)) ([]machine, error) {
	start := func(n int) M {
		base, _ := p.newBase(n) // The job has been parsed.
		return newMachine(base)
	}
	shards, machines := make([]M, p.Shards), make([]machine, p.Shards)
	for n := range shards {
		shards[n] = start(n)
		machines[n] = shards[n]
	}
	for n := range earlier {
		stored, err := snapshot(n)
		if err != nil {
			return nil, err
		}
		m := start(n)
		if err := m.Restore(stored); err != nil {
			return nil, err
		}
		m.moveTo(shards, c)
	}
	return machines, nil
}

// A closedSource stands in for the source while the job settles, since opening that may take messages from it.
type closedSource struct {
	stream.Reader
	position []byte
}

func (s closedSource) Position() []byte { return s.position }
func (closedSource) Acknowledge()       {}
func (closedSource) Close()             {}
