package transforms

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/triggers"
)

// A joining builds the steps of a Join or a Lookup.
type joining[L, R any] struct {
	left, right beam.PCollection
	program     matching

	// stream says that either side is one. Both plans then read for its shards.
	stream bool
	lefts  plan[L]
	rights plan[R]
	shards int
}

func (j *joining[L, R]) plan(s beam.Scope, leftRules Rules[L], rightRules Rules[R], leftRole, rightRole role) error {
	leftEnds, rightEnds := blocks.IsBounded(j.left), blocks.IsBounded(j.right)
	j.stream, j.shards = !leftEnds || !rightEnds, cmp.Or(leftRules.Shards, defaultShards)
	// Without stamps, the order of bounded input is found with side inputs, which a stream can't have beside it.
	rightHasWatermark := !rightEnds || !j.program.Reach.Unlimited() && (rightRules.usesStamps() || !j.stream && rightRules.ordered())
	var leftErr, rightErr error
	j.lefts, leftErr = leftRules.planSide(s, j.left, leftRole, !leftEnds)
	j.rights, rightErr = rightRules.planSide(s, j.right, rightRole, rightHasWatermark)
	if err := errors.Join(onSide("left", leftErr), onSide("right", rightErr)); err != nil {
		return err
	}
	j.lefts.stream, j.rights.stream = j.stream, j.stream
	j.rights.reader.NeedsStamp = j.rights.reader.NeedsStamp && !j.stream
	j.program.Left, j.program.Right = j.lefts.rules, j.rights.rules
	j.program.LeftEnds, j.program.RightEnds = leftEnds, rightEnds
	j.declare(s, leftRules, rightRules)
	return nil
}

func onSide(name string, err error) error {
	if err != nil {
		return fmt.Errorf("on the %s: %w", name, err)
	}
	return nil
}

// planSide leaves ids and versions to the transform after the join.
func (r Rules[T]) planSide(s beam.Scope, input beam.PCollection, as role, hasWatermark bool) (plan[T], error) {
	r.ID, r.Version, r.Deleted = nil, nil, nil
	if r.Windows.Kind() == "" {
		r.Windows = eventtime.Tumbling(longestTick)
	}
	if !hasWatermark {
		r.AllowedLateness, r.Trigger = eventtime.Unlimited, triggers.Final()
	}
	p, err := r.plan(s, input)
	p.reader.Side.Role = as
	return p, err
}

func (j *joining[L, R]) reports(s beam.Scope) beam.PCollection {
	if j.stream {
		return j.streamReports(s)
	}
	lefts, rights := j.lefts.byKey(s.Scope("Left"), j.left), j.rights.byKey(s.Scope("Right"), j.right)
	s = s.Scope("Match")
	return blocks.Rewind(s, beam.ParDo(s, &matchBucketFn{Program: j.program, Host: blocks.NewHost()}, beam.CoGroupByKey(s, rights, lefts)))
}

// byKey sends bounded input to the buckets of its keys.
func (p plan[T]) byKey(s beam.Scope, input beam.PCollection) beam.PCollection {
	return blocks.ToBuckets(s, p.rules, blocks.ByKey, p.stampedRuns(s, input))
}

// streamReports has these steps:
//
//	left ──────────────┬─▶ match ─▶ stable
//	right ─▶ relay ────┘
//
// The relay tells the shards of the right side's own watermark. It also holds the runner's back by as much as a left
// element waits, so that of the shards never passes an element that they hold.
func (j *joining[L, R]) streamReports(s beam.Scope) beam.PCollection {
	keepBundlesWhole(j.lefts.runner)
	p := j.program
	clock := shard.Clock{Tick: shard.ClockFor(p.Left, longestTick).Tick}
	relay := shard.Options{Shards: j.shards, Clock: clock, Wait: waitFor(p)}
	match := shard.Options{Shards: j.shards, Clock: clock, Marks: true}
	if !p.RightEnds {
		relay.Clock.Lag, relay.Clock.Hold = p.Right.AllowedLateness.Milliseconds(), p.wait()
	}
	if !p.LeftEnds {
		match.Clock.Lag, match.Clock.Hold = p.Left.AllowedLateness.Milliseconds(), -p.Left.AllowedLateness.Milliseconds()
	}
	relay.Clock, match.Clock = relay.Clock.CountingFrom(relay.Clock.Hold), match.Clock.CountingFrom(-match.Clock.Lag)
	lefts := j.lefts.toShards(s.Scope("Left"), j.left, j.shards)
	// Prism would otherwise stop the shards' clocks at the timestamp of each relayed block, which takes rounds of timers.
	rights := blocks.KeepOrder(s, shard.Relay(s, relay, j.rights.toShards(s.Scope("Right"), j.right, j.shards)))
	s = s.Scope("Match")
	reports, _ := shard.Run(s, p, match, beam.Flatten(s, lefts, rights)) // The program is registered.
	return beam.DropKey(s, shard.Stable(s, blocks.KeepOrder(s, reports)))
}

func waitFor(p matching) adapt.Wait {
	switch {
	case !p.Reach.Backward:
		return adapt.ForEventTime
	case p.Reach.Unlimited():
		return adapt.ForEnd
	}
	return adapt.ForEventTimeOrEnd
}

// toShards sends either kind of input to the shards of its keys.
func (p plan[T]) toShards(s beam.Scope, input beam.PCollection, shards int) beam.PCollection {
	events := p.read(s, input, blocks.ByKey, shards)
	if blocks.IsBounded(input) {
		return shard.Whole(s, shards, events)
	}
	return blocks.KeepOrder(s, events)
}

// pairs gives the pairs of the reports. The transforms after them ask the same of their stamps as of the left side's.
func (j *joining[L, R]) pairs(s beam.Scope, reports beam.PCollection, namespace string) beam.PCollection {
	pairs := beam.ParDo(s, &pairsFn[L, R]{Stream: j.stream, Namespace: namespace, meter: blocks.NewMeter(s)}, reports)
	for _, source := range blocks.SourcesOf(s, j.left) {
		blocks.AddSource(s, blocks.Source{Output: pairs, Unstamped: source.Unstamped, Unchecked: source.Unchecked})
	}
	return pairs
}

// matchBucketFn joins the bounded elements of one bucket.
type matchBucketFn struct {
	Program matching
	Host    blocks.Host
}

func (f *matchBucketFn) ProcessElement(ctx context.Context, _ int64, rights, lefts func(*[]byte) bool, emit func([]byte)) error {
	var fault error
	m := f.Program.newMatcher(func(report []byte) { fault = cmp.Or(fault, f.Host.EmitReport(ctx, report, emit)) })
	each := func(parked func(*[]byte) bool, visit func(*blocks.Event)) {
		for next := []byte(nil); fault == nil && parked(&next); {
			block, err := blocks.Fetch(next)
			err = cmp.Or(err, blocks.Each(block, visit))
			fault = cmp.Or(fault, err)
		}
	}
	each(rights, m.takeRight)
	if err := m.pass(eventtime.EndOfTime); err != nil {
		return cause.Mark(err)
	}
	each(lefts, m.takeLeft)
	m.flush(0)
	return cause.Mark(fault)
}
