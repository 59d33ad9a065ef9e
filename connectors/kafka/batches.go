package kafka

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-stream/tidemark/connectors/internal/elements"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
	"github.com/tidemark-stream/tidemark/internal/stream"
	service "github.com/tidemark-stream/tidemark/internal/stream/kafka"
	"github.com/tidemark-stream/tidemark/internal/windowing"
	"github.com/tidemark-stream/tidemark/transforms"
)

type updateKind int

// A batch is planned, then fetched bit by bit, and then read.
const (
	batchPlanned updateKind = iota
	fetched
	batchRead
)

// An update is news for a [reader], which can take a position after any.
type update struct {
	kind updateKind

	plan   []byte
	ranges []stream.Range

	offset   stream.Offset
	elements []element
	gathered []gatheredBlock
	rejected []transforms.RejectedRecord

	watermark, readToEndAt int64
	reading                watch.Reading
}

type element struct {
	at    beam.EventTime
	value any
}

type gatheredBlock struct {
	at    beam.EventTime
	to    int64
	block []byte
}

func (u *update) addElement(at int64, value any) {
	u.elements = append(u.elements, element{beam.EventTime(at), value})
}

func (u *update) addGathered(at beam.EventTime, to int64, block []byte) {
	u.gathered = append(u.gathered, gatheredBlock{at, to, block})
}

// batches plans and reads one batch after another.
type batches struct {
	feed     feed
	log      stream.Log
	from     position
	updates  chan<- update
	gatherer coders.Config

	// watermark is the last one given. It is above a partition's own only if that has been idle, or is new.
	watermark int64
	fetchers  []*fetcher
	mutex     sync.Mutex
	offsets   map[stream.Partition]stream.Offset
}

// A fetcher is what one goroutine needs to read ranges.
type fetcher struct {
	client  stream.LogClient
	decoder *elements.Decoder
	ofTable bool
	// restamper is nil unless this is a second reading.
	restamper blocks.Restamper
	// gatherer is nil if the runner is to have the elements. Fault is its first failure.
	gatherer blocks.Gatherer
	fault    error
}

func (b *batches) addFetcher(ctx context.Context) (err error) {
	f := &fetcher{ofTable: b.feed.Table}
	if f.decoder, err = elements.NewDecoder(b.feed.Elements, recordOf); err != nil {
		return err
	}
	if restamping := b.feed.Restamping; restamping != nil {
		if f.restamper, err = restamping.Open(); err != nil {
			return err
		}
	}
	if f.client, err = b.log.Connect(ctx); err != nil {
		return err
	}
	b.fetchers = append(b.fetchers, f)
	if b.gatherer.Type == "" {
		return nil
	}
	if f.gatherer, err = coders.Build[blocks.Gatherer](b.gatherer); err != nil {
		return err
	}
	return f.gatherer.Open()
}

func (f *fetcher) close() {
	f.client.Close()
	if f.gatherer != nil {
		f.gatherer.Close()
	}
}

func newBatches(f feed, log stream.Log, from position, updates chan<- update) *batches {
	return &batches{feed: f, log: log, from: from, updates: updates, watermark: from.Watermark, offsets: maps.Clone(from.Offsets)}
}

// run gives io.EOF once it has read up to the options' Until.
func (b *batches) run(ctx context.Context) error {
	planner, err := stream.NewPlanner(ctx, b.log, b.feed.Options, b.from.Plan)
	if err != nil {
		return err
	}
	defer planner.Close()
	defer func() {
		for _, f := range b.fetchers {
			f.close()
		}
	}()
	for ranges := b.from.Ranges; ; {
		if err := b.read(ctx, ranges); err != nil {
			return err
		}
		planner.Committed(slices.Collect(maps.Values(b.offsets)))
		status := planner.Status()
		b.watermark = max(b.watermark, status.Latest)
		if err := b.send(ctx, update{kind: batchRead, watermark: b.watermark, readToEndAt: planner.ReadToEndAt(), reading: planner.Reading(status)}); err != nil {
			return err
		} else if status.Ended {
			return io.EOF
		}
		if err := planner.Read(ctx, nil); err != nil {
			return err
		}
		ranges = planner.Plan(eventtime.Unlimited)
		if err := b.send(ctx, update{kind: batchPlanned, plan: planner.Position(), ranges: ranges}); err != nil {
			return err
		}
	}
}

