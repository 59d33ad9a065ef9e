// Package pubsub reads and writes Pub/Sub, and tells how far a subscription has been read.
//
// Pub/Sub delivers in no order, and delivers again what isn't acknowledged in time. It has no watermark. So a
// [Subscriber] keeps a frontier for each subscription: the publish time before which all is taken to have come.
// Only events published before the frontier move the watermark.
//
// It reads with unary pulls. Unlike the client's streaming pull, they show a broken connection, a backlog and an
// empty subscription for what they are.
package pubsub

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

const (
	// Unless the user sets one time for both, a message may be overtaken by later ones for usualSettle in a stream that
	// is caught up, and for usualLookBack at a start and around a backlog. Beam's own source looks back as far.
	usualSettle, usualLookBack = 700 * time.Millisecond, time.Minute

	pullers = 4
	// readAhead is how many answers may wait while the reader is busy with a batch.
	readAhead = 32
	// pullSize is the most that Pub/Sub gives in one answer. Their ids also fit one request to acknowledge them.
	pullSize    = 1000
	pullTimeout = 90 * time.Second
	callTimeout = 5 * time.Second
	// tick is the longest that Read waits.
	tick = 100 * time.Millisecond
)

// A response is the answer to one pull.
type response struct {
	Subscription string
	Messages     []*pubsubpb.ReceivedMessage
	lease        *lease
	err          error
}

// A Subscriber reads subscriptions. It is a [stream.Reader].
type Subscriber struct {
	subscriptions
	client     *pubsub.Client
	frontiers  map[string]*frontier
	clock      *eventClock
	responses  chan response
	leases     *leases
	unacked    []*lease
	forgetting forgetting
	// kept is the lease that Keep adds to.
	kept            *lease
	hasOrderingKeys bool
	// handedOverFor is how long the leases of messages are renewed after HandOver.
	handedOverFor time.Duration
	// outage is the first cause of the one that is going on.
	outage  string
	stop    func()
	working sync.WaitGroup
}

// A position is stored under the name that its field has in released journals.
type position struct{ Tide *eventClock }

// Open starts to pull. After an earlier reader, the frontiers wait for what that one may have left unacknowledged.
func (s subscriptions) Open(ctx context.Context, stored []byte) (_ stream.Reader, err error) {
	from := position{newEventClock()}
	if len(stored) > 0 {
		if from, err = wire.Decode[position](stored); err != nil {
			return nil, err
		}
	}
	f := &Subscriber{subscriptions: s, frontiers: map[string]*frontier{}, clock: from.Tide, responses: make(chan response, readAhead)}
	if f.client, err = connect(ctx, s.names[0], "subscriptions"); err != nil {
		return nil, err
	}
	ctx, f.stop = context.WithCancel(ctx)
	f.leases, f.forgetting.at = newLeases(ctx, f.client, s.AckDeadline), eventtime.BeginningOfTime
	f.working.Go(f.leases.keep)
	for _, name := range s.names {
		f.frontiers[name] = newFrontier(cmp.Or(s.Settle, usualSettle), cmp.Or(s.Settle, usualLookBack), stored != nil)
		f.frontiers[name].newest = f.clock.of(name).Newest
		f.working.Go(func() { f.leases.learnDeadline(name) })
		for n := range pullers {
			f.working.Go(func() { f.pull(ctx, name, time.Duration(n)*tick) })
		}
	}
	return f, nil
}

func (s *Subscriber) pull(ctx context.Context, name string, pause time.Duration) {
	for retries := backoff(); gax.Sleep(ctx, pause) == nil; {
		call, cancel := context.WithTimeout(ctx, pullTimeout)
		started := time.Now()
		answer, err := s.client.SubscriptionAdminClient.Pull(call, &pubsubpb.PullRequest{Subscription: name, MaxMessages: pullSize}, once)
		if status.Code(err) == codes.DeadlineExceeded && (call.Err() == nil || s.answers(ctx, name)) {
			err = nil // That is how a pull on a quiet subscription may end.
		}
		cancel()
		switch {
		case err != nil:
			pause = retries.Pause()
		case len(answer.GetReceivedMessages()) == 0: // An emulator may answer at once.
			pause, retries = pullers*tick-time.Since(started), backoff()
		default:
			pause, retries = 0, backoff()
		}
		select {
		case s.responses <- response{name, answer.GetReceivedMessages(), s.leases.hold(name, answer.GetReceivedMessages()), err}:
		case <-ctx.Done():
		}
	}
}

