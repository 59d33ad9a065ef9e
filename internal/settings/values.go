package settings

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A Duration is written as users write it, in flags and in JSON.
type Duration time.Duration

func (d Duration) String() string { return timetext.FormatDuration(time.Duration(d)) }

// Type names the value in a flag's help.
func (Duration) Type() string { return "duration" }

// Set reads a flag. Only an offset may be negative; the plan refuses the rest.
func (d *Duration) Set(text string) error {
	size, negative := strings.CutPrefix(text, "-")
	parsed, err := timetext.ParseDuration(size)
	*d = Duration(parsed)
	if negative {
		*d = -*d
	}
	return err
}

// MarshalText writes what Set reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is Set.
func (d *Duration) UnmarshalText(text []byte) error { return d.Set(string(text)) }

// An Instant is a time that may be unset, written in RFC 3339.
type Instant struct {
	Millis int64
	Known  bool
}

// InstantOf gives t, floored to the millisecond.
func InstantOf(t time.Time) Instant { return At(t.UnixMilli()) }

// At gives the instant that is millis after the epoch.
func At(millis int64) Instant { return Instant{millis, true} }

// Or gives the instant's milliseconds, or fallback if it is unset.
func (i Instant) Or(fallback int64) int64 {
	if i.Known {
		return i.Millis
	}
	return fallback
}

func (i Instant) String() string {
	if !i.Known {
		return ""
	}
	return timetext.FormatTime(i.Millis)
}

// Type names the value in a flag's help.
func (Instant) Type() string { return "time" }

// Set reads RFC 3339, or a date with or without a time, in UTC.
func (i *Instant) Set(text string) error {
	*i = Instant{}
	if text == "" {
		return nil
	}
	if t, err := timetext.ParseTime([]byte(text)); err == nil {
		*i = At(t)
		return nil
	}
	spelled := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, spelled); err == nil {
			*i = InstantOf(t)
			return nil
		}
	}
	return fmt.Errorf("%q is not a time; write one like 2024-05-06T10:00:00Z or 2024-05-06", text)
}

// MarshalText writes what Set reads.
func (i Instant) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText is Set.
func (i *Instant) UnmarshalText(text []byte) error { return i.Set(string(text)) }
