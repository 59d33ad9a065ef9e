package recompute

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Folder is a live folder that stores its events, as a summary has it. It is for one goroutine.
type Folder struct {
	store.Grid
	Run      folder.Run
	Summary  *folder.Summary
	Progress folder.Progress
	// Warnings tells of events that a later match has made unusable.
	Warnings []string

	// provisional leaves out what the job itself would: late events, late records that no replay has seen, and events that wait for a match.
	provisional bool
	segments    map[string]*store.Segment
	// tables keeps those that were last used in memory.
	tables []store.Loaded
}

// Open takes the summary of a folder whose progress has a store.
func Open(run folder.Run, summary *folder.Summary) (*Folder, error) {
	progress, err := folder.ProgressOf(summary)
	compiled, planErr := plan.Of(summary.Settings)
	return &Folder{Grid: store.Grid{Plan: compiled}, Run: run, Summary: summary, Progress: progress, segments: map[string]*store.Segment{}}, cmp.Or(err, planErr)
}

// open gives the segments of one kind that the events of some times may need.
func (f *Folder) open(ctx context.Context, extension, input string, times windowing.Spans) (segments []*store.Segment, _ error) {
	for _, file := range f.Summary.Files {
		if !file.Holds(extension) || file.Input != input || !store.Overlaps(times, store.SpanOf(file.Bounds())) {
			continue
		}
		if f.segments[file.Path] == nil {
			opened, err := store.OpenFiles(ctx, f.Run, []folder.File{file}, func(folder.File) bool { return true })
			if err != nil {
				return nil, err
			}
			f.segments[file.Path] = opened[0]
		}
		segments = append(segments, f.segments[file.Path])
	}
	return segments, nil
}

// cut divides some times into parts that each have about so many bytes of stored events and records.
func (f *Folder) cut(ctx context.Context, times windowing.Spans, size int64) (parts []eventtime.Span, _ error) {
	segments, err := f.open(ctx, folder.EventsExtension, "", times)
	for i := 0; i < len(f.Joins) && err == nil; i++ {
		var records []*store.Segment
		if records, err = f.open(ctx, folder.RecordsExtension, f.Joins[i].Name, times); !f.Joins[i].Search().Unlimited() {
			segments = append(segments, records...)
		}
	}
	var blocks [][2]int64
	for _, s := range segments {
		for own, bytes := range s.Blocks {
			if store.Overlaps(times, store.SpanOf(own)) {
				blocks = append(blocks, [2]int64{own.End, bytes})
			}
		}
	}
	slices.SortFunc(blocks, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	from, gathered := store.Everything.From, int64(0)
	for _, block := range blocks {
		gathered += block[1]
		if gathered >= size && block[0] > from {
			parts = append(parts, eventtime.Span{From: from, To: block[0]})
			from, gathered = block[0], 0
		}
	}
	return append(parts, eventtime.Span{From: from, To: store.Everything.To}), err
}

// isReplaced reports whether a backfill has hidden an entry of the job's own, or of a join.
func (f *Folder) isReplaced(input string, e *store.Entry) bool {
	for _, r := range f.Progress.Store.Replaced {
		if r.Input == input && r.Times.Overlaps(e.Moment()) && e.Serial.Compare(r.Before) < 0 {
			return true
		}
	}
	return false
}

// An eventReader takes stored events through their joins and their projection.
type eventReader struct {
	*Folder
	chain *plan.Chain
	// erased is nil unless a value has been forgotten.
	erased *erase.Lines
	take   func(*eventReader) error

	// The rest is of the batch in hand.
	events     []record.Stored
	watermarks []int64
	err        error
}

// sliceSize bounds the records of a join by time that are in memory at once.
const sliceSize = 32 << 20

// eachBatch calls take for the events of some times that count. They are in the reader's chain, with their watermarks.
func (f *Folder) eachBatch(ctx context.Context, times windowing.Spans, take func(*eventReader) error) error {
	chain, err := plan.NewChain(ctx, f.Progress.Store.Spec(f.Settings.Reading, record.FromStore))
	if err != nil {
		return err
	}
	r := &eventReader{Folder: f, chain: chain, take: take}
	if f.Summary.Forgotten != nil {
		r.erased = erase.NewLines(f.Summary)
	}
	if released := f.Progress.Store.Released; f.provisional && released.Known {
		times = store.Within(times, eventtime.Span{From: store.Everything.From, To: released.Millis})
	}
	parts, err := f.cut(ctx, times, sliceSize)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = r.read(ctx, store.Within(times, parts[i]))
	}
	return err
}

func (r *eventReader) read(ctx context.Context, times windowing.Spans) error {
	segments, err := r.open(ctx, folder.EventsExtension, "", times)
	if err != nil || segments == nil {
		return err
	}
	if err := r.useRecords(ctx, times); err != nil {
		return err
	}
	err = r.EachCounting(ctx, times, r.add)
	r.flush()
	return cmp.Or(err, r.err)
}

