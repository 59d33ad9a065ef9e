package join

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// Summarise adds the sides to a summary, given what the job's operators counted.
func Summarise(summary *folder.Summary, sides []Side, counts []record.JoinCounts) {
	compiled, _ := plan.Of(summary.Settings) // It has been compiled.
	joins := compiled.Joins
	for i, side := range sides {
		if summary.Joins == nil {
			summary.Joins = map[string]folder.JoinSummary{}
		}
		summary.Files, summary.Warnings = append(summary.Files, side.Files...), append(summary.Warnings, side.Warnings...)
		if i < len(counts) {
			side.Matched, side.Unmatched = side.Matched+counts[i].Matched, side.Unmatched+counts[i].Unmatched
			summary.Warnings = append(summary.Warnings, side.Notes(joins[i], counts[i])...)
		}
		summary.Joins[joins[i].Name] = side.JoinSummary
	}
}

// Ambiguities tells of the values in a join's other input that could be read in two ways.
func Ambiguities(join settings.Join, scanned folder.Scanned, zone string) (warnings []string) {
	scanned.Tally.Filtered = 0 // Only the join's own condition filters here, and the note on no matches names that.
	for _, warning := range scanned.Ambiguities(zone) {
		warnings = append(warnings, "In the join "+join.Name+": "+warning)
	}
	return warnings
}

// Notes tells what is odd about how the events have fared in the join.
func (s Side) Notes(join settings.Join, counts record.JoinCounts) (notes []string) {
	if s.Matched == 0 && counts.Unmatched > 0 {
		notes = append(notes, fmt.Sprintf("The join %s matched no event. %s", join.Name, s.whyNoMatch(join, counts.Miss)))
	}
	if padded := counts.Padded; padded[0] != nil {
		notes = append(notes, fmt.Sprintf("Some keys of the join %s differ only by leading zeros, and so don't match: an event has %q, and %s has %q. "+
			"A spreadsheet takes such zeros off, so export the column as text.", join.Name, keyText(padded[0]), join.Input, keyText(padded[1])))
	}
	if counts.LeftOut > 0 {
		notes = append(notes, fmt.Sprintf("The aggregate %s leaves out events that have no match in the join %s: %s of %s. If that is meant, say so with %s, or give a default with ??.",
			counts.LeftOutOf, join.Name, textfmt.Number(counts.LeftOut), textfmt.Number(counts.Matched+counts.Unmatched), textfmt.Command("if "+join.Name+" != nil")))
	}
	return notes
}

func keyText(key []string) string { return strings.Join(key, ", ") }

func timeText(t wire.Time) string { return t.In(time.UTC).Format(time.RFC3339Nano) }

func (s Side) whyNoMatch(join settings.Join, miss record.Miss) string {
	switch {
	case s.Read == 0:
		return join.Input + " has no records."
	case s.Filtered > 0 && folder.Events(s.Tally) == 0:
		return fmt.Sprintf("No record of %s satisfies its condition, %s.", join.Input, join.If)
	case s.Key == nil:
		return fmt.Sprintf("No record of %s has a value in %s.", join.Input, keyText(join.Other))
	case miss.Cause == record.NoKey:
		return fmt.Sprintf("No event has a value in %s.", keyText(join.On))
	case miss.Cause == record.OutOfReach:
		return fmt.Sprintf("Some keys are equal, but their times don't fit %s %v. One event with the key %q is at %s, and the nearest record of %s with that key is at %s.",
			join.Form, join.Reach, keyText(miss.Key), timeText(miss.Time), join.Input, timeText(miss.Nearest))
	case miss.Cause == record.OnlyItself:
		return "An event never matches itself, and no other record has its key and a time that fits."
	case s.IsStream:
		return fmt.Sprintf("Either no record of %s has an event's key, which is compared as text, or their times don't fit %s %v. One event has the key %q, and one record has %q.",
			join.Input, join.Form, join.Reach, keyText(miss.Key), keyText(s.Key))
	case miss.Cause == record.OnlyLate:
		return fmt.Sprintf("The records of %s that would match came late, and a replay brings them in.", join.Input)
	}
	note := fmt.Sprintf("One event has the key %q, and one record of %s has %q. Keys are compared as text.", keyText(miss.Key), join.Input, keyText(s.Key))
	if dropped := s.Filtered + s.Rejected; dropped > 0 {
		note += fmt.Sprintf(" The match may also be among the %s that the join's condition dropped, or that couldn't be read.", textfmt.Count(dropped, "record"))
	}
	return note
}
