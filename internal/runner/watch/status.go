package watch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// A Status is how a pipeline stands. Package runners documents its fields.
type Status struct {
	Transforms []TransformStatus
	Sources    []SourceStatus
	Unread     []Unread
}

// A TransformStatus is that of a step which judges elements.
type TransformStatus struct {
	Name         string
	Read         int64
	Outcomes     map[string]int64
	Healed       int64
	Watermark    time.Time
	Lag, Stalled time.Duration
	HeldBy       string
	Backlog      int64
}

// A SourceStatus is that of all the readers of a source.
type SourceStatus struct {
	Name              string
	Latest            time.Time
	HeldBy            string
	Backlog, Rejected int64
	Note              string
	Unavailable       bool
}

// An Unread counts the elements of an output that nothing reads.
type Unread struct {
	Name, Output string
	Count        int64
}

// A Judge has these outcomes even before it has counted any, so that Prometheus sees them rise from 0.
var outcomes = []string{"on_time", "corrected", Late, "duplicate", Rejected, Unwindowed}

// A partition is named once it has been empty for emptyFor, or silent for silentFor while another has gone as far ahead.
const emptyFor, silentFor = 3 * time.Second, time.Minute

// statusOf also gives the notes that call for a warning, by the name of their source.
func statusOf(steps []*watched, all notes, now time.Time) (status Status, alarms map[string]string) {
	sources, alarms := map[int]SourceStatus{}, map[string]string{}
	anyEvent := slices.ContainsFunc(steps, func(step *watched) bool { return greatestOf(all.of(step.number)) != nil })
	for _, step := range steps {
		own := all.of(step.number)
		switch step.Kind {
		case Source:
			source, alarming := sourceStatus(step.Name, own, anyEvent)
			sources[step.number], status.Sources = source, append(status.Sources, source)
			if alarming {
				alarms[step.Name] = source.Note
			}
		case PartOfSource:
			if at := slices.IndexFunc(status.Sources, func(s SourceStatus) bool { return s.Name == step.Name }); at >= 0 {
				status.Sources[at].Rejected += own.Asides[Rejected]
			}
		case Judge:
			status.Transforms = append(status.Transforms, transformStatus(step, own, sources, now))
		case Other:
		}
		for _, aside := range step.unread {
			if own.Asides[aside] > 0 {
				status.Unread = append(status.Unread, Unread{step.Name, aside, own.Asides[aside]})
			}
		}
	}
	return status, alarms
}

func greatestOf(source *stepNotes) (greatest *int64) {
	for _, reading := range source.Readings {
		if reading.Greatest != nil && (greatest == nil || *reading.Greatest > *greatest) {
			greatest = reading.Greatest
		}
	}
	return greatest
}

func timeOf(millis *int64) time.Time {
	if millis == nil {
		return time.Time{}
	}
	return time.UnixMilli(*millis).UTC()
}

// sourceStatus is told whether any source of the pipeline has had an event. Until then, an empty partition stops nothing.
func sourceStatus(name string, own *stepNotes, anyEvent bool) (status SourceStatus, alarming bool) {
	status = SourceStatus{Name: name, Backlog: -1}
	readings := slices.SortedFunc(maps.Values(own.Readings), func(a, b Reading) int {
		return cmp.Or(timeOf(a.Watermark).Compare(timeOf(b.Watermark)), cmp.Compare(a.Part, b.Part))
	})
	if len(readings) == 0 {
		return status, false
	}
	slowest, outage := readings[0], ""
	if len(readings) == slowest.Parts {
		status.Latest, status.HeldBy, status.Backlog = timeOf(slowest.Watermark), slowest.Slowest, 0
	}
	for _, reading := range readings {
		outage = cmp.Or(outage, reading.Outage)
		if status.Backlog >= 0 {
			status.Backlog = max(-1, status.Backlog+reading.Backlog)
		}
	}
	const remedy = "ReadOptions.IdleAfter leaves such a partition out"
	ahead := timeOf(greatestOf(own)).Sub(timeOf(slowest.Watermark))
	switch {
	case outage != "":
		status.Note, status.Unavailable = "connecting to "+outage, true
	case slowest.WaitsForEver && slowest.Watermark == nil && slowest.Quiet >= emptyFor && anyEvent:
		status.Note = fmt.Sprintf("the partition %s has had no event, so no window closes; %s", slowest.Slowest, remedy)
	case slowest.WaitsForEver && slowest.Quiet >= silentFor && ahead >= silentFor:
		status.Note = fmt.Sprintf("the partition %s has fallen silent, and keeps the windows of the others open; %s", slowest.Slowest, remedy)
	default:
		status.Note = slowest.Hold
		return status, false
	}
	return status, true
}

// transformStatus takes the watermark from the sources, as the step's own clock does.
func transformStatus(step *watched, own *stepNotes, sources map[int]SourceStatus, now time.Time) TransformStatus {
	status := TransformStatus{Name: step.Name, Read: own.Outcomes["read"], Outcomes: maps.Clone(own.Outcomes), Backlog: -1}
	status.Healed = own.Outcomes["healed"]
	delete(status.Outcomes, "read")
	delete(status.Outcomes, "healed") // Those are late too.
	for _, outcome := range outcomes {
		status.Outcomes[outcome] += 0
	}
	for i, number := range slices.Sorted(maps.Keys(step.delays)) {
		source := sources[number]
		watermark := source.Latest
		if !watermark.IsZero() {
			watermark = time.UnixMilli(watermark.UnixMilli() - step.delays[number]).UTC()
		}
		if i == 0 || watermark.Before(status.Watermark) {
			status.Watermark, status.HeldBy = watermark, source.HeldBy
		}
		if source.Backlog >= 0 {
			status.Backlog = max(0, status.Backlog) + source.Backlog
		}
	}
	if !status.Watermark.IsZero() {
		status.Lag = now.Sub(status.Watermark)
	}
	return status
}
