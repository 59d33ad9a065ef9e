// Package plan turns a job's settings, which are the user's text, into what jobs and operators work from.
//
// [Compile] parses and checks a job before it starts. [Of] parses settings that have passed that before, as a folder's have.
// What a mode doesn't support is one table, in unsupported.go.
//
// It may import base, aggregate, core, settings, input, operator and eventtime.
package plan

import (
	"cmp"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Plan is a job's settings, parsed. Nothing changes it, so goroutines may share it.
//
// A task may hold a *Plan in a named field. It travels as its settings, which the worker parses again.
type Plan struct {
	Settings settings.Job
	// Rules has no windows if the settings name none.
	Rules      windowing.Rules
	Set        *aggregate.Set
	Joins      []settings.Join
	Conditions []settings.Condition
	Columns    []ComputedColumn
}

// Compile parses and checks a job, and reports every fault at once. Each is a [fault.Fault], which names its setting.
func Compile(job settings.Job, mode Mode) (*Plan, error) {
	p, err := Of(job)
	faults := fault.List{err}
	faults.Add(CheckSpelling(job.Reading), p.checkFields(mode), p.checkExpressions(), p.checkJoins(mode), p.checkVersions(), p.checkSupport(mode))
	if err := faults.Err(); err != nil {
		return nil, err
	}
	return p, nil
}

// Of parses settings that have been compiled before. It checks nothing else, since a folder must open even if a later
// release would refuse its settings. With an error, the plan has the parts that could be parsed.
func Of(job settings.Job) (*Plan, error) {
	var (
		p                                                = &Plan{Settings: job}
		setErr, whereErr, columnErr, joinsErr, timingErr error
	)
	p.Set, setErr = settings.SetOf(job.Reading)
	p.Conditions, whereErr = job.Conditions()
	p.Columns, columnErr = compileColumns(job.Reading, p.Set)
	p.Joins, joinsErr = settings.JoinsOf(job.Reading)
	p.Rules, timingErr = settings.RulesOf(job.Timing)
	return p, fault.List{
		fault.Of("agg", setErr), fault.Of("where", whereErr), fault.Of("column", columnErr), fault.Of("join", joinsErr), timingErr,
	}.Err()
}

// OfReading is [Of] for a part of a job that has no windows of its own, such as the reading of a join's other input.
func OfReading(reading settings.Reading) (*Plan, error) { return Of(settings.Job{Reading: reading}) }

// GobEncode writes the settings.
func (p *Plan) GobEncode() ([]byte, error) { return wire.Encode(p.Settings), nil }

// GobDecode parses them.
func (p *Plan) GobDecode(data []byte) error {
	job, decodeErr := wire.Decode[settings.Job](data)
	parsed, err := Of(job)
	*p = *parsed
	return cmp.Or(decodeErr, err)
}

// Sessions reports whether the windows are sessions that a gap ends.
func (p *Plan) Sessions() bool { return p.Rules.Windows.Kind() == eventtime.KindSession }

// NamedSessions reports whether the job has no windows. An incremental run then keeps the sessions that a field names.
func (p *Plan) NamedSessions() bool { return p.Settings.Window == "" }

// FixedWindows reports whether an event's time alone tells its windows, as it doesn't with either kind of session.
func (p *Plan) FixedWindows() bool { return !p.NamedSessions() && !p.Sessions() }

// Fills reports whether windows with no event get a row too.
func (p *Plan) Fills() bool { return p.Rules.Fill > 0 }

// Grouped reports whether each file, or each value of a field, has a watermark of its own.
func (p *Plan) Grouped() bool { return p.Settings.WatermarkPer != "" }

// GroupKey gives the place among the keys of the field whose values each have a watermark, or -1 if that is no key.
func (p *Plan) GroupKey() int { return slices.Index(p.Settings.Keys, p.Settings.WatermarkPer) }

// Stores reports whether a live job keeps its events, since one may come to count in another row or in none.
func (p *Plan) Stores() bool { return p.Amends() || len(p.Joins) > 0 }

// Estimable reports whether the windows and aggregates can be estimated, and the job has been told of arrival times.
func (p *Plan) Estimable() bool {
	return (p.Settings.Arrival != "" || p.Settings.Estimate) && p.FixedWindows() && slices.ContainsFunc(p.Set.Columns, aggregate.Column.Additive)
}

// Continue is [settings.Job.Continue], and also keeps the order of the fields that the folder's events are stored with.
// Keys names the fields of its keys, or of its sessions.
func Continue(now settings.Job, mode Mode, stored settings.Job, keys []string) (next settings.Job, changes []string, err error) {
	next, changes, err = now.Continue(stored, mode.Early...)
	next.StoredFields = stored.StoredFields
	stores := len(stored.Joins) > 0 || stored.Version != ""
	readsTheSame := next.AggregateHistory.Version == stored.AggregateHistory.Version && next.Arrival == stored.Arrival && slices.Equal(next.Fields, stored.Fields)
	if err != nil || !stores || readsTheSame {
		return next, changes, err
	}
	stored.Keys = keys
	if !mode.live() { // Only a live job stores the arrival among them.
		stored.Arrival, stored.Sent = "", ""
	}
	earlier, err := record.NewProjection(record.Spec{Reading: stored.Reading})
	if err == nil {
		next.StoredFields = earlier.StoredFields()
	}
	return next, changes, err
}

// Amends reports whether an event replaces the earlier versions with its id.
func (p *Plan) Amends() bool { return p.Settings.Version != "" }
