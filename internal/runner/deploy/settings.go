package deploy

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"path"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/util/reflectx"

	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

type setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// settings are those that can't change, without the zero ones.
type settings []setting

func settingsOf(declared []adapt.Setting) (kept settings) {
	for _, s := range declared {
		if text := textOf(s.Value); text != "" && !s.MayChange {
			kept = append(kept, setting{s.Name, text})
		}
	}
	return kept
}

func (all settings) valueOf(name string) string {
	if at := slices.IndexFunc(all, func(s setting) bool { return s.Name == name }); at >= 0 {
		return all[at].Value
	}
	return ""
}

// A difference is a setting with two values.
type difference struct{ name, was, is string }

func (all settings) differencesTo(now settings) (found []difference) {
	for _, s := range now {
		if was := all.valueOf(s.Name); was != s.Value {
			found = append(found, difference{s.Name, was, s.Value})
		}
	}
	for _, s := range all {
		if now.valueOf(s.Name) == "" {
			found = append(found, difference{s.Name, s.Value, ""})
		}
	}
	return found
}

func (d difference) of(owner string) string {
	return fmt.Sprintf("changes %s of %s from %s to %s", d.name, owner, cmp.Or(d.was, "none"), cmp.Or(d.is, "none"))
}

// textOf gives "" for a zero value.
func textOf(value any) string {
	switch v := reflect.ValueOf(value); {
	case !v.IsValid() || v.IsZero():
		return ""
	case v.Kind() == reflect.Func:
		return path.Base(reflectx.FunctionName(value)) + behaviourOf(v)
	}
	return fmt.Sprint(value)
}

// behaviourOf tells what a function makes of a sample, because an edit to its body leaves its name as it was. It gives "" if
// the function panics, or if its result depends on more than the sample.
func behaviourOf(function reflect.Value) (text string) {
	defer func() { _ = recover() }() // A function may refuse a made-up element in any way.
	try := func() string {
		sample := reflect.New(function.Type().In(0)).Elem()
		fillSample(sample, "", 0)
		switch result := function.Call([]reflect.Value{sample})[0].Interface().(type) {
		case string:
			return strconv.Quote(result)
		case time.Time:
			if time.Since(result).Abs() < nearNow {
				return ""
			}
			return result.UTC().Format(time.RFC3339Nano)
		default:
			return fmt.Sprintf("%#v", result)
		}
	}
	if result := try(); result != "" && result == try() {
		return " (which gives " + result + " for a sample)"
	}
	return ""
}

const (
	// A time that is so near to now has come from the clock. Those of a sample are in 2001.
	nearNow = 366 * 24 * time.Hour
	// deepestSample ends a type that refers to itself.
	deepestSample = 12
)

// fillSample gives each exported field a value that follows from its path. Jobs store what comes of it, so this must never change.
func fillSample(v reflect.Value, fieldPath string, depth int) {
	number := int64(crc32.ChecksumIEEE([]byte(fieldPath)) % 1_000_000)
	switch {
	case !v.CanSet() || depth > deepestSample:
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1e9+number, 0).UTC()))
	case v.Kind() == reflect.String:
		v.SetString(fieldPath)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(number)
	case v.CanUint():
		v.SetUint(uint64(number))
	case v.CanFloat():
		v.SetFloat(float64(number))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillSample(v.Elem(), fieldPath, depth+2)
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		v.SetBytes([]byte(fieldPath))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fillSample(v.Field(i), fieldPath+"."+v.Type().Field(i).Name, depth+1)
		}
	}
}
