package stream

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

const (
	// listEvery is how often the log is asked for its ends. Once it has been quiet for a second, it is asked less often.
	listEvery, listEveryWhenQuiet = 50 * time.Millisecond, 200 * time.Millisecond
	// waitForReport is the pause between looks at a report that is to catch up.
	waitForReport = 5 * time.Millisecond
	// shrunkFor is how long a partition may end before what has been read of it, as a new leader's may for a moment.
	shrunkFor = 10 * time.Second
	// A partition counts as silent, for the status line, after this long with nothing to read.
	silentAfter = time.Second

	// A batch has at most so many records, or about so many bytes. It is shared out in slices.
	mostRecords, mostBytes, slicesPerBatch = 200_000, 32 << 20, 128
	// firstRecords is how much of a partition is read before anything is known of its records.
	firstRecords = 1000
	// After a batch of fewer than fewRecords, the log is asked as seldom as a quiet one.
	fewRecords = 200
)

// A Planner is the [Reader] of a [Log]. It handles no message itself. It decides which offsets each batch has, and
// learns from the commits what event times they held.
//
// It gives each batch to the partitions that are furthest behind in event time. One that is far ahead is thereby
// paused, and a backlog keeps few windows open.
type Planner struct {
	client  LogClient
	options Options
	plan    plan
	byName  map[Partition]*plannedPartition

	listedAt time.Time
	outage   string
	paused   bool
	// behind says that the last batch had no room for all that was there.
	behind bool
	// trickling says that it had so few records that its commit cost more than they did.
	trickling bool
	// share is nil unless the job is one of several reports, and waiting says that it has let another catch up.
	share   *share
	waiting bool
	// pauses grow during an outage.
	pauses gax.Backoff
}

// A plan is a Planner's position. It is stored by the names of its fields.
type plan struct {
	Clock      Clock
	Partitions []*plannedPartition
	// Until is the option that the partitions' Stop offsets were found for.
	Until string
}

type plannedPartition struct {
	Partition
	TopicID string
	// First is the offset that the job started from, and Planned the first that no batch has.
	First, Planned int64
	// Stop is where reading ends, if the plan has an Until.
	Stop int64

	end       int64
	quiet     time.Duration
	shrunkAt  time.Time
	committed Offset
	// eventless says that its latest records were all filtered or rejected. The time since it ended at awaited is then
	// unconfirmed: it is quiet only if the records up to there turn out to be the same.
	eventless   bool
	awaited     int64
	unconfirmed time.Duration
	// pace is the event time that a record has lately taken, in milliseconds.
	pace float64
}

// NewPlanner is a log's [Source.Open].
func NewPlanner(ctx context.Context, log Log, options Options, position []byte) (_ *Planner, err error) {
	p := &Planner{options: options, plan: plan{Clock: Clock{Latest: eventtime.BeginningOfTime}}, byName: map[Partition]*plannedPartition{}}
	if position != nil {
		if p.plan, err = wire.Decode[plan](position); err != nil {
			return nil, err
		}
	}
	for _, part := range p.plan.Partitions {
		p.adopt(part)
	}
	if options.Until == "" {
		p.plan.Until = ""
	}
	if p.client, err = log.Connect(ctx); err == nil {
		p.share = options.Shared.join(nil)
	}
	return p, err
}

func (p *Planner) adopt(part *plannedPartition) {
	part.end, part.committed = part.Planned, Offset{Next: part.First, Latest: eventtime.BeginningOfTime}
	p.byName[part.Partition] = part
}

// Read learns how far the partitions reach.
func (p *Planner) Read(ctx context.Context, _ Handler) error {
	every := listEveryWhenQuiet
	if p.outage == "" && !p.trickling && slices.ContainsFunc(p.plan.Partitions, func(part *plannedPartition) bool { return part.quiet < silentAfter }) {
		every = listEvery
	}
	wait := every - time.Since(p.listedAt)
	if wait > 0 && p.behind && !p.paused && p.outage == "" {
		if p.waiting {
			return gax.Sleep(ctx, waitForReport)
		}
		return nil
	}
	if err := gax.Sleep(ctx, min(wait, every)); err != nil || wait > every {
		return err
	}
	// Time in which nobody asked, as when the job was blocked or stopped, is not known to be quiet.
	listened := min(time.Since(p.listedAt), 2*every)
	err := p.list(ctx, listened)
	p.listedAt = time.Now()
	if !IsUnavailable(err) {
		p.outage, p.pauses = "", gax.Backoff{}
		return err
	}
	p.pauses.Initial, p.pauses.Max = listEvery, 5*time.Second
	p.listedAt = p.listedAt.Add(p.pauses.Pause())
	if p.outage == "" {
		p.outage = err.Error()
	}
	for _, part := range p.plan.Partitions {
		part.quiet, part.unconfirmed = 0, 0
	}
	return nil
}

