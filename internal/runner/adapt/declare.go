package adapt

import (
	"reflect"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"
)

// A Transform is what the steps in one scope are to the user. A job that resumes finds their state by it.
type Transform struct {
	// Kind is the function that the user called, such as "Aggregate". Jobs store it.
	Kind string
	// Name may be empty, or shared with others of the kind. The settings then tell them apart.
	Name string
	// Settings are what the state depends on. The first is the one that best tells the user which transform is meant.
	Settings []Setting
	// Addable says that it gives right results if it joins a job that has been running without it.
	Addable bool
}

// A Setting is one thing that a job must be resumed with. Jobs store its name and the text of its value.
type Setting struct {
	// Name is the user's word for it, such as "Rules.Key".
	Name string
	// Value is anything that package fmt prints alike in every build, or a function of one element. A zero value is the same as
	// no setting, so a new one leaves running jobs alone.
	Value any
	// MayChange says that the steps cope with a change. The setting then only tells apart transforms that are otherwise alike.
	MayChange bool
}

// declarations holds a func() Transform for each *graph.Scope.
var declarations sync.Map

// Declare says that the steps in a scope, and in those within it that declare nothing, are one transform.
func Declare(s beam.Scope, transform Transform) {
	DeclareLater(s, func() Transform { return transform })
}

// DeclareLater is [Declare] for a transform that may be changed until the pipeline is run.
func DeclareLater(s beam.Scope, transform func() Transform) {
	declarations.Store((*graph.Scope)(reflect.ValueOf(s).FieldByName("scope").UnsafePointer()), transform) // Beam keeps the field private.
}

// Declared gives the transform of exactly this scope.
func Declared(scope *graph.Scope) (_ Transform, found bool) {
	transform, found := declarations.Load(scope)
	if !found {
		return Transform{}, false
	}
	return transform.(func() Transform)(), true
}

// A Loading is a DoFn that gives bounded input from an impulse, in a scope that declares nothing. It says what it loads.
type Loading interface{ Loads() Transform }

// A Deployed is a DoFn with state or timers that is told, before it is encoded, how it stands to the job's stored state.
// That is only in a stream on Flink.
type Deployed interface{ OnDeploy(Deployment) }

// A Deployment is one step's place in one start of a job.
type Deployment struct {
	// Step is unique in the job, and the same at every start that resumes it. It may have any characters.
	Step string
	// Resumed says that the job starts from a savepoint or checkpoint, and Added that this step has no state in that. A step
	// is Added for as long as that start runs, and so also after a crash which has restored state of its own.
	Resumed, Added bool
}
