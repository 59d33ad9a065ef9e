package transforms

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

// The formats of State.Accumulator, whose first byte says which it is in.
const (
	// In bareState the accumulator follows, in Beam's encoding.
	bareState = 1
	// In labelledState eight bytes of its layout's hash follow, and then the window's contents.
	labelledState = 2
	// A replayedState is a labelledState whose ids also name the stream's states that it holds.
	replayedState = 3
	labelEnd      = 9
)

// layoutOf hashes what the meaning of a stored accumulator depends on.
func layoutOf[A any](fn any) uint64 {
	layout := coders.StoredLayout(reflect.TypeFor[A]())
	if described, ok := fn.(interface{ layout() string }); ok {
		layout += described.layout()
	}
	return xxh3.HashString(layout)
}

// appendState encodes a State.Accumulator.
func (c *combiner[T, A, V]) appendState(dst []byte, held contents[A]) []byte {
	if c.ofChanges() {
		held = contents[A]{Box: c.total(held)}
	} else if held.more != nil {
		held.more = &extras[A]{Unreported: c.New().Box, Panes: held.more.Panes, Replayed: held.more.Replayed}
	}
	format := byte(labelledState)
	if held.hasIDs() {
		format = replayedState
	}
	dst, err := held.append(label(dst, format, c.layout), func(box coders.Box[A]) ([]byte, error) { return c.states.Encode(box.Value) })
	c.failed(err)
	return dst
}

func label(dst []byte, format byte, layout uint64) []byte {
	return binary.LittleEndian.AppendUint64(append(dst, format), layout)
}

// open reads what appendState wrote.
func (c *combiner[T, A, V]) open(state State) contents[A] {
	held, err := openState(state, c.layout, c.states.Decode)
	if errors.Is(err, errOtherLayout) {
		err = fmt.Errorf("the state of key %q in %v holds another accumulator than this CombineFn's, which is %s; "+
			"replay with the CombineFn that made it, or pass the states through transforms.Migrate",
			state.Key, state.Window, coders.Layout(reflect.TypeFor[A]()))
	}
	if c.failed(err) {
		return c.New()
	}
	return held
}

var errOtherLayout = errors.New("the accumulator has another layout")

func openState[A any](state State, layout uint64, decode func([]byte) (A, error)) (held contents[A], err error) {
	switch data := state.Accumulator; {
	case state.Revision >= 1 && len(data) > 0 && data[0] == bareState:
		held.Value, err = decode(data[1:])
		return held, err
	case state.Revision < 1 || len(data) < labelEnd || data[0] != labelledState && data[0] != replayedState:
		return held, fmt.Errorf("the state of key %q in %v is not in one of the formats %d to %d; it is damaged, or from a newer Tidemark", state.Key, state.Window, bareState, replayedState)
	case binary.LittleEndian.Uint64(data[1:]) != layout:
		return held, errOtherLayout
	}
	err = held.read(state.Accumulator[labelEnd:], func(box *coders.Box[A], encoded []byte) (err error) {
		box.Value, err = decode(encoded)
		return err
	})
	return held, err
}

// isEmpty reports whether a state only says that its window died with nothing in it.
func (s State) isEmpty() bool {
	return s.Revision == 0 && len(s.Accumulator) == 1 && s.Accumulator[0] == labelledState
}

func (s State) isReplayed() bool { return len(s.Accumulator) > 0 && s.Accumulator[0] == replayedState }

// Migrate converts the States that hold an accumulator of type Old, after you have changed your CombineFn's to New. It
// passes the others on as they are. Convert must be a top-level function that was passed to [Register].
//
// A state from a Tidemark whose states didn't name their accumulator is taken to hold Old.
func Migrate[Old, New any](s beam.Scope, states beam.PCollection, convert func(Old) New) (beam.PCollection, error) {
	if convert == nil {
		return beam.PCollection{}, errors.New("transforms.Migrate: the function is nil")
	}
	name, err := coders.NameOf("the function", convert)
	if err := errors.Join(err, checkElements[State](states), coders.CheckType[Old](), coders.CheckType[New]()); err != nil {
		return beam.PCollection{}, fmt.Errorf("transforms.Migrate: %w", err)
	}
	return beam.ParDo(s.Scope("tidemark.Migrate"), &migrateFn{Convert: name}, states), nil
}

// migrateFn knows the two types from its function, so that they needn't be registered.
type migrateFn struct {
	Convert string

	convert              reflect.Value
	from, to             *coders.Coder[any]
	fromLayout, toLayout uint64
}

func (f *migrateFn) Setup() (err error) {
	if f.convert, err = coders.Find(f.Convert); err != nil {
		return cause.Mark(err)
	}
	from, to := f.convert.Type().In(0), f.convert.Type().Out(0)
	f.from, f.fromLayout = coders.CoderOf[any](from), xxh3.HashString(coders.StoredLayout(from))
	f.to, f.toLayout = coders.CoderOf[any](to), xxh3.HashString(coders.StoredLayout(to))
	return nil
}

func (f *migrateFn) ProcessElement(state State) (State, error) {
	if state.isEmpty() {
		return state, nil
	}
	held, err := openState(state, f.fromLayout, f.from.Decode)
	if errors.Is(err, errOtherLayout) {
		return state, nil
	} else if err != nil {
		return state, cause.Mark(err)
	}
	state.Accumulator, err = held.append(label(nil, max(labelledState, state.Accumulator[0]), f.toLayout), func(box coders.Box[any]) ([]byte, error) {
		return f.to.Encode(f.convert.Call([]reflect.Value{reflect.ValueOf(box.Value)})[0].Interface())
	})
	return state, cause.Mark(err)
}
