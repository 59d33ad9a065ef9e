package runners

import (
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/tidemark-stream/tidemark/internal/runner/watch"
)

// A Status is how a running pipeline stands. Its counts start at 0 with each call of [Run]. What Flink does again after a
// crash is counted again.
type Status struct {
	// Transforms has each Aggregate, SplitLate and Join, and Sources each connector's source, in the order of their calls.
	Transforms []TransformStatus
	Sources    []SourceStatus
	// Unread has each output that has had late, rejected or unwindowed elements, and that nothing reads.
	Unread []Unread
}

// A TransformStatus is how one transform stands.
type TransformStatus struct {
	// Name is that of its rules, or else of its function, such as "Aggregate". The second of a name is "Aggregate #2".
	Name string
	// Read counts the elements that it has judged, and Outcomes the same by the names of the counters, such as "late".
	Read     int64
	Outcomes map[string]int64
	// Healed counts those of the late ones that Rules.HealFor has added to their windows.
	Healed int64
	// Watermark closes its windows. It is zero until every partition has had an event, and if no connector feeds the transform.
	Watermark time.Time
	// Lag is how far the watermark is behind the clock, and Stalled for how long it has stood still while elements came.
	Lag, Stalled time.Duration
	// HeldBy is the partition that the watermark waits for, such as "orders/3", if there is one.
	HeldBy string
	// Backlog counts the records that its sources have still to read. It is negative if that isn't known, as with Pub/Sub.
	Backlog int64
}

// A SourceStatus is how one source stands.
type SourceStatus struct {
	// Name says what it reads, such as "topic orders".
	Name string
	// Latest is the event time that all its partitions have reached, or zero, and HeldBy is the slowest of them.
	Latest time.Time
	HeldBy string
	// Backlog is as that of a transform, and Rejected counts the records that it could not read.
	Backlog, Rejected int64
	// Note says what keeps windows from closing, and what to do about it. It is empty if nothing does.
	Note string
	// Unavailable says that the service can't be reached, and is being retried.
	Unavailable bool
}

// An Unread counts the elements that a transform or a source has given to an output that nothing reads.
type Unread struct {
	// Output is "late", "rejected" or "unwindowed", or "unhealable" for a replay.
	Name, Output string
	Count        int64
}

func (o Options) watching() watch.Options {
	options := watch.Options{Warn: o.Warn, Metrics: o.Metrics}
	if o.Warn == nil {
		options.Warn = func(text string) { fmt.Fprintln(os.Stderr, "tidemark:", text) }
	}
	if o.Status != nil {
		options.Status = func(status watch.Status) { o.Status(statusOf(status)) }
	}
	return options
}

func statusOf(from watch.Status) (status Status) {
	for _, t := range from.Transforms {
		t.Outcomes = maps.Clone(t.Outcomes) // The server of metrics reads the original.
		status.Transforms = append(status.Transforms, TransformStatus(t))
	}
	for _, source := range from.Sources {
		status.Sources = append(status.Sources, SourceStatus(source))
	}
	for _, unread := range from.Unread {
		status.Unread = append(status.Unread, Unread(unread))
	}
	return status
}