func (b *batches) send(ctx context.Context, u update) error {
	select {
	case b.updates <- u:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// read shares a batch's ranges among two goroutines for each core, since each also waits for the broker. Each range is
// of another partition.
func (b *batches) read(ctx context.Context, ranges []stream.Range) error {
	queue := make(chan stream.Range, len(ranges))
	for _, r := range ranges {
		queue <- r
	}
	close(queue)
	for len(b.fetchers) < min(len(ranges), 2*runtime.GOMAXPROCS(0)) {
		if err := b.addFetcher(ctx); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, f := range b.fetchers {
		group.Go(func() (err error) {
			defer func() { // Beam would report a panic of the user's functions, but this goroutine is not Beam's.
				if fault := recover(); fault != nil {
					err = fmt.Errorf("a worker panicked: %v", fault)
				}
			}()
			for r := range queue {
				if err := b.readRange(ctx, f, r); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (b *batches) readRange(ctx context.Context, f *fetcher, r stream.Range) error {
	b.mutex.Lock()
	offset, found := b.offsets[r.Partition]
	b.mutex.Unlock()
	if !found {
		offset = stream.Offset{Partition: r.Partition, Latest: eventtime.BeginningOfTime}
	}
	name, u := r.Topic+"/"+strconv.Itoa(int(r.Number)), &update{kind: fetched}
	for r.From = max(r.From, offset.Next); r.From < r.To; r.From = offset.Next {
		err := stream.Retry(ctx, func() error {
			return stream.ReadSome(ctx, &offset, f.client, r, b.feed.Options.SkipLost, f.handler(name, b.watermark, u))
		})
		if err := cmp.Or(err, f.fault); err != nil {
			return err
		}
		if f.gatherer != nil && offset.Next < r.To { // It makes fewer accumulators of a whole range.
			continue
		} else if f.gatherer != nil {
			err = f.gatherer.Flush(u.addGathered)
		}
		u.offset = offset
		if err != nil {
			return err
		}
		if err := b.send(ctx, *u); err != nil {
			return err
		}
		u = &update{kind: fetched, elements: make([]element, 0, min(int64(len(u.elements))*9/8, r.To-offset.Next))}
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.offsets[r.Partition] = offset
	return nil
}

// handler adds the records of one fetch to an update.
func (f *fetcher) handler(partition string, watermark int64, u *update) stream.Handler {
	now, send := int64(0), u.addGathered
	return stream.EachMessage(func(m *stream.Message, latest int64) (int64, bool) {
		if now == 0 {
			now = time.Now().UnixMilli()
		}
		stamp := eventtime.Stamp{Partition: partition, Position: m.Position, Latest: max(latest, watermark), Received: now}
		if m.Arrival != windowing.NoTime {
			stamp.Received = m.Arrival
		}
		d := f.decoder.Decode(m, service.TimestampOf(m), stamp)
		switch {
		case f.ofTable:
			u.elements = append(u.elements, element{value: f.changeOf(m, partition, d)})
		case f.restamper != nil && d.Rejected != nil:
		case f.restamper != nil:
			return f.restamper.Restamp(f.decoder.Element(), d.Time, stamp, u.addElement)
		case d.Rejected != nil:
			u.rejected = append(u.rejected, *d.Rejected)
		case f.gatherer == nil:
			u.addElement(d.Time, f.decoder.Element())
		case f.fault == nil:
			f.fault = f.gatherer.Gather(beam.EventTime(d.Time), f.decoder.Pointer(), send)
		}
		return d.Reach, d.Counts
	})
}
