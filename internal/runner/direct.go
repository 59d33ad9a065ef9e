package runner

import (
	"context"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/metrics"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/exec"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/direct" //nolint:staticcheck // The only local runner that opens no port.

	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// runDirectStream runs the direct runner's plan as one bundle after another, so that every DoFn's FinishBundle is called
// as it would be on a cluster. When ctx ends, the bundle in hand gets answerTime to finish.
func runDirectStream(ctx context.Context, all steps) (beam.PipelineResult, error) {
	if err := all.checkDirect(); err != nil {
		return nil, err
	}
	adapted, watermarks, err := all.forDirect()
	if err != nil {
		return nil, err
	}
	if adapted, err = adapted.boundedOnce(all); err != nil {
		return nil, err
	}
	plan, err := direct.Compile(adapted)
	if err != nil {
		return nil, err
	}
	working, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(answerTime, cancel) })()

	totals := newMetricTotals()
	unfinished := func(w *adapt.Watermarks) bool { return w.Out < adapt.Ended }
	for err == nil && ctx.Err() == nil && slices.ContainsFunc(watermarks, unfinished) {
		bundle := metrics.SetBundleID(working, Direct) // A store of metrics hears of each step only once.
		err = plan.Execute(bundle, "", exec.DataContext{})
		totals.add(metrics.ResultsExtractor(bundle).AllMetrics())
	}
	downErr := plan.Down(working)
	switch {
	case err != nil:
		return nil, explain(err.Error())
	case downErr != nil:
		return nil, explain(downErr.Error())
	}
	return jobResult{metrics: totals.results(metrics.QueryResults{})}, nil
}

// forDirect copies the steps, with each [adapt.Direct] in its other form. The pipeline itself stays as it is.
func (all steps) forDirect() (adapted steps, watermarks []*adapt.Watermarks, err error) {
	upstream := map[*graph.Node][]*adapt.Watermarks{}
	for _, original := range all {
		step, nearest := *original, []*adapt.Watermarks(nil)
		for _, in := range step.Input {
			nearest = append(nearest, upstream[in.From]...)
		}
		if fn, adapts := doFnAs[adapt.Direct](original); adapts {
			own := &adapt.Watermarks{In: leastOf(nearest), Out: int64(mtime.MinTimestamp)}
			if step.DoFn, err = graph.NewDoFn(fn.OnDirect(own)); err != nil {
				return nil, nil, err
			}
			nearest, watermarks = []*adapt.Watermarks{own}, append(watermarks, own)
		}
		if step.Op == graph.External { // Beam's TestStream, whose reader has the script too.
			step.Op, step.Value = graph.Impulse, []byte{}
		}
		for _, out := range step.Output {
			upstream[out.To] = nearest
		}
		adapted = append(adapted, &step)
	}
	return adapted, watermarks, nil
}

func leastOf(watermarks []*adapt.Watermarks) func() int64 {
	return func() int64 {
		least := adapt.Ended
		for _, w := range watermarks {
			least = min(least, w.Out)
		}
		return least
	}
}
