package stream

import (
	"context"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// An inTurn reads the ranges that it plans itself, one after another.
type inTurn struct {
	*Planner
	turns
	outage error
}

// turns is its position.
type turns struct {
	Plan    []byte
	Offsets map[Partition]Offset
	// Left is what has been planned, and couldn't be fetched yet.
	Left []Range
}

// OpenInTurn is [Source.Open] for a job that needs the messages themselves, even those of a log.
func OpenInTurn(ctx context.Context, source Source, options Options, position []byte) (_ Reader, err error) {
	log, isLog := source.(Log)
	if !isLog {
		return source.Open(ctx, position)
	}
	r := new(inTurn)
	if position != nil {
		if r.turns, err = wire.Decode[turns](position); err != nil {
			return nil, err
		}
	}
	if r.Offsets == nil {
		r.Offsets = map[Partition]Offset{}
	}
	if r.Planner, err = NewPlanner(ctx, log, options, r.turns.Plan); err != nil {
		return nil, err
	}
	r.Committed(slices.Collect(maps.Values(r.Offsets)))
	return r, nil
}

func (r *inTurn) Read(ctx context.Context, handle Handler) error {
	if err := r.Planner.Read(ctx, nil); err != nil {
		return err
	}
	if len(r.Left) == 0 {
		r.Left = r.Planner.Plan(eventtime.Unlimited)
	}
	for r.outage = nil; len(r.Left) > 0 && r.outage == nil; {
		next := &r.Left[0]
		offset, found := r.Offsets[next.Partition]
		if !found {
			offset = Offset{Partition: next.Partition, Latest: eventtime.BeginningOfTime}
		}
		err := ReadSome(ctx, &offset, r.client, *next, r.options.SkipLost, handle)
		if IsUnavailable(err) {
			r.outage, r.behind = err, false // The next Read waits a while.
			break
		} else if err != nil {
			return err
		}
		r.Offsets[next.Partition], next.From = offset, offset.Next
		if next.From >= next.To {
			r.Left = r.Left[1:]
		}
	}
	r.Committed(slices.Collect(maps.Values(r.Offsets)))
	return nil
}

func (r *inTurn) Status() Status {
	status := r.Planner.Status()
	for _, left := range r.Left {
		status.Backlog, status.Ended = status.Backlog+left.To-left.From, false
	}
	if r.outage != nil {
		status.Hold, status.Detail = Connecting, r.outage.Error()
	}
	return status
}

func (r *inTurn) Position() []byte {
	r.turns.Plan = r.Planner.Position()
	return wire.Encode(r.turns)
}
