package sides

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/batch/join"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
)

// A table's files are looked at every pollEvery, and less often in a bucket.
const pollEvery, pollRemoteEvery = 500 * time.Millisecond, 5 * time.Second

// mostUnsettled is how many looks in a row may find the files changed before they are read all the same, as a log's must be.
const mostUnsettled = 10

// A fileTable is a worker at work on files.
type fileTable struct {
	*worker
	keeper  join.Keeper
	listing store.Listing
	// tried is the files as they were when they were last read, and fault why they couldn't be used.
	tried []source.File
	fault error
	// hasGiven says that the job has had its first take.
	hasGiven bool
}

// keepFiles reads the files once they have stopped changing, since one that is half written may look whole.
func (w *worker) keepFiles(ctx context.Context) (err error) {
	t := &fileTable{worker: w, keeper: w.job.keeper(w.number)}
	if t.listing, err = store.ReadListing(ctx, w.job.Run, w.place.Table); err != nil {
		return err
	}
	every := pollEvery
	if storage.IsRemote(t.keeper.Input.Path) {
		every = pollRemoteEvery
	}
	var before []source.File
	for look, unsettled := 0, 0; err == nil; look++ {
		started := time.Now()
		files, listErr := t.keeper.List(ctx, t.listing)
		unsettled++
		if look == 0 || slices.Equal(files, before) || unsettled > mostUnsettled {
			unsettled, err = 0, t.update(ctx, files, listErr)
		}
		before = files
		if err == nil {
			err = gax.Sleep(ctx, max(every, 2*time.Since(started)))
		}
	}
	return err
}

// update gives a take if there is news, or if it is the first. Only a table with no version yet stops the job when it can't be read.
func (t *fileTable) update(ctx context.Context, files []source.File, fault error) error {
	first := !t.hasGiven
	t.keeper.ExpiredBefore = *t.expiredBefore.Load()
	mayThin := t.keeper.ExpiredBefore != t.listing.ThinnedAt && t.keeper.ExpiredBefore.Known && t.fault == nil
	if !first && fault == nil && slices.Equal(files, t.tried) && t.tried != nil && !mayThin {
		return nil
	}
	var version join.Version
	t.tried = nil
	if fault == nil {
		t.tried = append([]source.File{}, files...)
		version, fault = t.keeper.Refresh(ctx, t.listing, files)
	}
	if fault == nil && recordsOf(version.Listing) > join.MostRecords {
		fault = t.job.blame(t.number, fmt.Errorf("the other input is past the limit of %s records; give --retain, or choose fewer with if", textfmt.Number(join.MostRecords)))
	}
	if errors.Is(fault, storage.ErrChanged) && ctx.Err() == nil { // The next look reads it again.
		t.tried = nil
		return nil
	}
	if ctx.Err() != nil || fault != nil && t.place.Table == "" {
		return errors.Join(fault, ctx.Err())
	}
	var next take
	if fault != nil {
		next.fault = fault.Error()
	} else if version.File.Path != "" {
		next = t.takeOf(version)
	}
	isNews := first || version.File.Path != "" || fmt.Sprint(fault) != fmt.Sprint(t.fault)
	t.fault, t.listing.ThinnedAt, t.hasGiven = fault, t.keeper.ExpiredBefore, true
	if !isNews {
		return nil
	}
	return t.give(ctx, next)
}

func (t *fileTable) takeOf(version join.Version) (next take) {
	was, is := t.listing.Tally(), version.Side.Tally
	news := next.report.Of(t.number)
	news.Tally = folder.Tally{Read: is.Read - was.Read, Filtered: is.Filtered - was.Filtered, Rejected: is.Rejected - was.Rejected, Duplicate: is.Duplicate - was.Duplicate}
	news.OnTime, news.Key, next.report.Warnings = folder.Events(news.Tally)-news.Duplicate, version.Key, version.Warnings
	_ = store.EachChange(version.Changes, next.report.Pending.AddChange) // They have just been written.
	for _, line := range version.Rejected {
		next.report.Pending.AddLine(folder.Rejected, t.job.Plan.Joins[t.number].Name, line, eventtime.Window{})
	}
	next.unused = t.replace(t.listing, version.Listing, version.File.Path)
	t.listing = version.Listing
	return next
}

func recordsOf(l store.Listing) (records int64) {
	for _, segment := range l.Segments {
		records += segment.Records
	}
	return records
}

// replace moves the worker's place on to the next version of its table, and gives the files that only earlier ones need.
func (w *worker) replace(old, next store.Listing, path string) (unused []string) {
	if w.place.Table != "" {
		unused = append(unused, w.place.Table)
	}
	for _, segment := range old.Segments {
		if !slices.Contains(next.Segments, segment) {
			unused = append(unused, segment.Path)
		}
	}
	w.place.Table, w.place.Records = path, recordsOf(next)
	return unused
}

// retired is files of tables that no batch from one on needs.
type retired struct {
	Batch int64
	Paths []string
}

// whileNoReplay does nothing if a replay is running, which may be reading an older version.
func (r *Reader) whileNoReplay(ctx context.Context, remove func() error) error {
	resume, err := r.job.Run.PauseReplays(ctx)
	if errors.Is(err, storage.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer resume()
	return remove()
}

func (r *Reader) removeRetired(ctx context.Context, checkpoint int64) error {
	isDue := func() bool { return len(r.Retired) > 0 && r.Retired[0].Batch <= checkpoint }
	if !isDue() {
		return nil
	}
	return r.whileNoReplay(ctx, func() (err error) {
		for ; isDue(); r.Retired = r.Retired[1:] {
			for _, path := range r.Retired[0].Paths {
				err = errors.Join(err, storage.RemoveAll(ctx, storage.Join(r.job.Run.Dir, path)))
			}
		}
		return err
	})
}

// removeStrayTables removes those that no batch of the journal has met.
func (r *Reader) removeStrayTables(ctx context.Context) error {
	needed := map[string]bool{}
	for _, old := range r.Retired {
		for _, path := range old.Paths {
			needed[path] = true
		}
	}
	for _, p := range r.Places {
		listing, err := store.ReadListing(ctx, r.job.Run, p.Table)
		if err != nil {
			return err
		}
		needed[p.Table] = true
		for _, segment := range listing.Segments {
			needed[segment.Path] = true
		}
	}
	files, err := storage.List(ctx, storage.Join(r.job.Run.Dir, folder.Tables))
	if err != nil || len(files) == 0 {
		return err
	}
	return r.whileNoReplay(ctx, func() (err error) {
		for _, file := range files {
			if name, _ := storage.Within(r.job.Run.Dir, file.Path); !needed[name] {
				err = errors.Join(err, storage.RemoveAll(ctx, file.Path))
			}
		}
		return err
	})
}