// answers tells a quiet subscription from a connection that has died unnoticed. The request changes nothing.
func (s *Subscriber) answers(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := s.client.SubscriptionAdminClient.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: name}, once)
	return err == nil || status.Code(err) == codes.InvalidArgument
}

// Read handles one response to a pull, if one comes soon.
func (s *Subscriber) Read(_ context.Context, handle stream.Handler) error {
	started, d := time.Now(), response{}
	select {
	case d = <-s.responses:
	case <-time.After(tick):
	}
	listened := min(time.Since(started), tick)
	switch frontier := s.frontiers[d.Subscription]; {
	case frontier == nil:
	case d.err != nil:
		frontier.failed()
		s.outage = cmp.Or(s.outage, status.Convert(d.err).Message())
	case len(d.Messages) == 0:
		frontier.receivedNothing()
	default:
		oldest, newest, counted := eventtime.EndOfTime, eventtime.BeginningOfTime, false
		messages := make([]Message, len(d.Messages))
		for i, m := range d.Messages {
			messages[i] = MessageOf(m.GetMessage())
			s.hasOrderingKeys = s.hasOrderingKeys || m.GetMessage().GetOrderingKey() != ""
			oldest, newest = min(oldest, messages[i].Published), max(newest, messages[i].Published)
		}
		Deliver(d.Subscription, messages, func(b *stream.Batch) {
			b.Observe = func(t, published int64) { s.clock.observe(d.Subscription, t, published) }
			handle(b)
			counted = counted || b.Counted > 0
		})
		s.unacked = append(s.unacked, d.lease)
		s.forgetting.keep(oldest + s.MessageHorizon.Milliseconds())
		quietFrom, full := frontier.quietFrom, len(d.Messages) >= pullSize
		frontier.received(oldest, newest, full)
		if !counted && !full { // Messages that are all filtered or rejected don't end the quiet.
			frontier.quietFrom = quietFrom
			frontier.receivedNothing()
		}
	}
	if s.hold() != stream.Backlog { // A message that is to come again may be waiting behind that.
		s.forgetting.listened += listened
	}
	for name, frontier := range s.frontiers {
		frontier.redelivery = s.leases.redelivery(name)
		frontier.advance(listened, time.Now().UnixMilli())
	}
	return lasting(d.err, d.Subscription, "roles/pubsub.subscriber")
}

// Status moves the watermark as far as the frontiers allow.
func (s *Subscriber) Status() stream.Status {
	var (
		points []readPoint
		wait   time.Duration
	)
	for _, name := range s.names {
		points = append(points, readPoint{name, s.frontiers[name].at, s.frontiers[name].quiet()})
		wait = max(wait, s.handedOverFor+s.leases.longestRedelivery(name)+s.frontiers[name].settle)
	}
	condition := s.clock.advance(points, s.IdleAfter)
	condition.Hold = s.hold()
	if condition.Hold == stream.Connecting {
		condition.Detail = strings.TrimSuffix("Pub/Sub: "+s.outage, ": ")
	} else {
		s.outage = ""
	}
	s.forgetting.advance(leastFrontier(points, s.MessageHorizon), wait, s.leases.failedLately() || condition.Hold == stream.Connecting)
	return stream.Status{Latest: s.clock.Latest, Frontier: s.forgetting.at, Backlog: -1, Warnings: s.leases.takeWarnings(), Condition: condition}
}

// Position holds the event times so far. Pub/Sub itself knows what has been acknowledged.
func (s *Subscriber) Position() []byte { return wire.Encode(position{s.clock}) }

func (s *Subscriber) hold() string {
	for _, name := range s.names {
		switch frontier := s.frontiers[name]; {
		case frontier.broken:
			return stream.Connecting
		case frontier.awaitsRedeliveries():
			return stream.Redeliveries
		case !frontier.held() && frontier.draining && len(frontier.recent) > 0:
			return stream.Backlog
		case frontier.lookBack > frontier.settle && (frontier.held() || frontier.cautious() && frontier.at <= frontier.newest):
			return stream.LookBack
		}
	}
	return ""
}

// Acknowledge tells Pub/Sub, in the background, not to deliver again what has been read.
func (s *Subscriber) Acknowledge() {
	for _, held := range s.unacked {
		s.working.Go(func() { _ = s.leases.acknowledge(held) }) // Status hears of a failure from failedLately.
	}
	s.unacked = nil
}

// Close stops pulling, and waits for the acknowledgements that are under way.
func (s *Subscriber) Close() {
	s.stop()
	s.working.Wait()
	_ = s.client.Close() // Nothing is left to lose.
}
