package deploy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/graphx"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/util/reflectx"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

func init() {
	beam.RegisterFunction(passImpulse)
	beam.RegisterFunction(dropImpulse)
	beam.RegisterFunction(passBlock)
	beam.RegisterFunction(asBlock)
}

var errUnknownBeam = errors.New("this version of Beam names its transforms in an unknown way; use the version in Tidemark's go.mod")

// Fit changes Beam's model of the pipeline, so that Flink's runner looks for each step's state under the step's lasting name.
//
// The runner fuses steps into stages. It names a stage after the PCollection that it reads, and a grouping after itself. The
// name of a timer has the id of its step. Flink must be told to allow state that no task takes: that of the stateless stages,
// which is empty since bundles end before a checkpoint.
func (p *Plan) Fit(pipeline *pipepb.Pipeline) error {
	added, err := encodeAddedDoFns()
	if err != nil {
		return err
	}
	m := model{pipeline, pipeline.GetComponents(), added}
	for _, collection := range m.Pcollections {
		collection.UniqueName = fmt.Sprintf("start %d/%s", p.start, collection.GetUniqueName())
	}
	for _, t := range p.Transforms {
		for i, step := range t.stateful {
			if err := m.nameState(step, t.stepName(i)); err != nil {
				return err
			}
		}
	}
	return p.shareImpulses(m)
}

type model struct {
	pipeline *pipepb.Pipeline
	*pipepb.Components
	added addedDoFns
}

func idOf(step *graph.MultiEdge) string { return fmt.Sprint("e", step.ID()) }

func (m model) nameState(step *graph.MultiEdge, name string) error {
	id := idOf(step)
	if step.Op == graph.CoGBK && len(step.Input) > 1 {
		id += "_gbk"
	}
	transform := m.Transforms[id]
	if transform == nil {
		return errUnknownBeam
	}
	if step.Op == graph.CoGBK {
		transform.UniqueName = name
		return nil
	}
	if _, holdsBack := receiver(step).(adapt.StableInput); holdsBack {
		return m.holdBack(transform, name)
	}
	// A PCollection that several stages read would give them its name with numbers, in no fixed order.
	shared := transform.GetInputs()["i0"]
	if m.Pcollections[shared] == nil {
		return errUnknownBeam
	}
	transform.Inputs["i0"] = m.derive(name+"/input", graphx.URNFlatten, m.Pcollections[shared], shared)
	m.rename(id, name)
	return nil
}

// derive adds a transform that the runner runs itself. Its output is like another PCollection, and has the given id and name.
func (m model) derive(name, urn string, like *pipepb.PCollection, inputs ...string) (output string) {
	// The runner loses a transform that has the id of a PCollection.
	m.addTransform("make "+name, &pipepb.PTransform{Spec: &pipepb.FunctionSpec{Urn: urn}}, m.addCollection(name, like), inputs...)
	return name
}

func (m model) addCollection(name string, like *pipepb.PCollection) (id string) {
	m.Pcollections[name] = proto.CloneOf(like)
	m.Pcollections[name].UniqueName = name
	return name
}

func (m model) addTransform(name string, like *pipepb.PTransform, output string, inputs ...string) {
	transform := &pipepb.PTransform{
		UniqueName: name, Spec: like.GetSpec(), EnvironmentId: like.GetEnvironmentId(), Inputs: map[string]string{}, Outputs: map[string]string{"i0": output},
	}
	for i, input := range inputs {
		transform.Inputs[fmt.Sprint("i", i)] = input
	}
	m.Transforms[name] = transform
	m.pipeline.RootTransformIds = append(m.pipeline.RootTransformIds, name)
}

func (m model) rename(id, newID string) {
	m.Transforms[newID] = m.Transforms[id]
	delete(m.Transforms, id)
	replace := func(ids []string) {
		if at := slices.Index(ids, id); at >= 0 {
			ids[at] = newID
		}
	}
	replace(m.pipeline.GetRootTransformIds())
	for _, transform := range m.Transforms {
		replace(transform.GetSubtransforms())
	}
}

