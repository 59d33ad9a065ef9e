// Package postgres is the sink that keeps a PostgreSQL table equal to a folder's results, or with [PaneSink] to those of a
// library's pipeline.
//
// A table's rows and its position in the folder change in one transaction, under a lock of that table's name. So
// whatever is killed, repeated or run at once, the table is as some commit left the folder. The position names that
// folder, and no other may write the table, which may be the only copy of its history.
//
// The scheme isn't registered for a live job's topics, because a folder records those, and an address may hold a password.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

// A Sink connects when it is first used, and again after it has lost its connection. It is for one goroutine.
type Sink struct {
	// Sent is what the last Write did.
	Sent Sent
	// DiscardHistory lets the next Write that works take over tables that are another folder's, or ahead of this one.
	DiscardHistory bool
	// Estimator is needed by Write, for a folder that asks for estimates.
	Estimator Estimator

	config        *pgx.ConnConfig
	conn          *pgx.Conn
	results, late pgx.Identifier
	missed        missedEvents
	// estimates is those that the table has, as far as this sink knows.
	estimates *results.Estimates
}

var _ stream.Sink = (*Sink)(nil)

// Sent is what one transaction changed.
type Sent struct {
	// Table is the table's full name, and Commit the folder's commit that it now equals, which has Rows.
	Table   string `json:"table"`
	Lineage string `json:"lineage"`
	Commit  int    `json:"commit"`
	Rows    int64  `json:"rows"`
	// Created says that the table is new, and Replaced that all its rows were, because the folder didn't follow on from them.
	Created  bool `json:"created"`
	Replaced bool `json:"replaced"`
	// Added names the columns that the table has gained.
	Added string `json:"added,omitempty"`
	// Written counts the rows that are new or changed, and Deleted those that were retracted.
	Written int64 `json:"written"`
	Deleted int64 `json:"deleted"`
	// Late counts the rows that were written to the table of late events.
	Late int64 `json:"late"`
}

// IsAddress reports whether text is a URL of a database.
func IsAddress(text string) bool {
	return strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://")
}

// NewSink checks its arguments, and contacts nothing. The late table may be empty. No error repeats the address.
func NewSink(address, table, lateTable string) (_ *Sink, err error) {
	s := new(Sink)
	if s.config, err = pgx.ParseConfig(address); err != nil || !IsAddress(address) {
		return nil, fault.Errorf("database", "the database's address, or a PG* variable, isn't valid; write one like postgres://USER@HOST:5432/DATABASE, "+
			"and give any password in PGPASSWORD or ~/.pgpass")
	}
	s.config.ConnectTimeout = cmp.Or(s.config.ConnectTimeout, 15*time.Second)
	s.config.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec // Nothing outlasts a transaction, so a pooler may be in between.
	s.config.RuntimeParams["application_name"] = cmp.Or(s.config.RuntimeParams["application_name"], "tidemark")
	s.config.RuntimeParams["client_encoding"] = "UTF8"
	if s.results, err = parseName("table", "--table", table); err != nil || lateTable == "" {
		return s, err
	} else if FullName(lateTable) == FullName(table) {
		return nil, fault.Errorf("late-table", "--late-table and --table name the same table")
	}
	s.late, err = parseName("late-table", "--late-table", lateTable)
	return s, err
}

// Check connects.
func (s *Sink) Check(ctx context.Context) (err error) {
	if s.conn != nil && !s.conn.IsClosed() {
		return nil
	}
	if s.conn, err = pgx.ConnectConfig(ctx, s.config); err != nil {
		if refusal, answered := errors.AsType[*pgconn.PgError](err); !answered || passing(refusal) {
			return stream.UnavailableError{Err: err}
		}
	}
	return err
}

const insufficientPrivilege, lockNotAvailable, queryCanceled = "42501", "55P03", "57014"

// passing is true for the classes of a broken connection, a deadlock or lock timeout, a lack of resources and a shutdown, and for a
// server that has become a standby. A statement that has timed out would do so again.
func passing(err *pgconn.PgError) bool {
	return err.Code != queryCanceled && slices.ContainsFunc([]string{"08", "40", "53", "57", "25006", lockNotAvailable}, func(class string) bool { return strings.HasPrefix(err.Code, class) })
}

// Close ends the connection.
func (s *Sink) Close() {
	if s.conn != nil {
		_ = s.conn.Close(context.Background()) // All that matters has been committed.
	}
}

// lockSpace sets our advisory locks apart from those of other programs.
const lockSpace = 0x7469_6465

// names gives those of the table of results, and of late events if there is one.
func (s *Sink) names() []pgx.Identifier {
	if s.late == nil {
		return []pgx.Identifier{s.results}
	}
	return []pgx.Identifier{s.results, s.late}
}

