package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// A target is a table within a transaction.
type target struct {
	table
	tx        pgx.Tx
	positions string
	// position is zero if every row must be sent again.
	position position
	created  bool
	// added names the columns that it has gained.
	added []string
}

// open makes the table if there is none, and otherwise checks that it is the folder's and gives it the right columns.
func open(ctx context.Context, tx pgx.Tx, t table, summary *folder.Summary, discardHistory bool) (*target, error) {
	f, err := find(ctx, tx, t.name)
	if err != nil {
		return nil, err
	}
	takesOver, err := f.admit(t, summary, discardHistory)
	if err != nil {
		return nil, err
	}
	g, err := f.open(ctx, tx, t)
	if err == nil && f.intact && !takesOver && len(g.added) == 0 && maps.Equal(f.position.Computed, g.computed) {
		g.position = *f.position
	}
	return g, err
}

// open makes or alters a table that may be written.
func (f found) open(ctx context.Context, tx pgx.Tx, t table) (*target, error) {
	change, err := f.alterationTo(t)
	if err != nil {
		return nil, err
	}
	t.name, t.computed = f.name, change.computed
	g := &target{table: t, tx: tx, positions: f.positions(), created: !f.exists}
	if f.exists {
		err = g.alter(ctx, change)
	} else {
		err = g.create(ctx, f.hasPositions)
	}
	if err != nil {
		return nil, err
	}
	return g, g.identifyRows(ctx)
}

func (g *target) create(ctx context.Context, hasPositions bool) error {
	if !hasPositions {
		// Two syncs of other tables may get here at once.
		_, err := g.tx.Exec(ctx, fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d, 0);
			CREATE TABLE IF NOT EXISTS %s (synced_table regclass PRIMARY KEY, storage oid NOT NULL, position jsonb NOT NULL)`, lockSpace+1, g.positions))
		if err != nil {
			return err
		}
	}
	_, err := g.tx.Exec(ctx, fmt.Sprintf("CREATE TABLE %s (%s); DELETE FROM %s WHERE synced_table::oid NOT IN (SELECT oid FROM pg_class)",
		g.name.Sanitize(), g.list(true), g.positions))
	return err
}

func (g *target) alter(ctx context.Context, change alteration) error {
	for _, c := range change.drop {
		if _, err := g.tx.Exec(ctx, fmt.Sprintf("ALTER TABLE %s DROP COLUMN %s", g.name.Sanitize(), quote(c.name))); err != nil {
			return err
		}
	}
	for _, c := range change.add {
		if _, err := g.tx.Exec(ctx, fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s %s", g.name.Sanitize(), quote(c.name), c.kind)); err != nil {
			return err
		}
		g.added = append(g.added, c.name)
	}
	return nil
}

// identifyRows lets rows be deleted from a table that is published, as for Debezium. It has no primary key, because a key
// may be null or too long for one, so the whole row identifies it. An older table is altered only once it is published.
func (g *target) identifyRows(ctx context.Context) error {
	var needed bool
	err := g.tx.QueryRow(ctx, `SELECT $4 OR relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
		AND EXISTS (SELECT FROM pg_publication_tables WHERE schemaname = $2 AND tablename = $3) FROM pg_class c WHERE oid = $1::text::regclass`,
		g.name.Sanitize(), g.name[0], g.name[1], g.created).Scan(&needed)
	if err == nil && needed {
		_, err = g.tx.Exec(ctx, "ALTER TABLE "+g.name.Sanitize()+" REPLICA IDENTITY FULL")
	}
	return err
}

// clear empties the table. Unlike TRUNCATE, that lets readers go on seeing the old rows until the commit.
func (g *target) clear(ctx context.Context) error {
	_, err := g.tx.Exec(ctx, "DELETE FROM "+g.name.Sanitize())
	return err
}

// finish records a position. A new table gets its index only now, which is quicker than keeping it up during the load.
func (g *target) finish(ctx context.Context, at position) error {
	if g.created {
		if _, err := g.tx.Exec(ctx, g.createIndex()); err != nil {
			return err
		}
	}
	if g.missed.name != "" && (g.created || slices.Contains(g.added, g.missed.name)) { // Few rows lack events, and those must be found again.
		if _, err := g.tx.Exec(ctx, fmt.Sprintf("CREATE INDEX ON %s (%s) WHERE %[2]s <> 0", g.name.Sanitize(), quote(g.missed.name))); err != nil {
			return err
		}
	}
	at.Computed = g.computed
	_, err := g.tx.Exec(ctx, "INSERT INTO "+g.positions+` VALUES ($1::text::regclass, pg_relation_filenode($1::text::regclass), $2)
		ON CONFLICT (synced_table) DO UPDATE SET storage = excluded.storage, position = excluded.position`, g.name.Sanitize(), at)
	return err
}

// keepUp is finish for a table that has gained nothing.
func (g *target) keepUp(ctx context.Context, at position) error {
	if g.position.standsFor(at) {
		return nil
	}
	return g.finish(ctx, at)
}
