package incremental

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/batch/evidence"
	"github.com/tidemark-stream/tidemark/internal/input/source"
)

// Spark and dbt overwrite a partition, which is a folder named name=value, by deleting its files and writing others with new
// names. A run may come in between, or while only some of the new files are there, so the index remembers that the folder was vacated.

// markVacated takes the paths of the files that are in the input and were known before.
func (x *index) markVacated(known []string, commit int) {
	occupied, returned := map[string]bool{}, map[string]bool{}
	for _, path := range known {
		for _, partition := range source.PartitionFolders(path) {
			occupied[partition] = true
		}
	}
	for _, file := range x.Files {
		if file.Present {
			returned[file.Vacated] = true
		}
	}
	for i := range x.Files {
		file := &x.Files[i]
		if returned[file.Vacated] {
			file.Vacated, file.VacatedAt = "", 0
		}
		for _, partition := range source.PartitionFolders(file.Path) {
			isWider := file.Vacated == "" || len(partition) < len(file.Vacated)
			if !file.Former && !occupied[partition] && isWider {
				file.Vacated, file.VacatedAt = partition, cmp.Or(file.VacatedAt, commit)
			}
		}
	}
}

// vacated gives the files that each partition with new files had before it was vacated.
func (p *Plan) vacated() map[string][]*indexedFile {
	changed, gone := map[string]bool{}, map[string][]*indexedFile{}
	for _, file := range p.Changed {
		for _, partition := range source.PartitionFolders(file.Path) {
			changed[partition] = true
		}
	}
	for i := range p.Index.Files {
		file := &p.Index.Files[i]
		for _, partition := range source.PartitionFolders(file.Path) {
			if changed[partition] && file.Vacated != "" && len(partition) >= len(file.Vacated) {
				gone[partition] = append(gone[partition], file)
			}
		}
	}
	return gone
}

// settleOverwritten lets a partition's new files count in place of its old ones, if they have most of those files' events.
func (s *settlement) settleOverwritten(ctx context.Context) error {
	gone := s.vacated()
	for _, partition := range slices.Sorted(maps.Keys(gone)) { // One comes before those within it.
		old := slices.DeleteFunc(gone[partition], func(f *indexedFile) bool { return f.Vacated == "" })
		if len(old) == 0 {
			continue
		}
		old, v, err := s.judgePartition(ctx, old, s.Index.presentAt(partition))
		if err != nil {
			return err
		}
		switch v {
		case unknown:
			s.unknown = append(s.unknown, "the files in "+partition)
		case corrected:
			s.Report.Overwritten = append(s.Report.Overwritten, partition)
		}
		for _, file := range old {
			file.Vacated, file.VacatedAt = "", 0
			if v == corrected {
				s.Index.supersede(file, s.numbers)
			} else {
				file.RepeatedIn = partition
			}
		}
	}
	s.Index.Files = slices.DeleteFunc(s.Index.Files, func(f indexedFile) bool {
		return !f.Present && f.Last == "" && f.Joined == nil && !f.Former && f.GaveWay == ""
	})
	return nil
}

// judgePartition gives those of the old files whose events the new ones have again, and the verdict on them. It tries them
// all, and then those that left last, since others may have been archived before.
func (s *settlement) judgePartition(ctx context.Context, old, now []*indexedFile) ([]*indexedFile, verdict, error) {
	x := &s.Index
	last := slices.MaxFunc(old, func(a, b *indexedFile) int { return a.VacatedAt - b.VacatedAt }).VacatedAt
	latest := slices.DeleteFunc(slices.Clone(old), func(f *indexedFile) bool { return f.VacatedAt != last })
	chunks, tries := x.chunksOfAll(s.numbers, now), [][]*indexedFile{latest}
	_, rows, _ := x.sum(chunks)
	_, oldRows, _ := x.sum(x.chunksOfAll(s.numbers, old))
	if len(latest) < len(old) && 2*rows > oldRows { // A long history of archived files isn't read.
		tries = [][]*indexedFile{old, latest}
	}
	for _, files := range tries {
		e, err := s.compareChunks(ctx, x.chunksOfAll(s.numbers, files), chunks)
		switch answer := s.Replaced.answer(); {
		case err != nil:
			return nil, unknown, err
		case !e.Again:
		case e.Rolls, e.Weak && answer == rolled, !e.ByID && !s.sharesAFolder(files, now):
			return files, answer, nil
		default:
			return files, corrected, nil
		}
	}
	return nil, undecided, nil
}

// sharesAFolder reports whether a partition's new files are laid out as the old were. If they are only in other partitions
// within it, equal times may be those of other events, as of another sensor.
func (s *settlement) sharesAFolder(old, now []*indexedFile) bool {
	folders := map[string]bool{}
	for _, file := range old {
		folders[source.PartitionFolders(file.Path)[0]] = true
	}
	return slices.ContainsFunc(now, func(file *indexedFile) bool {
		within := source.PartitionFolders(file.Path)
		n, found := s.numbers[file.Last]
		wasRenamed := found && s.Index.Chunks[n].Fresh == nil
		return wasRenamed || len(within) > 0 && folders[within[0]]
	})
}

// settleRewritten is for writers that number their files, as Hive and DuckDB do. If a partition is overwritten with fewer, some
// are corrected and the rest are gone. Those give way too, if the new files have most of their events besides the corrected ones'.
func (s *settlement) settleRewritten(ctx context.Context, partition string, corrected []*indexedFile) error {
	x := &s.Index
	var gone []*indexedFile
	for i := range x.Files {
		file := &x.Files[i]
		within := source.PartitionFolders(file.Path)
		if !file.Present && !file.Former && file.Last != "" && len(within) > 0 && within[0] == partition {
			gone = append(gone, file)
		}
	}
	if gone == nil {
		return nil
	}
	fresh := slices.DeleteFunc(x.chunksOfAll(s.numbers, x.presentAt(partition)), func(n int) bool { return x.Chunks[n].Fresh == nil })
	old, oldErr := s.sightings(ctx, x.chunksOfAll(s.numbers, gone))
	claimed, claimedErr := s.sightings(ctx, x.chunksOfAll(s.numbers, corrected))
	now, err := s.sightings(ctx, fresh)
	if err := cmp.Or(oldErr, claimedErr, err); err != nil || !evidence.Compare(old, evidence.Without(now, claimed)).Again {
		return err
	}
	for _, file := range gone {
		x.supersede(file, s.numbers)
		file.settled = file.Joined == nil
	}
	s.Report.Overwritten = append(s.Report.Overwritten, partition)
	return nil
}
