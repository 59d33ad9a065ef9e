package transforms

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A CombineFn is one of Beam's, with all four methods: it folds elements T into accumulators A, and gives values V.
// As in Beam, its exported fields travel to the workers, where its Setup and Teardown methods are called, if it has them.
// Its methods may change or keep their arguments. Pass one to [RegisterCombine].
//
// [Combine] makes one of any other form that Beam takes, and [Measures] has the command's aggregates.
type CombineFn[T, A, V any] interface {
	CreateAccumulator() A
	AddInput(A, T) A
	MergeAccumulators(A, A) A
	ExtractOutput(A) V
}

// Count is the CombineFn that counts elements.
type Count[T any] struct{}

// CreateAccumulator gives 0.
func (Count[T]) CreateAccumulator() int64 { return 0 }

// AddInput adds 1.
func (Count[T]) AddInput(n int64, _ T) int64 { return n + 1 }

// MergeAccumulators adds two counts.
func (Count[T]) MergeAccumulators(a, b int64) int64 { return a + b }

// ExtractOutput gives the count.
func (Count[T]) ExtractOutput(n int64) int64 { return n }

func configureCombine[T, A, V any](fn CombineFn[T, A, V]) (coders.Config, error) {
	if fn == nil {
		return coders.Config{}, errors.New("the CombineFn is nil")
	}
	if checked, ok := fn.(interface{ check() error }); ok {
		if err := checked.check(); err != nil {
			return coders.Config{}, err
		}
	}
	config, err := coders.Configure(fn)
	if config.Type == "" || !coders.Registered[aggregation[T, A, V]]() {
		return config, fmt.Errorf("%T is not registered; pass one to transforms.RegisterCombine in an init function", fn)
	}
	return config, errors.Join(err, coders.CheckType[A](), coders.CheckType[V]())
}

// A folding says how a transform uses its CombineFn.
type folding struct {
	Combine coders.Config
	// OfStates says that each event is a pane of a shorter window, with its state for a value. See [RollUp].
	OfStates bool
	// GivesStates adds the window's state to each pane, for such a transform.
	GivesStates bool
	Discards    bool
	// OfVersions says that each event is a [heldPane], whose value is a version of an element.
	OfVersions bool          `json:",omitempty"`
	HealFor    time.Duration `json:",omitempty"`
}

// A combiner fits a user's CombineFn to the core, and writes the panes and states that come of it into a report. The
// core has no way to hear of an error, so the first is kept in err.
//
// Beam lets each method of a CombineFn change or keep its arguments, while the core goes on using an accumulator after
// it has been merged or extracted. So those two get copies.
type combiner[T, A, V any] struct {
	folding
	fn CombineFn[T, A, V]
	// adapted is fn, if that came from Combine.
	adapted *adapted[T, A, V]
	// ofPanes says that T is a Pane or a KeyedPane.
	ofPanes bool
	layout  uint64
	// firstWhole is nil, or the earliest start of a window that lacks no element from before the transform was added to its job.
	firstWhole *int64

	elements       coders.Codec[T]
	storedElements coders.Coder[T]
	copies         coders.Compact[A]
	partials       coders.Codec[A]
	states         coders.Coder[A]
	values         coders.Codec[V]
	scratch        []byte
	results        blocks.Results
	err            error
}

func newCombiner[T, A, V any](ctx context.Context, how folding, stream bool) (*combiner[T, A, V], error) {
	fn, err := coders.Build[CombineFn[T, A, V]](how.Combine)
	if err != nil {
		return nil, err
	}
	c := &combiner[T, A, V]{
		folding: how, fn: fn, ofPanes: isPane[T](), layout: layoutOf[A](fn),
		elements: coders.For[T](stream), partials: coders.For[A](stream), values: coders.For[V](stream),
	}
	c.adapted, _ = fn.(*adapted[T, A, V])
	return c, callHook(ctx, fn, "Setup")
}

// use gives the CombineFn the context of a bundle, for its metrics.
func (c *combiner[T, A, V]) use(ctx context.Context) {
	if c.adapted != nil {
		c.adapted.ctx = ctx
	}
}

