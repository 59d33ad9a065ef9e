package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
)

// Continue fits the settings that are now given to those with which a folder was written. It gives the settings to go on
// with, and a sentence for each change. A change that would alter the meaning of stored results is an error.
// MoreFields names those that the job reads besides the ones in its settings.
func (j Job) Continue(stored Job, moreFields ...string) (_ Job, changes []string, err error) {
	was := stored.meaning()
	if stored.Arrival == "" && stored.Sent == "" { // It then only guards against times in the future, and serves estimates.
		delete(was, "arrival")
	}
	faults := Differences(was, j.meaning())
	specs, history, added, removed, err := aggregate.Change(stored.AggregateHistory, stored.Aggregates, j.Aggregates)
	changes, fieldFaults := j.changeFields(stored.Reading, removed, moreFields)
	if err := errors.Join(slices.Concat(faults, fieldFaults, []error{err})...); err != nil {
		return j, nil, err
	}
	j.Aggregates, j.AggregateHistory = specs, history
	for _, name := range added {
		changes = append(changes, fmt.Sprintf("The aggregate %s is new. It is null in each window that already has an event, until a backfill.", name))
	}
	for _, name := range removed {
		changes = append(changes, fmt.Sprintf("The aggregate %s is taken out. A window keeps its value until it gains an event, and is then null, as later ones are.", name))
	}
	if !slices.Equal(stored.Columns, j.Columns) {
		changes = append(changes, "The computed columns have changed, for every window.")
	}
	changes = append(changes, Retuned("estimate", stored.Estimate, j.Estimate)...)
	changes = append(changes, Retuned("arrival", cmp.Or(stored.Arrival, "not set"), cmp.Or(j.Arrival, "not set"))...)
	changes = append(changes, Retuned("allowed-lateness", stored.AllowedLateness, j.AllowedLateness)...)
	changes = append(changes, Retuned("corrections", stored.Corrections, j.Corrections)...)
	return j, append(changes, Retuned("max-future", stored.MaxFuture, j.MaxFuture)...), nil
}

// Retuned gives the sentence for a setting that applies from now, if it has changed.
func Retuned[T comparable](flag string, was, is T) []string {
	if was == is {
		return nil
	}
	return []string{fmt.Sprintf("--%s was %v, and is %v from now on.", flag, was, is)}
}

// Differences names each flag whose value is another than it was.
func Differences(was, is map[string]string) (faults []error) {
	for _, flag := range slices.Sorted(maps.Keys(was)) {
		if was[flag] != is[flag] {
			faults = append(faults, fmt.Errorf("--%s was %s, and is now %s", flag, cmp.Or(was[flag], "not set"), cmp.Or(is[flag], "not set")))
		}
	}
	return faults
}

// meaning gives the settings that can't change, by their flags.
func (j Job) meaning() map[string]string {
	rules, _ := RulesOf(j.Timing) // It has been validated.
	list := func(items []string) string { return strings.Join(items, ", ") }
	set := func(items []string) string { return list(slices.Sorted(slices.Values(items))) }
	var joins []string
	for _, spec := range j.Joins { // Its input may move.
		_, with := JoinInput(spec)
		joins = append(joins, with("INPUT"))
	}
	for _, name := range slices.Sorted(maps.Keys(j.JoinReadings)) {
		own := j.JoinReadings[name]
		joins = append(joins, fmt.Sprintf("%s with the time unit %q and the fields %q", name, own.TimeUnit, own.Fields))
	}
	return map[string]string{
		"records": j.Records, "pattern": j.Pattern, "key": list(j.Keys), "id": list(append([]string{j.ID}, j.MoreIDs...)),
		"where": set(j.Where), "filter": list(j.Filters), "where of the report": set(j.ReportWhere), "filter of the report": list(j.ReportFilters),
		"join": list(joins), "version": list(j.VersionFields()), "deleted": j.Deleted, "time": j.Time, "arrival": j.Arrival, "sent": j.Sent, "watermark-per": j.WatermarkPer,
		"window": rules.Windows.String(), "offset": j.Offset.String(), "fill": j.Fill.String(), "late-rule": cmp.Or(j.LateRule, string(eventtime.LateByWindow)),
		"time-unit": j.TimeUnit, "time-zone": cmp.Or(j.TimeZone, "UTC"), "time-format": j.TimeFormat, "decimal-mark": j.DecimalMark,
	}
}

// A MeaningError refuses a change of settings that would alter what a folder's results mean.
type MeaningError struct {
	Dir   string
	Cause error
	// Remedy is what else the user can do.
	Remedy string
}

func (e MeaningError) Error() string {
	return fmt.Sprintf("%v\nthe results stored in %s would mean something else; give the earlier settings, or %s", e.Cause, e.Dir, e.Remedy)
}

// ForArchive gives the settings with which a stream's archive is read. That is often in another format.
func (r Reading) ForArchive() Reading {
	if TimeFieldOf(r.Format) == "" && r.Format != "logfmt" {
		r.Format = ""
	}
	return r
}
