package runner

import (
	"fmt"
	"path"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window/trigger"

	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// steps are the transforms of a pipeline. Each comes after those that feed it.
type steps []*graph.MultiEdge

// doFnAs gives a step's DoFn, if it has one that is a T.
func doFnAs[T any](step *graph.MultiEdge) (fn T, is bool) {
	if step.DoFn != nil {
		fn, is = step.DoFn.Recv.(T)
	}
	return fn, is
}

func isStream(step *graph.MultiEdge) bool {
	return slices.ContainsFunc(step.Input, func(in *graph.Inbound) bool { return !in.From.Bounded() }) ||
		slices.ContainsFunc(step.Output, func(out *graph.Outbound) bool { return !out.To.Bounded() })
}

func (all steps) hasStream() bool { return slices.ContainsFunc(all, isStream) }

// readers gives the steps that take a step's first output.
func (all steps) readers(of *graph.MultiEdge) (readers steps) {
	for _, step := range all {
		if len(of.Output) > 0 && slices.ContainsFunc(step.Input, func(in *graph.Inbound) bool { return in.From == of.Output[0].To }) {
			readers = append(readers, step)
		}
	}
	return readers
}

// needsTriggers reports whether one of Beam's own groupings depends on the runner's triggers or merging windows.
func (all steps) needsTriggers() bool {
	return slices.ContainsFunc(all, func(step *graph.MultiEdge) bool {
		if step.Op != graph.CoGBK && step.Op != graph.Combine {
			return false
		}
		windows := step.Input[0].From.WindowingStrategy()
		_, plain := windows.Trigger.(*trigger.DefaultTrigger)
		return isStream(step) || windows.Fn.Kind == window.Sessions || windows.Trigger != nil && !plain
	})
}

// checkSideInputs refuses a side input anywhere in a pipeline that has a stream. The direct runner has no way to run one.
// On Flink, Beam's runner puts the input's values in a state of another type, so that every checkpoint fails.
func (all steps) checkSideInputs(on string) error {
	at := slices.IndexFunc(all, func(step *graph.MultiEdge) bool { return step.DoFn != nil && len(step.Input) > 1 })
	if at < 0 || !all.hasStream() {
		return nil
	}
	return fmt.Errorf("the %s runner can't run the side input of %s, in %v, in a pipeline that has a stream; load that data in the DoFn's Setup, "+
		"give bounded input a pipeline of its own, or choose the runner prism or dataflow", on, path.Base(all[at].DoFn.Name()), all[at].Scope())
}

// checkDirect fails if the pipeline has something that the direct runner can't run.
func (all steps) checkDirect() error {
	if err := all.checkSideInputs(Direct); err != nil {
		return err
	} else if what := all.beyondDirect(); what != "" {
		return fmt.Errorf("the direct runner can't run %s; choose the runner prism, flink or dataflow", what)
	}
	return nil
}

// beyondDirect names such a thing, or gives "".
func (all steps) beyondDirect() string {
	stream := all.hasStream()
	for _, step := range all {
		_, adapts := doFnAs[adapt.Direct](step)
		switch {
		case adapts:
		case step.Op == graph.CoGBK && isStream(step), step.Op == graph.Combine && isStream(step):
			return "one of Beam's own groupings on a stream"
		case step.Op == graph.External && (!stream || len(step.Input) > 0 || !all.repeats(step)):
			return "a transform that only a portable runner has"
		case step.DoFn == nil:
		case len(step.DoFn.PipelineState()) > 0 || hasTimers(step.DoFn):
			return fmt.Sprintf("the state or timers of %s", path.Base(step.DoFn.Name()))
		case step.DoFn.IsSplittable() && isStream(step):
			return fmt.Sprintf("the splittable DoFn %s on a stream", path.Base(step.DoFn.Name()))
		}
	}
	return ""
}

func hasTimers(fn *graph.DoFn) bool {
	_, has := fn.OnTimerFn()
	return has
}

// repeats reports whether a root of the pipeline may fire in every bundle.
func (all steps) repeats(root *graph.MultiEdge) bool {
	return !slices.ContainsFunc(all.readers(root), func(step *graph.MultiEdge) bool {
		_, repeatable := doFnAs[adapt.Repeatable](step)
		return !repeatable
	})
}

// tellSources looks past a step that only puts elements into the global window.
func (all steps) tellSources() {
	for _, step := range all {
		source, listens := doFnAs[adapt.Source](step)
		if !listens {
			continue
		}
		readers, only := all.readers(step), any(nil)
		if len(readers) == 1 && readers[0].Op == graph.WindowInto && readers[0].WindowFn.Kind == window.GlobalWindows {
			readers = all.readers(readers[0])
		}
		if len(readers) == 1 {
			only, _ = doFnAs[any](readers[0])
		}
		source.OnlyReadBy(only)
	}
}
