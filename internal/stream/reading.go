package stream

import (
	"fmt"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
)

// Reading gives a status as the watcher of a user's pipeline takes it.
func (s Status) Reading() watch.Reading {
	reading := watch.Reading{Watermark: KnownTime(s.Latest), Greatest: KnownTime(s.Latest), Backlog: s.Backlog, Hold: HoldNotes[s.Hold]}
	if s.Hold == Connecting {
		reading.Outage = s.Detail
	}
	return reading
}

// HoldNotes says why the watermark of a subscription waits.
var HoldNotes = map[string]string{
	Redeliveries: "the watermark waits for messages that may be delivered again",
	LookBack:     "the watermark waits a minute in case Pub/Sub has older messages",
	Backlog:      "the watermark waits until the backlog is read",
}

// KnownTime gives nil for eventtime.BeginningOfTime.
func KnownTime(t int64) *int64 {
	if t == eventtime.BeginningOfTime {
		return nil
	}
	return &t
}

// Reading is that of the planner's last status, with the partition that its watermark waits for.
func (p *Planner) Reading(status Status) watch.Reading {
	reading, least, greatest := status.Reading(), eventtime.EndOfTime, eventtime.BeginningOfTime
	for _, part := range p.plan.Partitions {
		latest := part.committed.Latest
		greatest = max(greatest, latest)
		if latest < least && (Input{Quiet: part.quiet}).holds(p.options.IdleAfter) {
			least, reading.Slowest, reading.Quiet = latest, fmt.Sprint(part.Topic, "/", part.Number), part.quiet
		}
	}
	reading.Greatest, reading.WaitsForEver = KnownTime(greatest), p.options.IdleAfter == 0 && p.options.Until == ""
	return reading
}
