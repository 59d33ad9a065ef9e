package keep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/job/estimate"
	"github.com/tidemark-stream/tidemark/internal/job/live"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A Status is how a folder stands.
type Status struct {
	Summary *folder.Summary `json:"-"`
	// Watermark is a live folder's.
	Watermark settings.Instant `json:"watermark,omitzero"`
	// SettledBefore is the start of the first window that is estimated to be under 99% complete. It is unset if the
	// folder's runs knew no arrival times, or its history is too short.
	SettledBefore settings.Instant `json:"settled_before,omitzero"`
	// Waiting counts the events that the results lack, and that a replay could add.
	Waiting int64 `json:"waiting"`
	// AliveAt is when the folder's job last committed, or a live one last found nothing to read.
	AliveAt settings.Instant `json:"alive_at,omitzero"`
	// Stalled is for how long a live job has read events while its watermark stood still.
	Stalled settings.Duration `json:"stalled"`
	// Note says what holds a live job's watermark back, and Outage what the job can't reach and why, as of its last commit.
	Note   string `json:"note,omitempty"`
	Outage string `json:"outage,omitempty"`
	// Running says that it is a live job's, and that the input has not ended.
	Running bool `json:"running"`
	// Lost counts the events that the results lack for good, and whose loss nobody has accepted.
	Lost int64 `json:"lost"`
	// MissingFields names those of a live job's fields that no record has had, or that records have stopped having.
	MissingFields []string `json:"missing_fields,omitempty"`
	// Damage has a sentence for each stored file that is gone or changed.
	Damage []string `json:"damage"`
	// Size is of every file in the folder.
	Size
}

// StatusOf takes no lock. With verify it reads every stored file, and compares its checksum.
func StatusOf(ctx context.Context, dir string, verify bool) (status Status, err error) {
	if status.Summary, err = folder.Open(ctx, dir); err != nil {
		return status, err
	}
	summary := status.Summary
	status.Waiting, status.Lost = summary.Waiting(), max(0, summary.Lost()-summary.AcceptedLoss)
	progress, err := folder.ProgressOf(summary)
	if err != nil {
		return status, err
	}
	status.Watermark, status.AliveAt, status.Stalled = progress.Watermark, summary.CommittedAt, settings.Duration(progress.Stalled())
	status.MissingFields = append(progress.Notes.Missing(summary), progress.Notes.Vanished()...)
	status.Running = summary.Kind == folder.KindLive && !progress.Ended
	if status.Running {
		status.AliveAt = cmp.Or(live.AliveAt(ctx, dir, progress), summary.CommittedAt)
		status.Note = live.Note(summary, progress, false)
		if progress.Hold == folder.Connecting {
			status.Outage = progress.Detail
		}
	}
	if err := status.audit(ctx, dir, verify); err != nil || status.Damage != nil {
		return status, err
	}
	// A run that commits meanwhile may delete the stored events, which is no reason to raise an alarm.
	if status.SettledBefore, err = estimate.SettledBefore(ctx, toEstimate(dir, summary)); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return status, err
}

// audit measures the folder and finds its damage.
func (s *Status) audit(ctx context.Context, dir string, verify bool) error {
	dir, err := storage.Absolute(dir)
	if err != nil {
		return err
	}
	files, err := storage.List(ctx, dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		s.Size = Size{s.Files + 1, s.Bytes + file.Size}
	}
	faults := folder.Audit(ctx, dir, s.Summary.Files, files, verify)
	journalFaults := slices.Concat(live.AuditJournal(ctx, dir, s.Summary, files, verify), store.AuditTables(ctx, dir, s.Summary, verify))
	if faults == nil && journalFaults == nil {
		return nil
	}
	// A commit may have dropped a file meanwhile. It is damage only if the folder still needs it.
	latest, err := folder.Load(ctx, dir)
	if err != nil {
		return err
	}
	if latest.Generation != s.Summary.Generation {
		stillListed := slices.DeleteFunc(latest.Files, func(file folder.File) bool {
			return !slices.ContainsFunc(s.Summary.Files, func(was folder.File) bool { return was.Path == file.Path })
		})
		faults, journalFaults = folder.Audit(ctx, dir, stillListed, files, verify), nil
	}
	for _, fault := range slices.Concat(faults, journalFaults) {
		s.Damage = append(s.Damage, fault.Error())
	}
	return ctx.Err()
}

// AcceptLoss records that an operator has accepted the loss of the events that have expired so far, and gives how many
// those are beyond the last time. A live job may be running.
func AcceptLoss(ctx context.Context, dir string) (accepted int64, err error) {
	summary, err := folder.Open(ctx, dir)
	if err != nil || summary.Lost() <= summary.AcceptedLoss {
		return 0, err
	}
	run, err := folder.NewRun(dir, folder.RoleReplay)
	if err != nil {
		return 0, err
	}
	unlock, err := run.Lock(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	run.Follow(summary)
	run.KeepsCommitTime = true
	_, err = run.Commit(ctx, func(current *folder.Summary) (*folder.Summary, error) {
		if current == nil {
			return nil, fmt.Errorf("%s: %w", dir, folder.ErrNoSummary)
		}
		accepted, current.AcceptedLoss = summary.Lost()-current.AcceptedLoss, summary.Lost()
		return current, nil
	})
	return accepted, err
}
