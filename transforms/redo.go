package transforms

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Redo is one step of an incremental job.
type Redo[T any] struct {
	// Session gives an element's session id, and is required.
	Session func(T) string
	// Cursor gives the time that the job advances by, such as when the element was collected. It is required.
	Cursor func(T) time.Time
	// ID, if set, keeps of the elements with one id only the earliest by Cursor, then by Time.
	ID   func(T) string
	Time func(T) time.Time

	// From and To are the step's range of Cursor, both included.
	From, To time.Time
	// MaxLength is how long after a session's first element, by Cursor, another may come. Default: no limit.
	MaxLength time.Duration
}

// Redone is what [RedoSessions] gives.
type Redone struct {
	// Sessions holds KV<string, T>: all that counts in each session that is redone, ready for beam.CombinePerKey.
	Sessions beam.PCollection
	// OverLong holds the T of those sessions that came after MaxLength.
	OverLong beam.PCollection
	// NoSession holds the T in the range that have the empty session id, and those whose Cursor is zero.
	NoSession beam.PCollection
	// Duplicates holds the T of redone sessions whose id an earlier element has, in any session.
	Duplicates beam.PCollection
}

// RedoSessions picks from a bounded PCollection<T> every session that has an element in the range, whole: with all
// its elements up to the range's end, however old they are. So an element that was sent late corrects its session
// and no other. The counters are sessions_redone, over_long, no_session and duplicate.
func RedoSessions[T any](s beam.Scope, history beam.PCollection, redo Redo[T]) (out Redone, err error) {
	s = s.Scope("tidemark.RedoSessions")
	faults := []error{checkInput[T](history)}
	fn := &bySessionFn[T]{
		Session: coders.FuncOf("Session", redo.Session, &faults),
		Cursor:  coders.FuncOf("Cursor", redo.Cursor, &faults),
		ID:      coders.FuncOf("ID", redo.ID, &faults),
		Time:    coders.FuncOf("Time", redo.Time, &faults),
		From:    redo.From.UnixMilli(), To: redo.To.UnixMilli(),
		meter: blocks.NewMeter(s),
	}
	if redo.Session == nil || redo.Cursor == nil {
		faults = append(faults, errors.New("both Session and Cursor are required"))
	}
	if redo.To.IsZero() || redo.To.Before(redo.From) || redo.MaxLength < 0 {
		faults = append(faults, fmt.Errorf("the range is %v to %v and MaxLength is %v; neither may run backwards", redo.From, redo.To, redo.MaxLength))
	}
	if history.IsValid() && !blocks.IsBounded(history) {
		faults = append(faults, errors.New("the input is a stream; for its sessions, use transforms.Aggregate"))
	}
	if err := errors.Join(faults...); err != nil {
		return out, fmt.Errorf("transforms.RedoSessions: %w", err)
	}
	bySession, noSession := beam.ParDo2(s, fn, inGlobalWindow(s, history))
	longest := cmp.Or(redo.MaxLength, eventtime.Unlimited)
	byID, overLong := beam.ParDo2(s, &redoFn[T]{From: fn.From, MaxLength: longest, meter: blocks.NewMeter(s)}, beam.GroupByKey(s, bySession))
	sessions, duplicates := beam.ParDo2(s, &firstOfIDFn[T]{meter: blocks.NewMeter(s)}, beam.GroupByKey(s, byID))
	return Redone{Sessions: sessions, OverLong: overLong, NoSession: noSession, Duplicates: duplicates}, nil
}

// A sessionEvent is an element of the history.
type sessionEvent struct {
	Session, ID string
	Rank        windowing.Rank
	Body        []byte
	// Untouched marks one whose session isn't redone. It is there only to keep its id from a later copy.
	Untouched bool
}

type bySessionFn[T any] struct {
	Session, ID  coders.Func[func(T) string]
	Cursor, Time coders.Func[func(T) time.Time]
	From, To     int64

	coder coders.Coder[T]
	meter blocks.Meter
}

func (f *bySessionFn[T]) ProcessElement(ctx context.Context, element T, emit func(string, sessionEvent), noSession func(T)) (err error) {
	cursor := f.Cursor.Get()(element)
	e := sessionEvent{Session: f.Session.Get()(element), Rank: windowing.Rank{Cursor: cursor.UnixMilli()}}
	switch {
	case cursor.IsZero() || e.Session == "" && f.From <= e.Rank.Cursor && e.Rank.Cursor <= f.To:
		f.meter.Count(ctx, "no_session", 1)
		noSession(element)
	case e.Session != "" && e.Rank.Cursor <= f.To:
		if f.ID.Get() != nil {
			e.ID = f.ID.Get()(element)
		}
		if f.Time.Get() != nil {
			e.Rank.Time = f.Time.Get()(element).UnixMilli()
		}
		e.Body, err = f.coder.Encode(element)
		emit(e.Session, e)
	}
	return err
}

// redoFn keys the events by id or, lacking one, by session.
type redoFn[T any] struct {
	From      int64
	MaxLength time.Duration
	coder     coders.Coder[T]
	meter     blocks.Meter
}

func (f *redoFn[T]) ProcessElement(ctx context.Context, session string, next func(*sessionEvent) bool, emit func(string, sessionEvent), overLong func(T)) error {
	events := byCursor(next)
	untouched := events[len(events)-1].Rank.Cursor < f.From
	if !untouched {
		f.meter.Count(ctx, "sessions_redone", 1)
	}
	for _, e := range events {
		tooLate := windowing.OverLong(e.Rank.Cursor, events[0].Rank.Cursor, f.MaxLength)
		if !tooLate && (!untouched || e.ID != "") {
			e.Untouched = untouched
			emit(cmp.Or(e.ID, session), e)
		}
		if !tooLate || untouched {
			continue
		}
		element, err := f.coder.Decode(e.Body)
		if err != nil {
			return err
		}
		f.meter.Count(ctx, "over_long", 1)
		overLong(element)
	}
	return nil
}

type firstOfIDFn[T any] struct {
	coder coders.Coder[T]
	meter blocks.Meter
}

func (f *firstOfIDFn[T]) ProcessElement(ctx context.Context, _ string, next func(*sessionEvent) bool, emit func(string, T), duplicate func(T)) error {
	var seen core.Duplicates[struct{}]
	for _, e := range byCursor(next) {
		repeated := false
		if e.ID != "" {
			_, repeated = seen.Of(blocks.HashID(e.ID))
		}
		if e.Untouched {
			continue
		}
		element, err := f.coder.Decode(e.Body)
		switch {
		case err != nil:
			return err
		case repeated:
			f.meter.Count(ctx, "duplicate", 1)
			duplicate(element)
		default:
			emit(e.Session, element)
		}
	}
	return nil
}

func byCursor(next func(*sessionEvent) bool) (events []sessionEvent) {
	for e := (sessionEvent{}); next(&e); {
		events = append(events, e)
	}
	slices.SortFunc(events, func(a, b sessionEvent) int {
		return cmp.Or(a.Rank.Compare(b.Rank), bytes.Compare(a.Body, b.Body))
	})
	return events
}
