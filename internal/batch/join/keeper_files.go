package join

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/batch/evidence"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A table with times goes by the rules for the files of events: what has left the input stays, a copy counts once, and other
// content under an old name is a correction if it has most of the old times, and otherwise follows a rotation.

// content is a file that has just been read.
type content struct {
	store.TableFile
	rows []timeindex.Row
	// stored counts its first rows, which the table has already under its number.
	stored int64
}

// A settlement is the files of the next listing, and what becomes of the stored rows.
type settlement struct {
	*refresh
	listed []store.TableFile
	read   []*content
	// dropped has the numbers of the files whose rows go.
	dropped map[int64]bool
}

func (r *refresh) updateTimed(ctx context.Context) error {
	s := &settlement{refresh: r, listed: slices.Clone(r.old.Files), dropped: map[int64]bool{}}
	replaced, err := s.readChanged(ctx)
	if err != nil {
		return err
	}
	for _, now := range s.read {
		s.findStart(now)
	}
	for _, number := range replaced {
		if err := s.settleReplaced(ctx, number); err != nil {
			return err
		}
	}
	if err := s.settleOverwritten(ctx); err != nil {
		return err
	}
	return s.store(ctx)
}

// readChanged gives the numbers of the listed files that have other content now. Those and the ones that have left become former.
func (s *settlement) readChanged(ctx context.Context) (replaced []int64, _ error) {
	present, known := map[string]source.File{}, map[string]bool{}
	for _, file := range s.files {
		present[file.Path] = file
	}
	for i := range s.listed {
		listed := &s.listed[i]
		switch file, found := present[listed.Path]; {
		case listed.Former:
		case !found:
			listed.Former = true
		case s.old.Fields != s.next.Fields: // The job reads more of each record now.
			s.dropped[listed.Number] = true
		case isSame(*listed, file):
			known[file.Path] = true
		default:
			listed.Former, replaced = true, append(replaced, listed.Number)
		}
	}
	s.files = slices.DeleteFunc(slices.Clone(s.files), func(file source.File) bool { return known[file.Path] })
	if len(s.files) == 0 {
		return nil, nil
	}
	if err := s.prepare(ctx); err != nil {
		return nil, err
	}
	for n := range s.files {
		now, err := s.readContent(ctx, n)
		if err != nil {
			return nil, err
		}
		s.read = append(s.read, now)
	}
	s.finish()
	if s.old.Tally().Read > 0 { // A later file may lack a field by chance.
		return replaced, nil
	}
	return replaced, s.checkFields()
}

func (s *settlement) readContent(ctx context.Context, n int) (now *content, err error) {
	now, s.table = new(content), tableRows{}
	if now.TableFile, err = s.readListed(ctx, n); err != nil {
		return nil, err
	}
	now.Number, now.Times = -1, eventtime.Window{Start: eventtime.EndOfTime, End: eventtime.BeginningOfTime}
	for _, piece := range s.table.pieces {
		_ = timeindex.Each(piece, func(row timeindex.Row) { // They have just been written.
			now.rows, now.Hash = append(now.rows, row), s.hashAfter(now.Hash, row)
			now.Times = now.Times.Hull(eventtime.Window{Start: row.Time.Millis, End: row.Time.Millis + 1})
		})
	}
	now.Rows = int64(len(now.rows))
	return now, nil
}

// hashAfter stands for some rows, given the hash of all but the last.
func (s *settlement) hashAfter(before uint64, row timeindex.Row) uint64 {
	s.object = row.Append(s.object[:0])
	return xxh3.HashSeed(s.object, before)
}

