// Package postgres keeps a PostgreSQL table equal to the current results of a transform, on any runner.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tidemark-stream/tidemark/connectors/internal/elements"
	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	service "github.com/tidemark-stream/tidemark/internal/stream/postgres"
)

func init() {
	register.Function2x1(func(context.Context, beam.T) error { return nil })
	coders.RegisterHot(func(f *upsertFn) any { return f.ProcessElement })
}

// A Table says where to write.
type Table struct {
	// URL is as postgres://USER@HOST:5432/DATABASE. It travels to the workers with the pipeline, which a cluster may store and show.
	// So give a password in the workers' PGPASSWORD or ~/.pgpass.
	URL string
	// Name is NAME or SCHEMA.NAME, in any letter case.
	Name string
	// DiscardHistory lets a run take a table that it would be refused, and removes the rows that are there. It does nothing once
	// the table is the run's own.
	DiscardHistory bool
}

// Upsert applies the panes of a transform to a table, which it makes. A pane replaces the row of its key and window, and a
// retraction deletes that. A repeat or an older revision changes nothing.
//
// The columns are window_start, window_end, the key, the value, revision and timing. A key or a value that is a struct has a column
// for each field, named by its json tag or else in snake case, and transforms.Measures has count and one for each measure. Any
// other is named key or value. Keys are text, and empty text is null. A slice, a map or a nested struct is json.
//
// A table belongs to the Rules.Name and the windows of its transform, and to one run of that: a start with no state, and all that
// resume it. A new run numbers its panes afresh, so it replaces the earlier rows as it reaches their windows. It is refused if its
// Kafka topics no longer reach back to where those rows were read from, or if they came from any other source. The panes of
// transforms.Replay go on from the table's revisions.
//
// While the database is away, the pipeline waits, and loses nothing.
func Upsert(s beam.Scope, table Table, panes beam.PCollection) error {
	input, err := elements.PanesOf(s, panes)
	if err != nil {
		return fmt.Errorf("postgres.Upsert: %w", err)
	}
	fn := &upsertFn{Table: table, Panes: input, Run: service.Run{
		ID: rand.Text(), Name: input.Origin.Name, Windows: input.Origin.Windows, Continues: input.Origin.Replays, DiscardHistory: table.DiscardHistory,
	}, Stream: !blocks.IsBounded(panes)}
	for _, source := range blocks.AllSourcesOf(s, panes) {
		fn.Sources = append(fn.Sources, source.Starts)
	}
	if input.Origin.Discards {
		return fmt.Errorf("postgres.Upsert: %w", errDelta)
	}
	if _, err := fn.newSink(); err != nil {
		return fmt.Errorf("postgres.Upsert: %w", err)
	}
	beam.ParDo0(s.Scope("postgres.Upsert"), fn, panes)
	return nil
}

var errDelta = errors.New("a Discarding pane has only what is new, so it can't replace a row; take Discarding out of the trigger")

// mostPending is how many rows one transaction writes.
const mostPending = 50_000

var columnTypes = map[elements.Kind]string{
	elements.Text: "text", elements.Whole: "bigint", elements.Decimal: "numeric", elements.Fraction: "double precision",
	elements.Flag: "boolean", elements.Time: "timestamp with time zone", elements.Nested: "json",
}

type upsertFn struct {
	Table Table
	Panes elements.Panes
	Run   service.Run
	// Sources has a blocks.Starting for each source, or an empty one.
	Sources []coders.Config
	Stream  bool

	columns elements.Columns
	sink    *service.PaneSink
}

func (f *upsertFn) newSink() (*service.PaneSink, error) {
	var (
		keys   []string
		values []service.Column
	)
	f.columns = f.Panes.Columns()
	for _, c := range f.columns.Keys {
		keys = append(keys, c.Name)
	}
	for _, c := range f.columns.Values {
		values = append(values, service.Column{Name: c.Name, Type: columnTypes[c.Kind]})
	}
	return service.NewPaneSink(f.Table.URL, f.Table.Name, keys, values, f.Run, f.starts)
}

func (f *upsertFn) starts(ctx context.Context) (map[string]int64, error) {
	all := map[string]int64{}
	if f.Sources == nil {
		all[service.Unrepeatable] = 0
	}
	for _, config := range f.Sources {
		if config.Type == "" {
			all[service.Unrepeatable] = 0
			continue
		}
		source, err := coders.Build[blocks.Starting](config)
		if err != nil {
			return nil, err
		}
		starts, err := source.Starts(ctx)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, starts)
	}
	return all, nil
}

func (f *upsertFn) Setup() (err error) {
	f.sink, err = f.newSink()
	return cause.Mark(err)
}

func (f *upsertFn) ProcessElement(ctx context.Context, pane beam.T) error {
	flat, err := f.columns.Flatten(pane)
	if flat.Delta {
		err = cmp.Or(err, errDelta)
	}
	if err != nil {
		return cause.Mark(err)
	}
	row := service.Pane{Window: flat.Window, Keys: flat.Keys, Values: flat.Values, Revision: flat.Revision, Timing: flat.Timing, Retracted: flat.Retracted}
	if f.sink.Add(row) < mostPending {
		return nil
	}
	return f.FinishBundle(ctx)
}

func (f *upsertFn) FinishBundle(ctx context.Context) error {
	if !f.sink.Pending() {
		return nil
	}
	if f.Stream {
		ctx = outage.WithPatience(ctx, outage.Forever)
	}
	ctx = outage.WithWatcher(ctx, func(why error) { slog.Warn("Tidemark waits for PostgreSQL", "table", f.Table.Name, "cause", why) })
	return cause.Mark(outage.Retry(ctx, func() error { return f.sink.Flush(ctx) }))
}

func (f *upsertFn) Teardown() {
	if f.sink != nil {
		f.sink.Close()
	}
}
