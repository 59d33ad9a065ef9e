package incremental

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/evidence"
	"github.com/tidemark-stream/tidemark/internal/batch/join"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// The events are joined to what the other input holds now, so a record that has left it would take its matches along. The
// folder keeps a listing of that input, by which a run tells such a loss from a correction, and refuses it.

const listingExtension = ".listing"

// A sideFile is a file of a join's other input. Each of its records has a short hash of its key as its id, and in a lookup
// the time 0.
type sideFile struct {
	storage.File
	records []evidence.Sighting
}

type listing []sideFile

func (l listing) encode() (data []byte) {
	for _, file := range l {
		data = wire.AppendBytes(wire.AppendBytes(data, []byte(file.Path)), []byte(file.Version))
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(file.Size)), uint64(len(file.records)))
		var last int64
		for _, r := range file.records {
			data, last = binary.AppendVarint(binary.AppendUvarint(data, r.ID), r.Time-last), r.Time
		}
	}
	return data
}

func decodeListing(data []byte) (l listing, _ error) {
	in := wire.NewReader(data)
	for in.More() {
		file := sideFile{File: storage.File{Path: string(in.Bytes()), Version: string(in.Bytes()), Size: int64(in.Uint())}}
		var r evidence.Sighting
		for n := in.Uint(); n > 0 && in.Err() == nil; n-- {
			r = evidence.Sighting{ID: in.Uint(), Time: r.Time + in.Int()}
			file.records = append(file.records, r)
		}
		l = append(l, file)
	}
	return l, in.Err()
}

func (l listing) byPath() map[string]sideFile {
	files := map[string]sideFile{}
	for _, file := range l {
		files[file.Path] = file
	}
	return files
}

func (f sideFile) isAsListed(file storage.File) bool {
	return f.Path == file.Path && f.Size == file.Size && f.Version == file.Version
}

// A sideHistory looks after the listing of one join, whose task has given the side.
type sideHistory struct {
	*Plan
	join settings.Join
	task join.Task
	side join.Side
}

// keep gives the file of the listing as it is now, unless matches would be lost.
func (h sideHistory) keep(ctx context.Context, earlier *folder.Summary) (stored folder.File, err error) {
	var old listing
	if earlier != nil && earlier.Kind == folder.KindIncremental && !h.DiscardHistory {
		if stored, old, err = h.load(ctx, earlier); err != nil {
			return stored, err
		}
	}
	now, changed, err := h.list(ctx, old)
	if err != nil || !changed {
		return stored, err
	}
	if lost := h.lost(old, now); lost != nil {
		return stored, h.refusal(someOf(lost))
	}
	w := h.Job.Run.CreateNamed(ctx, folder.State, h.task.Number, listingExtension)
	defer w.Discard()
	w.WriteColumns(int64(len(now)), now.encode())
	stored, err = w.CloseOne()
	stored.Input = h.join.Name
	return stored, err
}

func (h sideHistory) load(ctx context.Context, earlier *folder.Summary) (folder.File, listing, error) {
	for _, file := range earlier.Files {
		if file.Input == h.join.Name && strings.HasSuffix(file.Path, listingExtension) {
			data, err := folder.ReadWhole(ctx, h.Job.Run.Dir, file)
			old, damage := decodeListing(data)
			return file, old, cmp.Or(err, damage)
		}
	}
	// A folder from before format 4 has only the number of records.
	if h.join.Form != settings.Lookup && h.side.Read < earlier.Joins[h.join.Name].Read && h.Replaced != Corrected {
		return folder.File{}, nil, h.refusal(h.join.Input)
	}
	return folder.File{}, nil, nil
}

func (h sideHistory) refusal(names string) error {
	return settings.Usage(fmt.Errorf("the join %s would lose the matches of records that have left its input, or been rotated out of it: %s\n"+
		"put those files or their rotated copies in that input; give --replaced corrected if a file was corrected under its old name; "+
		"--full-refresh --discard-history goes ahead without them", h.join.Name, names))
}

// list reads only the files that the old listing doesn't have as they are, but all in a full refresh, whose settings may be others.
func (h sideHistory) list(ctx context.Context, old listing) (now listing, changed bool, _ error) {
	var paths []string
	for _, file := range old {
		paths = append(paths, file.Path)
	}
	input := h.task.Input
	input.Path = source.Respell(input.Path, paths)
	files, err := input.Files(ctx, h.Job.Run.Dir)
	if err != nil {
		return nil, false, err
	}
	var records *record.JoinSide
	known := old.byPath()
	for _, file := range files {
		listed := known[file.Path]
		if listed.isAsListed(file.File) && !h.FullRefresh {
			now = append(now, listed)
			continue
		}
		if records == nil {
			if records, err = h.newSide(ctx, files); err != nil {
				return nil, false, err
			}
		}
		if listed, err = h.read(ctx, records, file); err != nil {
			return nil, false, err
		}
		now = append(now, listed)
	}
	return now, records != nil || len(now) != len(old), nil
}

