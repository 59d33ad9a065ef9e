package aggregate

import "slices"

// Additive reports whether a column is a count or a sum, whose value over two sets of events is the sum of theirs.
// One that has been taken out is not.
func (c Column) Additive() bool {
	return (c.Function == "count" || c.Function == "sum") && !c.Removed()
}

// CountsAll reports whether a column is the number of all events.
func (c Column) CountsAll() bool { return c.result == nil }

// Additive gives a set of the counts and sums alone. It takes the same encoded values, and keeps nothing of the others.
// It has a slot for each that the job has ever had, so that it reads what it wrote before any change.
func (s *Set) Additive() *Set {
	only := &Set{Inputs: s.Inputs, slotsOf: make([][]int, len(s.Inputs)), version: s.version}
	for i, column := range s.Columns {
		if column.Function != "count" && column.Function != "sum" {
			continue
		}
		if !column.CountsAll() {
			column.slot = only.slotFor(sum{}, s.Inputs[s.slots[column.slot].input])
		}
		if i < s.originalColumns {
			only.originalSlots = len(only.slots)
		}
		if column.Additive() {
			only.Columns = append(only.Columns, column)
		}
	}
	only.oneSum = s.oneSum && len(only.slots) == 1
	return only
}

// IsAdditive reports whether the accumulators of [Set.Additive] are the same as the set's own.
func (s *Set) IsAdditive() bool {
	return s.version == 0 && !slices.ContainsFunc(s.Columns, func(c Column) bool { return !c.Additive() })
}
