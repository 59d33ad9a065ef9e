// Package aggregate computes the command's aggregates. Every accumulator can be
// merged and stored, and its result doesn't depend on the order of events or
// merges. Like eventtime, the package is pure: it may import only base and timetext.
package aggregate

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// An Input is a field that some aggregate reads.
type Input struct {
	// Field is empty for a count with a condition, whose value is 1.
	Field string
	Form  Form
	// If is a condition, without which an event has no value here.
	If string
}

// A Column is one aggregate of the results.
type Column struct {
	// Name heads the column: count, sum_amount.
	Name string
	// Spec is the aggregate as the user wrote it.
	Spec string
	Type Type
	// Function is as the user named it, such as "sum", and Input is what it reads.
	Function string
	Input    Input

	slot   int
	result result // nil for count
	// The column counts the events of the versions from one, and until another unless that is 0. See [History].
	from, until int32
}

type slotKind struct {
	state
	input int
}

// A Set is the aggregates of one job. It is safe for concurrent use, and is an
// windowing.Combiner of *Accumulator.
type Set struct {
	Columns []Column
	// Inputs is the order in which an event's values are encoded.
	Inputs []Input

	slots   []slotKind
	slotsOf [][]int // by input
	oneSum  bool
	version int32
	// These count those of the first version.
	originalSlots, originalColumns int
}

// Parse reads aggregates such as "count", "sum:amount", "p99.9:latency" and "errors=count if status >= 500".
func Parse(specs []string) (*Set, error) { return ParseChanged(specs, History{}) }

// ParseChanged is Parse for a job whose aggregates have a history.
func ParseChanged(specs []string, h History) (*Set, error) {
	set := &Set{version: h.Version}
	var faults []error
	for i, spec := range specs {
		known := len(set.Columns)
		faults = append(faults, set.add(spec))
		if len(set.Columns) > known {
			set.Columns[known].from, set.Columns[known].until = h.Added[spec], h.Removed[spec]
		}
		if h.Version == 0 || i < h.Original {
			set.originalSlots, set.originalColumns = len(set.slots), len(set.Columns)
		}
	}
	set.oneSum = len(set.slots) == 1 && set.slots[0].state == sum{}
	return set, errors.Join(faults...)
}

// specParts matches [NAME=]FUNCTION[:FIELD][ if CONDITION].
var specParts = regexp.MustCompile(`(?s)^(?:\s*([^:=]*?)\s*=)??\s*([^\s:=]*)\s*(?::(.*?))?(\s+(?i:if)\b\s*(.*))?$`)

// reserved has the names that results give to what is no aggregate.
var reserved = strings.Fields(`window_start window_end key revision timing final retracted replaces watermark missed change
	commit committed_at first_pane session_id start_tstamp end_tstamp total_events`)

// IsReserved reports whether no column may have the name.
func IsReserved(name string) bool { return slices.Contains(reserved, strings.ToLower(name)) }

func (s *Set) add(spec string) error {
	parts := specParts.FindStringSubmatch(spec)
	if parts == nil {
		parts = make([]string, 6)
	}
	label, name, field, condition := parts[1], strings.ToLower(parts[2]), parts[3], parts[5]
	column := Column{Name: name, Spec: spec, Type: Whole, Function: name, Input: Input{Field: field, If: condition}}
	switch f, known := find(name); {
	case parts[4] != "" && condition == "":
		return fmt.Errorf("the aggregate %q needs a condition after if", spec)
	case name == "count" && field == "" && condition != "":
		column.slot, column.result = s.slotFor(sum{}, column.Input), appendNumber
	case name == "count" && field == "":
	case !known:
		return fmt.Errorf("unknown aggregate %q; there is count, and with a field, as in sum:amount, there are %s", spec, Functions())
	case field == "":
		return fmt.Errorf("the aggregate %q needs a field, as in %s:amount", spec, name)
	default:
		column.Name, column.Type, column.Input.Form = name+"_"+field, f.gives, f.state.reads()
		column.slot, column.result = s.slotFor(f.state, column.Input), f.result
	}
	if condition != "" {
		column.Name += "_if"
	}
	return s.addColumn(column, label)
}

// addColumn skips an aggregate that is given twice, and refuses a name for two.
func (s *Set) addColumn(column Column, label string) error {
	column.Name = cmp.Or(label, column.Name)
	switch at := slices.IndexFunc(s.Columns, func(c Column) bool { return c.Name == column.Name }); {
	case IsReserved(label):
		return fmt.Errorf("an aggregate can't be named %q, which results use for something else", label)
	case at < 0:
		s.Columns = append(s.Columns, column)
	case s.Columns[at].Function != column.Function || s.Columns[at].Input != column.Input:
		return fmt.Errorf("two aggregates are both named %q; give each a name of its own, as in 'errors=count if status >= 500'", column.Name)
	}
	return nil
}

func (s *Set) slotFor(state state, input Input) int {
	if !slices.Contains(s.Inputs, input) {
		s.Inputs, s.slotsOf = append(s.Inputs, input), append(s.slotsOf, nil)
	}
	kind := slotKind{state, slices.Index(s.Inputs, input)}
	if !slices.Contains(s.slots, kind) {
		s.slotsOf[kind.input] = append(s.slotsOf[kind.input], len(s.slots))
		s.slots = append(s.slots, kind)
	}
	return slices.Index(s.slots, kind)
}
