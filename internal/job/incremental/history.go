package incremental

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// mayCheckHistory and checksHistory say that the run reads all the input again, and so first matches that against the index.
func mayCheckHistory(p *Plan) bool {
	if p.FullRefresh {
		return !p.HasRead && !p.DiscardHistory
	}
	return !p.HasRead && p.Job.Settings.Joins != nil
}

func checksHistory(p *Plan) bool { return p.FullRefresh && !p.DiscardHistory || p.Rejoined != "" }

// loadHistory takes the index that a full refresh is about to replace.
func (p *Plan) loadHistory(ctx context.Context, earlier *folder.Summary) (err error) {
	if earlier == nil || earlier.Kind != folder.KindIncremental {
		p.Changed = nil
		return nil
	}
	if p.Index, err = loadIndex(ctx, p.Job.Run.Dir, earlier); err != nil {
		return unknownHistory(err)
	}
	p.AllFiles, err = p.findChanged(ctx)
	return err
}

func (p *Plan) matchHistoryTasks() []matchTask {
	if !checksHistory(p) {
		return nil
	}
	return p.matchTasks()
}

// historyTasks reads the new chunks only if it takes that to tell what they replace.
func (p *Plan) historyTasks() []chunkTask {
	undecided := slices.ContainsFunc(p.Index.Files, func(f indexedFile) bool { return f.Undecided })
	if !checksHistory(p) || !undecided && p.Index.Alike == nil && len(p.vacated()) == 0 {
		return nil
	}
	return p.readTasks()
}

// checkHistory refuses to read the input again if that would lose events, and otherwise readies the plan for it.
func (p *Plan) checkHistory(ctx context.Context, results []readResult) error {
	if !checksHistory(p) {
		return nil
	}
	if p.FullRefresh { // Its refusal of the loss says what to do.
		p.Replaced = cmp.Or(p.Replaced, Rotated)
	}
	if _, err := p.enter(ctx, results); err != nil {
		return err
	}
	if !p.FullRefresh {
		err := p.refuseLoss(p.Rejoined+" has changed, so the events must be read and joined again, and that", "--full-refresh --discard-history")
		p.readAgain()
		return err
	}
	if err := p.refuseLoss("--full-refresh", "--discard-history"); err != nil {
		return err
	}
	p.Index, p.Changed, p.AllFiles, p.Report = index{}, p.AllFiles, nil, Report{FilesRead: p.Report.FilesRead}
	return nil
}

// CheckHistory refuses to let another command replace a folder, unless its events are still in the files that they came
// from, or in that command's inputs. It matches the files in this process.
func CheckHistory(ctx context.Context, run folder.Run, earlier *folder.Summary, flag string, inputs []source.Input) error {
	job, err := jobOf(run, earlier)
	if err != nil {
		return err
	}
	p := &Plan{Job: job, Inputs: inputs, Earlier: earlier}
	x, err := loadIndex(ctx, run.Dir, earlier)
	if err != nil {
		return unknownHistory(err)
	}
	for _, file := range x.Files {
		if _, err := storage.Stat(ctx, file.Path); err == nil {
			p.Inputs = append(slices.Clip(p.Inputs), source.Input{Name: file.Path, Path: file.Path})
		}
	}
	return p.Job.Run.Try(func() error {
		if err := p.loadHistory(ctx, earlier); err != nil {
			return err
		}
		var matches [][]match
		for _, task := range p.matchTasks() {
			found, err := alone(matchTogether)(task, ctx)
			if err != nil {
				return unknownHistory(err)
			}
			matches = append(matches, found)
		}
		if err := p.joinMatches(ctx, matches); err != nil {
			return err
		}
		return p.refuseLoss(flag, "--discard-history")
	})
}

func unknownHistory(cause error) error {
	return fmt.Errorf("%w\nit can't be told whether replacing the folder would lose events; --discard-history goes ahead", cause)
}

// refuseLoss fails if some stored events are in no file that is present, or in several. The message says what would lose
// them, and which flags accept that.
func (p *Plan) refuseLoss(what, override string) error {
	var names []string
	x := &p.Index
	lost, named := x.Retired.absent(), map[string]bool{}
	for n, present := range x.heldBy(func(f indexedFile) bool { return f.Present }) {
		c := &x.Chunks[n]
		events := folder.Events(c.Tally)
		if p.Rejoined != "" { // Another match may let in one that was filtered.
			events += c.Tally.Filtered
		}
		if present || c.Dropped || c.Superseded || events == 0 {
			continue
		}
		lost += events
		if !named[c.Name] {
			names, named[c.Name] = append(names, c.Name), true
		}
	}
	if n := slices.IndexFunc(x.Chunks, func(c chunk) bool { return c.Repeats && !c.Dropped }); n >= 0 {
		return settings.Usage(fmt.Errorf("%s would lose events in %s, or count some twice, since %s is a rolling export whose copies overlap\n"+
			"name another --out; %s starts again from the files that are in the input", what, p.Job.Run.Dir, x.Chunks[n].Name, override))
	}
	if lost == 0 {
		return nil
	}
	if x.Retired.absent() > 0 {
		names = slices.Insert(names, 0, "files from before what --retain keeps")
	}
	return settings.Usage(fmt.Errorf("%s would lose %s in %s, from files that have left the input or been rotated: %s\n"+
		"put those files back, or name another --out; %s goes ahead without them", what, textfmt.Count(lost, "event"), p.Job.Run.Dir, someOf(names), override))
}
