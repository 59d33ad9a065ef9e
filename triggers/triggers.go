// Package triggers says when a window speaks: once, early as well, or again when late data corrects it.
//
// A [Policy] is a small value. The transforms of this module take one, and [Policy.Options] turns it into Beam's own
// trigger, allowed lateness and accumulation mode for any other WindowInto.
//
// What Beam calls allowed lateness, the time for which a closed window still takes events, is here called
// corrections. Tidemark's allowed lateness is how far the watermark trails, and is no part of a policy.
package triggers

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window/trigger"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A Policy says when a window gives a pane. The zero value is [Final]. Each pane holds the whole window so far,
// and replaces the one before it, unless the policy is [Policy.Discarding].
type Policy struct {
	early       earlyKind
	every       time.Duration
	count       int
	corrections time.Duration
	discards    bool
}

type earlyKind int

const (
	never earlyKind = iota
	byTime
	byCount
)

// Final gives one pane, when the watermark closes the window.
func Final() Policy { return Policy{} }

// Early also gives a pane of an open window this long, by the clock on the wall, after it takes an event.
func Early(every time.Duration) Policy { return Policy{early: byTime, every: every} }

// EarlyAfter also gives a pane of an open window once it has taken at least this many new events.
func EarlyAfter(events int) Policy { return Policy{early: byCount, count: events} }

// Corrections keeps a closed window for this much longer, in event time, and gives a corrected pane when it takes
// an event. It is short for Final().WithCorrections(d).
func Corrections(d time.Duration) Policy { return Final().WithCorrections(d) }

// WithCorrections adds corrections to a policy.
func (p Policy) WithCorrections(d time.Duration) Policy {
	p.corrections = d
	return p
}

// Discarding makes each of Beam's panes hold only what is new since the one before, for a consumer that adds them up.
func (p Policy) Discarding() Policy {
	p.discards = true
	return p
}

// Discards reports whether the policy is [Policy.Discarding].
func (p Policy) Discards() bool { return p.discards }

// once reports whether a window gives a single pane.
func (p Policy) once() bool { return p.early == never && p.corrections == 0 }

// EarlyEvery gives what [Early] set, or 0.
func (p Policy) EarlyEvery() time.Duration { return p.every }

// EarlyCount gives what [EarlyAfter] set, or 0.
func (p Policy) EarlyCount() int { return p.count }

// Corrections gives how long a closed window takes events.
func (p Policy) Corrections() time.Duration { return p.corrections }

// Validate reports every fault of p at once.
func (p Policy) Validate() error {
	var faults []error
	if p.early == byTime && (p.every < time.Millisecond || p.every == eventtime.Unlimited) {
		faults = append(faults, fmt.Errorf("early results every %v can't be given; choose a time from 1ms up, or triggers.Final", p.every))
	}
	if p.early == byCount && (p.count < 1 || p.count > math.MaxInt32) {
		faults = append(faults, fmt.Errorf("early results after %d events can't be given; choose from 1 to %d", p.count, math.MaxInt32))
	}
	if p.corrections < 0 || p.corrections != eventtime.Unlimited && p.corrections%time.Millisecond != 0 {
		faults = append(faults, fmt.Errorf("the time for corrections is %v, but must be a whole number of milliseconds from 0 up", p.corrections))
	}
	return errors.Join(faults...)
}

// Options gives a valid policy as options of [beam.WindowInto]. Ask [Policy.Check] whether the runner honours them.
func (p Policy) Options() []beam.WindowIntoOption {
	if p.once() {
		return nil
	}
	panes := beam.PanesAccumulate()
	if p.discards {
		panes = beam.PanesDiscard()
	}
	return []beam.WindowIntoOption{beam.Trigger(p.beamTrigger()), beam.AllowedLateness(p.corrections), panes}
}

func (p Policy) beamTrigger() trigger.Trigger {
	onTime := trigger.AfterEndOfWindow().LateFiring(trigger.AfterCount(1))
	switch p.early {
	case byTime:
		return onTime.EarlyFiring(trigger.AfterProcessingTime().PlusDelay(p.every))
	case byCount:
		return onTime.EarlyFiring(trigger.AfterCount(int32(p.count)))
	default:
		return onTime.EarlyFiring(trigger.Never())
	}
}

func (p Policy) String() string {
	var parts []string
	switch p.early {
	case byTime:
		parts = append(parts, "early results every "+timetext.FormatDuration(p.every))
	case byCount:
		parts = append(parts, fmt.Sprintf("early results after %d events", p.count))
	}
	if p.corrections != 0 {
		parts = append(parts, "corrections for "+timetext.FormatDuration(p.corrections))
	}
	if len(parts) == 0 {
		return "final results only"
	}
	if p.discards {
		return strings.Join(parts, " and ") + ", discarding"
	}
	return strings.Join(parts, " and ")
}
