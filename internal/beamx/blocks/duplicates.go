package blocks

import (
	"cmp"
	"context"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

func init() {
	coders.Register(&markFn{})
	coders.Register(idProgram{})
}

// MarkDuplicates marks each event whose id an earlier arrival had. It takes bounded blocks that were parked and sent
// to their buckets ByID, and gives encoded [Run]s.
func MarkDuplicates(s beam.Scope, blocks beam.PCollection) beam.PCollection {
	s = s.Scope("MarkDuplicates")
	return beam.ParDo(s, &markFn{Host: NewHost()}, beam.GroupByKey(s, blocks))
}

type markFn struct{ Host Host }

func (f *markFn) ProcessElement(ctx context.Context, _ int64, blocks func(*[]byte) bool, emit func([]byte)) error {
	events, err := InArrivalOrder(blocks)
	var seen core.Duplicates[struct{}]
	runs := RunWriter{Host: f.Host}
	for i := 0; i < len(events) && err == nil; i++ {
		e := events[i]
		if e.ID.Hi != 0 && e.Counts() {
			_, e.Duplicate = seen.Of(e.ID)
		}
		e.ID = wire.Hash{} // It has done its work.
		err = runs.Add(ctx, e, emit)
	}
	return cmp.Or(err, runs.Flush(ctx, emit))
}

// MarkStreamDuplicates is MarkDuplicates for a stream's blocks, which were sent ByID to so many shards. It sends them
// on by the next route to the options' shards, and leaves the runner's watermark as it is. An id is remembered until the watermark is the
// horizon past both its event's time and the watermark that the event met, and while its windows are alive.
func MarkStreamDuplicates(s beam.Scope, rules windowing.Rules, shards int, next Route, options shard.Options, blocks beam.PCollection) (beam.PCollection, error) {
	rules.AllowedLateness = 0 // The shard's watermark trails by that already.
	program := idProgram{Rules: rules, Next: next, Shards: options.Shards, PassesIDs: options.Files}
	options.Shards, options.Early, options.Clock.Hold = shards, 0, -options.Clock.Lag
	options.Files, options.EveryTick = false, false
	return shard.Run(s.Scope("MarkDuplicates"), program, options, blocks)
}

type idProgram struct {
	Rules  windowing.Rules
	Next   Route
	Shards int
	// PassesIDs is for a next stage that stores them.
	PassesIDs bool
}

func (p idProgram) NewMachine(int) (core.Machine, error) {
	m := &idMachine{IDs: core.NewEventIDs(p.Rules), program: p, checked: make([]Writer, p.Shards)}
	m.feed = core.NewFeed[Event](m.mark)
	m.feed.ID, m.feed.Unchecked = make([]wire.Hash, core.FeedRows), make([]bool, core.FeedRows)
	return m, nil
}

// An idMachine runs the ids operator on one shard's blocks.
type idMachine struct {
	*core.IDs
	program idProgram
	feed    *core.Feed[Event]
	checked []Writer
}

func (m *idMachine) Apply(step core.Step, emit core.Emit) error {
	err := core.RunStep(m, m.Trailing(step.Watermark), func() error {
		return cmp.Or(OfStep(step, m.add), m.feed.Flush())
	})
	for to := range m.checked {
		if w := &m.checked[to]; w.Len() > 0 {
			emit(to, w.Take())
		}
	}
	return err
}

func (m *idMachine) add(e *Event) {
	if !e.Counts() {
		e.ID = wire.Hash{}
	}
	row := m.feed.Add(nil, e.Time, e.Watermark, *e)
	m.feed.ID[row] = e.ID
}

// mark passes every event on, with those that the operator drops marked as duplicates.
func (m *idMachine) mark(events *core.Events) error {
	err := m.Take(events)
	kept := events.Rows
	for row := range m.feed.Payload {
		e := &m.feed.Payload[row]
		e.Duplicate = len(kept) == 0 || kept[0] != int32(row)
		if !e.Duplicate {
			e.Unchecked, kept = events.Unchecked[row], kept[1:]
		}
		if !m.program.PassesIDs {
			e.ID = wire.Hash{}
		}
		m.checked[m.program.Next.Of(e, "", m.program.Shards)].Add(e)
	}
	return err
}
