package shard

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/heal"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

const (
	formatVersion = 2
	// chunkSize keeps each write far below the runners' limits on a message.
	chunkSize = 1 << 20
	// leastLog is how long the log may grow, however small the snapshot.
	leastLog = 256 << 10
)

// A head is a shard's value state. Its log, in bag state, is a snapshot followed by the steps since.
type head struct {
	Version                     uint8
	Started, EarlySet, Stateful bool
	Watermark, Due              int64
	// Early results are due, if EarlySet, when the time of day or the watermark reaches these.
	EarlyByClock, EarlyByWatermark int64
	// CacheKey names the shard in a worker's memory, and Nonce the exact state that the runner has for it. A bundle
	// that failed leaves a machine with another nonce, which is therefore not used.
	CacheKey, Nonce          uint64
	Entries                  uint32
	SnapshotBytes, StepBytes int64
	// Timed is that of the timers that are set, and Program the hash of the one that has written the log.
	Timed   timing
	Program uint64
	// MissedUntil is for a [Latecomer], if HasMissed.
	HasMissed   bool
	MissedUntil int64
}

// An entryHeader leads each item of the log. A bag has no order, so they are numbered.
type entryHeader struct {
	Number uint32
	// An entry is part of a snapshot, or a step. With both set, it is the changes of a step.
	Snapshot, Early bool
	Watermark       int64
}

// A store is a shard's state during one call of the DoFn.
type store struct {
	*head
	fn      *shardFn
	sp      state.Provider
	shard   int64
	changed bool
}

func (f *shardFn) open(sp state.Provider, shard int64) (*store, error) {
	s := &store{head: f.heads[shard], fn: f, sp: sp, shard: shard}
	if s.head != nil {
		return s, nil
	}
	data, found, err := f.Head.Read(sp)
	if err != nil {
		return nil, err
	}
	s.head = &head{Version: formatVersion, Watermark: eventtime.BeginningOfTime, CacheKey: rand.Uint64()}
	if found {
		if !s.decode(data) {
			return nil, fmt.Errorf("the state of shard %d is not in format %d; was this job started by another Tidemark?", shard, formatVersion)
		}
	}
	f.heads[shard] = s.head
	return s, nil
}

// decode also reads format 1, which ends before Timed.
func (h *head) decode(data []byte) (ok bool) {
	if len(data) > 0 && data[0] == 1 {
		data = slices.Concat([]byte{formatVersion}, data[1:], make([]byte, binary.Size(h)))
	}
	_, err := binary.Decode(data, binary.BigEndian, h)
	return err == nil && h.Version == formatVersion
}

// close leaves the head to be written when the bundle ends, unless the call has failed with err. A write takes two calls to the
// runner, and a jump of the watermark fires dozens of a shard's timers in each bundle.
func (s *store) close(err error) error {
	if err == nil && s.changed {
		s.fn.unwritten[s.shard] = s
	}
	return cause.Mark(err)
}

func (s *store) writeHead() error {
	data, _ := binary.Append(nil, binary.BigEndian, s.head)
	return s.fn.Head.Write(s.sp, data)
}

func (s *store) apply(step core.Step, emit core.Emit) error {
	machine, err := s.machine()
	if err != nil {
		return err
	}
	if incremental, ok := machine.(core.Incremental); ok {
		incremental.Record()
	}
	if err := machine.Apply(step, emit); err != nil {
		return errors.Join(err, release(machine))
	}
	if stateful, ok := machine.(core.Stateful); ok {
		s.Stateful, s.Due, s.Nonce, s.changed = true, stateful.Due(), rand.Uint64(), true
		if err := s.record(stateful, step, emit); err != nil {
			return err
		}
	}
	if step.Watermark == eventtime.EndOfTime {
		return release(machine)
	}
	keepCached(s.CacheKey, s.Nonce, machine)
	return nil
}

