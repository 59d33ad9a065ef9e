// Package settings holds what a user asks of a job. The fields are the
// command's flags, and summary.json records them under the same names.
//
// It has the grammar of each setting. Package plan parses and checks a job as a whole, and jobs work from that.
//
// It may import base, aggregate and eventtime.
package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// PerFile is the value of WatermarkPer that keeps one watermark for each file.
const PerFile = "file"

// DefaultMaxFuture is the future guard's reach unless one is given.
const DefaultMaxFuture = Duration(eventtime.DefaultMaxFuture)

// Reading says how records become events.
type Reading struct {
	// Format is one of jsonl, json, csv, tsv, parquet, avro, snowplow, logfmt, combined, w3c and zeek. Default: told
	// from each file.
	Format string `json:"format,omitempty"`
	// Time names the field of the event time. A log format has a default.
	Time string `json:"time"`
	// Arrival names the field that orders the events. Default: the input's own order.
	Arrival string `json:"arrival,omitempty"`
	// Sent names the field that, with Arrival, corrects a device's clock.
	Sent string `json:"sent,omitempty"`
	// TimeUnit is s, ms, us or ns, for epoch numbers. Default: told from their size.
	TimeUnit string `json:"time_unit,omitempty"`
	// TimeZone is the zone of times that name none. Default: UTC.
	TimeZone string `json:"time_zone,omitempty"`
	// TimeFormat is a strftime pattern for times in another spelling.
	TimeFormat string `json:"time_format,omitempty"`
	// DecimalMark is "." or ",", for a number like 1,234. Default: told from each file.
	DecimalMark string `json:"decimal_mark,omitempty"`
	// MaxFuture is how far after its arrival, or Now, an event may be dated.
	MaxFuture Duration `json:"max_future"`
	// Now is the run's clock. Default: the time when the run starts.
	Now Instant `json:"now"`
	// Where holds conditions of the form F=V or F!=V, which must all hold. Several F=V of one field are alternatives.
	Where []string `json:"where,omitempty"`
	// Keys names the fields that results are grouped by.
	Keys []string `json:"keys,omitempty"`
	// ID names the field by which a retry is known.
	ID string `json:"id,omitempty"`
	// Aggregates holds specs such as "count" and "sum:amount".
	Aggregates []string `json:"aggregates"`
	// WatermarkPer is "file" or a field, to keep a watermark for each.
	WatermarkPer string `json:"watermark_per,omitempty"`
	// MoreIDs names further fields, which make the id together with ID.
	MoreIDs []string `json:"more_ids,omitempty"`
	// Records is the path of an array in each record, whose elements are the events.
	Records string `json:"records,omitempty"`
	// Pattern is a regular expression whose named groups are the fields of a line of text.
	Pattern string `json:"pattern,omitempty"`
	// Fields holds computed fields, such as "total=price * quantity". Each can use those before it.
	Fields []string `json:"fields,omitempty"`
	// Filters holds expressions, which must all be true.
	Filters []string `json:"filters,omitempty"`
	// Joins gives each event the fields of a record of another input, as in "open=opens.jsonl on notification within 30m".
	Joins []string `json:"joins,omitempty"`
	// JoinReadings has, by the name of a join, how its other input is read where that differs from the events.
	JoinReadings map[string]JoinReading `json:"join_readings,omitempty"`
	// Version names the field by which the greatest of the events with one ID is chosen. If that satisfies Deleted, none counts.
	Version string `json:"version,omitempty"`
	Deleted string `json:"deleted,omitempty"`
	// MoreVersions names further fields, each of which decides where those before it are equal.
	MoreVersions []string `json:"more_versions,omitempty"`
	// Columns holds columns that are computed from a row's aggregates, such as "rate=errors / count".
	Columns []string `json:"columns,omitempty"`
	// ReportWhere and ReportFilters are more of those, for one report of a job. What they drop still moves the watermark.
	ReportWhere   []string `json:"report_where,omitempty"`
	ReportFilters []string `json:"report_filters,omitempty"`

	// AggregateHistory is the folder's own record of the Aggregates that were added and taken out.
	AggregateHistory aggregate.History `json:"aggregate_history,omitzero"`
	// StoredFields is its record of the fields that it stored of each event before the last of those changes.
	StoredFields []string `json:"stored_fields,omitempty"`
}

