package settings

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
)

// A JoinForm says which of the records with an event's key is its match.
type JoinForm string

// The forms. Within takes the earliest from the event's time on, AsOf the latest up to it, and Lookup the only one.
const (
	Within JoinForm = "within"
	AsOf   JoinForm = "as-of"
	Lookup JoinForm = ""
)

// A Join is one of Reading.Joins.
type Join struct {
	Name, Input string
	// On names the event's fields, and Other the record's, that must be equal.
	On, Other []string
	Form      JoinForm
	Reach     Duration
	// At names the record's time, unless the join is a lookup, and If is a condition on the record.
	At, If string
	// Reading is how the records are read, where that differs from the events.
	Reading JoinReading
}

// A JoinReading has a join's own values of the settings with these names.
type JoinReading struct {
	Format   string   `json:"format,omitempty"`
	TimeUnit string   `json:"time_unit,omitempty"`
	Fields   []string `json:"fields,omitempty"`
}

// IsTopic reports whether the other input is a Kafka topic.
func (j Join) IsTopic() bool { return strings.HasPrefix(j.Input, "kafka://") }

// IsFiles reports whether the other input is files, which standard input and a subscription aren't either.
func (j Join) IsFiles() bool {
	return !j.IsTopic() && j.Input != "-" && !strings.HasPrefix(j.Input, "pubsub://")
}

// CanBeLate reports whether the other input has a watermark. Otherwise it is a table, in any order.
func (j Join) CanBeLate() bool {
	return j.Form == Within || j.Form == AsOf && j.Reach != Duration(eventtime.Unlimited)
}

// Search says where the match is sought. A lookup's records and events all have the time zero.
func (j Join) Search() timeindex.Reach {
	if j.Reach == Duration(eventtime.Unlimited) {
		return timeindex.Reach{Backward: j.Form == AsOf, Millis: eventtime.EndOfTime}
	}
	return timeindex.Reach{Backward: j.Form == AsOf, Millis: time.Duration(j.Reach).Milliseconds()}
}

// Holds reports whether a field is the join's match, or one of its fields.
func (j Join) Holds(field string) bool {
	return field == j.Name || strings.HasPrefix(field, j.Name+".")
}

// IsNamedAfterItsKey reports whether the join has the name of a field that it is on, or of the object that holds one. No
// other field of the events may have its name.
func (j Join) IsNamedAfterItsKey() bool { return slices.ContainsFunc(j.On, j.Holds) }

const (
	joinStart, joinEnd = `(?is)^\s*([\pL_][\pL\pN_]*)\s*=\s*(.+?)`, `(?:\s+at\s+(.+?))?(?:\s+if\s+(.+?))?\s*$`
	joinForm           = `\s+(within|as[-_ ]?of)`
)

// A join by time may have no key.
var (
	keyedJoin   = regexp.MustCompile(joinStart + `\s+on\s+(.+?)(?:` + joinForm + `(?:\s+(\S+))?)?` + joinEnd)
	keylessJoin = regexp.MustCompile(joinStart + `()` + joinForm + `\s+(\S+)` + joinEnd)
)

// joinGrammar gives the one by which the input's name ends sooner, since the word "on" may also be in a condition.
func joinGrammar(spec string) *regexp.Regexp {
	keyed, keyless := keyedJoin.FindStringSubmatch(spec), keylessJoin.FindStringSubmatch(spec)
	if keyless != nil && (keyed == nil || len(keyless[2]) < len(keyed[2])) {
		return keylessJoin
	}
	return keyedJoin
}

// JoinInput gives the input that a join names, and the join with another in its place.
func JoinInput(spec string) (input string, with func(string) string) {
	at := joinGrammar(spec).FindStringSubmatchIndex(spec)
	if at == nil {
		return "", func(string) string { return spec }
	}
	return spec[at[4]:at[5]], func(other string) string { return spec[:at[4]] + other + spec[at[5]:] }
}

func parseJoin(spec, time string) (j Join, _ error) {
	parts := joinGrammar(spec).FindStringSubmatch(spec)
	if parts == nil {
		return j, errors.New("write NAME=INPUT on FIELD, and then perhaps within D or as-of D, as in 'open=opens.jsonl on notification within 30m'")
	}
	j = Join{Name: parts[1], Input: parts[2], If: parts[7]}
	for pair := range strings.SplitSeq(parts[3], ",") {
		if parts[3] == "" {
			break
		}
		own, other, _ := strings.Cut(pair, "=")
		j.On, j.Other = append(j.On, strings.TrimSpace(own)), append(j.Other, strings.TrimSpace(cmp.Or(other, own)))
	}
	var faults []error
	if parts[4] != "" {
		j.Form, j.At = AsOf, cmp.Or(parts[6], time)
		if strings.EqualFold(parts[4], string(Within)) {
			j.Form = Within
		}
		faults = append(faults, j.Reach.Set(parts[5]))
	}
	refuse := func(wrong bool, message string) {
		if wrong {
			faults = append(faults, errors.New(message))
		}
	}
	refuse(slices.Contains(j.On, "") || slices.Contains(j.Other, ""), "a field after on is empty")
	refuse(j.Form == Lookup && parts[6] != "", "a lookup has no time; give within D or as-of D before at")
	refuse(j.Reach < 0, "the duration can't be negative")
	if j.If != "" {
		faults = append(faults, expression.Check(j.If))
	}
	return j, errors.Join(faults...)
}

// JoinsOf parses Joins.
func JoinsOf(r Reading) (joins []Join, _ error) {
	var faults []error
	for i, spec := range r.Joins {
		j, err := parseJoin(spec, cmp.Or(r.Time, TimeFieldOf(r.Format)))
		if err == nil && slices.ContainsFunc(joins, func(other Join) bool { return other.Name == j.Name }) {
			err = errors.New("another join has that name")
		}
		if err != nil {
			faults = append(faults, fault.OfItem("join", i, fmt.Errorf("--join %q: %w", textfmt.Shorten(spec, 200), err)))
		} else {
			j.Reading = r.JoinReadings[j.Name]
			joins = append(joins, j)
		}
	}
	return joins, errors.Join(faults...)
}

// VersionFields gives the fields of a version, the most significant first.
func (r Reading) VersionFields() []string {
	if r.Version == "" {
		return nil
	}
	return append([]string{r.Version}, r.MoreVersions...)
}

// JoinsTopic reports whether the other input of one of Joins is a Kafka topic.
func JoinsTopic(spec string) bool {
	input, _ := JoinInput(spec)
	return Join{Input: input}.IsTopic()
}
