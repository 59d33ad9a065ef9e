package elements

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/typex"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A Row is an element as a sink writes it.
type Row struct {
	JSON []byte
	// Key is empty unless the element is a pane or a late one. Deleted says that it is a retraction.
	Key     string
	Deleted bool
	// Revision is 0 unless the element is a pane.
	Revision int
	Timing   eventtime.Timing
}

func rowOf(element any) (row Row, err error) {
	if keyed, ok := element.(interface{ Row() (string, bool) }); ok {
		row.Key, row.Deleted = keyed.Row()
		row.Revision, row.Timing = fieldOf[int](element, "Revision"), fieldOf[eventtime.Timing](element, "Timing")
	}
	if row.JSON, err = json.Marshal(element); err != nil {
		return row, cause.Mark(fmt.Errorf("writing a %T as JSON: %w", element, err))
	}
	return row, nil
}

// fieldOf gives zero unless the element is a struct with such a field, or points to one.
func fieldOf[F any](element any, name string) (value F) {
	if in := reflect.Indirect(reflect.ValueOf(element)); in.Kind() == reflect.Struct && in.FieldByName(name).IsValid() {
		value, _ = reflect.TypeAssert[F](in.FieldByName(name))
	}
	return value
}

// CheckRows refuses a PCollection whose elements are not single values.
func CheckRows(input beam.PCollection) error {
	if !input.IsValid() || typex.IsKV(input.Type()) || typex.IsCoGBK(input.Type()) {
		return fmt.Errorf("the input is %v, where a PCollection of single values is wanted; beam.DropKey gives one of pairs", input)
	}
	return nil
}

// A Format says how a sink writes its elements. With the zero value, that is as package encoding/json does.
type Format struct {
	// Panes is nil unless they are to have the command's format.
	Panes *Panes `json:",omitempty"`

	columns *Columns
}

// FormatOf checks a sink's input.
func FormatOf(s beam.Scope, input beam.PCollection, asCommand bool) (Format, error) {
	if !asCommand {
		return Format{}, CheckRows(input)
	}
	panes, err := PanesOf(s, input)
	if err != nil {
		return Format{}, fmt.Errorf("the command's format is for results: %w", err)
	} else if panes.Origin.Discards {
		return Format{}, errors.New("the command's format has no Discarding panes")
	}
	for _, c := range panes.Columns().Values {
		if slices.Contains(strings.Fields("window_start window_end key timing revision retracted"), c.Name) {
			return Format{}, fmt.Errorf("the command's format has a field %s of its own; give that of the value another name", c.Name)
		}
	}
	return Format{Panes: &panes}, nil
}

// Row encodes an element.
func (f *Format) Row(element any) (Row, error) {
	if f.Panes == nil {
		return rowOf(element)
	} else if f.columns == nil {
		f.columns = new(f.Panes.Columns())
	}
	pane, err := f.columns.Flatten(element)
	line := fmt.Appendf(nil, `{"window_start":%q,"window_end":%q,"key":{`, timetext.FormatTime(pane.Window.Start), timetext.FormatTime(pane.Window.End))
	for i, c := range f.columns.Keys {
		c.Kind = Text
		line = append(c.appendJSON(line, pane.Keys[i]), ',')
	}
	line = append(bytes.TrimSuffix(line, []byte(",")), '}')
	key := string(line) + "}"
	for i, c := range f.columns.Values {
		line = c.appendJSON(append(line, ','), pane.Values[i])
	}
	line = fmt.Appendf(line, `,"timing":%q,"revision":%d,"retracted":%t}`, pane.Timing, pane.Revision, pane.Retracted)
	return Row{JSON: line, Key: key, Deleted: pane.Retracted, Revision: pane.Revision, Timing: pane.Timing}, cause.Mark(err)
}

// appendJSON appends a member of an object. JSON has no infinity and no NaN, so those are null.
func (c Column) appendJSON(dst []byte, text string) []byte {
	var value any = json.RawMessage(text)
	switch {
	case text == "", c.Kind == Fraction && !json.Valid([]byte(text)):
		value = nil
	case c.Kind == Text, c.Kind == Time:
		value = text
	}
	member, _ := json.Marshal(map[string]any{c.Name: value}) // The text is valid.
	return append(dst, member[1:len(member)-1]...)
}
