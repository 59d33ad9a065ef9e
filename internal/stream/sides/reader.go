package sides

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

// A take is what an input's goroutine has read since its last.
type take struct {
	// rows has the records of a stream.
	rows   []byte
	report Report
	status stream.Status
	// idle says that a stream has had nothing for the job's IdleAfter.
	idle bool
	// incomplete says that a table has yet to be read to its end.
	incomplete bool
	// place is the input's after the take, and unused has the files of the table that its version no longer needs.
	place  place
	unused []string
	fault  string
	err    error
}

// A place is how far an input has been read. It is stored by the names of its fields.
type place struct {
	Position []byte
	// Table is the path of its listing, and Records counts those in it.
	Table   string
	Records int64
}

// A position is a reader's.
type position struct {
	Places []place
	// Reached is the event time that all inputs had reached at the last batch, and Release is as in its marks.
	Reached, Release int64
	Retired          []retired
}

// An input is one join's, as of its last take.
type input struct {
	settings.Join
	kind  folder.SideKind
	takes chan take
	// heard says that there has been a take since the job started.
	heard, idle bool
	status      stream.Status
	fault       string
}

func (in *input) isCaughtUp() bool {
	return in.heard && in.status.Backlog == 0 && in.status.Hold != stream.Connecting
}

// A Reader is the other inputs of a job, for the goroutine that reads its own.
type Reader struct {
	job Job
	position
	inputs []*input
	// events is the last status of the job's own source. The rest is of the batch in the making.
	events        stream.Status
	reached       int64
	holder        *input
	report        Report
	size          int
	hasNews       bool
	expiredBefore atomic.Pointer[settings.Instant]

	stop    func()
	reading sync.WaitGroup
}

// NewReader goes on from a stored position unless that is nil. Until it is started, it gives only marks.
func NewReader(job Job, stored []byte) (r *Reader, err error) {
	r = &Reader{job: job, stop: func() {}, events: stream.Status{Latest: eventtime.BeginningOfTime, Backlog: 1}}
	r.position = position{Places: make([]place, len(job.Sides)), Reached: eventtime.BeginningOfTime, Release: eventtime.BeginningOfTime}
	if stored != nil {
		if r.position, err = wire.Decode[position](stored); err != nil {
			return nil, err
		}
	}
	r.reached = r.Reached
	r.expiredBefore.Store(new(settings.Instant))
	for i, side := range job.Sides {
		r.inputs = append(r.inputs, &input{Join: job.Plan.Joins[i], kind: side.Kind, takes: make(chan take, 1), status: stream.Status{Latest: eventtime.BeginningOfTime}})
	}
	return r, nil
}

// Start starts to read.
func (r *Reader) Start(ctx context.Context) error {
	if err := r.removeStrayTables(ctx); err != nil {
		return err
	}
	ctx, r.stop = context.WithCancel(ctx)
	for i, in := range r.inputs {
		if in.kind != folder.OwnStream {
			w := &worker{job: r.job, number: i, place: r.Places[i], takes: in.takes, expiredBefore: &r.expiredBefore}
			r.reading.Go(func() { w.run(ctx) })
		}
	}
	return nil
}

// Close ends the reading.
func (r *Reader) Close() {
	r.stop()
	r.reading.Wait()
}

// mostPulled is about the most bytes of records in one batch.
const mostPulled = 4 << 20

