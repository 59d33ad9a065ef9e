package incremental

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// The places in record.Projection.FurtherTimes.
const (
	eventTime = iota
	cursorTime
	createdTime
	sentTime
	trueTime
	collectorTime
	arrivalTime
	clockTime
)

// derives says that an event with no time of its own gets one as Snowplow derives it.
func (j *Job) derives() bool { return j.Settings.Time == settings.DerivedColumn }

func (j *Job) spec() record.Spec {
	spec := record.Spec{Reading: j.Settings.Reading, Units: j.TimeUnits, JoinTables: j.JoinTables, UnitBySize: j.UnitBySize}
	spec.Time, spec.Times = "", []string{j.Settings.Time, j.Schedule.Cursor, j.Schedule.Created, j.Schedule.Sent, "", "", j.Settings.Arrival, j.Settings.Sent}
	spec.Arrival, spec.Sent = "", ""
	if j.Settings.Joins != nil {
		spec.Stage = record.BeforeJoins
	}
	if j.derives() {
		spec.Times[trueTime], spec.Times[collectorTime] = settings.TrueColumn, settings.CollectorColumn
	}
	if j.Compiled.NamedSessions() {
		spec.Keys = []string{j.Schedule.Session}
	}
	return spec
}

// required leaves out the fields that stand only because they are Snowplow's.
func (j *Job) required(fields []string) []string {
	optional := []string{
		settings.DerivedColumn, settings.TrueColumn, settings.CollectorColumn, settings.CreatedColumn, settings.SentColumn, settings.IDColumn,
	}
	return slices.DeleteFunc(slices.Clone(fields), func(name string) bool { return slices.Contains(optional, name) || slices.Contains(j.Joined, name) })
}

// sample settles the units of times, and on the first input whether there is a cursor.
func (p *Plan) sample(ctx context.Context) (err error) {
	j := &p.Job
	if p.Sample, err = record.TakeSample(ctx, p.Changed, j.spec()); err != nil {
		return err
	}
	maps.Copy(p.Sample.Units, j.TimeUnits)
	if len(p.Sample.Units) > 0 {
		j.TimeUnits = p.Sample.Units
	}
	if p.Sample.Readable == 0 || p.Earlier != nil && p.Earlier.Read > 0 {
		return nil
	}
	if j.Schedule.Cursor == settings.CollectorColumn && !p.Sample.Has(settings.CollectorColumn) {
		j.Schedule.Cursor = ""
	}
	if j.derives() && slices.ContainsFunc([]string{settings.TrueColumn, settings.CollectorColumn, j.Schedule.Cursor}, p.Sample.Has) {
		return nil
	}
	if err := p.Sample.Require(j.Settings.Time); err != nil {
		return fmt.Errorf("%w; name the event time with --time", err)
	}
	return nil
}

// eventTimes is one event's, by those places.
type eventTimes [clockTime + 1]int64

// times gives an event's time and cursor time, or a rejection. With no cursor field, the event time stands in.
func (j *Job) times(p *record.Projection, times *eventTimes) (t, cursor int64, _ *record.Rejection) {
	t, cursor = times[eventTime], times[cursorTime]
	if j.Schedule.Cursor != "" && cursor == record.NoTime {
		return 0, 0, record.MissingTime(j.Schedule.Cursor)
	}
	if t == record.NoTime && j.derives() {
		t = derive(times)
	}
	if t == record.NoTime {
		return 0, 0, record.MissingTime(j.Settings.Time)
	}
	if j.Settings.Arrival != "" {
		return j.byArrival(p, t, times)
	}
	// An event whose cursor time is ahead of the clock is pending, so that alone mustn't reject it.
	why := p.Guard(t, max(cursor, j.Settings.Now.Millis), "the run's clock and its cursor time")
	if cursor == record.NoTime {
		cursor = t
	}
	return t, cursor, why
}

// byArrival is times for a job that knows when its events arrived, as the window job does.
func (j *Job) byArrival(p *record.Projection, t int64, times *eventTimes) (_, cursor int64, _ *record.Rejection) {
	if times[arrivalTime] == record.NoTime {
		return 0, 0, record.MissingTime(j.Settings.Arrival)
	}
	if times[clockTime] != record.NoTime {
		t = windowing.CorrectClock(t, times[clockTime], times[arrivalTime])
	}
	cursor = times[cursorTime]
	if cursor == record.NoTime {
		cursor = t
	}
	return t, cursor, p.Guard(t, times[arrivalTime], "its arrival")
}

func derive(times *eventTimes) int64 {
	collected := times[collectorTime]
	if collected == record.NoTime {
		collected = times[cursorTime]
	}
	return windowing.DeriveTime(times[trueTime], times[createdTime], times[sentTime], collected)
}

func (j *Job) sentLate(times *eventTimes) bool {
	created, sent := times[createdTime], times[sentTime]
	return created != record.NoTime && sent != record.NoTime && windowing.SentLate(created, sent, settings.Hours(24*j.Schedule.DaysLateAllowed))
}

// goOnFrom gives the settings with which a folder goes on, and what changes. It refuses those under which the stored
// rows would mean something else.
func (j *Job) goOnFrom(earlier *folder.Summary) (settings.Job, []string, error) {
	schedule := j.Schedule
	if !schedule.StartDate.Known {
		schedule.StartDate = earlier.Schedule.StartDate
	}
	if schedule.Cursor == settings.CollectorColumn && earlier.Schedule.Cursor == "" {
		schedule.Cursor = ""
	}
	mode := plan.Mode{Kind: plan.Incremental, Early: []string{schedule.Session, schedule.Cursor, schedule.Created, schedule.Sent}}
	next, changes, err := plan.Continue(j.Settings, mode, earlier.Settings, earlier.KeyFields())
	if err := errors.Join(append(settings.Differences(meaning(earlier.Schedule), meaning(schedule)), err)...); err != nil {
		return next, nil, settings.MeaningError{Dir: j.Run.Dir, Cause: err, Remedy: "name another --out, or give --full-refresh to start again from the files that are in the input now"}
	}
	return next, changes, nil
}

func meaning(schedule settings.Incremental) map[string]string {
	return map[string]string{
		"cursor": schedule.Cursor, "session": schedule.Session, "created": schedule.Created, "sent": schedule.Sent,
		"days-late-allowed": fmt.Sprint(schedule.DaysLateAllowed), "max-session-days": fmt.Sprint(schedule.MaxSessionDays),
		"start-date": schedule.StartDate.String(),
	}
}
