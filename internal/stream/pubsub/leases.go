package pubsub

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Pub/Sub's bounds on a subscription's acknowledgement deadline.
const leastAckDeadline, mostAckDeadline = 10 * time.Second, 10 * time.Minute

// A lease is the messages of one pull, from when they come until Pub/Sub has their acknowledgement.
type lease struct {
	subscription string
	ackIDs       []string
	renewedAt    time.Time
}

// leases keeps Pub/Sub from delivering again what a subscriber holds. It is safe for several goroutines.
type leases struct {
	ctx    context.Context
	client *pubsub.Client
	// given is the user's word for the deadline, or zero.
	given    time.Duration
	failed   atomic.Bool
	retrying atomic.Int32

	mutex    sync.Mutex
	held     map[*lease]bool
	known    map[string]deadlines
	warnings []string
	// hasGivenUp says that it no longer asks how some subscription is set up.
	hasGivenUp bool
}

// Those of a subscription are when a message's lease ends, and how long after that it is delivered again. That backoff grows
// with each delivery, up to longestBackoff.
type deadlines struct {
	ack, backoff, longestBackoff time.Duration
	// ordered says that a key's next messages come only once the last are acknowledged.
	ordered bool
}

func newLeases(ctx context.Context, client *pubsub.Client, given time.Duration) *leases {
	return &leases{ctx: ctx, client: client, given: given, held: map[*lease]bool{}, known: map[string]deadlines{}}
}

// learnDeadline asks until it has an answer or a refusal.
func (l *leases) learnDeadline(name string) {
	defer func() {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.hasGivenUp = true
	}()
	for retries := backoff(); l.given == 0; {
		ctx, cancel := context.WithTimeout(l.ctx, callTimeout)
		found, err := l.client.SubscriptionAdminClient.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: name}, once)
		cancel()
		l.mutex.Lock()
		if err == nil && found.GetAckDeadlineSeconds() > 0 {
			retry := found.GetRetryPolicy()
			l.known[name] = deadlines{time.Duration(found.GetAckDeadlineSeconds()) * time.Second, retry.GetMinimumBackoff().AsDuration(), retry.GetMaximumBackoff().AsDuration(), found.GetEnableMessageOrdering()}
		} else if status.Code(err) == codes.PermissionDenied {
			l.warnings = append(l.warnings, fmt.Sprintf("The job may not read the acknowledgement deadline of %s, so after a restart or a broken connection "+
				"the watermark waits for the longest that Pub/Sub allows, 10 minutes. Give the account roles/pubsub.viewer, or give --ack-deadline.", name))
		}
		l.mutex.Unlock()
		if err == nil || lasting(err, name, "") != nil || gax.Sleep(l.ctx, retries.Pause()) != nil {
			return
		}
	}
}

// redelivery is how long a message that was lost on its way may take to come again.
func (l *leases) redelivery(name string) time.Duration {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if known, found := l.known[name]; found {
		return known.ack + known.backoff
	} else if l.given > 0 {
		return l.given
	}
	return mostAckDeadline
}

// longestRedelivery is how long after its last renewal a message is surely delivered again, unless it was acknowledged.
// Pub/Sub's deadlines aren't exact, so it allows for two.
func (l *leases) longestRedelivery(name string) time.Duration {
	first := l.redelivery(name)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return 2*first + l.known[name].longestBackoff
}

func (l *leases) takeWarnings() (warnings []string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	warnings, l.warnings = l.warnings, nil
	return warnings
}

func (l *leases) hold(subscription string, messages []*pubsubpb.ReceivedMessage) *lease {
	if len(messages) == 0 {
		return nil
	}
	held := &lease{subscription: subscription, ackIDs: make([]string, len(messages)), renewedAt: time.Now()}
	for i, m := range messages {
		held.ackIDs[i] = m.GetAckId()
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.held[held] = true
	return held
}

// keep renews each lease when a third of it has passed. It asks for no more than the subscription's own deadline, so
// that after a crash the messages come again as soon as the next reader expects them.
func (l *leases) keep() {
	var renewing sync.WaitGroup
	defer renewing.Wait()
	for gax.Sleep(l.ctx, 2*tick) == nil {
		l.mutex.Lock()
		for held := range l.held {
			length := cmp.Or(l.known[held.subscription].ack, l.given, leastAckDeadline)
			if time.Since(held.renewedAt) < length/3 {
				continue
			}
			held.renewedAt = time.Now()
			request := &pubsubpb.ModifyAckDeadlineRequest{Subscription: held.subscription, AckIds: held.ackIDs, AckDeadlineSeconds: int32(math.Ceil(length.Seconds()))}
			renewing.Go(func() {
				ctx, cancel := context.WithTimeout(l.ctx, callTimeout)
				defer cancel()
				if l.client.SubscriptionAdminClient.ModifyAckDeadline(ctx, request, once) != nil {
					l.failed.Store(true)
				}
			})
		}
		l.mutex.Unlock()
	}
}

// acknowledge tries until Pub/Sub takes or refuses it, and gives its last answer. A subscriber that is closing still
// makes one attempt.
func (l *leases) acknowledge(held *lease) (err error) {
	for retries := backoff(); ; {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), callTimeout)
		err = l.client.SubscriptionAdminClient.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: held.subscription, AckIds: held.ackIDs}, once)
		cancel()
		if err != nil {
			l.failed.Store(true)
		}
		if err == nil || lasting(err, held.subscription, "") != nil || l.ctx.Err() != nil {
			break
		}
		l.retrying.Add(1)
		_ = gax.Sleep(l.ctx, retries.Pause()) // The end of the context only brings the last attempt forward.
		l.retrying.Add(-1)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.held, held)
	return err
}

// failedLately reports whether a renewal or an acknowledgement has failed since it was last asked, or one of the latter
// is still being retried. Those messages may come again.
func (l *leases) failedLately() bool { return l.failed.Swap(false) || l.retrying.Load() > 0 }
