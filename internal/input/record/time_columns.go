package record

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/timetext"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// timeColumns is the memory of the times that a job reads.
type timeColumns struct {
	eventTimes, arrivalTimes, sentTimes timeColumn
	furtherTimes                        []timeColumn
}

// A timeColumn has NoTime for a row with none.
type timeColumn struct {
	millis []int64
	nanos  []int32
	// dates lists the rows that have a date with no time.
	dates []int32
}

func (p *Projection) timeField(name string) *timeField {
	if name == "" {
		return nil
	}
	return &timeField{
		name: name, at: p.field(name), clock: p.clock, noticed: &p.noticed,
		unit: unitNamed(cmp.Or(p.spec.TimeUnit, p.spec.Units[name])), inferred: p.spec.TimeUnit == "",
	}
}

// timesOf decides only the times that the job and its expressions read alike, and that leave nothing to notice.
func (p *Projection) timesOf(field int) *expression.Times {
	c := &p.columns[field]
	if c.read.times {
		return &c.times
	}
	if c.reader == nil {
		c.reader = &timeField{clock: p.clock, unit: unitNamed(p.spec.TimeUnit)}
	}
	c.read.times = true
	c.times.Resize(p.Batch.Rows)
	rows, column := p.Events.Rows, cmp.Or(p.stored(field), new(source.Column))
	switch {
	case p.clock.pattern != "":
		for _, row := range rows {
			c.times.States[row] = expression.Undecided
		}
	case column.Times != nil:
		c.reader.readStored(column.Times, rows, &c.times)
	case column.Numbers != nil:
		c.reader.readNumbers(column.Numbers, rows, &c.times)
	default:
		c.reader.readTexts(p.Texts(field), rows, &c.times)
	}
	return &c.times
}

func (f *timeField) readTexts(texts *jsonfields.Texts, rows []int32, into *expression.Times) {
	c, ambiguous := f.clock, f.clock.ambiguous
	states, millis, nanos := into.States, into.Millis, into.Nanos
	mayBeMillis := f.unit == nil || f.unit.power == 0
	for _, row := range rows {
		text := texts.At(row).Text
		if len(text) == len("1700000000000") && mayBeMillis {
			if t, ok := decimal.ParseDigits(text); ok && t >= leastRecent {
				states[row], millis[row], nanos[row] = expression.Known, t, 0
				continue
			}
		}
		c.nanos = 0
		if t, ok := c.parseISO(text); ok && c.ambiguous == ambiguous {
			states[row], millis[row], nanos[row] = expression.Known, t, c.nanos
			continue
		}
		c.ambiguous = ambiguous
		if number, ok := decimal.Parse(text); ok {
			states[row], millis[row], nanos[row] = f.recent(number)
		} else if len(text) == 0 {
			states[row] = expression.Missing
		} else {
			states[row] = expression.Undecided
		}
	}
}

func (f *timeField) readNumbers(numbers *expression.Numbers, rows []int32, into *expression.Times) {
	for _, row := range rows {
		into.States[row] = numbers.States[row]
		if numbers.States[row] == expression.Known {
			into.States[row], into.Millis[row], into.Nanos[row] = f.recent(numbers.Values[row])
		}
	}
}

// recent decides an epoch number whose size tells its unit, if that is the field's.
func (f *timeField) recent(number decimal.Number) (state expression.State, millis int64, nanos int32) {
	state, millis, nanos = cmp.Or(f.unit, f.lastUnit, &units[0]).recent(number)
	if state == expression.Known || f.unit != nil {
		return state, millis, nanos
	}
	if f.lastUnit = unitBySize(number); f.lastUnit == nil {
		return expression.Undecided, 0, 0
	}
	return f.lastUnit.recent(number)
}

func (u *unit) recent(number decimal.Number) (_ expression.State, millis int64, nanos int32) {
	coefficient, exponent, small := number.Parts()
	if !small || exponent > 0 { // One like 1.6E+12 has lost digits.
		return expression.Undecided, 0, 0
	}
	millis, fits := coefficient, true
	if int(exponent)+u.power != 0 {
		millis, fits = number.Floor(u.power)
		nanos = nanosOf(number, millis, u)
	}
	if !fits || millis < leastRecent || millis >= pastRecent {
		return expression.Undecided, 0, 0
	}
	return expression.Known, millis, nanos
}

func (f *timeField) readStored(stored *source.StoredTimes, rows []int32, into *expression.Times) {
	states, millis, nanos := into.States, into.Millis, into.Nanos
	for _, row := range rows {
		ticks := stored.Ticks[row]
		t, rest := ticks, int64(0)
		switch stored.PerMilli { // Dividing by a constant is far quicker.
		case 1000:
			t, rest = int64(uint64(ticks)/1000), int64(uint64(ticks)%1000*1000)
		case 1_000_000:
			t, rest = int64(uint64(ticks)/1_000_000), int64(uint64(ticks)%1_000_000)
		}
		states[row], millis[row], nanos[row] = expression.Known, t, int32(rest)
		if ticks < 0 || t > eventtime.LatestTime {
			states[row] = expression.Undecided
		}
	}
	if !stored.Local || f.clock.zone == time.UTC {
		return
	}
	for _, row := range rows {
		if states[row] != expression.Known {
			continue
		}
		ambiguous := f.clock.ambiguous
		millis[row] = f.clock.fromWall(millis[row])
		if f.clock.ambiguous != ambiguous {
			states[row], f.clock.ambiguous = expression.Undecided, ambiguous
		}
	}
}

// What a row's lack of a time means.
type timeNeed int

const (
	required timeNeed = iota
	optional
	// lenient takes a time that can't be read for none.
	lenient
)

