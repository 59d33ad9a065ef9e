package live

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

// aliveFile holds the last time at which the job found that it had nothing to read. It tells a quiet job from a dead one.
const aliveFile = folder.Journal + "/alive"

func (r *reader) showAlive(ctx context.Context, status stream.Status) {
	every := time.Second
	if storage.IsRemote(r.Run.Dir) {
		every = 10 * time.Second
	}
	if time.Since(r.aliveAt) >= every && status.Hold != stream.Connecting && r.progress.Batch == r.writer.Last.Number {
		r.aliveAt = time.Now()
		// A failure here only raises an alarm too soon, and the next commit meets it as well.
		_ = storage.WriteFile(ctx, storage.Join(r.Run.Dir, aliveFile), storage.Scratch, []byte(settings.InstantOf(r.aliveAt).String()))
	}
}

// AliveAt gives when a live job last committed what it had read, or found nothing to read.
func AliveAt(ctx context.Context, dir string, progress folder.Progress) settings.Instant {
	var alive settings.Instant
	text, _ := storage.ReadFile(ctx, storage.Join(dir, aliveFile)) // A job that has never been quiet has none.
	if alive.Set(string(text)) != nil || alive.Millis < progress.CommittedAt.Millis {
		return progress.CommittedAt
	}
	return alive
}

// noteStall must be called before the watermark is recorded.
func noteStall(p *folder.Progress, watermark int64, read bool) {
	now := settings.InstantOf(time.Now())
	if watermark > p.Watermark.Or(eventtime.EarliestTime) {
		p.StalledSince = settings.Instant{}
	} else if read && !p.StalledSince.Known {
		p.StalledSince = now
	}
	if read {
		p.ReadAt = now
	}
}

// Note says what holds a job's watermark back, and what to do about it. Silent says that nothing has been read for a while.
func Note(summary *folder.Summary, p folder.Progress, silent bool) string {
	return cmp.Or(joinNote(summary, p), sourceNote(p, silent))
}

// joinNote tells of a table that can't be read, or of the other input that holds the watermark.
func joinNote(summary *folder.Summary, p folder.Progress) (note string) {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(summary.Joins))) {
		switch j := summary.Joins[name]; {
		case p.Hold == stream.Connecting || p.Ended:
		case j.Fault != "":
			return "alarm, while the job goes on with the last version that it could read: " + strings.ReplaceAll(j.Fault, "\n", "; ")
		case j.Holds && j.Held > 0 && p.Backlog <= 0 && !p.Idle:
			note = "the watermark waits for the join " + name + "; --idle-after leaves a silent input out"
		}
	}
	return note
}

func sourceNote(p folder.Progress, silent bool) string {
	switch {
	case p.Hold == stream.Connecting:
		return "connecting to " + p.Detail
	case p.Hold == stream.Paused:
		return "reading is paused to save memory, while the watermark waits for " + p.Behind + "; --idle-after leaves it out"
	case p.Hold == stream.LookBack:
		return stream.HoldNotes[p.Hold] + "; --settle sets another time"
	case p.Hold != "":
		return stream.HoldNotes[p.Hold]
	case p.Idle:
		return "idle, so time moves the watermark"
	case p.LeftOut != "":
		return p.LeftOut + " has had no event that counts, so the watermark leaves it out"
	case !hosts[hostOf(p)].Ordered() || p.Open == 0:
		return ""
	case p.Behind != "":
		return "the watermark waits for " + p.Behind + "; --idle-after leaves a silent one out"
	case silent:
		return "no newer event has come to close the last window; --idle-after lets time close it"
	}
	return ""
}
