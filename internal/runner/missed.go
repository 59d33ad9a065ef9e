package runner

import (
	"math"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"

	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// tellMissed tells each step that is added to a job how far its sources had come. Dir is the folder of this start.
func (all steps) tellMissed(dir string) {
	for i, step := range all {
		fn, joins := doFnAs[adapt.Joining](step)
		if !joins || !fn.IsAdded() {
			continue
		}
		missed := adapt.Missed{Until: math.MinInt64}
		for _, source := range all[:i].sourcesOf(step) {
			own := adapt.MissedUntilNow()
			if recalling, recalls := doFnAs[adapt.Recalling](source); recalls {
				own = recalling.Recall(dir)
			}
			missed = adapt.Missed{Until: max(missed.Until, own.Until), Files: append(missed.Files, own.Files...)}
		}
		fn.JoinAfter(missed)
	}
}

// sourcesOf gives those of the steps before one at which its streams begin.
func (all steps) sourcesOf(last *graph.MultiEdge) (sources steps) {
	wanted := slices.Clone(last.Input)
	for _, step := range slices.Backward(all) {
		feeds := slices.ContainsFunc(step.Output, func(out *graph.Outbound) bool {
			return !out.To.Bounded() && slices.ContainsFunc(wanted, func(in *graph.Inbound) bool { return in.From == out.To })
		})
		if !feeds {
			continue
		}
		wanted = append(wanted, step.Input...)
		if !slices.ContainsFunc(step.Input, func(in *graph.Inbound) bool { return !in.From.Bounded() }) {
			sources = append(sources, step)
		}
	}
	return sources
}
