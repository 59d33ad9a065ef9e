package core

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Sink receives the panes and dead windows of many keys. It must copy an accumulator that it keeps.
type Sink[A any] interface {
	Pane(key string, pane windowing.Pane[A])
	Dead(key string, state windowing.State[A])
}

// A KeyOutput passes what an windowing.Machine gives for one key on to a Sink.
type KeyOutput[A any] struct {
	Key  string
	Sink Sink[A]
}

// Pane passes a pane on.
func (o *KeyOutput[A]) Pane(pane windowing.Pane[A]) { o.Sink.Pane(o.Key, pane) }

// Dead passes a state on.
func (o *KeyOutput[A]) Dead(state windowing.State[A]) { o.Sink.Dead(o.Key, state) }

// A WindowsSpec is what [Windows] are made of.
type WindowsSpec[A any] struct {
	// Rules must be valid, but that they may have no windows. Each key then names one session.
	Rules  windowing.Rules
	Policy Policy

	Accumulators windowing.Combiner[A]
	Fold         Fold[A]
	Sink         Sink[A]
	// Judged, unless it is nil, gets each event's verdict before the next event is taken.
	Judged func(row int32, verdict windowing.Verdict)
}

// Windows is the operator that judges events and gives panes, for every job and for the library. It groups each key's
// events into windows or sessions, closes them as its [Policy] says, and fills the empty ones. It runs an
// windowing.Machine over many keys, and a move of the watermark costs only the keys that it concerns.
type Windows[A any] struct {
	*windowing.Judge
	spec    WindowsSpec[A]
	machine *windowing.Machine[A]
	marks   Marks
	// changed says that the windows may be other than before the step.
	changed bool
	// earlyAt is when Policy.EarlyEvery next gives early panes.
	earlyAt int64
	// groups is nil unless windows are closed ByGroup.
	groups *groups
	// foreseen has the windows that hold the events that were given to Foresee.
	foreseen map[*row[A]]windowing.Spans

	// fold adds the event in hand to an accumulator. Both pass through these arrays.
	fold   func(A) A
	inHand [1]int32
	into   [1]A

	out   KeyOutput[A]
	rows  map[string]*row[A]
	queue queue[A]
	// touched lists the rows that have had an event since they were last queued, and last is the latest event's.
	touched []*row[A]
	last    *row[A]
	// unreported lists the rows that may owe early panes. It is kept only once there have been some.
	unreported []*row[A]
	listing    bool

	freezer[A]
	// census is nil unless it is kept.
	census *Census
}

// NewWindows makes Windows that hold nothing.
func NewWindows[A any](spec WindowsSpec[A]) *Windows[A] {
	machine := windowing.NewMachine(spec.Rules, spec.Accumulators)
	machine.LongestGap = spec.Policy.LongestGap
	w := &Windows[A]{
		Judge: machine.Judge, spec: spec, machine: machine, marks: Marks{Watermark: eventtime.BeginningOfTime},
		earlyAt: eventtime.EndOfTime, out: KeyOutput[A]{Sink: spec.Sink}, rows: map[string]*row[A]{},
	}
	w.fold = w.foldInHand
	if spec.Policy.Closing == ByGroup {
		w.groups = newGroups()
	}
	return w
}

var onlyAccumulator = []int32{0}

func (w *Windows[A]) foldInHand(into A) A {
	w.into[0] = into
	w.spec.Fold.Add(w.into[:], onlyAccumulator, w.inHand[:])
	return w.into[0]
}

func (w *Windows[A]) outputOf(r *row[A]) windowing.Output[A] {
	w.out.Key = r.Key
	return &w.out
}

// Begin closes the windows that a step's watermark has passed.
func (w *Windows[A]) Begin(marks Marks) {
	// The end of a stream is news even where nothing is left to close.
	w.marks, w.changed = marks, marks.Early || marks.Watermark == eventtime.EndOfTime
	if w.groups == nil {
		w.advanceAll(marks.Watermark)
	}
}

// Take judges events in their order, and counts each in its windows that are alive. An event is judged by its own
// watermark or by the one that closes its windows, whichever is higher, and that is left in Watermark.
func (w *Windows[A]) Take(e *Events) error {
	for _, row := range e.Rows {
		w.inHand[0] = row
		if w.groups != nil {
			w.takeInGroup(e, row)
			continue
		}
		closing := w.closingAt(e, row)
		e.Watermark[row] = max(e.Watermark[row], closing)
		w.judged(row, w.add(w.touch(e.Keys.Of(row)), e.Time[row], e.Watermark[row], closing))
	}
	e.Rows = e.Rows[:0]
	return nil
}

func (w *Windows[A]) judged(row int32, verdict windowing.Verdict) {
	if w.spec.Judged != nil {
		w.spec.Judged(row, verdict)
	}
}

// add judges the event in hand by the watermark that it met.
func (w *Windows[A]) add(r *row[A], time, met, closing int64) windowing.Verdict {
	verdict := w.machine.AddAhead(r.Timeline, time, met, closing, w.fold, w.outputOf(r))
	r.corrected = r.corrected || verdict.Outcome == windowing.Corrected || len(r.Timeline.Owed) > 0
	if w.listing && !r.listed {
		r.listed, w.unreported = true, append(w.unreported, r)
	}
	r.Unreported++
	if int(r.Unreported) == w.spec.Policy.EarlyAfter {
		w.early(r)
	}
	return verdict
}

// Finish gives the panes that the step's events call for.
func (w *Windows[A]) Finish() {
	if w.groups != nil {
		w.advanceGroups(w.marks.Watermark)
	} else {
		w.advanceAll(w.marks.Watermark)
	}
	if w.marks.Early {
		w.earlyAll()
	}
}

// End closes every window, after the last of bounded input.
func (w *Windows[A]) End() { w.advanceAll(eventtime.EndOfTime) }

// Changed reports whether the windows may be other than before the last step.
func (w *Windows[A]) Changed() bool { return w.changed }

// DeadBefore is for Judged. It gives the latest end of a window of the event's key that a replay may heal while the
// stream goes on.
func (w *Windows[A]) DeadBefore(key []byte) int64 {
	watermark, firstStart := w.marks.Watermark, eventtime.EndOfTime
	if w.groups != nil {
		watermark = w.groups.met
	}
	if tl := w.Timeline(string(key)); tl != nil && len(tl.Sessions) > 0 {
		firstStart = tl.Sessions[0].Window.Start
	}
	return w.spec.Rules.DeadBefore(watermark, firstStart)
}
