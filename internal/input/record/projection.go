package record

import (
	"cmp"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/source"
)

// A Projection makes one report's events of a batch, and changes nothing in that. What it gives lasts until the next.
//
// Each record becomes an event, is rejected, or else is filtered. One that any filter drops is filtered even if it has a
// fault, so that a filter can guard a field.
type Projection struct {
	schema
	// Now is the clock of the future guard, for records with no arrival time.
	Now int64
	// Skips, unless it is nil, filters a record by its text before anything is read of it.
	Skips func(raw []byte) bool
	// DeriveTime gives a row's time or its rejection, from FurtherTimes. It is for a spec with no Time.
	DeriveTime func(row int32) (int64, *Rejection)

	Batch *source.Batch
	// Events has all but the watermarks. Until Project it selects the records that are to be rejected too, whose time
	// may be NoTime.
	Events   core.Events
	Rejected []Rejected
	// Moving is the events, and the other records that count towards the greatest event time. Those have passed the
	// job's filters on their own fields, and their own values are sound. So neither a report of a rare kind of event nor
	// the state of a join's other input decides when windows close. They have their times and their group.
	Moving []int32
	// Reached is the records that would be events if no join filtered or rejected them. It is empty in a job with no join.
	Reached []int32
	// Groups is empty unless a field has a watermark for each value.
	Groups wire.Strings
	// FurtherTimes has a column for each of the spec's Times, in which a row may have NoTime. Labels has those of the
	// spec, as [AppendKeyValue] writes them.
	FurtherTimes [][]int64
	Labels       wire.Strings
	Values       *aggregate.Columns
	// Versions is nil unless the job has amendments.
	Versions []Version

	program *expression.Program
	clock   *clock
	columns []fieldColumn
	// names is those of the batch for which the columns have their places.
	names []string
	mark  byte
	// typed says that the format writes a column's numbers in one way.
	typed bool

	// faults is by row, and faulty lists the rows that have one.
	faults []fault
	faulty []int32
	// readable is the rows that were selected at first, for a job with versions.
	readable []int32
	timeColumns
	keyColumns
	storedColumns
	hashedIDs []wire.Hash
	scratch   []byte
	noticed   Noticed
}

// Rejected is a row of a batch that is no event, and why.
type Rejected struct {
	Row int32
	*Rejection
}

// A fault is the first reason to reject a row.
type fault struct {
	*Rejection
	// own says that the row has some fault that no join has brought.
	own bool
}

var allRows = func() (rows [source.BatchRows]int32) {
	for row := range rows {
		rows[row] = int32(row)
	}
	return rows
}()

// Stamp begins a batch, which must have all of Fields.
func (p *Projection) Stamp(b *source.Batch) {
	p.begin(b)
	p.dropUnreadable()
	if p.versions != nil {
		p.readable = append(p.readable[:0], p.Events.Rows...)
	}
	p.checkReserved()
	p.filter(ofJob)
	p.checkComputed(false)
	p.readTimes()
	p.readGroups()
	p.Moving = append(p.Moving[:0], p.Events.Rows...)
	p.filter(ofReport)
	p.readIDs()
}

// Project ends a batch.
func (p *Projection) Project() {
	joins := p.spec.Stage != BeforeJoins
	if joins && p.hidesOwnFields() {
		p.forgetColumns()
	}
	if joins {
		p.checkComputed(true)
	}
	// An event's own values must be sound for it to move the watermark, whether or not a join's filter then drops it.
	p.readKeys()
	p.readValues()
	if p.Joins != nil {
		p.Reached = append(p.Reached[:0], p.Events.Rows...)
		if len(p.faulty) > 0 {
			p.Reached = slices.DeleteFunc(p.Reached, func(row int32) bool { return !p.IsSound(row) })
		}
	}
	if joins {
		p.filter(ofJoins)
	}
	p.readLabels()
	p.reject()
}

// Filtered counts the records that are neither events nor rejected.
func (p *Projection) Filtered() int { return p.Batch.Rows - len(p.Events.Rows) - len(p.Rejected) }

// AppendValues appends an event's values as package aggregate reads them. A version that doesn't count has none.
func (p *Projection) AppendValues(dst []byte, row int32) []byte {
	if p.Versions != nil && p.Versions[row].Effect != Counts {
		return dst
	}
	if p.resumed != nil && p.resumed[row].Aggregates != p.spec.AggregateHistory.Version {
		return append(dst, aggregate.AsOfVersion(p.Values.Append(nil, row), p.resumed[row].Aggregates)...)
	}
	return p.Values.Append(dst, row)
}

// ID gives an event's id, or zero.
func (p *Projection) ID(row int32) wire.Hash {
	if p.Events.ID == nil {
		return wire.Hash{}
	}
	return p.Events.ID[row]
}

// Arrival gives an event's arrival time, or NoTime.
func (p *Projection) Arrival(row int32) int64 {
	if p.Events.Arrival == nil {
		return NoTime
	}
	return p.Events.Arrival[row]
}

func (p *Projection) begin(b *source.Batch) {
	p.selectAll(b)
	p.mark, p.typed = p.markOf(b.DecimalMark), b.Layout().Format == "parquet"
	p.useColumns(b)
}

func (p *Projection) selectAll(b *source.Batch) {
	for _, row := range p.faulty {
		p.faults[row] = fault{}
	}
	if len(p.faults) < b.Rows {
		p.faults = make([]fault, max(b.Rows, 2*len(p.faults)))
	}
	p.Batch, p.faulty, p.Rejected = b, p.faulty[:0], p.Rejected[:0]
	p.Events.Rows = append(p.Events.Rows[:0], allRows[:b.Rows]...)
}

func (p *Projection) dropUnreadable() {
	faults := p.Batch.Faults
	if len(faults) == 0 && p.Skips == nil {
		return
	}
	p.Events.Rows = slices.DeleteFunc(p.Events.Rows, func(row int32) bool {
		var err error
		if len(faults) > 0 && faults[0].Row == row {
			err, faults = faults[0].Err, faults[1:]
		}
		if p.Skips != nil && p.Skips(p.Batch.Raw(row)) {
			return true
		}
		if err != nil {
			p.Rejected = append(p.Rejected, Rejected{row, Unreadable(err)})
		}
		return err != nil
	})
}

// fail notes a reason to reject a row. Joined says that it comes from a join.
func (p *Projection) fail(row int32, why *Rejection, joined bool) {
	if joined && p.spec.Stage == BeforeJoins {
		return
	}
	f := &p.faults[row]
	if f.Rejection == nil {
		f.Rejection, p.faulty = why, append(p.faulty, row)
	}
	f.own = f.own || !joined
}

// reject takes the rows with a fault out of the selection.
func (p *Projection) reject() {
	if len(p.faulty) == 0 {
		return
	}
	p.Events.Rows = slices.DeleteFunc(p.Events.Rows, func(row int32) bool {
		why := p.faults[row].Rejection
		if why != nil {
			p.Rejected = append(p.Rejected, Rejected{row, why})
		}
		return why != nil
	})
	p.Moving = slices.DeleteFunc(p.Moving, func(row int32) bool { return p.faults[row].own })
	p.sortRejected()
}

func (p *Projection) sortRejected() {
	slices.SortFunc(p.Rejected, func(a, b Rejected) int { return cmp.Compare(a.Row, b.Row) })
}
