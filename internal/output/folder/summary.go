// Package folder is the output folder, a stored format that docs/formats.md describes.
//
// Files are written under names that no other run uses, and count only once
// summary.json lists them. Replacing that file, in one write, is the commit.
package folder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// FormatVersion covers summary.json and every file that it lists.
const FormatVersion = 4

// SummaryFile is the file whose replacement commits a run.
const SummaryFile = "summary.json"

// ReasonExpired is the reason in late/ of an event whose window retention has let go.
const ReasonExpired = "expired"

// A Kind is the command that made a folder.
type Kind string

// The kinds.
const (
	KindWindow      Kind = "window"
	KindLive        Kind = "live"
	KindIncremental Kind = "incremental"
)

// An Area is a subfolder.
type Area string

// The areas.
const (
	Results  Area = "results"
	Late     Area = "late"
	Rejected Area = "rejected"
	State    Area = "state"
)

var areas = []Area{Results, Late, Rejected, State}

// A Summary is summary.json.
type Summary struct {
	FormatVersion int  `json:"format_version"`
	Kind          Kind `json:"kind"`
	// ID stays for as long as the folder does, whatever replaces its results. Runs tells its commits from a copy's.
	ID   string `json:"folder_id"`
	Runs string `json:"runs"`
	// Run is the id of the last run that committed, and Generation counts the commits.
	Run        string `json:"run"`
	Generation int    `json:"generation"`
	// CommittedAt is the real time of the last commit.
	CommittedAt settings.Instant `json:"committed_at,omitzero"`
	// Lineage changes whenever the results no longer follow on from the earlier ones, so that a copy must be replaced.
	Lineage  string       `json:"lineage"`
	Inputs   []string     `json:"inputs"`
	Settings settings.Job `json:"settings"`
	// WorkDir is where the relative paths of Inputs and Settings start.
	WorkDir string `json:"working_folder,omitempty"`

	Tally
	// An incremental folder has Batches, and any other has Verdicts.
	*Verdicts
	*Batches
	// Windows is the number of rows that show gives.
	Windows int64 `json:"windows"`
	// Replayed is how many of the late events replay has folded in.
	Replayed int64 `json:"replayed"`
	// ReplayedDuplicate is the part of Replayed that was dropped, as copies of events that count already.
	ReplayedDuplicate int64 `json:"replayed_duplicate,omitempty"`
	// SessionsJoined is the commit up to which replay has joined a live job's sessions to those that it made itself.
	SessionsJoined int        `json:"sessions_joined,omitempty"`
	RejectedBy     Rejections `json:"rejected_by,omitempty"`
	LargestJump    *Jump      `json:"largest_watermark_jump,omitempty"`
	Warnings       []string   `json:"warnings,omitempty"`
	// Expired counts the events that came for windows which retention had let go: those that start before ExpiredBefore.
	// It is an outcome of incremental runs, and in a live folder a part of Late.
	Expired       int64            `json:"expired,omitempty"`
	ExpiredBefore settings.Instant `json:"expired_before,omitzero"`
	// AcceptedLoss is how many of the events that [Summary.Lost] counts an operator has accepted as lost.
	AcceptedLoss int64 `json:"accepted_loss,omitempty"`
	// Joins has each join by its name. Heals says that the next replay takes the states in [Summary.Healed] for the results.
	Joins map[string]JoinSummary `json:"joins,omitempty"`
	Heals bool                   `json:"heals,omitempty"`
	// FilledUntil is the greatest event time, in a job with a fill.
	FilledUntil settings.Instant `json:"filled_until,omitzero"`
	// Backfilled is the ranges that have been computed from an archive.
	Backfilled []Range `json:"backfilled,omitempty"`
	// Forgotten is the values that have been erased, and that later runs leave out.
	Forgotten Erasures `json:"forgotten,omitempty"`
	// Delays is set if the files include a record of delays.
	Delays *Delays `json:"delays,omitempty"`
	// Arrivals is set if a live or incremental job knows when its events arrived.
	Arrivals Arrivals `json:"arrivals,omitzero"`
	// Opening is nil unless it is a live folder that was made in format 4.
	Opening *Opening `json:"opening,omitempty"`
	// OfTimes says, for each min and max that has had a value, whether that was a time.
	OfTimes map[string]bool `json:"of_times,omitempty"`
	// LastEventAt is the real time of the last commit that brought an event, or else of the first. LastRecordAt is that of the
	// last that brought a record, whatever became of it.
	LastEventAt  settings.Instant `json:"last_event_at,omitzero"`
	LastRecordAt settings.Instant `json:"last_record_at,omitzero"`
	// Live is what a live run needs to resume.
	Live json.RawMessage `json:"live,omitempty"`

	// Files is the committed files. Panes are applied in this order.
	Files []File `json:"files"`
}

