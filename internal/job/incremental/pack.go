package incremental

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/tasks"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// A piece is a chunk's rows, statuses, late or rejected records: a file, or a range of one that is Packed.
type piece struct {
	folder.File
	Packed bool  `json:"packed,omitempty"`
	Offset int64 `json:"offset,omitempty"`
}

func closeOne(w *folder.Writer) (piece, error) {
	file, err := w.CloseOne()
	return piece{File: file}, err
}

func (p piece) read(ctx context.Context, run folder.Run) ([]byte, error) {
	if p.Path == "" {
		return nil, nil
	} else if !p.Packed {
		return folder.ReadWhole(ctx, run.DirOf(p.File), p.File)
	}
	data := make([]byte, p.Bytes)
	return data, p.readAt(ctx, run, data, 0, p.CRC32C)
}

// readAt fills data from an offset in the piece, and compares the checksum of that range.
func (p piece) readAt(ctx context.Context, run folder.Run, data []byte, offset int64, checksum folder.Checksum) error {
	path := storage.Join(run.DirOf(p.File), p.Path)
	if err := storage.ReadAt(ctx, path, data, p.Offset+offset); err != nil {
		return err
	}
	return checksum.Check(path, data)
}

func (p piece) lines(ctx context.Context, run folder.Run, each func(line []byte) error) error {
	data, err := p.read(ctx, run)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(data) {
		if err := each(bytes.TrimSuffix(line, []byte("\n"))); err != nil {
			return fmt.Errorf("%s in %s: %w", p.Path, run.Dir, err)
		}
	}
	return nil
}

func (j *Job) writeState(ctx context.Context, c *chunk, extension string, records int64, columns ...[]byte) (piece, error) {
	w := j.Run.CreateNamed(ctx, folder.State, j.FirstShard+c.Number, extension)
	defer w.Discard()
	w.WriteColumns(records, columns...)
	return closeOne(w)
}

// gathered is how many small pieces are worth a pack.
const gathered = 8

// A stateWriter writes the rows or the statuses of a task's chunks. If those are many they share a pack from the
// start, since each file is a wait for the disk.
type stateWriter struct {
	job       *Job
	extension string
	pack      *folder.Writer
	size      int64
}

func (j *Job) newStateWriter(ctx context.Context, chunks []chunk, extension string) *stateWriter {
	w := &stateWriter{job: j, extension: extension}
	if len(chunks) >= gathered {
		w.pack = j.Run.CreateNamed(ctx, folder.State, j.FirstShard+chunks[0].Number, extension)
	}
	return w
}

// write gives a piece that can be read once the writer is closed.
func (w *stateWriter) write(ctx context.Context, c *chunk, records int64, columns ...[]byte) (piece, error) {
	if w.pack == nil || records == 0 {
		return w.job.writeState(ctx, c, w.extension, records, columns...)
	}
	p := piece{folder.File{Path: w.pack.Path(), Records: records, CRC32C: folder.ChecksumOf(columns...)}, true, w.size}
	for _, column := range columns {
		p.Bytes += int64(len(column))
	}
	w.pack.WriteColumns(records, columns...)
	w.size += p.Bytes
	return p, nil
}

// close gives the pack, if there is one. It must be the task's last work.
func (w *stateWriter) close(ctx context.Context) ([]folder.File, error) {
	if w.pack == nil {
		return nil, nil
	}
	tasks.Yield(ctx)
	return folder.Close(w.pack)
}

func (w *stateWriter) discard() {
	if w.pack != nil {
		w.pack.Discard()
	}
}

type pieceKind struct {
	of        func(*chunk) *piece
	area      folder.Area
	extension string
	// full is the size of a pack, which bounds what a run copies to take one piece out.
	full int64
}

var pieceKinds = []pieceKind{
	{func(c *chunk) *piece { return &c.Late }, folder.Late, ".jsonl", 8 << 20},
	{func(c *chunk) *piece { return &c.Rejected }, folder.Rejected, ".jsonl", 8 << 20},
	{func(c *chunk) *piece { return &c.Unusable }, folder.Rejected, unusableExtension, 8 << 20},
	{func(c *chunk) *piece { return &c.Events }, folder.State, folder.EventsExtension, 32 << 20},
	{func(c *chunk) *piece { return &c.Rows }, folder.State, ".rows", 32 << 20},
	{func(c *chunk) *piece { return &c.Status }, folder.State, ".status", 8 << 20},
}

// A holder is a file with pieces in it.
type holder struct {
	folder.File
	packed, isNew, rewrite bool
	// used is how many of its bytes still belong to a chunk.
	used int64
}

