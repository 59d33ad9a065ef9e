package keep

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/job/incremental"
	"github.com/tidemark-stream/tidemark/internal/job/live"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A ForgetReport is what was Erased, or would be.
type ForgetReport struct {
	Summary *folder.Summary `json:"-"`
	Erased  erase.Counts    `json:"erased"`
	// Keyed says that the field is one of the keys, so that results were erased too.
	Keyed bool `json:"keyed"`
	// StillIn names the files that have the same text elsewhere, such as in another field.
	StillIn []string `json:"still_in"`
}

// Forget erases the records and results in which a field has a value, and makes later runs leave it out. Where it is
// the first or last value under another key, it becomes null.
func Forget(ctx context.Context, dir, field, value string, dryRun bool) (report ForgetReport, err error) {
	open := revise
	if dryRun {
		open = try
	}
	err = open(ctx, dir, func(run folder.Run, summary *folder.Summary) (err error) {
		if live.HasSupplies(summary) {
			return settings.Usage(fmt.Errorf("a backfill has left events for the job of %s; run the job until it has added them, and then forget", dir))
		}
		field, report.Keyed = asKey(summary, field)
		if erasure := folder.ErasureOf(field, value); !slices.Contains(summary.Forgotten, erasure) {
			summary.Forgotten = append(summary.Forgotten, erasure)
		}
		compiled, err := plan.Of(summary.Settings)
		if err != nil {
			return err
		}
		for _, erasure := range folder.ThroughJoins(folder.Erasures{folder.ErasureOf(field, value)}, compiled) {
			report.Keyed = report.Keyed || slices.Contains(summary.KeyFields(), erasure.Field)
		}
		report.Erased, err = erase.Files(ctx, run, summary)
		if err == nil && summary.Kind == folder.KindIncremental {
			err = incremental.Forget(ctx, run, summary, &report.Erased)
		} else if err == nil && summary.Kind == folder.KindLive {
			err = live.ForgetNotes(summary)
		}
		if report.Summary = summary; err != nil || dryRun {
			return err
		}
		if report.Erased.Panes+report.Erased.Blanked > 0 {
			// A retraction would have to name the key, and a blanked pane keeps its revision. So copies must start again.
			summary.Lineage = folder.NewLineage()
		}
		if report.Summary, err = run.Revise(ctx, summary); err == nil && summary.Kind == folder.KindLive {
			err = live.ForgetJournal(ctx, run, summary, &report.Erased)
		}
		return err
	})
	if err == nil && !dryRun {
		report.StillIn, err = filesWith(ctx, dir, value)
	}
	return report, err
}

// asKey gives a field as the folder's keys spell it, if it is one of them.
func asKey(summary *folder.Summary, field string) (string, bool) {
	keys := summary.KeyFields()
	if slices.Contains(keys, field) {
		return field, true
	}
	for _, key := range keys {
		if jsonfields.Alike([]byte(key), field) || summary.HasSessionIDs() && field == "session_id" {
			return key, true
		}
	}
	return field, false
}

// shortestSought is the size from which a value is unlikely to turn up by chance.
const shortestSought = 6

// filesWith searches every file of the folder, whatever it is.
func filesWith(ctx context.Context, dir, value string) (names []string, err error) {
	if len(value) < shortestSought {
		return nil, nil
	}
	quoted := jsonfields.AppendString(nil, value)
	files, err := storage.List(ctx, dir)
	for i := 0; i < len(files) && err == nil; i++ {
		var found bool
		if found, err = holds(ctx, files[i], []byte(value), quoted[1:len(quoted)-1]); found {
			names = append(names, files[i].Path)
		}
	}
	return names, err
}

func holds(ctx context.Context, file storage.File, plain, quoted []byte) (bool, error) {
	const step = 4 << 20
	for offset := int64(0); offset < file.Size; offset += step {
		data := make([]byte, min(step+int64(len(quoted)), file.Size-offset))
		if err := storage.ReadAt(ctx, file.Path, data, offset); errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return false, err
		} else if bytes.Contains(data, plain) || bytes.Contains(data, quoted) {
			return true, nil
		}
	}
	return false, nil
}
