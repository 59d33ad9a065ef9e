package adapt

// A Filed is a DoFn that may keep part of its state in files.
type Filed interface {
	// NeedsFiles is false if it does so only to finish what an earlier build of the job began.
	NeedsFiles() bool
	// KeepFilesIn gives it a folder that all workers see, and that lasts as long as the runner's state.
	KeepFilesIn(dir string)
}
