package postgres

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/runner/adapt"
	service "github.com/tidemark-stream/tidemark/internal/stream/postgres"
)

// launchTime is short because a job may start without its database. The workers then check the table.
const launchTime = 10 * time.Second

// OnLaunch settles which run this is, and makes the table or refuses it before any record is read.
func (f *upsertFn) OnLaunch(ctx context.Context, launch adapt.Launch) error {
	f.Run.ID, f.Run.Resumed = rand.Text(), launch.Resumes
	if launch.StateDir == "" {
		f.Run.Continues = f.Run.Continues || launch.Resumes
	} else if err := f.keepRun(ctx, launch); err != nil {
		return err
	}
	sink, err := f.newSink()
	if err != nil {
		return err
	}
	defer sink.Close()
	limited, cancel := context.WithTimeout(ctx, launchTime)
	defer cancel()
	if err := sink.Flush(limited); err != nil && !outage.Is(err) && limited.Err() == nil {
		return err
	}
	return nil
}

// A storedRun is what a job's state folder has of one table, after runVersion. It is stored by the names of its fields.
type storedRun struct {
	ID      string
	Resumed bool
}

const runVersion = "format 1\n"

// keepRun gives a start that resumes the run of the one before.
func (f *upsertFn) keepRun(ctx context.Context, launch adapt.Launch) error {
	path := storage.Join(launch.StateDir, fmt.Sprintf("table-%.8x", sha256.Sum256(fmt.Append(nil, service.FullName(f.Table.Name), " ", f.Run.Name, " ", f.Run.Windows))))
	data, err := storage.ReadFile(ctx, path)
	if !launch.Resumes || errors.Is(err, fs.ErrNotExist) {
		return storage.WriteFile(ctx, path, storage.Durable, []byte(runVersion), wire.Encode(storedRun{f.Run.ID, f.Run.Resumed}))
	} else if err != nil {
		return err
	}
	data, known := bytes.CutPrefix(data, []byte(runVersion))
	stored, err := wire.Decode[storedRun](data)
	if err != nil || !known {
		return fmt.Errorf("%s is damaged, or from a newer Tidemark", path)
	}
	f.Run.ID, f.Run.Resumed = stored.ID, stored.Resumed
	return nil
}