// EachCounting visits the stored events of some times that count.
func (f *Folder) EachCounting(ctx context.Context, times windowing.Spans, visit func(*store.Entry)) error {
	rulings, err := f.rulings(ctx, times)
	if err != nil {
		return err
	}
	segments, err := f.open(ctx, folder.EventsExtension, "", times)
	for i := 0; i < len(segments) && err == nil; i++ {
		err = segments[i].Each(ctx, times, func(e *store.Entry) {
			flags := e.Flags
			if ruling, ruled := rulings[e.Serial]; ruled {
				flags = ruling.flags
			}
			if flags&store.Void == 0 && !f.isReplaced("", e) && (!f.Amends() || e.Event().Effect == record.Counts) {
				visit(e)
			}
		})
	}
	return err
}

// EachRecord visits those of a join with a stream that the events of some times may match.
func (f *Folder) EachRecord(ctx context.Context, number int, events eventtime.Window, visit func(*store.Entry)) error {
	records, err := f.recordsOf(ctx, number, windowing.Spans{store.SpanOf(events)})
	for i := 0; i < len(records.Segments) && err == nil; i++ {
		err = records.Segments[i].Each(ctx, windowing.Spans{store.SpanOf(records.Join.Search().Records(events))}, func(e *store.Entry) {
			if _, counts := records.Rank(e); counts {
				visit(e)
			}
		})
	}
	return err
}

// A ruling stands until one of a later batch.
type ruling struct {
	serial folder.Serial
	flags  store.Flags
}

func (f *Folder) rulings(ctx context.Context, times windowing.Spans) (map[folder.Serial]ruling, error) {
	rulings := map[folder.Serial]ruling{}
	segments, err := f.open(ctx, folder.RulingsExtension, "", times)
	for i := 0; i < len(segments) && err == nil; i++ {
		err = segments[i].Each(ctx, times, func(e *store.Entry) {
			if event := store.ReadSerial(e.Body); e.Serial.Compare(rulings[event].serial) >= 0 {
				rulings[event] = ruling{e.Serial, e.Flags}
			}
		})
	}
	return rulings, err
}

// useRecords gives each join the records that the events of some times may match.
func (r *eventReader) useRecords(ctx context.Context, times windowing.Spans) error {
	var loaded []store.Loaded
	for i, join := range r.Joins {
		if join.Form == settings.Lookup {
			table, err := store.LoadTable(ctx, r.Run, join, r.Progress.Store.Sides[i].Table)
			if err != nil {
				return err
			}
			r.chain.Joins[i].Records, loaded = table.Table, append(loaded, table)
			continue
		}
		records, err := r.recordsOf(ctx, i, times)
		if err == nil {
			r.chain.Joins[i].Records, err = records.Table(ctx, times)
		}
		if err != nil {
			return err
		}
	}
	r.tables = loaded
	return nil
}

func (f *Folder) recordsOf(ctx context.Context, number int, times windowing.Spans) (store.Records, error) {
	join, state := f.Joins[number], f.Progress.Store
	if !state.Sides[number].Kind.IsStream() {
		listing, err := store.ReadListing(ctx, f.Run, state.Sides[number].Table)
		if err != nil {
			return store.Records{}, err
		}
		return listing.Records(ctx, f.Run, join, eventtime.Window{Start: times[0].From, End: times[len(times)-1].To})
	}
	segments, err := f.open(ctx, folder.RecordsExtension, join.Name, times)
	return store.Records{Join: join, Segments: segments, Rank: func(e *store.Entry) (int64, bool) {
		waits := f.provisional && e.Serial.Batch > 2*state.Replayed && record.Payload(e.Record().Payload).Is(record.Late)
		return e.Serial.Batch, !waits && !f.isReplaced(join.Name, e)
	}}, err
}

func (r *eventReader) add(e *store.Entry) {
	event, watermark := e.Event(), eventtime.BeginningOfTime
	if r.provisional {
		watermark = e.Watermark()
	}
	r.events, r.watermarks = append(r.events, event), append(r.watermarks, watermark)
	if len(r.events) == source.BatchRows {
		r.flush()
	}
}

func (r *eventReader) flush() {
	r.err = cmp.Or(r.err, r.chain.Resume(r.events, func(first int) error {
		events := &r.chain.Events
		events.Watermark = r.watermarks[first:]
		if r.erased != nil {
			events.Rows = slices.DeleteFunc(events.Rows, func(row int32) bool { return r.erased.Key(events.Keys.Of(row)) })
		}
		if len(r.chain.Rejected) > 0 && r.Warnings == nil {
			r.Warnings = []string{fmt.Sprintf("The results leave out events whose match in a join gives a value that can't be used, as where %s. "+
				"They count again once the other input is corrected.", r.chain.Rejected[0].Detail)}
		}
		return r.take(r)
	}))
	r.events, r.watermarks = r.events[:0], r.watermarks[:0]
}

// appendValues appends those of an event of the batch in hand.
func (r *eventReader) appendValues(dst []byte, row int32) []byte {
	dst = r.chain.AppendValues(dst, row)
	if r.erased != nil {
		dst, _ = r.erased.Blank.Values(dst)
	}
	return dst
}
