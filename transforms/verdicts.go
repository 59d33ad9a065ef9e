package transforms

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/options/jobopts"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
	"github.com/tidemark-stream/tidemark/triggers"
)

var settingExperiments sync.Mutex

// keepBundlesWhole adds to Beam's --experiments the one that keeps Prism from splitting a slow bundle. Prism would run
// the two halves of a shard at once, on the same state. Other runners ignore it.
func keepBundlesWhole(on triggers.Runner) {
	const experiment = "prism_disable_sdf_split"
	if !on.Is(triggers.Prism) {
		return
	}
	settingExperiments.Lock()
	defer settingExperiments.Unlock()
	if set := jobopts.GetExperiments(); !slices.Contains(set, experiment) {
		*jobopts.Experiments = strings.Join(append(set, experiment), ",")
	}
}

// verdicts turns reports back into the user's elements, and into metrics. Timely comes out with the windows that each
// element missed, for [plan.inLiveWindows], unless it can't have missed any.
func (p plan[T]) verdicts(s beam.Scope, reports beam.PCollection) Split {
	var out []beam.PCollection
	if fn := (verdictsFn[T]{Stream: p.stream, Namespace: p.namespace, Unhealable: p.unhealable, meter: blocks.NewMeter(s)}); p.keyed() {
		out = beam.ParDoN(s, &pairVerdictsFn[T]{fn, p.keys}, reports, beam.TypeDefinition{Var: beam.XType, T: p.keys.Type.T})
	} else {
		fn.Plain = p.plainTimely()
		out = beam.ParDoN(s, &fn, reports)
	}
	if p.plainTimely() {
		out[0] = out[5]
	}
	return Split{Timely: out[0], Late: out[1], Rejected: out[2], Duplicates: out[3], Unwindowed: out[4]}
}

// plainTimely spares a step for each element where an element has one window. A stream keeps the step, since a
// running job's graph must not lose one.
func (p plan[T]) plainTimely() bool {
	return !p.stream && !p.keyed() && p.rules.Windows.PerEvent() == 1
}

type verdictsFn[T any] struct {
	Stream, Plain bool
	Namespace     string
	Unhealable    string `json:",omitempty"`
	Probe         watch.Probe

	meter blocks.Meter
	codec coders.Codec[T]
}

func (f *verdictsFn[T]) Watch(probe watch.Probe) watch.Role {
	f.Probe = probe
	name := strings.TrimPrefix(strings.TrimPrefix(f.Namespace, blocks.Namespace), ".")
	return watch.Role{Kind: watch.Judge, Name: name, Asides: map[int]string{1: watch.Late, 2: watch.Rejected, 4: watch.Unwindowed}}
}

var asideOf = map[blocks.Fate]string{blocks.Late: watch.Late, blocks.Rejected: watch.Rejected, blocks.Unwindowed: watch.Unwindowed}

// each visits a report's elements with their timestamps.
func (f *verdictsFn[T]) each(ctx context.Context, held beam.EventTime, report []byte, visit func(beam.EventTime, *blocks.Judged, T) error) error {
	if f.codec == nil {
		f.codec = coders.For[T](f.Stream)
	}
	return cause.Mark(blocks.EachJudged(blocks.WithProbe(f.meter.Context(ctx), &f.Probe), f.Namespace, report, func(e *blocks.Judged) error {
		element, err := f.codec.Decode(e.Body)
		if err != nil {
			return err
		}
		if e.Fate == blocks.Timely {
			return visit(beam.EventTime(e.Time), e, element)
		}
		if aside := asideOf[e.Fate]; aside != "" {
			f.Probe.SetAside(ctx, aside, 1)
		}
		switch e.Fate {
		case blocks.Late:
			return visit(notBehind(held, f.Stream, min(e.Watermark, eventtime.LatestTime)), e, element)
		case blocks.Rejected:
			return visit(notBehind(held, f.Stream, e.Rejection.Timestamp), e, element)
		}
		return visit(notBehind(held, f.Stream, max(e.Time, e.Watermark)), e, element)
	}))
}

