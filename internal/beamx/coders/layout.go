package coders

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/internal/runner/layout"
)

// Layout describes all that the encoding of a type depends on.
func Layout(t reflect.Type) string { return layout.Of(t) }

// A checked is a [Compact] whose values say which layout they have, so that another program can refuse them.
type checked[T any] struct {
	Compact[T]
	layout uint32
}

func newChecked[T any]() *checked[T] {
	return &checked[T]{layout: uint32(xxh3.HashString(Layout(reflect.TypeFor[T]())))}
}

func (c *checked[T]) Append(dst []byte, value T) ([]byte, error) {
	return c.Compact.Append(binary.LittleEndian.AppendUint32(dst, c.layout), value)
}

func (c *checked[T]) Decode(data []byte) (value T, err error) {
	if len(data) < 4 || binary.LittleEndian.Uint32(data) != c.layout {
		return value, fmt.Errorf("the job's state holds elements with other fields than %T has now; "+
			"resume it with the program that it was started with, or start afresh", value)
	}
	return c.Compact.Decode(data[4:])
}
