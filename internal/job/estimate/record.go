package estimate

import (
	"cmp"
	"context"
	"errors"

	"github.com/tidemark-stream/tidemark/internal/advice/nowcast"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// loadDelays adds the events of a folder's record of delays, whose moment must be the tally's.
func (t *tally) loadDelays(ctx context.Context, dir string, summary *folder.Summary) error {
	events := t.set.New()
	add := func(d folder.Delay) error {
		at, r := nowcast.Position{Newest: int(d.Newest), Oldest: int(d.Oldest), Step: int(d.Step)}, wire.NewReader(d.Accumulator)
		if !at.Valid() {
			return errors.New("it is damaged: a window is out of range")
		}
		if t.depth == 0 {
			d.Key = nil
		}
		events.Reset()
		t.set.Read(&r, events)
		at.Cells(cmp.Or(t.depth, nowcast.MostWindows), func(back, column int) {
			t.set.Merge(t.cell(d.Key, int64(back), int64(column)), events)
		})
		return r.Err()
	}
	for _, file := range summary.Files {
		if !file.HoldsDelays() {
			continue
		}
		if err := folder.EachDelay(ctx, dir, file, add); err != nil {
			return err
		}
	}
	return nil
}

// loadArrivals adds the events of a live folder's record of arrivals, from an event time on.
func (t *tally) loadArrivals(ctx context.Context, dir string, summary *folder.Summary, from int64) error {
	extension, events := folder.KeyedArrivalsExtension, t.set.New()
	if t.depth == 0 {
		extension = folder.PooledArrivalsExtension
	}
	add := func(a folder.Arrival) error {
		if a.Time < from {
			return nil
		}
		r := wire.NewReader(a.Accumulator)
		events.Reset()
		t.set.Read(&r, events)
		t.frame.Place(a.Time, a.Step, cmp.Or(t.depth, nowcast.MostWindows), func(back, column int) {
			t.set.Merge(t.cell(a.Key, int64(back), int64(column)), events)
			if t.depth == 0 {
				t.overdue.AddMany(t.frame.Overdue(back, a.Step), events.Count)
			}
		})
		return r.Err()
	}
	for _, file := range summary.Files {
		if !file.Holds(extension) || file.To.Millis <= from {
			continue
		}
		if err := folder.EachArrival(ctx, dir, file, add); err != nil {
			return err
		}
	}
	return nil
}
