package eventtime

import (
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// maxWindowsPerEvent limits how far sliding windows overlap: size over slide.
const maxWindowsPerEvent = 100_000

// A Window is the half-open interval [Start, End) of event time.
type Window struct {
	Start, End int64
}

// StartTime gives Start as a time, in UTC.
func (w Window) StartTime() time.Time { return time.UnixMilli(w.Start).UTC() }

// EndTime gives End as a time, in UTC.
func (w Window) EndTime() time.Time { return time.UnixMilli(w.End).UTC() }

// Last is the window's last instant, which its results carry as their timestamp.
func (w Window) Last() int64 { return w.End - 1 }

// Empty reports whether the window holds no instant, as a day that its zone skipped.
func (w Window) Empty() bool { return w.Start >= w.End }

// Overlaps reports whether the windows share an instant. Those that only touch don't.
func (w Window) Overlaps(other Window) bool { return w.Start < other.End && other.Start < w.End }

// Hull is the least window that holds both.
func (w Window) Hull(other Window) Window {
	return Window{min(w.Start, other.Start), max(w.End, other.End)}
}

func (w Window) String() string {
	return "[" + timetext.FormatTime(w.Start) + ", " + timetext.FormatTime(w.End) + ")"
}

// A Span is a run of consecutive windows, by number: From up to, but not
// including, To. [Windows.At] turns a number into its window.
type Span struct {
	From, To int64
}

// Empty reports whether the span holds no window.
func (s Span) Empty() bool { return s.From >= s.To }

// Within gives the windows that the other span has too.
func (s Span) Within(other Span) Span { return Span{max(s.From, other.From), min(s.To, other.To)} }

// A Kind is one of the ways to cut time into windows.
type Kind string

// The kinds of [Windows].
const (
	KindTumbling Kind = "tumbling"
	KindSliding  Kind = "sliding"
	KindDay      Kind = "day"
	KindWeek     Kind = "week"
	KindMonth    Kind = "month"
	KindSession  Kind = "session"
)

// Windows is a way to cut event time into windows. The zero value is not valid.
type Windows struct {
	kind                Kind
	size, slide, offset time.Duration
	zone                *time.Location
}

// Tumbling gives windows of one size, end to end, aligned to the epoch.
func Tumbling(size time.Duration) Windows {
	return Windows{kind: KindTumbling, size: size, slide: size}
}

// Sliding gives windows of one size that start at every multiple of slide. A
// slide longer than the size leaves gaps.
func Sliding(size, slide time.Duration) Windows {
	return Windows{kind: KindSliding, size: size, slide: slide}
}

// Days gives the calendar days of a zone, which are 23 or 25 hours long where
// the clock changes. The zone must be one that [time.LoadLocation] finds by
// name, because its name is what travels to the workers.
func Days(zone *time.Location) Windows { return Windows{kind: KindDay, zone: zone} }

// Weeks is like [Days], for weeks that start on Monday.
func Weeks(zone *time.Location) Windows { return Windows{kind: KindWeek, zone: zone} }

// Months is like [Days], for calendar months.
func Months(zone *time.Location) Windows { return Windows{kind: KindMonth, zone: zone} }

// Sessions gives each event the window [t, t+gap), and merges those of one key
// that overlap.
func Sessions(gap time.Duration) Windows { return Windows{kind: KindSession, size: gap} }

// In makes tumbling or sliding windows, whose size and slide are whole days, follow the days of a zone. The zone is as for [Days].
func (w Windows) In(zone *time.Location) Windows {
	w.zone = zone
	return w
}

// Zone is that of calendar windows, or what [Windows.In] set. It is nil for any others.
func (w Windows) Zone() *time.Location { return w.zone }

// WithOffset moves every window later by offset. Calendar windows move on the
// local clock: days with an offset of 4h start at 04:00 all year.
func (w Windows) WithOffset(offset time.Duration) Windows {
	w.offset = offset
	return w
}

// Kind says how the windows are cut.
func (w Windows) Kind() Kind { return w.kind }

// Size is the length of a tumbling or sliding window, or the gap of a session.
func (w Windows) Size() time.Duration { return w.size }

// Slide is the time from one tumbling or sliding window's start to the next.
func (w Windows) Slide() time.Duration { return w.slide }

// Offset is what [Windows.WithOffset] set.
func (w Windows) Offset() time.Duration { return w.offset }

// Validate reports every fault of w at once.
func (w Windows) Validate() error {
	var faults []error
	switch w.kind {
	case KindTumbling, KindSliding:
		faults = append(faults, checkLength("the window size", w.size))
		if w.kind == KindSliding {
			faults = append(faults, checkLength("the slide", w.slide))
		}
		if w.zone != nil {
			faults = append(faults, checkZone(w.zone))
			if w.size%day != 0 || w.slide%day != 0 {
				faults = append(faults, errors.New("only windows of whole days take a time zone, as in sliding:7d/1d:Europe/Copenhagen"))
			}
		}
		if errors.Join(faults...) == nil && w.PerEvent() > maxWindowsPerEvent {
			faults = append(faults, fmt.Errorf("%v puts each event in %d windows, over the limit of %d; use a longer slide",
				w, w.PerEvent(), maxWindowsPerEvent))
		}
	case KindSession:
		faults = append(faults, checkLength("the session gap", w.size))
		if w.offset != 0 || w.zone != nil {
			faults = append(faults, errors.New("sessions start with their first event, so they take no offset or zone"))
		}
	case KindDay, KindWeek, KindMonth:
		if w.zone == nil {
			return errors.New("calendar windows need a time zone, such as time.UTC")
		}
		faults = append(faults, checkZone(w.zone))
	default:
		return errors.New("no windows were chosen")
	}
	return errors.Join(append(faults, checkLength("the offset", max(w.offset.Abs(), time.Millisecond)))...)
}

func checkLength(name string, d time.Duration) error {
	if d == Unlimited {
		return fmt.Errorf("%s can't be unlimited", name)
	}
	return timetext.CheckDuration(name, d, time.Millisecond)
}

// PerEvent is the most windows that one event can be in.
func (w Windows) PerEvent() int64 {
	if w.kind != KindSliding {
		return 1
	}
	return int64((w.size-1)/w.slide) + 1
}

// Of gives the windows that hold time t. Sessions have no numbers, so it is not for them.
func (w Windows) Of(t int64) Span {
	from := w.firstEndingAfter(t)
	if w.kind != KindSliding {
		return Span{from, from + 1}
	}
	if w.zone != nil {
		return Span{from, floorDiv(w.calendarNumber(t), int64(w.slide/day)) + 1}
	}
	return Span{from, floorDiv(t-w.offset.Milliseconds(), w.slide.Milliseconds()) + 1}
}

// At gives the window with the number n. It is not for sessions.
func (w Windows) At(n int64) Window {
	if w.zone != nil {
		size, slide := w.calendarSteps()
		return Window{w.calendarStart(n * slide), w.calendarStart(n*slide + size)}
	}
	start := n*w.slide.Milliseconds() + w.offset.Milliseconds()
	return Window{start, start + w.size.Milliseconds()}
}

// Bounds is the least window that holds all those of a span, which must not be empty.
func (w Windows) Bounds(span Span) Window {
	return Window{w.At(span.From).Start, w.At(span.To - 1).End}
}

// firstEndingAfter numbers the earliest window whose end is later than t.
func (w Windows) firstEndingAfter(t int64) int64 {
	if w.zone != nil {
		size, slide := w.calendarSteps()
		return floorDiv(w.calendarNumber(t)-size, slide) + 1
	}
	return floorDiv(t-w.offset.Milliseconds()-w.size.Milliseconds(), w.slide.Milliseconds()) + 1
}

// floorDiv rounds down, where Go's division rounds towards zero and so is
// wrong before 1970.
func floorDiv(a, b int64) int64 {
	quotient := a / b
	if a%b < 0 {
		quotient--
	}
	return quotient
}
