package pubsub

import (
	"cmp"
	"errors"
	"strings"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// Scheme leads a subscription's name where it is an input. AttributePrefix may lead an attribute's where it is a field.
const Scheme, AttributePrefix = "pubsub://", "attributes."

func init() { stream.Register("pubsub", stream.Driver{Source: NewSource, Sink: newSink}) }

type subscriptions struct {
	stream.Options
	project string
	names   []string
}

// NewSource gives the source of subscriptions, named with or without the scheme.
func NewSource(inputs []string, options stream.Options) (stream.Source, error) {
	s, faults := subscriptions{Options: options}, options.Only("Pub/Sub", "settle", "ack-deadline")
	for _, input := range inputs {
		name := strings.TrimPrefix(input, Scheme)
		project, _, err := Split(name, "subscriptions")
		s.project, s.names, faults = cmp.Or(s.project, project), append(s.names, name), errors.Join(faults, err)
	}
	return s, faults
}

func (s subscriptions) Beside(name string) string { return "projects/" + s.project + "/topics/" + name }

// A Message has the fields of the connector's, and converts to it.
type Message struct {
	Data       []byte
	Attributes map[string]string
	ID         string
	Published  int64
}

// MessageOf reads one of Pub/Sub's messages.
func MessageOf(m *pubsubpb.PubsubMessage) Message {
	return Message{m.GetData(), m.GetAttributes(), m.GetMessageId(), m.GetPublishTime().AsTime().UnixMilli()}
}

// delivered is the [stream.Metadata] of some messages of a subscription. Their Position is their place here.
type delivered struct {
	subscription string
	messages     []Message
}

func (d *delivered) message(n int) stream.Message {
	return stream.Message{Data: d.messages[n].Data, Arrival: d.messages[n].Published, Position: int64(n), Metadata: d}
}

func (d *delivered) Field(m *stream.Message, name string) (string, bool) {
	return d.messages[m.Position].Field(name)
}

func (d *delivered) Origin(m *stream.Message) (folder.Source, map[string]string) {
	return folder.Source{MessageID: d.messages[m.Position].ID}, d.messages[m.Position].Attributes
}

func (d *delivered) DeliveryID(m *stream.Message) string {
	if id := d.messages[m.Position].ID; id != "" {
		return d.subscription + "\x00" + id
	}
	return ""
}

// Deliver handles messages as a subscription delivered them. They must not be changed afterwards.
func Deliver(subscription string, messages []Message, handle stream.Handler) {
	d, batcher := &delivered{subscription, messages}, stream.Batcher{Handle: handle}
	for n := range messages {
		m := d.message(n)
		batcher.Add(&m)
	}
	batcher.Flush()
}

// From gives one message as a subscription delivered it.
func (m Message) From(subscription string) *stream.Message {
	return new((&delivered{subscription, []Message{m}}).message(0))
}

// Delivered gives back the message that [Deliver] or [Message.From] was given.
func Delivered(m *stream.Message) Message { return m.Metadata.(*delivered).messages[m.Position] }

// Field gives an attribute, or else publish_time or message_id.
func (m Message) Field(name string) (string, bool) {
	text, found := m.Attributes[strings.TrimPrefix(name, AttributePrefix)]
	if !found && name == "publish_time" {
		return timetext.FormatTime(m.Published), true
	} else if !found && name == "message_id" {
		return m.ID, true
	}
	return text, found
}
