package postgres

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
)

// A Column holds one of a pane's values. Its type is as format_type spells it.
type Column struct{ Name, Type string }

// A Pane is a library's, with its cells as the server reads them. An empty one is null.
type Pane struct {
	Window       eventtime.Window
	Keys, Values []string
	Revision     int
	Timing       eventtime.Timing
	Retracted    bool

	// hash stands for the row.
	hash wire.Hash
}

// A PaneSink keeps a table of the panes that a library's pipeline gives. Any number may write the same one, in any order.
type PaneSink struct {
	*Sink
	table  table
	run    Run
	starts func(context.Context) (map[string]int64, error)

	pending   map[wire.Hash]Pane
	expiredAt time.Time
}

// NewPaneSink contacts nothing. Starts gives where the run's input starts, and is called only as that takes a table.
func NewPaneSink(address, name string, keys []string, values []Column, run Run, starts func(context.Context) (map[string]int64, error)) (*PaneSink, error) {
	if _, err := parseName("table", "Table.Name", name); err != nil {
		return nil, err
	}
	sink, err := NewSink(address, name, "")
	if err != nil {
		return nil, err
	}
	t, own := table{name: sink.results}, []column{{"revision", wholeType}, {"timing", textType}}
	bounds, columns := []column{{"window_start", timeType}, {"window_end", timeType}}, []column(nil)
	for _, value := range values {
		name := value.Name
		for slices.Contains(systemColumns, name) || slices.ContainsFunc(slices.Concat(bounds, columns, own), func(c column) bool { return c.name == shorten(name) }) {
			name = "value_" + name
		}
		columns = append(columns, column{shorten(name), value.Type})
	}
	t.setWindowColumns(keys, slices.Concat(columns, own))
	return &PaneSink{Sink: sink, table: t, run: run, starts: starts, pending: map[wire.Hash]Pane{}}, nil
}

// Add keeps a pane for Flush, and gives how many it has.
func (s *PaneSink) Add(p Pane) int {
	row := binary.AppendVarint(binary.AppendVarint(nil, p.Window.Start), p.Window.End)
	for _, key := range p.Keys {
		row = wire.AppendBytes(row, []byte(key))
	}
	if p.hash = wire.HashOf(row); p.Revision > s.pending[p.hash].Revision {
		s.pending[p.hash] = p
	}
	return len(s.pending)
}

// Pending reports whether it has panes for Flush.
func (s *PaneSink) Pending() bool { return len(s.pending) > 0 }

// Flush makes one attempt. It writes the panes in one transaction, in which it also makes the table or takes it over, or refuses to.
func (s *PaneSink) Flush(ctx context.Context) error {
	err := s.transact(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		g, owner, err := s.open(ctx, tx)
		if err != nil {
			return err
		}
		earlier := owner.Earlier
		if s.Pending() {
			err = s.write(ctx, g, owner)
		}
		if err != nil || g.position.Pipeline == owner && earlier == nil {
			return err
		}
		return g.finish(ctx, position{Version: positionVersion, Pipeline: owner})
	})
	if err == nil {
		clear(s.pending)
	}
	return err
}

func (s *PaneSink) open(ctx context.Context, tx pgx.Tx) (*target, *owner, error) {
	if err := s.lock(ctx, tx); err != nil {
		return nil, nil, err
	}
	f, err := find(ctx, tx, s.table.name)
	if err != nil {
		return nil, nil, err
	}
	if err := f.admitRun(s.table, s.run); err != nil {
		return nil, nil, err
	}
	g, err := f.open(ctx, tx, s.table)
	if err != nil {
		return nil, nil, err
	}
	if f.exists {
		g.position = *f.position
	}
	if o := g.position.Pipeline; o != nil && (o.Run == s.run.ID || s.run.Continues) {
		return g, o, nil
	}
	if err := g.createRetractions(ctx); err != nil {
		return nil, nil, err
	}
	owner, err := g.takeOver(ctx, f, s.run, s.starts)
	return g, owner, err
}

func (s *PaneSink) write(ctx context.Context, g *target, o *owner) error {
	panes, until := slices.Collect(maps.Values(s.pending)), eventtime.BeginningOfTime
	for _, p := range panes {
		until = max(until, p.Window.End)
	}
	if time.Since(s.expiredAt) > time.Hour {
		s.expiredAt = time.Now()
		if err := g.expireRetractions(ctx); err != nil {
			return err
		}
	}
	panes, err := g.withoutRetracted(ctx, panes)
	if err != nil {
		return err
	}
	if err := g.dropEarlier(ctx, o, until); err != nil {
		return err
	}
	if err := g.stage(ctx, func(c *copier) error { return c.panes(panes) }); err != nil {
		return err
	}
	stale := fmt.Sprintf("DELETE FROM pg_temp.tidemark_changes c USING %s t WHERE %s AND t.revision >= c.revision", g.name.Sanitize(), g.sameRow())
	if _, err := g.tx.Exec(ctx, stale); err != nil {
		return err
	}
	_, err = g.applyStaged(ctx)
	return err
}

func (c *copier) panes(panes []Pane) error {
	for _, p := range panes {
		c.time(0, p.Window.Start)
		c.time(1, p.Window.End)
		for _, cell := range slices.Concat(p.Keys, p.Values) {
			c.exact([]byte(escapeInvalid(escapeZeros(cell))))
		}
		c.number(int64(p.Revision))
		c.text([]byte(p.Timing))
		c.flag(p.Retracted)
		if err := c.endRow(); err != nil {
			return err
		}
	}
	return nil
}

// escapeInvalid writes the bytes that aren't UTF-8 in hexadecimal, behind the sign that escapeZeros has set apart.
func escapeInvalid(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	var escaped strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&escaped, "␛%02x", text[0])
		} else {
			escaped.WriteString(text[:size])
		}
		text = text[size:]
	}
	return escaped.String()
}
