package transforms

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
)

// A store has these two folders. Each file is a version and a list in gob, and is named by its checksum.
const (
	statesFolder, lateFolder = "states", "late"
	storeVersion, storeEnd   = 1, ".gob"
	mostInAFile              = 50_000
)

// A store names its windows in this file, after the version. One that lacks the file is known only by its states' bounds.
// A store that has dropped windows has the second version, which keeps out a Tidemark that would heal them wrongly.
const windowsFile, wholeStore, trimmedStore = "windows.txt", "format 1\n", "format 2\n"

func storeWindows(ctx context.Context, dir, version, windows string) error {
	return storage.WriteFile(ctx, storage.Join(dir, windowsFile), storage.Durable, []byte(version+windows+"\n"))
}

// storedWindows gives "" if a store doesn't name them.
func storedWindows(ctx context.Context, dir string) (string, error) {
	path := storage.Join(dir, windowsFile)
	text, err := storage.ReadFile(ctx, path)
	version, windows, _ := strings.Cut(string(text), "\n")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err == nil && version+"\n" != wholeStore && version+"\n" != trimmedStore:
		err = damaged(path)
	}
	return strings.TrimSpace(windows), err
}

func damaged(path string) error { return fmt.Errorf("%s is damaged, or from a newer Tidemark", path) }

// storeMarks are what a store's upkeep tells its readers.
type storeMarks struct {
	Format int
	// Round changes after a file has been written in place of others, and before those are removed.
	Round string
	// The windows that end by Expired are healed no more, and the states of those that end by Dropped may be gone.
	Expired, Dropped int64
}

const marksFile, marksVersion = "marks.json", 1

// parseMarks takes nil for a store that has had no upkeep.
func parseMarks(dir string, data []byte) (marks storeMarks, err error) {
	if data == nil {
		return storeMarks{Format: marksVersion, Expired: eventtime.BeginningOfTime, Dropped: eventtime.BeginningOfTime}, nil
	}
	if json.Unmarshal(data, &marks) != nil || marks.Format != marksVersion {
		return marks, damaged(storage.Join(dir, marksFile))
	}
	return marks, nil
}

func readMarks(ctx context.Context, dir string) (storeMarks, error) {
	data, err := storage.ReadFile(ctx, storage.Join(dir, marksFile))
	if errors.Is(err, fs.ErrNotExist) {
		return parseMarks(dir, nil)
	} else if err != nil {
		return storeMarks{}, err
	}
	return parseMarks(dir, append([]byte{}, data...))
}

func changeMarks(ctx context.Context, dir string, change func(*storeMarks)) error {
	return storage.Update(ctx, storage.Join(dir, marksFile), func(old []byte) ([]byte, error) {
		marks, err := parseMarks(dir, old)
		if err != nil {
			return nil, err
		}
		change(&marks)
		return json.Marshal(marks)
	})
}

func storedName(data []byte) string { return fmt.Sprintf("%.16x%s", sha256.Sum256(data), storeEnd) }

// writeStored puts the salt after the list, where it changes only the file's name.
func writeStored[E any](ctx context.Context, folder string, list []E, salt string) error {
	if len(list) == 0 {
		return nil
	}
	data := bytes.NewBuffer([]byte{storeVersion})
	if err := gob.NewEncoder(data).Encode(list); err != nil {
		return cause.Mark(fmt.Errorf("storing in %s: %w", folder, err))
	}
	data.WriteString(salt)
	return cause.Mark(storage.WriteFile(ctx, storage.Join(folder, storedName(data.Bytes())), storage.Durable, data.Bytes()))
}

// replaceStored writes a list in place of some files of a store. A crash leaves elements twice at worst, which changes no
// replay. The new file has a name that no other has had, so two workers that do this at once can't remove each other's.
func replaceStored[E any](ctx context.Context, dir, folder string, old []string, list []E) error {
	round := rand.Text()
	if err := writeStored(ctx, storage.Join(dir, folder), list, round); err != nil {
		return err
	}
	err := changeMarks(ctx, dir, func(marks *storeMarks) { marks.Round = round })
	for i := 0; i < len(old) && err == nil; i++ {
		err = storage.RemoveAll(ctx, old[i])
	}
	return err
}

// A storedFile is one that has been read.
type storedFile struct {
	Folder, Path string
	Data         []byte
}

func decodeStored[E any](file storedFile) (list []E, err error) {
	if !strings.HasSuffix(file.Path, storedName(file.Data)) || file.Data[0] != storeVersion {
		return nil, damaged(file.Path)
	}
	if err := gob.NewDecoder(bytes.NewReader(file.Data[1:])).Decode(&list); err != nil {
		return nil, fmt.Errorf("reading %s: %w", file.Path, err)
	}
	return list, nil
}

func listStored(ctx context.Context, folder string) ([]storage.File, error) {
	files, err := storage.List(ctx, folder)
	return slices.DeleteFunc(files, func(file storage.File) bool {
		name, _ := storage.Within(folder, file.Path)
		return !strings.HasSuffix(name, storeEnd) || name[0] == '.'
	}), err
}

// eachStored visits files that hold all that one of a store's folders held when it was called, even if files are being
// replaced meanwhile. Some elements may then be in two of them.
//
// A listing can miss both a new file and those that it replaces, but only if the round changes while it is made. So this
// lists again until one round has lasted through a listing, and all its files have been read.
func eachStored(ctx context.Context, dir, folder string, visit func(storedFile) error) error {
	read, missed := map[string]bool{}, map[string]bool{}
	for whole := false; !whole; {
		before, beforeErr := readMarks(ctx, dir)
		files, listErr := listStored(ctx, storage.Join(dir, folder))
		after, err := readMarks(ctx, dir)
		if err := cmp.Or(beforeErr, listErr, err); err != nil {
			return err
		}
		whole = before.Round == after.Round
		for _, file := range files {
			if read[file.Path] {
				continue
			}
			data, err := storage.ReadFile(ctx, file.Path)
			if errors.Is(err, fs.ErrNotExist) && !missed[file.Path] {
				missed[file.Path], whole = true, false
				continue
			} else if err != nil {
				return err
			}
			read[file.Path] = true
			if err := visit(storedFile{folder, file.Path, data}); err != nil {
				return err
			}
		}
	}
	return nil
}
