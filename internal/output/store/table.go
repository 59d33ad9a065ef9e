package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"weak"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/operator"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Listing is one version of a table: of a lookup, or of files that are joined by time. It is stored by the names of its fields.
type Listing struct {
	// Segments has the records. A lookup has all in its first, and in a second one those that have changed since.
	Segments []folder.File
	// Files is in the input's order. The Batch of a record's serial is the Number of its file, and a record whose file
	// isn't listed is gone.
	Files    []TableFile
	NextFile int64
	// Fields counts those that a record gives its events.
	Fields int
	// Self and UnitBySize are as in a folder.Side.
	Self, UnitBySize bool
	// Retired counts the records of the files that retention has let go.
	Retired folder.Tally
	// ThinnedAt is the cut-off for which retention has last gone through the segments.
	ThinnedAt settings.Instant
}

// A TableFile is content that a file of the table has, or had.
type TableFile struct {
	storage.File
	Number int64
	// Former says that the file has left the input, or has other content now. Emptied says that it was empty in between.
	Former, Emptied bool
	Tally           folder.Tally
	// Rows counts the records that have a key. Times surrounds theirs, and Hash stands for them all.
	Rows  int64
	Times eventtime.Window
	Hash  uint64
	// Rejected has the hash of each record that was.
	Rejected []uint64
}

// Tally counts the records of all the files.
func (l *Listing) Tally() folder.Tally {
	all := l.Retired
	for _, file := range l.Files {
		all.Add(file.Tally)
	}
	return all
}

// Size is that of its segments.
func (l *Listing) Size() (size int64) {
	for _, file := range l.Segments {
		size += file.Bytes
	}
	return size
}

// Write stores the listing. It has a checksum of its own, since a live folder's summary doesn't list it.
func (l *Listing) Write(w *folder.Writer) (folder.File, error) {
	defer w.Discard()
	data := wire.Encode(l)
	w.WriteColumns(1, wire.AppendBytes(nil, []byte(folder.ChecksumOf(data))), data)
	return w.CloseOne()
}

// ReadListing takes a path in the run's folder. With none it gives an empty listing.
func ReadListing(ctx context.Context, run folder.Run, path string) (Listing, error) {
	if path == "" {
		return Listing{}, nil
	}
	path = storage.Join(run.DirOf(folder.File{Path: path}), path)
	data, err := storage.ReadFile(ctx, path)
	if err != nil {
		return Listing{}, err
	}
	r := wire.NewReader(data)
	checksum := cmp.Or(folder.Checksum(r.Bytes()), "none")
	data = data[len(data)-r.Left():]
	if err := checksum.Check(path, data); err != nil {
		return Listing{}, err
	}
	return wire.Decode[Listing](data)
}

// Records is stored records of a join, from which a table is made for the events of some times.
type Records struct {
	Join     settings.Join
	Segments []*Segment
	// Rank gives the place in the other input of the batch or the file that a record came in, and false for one to leave out.
	Rank func(*Entry) (int64, bool)
}

// Records opens those of the listing's segments that the events of some times may need.
func (l *Listing) Records(ctx context.Context, run folder.Run, join settings.Join, events eventtime.Window) (Records, error) {
	ranks := map[int64]int64{}
	for rank, file := range l.Files {
		ranks[file.Number] = int64(rank)
	}
	needed := join.Search().Records(events)
	segments, err := OpenFiles(ctx, run, l.Segments, func(file folder.File) bool { return file.Bounds().Overlaps(needed) })
	return Records{join, segments, func(e *Entry) (int64, bool) {
		rank, listed := ranks[e.Serial.Batch]
		return rank, listed
	}}, err
}

// Size is about how many bytes of them the events of some times need.
func (r Records) Size(events eventtime.Window) (size int64) {
	needed := r.Join.Search().Records(events)
	for _, s := range r.Segments {
		for times, bytes := range s.Blocks {
			if times.Overlaps(needed) {
				size += bytes
			}
		}
	}
	return size
}

