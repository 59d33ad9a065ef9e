package eventtime

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// ParseWindows reads "tumbling:1m", "sliding:10m/1m", "session:30m", or "day",
// "week" or "month" with an optional zone, as in "day:Europe/Copenhagen". Whole days may have a zone too, as in "sliding:7d/1d:Europe/Copenhagen".
func ParseWindows(text string) (Windows, error) {
	name, argument, _ := strings.Cut(text, ":")
	w := Windows{kind: Kind(strings.ToLower(strings.TrimSpace(name)))}
	var err error
	if lengths, zone, hasZone := strings.Cut(argument, ":"); hasZone && (w.kind == KindTumbling || w.kind == KindSliding) {
		argument = lengths
		if w.zone, err = timetext.LoadZone(strings.TrimSpace(zone)); err != nil {
			return Windows{}, err
		}
	}
	switch w.kind {
	case KindTumbling:
		w.size, err = timetext.ParseDuration(argument)
		w.slide = w.size
	case KindSession:
		w.size, err = timetext.ParseDuration(argument)
	case KindSliding:
		size, slide, found := strings.Cut(argument, "/")
		if !found {
			return Windows{}, fmt.Errorf("%q needs a size and a slide, as in sliding:10m/1m", text)
		}
		var slideErr error
		w.size, err = timetext.ParseDuration(size)
		w.slide, slideErr = timetext.ParseDuration(slide)
		err = errors.Join(err, slideErr)
	case KindDay, KindWeek, KindMonth:
		w.zone, err = timetext.LoadZone(strings.TrimSpace(argument))
	default:
		err = fmt.Errorf("%q is not a window; write one like tumbling:1m, sliding:10m/1m, session:30m or day:Europe/Copenhagen", text)
	}
	if err != nil {
		return Windows{}, err
	}
	return w, w.Validate()
}

// String gives the text that [ParseWindows] reads. It leaves out the offset.
func (w Windows) String() string {
	parts := []string{string(w.kind)}
	switch w.kind {
	case KindSliding:
		parts = append(parts, timetext.FormatDuration(w.size)+"/"+timetext.FormatDuration(w.slide))
	case KindTumbling, KindSession:
		parts = append(parts, timetext.FormatDuration(w.size))
	default:
	}
	if w.zone != nil {
		parts = append(parts, w.zone.String())
	}
	return strings.Join(parts, ":")
}

const offsetMark = " offset "

// MarshalText lets Windows travel in a DoFn's fields.
func (w Windows) MarshalText() ([]byte, error) {
	if w.offset == 0 {
		return []byte(w.String()), nil
	}
	return []byte(w.String() + offsetMark + timetext.FormatDuration(w.offset)), nil
}

// UnmarshalText reads what MarshalText wrote.
func (w *Windows) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*w = Windows{}
		return nil
	}
	windows, offset, moved := strings.Cut(string(text), offsetMark)
	var err error
	if *w, err = ParseWindows(windows); err != nil || !moved {
		return err
	}
	offset, earlier := strings.CutPrefix(offset, "-")
	if w.offset, err = timetext.ParseDuration(offset); earlier {
		w.offset = -w.offset
	}
	return err
}

// MarshalBinary is MarshalText, for encoding/gob.
func (w Windows) MarshalBinary() ([]byte, error) { return w.MarshalText() }

// UnmarshalBinary is UnmarshalText, for encoding/gob.
func (w *Windows) UnmarshalBinary(data []byte) error { return w.UnmarshalText(data) }
