// Package demo simulates a day of a mobile app's events, some of them from commuters underground.
package demo

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// Midnight is when the simulated day starts.
var Midnight = time.Date(2024, time.May, 6, 0, 0, 0, 0, time.UTC)

const (
	// Phones is how many take part.
	Phones = 2000
	// LongestTunnel is how long a commuter may be without a signal.
	LongestTunnel = 5 * time.Minute

	commuterShare = 0.19
	// flatBatteryShare is the visits whose last events wait for a charger.
	flatBatteryShare = 0.006
	visitsPerPhone   = 6
)

// An Event is one tap in the app.
type Event struct {
	ID, Phone       int
	Screen, Network string
	Time, Arrival   time.Time
}

// AppendJSON appends the event as one object. Its texts are plain words, which Go and JSON quote alike.
func (e Event) AppendJSON(dst []byte) []byte {
	return fmt.Appendf(dst, `{"id":"e%06d","time":%q,"arrival":%q,"phone":"p%04d","screen":%q,"network":%q}`,
		e.ID, timetext.FormatTime(e.Time.UnixMilli()), timetext.FormatTime(e.Arrival.UnixMilli()), e.Phone, e.Screen, e.Network)
}

// Day gives the events in their order of arrival. One seed always gives the same day.
func Day(seed uint64) []Event {
	s := simulation{random: rand.New(rand.NewPCG(seed, 0))}
	for s.phone = range Phones {
		for range visitsPerPhone {
			s.visit()
		}
		if float64(s.phone) < commuterShare*Phones {
			s.ride(s.around(8, 0.8))
			s.ride(s.around(17, 1.1))
		}
	}
	slices.SortFunc(s.events, func(a, b Event) int { return cmp.Or(a.Arrival.Compare(b.Arrival), a.ID-b.ID) })
	return s.events
}

type simulation struct {
	random *rand.Rand
	phone  int
	events []Event
}

// visit is a few taps above ground, mostly at lunch and in the evening.
func (s *simulation) visit() {
	at := [...]time.Time{s.around(12.5, 3.5), s.around(12.5, 2), s.around(20, 1.6)}[s.random.IntN(3)]
	network, taps := [...]string{"wifi", "wifi", "5g", "4g"}[s.random.IntN(4)], 2+s.random.IntN(9)
	var charged time.Time
	if s.random.Float64() < flatBatteryShare {
		charged = at.Add(s.between(15*time.Minute, 2*time.Hour))
	}
	for tap := range taps {
		if at = at.Add(s.between(2*time.Second, 40*time.Second)); tap < taps/2 {
			s.tap(at, at, network)
		} else {
			s.tap(at, charged, network)
		}
	}
}

// ride is tunnels and stations in turn. The phone keeps what is tapped in a tunnel until the next station.
func (s *simulation) ride(at time.Time) {
	for range 3 + s.random.IntN(4) {
		station := at.Add(s.between(time.Minute, LongestTunnel))
		for departure := station.Add(40 * time.Second); at.Before(departure); at = at.Add(s.between(10*time.Second, 2*time.Minute)) {
			s.tap(at, station, "metro")
		}
	}
}

// tap is sent when it is made, or when the phone is next online.
func (s *simulation) tap(at, online time.Time, network string) {
	if online.Before(at) {
		online = at
	}
	transit := time.Duration((40 + 200*s.random.ExpFloat64()) * float64(time.Millisecond))
	screen := [...]string{"feed", "feed", "feed", "search", "search", "checkout"}[s.random.IntN(6)]
	s.events = append(s.events, Event{len(s.events), s.phone, screen, network, at, online.Add(transit)})
}

// around gives a time near an hour of the day, early enough to finish by midnight.
func (s *simulation) around(hour, spread float64) time.Time {
	for {
		if h := hour + spread*s.random.NormFloat64(); 0 <= h && h < 23.5 {
			return Midnight.Add(time.Duration(h * float64(time.Hour)))
		}
	}
}

func (s *simulation) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)))
}