// holdBack puts a step that requires stable input after an adapt.StableInput. Beam Go has no way to set that field. The step also
// declares a state that is never used, so that it begins a stage of its own, whose input is held by key and in order.
func (m model) holdBack(before *pipepb.PTransform, name string) (err error) {
	output := before.GetOutputs()["i0"]
	blocks, stable, payload := m.Pcollections[output], proto.CloneOf(m.added.passBlock), new(pipepb.ParDoPayload)
	before.Outputs["i0"] = m.addCollection(name+"/input", blocks)
	m.addTransform(name, stable, m.addCollection(name+"/output", blocks), name+"/input")
	m.addTransform(name+"/merge", &pipepb.PTransform{Spec: &pipepb.FunctionSpec{Urn: graphx.URNFlatten}}, output, name+"/output", before.GetOutputs()["i1"])

	if err := proto.Unmarshal(stable.GetSpec().GetPayload(), payload); err != nil {
		return err
	}
	payload.RequiresStableInput = true
	payload.StateSpecs = map[string]*pipepb.StateSpec{"unused": {
		Spec:     &pipepb.StateSpec_BagSpec{BagSpec: &pipepb.BagStateSpec{ElementCoderId: blocks.GetCoderId()}},
		Protocol: &pipepb.FunctionSpec{Urn: graphx.URNBagUserState},
	}}
	for _, requirement := range []string{"beam:requirement:pardo:stable_input:v1", graphx.URNRequiresStatefulProcessing} {
		if !slices.Contains(m.pipeline.GetRequirements(), requirement) {
			m.pipeline.Requirements = append(m.pipeline.Requirements, requirement)
		}
	}
	stable.Spec.Payload, err = proto.Marshal(payload)
	return err
}

// shareImpulses makes only the impulses of added transforms fire.
//
// The runner gives an impulse no name, so Flink finds its state, which says that it has fired, by its place among the others
// and by whether it is chained to its reader. Here the job's impulses are all merged, so their order means nothing, and a reshuffle
// keeps them unchained. A start that needs one to fire has one more than the last. The pipeline's own impulses become DoFns that
// pass that one on, or drop it.
func (p *Plan) shareImpulses(m model) error {
	shared := ""
	for _, t := range p.Transforms {
		for _, step := range t.impulses {
			own := m.Transforms[idOf(step)]
			if own == nil {
				return errUnknownBeam
			}
			if shared == "" {
				shared = m.mergedImpulses(p.Impulses, m.Pcollections[own.GetOutputs()["i0"]])
			}
			gate := m.added.dropImpulse
			if t.added {
				gate = m.added.passImpulse
			}
			own.Spec, own.EnvironmentId, own.Inputs = gate.GetSpec(), gate.GetEnvironmentId(), map[string]string{"i0": shared}
		}
	}
	return nil
}

func (m model) mergedImpulses(count int, like *pipepb.PCollection) (output string) {
	var impulses []string
	for n := range count {
		impulses = append(impulses, m.derive(fmt.Sprint("impulse ", n), graphx.URNImpulse, like))
	}
	return m.derive("shared impulse", graphx.URNReshuffle, like, m.derive("impulses", graphx.URNFlatten, like, impulses...))
}

func passImpulse(impulse []byte, emit func([]byte)) { emit(impulse) }

func dropImpulse([]byte, func([]byte)) {}

func passBlock(key int64, block []byte) (int64, []byte) { return key, block }

// addedDoFns are those three, as Beam encodes them.
type addedDoFns struct{ passImpulse, dropImpulse, passBlock *pipepb.PTransform }

func encodeAddedDoFns() (addedDoFns, error) {
	pipeline, s := beam.NewPipelineWithRoot()
	beam.ParDo(s, passImpulse, beam.Impulse(s))
	beam.ParDo(s, dropImpulse, beam.Impulse(s))
	beam.ParDo(s, passBlock, beam.ParDo(s, asBlock, beam.Impulse(s)))
	steps, _, err := pipeline.Build()
	if err != nil {
		return addedDoFns{}, err
	}
	encoded, err := graphx.Marshal(steps, &graphx.Options{Environment: new(pipepb.Environment)})
	find := func(doFn any) *pipepb.PTransform {
		at := slices.IndexFunc(steps, func(step *graph.MultiEdge) bool {
			return step.DoFn != nil && step.DoFn.Name() == reflectx.FunctionName(doFn)
		})
		return encoded.GetComponents().GetTransforms()[idOf(steps[at])]
	}
	return addedDoFns{find(passImpulse), find(dropImpulse), find(passBlock)}, err
}

// asBlock only gives passBlock an input of its type.
func asBlock(impulse []byte) (int64, []byte) { return 0, impulse }
