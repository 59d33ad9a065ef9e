package pipelines

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/tidemark-stream/tidemark/internal/base/memory"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
)

// leastMemory is what a job with no state needs.
const leastMemory = 200_000_000

// A fullError is the cause with which a job is stopped near its limit of memory.
type fullError struct{ limit, held int64 }

func (e fullError) Error() string {
	return fmt.Sprintf("the job has stopped, because its state takes %s of its %s of memory, and it needs the rest to work in",
		humanize.Bytes(uint64(e.held)), humanize.Bytes(uint64(e.limit)))
}

func (job LiveJob) memoryLimit() int64 { return cmp.Or(job.Memory, memory.Limit()) }

// batchMemory gives each report of a run in this process its part of the memory for the batches that are under way.
func (job LiveJob) batchMemory() int {
	// Batches get a fifth of the memory. A report has one in the making, its copy for the journal, and four on their way.
	const share, copies = 5, 6
	if !job.Runner.InProcess() {
		return 0
	}
	return int(min(job.memoryLimit()/share/copies/int64(max(1, job.shared.Readers)), math.MaxInt32))
}

// withinMemory gives a context that ends when a job in this process nears its limit of memory.
func (job LiveJob) withinMemory(ctx context.Context) (_ context.Context, release func()) {
	if !job.Runner.InProcess() || job.memoryIsWatched {
		return ctx, func() {}
	}
	watching, release := context.WithCancel(context.WithoutCancel(ctx))
	ctx, stop := context.WithCancelCause(ctx)
	limit := job.memoryLimit()
	go memory.Watch(watching, limit, max(1, job.shared.Readers), func(held int64) { stop(fullError{limit, held}) })
	return ctx, release
}

// explain adds what the job holds, and what would help.
func (e fullError) explain(status LiveStatus) error {
	remedies := "fewer keys, shorter windows, or less --allowed-lateness and --corrections"
	if status.IDs > 0 {
		remedies += ", or a shorter --horizon"
	}
	held := textfmt.Count(status.Keys, "key") + " and " + textfmt.Count(status.IDs, "id")
	for _, name := range slices.Sorted(maps.Keys(status.Summary.Joins)) {
		j := status.Summary.Joins[name]
		held += fmt.Sprintf(", and for the join %s %s and %s", name, textfmt.Count(j.Records, "record"), textfmt.Count(j.Held, "waiting event"))
		if j.Records+j.Held > status.Keys+status.IDs {
			remedies = fmt.Sprintf("an if, a shorter duration or fewer fields in the join %s, --idle-after if its input is silent, or %s", name, remedies)
		}
	}
	return fmt.Errorf("%w\nit holds %s, and has made a checkpoint, so nothing is lost\n"+
		"give it more memory, and say so with --memory if no container does; the same command then resumes. It would need less with %s",
		e, held, remedies)
}
