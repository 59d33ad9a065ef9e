package folder

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
)

// A Run is one command's writing of a folder.
type Run struct {
	// Dir is absolute.
	Dir  string
	Role Role
	ID   string
	// Generation is the number of the run's next commit, with which its files' names start.
	Generation int
	// Base is the run whose commit this one began from.
	Base string
	// WorkDir is the command's working folder.
	WorkDir string `json:",omitempty"`
	// Scratch is where the files of a dry run go, in place of Dir. See [Run.Try].
	Scratch string `json:",omitempty"`
	// KeepsCommitTime is for a commit that changes no result, and so mustn't make a stopped job look alive.
	KeepsCommitTime bool `json:",omitempty"`
}

// NewRun gives a run an id of its own.
func NewRun(dir string, role Role) (Run, error) {
	dir, err := storage.Absolute(dir)
	workDir, _ := os.Getwd() // Without one, no relative path works.
	return Run{Dir: dir, WorkDir: workDir, Role: role, ID: string(role) + "-" + strings.ToLower(rand.Text()[:8]), Generation: 1}, err
}

// Work is the run's folder for scratch files.
func (r Run) Work() string { return storage.Join(cmp.Or(r.Scratch, r.Dir), workArea, r.ID) }

// Try does a run's work with its files in a temporary folder. The work must not commit.
func (r *Run) Try(work func() error) (err error) {
	if r.Scratch, err = os.MkdirTemp("", "tidemark-"); err != nil {
		return err
	}
	return errors.Join(work(), os.RemoveAll(r.Scratch))
}

// DirOf gives the folder from which the run can read a file, which it may have written itself.
func (r Run) DirOf(file File) string {
	if r.Scratch != "" && strings.Contains(file.Path, r.ID) {
		return r.Scratch
	}
	return r.Dir
}

// Follow makes the run the successor of a summary, unless that is nil.
func (r *Run) Follow(earlier *Summary) {
	if earlier != nil {
		r.Generation, r.Base = earlier.Generation+1, earlier.Run
	}
}

var errCommitted = errors.New("already committed")

// Commit atomically replaces the summary with the result of change. In a new folder,
// change is given nil. It is called again if another run commits in the meantime.
func (r Run) Commit(ctx context.Context, change func(current *Summary) (*Summary, error)) (committed *Summary, err error) {
	for _, area := range areas {
		if !storage.IsRemote(r.Dir) {
			err = errors.Join(err, os.MkdirAll(storage.Join(r.Dir, string(area)), 0o777))
		}
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	err = storage.Update(ctx, storage.Join(r.Dir, SummaryFile), func(old []byte) (_ []byte, err error) {
		if committed = nil; old != nil {
			if committed, err = parseSummary(r.Dir, old); err != nil {
				return nil, err
			}
		}
		generation, stamps, identity, findings := r.Generation, committed.stamps(), committed.identity(), committed.findings()
		if committed != nil && committed.Run == r.ID && committed.Generation >= generation && r.Role != RoleLive {
			return nil, errCommitted // by an earlier try of this step
		} else if committed != nil {
			generation = max(generation, committed.Generation+1)
		}
		if committed, err = change(committed); err != nil {
			return nil, err
		}
		committed.FormatVersion, committed.Run, committed.Generation = FormatVersion, r.ID, generation
		now := time.Now()
		committed.inherit(identity, now)
		if !r.KeepsCommitTime {
			committed.stamp(stamps, now)
		}
		if err := committed.keepFindings(ctx, r.Dir, findings, stamps); err != nil {
			return nil, err
		}
		if committed.Files == nil {
			committed.Files = []File{}
		}
		return encodeSummary(committed)
	})
	if err != nil && !errors.Is(err, errCommitted) {
		return nil, err
	}
	return committed, nil
}

// Replace commits a summary in place of the one that the run follows, and clears away the files that it drops.
func (r Run) Replace(ctx context.Context, summary *Summary) (*Summary, error) {
	summary.WorkDir = r.WorkDir
	committed, err := r.Commit(ctx, func(current *Summary) (*Summary, error) {
		if current != nil && current.Run != r.Base {
			return nil, fmt.Errorf("another command wrote %s while this one ran, so this one's results are dropped", r.Dir)
		}
		return summary, nil
	})
	if err == nil && r.Base == "" {
		err = storage.RemoveAll(ctx, storage.Join(r.Work(), uncommittedMark))
	}
	if err != nil {
		return nil, err
	}
	return committed, r.Sweep(ctx, committed)
}
