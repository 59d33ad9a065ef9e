package live

import (
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/stream/stored"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// store takes an event whose id is new. One that is unchecked doesn't count until a replay has looked for it in the store.
func (m *idMachine) store(item []byte, unchecked bool) error {
	e, _ := readEvent(item) // It has been read once.
	var entry stored.Event
	if err := stored.ReadEvent(e.Values, &entry); err != nil {
		return err
	}
	if unchecked {
		entry.Flags |= store.Void
	}
	m.storing.store(&e, &entry)
	return nil
}

// amend gives a version its outcome, unless it counts, and so goes on.
func (m *idMachine) amend(e *event, frontier int64) error {
	var entry stored.Event
	if err := stored.ReadEvent(e.Values, &entry); err != nil {
		return err
	}
	m.storing.judge(e)
	ruling, effect := m.versions.Take(&entry.Entry, e.ID, e.Watermark, max(frontier, e.Arrival, e.Time))
	switch outcome := ruling.Verdict.Outcome; {
	case ruling.Duplicate:
		m.report.Tally.Add(folder.Tally{Read: 1, Duplicate: 1})
	case outcome == windowing.Late:
		m.report.Tally.Read, m.report.Verdicts.Late = m.report.Tally.Read+1, m.report.Verdicts.Late+1
		late := folder.LateEvent{Time: ruling.Missed, Watermark: e.Watermark, LateBy: ruling.Verdict.LateBy, Missed: m.versions.Missed(ruling)}
		return m.addLate(e, late, m.storing.DeadBefore())
	case effect == record.Filters:
		m.report.skip(kindFiltered, e)
	case effect == record.Deletes:
		m.report.Tally.Read++
		folder.CountIn(&m.report.Verdicts, outcome)
	default:
		m.storing.pass(e, &entry)
	}
	return nil
}

// passRecord sends on a record of a join, unless its message has been delivered before.
func (m *idMachine) passRecord(body []byte, frontier int64) error {
	r, err := stored.ReadRecord(body)
	if r.Delivery == (wire.Hash{}) || !m.messages.Repeats(wire.Hash{Hi: r.Delivery.Hi + uint64(r.Join) + 1, Lo: r.Delivery.Lo}, frontier) {
		m.out.addAny(m.id.Shard, kindRecord, body)
	}
	return err
}

func (m *idMachine) moveVersions(shards []*idMachine, longer time.Duration) {
	var versions []*core.Versions
	for _, to := range shards {
		versions = append(versions, to.versions.Versions)
	}
	m.versions.MoveTo(versions, func(id wire.Hash) int { return shardOf(id, len(shards)) }, longer.Milliseconds())
}