func (s *Sink) neededPrivileges() string {
	return fmt.Sprintf("the role %s needs CREATE and USAGE on the schema and TEMPORARY on the database, and must own the tables that sync keeps, with %s",
		s.config.User, positionsName)
}

// transact connects if need be, and tells a failure that may pass from the others.
func (s *Sink) transact(ctx context.Context, options pgx.TxOptions, work func(pgx.Tx) error) error {
	if err := s.Check(ctx); err != nil {
		return err
	}
	err := pgx.BeginTxFunc(ctx, s.conn, options, work)
	if refusal, answered := errors.AsType[*pgconn.PgError](err); answered && passing(refusal) || err != nil && s.conn.IsClosed() {
		s.Close()
		return stream.UnavailableError{Err: err}
	} else if answered && refusal.Code == insufficientPrivilege {
		return fmt.Errorf("PostgreSQL refused: %s; %s", refusal.Message, s.neededPrivileges())
	} else if answered && refusal.Code == queryCanceled && ctx.Err() == nil {
		return fmt.Errorf("PostgreSQL stopped the sync: %s; give it longer, as with ALTER ROLE %s SET statement_timeout = '10min'", refusal.Message, quote(s.config.User))
	}
	return err
}

// Write brings the tables up to the folder's last commit, which includes any files that it is given. The tables' own
// positions say what is new to them.
func (s *Sink) Write(ctx context.Context, dir string, _ *folder.Summary, _ []folder.File) error {
	var (
		refusal *pgconn.PgError
		err     error
	)
	for altered := true; altered && err == nil; {
		s.Sent = Sent{}
		err = s.transact(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			err := s.write(ctx, tx, dir)
			refusal, _ = errors.AsType[*pgconn.PgError](err)
			altered = errors.Is(err, errAltered)
			if altered {
				return nil
			}
			return err
		})
	}
	if err == nil {
		s.DiscardHistory = false
		return nil
	}
	s.estimates = nil
	if refusal != nil && !stream.IsUnavailable(err) {
		s.recordRefusal(ctx, refusal)
	}
	return err
}

// recordRefusal leaves the cause beside the table's position, where Inspect finds what it couldn't foresee, such as a
// constraint that someone has added. The message has no values of a row.
func (s *Sink) recordRefusal(ctx context.Context, refusal *pgconn.PgError) {
	_ = pgx.BeginFunc(ctx, s.conn, func(tx pgx.Tx) error { // The refusal itself is reported either way.
		f, err := find(ctx, tx, s.results)
		if err != nil || f.position == nil || f.position.Refusal == refusal.Message {
			return err
		}
		_, err = tx.Exec(ctx, "UPDATE "+f.positions()+" SET position = position || jsonb_build_object('refusal', $2::text) WHERE synced_table = $1::text::regclass",
			f.name.Sanitize(), refusal.Message)
		return err
	})
}

func (s *Sink) lock(ctx context.Context, tx pgx.Tx) error {
	for _, name := range s.names() {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1, hashtext($2))", lockSpace, name[len(name)-1]); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sink) write(ctx context.Context, tx pgx.Tx, dir string) error {
	if err := s.lock(ctx, tx); err != nil {
		return err
	}
	// The wait for the lock may have been long, and the table must never go back to an earlier commit.
	summary, err := folder.Load(ctx, dir)
	if err != nil {
		return err
	}
	reader, err := results.NewReader(dir, summary)
	if err != nil {
		return err
	}
	where, err := storage.Absolute(dir)
	if err != nil {
		return err
	}
	g, err := open(ctx, tx, resultsTable(s.results, reader), summary, s.DiscardHistory)
	if err != nil {
		return err
	}
	var late *target
	if s.late != nil {
		if late, err = open(ctx, tx, lateTable(s.late, summary), summary, s.DiscardHistory); err != nil {
			return err
		}
	}
	s.Sent = Sent{Table: g.String(), Lineage: summary.Lineage, Commit: summary.Generation, Rows: summary.Windows, Created: g.created, Added: strings.Join(g.added, ", ")}
	if err := s.missed.refresh(ctx, reader); err != nil {
		return err
	}
	at := positionOf(where, summary)
	estimates, err := s.estimatesFor(ctx, g, reader)
	if err != nil {
		return err
	}
	if err := g.writeResults(ctx, reader, at, &s.missed, estimates, &s.Sent); err != nil {
		return err
	}
	if err := s.writeEstimates(ctx, g, estimates); err != nil || s.late == nil {
		return err
	}
	return late.writeLate(ctx, dir, summary, at, &s.Sent)
}
