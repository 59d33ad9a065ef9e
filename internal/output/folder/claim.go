package folder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
)

const (
	workArea   = ".work"
	writeLock  = "state/write.lock"
	replayLock = "state/replay.lock"
	// updateLock is what storage.Update leaves beside the summary on disk.
	updateLock = "." + SummaryFile + ".lock"
)

// Journal is where a live run keeps what it needs to resume. The summary doesn't list it.
const Journal = "state/journal"

// Tables is where a live run keeps the tables of its joins. The journal may need older ones than the summary names, so the
// summary doesn't list them either.
const Tables = "state/tables"

// A Role is the part of a folder that a run writes. Only a live run and a replay may share one.
type Role string

// The roles.
const (
	RoleWhole  Role = "run"
	RoleLive   Role = "live"
	RoleReplay Role = "replay"
)

func (r Role) locks() []string {
	switch r {
	case RoleLive:
		return []string{writeLock}
	case RoleReplay:
		return []string{replayLock}
	}
	return []string{writeLock, replayLock}
}

// owns reports whether a file is one that only this role writes, and so may clear away.
// A temporary copy of the summary, at the top of the folder, may be the other role's commit in progress.
func (r Role) owns(name string) bool {
	return r == RoleWhole || strings.Contains(name, "/") && strings.Contains(name, string(RoleReplay)+"-") == (r == RoleReplay)
}

// isManaged reports whether runs write and delete a name inside the folder. The summary and the locks don't count.
func isManaged(name string) bool {
	first, _, nested := strings.Cut(name, "/")
	if !nested {
		return strings.HasPrefix(name, "."+SummaryFile+".") && name != updateLock
	}
	return (first == workArea || slices.Contains(areas, Area(first))) && name != writeLock && name != replayLock
}

// PauseReplays keeps a replay from starting, for a moment. It gives storage.ErrLocked if one is running.
func (r Run) PauseReplays(ctx context.Context) (resume func(), err error) {
	return storage.Lock(ctx, storage.Join(r.Dir, replayLock))
}

// longestPause is how long a replay or a backfill waits for a live run to end its [Run.PauseReplays], or its own replay.
const longestPause = 30 * time.Second

func (r Run) takeLock(ctx context.Context, name string) (unlock func(), err error) {
	for started := time.Now(); ; time.Sleep(30 * time.Millisecond) {
		unlock, err = storage.Lock(ctx, storage.Join(r.Dir, name))
		if !errors.Is(err, storage.ErrLocked) || ctx.Err() != nil || r.Role != RoleReplay || time.Since(started) > longestPause {
			return unlock, err
		}
		if summary, _ := Load(ctx, r.Dir); summary == nil || summary.Kind != KindLive {
			return nil, err
		}
	}
}

// Lock keeps out other runs that would write the same files.
func (r Run) Lock(ctx context.Context) (unlock func(), err error) {
	var unlocks []func()
	unlock = func() {
		for _, unlock := range unlocks {
			unlock()
		}
	}
	for _, name := range r.Role.locks() {
		taken, err := r.takeLock(ctx, name)
		if err != nil {
			unlock()
			if errors.Is(err, storage.ErrLocked) {
				err = fmt.Errorf("%s is %w: another tidemark command is writing it; wait for that one to end", r.Dir, err)
			}
			return nil, err
		}
		unlocks = append(unlocks, taken)
	}
	return unlock, nil
}

// Claim locks the folder for the run. Release clears away what the run, or one
// that died before it, left uncommitted.
func (r Run) Claim(ctx context.Context) (release func() error, err error) {
	_, statErr := os.Stat(r.Dir)
	unlock, err := r.Lock(ctx)
	if err != nil {
		return nil, err
	}
	return func() error {
		defer unlock()
		ctx := context.WithoutCancel(ctx)
		summary, err := Load(ctx, r.Dir)
		if errors.Is(err, ErrNoSummary) {
			return r.abandon(ctx, statErr != nil)
		} else if err != nil {
			return errors.Join(err, storage.RemoveAll(ctx, r.Work()))
		}
		return errors.Join(storage.RemoveAll(ctx, r.Work()), r.Sweep(ctx, summary))
	}, nil
}

// abandon leaves a folder with no commit as the run found it.
func (r Run) abandon(ctx context.Context, made bool) error {
	if summary, err := Survey(ctx, r.Dir); err != nil || summary != nil { // The summary was lost while the run went on.
		return errors.Join(err, storage.RemoveAll(ctx, r.Work()))
	}
	if err := r.Sweep(ctx, &Summary{}); err != nil {
		return err
	}
	if err := storage.RemoveAll(ctx, r.Work()); err != nil || storage.IsRemote(r.Dir) {
		return err
	}
	for _, name := range []string{workArea, updateLock, replayLock, writeLock, string(Results), string(Late), string(Rejected), string(State)} {
		_ = os.Remove(storage.Join(r.Dir, name)) // Each may be missing.
	}
	if made {
		_ = os.Remove(r.Dir)
	}
	return nil
}

// Sweep removes the files of the run's role that the summary doesn't list, except the run's own temporary files.
func (r Run) Sweep(ctx context.Context, summary *Summary) error {
	files, err := storage.List(ctx, r.Dir)
	if err != nil {
		return err
	}
	kept := map[string]bool{workArea + "/" + r.ID: true}
	for _, file := range summary.Files {
		kept[file.Path] = true
	}
	for _, file := range slices.Backward(files) { // Work folders go last, since their marks vouch for the other files.
		name, _ := storage.Within(r.Dir, file.Path)
		if parts := strings.Split(name, "/"); parts[0] == workArea && len(parts) > 1 {
			name = workArea + "/" + parts[1]
		}
		journaled := summary.Kind == KindLive && (strings.HasPrefix(name, Journal+"/") || strings.HasPrefix(name, Tables+"/"))
		if isManaged(name) && r.Role.owns(name) && !kept[name] && !journaled {
			if err := storage.RemoveAll(ctx, storage.Join(r.Dir, name)); err != nil {
				return err
			}
			kept[name] = true
		}
	}
	if !storage.IsRemote(r.Dir) && (r.Role == RoleWhole || summary.Kind == KindWindow) {
		_ = os.Remove(storage.Join(r.Dir, workArea)) // It goes only if it is empty, and no live run shares it.
	}
	return nil
}

// Manages reports whether an absolute path is one that runs write and clear away.
func (r Run) Manages(path string) bool {
	name, inside := storage.Within(r.Dir, path)
	return path == r.Dir || inside && isManaged(name+"/")
}
