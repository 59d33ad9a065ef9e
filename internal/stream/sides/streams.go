package sides

import (
	"context"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

// longestLook is the most that one look at a stream counts as quiet. Time in which nobody looked is not known to be.
const longestLook = 500 * time.Millisecond

// messages is an open topic, or followed files.
type messages struct {
	stream.Reader
	*Decoder
	picker *stream.Picker
}

func (w *worker) openMessages(ctx context.Context) (m messages, err error) {
	if m.Decoder, err = w.job.NewDecoder(w.number); err != nil {
		return m, err
	}
	m.picker = stream.NewPicker(m.Names())
	from, options, err := w.job.source(w.number, m.Wanted())
	if err == nil {
		m.Reader, err = stream.OpenInTurn(ctx, from, options, w.place.Position)
	}
	return m, err
}

// read gives the input's status after one look. Its messages can be read again, so they may be acknowledged before the journal has them.
func (m messages) read(ctx context.Context, handle func(*stream.Batch, *source.Batch)) (stream.Status, error) {
	err := m.Read(ctx, func(b *stream.Batch) { handle(b, m.picker.PickBatch(b)) })
	m.Acknowledge()
	return m.Status(), err
}

func (w *worker) readStream(ctx context.Context) error {
	m, err := w.openMessages(ctx)
	if err != nil {
		return err
	}
	defer m.Close()
	for quiet, size := time.Duration(0), 0; err == nil; {
		t, started, counted := take{rows: make([]byte, 0, size)}, time.Now(), 0
		t.status, err = m.read(ctx, func(b *stream.Batch, picked *source.Batch) {
			m.takeOther(b, picked, func(row timeindex.Row) { t.rows = row.Append(t.rows) })
			counted += b.Counted
		})
		if err != nil {
			return err
		}
		quiet, size = quiet+min(time.Since(started), longestLook), len(t.rows)
		if counted > 0 || t.status.Backlog > 0 || t.status.Hold == stream.Connecting {
			quiet = 0
		}
		t.report, t.idle = m.Finish(), w.job.Options.IdleAfter > 0 && quiet >= w.job.Options.IdleAfter
		w.place.Position = m.Position()
		err = w.give(ctx, t)
	}
	return err
}
