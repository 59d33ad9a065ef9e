package incremental

import (
	"context"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
)

// Each copy of a rolling export repeats some records of the one before. The events of the earlier copies stay, so the rows of
// those repeats are excluded as duplicates.

// markRepeats does that for the run's new chunks.
func (s *settlement) markRepeats(ctx context.Context) error {
	x, earlier := &s.Index, map[string][]int{}
	for _, file := range x.Files {
		if file.RepeatedIn != "" && !file.Present {
			earlier[file.RepeatedIn] = append(earlier[file.RepeatedIn], x.chunksOf(s.numbers, file)...)
		}
	}
	for _, place := range slices.Sorted(maps.Keys(earlier)) {
		now := x.chunksOfAll(s.numbers, x.presentAt(place))
		old := slices.DeleteFunc(earlier[place], func(n int) bool { return slices.Contains(now, n) })
		if err := s.markRepeatsOf(ctx, slices.Compact(slices.Sorted(slices.Values(old))), now); err != nil {
			return err
		}
	}
	return nil
}

// presentAt gives the file with a path, or those below it.
func (x *index) presentAt(place string) (files []*indexedFile) {
	for i := range x.Files {
		file := &x.Files[i]
		if _, below := storage.Within(place, file.Path); file.Present && (below || file.Path == place) {
			files = append(files, file)
		}
	}
	return files
}

// chunksOfAll gives each once, in order.
func (x *index) chunksOfAll(numbers map[string]int, files []*indexedFile) (chunks []int) {
	for _, file := range files {
		chunks = append(chunks, x.chunksOf(numbers, *file)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(chunks)))
}

// A repeatable counts the old records that no later one has repeated yet.
type repeatable map[uint64]int

// identities gives what a row is known by: its record, or else all that is kept of that. A row that an older release
// stored has only the second.
func identities(r *row, keyHash uint64) [2]uint64 {
	kept := xxh3.HashSeed(r.values, keyHash+r.id.Lo+uint64(r.Time)*0x9e3779b97f4a7c15+uint64(r.Cursor))
	switch {
	case r.present:
		return [2]uint64{r.recordHash(), kept}
	case r.digest == 0:
		return [2]uint64{kept, kept}
	}
	return [2]uint64{r.digest + keyHash, kept}
}

// take reports whether a row is a repeat.
func (old repeatable) take(r *row, keyHash uint64) bool {
	for _, identity := range identities(r, keyHash) {
		if old[identity] > 0 {
			old[identity]--
			return true
		}
	}
	return false
}

func (s *settlement) markRepeatsOf(ctx context.Context, old, now []int) error {
	x := &s.Index
	fresh := slices.DeleteFunc(slices.Clone(now), func(n int) bool { return x.Chunks[n].Fresh == nil })
	_, _, times := x.sum(fresh)
	left := repeatable{}
	for i, n := range slices.Concat(old, now) {
		c, isOld := &x.Chunks[n], i < len(old)
		if c.Fresh != nil && !isOld || !overlap(times, c.Times) {
			continue
		}
		err := s.Job.visit(ctx, c, func(_ int, r *row, keyHash uint64, _ status) error {
			if isOld && r.excluded != duplicate {
				left[identities(r, keyHash)[0]]++
			} else if !isOld && r.excluded == duplicate {
				left.take(r, keyHash)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for i := 0; i < len(fresh) && len(left) > 0; i++ {
		if err := s.Job.excludeRepeats(ctx, &x.Chunks[fresh[i]], left); err != nil {
			return err
		}
	}
	return nil
}

func overlap(a, b scan.TimeSpan) bool { return a.Known && Range{a.Least, a.Greatest}.overlaps(b) }

// repeatShards is above the number of any chunk, and below screenShards.
const repeatShards = 1 << 29

// excludeRepeats writes a new chunk's rows again, if it has any repeats.
func (j Job) excludeRepeats(ctx context.Context, c *chunk, old repeatable) error {
	var (
		rows    rowsWriter
		repeats bool
	)
	err := j.visit(ctx, c, func(_ int, r *row, keyHash uint64, _ status) error {
		if r.excluded != duplicate && old.take(r, keyHash) {
			r.excluded, repeats = duplicate, true
			c.Repeats = c.Repeats || r.id.Lo == 0
		}
		rows.add(r)
		return nil
	})
	if err != nil || !repeats {
		return err
	}
	j.FirstShard = repeatShards
	c.Rows, err = j.writeState(ctx, c, ".rows", c.Rows.Records, rows.keys, rows.ids, rows.rest)
	return err
}
