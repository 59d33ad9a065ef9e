// Package deploy lets one build of a program resume the state that another has left on Flink.
//
// Beam's runner finds state by names that follow from the shape of the whole pipeline, so nearly any change would lose it.
// Here the pipeline is seen as a few transforms that keep something: sources, Aggregates, joins, and the user's own stateful
// steps. Each start of a job stores a manifest of them. The next start matches its own transforms with those, refuses what
// would misread the state, and gives the steps in the runner's model the names that they had before.
package deploy

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"

	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// manifestFormat changes when a manifest, or the names that follow from it, would be misread.
const manifestFormat = 2

// A manifest is what one start of a job stores of its pipeline.
type manifest struct {
	Format int `json:"format"`
	// Job has the settings of the job as a whole.
	Job settings `json:"job"`
	// KeyGroups is the greatest parallelism that the state allows.
	KeyGroups int `json:"key_groups"`
	// Impulses is how many of them the job has. See [Plan.shareImpulses].
	Impulses   int          `json:"impulses"`
	Transforms []*transform `json:"transforms"`
}

// A Job is what a start has besides its pipeline.
type Job struct {
	// Start is its number, which no other start with the same state has.
	Start int
	// Settings can't change while the state is kept.
	Settings []adapt.Setting
	// Parallelism is 0 if it is left to the cluster, and KeyGroups is what Flink would give a new job.
	Parallelism, KeyGroups int
}

// A Plan is a pipeline that is ready to start.
type Plan struct {
	manifest
	start int
	steps []*graph.MultiEdge
	// earlier is nil if there is nothing to resume.
	earlier *manifest
}

// A RefusedError says what a program does that keeps it from resuming. It completes "this program ...".
type RefusedError struct{ Change string }

func (e *RefusedError) Error() string { return "this program " + e.Change }

// ErrOtherVersion reports state that this version of Tidemark can't resume.
var ErrOtherVersion = errors.New("it was written by a version of Tidemark that kept its state in another way")

// New plans a start, and tells each adapt.Deployed of it. Stored is the [Plan.Manifest] of the start whose state is to be resumed,
// or nil. The error is a *[RefusedError] or [ErrOtherVersion].
func New(steps []*graph.MultiEdge, job Job, stored []byte) (*Plan, error) {
	p := &Plan{manifest: manifest{Format: manifestFormat, Job: settingsOf(job.Settings), KeyGroups: job.KeyGroups}, start: job.Start, steps: steps}
	p.Transforms = transformsOf(steps)
	if stored == nil {
		_, _ = match(nil, p.Transforms) // All are added.
	} else if err := p.resume(stored, job.Parallelism); err != nil {
		return nil, err
	}
	for _, t := range p.Transforms {
		if t.added && len(t.impulses) > 0 {
			p.Impulses++
			break
		}
	}
	for _, t := range p.Transforms {
		for i, step := range t.stateful {
			if fn, listens := receiver(step).(adapt.Deployed); listens {
				fn.OnDeploy(adapt.Deployment{Step: t.stepName(i), Resumed: stored != nil, Added: stored != nil && t.added})
			}
		}
	}
	return p, nil
}

// Manifest gives the text to store.
func (p *Plan) Manifest() []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(p.manifest) // It has only plain fields.
	return text.Bytes()
}

// Restored gives how many of the job's tasks must find state in what it resumes from.
func (p *Plan) Restored() int {
	if p.earlier == nil {
		return 0
	}
	tasks := p.earlier.Impulses
	for _, t := range p.earlier.Transforms {
		tasks += len(t.Steps)
	}
	return tasks
}
