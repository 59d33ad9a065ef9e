package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-stream/tidemark/eventtime"
)

// A Run is a library pipeline's job, from a start with no state through all that resume it. Its revisions mean nothing to another.
type Run struct {
	ID string
	// Name and Windows are those of the transform whose panes it writes.
	Name, Windows string
	// Resumed says that it had read some input before it met the table. Continues says that its revisions go on from whichever
	// run has the table.
	Resumed, Continues bool
	DiscardHistory     bool
}

// An owner is the run that a table belongs to. Positions store it.
type owner struct {
	Name    string `json:"name"`
	Windows string `json:"windows"`
	Run     string `json:"run"`
	// Outranked has the latest runs that had the table before.
	Outranked []string `json:"outranked,omitempty"`
	// Starts has the first position that the run read in each part of its input.
	Starts map[string]int64 `json:"starts"`
	// Earlier is nil once all the rows are this run's.
	Earlier *earlierRows `json:"earlier,omitempty"`
}

// earlierRows are those of the runs before, which stay until the run has come as far. They are the rows whose windows end after After.
type earlierRows struct {
	After   int64 `json:"after_ms"`
	LastEnd int64 `json:"last_end_ms"`
	Longest int64 `json:"longest_ms"`
}

const mostOutranked = 256

func (o *owner) String() string {
	if o.Name == "" {
		return fmt.Sprintf("a pipeline with no Rules.Name and the windows %s", o.Windows)
	}
	return fmt.Sprintf("the pipeline %q with the windows %s", o.Name, o.Windows)
}

const orDiscard = "name another table, or set Table.DiscardHistory to replace its rows"

// admitRun refuses a table that isn't the run's to write, whatever its rows are.
func (f found) admitRun(t table, run Run) error {
	if !f.exists {
		return nil
	} else if err := f.checkOurs(t); err != nil {
		return err
	}
	switch o := f.position.Pipeline; {
	case o != nil && o.Run == run.ID:
	case o != nil && slices.Contains(o.Outranked, run.ID):
		return fmt.Errorf("the table %v has been taken over by a run of this pipeline that started later, so this one leaves it alone; "+
			"go on with that run, or start this one afresh", f)
	case run.DiscardHistory:
	case o == nil:
		return fmt.Errorf("the table %v belongs to the folder %s, and may be the only copy of its results, so it is left alone; %s", f, f.position.Dir, orDiscard)
	case o.Name != run.Name || o.Windows != run.Windows:
		return fmt.Errorf("the table %v belongs to %v, and not to %v, so it is left alone; %s", f, o, &owner{Name: run.Name, Windows: run.Windows}, orDiscard)
	}
	return nil
}

// checkReach refuses a run that couldn't give the table's rows again.
func (o *owner) checkReach(name string, run Run, starts map[string]int64) error {
	const loses = "the table %s has rows of an earlier run, which this one would replace though %s; %s"
	if run.Resumed {
		return fmt.Errorf(loses, name, "it resumes from state, and doesn't read their input again", orDiscard)
	}
	for _, part := range slices.Sorted(maps.Keys(o.Starts)) {
		switch start, reads := starts[part]; {
		case part == Unrepeatable:
			return fmt.Errorf(loses, name, "nothing shows that their input can be read again, as Kafka's offsets would", orDiscard)
		case !reads:
			return fmt.Errorf(loses, name, "it doesn't read "+part, orDiscard)
		case start > o.Starts[part]:
			return fmt.Errorf(loses, name, fmt.Sprintf("its source no longer reaches back to them: they are from offset %d of %s on, and it starts at %d", o.Starts[part], part, start), orDiscard)
		}
	}
	return nil
}

// Unrepeatable stands among a run's starts for input of which nothing is known.
const Unrepeatable = ""

// takeOver gives the table to the run. Starts is asked where its input starts.
func (g *target) takeOver(ctx context.Context, f found, run Run, starts func(context.Context) (map[string]int64, error)) (_ *owner, err error) {
	next := &owner{Name: run.Name, Windows: run.Windows, Run: run.ID}
	if next.Starts, err = starts(ctx); err != nil || !f.exists {
		return next, err
	}
	before := f.position.Pipeline
	if before != nil {
		next.Outranked = append(before.Outranked[max(0, len(before.Outranked)-mostOutranked):], before.Run) //nolint:gocritic // It takes them over.
	}
	if err := g.forgetRetractions(ctx); err != nil {
		return nil, err
	}
	if run.DiscardHistory {
		return next, g.clear(ctx)
	}
	if next.Earlier, err = g.measureRows(ctx); err != nil || next.Earlier == nil {
		return next, err
	}
	return next, before.checkReach(f.String(), run, next.Starts)
}

// measureRows gives nil for an empty table.
func (g *target) measureRows(ctx context.Context) (*earlierRows, error) {
	rows, _ := g.tx.Query(ctx, `SELECT (1000 * extract(epoch FROM max(window_end)))::bigint, (1000 * extract(epoch FROM max(window_end - window_start)))::bigint
		FROM `+g.name.Sanitize()+" HAVING count(*) > 0") // ForEachRow reports a failure.
	earlier := &earlierRows{After: eventtime.BeginningOfTime}
	tag, err := pgx.ForEachRow(rows, []any{&earlier.LastEnd, &earlier.Longest}, func() error { return nil })
	if tag.RowsAffected() == 0 {
		return nil, err
	}
	return earlier, err
}

// dropEarlier removes the rows of earlier runs that end by a time. So the table stays whole while a new run catches up, and
// keeps no session or key that the new run doesn't give.
func (g *target) dropEarlier(ctx context.Context, o *owner, until int64) error {
	earlier := o.Earlier
	if earlier == nil || until <= earlier.After {
		return nil
	}
	const millis = "timestamptz 'epoch' + %s::bigint * interval '1 ms'"
	after := max(earlier.After, eventtime.EarliestTime-1)
	_, err := g.tx.Exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE window_end > "+millis+" AND window_end <= "+millis+" AND window_start BETWEEN "+millis+" AND "+millis,
		g.name.Sanitize(), "$1", "$2", "$3", "$2"), after, until, after-earlier.Longest)
	if earlier.After = until; until >= earlier.LastEnd {
		o.Earlier = nil
	}
	return err
}
