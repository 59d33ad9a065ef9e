// Package runner runs a Beam pipeline on the runner that the user chose, and makes the runners behave alike: quiet,
// cancellable, and failing with the cause alone.
//
// It may import only base.
package runner

import (
	"context"
	"errors"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/metrics"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/direct" //nolint:staticcheck // The only local runner that opens no port.
)

// ErrCancelled reports a job that was stopped on its cluster by someone other than the caller of Run.
var ErrCancelled = errors.New("the job was cancelled before it finished")

// Run runs the pipeline and, unless the options are Detached, waits until it is done.
//
// A worker's failure comes back as the message that its DoFn gave to cause.Mark. When ctx ends, Run cancels the job
// and returns the context's error. The result is not nil if the error is.
func (o Options) Run(ctx context.Context, p *beam.Pipeline) (beam.PipelineResult, error) {
	if err := errors.Join(ctx.Err(), o.Check()); err != nil {
		return nil, err
	}
	prepareBeam()
	divertBeamLog(func() {}) // The program may have set its logger since.
	setVerbose(o.Verbose)

	running, cancel := context.WithCancel(ctx) // DoFns in this process free what they hold when it ends.
	defer cancel()
	result, err := o.execute(running, p)
	var uncancelled *uncancelledError
	switch {
	case errors.As(err, &uncancelled):
		return nil, errors.Join(ctx.Err(), err)
	case err == nil && o.Detached(): // The job is submitted, though ctx may have ended since.
	case o.stopsInOrder && err == nil:
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	}
	return result, nil
}

func (o Options) execute(ctx context.Context, p *beam.Pipeline) (beam.PipelineResult, error) {
	all, err := stepsOf(p)
	if err != nil {
		return nil, err
	}
	all.tellSources()
	all.tellWaits()
	removeFolder, err := o.giveFolder(all)
	if err != nil {
		return nil, err
	}
	defer removeFolder()
	if err := o.launch(ctx, all); err != nil {
		return nil, err
	}
	switch o.name() {
	case Prism:
		return o.runOnPrism(ctx, p)
	case Flink:
		return o.runOnJobServer(ctx, p)
	case Dataflow:
		return o.runOnDataflow(ctx, p)
	}
	if all.hasStream() {
		return runDirectStream(ctx, all)
	}
	return runDirect(ctx, p)
}

// unwindTime is how long DoFns in this process get to notice a cancellation, so that they don't write to files that
// the caller is about to clear away.
const unwindTime = 2 * time.Second

// runDirect runs the pipeline in a goroutine, because the direct runner itself never looks at its context.
func runDirect(ctx context.Context, p *beam.Pipeline) (beam.PipelineResult, error) {
	var (
		result beam.PipelineResult
		err    error
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = direct.Execute(ctx, p)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		select {
		case <-done:
		case <-time.After(unwindTime):
		}
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, explain(err.Error())
	}
	return result, nil
}

// jobResult is the result of a job that was submitted to a service. A detached job has no metrics.
type jobResult struct {
	id      string
	metrics metrics.Results
}

func (r jobResult) JobID() string            { return r.id }
func (r jobResult) Metrics() metrics.Results { return r.metrics }
