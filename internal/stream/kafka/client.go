package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-stream/tidemark/internal/stream"
)

const (
	callTimeout = 10 * time.Second
	// metadataLife is how soon a new partition is found.
	metadataLife = time.Second
	// missingFor is how long a topic may be unknown, as a new one is for a moment.
	missingFor = 5 * time.Second

	readUncommitted, readCommitted = 0, 1
)

// A client is a [stream.LogClient]. It makes Kafka's requests itself, because a consumer hides what the job must know:
// a broker that is down, and how far a fetch got when it held only markers, aborted records or a compacted gap. A
// consumer is slower too: with franz-go's, the job of the kafka benchmark ran at 0.75 of the rate.
type client struct {
	Topics
	kafka   *kgo.Client
	schemas *registry
	batches batchReader
	login   loginWatch

	leaders      map[stream.Partition]leader
	topicIDs     map[string][16]byte
	refreshedAt  time.Time
	missingSince time.Time
	// offsetBytes is the size that an offset has lately had in a fetch.
	offsetBytes  int64
	epochEnds    map[stream.Partition]epochEnd
	emptyFetches map[stream.Partition]int
}

// A leader is the broker that has a partition. Its epoch is noEpoch if the cluster tells none.
type leader struct{ broker, epoch int32 }

const noEpoch = -1

// Connect makes a client.
func (t Topics) Connect(ctx context.Context) (_ stream.LogClient, err error) {
	c := &client{Topics: t, offsetBytes: 1000, epochEnds: map[stream.Partition]epochEnd{}, emptyFetches: map[stream.Partition]int{}}
	if c.schemas, err = newRegistry(ctx, t.Options); err != nil {
		return nil, err
	}
	if c.kafka, err = Dial(ctx, t.Brokers, t.Options.KafkaConfig, kgo.RequestRetries(0), kgo.WithHooks(&c.login)); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *client) Close() { c.kafka.Close() }

// mayPass holds the errors that the protocol calls final, and that a broker gives for a moment: the first for one failed
// read of tiered storage, and the others around a change of leader.
var mayPass = map[*kerr.Error]bool{kerr.UnknownServerError: true, kerr.FencedLeaderEpoch: true, kerr.BrokerNotAvailable: true}

// explain tells a fault that lasts from one that may pass.
func explain(err error, brokers []string) error {
	at := strings.Join(brokers, ",")
	refusal, answered := errors.AsType[*kerr.Error](err)
	switch {
	case err == nil:
		return nil
	case isThrottledLogin(err):
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return stream.Errorf("the broker at %s refused the login; check the file that %s names (Kafka says: %w)", at, stream.ConfigFile, err)
	case errors.As(err, new(loginError)):
		return stream.Errorf("no login for %s could be made; check the file that %s names: %w", at, stream.ConfigFile, err)
	case errors.As(err, new(*tls.CertificateVerificationError)), errors.As(err, new(tls.RecordHeaderError)):
		return stream.Errorf("no TLS connection to %s can be made; check the file that %s names: %w", at, stream.ConfigFile, err)
	case answered && !refusal.Retriable && !mayPass[refusal]:
		return fmt.Errorf("the broker at %s refused a request: %w", at, err)
	}
	return stream.UnavailableError{Err: fmt.Errorf("Kafka at %s: %w", at, err)} //nolint:staticcheck // It is a name.
}

// isThrottledLogin reports Amazon MSK's answer when logins come too fast, which has the code of a wrong one.
func isThrottledLogin(err error) bool {
	return errors.Is(err, kerr.SaslAuthenticationFailed) && strings.Contains(strings.ToLower(err.Error()), "too many connects")
}

func missing(topic string, brokers []string) error {
	return fmt.Errorf("the topic %s doesn't exist at %s; check its name, or create it", topic, strings.Join(brokers, ","))
}

// Some brokers refuse a login by hanging up. One that is going down may do so too, but not so many times in a row.
const mostHangUps = 3

type loginWatch struct{ hangUps atomic.Int32 }

// OnBrokerRead is a hook of kgo's.
func (w *loginWatch) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if kmsg.Key(key) == kmsg.SASLAuthenticate && errors.Is(err, io.EOF) {
		w.hangUps.Add(1)
	} else if kmsg.Key(key) == kmsg.Metadata && err == nil {
		w.hangUps.Store(0)
	}
}

// failed makes the next call find the leaders again.
func (c *client) failed(err error) error {
	c.refreshedAt = time.Time{}
	if c.login.hangUps.Load() >= mostHangUps {
		err = kerr.SaslAuthenticationFailed
	}
	return explain(err, c.Brokers)
}