func (f *verdictsFn[T]) ProcessElement(ctx context.Context, held beam.EventTime, report []byte,
	timely func(beam.EventTime, int64, T), late func(beam.EventTime, Late[T]), rejected func(beam.EventTime, Rejected[T]),
	duplicate, unwindowed, plain func(beam.EventTime, T),
) error {
	return f.each(ctx, held, report, func(at beam.EventTime, e *blocks.Judged, element T) error {
		switch e.Fate {
		case blocks.Timely:
			if f.Plain {
				plain(at, element)
			} else {
				timely(at, e.MissedUntil, element)
			}
		case blocks.Late:
			late(at, f.lateOf(e, element))
		case blocks.Rejected:
			rejected(at, Rejected[T]{element, e.Rejection.Reason, e.Rejection.Detail})
		case blocks.Duplicate:
			duplicate(at, element)
		default:
			unwindowed(at, element)
		}
		return nil
	})
}

// The reasons why a replay can't heal a late element.
const (
	lateVersion      = "it is a version, and a dead window can't give up the one that it replaces"
	lateUnmatched    = "its match is unknown, since the join had let go of the elements that it could match"
	lateForJoin      = "it came too late for its join, and has matched nothing"
	overtakenForJoin = "its join had given pairs that it may belong in, and it matches only later elements"
)

func (f *verdictsFn[T]) unhealable(e *blocks.Judged, element T) string {
	pair, isJoined := any(&element).(joined)
	switch {
	case e.Unhealable != "":
		return e.Unhealable
	case e.Overtaken:
		return overtakenForJoin
	case f.Unhealable == "" && isJoined && pair.lacksMatch():
		return lateUnmatched
	}
	return f.Unhealable
}

func (f *verdictsFn[T]) lateOf(e *blocks.Judged, element T) Late[T] {
	return Late[T]{
		Element: element, Key: string(e.Key), Time: e.Time, Watermark: e.Watermark, LateByMillis: e.LateBy, Missed: e.Missed,
		ID: identify(&e.Event, element), DeadBefore: e.DeadBefore, SessionAlive: e.SessionAlive, Unhealable: f.unhealable(e, element),
	}
}

// identify hashes an element with its place in its input. Replays store these ids, so they must never change.
func identify[T any](e *blocks.Event, element T) string {
	clearMatches(reflect.ValueOf(&element).Elem()) // They have stamps too, and may differ when the input is read again.
	stamp := stampOf[T]().in(&element)
	was := *stamp
	*stamp = eventtime.Stamp{}       // When it was read is no part of it.
	text, _ := json.Marshal(element) // The place alone tells it from the others of its input.
	*stamp = was                     // It may be behind a pointer, which the caller's element shares.
	id := wire.HashOf(fmt.Appendf(text, " %q %d %d %d %d %d %q", was.Partition, e.Partition, e.Arrival, e.Position, e.Serial, e.Time, e.Key))
	return hex.EncodeToString(id.Append(nil))
}

// pairVerdictsFn is verdictsFn for KV input, and gives each element with its key.
type pairVerdictsFn[T any] struct {
	Verdicts verdictsFn[T]
	Keys     coders.Keys
}

func (f *pairVerdictsFn[T]) Watch(probe watch.Probe) watch.Role { return f.Verdicts.Watch(probe) }

// ProcessElement keys a timely element by its MissedUntil and the text of its key, since Beam has no nested pairs.
func (f *pairVerdictsFn[T]) ProcessElement(ctx context.Context, held beam.EventTime, report []byte,
	timely func(beam.EventTime, []byte, T), late func(beam.EventTime, beam.X, Late[T]), rejected func(beam.EventTime, beam.X, Rejected[T]),
	duplicate, unwindowed func(beam.EventTime, beam.X, T),
) error {
	return f.Verdicts.each(ctx, held, report, func(at beam.EventTime, e *blocks.Judged, element T) error {
		if e.Fate == blocks.Timely {
			timely(at, append(binary.AppendVarint(make([]byte, 0, 10+len(e.Key)), e.MissedUntil), e.Key...), element)
			return nil
		}
		key, err := f.Keys.Parse(string(e.Key))
		switch {
		case err != nil:
		case e.Fate == blocks.Late:
			late(at, key, f.Verdicts.lateOf(e, element))
		case e.Fate == blocks.Rejected:
			rejected(at, key, Rejected[T]{element, e.Rejection.Reason, e.Rejection.Detail})
		case e.Fate == blocks.Duplicate:
			duplicate(at, key, element)
		default:
			unwindowed(at, key, element)
		}
		return err
	})
}

// notBehind gives t as a timestamp. On a stream it is no earlier than where the output watermark is held.
func notBehind(held beam.EventTime, stream bool, t int64) beam.EventTime {
	if stream {
		return max(held, beam.EventTime(t))
	}
	return beam.EventTime(t)
}
