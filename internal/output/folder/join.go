package folder

import (
	"context"
	"path"
	"strings"
	"time"
)

// A Class is what files of late/, rejected/ or state/ must share to be joined into one.
type Class struct {
	area                     Area
	extension, input         string
	replayed, waits, expired bool
	period                   int64
}

// RetentionSteps is how often within the retention old files are looked for.
const RetentionSteps = 8

// ClassOf keeps apart the files that retention drops at different times, since it drops a file whole. Results and losses
// stay for good, and so does all else with a retention of 0.
func ClassOf(file File, retain time.Duration) Class {
	c := Class{area: file.Area(), extension: path.Ext(file.Path), input: file.Input, replayed: file.Replayed, waits: file.Waits, expired: file.Expired}
	if file.Holds(SupplyExtension) { // A job knows it by its name.
		c.extension = file.Path
	}
	if retain > 0 && c.area != Results {
		c.period = file.To.Millis / max(1, retain.Milliseconds()/RetentionSteps)
	}
	return c
}

// Area is the subfolder that the file is in.
func (f File) Area() Area {
	area, _, _ := strings.Cut(f.Path, "/")
	return Area(area)
}

// ByReplay reports whether a replay wrote the file.
func (f File) ByReplay() bool { return strings.Contains(f.Path, "-"+string(RoleReplay)+"-") }

// Join writes the records of files of one [Class], other than results, as one file.
func (r Run) Join(ctx context.Context, shard int, files []File) (File, error) {
	first := files[0]
	w := r.CreateNamed(ctx, first.Area(), shard, path.Ext(first.Path))
	defer w.Discard()
	for _, file := range files {
		if err := w.Copy(r.Dir, file); err != nil {
			return File{}, err
		}
	}
	joined, err := w.CloseOne()
	joined.Replayed, joined.Waits, joined.Expired = first.Replayed, first.Waits, first.Expired
	joined.Input = first.Input
	return joined, err
}