// findStart lets a file take over the longest former content that it starts with, as one that has grown or has been renamed does.
func (s *settlement) findStart(now *content) {
	formers := map[[2]uint64]int{}
	for i, listed := range s.listed {
		if listed.Former && !s.dropped[listed.Number] {
			formers[[2]uint64{uint64(listed.Rows), listed.Hash}] = i
		}
	}
	at, hash := -1, uint64(0)
	for n := 0; n < len(now.rows) && len(formers) > 0; n++ {
		hash = s.hashAfter(hash, now.rows[n])
		if i, found := formers[[2]uint64{uint64(n + 1), hash}]; found {
			at = i
		}
	}
	if at >= 0 {
		now.Number, now.stored = s.listed[at].Number, s.listed[at].Rows
		s.listed = slices.Delete(s.listed, at, at+1)
	}
}

func (s *settlement) settleReplaced(ctx context.Context, number int64) error {
	at := slices.IndexFunc(s.listed, func(f store.TableFile) bool { return f.Number == number })
	if at < 0 {
		return nil
	}
	former := s.listed[at]
	place := slices.IndexFunc(s.read, func(c *content) bool { return c.Path == former.Path })
	now := s.read[place]
	if now.Tally.Read == 0 { // It stands until the file has content again.
		s.listed[at].File, s.listed[at].Former, s.listed[at].Emptied = now.File, false, true
		s.read = slices.Delete(s.read, place, place+1)
		return nil
	}
	e, stored, err := s.compare(ctx, []store.TableFile{former}, []*content{now})
	answer := s.keeper.Replaced
	switch {
	case err != nil:
		return err
	case former.Rows == 0, e.Again && !e.Rolls && (!e.Weak || !former.Emptied && answer != "rotated"):
		s.dropped[number] = true
	case !e.Rolls && s.takeRotated(ctx, former), stored == 0, former.Emptied && answer == "", answer == "rotated":
	case answer == "corrected":
		s.dropped[number] = true
	default:
		return settings.Usage(fmt.Errorf("other content has taken the place of %s, and nothing shows whether the old records should stay, so nothing is committed\n"+
			"give --replaced rotated to keep them, as for a log or a rolling export, or --replaced corrected to drop them; a job file takes replaced: too", former.Path))
	}
	return nil
}

// takeRotated looks outside the input for a rotation that starts with former content. That takes its place, with what it gained since.
func (s *settlement) takeRotated(ctx context.Context, former store.TableFile) bool {
	for _, file := range source.Beside(ctx, former.Path, []source.Input{s.Input}) {
		if file.Path == former.Path || !source.IsRotationOf(file.Path, former.Path) {
			continue
		}
		rejected := len(s.next.Rejected)
		s.files = append(s.files, file)
		copied, err := s.readContent(ctx, len(s.files)-1)
		hash := uint64(0)
		for n := 0; err == nil && n < len(copied.rows) && int64(n) < former.Rows; n++ {
			hash = s.hashAfter(hash, copied.rows[n])
		}
		if err != nil || hash != former.Hash { // One that can't be read is no copy.
			s.next.Rejected = s.next.Rejected[:rejected]
			continue
		}
		copied.Path, copied.Former, copied.Number, copied.stored = former.Path, true, former.Number, former.Rows
		s.listed = slices.DeleteFunc(s.listed, func(f store.TableFile) bool { return f.Number == former.Number })
		s.read = append(s.read, copied)
		return true
	}
	return false
}

func folderOf(file string) string { return path.Dir(filepath.ToSlash(file)) }

// settleOverwritten lets the new files of a partition count in place of the old ones, if none of those is left and they have
// most of their times.
func (s *settlement) settleOverwritten(ctx context.Context) error {
	arrived := map[string][]*content{}
	for _, now := range s.read {
		if dir := folderOf(now.Path); source.IsPartition(dir) && !now.Former {
			arrived[dir] = append(arrived[dir], now)
		}
	}
	for dir, now := range arrived {
		old := slices.DeleteFunc(slices.Clone(s.listed), func(f store.TableFile) bool { return folderOf(f.Path) != dir || s.dropped[f.Number] })
		if len(old) == 0 || slices.ContainsFunc(old, func(f store.TableFile) bool { return !f.Former }) {
			continue
		}
		e, _, err := s.compare(ctx, old, now)
		if err != nil {
			return err
		}
		for i := 0; i < len(old) && e.Again && (!e.Rolls || s.keeper.Replaced == "corrected"); i++ {
			s.dropped[old[i].Number] = true
		}
	}
	return nil
}

