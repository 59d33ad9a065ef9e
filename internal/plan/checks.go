package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// longestQuoted is how much of a setting's text a fault repeats.
const longestQuoted = 200

// checkFields reports the settings that are missing, empty or given twice.
func (p *Plan) checkFields(mode Mode) error {
	var faults fault.List
	s := p.Settings
	faults.AddIf(len(s.MoreIDs) > 0 && (s.ID == "" || slices.Contains(s.MoreIDs, "")), "id", "--id is given several times, and one is empty")
	faults.AddIf(s.Time == "" && settings.TimeFieldOf(s.Format) == "", "time", "--time is required: name the field that holds the event time")
	faults.AddIf(s.Sent != "" && s.Arrival == "" && !mode.live(), "sent", "--sent corrects a device's clock by the arrival time, so it needs --arrival")
	knowsArrivals := s.Arrival != "" || mode.Given["cursor"] || mode.Source == Subscriptions && !p.Stores()
	faults.AddIf(s.Estimate && !knowsArrivals, "estimate", "--estimate learns from delays, so it needs --arrival: name the field that says when each event arrived")
	faults.AddIf(s.MaxFuture < 0, "max-future", "--max-future can't be negative")
	for i, key := range s.Keys {
		faults.AddIf(key == "" || slices.Contains(s.Keys[:i], key), "key", "--key %q is empty or given twice", key)
	}
	if mode.estimate() {
		faults.AddIf(s.Arrival == "", "arrival", "--arrival is required: name the field that says when each event arrived")
		faults.AddIf(s.Window == "", "window", "--window is required, such as day or tumbling:1h")
	} else if mode.needsWindow() {
		faults.AddIf(s.Window == "", "window", "--window is required: write one like tumbling:1m, sliding:10m/1m, session:30m or day:Europe/Copenhagen")
	}
	return faults.Err()
}

// checkExpression calls the expression's place by the words of where.
func checkExpression(setting, where, source string) error {
	if err := expression.Check(source); err != nil {
		return fault.Errorf(setting, "%s %q: %w", where, textfmt.Shorten(source, longestQuoted), err)
	}
	return nil
}

func checkComputed(fields []string) error {
	var (
		faults fault.List
		names  []string
	)
	for _, field := range fields {
		name, source := settings.SplitField(field)
		switch {
		case name == "" || source == "" || source[0] == '=':
			faults.Add(fault.Errorf("field", "--field %q needs a name and an expression, as in 'total=price * quantity'", textfmt.Shorten(field, longestQuoted)))
		case slices.Contains(names, name):
			faults.Add(fault.Errorf("field", "--field computes %q twice", name))
		default:
			names = append(names, name)
			faults.Add(checkExpression("field", "--field "+name+" =", source))
		}
	}
	return faults.Err()
}

func (p *Plan) checkExpressions() error {
	faults := fault.List{checkComputed(p.Settings.Fields)}
	for _, filter := range slices.Concat(p.Settings.Filters, p.Settings.ReportFilters) {
		faults.Add(checkExpression("filter", "--filter", filter))
	}
	for _, input := range p.Set.Inputs {
		if input.If != "" {
			faults.Add(checkExpression("agg", "--agg, after if,", input.If))
		}
	}
	return faults.Err()
}

// checkJoins refuses a joined field, or one that is computed from such, where it is needed before the join.
func (p *Plan) checkJoins(mode Mode) error {
	var faults fault.List
	s, sources := p.Settings, settings.SourcesOf(p.Settings.Reading)
	joined := func(field string) bool {
		return slices.ContainsFunc(sources.OfField(field), func(source expression.Name) bool {
			return slices.ContainsFunc(p.Joins, func(j settings.Join) bool { return j.Holds(source.Field) })
		})
	}
	// A join may be named after the field that it is on, which is then still the event's own.
	namesItsJoin := func(field string) bool {
		return slices.ContainsFunc(p.Joins, func(j settings.Join) bool { return j.Holds(field) && slices.Contains(j.On, field) })
	}
	early := slices.Concat([]string{s.Time, s.Arrival, s.Sent, s.ID, s.WatermarkPer}, s.MoreIDs, s.VersionFields(), mode.Early)
	for i, j := range p.Joins {
		if !j.IsFiles() && !mode.live() {
			faults.Add(fault.OfItem("join", i, fmt.Errorf("the join %s: the job's own input is files, so the other input must be files too, and not %s", j.Name, j.Input)))
		}
		own := settings.Reading{Format: j.Reading.Format, TimeUnit: j.Reading.TimeUnit}
		if err := cmp.Or(CheckSpelling(own), checkComputed(j.Reading.Fields)); err != nil {
			faults.Add(fault.OfItem("join", i, fmt.Errorf("the join %s: %v", j.Name, err))) //nolint:errorlint // The fault is not the job's own setting's.
		}
		faults.AddIf(sources.Computes(j.Name) && !j.IsNamedAfterItsKey(), "join", "--join and --field both give a field %s; give one of them another name", j.Name)
		early = append(early, slices.DeleteFunc(slices.Clone(j.On), namesItsJoin)...)
	}
	if at := slices.IndexFunc(early, joined); at >= 0 {
		faults.Add(fault.Errorf("join", "%s has the name of a --join or comes from one, so it can't be a time, an id, a session or a field to join on", early[at]))
	}
	return faults.Err()
}

func (p *Plan) checkVersions() error {
	s := p.Settings
	switch {
	case len(s.MoreVersions) > 0 && (s.Version == "" || slices.Contains(s.MoreVersions, "")):
		return fault.Errorf("version", "--version is given several times, and one is empty")
	case s.Version != "" && s.ID == "":
		return fault.Errorf("version", "--version chooses among the events with one id, so it needs --id")
	case s.Deleted != "" && s.Version == "":
		return fault.Errorf("deleted", "--deleted needs --id and --version")
	case s.Deleted != "":
		return checkExpression("deleted", "--deleted", s.Deleted)
	}
	return nil
}
