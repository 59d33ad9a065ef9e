package runner

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// filesFolder is within a stream's state folder, beside those of its starts.
const filesFolder = "dead-windows"

// giveFolder tells the steps where their files go. On Prism that is a temporary folder, and on the direct runner they need none.
func (o Options) giveFolder(all steps) (remove func(), err error) {
	needed := slices.ContainsFunc(all, func(step *graph.MultiEdge) bool {
		fn, files := doFnAs[adapt.Filed](step)
		return files && fn.NeedsFiles()
	})
	dir, remove := "", func() {}
	switch {
	case o.name() == Dataflow && needed && !storage.IsRemote(o.stateDir):
		err = errors.New("on Dataflow, Rules.HealFor needs --state-dir (Options.StateDir), a gs:// folder for the dead windows that nothing else deletes from")
	case o.name() == Prism && needed:
		dir, err = os.MkdirTemp("", "tidemark-windows-")
		remove = func() { _ = os.RemoveAll(dir) } // The job is over either way.
	case o.stateDir != "":
		dir, err = storage.Absolute(storage.Join(o.stateDir, filesFolder))
	}
	for _, step := range all {
		if fn, files := doFnAs[adapt.Filed](step); files {
			fn.KeepFilesIn(dir)
		}
	}
	return remove, err
}

// launch lets the steps prepare, unless the job is only to be printed.
func (o Options) launch(ctx context.Context, all steps) (err error) {
	launch := adapt.Launch{Resumes: o.name() == Dataflow && o.Enabled("update") || o.FlinkOptions["savepoint_path"] != ""}
	if o.flinkJob != nil {
		launch.StateDir = string(o.flinkJob.dir)
		all.tellMissed(o.flinkJob.dir.start(o.flinkJob.start.number))
	}
	for _, step := range all {
		if fn, prepares := doFnAs[adapt.Launched](step); prepares && err == nil && !o.Enabled("dry_run") {
			err = fn.OnLaunch(ctx, launch)
		}
	}
	return err
}
