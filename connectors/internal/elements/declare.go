package elements

import (
	"encoding/json"
	"path"

	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// Settings gives what a source's stored watermarks depend on: how it dates a record.
func (s Spec) Settings() []adapt.Setting {
	var timing struct{ Time string }
	_ = json.Unmarshal([]byte(s.Timing.JSON), &timing) // It is a blocks.Timing, which has the function's name.
	_, function := path.Split(timing.Time)
	return []adapt.Setting{
		{Name: "the function for the event time", Value: function},
		{Name: "the option TimeUnit", Value: s.Spelling.TimeUnit},
		{Name: "the option TimeZone", Value: s.Spelling.TimeZone},
	}
}
