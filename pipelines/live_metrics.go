package pipelines

import (
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark-stream/tidemark/internal/base/prom"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A metricsServer serves the last status of a job, or of each report of a run.
type metricsServer struct {
	close func()
	mutex sync.Mutex
	// reports has the one of a single job under an empty name.
	reports map[string]*reportMetrics
}

type reportMetrics struct {
	status LiveStatus
	// synced is the commit that the table equals, if hasTable. Until the database has answered, it is the one at which the run began.
	synced         int
	hasTable, away bool
	// lackedSince is when the first results after that were committed. A compaction would hide it later.
	lackedSince settings.Instant
}

func (r *reportMetrics) noteLack() {
	if r.status.Summary == nil || r.lackedSince.Known {
		return
	}
	for _, file := range r.status.Summary.FilesIn(folder.Results) {
		if file.Commit > r.synced && file.CommittedAt.Millis < r.lackedSince.Or(math.MaxInt64) {
			r.lackedSince = file.CommittedAt
		}
	}
}

func (m *metricsServer) update(name string, change func(*reportMetrics)) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.reports[name] == nil {
		m.reports[name] = new(reportMetrics)
	}
	change(m.reports[name])
}

func serveMetrics(address string) (m *metricsServer, err error) {
	m = &metricsServer{reports: map[string]*reportMetrics{}}
	if m.close, err = prom.Serve(address, m); errors.Is(err, prom.ErrAddress) {
		err = settings.Usage(err)
	}
	return m, err
}

// watching gives a Status function that keeps each status, and passes it on.
func (m *metricsServer) watching(next func(LiveStatus)) func(LiveStatus) {
	return func(status LiveStatus) {
		m.update("", func(r *reportMetrics) { r.status = status })
		if next != nil {
			next(status)
		}
	}
}

// watchRun has the server hear what the run's listeners do.
func (m *metricsServer) watchRun(job *RunJob) {
	status, synced, unavailable := job.Status, job.Synced, job.Unavailable
	job.Status = func(name string, s LiveStatus) {
		m.update(name, func(r *reportMetrics) {
			if r.status.Summary == nil && r.synced == 0 {
				r.synced = s.Summary.Generation
			}
			r.status, r.hasTable = s, job.Database != ""
			r.noteLack()
		})
		status(name, s)
	}
	job.Synced = func(name string, sent SyncReport) {
		m.update(name, func(r *reportMetrics) {
			r.synced, r.away, r.lackedSince = sent.Commit, false, settings.Instant{}
			r.noteLack()
		})
		synced(name, sent)
	}
	job.Unavailable = func(name string, err error) {
		m.update(name, func(r *reportMetrics) { r.away = true })
		unavailable(name, err)
	}
}

func (m *metricsServer) Outage() (note string, waiting bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, r := range m.reports {
		if r.status.Unavailable {
			return r.status.Note, true
		}
	}
	return "", false
}

func (m *metricsServer) Collect(reportNamed func(string) prom.Report) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for name, r := range m.reports {
		if r.status.Summary != nil {
			r.collect(reportNamed(name))
		}
	}
}

func (r *reportMetrics) collect(report prom.Report) {
	const counter, gauge = prom.Counter, prom.Gauge
	s, add := &r.status, report.Add
	report.Progress(prom.Progress{Read: s.Summary.Read, Watermark: s.Watermark, Backlog: s.Backlog, Stalled: s.Stalled})
	for _, outcome := range s.Summary.Outcomes() {
		report.Outcome(outcome.Name, outcome.Count)
	}
	add(true, gauge, "open_windows", "Windows of time, or sessions, that are open and hold events.", float64(s.Open), nil)
	add(true, gauge, "state_keys", "Keys that are held in memory.", float64(s.Keys), nil)
	add(true, gauge, "state_ids", "Ids that are held in memory.", float64(s.IDs), nil)
	for name, j := range s.Summary.Joins {
		of := func(more ...string) prometheus.Labels {
			labels := prometheus.Labels{"join": name}
			for pair := range slices.Chunk(more, 2) {
				labels[pair[0]] = pair[1]
			}
			return labels
		}
		add(true, counter, "join_events_total", "Events by whether they had a match when they reached a join.", float64(j.Matched), of("outcome", "matched"))
		add(true, counter, "join_events_total", "Events by whether they had a match when they reached a join.", float64(j.Unmatched), of("outcome", "unmatched"))
		add(true, gauge, "join_records_read", "Records of a join's other input. That of a table falls when it shrinks.", float64(j.Read), of())
		add(true, counter, "join_late_records_total", "Records of a join's other input that came late.", float64(j.Late), of())
		add(true, gauge, "join_held_events", "Events that wait for a join's other input.", float64(j.Held), of())
		add(true, gauge, "join_state_records", "Records of a join that are held in memory.", float64(j.Records), of())
		add(j.Watermark.Known, gauge, "join_watermark_timestamp_seconds", "The watermark of a join's other input.", float64(j.Watermark.Millis)/1000, of())
		add(true, gauge, "join_holds_watermark", "1 if a join's other input is what keeps windows open.", oneIf(j.Holds), of())
		add(true, gauge, "join_input_readable", "1 unless the latest version of a join's table can't be read.", oneIf(j.Fault == ""), of())
	}
	var stored int64
	for _, file := range s.Summary.Files {
		stored += file.Bytes
	}
	now := time.Now().UnixMilli()
	behind, lastEvent := now-r.lackedSince.Or(now), s.Summary.LastEvent()
	add(lastEvent.Known, gauge, "last_event_timestamp_seconds", "When the last event came, or else the job began.", float64(lastEvent.Millis)/1000, nil)
	add(true, gauge, "stored_bytes", "The size of the committed files.", float64(stored), nil)
	add(true, gauge, "waiting_events", "Late events that wait for a replay.", float64(s.Summary.Waiting()), nil)
	add(true, gauge, "lost_events", "Expired events whose loss has not been accepted.", float64(max(0, s.Summary.Lost()-s.Summary.AcceptedLoss)), nil)
	add(r.hasTable, gauge, "table_lag_seconds", "The age of the oldest result that the table lacks.", float64(behind)/1000, nil)
	add(r.hasTable, gauge, "database_up", "1 unless the last try to reach the database failed.", oneIf(!r.away), nil)
	add(!s.Committed.IsZero(), gauge, "last_commit_timestamp_seconds", "The time of the last commit.", prom.Seconds(s.Committed), nil)
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
