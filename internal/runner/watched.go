package runner

import (
	"context"
	"errors"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/runner/watch"
)

// RunWatched is [RunPipeline] with a watcher, whose workers report through the folder of the checkpoints.
func RunWatched(ctx context.Context, p *beam.Pipeline, o Options, checkpoints Checkpoints, watching watch.Options) (result beam.PipelineResult, err error) {
	all, err := stepsOf(p)
	if err != nil {
		return nil, err
	}
	watching.InProcess, watching.Dir = o.InProcess(), checkpoints.Dir
	if !watching.InProcess && watching.Dir == "" && (watching.Status != nil || watching.Metrics != "") {
		return nil, errors.New("workers on a cluster report to --metrics and Options.Status through --state-dir (Options.StateDir); name a folder that all see")
	}
	if !o.Detached() {
		watcher, err := watch.Start(all, watching)
		if err != nil {
			return nil, err
		}
		defer func() { watcher.Stop(result) }()
	}
	return RunPipeline(ctx, p, o, checkpoints)
}
