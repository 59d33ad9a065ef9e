package transforms

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/typex"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/internal/windowing"
	"github.com/tidemark-stream/tidemark/triggers"
)

// Rules says how to window elements of type T. Its functions must be top-level ones, passed to [Register].
type Rules[T any] struct {
	// Time gives the event time. An element whose time is zero is rejected. Default: the element's Beam timestamp.
	Time func(T) time.Time
	// Arrival and Position order bounded input, which needs at least one of them unless its elements have an
	// eventtime.Stamp or AllowedLateness is eventtime.Unlimited. Position, such as a line number, settles ties of Arrival. It defaults to T's field with
	// the tag `tidemark:",position"`, which [Read] fills in. A stream has its own order.
	Arrival  func(T) time.Time
	Position func(T) int64
	// Partition gives bounded input a watermark for each of its values, as a topic has for each partition. An element is
	// then judged only by those before it in its own partition. Default: one watermark for all.
	Partition func(T) string
	// Key gives what results are grouped by. Default: one group, with the empty key. KV input has its own keys.
	Key func(T) string
	// ID makes retries harmless: of the elements with one id, only the first to arrive counts. An element with the
	// empty id is never a duplicate.
	ID func(T) string
	// Version makes the elements with one id the versions of one thing, for [Aggregate]. Only the greatest counts, and of
	// equal ones the last to arrive. A lower one, or a copy of an earlier one, is a duplicate. A version that would leave or join
	// a dead window is late, changes nothing, and is beyond [Replay]. An element with the empty id is rejected. See [VersionOf].
	Version func(T) Version
	// Deleted reports whether a version leaves its id with no element. Such a version needs no time, and moves no watermark.
	Deleted func(T) bool

	// Windows is required.
	Windows eventtime.Windows
	// AllowedLateness is a delay of the watermark, and not Beam's option of the same name. A window stays open for
	// this much longer, and then gives its on-time pane. What beam.AllowedLateness does, letting a closed window take
	// late elements, is here triggers.Corrections. Default: no delay.
	AllowedLateness time.Duration
	// Trigger says when a window gives a pane, and how long it takes corrections. Default: triggers.Final.
	Trigger triggers.Policy
	// HealFor makes [Aggregate] add a late element to the windows that it missed, for this long after they have died. Each then
	// gives a higher revision, and a [RollUp] follows. The element is counted as late and as healed, and doesn't go to Late.
	// A stream keeps its dead windows in files, so they take no memory and hold no watermark back. Default: nothing is healed.
	HealFor time.Duration
	// Fill makes [Aggregate] give a result for a key's empty windows too: those that start after one of its elements by no
	// more than this. It is not for sessions. Default: none.
	Fill time.Duration
	// WatermarkPerKey gives each key of [Aggregate] a watermark of its own, which judges its elements and closes its windows. So a
	// sensor that uploads a day at once is not late. All of a key's elements should come in one partition. Default: keys share one.
	WatermarkPerKey bool
	// KeyIdleAfter lets a quiet key's watermark follow the stream's, once that has moved on by this much without the key.
	// Default: such a key keeps its last windows open.
	KeyIdleAfter time.Duration
	// LateRule defaults to eventtime.LateByWindow.
	LateRule eventtime.LateRule
	// MaxFuture is how far after its Arrival an element may be dated before it is rejected. Default: 5 minutes.
	// Without Arrival the guard goes by the element's stamp, or else by the clock. eventtime.Unlimited turns it off.
	MaxFuture time.Duration
	// RunnerWatermark ignores the elements' stamps. The runner's watermark then judges a stream, so the verdicts depend on
	// timing, and Arrival or Position must order bounded input. Default: it is an error if the elements of a connector have
	// lost their stamp, or have stamps of another time than Time; see [Restamp].
	RunnerWatermark bool

	// Name puts the transform's metrics in the namespace "tidemark.NAME". Default: in "tidemark".
	Name string
	// Horizon is how long, in event time, a stream remembers an id, a dead session, or what a late element could match
	// in a [Join]. Ids and matches are also kept while their windows are alive. Default: 24 hours.
	Horizon time.Duration
	// Shards is how many workers can share a stream. It must not change in a running job's update. Default: 8.
	Shards int
	// Runner is the runner that the pipeline is meant for, so that what it can't do is refused at once. It changes
	// no result: on a runner that would get the pipeline wrong, the job fails as it starts, and says why.
	// Default: that of Beam's --runner flag, or else Prism.
	Runner triggers.Runner
}

