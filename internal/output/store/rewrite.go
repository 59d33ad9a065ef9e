package store

import (
	"context"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// ReadAll gives the entries of some files of segments, as edit leaves them. That reports whether to keep one, and may be nil.
func ReadAll(ctx context.Context, run folder.Run, files []folder.File, edit func(*Entry) bool) (entries []byte, _ error) {
	segments, err := OpenFiles(ctx, run, files, func(folder.File) bool { return true })
	for i := 0; i < len(segments) && err == nil; i++ {
		entries, err = segments[i].Entries(ctx, entries, edit)
	}
	return entries, err
}

// WriteInPlaceOf writes entries of some files as one that has their bounds. It gives the zero File if there are none.
func WriteInPlaceOf(w *folder.Writer, entries []byte, files []folder.File) (folder.File, error) {
	about := files[0].Bounds()
	for _, file := range files {
		about = about.Hull(file.Bounds())
	}
	written, err := Write(w, entries, func(eventtime.Window) eventtime.Window { return about })
	written.Input = files[0].Input
	return written, err
}

// Thin gives those of a join's records that events from some time on may match.
func Thin(entries []byte, reach timeindex.Reach, from int64) (kept []byte, _ error) {
	var rows []byte
	if err := EachEntry(entries, func(e *Entry) { rows = append(rows, e.Body...) }); err != nil {
		return nil, err
	}
	needed, err := reach.Needs(rows, from)
	if err != nil {
		return nil, err
	}
	err = EachEntry(entries, func(e *Entry) {
		if needed(e.Record()) {
			kept = e.Append(kept)
		}
	})
	return kept, err
}
