package transforms

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/advice"
	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// EstimateOptions says what [Estimate] is asked. The zero value estimates counts as of the last arrival.
type EstimateOptions[T any] struct {
	// Amount gives a finite number to add up, which may be negative. It must be registered like the functions of [Rules].
	Amount func(T) float64
	// Now is the moment to answer for. Elements that arrive at or after it are ignored. Default: just after the last arrival.
	Now time.Time
	// Level is how often an interval should hold the final value. Default: 0.9.
	Level float64
}

// Estimates is what the latest windows should end up as. Its Rows have each key's windows that may still grow. A
// row's Values are the count and then, with an Amount, the sum. If the history is too short, Refusal says so, and the
// rows have only their values so far. Times are milliseconds. docs/estimate.md explains the rest.
type Estimates nowcast.Result

type (
	// An EstimateRow is one Key's Window, with its Values, how Complete it is and when it SettlesAt.
	EstimateRow = nowcast.Row
	// An EstimatedValue is a count or sum SoFar, its Expected final value, and an interval from Low to High.
	EstimatedValue = nowcast.Value
	// An EstimateBacktest is how the method would have done on earlier windows: its Error, the RawError and the Coverage.
	EstimateBacktest = nowcast.Backtest
	// A CompletenessPoint is how Complete a window usually is at an Age.
	CompletenessPoint = nowcast.Point
)

func init() {
	coders.Register(&delaysFn{})
	coders.Register(&estimateFn{})
	register.Emitter1[Estimates]()
	registerTypes(reflect.TypeFor[Estimates]())
	beam.RegisterFunction(encodeEstimates)
	beam.RegisterFunction(decodeEstimates)
	beam.RegisterCoder(reflect.TypeFor[Estimates](), encodeEstimates, decodeEstimates)
}

func encodeEstimates(e Estimates) []byte { return wire.Encode(&e) }

func decodeEstimates(data []byte) (Estimates, error) { return wire.Decode[Estimates](data) }

// Estimate learns from a bounded PCollection<T> how much of a window is usually missing at each age, and gives a
// PCollection<Estimates> of one element: what the latest windows should end up as.
//
// The rules need Arrival, and Windows other than sessions. Their AllowedLateness and Trigger are not used. Duplicates
// and rejected elements are left out. One worker holds a total for each key, window and age.
func Estimate[T any](s beam.Scope, input beam.PCollection, rules Rules[T], options EstimateOptions[T]) (beam.PCollection, error) {
	s = s.Scope("tidemark.Estimate")
	question := estimateQuestion{Rules: windowing.Rules{Windows: rules.Windows}, Level: cmp.Or(options.Level, nowcast.DefaultLevel), Sums: options.Amount != nil}
	if !options.Now.IsZero() {
		question.Now, question.HasNow = options.Now.UnixMilli(), true
	}
	faults := []error{nowcast.CheckWindows(rules.Windows), nowcast.CheckLevel(question.Level)}
	if rules.Arrival == nil {
		faults = append(faults, errors.New("it learns from delays, so set Rules.Arrival"))
	}
	amount := coders.FuncOf("EstimateOptions.Amount", options.Amount, &faults)
	events, err := rules.stampLatest(s, input)
	if err := errors.Join(append(faults, err)...); err != nil {
		return beam.PCollection{}, fmt.Errorf("transforms.Estimate: %w", err)
	}
	rows, lastArrivals := beam.ParDo2(s, &amountsFn[T]{Amount: amount}, events)
	asked, arrivals := wire.Encode(question), beam.SideInput{Input: lastArrivals}
	tallies := beam.ParDo(s, &delaysFn{Question: asked}, rows, arrivals)
	return beam.ParDo(s, &estimateFn{Question: asked}, beam.Impulse(s), arrivals, beam.SideInput{Input: tallies}), nil
}

type estimateQuestion struct {
	Rules        windowing.Rules
	Now          int64
	Level        float64
	HasNow, Sums bool
}

// openQuestion decodes a question, and gives its frame. Arrivals has the last arrival of each block.
func openQuestion(encoded []byte, arrivals func(*int64) bool) (estimateQuestion, *nowcast.Frame, error) {
	q, err := wire.Decode[estimateQuestion](encoded)
	if err != nil {
		return q, nil, err
	}
	for last, given := int64(0), q.HasNow; !given && arrivals(&last); {
		if !q.HasNow || last >= q.Now {
			q.Now, q.HasNow = last+1, true
		}
	}
	return q, nowcast.NewFrame(q.Rules.Windows, q.Now), nil
}

// amountsFn turns a block, which can be read only once, into rows that can wait until the last arrival is known.
type amountsFn[T any] struct {
	Amount coders.Func[func(T) float64]

	codec coders.Codec[T]
}