// Pull takes what the inputs have read into the batch with a number, and gives the records of streams with the places of their joins.
// A stream that is ahead of a backlog of events waits.
func (r *Reader) Pull(batch int64, give func(join int, record timeindex.Row)) error {
	for i, in := range r.inputs {
		for r.size < mostPulled && len(in.takes) > 0 && !r.isAhead(in) {
			t := <-in.takes
			if t.err != nil {
				return t.err
			}
			r.hasNews = r.hasNews || len(t.rows) > 0 || !t.report.IsEmpty() || t.fault != in.fault || t.place.Table != r.Places[i].Table
			in.heard, in.status, in.idle, in.fault, r.Places[i] = !t.incomplete, t.status, t.idle, t.fault, t.place
			r.report.Add(t.report)
			r.report.Warnings, r.size = append(r.report.Warnings, t.status.Warnings...), r.size+len(t.rows)
			if t.unused != nil {
				r.Retired = append(r.Retired, retired{batch, t.unused})
			}
			if err := timeindex.Each(t.rows, func(row timeindex.Row) { give(i, row) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// covers gives the event time up to which a stream's records have come.
func (in *input) covers(latest int64) int64 {
	return max(eventtime.BeginningOfTime, latest-in.Search().Lookahead())
}

func (r *Reader) isAhead(in *input) bool {
	eventsWait := r.events.Backlog > 0 || r.events.Hold == stream.Backlog
	return in.kind == folder.OtherStream && in.heard && eventsWait && !r.PausesEvents() && in.covers(in.status.Latest) > r.events.Latest
}

// PausesEvents reports whether the job's own source should wait: for a table's first version, or for a stream's backlog.
func (r *Reader) PausesEvents() bool {
	return slices.ContainsFunc(r.inputs, func(in *input) bool {
		switch in.kind {
		case folder.OwnStream:
			return false
		case folder.OtherStream:
			return !in.heard || in.status.Backlog > 0 && in.covers(in.status.Latest) < r.events.Latest
		}
		return !in.heard
	})
}

// IsFull reports whether the batch should end.
func (r *Reader) IsFull() bool { return r.size >= mostPulled }

// Hold takes the status of the job's own source, and gives the job's. Its Latest is that of the batch before, since the events
// that a batch releases must reach their windows before those close.
func (r *Reader) Hold(events stream.Status) stream.Status {
	r.events, r.holder = events, nil
	status, reached, streams := events, events.Latest, false
	for _, in := range r.inputs {
		if in.status.Hold == stream.Connecting {
			status.Hold, status.Detail = in.status.Hold, in.status.Detail
		}
		covered, holds := r.coveredBy(in)
		streams, status.Ended = streams || in.kind.IsStream(), status.Ended && !holds
		if holds && covered < reached {
			reached, r.holder = covered, in
		}
	}
	if !streams {
		return status
	}
	r.reached = max(r.Reached, reached)
	if status.Ended {
		r.reached, status.Ended = eventtime.EndOfTime, r.Reached == eventtime.EndOfTime
	}
	if r.Reached != eventtime.EndOfTime {
		status.Latest = r.Reached
	}
	if rules := r.job.Plan.Rules; rules.Watermark(status.Latest) > r.Release { // The allowed lateness has just been lowered.
		status.Latest = r.Release + rules.AllowedLateness.Milliseconds()
	}
	return status
}

// coveredBy gives the event time for which an input has all its records in, and whether later events must wait for it.
func (r *Reader) coveredBy(in *input) (covered int64, holds bool) {
	switch in.kind {
	case folder.OwnStream:
		return in.covers(r.events.Latest), !r.events.Ended
	case folder.OtherStream:
		isDone := in.status.Ended || in.isCaughtUp() && (in.Form == settings.AsOf || r.events.Ended || in.idle)
		return in.covers(in.status.Latest), !isDone
	}
	return eventtime.BeginningOfTime, !in.heard
}

// HasNews reports whether a batch is worth a commit even if the job's own source has nothing.
func (r *Reader) HasNews() bool {
	return r.hasNews || r.reached > r.Reached && (!r.events.Idle || r.reached-r.Reached >= idleStep)
}

// idleStep is how far time alone moves a quiet job before it commits that, in milliseconds.
const idleStep = 1000

// Cut ends the batch with a number. It gives its report, which has its marks, and the position after it.
func (r *Reader) Cut(batch int64) (Report, []byte) {
	rules := r.job.Plan.Rules
	release := rules.Watermark(r.reached)
	// A record that then comes too late for an event makes its window stale, which the job itself mends unless it has sessions.
	if r.reached == eventtime.EndOfTime || r.job.Early && !r.job.Plan.Sessions() {
		release = min(r.reached+1, eventtime.EndOfTime)
	}
	r.Reached, r.Release = r.reached, max(r.Release, release)
	report := r.report
	report.Marks = &Marks{Batch: batch, Own: rules.Watermark(r.events.Latest), Release: r.Release}
	for i, in := range r.inputs {
		news := report.Of(i)
		news.Holds, news.Fault, news.Records = in == r.holder && in.kind.IsStream(), in.fault, r.Places[i].Records
		if watermark := rules.Watermark(in.status.Latest); in.kind == folder.OtherStream && watermark >= eventtime.EarliestTime {
			news.Watermark = settings.At(watermark)
		}
		report.Marks.Tables = append(report.Marks.Tables, r.Places[i].Table)
	}
	r.report, r.size, r.hasNews = Report{}, 0, false
	return report, wire.Encode(r.position)
}

// Committed takes the folder as a commit has left it.
func (r *Reader) Committed(ctx context.Context, checkpoint int64, expiredBefore settings.Instant) error {
	r.expiredBefore.Store(&expiredBefore)
	return r.removeRetired(ctx, checkpoint)
}

// A worker is the goroutine of one input.
type worker struct {
	job    Job
	number int
	place  place
	takes  chan<- take
	// expiredBefore is the time before which no event needs a match any more.
	expiredBefore *atomic.Pointer[settings.Instant]
}

func (w *worker) run(ctx context.Context) {
	read := map[folder.SideKind]func(context.Context) error{folder.FileTable: w.keepFiles, folder.TopicTable: w.keepTopic, folder.OtherStream: w.readStream}
	err := read[w.job.Sides[w.number].Kind](ctx)
	if _, blamed := errors.AsType[fault.Fault](err); !blamed {
		err = w.job.blame(w.number, err)
	}
	_ = w.give(ctx, take{err: cmp.Or(err, ctx.Err())}) // It fails only if nobody is left to tell.
}

func (w *worker) give(ctx context.Context, t take) error {
	t.place = w.place
	select {
	case w.takes <- t:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
