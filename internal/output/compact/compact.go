// Package compact keeps the number of a folder's files small, though every commit adds some.
package compact

import (
	"context"
	"path"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/output/store"
)

// fullFile bounds a joined file, since a replay takes a file whole.
const fullFile = 32 << 20

// join writes one file in place of some of one [folder.Class].
func join(ctx context.Context, run folder.Run, summary *folder.Summary, shard int, files []folder.File) (folder.File, error) {
	if files[0].In(folder.Results) {
		return results.Compact(ctx, run, summary, files)
	}
	if files[0].HoldsArrivals() {
		return joinArrivals(ctx, run, summary, shard, files)
	}
	if !files[0].IsSegment() {
		return run.Join(ctx, shard, files)
	}
	entries, err := store.ReadAll(ctx, run, files, nil)
	if err != nil {
		return folder.File{}, err
	}
	return store.WriteInPlaceOf(run.CreateNamed(ctx, folder.State, shard, path.Ext(files[0].Path)), entries, files)
}

// replace lists a joined file where one of its parts was, and takes out all the parts. It reports whether all were listed.
func replace(summary *folder.Summary, parts []folder.File, place, joined folder.File) bool {
	isPart := map[folder.File]bool{}
	for _, part := range parts {
		isPart[part] = true
	}
	listed := len(summary.Files)
	summary.Files = slices.Insert(summary.Files, slices.Index(summary.Files, place)+1, joined)
	summary.Files = slices.DeleteFunc(summary.Files, func(file folder.File) bool { return isPart[file] })
	return len(summary.Files) == listed+1-len(parts)
}

// Results leaves each window's current value in one file. It changes the summary, and doesn't commit it.
func Results(ctx context.Context, run folder.Run, summary *folder.Summary) error {
	files := summary.FilesIn(folder.Results)
	if at := slices.IndexFunc(files, func(file folder.File) bool { return file.Unpublished }); at >= 0 {
		files = files[:at] // A topic is yet to get every pane of the rest.
	}
	if len(files) == 0 || len(files) == 1 && (files[0].Compacted || files[0].Records == summary.Windows) {
		return nil
	}
	joined, err := join(ctx, run, summary, 0, files)
	replace(summary, files, files[0], joined)
	return err
}

// SmallFiles joins the late, rejected and state files that differ only in their records. It changes the summary, and
// doesn't commit it.
func SmallFiles(ctx context.Context, run folder.Run, summary *folder.Summary) error {
	retain, err := folder.RetentionOf(summary)
	if err != nil {
		return err
	}
	var groups []*group
	filling := map[folder.Class]*group{}
	for _, file := range summary.Files {
		if file.In(folder.Results) || file.Unpublished || file.Bytes >= fullFile/2 {
			continue
		}
		class := folder.ClassOf(file, retain)
		if filling[class] == nil || !filling[class].hasRoomFor(file) {
			filling[class] = new(group)
			groups = append(groups, filling[class])
		}
		filling[class].add(file)
	}
	for shard, g := range slices.DeleteFunc(groups, func(g *group) bool { return len(g.files) == 1 }) {
		joined, err := join(ctx, run, summary, shard, g.files)
		if err != nil {
			return err
		}
		replace(summary, g.files, g.files[0], joined)
	}
	return nil
}

// A group is files of one class that are to become one.
type group struct {
	files []folder.File
	bytes int64
}

func (g *group) hasRoomFor(file folder.File) bool { return g.bytes+file.Bytes <= fullFile }

func (g *group) add(file folder.File) { g.files, g.bytes = append(g.files, file), g.bytes+file.Bytes }
