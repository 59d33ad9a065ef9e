// Package record turns the fields of records into events: their times, keys, ids and the values that aggregates read.
// It decides what is filtered and what is rejected, for every command.
//
// A [Projection] does that for one report, over one [source.Batch] after another:
//
//	Stamp    the filters on a record's own fields, its times and its id
//	         (here other operators add fields, as joins do)
//	Project  the filters on those fields, the key and the values
//
// Each step is a loop over a column for the plain values, and reads any other value by itself.
package record

import (
	"slices"

	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// NoTime stands for a time that a record lacks.
const NoTime = windowing.NoTime

// A Spec says what to make of records. With no Time, an event has only its further Times.
type Spec struct {
	settings.Reading
	// Times names further fields to read as times, which may be empty.
	Times []string
	// LenientTimes takes one of Times that can't be read as empty, and keeps its event.
	LenientTimes bool
	// Labels names further fields to read as text. They reject no event.
	Labels []string
	// Numbers names further fields that hold numbers, from which a file's decimal mark is told.
	Numbers []string
	// Units holds the unit of each field of epoch numbers, as a [Sample] chose
	// it. A field that it lacks is told value by value.
	Units map[string]string
	// Picked names further fields to find, which are read in no way.
	Picked []string
	// JoinTables has one for each join. Their late records match only with JoinsLate.
	JoinTables []JoinTable
	JoinsLate  bool
	// Stage is for a job that stores its events, and joins them later.
	Stage Stage
	// UnitBySize says that TimeUnit is only the events' own, so that the size of another input's numbers tells their unit.
	UnitBySize bool
	// TimeOperands names further fields that the job reads as times.
	TimeOperands []string
}

// A Stage is the part of a projection's work that it does.
type Stage int

const (
	// Whole takes records to events.
	Whole Stage = iota
	// BeforeJoins selects the records that are to be stored, and takes no notice of a joined field.
	BeforeJoins
	// FromStore takes stored events through the joins, and makes their keys and values.
	FromStore
)

// A JoinTable is the file with the other input of a join. With no Path, the job sets [Join.Records] itself.
type JoinTable struct {
	Path string
	// Self says that some of its records are events of the job too.
	Self bool
}

// NeedsText reports whether events must be known by their whole text: as versions, or as records of a join too.
func (s Spec) NeedsText() bool {
	return s.Version != "" || slices.ContainsFunc(s.JoinTables, func(table JoinTable) bool { return table.Self })
}