// A Tally holds the outcomes that every command has.
type Tally struct {
	Read      int64 `json:"read"`
	Filtered  int64 `json:"filtered"`
	Rejected  int64 `json:"rejected"`
	Duplicate int64 `json:"duplicate"`
}

// Add adds other's counts.
func (t *Tally) Add(other Tally) {
	*t = Tally{t.Read + other.Read, t.Filtered + other.Filtered, t.Rejected + other.Rejected, t.Duplicate + other.Duplicate}
}

// Events counts the records that are neither filtered nor rejected. It is no method, since the public summary would have it too.
func Events(t Tally) int64 { return t.Read - t.Filtered - t.Rejected }

// Wanted counts the records that the filter didn't drop. Every share of late or rejected records is a share of these.
func Wanted(t Tally) int64 { return t.Read - t.Filtered }

// Verdicts holds the outcomes that a watermark decides.
type Verdicts struct {
	OnTime     int64 `json:"on_time"`
	Corrected  int64 `json:"corrected"`
	Late       int64 `json:"late"`
	Unwindowed int64 `json:"unwindowed"`
}

// Add adds other's counts.
func (v *Verdicts) Add(other Verdicts) {
	*v = Verdicts{v.OnTime + other.OnTime, v.Corrected + other.Corrected, v.Late + other.Late, v.Unwindowed + other.Unwindowed}
}

// CountIn counts one event.
func CountIn(v *Verdicts, outcome windowing.Outcome) {
	switch outcome {
	case windowing.OnTime:
		v.OnTime++
	case windowing.Corrected:
		v.Corrected++
	case windowing.Late:
		v.Late++
	case windowing.Unwindowed:
		v.Unwindowed++
	}
}

// Batches holds the outcomes and the position of incremental runs.
type Batches struct {
	Pending    int64 `json:"pending"`
	NoSession  int64 `json:"no_session"`
	LateSent   int64 `json:"late_sent"`
	LateLoaded int64 `json:"late_loaded"`
	OverLong   int64 `json:"over_long"`
	Counted    int64 `json:"counted"`
	// LateSentExpired is the part of LateSent whose records retention has dropped, so that no replay can add them.
	LateSentExpired int64 `json:"late_sent_expired,omitempty"`
	// Sessions is 0 for a report.
	Sessions int64            `json:"sessions"`
	Cursor   settings.Instant `json:"cursor"`
	// SessionsRedone, which for a report counts windows, and FilesRead are of the last run.
	SessionsRedone int64                `json:"sessions_redone"`
	FilesRead      int                  `json:"files_read"`
	Schedule       settings.Incremental `json:"incremental"`
}

// An Outcome is a name in summary.json, and its count.
type Outcome struct {
	Name  string
	Count int64
}

