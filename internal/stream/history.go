package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Checker is a [Source] that can tell, without taking a message, whether its inputs are there.
type Checker interface {
	Check(ctx context.Context) error
}

// ErrUnknownTopic is in the [UnavailableError] of a topic that may have just been made. A [LogClient] gives it only for a while.
var ErrUnknownTopic = errors.New("the broker doesn't know it")

const askAgainAfter = 200 * time.Millisecond

// Check fails if a source is known to be unusable, or a log can't be reached.
func Check(ctx context.Context, source Source) error {
	switch source := source.(type) {
	case Checker:
		return source.Check(ctx)
	case Log:
		client, err := source.Connect(ctx)
		if err != nil {
			return err
		}
		defer client.Close()
		for _, err = client.Partitions(ctx); errors.Is(err, ErrUnknownTopic) && ctx.Err() == nil; _, err = client.Partitions(ctx) {
			time.Sleep(askAgainAfter)
		}
		return err
	}
	return nil
}

// A Rereader is a [Source] other than a log whose messages may still be there after they were read.
type Rereader interface {
	// CheckHistory fails unless reading from the start would give all that was read up to a [Reader.Position].
	CheckHistory(position []byte) error
}

// CheckHistory fails, and says why, unless a source still has all that was read of it. A log needs the offsets, and
// the position if there is one.
func CheckHistory(ctx context.Context, source Source, position []byte, offsets []Offset) error {
	switch source := source.(type) {
	case Rereader:
		return source.CheckHistory(position)
	case Log:
		return checkLogHistory(ctx, source, position, offsets)
	}
	return errors.New("its source delivers each message only once")
}

func checkLogHistory(ctx context.Context, log Log, position []byte, offsets []Offset) error {
	p, err := NewPlanner(ctx, log, Options{}, position)
	if err != nil {
		return err
	}
	defer p.Close()
	extents, err := p.client.Partitions(ctx)
	if err != nil {
		return err
	}
	earliest, err := offsetsOf(ctx, p.client, Earliest, extents)
	if err != nil {
		return err
	}
	for _, read := range offsets {
		at := slices.IndexFunc(extents, func(e Extent) bool { return e.Partition == read.Partition })
		planned := cmp.Or(p.byName[read.Partition], new(plannedPartition))
		switch {
		case read.Records == 0:
		case at < 0 || extents[at].End < read.Next || planned.TopicID != "" && planned.TopicID != extents[at].TopicID:
			return fmt.Errorf("%v is no longer the one that was read", read.Partition)
		case earliest[read.Partition] > planned.First:
			return fmt.Errorf("%v has dropped its records before offset %d", read.Partition, earliest[read.Partition])
		}
	}
	return nil
}
