package watch

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph"

	"github.com/tidemark-stream/tidemark/internal/base/prom"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
)

// Options say who hears of a pipeline.
type Options struct {
	// Status may be nil, and Metrics, the address of a server, may be empty.
	Status  func(Status)
	Warn    func(string)
	Metrics string
	// InProcess says that the workers are in this process. Otherwise Dir is a folder that they see too, or is empty.
	InProcess bool
	Dir       string
}

// A Watcher follows one run of a pipeline.
type Watcher struct {
	options  Options
	probe    Probe
	steps    []*watched
	warnings warnings
	// files has the last notes that could be read of each worker.
	files map[string]notes

	stop, stopServer func()
	stopped          chan struct{}

	mutex  sync.Mutex
	status Status
	at     time.Time
}

// lookEvery is how often the notes are added up, and lookFor how long a folder may take to answer.
const lookEvery, lookFor = time.Second, 10 * time.Second

// Start gives probes to the steps of a pipeline that is about to run. The caller must call Stop.
func Start(edges []*graph.MultiEdge, options Options) (w *Watcher, err error) {
	w = &Watcher{
		options: options, probe: Probe{Run: rand.Text()}, warnings: warnings{options.Warn, map[string]warning{}},
		files: map[string]notes{}, stopServer: func() {}, stopped: make(chan struct{}),
	}
	if !options.InProcess && options.Dir != "" {
		if w.probe.Dir, err = storage.Absolute(storage.Join(options.Dir, "status", w.probe.Run)); err != nil {
			return nil, err
		}
	}
	if options.Metrics != "" {
		if w.stopServer, err = prom.Serve(options.Metrics, w); err != nil {
			return nil, err
		}
	}
	if options.InProcess {
		notebooks.Store(w.probe.Run, &notebook{notes: notes{}})
	}
	w.steps = attach(edges, w.probe, !options.InProcess && options.Dir == "")
	ctx, stop := context.WithCancel(context.Background())
	w.stop = stop
	go w.follow(ctx)
	return w, nil
}

func (w *Watcher) follow(ctx context.Context) {
	defer close(w.stopped)
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			w.report(w.gather(ctx), false)
		}
	}
}

// Stop gives the last status and warnings. The result is nil if the pipeline has failed.
func (w *Watcher) Stop(result beam.PipelineResult) {
	w.stop()
	<-w.stopped
	ctx, cancel := context.WithTimeout(context.Background(), lookFor)
	defer cancel()
	all := w.gather(ctx)
	if result != nil {
		w.addCounters(all, result)
	}
	w.report(all, true)
	w.stopServer()
	notebooks.Delete(w.probe.Run)
	if w.probe.Dir != "" {
		_ = storage.RemoveAll(ctx, w.probe.Dir) // No later run looks at what is left.
	}
}

func (w *Watcher) addCounters(all notes, result beam.PipelineResult) {
	counts := map[string]int64{}
	for _, counter := range result.Metrics().AllMetrics().Counters() {
		if counter.Namespace() == unreadNamespace {
			counts[counter.Name()] += counter.Result()
		}
	}
	for _, step := range w.steps {
		for _, aside := range step.unread {
			all.of(step.number).Asides[aside] += counts[counterName(step.number, aside)]
		}
	}
}

// gather adds up the notes of all workers, those that have died too.
func (w *Watcher) gather(ctx context.Context) notes {
	all := notes{}
	if w.probe.Dir != "" {
		w.readFiles(ctx)
		for _, file := range w.files {
			all.add(file)
		}
	} else if found, inProcess := notebooks.Load(w.probe.Run); inProcess {
		book := found.(*notebook)
		book.mutex.Lock()
		defer book.mutex.Unlock()
		all.add(book.notes)
	}
	return all
}

// readFiles keeps a worker's earlier notes if it can't read the new ones. The job itself fails or waits if its folder is away.
func (w *Watcher) readFiles(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookFor)
	defer cancel()
	listed, _ := storage.List(ctx, w.probe.Dir)
	for _, file := range listed {
		if name, _ := storage.Within(w.probe.Dir, file.Path); !strings.HasSuffix(name, ".json") || name[0] == '.' {
			continue
		}
		var read notesFile
		data, err := storage.ReadFile(ctx, file.Path)
		if err == nil && json.Unmarshal(data, &read) == nil && read.Format == notesFormat {
			w.files[file.Path] = read.Notes
		}
	}
}

func (w *Watcher) report(all notes, last bool) {
	now := time.Now()
	status, alarms := statusOf(w.steps, all, now)
	for i, before := range w.status.Transforms {
		if t := &status.Transforms[i]; t.Watermark.Equal(before.Watermark) {
			t.Stalled = before.Stalled
			if t.Read > before.Read {
				t.Stalled += now.Sub(w.at)
			}
		}
	}
	w.mutex.Lock()
	w.status, w.at = status, now
	w.mutex.Unlock()
	w.warnings.update(status.Unread, alarms, now, last)
	if w.options.Status != nil {
		w.options.Status(status)
	}
}

func (w *Watcher) current() Status {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.status
}

// Collect makes it a prom.Job.
func (w *Watcher) Collect(reportNamed func(string) prom.Report) {
	status := w.current()
	for _, t := range status.Transforms {
		report := reportNamed(t.Name)
		report.Progress(prom.Progress{Read: t.Read, Watermark: t.Watermark, Backlog: t.Backlog, Stalled: t.Stalled})
		for outcome, count := range t.Outcomes {
			report.Outcome(outcome, count)
		}
		report.Add(true, prom.Counter, "healed_total", "Late elements that have been added to their windows.", float64(t.Healed), nil)
		report.Add(t.HeldBy != "", prom.Gauge, "watermark_held", "1 for the partition that the watermark waits for.", 1, map[string]string{"partition": t.HeldBy})
	}
	for _, source := range status.Sources {
		reportNamed(source.Name).Outcome(Rejected, source.Rejected)
	}
	for _, u := range status.Unread {
		reportNamed(u.Name).Add(true, prom.Counter, "unread_total", "Elements that went to an output that nothing reads.", float64(u.Count), map[string]string{"output": u.Output})
	}
}

// Outage makes it a prom.Job.
func (w *Watcher) Outage() (note string, waiting bool) {
	sources := w.current().Sources
	if at := slices.IndexFunc(sources, func(s SourceStatus) bool { return s.Unavailable }); at >= 0 {
		return sources[at].Note, true
	}
	return "", false
}
