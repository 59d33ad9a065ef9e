package shard

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/core"
)

func init() { coders.Register(relaying{}) }

// relayedFormat leads a block of a relay. No block of events starts with it.
const relayedFormat = 'r'

// Relay is for a stage with two inputs, to which a runner gives only the lesser of their watermarks. It passes one input's
// blocks on to the same shards, with that input's own watermark, and sends an empty block whenever that moves. An [Inbox]
// receives them.
func Relay(s beam.Scope, options Options, blocks beam.PCollection) beam.PCollection {
	options.EveryTick = true
	relayed, _ := Run(s.Scope("Relay"), relaying{}, options, blocks) // The program is registered.
	return relayed
}

// IsRelayed reports whether a block is for an [Inbox].
func IsRelayed(block []byte) bool { return len(block) > 0 && block[0] == relayedFormat }

type relaying struct{}

func (relaying) NewMachine(shard int) (core.Machine, error) { return &relay{shard: shard}, nil }

// A relay numbers its blocks, so that no watermark can overtake the blocks before it on a runner that keeps no order.
type relay struct {
	shard int
	sent  uint64
}

func (r *relay) Apply(step core.Step, emit core.Emit) error {
	header := binary.AppendVarint(binary.AppendUvarint([]byte{relayedFormat}, r.sent), step.Watermark)
	r.sent++
	emit(r.shard, append(header, step.Block...))
	return nil
}

// Due asks for no step but those of every tick.
func (*relay) Due() int64 { return math.MaxInt64 }

func (r *relay) Snapshot() []byte { return binary.AppendUvarint(nil, r.sent) }

func (r *relay) Restore(snapshot []byte) error {
	stored := wire.NewReader(snapshot)
	r.sent = stored.Uint()
	return stored.Err()
}

// These make it a core.Incremental, so that the runner's state gets no copy of the blocks.

func (*relay) Record()                              {}
func (r *relay) Changes() []byte                    { return r.Snapshot() }
func (r *relay) Redo(changes []byte, _ int64) error { return r.Restore(changes) }
func (*relay) Size() int64                          { return 0 }

// An Inbox puts the blocks of one shard's [Relay] back in order. The zero value is ready.
type Inbox struct {
	next uint64
	// ahead has the blocks that have overtaken others, by their numbers.
	ahead map[uint64][]byte
}

// Receive takes a block that [IsRelayed], and visits each of the relay's steps whose turn has come.
func (in *Inbox) Receive(relayed []byte, visit func(core.Step) error) error {
	for relayed != nil {
		r := wire.NewReader(relayed[1:])
		number, step := r.Uint(), core.Step{Watermark: r.Int()}
		step.Block = r.Take(uint64(r.Left()))
		if r.Err() != nil {
			return r.Err()
		}
		if number != in.next {
			in.keep(number, relayed)
			return nil
		}
		if err := visit(step); err != nil {
			return err
		}
		in.next++
		relayed = in.ahead[in.next]
		delete(in.ahead, in.next)
	}
	return nil
}

func (in *Inbox) keep(number uint64, relayed []byte) {
	if in.ahead == nil {
		in.ahead = map[uint64][]byte{}
	}
	in.ahead[number] = bytes.Clone(relayed)
}

// Snapshot encodes it.
func (in *Inbox) Snapshot() []byte {
	data := binary.AppendUvarint(nil, in.next)
	for _, number := range slices.Sorted(maps.Keys(in.ahead)) {
		data = wire.AppendBytes(binary.AppendUvarint(data, number), in.ahead[number])
	}
	return data
}

// Restore fills an empty Inbox from a snapshot.
func (in *Inbox) Restore(snapshot []byte) error {
	r := wire.NewReader(snapshot)
	for in.next = r.Uint(); r.More(); {
		in.keep(r.Uint(), r.Bytes())
	}
	return r.Err()
}
