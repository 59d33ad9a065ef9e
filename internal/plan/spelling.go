package plan

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// CheckSpelling reports the faults of the settings that say how records are written. It is the part of [Compile] that a
// reader with no job needs.
func CheckSpelling(r settings.Reading) error {
	_, zoneErr := timetext.LoadZone(r.TimeZone)
	return errors.Join(
		fault.Of("time-zone", zoneErr),
		checkChoice("format", r.Format, settings.Formats...),
		checkChoice("time-unit", r.TimeUnit, "s", "ms", "us", "ns"),
		checkChoice("decimal-mark", r.DecimalMark, ".", ","),
		checkTimeFormat(r.TimeFormat),
		checkLayout(r),
	)
}

func checkChoice(setting, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return fault.Errorf(setting, "--%s %q is not one of: %s", setting, value, strings.Join(choices, " "))
}

func checkLayout(r settings.Reading) error {
	switch {
	case r.Records != "" && (r.Pattern != "" || !slices.Contains([]string{"", "json", "jsonl", "parquet", "avro"}, r.Format)):
		return fault.Errorf("records", "--records finds events in JSON, Parquet or Avro, so it can't go with --pattern or this --format")
	case r.Pattern == "":
		return nil
	case r.Format != "":
		return fault.Errorf("pattern", "--pattern and --format both say how to read a line; give one of them")
	}
	pattern, err := expression.Regexp(r.Pattern)
	if err != nil {
		return fault.Errorf("pattern", "--pattern: %w", err)
	} else if strings.Join(pattern.SubexpNames(), "") == "" {
		return fault.Errorf("pattern", `--pattern has no named group; name each field, as in (?P<status>\d+)`)
	}
	return nil
}

var minuteInDate = regexp.MustCompile(`YMd|dMY|^MdY`)

// checkTimeFormat refuses a pattern that would have to invent a part of the time.
func checkTimeFormat(pattern string) error {
	parts, problem := settings.TimeParts(pattern), ""
	has := func(part string) bool { return strings.Contains(parts, part) }
	switch {
	case pattern == "":
		return nil
	case !strings.Contains(pattern, "%"):
		problem = "is not a strftime pattern; write one like '%d/%m/%Y %H:%M:%S'"
	case minuteInDate.MatchString(parts) || has("M") && (!has("H") || has("d") && !has("m")):
		problem = "has %M, the minute, in a place where it makes no sense; the month is %m"
	case strings.Count(parts, "m") > 1:
		problem = "gives the month twice; %m is the month, and %M the minute"
	case strings.ContainsFunc(parts, func(part rune) bool { return strings.Count(parts, string(part)) > 1 }):
		problem = "gives a part of the time twice"
	case !has("Y"):
		problem = `has no year; if the records lack one, add it with a field such as --field 'dated="2024 " + ts', and start the pattern with %Y`
	case has("d") && !has("m"):
		problem = "has a day but no month, which is %m"
	case has("I") && !has("p"):
		problem = "has the hour from 1 to 12 but no %p for AM or PM; the hour from 0 to 23 is %H"
	default:
		return nil
	}
	return fault.Errorf("time-format", "--time-format %q %s", pattern, problem)
}