// holders gives the files of a kind's pieces, in the order of the chunks.
func (x *index) holders(kind pieceKind) (all []*holder, byPath map[string]*holder) {
	listed, byPath := map[string]folder.File{}, map[string]*holder{}
	for _, file := range slices.Concat(x.Listed, x.NewPacks) {
		listed[file.Path] = file
	}
	for i := range x.Chunks {
		p := kind.of(&x.Chunks[i])
		if p.Path == "" {
			continue
		}
		if byPath[p.Path] == nil {
			byPath[p.Path] = &holder{File: cmp.Or(listed[p.Path], p.File), packed: p.Packed, isNew: slices.Contains(x.NewPacks, listed[p.Path])}
			all = append(all, byPath[p.Path])
		}
		byPath[p.Path].used += p.Bytes
	}
	return all, byPath
}

// choose marks the files to rewrite: packs with pieces that are no longer used, and small files once there are several.
// A pack joins those only if it isn't much larger, so that each piece is copied a few times at most.
func (kind pieceKind) choose(all []*holder, thorough bool) {
	const slack, cheap = 64 << 10, 8 << 20
	var (
		small   []*holder
		size    int64
		several bool
	)
	for _, h := range all {
		// Readers take a file of late/ or rejected/ whole. A large pack of state can wait until a quarter of it is unused.
		h.rewrite = h.used < h.Bytes && (thorough || kind.area != folder.State || h.Bytes <= cheap || 4*h.used < 3*h.Bytes)
		if (!h.packed || h.isNew) && h.Bytes < kind.full/8 || thorough && h.Bytes < kind.full/2 {
			small, size, several = append(small, h), size+h.Bytes, several || h.isNew
		}
	}
	if !several && len(small) < gathered && (!thorough || len(small) < 2) {
		return
	}
	for _, h := range small {
		h.rewrite = true
	}
	for _, h := range slices.SortedFunc(slices.Values(all), func(a, b *holder) int { return cmp.Compare(a.used, b.used) }) {
		if h.packed && !h.rewrite && h.used <= 2*size+slack && size+h.used <= kind.full {
			h.rewrite, size = true, size+h.used
		}
	}
}

// pack gathers small pieces of a kind into few files, and gives all the files that then hold its pieces. If it is
// thorough, none of them has bytes that no chunk uses.
func (x *index) pack(ctx context.Context, run folder.Run, kind pieceKind, thorough bool) (files []folder.File, err error) {
	all, byPath := x.holders(kind)
	kind.choose(all, thorough)
	var (
		batch       []*piece
		size, shard = int64(0), 0
	)
	for i := range x.Chunks {
		if p := kind.of(&x.Chunks[i]); p.Path != "" && byPath[p.Path].rewrite {
			batch, size = append(batch, p), size+p.Bytes
		}
		if size >= kind.full || size > 0 && i == len(x.Chunks)-1 {
			packed, err := writePack(ctx, run, run.CreateNamed(ctx, kind.area, shard, ".pack"+kind.extension), batch, byPath)
			if err != nil {
				return nil, err
			}
			x.Listed, batch, size, shard = append(x.Listed, packed), nil, 0, shard+1
		}
	}
	all, _ = x.holders(kind)
	for _, h := range all {
		files = append(files, h.File)
	}
	return files, nil
}

// writePack moves pieces to a new file.
func writePack(ctx context.Context, run folder.Run, w *folder.Writer, pieces []*piece, holders map[string]*holder) (packed folder.File, err error) {
	defer w.Discard()
	var (
		path string
		data []byte
	)
	for _, p := range pieces {
		if p.Path != path { // A pack's pieces mostly follow each other.
			path = p.Path
			if data, err = folder.ReadWhole(ctx, run.DirOf(p.File), holders[path].File); err != nil {
				return packed, err
			}
		}
		if p.Offset < 0 || p.Offset+p.Bytes > int64(len(data)) {
			return packed, fmt.Errorf("%s in %s: %w", path, run.Dir, wire.ErrDamaged)
		}
		own := data[p.Offset:][:p.Bytes]
		w.WriteColumns(p.Records, own)
		p.CRC32C = cmp.Or(p.CRC32C, folder.ChecksumOf(own))
	}
	packed, err = w.CloseOne()
	var offset int64
	for _, p := range pieces {
		*p = piece{folder.File{Path: packed.Path, Bytes: p.Bytes, Records: p.Records, CRC32C: p.CRC32C}, true, offset}
		offset += p.Bytes
	}
	return packed, err
}
