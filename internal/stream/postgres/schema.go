package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
)

// The types, as format_type spells them.
const (
	timeType    = "timestamp with time zone"
	textType    = "text"
	wholeType   = "bigint"
	decimalType = "numeric"
)

type column struct{ name, kind string }

func (c column) String() string { return c.name + " " + c.kind }

// A table is one that sync keeps.
type table struct {
	name    pgx.Identifier
	columns []column
	// identity is expressions that are equal only for the same row, and index those of them, or of their hashes, that
	// find it. Each has [alias] before its columns.
	identity, index []string
	// missed is the column of that meaning, if there is one. It is no part of a pane.
	missed column
	// partial is likewise, and retyped names the columns whose first value decides their type.
	partial column
	retyped []string
	// primaryKey is empty for a table of results.
	primaryKey string
	// estimated has the columns that are not among the others, because no pane has them.
	estimated estimated
	// keyColumns counts the first columns, which say what a row is about.
	keyColumns int
	// computed is as in a position.
	computed map[string]string
}

// ownMark stands in a position for the expression of a column that no pane has, and that a table may lose again.
const ownMark = "tidemark"

// longestName is where the server would cut a name.
const longestName = 63

// parseName reads NAME or SCHEMA.NAME. They are taken as they are written, in any letter case. Option is the user's word for the flag.
func parseName(flag, option, text string) (pgx.Identifier, error) {
	name := pgx.Identifier(strings.Split(text, "."))
	if len(name) > 2 || slices.ContainsFunc(name, func(part string) bool { return part == "" || len(part) > longestName || strings.Contains(part, "\x00") }) {
		return nil, fault.Errorf(flag, "%s %q is not NAME or SCHEMA.NAME, with 1 to %d bytes in each", option, text, longestName)
	} else if name[len(name)-1] == positionsName || name[len(name)-1] == retractionsName {
		return nil, fault.Errorf(flag, "%s %q is a table in which sync records its positions; name another", option, text)
	}
	return name, nil
}

