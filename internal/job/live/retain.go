package live

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/recompute"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// dateRejected gives rejected records, which have no time, that of the newest event.
func (j Job) dateRejected(summary *folder.Summary, progress folder.Progress) {
	for i := 0; j.Retain > 0 && progress.Watermark.Known && i < len(summary.Files); i++ {
		if file := &summary.Files[i]; file.In(folder.Rejected) && file.To.Millis == 0 {
			file.From, file.To = settings.At(progress.NewestEvent(j.Settings.Timing)), settings.At(progress.NewestEvent(j.Settings.Timing))
		}
	}
}

// retain drops the state, late and rejected records that are too old, and marks the late events that have come for
// windows whose state is gone. It gives the summary as it then stands.
func (c *committer) retain(ctx context.Context, summary *folder.Summary) (*folder.Summary, error) {
	was := summary.ExpiredBefore
	if c.Retain == 0 && !was.Known {
		return summary, nil
	}
	progress, err := folder.ProgressOf(summary)
	if err != nil || !progress.Watermark.Known {
		return summary, err
	}
	before, newest := c.cutOff(summary, progress, time.Now()), progress.NewestEvent(c.Settings.Timing)
	if before == was && !slices.ContainsFunc(summary.Files, func(file folder.File) bool { return folder.HoldsExpired(file, was) }) {
		return summary, nil
	}
	release, err := c.Run.PauseReplays(ctx)
	if errors.Is(err, storage.ErrLocked) {
		return summary, nil
	} else if err != nil {
		return nil, err
	}
	defer release()
	e := expiry{keys: c.Settings.Keys, was: was, before: before, newest: newest}
	if e.dropped, e.written, err = recompute.Expire(ctx, c.Run, summary, before); err != nil {
		return nil, err
	}
	for _, file := range summary.Files {
		if err := e.take(ctx, c.Run, file); err != nil {
			return nil, err
		}
	}
	losses, err := e.losses.Write(ctx, c.Run.WithOwnName())
	if err != nil {
		return nil, err
	}
	e.written = append(e.written, losses...)
	var unused []folder.File
	_, err = c.update(ctx, func(summary *folder.Summary, progress *folder.Progress) error {
		listed := len(summary.Files)
		if summary.Files = slices.DeleteFunc(summary.Files, func(f folder.File) bool { return slices.Contains(e.dropped, f) }); len(summary.Files) != listed-len(e.dropped) {
			return errRepeated // A replay has come in between, or this edit has landed already.
		}
		summary.Files, summary.Expired, summary.ExpiredBefore = append(summary.Files, e.written...), summary.Expired+e.events, before
		if before != was {
			progress.HeldSince = settings.Instant{}
		}
		unused = progress.Retire(e.dropped, time.Now())
		return nil
	})
	if errors.Is(err, errRepeated) {
		unused, err = e.written, nil
	}
	if err != nil {
		return nil, err
	}
	return c.Run.RemoveUnlisted(ctx, unused)
}

// An expiry is the change to a folder's files when the time before which windows are expired moves, or stays.
type expiry struct {
	was, before      settings.Instant
	newest, events   int64
	dropped, written []folder.File
	keys             []string
	losses           folder.Losses
}

func (e *expiry) take(ctx context.Context, run folder.Run, file folder.File) error {
	if !folder.HoldsExpired(file, e.before) {
		if !file.In(folder.Results) && !file.IsSegment() && !file.Unpublished && file.To.Known && file.To.Millis <= e.before.Millis {
			e.dropped = append(e.dropped, file)
		}
		return nil
	}
	var (
		kept, expired buffer
		missed        []eventtime.Window
	)
	p := folder.NewLineParser(e.keys, "missed")
	err := folder.Lines(ctx, run.Dir, []folder.File{file}, func(line []byte) error {
		p.Parse(line)
		switch missed = p.Windows(0, missed[:0]); {
		case p.Err() != nil:
		case missed[0].Start >= e.before.Millis:
			kept.Data = append(append(kept.Data, line...), '\n')
			kept.added(1, missed[0].Hull(missed[len(missed)-1]))
			return nil
		case missed[0].Start < e.was.Or(eventtime.BeginningOfTime): // It came too late, and stays for a while to be looked at.
			expired.Data = append(append(append(expired.Data, `{"reason":"`+folder.ReasonExpired+`",`...), line[1:]...), '\n')
			expired.added(1, eventtime.Window{Start: e.newest, End: e.newest + 1})
		}
		e.losses.AddMiss(&folder.Miss{Key: p.Key(), Windows: missed})
		return p.Err()
	})
	e.dropped, e.events = append(e.dropped, file), e.events+file.Records-kept.Records
	for _, part := range []*buffer{&kept, &expired} {
		if part.Records > 0 && err == nil {
			var written folder.File
			written, err = part.write(run.WithOwnName().Create(ctx, folder.Late, 0))
			written.Waits, written.Expired = file.Waits && part == &kept, part == &expired
			e.written = append(e.written, written)
		}
	}
	return err
}
