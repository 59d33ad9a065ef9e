package join

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Keeper keeps a stored table up to date with the files of a join's other input, for incremental and live jobs. A lookup is
// replaced whole. A table with times keeps the records of files that leave or are rotated.
type Keeper struct {
	// The task's Rules are not used, since no record of a table is late.
	Task
	// Area is where the table's files go.
	Area folder.Area
	// Replaced is "rotated" or "corrected", for other content under a known name where nothing shows which. With neither, that is refused.
	Replaced string
	// Erased is nil unless a value has been forgotten.
	Erased *erase.Stored
	// ExpiredBefore is the time before which events need no match any more.
	ExpiredBefore settings.Instant
}

// A Version is what a keeper has made of the files.
type Version struct {
	Side
	store.Listing
	// File is the listing's. It is zero if the table is as it was.
	File folder.File
	// Changes is encoded. The first version has none.
	Changes []byte
	// Rejected has the lines of the records that no earlier version has rejected.
	Rejected [][]byte
}

// List gives the files as they are now. A table with times may have none, unless it has never had any and is no folder.
func (k Keeper) List(ctx context.Context, old store.Listing) ([]source.File, error) {
	var paths []string
	for _, file := range old.Files {
		paths = append(paths, file.Path)
	}
	k.Input.Path = source.Respell(k.Input.Path, paths)
	files, err := source.List(ctx, []source.Input{k.Input}, k.Run.Dir)
	if err == nil {
		return files, nil
	}
	r, readerErr := k.newReader(ctx)
	if readerErr != nil {
		return nil, readerErr
	}
	defer r.discard()
	info, statErr := os.Stat(k.Input.Path)
	isNone := errors.Is(err, source.ErrNoFiles) || errors.Is(err, os.ErrNotExist)
	if isNone && r.join.Form != settings.Lookup && (old.NextFile > 0 || statErr == nil && info.IsDir()) {
		return nil, nil
	}
	return nil, r.blame(err)
}

// IsListed reports whether a listing has the files as they are.
func IsListed(l store.Listing, files []source.File) bool {
	present := slices.DeleteFunc(slices.Clone(l.Files), func(f store.TableFile) bool { return f.Former })
	return l.Fields > 0 && slices.EqualFunc(present, files, isSame)
}

func isSame(listed store.TableFile, file source.File) bool {
	return listed.Path == file.Path && listed.Size == file.Size && listed.Version == file.Version
}

// A refresh is a keeper at work.
type refresh struct {
	*reader
	keeper Keeper
	old    store.Listing
	next   Version
	// balance is, by the hash of a row, how many more the table has of it than it had.
	balance map[uint64]balanced
	// told has the hashes of the records that were rejected before.
	told  map[uint64]bool
	entry store.Entry
	// written has the segments that it has made.
	written []folder.File
}

type balanced struct {
	change store.Change
	more   int
}

// Refresh reads what has changed among the files that List gave. It fails if they can't be used, and the old version then stands.
func (k Keeper) Refresh(ctx context.Context, old store.Listing, files []source.File) (Version, error) {
	k.Rules = windowing.Rules{AllowedLateness: eventtime.Unlimited}
	r, err := k.newReader(ctx)
	if err != nil {
		return Version{}, err
	}
	defer r.discard()
	r.files, r.Table.Self = files, old.Self
	work := refresh{reader: r, keeper: k, old: old, next: Version{Listing: old}, balance: map[uint64]balanced{}, told: map[uint64]bool{}}
	if err := work.do(ctx); err != nil {
		return Version{}, errors.Join(r.blame(err), work.removeUnused(ctx, nil))
	}
	if err := work.removeUnused(ctx, work.next.Segments); err != nil {
		return Version{}, err
	}
	work.next.Side = r.Side
	work.next.Side.Tally = work.next.Tally()
	work.next.OnTime = folder.Events(work.next.Side.Tally) - work.next.Duplicate
	return work.next, nil
}

func (r *refresh) do(ctx context.Context) error {
	if err := r.lookAtEvents(ctx); err != nil {
		return err
	}
	if r.old.NextFile > 0 {
		r.UnitBySize = r.old.UnitBySize
	}
	fields, err := r.countFields()
	if err != nil {
		return err
	}
	r.next.Self, r.next.Listing.UnitBySize, r.next.Fields = r.Table.Self, r.UnitBySize, fields
	isCurrent := IsListed(r.old, r.files) && r.old.Fields == fields
	mustThin := r.join.Form != settings.Lookup && r.keeper.ExpiredBefore.Or(eventtime.BeginningOfTime) > r.old.ThinnedAt.Or(eventtime.BeginningOfTime)
	if isCurrent && !mustThin {
		return nil
	}
	for _, file := range r.old.Files {
		for _, hash := range file.Rejected {
			r.told[hash] = true
		}
	}
	if r.join.Form == settings.Lookup {
		err = r.replaceLookup(ctx)
	} else {
		err = r.updateTimed(ctx)
	}
	if err != nil {
		return err
	}
	for _, b := range r.balance {
		if b.more != 0 {
			r.next.Changes = b.change.Append(r.next.Changes)
		}
	}
	r.next.File, err = r.next.Write(r.create(ctx, folder.ListingExtension))
	r.next.File.Input = r.join.Name
	return err
}

