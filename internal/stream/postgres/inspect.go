package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
)

// A Standing is how a sink's tables stand to a folder.
type Standing struct {
	// Tables has their full names.
	Tables []string
	// Changes has a sentence for each thing that the next sync does to them, besides sending what is new.
	Changes []string
	// Commit is the folder's commit whose results the table has. It is 0 if they don't lead to the folder's.
	Commit int
	// Amiss says what is wrong until a sync has worked: a table is missing or emptied, or the server refused the last one.
	Amiss error
}

// Inspect only reads, and waits for no sync. It fails as a sync would, as far as that can be foreseen. It calls load for the
// folder's summary after it has looked at the tables, so that a sync in between doesn't seem to put them ahead.
func (s *Sink) Inspect(ctx context.Context, load func() (*folder.Summary, error)) (standing Standing, err error) {
	err = s.transact(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		var all []found
		for _, name := range s.names() {
			f, err := find(ctx, tx, name)
			if err != nil {
				return err
			}
			all, standing.Tables = append(all, f), append(standing.Tables, f.String())
		}
		summary, err := load()
		if err != nil {
			return err
		}
		reader, err := results.NewReader("", summary)
		if err != nil {
			return err
		}
		tables := []table{resultsTable(s.results, reader), lateTable(s.late, summary)}
		for i, f := range all {
			if err := standing.foresee(f, tables[i], summary, s.DiscardHistory); err != nil {
				return err
			}
			if err := s.checkPrivileges(ctx, tx, f); err != nil {
				return err
			}
		}
		return standing.measure(ctx, tx, all[0], summary)
	})
	return standing, err
}

func (s *Standing) foresee(f found, t table, summary *folder.Summary, discardHistory bool) error {
	takesOver, err := f.admit(t, summary, discardHistory)
	if err != nil {
		return err
	}
	change, err := f.alterationTo(t)
	if err != nil {
		return err
	}
	say := func(format string, args ...any) { s.Changes = append(s.Changes, fmt.Sprintf(format, args...)) }
	if !f.exists {
		say("The table %v is new.", f)
		s.Amiss = errors.Join(s.Amiss, fmt.Errorf("the table %v has been dropped, or was never made; the job makes it when it next starts or commits", f))
		return nil
	}
	if f.position.Refusal != "" {
		s.Amiss = errors.Join(s.Amiss, fmt.Errorf("PostgreSQL refused the last sync of the table %v: %s", f, f.position.Refusal))
	}
	if takesOver {
		say("The table %v loses its rows, and gets this folder's.", f)
	}
	for _, c := range change.drop {
		say("The table %v loses the column %s.", f, c.name)
	}
	for _, c := range change.add {
		say("The table %v gains the column %s.", f, c.name)
	}
	for _, name := range slices.Sorted(maps.Keys(change.computed)) {
		if change.computed[name] == "" {
			say("The table %v keeps the column %s, as null, because the %s uses it.", f, name, f.users[name])
		}
	}
	return nil
}

// checkPrivileges finds the usual lacks: of the right to make a table that is missing, or to write one that is there.
func (s *Sink) checkPrivileges(ctx context.Context, tx pgx.Tx, f found) error {
	query, subject := "SELECT has_schema_privilege($1, 'CREATE')", f.name[0]
	if f.exists {
		query = `SELECT has_table_privilege($1, 'INSERT') AND has_table_privilege($1, 'DELETE') AND has_database_privilege(current_database(), 'TEMPORARY')`
		subject = f.name.Sanitize()
	}
	var allowed bool
	if err := tx.QueryRow(ctx, query, subject).Scan(&allowed); err != nil || allowed {
		return err
	}
	return fmt.Errorf("the table %v can't be written; %s", f, s.neededPrivileges())
}

// measure finds what the table of results lacks.
func (s *Standing) measure(ctx context.Context, tx pgx.Tx, f found, summary *folder.Summary) error {
	if !f.exists {
		return nil
	}
	if f.position.leadsTo(summary) {
		s.Commit = f.position.Commit
	}
	if f.intact || summary.Windows == 0 {
		return nil
	}
	var hasRows bool // VACUUM FULL and a restore give it other storage too.
	err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+f.name.Sanitize()+")").Scan(&hasRows)
	if err == nil && !hasRows {
		s.Amiss = errors.Join(s.Amiss, fmt.Errorf("the table %v has been emptied; the job fills it when it next starts or commits", f))
	}
	return err
}
