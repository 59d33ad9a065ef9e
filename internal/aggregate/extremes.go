package aggregate

import (
	"slices"
	"strconv"

	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

func init() {
	define(function{name: "min", state: extreme{sign: -1}, result: appendExtreme}, function{name: "max", state: extreme{sign: 1}, result: appendExtreme})
}

// IsExtreme reports whether the column is a min or a max, which is a time if its values are.
func (c Column) IsExtreme() bool { return c.Function == "min" || c.Function == "max" }

// TakesTimes reports whether all that read Inputs[input] can take a time in place of a number.
func (s *Set) TakesTimes(input int) bool {
	return !slices.ContainsFunc(s.Columns, func(c Column) bool {
		return c.result != nil && !c.Removed() && s.slots[c.slot].input == input && !c.IsExtreme()
	})
}

// extreme keeps the least number, or with a positive sign the greatest. A time is its milliseconds.
type extreme struct {
	oneNumber
	sign int
}

// ofTime is in the more of a slot whose number is a time.
type ofTime struct{}

// timeMark leads such a slot where it is encoded. It is a zero that takes two bytes, with which no number starts.
const timeMark = "\x80\x00"

func (e extreme) add(into *slot, v value) { e.keep(into, v.number, v.isTime) }
func (e extreme) merge(into, from *slot)  { e.keep(into, from.number, from.more != nil) }

func (extreme) append(dst []byte, s *slot) []byte {
	if s.more != nil {
		dst = append(dst, timeMark...)
	}
	return s.number.Append(dst)
}

func (e extreme) read(r *wire.Reader, into *slot) {
	ahead := *r
	isTime := ahead.Uint() == 0 && r.Left()-ahead.Left() == len(timeMark)
	if isTime {
		*r = ahead
	}
	e.keep(into, decimal.Read(r), isTime)
}

func (e extreme) addBatch(b slotBatch) {
	for i, row := range b.rows {
		slot := b.slotOf(i)
		e.keep(slot, b.Numbers[row], b.IsTime != nil && b.IsTime[row])
		slot.values++
	}
}

// keep lets a time win a tie, so that the result doesn't depend on the order.
func (e extreme) keep(into *slot, number decimal.Number, isTime bool) {
	if into.values > 0 {
		if order := number.Cmp(into.number); order == -e.sign || order == 0 && !isTime {
			return
		}
	}
	into.number, into.more = number, nil
	if isTime {
		into.more = ofTime{}
	}
}

func appendExtreme(dst []byte, s *slot) []byte {
	if s.more == nil {
		return appendNumber(dst, s)
	}
	millis, _ := s.number.Floor(0) // It is whole.
	return strconv.AppendQuote(dst, timetext.FormatTime(millis))
}
