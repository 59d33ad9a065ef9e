package blocks

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// A Source is what the transforms can know of one of the connectors' sources.
type Source struct {
	Output beam.PCollection
	// Unstamped says that its elements have no stamp. The runner's watermark then follows their Beam timestamps.
	Unstamped bool
	// Gathered is valid if its stamps are never behind the runner's watermark. It has the KV<int64, []byte> blocks of the
	// source's [Gatherer], and is empty unless Output is.
	Gathered beam.PCollection
	// Unchecked says that its elements may have empty stamps, as those of a test's script may.
	Unchecked bool
	// Follows is nil, or reports whether the stamps follow the time of a transform that is given Output. A source that
	// was told no event time takes the first that it is asked about.
	Follows func(Asking) (bool, error)
	// Reread is nil, or reads the same records once more, for a watermark that follows another time.
	Reread func(beam.Scope, Restamping) Source
	// Starts is empty, or a [Starting].
	Starts coders.Config
}

// A Starting is a source whose records can be read again.
type Starting interface {
	// Starts gives the position in each part at which a new job would start now.
	Starts(ctx context.Context) (map[string]int64, error)
}

// An Asking is what a transform tells the source of its input.
type Asking struct {
	// TimeName is that of the function in Rules.Time, or empty. Timing is the *[Timing] that has it.
	TimeName string
	Timing   Dater
	// NeedsStamps says that only stamps would tell the transform what has come before an element of its partition.
	NeedsStamps bool
	// Mapped says that the elements are made of the source's, so that the source can't date its own by Timing.
	Mapped bool
}

// Suits reports whether stamps by the function with this name may suit the transform, which checks each of them.
func (a Asking) Suits(timeName string) bool {
	return a.Mapped || a.TimeName == "" || a.TimeName == timeName
}

// SourceAt gives the source whose own output a PCollection is, or the zero Source.
func SourceAt(s beam.Scope, output beam.PCollection) Source {
	for _, source := range Sources(s) {
		if source.Output == output {
			return source
		}
	}
	return Source{}
}

// A Gatherer is the first step of a transform, run by a source in its own goroutines. That spares each element the way
// through Beam, which costs more than all that is done with it.
type Gatherer interface {
	Open() error
	// Gather takes a pointer to an element.
	Gather(at beam.EventTime, pointer any, send func(beam.EventTime, int64, []byte)) error
	Flush(send func(beam.EventTime, int64, []byte)) error
	Close()
}

// GathererOf gives the Gatherer that can stand in for a DoFn, or the empty Config.
func GathererOf(doFn any) (gatherer coders.Config) {
	if step, offers := doFn.(interface{ InSource() bool }); offers && step.InSource() {
		gatherer, _ = coders.Configure(doFn) // Beam encodes it in the same way.
	}
	return gatherer
}

// sources holds the []Source of each pipeline.
var sources sync.Map

// These two read private fields, as [IsBounded] does.

func pipelineOf(s beam.Scope) *graph.Graph {
	return (*graph.Graph)(reflect.ValueOf(s).FieldByName("real").UnsafePointer())
}

func nodeOf(c beam.PCollection) *graph.Node {
	return (*graph.Node)(reflect.ValueOf(c).FieldByName("n").UnsafePointer())
}

// AddSource notes a source of a pipeline that is being built.
func AddSource(s beam.Scope, source Source) { sources.Store(pipelineOf(s), append(Sources(s), source)) }

// Sources gives those of a pipeline.
func Sources(s beam.Scope) []Source {
	found, _ := sources.Load(pipelineOf(s))
	noted, _ := found.([]Source)
	return noted
}

// SourcesOf gives those whose elements reach a PCollection one by one. It doesn't look past a grouping, or the shards and
// the stable step of each of Tidemark's transforms on a stream, because what those give has times and a watermark of its own.
func SourcesOf(s beam.Scope, input beam.PCollection) []Source {
	reaches := upstream(s, input, passedOn)
	return slices.DeleteFunc(slices.Clone(Sources(s)), func(source Source) bool { return !reaches[nodeOf(source.Output)] })
}

// HaveOneOrigin reports whether two PCollections are made, element by element, of the same one.
func HaveOneOrigin(s beam.Scope, a, b beam.PCollection) bool {
	withinSource := func(step *graph.MultiEdge) []*graph.Inbound {
		if step.DoFn != nil {
			if _, isSource := step.DoFn.Recv.(adapt.Direct); isSource {
				return nil
			}
		}
		return passedOn(step)
	}
	reachesA := upstream(s, a, withinSource)
	for node := range upstream(s, b, withinSource) {
		if reachesA[node] {
			return true
		}
	}
	return false
}

// upstream gives a PCollection's node, and those that it is reached from by the inputs that follow gives.
func upstream(s beam.Scope, input beam.PCollection, follow func(*graph.MultiEdge) []*graph.Inbound) map[*graph.Node]bool {
	steps, _, _ := pipelineOf(s).Build() // A graph that is invalid is refused when it is run.
	reaches := map[*graph.Node]bool{nodeOf(input): true}
	for _, step := range slices.Backward(steps) {
		if slices.ContainsFunc(step.Output, func(out *graph.Outbound) bool { return reaches[out.To] }) {
			for _, in := range follow(step) {
				reaches[in.From] = true
			}
		}
	}
	return reaches
}

// passedOn gives the inputs whose elements a step makes others of, one by one.
func passedOn(step *graph.MultiEdge) []*graph.Inbound {
	switch step.Op {
	case graph.Flatten, graph.WindowInto, graph.Reshuffle:
		return step.Input
	case graph.ParDo:
		_, stable := step.DoFn.Recv.(adapt.StableInput)
		if _, hasShards := step.DoFn.Recv.(adapt.Waiting); !stable && !hasShards {
			return step.Input[:1] // The others are side inputs.
		}
	}
	return nil
}
