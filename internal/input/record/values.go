package record

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/source"
)

// An input is one that the aggregates read.
type input struct {
	aggregate.Input
	// field is -1 for a count, and restriction is nil unless there is an "if".
	field       int
	restriction *condition
	// joined says that the field or the restriction is.
	joined bool

	// present is by row. It holds where the restriction does, until the rows with no value have been found.
	present []bool
	numbers []decimal.Number
	// takesTimes says that only a min or a max reads it. IsTime is by row, and empty if the batch has no time.
	takesTimes bool
	isTime     []bool
	times      *timeField
}

func inputsOf(set *aggregate.Set) []input {
	inputs := make([]input, len(set.Inputs))
	for i := range inputs {
		inputs[i].Input, inputs[i].takesTimes = set.Inputs[i], set.TakesTimes(i)
		if !set.Reads(i) { // Its aggregate has been taken out, and its field may be gone.
			inputs[i].Input = aggregate.Input{If: "false"}
		}
	}
	return inputs
}

var (
	ones       = slices.Repeat([]decimal.Number{decimal.Of(1, 0)}, source.BatchRows)
	allPresent = slices.Repeat([]bool{true}, source.BatchRows)
)

func (p *Projection) readValues() {
	p.Values.Millis, p.Values.Nanos = p.Events.Time, p.eventTimes.nanos
	for i := range p.inputs {
		in, column := &p.inputs[i], &p.Values.Inputs[i]
		p.restrict(in)
		complete := true
		switch {
		case in.field < 0:
			column.Numbers = ones
		case in.Form == aggregate.AsNumber:
			in.isTime, column.IsTime = in.isTime[:0], nil
			column.Numbers, complete = p.readNumbers(in)
			if len(in.isTime) > 0 {
				column.IsTime = in.isTime
			}
		case in.Form == aggregate.AsHash:
			column.Hashes, complete = p.readHashes(in)
		default:
			column.Texts, complete = p.readDated(in)
		}
		column.Present = in.present
		if complete && in.restriction == nil {
			column.Present = nil
		}
	}
}

func (p *Projection) restrict(in *input) {
	in.present = append(in.present[:0], allPresent[:p.Batch.Rows]...)
	if in.restriction == nil {
		return
	}
	truths := in.restriction.Truths()
	for _, row := range p.Events.Rows {
		in.present[row] = truths[row] == expression.True
		if truths[row] == expression.Undecided {
			p.fail(row, in.restriction.rejection(row), in.restriction.joined)
		}
	}
}

// readNumbers reports whether every row has a value, as the next two do.
func (p *Projection) readNumbers(in *input) (_ []decimal.Number, complete bool) {
	quick := p.numbersOf(in.field)
	numbers, copied := quick.Values, false
	complete = true
	for _, row := range p.Events.Rows {
		if quick.States[row] == expression.Known || !in.present[row] {
			continue
		}
		if quick.States[row] == expression.Missing {
			in.present[row], complete = false, false
			continue
		}
		if !copied { // Others read the same column.
			in.numbers, copied = append(in.numbers[:0], numbers...), true
			numbers = in.numbers
		}
		numbers[row], in.present[row] = p.readNumber(in, row)
		complete = complete && in.present[row]
	}
	return numbers, complete
}

func (p *Projection) readNumber(in *input, row int32) (_ decimal.Number, present bool) {
	value := p.valueAt(in.field, row)
	if value.Kind == jsonfields.String {
		value.Text = bytes.TrimSpace(value.Text)
	}
	if len(value.Text) == 0 {
		return decimal.Number{}, false
	}
	if decimal.IsNone(value.Text) {
		if p.noticed.NoNumber == "" && p.faults[row].Rejection == nil {
			p.noticed.NoNumber = p.tell(in.field, value.Text)
		}
		return decimal.Number{}, false
	}
	number, err := parseNumber(value, p.mark)
	if errors.Is(err, errNoNumber) && in.takesTimes {
		if t, why := p.readExtremeTime(in, row, value); why == nil {
			return decimal.Of(t, 0), t != NoTime
		}
		err = errNoNumberOrTime
	}
	if err != nil {
		p.fail(row, &Rejection{BadValue, fmt.Sprintf("%s, which %v", p.tell(in.field, value.Text), withRemedy(err, p.nameOf(in.field), value.Text))}, in.joined)
	}
	return number, err == nil
}

var errNoNumberOrTime = fmt.Errorf("%w, and is no time either", errNoNumber)

func (p *Projection) readExtremeTime(in *input, row int32, value jsonfields.Value) (int64, *Rejection) {
	if in.times == nil {
		in.times = &timeField{name: in.Field, clock: newClock(p.clock.zone, p.spec.TimeFormat), noticed: new(Noticed)}
	}
	if len(in.isTime) == 0 {
		in.isTime = append(in.isTime, make([]bool, p.Batch.Rows)...)
	}
	in.isTime[row] = true
	return in.times.optional(value)
}

func (p *Projection) readHashes(in *input) (_ []wire.Hash, complete bool) {
	hashes := p.hashesOf(in.field)
	complete = true
	for _, row := range p.Events.Rows {
		if hashes[row].Hi == 0 {
			in.present[row], complete = false, false
		}
	}
	return hashes, complete
}

// hashesOf gives zero for a row with no value.
func (p *Projection) hashesOf(field int) []wire.Hash {
	c := &p.columns[field]
	if c.read.hashes {
		return c.hashes
	}
	c.read.hashes, c.hashes = true, wire.Resized(c.hashes, p.Batch.Rows)
	texts := p.Compared(field)
	for _, row := range p.Events.Rows {
		if text := texts.At(row).Text; len(text) > 0 {
			c.hashes[row] = wire.HashOf(text)
		} else {
			c.hashes[row] = wire.Hash{}
		}
	}
	return c.hashes
}

func (p *Projection) readDated(in *input) (_ *jsonfields.Texts, complete bool) {
	texts := p.Texts(in.field)
	complete = true
	for _, row := range p.Events.Rows {
		switch text := texts.At(row).Text; {
		case len(text) == 0:
			in.present[row], complete = false, false
		case in.present[row] && !jsonfields.IsShortASCII(text) && !utf8.Valid(text):
			p.fail(row, p.notUTF8(in.field, text), in.joined)
		}
	}
	return texts, complete
}
