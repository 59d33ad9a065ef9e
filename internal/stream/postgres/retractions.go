package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// retractionsName is the table, beside that of positions, that remembers the rows which pipelines have retracted. Without it an older
// revision that came again would bring such a row back. A runner repeats only what came shortly before, so a week is ample.
const retractionsName = "tidemark_retracted"

func (g *target) retractions() string { return pgx.Identifier{g.name[0], retractionsName}.Sanitize() }

func (g *target) createRetractions(ctx context.Context) error {
	_, err := g.tx.Exec(ctx, fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d, 0);
		CREATE TABLE IF NOT EXISTS %s (synced_table regclass, row_hash bytea, revision bigint NOT NULL, at timestamptz NOT NULL, PRIMARY KEY (synced_table, row_hash))`,
		lockSpace+1, g.retractions()))
	return err
}

func (g *target) forgetRetractions(ctx context.Context) error {
	_, err := g.tx.Exec(ctx, "DELETE FROM "+g.retractions()+" WHERE synced_table = $1::text::regclass", g.name.Sanitize())
	return err
}

func (g *target) expireRetractions(ctx context.Context) error {
	_, err := g.tx.Exec(ctx, "DELETE FROM "+g.retractions()+" WHERE synced_table = $1::text::regclass AND at < now() - interval '7 days'", g.name.Sanitize())
	return err
}

// withoutRetracted leaves out the panes that a retraction has come after, and remembers the retractions among the rest.
func (g *target) withoutRetracted(ctx context.Context, panes []Pane) ([]Pane, error) {
	var hashes [][]byte
	for _, p := range panes {
		hashes = append(hashes, p.hash.Append(nil))
	}
	var (
		hash      []byte
		revision  int
		retracted = map[wire.Hash]int{}
	)
	rows, _ := g.tx.Query(ctx, "SELECT row_hash, revision FROM "+g.retractions()+" WHERE synced_table = $1::text::regclass AND row_hash = ANY ($2)", g.name.Sanitize(), hashes)
	_, err := pgx.ForEachRow(rows, []any{&hash, &revision}, func() error { // It reports a failure of the query.
		retracted[new(wire.NewReader(hash)).Hash()] = revision
		return nil
	})
	panes = slices.DeleteFunc(slices.Clone(panes), func(p Pane) bool { return p.Revision <= retracted[p.hash] })
	hashes = nil
	var revisions []int
	for _, p := range panes {
		if p.Retracted {
			hashes, revisions = append(hashes, p.hash.Append(nil)), append(revisions, p.Revision)
		}
	}
	if err != nil || hashes == nil {
		return panes, err
	}
	_, err = g.tx.Exec(ctx, "INSERT INTO "+g.retractions()+` SELECT $1::text::regclass, unnest($2::bytea[]), unnest($3::bigint[]), now()
		ON CONFLICT (synced_table, row_hash) DO UPDATE SET revision = excluded.revision, at = excluded.at`, g.name.Sanitize(), hashes, revisions)
	return panes, err
}
