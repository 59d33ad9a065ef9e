package incremental

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

const indexExtension = ".index.json"

// An index says which input has been read, and where its rows are. The fields
// that JSON leaves out are of one run.
type index struct {
	Files     []indexedFile     `json:"files"`
	Chunks    []chunk           `json:"chunks"`
	TimeUnits map[string]string `json:"time_units,omitempty"`
	// Seen names the fields that some record has had.
	Seen []string `json:"seen,omitempty"`
	// Retired is what is left of the chunks and files that retention has let go.
	Retired retired `json:"retired,omitzero"`
	// Listed is the files outside results/ that the summary lists, which has the whole size of those that chunks share.
	Listed []folder.File `json:"-"`
	// Alike is the changed files that seem to repeat the records of others.
	Alike []likeness `json:"-"`
	// NewPacks is the shared files that the tasks of this run have written.
	NewPacks []folder.File `json:"-"`
}

// An indexedFile stays in the index when it is archived, and so keeps its chunks.
type indexedFile struct {
	Path    string `json:"path"`
	Size    int64  `json:"size"`
	Version string `json:"version"`
	// Last is the id of its last chunk, and Records is where that ends.
	Last    string `json:"last_chunk,omitempty"`
	Records int64  `json:"records,omitempty"`
	// Joined has the last chunk of each earlier part, if it was made by joining files.
	Joined []string `json:"joined,omitempty"`
	// GaveWay is the last chunk that it had until another file took its place. That content stays out under any new name or date.
	GaveWay string `json:"gave_way,omitempty"`
	// Former marks what the path held before. It is Undecided until it is known whether that was rotated or corrected.
	Former    bool `json:"former,omitempty"`
	Undecided bool `json:"undecided,omitempty"`
	// RepeatedIn is the file or partition whose later content may repeat its records, which then don't count again.
	RepeatedIn string `json:"repeated_in,omitempty"`
	// Vacated is the widest partition that lost all its files with this one or after it, and VacatedAt the commit that first
	// found one so.
	Vacated   string `json:"vacated,omitempty"`
	VacatedAt int    `json:"vacated_at,omitempty"`
	Present   bool   `json:"-"`
	// Emptied says that an earlier run left it undecided, because the path was empty.
	Emptied bool `json:"-"`
	// settled marks former content that is about to leave the index.
	settled bool
}

// A chunk is consecutive records of a file. Copies of the file share it.
type chunk struct {
	// ID hashes the file's columns and its records up to the chunk's last, which number End.
	ID     string `json:"id"`
	Parent string `json:"parent,omitempty"`
	End    int64  `json:"end"`
	// Name is the file that it was read from.
	Name string `json:"name"`
	// Unfinished marks a last line with no line end, which is a chunk of its own because it may yet grow.
	Unfinished bool `json:"unfinished,omitempty"`
	// Repeats says that it has records of an earlier copy of a rolling export, and no id that would tell them if both were read again.
	Repeats bool `json:"repeats,omitempty"`

	Tally      folder.Tally      `json:"tally"`
	RejectedBy folder.Rejections `json:"rejected_by,omitempty"`
	// Counts has the number of rows of each status.
	Counts  [statuses]int64 `json:"counts"`
	Joins   joinAccounts    `json:"joins,omitzero"`
	Times   scan.TimeSpan   `json:"times"`
	Cursors scan.TimeSpan   `json:"cursors"`
	// GreatestDropped is the greatest time of the records that a join or the report dropped, which a fill goes up to as well.
	GreatestDropped settings.Instant `json:"greatest_dropped,omitzero"`
	// LastArrival is known if its rows have their arrivals.
	LastArrival settings.Instant `json:"last_arrival,omitzero"`
	// Waiting is the cursor times of the pending rows that a later range may take.
	Waiting         scan.TimeSpan `json:"waiting,omitzero"`
	FirstLateLoaded int64         `json:"first_late_loaded,omitempty"`

	// KeptFrom is the time that retention counts from, if that is later than its events. Expired says that only its counts are left.
	KeptFrom settings.Instant `json:"kept_from,omitzero"`
	Expired  bool             `json:"expired,omitempty"`

	// Sample knows its records again in any order.
	Sample sample `json:"sample,omitempty"`

	Rows piece `json:"rows,omitzero"`
	// Columns has the checksums of the two columns of Rows that are read by themselves.
	Columns [2]folder.Checksum `json:"columns,omitzero"`
	// Status is empty while every row is pending.
	Status   piece `json:"status,omitzero"`
	Late     piece `json:"late,omitzero"`
	Rejected piece `json:"rejected,omitzero"`
	// Stored says that it has Events, if any has reached a join. Unusable has the lines of those that their matches reject.
	Stored   bool  `json:"stored,omitempty"`
	Events   piece `json:"events,omitzero"`
	Unusable piece `json:"unusable,omitzero"`

	// Number is its place in the index.
	Number int `json:"-"`
	// Fresh is where a chunk that is new in this run can be read.
	Fresh *freshChunk `json:"-"`
	// Combined may stand for its rows, and Whole says that it does in this run.
	Combined *combination `json:"-"`
	Whole    bool         `json:"-"`
	// New says that the run has read it.
	New bool `json:"-"`
	// Dropped says that no file holds it any more, and Selected that the run's range has looked at it.
	Dropped  bool `json:"-"`
	Selected bool `json:"-"`
	// Superseded says that it is dropped because another file has its events.
	Superseded bool `json:"-"`
	// Verdicts holds new statuses for some of its rows, and OldStatus is what Apply replaced.
	Verdicts  []spill.Segment `json:"-"`
	OldStatus *piece          `json:"-"`
	// OldRows is what Rejoin replaced.
	OldRows *piece `json:"-"`
	// NewlyExpired says that the run has set aside some of its rows as expired.
	NewlyExpired bool `json:"-"`
}

