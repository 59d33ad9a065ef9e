package folder

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// Scanned is what came of decoding records. A live folder stores it as JSON.
type Scanned struct {
	Tally      Tally      `json:"tally,omitzero"`
	RejectedBy Rejections `json:"rejected_by,omitempty"`
	// Examples has the first rejection for each reason.
	Examples []Example `json:"examples,omitempty"`
	// Seen is the fields that some record has.
	Seen           []string `json:"seen,omitempty"`
	AmbiguousTimes int64    `json:"ambiguous_times,omitempty"`
	record.Noticed
	// Matches has one for each join. Stored journals have a field Joins of another type, so that name is not free.
	Matches []record.JoinCounts `json:"-"`
}

// An Example is a rejected record.
type Example struct {
	record.Rejection
	Source Source
}

// Count counts the records of a batch that has been projected.
func (s *Scanned) Count(p *record.Projection, sourceOf func(row int32) Source) {
	s.Tally.Read += int64(p.Batch.Rows)
	s.Tally.Filtered += int64(p.Filtered())
	s.Tally.Rejected += int64(len(p.Rejected))
	for _, rejected := range p.Rejected {
		s.RejectedBy.Add(Rejections{rejected.Reason: 1})
		s.addExample(Example{*rejected.Rejection, sourceOf(rejected.Row)})
	}
}

func (s *Scanned) addExample(example Example) {
	if !slices.ContainsFunc(s.Examples, func(e Example) bool { return e.Reason == example.Reason }) {
		s.Examples = append(s.Examples, example)
	}
}

// Finish takes what the projection has noticed.
func (s *Scanned) Finish(p *record.Projection) {
	s.Seen, s.Matches = append(s.Seen, p.Seen()...), p.JoinCounts()
	s.AmbiguousTimes, s.Noticed = p.AmbiguousTimes(), p.Noticed()
}

// Add adds what came of later records.
func (s *Scanned) Add(later Scanned) {
	s.Tally.Add(later.Tally)
	s.RejectedBy.Add(later.RejectedBy)
	for _, example := range later.Examples {
		s.addExample(example)
	}
	s.Seen = slices.Compact(slices.Sorted(slices.Values(append(s.Seen, later.Seen...))))
	s.Matches = record.AddJoinCounts(s.Matches, later.Matches)
	s.AmbiguousTimes += later.AmbiguousTimes
	s.Noticed = s.Then(later.Noticed)
}

// Check fails if every record was rejected, or if there are records and none has one of the fields.
func (s *Scanned) Check(sample record.Sample, fields []string) error {
	readable := s.Tally.Read - s.RejectedBy[record.Malformed] - s.RejectedBy[record.TooLarge]
	for _, name := range fields {
		if readable > 0 && !slices.Contains(s.Seen, name) {
			return sample.NoField(name)
		}
	}
	return s.CheckAnyKept()
}

// CheckAnyKept fails if every record that passed the filter was rejected. One that can't be read at all has passed no
// filter, so beside filtered records it is no reason to fail.
func (s *Scanned) CheckAnyKept() error {
	reasons, which := maps.Clone(s.RejectedBy), "every record"
	if s.Tally.Filtered > 0 {
		which += " that passed the filter"
		delete(reasons, record.Malformed)
		delete(reasons, record.TooLarge)
	}
	reason := reasons.Commonest()
	at := slices.IndexFunc(s.Examples, func(e Example) bool { return e.Reason == reason })
	if Events(s.Tally) > 0 || at < 0 {
		return nil
	}
	return fmt.Errorf("%s was rejected; the commonest reason is %s (%s of %s), as at %v: %s",
		which, reason, textfmt.Number(reasons[reason]), textfmt.Number(s.Tally.Rejected), s.Examples[at].Source, s.Examples[at].Detail)
}

// Ambiguities tells of values that could be read in two ways, and how they were read.
func (s *Scanned) Ambiguities(zone string) (warnings []string) {
	if s.AmbiguousTimes > 0 {
		warnings = append(warnings, fmt.Sprintf("%s fell in an hour that %s has twice, and each was taken as the first. Times with an offset avoid this.",
			textfmt.Count(s.AmbiguousTimes, "local time"), zone))
	}
	if s.SpacedValue != "" {
		warnings = append(warnings, fmt.Sprintf("A value with a space at its start or end is not the same as one without, as where %s.", s.SpacedValue))
	}
	for _, name := range s.Rounded {
		warnings = append(warnings, fmt.Sprintf("Values of %s have lost digits, as when a spreadsheet saves a long number like 7.25E+17. Different ones look the same "+
			"as keys and distinct values, and such a value is taken for no id. Export the column as text.", textfmt.Text(name)))
	}
	for _, name := range s.Pointed {
		if slices.Contains(s.Whole, name) {
			warnings = append(warnings, fmt.Sprintf("Whole numbers in %s are written both like 7 and like 7.0, and as text those differ. If they are the same, use a --field such as %s.",
				textfmt.Text(name), textfmt.Command(fmt.Sprintf("whole=int($env[%q])", name))))
		}
	}
	if n := s.RejectedBy[record.NoID]; n > 0 {
		warnings = append(warnings, fmt.Sprintf("Changes with no id were rejected, %s in all, so the results may hold events that those removed. "+
			"A truncate is such a change, and so is a delete that doesn't have the row's key.", textfmt.Number(n)))
	}
	if s.NoNumber != "" {
		warnings = append(warnings, fmt.Sprintf("A word for no number is taken as no value, as where %s. Such events count, and the aggregates of that field skip them.", s.NoNumber))
	}
	if s.Tally.Read > 0 && s.Tally.Filtered > 0 && s.Tally.Filtered+s.Tally.Rejected == s.Tally.Read {
		warnings = append(warnings, "Every record that could be read was filtered out, so there is no result from them. Check --where and --filter.")
	}
	return warnings
}

// DateWarnings tells of dates with no time, if midnight in their zone need not be where the job's days start.
func (s *Scanned) DateWarnings(job settings.Job) []string {
	windows, _ := eventtime.ParseWindows(job.Window) // With none, there is no warning.
	windowZone := windows.Zone().String()
	zone := cmp.Or(job.TimeZone, "UTC")
	if s.BareDate == "" || job.Window == "" || strings.EqualFold(zone, windowZone) && job.Offset == 0 {
		return nil
	}
	return []string{fmt.Sprintf("A date with no time, as where %s, is midnight in %s, and may fall in the window of another day. "+
		"For dates of the windows' own zone, give --time-zone %s and no --offset.", s.BareDate, zone, windowZone)}
}