// Outcomes lists the counts that add up to Read.
func (s *Summary) Outcomes() []Outcome {
	var own []Outcome
	if s.Batches != nil {
		own = []Outcome{
			{"counted", s.Counted}, {"pending", s.Pending}, {"no_session", s.NoSession},
			{"late_sent", s.LateSent}, {"late_loaded", s.LateLoaded}, {"over_long", s.OverLong}, {"expired", s.Expired},
		}
	} else if s.Verdicts != nil {
		own = []Outcome{{"on_time", s.OnTime}, {"corrected", s.Corrected}, {"late", s.Late}, {"unwindowed", s.Unwindowed}}
	}
	return append(own, Outcome{"duplicate", s.Duplicate}, Outcome{"rejected", s.Rejected}, Outcome{"filtered", s.Filtered})
}

// Counts gives Read and the outcomes by name.
func (s *Summary) Counts() map[string]int64 {
	counts := map[string]int64{"read": s.Read}
	for _, outcome := range s.Outcomes() {
		counts[outcome.Name] = outcome.Count
	}
	return counts
}

// CheckTotal fails unless every record read has one outcome.
func (s *Summary) CheckTotal() error {
	var total int64
	for _, outcome := range s.Outcomes() {
		total += outcome.Count
	}
	if total != s.Read {
		return fmt.Errorf("%d records were read, but %d have an outcome, so nothing is committed; this is a fault in Tidemark: %v", s.Read, total, s.Outcomes())
	}
	return nil
}

// HasSessionIDs reports whether the results are sessions with an id from the input, and not windows.
func (s *Summary) HasSessionIDs() bool { return s.Kind == KindIncremental && s.Settings.Window == "" }

// Rejections counts rejected records by reason.
type Rejections map[record.Reason]int64

// Add adds other's counts.
func (r *Rejections) Add(other Rejections) {
	for reason, n := range other {
		if *r == nil {
			*r = Rejections{}
		}
		(*r)[reason] += n
	}
}

// Commonest gives the reason with the highest count.
func (r Rejections) Commonest() (commonest record.Reason) {
	for reason, n := range r {
		if n > r[commonest] || n == r[commonest] && reason < commonest {
			commonest = reason
		}
	}
	return commonest
}

// A Jump is one event's move of the watermark.
type Jump struct {
	Millis int64 `json:"ms"`
	// To is the greatest event time after it.
	To     settings.Instant `json:"to"`
	Source Source           `json:"source"`
}

// A Source is where a record came from: a file and line, a message, or an offset in a topic.
type Source struct {
	File      string `json:"file,omitempty"`
	Line      int64  `json:"line,omitempty"`
	MessageID string `json:"message_id,omitempty"`
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition,omitempty"`
	Offset    int64  `json:"offset,omitempty"`
}

// MarshalJSON writes the members of the source's kind, though they be zero.
func (s Source) MarshalJSON() ([]byte, error) { return appendSourceObject(nil, s), nil }

func (s Source) String() string {
	if s.Topic != "" {
		return fmt.Sprintf("%s/%d@%d", s.Topic, s.Partition, s.Offset)
	}
	if s.File == "" {
		return "message " + s.MessageID
	}
	return fmt.Sprintf("%s:%d", s.File, s.Line)
}

// A File is a committed file.
type File struct {
	// Path is inside the folder, with slashes.
	Path    string   `json:"path"`
	Bytes   int64    `json:"bytes"`
	Records int64    `json:"records"`
	CRC32C  Checksum `json:"crc32c,omitempty"`
	// From and To bound the windows that its records are about.
	From settings.Instant `json:"from,omitzero"`
	To   settings.Instant `json:"to,omitzero"`
	// Input names the join whose late or rejected records it holds.
	Input string `json:"input,omitempty"`
	// Causes has, for the results of a run on files, what that run took in. See [Causes].
	Causes string `json:"causes,omitempty"`
	// Replayed marks a file of late events that are now in the results.
	Replayed bool `json:"replayed,omitempty"`
	// In a live folder, Waits marks a file of late events whose windows weren't dead
	// yet, and Unpublished a file that has still to be sent to its topic.
	Waits       bool `json:"waits,omitempty"`
	Unpublished bool `json:"unpublished,omitempty"`
	// Expired marks a live folder's file of late events that no replay can add any more.
	Expired bool `json:"expired,omitempty"`
	// Commit is the number of the commit that first listed it. In a Compacted file of results each line has its own, and
	// this is the latest of those.
	Commit      int              `json:"commit,omitempty"`
	CommittedAt settings.Instant `json:"committed_at,omitzero"`
	Compacted   bool             `json:"compacted,omitempty"`
	// HistoryFrom is the earliest commit whose results a compacted file can give. That is its first, unless HistoryDropped.
	HistoryFrom    Moment `json:"history_from,omitzero"`
	HistoryDropped bool   `json:"history_dropped,omitempty"`
}

