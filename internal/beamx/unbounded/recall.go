package unbounded

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strconv"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
)

// A Dated is a [Feed] that can tell the greatest event time which a part had read at a position. That may be empty.
type Dated interface {
	Greatest(position []byte) (int64, error)
}

// recall is the part of pollFn that tells an added step what it has missed.
type recall struct {
	// Files is empty, or has one for each part.
	Files []string `json:",omitempty"`

	deployment adapt.Deployment
	written    map[int64]bool
}

func (f *pollFn) OnDeploy(d adapt.Deployment) { f.Recalls.deployment = d }

func (f *pollFn) Recall(dir string) adapt.Missed {
	r, missed := &f.Recalls, adapt.Missed{Until: math.MinInt64}
	if r.deployment.Added {
		return missed
	}
	if !isDated(*f.Feed) {
		return adapt.MissedUntilNow()
	}
	for part := len(r.Files); part < f.Parts; part++ {
		r.Files = append(r.Files, storage.Join(dir, fmt.Sprintf("greatest-%.8x-%d", sha256.Sum256([]byte(r.deployment.Step)), part)))
	}
	missed.Files = r.Files
	return missed
}

func isDated(config coders.Config) bool {
	feed, _ := coders.Build[Feed](config) // A worker reports one that can't be built.
	_, is := feed.(Dated)
	return is
}

// write comes before a part's first poll. After a crash the file is there, and the position is a later one.
func (r *recall) write(ctx context.Context, config coders.Config, part int64, position []byte) error {
	if len(r.Files) == 0 || r.written[part] {
		return nil
	}
	_, err := storage.Stat(ctx, r.Files[part])
	if errors.Is(err, fs.ErrNotExist) {
		feed, _ := coders.Build[Dated](config) // The launcher has built it.
		var greatest int64
		if greatest, err = feed.Greatest(position); err == nil {
			err = storage.WriteFile(ctx, r.Files[part], storage.Durable, strconv.AppendInt(nil, greatest, 10))
		}
	}
	if r.written == nil {
		r.written = map[int64]bool{}
	}
	r.written[part] = err == nil
	return err
}
