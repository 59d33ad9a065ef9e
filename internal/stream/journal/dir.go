package journal

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
)

// A Header is what every shard must know of a batch.
type Header struct {
	// Number counts from 1.
	Number int64
	// Watermark and Frontier are the core.Marks of the batch's step.
	Watermark, Frontier int64
	// The step is an Early one, and after it the shards store a Checkpoint.
	Early, Checkpoint bool
}

// A Batch is messages that were acknowledged together. It is stored by the names of its fields.
type Batch struct {
	Mark Header
	// Position is the source's, after the batch.
	Position []byte
	// Others is that of any further inputs.
	Others []byte
	// Blocks holds one for each shard of the first stage.
	Blocks [][]byte
	// Ranges counts the ranges of a log that the blocks name, in place of its records.
	Ranges int
}

// A Dir is a folder of batches and checkpoints. Each file's name starts with its batch's number.
type Dir string

const batchExtension = "batch"

func (d Dir) path(number int64, extension string) string {
	return storage.Join(string(d), fmt.Sprintf("%012d.%s", number, extension))
}

// Checkpoint gives the path of a shard's snapshot after a batch.
func (d Dir) Checkpoint(number int64, stage string, shard int) string {
	return d.path(number, fmt.Sprintf("%s-%03d", strings.ToLower(stage), shard))
}

// Write stores a batch.
func (d Dir) Write(ctx context.Context, b Batch) (size int64, err error) {
	data := wire.Encode(b)
	return int64(len(data)), folder.WriteJournalFile(ctx, d.path(b.Mark.Number, batchExtension), data)
}

func (d Dir) read(ctx context.Context, number int64) (b Batch, size int64, err error) {
	path := d.path(number, batchExtension)
	data, err := folder.ReadJournalFile(ctx, path)
	if err != nil {
		return b, 0, err
	}
	if b, err = wire.Decode[Batch](data); err != nil {
		return b, 0, fmt.Errorf("%s: %w", path, err)
	}
	if b.Position == nil { // Version 1 has the position's fields among the batch's own.
		b.Position = data
	}
	return b, int64(len(data)), nil
}

// A file is a batch, or one shard of a checkpoint.
type file struct {
	storage.File
	number    int64
	extension string
	// unfinished marks one that is being written, or was when a job was killed.
	unfinished bool
}

func (d Dir) files(ctx context.Context) ([]file, error) {
	listed, err := storage.List(ctx, string(d))
	files := make([]file, len(listed))
	for i := range listed {
		name, _ := storage.Within(string(d), listed[i].Path)
		name, hidden := strings.CutPrefix(name, ".")
		digits, extension, _ := strings.Cut(name, ".")
		number, _ := strconv.ParseInt(digits, 10, 64)
		files[i] = file{listed[i], number, extension, hidden}
	}
	return files, err
}

// Trim removes what comes before a checkpoint. It gives the checkpoint's size, and the number of the last batch.
func (d Dir) Trim(ctx context.Context, checkpoint int64) (size, last int64, err error) {
	files, err := d.files(ctx)
	for i := 0; i < len(files) && err == nil; i++ {
		switch f := files[i]; {
		case f.number < checkpoint:
			err = storage.RemoveAll(ctx, f.Path)
		case f.extension == batchExtension:
			last = max(last, f.number)
		case f.number == checkpoint:
			size += f.Size
		}
	}
	return size, last, err
}

// Last gives the last batch, or the zero batch if there is none.
func (d Dir) Last(ctx context.Context) (Batch, error) {
	_, number, err := d.Trim(ctx, 0)
	if err != nil || number == 0 {
		return Batch{}, err
	}
	b, _, err := d.read(ctx, number)
	return b, err
}

// Needed lists the files without which the chain can't recover, when it has committed so far.
func (c Chain) Needed(checkpoint, committed int64) (paths []string) {
	for number := max(1, checkpoint); number <= committed; number++ {
		paths = append(paths, c.Dir.path(number, batchExtension))
	}
	for _, stage := range c.Stages {
		for n := 0; n < stage.Shards && checkpoint > 0; n++ {
			paths = append(paths, c.Dir.Checkpoint(checkpoint, stage.Name, n))
		}
	}
	return paths
}
