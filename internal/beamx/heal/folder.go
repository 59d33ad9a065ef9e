package heal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
)

// A Place says where the dead windows go. With the zero value they stay in memory, and in the snapshots.
type Place struct {
	// Folder is one that every worker sees, and that lasts as long as the snapshots.
	Folder string
	// Private is for a shard that is never restored. Its files have no names, so not even a killed process leaves any behind.
	Private bool
}

func unnamedFile() (*os.File, error) {
	local, err := os.CreateTemp("", "tidemark-windows-")
	if err != nil {
		return nil, err
	}
	return local, os.Remove(local.Name())
}

func (s *store) pathOf(name string) string { return storage.Join(s.place.Folder, s.Subfolder, name) }

// create makes a file of what fill adds.
func (s *store) create(ctx context.Context, fill func(*fileWriter) error) (*file, error) {
	name := rand.Text() + ".windows"
	write := func(to io.Writer) (*file, error) {
		w := newFileWriter(name, to)
		fillErr := fill(w)
		f, err := w.finish()
		return f, errors.Join(fillErr, err)
	}
	if s.place.Private {
		local, err := unnamedFile()
		if err != nil {
			return nil, err
		}
		f, err := write(local)
		f.local = local
		return f, err
	}
	to, err := storage.Create(ctx, s.pathOf(name), storage.Durable)
	if err != nil {
		return nil, err
	}
	defer to.Discard()
	f, err := write(to)
	if err != nil {
		return nil, err
	}
	return f, to.Commit()
}

// open does nothing if the file is open.
func (s *store) open(ctx context.Context, f *file) (err error) {
	if f.local == nil {
		if f.local, err = openLocally(ctx, s.pathOf(f.Name), f.Size); err != nil {
			return fmt.Errorf("the job's state needs this file of dead windows: %w", err)
		}
	}
	if f.index == nil {
		f.index, err = f.read(nil, f.IndexAt, f.Size, f.IndexChecksum)
	}
	return err
}

// openLocally copies a file of a bucket, which would take a request for each late element.
func openLocally(ctx context.Context, path string, size int64) (*os.File, error) {
	if !storage.IsRemote(path) {
		return os.Open(path)
	}
	from, err := storage.Stream(ctx, path, 0, size)
	if err != nil {
		return nil, err
	}
	defer storage.Release(from)
	local, err := unnamedFile()
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(local, from); err != nil {
		return nil, errors.Join(err, local.Close())
	}
	return local, nil
}

func (f *file) close() {
	if f.local != nil {
		storage.Release(f.local)
	}
	f.local, f.index = nil, nil
}

// unlisted gives the paths of the files that the store has given up, or that a worker wrote before it was lost.
func (s *store) unlisted(ctx context.Context) (paths []string, _ error) {
	if s.place.Private {
		return nil, nil
	}
	found, err := storage.List(ctx, s.pathOf(""))
	for _, one := range found {
		if !slices.ContainsFunc(s.Files, func(f *file) bool { return s.pathOf(f.Name) == one.Path }) {
			paths = append(paths, one.Path)
		}
	}
	return paths, err
}