func describe(ctx context.Context, kafka *kgo.Client, topics ...string) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request.RequestWith(ctx, kafka)
}

func (c *client) refresh(ctx context.Context, maxAge time.Duration) error {
	if !c.refreshedAt.IsZero() && time.Since(c.refreshedAt) < maxAge {
		return nil
	}
	described, err := describe(ctx, c.kafka, c.Names...)
	if err != nil {
		return c.failed(err)
	}
	c.leaders, c.topicIDs = map[stream.Partition]leader{}, map[string][16]byte{}
	for _, topic := range described.Topics {
		err := kerr.ErrorForCode(topic.ErrorCode)
		if errors.Is(err, kerr.UnknownTopicOrPartition) {
			if err = stream.ErrUnknownTopic; c.missingTooLong() {
				return missing(*topic.Topic, c.Brokers)
			}
		}
		if err != nil {
			return c.failed(fmt.Errorf("the topic %s: %w", *topic.Topic, err))
		}
		c.topicIDs[*topic.Topic] = topic.TopicID
		for _, partition := range topic.Partitions {
			if described.Version < 9 { // Before that, a broker's epochs may be stale, and Kafka's own client ignores them.
				partition.LeaderEpoch = noEpoch
			}
			c.leaders[stream.Partition{Topic: *topic.Topic, Number: partition.Partition}] = leader{partition.Leader, partition.LeaderEpoch}
		}
	}
	c.refreshedAt, c.missingSince = time.Now(), time.Time{}
	return nil
}

func (c *client) missingTooLong() bool {
	if c.missingSince.IsZero() {
		c.missingSince = time.Now()
	}
	return time.Since(c.missingSince) > missingFor
}

func (c *client) topicID(topic string) string {
	id := c.topicIDs[topic]
	return hex.EncodeToString(id[:])
}

func (c *client) list(ctx context.Context, bound stream.Bound, isolation int8) (map[stream.Partition]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := c.refresh(ctx, metadataLife); err != nil {
		return nil, err
	}
	byLeader := map[int32]map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for partition, leader := range c.leaders {
		if byLeader[leader.broker] == nil {
			byLeader[leader.broker] = map[string][]kmsg.ListOffsetsRequestTopicPartition{}
		}
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = partition.Number, int64(bound) // Kafka has the same two special values.
		byLeader[leader.broker][partition.Topic] = append(byLeader[leader.broker][partition.Topic], asked)
	}
	offsets := map[stream.Partition]int64{}
	for leader, topics := range byLeader {
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel = isolation
		for topic, partitions := range topics {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
		}
		answer, err := request.RequestWith(ctx, c.kafka.Broker(int(leader)))
		if err != nil {
			return nil, c.failed(err)
		}
		for _, topic := range answer.Topics {
			for _, partition := range topic.Partitions {
				if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
					return nil, c.failed(fmt.Errorf("the topic %s: %w", topic.Topic, err))
				}
				offsets[stream.Partition{Topic: topic.Topic, Number: partition.Partition}] = partition.Offset
			}
		}
	}
	return offsets, nil
}

func (c *client) Offsets(ctx context.Context, bound stream.Bound) (map[stream.Partition]int64, error) {
	ends, err := c.list(ctx, stream.Latest, readCommitted)
	if err != nil || bound == stream.Latest {
		return ends, err
	}
	offsets, err := c.list(ctx, bound, readCommitted)
	for partition, offset := range offsets {
		if offset < 0 { // No record is that late.
			offsets[partition] = ends[partition]
		}
	}
	return offsets, err
}

func (c *client) Partitions(ctx context.Context) (extents []stream.Extent, err error) {
	ends, err := c.list(ctx, stream.Latest, readCommitted)
	written := ends
	if err == nil && c.Options.IdleAfter > 0 { // Nothing else depends on open transactions.
		written, err = c.list(ctx, stream.Latest, readUncommitted)
	}
	byName := func(a, b stream.Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Number, b.Number))
	}
	for _, p := range slices.SortedFunc(maps.Keys(ends), byName) {
		extents = append(extents, stream.Extent{Partition: p, TopicID: c.topicID(p.Topic), End: ends[p], Pending: written[p] > ends[p]})
	}
	return extents, err
}

func (c *client) Announce(ctx context.Context, offsets []stream.Offset) error {
	committed := kadm.Offsets{}
	for _, offset := range offsets {
		committed.AddOffset(offset.Topic, offset.Number, offset.Next, -1)
	}
	return explain(kadm.NewClient(c.kafka).CommitAllOffsets(ctx, c.Options.Group, committed), c.Brokers)
}