// Timing is the rules of time.
type Timing struct {
	// Window is as [eventtime.ParseWindows] reads it.
	Window          string   `json:"window,omitempty"`
	Offset          Duration `json:"offset,omitempty"`
	AllowedLateness Duration `json:"allowed_lateness"`
	Corrections     Duration `json:"corrections"`
	// LateRule is "window", the default, or "event".
	LateRule string `json:"late_rule,omitempty"`
	// Fill gives a row to each window of a key that starts this soon after one of its events, even if it holds none.
	Fill Duration `json:"fill,omitempty"`
}

// A Job is all the settings that decide a result.
type Job struct {
	Reading
	Timing
	// Estimate gives the folder's table the columns of an estimate, if its windows and aggregates can have one.
	Estimate bool `json:"estimate,omitempty"`
}

// RulesOf gives the rules of time. Without a Window they have no windows, and
// serve only to measure lateness.
func RulesOf(t Timing) (windowing.Rules, error) {
	windows, err := eventtime.ParseWindows(cmp.Or(t.Window, "tumbling:1s"))
	if err != nil {
		return windowing.Rules{}, fault.Errorf("window", "--window: %w", err)
	}
	rules := windowing.Rules{
		Windows:         windows.WithOffset(time.Duration(t.Offset)),
		AllowedLateness: time.Duration(t.AllowedLateness),
		Corrections:     time.Duration(t.Corrections),
		LateRule:        eventtime.LateRule(t.LateRule),
		Fill:            time.Duration(t.Fill),
	}
	// Each setting is checked by itself, so that a fault can name it.
	faults := fault.List{
		fault.Of("offset", rules.Windows.Validate()),
		fault.Of("allowed-lateness", windowing.Rules{Windows: windows, AllowedLateness: rules.AllowedLateness}.Validate()),
		fault.Of("corrections", windowing.Rules{Windows: windows, Corrections: rules.Corrections}.Validate()),
		fault.Of("fill", windowing.Rules{Windows: windows, Fill: rules.Fill}.Validate()),
		fault.Of("late-rule", windowing.Rules{Windows: windows, LateRule: rules.LateRule}.Validate()),
	}
	if t.Window == "" {
		rules.Windows = eventtime.Windows{}
	}
	return rules, faults.Err()
}

// SetOf gives the aggregates.
func SetOf(r Reading) (*aggregate.Set, error) {
	return aggregate.ParseChanged(r.Aggregates, r.AggregateHistory)
}

// A Condition is one of Where.
type Condition struct {
	Field, Value string
	Equal        bool
	// OfReport says that it is one of ReportWhere, and so no alternative to those of Where.
	OfReport bool
}

// Conditions parses Where.
func (r Reading) Conditions() ([]Condition, error) {
	var conditions []Condition
	for i, text := range slices.Concat(r.Where, r.ReportWhere) {
		field, value, found := strings.Cut(text, "=")
		field, differs := strings.CutSuffix(field, "!")
		if !found || field == "" || strings.ContainsAny(field[len(field)-1:], "<>") || strings.HasPrefix(value, "=") {
			return nil, fmt.Errorf("--where %q is not a condition; write FIELD=VALUE or FIELD!=VALUE", text)
		}
		if strings.HasSuffix(field, " ") { // typed as "F = V"
			field, value = strings.TrimSpace(field), strings.TrimSpace(value)
		}
		conditions = append(conditions, Condition{Field: field, Value: value, Equal: !differs, OfReport: i >= len(r.Where)})
	}
	return conditions, nil
}

// WithDefaults fills in the clock, a format's own time field and the aggregates where they are not set.
func (r Reading) WithDefaults(now time.Time) Reading {
	if !r.Now.Known {
		r.Now = InstantOf(now)
	}
	r.Time = cmp.Or(r.Time, TimeFieldOf(r.Format))
	if len(r.Aggregates) == 0 {
		r.Aggregates = []string{"count"}
	}
	return r
}

// A UsageError is a fault in what the user asked for, not in the data or the machine.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Usage marks err, unless it is nil, as a [UsageError].
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return UsageError{err}
}
