package runner

import (
	"maps"
	"slices"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/metrics"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/metricsx"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
)

// metricTotals adds up the metrics of bundles.
type metricTotals struct {
	counters      map[metrics.StepKey]metrics.CounterResult
	distributions map[metrics.StepKey]metrics.DistributionResult
	gauges        map[metrics.StepKey]metrics.GaugeResult
}

func newMetricTotals() metricTotals {
	return metricTotals{
		map[metrics.StepKey]metrics.CounterResult{}, map[metrics.StepKey]metrics.DistributionResult{}, map[metrics.StepKey]metrics.GaugeResult{},
	}
}

func (t metricTotals) add(bundle metrics.QueryResults) {
	for _, counter := range bundle.Counters() {
		sum := t.counters[counter.Key].Committed + counter.Result()
		t.counters[counter.Key] = metrics.CounterResult{Key: counter.Key, Attempted: sum, Committed: sum}
	}
	for _, distribution := range bundle.Distributions() {
		sum := distribution.Result()
		if before := t.distributions[distribution.Key].Committed; before.Count > 0 {
			sum = metrics.DistributionValue{Count: sum.Count + before.Count, Sum: sum.Sum + before.Sum, Min: min(sum.Min, before.Min), Max: max(sum.Max, before.Max)}
		}
		t.distributions[distribution.Key] = metrics.DistributionResult{Key: distribution.Key, Attempted: sum, Committed: sum}
	}
	for _, gauge := range bundle.Gauges() {
		t.gauges[gauge.Key] = gauge
	}
}

// results gives the totals, with the times and sizes that a runner has measured.
func (t metricTotals) results(measured metrics.QueryResults) metrics.Results {
	return *metrics.NewResults(slices.Collect(maps.Values(t.counters)), slices.Collect(maps.Values(t.distributions)),
		slices.Collect(maps.Values(t.gauges)), measured.Msecs(), measured.PCols())
}

// reportedMetrics adds up what a worker reports of its bundles. A report gives each metric a short id, which the worker
// describes only when the runner asks. Of the values that come before that, Prism's own totals keep just one.
type reportedMetrics struct {
	metricTotals
	described   map[string]*pipepb.MonitoringInfo
	undescribed map[string][][]byte
}

func newReportedMetrics() reportedMetrics {
	return reportedMetrics{newMetricTotals(), map[string]*pipepb.MonitoringInfo{}, map[string][][]byte{}}
}

func (r reportedMetrics) report(values map[string][]byte) {
	var own []*pipepb.MonitoringInfo
	for id, value := range values {
		switch info, known := r.described[id]; {
		case !known:
			r.undescribed[id] = append(r.undescribed[id], value)
		case strings.HasPrefix(info.GetUrn(), "beam:metric:user:"):
			own = append(own, &pipepb.MonitoringInfo{Urn: info.GetUrn(), Type: info.GetType(), Labels: info.GetLabels(), Payload: value})
		}
	}
	if len(own) > 0 {
		r.add(metricsx.FromMonitoringInfos(nil, own, own).AllMetrics())
	}
}

func (r reportedMetrics) describe(infos map[string]*pipepb.MonitoringInfo) {
	maps.Copy(r.described, infos)
	for id := range infos {
		for _, value := range r.undescribed[id] {
			r.report(map[string][]byte{id: value})
		}
		delete(r.undescribed, id)
	}
}
