package live

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/stream/sides"
	"github.com/tidemark-stream/tidemark/internal/stream/stored"
)

// A joinMachine runs one shard of a join with a stream.
type joinMachine struct {
	*machineBase
	*stored.Join
	number int
	// holding is what it last reported.
	holding *sides.Holding
	// lastSent is the size of the last step's blocks.
	lastSent int
	event    stored.Event
}

func newJoinMachine(s *machineBase) *joinMachine {
	number, _ := s.id.Stage.join()
	return &joinMachine{machineBase: s, Join: stored.NewJoin(s.storing.Shard, number), number: number}
}

func (m *joinMachine) Apply(step core.Step, emit core.Emit) error {
	m.out.reserve(m.lastSent * 9 / 8 / len(m.out))
	err := m.each(step, m.take)
	m.Finish(func(item []byte) {
		e, _ := m.read(item) // It has been read once.
		m.Match(&m.event)
		m.storing.pass(&e, &m.event)
	})
	if holding := m.Holding(); m.holding == nil || holding != *m.holding {
		m.holding, m.report.Gauges = &holding, map[gaugeID]gauge{m.id: {Due: eventtime.EndOfTime, FirstStart: eventtime.EndOfTime, Holding: holding}}
	}
	m.lastSent = 0
	return errors.Join(err, m.finish(step, func(to int, block []byte) {
		m.lastSent += len(block)
		emit(to, block)
	}))
}

func (m *joinMachine) take(kind kind, body []byte) error {
	if kind == kindStored {
		_, err := m.read(body)
		if err == nil {
			m.Hold(&m.event, body)
		}
		return err
	}
	r, err := stored.ReadRecord(body)
	if err == nil && r.Join == m.number {
		m.AddRecord(r.Row)
	} else {
		m.out.addAny(m.id.Shard, kind, body)
	}
	return err
}

func (m *joinMachine) read(item []byte) (event, error) {
	e, err := readEvent(item)
	return e, cmp.Or(err, stored.ReadEvent(e.Values, &m.event))
}

func (m *joinMachine) Due() int64 { return eventtime.EndOfTime }
func (m *joinMachine) Release()   {}

func (m *joinMachine) moveTo(shards []*joinMachine, _ *conversion) {
	var joins []*stored.Join
	for _, to := range shards {
		joins = append(joins, to.Join)
	}
	m.MoveTo(joins)
}

func (m *joinMachine) erase(s *scrubber) (changed int64, err error) {
	m.Edit(func(event *timeindex.Row) bool {
		scrubbed, fault := s.storedEvent(event.Payload)
		if !bytes.Equal(scrubbed, event.Payload) {
			changed++
		}
		event.Payload, err = scrubbed, cmp.Or(err, fault)
		return scrubbed != nil
	}, func(record *timeindex.Row) bool {
		keep, blanked := s.stored.Row(m.number, record)
		if blanked {
			changed++
		}
		return keep
	})
	return changed, err
}

// holdings adds up the shards of each join.
func holdings(gauges map[gaugeID]gauge) map[int]sides.Holding {
	all := map[int]sides.Holding{}
	for id, g := range gauges {
		number, _ := id.Stage.join()
		all[number] = sides.Holding{Events: all[number].Events + g.Holding.Events, Records: all[number].Records + g.Holding.Records}
	}
	return all
}
