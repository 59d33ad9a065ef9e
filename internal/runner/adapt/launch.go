package adapt

import "context"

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
