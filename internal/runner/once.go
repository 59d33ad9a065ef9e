package runner

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"
)

// boundedOnce puts a step behind each impulse of bounded input, which lets it fire in the first bundle only. The other
// impulses are those of the original steps that may repeat.
func (all steps) boundedOnce(original steps) (steps, error) {
	spare := graphAfter(all)
	for i, impulse := range all[:len(original)] {
		if impulse.Op != graph.Impulse || original.repeats(original[i]) {
			continue
		}
		fn, err := graph.NewDoFn(&onceFn{})
		if err != nil {
			return nil, err
		}
		output := impulse.Output[0]
		between := spare.NewNode(output.To.Type(), output.To.WindowingStrategy(), true)
		once := spare.NewEdge(spare.Root())
		once.Op, once.DoFn = graph.ParDo, fn
		once.Input, once.Output = []*graph.Inbound{{Kind: graph.Main, From: between, Type: output.Type}}, impulse.Output
		impulse.Output = []*graph.Outbound{{To: between, Type: output.Type}}
		all = append(all, once)
	}
	return all, nil
}

// graphAfter gives a graph whose next steps and nodes have numbers that none of these has.
func graphAfter(all steps) *graph.Graph {
	g := graph.New()
	for _, step := range all {
		g.NewEdge(g.Root())
		for _, out := range step.Output {
			g.NewNode(out.To.Type(), out.To.WindowingStrategy(), true)
		}
	}
	return g
}

type onceFn struct{ fired bool }

func (f *onceFn) ProcessElement(impulse []byte, emit func([]byte)) {
	if !f.fired {
		f.fired = true
		emit(impulse)
	}
}
