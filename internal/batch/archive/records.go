package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/operator"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// checkRecords refuses a join for which neither the folder nor an archive has the records.
func (im *Import) checkRecords(join settings.Join, side folder.Side, hasArchive bool) error {
	expired := im.Summary.ExpiredBefore.Known && im.Times.Start < im.Summary.ExpiredBefore.Millis && join.Form != settings.Lookup
	switch {
	case hasArchive && !side.Kind.IsStream():
		return settings.Usage(fmt.Errorf("the other input of the join %s is a table, which the job keeps whole, so it takes no archive; add the records to %s", join.Name, join.Input))
	case expired && !hasArchive && side.Kind.IsStream():
		return settings.Usage(fmt.Errorf("retention has dropped the records of the join %s before %v, so earlier events would find no match; give --join-archive %[1]s=FILES, or --from %[2]v",
			join.Name, im.Summary.ExpiredBefore))
	case expired && !hasArchive:
		return settings.Usage(fmt.Errorf("retention has dropped the records of the join %s before %v, so earlier events would find no match; give --from %[2]v", join.Name, im.Summary.ExpiredBefore))
	}
	return nil
}

// takeRecords replaces those of the import's times. Of the others that its events may match, it adds what the folder lacks.
func (im *Import) takeRecords(ctx context.Context, number int, files []source.File) error {
	var has, gets int64
	join, stored := im.Plan.Joins[number], map[wire.Hash]bool{}
	identity := func(row timeindex.Row) wire.Hash { return wire.HashOf(row.Time.Append(slices.Clip(row.Key))) }
	needed := join.Search().Records(im.Times)
	err := im.EachRecord(ctx, number, im.Times, func(e *store.Entry) {
		if im.holds(e.Time) {
			has++
		} else {
			stored[identity(e.Record())] = true
		}
	})
	if err != nil {
		return err
	}
	var entry store.Entry
	err = im.readRecords(ctx, number, files, func(row timeindex.Row) {
		t := row.Time.Millis
		if im.holds(t) {
			gets++
		} else if t < needed.Start || t >= needed.End || im.isAhead(number, t) || stored[identity(row)] {
			return
		}
		entry.Serial = im.nextSerial()
		entry.SetRecord(row)
		im.pending.AddRecord(join.Name, &entry)
		if !im.holds(t) {
			im.pending.AddChange(store.ChangeOfRecord(number, join, row))
		}
	})
	if gets < has && im.Progress.Store.Sides[number].Kind == folder.OtherStream {
		im.Lack(im.Times, "record", has, gets)
		im.Lacking[len(im.Lacking)-1] = "in the join " + join.Name + ", " + im.Lacking[len(im.Lacking)-1]
	}
	im.pending.AddChange(store.Change{Kind: store.OfTimes, Times: join.Search().Events(im.Times)})
	return err
}

// isAhead reports whether the job's own input is yet to bring a record. With no id, its event would match the archive's copy.
func (im *Import) isAhead(number int, t int64) bool {
	return im.Progress.Store.Sides[number].Self && !im.Progress.Ended && t >= im.Progress.Watermark.Millis
}

func (im *Import) readRecords(ctx context.Context, number int, files []source.File, visit func(timeindex.Row)) error {
	job, join, self := im.spec(record.Whole), im.Plan.Joins[number], im.Progress.Store.Sides[number].Self
	spec, err := record.SideSpec(job, join, self)
	if err != nil {
		return err
	}
	sample, err := record.TakeSample(ctx, files, spec)
	if err = cmp.Or(err, sample.Require(join.At)); err != nil {
		return err
	}
	spec.Units = sample.Units
	side, err := record.NewJoinSide(job, join, self, spec)
	var payload []byte
	erased := erase.NewStored(im.Summary)
	for i := 0; i < len(files) && err == nil; i++ {
		side.Now = time.Now().UnixMilli()
		err = side.Read(ctx, files[i], func() error {
			for _, n := range side.Events.Rows {
				row := operator.RowOf(side, payload[:0], n, 0)
				payload = row.Payload
				if keep, _ := erased.Row(number, &row); keep && side.HasKey(n) {
					visit(row)
				}
			}
			return im.flush(ctx, store.FullSegment)
		})
	}
	return err
}
