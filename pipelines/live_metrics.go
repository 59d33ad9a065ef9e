package pipelines

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// A metricsServer serves the last status of a job, or of each report of a run.
type metricsServer struct {
	server http.Server
	mutex  sync.Mutex
	// reports has the one of a single job under an empty name.
	reports map[string]*reportMetrics
}

type reportMetrics struct {
	status LiveStatus
	// synced is the commit that the table equals, if hasTable.
	synced         int
	hasTable, away bool
}

func (m *metricsServer) update(name string, change func(*reportMetrics)) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.reports[name] == nil {
		m.reports[name] = new(reportMetrics)
	}
	change(m.reports[name])
}

// serveMetrics takes HOST:PORT, :PORT or PORT. Without a host it listens on loopback.
func serveMetrics(address string) (*metricsServer, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, settings.Usage(fmt.Errorf("--metrics takes an address like :9464 or 0.0.0.0:9464: %w", err))
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	m, routes, registry := &metricsServer{reports: map[string]*reportMetrics{}}, http.NewServeMux(), prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(m.collect), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", m.health)
	m.server.Handler, m.server.ReadHeaderTimeout = routes, 10*time.Second
	go func() { _ = m.server.Serve(listener) }() // It ends with close.
	return m, nil
}

func (m *metricsServer) close() { _ = m.server.Close() }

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
		m.update(name, func(r *reportMetrics) { r.status, r.hasTable = s, job.Database != "" })
		status(name, s)
	}
	job.Synced = func(name string, sent SyncReport) {
		m.update(name, func(r *reportMetrics) { r.synced, r.away = sent.Commit, false })
		synced(name, sent)
	}
	job.Unavailable = func(name string, err error) {
		m.update(name, func(r *reportMetrics) { r.away = true })
		unavailable(name, err)
	}
}

func (m *metricsServer) health(w http.ResponseWriter, _ *http.Request) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, r := range m.reports {
		if r.status.Unavailable {
			http.Error(w, r.status.Note, http.StatusServiceUnavailable)
			return
		}
	}
	_, _ = fmt.Fprintln(w, "ok") // A client that has gone is no fault of the job's.
}

func (m *metricsServer) collect(metrics chan<- prometheus.Metric) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for name, r := range m.reports {
		if r.status.Summary != nil {
			r.collect(name, metrics)
		}
	}
}

func (r *reportMetrics) collect(report string, metrics chan<- prometheus.Metric) {
	s := &r.status
	add := func(known bool, kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
		if report != "" {
			labels = maps.Collect(maps.All(labels))
			labels["report"] = report
		}
		if known {
			metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("tidemark_"+name, help, nil, labels), kind, value)
		}
	}
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	seconds := func(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
	add(true, counter, "records_read_total", "Records read since the folder was made.", float64(s.Summary.Read), nil)
	for _, outcome := range s.Summary.Outcomes() {
		add(true, counter, "records_total", "Records by their outcome.", float64(outcome.Count), prometheus.Labels{"outcome": outcome.Name})
	}
	add(!s.Watermark.IsZero(), gauge, "watermark_timestamp_seconds", "The watermark.", seconds(s.Watermark), nil)
	add(!s.Watermark.IsZero(), gauge, "watermark_lag_seconds", "How far the watermark is behind the clock.", time.Since(s.Watermark).Seconds(), nil)
	add(s.Backlog >= 0, gauge, "source_lag", "Records of a topic, or bytes of followed files, that are still to be read.", float64(s.Backlog), nil)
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
	var stored, behind int64
	for _, file := range s.Summary.Files {
		stored += file.Bytes
		if file.In(folder.Results) && file.Commit > r.synced {
			behind = max(behind, time.Now().UnixMilli()-file.CommittedAt.Millis)
		}
	}
	add(true, gauge, "stored_bytes", "The size of the committed files.", float64(stored), nil)
	add(true, gauge, "waiting_events", "Late events that wait for a replay.", float64(s.Summary.Waiting()), nil)
	add(true, gauge, "lost_events", "Expired events whose loss has not been accepted.", float64(max(0, s.Summary.Lost()-s.Summary.AcceptedLoss)), nil)
	add(true, gauge, "watermark_stalled_seconds", "For how long events have been read while the watermark stood still.", s.Stalled.Seconds(), nil)
	add(r.hasTable, gauge, "table_lag_seconds", "The age of the oldest result that the table lacks.", float64(behind)/1000, nil)
	add(r.hasTable, gauge, "database_up", "1 unless the last try to reach the database failed.", oneIf(!r.away), nil)
	add(!s.Committed.IsZero(), gauge, "last_commit_timestamp_seconds", "The time of the last commit.", seconds(s.Committed), nil)
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
