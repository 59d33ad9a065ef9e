package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// found is what the database has under a table's name.
type found struct {
	// name has the schema.
	name pgx.Identifier
	// exists is about the table, and hasPositions about the table of positions beside it.
	exists, hasPositions bool
	columns              []column
	// position is nil unless sync made the table. It isn't intact once the table has other storage, as after TRUNCATE.
	position *position
	intact   bool
	// users names a view, or the like, for each computed column that has one.
	users map[string]string
}

func (f found) String() string { return strings.Join(f.name, ".") }

func (f found) positions() string { return pgx.Identifier{f.name[0], positionsName}.Sanitize() }

// find only reads.
func find(ctx context.Context, tx pgx.Tx, name pgx.Identifier) (f found, err error) {
	var schema *string
	err = tx.QueryRow(ctx, `
		SELECT name, EXISTS (SELECT FROM pg_class WHERE oid = to_regclass($1)), to_regclass(quote_ident(name) || '.' || $3) IS NOT NULL
		FROM coalesce((SELECT nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)),
			nullif($2, ''), current_schema()::text) name`,
		name.Sanitize(), strings.Join(name[:len(name)-1], ""), positionsName).Scan(&schema, &f.exists, &f.hasPositions)
	if err != nil {
		return f, err
	} else if schema == nil {
		return f, fmt.Errorf("there is no schema to make the table %s in; name it as SCHEMA.NAME", strings.Join(name, "."))
	}
	f.name = pgx.Identifier{*schema, name[len(name)-1]}
	if !f.exists {
		return f, nil
	}
	rows, _ := tx.Query(ctx, `SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
		WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, f.name.Sanitize()) // CollectRows reports a failure.
	f.columns, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (c column, err error) {
		err = row.Scan(&c.name, &c.kind)
		return c, err
	})
	if err != nil || !f.hasPositions {
		return f, err
	}
	rows, _ = tx.Query(ctx, "SELECT position, storage = pg_relation_filenode(synced_table) FROM "+f.positions()+" WHERE synced_table = $1::text::regclass", f.name.Sanitize())
	if _, err := pgx.ForEachRow(rows, []any{&f.position, &f.intact}, func() error { return nil }); err != nil || f.position == nil {
		return f, err
	}
	// These are the dependants for which the server refuses to drop a column. A view depends on it through its rule.
	err = tx.QueryRow(ctx, `SELECT jsonb_object_agg(attname, coalesce(pg_describe_object('pg_class'::regclass, r.ev_class, 0), pg_describe_object(classid, objid, objsubid)))
		FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
		LEFT JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
		WHERE refclassid = 'pg_class'::regclass AND refobjid = $1::text::regclass AND deptype = 'n'`, f.name.Sanitize()).Scan(&f.users)
	return f, err
}

// checkOurs refuses a table that exists, unless this Tidemark or an older one has made it.
func (f found) checkOurs(t table) error {
	switch {
	case f.position == nil:
		return fmt.Errorf("the table %v wasn't made by Tidemark, so it is left alone (%s); name another, or drop it", f, cmp.Or(t.difference(f.columns), "it has the same columns"))
	case f.position.Version > positionVersion:
		return fmt.Errorf("the table %v was synced by a newer Tidemark; upgrade tidemark", f)
	}
	return nil
}

// admit refuses a table that isn't the folder's to write. It reports whether the folder takes it over, as it may if
// history is discarded.
func (f found) admit(t table, summary *folder.Summary, discardHistory bool) (takesOver bool, refusal error) {
	if !f.exists {
		return false, nil
	} else if err := f.checkOurs(t); err != nil {
		return false, err
	}
	switch {
	case !f.position.belongsTo(summary):
		refusal = OtherFolderError{f.String(), *f.position}
	case f.position.isAheadOf(summary):
		refusal = AheadError{f.String(), *f.position, summary}
	}
	if refusal != nil && discardHistory {
		return true, nil
	}
	return false, refusal
}

// An alteration is what a table needs, to have the columns that a folder calls for.
type alteration struct {
	add, drop []column
	// computed is as in the table's next position.
	computed map[string]string
}

// alterationTo adds any column but a key's. It drops the computed ones that are gone or have another type, unless a view
// uses them. It refuses any other difference.
func (f found) alterationTo(t table) (alteration, error) {
	t = t.whole()
	a := alteration{computed: maps.Clone(t.computed)}
	if !f.exists {
		return a, nil
	}
	var left []column
	for _, c := range f.columns {
		_, computed := f.position.Computed[c.name]
		computed = computed || slices.Contains(t.retyped, c.name) && (c.kind == decimalType || c.kind == timeType)
		switch user := f.users[c.name]; {
		case !computed || slices.Contains(t.columns, c):
			left = append(left, c)
		case user == "":
			a.drop = append(a.drop, c)
		case slices.ContainsFunc(t.columns, func(wanted column) bool { return wanted.name == c.name }):
			return a, fmt.Errorf("the column %s of the table %v needs another type than %s, but the %s uses it; drop that, or give the column a new name", c.name, f, c.kind, user)
		default:
			a.computed[c.name] = ""
		}
	}
	difference := t.difference(left)
	if difference != "" && !t.onlyGainsOn(left) {
		return a, fmt.Errorf("the table %v has other columns than its results call for: %s; name another, or drop it", f, difference)
	}
	a.add = slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return slices.Contains(left, c) })
	return a, nil
}

// onlyGainsOn reports whether a table of results has all the columns that were found, and those include its keys.
func (t table) onlyGainsOn(found []column) bool {
	return t.keyColumns > 0 && !slices.ContainsFunc(found, func(c column) bool { return !slices.Contains(t.columns, c) }) &&
		!slices.ContainsFunc(t.columns[:t.keyColumns], func(c column) bool { return !slices.Contains(found, c) })
}
