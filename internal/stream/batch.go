package stream

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Message is one record of a source.
type Message struct {
	Data []byte
	// Layout says how to read Data. Nil stands for a JSON object.
	Layout *source.Layout
	// Unreadable, if set, is why the message is to be rejected.
	Unreadable error
	// Arrival is windowing.NoTime if it isn't known.
	Arrival int64
	// Position and Details are for the Metadata to read. A [Log]'s Position is the offset.
	Position int64
	Details  []byte
	Metadata Metadata
}

// Metadata tells what a source knows of its messages besides their data. Goroutines may share it.
type Metadata interface {
	Field(m *Message, name string) (text string, found bool)
	Origin(m *Message) (folder.Source, map[string]string)
}

// Redelivered is the [Metadata] of a source that may deliver a message more than once.
type Redelivered interface {
	DeliveryID(m *Message) string
}

// Field gives a field that the data lacks.
func (m *Message) Field(name string) (text string, found bool) { return m.Metadata.Field(m, name) }

// Origin gives the source and attributes members of a late or rejected line.
func (m *Message) Origin() (folder.Source, map[string]string) { return m.Metadata.Origin(m) }

// DeliveryID is the same each time that the message is delivered. It is empty if it comes only once.
func (m *Message) DeliveryID() string {
	if again, may := m.Metadata.(Redelivered); may {
		return again.DeliveryID(m)
	}
	return ""
}

// A Handler decodes a batch, and calls [Batch.Count] for the messages that move the watermark. The batch lasts only
// while it is handled.
type Handler func(*Batch)

// InOrder handles the next batch of an input that has an order, and so a watermark, of its own. It takes the input's
// greatest event time before the batch, and gives that after it.
func (h Handler) InOrder(b *Batch, latest int64) int64 {
	b.Ordered, b.Latest = true, latest
	h(b)
	return b.Latest
}

// EachMessage is the handler for code that takes one message at a time, with its input's greatest event time before it.
func EachMessage(handle func(m *Message, latest int64) (eventTime int64, counts bool)) Handler {
	return func(b *Batch) {
		for row := range int32(b.Rows) {
			if t, counts := handle(b.Message(row), b.Latest); counts {
				b.Count(row, t)
			}
		}
	}
}

// A Batch is up to source.BatchRows messages of one input and one layout.
type Batch struct {
	Rows int
	// Ordered is set by [Handler.InOrder]. Latest is then the input's greatest event time, as far as it has been counted.
	Ordered bool
	Latest  int64
	// Counted is how many messages have counted. Observe, unless it is nil, hears of each.
	Counted int
	Observe func(eventTime, arrival int64)

	// The batch is the messages from the first on.
	messages *messages
	first    int
	inHand   Message
}

// Message gives a row's message, until the next call.
func (b *Batch) Message(row int32) *Message {
	b.messages.read(b.first+int(row), &b.inHand)
	return &b.inHand
}

// Count takes the event time of a message that moves the watermark. The rows must come in order.
func (b *Batch) Count(row int32, eventTime int64) {
	arrival := b.messages.arrivals[b.first+int(row)]
	b.Counted++
	if b.Observe != nil {
		b.Observe(eventTime, arrival)
	}
	if arrival != windowing.NoTime {
		eventTime = windowing.Reach(eventTime, arrival)
	}
	b.Latest = max(b.Latest, eventTime)
}

// Bytes is the size of the messages' data.
func (b *Batch) Bytes() int {
	return b.messages.start(b.first+b.Rows) - b.messages.start(b.first) - b.Rows
}

// MayRepeat reports whether its messages may have a DeliveryID.
func (b *Batch) MayRepeat() bool {
	_, may := b.messages.metadata.(Redelivered)
	return may
}

// A Batcher gathers the messages of one input, which must have one Metadata until the next Flush.
type Batcher struct {
	Handle Handler
	held   *messages
}

// Add copies a message.
func (b *Batcher) Add(m *Message) {
	if b.held != nil && !b.held.takes(m) {
		b.Flush()
	}
	if b.held == nil {
		b.held = newMessages(m.Layout, m.Metadata)
	}
	b.held.add(m)
}

// Flush hands over the messages in hand.
func (b *Batcher) Flush() {
	if held := b.held; held != nil {
		b.held = nil
		b.Handle(&Batch{Rows: len(held.rows), Latest: eventtime.BeginningOfTime, messages: held})
		held.release()
	}
}
