package blocks

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A report is what a step has made of some events. Its first byte says which kind it is, and the rest may be parked.
const (
	verdictReport = 'v'
	paneReport    = 'p'
	pairReport    = 'j'
	filesReport   = 'f'
)

// A Fate is the output that an element goes to.
type Fate uint8

// The fates. An element that missed only some of its windows is both Late and Timely.
const (
	Timely Fate = iota
	Late
	Rejected
	Duplicate
	Unwindowed
	// A report also has what the metrics need.
	lateness
	outcomes
	// lateInLiveSession is how a report has a Late element with SessionAlive.
	lateInLiveSession
	// overtaken is how it has a Late one that is Overtaken.
	overtaken
	// healed counts a late element that goes to no output, and unhealable gives the next one its reason.
	healed
	unhealable
)

// A Judged is an element on its way to an output.
type Judged struct {
	Event
	Fate Fate
	// A Timely element counts in its windows that end after MissedUntil.
	MissedUntil int64
	LateBy      int64
	Missed      []eventtime.Window
	// DeadBefore is the latest end of a window that had died by then.
	DeadBefore int64
	// SessionAlive says that a stream could still change the session that it missed.
	SessionAlive bool
	// Overtaken marks a record of a join that is kept, but has come after elements that it may have matched.
	Overtaken bool
	// Unhealable is empty unless the step that judged a late element knows why no replay may count it.
	Unhealable string
}

// Verdicts builds a report on what became of elements. The zero value is empty.
type Verdicts struct {
	items    Writer
	outcomes [windowing.Unwindowed + 1]int64
	// alive is how far the windows that are alive reach back from the end of time. With bounded input, all will have died.
	alive        int64
	sessionAlive bool
}

// SetSessionAlive takes the SessionAlive of the late events that follow.
func (v *Verdicts) SetSessionAlive(alive bool) { v.sessionAlive = alive }

// SetDeadBefore takes the latest end of a stream's windows that have died.
func (v *Verdicts) SetDeadBefore(end int64) { v.alive = eventtime.EndOfTime - end }

func (v *Verdicts) item(fate Fate, e *Event, numbers ...int64) {
	if v.items.Len() == 0 {
		v.items.data = append(v.items.data, flatFormat)
	}
	v.items.data = append(v.items.data, byte(fate))
	if e != nil {
		v.items.Add(e)
	}
	for _, n := range numbers {
		v.items.data = binary.AppendVarint(v.items.data, n)
	}
}

// SetAside takes an event that is not to be judged, and reports whether this is one.
func (v *Verdicts) SetAside(e *Event) bool {
	switch {
	case e.Rejection != nil:
		v.item(Rejected, e)
	case e.Duplicate:
		v.item(Duplicate, e)
	}
	return !e.Counts()
}

// Record takes the verdict on an event.
func (v *Verdicts) Record(e *Event, verdict windowing.Verdict, judge *windowing.Judge, rules *windowing.Rules) {
	v.Count(e, verdict.Outcome, rules)
	switch verdict.Outcome {
	case windowing.Unwindowed:
		v.item(Unwindowed, e)
	case windowing.Late:
		v.SetLate(e, verdict.LateBy, judge.Missed(e.Time, verdict)...)
	}
}

// Count is the part of Record that is for the metrics.
func (v *Verdicts) Count(e *Event, outcome windowing.Outcome, rules *windowing.Rules) {
	v.outcomes[outcome]++
	behind := e.Watermark + rules.AllowedLateness.Milliseconds() - e.Time
	if behind > 0 && e.Time != eventtime.EarliestTime {
		v.item(lateness, nil, behind)
	}
}

// SetLate is the part of Record that sets a late event aside.
func (v *Verdicts) SetLate(e *Event, lateBy int64, missed ...eventtime.Window) {
	fate := Late
	if v.sessionAlive {
		fate = lateInLiveSession
	}
	v.late(fate, e, lateBy, missed)
}

// SetHealed stands in for SetLate where the event is added to its windows after all.
func (v *Verdicts) SetHealed(lateBy int64) { v.item(healed, nil, lateBy) }

// SetUnhealable comes before a SetLate, and gives its [Judged.Unhealable].
func (v *Verdicts) SetUnhealable(reason string) {
	v.item(unhealable, nil)
	v.items.data = wire.AppendBytes(v.items.data, []byte(reason))
}

// SetOvertaken is SetLate for one that is [Judged.Overtaken].
func (v *Verdicts) SetOvertaken(e *Event, lateBy int64, missed ...eventtime.Window) {
	v.late(overtaken, e, lateBy, missed)
}

func (v *Verdicts) late(fate Fate, e *Event, lateBy int64, missed []eventtime.Window) {
	numbers := []int64{v.alive, lateBy, int64(len(missed))}
	for _, w := range missed {
		numbers = append(numbers, w.Start-e.Time, w.End-e.Time)
	}
	v.item(fate, e, numbers...)
}

// Pass takes an event that counts in its windows that end after missedUntil.
func (v *Verdicts) Pass(e *Event, missedUntil int64) {
	v.item(Timely, e, missedUntil-eventtime.BeginningOfTime)
}

// Len is the size of the report so far.
func (v *Verdicts) Len() int { return v.items.Len() }

// Take gives the report, or nil if it is empty, and starts another.
func (v *Verdicts) Take() []byte {
	if v.outcomes != (Verdicts{}).outcomes {
		v.item(outcomes, nil, v.outcomes[:]...)
		clear(v.outcomes[:])
	}
	return tagged(verdictReport, v.items.Take())
}

