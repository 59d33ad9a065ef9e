package aggregate

import (
	"strings"

	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// A state is the running state behind one or more aggregate functions, such as the sum behind sum and mean. It holds
// nothing itself: each accumulator has a slot for it. States are compared, so that equal ones of a field share a slot.
//
// To add an aggregate, write one file that implements state and calls define.
type state interface {
	// reads says in which form it takes a field's values.
	reads() Form
	// add and merge are called before the slot's count of values rises, so that is 0 while the slot is empty.
	add(into *slot, v value)
	merge(into, from *slot)
	// append and read store a slot that isn't empty; read merges. State files hold this encoding, so a change to it
	// needs a new format version.
	append(dst []byte, s *slot) []byte
	read(r *wire.Reader, into *slot)
}

// A slot is one state in one accumulator.
type slot struct {
	values int64
	// A state that is one number keeps it here, which saves an allocation. Any other keeps a pointer in more.
	number decimal.Number
	more   any
}

// moreOf gives what a slot keeps in more, and makes it if the slot is empty.
func moreOf[T any](s *slot) *T {
	if s.more == nil {
		s.more = new(T)
	}
	return s.more.(*T)
}

// A result appends the value of a slot that isn't empty, as JSON.
type result func(dst []byte, s *slot) []byte

// A Type is what sort of value an aggregate gives.
type Type uint8

// The types. Over no values a Whole is 0, and any other is null.
const (
	Decimal Type = iota
	Whole
	Text
	// Time is that of a min or a max once its results have shown it.
	Time
)

// A function is an aggregate that users can name.
type function struct {
	name   string
	state  state
	gives  Type
	result result
	// parse is for a function with a number in its name, such as p99. It gives nil for a name that isn't its own.
	parse func(name string) result
}

var functions []function

func define(more ...function) { functions = append(functions, more...) }

func find(name string) (function, bool) {
	for _, f := range functions {
		if f.parse != nil {
			f.result = f.parse(name)
		}
		if f.result != nil && (f.parse != nil || f.name == name) {
			return f, true
		}
	}
	return function{}, false
}

// Functions lists the names of the aggregates that take a field.
func Functions() string {
	var names []string
	for _, f := range functions {
		names = append(names, f.name)
	}
	return strings.Join(names, ", ")
}
