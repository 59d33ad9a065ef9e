package runner

import (
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"

	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// tellWaits tells each source what the steps that go by its watermark wait for.
func (all steps) tellWaits() {
	for _, step := range all {
		if source, listens := doFnAs[adapt.Awaited](step); listens {
			source.AwaitedFor(all.waitFor(step.Output[0].To))
		}
	}
}

// waitFor gives the wait that suits every step which goes by a node's watermark. It is for event time if none does.
func (all steps) waitFor(node *graph.Node) adapt.Wait {
	var waits []adapt.Wait
	reached := map[*graph.Node]bool{node: true}
	for _, step := range all {
		if !slices.ContainsFunc(step.Input, func(in *graph.Inbound) bool { return reached[in.From] }) {
			continue
		}
		if fn, says := doFnAs[adapt.Waiting](step); says {
			waits = append(waits, fn.WaitsFor())
		} else if usesWatermark(step) {
			waits = append(waits, adapt.ForEventTime)
		} else {
			for _, out := range step.Output {
				reached[out.To] = true
			}
		}
	}
	if len(waits) == 0 || slices.Contains(waits, adapt.ForEventTime) {
		return adapt.ForEventTime
	}
	return slices.Max(waits)
}

func usesWatermark(step *graph.MultiEdge) bool {
	switch step.Op {
	case graph.Flatten, graph.WindowInto, graph.Reshuffle:
		return false
	case graph.ParDo:
		return len(step.Input) > 1 || len(step.DoFn.PipelineState()) > 0 || hasTimers(step.DoFn)
	}
	return true
}
