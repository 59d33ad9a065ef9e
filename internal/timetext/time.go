package timetext

import (
	"fmt"
	"time"
	_ "time/tzdata" // Workers may have no zone database.
)

// FormatTime writes t in RFC 3339, in UTC, with three decimals.
func FormatTime(t int64) string {
	return time.UnixMilli(t).UTC().Format("2006-01-02T15:04:05.000Z")
}

// ParseTime reads what [FormatTime] wrote. A window's bound may lie outside the years that RFC 3339 has.
func ParseTime(text []byte) (int64, error) {
	var t time.Time
	err := t.UnmarshalText(text)
	if err == nil {
		return t.UnixMilli(), nil
	}
	var year, month, day, hour, minute, second, ms int
	_, _ = fmt.Sscanf(string(text), "%d-%d-%dT%d:%d:%d.%dZ", &year, &month, &day, &hour, &minute, &second, &ms)
	far := time.Date(year, time.Month(month), day, hour, minute, second, ms*1e6, time.UTC).UnixMilli()
	if FormatTime(far) != string(text) {
		return 0, err
	}
	return far, nil
}

// LoadZone finds a time zone by its IANA name. It refuses "Local", which would
// mean something else on each worker.
func LoadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("unknown time zone %q; name one like UTC or Europe/Copenhagen", name)
	}
	return zone, nil
}
