package scan

import (
	"cmp"
	"context"

	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Events is a batch of a range's events, with no duplicate among them. It lasts only for its visit.
type Events struct {
	core.Events
	Values aggregate.Values
	Place  func(row int32) Place
}

// EachBatch visits the range's events in arrival order, with the watermarks that the rules give them.
func (s ArrivalRange) EachBatch(ctx context.Context, rules windowing.Rules, visit func(*Events) error) (trace Trace, err error) {
	if s.Unstored != nil {
		s.reading, err = s.Unstored.open(ctx)
		if err != nil {
			return trace, err
		}
		defer s.reading.close()
		for stored := s.Unstored.Job.leadRows(); stored > 0 && s.reading.more(); {
			moving, _ := s.reading.take(stored)
			stored -= len(moving)
		}
	}
	if s.reading != nil {
		return s.eachRead(rules, visit)
	}
	stored := newStoredEvents(visit)
	trace, err = s.Each(ctx, func(row *Row, latest int64) {
		if !row.Duplicate {
			stored.add(row, rules.Watermark(latest))
		}
	})
	stored.flush()
	return trace, cmp.Or(err, stored.err)
}

// eachRead gives the events as they are read, and so with their values in columns.
func (s ArrivalRange) eachRead(rules windowing.Rules, visit func(*Events) error) (Trace, error) {
	r, stamped := s.reading, stamper{latest: &s.Latest}
	events, watermarks := &Events{Values: r.chain.Values, Place: r.place}, make([]int64, source.BatchRows)
	for r.more() {
		moving, rows := r.take(allRows)
		events.Events = r.chain.Events
		events.Rows, events.Watermark = rows, watermarks
		stamped.batch(events, moving, rules)
		if err := visit(events); err != nil {
			return stamped.Trace, err
		}
	}
	return stamped.Trace, r.err
}

// storedEvents makes batches of rows.
type storedEvents struct {
	Events
	values aggregate.Encoded
	places [source.BatchRows]Place
	visit  func(*Events) error
	err    error
}

// mostStoredBytes ends a batch early, since a key or a value can be large.
const mostStoredBytes = 1 << 20

func newStoredEvents(visit func(*Events) error) *storedEvents {
	s := &storedEvents{visit: visit}
	s.Time, s.Watermark, s.Arrival = wire.Resized(s.Time, source.BatchRows), wire.Resized(s.Watermark, source.BatchRows), wire.Resized(s.Arrival, source.BatchRows)
	s.Values, s.Place = &s.values, func(row int32) Place { return s.places[row] }
	s.flush()
	return s
}

func (s *storedEvents) add(row *Row, watermark int64) {
	n := int32(len(s.Rows))
	s.Rows = append(s.Rows, n)
	s.Time[n], s.Watermark[n], s.Arrival[n], s.places[n] = row.Time, watermark, row.Arrival, row.Place
	s.Keys.ByRow.Set(n, row.Key)
	s.values.Set(n, row.Values)
	if len(s.Rows) == source.BatchRows || len(s.Keys.ByRow.Text)+len(s.values.Text) > mostStoredBytes {
		s.flush()
	}
}

func (s *storedEvents) flush() {
	if len(s.Rows) > 0 && s.err == nil {
		s.err = s.visit(&s.Events)
	}
	s.Rows = s.Rows[:0]
	s.Keys.ByRow.Reset(source.BatchRows)
	s.values.Reset(source.BatchRows)
}