// Table has the records that the events of some times may match, late ones too.
func (r Records) Table(ctx context.Context, events windowing.Spans) (*operator.Table, error) {
	type ranked struct {
		folder.Serial
		row []byte
	}
	var (
		all    []ranked
		size   int
		needed windowing.Spans
	)
	for _, span := range events {
		needed.Add(SpanOf(r.Join.Search().Records(TimesOf(span))))
	}
	for _, s := range r.Segments {
		err := s.Each(ctx, needed, func(e *Entry) {
			if rank, counts := r.Rank(e); counts {
				all, size = append(all, ranked{folder.Serial{Batch: rank, N: e.Serial.N}, e.Body}), size+len(e.Body)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b ranked) int { return a.Compare(b.Serial) })
	rows := make([]byte, 0, size)
	for _, one := range all {
		rows = append(rows, one.row...)
	}
	return operator.NewTable(rows, r.Join.Search(), true)
}

// tables has those that something in this process is using, by the versions of their files.
var tables = struct {
	sync.Mutex
	byFile map[storage.File]weak.Pointer[operator.Table]
}{byFile: map[storage.File]weak.Pointer[operator.Table]{}}

// A Loaded table keeps its parts in memory for the next version, and for the process's other shards and tasks.
type Loaded struct {
	*operator.Table
	parts []*operator.Table
}

// LoadTable gives the whole of the table whose listing has a path.
func LoadTable(ctx context.Context, run folder.Run, join settings.Join, path string) (loaded Loaded, _ error) {
	l, err := ReadListing(ctx, run, path)
	if err != nil {
		return loaded, err
	}
	if join.Form != settings.Lookup || len(l.Segments) == 0 {
		loaded.Table, err = share(ctx, run, folder.File{Path: path}, func(string) (*operator.Table, error) {
			records, err := l.Records(ctx, run, join, AllTime)
			if err != nil {
				return nil, err
			}
			return records.Table(ctx, windowing.Spans{SpanOf(AllTime)})
		})
		return loaded, err
	}
	for _, file := range l.Segments {
		part, err := share(ctx, run, file, func(path string) (*operator.Table, error) { return loadLookup(ctx, join, path) })
		if err != nil {
			return loaded, err
		}
		loaded.parts = append(loaded.parts, part)
	}
	loaded.Table = loaded.parts[0]
	if len(loaded.parts) > 1 {
		loaded.Table = loaded.Changed(loaded.parts[1])
	}
	return loaded, nil
}

func loadLookup(ctx context.Context, join settings.Join, path string) (*operator.Table, error) {
	s, err := Open(ctx, path, 0)
	if err != nil {
		return nil, err
	}
	var rows []byte
	if err := s.Each(ctx, nil, func(e *Entry) { rows = append(rows, e.Body...) }); err != nil {
		return nil, err
	}
	return operator.NewTable(rows, join.Search(), true)
}

func share(ctx context.Context, run folder.Run, of folder.File, load func(path string) (*operator.Table, error)) (*operator.Table, error) {
	file, err := storage.Stat(ctx, storage.Join(run.DirOf(of), of.Path))
	if err != nil {
		return nil, fmt.Errorf("the table of a join: %w", err)
	}
	tables.Lock()
	defer tables.Unlock()
	for known, table := range tables.byFile {
		if table.Value() == nil {
			delete(tables.byFile, known)
		}
	}
	if table := tables.byFile[file].Value(); table != nil {
		return table, nil
	}
	table, err := load(file.Path)
	if err == nil {
		tables.byFile[file] = weak.Make(table)
	}
	return table, err
}

// AuditTables is [folder.Audit] for the tables of a live folder, which the summary doesn't list.
func AuditTables(ctx context.Context, dir string, summary *folder.Summary, verify bool) (faults []error) {
	progress, _ := folder.ProgressOf(summary) // The caller has read it.
	for i := 0; progress.Store != nil && i < len(progress.Store.Sides); i++ {
		run := folder.Run{Dir: dir}
		listing, err := ReadListing(ctx, run, progress.Store.Sides[i].Table)
		var segments []*Segment
		if err == nil {
			segments, err = OpenFiles(ctx, run, listing.Segments, func(folder.File) bool { return true })
		}
		for n := 0; n < len(segments) && verify && err == nil; n++ {
			err = segments[n].Each(ctx, nil, func(*Entry) {})
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("a part of a join's table is gone; restore the folder from a backup: %w", err)
		}
		if err != nil {
			faults = append(faults, err)
		}
	}
	return faults
}
