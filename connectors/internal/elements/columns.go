package elements

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/transforms"
)

// A Kind is what a column holds.
type Kind int

// The kinds. Nested is JSON.
const (
	Text Kind = iota
	Whole
	Decimal
	Fraction
	Flag
	Time
	Nested
)

// A Column is one field of a pane's key or value.
type Column struct {
	Name string
	Kind Kind

	// path leads to it from the key or the value. Measure says that it is in the map of a transforms.Totals.
	path    []int
	measure bool
}

// Columns is the flat form of a type of pane.
type Columns struct{ Keys, Values []Column }

// Panes is what a sink knows of its input, and can send to the workers.
type Panes struct {
	Type   beam.EncodedType
	Origin blocks.Origin
}

// PanesOf refuses input that is not the panes of one transform.
func PanesOf(s beam.Scope, input beam.PCollection) (Panes, error) {
	if CheckRows(input) != nil || !IsPane(input) {
		return Panes{}, fmt.Errorf("the input is %v, where panes are wanted, such as the Results of transforms.Aggregate", input)
	}
	p := Panes{Type: beam.EncodedType{T: input.Type().Type()}}
	for i, origin := range blocks.OriginsOf(s, input) {
		if i > 0 && (origin.Name != p.Origin.Name || origin.Windows != p.Origin.Windows) {
			return p, fmt.Errorf("the input has the panes of two transforms, with the windows %s and %s; write each apart", p.Origin.Windows, origin.Windows)
		}
		origin.Replays = origin.Replays && (i == 0 || p.Origin.Replays)
		p.Origin = origin
	}
	return p, nil
}

// IsPane reports whether single values are of type transforms.Pane or KeyedPane.
func IsPane(input beam.PCollection) bool {
	t := input.Type().Type()
	return t.PkgPath() == reflect.TypeFor[transforms.State]().PkgPath() && (strings.HasPrefix(t.Name(), "Pane[") || strings.HasPrefix(t.Name(), "KeyedPane["))
}

// Columns gives one for each field of a struct, and for any other key or value one that is named so.
func (p Panes) Columns() Columns {
	key, _ := p.Type.T.FieldByName("Key")
	value, _ := p.Type.T.FieldByName("Value")
	c := Columns{columnsOf(key.Type, "key"), columnsOf(value.Type, "value")}
	if value.Type == reflect.TypeFor[transforms.Totals]() && p.Origin.Measures != nil {
		values := c.Values[1].path
		c.Values = c.Values[:1]
		for _, m := range p.Origin.Measures {
			kind := map[aggregate.Type]Kind{aggregate.Whole: Whole, aggregate.Decimal: Decimal}[m.Type]
			c.Values = append(c.Values, Column{Name: m.Name, Kind: kind, path: values, measure: true})
		}
	}
	return c
}

func columnsOf(t reflect.Type, alone string) (columns []Column) {
	if t = pointedTo(t); t.Kind() != reflect.Struct || kindOf(t) != Nested || t.Implements(reflect.TypeFor[json.Marshaler]()) {
		return []Column{{Name: alone, Kind: kindOf(t)}}
	}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		isFlattened := field.Anonymous && pointedTo(field.Type).Kind() == reflect.Struct && kindOf(field.Type) == Nested
		if field.IsExported() && name != "-" && !isFlattened {
			columns = append(columns, Column{Name: cmp.Or(name, snakeCase(field.Name)), Kind: kindOf(field.Type), path: field.Index})
		}
	}
	return columns
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z]{2})`)

// snakeCase gives a name that SQL needs no quotes for: "user_ids" of UserIDs, and "http_errors" of HTTPErrors.
func snakeCase(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(name, "${1}${3}_${2}${4}"))
}

func pointedTo(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func kindOf(t reflect.Type) Kind {
	t = pointedTo(t)
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Time]():
		return Time
	case t.Kind() == reflect.String, reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return Text
	case t.Kind() == reflect.Bool:
		return Flag
	case zero.CanInt(), zero.CanUint() && t.Bits() < 64:
		return Whole
	case zero.CanUint():
		return Decimal
	case zero.CanFloat():
		return Fraction
	}
	return Nested
}

// text is empty where there is no value.
func (c Column) text(of reflect.Value) (string, error) {
	for _, index := range c.path {
		if of = reflect.Indirect(of); of.IsValid() {
			of = of.Field(index)
		}
	}
	switch of = reflect.Indirect(of); {
	case !of.IsValid():
		return "", nil
	case c.measure:
		return of.Interface().(map[string]string)[c.Name], nil
	case c.Kind == Time:
		return of.Interface().(time.Time).UTC().Format(time.RFC3339Nano), nil
	case of.Kind() == reflect.String:
		return of.String(), nil
	case c.Kind == Text || c.Kind == Nested:
		return c.marshal(of)
	case of.CanInt():
		return strconv.FormatInt(of.Int(), 10), nil
	case of.CanUint():
		return strconv.FormatUint(of.Uint(), 10), nil
	case of.CanFloat():
		return strconv.FormatFloat(of.Float(), 'g', -1, of.Type().Bits()), nil
	}
	return strconv.FormatBool(of.Bool()), nil
}

func (c Column) marshal(value reflect.Value) (string, error) {
	pointer := reflect.New(value.Type())
	pointer.Elem().Set(value)
	marshal := func() ([]byte, error) { return json.Marshal(pointer.Interface()) }
	if c.Kind == Text {
		marshal = pointer.Interface().(encoding.TextMarshaler).MarshalText
	}
	text, err := marshal()
	if err != nil {
		return "", fmt.Errorf("writing the field %s of a pane: %w", c.Name, err)
	}
	return string(text), nil
}

// A FlatPane has the text of each column. The values of a retraction are empty.
type FlatPane struct {
	Window           eventtime.Window
	Keys, Values     []string
	Revision         int
	Timing           eventtime.Timing
	Retracted, Delta bool
}

// Flatten takes a pane of the columns' type.
func (c Columns) Flatten(pane any) (flat FlatPane, err error) {
	flat = FlatPane{
		Window: fieldOf[eventtime.Window](pane, "Window"), Revision: fieldOf[int](pane, "Revision"), Timing: fieldOf[eventtime.Timing](pane, "Timing"),
		Retracted: fieldOf[bool](pane, "Retracted"), Delta: fieldOf[bool](pane, "Delta"), Keys: make([]string, len(c.Keys)), Values: make([]string, len(c.Values)),
	}
	key, value := reflect.ValueOf(pane).FieldByName("Key"), reflect.ValueOf(pane).FieldByName("Value")
	for i := 0; i < len(c.Keys) && err == nil; i++ {
		flat.Keys[i], err = c.Keys[i].text(key)
	}
	for i := 0; i < len(c.Values) && err == nil && !flat.Retracted; i++ {
		flat.Values[i], err = c.Values[i].text(value)
	}
	return flat, err
}
