package recompute

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// mostWanted bounds the keys or ids that one search of the store is for.
const mostWanted = 1_000_000

// A locator finds the windows that changes touch.
type locator struct {
	*Folder
	keys, ids store.Wanted
	// stale has the windows of the events that are touched, and last the times that were last marked.
	stale windowing.Spans
	last  eventtime.Window
	// late has the windows that lack a late event.
	late    windowing.Spans
	rulings store.Pending
	// copies counts the events that the job couldn't check, and that have turned out to be duplicates.
	copies int64
}

// locate finds the windows that some files of changes make stale. Where an id has events that the job couldn't compare, it
// rules which counts.
func (l *locator) locate(ctx context.Context, changes []folder.File) error {
	for i, file := range changes {
		data, err := folder.ReadWhole(ctx, l.Run.DirOf(file), file)
		if err == nil {
			err = store.EachChange(data, l.add)
		}
		if err == nil && (i == len(changes)-1 || l.keys.Len()+l.ids.Len() >= mostWanted) {
			err = l.search(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *locator) add(c store.Change) {
	switch c.Kind {
	case store.OfTimes:
		l.stale.Add(l.Of(c.Times))
	case store.OfLate:
		l.late.Add(l.OfLate(c.Times.Start, c.Times.End))
	case store.OfKey:
		l.keys.Add(c)
	case store.OfID:
		l.ids.Add(c)
	}
}

// touch marks the windows of an event. Sessions that are close are marked together, so that the set stays small.
func (l *locator) touch(t int64) {
	if l.last.Start <= t && t < l.last.End {
		return
	}
	l.last = eventtime.Window{Start: t, End: t + 1}
	if l.Sessions() {
		step := l.Rules.Windows.Size().Milliseconds()/16 + 1
		l.last.Start = t - (t%step+step)%step
		l.last.End = l.last.Start + step
	}
	l.stale.Add(l.Of(l.last))
}

func (l *locator) search(ctx context.Context) error {
	if err := l.each(ctx, &l.keys, func(e *store.Entry) { l.touch(e.Time) }); err != nil {
		return err
	}
	var found []candidate
	err := l.each(ctx, &l.ids, func(e *store.Entry) {
		event := e.Event()
		event.Number, event.Fields = bytes.Clone(event.Number), nil
		hidden := event.Effect == record.Counts && l.isReplaced("", e)
		found = append(found, candidate{new(wire.NewReader(e.Key(store.IDKey))).Hash(), e.Serial, e.Flags, hidden, event})
	})
	slices.SortFunc(found, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.id.Hi, b.id.Hi), cmp.Compare(a.id.Lo, b.id.Lo), a.serial.Compare(b.serial))
	})
	for first, end := 0, 0; first < len(found); first = end {
		for end < len(found) && found[end].id == found[first].id {
			end++
		}
		l.rule(found[first:end])
	}
	l.keys, l.ids = store.Wanted{}, store.Wanted{}
	return err
}

func (l *locator) each(ctx context.Context, wanted *store.Wanted, visit func(*store.Entry)) error {
	if wanted.Len() == 0 {
		return nil
	}
	segments, err := l.open(ctx, folder.EventsExtension, "", windowing.Spans{store.SpanOf(wanted.Times())})
	for i := 0; i < len(segments) && err == nil; i++ {
		err = segments[i].Search(ctx, wanted, visit)
	}
	return err
}

// A candidate is one of the stored events of an id.
type candidate struct {
	id     wire.Hash
	serial folder.Serial
	flags  store.Flags
	// hidden says that a backfill has replaced it.
	hidden bool
	record.Stored
}

// rule takes an id's events in the order of their arrival. The job's own rulings stand if it has had them all in memory, and none was late.
func (l *locator) rule(all []candidate) {
	unsure := func(c candidate) bool { return !l.Amends() || c.flags != 0 }
	if all[0].flags&store.Void == 0 && !slices.ContainsFunc(all[1:], unsure) {
		return
	}
	all = slices.DeleteFunc(all, func(c candidate) bool { return c.hidden })
	counts := 0
	if l.Amends() {
		counts = l.greatest(all)
	}
	for i, c := range all {
		ruling := store.RulingOn(c.Time.Millis, c.serial, store.Void)
		if i == counts {
			ruling.Flags = 0
		}
		if i != counts && !l.Amends() && c.serial.Batch > 2*l.Progress.Store.Replayed {
			l.copies++
		}
		if c.Effect == record.Counts {
			ruling.Serial = l.OwnSerial()
			l.rulings.AddRuling(&ruling)
			l.touch(c.Time.Millis)
		}
	}
}

// OwnSerial comes after all that the folder has, and before the job's next batch.
func (f *Folder) OwnSerial() folder.Serial {
	return folder.Serial{Batch: 2*f.Progress.Batch + 1, N: int64(f.Summary.Generation) << 32}
}

// greatest gives the place of the version that counts, unless it removes its id.
func (l *locator) greatest(versions []candidate) (place int) {
	amendments := core.NewAmendments[struct{}](l.Rules)
	for i, c := range versions {
		if amendments.Supersedes(wire.Hash{}, c.Number, c.Content) {
			place = i
		}
	}
	return place
}
