package transforms

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

func init() {
	beam.RegisterFunction(encodeMeasured)
	beam.RegisterFunction(decodeMeasured)
	beam.RegisterCoder(reflect.TypeFor[*Measured](), encodeMeasured, decodeMeasured)
}

// A Measure is one of the command's aggregates, of a value that a function takes from each element. Pass that
// function to [Register]. An empty string is no value and is skipped, and so is a NaN, an infinity or a number with
// more than 300 digits on either side of the point.
type Measure[T any] struct{ spec measureSpec[T] }

type measureSpec[T any] struct {
	Name, Function string
	Whole          coders.Func[func(T) int64]
	Fraction       coders.Func[func(T) float64]
	Text           coders.Func[func(T) string]
	Time           coders.Func[func(T) time.Time]
}

// A Number is what a [Measure] can add up or rank.
type Number interface{ int64 | float64 }

func measure[T any](name, function string, of any) (m Measure[T]) {
	m.spec.Name, m.spec.Function = name, function
	switch of := of.(type) {
	case func(T) int64:
		m.spec.Whole = coders.Unchecked(of)
	case func(T) float64:
		m.spec.Fraction = coders.Unchecked(of)
	case func(T) string:
		m.spec.Text = coders.Unchecked(of)
	}
	return m
}

// Sum adds values exactly, in any order. A float64 counts as its shortest decimal, so 0.1 and 0.2 give 0.3.
func Sum[T any, N Number](name string, of func(T) N) Measure[T] { return measure[T](name, "sum", of) }

// Min gives the least value.
func Min[T any, N Number](name string, of func(T) N) Measure[T] { return measure[T](name, "min", of) }

// Max gives the greatest value.
func Max[T any, N Number](name string, of func(T) N) Measure[T] { return measure[T](name, "max", of) }

// Mean divides the exact sum by the number of values.
func Mean[T any, N Number](name string, of func(T) N) Measure[T] { return measure[T](name, "mean", of) }

// Percentile gives a value within 1% of the one that this percentage of the values, from 0 to 100, doesn't exceed.
func Percentile[T any, N Number](name string, percent float64, of func(T) N) Measure[T] {
	return measure[T](name, "p"+strconv.FormatFloat(percent, 'f', -1, 64), of)
}

// Distinct counts different values exactly.
func Distinct[T any](name string, of func(T) string) Measure[T] {
	return measure[T](name, "distinct", of)
}

// ApproxDistinct estimates the number of different values, in at most 16 KiB however many they are.
func ApproxDistinct[T any](name string, of func(T) string) Measure[T] {
	return measure[T](name, "approx_distinct", of)
}

// First gives the value of the earliest element that has one. Of several at that time, it gives the least.
func First[T any](name string, of func(T) string, at func(T) time.Time) Measure[T] {
	m := measure[T](name, "first", of)
	m.spec.Time = coders.Unchecked(at)
	return m
}

// Last gives the value of the latest element that has one. Of several at that time, it gives the greatest.
func Last[T any](name string, of func(T) string, at func(T) time.Time) Measure[T] {
	m := First(name, of, at)
	m.spec.Function = "last"
	return m
}

// Measures gives the CombineFn that counts elements and computes these measures, all in one pass. [Register] has
// registered it. It serves beam.CombinePerKey too.
func Measures[T any](measures ...Measure[T]) CombineFn[T, *Measured, Totals] {
	fn := new(measuresFn[T])
	for _, m := range measures {
		fn.Measures = append(fn.Measures, m.spec)
	}
	return fn
}

// Measured is the accumulator of [Measures].
type Measured struct{ portable aggregate.Portable }

func encodeMeasured(m *Measured) ([]byte, error) { return m.portable.GobEncode() }

func decodeMeasured(data []byte) (*Measured, error) {
	m := new(Measured)
	return m, m.portable.GobDecode(data)
}

// Totals is the output of [Measures].
type Totals struct {
	// Count is the number of elements.
	Count int64
	// Values has each measure by its name, as an exact decimal or the text of [First] and [Last]. One that had no values is left out, but for a
	// distinct count, which is then 0.
	Values map[string]string
}

// Float gives the measure with this name, or NaN if it has no value.
func (t Totals) Float(name string) float64 {
	value, err := strconv.ParseFloat(t.Values[name], 64)
	if err != nil {
		return math.NaN()
	}
	return value
}

