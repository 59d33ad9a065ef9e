package sides

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// lookupJob gives a job, and a function that replaces its lookup with one of some rows.
func lookupJob(t *testing.T) (_ Job, replace func(rows int)) {
	t.Helper()
	dir := t.TempDir()
	users := filepath.Join(dir, "users.csv")
	reading := settings.Reading{Time: "ts", Keys: []string{"user.plan"}, Joins: []string{"user=" + users + " on id"}}
	compiled, planErr := plan.OfReading(reading.WithDefaults(time.Now()))
	run, runErr := folder.NewRun(filepath.Join(dir, "out"), folder.RoleLive)
	if err := errors.Join(planErr, runErr); err != nil {
		t.Fatal(err)
	}
	return Job{Run: run, Plan: compiled, Sides: []folder.Side{{Kind: folder.FileTable}}}, func(rows int) {
		text := []byte("id,plan\n")
		for id := range rows {
			text = fmt.Appendf(text, "%d,free\n", id)
		}
		if err := errors.Join(os.WriteFile(users+".new", text, 0o600), os.Rename(users+".new", users)); err != nil {
			t.Error(err)
		}
	}
}

func TestATableThatIsReplacedBeforeItsFirstReadingIsReadAgain(t *testing.T) {
	job, replace := lookupJob(t)
	takes := make(chan take, 2)
	w := &worker{job: job, takes: takes, expiredBefore: new(atomic.Pointer[settings.Instant])}
	w.expiredBefore.Store(new(settings.Instant))
	table := &fileTable{worker: w, keeper: job.keeper(0)}

	replace(1)
	files, err := table.keeper.List(t.Context(), table.listing)
	replace(3)
	if err := table.update(t.Context(), files, err); err != nil || len(takes) > 0 {
		t.Fatalf("the replaced file gave %d takes and the error %v, want neither", len(takes), err)
	}

	files, err = table.keeper.List(t.Context(), table.listing)
	if err := table.update(t.Context(), files, err); err != nil || len(takes) != 1 {
		t.Fatalf("the next look gave %d takes and the error %v, want one take", len(takes), err)
	}
	if got := (<-takes).place.Records; got != 3 {
		t.Errorf("the table has %d records, want 3", got)
	}
}

func TestATableThatIsBeingReplacedPassesTheCheck(t *testing.T) {
	job, replace := lookupJob(t)
	replace(1)
	for range 50 {
		var writer sync.WaitGroup
		writer.Go(func() {
			for n := range mostUnsettled {
				replace(2 + n)
			}
		})
		err := job.Check(t.Context(), nil)
		writer.Wait()
		if err != nil {
			t.Fatal(err)
		}
	}
}
