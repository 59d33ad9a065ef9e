package folder

import (
	"cmp"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// These end the names of the files of package store. All but changes and listings are segments.
const (
	EventsExtension  = ".events"
	RecordsExtension = ".records"
	RulingsExtension = ".rulings"
	ChangesExtension = ".changes"
	TableExtension   = ".table"
	ListingExtension = ".tablelist"
)

// Holds reports whether it is a file of state/ with an extension.
func (f File) Holds(extension string) bool {
	return f.In(State) && strings.HasSuffix(f.Path, extension)
}

// IsSegment reports whether it has a live job's stored entries.
func (f File) IsSegment() bool {
	return f.Holds(EventsExtension) || f.Holds(RecordsExtension) || f.Holds(RulingsExtension)
}

// A Store is what a live folder knows of its stored events, besides their files.
type Store struct {
	// Sides has one for each join.
	Sides []Side `json:"sides,omitempty"`
	// Stale has the windows whose rows may be other than the stored events give. With sessions it has times.
	Stale windowing.Spans `json:"stale,omitempty"`
	// Late has the windows that lack a late event, and that a replay computes again once they are dead.
	Late windowing.Spans `json:"late,omitempty"`
	// Recomputed has the windows that are alive and have been stale. Their panes come from the stored events.
	Recomputed windowing.Spans `json:"recomputed,omitempty"`
	// Released is the time from which events still wait for the other input of a join.
	Released settings.Instant `json:"released,omitzero"`
	// EverDead is the greatest that DeadBefore has been. Sessions, and watermarks for each key, can move that back.
	EverDead settings.Instant `json:"ever_dead,omitzero"`
	// Replays counts those that have committed, and Replayed is the last batch that one has seen.
	Replays  int64 `json:"replays,omitempty"`
	Replayed int64 `json:"replayed_batch,omitempty"`
	// Replaced has the times whose events a backfill has replaced.
	Replaced []Replacement `json:"replaced,omitempty"`
}

// Spec gives that of a stage of the job.
func (s *Store) Spec(reading settings.Reading, stage record.Stage) record.Spec {
	spec := record.Spec{Reading: reading, Stage: stage}
	for _, side := range s.Sides {
		spec.JoinTables, spec.UnitBySize = append(spec.JoinTables, record.JoinTable{Self: side.Self}), spec.UnitBySize || side.UnitBySize
	}
	return spec
}

// A SideKind says how a live job reads the other input of a join.
type SideKind string

// Every worker has the whole of a table. The records of a stream are dealt out by key, and events wait for them.
const (
	FileTable  SideKind = "file_table"
	TopicTable SideKind = "topic_table"
	// OwnStream is the job's own input, which is fetched once.
	OwnStream   SideKind = "own_stream"
	OtherStream SideKind = "stream"
)

// IsStream is false for a table.
func (k SideKind) IsStream() bool { return k == OwnStream || k == OtherStream }

// A Side is the other input of a live job's join.
type Side struct {
	Kind SideKind `json:"kind"`
	// Self says that some of its records are events of the job too, and UnitBySize is as in record.Spec.
	Self       bool `json:"self,omitempty"`
	UnitBySize bool `json:"unit_by_size,omitempty"`
	// Table is the path in the folder of a table's listing.
	Table string `json:"table,omitempty"`
	// These are for the notes: how events have fared, the key of one record, and the fields that no record has had.
	Counts  record.JoinCounts `json:"counts,omitzero"`
	Key     []string          `json:"key,omitempty"`
	Missing []string          `json:"missing,omitempty"`
}

// A Serial is the place of a stored entry in the order of arrival. A job's batch n is Batch 2n, and what a replay or a backfill
// stores after it is 2n+1.
type Serial struct {
	Batch int64 `json:"batch"`
	N     int64 `json:"n"`
}

// Compare orders serials.
func (s Serial) Compare(other Serial) int {
	return cmp.Or(cmp.Compare(s.Batch, other.Batch), cmp.Compare(s.N, other.N))
}

// A Replacement hides the entries of some times that came before a serial.
type Replacement struct {
	// Input names the join whose records they are. It is empty for the job's own events.
	Input  string           `json:"input,omitempty"`
	Times  eventtime.Window `json:"times"`
	Before Serial           `json:"before"`
}
