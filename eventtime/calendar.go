package eventtime

import (
	"fmt"
	"time"

	"github.com/tidemark-stream/tidemark/internal/timetext"
)

const (
	day       = 24 * time.Hour
	dayMillis = int64(day / time.Millisecond)
	// Week 0 starts on Monday 1969-12-29, three days before the epoch.
	epochWeekday = 3
	// Past this, time.Time overflows. No event is dated so far out, only the ends of time.
	calendarReach = 1 << 50
)

// checkZone refuses a zone whose name, which is all that workers get, stands for other offsets.
func checkZone(zone *time.Location) error {
	named, err := timetext.LoadZone(zone.String())
	if err != nil {
		return err
	}
	for _, month := range []time.Month{time.January, time.July} {
		probe := time.Date(2020, month, 1, 0, 0, 0, 0, time.UTC)
		_, own := probe.In(zone).Zone()
		if _, loaded := probe.In(named).Zone(); own != loaded {
			return fmt.Errorf("the time zone %q is not the one of that name; load one such as Europe/Copenhagen or Etc/GMT-1", zone)
		}
	}
	return nil
}

// calendarSteps gives the size and the slide in days, weeks or months.
func (w Windows) calendarSteps() (size, slide int64) {
	return max(1, int64(w.size/day)), max(1, int64(w.slide/day))
}

// calendarNumber numbers the day, week or month that holds t.
func (w Windows) calendarNumber(t int64) int64 {
	t = min(max(t, -calendarReach), calendarReach)
	wall := t - w.offset.Milliseconds()
	var n int64
	switch w.kind {
	case KindMonth:
		year, month, _ := time.UnixMilli(wall).UTC().Date()
		n = int64(year)*12 + int64(month) - 1
	case KindWeek:
		n = floorDiv(floorDiv(wall, dayMillis)+epochWeekday, 7)
	default:
		n = floorDiv(wall, dayMillis)
	}
	// That was the number in UTC. The zone's is next to it.
	for w.calendarStart(n) > t {
		n--
	}
	for w.calendarStart(n+1) <= t {
		n++
	}
	return n
}

func (w Windows) calendarStart(n int64) int64 {
	var midnight int64
	switch w.kind {
	case KindMonth:
		midnight = time.Date(0, time.Month(n+1), 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	case KindWeek:
		midnight = (n*7 - epochWeekday) * dayMillis
	default:
		midnight = n * dayMillis
	}
	return firstInstant(midnight+w.offset.Milliseconds(), w.zone)
}

// firstInstant finds when the zone's clocks first show wall or later. Some
// zones skip midnight or have it twice, and time.Date leaves those undefined.
func firstInstant(wall int64, zone *time.Location) int64 {
	for from := wall - dayMillis; ; {
		local := time.UnixMilli(from).In(zone)
		_, offset := local.Zone()
		_, change := local.ZoneBounds()
		instant := max(from, wall-int64(offset)*1000)
		// On the last day of a leap year, ZoneBounds may name a change that has passed.
		if change.IsZero() || instant < change.UnixMilli() || change.UnixMilli() <= from {
			return instant
		}
		from = change.UnixMilli()
	}
}
