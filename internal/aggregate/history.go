package aggregate

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// A job's aggregates may change while its windows are open or stored. Each change makes a new version. An event's values
// carry the version that read it, and an accumulator knows the oldest and newest version among its events. A column has a
// value only if all those versions had the column, so it is never a partial one.
//
// Specs are only ever appended to a job's list, so the inputs and slots of an older version are the first of today's.

// A History says how a job's aggregates have changed. The zero value is that of a job with no change.
type History struct {
	// Version counts the changes, and Original the specs that the job began with.
	Version  int32 `json:"version"`
	Original int   `json:"original"`
	// Added has the version from which a spec counts, and Removed that from which it no longer does.
	Added   map[string]int32 `json:"added,omitempty"`
	Removed map[string]int32 `json:"removed,omitempty"`
}

// Change gives the specs and history of a job that is now asked for the wanted aggregates, and the names of the columns
// that are added and taken out. A name can't change its meaning.
func Change(h History, specs, wanted []string) (_ []string, next History, added, removed []string, err error) {
	specs = slices.Clone(specs)
	next = History{Version: h.Version + 1, Original: cmp.Or(h.Original, len(specs)), Added: map[string]int32{}, Removed: map[string]int32{}}
	maps.Copy(next.Added, h.Added)
	maps.Copy(next.Removed, h.Removed)
	columns, kept := map[string]Column{}, map[string]bool{}
	for _, spec := range specs {
		columns[spec] = columnOf(spec)
	}
	for _, spec := range wanted {
		column := columnOf(spec)
		at := slices.IndexFunc(specs, func(old string) bool { return columns[old].Name == column.Name })
		if at < 0 {
			at, specs, columns[spec] = len(specs), append(specs, spec), column
		} else if old := columns[specs[at]]; old.Function != column.Function || old.Input != column.Input {
			return nil, h, nil, nil, fmt.Errorf("the aggregate %s was %q, and would now mean something else", column.Name, specs[at])
		} else if next.Removed[specs[at]] == 0 {
			kept[column.Name] = true
			continue
		}
		delete(next.Removed, specs[at])
		next.Added[specs[at]], kept[column.Name], added = next.Version, true, append(added, column.Name)
	}
	for _, spec := range specs {
		if name := columns[spec].Name; !kept[name] && next.Removed[spec] == 0 {
			next.Removed[spec], removed = next.Version, append(removed, name)
		}
	}
	if added == nil && removed == nil {
		next = h
	}
	return specs, next, added, removed, nil
}

// columnOf takes a valid spec.
func columnOf(spec string) Column {
	var set Set
	if set.add(spec) != nil {
		return Column{}
	}
	return set.Columns[0]
}

// Removed reports whether the column has been taken out. Only older results have a value in it.
func (c Column) Removed() bool { return c.until > 0 }

// Postdates reports whether the column was added after some of an accumulator's events had been read.
func (c Column) Postdates(acc *Accumulator) bool { return acc.Count > 0 && acc.oldest < c.from }

// Reads reports whether Inputs[input] still serves some column.
func (s *Set) Reads(input int) bool {
	return slices.ContainsFunc(s.Columns, func(c Column) bool { return c.result != nil && !c.Removed() && s.slots[c.slot].input == input })
}

// versionValue leads the values of an event from any version but the first. No other value has this tag, which takes two bytes.
const versionValue = 201

// StartValues appends what comes before an event's values.
func (s *Set) StartValues(values []byte) []byte {
	if s.version == 0 {
		return values
	}
	return binary.AppendUvarint(binary.AppendUvarint(values, versionValue), uint64(s.version))
}

// AsOfVersion marks an event's values as those of an earlier version, so that aggregates which were added since are null
// where it counts.
func AsOfVersion(values []byte, version int32) []byte {
	_, rest := splitVersion(values)
	return append(binary.AppendUvarint(binary.AppendUvarint(nil, versionValue), uint64(version)), rest...)
}

// splitVersion divides an event's values into their version and the rest.
func splitVersion(values []byte) (int32, []byte) {
	r := wire.NewReader(values)
	if r.Uint() != versionValue {
		return 0, values
	}
	version := int32(r.Uint())
	return version, values[len(values)-r.Left():]
}

// cover must be called before events of these versions are added to the count.
func (acc *Accumulator) cover(oldest, newest int32) {
	if acc.Count > 0 {
		oldest, newest = min(oldest, acc.oldest), max(newest, acc.newest)
	}
	acc.oldest, acc.newest = oldest, newest
}

// versionMark leads an encoded accumulator of any version but the first. It is a zero that takes two bytes, which
// binary.AppendUvarint never writes.
const versionMark = "\x80\x00"

// readHeader merges an encoded accumulator's count, and gives the number of slots that follow.
func (s *Set) readHeader(r *wire.Reader, acc *Accumulator) int {
	left := r.Left()
	count, oldest, newest, slots := int64(r.Uint()), int32(0), int32(0), s.originalSlots
	if count == 0 && left-r.Left() == len(versionMark) {
		oldest, newest, slots, count = int32(r.Uint()), int32(r.Uint()), int(r.Uint()), int64(r.Uint())
	}
	if count > 0 {
		acc.cover(oldest, newest)
	}
	acc.Count += count
	if slots > len(acc.slots) {
		r.Fail()
		return 0
	}
	return slots
}
