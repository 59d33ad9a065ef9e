package folder

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// StatesExtension ends the name of a file of states.
const StatesExtension = ".windows"

// HoldsStates reports whether the file holds the states of dead windows.
func (f File) HoldsStates() bool { return f.In(State) && strings.HasSuffix(f.Path, StatesExtension) }

// A WindowState is what a dead window of the command's aggregates leaves for replay.
type WindowState = windowing.State[*aggregate.Accumulator]

// A StoredState is a key's WindowState with its accumulator still encoded.
type StoredState struct {
	Key         []byte
	Window      eventtime.Window
	Revision    int
	Accumulator []byte
	// Original is as in [windowing.State]. Only a live job's sessions need it. On any other window it marks the empty state
	// of a row that has been retracted.
	Original bool
}

// originalBit is added to the stored revision of an original state.
const originalBit = 1 << 32

// Append appends s for [ReadState].
func (s StoredState) Append(dst []byte) []byte {
	dst = binary.AppendVarint(wire.AppendBytes(dst, s.Key), s.Window.Start)
	revision := uint64(s.Revision)
	if s.Original {
		revision += originalBit
	}
	dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(s.Window.End-s.Window.Start)), revision)
	return wire.AppendBytes(dst, s.Accumulator)
}

// ReadState reads one state.
func ReadState(r *wire.Reader) (s StoredState) {
	s.Key, s.Window.Start = r.Bytes(), r.Int()
	s.Window.End, s.Revision, s.Accumulator = s.Window.Start+int64(r.Uint()), int(r.Uint()), r.Bytes()
	if s.Revision >= originalBit {
		s.Revision, s.Original = s.Revision-originalBit, true
	}
	return s
}

// Store encodes a state's accumulator, which lasts until the encoder's next Store.
func (e *Encoder) Store(key []byte, state WindowState) StoredState {
	e.accumulator = e.Set.Append(e.accumulator[:0], state.Value)
	return StoredState{key, state.Window, state.Revision, e.accumulator, state.Original}
}

// WriteState adds a state to a file of state/.
func (w *Writer) WriteState(state StoredState) {
	w.Buffer = state.Append(w.Buffer)
	w.WroteAbout(state.Window)
}

// States calls each for every state in a file.
func States(ctx context.Context, dir string, file File, each func(StoredState)) error {
	data, err := ReadWhole(ctx, dir, file)
	if err != nil {
		return err
	}
	for r := wire.NewReader(data); r.More(); {
		state := ReadState(&r)
		if r.Err() != nil {
			return fmt.Errorf("%s in %s: %w", file.Path, dir, r.Err())
		}
		each(state)
	}
	return nil
}
