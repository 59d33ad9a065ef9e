package incremental

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A status is a row's outcome so far. Status files hold these values.
type status uint8

const (
	pending status = iota
	noSession
	lateSent
	lateLoaded
	overLong
	duplicate
	counted
	expired
	statuses

	// gone is a row of a dropped chunk.
	gone = statuses
	// onceLateLoaded is added to the status of a row that has been brought in, whose late record stays.
	onceLateLoaded status = 0x10
	// onceLateSent is added likewise, and overrides the row's exclusion.
	onceLateSent status = 0x20
	once                = onceLateLoaded | onceLateSent
)

func (s status) plain() status { return s &^ once }

// competes says that the row has a claim on its id.
func (s status) competes() bool { return s.plain() == counted || s.plain() == duplicate }

// reason gives why the row is in late/, or "" if it isn't.
func (s status) reason() string {
	switch {
	case s.plain() == expired:
		return folder.ReasonExpired
	case s.plain() == overLong:
		return "over_long"
	case s.plain() == lateSent || s&onceLateSent != 0:
		return "late_sent"
	case s.plain() == lateLoaded || s&onceLateLoaded != 0:
		return "late_loaded"
	}
	return ""
}

// A row is what is kept of an event.
type row struct {
	windowing.Rank
	// record numbers its record within the chunk, and line its line in the file.
	record, line int64
	key, values  []byte
	id           wire.Hash
	// digest hashes the record of a row that has no id, and is stored in the id's column. Before format 4 it was 0.
	digest uint64
	// excluded is noSession, lateSent or duplicate for a row that can't count, and else pending.
	excluded status
	// arrival is known if the job had a field for it when the row was read.
	arrival settings.Instant
	amendable
}

// isPlain reports whether the row counts as soon as it is reached, whatever the others are.
func (r *row) isPlain() bool { return r.id.Hi == 0 && r.excluded == pending && r.void == notVoid }

// A rows file holds three columns: 8 bytes of each row's key hash, 8 of its id,
// and then the rest. So a search for keys or ids reads only a small part.
const (
	keyColumn = iota
	idColumn
	columnWidth = 8
)

type rowsWriter struct {
	keys, ids, rest []byte
	// Each row is written by how it differs from the last.
	cursor, record, line int64
}

func (w *rowsWriter) add(r *row) {
	w.keys, w.ids = binary.LittleEndian.AppendUint64(w.keys, wire.HashOf(r.key).Lo), binary.LittleEndian.AppendUint64(w.ids, r.id.Lo|r.digest)
	w.rest = binary.AppendVarint(binary.AppendVarint(w.rest, r.Cursor-w.cursor), r.Time-r.Cursor)
	w.rest = binary.AppendUvarint(binary.AppendUvarint(w.rest, uint64(r.record-w.record)), uint64(r.line-w.line))
	w.rest = binary.LittleEndian.AppendUint64(append(w.rest, byte(r.excluded)|r.flags()|bit(r.arrival.Known)*hasArrival), r.id.Hi)
	w.rest = r.append(wire.AppendBytes(wire.AppendBytes(w.rest, r.key), r.values))
	if r.arrival.Known {
		w.rest = binary.AppendVarint(w.rest, r.arrival.Millis-r.Time)
	}
	w.cursor, w.record, w.line = r.Cursor, r.record, r.line
}

func (w *rowsWriter) checksums() [2]folder.Checksum {
	return [...]folder.Checksum{keyColumn: folder.ChecksumOf(w.keys), idColumn: folder.ChecksumOf(w.ids)}
}

// stored is a chunk's rows and their statuses.
type stored struct {
	data   []byte
	status []status
}

func (j *Job) load(ctx context.Context, c *chunk) (s stored, err error) {
	if s.data, err = c.Rows.read(ctx, j.Run); err == nil {
		s.status, err = j.loadStatus(ctx, c, c.Status)
	}
	return s, err
}

func (j *Job) loadStatus(ctx context.Context, c *chunk, file piece) ([]status, error) {
	all := make([]status, c.Rows.Records)
	if file.Path == "" {
		return all, nil
	}
	data, err := file.read(ctx, j.Run)
	if err != nil {
		return nil, err
	}
	for i := range all {
		if i >= len(data) || status(data[i]).plain() > gone {
			return nil, fmt.Errorf("%s in %s: %w", file.Path, j.Run.Dir, wire.ErrDamaged)
		}
		all[i] = status(data[i])
	}
	return all, nil
}

// each visits the rows with the hash of their key. It stops at the first error.
func (s stored) each(visit func(i int, r *row, keyHash uint64) error) error {
	n := len(s.status)
	if len(s.data) < 2*columnWidth*n {
		return wire.ErrDamaged
	}
	rest, r := wire.NewReader(s.data[2*columnWidth*n:]), row{}
	for i := range n {
		r.Cursor += rest.Int()
		r.Time, r.record, r.line = r.Cursor+rest.Int(), r.record+int64(rest.Uint()), r.line+int64(rest.Uint())
		flags := rest.Uint()
		r.excluded = status(flags &^ (hasArrival | hasAmendable | hasVersion))
		r.id = wire.Hash{Hi: rest.Fixed(), Lo: binary.LittleEndian.Uint64(s.data[columnWidth*(n+i):])}
		r.key, r.values, r.digest = rest.Bytes(), rest.Bytes(), 0
		if r.present || flags >= hasAmendable {
			r.amendable = readAmendable(&rest, flags)
		}
		r.arrival = settings.Instant{}
		if flags&hasArrival != 0 {
			r.arrival = settings.At(r.Time + rest.Int())
		}
		if r.id.Hi == 0 {
			r.id.Lo, r.digest = 0, r.id.Lo
		}
		if rest.Err() != nil || r.void == voids || r.excluded > lateSent && r.excluded != duplicate {
			return wire.ErrDamaged
		}
		if s.status[i]&onceLateSent != 0 {
			r.excluded = pending
		}
		if err := visit(i, &r, binary.LittleEndian.Uint64(s.data[columnWidth*i:])); err != nil {
			return err
		}
	}
	return nil
}

// visit loads a chunk, and visits its rows with their statuses.
func (j *Job) visit(ctx context.Context, c *chunk, visit func(i int, r *row, keyHash uint64, s status) error) error {
	s, err := j.load(ctx, c)
	if err != nil {
		return err
	}
	return s.each(func(i int, r *row, keyHash uint64) error { return visit(i, r, keyHash, s.status[i]) })
}

// mayHold reports whether one of a chunk's columns has a hash that is in the set.
func (t *chunkTask) mayHold(ctx context.Context, c *chunk, column int64) (bool, error) {
	set, err := t.set(ctx)
	if err != nil {
		return false, err
	}
	size := columnWidth * c.Rows.Records
	if int64(cap(t.column)) < size {
		t.column = make([]byte, size)
	}
	data := t.column[:size]
	if err := c.Rows.readAt(ctx, t.Job.Run, data, column*size, c.Columns[column]); err != nil {
		return false, err
	}
	for ; len(data) > 0; data = data[columnWidth:] {
		if hash := binary.LittleEndian.Uint64(data); set.mayHave(hash) && set.hasAny(hash) {
			return true, nil
		}
	}
	return false, ctx.Err()
}
