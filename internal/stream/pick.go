package stream

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/input/source"
)

// A Picker picks the same fields of one message, or one batch, after another. It is for one goroutine.
type Picker struct {
	names []string
	// fields is that of the last message's layout.
	fields *source.Fields
	layout *source.Layout
	// A batch is picked into own, unless it has been picked for all the reports. It is then a view of that.
	own, view source.Batch
}

// NewPicker takes the names of the fields.
func NewPicker(names []string) *Picker {
	return &Picker{names: names, fields: source.JSON.Fields(names)}
}

// Pick gives a message's values, or why it can't be read. What the data lacks is taken from the metadata.
func (p *Picker) Pick(m *Message) ([]jsonfields.Value, error) {
	values, err := p.pickData(m, new(source.Record))
	for i := range values {
		if values[i].Kind == jsonfields.Missing {
			values[i] = m.valueOf(p.names[i])
		}
	}
	return values, err
}

func (m *Message) valueOf(name string) jsonfields.Value {
	if text, found := m.Field(name); found {
		return jsonfields.Value{Kind: jsonfields.String, Text: []byte(text)}
	}
	return jsonfields.Value{}
}

func (p *Picker) use(layout *source.Layout) {
	if layout != p.layout {
		p.layout, p.fields = layout, cmp.Or(layout, &source.JSON).Fields(p.names)
	}
}

func (p *Picker) pickData(m *Message, r *source.Record) ([]jsonfields.Value, error) {
	p.use(m.Layout)
	r.Raw, r.TooLarge = m.Data, len(m.Data) > source.MaxRecord
	switch {
	case errors.Is(m.Unreadable, source.ErrTooLarge):
		r.TooLarge = true
	case m.Unreadable != nil:
		return nil, errors.New(m.Unreadable.Error()) // Whatever it wraps, the message is malformed.
	case m.Layout == nil:
		r.Raw = Object(m.Data)
	}
	return p.fields.PickRecord(r)
}

// PickBatch gives a batch's records, with the picker's fields and perhaps others. They last while that is handled.
func (p *Picker) PickBatch(b *Batch) *source.Batch {
	shared := &b.messages.picked
	lacks := func(name string) bool { return !slices.Contains(shared.Names, name) }
	// Whether a record has a fault must not depend on the fields of other reports.
	if !b.messages.isPicked || len(shared.Faults) > 0 || slices.ContainsFunc(p.names, lacks) {
		p.pickAll(b, &p.own)
		return &p.own
	}
	p.use(b.messages.layout)
	p.view.View(shared, b.first, b.first+b.Rows, p.fields)
	return &p.view
}

func (p *Picker) pickAll(b *Batch, into *source.Batch) {
	m := b.messages
	p.use(m.layout)
	into.Reset(p.fields)
	into.UseText(m.text)
	into.Arrivals = append(into.Arrivals, m.arrivals[b.first:][:b.Rows]...)
	start := m.start(b.first)
	for i, row := range m.rows[b.first:][:b.Rows] {
		readable := m.unreadable == nil || m.unreadable[b.first+i] == nil
		if !readable || !into.PickMessage(start, row.textEnd-1) {
			var record source.Record
			values, err := p.pickData(b.Message(int32(i)), &record)
			into.Add(&record, values, err)
		}
		start = row.textEnd
	}
	for column := range p.names {
		p.addMetadata(b, into, column)
	}
}

// addMetadata fills in what the readable records lack.
func (p *Picker) addMetadata(b *Batch, into *source.Batch, column int) {
	texts, faults := into.Columns[column].Texts(), into.Faults
	for row, cell := range texts.Cells[:b.Rows] {
		switch row := int32(row); {
		case cell.Kind != jsonfields.Missing:
		case len(faults) > 0 && faults[0].Row == row:
			faults = faults[1:]
		default:
			texts.Set(row, b.Message(row).valueOf(p.names[column]))
		}
	}
}

// OneLine gives a valid payload without its line ends, which JSON has only between its tokens.
func OneLine(payload []byte) []byte {
	return bytes.ReplaceAll(bytes.ReplaceAll(Object(payload), []byte("\n"), nil), []byte("\r"), nil)
}

// Object gives a payload as JSON. A message may have attributes alone.
func Object(payload []byte) []byte {
	if n := len(payload); n > 1 && payload[0] == '{' && payload[n-1] == '}' {
		return payload
	}
	if payload = bytes.TrimSpace(bytes.TrimPrefix(payload, []byte("\ufeff"))); len(payload) == 0 {
		return []byte("{}")
	}
	return payload
}
