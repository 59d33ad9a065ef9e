package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"

	"github.com/tidemark-stream/tidemark/connectors/internal/elements"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/beamx/unbounded"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	"github.com/tidemark-stream/tidemark/internal/runner/watch"
	"github.com/tidemark-stream/tidemark/internal/stream"
	service "github.com/tidemark-stream/tidemark/internal/stream/kafka"
)

func init() {
	coders.Register(feed{})
	beam.RegisterFunction(sortBlocks)
}

// A feed reads topics in the batches that the command's planner chooses, and so has its rule for idle partitions.
type feed struct {
	Topics   []string
	Options  stream.Options
	Elements elements.Spec
	// Table makes each record an element of type [change].
	Table bool `json:",omitempty"`
	// Restamping is nil unless this is a second reading, for another time.
	Restamping *blocks.Restamping `json:",omitempty"`
	Probe      watch.Probe        `json:",omitzero"`
}

// A position is how far a reader has come. Runners store it by the names of its fields.
type position struct {
	// Plan is the planner's position after it chose the Ranges. Those may have been read only in part.
	Plan      []byte
	Ranges    []stream.Range
	Offsets   map[stream.Partition]stream.Offset
	Watermark int64
}

func (f feed) Open(ctx context.Context, at unbounded.Start) (_ unbounded.FeedReader, err error) {
	r := &reader{
		part: int64(at.Part), parts: at.Parts, probe: f.Probe, reading: watch.Reading{Backlog: -1}, wait: at.Wait, updates: make(chan update, readAhead),
		at: position{Watermark: eventtime.BeginningOfTime}, readToEndAt: eventtime.BeginningOfTime,
	}
	if len(at.Position) > 0 {
		if r.at, err = wire.Decode[position](at.Position); err != nil {
			return nil, err
		}
	}
	if r.at.Offsets == nil {
		r.at.Offsets = map[stream.Partition]stream.Offset{}
	}
	topics, _ := service.NewTopics(f.Topics, f.Options) // The launcher has checked them.
	ctx, r.cancel = context.WithCancel(ctx)
	b := newBatches(f, share{topics, at.Part, at.Parts, f.Options.Until == ""}, r.at, r.updates)
	b.gatherer = at.Gatherer
	go func() {
		defer close(r.updates)
		r.ended = stream.Explain(b.run(ctx), optionWords)
	}()
	return r, nil
}

// StartMoves holds for a time too, which stands for the latest offsets until a record has that timestamp.
func (f feed) StartMoves() bool {
	start, _, _ := f.Options.Bounds() // The launcher has checked them.
	return start != stream.Earliest
}

func (f feed) StartNow(ctx context.Context, part, parts int) ([]byte, error) {
	topics, _ := service.NewTopics(f.Topics, f.Options) // The launcher has checked them.
	planner, err := stream.NewPlanner(ctx, share{topics, part, parts, true}, f.Options, nil)
	if err != nil {
		return nil, stream.Explain(err, optionWords)
	}
	defer planner.Close()
	err = outage.Retry(ctx, func() error {
		if err := planner.Read(ctx, nil); err != nil {
			return err
		} else if status := planner.Status(); status.Hold == stream.Connecting {
			return stream.UnavailableError{Err: fmt.Errorf("this program must reach the brokers itself, to find the offsets of ReadOptions.Start: %s", status.Detail)}
		}
		return nil
	})
	return wire.Encode(position{Plan: planner.Position(), Watermark: eventtime.BeginningOfTime}), stream.Explain(err, optionWords)
}

// optionWords puts the remedies of the source's errors in terms of ReadOptions.
var optionWords = map[stream.Term]string{
	stream.ConfigFile: "ReadOptions.ConfigFile", stream.SchemaRegistry: "ReadOptions.SchemaRegistry",
	stream.SkipLost: "set ReadOptions.SkipLost", stream.StartAfresh: "start the job afresh",
}

const (
	// readAhead is how many fetches, of about a megabyte each, may wait for the pipeline.
	readAhead = 8
	// A poll lasts until a batch ends after shortestPoll, or else for longestPoll.
	shortestPoll, longestPoll = 100 * time.Millisecond, 400 * time.Millisecond
)