// countFields gives one more than the fields that a record gives, so that a listing which has been made has some.
func (r *refresh) countFields() (int, error) {
	events, err := record.NewProjection(r.Spec)
	if err != nil {
		return 0, err
	}
	return len(events.Joins[r.Number].Supplied) + 1, nil
}

func (r *refresh) create(ctx context.Context, extension string) *folder.Writer {
	return r.Run.WithOwnName().CreateNamed(ctx, r.keeper.Area, r.Number, extension)
}

// count notes that the table has gained a row, or with a negative sign lost one.
func (r *refresh) count(row timeindex.Row, sign int) {
	if r.old.Fields == 0 {
		return
	}
	r.object = row.Append(r.object[:0])
	hash := xxh3.Hash(r.object)
	r.balance[hash] = balanced{store.ChangeOfRecord(r.Number, r.join, row), r.balance[hash].more + sign}
}

// readListed reads one of the files into the reader's table, and gives its entry in the listing, which has no rows yet.
func (r *refresh) readListed(ctx context.Context, n int) (listed store.TableFile, _ error) {
	listed.File = r.files[n].File
	r.reject = func(line, raw []byte) {
		hash := xxh3.Hash(raw)
		listed.Rejected = append(listed.Rejected, hash)
		if !r.told[hash] && !r.keeper.Erased.Line(r.Number, folder.Rejected, line) {
			r.next.Rejected = append(r.next.Rejected, line)
		}
	}
	before := r.scanned.Tally
	err := r.readFile(ctx, n)
	after := r.scanned.Tally
	listed.Tally = folder.Tally{Read: after.Read - before.Read, Filtered: after.Filtered - before.Filtered, Rejected: after.Rejected - before.Rejected, Duplicate: after.Duplicate - before.Duplicate}
	return listed, err
}

// add appends a row's entry, without what is forgotten.
func (r *refresh) add(entries []byte, row timeindex.Row, serial folder.Serial) []byte {
	if keep, _ := r.keeper.Erased.Row(r.Number, &row); !keep {
		return entries
	}
	r.count(row, 1)
	r.entry.Serial = serial
	r.entry.SetRecord(row)
	return r.entry.Append(entries)
}

func (r *refresh) writeSegment(ctx context.Context, entries []byte) error {
	file, err := store.Write(r.create(ctx, folder.TableExtension), entries, func(times eventtime.Window) eventtime.Window { return times })
	file.Input = r.join.Name
	if file.Records > 0 {
		r.next.Segments, r.written = append(r.next.Segments, file), append(r.written, file)
	}
	return err
}

func (r *refresh) removeUnused(ctx context.Context, used []folder.File) (err error) {
	for _, file := range r.written {
		if !slices.Contains(used, file) {
			err = errors.Join(err, storage.RemoveAll(ctx, storage.Join(r.Run.DirOf(file), file.Path)))
		}
	}
	return err
}

// CheckStart fails unless the first records of some files have what the join needs. It is for files that are followed.
func (k Keeper) CheckStart(ctx context.Context, files []source.File) error {
	r, err := k.newReader(ctx)
	if err != nil {
		return err
	}
	defer r.discard()
	r.files = files
	err = r.lookAtEvents(ctx)
	if err == nil {
		err = r.prepare(ctx)
	}
	for i := 0; err == nil && i < len(r.join.Other); i++ {
		err = r.sample.Require(r.join.Other[i])
	}
	return r.blame(err)
}

func (r *refresh) replaceLookup(ctx context.Context) error {
	if err := r.prepare(ctx); err != nil {
		return err
	}
	r.next.Listing.Files, r.next.Segments, r.next.NextFile = nil, nil, 1
	for n := range r.files {
		listed, err := r.readListed(ctx, n)
		if err != nil {
			return err
		}
		r.next.Listing.Files = append(r.next.Listing.Files, listed)
	}
	r.finish()
	if err := r.checkFields(); err != nil {
		return err
	}
	if len(r.old.Segments) > 0 && !slices.ContainsFunc(r.files, func(file source.File) bool { return file.Size > 0 }) {
		return errors.New("its files are empty, as while one is being written; a table with no rows keeps its header, or a line end")
	}
	_, err := store.ReadAll(ctx, r.Run, r.old.Segments, func(e *store.Entry) bool {
		r.count(e.Record(), -1)
		return false
	})
	var entries []byte
	for i := 0; i < len(r.table.pieces) && err == nil; i++ {
		err = timeindex.Each(r.table.pieces[i], func(row timeindex.Row) { entries = r.add(entries, row, folder.Serial{}) })
	}
	if err != nil {
		return err
	}
	return r.writeSegment(ctx, entries)
}
