// Package prom serves the Prometheus metrics of a stream, under the same names for the command and the library.
package prom

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// A Job is asked at each request, from any goroutine.
type Job interface {
	// Collect adds the metrics of each report to what reportNamed gives. The empty name adds no label.
	Collect(reportNamed func(string) Report)
	// Outage says what the job is waiting for, if a service can't be reached.
	Outage() (note string, waiting bool)
}

// ErrAddress is the fault of an address that is not in any of the forms.
var ErrAddress = errors.New("--metrics takes an address like :9464 or 0.0.0.0:9464")

// Serve answers /metrics and /healthz at HOST:PORT, :PORT or PORT, until stop is called. Without a host it listens on loopback.
func Serve(address string, job Job) (stop func(), err error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrAddress, err)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	collect := func(metrics chan<- prometheus.Metric) {
		job.Collect(func(name string) Report { return Report{name, metrics} })
	}
	routes, registry := http.NewServeMux(), prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(collect), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if note, waiting := job.Outage(); waiting {
			http.Error(w, note, http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok") // A client that has gone is no fault of the job's.
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // It ends with stop.
	return func() { _ = server.Close() }, nil
}

// A Report takes the metrics of one report of the command, or of one transform or source of the library.
type Report struct {
	name    string
	metrics chan<- prometheus.Metric
}

// The kinds of metric.
const Counter, Gauge = prometheus.CounterValue, prometheus.GaugeValue

// Add takes a metric, if its value is known.
func (r Report) Add(known bool, kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	if r.name != "" {
		labels = maps.Collect(maps.All(labels))
		labels["report"] = r.name
	}
	if known {
		r.metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("tidemark_"+name, help, nil, labels), kind, value)
	}
}

// Outcome takes the count of the records with one outcome.
func (r Report) Outcome(name string, count int64) {
	r.Add(true, Counter, "records_total", "Records by their outcome.", float64(count), prometheus.Labels{"outcome": name})
}

// Progress is how far a stream has come.
type Progress struct {
	Read int64
	// Watermark is zero, and Backlog negative, if it isn't known.
	Watermark time.Time
	Backlog   int64
	Stalled   time.Duration
}

// Progress takes the metrics that every stream has.
func (r Report) Progress(p Progress) {
	known := !p.Watermark.IsZero()
	r.Add(true, Counter, "records_read_total", "Records that have been read.", float64(p.Read), nil)
	r.Add(known, Gauge, "watermark_timestamp_seconds", "The watermark.", Seconds(p.Watermark), nil)
	r.Add(known, Gauge, "watermark_lag_seconds", "How far the watermark is behind the clock.", time.Since(p.Watermark).Seconds(), nil)
	r.Add(p.Backlog >= 0, Gauge, "source_lag", "Records of a topic, or bytes of followed files, that are still to be read.", float64(p.Backlog), nil)
	r.Add(true, Gauge, "watermark_stalled_seconds", "For how long events have been read while the watermark stood still.", p.Stalled.Seconds(), nil)
}

// Seconds gives a time as Prometheus writes it.
func Seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
