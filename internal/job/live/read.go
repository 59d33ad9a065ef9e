package live

import (
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/journal"
)

// A fetchOrder is what one shard of the read stage is to read in one batch.
type fetchOrder struct {
	// Now is the clock of the future guard, so that a second reading rejects the same records.
	Now    int64
	Ranges []stream.Range
	// RecordsUntil is as in a decoder.
	RecordsUntil settings.Instant
}

// readShard gives the shard of the read stage that has a partition. Folders depend on its answers.
func readShard(p stream.Partition, shards int) int {
	return (core.ShardOf(p.Topic, shards) + int(p.Number)) % shards
}

// A readMachine fetches and decodes the ranges of its partitions. Its state is their offsets and greatest event
// times. It is as repeatable as the other machines, because a log gives the same records for the same offsets.
type readMachine struct {
	*machineBase
	offsets map[stream.Partition]stream.Offset
	decoder *decoder
	client  stream.LogClient
	// Of the last ranges, so many offsets gave blocks of these sizes.
	lastOffsets int64
	lastSizes   []int
}

func newReadMachine(s *machineBase) *readMachine {
	return &readMachine{machineBase: s, offsets: map[stream.Partition]stream.Offset{}, lastSizes: make([]int, len(s.out))}
}

func (m *readMachine) Apply(step core.Step, emit core.Emit) error {
	err := m.each(step, func(_ kind, body []byte) error {
		order, err := wire.Decode[fetchOrder](body)
		if err == nil && m.client == nil {
			err = m.connect(order.Ranges[0].Partition)
		}
		if err != nil {
			return err
		}
		m.decoder.begin(order.Now, step.Watermark)
		m.decoder.recordsUntil = order.RecordsUntil
		if m.storing != nil {
			if err := m.decoder.beginStored(m.ctx); err != nil {
				return err
			}
		}
		m.reserve(order.Ranges)
		for _, r := range order.Ranges {
			if err := m.read(r); err != nil {
				return err
			}
		}
		own, err := m.decoder.finish()
		m.report.add(own)
		for to, block := range m.out {
			m.lastSizes[to] = len(block)
		}
		return err
	})
	if err != nil {
		return err
	}
	return m.finish(step, emit)
}

// reserve makes room for what ranges are likely to give. Growing each block bit by bit would allocate five times as much.
func (m *readMachine) reserve(ranges []stream.Range) {
	var offsets int64
	for _, r := range ranges {
		offsets += r.To - r.From
	}
	growth := min(2, 1.1*float64(offsets)/float64(m.lastOffsets+1))
	for to, size := range m.lastSizes {
		m.out[to] = slices.Grow(m.out[to], int(growth*float64(size)))
	}
	m.lastOffsets = offsets
}

func (m *readMachine) connect(own stream.Partition) (err error) {
	if m.decoder, err = newDecoder(m.Job, m.storing); err != nil {
		return err
	}
	m.decoder.out = m.out
	m.client, err = stream.ConnectShared(m.ctx, m.log, m.Options.Shared, m.decoder.fields)
	if err != nil || m.Options.SkipLost {
		return err
	}
	// After a crash, what has been committed is read again, and must be the same.
	progress, err := loadProgress(m.ctx, m.Run.Dir)
	for _, committed := range progress.Offsets {
		if err == nil && readShard(committed.Partition, m.Shards) == readShard(own, m.Shards) && committed.Next > m.offsets[committed.Partition].Next {
			err = m.retry(func() error { return m.client.Verify(m.ctx, committed) })
		}
	}
	return err
}

func (m *readMachine) read(r stream.Range) error {
	offset, found := m.offsets[r.Partition]
	if !found {
		offset = stream.Offset{Partition: r.Partition, Latest: eventtime.BeginningOfTime}
	}
	before := offset.Records
	for ; r.From < r.To; r.From = offset.Next {
		err := m.retry(func() error { return stream.ReadSome(m.ctx, &offset, m.client, r, m.Options.SkipLost, m.decoder.add) })
		if err != nil {
			return err
		}
	}
	m.offsets[r.Partition], m.report.Offsets = offset, append(m.report.Offsets, readOffset{offset, before})
	return nil
}

// retry goes on until the job is told to stop.
func (m *readMachine) retry(attempt func() error) error {
	return stream.Retry(outage.WithWatcher(m.ctx, func(cause error) { m.output().NoteOutage(m.ctx, cause) }), func() error {
		err := attempt()
		if stream.IsUnavailable(err) && m.stopped(m.ctx) {
			return journal.ErrStopped
		}
		return err
	})
}

func (m *readMachine) Due() int64 { return eventtime.EndOfTime }

func (m *readMachine) Snapshot() []byte { return wire.Encode(m.offsets) }

func (m *readMachine) Restore(snapshot []byte) error {
	offsets, err := wire.Decode[map[stream.Partition]stream.Offset](snapshot)
	maps.Copy(m.offsets, offsets)
	return err
}

func (m *readMachine) moveTo(shards []*readMachine, _ *conversion) {
	for partition, offset := range m.offsets {
		shards[readShard(partition, len(shards))].offsets[partition] = offset
	}
}

func (m *readMachine) Release() {
	if m.client != nil {
		m.client.Close()
	}
}
