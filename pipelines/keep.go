package pipelines

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/keep"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream/postgres"
)

// The reports of the jobs that look after a folder.
type (
	// A FolderStatus has a folder's [Summary], its [Size], a live job's Watermark, how many events are Waiting for a replay
	// or Lost, and any Damage to its files.
	FolderStatus = keep.Status
	// Size is a number of Files, and their Bytes.
	Size = keep.Size
	// A CompactReport has the [Size] of a folder's committed files Before and After.
	CompactReport = keep.CompactReport
	// A ForgetReport has what was [Erased], and names any files that the same text is StillIn for another reason.
	ForgetReport = keep.ForgetReport
	// Erased counts result Rows and their Panes, the panes in which a value was Blanked, and Late, Rejected and Stored records.
	Erased = erase.Counts
	// Erasure stands for a forgotten value of a Field, by its size in Bytes and its SHA256.
	Erasure = folder.Erasure
	// Erasures is all that a folder has forgotten.
	Erasures = folder.Erasures
	// A SyncReport says which Commit the Table now equals, and how many rows were Written and Deleted to make it so.
	SyncReport = postgres.Sent
)

// Status says how a folder stands. It may be called while a job writes the folder.
func Status(ctx context.Context, dir string) (FolderStatus, error) {
	return keep.StatusOf(ctx, dir, false)
}

// Verify is [Status], and also reads every stored file and compares its checksum.
func Verify(ctx context.Context, dir string) (FolderStatus, error) {
	return keep.StatusOf(ctx, dir, true)
}

// AcceptLoss accepts the loss of the events that have expired so far, so that [Status] no longer counts them as Lost.
// It gives their number.
func AcceptLoss(ctx context.Context, dir string) (int64, error) { return keep.AcceptLoss(ctx, dir) }

// Compact leaves the current value of each window in few files. No job may be writing the folder.
func Compact(ctx context.Context, dir string) (CompactReport, error) { return keep.Compact(ctx, dir) }

// A ForgetJob erases a value, such as one person's id, from an output folder.
type ForgetJob struct {
	Dir          string
	Field, Value string
	// DryRun counts what would be erased from the committed files, and changes nothing.
	DryRun bool
}

// Forget erases the late, rejected and stored records in which the field has the value, and the results that have it as a
// key. Totals under other keys stay as they are. Later runs on the folder leave the value out. No job may be writing the
// folder. If Forget is interrupted, the folder is whole, and calling it again finishes the work.
func Forget(ctx context.Context, job ForgetJob) (ForgetReport, error) {
	if job.Field == "" || job.Value == "" {
		return ForgetReport{}, settings.Usage(errors.New("forget needs a field and a value that isn't empty, as in --where user=ann"))
	}
	return keep.Forget(ctx, job.Dir, job.Field, job.Value, job.DryRun)
}

// A SyncJob makes a PostgreSQL table equal to a folder's results.
type SyncJob struct {
	Dir string
	// Database is a URL like postgres://USER@HOST/DATABASE. The PG* variables and the password file fill in what it leaves out.
	Database string
	// Table is NAME or SCHEMA.NAME. LateTable, if it is set, gets the late events.
	Table, LateTable string
	// DiscardHistory lets the first transaction replace the rows of a table that belongs to another folder, or that has
	// come further than this one. Default: such a table is left alone.
	DiscardHistory bool
	// Follow goes on after every commit until the context ends, and waits for the first, and for a server that is away.
	Follow bool
	// With Follow, Synced hears of each transaction, and Unavailable of each failure that will be tried again.
	Synced      func(SyncReport)
	Unavailable func(error)

	// persists makes Follow try again after any failure.
	persists bool
}

// A TableError says why a table isn't kept up to date, when its folder is fine and the database isn't merely away.
type TableError struct{ Err error }

func (e TableError) Error() string { return e.Err.Error() }
func (e TableError) Unwrap() error { return e.Err }

func (job SyncJob) sink() (*postgres.Sink, error) {
	sink, err := postgres.NewSink(job.Database, job.Table, job.LateTable)
	if err != nil {
		return nil, settings.Usage(err)
	}
	sink.DiscardHistory = job.DiscardHistory
	return sink, nil
}

// Sync sends what has changed since the table's last sync, in one transaction, and makes the table if there is none. It
// gives the report of its last transaction. Another folder's table is a fault of usage, and one that is ahead of the
// folder gives a [TableError].
func Sync(ctx context.Context, job SyncJob) (SyncReport, error) {
	if postgres.IsAddress(job.Dir) { // An error about the folder would repeat any password.
		return SyncReport{}, settings.Usage(errors.New("name the folder first, and then the database"))
	}
	report, err := job.sync(ctx)
	switch {
	case errors.As(err, new(postgres.OtherFolderError)):
		return report, settings.Usage(err)
	case errors.As(err, new(postgres.AheadError)):
		return report, TableError{err}
	}
	return report, err
}

func (job SyncJob) sync(ctx context.Context) (report SyncReport, err error) {
	sink, err := job.sink()
	if err != nil {
		return report, err
	}
	defer sink.Close()
	estimator := &keep.Estimator{Follows: job.Follow}
	sink.Estimator = estimator
	if !job.Follow {
		_, err := keep.Sync(ctx, job.Dir, sink)
		return sink.Sent, err
	}
	err = keep.Follow(ctx, job.Dir, sink, estimator, func(err error) (goOn bool) {
		if err == nil {
			report = sink.Sent
			if job.Synced != nil {
				job.Synced(report)
			}
			return true
		}
		goOn = job.persists || outage.Is(err) || errors.Is(err, folder.ErrNoSummary) // The job may not have made its first commit.
		if goOn && job.Unavailable != nil {
			job.Unavailable(err)
		}
		return goOn
	})
	return report, err
}

// TableBehind gives how long ago the oldest result was committed that the job's table lacks, or 0 if it lacks none. It
// gives a [TableError] if the table is missing, or can't be synced.
func TableBehind(ctx context.Context, job SyncJob) (time.Duration, error) {
	if _, err := folder.Load(ctx, job.Dir); err != nil {
		return 0, err
	}
	sink, err := job.sink()
	if err != nil {
		return 0, err
	}
	defer sink.Close()
	var summary *folder.Summary
	standing, err := sink.Inspect(ctx, func() (_ *folder.Summary, err error) {
		summary, err = folder.Load(ctx, job.Dir)
		return summary, err
	})
	if err != nil {
		return 0, asTableError(ctx, err)
	}
	lag, err := keep.Behind(ctx, job.Dir, summary, standing.Commit)
	return lag, cmp.Or(asTableError(ctx, standing.Amiss), err)
}

// asTableError marks any failure of a table as one, but for an outage and the end of the context.
func asTableError(ctx context.Context, err error) error {
	if err == nil || outage.Is(err) || ctx.Err() != nil {
		return err
	}
	return TableError{err}
}
