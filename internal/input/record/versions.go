package record

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
)

// An Effect is what a version does if it is the greatest of its id.
type Effect byte

// A version counts, or leaves its id with no event because it fails the filter or deletes it.
const (
	Counts Effect = iota
	Filters
	Deletes
)

// A Version is what an event of a job with amendments has in place of its id.
type Version struct {
	ID     wire.Hash
	Effect Effect
	// Content is the hash of the whole record.
	Content uint64
	Number  decimal.Tuple
}

// Append appends v for [ReadVersion].
func (v *Version) Append(dst []byte) []byte {
	return wire.AppendBytes(binary.LittleEndian.AppendUint64(append(v.ID.Append(dst), byte(v.Effect)), v.Content), v.Number)
}

// ReadVersion gives one whose Number points into the reader's data.
func ReadVersion(r *wire.Reader) Version {
	return Version{ID: r.Hash(), Effect: Effect(r.Uint()), Content: r.Fixed(), Number: r.Bytes()}
}

// A versionReader makes a version of every record that can be read. One that doesn't count is still selected, since it may
// replace one that does. It has a key and no values, and the time NoTime unless it moves the watermark.
type versionReader struct {
	*Projection
	// outcomes has what the projection made of each row.
	outcomes []outcome
	numbers  decimal.Tuple
}

type outcome struct {
	isEvent, moves bool
	rejection      *Rejection
}

// ReadVersions is the operator of a job with amendments. It comes after the projection.
func ReadVersions(_ context.Context, p *Projection) (before, after core.Operator, _ error) {
	if p.versions == nil || p.spec.Stage == FromStore {
		return nil, nil, nil
	}
	return nil, &versionReader{Projection: p}, nil
}

func (r *versionReader) Take(e *core.Events) error {
	r.noteOutcomes()
	e.Rows = append(e.Rows[:0], r.readable...)
	r.forgetColumns()
	r.readIDs()
	r.readFurtherTimes(lenient) // One that doesn't count has a cursor time too.
	r.Versions, r.numbers = wire.Resized(r.Versions, r.Batch.Rows), r.numbers[:0]
	for _, row := range e.Rows {
		r.read(row, &r.outcomes[row])
	}
	e.ID = nil
	r.readKeys()
	r.readGroups()
	r.settle()
	return nil
}

// noteOutcomes leaves only the unreadable rows rejected.
func (r *versionReader) noteOutcomes() {
	r.outcomes = wire.Resized(r.outcomes, r.Batch.Rows)
	clear(r.outcomes)
	for _, row := range r.Events.Rows {
		r.outcomes[row].isEvent = true
	}
	for _, row := range r.Moving {
		r.outcomes[row].moves = true
	}
	r.Rejected = slices.DeleteFunc(r.Rejected, func(rejected Rejected) bool {
		r.outcomes[rejected.Row].rejection = rejected.Rejection
		_, readable := slices.BinarySearch(r.readable, rejected.Row)
		return readable
	})
	for _, row := range r.faulty { // From here on only a key has a fault.
		r.faults[row] = fault{}
	}
	r.faulty = r.faulty[:0]
}

func (r *versionReader) read(row int32, o *outcome) {
	v := &r.Versions[row]
	*v = Version{ID: r.ID(row), Content: r.contentOf(row)}
	if v.ID == (wire.Hash{}) {
		*o = outcome{rejection: r.missingID(row)}
		return
	}
	switch deletes := r.deletes(row); {
	case deletes == expression.Undecided:
		*o = outcome{rejection: r.deleted.rejection(row)}
	case deletes == expression.True:
		*o, v.Effect = outcome{}, Deletes
	case !o.isEvent:
		v.Effect = Filters
	}
	if o.rejection != nil {
		return
	}
	start := len(r.numbers)
	for _, field := range r.versions {
		if why := r.appendNumber(field, row); why != nil {
			*o = outcome{rejection: why}
			return
		}
	}
	v.Number = r.numbers[start:]
	if !o.moves {
		r.Events.Time[row] = NoTime
	}
	if !o.moves && r.arrival != nil {
		r.Events.Arrival[row], o.rejection = r.arrival.required(r.valueAt(r.arrival.at, row))
	}
}

func (r *versionReader) deletes(row int32) expression.State {
	if r.deleted == nil {
		return expression.False
	}
	return r.deleted.Truths()[row]
}

// settle makes the selection of the outcomes.
func (r *versionReader) settle() {
	r.Moving = r.Moving[:0]
	r.Events.Rows = slices.DeleteFunc(r.Events.Rows, func(row int32) bool {
		o := r.outcomes[row]
		if why := r.faults[row].Rejection; why != nil && o.rejection == nil {
			o = outcome{rejection: why}
		}
		if o.rejection == nil || o.moves {
			r.Moving = append(r.Moving, row)
		}
		if o.rejection != nil {
			r.Rejected = append(r.Rejected, Rejected{row, o.rejection})
		}
		return o.rejection != nil
	})
	r.sortRejected()
}

func (r *versionReader) missingID(row int32) *Rejection {
	field := r.ids[slices.IndexFunc(r.ids, func(field int) bool { return !isID(r.Compared(field).At(row)) })]
	fault := r.nameOf(field) + " is missing or empty"
	if text := r.Compared(field).At(row).Text; len(text) > 0 {
		fault = r.tell(field, text) + ", which is no id"
	}
	return &Rejection{NoID, fault + ", so it is not known which event this one amends"}
}

// appendNumber reads a field as a number, or as a time in milliseconds with their decimals.
func (r *versionReader) appendNumber(field *timeField, row int32) *Rejection {
	value := r.valueAt(field.at, row)
	value.Text = bytes.TrimSpace(value.Text)
	if len(value.Text) == 0 || expression.IsNoTime(value.Text) {
		r.numbers = r.numbers.AppendMissing()
		return nil
	}
	if bytes.IndexByte(value.Text, ':') < 0 { // It spares a time the patterns of parseNumber.
		if number, err := parseNumber(value, r.mark); err == nil {
			r.numbers = r.numbers.Append(number)
			return nil
		}
	}
	t, why := field.exact(value)
	if why != nil {
		return r.badVersion(field, value.Text)
	}
	r.numbers = r.numbers.Append(decimal.Of(t.Millis, 0).Add(decimal.Of(int64(t.Nanos), -6)))
	return nil
}

func (r *versionReader) badVersion(field *timeField, text []byte) *Rejection {
	detail := "the version " + r.tell(field.at, text) + ", which is neither a number nor a time"
	if text[0] > '9' && text[len(text)-1]-'0' <= 9 {
		detail += "; to go by the number at its end, give --field " + textfmt.Command(fmt.Sprintf(`serial=extract($env[%q], "[0-9]+$")`, field.name))
	}
	return &Rejection{BadValue, detail}
}
