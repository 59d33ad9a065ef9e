package runner

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-stream/tidemark/internal/runner/deploy"
)

func TestAStartResumesFromTheNewestWholeSnapshot(t *testing.T) {
	dir := stateDir(t.TempDir())
	begin := func() (string, error) {
		start, err := dir.begin(t.Context(), nil, deploy.Job{})
		return fmt.Sprint(start.number, " ", strings.TrimPrefix(start.snapshot, string(dir))), err
	}
	for _, step := range []struct{ written, want string }{
		{"notes.txt", "1 "},
		{"start-000001/job/chk-9/_metadata", "2 /start-000001/job/chk-9"},
		{"start-000001/job/chk-10/_metadata", "3 /start-000001/job/chk-10"},
		{"start-000001/savepoint-a/_metadata", "4 /start-000001/savepoint-a"},
		{"start-000003/job/chk-12/part", "5 /start-000001/savepoint-a"},
		{"start-000003/job/chk-11/_metadata", "6 /start-000003/job/chk-11"},
	} {
		path := filepath.Join(string(dir), step.written)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, nil, 0o600) != nil {
			t.Fatal("can't write ", path)
		}
		if got, err := begin(); got != step.want || err != nil {
			t.Errorf("after %s, the start is %q (%v), want %q", step.written, got, err, step.want)
		}
	}
	if err := os.Rename(filepath.Join(dir.start(3), manifestFile), filepath.Join(dir.start(3), "settings.txt")); err != nil {
		t.Fatal(err)
	}
	if _, err := begin(); err == nil || !strings.Contains(err.Error(), "a version of Tidemark that kept its state in another way") {
		t.Errorf("the state of an earlier version gave %v, want a refusal", err)
	}
}

func TestAStateFolderThatOnlyTheClusterSeesIsAFault(t *testing.T) {
	flink := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"counts": {"completed": 1}}`) // The job sees any failure.
	}))
	defer flink.Close()
	job := &flinkJob{url: flink.URL, dir: stateDir(t.TempDir()), start: start{number: 1}}
	for range mostMisses - 1 {
		if err := job.checkShared(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if err := job.checkShared(t.Context()); err == nil || !strings.Contains(err.Error(), "must be the same folder") {
		t.Errorf("got %v, want a fault", err)
	}
}
