package live

import (
	"cmp"

	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/stream/sides"
	"github.com/tidemark-stream/tidemark/internal/stream/stored"
)

// storing is the part of a machine that takes stored events towards their windows.
type storing struct {
	*stored.Shard
	*machineBase
	// next is the join to which it sends them. With -1 it projects them itself.
	next      int
	projector *stored.Projector
	scrubber  *scrubber

	event           stored.Event
	values, scratch []byte
	err             error
}

// newStoring gives nil for a stage that has no part in that.
func newStoring(base *machineBase) (s *storing, err error) {
	number, isJoin := base.id.Stage.join()
	if !isJoin && base.id.Stage != stageRead && base.id.Stage != stageIDs {
		return nil, nil
	}
	s = &storing{Shard: stored.NewShard(base.Others(base.compiled), base.rules), machineBase: base, next: base.nextJoin(number), scrubber: newScrubber(base.Job)}
	passes := base.id.Stage != stageRead || !base.deduplicates() && !base.projectsAtOnce()
	if passes && s.next < 0 {
		s.projector, err = stored.NewProjector(s.Shard)
	}
	return s, err
}

// nextJoin gives the place of the first join with a stream after some other, or -1.
func (job parsedJob) nextJoin(after int) int {
	for number, side := range job.Sides {
		if number > after && side.Kind.IsStream() {
			return number
		}
	}
	return -1
}

// begin finds a step's marks, and sends them on.
func (s *storing) begin(step core.Step) error {
	return eachItem(step.Block, func(kind kind, body []byte) error {
		if kind != kindMarks {
			return nil
		}
		marks, err := sides.ReadMarks(body)
		s.Begin(marks, step.Watermark)
		s.out.addAny(s.id.Shard, kind, body)
		return err
	})
}

// judge gives an event the watermark of the job's own input, which it keeps however long it waits.
func (s *storing) judge(e *event) { e.Ordered, e.Watermark = true, max(e.Watermark, s.Watermark()) }

func (s *storing) store(e *event, entry *stored.Event) {
	s.judge(e)
	s.Store(&entry.Entry, e.Watermark)
	s.pass(e, entry)
}

// pass sends an event on to its next join, or else to the projector.
func (s *storing) pass(e *event, entry *stored.Event) {
	s.values = entry.Append(s.values[:0])
	e.Key, e.Values = nil, s.values
	s.scratch = e.append(s.scratch[:0])
	if s.next >= 0 {
		s.out.add(entry.Shard(s.next, len(s.out)), kindStored, s.scratch)
	} else if s.projector.Add(entry, s.scratch) {
		s.err = cmp.Or(s.err, s.projector.Flush(s.ctx, s.send))
	}
}

// send takes the items of the events that have just been projected.
func (s *storing) send(items [][]byte) error {
	rows, rejected := s.projector.Events.Rows, s.projector.Rejected
	for row := range int32(len(items)) {
		e, err := readEvent(items[row])
		if err = cmp.Or(err, stored.ReadEvent(e.Values, &s.event)); err != nil {
			return err
		}
		counts := len(rows) > 0 && rows[0] == row
		if counts {
			s.values = s.projector.AppendValues(s.values[:0], row)
			e.Key, e.Values, rows = s.projector.Events.Keys.Of(row), s.values, rows[1:]
			counts = s.scrubber == nil || !s.scrubber.Key(e.Key)
		}
		switch {
		case counts:
			s.sendEvent(&e)
			continue
		case len(rejected) > 0 && rejected[0].Row == row:
			s.reject(&e, rejected[0].Rejection)
			rejected = rejected[1:]
		default:
			s.report.skip(kindFiltered, &e)
		}
		s.Withhold(e.Time, e.Watermark)
	}
	return nil
}

func (s *storing) sendEvent(e *event) {
	kind := kindEvent
	if s.event.Flags&store.Void != 0 {
		kind = kindUnchecked
	}
	if s.scrubber != nil {
		e.Values, _ = s.scrubber.Blank.Values(e.Values)
	}
	s.scratch = e.append(s.scratch[:0])
	s.out.add(s.windowShard(e.Key, e.Values), kind, s.scratch)
}

// reject is for an event whose match can't be used. One that was on time has only its stored fields left to show.
func (s *storing) reject(e *event, why *record.Rejection) {
	origin, err := e.origin()
	if len(e.Raw) == 0 {
		e.Raw = s.projector.Object(&s.event)
	}
	s.report.Notes.Reject(*why, origin)
	s.report.skip(kindRejected, &event{Key: []byte(why.Reason), Raw: withAttributes(folder.AppendRejected(nil, why, origin, e.Raw), e.Attributes)})
	s.err = cmp.Or(s.err, err)
}

func (s *storing) finish() error {
	if s.projector != nil {
		s.err = cmp.Or(s.err, s.projector.Flush(s.ctx, s.send))
	}
	s.report.Store.Add(s.TakeReport())
	return s.err
}
