package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/runner/deploy"
)

// A stateDir has a folder for each start of a stream on Flink. That holds a manifest of the pipeline, and what Flink writes.
type stateDir string

const manifestFile = "pipeline.json"

func (d stateDir) start(number int) string {
	return storage.Join(string(d), fmt.Sprintf("start-%06d", number))
}

// Flink writes the file _metadata last, so a checkpoint or savepoint that has one is whole.
var (
	startFolder   = regexp.MustCompile(`^start-(\d+)/`)
	snapshotIndex = regexp.MustCompile(`^(start-\d+/(?:savepoint-[^/]+|[^/]+/chk-(\d+)))/_metadata$`)
)

// A history is what the starts so far have left.
type history struct {
	lastStart int
	// snapshot is the path of the newest savepoint or checkpoint, or "", and snapshotStart the start that made it.
	snapshot      string
	snapshotStart int
}

func (d stateDir) history(ctx context.Context) (h history, err error) {
	const savepoint = 1 << 40 // It ended its start, so it is newer than any checkpoint of that.
	files, err := storage.List(ctx, string(d))
	newest := 0
	for _, file := range files {
		name, _ := storage.Within(string(d), file.Path)
		folder := startFolder.FindStringSubmatch(name)
		if folder == nil {
			continue
		}
		start, _ := strconv.Atoi(folder[1]) // It is digits.
		h.lastStart = max(h.lastStart, start)
		if match := snapshotIndex.FindStringSubmatch(name); match != nil {
			number, _ := strconv.Atoi(match[2]) // A savepoint has none.
			number = cmp.Or(number, savepoint)
			if cmp.Or(cmp.Compare(start, h.snapshotStart), cmp.Compare(number, newest)) > 0 {
				h.snapshotStart, newest, h.snapshot = start, number, storage.Join(string(d), match[1])
			}
		}
	}
	return h, err
}

// A start is one run of a job.
type start struct {
	number int
	// snapshot is the path of the savepoint or checkpoint that it resumes from, or "".
	snapshot string
	plan     *deploy.Plan
}

// begin makes the folder of a new start. It refuses a state that these steps would misread.
func (d stateDir) begin(ctx context.Context, all steps, job deploy.Job) (start, error) {
	h, err := d.history(ctx)
	var stored []byte
	if err == nil && h.snapshot != "" {
		stored, err = storage.ReadFile(ctx, storage.Join(d.start(h.snapshotStart), manifestFile))
		if errors.Is(err, fs.ErrNotExist) { // An earlier version had another file.
			stored, err = []byte{}, nil
		}
	}
	if err != nil {
		return start{}, fmt.Errorf("reading the job's state in %s: %w", d, err)
	}
	job.Start = h.lastStart + 1
	plan, err := deploy.New(all, job, stored)
	if errors.Is(err, deploy.ErrOtherVersion) {
		return start{}, fmt.Errorf("the state in %s can't be resumed, since %w; go on with the build that wrote it, or name a new --state-dir to start afresh", d, err)
	} else if err != nil {
		return start{}, fmt.Errorf("%w, so it can't resume from %s; undo that change, or name a new --state-dir to start afresh", err, d)
	}
	return start{job.Start, h.snapshot, plan}, storage.WriteFile(ctx, storage.Join(d.start(job.Start), manifestFile), storage.Durable, plan.Manifest())
}

// flinkPath gives a path as the URI that Flink wants.
func flinkPath(path string) string {
	if storage.IsRemote(path) {
		return path
	}
	return "file://" + filepath.ToSlash(path)
}
