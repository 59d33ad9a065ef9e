package incremental

import (
	"context"
	"fmt"
	"strconv"

	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A lateRow is a row that is in late/, or was.
type lateRow struct {
	row
	was, is status
	// event is the end of its line, from the event member on.
	event    []byte
	lookback int64
}

func (s status) broughtIn() bool { return s&once != 0 && s.plain() != overLong }

func (a lateRow) differs() bool {
	return a.was.reason() != a.is.reason() || a.was.broughtIn() != a.is.broughtIn()
}

// rewriteLate writes a chunk's file of late/ anew, so that it has each event once, with its present reason.
func (a *applier) rewriteLate(ctx context.Context, c *chunk, lateRows []lateRow) (piece, error) {
	var (
		written, added []*lateRow
		numbers        []int64
	)
	for i := range lateRows {
		next := &lateRows[i]
		if next.was.reason() != "" {
			written = append(written, next)
			continue
		}
		added, numbers = append(added, next), append(numbers, next.record)
		next.event, next.lookback = []byte(`,"event":null`), windowing.NeededLookback(next.Cursor, a.Cursor.Millis)
		a.SetAside[next.is.reason()]++
	}
	if err := a.recall(ctx, c.Late, written); err != nil {
		return piece{}, err
	}
	if len(added) > 0 {
		events, err := a.rereader.read(ctx, c.Number, numbers, func(fields *source.Fields, raw []byte) []byte {
			object := fields.AppendObject(nil, raw)
			if a.forgotten != nil && a.forgotten.Record(object) {
				return []byte(`,"event":null`)
			}
			return folder.AppendEvent(nil, object, raw)
		})
		if err != nil {
			return piece{}, err
		}
		for i, event := range events {
			added[i].event = event
		}
	}
	encoder := folder.NewEncoder(a.Compiled)
	w := a.Run.Create(ctx, folder.Late, a.FirstShard+c.Number)
	defer w.Discard()
	for i := range lateRows {
		if lateRows[i].is.reason() != "" {
			w.Buffer = a.appendLate(w.Buffer, encoder, c, &lateRows[i])
			w.Wrote()
		}
	}
	return closeOne(w)
}

// recall takes from the old lines what can't be worked out again. They are in the order of their rows.
func (a *applier) recall(ctx context.Context, file piece, lateRows []*lateRow) error {
	if int64(len(lateRows)) != file.Records {
		return fmt.Errorf("%s in %s: %w", file.Path, a.Run.Dir, wire.ErrDamaged)
	} else if len(lateRows) == 0 {
		return nil
	}
	p := folder.NewLineParser(nil, "needed_lookback_hours", "event", "event_base64")
	return file.lines(ctx, a.Run, func(line []byte) error {
		if p.Parse(line); len(lateRows) == 0 {
			return wire.ErrDamaged
		}
		next := lateRows[0]
		if lateRows, next.event = lateRows[1:], []byte(`,"event":null`); p.Values[1].Kind != jsonfields.Null {
			next.event = folder.AppendEvent(nil, p.Values[1].Text, p.Bytes(2, nil))
		}
		if next.was.reason() == lateLoaded.reason() {
			next.lookback = p.Int(0)
		} else {
			next.lookback = windowing.NeededLookback(next.Cursor, a.Cursor.Millis)
		}
		return p.Err()
	})
}

func (a *applier) appendLate(dst []byte, encoder *folder.Encoder, c *chunk, late *lateRow) []byte {
	dst = jsonfields.AppendString(append(encoder.AppendTime(dst, `{"event_time":`, late.Time), `,"reason":`...), late.is.reason())
	if late.is.reason() == lateLoaded.reason() {
		dst = strconv.AppendInt(append(dst, `,"needed_lookback_hours":`...), late.lookback, 10)
	}
	if late.is.reason() == lateLoaded.reason() || late.is.reason() == lateSent.reason() {
		dst = strconv.AppendBool(append(dst, `,"brought_in":`...), late.is.broughtIn())
	}
	if a.Schedule.Cursor != "" {
		dst = encoder.AppendTime(dst, `,"cursor_time":`, late.Cursor)
	}
	if a.Compiled.NamedSessions() {
		dst = jsonfields.AppendString(append(dst, `,"session_id":`...), record.KeyValues(late.key)[0])
	} else {
		dst = encoder.AppendKey(dst, late.key)
	}
	return append(append(folder.AppendSource(dst, folder.Source{File: c.Name, Line: late.line}), late.event...), "}\n"...)
}