const (
	defaultShards = 8
	longestTick   = time.Second
)

// A plan is valid Rules, applied to one input.
type plan[T any] struct {
	rules   windowing.Rules
	trigger triggers.Policy
	runner  triggers.Runner
	reader  reader[T]
	stream  bool
	shards  shard.Options
	keys    coders.Keys
	// timely is empty, or the timelyProgram of an aggregation.
	timely coders.Config
	// gathered is valid if the input's source may do the work of readFn, and then has the blocks that it makes.
	gathered beam.PCollection
	// restamped has an Output if that is to be read in place of the input, whose stamps follow another time.
	restamped blocks.Source
	// namespace is that of the metrics.
	namespace string
	// perKey says that each key has a watermark of its own.
	perKey bool
	// unhealable is the Unhealable of all its late elements.
	unhealable string
}

// keyed reports whether the input is KV<K, T>.
func (p plan[T]) keyed() bool { return p.keys.Type.T != nil }

func (r Rules[T]) timeRules() windowing.Rules {
	return windowing.Rules{
		Windows: r.Windows, AllowedLateness: r.AllowedLateness, Corrections: r.Trigger.Corrections(), LateRule: r.LateRule, Horizon: r.Horizon, Fill: r.Fill,
	}
}

func (r Rules[T]) timing(faults *[]error) blocks.Timing[T] {
	return blocks.TimingOf(r.Time, r.Arrival, r.MaxFuture, r.Deleted, faults)
}

// plan reports every fault at once.
func (r Rules[T]) plan(s beam.Scope, input beam.PCollection) (plan[T], error) {
	keys, err := checkPairs[T](input)
	if err != nil {
		return plan[T]{}, err
	}
	p := plan[T]{rules: r.timeRules(), trigger: r.Trigger, runner: r.Runner, stream: !blocks.IsBounded(input), keys: keys}
	faults := []error{p.rules.Validate(), r.Trigger.Validate()}
	p.reader = reader[T]{
		Timing:    r.timing(&faults),
		Version:   coders.FuncOf("Rules.Version", r.Version, &faults),
		Partition: coders.FuncOf("Rules.Partition", r.Partition, &faults),
		Position:  coders.FuncOf("Rules.Position", r.Position, &faults),
		Key:       coders.FuncOf("Rules.Key", r.Key, &faults),
		ID:        coders.FuncOf("Rules.ID", r.ID, &faults),
		Earliest:  eventtime.EarliestTime, Refusals: map[string]string{}, Rules: p.rules,
		UsesStamps: r.usesStamps(), NeedsStamp: !p.stream && r.AllowedLateness != eventtime.Unlimited && !r.orderedWithoutStamps(),
	}
	p.namespace = blocks.Namespace
	if r.Name != "" {
		p.namespace += "." + r.Name
	}
	if p.keyed() && r.Key != nil {
		faults = append(faults, errors.New("KV input has its own keys, so leave Rules.Key nil"))
	}
	if p.stream && r.Partition != nil && !r.usesStamps() {
		faults = append(faults, errors.New("Rules.Partition is for bounded input; on a stream, give the elements an eventtime.Stamp from their source"))
	}
	if r.MaxFuture < 0 || r.Shards < 0 {
		faults = append(faults, fmt.Errorf("MaxFuture is %v and Shards is %d, but neither can be negative", r.MaxFuture, r.Shards))
	}
	if p.stream {
		p.reader.Sources, err = r.checkSources(blocks.SourcesOf(s, input))
	}
	if err := errors.Join(append(faults, err, r.checkOrder(p.stream))...); err != nil {
		return plan[T]{}, err
	}
	if p.restamped, err = r.followTime(s, input, &p.reader.Timing); err != nil {
		return plan[T]{}, err
	}
	p.rules.Horizon = 0
	if p.stream {
		p.rules.Horizon = cmp.Or(r.Horizon, eventtime.DefaultHorizon)
		p.shards = shard.Options{Shards: cmp.Or(r.Shards, defaultShards), Clock: shard.ClockFor(p.rules, longestTick)}
		if isPair(reflect.TypeFor[T]()) { // The timers of other running jobs count from 0.
			p.shards.Clock = p.shards.Clock.CountingFrom(-p.shards.Clock.Lag)
		}
		keepBundlesWhole(p.runner)
	}
	p.reader.Rules.Horizon = p.rules.Horizon
	if p.reader.amends() {
		p.unhealable = lateVersion
	}
	return p, nil
}

