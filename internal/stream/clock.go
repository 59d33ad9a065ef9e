package stream

import (
	"cmp"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
)

// An Input is how far one subscription, partition or file has come in event time.
type Input struct {
	Name   string
	Latest int64
	// Quiet is how long it is known to have had no event: nothing to read, or only what is filtered or rejected. It is eventtime.Unlimited once the input has ended.
	Quiet time.Duration
}

// holds reports whether the clock waits for the input.
func (in Input) holds(idleAfter time.Duration) bool {
	return in.Quiet != eventtime.Unlimited && (idleAfter == 0 || in.Quiet < idleAfter)
}

// A Clock is the event time that all of a source's inputs have reached. The job's watermark trails it.
type Clock struct {
	Latest int64
	// idleFor is the idle time that has moved Latest already.
	idleFor time.Duration
}

// Advance moves the clock to the least that any input has reached. With a positive idleAfter, one that has been quiet
// for that long is left out, and once all have, the clock moves on by the time that passes.
func (c *Clock) Advance(inputs []Input, idleAfter time.Duration) (condition Condition) {
	least, greatest, quiet := eventtime.EndOfTime, eventtime.BeginningOfTime, eventtime.Unlimited
	for _, in := range inputs {
		if in.holds(idleAfter) && in.Latest < least {
			least, condition.Behind = in.Latest, in.Name
		}
		if idleAfter > 0 && in.Quiet >= idleAfter && in.Quiet != eventtime.Unlimited {
			condition.LeftOut = cmp.Or(condition.LeftOut, in.Name)
		}
		greatest, quiet = max(greatest, in.Latest), min(quiet, in.Quiet)
	}
	c.Latest = max(c.Latest, min(least, greatest))
	idleFor := time.Duration(0)
	if idleAfter > 0 && c.Latest > eventtime.BeginningOfTime && quiet != eventtime.Unlimited {
		idleFor = max(0, quiet-idleAfter).Truncate(time.Millisecond)
	}
	c.Latest, c.idleFor = c.Latest+max(0, idleFor-c.idleFor).Milliseconds(), idleFor
	if least >= greatest {
		condition.Behind = ""
	}
	condition.Idle = idleFor > 0
	return condition
}