// record appends the step to the log, or replaces a log that has grown too long with a snapshot. Runners bill and limit
// state by what is written, so a snapshot is written only in place of a log of three times its size.
func (s *store) record(machine core.Stateful, step core.Step, emit core.Emit) error {
	header, body, size := entryHeader{Early: step.Early, Watermark: step.Watermark}, step.Block, s.SnapshotBytes
	if incremental, ok := machine.(core.Incremental); ok {
		header.Snapshot, header.Early, body, size = true, true, incremental.Changes(), incremental.Size()
	}
	s.StepBytes += int64(len(body) + binary.Size(header))
	isChanged := s.Program != s.fn.programHash && s.Entries > 0
	if err := s.recordProgram(); err != nil {
		return err
	}
	if s.SnapshotBytes+s.StepBytes <= leastLog+3*size && step.Watermark < eventtime.EndOfTime && !isChanged {
		return s.append(header, body)
	}
	if filing, files := machine.(Filing); files {
		if err := filing.Settle(emit); err != nil {
			return err
		}
	}
	snapshot := machine.Snapshot()
	s.Entries, s.StepBytes, s.SnapshotBytes = 0, 0, int64(len(snapshot))
	if err := s.fn.Log.Clear(s.sp); err != nil {
		return err
	}
	for chunk := range slices.Chunk(snapshot, chunkSize) {
		if err := s.append(entryHeader{Snapshot: true}, chunk); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) recordProgram() error {
	if s.Program == s.fn.programHash {
		return nil
	}
	s.Program = s.fn.programHash
	return s.fn.Logged.Write(s.sp, wire.Encode(s.fn.Program))
}

func (s *store) append(header entryHeader, body []byte) error {
	header.Number = s.Entries
	s.Entries++
	data, _ := binary.Append(nil, binary.BigEndian, header)
	return s.fn.Log.Add(s.sp, append(data, body...))
}

func (s *store) machine() (core.Machine, error) {
	if machine := takeCached(s.CacheKey, s.Nonce); machine != nil {
		return machine, nil
	}
	machine, err := s.newMachine(s.fn.program)
	switch {
	case err != nil || s.Entries == 0:
		return machine, err
	case s.Program == s.fn.programHash:
		return machine, s.rebuild(machine.(core.Stateful))
	}
	snapshot, err := s.earlierSnapshot()
	if err != nil {
		return nil, err
	}
	return machine, machine.(core.Stateful).Restore(snapshot)
}

func (s *store) newMachine(program Program) (core.Machine, error) {
	machine, err := newMachine(program, int(s.shard), heal.Place{Folder: s.fn.Folder})
	if latecomer, minds := machine.(Latecomer); minds && s.HasMissed && err == nil {
		latecomer.MissedUntil(s.MissedUntil)
	}
	return machine, err
}

// earlierSnapshot goes through the log with the settings that it was written under, which other settings would judge otherwise.
func (s *store) earlierSnapshot() ([]byte, error) {
	logged, _, err := s.fn.Logged.Read(s.sp)
	if err != nil {
		return nil, err
	}
	config := *s.fn.Program
	if len(logged) > 0 { // Format 1 didn't record it.
		if config, err = wire.Decode[coders.Config](logged); err != nil {
			return nil, err
		}
	}
	program, err := coders.Build[Program](config)
	if err != nil {
		return nil, err
	}
	machine, err := s.newMachine(program)
	if err != nil {
		return nil, err
	}
	if err := s.rebuild(machine.(core.Stateful)); err != nil {
		return nil, errors.Join(err, release(machine))
	}
	return machine.(core.Stateful).Snapshot(), release(machine)
}

func (s *store) rebuild(machine core.Stateful) error {
	entries, _, err := s.fn.Log.Read(s.sp)
	if err != nil {
		return err
	}
	if len(entries) != int(s.Entries) {
		return fmt.Errorf("the runner gave %d entries of shard %d's state, and %d were written", len(entries), s.shard, s.Entries)
	}
	slices.SortFunc(entries, func(a, b []byte) int { return cmp.Compare(binary.BigEndian.Uint32(a), binary.BigEndian.Uint32(b)) })
	return rebuild(machine, entries, s.SnapshotBytes)
}

func rebuild(machine core.Stateful, entries [][]byte, snapshotBytes int64) error {
	var snapshot []byte
	for _, entry := range entries {
		var header entryHeader
		n, err := binary.Decode(entry, binary.BigEndian, &header)
		switch {
		case err != nil:
		case header.Snapshot && header.Early:
			err = machine.(core.Incremental).Redo(entry[n:], header.Watermark)
		case header.Snapshot:
			if snapshot = append(snapshot, entry[n:]...); int64(len(snapshot)) == snapshotBytes {
				err = machine.Restore(snapshot)
			}
		default:
			err = machine.Apply(core.Step{Watermark: header.Watermark, Block: entry[n:], Early: header.Early, Repeated: true}, func(int, []byte) {})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
