// Package evidence tells whether new content under an old name corrects the old records, or follows them.
package evidence

import (
	"slices"

	"github.com/tidemark-stream/tidemark/internal/batch/scan"
)

// A Sighting is what tells an event again in other content: its id, which is 0 if it has none, and its time.
type Sighting struct {
	ID   uint64
	Time int64
}

// Evidence is what new content shows of the old content whose place it has taken.
type Evidence struct {
	// Again says that most of the old events are in it.
	Again bool
	// Rolls says that it also lacks the oldest and has newer ones, as the next copy of a rolling export does.
	Rolls, LacksOldest bool
	// ByID says that events were told by their ids. Otherwise, Weak says that the old ones all have one time, such as a
	// date, which other events would have too.
	ByID, Weak bool
}

func hasID(s Sighting) bool { return s.ID != 0 }

// Compare goes by id if both have ids, and otherwise by time. By time, a new event stands for one old event.
func Compare(old, now []Sighting) (e Evidence) {
	e.ByID = slices.ContainsFunc(old, hasID) && slices.ContainsFunc(now, hasID)
	identity := func(s Sighting) Sighting {
		if e.ByID && hasID(s) {
			return Sighting{ID: s.ID}
		}
		return Sighting{Time: s.Time}
	}
	var span scan.TimeSpan
	inOld, unclaimed := map[Sighting]bool{}, map[Sighting]int{}
	for _, s := range old {
		inOld[identity(s)] = true
		span.Add(s.Time)
	}
	for _, s := range now {
		unclaimed[identity(s)]++
	}
	distinctFound := 0
	for s := range inOld {
		distinctFound += min(1, unclaimed[s])
	}
	found := 0
	for i, s := range old {
		if unclaimed[identity(s)] == 0 {
			e.LacksOldest = e.LacksOldest || i == 0 || s.Time == span.Least
			continue
		}
		found++
		if !hasID(identity(s)) {
			unclaimed[identity(s)]--
		}
	}
	hasNewer := slices.ContainsFunc(now, func(s Sighting) bool {
		isNew := !inOld[identity(s)] || !hasID(identity(s)) && unclaimed[identity(s)] > 0
		return isNew && s.Time >= span.Greatest
	})
	e.Weak = !e.ByID && len(inOld) == 1
	// A batch that had each event several times is corrected by one that has most of its times, and little else.
	thinned := !e.Weak && 2*distinctFound > len(inOld) && 2*found > len(now)
	e.Again = 2*found > len(old) || thinned
	e.Rolls = e.Again && e.LacksOldest && hasNewer
	return e
}

// Without takes one sighting out of all for each of some others.
func Without(all, others []Sighting) []Sighting {
	left := map[Sighting]int{}
	for _, s := range others {
		left[s]++
	}
	return slices.DeleteFunc(all, func(s Sighting) bool {
		left[s]--
		return left[s] >= 0
	})
}
