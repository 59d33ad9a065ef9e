package erase

import (
	"bytes"
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Stored finds forgotten values in stored events, and in the records of joins. It is for one goroutine.
type Stored struct {
	*Lines
	projection *record.Projection
	// sides has the lines of each join.
	sides []*Lines
}

// NewStored gives nil if the summary has nothing forgotten.
func NewStored(summary *folder.Summary) *Stored {
	spec := record.Spec{Reading: summary.Settings.Reading}
	spec.Keys = summary.KeyFields()
	projection, err := record.NewProjection(spec)
	if err != nil || len(summary.Forgotten) == 0 { // Whatever runs the job reports the fault.
		return nil
	}
	s := &Stored{Lines: NewLines(summary), projection: projection}
	for _, join := range projection.Joins {
		s.sides = append(s.sides, newLines(summary, join.Name))
	}
	return s
}

func (s *Stored) isForgotten(field string, text []byte) bool {
	for i, name := range s.Fields {
		if len(text) > 0 && jsonfields.Alike([]byte(field), name) && (s.Value(i, text) || s.Value(i, record.AppendWhole(nil, text))) {
			return true
		}
	}
	return false
}

// keyHolds tests a key of a join.
func (s *Stored) keyHolds(join *record.Join, key []byte) bool {
	values := wire.NewReader(key)
	for i, own := range join.On {
		if value := values.Bytes(); s.isForgotten(own, value) || s.isForgotten(join.Name+"."+join.Other[i], value) {
			return true
		}
	}
	return false
}

// Event reports whether a stored event holds a forgotten value. The receiver may be nil.
func (s *Stored) Event(e *store.Entry) bool {
	if s == nil {
		return false
	}
	for i := range s.projection.Joins {
		if s.keyHolds(&s.projection.Joins[i], e.Key(i+1)) {
			return true
		}
	}
	return s.projection.Holds(e.Event(), s.isForgotten)
}

// Match gives the payload of a join's record without its forgotten values, or nil if it has none.
func (s *Stored) Match(number int, payload record.Payload) record.Payload {
	return s.projection.Blank(&s.projection.Joins[number], payload, s.isForgotten)
}

// Row takes the forgotten values out of a join's record. One whose key is forgotten is not to be kept. The receiver may be nil.
func (s *Stored) Row(number int, row *timeindex.Row) (keep, changed bool) {
	if s == nil {
		return true, false
	}
	if s.keyHolds(&s.projection.Joins[number], row.Key) {
		return false, true
	}
	blanked := s.Match(number, row.Payload)
	if blanked != nil {
		row.Payload = blanked
	}
	return true, blanked != nil
}

// Line tests a line of late/ or rejected/ that has a record of a join. The receiver may be nil.
func (s *Stored) Line(number int, area folder.Area, line []byte) (found bool) {
	switch line = bytes.TrimSpace(line); {
	case s == nil:
	case area == folder.Late:
		found, _ = s.sides[number].Late(line) // The job has just written it.
	default:
		found, _, _ = s.sides[number].Rejected(line)
	}
	return found
}

// NumberOf gives the place of a join, or -1 for the job's own input.
func (s *Stored) NumberOf(input string) int {
	return slices.IndexFunc(s.projection.Joins, func(j record.Join) bool { return j.Name == input })
}

// Entries gives an edit for the entries of an input, which counts those that it changes or drops.
func (s *Stored) Entries(input string, erased *int64) func(*store.Entry) bool {
	number := s.NumberOf(input)
	return func(e *store.Entry) (keep bool) {
		changed := number < 0 && s.Event(e)
		if keep = !changed; number >= 0 {
			row := e.Record()
			keep, changed = s.Row(number, &row)
			e.Body = row.Append(nil)
		}
		if changed {
			*erased++
		}
		return keep
	}
}

func (r rewriter) entries(ctx context.Context, erased *int64, match *Stored, stale *store.Pending) error {
	before, edit := *erased, match.Entries(r.file.Input, erased)
	entries, err := store.ReadAll(ctx, r.run, []folder.File{*r.file}, func(e *store.Entry) bool {
		keep := edit(e)
		if !keep && r.file.Input == "" {
			stale.MarkStale(e.Moment())
		}
		return keep
	})
	if err != nil || *erased == before {
		return err
	}
	written, err := store.WriteInPlaceOf(r.create(ctx, folder.State), entries, []folder.File{*r.file})
	r.file.Path, r.file.Bytes, r.file.Records, r.file.CRC32C = written.Path, written.Bytes, written.Records, written.CRC32C
	return err
}

// markStale has a live folder's job, or its next replay, compute the windows of some times again.
func markStale(summary *folder.Summary, times windowing.Spans) error {
	progress, err := folder.ProgressOf(summary)
	if err != nil || progress.Store == nil {
		return err
	}
	compiled, _ := plan.Of(summary.Settings) // The job has run with them.
	progress.Store.Stale = store.Coarsen(store.Union(progress.Store.Stale, store.Grid{Plan: compiled}.OfAll(times)))
	return progress.StoreIn(summary)
}