// teardown takes a nil combiner too, which is what a failed Setup leaves.
func (c *combiner[T, A, V]) teardown(ctx context.Context) error {
	if c == nil {
		return nil
	}
	return callHook(ctx, c.fn, "Teardown")
}

// New makes no accumulator yet, since not every CombineFn has one for no elements.
func (c *combiner[T, A, V]) New() contents[A] { return contents[A]{Box: coders.Box[A]{Empty: true}} }

func (c *combiner[T, A, V]) Merge(into, from contents[A]) contents[A] {
	into.Box = c.mergeCopy(into.Box, from.Box)
	if from.more != nil {
		more := into.extras()
		more.Unreported = c.mergeCopy(more.Unreported, from.more.Unreported)
		more.take(from.more)
	}
	return into
}

func (c *combiner[T, A, V]) mergeCopy(into, from coders.Box[A]) coders.Box[A] {
	if from.Empty {
		return into
	}
	copied, err := c.copies.Clone(from.Value)
	return c.absorb(into, copied, err)
}

func (c *combiner[T, A, V]) absorb(into coders.Box[A], from A, err error) coders.Box[A] {
	switch {
	case c.failed(err):
		return into
	case into.Empty:
		return coders.Box[A]{Value: from}
	}
	return coders.Box[A]{Value: c.fn.MergeAccumulators(into.Value, from)}
}

// plain reports whether a window holds nothing but the CombineFn's accumulator.
func (c *combiner[T, A, V]) plain() bool { return !c.ofPanes && !c.ofChanges() && !c.Discards }

// ofChanges reports whether each event is a heldPane, which replaces or retracts an earlier one.
func (f folding) ofChanges() bool { return f.OfStates || f.OfVersions }

// appendAccumulator encodes contents for a shuffle.
func (c *combiner[T, A, V]) appendAccumulator(dst []byte, held contents[A]) []byte {
	if c.failed(nil) {
		return dst
	} else if c.plain() {
		dst, c.err = c.partials.Append(dst, held.Value)
		return dst
	}
	encoded, err := held.GobEncode()
	c.failed(err)
	return append(dst, encoded...)
}

// mergeEncoded merges what appendAccumulator wrote.
func (c *combiner[T, A, V]) mergeEncoded(into contents[A], encoded []byte) contents[A] {
	if c.plain() {
		from, err := c.partials.Decode(encoded)
		into.Box = c.absorb(into.Box, from, err)
		return into
	}
	var from contents[A]
	if c.failed(from.GobDecode(encoded)) {
		return into
	}
	return c.Merge(into, from)
}

// count counts an event, or all those that a combined one stands for.
func (c *combiner[T, A, V]) count(into contents[A], e *blocks.Event) contents[A] {
	switch {
	case e.Combined && c.OfStates:
		return c.Merge(into, c.openHealing(e.Body))
	case e.Combined:
		return c.mergeEncoded(into, e.Body)
	}
	return c.add(into, e.Body)
}

// add counts the body of an event.
func (c *combiner[T, A, V]) add(into contents[A], body []byte) contents[A] {
	switch {
	case c.ofChanges():
		pane, err := decodeHeldPane(body)
		c.failed(err)
		into.extras().keep(pane)
	case c.ofPanes:
		c.addPane(into.extras(), body)
	case c.Discards:
		more := into.extras()
		more.Unreported = c.addElement(more.Unreported, c.elements, body)
		fallthrough
	default:
		into.Box = c.addElement(into.Box, c.elements, body)
	}
	return into
}

// addElement decodes the element afresh for each accumulator, which may keep it.
func (c *combiner[T, A, V]) addElement(into coders.Box[A], codec coders.Codec[T], body []byte) coders.Box[A] {
	element, err := codec.Decode(body)
	if c.failed(err) {
		return into
	}
	return c.addInput(into, element)
}

