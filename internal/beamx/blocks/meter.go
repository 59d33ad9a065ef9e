package blocks

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/metrics"

	"github.com/tidemark-stream/tidemark/internal/runner/watch"
)

// Namespace is that of the library's metrics.
const Namespace = "tidemark"

// A Meter keeps one step's metrics apart from those of others with the same DoFn. The direct runner would name them all
// by the DoFn's type, and keep those of just one. It belongs in an unexported field, which reaches no other runner.
type Meter struct {
	step string
	// labelled is the context of the bundle, with the step's name.
	bundle, labelled context.Context
}

var meters atomic.Int64

// NewMeter is for one step of a scope.
func NewMeter(s beam.Scope) Meter { return Meter{step: fmt.Sprint(s, "#", meters.Add(1))} }

// Context gives the one in which the step's metrics are to be updated.
func (m *Meter) Context(bundle context.Context) context.Context {
	if m.step == "" {
		return bundle
	}
	if m.bundle != bundle {
		m.bundle, m.labelled = bundle, metrics.SetPTransformID(bundle, m.step)
	}
	return m.labelled
}

// Count adds to one of the library's counters.
func (m *Meter) Count(ctx context.Context, name string, n int64) { Count(m.Context(ctx), name, n) }

// Count is [Meter.Count] for a DoFn that the direct runner runs only once in a pipeline, or never.
func Count(ctx context.Context, name string, n int64) { countIn(ctx, Namespace, name, n) }

type probeKey struct{}

// WithProbe gives a context in which the library's counters are also told to a probe.
func WithProbe(ctx context.Context, probe *watch.Probe) context.Context {
	return context.WithValue(ctx, probeKey{}, probe)
}

func countIn(ctx context.Context, namespace, name string, n int64) {
	if n <= 0 {
		return
	}
	beam.NewCounter(namespace, name).Inc(ctx, n)
	if probe, watched := ctx.Value(probeKey{}).(*watch.Probe); watched {
		probe.Count(name, n)
	}
}
