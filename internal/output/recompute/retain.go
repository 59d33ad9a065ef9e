package recompute

import (
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// Expire gives the segments that retention lets go at a cut-off, and writes what must stay of them: for a join that is as-of
// unlimited, each key's latest record.
func Expire(ctx context.Context, run folder.Run, summary *folder.Summary, before settings.Instant) (dropped, written []folder.File, _ error) {
	f, err := Open(run, summary)
	if err != nil || f.Progress.Store == nil {
		return nil, nil, err
	}
	from := f.KeptFrom(before, f.Progress)
	segments := func(chosen func(folder.File) bool) []folder.File {
		return slices.DeleteFunc(slices.Clone(summary.Files), func(file folder.File) bool { return !from.Known || !file.IsSegment() || !chosen(file) })
	}
	dropped = segments(func(file folder.File) bool { return file.To.Millis <= from.Millis })
	for _, join := range f.Joins {
		old := segments(func(file folder.File) bool { return file.Input == join.Name && file.From.Millis < from.Millis })
		if join.Form != settings.AsOf || !join.Search().Unlimited() || len(old) == 0 || before == summary.ExpiredBefore {
			continue
		}
		entries, err := store.ReadAll(ctx, run, old, func(e *store.Entry) bool { return !f.isReplaced(join.Name, e) })
		if err == nil {
			entries, err = store.Thin(entries, join.Search(), from.Millis)
		}
		if err != nil {
			return nil, nil, err
		}
		thinned, err := store.WriteInPlaceOf(run.WithOwnName().CreateNamed(ctx, folder.State, 0, folder.RecordsExtension), entries, old)
		if err != nil {
			return nil, nil, err
		}
		dropped, written = append(dropped, old...), append(written, thinned)
	}
	return dropped, slices.DeleteFunc(written, func(file folder.File) bool { return file.Path == "" }), nil
}
