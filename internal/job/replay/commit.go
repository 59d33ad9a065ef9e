package replay

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/batch/tasks"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/stream/publish"
)

func (p *Plan) commit(ctx context.Context) (err error) {
	if p.Job.DryRun {
		return nil
	}
	began := p.Report.Summary
	if len(p.Late)+len(p.Fills) == 0 && p.JoinsFrom == 0 && (p.Stored == nil || p.Stored.IsEmpty()) { // An earlier replay may have died before it published.
		return publish.Pending(ctx, p.Job.Run, began)
	}
	successors, err := p.successors(ctx)
	if err != nil {
		return err
	}
	var unused []folder.File
	p.Job.Run.KeepsCommitTime = len(p.Late)+len(p.Files) == 0
	p.Report.Summary, err = p.Job.Run.Commit(ctx, func(current *folder.Summary) (_ *folder.Summary, err error) {
		changed := fmt.Errorf("another command changed the late events of %s while this replay ran; run it again", p.Job.Run.Dir)
		if current == nil || current.Lineage != began.Lineage || current.SessionsJoined != began.SessionsJoined {
			return nil, changed
		}
		gone, allFound := replaceFiles(current, successors)
		if !allFound {
			return nil, changed
		}
		if unused, err = folder.Retire(current, gone); err != nil {
			return nil, err
		}
		if err := folder.MarkUnpublished(current, p.Files); err != nil {
			return nil, err
		}
		current.Files = append(current.Files, p.Files...)
		current.Windows, current.Replayed = current.Windows+p.Report.Added, current.Replayed+p.ownEvents()
		current.ReplayedDuplicate += p.Report.Duplicates
		if p.Stored != nil {
			return current, p.Stored.Record(current)
		}
		if current.Kind == folder.KindLive && p.Job.Compiled.Sessions() {
			current.SessionsJoined = began.Generation
		}
		return current, nil
	})
	tasks.Count(ctx, map[string]int64{"replayed": p.Report.Events, "windows_changed": p.Report.Changes.Count})
	for i := 0; i < len(unused) && err == nil; i++ {
		err = storage.RemoveAll(ctx, storage.Join(p.Job.Run.Dir, unused[i].Path))
	}
	if err != nil {
		return err
	}
	return publish.Pending(ctx, p.Job.Run, p.Report.Summary)
}

// ownEvents leaves the records of joins out of the late events.
func (p *Plan) ownEvents() int64 {
	events := p.Report.Events
	for _, file := range p.Late {
		if file.Input != "" {
			events -= file.Records
		}
	}
	return events
}

// successors gives, by its path, what takes the place of each file that the replay has used up.
func (p *Plan) successors(ctx context.Context) (_ map[string][]folder.File, err error) {
	successors := map[string][]folder.File{}
	for _, file := range p.Late {
		if successors[file.Path], err = file.asReplayed(ctx, p.Job.Run); err != nil {
			return nil, err
		}
	}
	for _, file := range p.Fills {
		successors[file.Path] = nil
	}
	for i := 0; p.Stored != nil && i < len(p.Stored.Changes); i++ {
		successors[p.Stored.Changes[i].Path] = nil
	}
	if len(p.Fills) > 0 {
		successors[p.Fills[0].Path], err = p.writeFillsLeft(ctx)
	}
	return successors, err
}

// replaceFiles gives the files that are no longer listed, and reports whether all those to replace were as the replay found them.
func replaceFiles(summary *folder.Summary, successors map[string][]folder.File) (gone []folder.File, allFound bool) {
	var (
		files []folder.File
		found int
	)
	for _, file := range summary.Files {
		next, used := successors[file.Path]
		if !used || file.Replayed {
			files = append(files, file)
			continue
		}
		found++
		if slices.ContainsFunc(next, func(successor folder.File) bool { return successor.Path == file.Path }) {
			file.Replayed = true // The job may have published it meanwhile, so the rest is as it stands now.
			files = append(files, file)
		} else {
			files, gone = append(files, next...), append(gone, file)
		}
	}
	summary.Files = files
	return gone, found == len(successors)
}
