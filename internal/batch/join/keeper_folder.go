package join

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A Table is a join's in a folder whose summary lists all its files, which are those of its Side.
type Table struct {
	Version
	// IsFirst says that the folder had no version before. Joined names the fields that it gives the events.
	IsFirst bool
	Joined  []string
}

// A Start says whether a run goes on from the folder's table. If it doesn't, it may lose records only if it DiscardsHistory.
type Start struct{ Afresh, DiscardsHistory bool }

// Update is Refresh for the table that a summary lists, if there is one. The result always has the file of its listing.
func (k Keeper) Update(ctx context.Context, earlier *folder.Summary, start Start) (t Table, err error) {
	events, err := record.NewProjection(k.Spec)
	if err != nil {
		return t, err
	}
	join := events.Joins[k.Number].Join
	stored, rejected := filesOf(earlier, join.Name)
	old, err := store.ReadListing(ctx, k.Run, stored.Path)
	if err != nil && !start.DiscardsHistory {
		return t, err
	}
	from := old
	if start.Afresh || stored.Path == "" {
		from, stored, rejected = store.Listing{}, folder.File{}, nil
	}
	files, err := k.List(ctx, from)
	if err == nil {
		t.Version, err = k.Refresh(ctx, from, files)
	}
	if err != nil {
		return t, err
	}
	if lost := lostIn(t.Listing, old); start.Afresh && !start.DiscardsHistory && join.Form != settings.Lookup && lost != "" {
		return t, LossError(join.Name, lost)
	}
	t.IsFirst, t.Joined, t.File = stored.Path == "", events.JoinedFields(join), cmp.Or(t.File, stored)
	written, err := k.writeRejected(ctx, join.Name, t.Rejected)
	t.Side.Files = slices.Concat([]folder.File{t.File}, t.Segments, rejected, written)
	if err == nil && t.Key == nil && len(t.Segments) > 0 {
		t.Key, err = k.someKey(ctx, t.Segments[0])
	}
	return t, err
}

func filesOf(summary *folder.Summary, join string) (listing folder.File, rejected []folder.File) {
	for i := 0; summary != nil && summary.Kind == folder.KindIncremental && i < len(summary.Files); i++ {
		switch file := summary.Files[i]; {
		case file.Input != join:
		case file.Holds(folder.ListingExtension):
			listing = file
		case file.In(folder.Rejected):
			rejected = append(rejected, file)
		}
	}
	return listing, rejected
}

// lostIn names a file that had records which a table made afresh lacks, or gives "".
func lostIn(fresh, old store.Listing) string {
	if old.Retired.Read > 0 {
		return "files from before what --retain keeps"
	}
	for _, was := range old.Files {
		isKept := func(is store.TableFile) bool {
			return is.Hash == was.Hash || is.Size == was.Size && is.Tally.Read == was.Tally.Read || !was.Former && is.Path == was.Path && is.Times.Start <= was.Times.Start
		}
		if was.Rows > 0 && !slices.ContainsFunc(fresh.Files, isKept) {
			return was.Path
		}
	}
	return ""
}

// LossError refuses to read a join's other input afresh.
func LossError(join, files string) error {
	return settings.Usage(fmt.Errorf("the join %s would lose the matches of records that have left its input, or been rotated out of it: %s\n"+
		"put those files or their rotated copies in that input; --full-refresh --discard-history goes ahead without them", join, files))
}

func (k Keeper) writeRejected(ctx context.Context, join string, lines [][]byte) ([]folder.File, error) {
	var pending store.Pending
	for _, line := range lines {
		pending.AddLine(folder.Rejected, join, line, eventtime.Window{})
	}
	return pending.Flush(ctx, k.Run, nil, 0)
}

// someKey is for the notes.
func (k Keeper) someKey(ctx context.Context, file folder.File) (key []string, _ error) {
	segment, err := store.Open(ctx, storage.Join(k.Run.DirOf(file), file.Path), 0)
	if err != nil {
		return nil, err
	}
	err = segment.First(ctx, func(e *store.Entry) { key = record.KeyValues(e.Record().Key) })
	return key, err
}
