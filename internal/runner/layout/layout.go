// Package layout describes a type by what its encoding depends on.
package layout

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/coder"
	"google.golang.org/protobuf/proto"
)

// Of gives the names, order and kinds of a type's fields, and not its own name. The text and its hash are stored, so that of
// a type must never change.
func Of(t reflect.Type) string { return within(nil, t) }

func encodesItself(t reflect.Type) bool {
	return t == reflect.TypeFor[time.Time]() || t.Kind() == reflect.Interface || t.Implements(reflect.TypeFor[proto.Message]()) || coder.LookupCustomCoder(t) != nil
}

func within(outer []reflect.Type, t reflect.Type) string {
	if depth := slices.Index(outer, t); depth >= 0 {
		return fmt.Sprint("^", depth)
	} else if encodesItself(t) {
		return t.String()
	}
	outer = append(outer, t)
	switch t.Kind() {
	case reflect.Pointer:
		return "*" + within(outer, t.Elem())
	case reflect.Slice:
		return "[]" + within(outer, t.Elem())
	case reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), within(outer, t.Elem()))
	case reflect.Map:
		return "map[" + within(outer, t.Key()) + "]" + within(outer, t.Elem())
	case reflect.Struct:
		var fields []string
		for field := range t.Fields() {
			fields = append(fields, field.Name+" "+within(outer, field.Type))
		}
		return "{" + strings.Join(fields, "; ") + "}"
	}
	return t.Kind().String()
}
