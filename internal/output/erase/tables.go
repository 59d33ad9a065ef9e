package erase

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
)

// Tables takes what a summary has as forgotten out of every version of a live folder's tables. The journal names those, so each
// file is replaced in one write.
func Tables(ctx context.Context, run folder.Run, summary *folder.Summary, erased *Counts) error {
	files, err := storage.List(ctx, storage.Join(run.Dir, folder.Tables))
	match, inputs := NewStored(summary), map[string]string{}
	for i := 0; i < len(files) && err == nil; i++ {
		if name, _ := storage.Within(run.Dir, files[i].Path); strings.HasSuffix(name, folder.ListingExtension) && !strings.HasPrefix(path.Base(name), ".") {
			var listing store.Listing
			listing, err = store.ReadListing(ctx, run, name)
			inputs[name] = ""
			for _, segment := range listing.Segments {
				inputs[segment.Path] = segment.Input
			}
		}
	}
	for i := 0; i < len(files) && err == nil; i++ {
		name, _ := storage.Within(run.Dir, files[i].Path)
		switch input, isListed := inputs[name]; {
		case !isListed: // A job that was killed has left it.
			err = storage.RemoveAll(ctx, files[i].Path)
		case input != "":
			err = match.rewriteTable(ctx, run, folder.File{Path: name, Input: input}, &erased.Stored)
		}
	}
	return err
}

func (s *Stored) rewriteTable(ctx context.Context, run folder.Run, file folder.File, erased *int64) error {
	before := *erased
	entries, err := store.ReadAll(ctx, run, []folder.File{file}, s.Entries(file.Input, erased))
	if err != nil || *erased == before {
		return err
	}
	var writeErr error
	err = store.Encode(entries, func(_ int64, _ eventtime.Window, parts ...[]byte) {
		writeErr = storage.WriteFile(ctx, storage.Join(run.Dir, file.Path), storage.Durable, parts...)
	})
	return cmp.Or(err, writeErr)
}

// table takes the file of a listing whose segments the summary has too.
func (r rewriter) table(ctx context.Context, erased *int64, summary *folder.Summary) error {
	listing, err := store.ReadListing(ctx, r.run, r.file.Path)
	before, match := *erased, NewStored(summary)
	for i := 0; i < len(listing.Segments) && err == nil; i++ {
		at := slices.IndexFunc(summary.Files, func(file folder.File) bool { return file.Path == listing.Segments[i].Path })
		if at < 0 {
			return fmt.Errorf("%s names %s, which the summary doesn't list; restore the folder from a backup", r.file.Path, listing.Segments[i].Path)
		}
		err = rewriter{r.run, &summary.Files[at], at}.entries(ctx, erased, match, nil)
		listing.Segments[i] = summary.Files[at]
	}
	if err != nil || *erased == before {
		return err
	}
	listing.Segments = slices.DeleteFunc(listing.Segments, func(file folder.File) bool { return file.Path == "" })
	written, err := listing.Write(r.create(ctx, folder.State))
	written.Input, written.Commit, written.CommittedAt = r.file.Input, r.file.Commit, r.file.CommittedAt
	*r.file = written
	return err
}

// Notes clears the keys that the notes of a live folder's joins quote, where one is forgotten.
func (s *Stored) Notes(summary *folder.Summary, sides []folder.Side) {
	for i := range sides {
		s.Keys(&sides[i].Key, &sides[i].Counts)
	}
	for name, join := range summary.Joins {
		if s.Text([]byte(join.Fault)) {
			join.Fault = ""
			summary.Joins[name] = join
		}
	}
}

// Keys clears the keys that are kept for a join's notes, where one is forgotten. It reports whether there were any.
func (s *Stored) Keys(own *[]string, counts *record.JoinCounts) (found bool) {
	for _, key := range []*[]string{own, &counts.Miss.Key, &counts.Padded[0], &counts.Padded[1]} {
		if s.Text([]byte(strings.Join(*key, " "))) {
			*key, found = nil, true
		}
	}
	if found {
		counts.Padded = [2][]string{}
	}
	return found
}
