// Package archive brings an archive's events, and the records of its joins, into the store of a live folder, in place of those
// that the folder has of the same times.
package archive

import (
	"context"
	"fmt"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/recompute"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// An Import is one backfill's. Set the fields down to Joins.
type Import struct {
	*recompute.Folder
	Times  eventtime.Window
	Events []source.File
	// Joins has the archives of other inputs that are streams, by the names of their joins.
	Joins map[string][]source.File

	// Scanned is what came of the archive's events, and Greatest is the greatest time of those in Times.
	Scanned  folder.Scanned
	Greatest settings.Instant
	// Files is what it has written, and Replaced what that hides.
	Files    []folder.File
	Replaced []folder.Replacement
	// Lacking has a sentence for each part of the time in which the archive has less than the folder.
	Lacking []string

	pending store.Pending
	serial  folder.Serial
	entry   store.Entry
	// balance is, by the start of a part of the time, how many events the folder has and how many the archive.
	balance map[int64][2]int64
}

// Do writes the files. It changes neither the folder nor its summary.
func (im *Import) Do(ctx context.Context) error {
	im.serial, im.balance = im.OwnSerial(), map[int64][2]int64{}
	first := im.serial
	if err := im.takeEvents(ctx); err != nil {
		return err
	}
	im.Replaced = append(im.Replaced, folder.Replacement{Times: im.Times, Before: first})
	for number, side := range im.Progress.Store.Sides {
		join := im.Plan.Joins[number]
		files := im.Joins[join.Name]
		if side.Kind == folder.OwnStream {
			files = im.Events
		}
		if err := im.checkRecords(join, side, files != nil); err != nil {
			return err
		} else if files == nil {
			continue
		}
		if err := im.takeRecords(ctx, number, files); err != nil {
			return fmt.Errorf("the archive of the join %s: %w", join.Name, err)
		}
		im.Replaced = append(im.Replaced, folder.Replacement{Input: join.Name, Times: im.Times, Before: first})
	}
	return im.flush(ctx, 0)
}

func (im *Import) flush(ctx context.Context, least int) error {
	written, err := im.pending.Flush(ctx, im.Run, im.Plan, least)
	im.Files = append(im.Files, written...)
	return err
}

func (im *Import) nextSerial() folder.Serial {
	im.serial.N++
	return im.serial
}

func (im *Import) holds(t int64) bool { return im.Times.Start <= t && t < im.Times.End }

// spec is the job's, for files. An archive is often in another format than the stream.
func (im *Import) spec(stage record.Stage) record.Spec {
	return im.Progress.Store.Spec(im.Settings.ForArchive(), stage)
}