type freshChunk struct {
	Block       source.Block
	LinesBefore int64
}

func loadIndex(ctx context.Context, dir string, summary *folder.Summary) (x index, err error) {
	at := slices.IndexFunc(summary.Files, func(f folder.File) bool { return strings.HasSuffix(f.Path, indexExtension) })
	if at < 0 {
		return x, fmt.Errorf("%s is damaged: its summary lists no index; restore it from a backup, or name another --out", dir)
	}
	data, err := folder.ReadWhole(ctx, dir, summary.Files[at])
	if err != nil {
		return x, err
	}
	if err := json.Unmarshal(data, &x); err != nil {
		return x, fmt.Errorf("%s in %s is damaged: %w", summary.Files[at].Path, dir, err)
	}
	for i := range x.Chunks {
		x.Chunks[i].Number = i
	}
	numbers := x.byID()
	for i, file := range x.Files {
		x.Files[i].Emptied = file.Undecided
		if n, found := numbers[file.Last]; found { // Version 1 didn't record it.
			x.Files[i].Records = x.Chunks[n].End
		}
	}
	x.Listed = slices.DeleteFunc(slices.Clone(summary.Files), func(f folder.File) bool { return !belongsToIndex(f) })
	return x, x.Retired.decode()
}

func belongsToIndex(f folder.File) bool {
	return !f.In(folder.Results) && !f.HoldsLosses() && !f.HoldsFills() && f.Input == ""
}

func (x *index) write(ctx context.Context, run folder.Run) ([]folder.File, error) {
	x.Retired.encode()
	data, err := json.Marshal(x)
	if err != nil {
		return nil, err
	}
	w := run.CreateNamed(ctx, folder.State, 0, indexExtension)
	defer w.Discard()
	w.Buffer = append(w.Buffer, data...)
	w.Wrote()
	return folder.Close(w)
}

// byID numbers the chunks.
func (x *index) byID() map[string]int {
	numbers := make(map[string]int, len(x.Chunks))
	for i := range x.Chunks {
		numbers[x.Chunks[i].ID] = i
	}
	return numbers
}

// chunksOf gives the numbers of a file's chunks, but for those that retention has let go.
func (x *index) chunksOf(numbers map[string]int, file indexedFile) (chunks []int) {
	for _, last := range append([]string{file.Last}, file.Joined...) {
		for n, found := numbers[last]; found; n, found = numbers[x.Chunks[n].Parent] {
			chunks = append(chunks, n)
		}
	}
	return chunks
}

// heldBy marks the chunks of some of the files.
func (x *index) heldBy(wanted func(indexedFile) bool) []bool {
	held, numbers := make([]bool, len(x.Chunks)), x.byID()
	for _, file := range x.Files {
		if wanted(file) {
			for _, n := range x.chunksOf(numbers, file) {
				held[n] = true
			}
		}
	}
	return held
}

// accounts adds up those of all chunks that there have been.
func (x *index) accounts() accounts {
	all := x.Retired.Accounts
	all.RejectedBy = maps.Clone(all.RejectedBy)
	for i := range x.Chunks {
		all.add(&x.Chunks[i])
	}
	return all
}

// count sets a summary's outcomes.
func (x *index) count(s *folder.Summary) {
	all := x.accounts()
	s.LateSentExpired, s.Arrivals = x.Retired.Accounts.Counts[lateSent], folder.Arrivals{}
	for i := range x.Chunks {
		if c := &x.Chunks[i]; c.Expired {
			s.LateSentExpired += c.Counts[lateSent]
		}
		s.Arrivals.Add(folder.Arrivals{Last: x.Chunks[i].LastArrival})
	}
	counts := all.Counts
	s.Tally, s.RejectedBy, s.Expired = all.Tally, all.RejectedBy, counts[expired]
	s.Pending, s.NoSession, s.LateSent, s.LateLoaded = counts[pending], counts[noSession], counts[lateSent], counts[lateLoaded]
	s.OverLong, s.Duplicate, s.Counted = counts[overLong], counts[duplicate], counts[counted]
	all.Joins.adjust(s)
}

// store packs the chunks' files, writes the index, and lists them all in a summary that has only its results.
func (x *index) store(ctx context.Context, run folder.Run, s *folder.Summary, thorough bool) error {
	for _, kind := range pieceKinds {
		files, err := x.pack(ctx, run, kind, thorough)
		if err != nil {
			return err
		}
		s.Files = append(s.Files, files...)
	}
	written, err := x.write(ctx, run)
	s.Files = append(s.Files, written...)
	return err
}