func (p *Planner) list(ctx context.Context, listened time.Duration) error {
	extents, err := p.client.Partitions(ctx)
	if err != nil {
		return err
	}
	for _, extent := range extents {
		if err := p.verify(ctx, extent); err != nil {
			return err
		}
	}
	if err := p.findBounds(ctx, extents); err != nil {
		return err
	}
	// A topic that is no longer an input keeps its offsets, and holds nothing back.
	listed := map[Partition]bool{}
	for _, extent := range extents {
		part := p.byName[extent.Partition]
		part.end, listed[extent.Partition] = extent.End, true
		part.listen(extent, listened)
		switch {
		case extent.End >= part.Planned:
			part.shrunkAt = time.Time{}
		case part.shrunkAt.IsZero():
			part.shrunkAt = time.Now()
		case time.Since(part.shrunkAt) > shrunkFor:
			return Errorf("%v ends at offset %d, and the job has read it up to %d, so the broker has lost records; %s",
				part.Partition, extent.End, part.Planned, StartAfresh)
		}
	}
	for _, part := range p.plan.Partitions {
		if !listed[part.Partition] {
			part.end, part.Stop, part.quiet = part.Planned, part.Planned, eventtime.Unlimited
		}
	}
	return nil
}

// listen adds to the time in which the partition has had no event.
func (part *plannedPartition) listen(extent Extent, listened time.Duration) {
	part.unconfirmed += listened
	switch {
	case extent.Pending || part.quiet == eventtime.Unlimited || part.committed.Next < extent.End && !part.eventless:
		part.quiet, part.unconfirmed, part.awaited = 0, 0, extent.End
	case part.committed.Next >= min(part.awaited, extent.End):
		part.quiet, part.unconfirmed, part.awaited = part.quiet+part.unconfirmed, 0, extent.End
	}
}

// verify checks that a partition is still the one that has been read.
func (p *Planner) verify(ctx context.Context, extent Extent) error {
	part := p.byName[extent.Partition]
	if part == nil {
		return nil
	} else if !SameTopic(part.TopicID, extent.TopicID) {
		return RecreatedError(extent.Topic)
	}
	part.TopicID = max(part.TopicID, extent.TopicID) // An id replaces none.
	if p.options.SkipLost {                          // The next read counts what is passed over.
		return nil
	}
	return p.client.Verify(ctx, part.committed)
}

// findBounds finds where new partitions start, and where all stop.
func (p *Planner) findBounds(ctx context.Context, extents []Extent) error {
	start, until, _ := p.options.Bounds() // The launcher has checked them.
	if len(p.plan.Partitions) > 0 {
		start = Earliest // Whatever a later partition holds has come since the job started.
	}
	if fresh := slices.DeleteFunc(slices.Clone(extents), func(e Extent) bool { return p.byName[e.Partition] != nil }); len(fresh) > 0 {
		firsts, err := offsetsOf(ctx, p.client, start, fresh)
		if err != nil {
			return err
		}
		for _, e := range fresh {
			first := firsts[e.Partition]
			part := &plannedPartition{Partition: e.Partition, TopicID: e.TopicID, First: first, Planned: first, Stop: first}
			p.plan.Partitions = append(p.plan.Partitions, part)
			p.adopt(part)
		}
	}
	if p.plan.Until == p.options.Until {
		return nil
	}
	stops, err := offsetsOf(ctx, p.client, until, extents)
	if err != nil {
		return err
	}
	for _, part := range p.plan.Partitions {
		part.Stop = max(part.Planned, stops[part.Partition])
	}
	p.plan.Until = p.options.Until
	return nil
}

// offsetsOf finds a bound in each of some partitions.
func offsetsOf(ctx context.Context, client LogClient, bound Bound, extents []Extent) (map[Partition]int64, error) {
	offsets, err := client.Offsets(ctx, bound)
	for _, e := range extents {
		if _, found := offsets[e.Partition]; !found && err == nil {
			err = UnavailableError{Err: fmt.Errorf("%v has no offsets yet", e.Partition)}
		}
	}
	return offsets, err
}

// backlog counts the offsets of a partition that are there to be read, from one on.
func (p *Planner) backlog(part *plannedPartition, from int64) int64 {
	if p.plan.Until != "" {
		return max(0, min(part.end, part.Stop)-from)
	}
	return max(0, part.end-from)
}

func (p *Planner) unplanned() (records int64) {
	for _, part := range p.plan.Partitions {
		records += p.backlog(part, part.Planned)
	}
	return records
}

// Committed takes the offsets of the latest commit.
func (p *Planner) Committed(offsets []Offset) {
	for _, offset := range offsets {
		if part := p.byName[offset.Partition]; part != nil && offset.Next > part.committed.Next {
			if part.committed.Latest > eventtime.BeginningOfTime {
				part.pace = float64(offset.Latest-part.committed.Latest) / float64(offset.Next-part.committed.Next)
			}
			part.eventless = offset.Events == part.committed.Events && offset.Records > part.committed.Records
			if !part.eventless {
				part.quiet, part.unconfirmed = 0, 0
			}
			part.committed = offset
		}
	}
	if p.share != nil {
		_, committed := p.totals()
		p.share.notePace(p, committed)
	}
}

