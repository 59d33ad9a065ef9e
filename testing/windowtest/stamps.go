package windowtest

import (
	"reflect"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	structs "github.com/tidemark-stream/tidemark/internal/input/record"
)

// topicPrefix starts the partition of each stamp that a script fills in.
const topicPrefix = "windowtest-"

// stampField finds the field that a connector would fill in.
func stampField(t reflect.Type) (index int, found bool) {
	index = structs.StampField(t)
	return index, index >= 0
}

func hasStamp[T any](element T) bool {
	index, found := stampField(reflect.TypeFor[T]())
	return found && !reflect.ValueOf(element).Field(index).IsZero()
}

// clearStamps empties those that a script has filled in, so that a result equals the element that the test has in hand.
func clearStamps(value reflect.Value) {
	if !value.CanSet() {
		return
	}
	if stamp, isStamp := reflect.TypeAssert[*eventtime.Stamp](value.Addr()); isStamp && strings.HasPrefix(stamp.Partition, topicPrefix) {
		value.SetZero()
		return
	}
	switch value.Kind() {
	case reflect.Pointer:
		clearStamps(value.Elem())
	case reflect.Struct:
		for i := range value.NumField() {
			clearStamps(value.Field(i))
		}
	case reflect.Slice, reflect.Array:
		for i := range value.Len() {
			clearStamps(value.Index(i))
		}
	case reflect.Map:
		for _, key := range value.MapKeys() {
			entry := reflect.New(value.Type().Elem()).Elem()
			entry.Set(value.MapIndex(key))
			clearStamps(entry)
			value.SetMapIndex(key, entry)
		}
	default:
	}
}
