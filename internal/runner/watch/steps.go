package watch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"
)

// A watched is a step that has a probe.
type watched struct {
	Role
	number int
	unread []string
	// delays says how far its watermark trails that of each source before it, by the source's number.
	delays map[int]int64
}

// A lineage is what the watermark of a PCollection follows.
type lineage struct {
	// delays is as that of a watched. Hold is the part of each that the last step with a clock has added for its output.
	delays map[int]int64
	hold   int64
}

// attach gives each watched step a probe like this one. Edges come after those that feed them.
func attach(edges []*graph.MultiEdge, probe Probe, countsInBeam bool) (steps []*watched) {
	read, lineages, names := map[*graph.Node]bool{}, map[*graph.Node]lineage{}, map[string]int{}
	for _, edge := range edges {
		for _, in := range edge.Input {
			read[in.From] = true
		}
	}
	for _, edge := range edges {
		from := lineageOf(edge, lineages)
		if fn, isWatched := doFnOf(edge).(Watched); isWatched {
			step := &watched{number: len(steps), delays: map[int]int64{}}
			probe.Step, probe.Unread = step.number, nil
			step.Role = fn.Watch(probe)
			for _, output := range slices.Sorted(maps.Keys(step.Asides)) {
				if !read[edge.Output[output].To] {
					step.unread = append(step.unread, step.Asides[output])
				}
			}
			if countsInBeam {
				probe.Unread = step.unread
				fn.Watch(probe)
			}
			for source, delay := range from.delays {
				step.delays[source] = delay - from.hold
			}
			if step.Kind == Source {
				from = lineage{delays: map[int]int64{step.number: 0}}
			}
			step.name(edge.Scope(), steps, names)
			steps = append(steps, step)
		}
		for _, out := range edge.Output {
			lineages[out.To] = from
		}
	}
	return steps
}

func doFnOf(edge *graph.MultiEdge) any {
	if edge.DoFn == nil {
		return nil
	}
	return edge.DoFn.Recv
}

// lineageOf gives that of an edge's outputs.
func lineageOf(edge *graph.MultiEdge, known map[*graph.Node]lineage) lineage {
	out := lineage{delays: map[int]int64{}}
	for _, in := range edge.Input {
		for source, delay := range known[in.From].delays {
			if other, reached := out.delays[source]; !reached || delay > other {
				out.delays[source], out.hold = delay, known[in.From].hold
			}
		}
	}
	if fn, delays := doFnOf(edge).(Delaying); delays {
		lag, hold := fn.Delay()
		for source := range out.delays {
			out.delays[source] += lag + hold
		}
		out.hold = hold
	}
	return out
}

// name gives the step one that no earlier step has, unless it is a part of that. Taken counts the uses of each.
func (step *watched) name(scope *graph.Scope, earlier []*watched, taken map[string]int) {
	if step.Kind == PartOfSource && len(step.delays) == 1 {
		for source := range step.delays {
			step.Name = earlier[source].Name
		}
		return
	}
	step.Name = cmp.Or(step.Name, strings.TrimPrefix(scope.Label, "tidemark."))
	taken[step.Name]++
	if taken[step.Name] > 1 {
		step.Name = fmt.Sprint(step.Name, " #", taken[step.Name])
	}
}
