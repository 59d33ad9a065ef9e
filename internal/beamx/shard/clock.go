package shard

import (
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Clock finds the runner's watermark with event-time timers. All its fields are in milliseconds.
//
// A timer only proves that the watermark has passed it, and one timer a tick would take for ever to cross the
// jump from the beginning of time to today. So a shard keeps timers at doubling distances. The timer of tick n fires
// at the watermark n×Tick. It then sets those of n+1, n+2, n+4 and so on, up to the next one that is already set,
// which is n plus its lowest bit. A steady stream costs one timer a tick, and a jump a few rounds for each doubling.
//
// Each timer holds the output watermark at the tick before it. The lowest is always the very next tick, so the
// output never passes what the shard has judged by, and nothing that it calls timely can be dropped downstream.
type Clock struct {
	// Tick is the step that the watermark moves in.
	Tick int64
	// Lag is how far the shard's watermark trails the runner's.
	Lag int64
	// Hold is how far the output watermark trails the shard's.
	Hold int64
	// Origin is the shard's watermark at tick 0, a multiple of Tick.
	Origin int64 `json:",omitempty"`
	// Sooner is taken off the time of each timer, for a runner that fires one only once the watermark is beyond it.
	Sooner int64 `json:",omitempty"`
}

// CountingFrom gives the clock whose Origin is at about this watermark. A jump moves a clock's output in rounds, each to a
// round number of ticks. The next clock follows each in one round if that is a round number for it too, and else in many.
func (c Clock) CountingFrom(watermark int64) Clock {
	c.Origin = watermark - watermark%c.Tick
	return c
}

func (c Clock) timeOf(tick int64) int64 { return c.Origin + tick*c.Tick }

// ClockFor gives the clock of valid rules. Its tick is the longest, up to atMost, that falls on every instant at
// which a window closes or dies.
func ClockFor(rules windowing.Rules, atMost time.Duration) Clock {
	tick := atMost
	lengths := []time.Duration{rules.Windows.Size(), rules.Windows.Slide(), rules.Windows.Offset().Abs(), rules.Corrections}
	for _, length := range lengths {
		for length != 0 && length != eventtime.Unlimited {
			tick, length = length, tick%length
		}
	}
	return Clock{Tick: tick.Milliseconds(), Lag: rules.AllowedLateness.Milliseconds()}
}

// The first tick is before the year 1, and the last after the year 9999.
func (c Clock) firstTick() int64 { return -1 << (47 - bits.Len64(uint64(c.Tick))) }
func (c Clock) lastTick() int64  { return -8 * c.firstTick() }

func (c Clock) initialTicks() []int64 { return append(c.ticksAfter(c.firstTick()), 0) }

func (c Clock) ticksAfter(tick int64) (ticks []int64) {
	if tick == c.lastTick() {
		return nil
	}
	gap := tick & -tick
	if tick == 0 {
		gap = 2 * c.lastTick()
	}
	for step := int64(1); step < gap; step *= 2 {
		ticks = append(ticks, tick+step)
	}
	return ticks
}

// pendingAt gives the ticks that have a timer while the shard's watermark is this one.
func (c Clock) pendingAt(watermark int64) (ticks []int64) {
	switch {
	case watermark <= c.timeOf(c.firstTick()):
		return c.initialTicks()
	case watermark == eventtime.EndOfTime:
		return nil
	}
	since := watermark - c.Origin
	tick := (since - (since%c.Tick+c.Tick)%c.Tick) / c.Tick
	for step := int64(1); step <= c.lastTick(); step *= 2 {
		ticks = append(ticks, tick&-step+step)
	}
	if tick < 0 { // The timer of tick 0 sets the later ones.
		ticks = slices.DeleteFunc(ticks, func(next int64) bool { return next > 0 })
	}
	return slices.Compact(ticks)
}

// A timing is the part of a clock that may change between two starts of a job.
type timing struct{ Lag, Origin int64 }

func (c Clock) timing() timing { return timing{c.Lag, c.Origin} }

// tag names a timer. No two pending ticks have the same lowest bit.
func (t timing) tag(bit int) string {
	if t == (timing{}) { // A head of format 1 has that, whatever its clock.
		return strconv.Itoa(bit)
	}
	return strconv.Itoa(bit) + " " + strconv.FormatInt(t.Lag, 10) + " " + strconv.FormatInt(t.Origin, 10)
}

func lowestBit(tick int64) int { return bits.TrailingZeros64(uint64(tick)) }

// set sets a tick's timer.
func (c Clock) set(family timers.EventTime, tp timers.Provider, tick int64) (tag string) {
	tag = c.timing().tag(lowestBit(tick))
	family.Set(tp, time.UnixMilli(c.timeOf(tick)+c.Lag-c.Sooner), timers.WithTag(tag),
		timers.WithOutputTimestamp(time.UnixMilli(c.timeOf(tick-1)-c.Hold)))
	return tag
}

// tickHolding tells which tick's timer has fired. Beam Go gives a timer's callback only its hold.
func (c Clock) tickHolding(held beam.EventTime) int64 {
	return (held.Milliseconds()+c.Hold-c.Origin)/c.Tick + 1
}

func (c Clock) watermark(tick int64) int64 {
	if tick == c.lastTick() {
		return eventtime.EndOfTime
	}
	return c.timeOf(tick)
}

// trailing gives the shard's watermark once the timers have followed the runner's to this one.
func (c Clock) trailing(runner int64) int64 {
	if c.Tick == 0 || runner-c.Lag < c.timeOf(c.firstTick()) {
		return eventtime.BeginningOfTime
	}
	behind := runner - c.Lag - c.Origin
	return c.watermark(min(c.lastTick(), (behind-(behind%c.Tick+c.Tick)%c.Tick)/c.Tick))
}

// hold gives where the output watermark is held while the shard's stands at watermark.
func (c Clock) hold(watermark int64) beam.EventTime {
	return beam.EventTime(min(max(watermark, c.timeOf(c.firstTick())), c.timeOf(c.lastTick())) - c.Hold)
}
