package results

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/extsort"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
)

// A Reader reads the results of a folder as one commit left it.
type Reader struct {
	Dir     string
	Summary *folder.Summary
	Plan    *plan.Plan
	// Columns is the aggregates, and then the Computed columns.
	Columns  []aggregate.Column
	Computed int

	keepsLines bool
	// sortMemory is as extsort.Sorter.Memory.
	sortMemory int
}

// NewReader fails if the summary's settings aren't valid.
func NewReader(dir string, summary *folder.Summary) (Reader, error) {
	p, err := plan.Of(summary.Settings)
	r := Reader{Dir: dir, Summary: summary, Plan: p, Columns: slices.Clone(p.Set.Columns), Computed: len(p.Columns)}
	for i, column := range r.Columns {
		if summary.OfTimes[column.Name] {
			r.Columns[i].Type = aggregate.Time
		}
	}
	for _, column := range p.Columns {
		r.Columns = append(r.Columns, column.Column)
	}
	return r, err
}

// Panes visits the panes of some files as they are stored. A pane lasts only for that call.
func (r Reader) Panes(ctx context.Context, files []folder.File, visit func(*Pane) error) error {
	parser := r.NewParser()
	for i := range files {
		if err := folder.Lines(ctx, r.Dir, files[i:i+1], func(line []byte) error { return parser.each(&files[i], line, visit) }); err != nil {
			return err
		}
	}
	return nil
}

// Each visits the history of every window that has a wanted pane in the files. They come by start and key, but sessions
// with an id come by that id. A history lasts only for that call.
func (r Reader) Each(ctx context.Context, files []folder.File, wanted func(*Pane) bool, visit func(History) error) error {
	groups := grouper{Sorter: extsort.Sorter{Memory: r.sortMemory}}
	defer groups.Close()
	named := r.Summary.HasSessionIDs()
	err := r.Panes(ctx, files, func(pane *Pane) error {
		if !r.keepsLines {
			pane.line = nil
		}
		if !wanted(pane) {
			return nil
		} else if named { // It is the same session even when its times change.
			return groups.add(eventtime.Window{}, pane)
		}
		return groups.add(pane.Window, pane)
	})
	if err != nil {
		return err
	}
	return groups.each(ctx, visit)
}

// ByStart is Each with sessions too in the order of their starts.
func (r Reader) ByStart(ctx context.Context, files []folder.File, wanted func(*Pane) bool, visit func(History) error) error {
	if !r.Summary.HasSessionIDs() {
		return r.Each(ctx, files, wanted, visit)
	}
	var groups grouper
	defer groups.Close()
	err := r.Each(ctx, files, wanted, func(h History) (err error) {
		if h.Last().Retracted && len(h) > 1 {
			h.Last().Window = h[len(h)-2].Window
		}
		for i := 0; i < len(h) && err == nil; i++ {
			err = groups.add(h.Last().Window, &h[i])
		}
		return err
	})
	if err != nil {
		return err
	}
	return groups.each(ctx, visit)
}

// All wants every pane.
func All(*Pane) bool { return true }

// A grouper sorts panes into histories. A record is the window and key, in bytes that sort as they do, then the
// revision, the pane, and the length of the first part.
type grouper struct {
	extsort.Sorter
	record []byte
}

func (g *grouper) add(window eventtime.Window, pane *Pane) error {
	const sign = 1 << 63
	data := binary.BigEndian.AppendUint64(g.record[:0], uint64(window.Start)^sign)
	for key := wire.NewReader(pane.Key); key.More(); data = append(data, 0, 0) {
		value := key.Bytes()
		if bytes.IndexByte(value, 0) >= 0 {
			value = bytes.ReplaceAll(value, []byte{0}, []byte{0, 1})
		}
		data = append(data, value...)
	}
	data = binary.BigEndian.AppendUint64(data, uint64(window.End)^sign)
	g.record = binary.BigEndian.AppendUint32(pane.append(binary.BigEndian.AppendUint32(data, uint32(pane.Revision))), uint32(len(data)))
	return g.Add(g.record)
}

func (g *grouper) each(ctx context.Context, visit func(History) error) error {
	var (
		identity, panes []byte
		history         History
	)
	finish := func() error {
		if len(panes) == 0 || ctx.Err() != nil {
			return ctx.Err()
		}
		history, panes = history[:0].read(panes), panes[:0]
		return visit(history)
	}
	err := g.Each(func(record []byte) error {
		end := len(record) - 4
		size := binary.BigEndian.Uint32(record[end:])
		if !bytes.Equal(identity, record[:size]) {
			if err := finish(); err != nil {
				return err
			}
			identity = append(identity[:0], record[:size]...)
		}
		panes = append(panes, record[size+4:end]...)
		return nil
	})
	if err != nil {
		return err
	}
	return finish()
}
