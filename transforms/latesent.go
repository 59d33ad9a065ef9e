package transforms

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// LateSent says how long a device may keep an event before it sends it.
type LateSent[T any] struct {
	// Created and Sent are both by the device's clock, so it doesn't matter if that is wrong. Both are required.
	Created, Sent func(T) time.Time
	// Allowed is the longest delay that is kept. Default: none.
	Allowed time.Duration
}

// SplitLateSent splits a PCollection<T> into the elements that were sent within the allowed time and those that
// weren't, which the counter late_sent counts. A zero time is taken for no delay.
func SplitLateSent[T any](s beam.Scope, input beam.PCollection, rule LateSent[T]) (kept, late beam.PCollection, err error) {
	faults := []error{checkInput[T](input)}
	fn := &lateSentFn[T]{
		Created: coders.FuncOf("Created", rule.Created, &faults),
		Sent:    coders.FuncOf("Sent", rule.Sent, &faults),
		Allowed: rule.Allowed,
		meter:   blocks.NewMeter(s),
	}
	if rule.Created == nil || rule.Sent == nil || rule.Allowed < 0 {
		faults = append(faults, errors.New("both Created and Sent are required, and Allowed can't be negative"))
	}
	if err := errors.Join(faults...); err != nil {
		return kept, late, fmt.Errorf("transforms.SplitLateSent: %w", err)
	}
	kept, late = beam.ParDo2(s.Scope("tidemark.SplitLateSent"), fn, input)
	return kept, late, nil
}

type lateSentFn[T any] struct {
	Created, Sent coders.Func[func(T) time.Time]
	Allowed       time.Duration
	Probe         watch.Probe

	meter blocks.Meter
}

func (f *lateSentFn[T]) Watch(probe watch.Probe) watch.Role {
	f.Probe = probe
	return watch.Role{Asides: map[int]string{1: watch.Late}}
}

func (f *lateSentFn[T]) ProcessElement(ctx context.Context, element T, kept, late func(T)) {
	created, sent := f.Created.Get()(element), f.Sent.Get()(element)
	if created.IsZero() || sent.IsZero() || !windowing.SentLate(created.UnixMilli(), sent.UnixMilli(), f.Allowed) {
		kept(element)
		return
	}
	f.meter.Count(ctx, "late_sent", 1)
	f.Probe.SetAside(ctx, watch.Late, 1)
	late(element)
}
