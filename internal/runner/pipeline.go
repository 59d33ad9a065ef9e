package runner

import (
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
)

// RunPipeline is [Options.Run] for a user's own pipeline. With no runner named, it takes the direct runner, or Prism if
// the pipeline depends on Beam's own triggers. A stream on Flink gets checkpoints. The end of ctx stops a stream in
// order, which is no error.
func RunPipeline(ctx context.Context, p *beam.Pipeline, o Options, checkpoints Checkpoints) (beam.PipelineResult, error) {
	all, err := stepsOf(p)
	if err != nil {
		return nil, err
	}
	if o.Name == "" && all.needsTriggers() {
		o.Name = Prism
	}
	o.stopsInOrder, o.stateDir = all.hasStream(), checkpoints.Dir
	if o.name() == Flink && all.hasStream() {
		return o.runStreamOnFlink(ctx, p, all, checkpoints)
	}
	if err := all.checkDirect(); err != nil && o.name() == Direct {
		return nil, err
	}
	return o.Run(ctx, p)
}

// NeedsPrism reports whether the direct runner would refuse a pipeline, or get it wrong.
func NeedsPrism(p *beam.Pipeline) bool {
	all, err := stepsOf(p)
	return err == nil && (all.needsTriggers() || all.checkDirect() != nil)
}

func stepsOf(p *beam.Pipeline) (steps, error) {
	edges, _, err := p.Build()
	return edges, err
}
