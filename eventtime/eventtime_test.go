package eventtime_test

import (
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
)

func TestCalendarWindowsWhereTheClockChanges(t *testing.T) {
	for _, c := range []struct{ windows, at, want string }{
		{"day:Europe/Copenhagen", "2024-10-27T12:00:00Z", "[2024-10-26T22:00:00.000Z, 2024-10-27T23:00:00.000Z)"},
		{"day:America/Sao_Paulo", "2018-11-04T12:00:00Z", "[2018-11-04T03:00:00.000Z, 2018-11-05T02:00:00.000Z)"}, // no midnight
		{"day:America/Havana", "2024-11-03T04:30:00Z", "[2024-11-03T04:00:00.000Z, 2024-11-04T05:00:00.000Z)"},    // two midnights
		{"week", "1969-12-31T00:00:00Z", "[1969-12-29T00:00:00.000Z, 1970-01-05T00:00:00.000Z)"},
		{"month:Asia/Kolkata", "2024-02-29T18:30:00Z", "[2024-02-29T18:30:00.000Z, 2024-03-31T18:30:00.000Z)"},
	} {
		windows, err := eventtime.ParseWindows(c.windows)
		at, timeErr := time.Parse(time.RFC3339, c.at)
		if err != nil || timeErr != nil {
			t.Fatal(err, timeErr)
		}
		if got := windows.At(windows.Of(at.UnixMilli()).From).String(); got != c.want {
			t.Errorf("%s at %s is %s, want %s", c.windows, c.at, got, c.want)
		}
	}
}

func TestAZoneMustBeWhatItsNameSays(t *testing.T) {
	for _, zone := range []*time.Location{time.FixedZone("", 3600), time.FixedZone("UTC", 3600), time.FixedZone("CET", 3600), time.Local} {
		if eventtime.Days(zone).Validate() == nil {
			t.Errorf("the zone %q is accepted, but workers would load another", zone)
		}
	}
}
