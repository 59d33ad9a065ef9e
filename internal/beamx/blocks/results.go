package blocks

import (
	"slices"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"

	"github.com/tidemark-stream/tidemark/internal/aggregate"
)

// An Origin is what a sink can know of the transform whose panes it gets.
type Origin struct {
	// Name is that of its rules, and Windows the text of its windows.
	Name, Windows string
	// Measures has the columns of transforms.Measures, if that is its CombineFn.
	Measures []Measure
	Discards bool `json:",omitempty"`
	// Replays says that it goes on from the revisions of another job.
	Replays bool `json:",omitempty"`
}

// A Measure is one of the values of transforms.Totals.
type Measure struct {
	Name string
	Type aggregate.Type
}

// origins holds the Origin of each *graph.Node that has one.
var origins sync.Map

// SetOrigin notes that of a transform's panes.
func SetOrigin(panes beam.PCollection, origin Origin) { origins.Store(nodeOf(panes), origin) }

// OriginsOf gives those of the nearest transforms whose panes reach a PCollection.
func OriginsOf(s beam.Scope, panes beam.PCollection) (found []Origin) {
	untilOrigin := func(step *graph.MultiEdge) []*graph.Inbound {
		for _, out := range step.Output {
			if _, has := origins.Load(out.To); has {
				return nil
			}
		}
		return step.Input
	}
	for node := range upstream(s, panes, untilOrigin) {
		if origin, has := origins.Load(node); has {
			found = append(found, origin.(Origin))
		}
	}
	return found
}

// AllSourcesOf is [SourcesOf] through every kind of step.
func AllSourcesOf(s beam.Scope, input beam.PCollection) []Source {
	reaches := upstream(s, input, func(step *graph.MultiEdge) []*graph.Inbound { return step.Input })
	return slices.DeleteFunc(slices.Clone(Sources(s)), func(source Source) bool { return !reaches[nodeOf(source.Output)] })
}
