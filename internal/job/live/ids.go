package live

import (
	"cmp"
	"errors"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/stream/stored"
)

// redeliveryHorizon is the longest that a message id is remembered. Pub/Sub waits at most ten minutes for an
// acknowledgement, and at most ten more before it delivers again.
const redeliveryHorizon = time.Hour

func (j Job) messageHorizon() time.Duration { return min(j.Horizon, redeliveryHorizon) }

// An idMachine lets through the events that are new. It measures the horizon by the source's frontier, such as the
// publish time of the subscription that is furthest behind, so that neither downtime nor a backlog makes it forget.
//
// It also stores each new id in the folder. A copy that comes after its id has left memory is late, and is marked as
// unchecked, so that replay looks for it there.
type idMachine struct {
	*machineBase
	*core.IDs
	// messages finds redeliveries, which unlike duplicates aren't counted as read.
	messages *core.IDs
	// versions takes the place of IDs in a job that has them.
	versions *stored.Versions
	// held is the number of ids that was last reported.
	held int64
	// arrivals is nil unless the job keeps a record of them. Values has those of the rows that it takes.
	arrivals *arrivalRecorder
	values   aggregate.Encoded
}

func newIDMachine(s *machineBase) *idMachine {
	m := &idMachine{machineBase: s, IDs: core.NewEventIDs(s.rules), messages: core.NewIDs(s.messageHorizon()), arrivals: s.newArrivalRecorder()}
	if s.compiled.Amends() {
		m.versions = stored.NewVersions(s.storing.Shard)
	}
	return m
}

// state is what it knows of ids.
func (m *idMachine) state() core.State {
	if m.versions != nil {
		return m.versions
	}
	return m.IDs
}

func (m *idMachine) Apply(step core.Step, emit core.Emit) error {
	marks := m.host().idMarks(step, m.IDs)
	err := core.RunStep(m, marks, func() error { return m.read(step, marks.Frontier) })
	m.arrivals.finish(&m.report.Arrivals)
	m.messages.Forget(marks.Frontier)
	held := int64(m.Len() + m.messages.Len())
	if m.versions != nil {
		m.versions.Forget(marks)
		held += int64(m.versions.Len())
	}
	if held != m.held && m.host().Ordered() { // Elsewhere each report would cost a commit.
		m.held, m.report.Gauges = held, map[gaugeID]gauge{m.id: {Due: eventtime.EndOfTime, FirstStart: eventtime.EndOfTime, IDs: held}}
	}
	return errors.Join(err, m.finish(step, emit))
}

// read gives the operator those of a step's events that have not been delivered before.
func (m *idMachine) read(step core.Step, frontier int64) error {
	m.startFeed(m.check)
	// Nearly all of it goes on, evenly spread.
	m.out.reserve(len(step.Block) * 5 / 4 / len(m.out))
	redelivers := m.host().redelivers()
	err := m.each(step, func(kind kind, body []byte) error {
		if kind == kindRecord {
			return m.passRecord(body, frontier)
		}
		e, err := readEvent(body)
		if err != nil {
			return err
		}
		redelivered := redelivers && e.Message != (wire.Hash{}) && m.messages.Repeats(e.Message, max(e.Arrival, frontier))
		switch {
		case redelivered:
		case kind == kindStored && m.versions != nil:
			return m.amend(&e, frontier)
		case kind == kindEvent || kind == kindStored:
			m.feed.add(kind, body, &e)
		default:
			m.report.skip(kind, &e)
		}
		return nil
	})
	return cmp.Or(err, m.endFeed())
}

// check sends on the events that the operator leaves, and counts the others.
func (m *idMachine) check(events *core.Events) error {
	all := len(events.Rows)
	if err := m.Take(events); err != nil {
		return err
	}
	duplicates := int64(all - len(events.Rows))
	m.report.Tally.Add(folder.Tally{Read: duplicates, Duplicate: duplicates})
	if m.arrivals != nil {
		m.values.Reset(core.FeedRows)
		for _, row := range events.Rows {
			m.values.Set(row, m.feed.Payload[row].values)
		}
		if err := m.arrivals.record(events, m.feed.stated[:], &m.values); err != nil {
			return err
		}
	}
	for _, row := range events.Rows {
		item, kind := &m.feed.Payload[row], kindEvent
		if item.kind == kindStored {
			if err := m.store(item.body, events.Unchecked[row]); err != nil {
				return err
			}
			continue
		}
		if events.Unchecked[row] {
			kind = kindUnchecked
		} else if events.ID[row] != (wire.Hash{}) {
			m.report.addID(folder.StoredID{ID: events.ID[row], Time: events.Time[row]})
		}
		m.out.add(m.windowShard(events.Keys.Of(row), item.values), kind, item.body)
	}
	return nil
}

func (m *idMachine) Due() int64 { return min(m.messages.Due(), m.IDs.Due()) }

func (m *idMachine) Snapshot() []byte {
	return wire.Encode([2][]byte{m.messages.Snapshot(), m.state().Snapshot()})
}

func (m *idMachine) Restore(snapshot []byte) error {
	sets, err := wire.Decode[[2][]byte](snapshot)
	if err != nil {
		return err
	}
	return errors.Join(m.messages.Restore(sets[0]), m.state().Restore(sets[1]))
}

func (m *idMachine) moveTo(shards []*idMachine, c *conversion) {
	var ids, messages []*core.IDs
	for _, to := range shards {
		ids, messages = append(ids, to.IDs), append(messages, to.messages)
	}
	longer := max(0, m.rules.Corrections-c.from.rules.Corrections, m.rules.Horizon-c.from.rules.Horizon)
	m.MoveTo(ids, func(id wire.Hash) []*core.IDs { return ids[shardOf(id, len(ids)):][:1] }, longer)
	if m.versions != nil {
		m.moveVersions(shards, longer)
	}
	m.messages.MoveTo(messages, func(wire.Hash) []*core.IDs {
		if c.from.Shards == len(shards) {
			return messages[m.id.Shard:][:1]
		}
		return messages // A message's shard goes by its event's id, which isn't kept with it.
	}, 0)
}
