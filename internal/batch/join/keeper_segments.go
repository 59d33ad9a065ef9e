package join

import (
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// rewrite writes each segment that is chosen again, with the entries that edit keeps.
func (r *refresh) rewrite(ctx context.Context, chosen func(folder.File) bool, edit func(*store.Entry) bool) error {
	segments := r.next.Segments
	r.next.Segments = nil
	for _, file := range segments {
		if !chosen(file) {
			r.next.Segments = append(r.next.Segments, file)
			continue
		}
		entries, err := store.ReadAll(ctx, r.Run, []folder.File{file}, edit)
		if err == nil {
			err = r.writeSegment(ctx, entries)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dropRows takes out those of the files that have been corrected.
func (s *settlement) dropRows(ctx context.Context) error {
	var times windowing.Spans
	for _, file := range s.old.Files {
		if s.dropped[file.Number] {
			times.Add(store.SpanOf(file.Times))
		}
	}
	return s.rewrite(ctx, func(file folder.File) bool { return store.Overlaps(times, store.SpanOf(file.Bounds())) }, func(e *store.Entry) bool {
		if s.dropped[e.Serial.Batch] {
			s.count(e.Record(), -1)
		}
		return !s.dropped[e.Serial.Batch]
	})
}

// mostSmallSegments is how many may gather before they are joined.
const mostSmallSegments = 8

// tidy lets go of the records that no event needs any more, and joins small segments.
func (r *refresh) tidy(ctx context.Context) error {
	if cutOff := r.keeper.ExpiredBefore; cutOff.Known && cutOff != r.old.ThinnedAt {
		if err := r.thin(ctx, cutOff.Millis); err != nil {
			return err
		}
		r.next.ThinnedAt = cutOff
	}
	isSmall := func(file folder.File) bool { return file.Bytes < store.FullSegment/mostSmallSegments }
	if len(slices.DeleteFunc(slices.Clone(r.next.Segments), func(file folder.File) bool { return !isSmall(file) })) < mostSmallSegments {
		return nil
	}
	entries, err := r.takeOut(ctx, isSmall)
	if err != nil {
		return err
	}
	return r.writeSegment(ctx, entries)
}

// takeOut gives the entries of some segments, which the next listing then lacks.
func (r *refresh) takeOut(ctx context.Context, chosen func(folder.File) bool) ([]byte, error) {
	taken := slices.DeleteFunc(slices.Clone(r.next.Segments), func(file folder.File) bool { return !chosen(file) })
	r.next.Segments = slices.DeleteFunc(slices.Clone(r.next.Segments), chosen)
	return store.ReadAll(ctx, r.Run, taken, nil)
}

// thin goes through a segment once half of its time has expired, so that each record is copied a few times at most.
func (r *refresh) thin(ctx context.Context, cutOff int64) error {
	reach := r.join.Search()
	needed := cutOff
	if !reach.Unlimited() {
		needed = reach.Records(eventtime.Window{Start: cutOff}).Start
	}
	entries, err := r.takeOut(ctx, func(file folder.File) bool { return file.From.Millis+(file.To.Millis-file.From.Millis)/2 < needed })
	if err == nil {
		entries, err = store.Thin(entries, reach, cutOff)
	}
	if err != nil {
		return err
	}
	held := map[int64]bool{}
	_ = store.EachEntry(entries, func(e *store.Entry) { held[e.Serial.Batch] = true }) // Thin has just written them.
	r.next.Listing.Files = slices.DeleteFunc(r.next.Listing.Files, func(file store.TableFile) bool {
		inOthers := slices.ContainsFunc(r.next.Segments, func(segment folder.File) bool { return segment.Bounds().Overlaps(file.Times) })
		gone := file.Former && !held[file.Number] && !inOthers
		if gone {
			r.next.Retired.Add(file.Tally)
		}
		return gone
	})
	return r.writeSegment(ctx, entries)
}
