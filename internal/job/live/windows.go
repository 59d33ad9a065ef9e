package live

import (
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A windowMachine runs the windows operator on the items of its keys.
type windowMachine struct {
	*machineBase
	*core.Windows[*aggregate.Portable]
	census *core.Census
	// counted is the number of events that the last item stood for.
	counted int64
	scratch []byte
	err     error
}

func newWindowMachine(s *machineBase) *windowMachine {
	m := &windowMachine{machineBase: s}
	policy := core.Policy{LongestGap: core.LongestGap}
	if s.compiled.Grouped() {
		policy.Closing, policy.GroupField, policy.IdleAfter = core.ByGroup, s.compiled.GroupKey(), s.Options.IdleAfter
	}
	m.Windows = core.NewWindows(core.WindowsSpec[*aggregate.Portable]{
		Rules: s.rules, Policy: policy, Accumulators: m, Fold: core.RowFold[*aggregate.Portable](m.count), Sink: m, Judged: m.judged,
	})
	m.Freeze(aggregate.PortableCodec{Set: s.Set})
	m.census = m.KeepCensus()
	return m
}

func (m *windowMachine) New() *aggregate.Portable { return new(aggregate.Portable) }

func (m *windowMachine) Merge(into, from *aggregate.Portable) *aggregate.Portable {
	m.Set.Merge(m.open(into), m.open(from))
	return into
}

func (m *windowMachine) open(t *aggregate.Portable) *aggregate.Accumulator {
	if t == nil { // That of a retraction.
		return nil
	}
	acc, err := t.Open(m.Set)
	if err != nil {
		m.err = cmp.Or(m.err, err)
	}
	return acc
}

func (m *windowMachine) Apply(step core.Step, emit core.Emit) error {
	err := core.RunStep(m, step.Marks(), func() error { return m.read(step) })
	if m.Changed() {
		m.report.Gauges = map[gaugeID]gauge{m.id: m.gauge()}
	}
	m.report.Notes.Warnings = append(m.report.Notes.Warnings, m.Warnings()...)
	return errors.Join(err, m.err, m.finish(step, emit))
}

// read gives the operator a step's events.
func (m *windowMachine) read(step core.Step) error {
	// There a late event's verdict depends on those before it, and the stage before has mixed each input's order.
	needsOrder := (m.compiled.Sessions() || m.compiled.Grouped() && m.deduplicates()) && mayHaveLate(step.Block)
	m.startFeed(m.Take)
	err := m.each(step, func(kind kind, body []byte) error {
		if kind == kindGreatest {
			greatest, _ := binary.Varint(body)
			m.Reach(greatest)
			return nil
		}
		e, err := readEvent(body)
		switch {
		case err != nil:
		case e.Ordered && needsOrder:
			m.feed.queue(kind, body, &e)
		default:
			m.feed.add(kind, body, &e)
		}
		return err
	})
	return cmp.Or(err, m.endFeed())
}

func (m *windowMachine) count(into *aggregate.Portable, row int32) *aggregate.Portable {
	item := &m.feed.Payload[row]
	acc := m.open(into)
	before := acc.Count
	if item.kind == kindCombined || item.kind == kindSupplied {
		r := wire.NewReader(item.values)
		m.Set.Read(&r, acc)
		m.err = cmp.Or(m.err, r.Err())
	} else {
		m.Set.Add(acc, item.values)
	}
	m.counted = acc.Count - before
	return into
}

func (m *windowMachine) judged(row int32, verdict windowing.Verdict) {
	item := &m.feed.Payload[row]
	if item.kind == kindSupplied {
		return
	}
	if item.kind == kindCombined {
		m.report.Tally.Read, m.report.Verdicts.OnTime = m.report.Tally.Read+m.counted, m.report.Verdicts.OnTime+m.counted
		return
	}
	m.report.Tally.Read++
	folder.CountIn(&m.report.Verdicts, verdict.Outcome)
	if verdict.Outcome != windowing.Late {
		return
	}
	e, _ := readEvent(item.body) // It has been read once.
	late := folder.LateEvent{
		Time: e.Time, Watermark: m.feed.Watermark[row], LateBy: verdict.LateBy, Values: e.Values, Unchecked: item.kind == kindUnchecked, Missed: m.Missed(e.Time, verdict),
	}
	m.err = cmp.Or(m.err, m.addLate(&e, late, m.DeadBefore(e.Key)))
}

func (m *windowMachine) Pane(key string, pane windowing.Pane[*aggregate.Portable]) {
	acc := m.open(pane.Value)
	if !m.spreads {
		m.addPane([]byte(key), folder.Pane{
			Window: pane.Window, Timing: pane.Timing, Revision: pane.Revision, Retracted: pane.Retracted, Value: acc,
		})
		return
	}
	_, count, rest := m.spread.Divide(acc)
	m.scratch = partial{[]byte(key), pane.Window, m.id.Shard, pane.Revision, pane.Timing, count, m.Set.Append(nil, rest)}.append(m.scratch[:0])
	m.out.add(core.ShardOf(key, len(m.out)), kindPartial, m.scratch)
}

// Dead stores only the spread values of a window that is spread. The merge stage has the rest, and the revision.
func (m *windowMachine) Dead(key string, state windowing.State[*aggregate.Portable]) {
	stored := folder.WindowState{Window: state.Window, Revision: state.Revision, Value: m.open(state.Value), Original: m.compiled.Sessions()}
	if m.spreads {
		stored.Revision = windowing.EveryRevision
		stored.Value, _, _ = m.spread.Divide(stored.Value)
	}
	m.addState([]byte(key), stored)
}

func (m *windowMachine) gauge() gauge {
	c := m.census
	g := gauge{Due: m.Due(), Open: c.Spans(), Sessions: c.OpenSessions, FirstStart: c.FirstStart(), Accumulators: c.Accumulators, Keys: int64(m.Keys())}
	if least, grouped := m.LeastWatermark(); grouped {
		g.Due, g.LeastWatermark = eventtime.EndOfTime, least
	}
	return g
}

func (m *windowMachine) moveTo(shards []*windowMachine, c *conversion) {
	var operators []*core.Windows[*aggregate.Portable]
	for _, to := range shards {
		operators = append(operators, to.Windows)
	}
	ofKey := func(key string) int {
		if m.spreads { // Such a job keeps its shards.
			return m.id.Shard
		}
		return m.windowShard([]byte(key), nil)
	}
	m.MoveTo(operators, ofKey, func(group wire.Hash) int { return shardOf(group, len(shards)) })
	for _, to := range shards {
		c.gauges[to.id] = to.gauge()
	}
}

func (m *windowMachine) erase(s *scrubber) (changed int64, err error) {
	forgotten := func(key string) bool { return s.Key([]byte(key)) }
	blank := func(value *aggregate.Portable) bool { return value != nil && s.Blank.Accumulator(m.open(value)) }
	changed = m.Erase(forgotten, blank) // The panes go nowhere.
	return changed, m.err
}
