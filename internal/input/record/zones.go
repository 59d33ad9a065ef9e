package record

import (
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// zonedClocks reads the times of expressions as the job's own are read, in any zone.
type zonedClocks struct {
	reading settings.Reading
	zones   map[string]*time.Location
	fields  map[*time.Location]*timeField
	// bySize is a spec's UnitBySize.
	bySize bool
}

// NewClock gives the clock of a job's expressions. It is for one goroutine.
func NewClock(reading settings.Reading) expression.Clock { return newZonedClocks(reading, false) }

func newZonedClocks(reading settings.Reading, bySize bool) *zonedClocks {
	return &zonedClocks{reading, map[string]*time.Location{}, map[*time.Location]*timeField{}, bySize}
}

func (c *zonedClocks) Zone(name []byte) (_ *time.Location, err error) {
	zone := c.zones[string(name)]
	if zone != nil {
		return zone, nil
	}
	if len(name) == 0 {
		zone, err = timetext.LoadZone(c.reading.TimeZone)
	} else {
		zone, err = timetext.LoadZone(string(name))
	}
	if err == nil {
		c.zones[string(name)] = zone
	}
	return zone, err
}

func (c *zonedClocks) Time(text []byte, zone *time.Location) (wire.Time, bool) {
	if c.fields[zone] == nil {
		c.fields[zone] = &timeField{clock: newClock(zone, c.reading.TimeFormat), unit: unitNamed(c.reading.TimeUnit), bySize: c.bySize, noticed: new(Noticed)}
	}
	t, why := c.fields[zone].exact(jsonfields.Value{Text: text, Kind: jsonfields.String})
	return t, why == nil
}