func (h sideHistory) newSide(ctx context.Context, files []source.File) (*record.JoinSide, error) {
	job := h.task.Spec
	job.UnitBySize = h.side.UnitBySize
	spec, err := record.SideSpec(job, h.join, h.side.Table.Self)
	if err != nil {
		return nil, err
	}
	sample, err := record.TakeSample(ctx, files, spec)
	if err != nil {
		return nil, err
	}
	spec.Units = sample.Units
	return record.NewJoinSide(job, h.join, h.side.Table.Self, spec)
}

func (h sideHistory) read(ctx context.Context, side *record.JoinSide, file source.File) (sideFile, error) {
	listed := sideFile{File: file.File}
	err := side.Read(ctx, file, func() error {
		for _, row := range side.Events.Rows {
			if !side.HasKey(row) {
				continue
			}
			s := evidence.Sighting{ID: xxh3.Hash(side.Events.Keys.Of(row))>>29 | 1} // It takes five bytes.
			if h.join.Form != settings.Lookup {
				s.Time = side.Events.Time[row]
			}
			listed.records = append(listed.records, s)
		}
		return nil
	})
	return listed, err
}

// lost names the old files that had records which are in no file now, unless those were corrected.
func (h sideHistory) lost(old, now listing) (names []string) {
	lookup, current := h.join.Form == settings.Lookup, now.byPath()
	if lookup && len(old) == 1 && len(now) == 1 {
		return nil
	}
	var held []evidence.Sighting
	for _, file := range old {
		successor, present := current[file.Path]
		grown := len(successor.records) >= len(file.records) && slices.Equal(successor.records[:len(file.records)], file.records)
		if grown || present && (lookup || file.isAsListed(successor.File)) {
			continue
		}
		if held == nil {
			held = now.sortedRecords()
		}
		isGone := func(s evidence.Sighting) bool {
			_, found := slices.BinarySearchFunc(held, s, bySighting)
			return !found
		}
		if !slices.ContainsFunc(file.records, isGone) {
			continue
		}
		if present && !h.isCorrected(file, successor) || !present && !h.isOverwritten(folderOf(file.Path), old, now) {
			names = append(names, file.Path)
		}
	}
	return names
}

func bySighting(a, b evidence.Sighting) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.ID, b.ID))
}

func (l listing) sortedRecords() (all []evidence.Sighting) {
	for _, file := range l {
		all = append(all, file.records...)
	}
	slices.SortFunc(all, bySighting)
	return all
}

// compare goes by keys in a lookup, and otherwise by time.
func (h sideHistory) compare(old, now []evidence.Sighting) evidence.Evidence {
	if h.join.Form == settings.Lookup {
		return evidence.Compare(old, now)
	}
	times := func(records []evidence.Sighting) (all []evidence.Sighting) {
		for _, r := range records {
			all = append(all, evidence.Sighting{Time: r.Time})
		}
		return all
	}
	return evidence.Compare(times(old), times(now))
}

func (h sideHistory) isCorrected(old, now sideFile) bool {
	e := h.compare(old.records, now.records)
	if e.Again && !e.Rolls {
		return !e.Weak || h.Replaced != Rotated
	}
	return h.Replaced == Corrected && len(now.records) > 0
}

func folderOf(file string) string { return path.Dir(filepath.ToSlash(file)) }

// isOverwritten reports whether the files of a partition, or of a lookup's folder, have all given way to new ones with most of
// their records.
func (h sideHistory) isOverwritten(dir string, old, now listing) bool {
	var before, after []evidence.Sighting
	known := old.byPath()
	for _, file := range now {
		if _, stayed := known[file.Path]; folderOf(file.Path) == dir && stayed {
			return false
		} else if folderOf(file.Path) == dir {
			after = append(after, file.records...)
		}
	}
	for _, file := range old {
		if folderOf(file.Path) == dir {
			before = append(before, file.records...)
		}
	}
	e := h.compare(before, after)
	if h.join.Form == settings.Lookup {
		return e.Again
	}
	return source.IsPartition(dir) && e.Again && !e.Rolls
}
