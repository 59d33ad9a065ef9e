package stream

import (
	"github.com/tidemark-stream/tidemark/eventtime"
)

// ReadToEndAt gives the time of day, in milliseconds, at which the log last had no record but those that are committed.
// It gives eventtime.BeginningOfTime if the log is known to have more, or can't be reached.
func (p *Planner) ReadToEndAt() int64 {
	if p.outage != "" || p.listedAt.IsZero() {
		return eventtime.BeginningOfTime
	}
	for _, part := range p.plan.Partitions {
		if p.backlog(part, part.committed.Next) > 0 {
			return eventtime.BeginningOfTime
		}
	}
	return p.listedAt.UnixMilli()
}
