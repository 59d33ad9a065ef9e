package pubsub

import (
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// An eventClock is the greatest event time of a live job, from which its watermark follows. Only events that were published
// before their subscription's frontier move it, so none makes late an event that was published before it. It is pure,
// and is stored by the names of its exported fields.
type eventClock struct {
	Latest  int64
	Streams map[string]*subscriptionClock

	whole stream.Clock
}

// A subscriptionClock is one subscription's part in an eventClock.
type subscriptionClock struct {
	Latest, Newest int64
	// Waiting gives the greatest event time among those beyond the frontier, by publish time over Width.
	Waiting map[int64]int64
	Width   int64
}

// mostWaiting keeps an eventClock small enough to store with every batch. A long backlog makes the steps wider.
const mostWaiting = 512

// newEventClock gives the clock before any event.
func newEventClock() *eventClock { return &eventClock{Latest: eventtime.BeginningOfTime} }

func (t *eventClock) of(name string) *subscriptionClock {
	if t.Streams[name] == nil {
		if t.Streams == nil {
			t.Streams = map[string]*subscriptionClock{}
		}
		t.Streams[name] = &subscriptionClock{Latest: eventtime.BeginningOfTime, Newest: eventtime.BeginningOfTime}
	}
	return t.Streams[name]
}

// observe takes an event of a subscription.
func (t *eventClock) observe(subscription string, eventTime, published int64) {
	s, reach := t.of(subscription), windowing.Reach(eventTime, published)
	if s.Newest = max(s.Newest, published); reach <= s.Latest {
		return
	}
	if len(s.Waiting) == 0 {
		s.Waiting, s.Width = map[int64]int64{}, 1
	}
	for s.wait(published/s.Width, reach); len(s.Waiting) > mostWaiting; s.Width *= 2 {
		narrow := s.Waiting
		s.Waiting = map[int64]int64{}
		for step, reach := range narrow {
			s.wait(step/2, reach)
		}
	}
}

func (s *subscriptionClock) wait(step, reach int64) {
	if furthest, found := s.Waiting[step]; !found || reach > furthest {
		s.Waiting[step] = reach
	}
}

// A readPoint is how far a subscription has been read.
type readPoint struct {
	Subscription string
	Frontier     int64
	// Quiet is how long it is known to have had nothing to read.
	Quiet time.Duration
}

// leastFrontier gives the publish time before which all subscriptions have delivered everything. One that has been
// quiet for as long as patience is left out, unless all have.
func leastFrontier(positions []readPoint, patience time.Duration) int64 {
	least, greatest := eventtime.EndOfTime, eventtime.BeginningOfTime
	for _, p := range positions {
		if greatest = max(greatest, p.Frontier); p.Quiet < patience {
			least = min(least, p.Frontier)
		}
	}
	return min(least, greatest)
}

// advance moves each subscription's clock up to its frontier, and the whole as [stream.Clock.Advance] does.
func (t *eventClock) advance(points []readPoint, idleAfter time.Duration) stream.Condition {
	var inputs []stream.Input
	for _, p := range points {
		s := t.of(p.Subscription)
		for step, reach := range s.Waiting {
			if min((step+1)*s.Width-1, s.Newest) < p.Frontier {
				s.Latest = max(s.Latest, reach)
				delete(s.Waiting, step)
			}
		}
		inputs = append(inputs, stream.Input{Name: p.Subscription, Latest: s.Latest, Quiet: p.Quiet})
	}
	t.whole.Latest = t.Latest
	condition := t.whole.Advance(inputs, idleAfter)
	t.Latest = t.whole.Latest
	return condition
}
