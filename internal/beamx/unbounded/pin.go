package unbounded

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

// A Moving is a [Feed] whose start may depend on when it is first opened.
type Moving interface {
	// The declaration tells the feed from others. Its fields can't, since some are new in each run.
	Declaring
	StartMoves() bool
	// StartNow gives the position at which one of so many parts would start now.
	StartNow(ctx context.Context, part, parts int) ([]byte, error)
}

// startsVersion leads the file of a feed's first positions.
const startsVersion = "format 1\n"

// Pin keeps the positions in a file, which a later start of the same feed takes if the job never reached a checkpoint.
func (f *pollFn) Pin(ctx context.Context, dir string) error {
	feed, err := coders.Build[Feed](*f.Feed)
	moving, mayMove := feed.(Moving)
	if err != nil || !mayMove || !moving.StartMoves() {
		return err
	}
	path := storage.Join(dir, fmt.Sprintf("source-%.8x", sha256.Sum256(fmt.Append(nil, moving.Declaration(), f.Parts))))
	stored, err := storage.ReadFile(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return f.pinNow(ctx, moving, path)
	} else if err != nil {
		return err
	}
	stored, known := bytes.CutPrefix(stored, []byte(startsVersion))
	if f.Starts, err = wire.Decode[[][]byte](stored); err != nil || !known {
		return fmt.Errorf("%s is damaged, or from a newer Tidemark; name a new --state-dir", path)
	}
	return nil
}

func (f *pollFn) pinNow(ctx context.Context, feed Moving, path string) (err error) {
	f.Starts = make([][]byte, f.Parts)
	for part := range f.Starts {
		if f.Starts[part], err = feed.StartNow(ctx, part, f.Parts); err != nil {
			return err
		}
	}
	return storage.WriteFile(ctx, path, storage.Durable, []byte(startsVersion), wire.Encode(f.Starts))
}