// eachStored visits the rows that the table has of some files.
func (s *settlement) eachStored(ctx context.Context, files []store.TableFile, visit func(timeindex.Row)) error {
	var times windowing.Spans
	numbers := map[int64]bool{}
	for _, file := range files {
		times.Add(store.SpanOf(file.Times))
		numbers[file.Number] = true
	}
	segments, err := store.OpenFiles(ctx, s.Run, s.old.Segments, func(file folder.File) bool { return store.Overlaps(times, store.SpanOf(file.Bounds())) })
	for i := 0; i < len(segments) && err == nil; i++ {
		err = segments[i].Each(ctx, times, func(e *store.Entry) {
			if numbers[e.Serial.Batch] {
				visit(e.Record())
			}
		})
	}
	return err
}

// compare also counts the rows that the table still has of the old files.
func (s *settlement) compare(ctx context.Context, old []store.TableFile, now []*content) (_ evidence.Evidence, stored int, _ error) {
	var before, after []evidence.Sighting
	err := s.eachStored(ctx, old, func(row timeindex.Row) { before = append(before, evidence.Sighting{Time: row.Time.Millis}) })
	for _, c := range now {
		for _, row := range c.rows {
			after = append(after, evidence.Sighting{Time: row.Time.Millis})
		}
	}
	return evidence.Compare(before, after), len(before), err
}

// repeatable counts, by their hashes, the rows of a path's former contents that its present one may repeat, as a rolling export does.
func (s *settlement) repeatable(ctx context.Context, now *content) (map[uint64]int, error) {
	rows := map[uint64]int{}
	formers := slices.DeleteFunc(slices.Clone(s.listed), func(f store.TableFile) bool {
		return f.Path != now.Path || !f.Former || s.dropped[f.Number] || !f.Times.Overlaps(now.Times)
	})
	err := s.eachStored(ctx, formers, func(row timeindex.Row) { rows[s.hashAfter(0, row)]++ })
	return rows, err
}

// store writes the new rows, and makes the next listing.
func (s *settlement) store(ctx context.Context) error {
	if err := s.dropRows(ctx); err != nil {
		return err
	}
	var entries []byte
	for _, now := range s.read {
		if now.Number < 0 {
			now.Number = s.next.NextFile
			s.next.NextFile++
		}
		repeatable, err := s.repeatable(ctx, now)
		for n := 0; n < len(now.rows) && err == nil; n++ {
			if hash := s.hashAfter(0, now.rows[n]); repeatable[hash] > 0 {
				repeatable[hash]--
				now.Tally.Duplicate++
			} else if int64(n) >= now.stored {
				entries = s.add(entries, now.rows[n], folder.Serial{Batch: now.Number, N: int64(n)})
			}
			if len(entries) >= store.FullSegment {
				entries, err = entries[:0], s.writeSegment(ctx, entries)
			}
		}
		if err != nil {
			return err
		}
	}
	s.listed = slices.DeleteFunc(s.listed, func(f store.TableFile) bool { return s.dropped[f.Number] })
	for _, now := range s.read {
		s.listed = append(s.listed, now.TableFile)
	}
	s.sortListed()
	s.next.Listing.Files = s.listed
	return cmp.Or(s.writeSegment(ctx, entries), s.tidy(ctx))
}

// sortListed puts the files in the input's order, each after what it held before.
func (s *settlement) sortListed() {
	isPresent := func(f store.TableFile) int {
		if f.Former {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(s.listed, func(a, b store.TableFile) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), isPresent(a)-isPresent(b), cmp.Compare(a.Number, b.Number))
	})
}