func tagged(kind byte, items []byte) []byte {
	if len(items) == 0 {
		return nil
	}
	return append([]byte{kind}, items...)
}

// EmitReport emits a bounded step's report, unless it is nil.
func (h Host) EmitReport(ctx context.Context, report []byte, emit func([]byte)) error {
	if report == nil {
		return nil
	}
	parked, err := h.Park(ctx, report[1:])
	if err == nil {
		emit(append(report[:1], parked...))
	}
	return err
}

// openReport gives nothing for a report of the other kind.
func openReport(kind byte, report []byte) (wire.Reader, error) {
	if report[0] != kind {
		return wire.Reader{}, nil
	}
	items, err := Fetch(report[1:])
	return wire.NewReader(items[min(1, len(items)):]), err
}

// EachJudged visits the elements of a report on verdicts, and adds the report to the job's metrics.
func EachJudged(ctx context.Context, namespace string, report []byte, visit func(*Judged) error) error {
	r, err := openReport(verdictReport, report)
	var (
		c           = cursor{Reader: r}
		item        Judged
		counts      [lateness]int64
		healedCount int64

		latenessMetric, lateByMetric = beam.NewDistribution(namespace, "lateness_ms"), beam.NewDistribution(namespace, "late_by_ms")
	)
	for c.More() && err == nil {
		switch item.Fate = Fate(c.Uint()); item.Fate {
		case lateness:
			latenessMetric.Update(ctx, c.Int())
		case healed:
			lateByMetric.Update(ctx, c.Int())
			healedCount++
		case unhealable:
			item.Unhealable = string(c.Bytes())
		case outcomes:
			for outcome := range windowing.Unwindowed + 1 {
				n := c.Int()
				countIn(ctx, namespace, outcome.String(), n)
				countIn(ctx, namespace, "read", n)
			}
		default:
			c.nextJudged(&item)
			if item.Fate == Late {
				lateByMetric.Update(ctx, item.LateBy)
			}
			counts[item.Fate]++
			err = visit(&item)
			item.Unhealable = ""
		}
	}
	countIn(ctx, namespace, "healed", healedCount)
	countIn(ctx, namespace, "rejected", counts[Rejected])
	countIn(ctx, namespace, "duplicate", counts[Duplicate])
	countIn(ctx, namespace, "read", counts[Rejected]+counts[Duplicate])
	return cmp.Or(err, c.Err())
}

func (c *cursor) nextJudged(item *Judged) {
	c.next(&item.Event)
	item.SessionAlive, item.Overtaken = item.Fate == lateInLiveSession, item.Fate == overtaken
	if item.SessionAlive || item.Overtaken {
		item.Fate = Late
	}
	switch item.Fate {
	case Timely:
		item.MissedUntil = c.Int() + eventtime.BeginningOfTime
	case Late:
		item.DeadBefore = eventtime.EndOfTime - c.Int()
		item.LateBy, item.Missed = c.Int(), make([]eventtime.Window, c.Int())
		for i := range item.Missed {
			item.Missed[i] = eventtime.Window{Start: item.Time + c.Int(), End: item.Time + c.Int()}
		}
	}
}

// A Result is a pane or a dead window's state, with its value encoded.
type Result struct {
	Key []byte
	// A state has no Timing.
	windowing.Pane[[]byte]
}

// Results builds a report of panes and states. The zero value is empty.
type Results struct{ data []byte }

// Add takes a result.
func (r *Results) Add(key string, pane windowing.Pane[[]byte]) {
	if len(r.data) == 0 {
		r.data = append(r.data, flatFormat)
	}
	revision := int64(pane.Revision)
	if pane.Retracted {
		revision = -revision
	}
	r.data = append(binary.AppendUvarint(r.data, uint64(len(key))), key...)
	for _, n := range [...]int64{pane.Window.Start, pane.Window.End - pane.Window.Start, int64(slices.Index(timings, pane.Timing)), revision} {
		r.data = binary.AppendVarint(r.data, n)
	}
	r.data = wire.AppendBytes(r.data, pane.Value)
}

// Results with these timings are only for a transform that rolls windows up. The first has the state of a window at one of
// its panes, and the second names a window that a late element has missed.
const ForRollUp, MissedInRollUp eventtime.Timing = "state", "missed"

// Healing marks a result that has the state of only the late elements which are added to a window.
const Healing eventtime.Timing = "healing"

var timings = []eventtime.Timing{
	"", eventtime.TimingOnTime, eventtime.TimingEarly, eventtime.TimingCorrection, eventtime.TimingReplay, ForRollUp, MissedInRollUp, Healing,
}

// Len is the size of the report so far.
func (r *Results) Len() int { return len(r.data) }

// Take gives the report, or nil if it is empty, and starts another.
func (r *Results) Take() []byte {
	report := tagged(paneReport, r.data)
	r.data = r.data[:0]
	return report
}

// HasResults reports whether a report is one of panes and states.
func HasResults(report []byte) bool { return report[0] == paneReport }

// EachResult visits the results of a report of panes and states.
func EachResult(report []byte, visit func(*Result) error) error {
	r, err := openReport(paneReport, report)
	for result := new(Result); r.More() && err == nil; err = cmp.Or(r.Err(), visit(result)) {
		result.Key, result.Window.Start = r.Bytes(), r.Int()
		result.Window.End, result.Timing = result.Window.Start+r.Int(), timings[r.Int()]
		revision := int(r.Int())
		result.Revision, result.Retracted, result.Value = max(revision, -revision), revision < 0, r.Bytes()
	}
	return err
}