// FullName gives the name of a table as it is under the server's default search path.
func FullName(table string) string {
	if strings.Contains(table, ".") {
		return table
	}
	return "public." + table
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// shorten ends a long name with its hash, so that two which start alike stay apart.
func shorten(name string) string {
	if name = escapeZeros(name); len(name) <= longestName {
		return name
	}
	return fmt.Sprintf("%s_%08x", strings.ToValidUTF8(name[:longestName-9], ""), uint32(wire.HashOf([]byte(name)).Lo))
}

// systemColumns are in every table.
var systemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

// withKeys puts a column for each key field among others. As in show, a key keeps its own name unless that is taken.
func withKeys(before []column, keys []string, after []column) (all, added []column) {
	for _, name := range keys {
		taken := func(c column) bool { return c.name == shorten(name) }
		for slices.Contains(systemColumns, name) || slices.ContainsFunc(slices.Concat(before, added, after), taken) {
			name = "key_" + name
		}
		added = append(added, column{shorten(name), textType})
	}
	return slices.Concat(before, added, after), added
}

func typeOf(c aggregate.Column) string {
	switch c.Type {
	case aggregate.Whole:
		return wholeType
	case aggregate.Decimal:
		return decimalType
	case aggregate.Time:
		return timeType
	}
	return textType
}

func resultsTable(name pgx.Identifier, reader results.Reader) table {
	var (
		values  []column
		retyped []string
	)
	computed := map[string]string{}
	for i, c := range reader.Columns {
		name := c.Name
		taken := func(other aggregate.Column) bool { return other.Name == name && name != c.Name }
		for slices.Contains(systemColumns, name) || slices.ContainsFunc(reader.Columns, taken) {
			name = "value_" + name
		}
		values = append(values, column{shorten(name), typeOf(c)})
		if c.IsExtreme() {
			retyped = append(retyped, shorten(name))
		}
		if i >= len(reader.Columns)-reader.Computed {
			computed[shorten(name)] = c.Input.Field
		}
	}
	t, values := table{name: name, computed: computed, retyped: retyped}, append(values, column{"revision", wholeType})
	if reader.Summary.HasSessionIDs() {
		keys := []column{{"session_id", textType}}
		t.columns = slices.Concat(keys, []column{{"start_tstamp", timeType}, {"end_tstamp", timeType}, {"total_events", wholeType}}, values)
		t.identifyBy(keys, values)
	} else {
		t.setWindowColumns(reader.Summary.Settings.Keys, values)
	}
	// A table that an older release made may have a key or an aggregate with one of these names.
	extra := func(name, kind string) column {
		for slices.ContainsFunc(t.columns, func(c column) bool { return c.name == shorten(name) }) {
			name = "row_" + name
		}
		t.columns = append(t.columns, column{shorten(name), kind})
		return t.columns[len(t.columns)-1]
	}
	extra("timing", textType)
	t.missed = extra("missed", wholeType)
	if reader.Summary.HasPartialRows() {
		t.partial = extra("partial", "boolean")
		t.computed[t.partial.name] = ownMark
	}
	if !reader.Summary.Settings.Estimate || !reader.Plan.Estimable() {
		return t
	}
	var aggregates []string
	for i, c := range reader.Plan.Set.Columns {
		if c.Additive() {
			aggregates, t.estimated.of, t.estimated.numbers = append(aggregates, c.Name), append(t.estimated.of, values[i].name), append(t.estimated.numbers, i)
		}
	}
	names, ofPanes := results.EstimateColumns(aggregates), len(t.columns)
	for _, name := range names[:len(names)-1] {
		extra(name, decimalType)
	}
	extra(names[len(names)-1], timeType)
	t.columns, t.estimated.columns = t.columns[:ofPanes:ofPanes], t.columns[ofPanes:]
	for _, c := range t.estimated.columns {
		t.computed[c.name] = ownMark
	}
	return t
}

// whole gives the table with all its columns.
func (t table) whole() table {
	t.columns = slices.Concat(t.columns, t.estimated.columns)
	return t
}

func (t *table) setWindowColumns(keyNames []string, values []column) {
	var keys []column
	t.columns, keys = withKeys([]column{{"window_start", timeType}, {"window_end", timeType}}, keyNames, values)
	t.identity, t.index = []string{alias + "window_start", alias + "window_end"}, []string{alias + "window_start"}
	t.identifyBy(keys, values)
}

// identifyBy indexes a hash of the keys, because an index entry can't hold long ones. An empty key is null, so
// coalesce makes null match null and nothing else. The values are the last of the columns.
func (t *table) identifyBy(keys, values []column) {
	t.keyColumns = len(t.columns) - len(values)
	hash := "0"
	for _, key := range keys {
		value := "coalesce(" + alias + quote(key.name) + ", '')"
		t.identity, hash = append(t.identity, value), "hashtextextended("+value+", "+hash+")"
	}
	if len(keys) > 0 {
		t.index = append(t.index, hash)
	}
}

// alias stands for a table's alias in an expression. No quoted name holds it.
const alias = "\x00"

func lateTable(name pgx.Identifier, summary *folder.Summary) table {
	keys := summary.Settings.Keys
	if summary.HasSessionIDs() {
		keys = []string{"session_id"}
	}
	columns, _ := withKeys([]column{{"event_time", timeType}}, keys, []column{
		{"reason", textType}, {"late_by_ms", wholeType}, {"replayed", "boolean"}, {"source", "json"}, {"event", "json"}, {"file", textType}, {"file_line", wholeType},
	})
	// A subscriber can't find a row by all its columns, since json has no equality.
	return table{name: name, columns: columns, keyColumns: 1 + len(keys), primaryKey: "file, file_line"}
}

func (t table) String() string { return strings.Join(t.name, ".") }

// list gives the columns' names, or their definitions.
func (t table) list(withTypes bool) string {
	var parts []string
	for _, c := range t.columns {
		if withTypes {
			parts = append(parts, quote(c.name)+" "+c.kind)
		} else {
			parts = append(parts, quote(c.name))
		}
	}
	return strings.Join(parts, ", ")
}

func (t table) createIndex() string {
	if t.primaryKey != "" {
		return fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (%s), REPLICA IDENTITY DEFAULT", t.name.Sanitize(), t.primaryKey)
	}
	return fmt.Sprintf("CREATE INDEX ON %s (%s)", t.name.Sanitize(), strings.ReplaceAll(strings.Join(t.index, ", "), alias, ""))
}

// sameRow is the condition that the rows of the aliases t and c have one identity.
func (t table) sameRow() string {
	var conditions []string
	for _, expression := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.index, t.identity)))) {
		conditions = append(conditions, strings.ReplaceAll(expression, alias, "t.")+" = "+strings.ReplaceAll(expression, alias, "c."))
	}
	return strings.Join(conditions, " AND ")
}

// difference is empty if the table has the columns that it should, in any order.
func (t table) difference(found []column) string {
	var parts []string
	describe := func(verb string, these, others []column) {
		var names []string
		for _, c := range these {
			if !slices.Contains(others, c) {
				names = append(names, c.String())
			}
		}
		if names != nil {
			parts = append(parts, verb+" "+strings.Join(names, ", "))
		}
	}
	describe("it lacks", t.columns, found)
	describe("it has", found, t.columns)
	return strings.Join(parts, "; ")
}
