package runner

import (
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/metricsx"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
)

func TestEveryBundleCountsOnceThoughItEndsBeforeItsCounterIsDescribed(t *testing.T) {
	reported := newReportedMetrics()
	count := func(n int64) {
		value, err := metricsx.Int64Counter(n)
		if err != nil {
			t.Fatal(err)
		}
		reported.report(map[string][]byte{"a": value})
	}
	described := map[string]*pipepb.MonitoringInfo{"a": {
		Urn: metricsx.UrnToString(metricsx.UrnUserSumInt64), Labels: map[string]string{"PTRANSFORM": "step", "NAMESPACE": "test", "NAME": "read"},
	}}
	count(4)
	count(18)
	reported.describe(described)
	reported.describe(described) // Prism asks once for each of the two bundles.
	count(100)
	if len(reported.counters) != 1 || len(reported.undescribed) != 0 {
		t.Fatalf("got the counters %v, and %v left over", reported.counters, reported.undescribed)
	}
	for _, counter := range reported.counters {
		if counter.Name() != "read" || counter.Result() != 122 {
			t.Errorf("got the counter %v, want 122 read", counter)
		}
	}
}
