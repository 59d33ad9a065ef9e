package windowing

import (
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// Rules is a policy for windowing events that arrive out of order.
type Rules struct {
	// Windows is required.
	Windows eventtime.Windows
	// AllowedLateness is how far the watermark trails the greatest event time.
	AllowedLateness time.Duration
	// Corrections is how much longer a closed window takes events. Default: none.
	Corrections time.Duration
	// LateRule defaults to LateByWindow.
	LateRule eventtime.LateRule
	// Horizon bounds what a stream remembers of a key's dead sessions. An event
	// further than this behind the watermark can join no session. Default: no bound.
	Horizon time.Duration
	// Fill gives a result to a key's empty windows too: those that start after one of its events by no more than this.
	// It is not for sessions. Default: none.
	Fill time.Duration

	// Before is for a stream whose rules have changed. Leave it unset otherwise.
	Before Earlier
}

// Earlier is what the rules before a change have settled for good.
type Earlier struct {
	Changed bool `json:"changed"`
	// Watermark is that of the change. Windows that end by DeadUntil were dead then, and events before HorizonFrom could join no session.
	Watermark   int64 `json:"watermark_ms"`
	DeadUntil   int64 `json:"dead_until_ms"`
	HorizonFrom int64 `json:"horizon_from_ms"`
}

// AsOf gives the Before of rules that take the place of r at a watermark.
func (r Rules) AsOf(watermark int64) Earlier {
	j := NewJudge(r)
	return Earlier{Changed: true, Watermark: watermark, DeadUntil: j.deadUntil(watermark), HorizonFrom: j.horizonFrom(watermark)}
}

// deaths says when windows die.
type deaths struct {
	corrections int64
	before      Earlier
}

func (r Rules) deaths() deaths {
	if !r.Before.Changed {
		r.Before = Earlier{Watermark: 2 * eventtime.BeginningOfTime, DeadUntil: 2 * eventtime.BeginningOfTime, HorizonFrom: 2 * eventtime.BeginningOfTime}
	}
	return deaths{millis(r.Corrections), r.Before}
}

// deadUntil gives the latest end of a window that is dead at a watermark.
func (d *deaths) deadUntil(watermark int64) int64 {
	if watermark <= d.before.Watermark {
		return min(d.before.DeadUntil, watermark)
	}
	return max(d.before.DeadUntil, watermark-d.corrections)
}

// death gives the watermark at which a window with this end dies.
func (d *deaths) death(end int64) int64 {
	if end <= d.before.DeadUntil {
		return end
	}
	return max(end+d.corrections, d.before.Watermark+1)
}

// Validate reports every fault of r at once.
func (r Rules) Validate() error {
	faults := []error{
		r.Windows.Validate(),
		timetext.CheckDuration("the allowed lateness", r.AllowedLateness, 0),
		timetext.CheckDuration("the time for corrections", r.Corrections, 0),
		timetext.CheckDuration("the horizon", r.Horizon, 0),
		timetext.CheckDuration("the time to fill", r.Fill, 0),
	}
	if r.Fill > 0 && r.Windows.Kind() == eventtime.KindSession {
		faults = append(faults, errors.New("sessions can't be filled, since only events make them"))
	}
	if r.LateRule != "" && r.LateRule != eventtime.LateByWindow && r.LateRule != eventtime.LateByEvent {
		faults = append(faults, fmt.Errorf("unknown late rule %q; the rules are window and event", r.LateRule))
	}
	return errors.Join(faults...)
}

// CheckStream refuses rules under which no window of a stream would ever die.
func (r Rules) CheckStream() error {
	if r.AllowedLateness == eventtime.Unlimited || r.Corrections == eventtime.Unlimited {
		return errors.New("on a stream, unlimited lateness or corrections would keep every window for ever; set a limit, and replay what comes later")
	}
	return nil
}

// Watermark gives the watermark when the greatest event time so far is latest.
// Before any event, pass [eventtime.BeginningOfTime].
func (r Rules) Watermark(latest int64) int64 {
	if latest == eventtime.BeginningOfTime || r.AllowedLateness == eventtime.Unlimited {
		return eventtime.BeginningOfTime
	}
	return latest - r.AllowedLateness.Milliseconds()
}

// Death gives the watermark at which a window with this end dies.
func (r Rules) Death(end int64) int64 { return new(r.deaths()).death(end) }

// DeadBefore gives the latest end of a missed window that a replay may heal while
// the stream goes on. A late event's session must also be clear of those that are
// alive, the first of which starts at firstStart, and of any that a timely event could open.
func (r Rules) DeadBefore(watermark, firstStart int64) int64 {
	dead := new(r.deaths()).deadUntil(watermark)
	if r.Windows.Kind() == eventtime.KindSession {
		return min(dead-r.Windows.Size().Milliseconds(), firstStart)
	}
	return dead
}

// Reach is how far an event with a known arrival may move the greatest event
// time: no further than that arrival, so one fast clock makes nobody else late.
func Reach(t, arrival int64) int64 { return min(t, arrival) }

// InFuture is the future guard: it reports whether an event is dated more than
// maxFuture after its arrival.
func InFuture(t, arrival int64, maxFuture time.Duration) bool {
	return t-arrival > millis(maxFuture)
}

// CorrectClock gives the event time on the receiver's clock. A device's clock
// may be wrong, but it still tells how long the event waited to be sent.
func CorrectClock(created, sent, arrival int64) int64 {
	return arrival - max(0, sent-created)
}

// SentLate reports whether a device kept an event for longer than allowed.
func SentLate(created, sent int64, allowed time.Duration) bool {
	return sent-created > millis(allowed)
}

// millis gives d in milliseconds, with Unlimited as half of all time: longer
// than the gap between any two events, yet over by [eventtime.EndOfTime].
func millis(d time.Duration) int64 {
	if d == eventtime.Unlimited {
		return eventtime.EndOfTime / 2
	}
	return d.Milliseconds()
}
