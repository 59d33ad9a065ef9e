package pubsub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// HandOver is [Subscriber.Acknowledge] for a subscriber whose messages another process will acknowledge. It gives the
// ids for that, a list for each pull, and goes on renewing their leases for so long. No id is forgotten before its
// message would have come again after that, so an acknowledgement may be late or lost.
func (s *Subscriber) HandOver(renewFor time.Duration) (ackIDs [][]string) {
	handed := s.unacked
	s.unacked, s.handedOverFor = nil, renewFor
	for _, held := range handed {
		ackIDs = append(ackIDs, held.ackIDs)
	}
	time.AfterFunc(renewFor, func() {
		s.leases.mutex.Lock()
		defer s.leases.mutex.Unlock()
		for _, held := range handed {
			delete(s.leases.held, held)
		}
	})
	return ackIDs
}

// ErrOrdered reports a subscription that can't be read without acknowledging.
var ErrOrdered = errors.New("the subscription has message ordering, so it gives no more of a key until the last are acknowledged")

// Keep is [Subscriber.Acknowledge] for a subscriber that never does so. It joins small leases, since each takes a request to renew.
func (s *Subscriber) Keep() error {
	s.leases.mutex.Lock()
	defer s.leases.mutex.Unlock()
	for _, name := range s.names {
		known, isKnown := s.leases.known[name]
		if known.ordered || !isKnown && s.hasOrderingKeys && s.leases.hasGivenUp {
			return fmt.Errorf("%s: %w", name, ErrOrdered)
		}
	}
	for _, held := range s.unacked {
		if s.kept == nil || s.kept.subscription != held.subscription || len(s.kept.ackIDs)+len(held.ackIDs) > pullSize {
			s.kept = held
			continue
		}
		s.kept.ackIDs = append(s.kept.ackIDs, held.ackIDs...)
		if held.renewedAt.Before(s.kept.renewedAt) {
			s.kept.renewedAt = held.renewedAt
		}
		delete(s.leases.held, held)
	}
	s.unacked = nil
	return nil
}

// An Acknowledger acknowledges what a [Subscriber] has handed over.
type Acknowledger struct {
	subscription string
	client       *pubsub.Client
}

// NewAcknowledger takes the subscription's full name.
func NewAcknowledger(ctx context.Context, subscription string) (*Acknowledger, error) {
	client, err := connect(ctx, subscription, "subscriptions")
	return &Acknowledger{subscription, client}, err
}

// Acknowledge tries for a few seconds, and reports whether Pub/Sub took the acknowledgement. If not, the messages only
// come again. It fails if Pub/Sub will never take one.
func (a *Acknowledger) Acknowledge(ctx context.Context, ackIDs []string) (taken bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = newLeases(ctx, a.client, 0).acknowledge(&lease{subscription: a.subscription, ackIDs: ackIDs})
	if status.Code(err) == codes.InvalidArgument { // The ids have expired, as those in a checkpoint may have.
		return false, nil
	}
	return err == nil, lasting(err, a.subscription, "roles/pubsub.subscriber")
}

// Close disconnects.
func (a *Acknowledger) Close() { _ = a.client.Close() } // Nothing is left to lose.
