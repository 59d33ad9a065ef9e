package windowing

import (
	"cmp"

	"github.com/tidemark-stream/tidemark/eventtime"
)

// An Outcome is what the watermark made of an event.
type Outcome uint8

const (
	// OnTime means that all the event's windows were open.
	OnTime Outcome = iota
	// Corrected means that one of its windows was closed, and none was dead.
	Corrected
	// Late means that it missed a window. It still counts in its others.
	Late
	// Unwindowed means that it fell between sliding windows.
	Unwindowed
)

func (o Outcome) String() string {
	return [...]string{"on_time", "corrected", "late", "unwindowed"}[o]
}

// A Verdict sorts an event's windows by the state that it found them in. For
// sessions, which have no numbers, the spans are empty.
type Verdict struct {
	Outcome              Outcome
	Missed, Closed, Open eventtime.Span
	// LateBy is the further allowed lateness, in milliseconds, that would have
	// kept a late event. With sessions it goes by the key's latest dead session, or
	// the event's own. An earlier one may call for more; [Judge.Need] is always enough.
	LateBy int64
}

// A Judge applies [Rules] to single events. Its answers depend on their
// arguments alone, but it caches window bounds, so each goroutine needs its own.
type Judge struct {
	windows eventtime.Windows
	deaths
	horizon, fill    int64
	byEvent, sliding bool

	event, closed, dead numberCache
	slide, filled       numberCache // of the first window that starts after a time
}

// NewJudge makes a Judge of valid rules.
func NewJudge(rules Rules) *Judge {
	return &Judge{
		windows: rules.Windows, deaths: rules.deaths(), horizon: millis(cmp.Or(rules.Horizon, eventtime.Unlimited)),
		fill: millis(rules.Fill), byEvent: rules.LateRule == eventtime.LateByEvent, sliding: rules.Windows.Kind() == eventtime.KindSliding,
	}
}

// Ahead is the quick part of [Judge.Verdict], for loops over many events. It gives an event's
// windows, and reports whether it has some and is not behind the watermark, and so is on time.
func (j *Judge) Ahead(t, watermark int64) (eventtime.Span, bool) {
	all := j.windowsOf(t)
	return all, t >= watermark && all.From < all.To
}

// Alike gives the times that have the same windows as the one that was last judged.
func (j *Judge) Alike() eventtime.Window {
	if !j.sliding {
		return j.event.holds
	}
	return eventtime.Window{Start: max(j.event.holds.Start, j.slide.holds.Start), End: min(j.event.holds.End, j.slide.holds.End)}
}

// Verdict judges an event at time t by the watermark that it met. Sessions are
// judged by [Machine.Add].
func (j *Judge) Verdict(t, watermark int64) Verdict {
	all, ahead := j.Ahead(t, watermark)
	if ahead {
		return Verdict{Outcome: OnTime, Open: all}
	}
	if all.Empty() {
		return Verdict{Outcome: Unwindowed}
	}
	if lateBy := j.behind(t, watermark); lateBy > 0 {
		return Verdict{Outcome: Late, Missed: all, LateBy: lateBy}
	}
	alive := min(max(j.firstAlive(watermark), all.From), all.To)
	open := min(max(j.firstOpen(watermark), all.From), all.To)
	verdict := Verdict{Open: eventtime.Span{From: open, To: all.To}}
	if alive < open {
		verdict.Outcome, verdict.Closed = Corrected, eventtime.Span{From: alive, To: open}
	}
	if all.From < alive {
		verdict.Outcome, verdict.Missed = Late, eventtime.Span{From: all.From, To: alive}
		verdict.LateBy = j.deadBy(j.event.holds.End, watermark)
	}
	return verdict
}

// Missed lists the windows that a late event at time t missed. With sessions,
// that is the one that it would have opened.
func (j *Judge) Missed(t int64, verdict Verdict) []eventtime.Window {
	if j.windows.Kind() == eventtime.KindSession {
		return []eventtime.Window{j.session(t)}
	}
	var missed []eventtime.Window
	for n := verdict.Missed.From; n < verdict.Missed.To; n++ {
		missed = append(missed, j.windows.At(n))
	}
	return missed
}

// Need is the least allowed lateness, in milliseconds and with no corrections,
// that keeps an event at time t when the greatest event time before it is
// latest. With sessions, the event rule or no windows at all, it is the value
// that is safe for any window.
func (j *Judge) Need(t, latest int64) int64 {
	switch {
	case t >= latest:
		return 0
	case j.byEvent || j.windows.Kind() == "" || j.windows.Kind() == eventtime.KindSession:
		return latest - t
	case j.windowsOf(t).Empty():
		return 0
	}
	return max(0, latest-j.event.holds.End+1)
}

// LateFrom gives a watermark from which an event at time t counts in no window, whatever came before it. It never
// falls as t rises.
func (j *Judge) LateFrom(t int64) int64 {
	switch {
	case j.windows.Kind() == eventtime.KindSession:
		return t + j.horizon + 1
	case j.sliding:
		return j.death(j.windows.At(j.windowsOf(t).To - 1).End)
	}
	j.windowsOf(t)
	return j.death(j.event.holds.End)
}

// horizonFrom gives the earliest time of an event that may join a session.
func (j *Judge) horizonFrom(watermark int64) int64 {
	return max(j.before.HorizonFrom, watermark-j.horizon)
}

// behind is positive when the event rule sets an event aside, and says by how much.
func (j *Judge) behind(t, watermark int64) int64 {
	if !j.byEvent {
		return 0
	}
	return j.deadUntil(watermark) - t
}

// deadBy is positive when a window with this end is dead, and says by how much.
func (j *Judge) deadBy(end, watermark int64) int64 { return watermark - j.death(end) + 1 }

func (j *Judge) session(t int64) eventtime.Window {
	return eventtime.Window{Start: t, End: t + j.windows.Size().Milliseconds()}
}

// windowsOf leaves the end of the earliest of them in j.event.holds.End.
func (j *Judge) windowsOf(t int64) eventtime.Span {
	from := j.event.firstEndingAfter(&j.windows, t)
	if !j.sliding {
		return eventtime.Span{From: from, To: from + 1}
	}
	return eventtime.Span{From: from, To: j.slide.firstStartingAfter(&j.windows, t)}
}

func (j *Judge) firstOpen(watermark int64) int64 {
	return j.closed.firstEndingAfter(&j.windows, watermark)
}

func (j *Judge) firstAlive(watermark int64) int64 {
	return j.dead.firstEndingAfter(&j.windows, j.deadUntil(watermark))
}

// A numberCache remembers the number of the first window that ends after a time, and the
// times that it holds for. Neighbouring events mostly share it, and on a
// calendar it is slow to work out.
type numberCache struct {
	holds  eventtime.Window
	number int64
}

func (c *numberCache) firstEndingAfter(windows *eventtime.Windows, t int64) int64 {
	if t < c.holds.Start || t >= c.holds.End {
		c.fill(windows, t)
	}
	return c.number
}

func (c *numberCache) firstStartingAfter(windows *eventtime.Windows, t int64) int64 {
	if t < c.holds.Start || t >= c.holds.End {
		c.number = windows.Of(t).To
		c.holds = eventtime.Window{Start: windows.At(c.number - 1).Start, End: windows.At(c.number).Start}
	}
	return c.number
}

func (c *numberCache) fill(windows *eventtime.Windows, t int64) {
	c.number = windows.Of(t).From
	c.holds = eventtime.Window{Start: windows.At(c.number - 1).End, End: windows.At(c.number).End}
}
