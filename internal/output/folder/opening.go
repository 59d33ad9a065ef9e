package folder

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// These end the names of a live job's files about its first windows.
const (
	// OpeningExtension is that of the record of the events that the job has counted before [Opening.RecordsBefore].
	OpeningExtension = ".opening"
	// SupplyExtension is that of events which a backfill has left for the job to add to its open windows.
	SupplyExtension = ".supply"
)

// An Opening is what a live job knows of the events from before it started, which its first windows may lack.
type Opening struct {
	// First is the time of the first event, of the input in which that is latest.
	First settings.Instant `json:"first_event,omitzero"`
	// Skipped says that the job is known to have missed some. A window that starts before PartialBefore may then lack them.
	Skipped       bool             `json:"skipped,omitempty"`
	PartialBefore settings.Instant `json:"partial_before,omitzero"`
	// RecordsBefore is later than any event from before the start. It is known for as long as a backfill can complete open windows.
	RecordsBefore settings.Instant `json:"records_before,omitzero"`
	// Completed has the windows that a backfill has completed while they were open, and Completing those whose events the job has yet to add.
	Completed  []Range `json:"completed,omitempty"`
	Completing []Range `json:"completing,omitempty"`
}

// HasPartialRows reports whether the folder's rows say if they are partial.
func (s *Summary) HasPartialRows() bool { return s.Opening != nil && s.Opening.Skipped }

// WholeRanges gives those whose windows aren't partial, though they start before the job did.
func (s *Summary) WholeRanges() []Range { return slices.Concat(s.Backfilled, s.Opening.Completed) }

// IsPartial reports whether a window may lack events from before the job started.
func (s *Summary) IsPartial(window eventtime.Window) bool {
	return s.HasPartialRows() && window.Start < s.Opening.PartialBefore.Millis && !InAny(s.WholeRanges(), window)
}

// An OpeningEvent stands for an event in that record. Events with the same Place have the same id, or with none the same key and time.
type OpeningEvent struct {
	Place, Values uint64
}

// OpeningEventOf takes an event's encoded key and values. Its id may be zero.
func OpeningEventOf(id wire.Hash, key []byte, t int64, values []byte) OpeningEvent {
	if id != (wire.Hash{}) {
		return OpeningEvent{Place: id.Lo}
	}
	return OpeningEvent{xxh3.HashSeed(key, uint64(t)), xxh3.Hash(values)}
}

// Append appends it for [EachOpeningEvent].
func (e OpeningEvent) Append(dst []byte) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, e.Place), e.Values)
}

// EachOpeningEvent visits all of a folder's record.
func EachOpeningEvent(ctx context.Context, dir string, summary *Summary, visit func(OpeningEvent)) error {
	for _, file := range summary.Files {
		if !file.Holds(OpeningExtension) {
			continue
		}
		data, err := ReadWhole(ctx, dir, file)
		if err != nil {
			return err
		}
		for r := wire.NewReader(data); r.More(); {
			visit(OpeningEvent{r.Fixed(), r.Fixed()})
		}
	}
	return nil
}
