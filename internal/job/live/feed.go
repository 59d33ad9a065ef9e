package live

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
)

// An item is the payload of an event that has been read from a block.
type item struct {
	kind         kind
	body, values []byte
}

// A place is where a queued item stands in its input.
type place struct {
	watermark, sequence int64
	item                int
}

// An eventFeed has every column that an event has. A machine borrows one for a step, since a run of fifty reports has
// more than a thousand machines, and few of them are at work at once.
type eventFeed struct {
	*core.Feed[item]
	take func(*core.Events) error
	// stated has each row's arrival as its record has it.
	stated [core.FeedRows]int64
	// queued has the items that wait to be put in order, and places is what is sorted.
	queued []item
	places []place
}

var spareFeeds = sync.Pool{New: func() any {
	f := new(eventFeed)
	f.Feed = core.NewFeed[item](func(e *core.Events) error { return f.take(e) })
	f.ID, f.Arrival = make([]wire.Hash, core.FeedRows), make([]int64, core.FeedRows)
	f.Own, f.Unchecked = make([]bool, core.FeedRows), make([]bool, core.FeedRows)
	return f
}}

// startFeed borrows the machine's feed until endFeed.
func (s *machineBase) startFeed(take func(*core.Events) error) {
	s.feed = spareFeeds.Get().(*eventFeed)
	s.feed.take = take
}

// endFeed flushes it, after what is queued. One that has failed keeps its fault, and so isn't lent again.
func (s *machineBase) endFeed() error {
	s.feed.addQueued()
	err := s.feed.Flush()
	s.feed.take = nil
	if err == nil {
		spareFeeds.Put(s.feed)
	}
	s.feed = nil
	return err
}

// add takes the event that was read from an item's body.
func (f *eventFeed) add(kind kind, body []byte, e *event) {
	row := f.Add(e.Key, e.Time, e.Watermark, item{kind, body, e.Values})
	f.ID[row], f.Arrival[row], f.Own[row], f.Unchecked[row] = e.ID, e.Arrival, e.Ordered, kind == kindUnchecked
	f.stated[row] = e.Stated.Or(e.Arrival)
}

// queue is add for an ordered event that is to be taken in its input's order.
func (f *eventFeed) queue(kind kind, body []byte, e *event) {
	f.places = append(f.places, place{e.Watermark, e.Sequence, len(f.queued)})
	f.queued = append(f.queued, item{kind: kind, body: body})
}

func (f *eventFeed) addQueued() {
	slices.SortFunc(f.places, func(a, b place) int {
		if a.watermark != b.watermark {
			return cmp.Compare(a.watermark, b.watermark)
		}
		return cmp.Or(cmp.Compare(a.sequence, b.sequence), cmp.Compare(a.item, b.item))
	})
	for _, place := range f.places {
		queued := f.queued[place.item]
		e, _ := readEvent(queued.body) // It has been read once.
		f.add(queued.kind, queued.body, &e)
	}
	clear(f.queued)
	f.queued, f.places = f.queued[:0], f.places[:0]
}
