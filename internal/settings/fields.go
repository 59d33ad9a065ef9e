package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/expression"
)

// fieldsUsed names the fields that the settings read, with those aggregates that keep says. A name may be a computed one.
func (r Reading) fieldsUsed(keep func(aggregate.Column) bool) []string {
	names := slices.Concat([]string{r.Time, r.Arrival, r.Sent, r.ID, r.WatermarkPer}, r.MoreIDs, r.Keys, r.VersionFields())
	expressions := slices.Concat(r.Filters, r.ReportFilters, []string{r.Deleted})
	conditions, _ := r.Conditions() // The settings have been validated.
	for _, condition := range conditions {
		names = append(names, condition.Field)
	}
	set, _ := SetOf(r)
	for _, column := range set.Columns {
		if keep(column) {
			names, expressions = append(names, column.Input.Field), append(expressions, column.Input.If)
		}
	}
	sources := SourcesOf(r)
	joins, _ := JoinsOf(r)
	for _, join := range joins { // A join with the job's own input computes the job's fields too.
		names, expressions = slices.Concat(names, join.On, join.Other, []string{join.At}), append(expressions, join.If)
	}
	for _, source := range expressions {
		for _, name := range expression.Names(source, sources.Computes) {
			names = append(names, name.Field)
		}
	}
	return names
}

// FieldsInUse gives Fields without those that nothing reads.
func (r Reading) FieldsInUse() []string {
	names := r.fieldsUsed(func(aggregate.Column) bool { return true })
	joins, _ := JoinsOf(r) // The settings have been validated.
	sources := SourcesOf(r)
	for _, name := range names { // The loop doesn't see what it appends.
		for _, source := range sources.OfField(name) {
			for _, join := range joins {
				if own, joined := strings.CutPrefix(source.Field, join.Name+"."); joined {
					names = append(names, own)
				}
			}
		}
	}
	return r.FieldsBehind(names)
}

// A definition is what a name means to the expression that comes after some computed fields.
type definition struct {
	// source is empty for a field of the record.
	source string
	// earlier is the computed fields that the source sees.
	earlier []string
}

func definitionOf(name string, fields []string) definition {
	for i, field := range slices.Backward(fields) {
		if own, source := SplitField(field); own == name {
			return definition{strings.TrimSpace(source), fields[:i]}
		}
	}
	return definition{}
}

// A fieldChange compares two lists of computed fields.
type fieldChange struct {
	// gained names the fields that have gained a fallback.
	gained []string
	faults []error
}

// compare checks that a name means what it did, wherever it had a value.
func (c *fieldChange) compare(name string, stored, given []string) {
	was, is := definitionOf(name, stored), definitionOf(name, given)
	if was.source == "" && is.source == "" {
		return
	}
	wasSource := cmp.Or(was.source, expression.Reading(name))
	before, now := expression.Alternatives(wasSource), expression.Alternatives(cmp.Or(is.source, expression.Reading(name)))
	if len(now) < len(before) || !slices.Equal(before, now[:len(before)]) {
		if len(before) == 1 && was.source != "" {
			wasSource = "(" + wasSource + ")"
		}
		c.faults = append(c.faults, fmt.Errorf("--field %s was %s, and is now %s; it may only gain a fallback, as in '%[1]s=%[4]s ?? OTHER'",
			name, cmp.Or(was.source, "not set"), cmp.Or(is.source, "not set"), wasSource))
		return
	}
	if len(now) > len(before) && !slices.Contains(c.gained, name) {
		c.gained = append(c.gained, name)
	}
	for _, read := range expression.Names(wasSource, SourcesOf(Reading{Fields: was.earlier}).Computes) {
		c.compare(read.Field, was.earlier, is.earlier)
	}
}

// changeFields gives a sentence for each change to the computed fields, and a fault for each that alters stored results. The fields of
// the aggregates that are taken out, and those that nothing read, are free.
func (r Reading) changeFields(stored Reading, takenOut []string, more []string) (changes []string, faults []error) {
	if slices.Equal(r.Fields, stored.Fields) {
		return nil, nil
	}
	var c fieldChange
	used := stored.fieldsUsed(func(column aggregate.Column) bool {
		return !column.Removed() && !slices.Contains(takenOut, column.Name)
	})
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(used, more...)))) {
		c.compare(name, stored.Fields, r.Fields)
	}
	for _, name := range c.gained {
		changes = append(changes, fmt.Sprintf("The field %s has gained a fallback, which applies from now. To mend the windows since it was renamed, "+
			"backfill them, or on files give --full-refresh.", name))
	}
	for _, field := range r.Fields {
		if name, _ := SplitField(field); definitionOf(name, stored.Fields).source == "" && !slices.Contains(c.gained, name) {
			changes = append(changes, fmt.Sprintf("The field %s is new.", name))
		}
	}
	if changes == nil {
		changes = []string{"The computed fields have changed, and each result means what it did."}
	}
	return changes, c.faults
}
