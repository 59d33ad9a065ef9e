package aggregate

import (
	"encoding/binary"

	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// A Form is how an aggregate takes a field's values.
type Form uint8

// The forms.
const (
	AsNumber Form = iota
	AsHash
	// AsDated is the text itself, with the time of its event.
	AsDated
)

// A value is one field of one event, in the form that is wanted.
type value struct {
	number decimal.Number
	isTime bool
	hash   wire.Hash
	dated  *dated
}

// An event's values are one of these for each of Set.Inputs, in order. Each starts
// with a tag. Late records hold this encoding, so a change needs a new format version.
const (
	noValue = iota
	textValue
	wideValue
	// smallValue less its exponent tags most numbers. Eight bytes follow, which is quicker than a varint.
	smallValue
	leastExponent = smallValue - 127
	datedValue    = 200
	// timeValue comes before a number that is a time.
	timeValue = 202
)

// AppendNone appends a missing, null or empty value.
func AppendNone(values []byte) []byte { return append(values, noValue) }

// AppendNumber appends the value of a numeric input.
func AppendNumber(values []byte, number decimal.Number) []byte {
	if coefficient, exponent, small := number.Parts(); small && leastExponent <= exponent && exponent <= 0 {
		return binary.LittleEndian.AppendUint64(append(values, byte(smallValue-exponent)), uint64(coefficient))
	}
	return number.Append(append(values, wideValue))
}

// AppendText appends the value of an input that is counted as distinct.
func AppendText(values, text []byte) []byte {
	return wire.HashOf(text).Append(append(values, textValue))
}

// AppendDated appends the value of an input that is chosen by its time.
func AppendDated(values []byte, time wire.Time, text []byte) []byte {
	return dated{time, text}.append(binary.AppendUvarint(values, datedValue))
}

func readValue(r *wire.Reader) (v value, present bool) {
	switch tag := r.Uint(); tag {
	case noValue:
		return v, false
	case textValue:
		v.hash = r.Hash()
	case datedValue:
		v.dated = new(readDated(r))
	case timeValue:
		v.number, v.isTime = decimal.Read(r), true
	case wideValue:
		v.number = decimal.Read(r)
	default:
		v.number = decimal.Of(int64(r.Fixed()), smallValue-int32(tag))
	}
	return v, true
}