// A reader emits what goroutines have fetched and decoded, since a DoFn has only one thread.
type reader struct {
	part    int64
	parts   int
	probe   watch.Probe
	reading watch.Reading
	wait    adapt.Wait
	at      position
	// readToEndAt is the last time of day at which all that the topics had has been emitted.
	readToEndAt int64
	updates     chan update
	// ended is set before updates is closed.
	ended  error
	cancel func()
}

func (r *reader) Poll(ctx context.Context, out unbounded.Outputs) (unbounded.Progress, error) {
	started, timeout := time.Now(), time.NewTimer(longestPoll)
	defer timeout.Stop()
	defer r.tell()
	out.Block(r.held(), r.part, []byte{}) // A mark for shard.Stable.
	for polling := true; polling; {
		select {
		case u, open := <-r.updates:
			if !open {
				return unbounded.Progress{}, r.ended
			}
			r.apply(u, out)
			polling = (u.kind != batchRead || time.Since(started) < shortestPoll) && time.Since(started) < longestPoll
		case <-timeout.C:
			polling = false
		case <-ctx.Done():
			return unbounded.Progress{}, ctx.Err()
		}
	}
	return unbounded.Progress{Watermark: r.watermark(), Position: wire.Encode(r.at)}, nil
}

// watermark gives the runner's. The stamps follow event time alone, so no record is late only because it came after a pause.
func (r *reader) watermark() int64 {
	switch r.wait {
	case adapt.ForEnd:
		return r.readToEndAt
	case adapt.ForEventTimeOrEnd:
		return max(r.at.Watermark, r.readToEndAt)
	}
	return r.at.Watermark
}

func (r *reader) held() beam.EventTime { return mtime.Normalize(beam.EventTime(r.at.Watermark)) }

func (r *reader) apply(u update, out unbounded.Outputs) {
	switch u.kind {
	case batchPlanned:
		r.at.Plan, r.at.Ranges = u.plan, u.ranges
	case batchRead:
		r.at.Ranges, r.at.Watermark, r.readToEndAt = nil, u.watermark, max(r.readToEndAt, u.readToEndAt)
		r.reading = u.reading
	case fetched:
		r.at.Offsets[u.offset.Partition] = u.offset
		for _, e := range u.elements {
			out.Element(e.at, e.value)
		}
		for _, g := range u.gathered {
			out.Block(g.at, ^g.to, g.block)
		}
		if u.rejected != nil {
			out.Block(r.held(), r.part, elements.PackRejected(u.rejected))
		}
	}
}

// sortBlocks tells a gatherer's blocks, whose keys are inverted, from those of rejected records.
func sortBlocks(key int64, block []byte, rejected, gathered func(int64, []byte)) {
	if key < 0 {
		gathered(^key, block)
	} else {
		rejected(key, block)
	}
}

func (r *reader) Close() {
	r.cancel()
	for range r.updates {
	}
}

// A share is the partitions of a log that fall to one of several readers.
type share struct {
	stream.Log
	part, parts int
	// mustHaveOne is set for a stream, whose watermark a reader with no partition would hold back for ever.
	mustHaveOne bool
}

func (s share) Connect(ctx context.Context) (stream.LogClient, error) {
	client, err := s.Log.Connect(ctx)
	return shareClient{client, s}, err
}

type shareClient struct {
	stream.LogClient
	share share
}

func (c shareClient) Partitions(ctx context.Context) ([]stream.Extent, error) {
	all, err := c.LogClient.Partitions(ctx)
	own := slices.DeleteFunc(slices.Clone(all), func(e stream.Extent) bool { return numberOf(e.Partition, c.share.parts) != c.share.part })
	if err == nil && len(own) == 0 && c.share.mustHaveOne {
		err = fmt.Errorf("ReadOptions.Readers is %d, which leaves one with none of the %d partitions; lower it", c.share.parts, len(all))
	}
	return own, err
}

// numberOf deals partitions out in turn. Running jobs depend on its answers.
func numberOf(p stream.Partition, among int) int {
	return (core.ShardOf(p.Topic, among) + int(p.Number)) % among
}
