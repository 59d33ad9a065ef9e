package pipelines

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-stream/tidemark/internal/base/outage"
	"github.com/tidemark-stream/tidemark/internal/job/live"
	"github.com/tidemark-stream/tidemark/internal/runner"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

// runOnStream runs a live job for each report. Each has its own journal, so each accounts for every record once
// whatever becomes of the others, and a new one can start from the beginning.
func (job RunJob) runOnStream(ctx context.Context) ([]RunReport, error) {
	changes, err := job.preview(ctx)
	if err != nil {
		return nil, err
	}
	alarms, err := job.checkTables(ctx)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		job.Changed(change[0], change[1])
	}
	if job.DryRun {
		return nil, errors.Join(alarms...)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if job.Metrics != "" {
		server, err := serveMetrics(job.Metrics)
		if err != nil {
			return nil, err
		}
		defer server.close()
		server.watchRun(&job)
	}
	reports, faults := make([]RunReport, len(job.Reports)), make([]error, len(job.Reports))
	shared := report{shared: stream.Sharing{ID: rand.Text(), Readers: len(job.Reports)}}
	if first := job.Reports[0]; len(job.Reports) > 1 && (first.Runner.Name == runner.Prism || first.Runner.Name == runner.Flink) {
		shared.together = &onePipeline{job: first.LiveJob, size: len(job.Reports), stop: stop, stopped: ctx.Done(), ended: make(chan struct{})}
	}
	var running sync.WaitGroup
	for i, r := range job.Reports {
		shared.forgotten, shared.skip, shared.replaced, shared.memoryIsWatched = r.forgotten, r.skip, r.replaced, i > 0
		shared.joinsOthers = r.joinsOthers
		r.report, r.Metrics, r.Changed = shared, "", nil
		r.Status = func(status LiveStatus) { job.Status(r.Name, status) }
		if name := r.Runner.Beam["job_name"]; name != "" && r.Runner.Name == runner.Dataflow {
			r.Runner.Beam = maps.Clone(r.Runner.Beam)
			r.Runner.Beam["job_name"] = name + "-" + strings.ToLower(strings.NewReplacer("_", "-", ".", "-").Replace(r.Name))
		}
		running.Go(func() {
			status, err := job.keep(ctx, r, stop)
			reports[i], faults[i] = RunReport{Name: r.Name, Live: status}, r.blame(err)
		})
	}
	running.Wait()
	return reports, errors.Join(faults...)
}

// preview gives the changes to the folders, each after the name of its report, and fails if any is refused.
func (job RunJob) preview(ctx context.Context) (changes [][2]string, _ error) {
	var faults []error
	for _, r := range job.Reports {
		r.untried = !job.DryRun
		r.DryRun, r.Changed = true, func(sentence string) { changes = append(changes, [2]string{r.Name, sentence}) }
		_, err := Live(ctx, r.LiveJob)
		faults = append(faults, r.blame(err))
	}
	return changes, errors.Join(faults...)
}

// lastSyncTime bounds the sync after a stop. The next run catches up anyway.
const lastSyncTime = 10 * time.Second

// keep runs one report and keeps its table. It stops the whole run if the report fails, but not if the table does.
func (job RunJob) keep(ctx context.Context, r Report, stop func()) (*LiveStatus, error) {
	following, endFollowing := context.WithCancel(ctx)
	defer endFollowing()
	followed := make(chan bool, 1)
	go func() { followed <- job.follow(following, r) }()
	status, err := Live(ctx, r.LiveJob)
	if err != nil {
		stop()
	}
	endFollowing()
	synced := <-followed
	if err != nil || status == nil {
		return status, err
	}
	discardHistory := job.DiscardHistory && !synced
	if status.Finished {
		return status, job.sync(context.WithoutCancel(ctx), r, discardHistory)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSyncTime)
	defer cancel()
	if err := job.sync(last, r, discardHistory); !outage.Is(err) && last.Err() == nil {
		return status, err
	}
	return status, nil
}

// A onePipeline runs the reports as one job of a cluster, where they share its slots.
type onePipeline struct {
	job     LiveJob
	size    int
	stop    func()
	stopped <-chan struct{}

	mutex sync.Mutex
	plans []live.Job
	ended chan struct{}
	err   error
}

// run waits for all the reports. The last to come runs the pipeline.
func (o *onePipeline) run(ctx context.Context, plan live.Job) error {
	o.mutex.Lock()
	o.plans = append(o.plans, plan)
	last := len(o.plans) == o.size
	o.mutex.Unlock()
	if last {
		_, o.err = o.job.execute(ctx, o.plans...)
		close(o.ended)
	}
	select {
	case <-o.ended:
		return o.err
	case <-o.stopped:
	}
	o.mutex.Lock()
	started := len(o.plans) == o.size
	o.mutex.Unlock()
	if !started {
		return nil
	}
	<-o.ended
	return o.err
}