// A Moment is a commit and its real time.
type Moment struct {
	Commit int              `json:"commit"`
	At     settings.Instant `json:"at,omitzero"`
}

// Later gives the later of the two.
func (m Moment) Later(other Moment) Moment {
	if other.Commit > m.Commit {
		return other
	}
	return m
}

// Bounds is From to To, or all time.
func (f File) Bounds() eventtime.Window {
	return eventtime.Window{Start: f.From.Or(eventtime.BeginningOfTime), End: f.To.Or(eventtime.EndOfTime)}
}

// In reports whether the file is in an area.
func (f File) In(area Area) bool { return strings.HasPrefix(f.Path, string(area)+"/") }

// FilesIn gives an area's files, in order.
func (s *Summary) FilesIn(area Area) (files []File) {
	for _, file := range s.Files {
		if file.In(area) {
			files = append(files, file)
		}
	}
	return files
}

// Drop takes some files out of the list, and gives them.
func (s *Summary) Drop(drops func(File) bool) (dropped []File) {
	s.Files = slices.DeleteFunc(s.Files, func(file File) bool {
		if drops(file) {
			dropped = append(dropped, file)
			return true
		}
		return false
	})
	return dropped
}

// ErrNoSummary reports a folder in which no run has committed.
var ErrNoSummary = errors.New("it has no summary.json, so it isn't the output of a finished run")

// Load reads a folder's summary.
func Load(ctx context.Context, dir string) (*Summary, error) {
	data, err := storage.ReadFile(ctx, storage.Join(dir, SummaryFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", dir, ErrNoSummary)
	} else if err != nil {
		return nil, err
	}
	return parseSummary(dir, data)
}

func parseSummary(dir string, data []byte) (*Summary, error) {
	where := storage.Join(dir, SummaryFile)
	var version struct {
		Number int `json:"format_version"`
	}
	if err := json.Unmarshal(data, &version); err != nil {
		return nil, fmt.Errorf("%s is damaged, or not Tidemark's: %w", where, err)
	}
	if version.Number > FormatVersion {
		return nil, fmt.Errorf("%s has format version %d, which is newer than this program's %d; upgrade tidemark", where, version.Number, FormatVersion)
	} else if version.Number < 1 {
		return nil, fmt.Errorf("%s has no format_version, so it is not Tidemark's", where)
	}
	if err := checkSummary(where, data, version.Number); err != nil {
		return nil, err
	}
	summary := new(Summary)
	if err := json.Unmarshal(data, summary); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", where, err)
	}
	if summary.Kind == KindIncremental && summary.Batches == nil || summary.Kind != KindIncremental && summary.Verdicts == nil {
		return nil, fmt.Errorf("%s is damaged: it lacks its counts", where)
	}
	for _, file := range summary.Files {
		if !fs.ValidPath(file.Path) || !isManaged(path.Clean(file.Path)) {
			return nil, fmt.Errorf("%s is damaged: it lists %q, which is no file of an output folder", where, file.Path)
		}
	}
	if summary.FormatVersion == 1 {
		summary.migrate()
	}
	if summary.ID == "" {
		summary.identify()
	}
	return summary, nil
}