type measuresFn[T any] struct {
	Measures []measureSpec[T]

	set            *aggregate.Set
	values, digits []byte
}

func (f *measuresFn[T]) check() error {
	var faults []error
	names := map[string]bool{}
	for _, m := range f.Measures {
		role, found := fmt.Sprintf("the function of the measure %q", m.Name), false
		for _, function := range []any{m.Whole.Get(), m.Fraction.Get(), m.Text.Get()} {
			if !reflect.ValueOf(function).IsNil() {
				_, err := coders.NameOf(role, function)
				faults, found = append(faults, err), true
			}
		}
		if m.Function == "first" || m.Function == "last" {
			coders.FuncOf(role, m.Time.Get(), &faults)
			found = found && m.Time.Get() != nil
		}
		if !found || names[m.Name] {
			faults = append(faults, fmt.Errorf("the measure %q has no function, or its name is given twice", m.Name))
		}
		names[m.Name] = true
	}
	return errors.Join(append(faults, f.Setup())...)
}

// columns follows check.
func (f *measuresFn[T]) columns() []blocks.Measure {
	columns := []blocks.Measure{}
	for i, m := range f.Measures {
		columns = append(columns, blocks.Measure{Name: m.Name, Type: f.set.Columns[i].Type})
	}
	return columns
}

// layout tells the accumulators of different measures apart. Any percentile is read from the same one.
func (f *measuresFn[T]) layout() (text string) {
	for _, m := range f.Measures {
		text += fmt.Sprintf(" %s:%q", strings.TrimRight(m.Function, "0123456789."), m.Name)
	}
	return text
}

// Setup names each measure's field by its number, so that each is an input and a column of its own.
func (f *measuresFn[T]) Setup() (err error) {
	var specs []string
	for i, m := range f.Measures {
		specs = append(specs, fmt.Sprint(m.Function, ":", i))
	}
	f.set, err = aggregate.Parse(specs)
	return err
}

// open panics on a damaged accumulator, which fails the bundle: a CombineFn of this form has no other way to.
func (f *measuresFn[T]) open(m *Measured) *aggregate.Accumulator {
	acc, err := m.portable.Open(f.set)
	if err != nil {
		panic(fmt.Errorf("an accumulator of transforms.Measures was made with other measures: %w", err))
	}
	return acc
}

func (f *measuresFn[T]) CreateAccumulator() *Measured { return new(Measured) }

func (f *measuresFn[T]) AddInput(m *Measured, element T) *Measured {
	f.values = f.values[:0]
	for i := range f.Measures {
		f.values = f.appendValue(f.values, &f.Measures[i], element)
	}
	f.set.Add(f.open(m), f.values)
	return m
}

func (f *measuresFn[T]) appendValue(dst []byte, m *measureSpec[T], element T) []byte {
	if of := m.Whole.Get(); of != nil {
		return aggregate.AppendNumber(dst, decimal.Of(of(element), 0))
	} else if of := m.Fraction.Get(); of != nil {
		f.digits = strconv.AppendFloat(f.digits[:0], of(element), 'g', -1, 64)
		if number, ok := decimal.Parse(f.digits); ok {
			return aggregate.AppendNumber(dst, number)
		}
	} else if text := m.Text.Get()(element); text != "" && m.Time.Get() != nil {
		return aggregate.AppendDated(dst, wire.TimeOf(m.Time.Get()(element)), []byte(text))
	} else if text != "" {
		return aggregate.AppendText(dst, []byte(text))
	}
	return aggregate.AppendNone(dst)
}

func (f *measuresFn[T]) MergeAccumulators(a, b *Measured) *Measured {
	f.set.Merge(f.open(a), f.open(b))
	return a
}

func (f *measuresFn[T]) ExtractOutput(m *Measured) Totals {
	totals := Totals{Count: f.open(m).Count, Values: map[string]string{}}
	for i, result := range f.set.Results(f.open(m)) {
		if result == "null" {
			continue
		} else if f.Measures[i].Time.Get() != nil {
			_ = json.Unmarshal([]byte(result), &result) // It is a string of JSON.
		}
		totals.Values[f.Measures[i].Name] = result
	}
	return totals
}
