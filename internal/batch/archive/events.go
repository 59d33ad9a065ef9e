package archive

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

func (im *Import) takeEvents(ctx context.Context) error {
	counting, err := im.chooseVersions(ctx)
	if err != nil {
		return err
	}
	ids := map[folder.StoredID]bool{}
	err = im.read(ctx, func(p *record.Projection, row int32, place int64) {
		id, t := p.ID(row), p.Events.Time[row]
		if counting != nil {
			id = p.Versions[row].ID
		}
		removes := counting != nil && p.Versions[row].Effect != record.Counts
		if counting != nil && counting[id] != place || !removes && (!im.holds(t) || ids[folder.StoredID{ID: id, Time: t}]) {
			return
		}
		im.entry.SetEvent(p, row, id)
		if removes { // It keeps an earlier version that comes again from counting.
			im.entry.Time = im.Times.End - 1
		} else {
			im.count(t, 1)
		}
		if id != (wire.Hash{}) {
			ids[folder.StoredID{ID: id, Time: t}] = true
		}
		im.add(&im.entry)
	})
	if err != nil {
		return err
	}
	return im.compare(ctx, ids)
}

func (im *Import) add(e *store.Entry) {
	e.Serial, e.Behind, e.Flags = im.nextSerial(), 0, 0
	if im.Amends() { // The folder may have a greater version of the id, at another time.
		e.Flags = store.First
		im.pending.AddChange(store.ChangeOfID(e, store.AllTime))
	}
	im.pending.AddEvent(e)
}

// chooseVersions gives the place in the archive of each id's greatest version, or nil in a job with none.
func (im *Import) chooseVersions(ctx context.Context) (map[wire.Hash]int64, error) {
	if !im.Amends() {
		return nil, nil
	}
	counting, amendments := map[wire.Hash]int64{}, core.NewAmendments[struct{}](im.Rules)
	return counting, im.read(ctx, func(p *record.Projection, row int32, place int64) {
		if v := &p.Versions[row]; amendments.Supersedes(v.ID, v.Number, v.Content) {
			counting[v.ID] = place
		}
	})
}

// read visits the events that hold no forgotten value, each with its place in the archive.
func (im *Import) read(ctx context.Context, visit func(p *record.Projection, row int32, place int64)) (err error) {
	erased := erase.NewStored(im.Summary)
	im.Scanned, err = Read(ctx, im.Events, im.spec(record.BeforeJoins), func(p *record.Projection, before int64) error {
		for _, row := range p.Events.Rows {
			if erased != nil {
				im.entry.SetEvent(p, row, wire.Hash{})
			}
			if !erased.Event(&im.entry) {
				visit(p, row, before+int64(row))
			}
		}
		for _, row := range p.Moving {
			if t := p.Events.Time[row]; im.holds(t) && t > im.Greatest.Or(windowing.NoTime) {
				im.Greatest = settings.At(t)
			}
		}
		return im.flush(ctx, store.FullSegment)
	})
	return err
}

// partOf gives the times within which events are counted together: a window, or with sessions an hour.
func (im *Import) partOf(t int64) eventtime.Window {
	if hour := time.Hour.Milliseconds(); im.Sessions() {
		start := t - (t%hour+hour)%hour
		return eventtime.Window{Start: start, End: start + hour}
	}
	return im.Rules.Windows.At(im.Rules.Windows.Of(t).To - 1)
}

func (im *Import) count(t int64, side int) {
	start := im.partOf(t).Start
	counts := im.balance[start]
	counts[side]++
	im.balance[start] = counts
}

// compare goes through the events that the archive replaces. A late one with an id that it lacks may have come since it was made,
// and so stays.
func (im *Import) compare(ctx context.Context, archived map[folder.StoredID]bool) error {
	err := im.EachCounting(ctx, windowing.Spans{store.SpanOf(im.Times)}, func(e *store.Entry) {
		id := wire.NewReader(e.Key(store.IDKey))
		if id.More() && e.Behind > im.Rules.Corrections.Milliseconds() && !archived[folder.StoredID{ID: id.Hash(), Time: e.Time}] {
			im.add(new(*e))
		} else {
			im.count(e.Time, 0)
		}
	})
	for _, start := range slices.Sorted(maps.Keys(im.balance)) {
		if counts := im.balance[start]; counts[1] < counts[0] {
			im.Lack(im.partOf(start), "event", counts[0], counts[1])
		}
	}
	return err
}

// Lack adds to Lacking.
func (im *Import) Lack(times eventtime.Window, unit string, has, gets int64) {
	im.Lacking = append(im.Lacking, fmt.Sprintf("%s to %s has %s, and would get %s",
		timetext.FormatTime(max(times.Start, eventtime.EarliestTime)), timetext.FormatTime(times.End), textfmt.Count(has, unit), textfmt.Number(gets)))
}
