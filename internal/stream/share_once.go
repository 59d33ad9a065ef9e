package stream

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/tidemark-stream/tidemark/eventtime"
)

// A Once is a [Source] that gives each message only once, so that jobs can't each read it for themselves. It is opened
// once for all its readers, which must be in one process. Each gets every batch, and a message is acknowledged when all
// have stored it.
type Once interface {
	GivesOnce() bool
}

// GivesOnce reports whether reading a source uses up its messages.
func GivesOnce(source Source) bool {
	once, can := source.(Once)
	return can && once.GivesOnce()
}

// A sharedOnce reads in rounds. Once one report has stored what it was given, nothing more is read until all have.
type sharedOnce struct {
	sync.Mutex
	ctx      context.Context
	position []byte
	reader   Reader
	picker   sharedPicker
	reports  []*onceReader
	closed   bool
	// unacknowledged says that messages have been read in this round, and stored counts the reports that have stored them.
	unacknowledged bool
	stored         int
}

// A onceReader is one report's reader of a sharedOnce.
type onceReader struct {
	*sharedOnce
	share  *share
	source Source
	// waiting has the batches that other reports have read for this one, and waitingBytes their size.
	waiting      []Batch
	waitingBytes int
	hasStored    bool
	status       Status
}

// mostWaiting bounds the bytes that one report reads ahead of another.
const mostWaiting = 16 << 20

func (s *share) openOnce(ctx context.Context, source Source, position []byte) Reader {
	once := &s.once
	once.Lock()
	defer once.Unlock()
	r := &onceReader{
		sharedOnce: once, share: s, source: source,
		status: Status{Latest: eventtime.BeginningOfTime, Frontier: eventtime.BeginningOfTime, Backlog: -1},
	}
	once.reports, once.ctx, once.picker.share = append(once.reports, r), context.WithoutCancel(ctx), s
	if position != nil {
		once.position = position
	}
	return r
}

func (r *onceReader) Read(ctx context.Context, handle Handler) error {
	r.Lock()
	waiting := r.waiting
	r.waiting, r.waitingBytes = nil, 0
	if waiting == nil && r.mayRead() {
		defer r.Unlock()
		return r.readForAll(ctx, handle)
	}
	r.Unlock()
	if waiting == nil {
		return gax.Sleep(ctx, 10*time.Millisecond)
	}
	for i := range waiting {
		handle(&waiting[i])
		waiting[i].messages.release()
	}
	return nil
}

func (r *onceReader) mayRead() bool {
	allAreThere := len(r.reports) == r.share.Readers && !r.closed
	isFarBehind := func(other *onceReader) bool { return other.waitingBytes > mostWaiting }
	return allAreThere && r.stored == 0 && !slices.ContainsFunc(r.reports, isFarBehind)
}

// readForAll moves the source's watermark by this report's event times.
func (r *onceReader) readForAll(ctx context.Context, handle Handler) (err error) {
	if r.reader == nil {
		if r.reader, err = r.source.Open(r.ctx, r.position); err != nil {
			return err
		}
	}
	return r.reader.Read(ctx, func(b *Batch) {
		kept := r.picker.keep(b)
		defer kept.release()
		r.unacknowledged = true
		for _, other := range r.reports {
			if other != r {
				kept.hold()
				other.waiting = append(other.waiting, Batch{Rows: b.Rows, Ordered: b.Ordered, Latest: b.Latest, messages: kept})
				other.waitingBytes += kept.size()
			}
		}
		handle(b)
	})
}

// Status never runs ahead of the messages that this report has been given.
func (r *onceReader) Status() Status {
	r.Lock()
	defer r.Unlock()
	r.status.Warnings = nil
	if r.reader != nil && r.waiting == nil {
		r.status = r.reader.Status()
	}
	return r.status
}

func (r *onceReader) Position() []byte {
	r.Lock()
	defer r.Unlock()
	if r.reader == nil {
		return r.position
	}
	return r.reader.Position()
}

func (r *onceReader) Acknowledge() {
	r.Lock()
	defer r.Unlock()
	if !r.unacknowledged {
		return
	}
	if r.waiting == nil && !r.hasStored {
		r.hasStored = true
		r.stored++
	}
	if r.stored == r.share.Readers {
		r.reader.Acknowledge()
		r.unacknowledged, r.stored = false, 0
		for _, other := range r.reports {
			other.hasStored = false
		}
	}
}

func (r *onceReader) Close() {
	r.Lock()
	defer r.Unlock()
	r.closed = true
	if r.share.leave() && r.reader != nil {
		r.reader.Close()
	}
}
