package pubsub

import (
	"context"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/connectors/internal/elements"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	service "github.com/tidemark-stream/tidemark/internal/stream/pubsub"
)

func init() {
	coders.Register(&writeFn{})
	coders.Register(&asJSONFn{})
}

// Write publishes a PCollection<Message> to a topic, given as projects/P/topics/T.
//
// A bundle ends only once Pub/Sub has its messages, so each is published at least once. A broken connection is
// retried. A missing topic or permission, or a message over Pub/Sub's limits, fails the job.
func Write(s beam.Scope, topic string, messages beam.PCollection) error {
	if _, _, err := service.Split(topic, "topics"); err != nil {
		return fmt.Errorf("pubsub.Write: %w", err)
	}
	if !messages.IsValid() || messages.Type().Type() != reflect.TypeFor[Message]() {
		return fmt.Errorf("pubsub.Write: the input is %v, where a PCollection of pubsub.Message is wanted", messages)
	}
	beam.ParDo0(s.Scope("pubsub.Write"), &writeFn{Topic: topic}, messages)
	return nil
}

// WriteOptions are for [WriteJSON].
type WriteOptions struct {
	// CommandFormat is as that of kafka.WriteOptions.
	CommandFormat bool
}

// WriteJSON is [Write] for a PCollection of any values, as package encoding/json gives them. A pane or a late element has
// the attribute "row", by which a consumer can tell one that has come twice, or a hash of that if it is over 1,024 bytes.
func WriteJSON(s beam.Scope, topic string, values beam.PCollection, options ...WriteOptions) error {
	format, err := elements.FormatOf(s, values, slices.Contains(options, WriteOptions{CommandFormat: true}))
	if err != nil {
		return fmt.Errorf("pubsub.WriteJSON: %w", err)
	}
	s = s.Scope("pubsub.WriteJSON")
	return Write(s, topic, beam.ParDo(s, &asJSONFn{format}, values))
}

const longestAttribute = 1024

type asJSONFn struct{ Format elements.Format }

func (f *asJSONFn) ProcessElement(value beam.T) (Message, error) {
	row, err := f.Format.Row(value)
	m := Message{Data: row.JSON}
	if len(row.Key) > longestAttribute {
		row.Key = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(row.Key)))
	}
	if row.Key != "" {
		m.Attributes = map[string]string{"row": row.Key}
	}
	return m, err
}

type writeFn struct {
	Topic string
	topic *service.Topic
}

func (f *writeFn) Setup() (err error) {
	f.topic, err = service.NewTopic(f.Topic)
	return err
}

func (f *writeFn) ProcessElement(ctx context.Context, m Message) error {
	return cause.Mark(f.topic.Add(ctx, m.Data, m.Attributes))
}

func (f *writeFn) FinishBundle(ctx context.Context) error { return cause.Mark(f.topic.Flush(ctx)) }

func (f *writeFn) Teardown() { f.topic.Close() }