// checkOrder reports whether a watermark can be had for this kind of input.
func (r Rules[T]) checkOrder(stream bool) error {
	switch {
	case stream:
		return r.timeRules().CheckStream()
	case r.AllowedLateness != eventtime.Unlimited && !r.ordered():
		return errors.New("a bounded PCollection has no order, so nothing in it would be late; " +
			"keep the eventtime.Stamp that its source gave, set Rules.Arrival or Rules.Position, or make AllowedLateness eventtime.Unlimited")
	}
	return nil
}

func (r Rules[T]) ordered() bool { return r.orderedWithoutStamps() || r.usesStamps() }

func (r Rules[T]) orderedWithoutStamps() bool {
	return r.Arrival != nil || r.Position != nil || positionPath(reflect.TypeFor[T]()) != nil
}

// refuse gives what check says of the runner that the pipeline is meant for. The pipeline may run on another, so
// what it says of the runners with known gaps is kept for the workers.
func (p plan[T]) refuse(check func(triggers.Runner) error) error {
	for _, runner := range []triggers.Runner{triggers.Direct, triggers.Prism} {
		if err := check(runner); err != nil && p.reader.Refusals[string(runner)] == "" {
			p.reader.Refusals[string(runner)] = err.Error()
		}
	}
	return check(p.runner)
}

// checkPairs is checkInput for input that may also be KV<K, T>. It then gives the type of the keys.
func checkPairs[T any](input beam.PCollection) (coders.Keys, error) {
	if !input.IsValid() || !typex.IsKV(input.Type()) || input.Type().Components()[1].Type() != reflect.TypeFor[T]() {
		return coders.Keys{}, checkInput[T](input)
	}
	key := input.Type().Components()[0].Type()
	return coders.KeysOf(key), errors.Join(checkRegistered[T](), coders.Check(key))
}

// checkInput reports whether the input is a PCollection of T, and workers will know that type.
func checkInput[T any](input beam.PCollection) error {
	if err := checkElements[T](input); err != nil {
		return err
	}
	return checkRegistered[T]()
}

func checkRegistered[T any]() error {
	if !coders.Registered[readFn[T]]() {
		return fmt.Errorf("%[1]v is not registered; call transforms.Register[%[1]v] in an init function", reflect.TypeFor[T]())
	}
	return coders.CheckType[T]()
}

func checkElements[T any](input beam.PCollection) error {
	want := reflect.TypeFor[T]()
	if !input.IsValid() {
		return fmt.Errorf("the PCollection of %v is not valid", want)
	}
	if input.Type().Type() != want {
		return fmt.Errorf("the input holds %v, where %v is wanted", input.Type(), want)
	}
	return nil
}
