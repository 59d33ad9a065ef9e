package adapt

import (
	"context"
	"time"
)

// A Launched is a DoFn that prepares, in the program that starts the job, before it is encoded. An error refuses the job.
type Launched interface {
	OnLaunch(context.Context, Launch) error
}

// A Launch is one start of a job.
type Launch struct {
	// Resumes says that the runner restores the state of an earlier start.
	Resumes bool
	// StateDir is empty unless the next start with the same one will resume this.
	StateDir string
}

// A Joining is a DoFn that may be added to a job which has been running. It must then know which event times it has missed.
type Joining interface {
	IsAdded() bool
	JoinAfter(Missed)
}

// Missed says how far in event time the sources of an added step had come without it. That is the greatest of Until, and of
// the number in each file, which a source writes as it resumes.
type Missed struct {
	Until int64
	Files []string
}

// A Recalling is a source that tells what a step which is added behind it has missed. It may write files in a folder of this start.
type Recalling interface{ Recall(dir string) Missed }

// MissedUntilNow is for a source that can't tell. The future guard keeps its event times from being much later than the clock.
func MissedUntilNow() Missed { return Missed{Until: time.Now().Add(5 * time.Minute).UnixMilli()} }