func (f *amountsFn[T]) ProcessElement(block []byte, emit func([]byte), emitLast func(int64)) error {
	if f.codec == nil {
		f.codec = coders.For[T](false)
	}
	var (
		rows  []byte
		fault error
	)
	last := eventtime.BeginningOfTime
	err := blocks.EachStamped(block, windowing.Rules{}, func(e *blocks.Event) {
		var amount float64
		if e.Rejection != nil {
			amount = math.NaN()
		} else if last = max(last, e.Arrival); e.Duplicate {
			return
		} else if f.Amount.Get() != nil {
			element, err := f.codec.Decode(e.Body)
			if fault = cmp.Or(fault, err); err == nil {
				amount = f.Amount.Get()(element)
			}
		}
		rows = binary.AppendVarint(binary.AppendVarint(wire.AppendBytes(rows, e.Key), e.Time), e.Arrival)
		rows = binary.LittleEndian.AppendUint64(rows, math.Float64bits(amount))
	})
	if last != eventtime.BeginningOfTime {
		emitLast(last)
	}
	emit(rows)
	return errors.Join(err, fault)
}

// delays holds the count and the sum of each cell.
type delays struct {
	Cells    map[delayCell][2]float64
	Overdue  advice.Histogram
	Rejected int64
}

type delayCell struct {
	Key          string
	Back, Column int
}

func (d *delays) add(cell delayCell, values [2]float64) {
	if d.Cells == nil {
		d.Cells = map[delayCell][2]float64{}
	}
	old := d.Cells[cell]
	d.Cells[cell] = [2]float64{old[0] + values[0], old[1] + values[1]}
}

func (d *delays) sorted() (cells []nowcast.Cell) {
	order := func(a, b delayCell) int { return cmp.Or(a.Back-b.Back, a.Column-b.Column, cmp.Compare(a.Key, b.Key)) }
	for _, cell := range slices.SortedFunc(maps.Keys(d.Cells), order) {
		values := d.Cells[cell]
		cells = append(cells, nowcast.Cell{Key: cell.Key, Back: cell.Back, Column: cell.Column, Values: values[:]})
	}
	return cells
}

type delaysFn struct {
	Question []byte

	frame  *nowcast.Frame
	delays delays
}

func (f *delaysFn) ProcessElement(rows []byte, arrivals func(*int64) bool, _ func([]byte)) (err error) {
	if f.frame == nil {
		if _, f.frame, err = openQuestion(f.Question, arrivals); err != nil {
			return err
		}
	}
	r := wire.NewReader(rows)
	for r.More() {
		key, at, arrival, amount := r.Bytes(), r.Int(), r.Int(), math.Float64frombits(r.Fixed())
		if math.IsNaN(amount) || math.IsInf(amount, 0) {
			f.delays.Rejected++
			continue
		}
		f.frame.Place(at, arrival, nowcast.MostWindows, func(back, column int) {
			f.delays.add(delayCell{string(key), back, column}, [2]float64{1, amount})
			f.delays.Overdue.Add(f.frame.Overdue(back, arrival))
		})
	}
	return r.Err()
}

func (f *delaysFn) FinishBundle(_ func(*int64) bool, emit func([]byte)) {
	emit(wire.Encode(&f.delays))
	f.delays = delays{}
}

// estimateFn starts from an impulse, so that empty input is answered too.
type estimateFn struct{ Question []byte }

func (f *estimateFn) ProcessElement(_ []byte, arrivals func(*int64) bool, tallies func(*[]byte) bool, emit func(Estimates)) error {
	question, frame, err := openQuestion(f.Question, arrivals)
	if err != nil {
		return err
	}
	var keyed, pooled delays
	err = coders.Each(tallies, func(d delays) error {
		for cell, values := range d.Cells {
			keyed.add(cell, values)
		}
		keyed.Overdue.Merge(&d.Overdue)
		keyed.Rejected += d.Rejected
		return nil
	})
	if err != nil {
		return err
	}
	history := nowcast.History{Keyed: keyed.sorted(), Measures: []int{0}, Overdue: keyed.Overdue.Quantile(0.99)}
	for _, cell := range history.Keyed {
		pooled.add(delayCell{Back: cell.Back, Column: cell.Column}, [2]float64(cell.Values))
	}
	if history.Pooled = pooled.sorted(); question.Sums {
		history.Measures = []int{0, 1}
	}
	result := nowcast.Estimate(frame, history, question.Level)
	if keyed.Rejected > 0 {
		result.Warnings = append(result.Warnings, "The estimate leaves out "+textfmt.Count(keyed.Rejected, "element")+" with no usable time or amount, or dated in the future.")
	}
	emit(Estimates(result))
	return nil
}
