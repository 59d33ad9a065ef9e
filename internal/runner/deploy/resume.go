package deploy

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"
)

func refuse(format string, args ...any) error { return &RefusedError{fmt.Sprintf(format, args...)} }

// resume takes over what an earlier start has stored, unless the pipeline would misread its state.
func (p *Plan) resume(stored []byte, parallelism int) error {
	earlier := new(manifest)
	if json.Unmarshal(stored, earlier) != nil || earlier.Format != manifestFormat {
		return ErrOtherVersion
	}
	p.earlier, p.Impulses, p.KeyGroups = earlier, earlier.Impulses, earlier.KeyGroups
	if changed := earlier.Job.differencesTo(p.Job); changed != nil {
		return &RefusedError{changed[0].of("the job")}
	}
	if parallelism > earlier.KeyGroups {
		return refuse("raises the parallelism to %d, and Flink can split the job's state into only %d parts", parallelism, earlier.KeyGroups)
	}
	if at := slices.IndexFunc(p.steps, func(step *graph.MultiEdge) bool { return step.Op == graph.External }); at >= 0 {
		return refuse("has a transform from outside Go, in %v, whose state has no lasting name", p.steps[at].Scope())
	}
	lost, err := match(earlier.Transforms, p.Transforms)
	if err != nil {
		return err
	}
	for _, was := range lost {
		isRead := slices.ContainsFunc(earlier.Transforms, func(t *transform) bool { return slices.Contains(t.Inputs, was.ID) })
		if isRead || !was.bounded() {
			return p.explainLoss(was)
		}
	}
	for _, t := range p.Transforms {
		if err := p.checkAdded(t); err != nil {
			return err
		}
	}
	return nil
}

// sameTransform has the reasons to take two that are alike for the same, with the best first. Where one holds for several, it is
// taken only if those can't be told apart at all.
var sameTransform = []struct {
	holds        func(was, is *transform) bool
	evenIfShared bool
}{
	{func(was, is *transform) bool { return was.Name == is.Name && was.Surroundings == is.Surroundings }, true},
	{func(was, is *transform) bool { return was.Name == is.Name }, false},
	{func(was, is *transform) bool { return was.Name == "" && was.Surroundings == is.Surroundings }, false},
	{func(was, _ *transform) bool { return was.Name == "" }, false},
}

// match gives each transform the ID of the earlier one that it continues, or else a new one. It gives the earlier ones that are left.
func match(earlier, now []*transform) (lost []*transform, err error) {
	lost = slices.Clone(earlier)
	var taken []string
	for _, was := range earlier {
		taken = append(taken, was.ID)
	}
	for i, t := range now {
		if t.ID != "" {
			continue
		}
		// Those that are alike are matched together, so that none takes the state of one that comes later.
		alike := only(now[i:], func(other *transform) bool {
			return other.ID == "" && sameButForInputs(t, other) && slices.Equal(inputIDs(t), inputIDs(other))
		})
		for _, is := range alike {
			is.Inputs = inputIDs(is)
		}
		if lost, err = matchAlike(lost, alike); err != nil {
			return nil, err
		}
		for _, is := range only(alike, hasNoID) {
			is.ID, is.added = unused(strings.TrimSpace(is.Kind+" "+is.Name), taken), true
			taken = append(taken, is.ID)
		}
	}
	return lost, nil
}

func matchAlike(lost, alike []*transform) (stillLost []*transform, err error) {
	for _, reason := range sameTransform {
		for _, is := range only(alike, hasNoID) {
			candidates := only(lost, func(was *transform) bool { return isAlike(was, is) && reason.holds(was, is) })
			if len(candidates) == 0 {
				continue
			}
			was := candidates[0]
			rivals := only(alike, func(other *transform) bool { return hasNoID(other) && reason.holds(was, other) })
			if len(candidates)+len(rivals) > 2 && !reason.evenIfShared {
				continue
			}
			if !slices.Equal(was.Steps, is.Steps) {
				return nil, ErrOtherVersion
			}
			is.ID = was.ID
			lost = only(lost, func(other *transform) bool { return other != was })
		}
	}
	return lost, nil
}

func only(all []*transform, wanted func(*transform) bool) []*transform {
	return slices.DeleteFunc(slices.Clone(all), func(t *transform) bool { return !wanted(t) })
}

func hasNoID(t *transform) bool { return t.ID == "" }

func inputIDs(t *transform) (ids []string) {
	for _, input := range t.inputs {
		ids = append(ids, input.ID)
	}
	slices.Sort(ids)
	return ids
}

func sameButForInputs(a, b *transform) bool {
	return a.Kind == b.Kind && a.Settings.differencesTo(b.Settings) == nil
}

func isAlike(was, is *transform) bool {
	return sameButForInputs(was, is) && slices.Equal(was.Inputs, is.Inputs)
}

// explainLoss says what has become of a transform that none continues. It takes the nearest of the new ones for its successor.
func (p *Plan) explainLoss(was *transform) error {
	label := was.label(p.earlier.Transforms)
	added := only(p.Transforms, func(t *transform) bool { return t.added && t.Kind == was.Kind })
	namesakes := only(added, func(t *transform) bool { return t.Name == was.Name })
	if len(namesakes) == 0 {
		if renamed := only(added, func(t *transform) bool { return isAlike(was, t) }); len(renamed) > 0 {
			return refuse("renames %s to %q", label, renamed[0].Name)
		}
		return refuse("no longer has %s", label)
	}
	is := slices.MinFunc(namesakes, func(a, b *transform) int {
		return len(was.Settings.differencesTo(a.Settings)) - len(was.Settings.differencesTo(b.Settings))
	})
	if changed := was.Settings.differencesTo(is.Settings); changed != nil {
		return &RefusedError{changed[0].of(label)}
	}
	if !slices.Equal(was.Inputs, is.Inputs) {
		return &RefusedError{difference{"the input", labelsOf(was.Inputs, p.earlier.Transforms), labelsOf(is.Inputs, p.Transforms)}.of(label)}
	}
	return refuse("has changed around %s and another just like it, and neither has a Rules.Name of its own to tell whose state is whose", label)
}

func (p *Plan) checkAdded(t *transform) error {
	if !t.added {
		return nil
	}
	if !t.addable && !t.bounded() {
		return refuse("adds %s, which would miss all that the job has read so far", t.label(p.Transforms))
	}
	for _, input := range t.inputs {
		if input.bounded() && !input.added {
			return refuse("adds %s, which would miss %s that the job has already read", t.label(p.Transforms), input.label(p.Transforms))
		}
	}
	return nil
}

// label names a transform for the user, with its first setting if it has no name of its own among all.
func (t *transform) label(all []*transform) string {
	label := "the " + t.Kind
	if t.Name != "" {
		label += fmt.Sprintf(" %q", t.Name)
	}
	shared := slices.ContainsFunc(all, func(other *transform) bool { return other != t && other.Kind == t.Kind && other.Name == t.Name })
	if (shared || t.Name == "") && len(t.Settings) > 0 {
		label += fmt.Sprintf(" with %s %s", t.Settings[0].Name, t.Settings[0].Value)
	}
	return label
}

func labelsOf(ids []string, all []*transform) string {
	var texts []string
	for _, t := range only(all, func(t *transform) bool { return slices.Contains(ids, t.ID) }) {
		texts = append(texts, t.label(all))
	}
	return strings.Join(texts, " and ")
}