func (c *combiner[T, A, V]) addInput(into coders.Box[A], element T) coders.Box[A] {
	switch {
	case into.Empty && c.adapted != nil:
		return coders.Box[A]{Value: c.adapted.first(element)}
	case into.Empty:
		into.Value = c.fn.CreateAccumulator()
	}
	return coders.Box[A]{Value: c.fn.AddInput(into.Value, element)}
}

func (c *combiner[T, A, V]) addPane(into *extras[A], body []byte) {
	element, err := c.elements.Decode(body)
	if c.failed(err) {
		return
	}
	pane := any(element).(paired).held()
	if pane.Value, err = c.storedElements.Encode(element); !c.failed(err) {
		into.keep(pane)
	}
}

// total gives the accumulator of all that a window holds, which is the caller's to spoil.
func (c *combiner[T, A, V]) total(held contents[A]) coders.Box[A] {
	total := c.mergeCopy(c.New().Box, held.Box)
	for _, pane := range held.more.current() {
		switch {
		case pane.IsState:
			total = c.mergeCopy(total, c.total(c.open(State{Key: pane.Row, Revision: pane.Revision, Accumulator: pane.Value})))
		case c.OfVersions:
			total = c.addElement(total, c.elements, pane.Value)
		default:
			total = c.addElement(total, &c.storedElements, pane.Value)
		}
	}
	return total
}

// output gives the value of a pane. That of no elements is zero if the CombineFn has no accumulator for none.
func (c *combiner[T, A, V]) output(pane *windowing.Pane[contents[A]]) (value V) {
	total := c.New().Box
	if more := pane.Value.more; !pane.Retracted && c.Discards && more != nil {
		total, more.Unreported = more.Unreported, total
	} else if !pane.Retracted && !c.Discards {
		total = c.total(pane.Value)
	}
	switch {
	case c.failed(nil), total.Empty && c.adapted != nil && c.adapted.create == nil:
		return value
	case total.Empty:
		return c.fn.ExtractOutput(c.fn.CreateAccumulator())
	}
	return c.fn.ExtractOutput(total.Value)
}

func (c *combiner[T, A, V]) Pane(key string, pane windowing.Pane[contents[A]]) {
	if c.failed(nil) || c.isPartial(pane.Window) || pane.Retracted && c.Discards { // What a consumer has added up stays in the longer session.
		return
	}
	if c.ofChanges() && pane.Value.more.allRetracted() {
		if pane.Revision == 1 { // There is no row to remove.
			return
		}
		pane.Retracted = true
	}
	result := windowing.Pane[[]byte]{Window: pane.Window, Timing: pane.Timing, Revision: pane.Revision, Retracted: pane.Retracted}
	var err error
	if c.scratch, err = c.values.Append(c.scratch[:0], c.output(&pane)); !c.failed(err) {
		result.Value = c.scratch
		c.results.Add(key, result)
	}
	if c.GivesStates && pane.Timing != eventtime.TimingReplay {
		c.scratch = c.appendState(c.scratch[:0], pane.Value)
		result.Timing, result.Value = blocks.ForRollUp, c.scratch
		c.results.Add(key, result)
	}
}

// Dead leaves the encoded state in scratch.
func (c *combiner[T, A, V]) Dead(key string, state windowing.State[contents[A]]) {
	if c.failed(nil) {
		return
	}
	c.scratch = c.appendState(c.scratch[:0], state.Value)
	if !c.isPartial(state.Window) {
		c.results.Add(key, windowing.Pane[[]byte]{Window: state.Window, Revision: state.Revision, Value: c.scratch})
	}
}

// isPartial is true of the windows that give no result, because they began before the transform did.
func (c *combiner[T, A, V]) isPartial(window eventtime.Window) bool {
	return c.firstWhole != nil && window.Start < *c.firstWhole
}

// failed notes err, and reports whether anything has failed so far.
func (c *combiner[T, A, V]) failed(err error) bool {
	if c.err == nil {
		c.err = err
	}
	if c.err == nil && c.adapted != nil {
		c.err = c.adapted.err
	}
	return c.err != nil
}

// fault gives the first failure.
func (c *combiner[T, A, V]) fault() error {
	c.failed(nil)
	return c.err
}