// totals adds up the partitions' offsets, by which reports tell how far apart they are.
func (p *Planner) totals() (planned, committed int64) {
	for _, part := range p.plan.Partitions {
		planned, committed = planned+part.Planned, committed+part.committed.Next
	}
	return planned, committed
}

// waitsForReport reports whether a backlog should wait, so that another report can share its reading.
func (p *Planner) waitsForReport(batch int64) bool {
	planned, _ := p.totals()
	return p.share != nil && p.unplanned() >= batch && p.share.shouldWait(p, planned, batch)
}

// expected estimates a partition's event time once all that is planned has been read.
func (part *plannedPartition) expected() float64 {
	return float64(part.committed.Latest) + part.pace*float64(part.Planned-part.committed.Next)
}

// budget gives how many records of a size a batch may have.
func (p *Planner) budget(recordSize int64) int64 {
	records := min(mostRecords, mostBytes/recordSize+1)
	if p.options.BatchMemory > 0 {
		return min(records, int64(p.options.BatchMemory)/(recordSize+MessageMemory)+1)
	}
	return records
}

// Plan gives the next batch. A partition whose event time is more than ahead past the job's gets no part in it.
func (p *Planner) Plan(ahead time.Duration) (ranges []Range) {
	if p.outage != "" || p.plan.Until != p.options.Until {
		return nil
	}
	var (
		records, bytes = int64(1), int64(1)
		candidates     []*plannedPartition
	)
	for _, part := range p.plan.Partitions {
		records, bytes = records+part.committed.Records, bytes+part.committed.Bytes
		if p.backlog(part, part.Planned) > 0 && (ahead == eventtime.Unlimited || part.committed.Latest <= p.plan.Clock.Latest+ahead.Milliseconds()) {
			candidates = append(candidates, part)
		}
	}
	p.paused = candidates == nil && p.unplanned() > 0
	budget := p.budget(bytes/records + 1)
	p.waiting = p.waitsForReport(budget)
	if p.waiting {
		p.behind = true
		return nil
	}
	room, slice, starts := budget, budget/slicesPerBatch+1, map[*plannedPartition]int64{}
	for budget > 0 && len(candidates) > 0 {
		at := 0
		for i, part := range candidates {
			if part.expected() < candidates[at].expected() {
				at = i
			}
		}
		part := candidates[at]
		if _, found := starts[part]; !found {
			starts[part] = part.Planned
		}
		// A partition's share grows with what is known of it.
		allowed := starts[part] + firstRecords + 4*(part.committed.Next-part.First) - part.Planned
		taken := min(slice, allowed, p.backlog(part, part.Planned))
		part.Planned, budget = part.Planned+taken, budget-taken
		if p.backlog(part, part.Planned) == 0 || taken == allowed && part.pace == 0 {
			candidates = slices.Delete(candidates, at, at+1)
		} else if taken == allowed {
			break
		}
	}
	p.behind, p.trickling = p.unplanned() > 0, p.options.Until == "" && room-budget < fewRecords
	for _, part := range p.plan.Partitions {
		if from, found := starts[part]; found {
			ranges = append(ranges, Range{part.Partition, part.TopicID, from, part.Planned})
		}
	}
	return ranges
}

// Status goes by what is committed, so the job's watermark is never above that of a partition which is being read.
func (p *Planner) Status() Status {
	var inputs []Input
	status := Status{Ended: p.options.Until != "" && p.plan.Until == p.options.Until}
	for _, part := range p.plan.Partitions {
		in := Input{part.String(), part.committed.Latest, part.quiet}
		if unread := part.committed.Next < part.Planned; unread && !part.eventless {
			in.Quiet = 0
		} else if !unread && p.plan.Until != "" && part.Planned >= part.Stop {
			in.Quiet = eventtime.Unlimited
		}
		status.Ended = status.Ended && part.Planned >= part.Stop
		inputs, status.Backlog = append(inputs, in), status.Backlog+p.backlog(part, part.Planned)
	}
	status.Condition = p.plan.Clock.Advance(inputs, p.options.IdleAfter)
	// Some partition is always the last. It is worth naming only if it has nothing to catch up with.
	if !slices.ContainsFunc(inputs, func(in Input) bool { return in.Name == status.Behind && in.Quiet >= silentAfter }) {
		status.Behind = ""
	}
	if p.outage != "" {
		status.Hold, status.Detail = Connecting, p.outage
	} else if p.paused && status.Behind != "" {
		status.Hold = Paused
	}
	status.Latest = p.plan.Clock.Latest
	status.Frontier = status.Latest
	return status
}

// StartedLate reports whether some partition had records before the first that the job has read.
func (p *Planner) StartedLate() bool {
	return slices.ContainsFunc(p.plan.Partitions, func(part *plannedPartition) bool { return part.First > 0 })
}

// Position holds the offsets that are planned.
func (p *Planner) Position() []byte { return wire.Encode(p.plan) }

// Acknowledge has nothing to do: the log keeps its records.
func (*Planner) Acknowledge() {}

// Close closes the client.
func (p *Planner) Close() {
	p.client.Close()
	if p.share != nil {
		p.share.forgetPace(p)
		p.share.leave()
	}
}
