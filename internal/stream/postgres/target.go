package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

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
	// altered says that a table which was there has been altered, and rowsChanged that some have been written.
	altered, rowsChanged bool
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
	switch {
	case err != nil || !f.exists:
	case g.altered:
		at := *f.position
		at.Altered, at.Added, at.Computed = true, append(at.Added, g.added...), g.computed
		return nil, cmp.Or(g.record(ctx, at), errAltered)
	case f.position.Altered:
		g.added = f.position.Added
	case f.intact && !takesOver && maps.Equal(f.position.Computed, g.computed):
		g.position = *f.position
	}
	return g, err
}

// errAltered asks for a commit before any row is written. Until then, a change of a table keeps all its readers waiting.
var errAltered = errors.New("the table has been altered")

// alterTable gives up unless it gets its lock soon, since every reader that comes meanwhile queues behind it.
func (g *target) alterTable(ctx context.Context, statement string) error {
	g.altered = !g.created
	_, err := g.tx.Exec(ctx, "SET LOCAL lock_timeout = '1s'; "+statement+"; SET LOCAL lock_timeout TO DEFAULT")
	if refusal, answered := errors.AsType[*pgconn.PgError](err); answered && refusal.Code == lockNotAvailable {
		return fmt.Errorf("the table %v must be altered, which waits until no other session is using it: %w", g.table, err)
	}
	return err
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
		g.name.Sanitize(), g.whole().list(true), g.positions))
	return err
}

func (g *target) alter(ctx context.Context, change alteration) error {
	for _, c := range change.drop {
		if err := g.alterTable(ctx, fmt.Sprintf("ALTER TABLE %s DROP COLUMN %s", g.name.Sanitize(), quote(c.name))); err != nil {
			return err
		}
	}
	for _, c := range change.add {
		if err := g.alterTable(ctx, fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s %s", g.name.Sanitize(), quote(c.name), c.kind)); err != nil {
			return err
		}
		g.added = append(g.added, c.name)
	}
	if g.primaryKey != "" && g.added != nil { // It is an older table of late events, whose rows no subscriber could delete.
		return g.alterTable(ctx, "TRUNCATE "+g.name.Sanitize()+"; "+g.createIndex())
	}
	return nil
}

// identifyRows lets rows be deleted from a table that is published, as for Debezium. It has no primary key, because a key
// may be null or too long for one, so the whole row identifies it. An older table is altered only once it is published.
func (g *target) identifyRows(ctx context.Context) error {
	if g.primaryKey != "" {
		return nil
	}
	var needed bool
	err := g.tx.QueryRow(ctx, `SELECT $4 OR relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
		AND EXISTS (SELECT FROM pg_publication_tables WHERE schemaname = $2 AND tablename = $3) FROM pg_class c WHERE oid = $1::text::regclass`,
		g.name.Sanitize(), g.name[0], g.name[1], g.created).Scan(&needed)
	if err == nil && needed {
		err = g.alterTable(ctx, "ALTER TABLE "+g.name.Sanitize()+" REPLICA IDENTITY FULL")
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
	if g.estimated.columns != nil && (g.created || slices.Contains(g.added, g.estimated.columns[len(g.estimated.columns)-1].name)) {
		if _, err := g.tx.Exec(ctx, fmt.Sprintf("CREATE INDEX ON %s (window_start) WHERE %s", g.name.Sanitize(), g.unsettled())); err != nil {
			return err
		}
	}
	at.Computed = g.computed
	return g.record(ctx, at)
}

func (g *target) record(ctx context.Context, at position) error {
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