// readTime reads the rest of a field's times one by one.
func (p *Projection) readTime(f *timeField, need timeNeed, into *timeColumn) {
	quick := p.timesOf(f.at)
	into.millis, into.nanos, into.dates = append(into.millis[:0], quick.Millis...), append(into.nanos[:0], quick.Nanos...), into.dates[:0]
	for _, row := range p.Events.Rows {
		if quick.States[row] == expression.Known {
			continue
		}
		f.clock.nanos, f.wasDate = 0, false
		value := p.valueAt(f.at, row)
		t, why := f.optional(value)
		if t == NoTime && why == nil && need == required {
			why = f.missing(value)
		}
		if why != nil && need != lenient {
			p.fail(row, why, false)
		}
		if f.wasDate {
			into.dates = append(into.dates, row)
		}
		into.millis[row], into.nanos[row] = t, f.clock.nanos
	}
}

func (p *Projection) readTimes() {
	need := optional
	if p.spec.LenientTimes {
		need = lenient
	}
	p.readFurtherTimes(need)
	p.Events.Arrival = nil
	if len(p.Batch.Arrivals) > 0 {
		p.Events.Arrival = p.Batch.Arrivals
	}
	if p.time == nil {
		p.deriveTimes()
		return
	}
	p.readTime(p.time, required, &p.eventTimes)
	p.Events.Time = p.eventTimes.millis
	if p.arrival != nil {
		p.readArrivals()
	}
	if p.sent != nil {
		p.correctClocks()
	}
	p.guardFuture()
}

func (p *Projection) readFurtherTimes(need timeNeed) {
	if p.furtherTimes == nil {
		p.furtherTimes, p.FurtherTimes = make([]timeColumn, len(p.further)), make([][]int64, len(p.further))
	}
	for i, f := range p.further {
		column := &p.furtherTimes[i]
		if f != nil {
			p.readTime(f, need, column)
		} else if len(column.millis) < p.Batch.Rows {
			column.millis, column.nanos = slices.Repeat([]int64{NoTime}, source.BatchRows), make([]int32, source.BatchRows)
		}
		p.FurtherTimes[i] = column.millis
	}
}

// deriveTimes takes the nanoseconds of the first further time.
func (p *Projection) deriveTimes() {
	times := &p.eventTimes
	times.millis, times.nanos = wire.Resized(times.millis, p.Batch.Rows), wire.Resized(times.nanos, p.Batch.Rows)
	p.Events.Time = times.millis
	for _, row := range p.Events.Rows {
		times.millis[row], times.nanos[row] = NoTime, 0
		if p.DeriveTime == nil || p.faults[row].Rejection != nil {
			continue
		}
		t, why := p.DeriveTime(row)
		if why != nil {
			p.fail(row, why, false)
			continue
		}
		times.millis[row], times.nanos[row] = t, p.furtherTimes[0].nanos[row]
	}
}

// ExactTime gives an event's time to the nanosecond.
func (p *Projection) ExactTime(row int32) wire.Time {
	return wire.Time{Millis: p.Events.Time[row], Nanos: p.eventTimes.nanos[row]}
}

func (p *Projection) readArrivals() {
	p.readTime(p.arrival, required, &p.arrivalTimes)
	p.Events.Arrival = p.arrivalTimes.millis
	for _, row := range p.arrivalTimes.dates {
		if t := p.Events.Time[row]; t < p.Events.Arrival[row]+dayMillis { // It came on that day, and not before it happened.
			p.Events.Arrival[row] = max(p.Events.Arrival[row], t)
		}
	}
}

var errNoArrival = &Rejection{
	NoTimeSet, "--sent needs the record's arrival time: name its field with --arrival. A Kafka topic has one of its own only with message.timestamp.type=LogAppendTime",
}

func (p *Projection) correctClocks() {
	p.readTime(p.sent, optional, &p.sentTimes)
	for _, row := range p.Events.Rows {
		switch sent := p.sentTimes.millis[row]; {
		case p.Arrival(row) == NoTime:
			p.fail(row, errNoArrival, false)
		case sent != NoTime && p.Events.Time[row] != NoTime:
			p.Events.Time[row] = windowing.CorrectClock(p.Events.Time[row], sent, p.Events.Arrival[row])
		}
	}
}

func (p *Projection) guardFuture() {
	times, arrivals := p.Events.Time, p.Events.Arrival
	for _, row := range p.Events.Rows {
		moment, name := p.Now, "the run's clock"
		if arrivals != nil && arrivals[row] != NoTime {
			moment, name = arrivals[row], "its arrival"
		}
		if times[row] <= moment {
			continue
		}
		if why := p.Guard(times[row], moment, name); why != nil {
			p.fail(row, why, false)
		}
	}
}

// Guard rejects an event that is dated too far after a moment, which it calls name.
func (p *Projection) Guard(t, moment int64, name string) *Rejection {
	if t <= moment || !windowing.InFuture(t, moment, time.Duration(p.spec.MaxFuture)) {
		return nil
	}
	return &Rejection{Future, fmt.Sprintf("dated %s, which is more than --max-future %v after %s, %s",
		timetext.FormatTime(t), p.spec.MaxFuture, name, timetext.FormatTime(moment))}
}

// AmbiguousTimes counts the local times so far that the clock showed twice. Each was taken as the first.
func (p *Projection) AmbiguousTimes() int64 { return p.clock.ambiguous }

// Require rejects the selected records that lack one of the further times.
func (p *Projection) Require(time int, why *Rejection) {
	p.Events.Rows = slices.DeleteFunc(p.Events.Rows, func(row int32) bool {
		lacks := p.FurtherTimes[time][row] == NoTime
		if lacks {
			p.Rejected = append(p.Rejected, Rejected{row, why})
		}
		return lacks
	})
	p.sortRejected()
}
