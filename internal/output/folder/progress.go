package folder

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// ProgressVersion covers Progress and the journal's layout. Version 2 gave batches a Position, and added logs.
// Version 3 gave the journal's files checksums.
const ProgressVersion = 3

// Progress is the member "live" of summary.json.
type Progress struct {
	Version   int    `json:"version"`
	Folder    string `json:"folder"`
	Journaled bool   `json:"journaled"`
	Shards    int    `json:"shards"`
	Topics    Topics `json:"topics"`
	// Horizon and Before are the job's.
	Horizon settings.Duration `json:"horizon,omitempty"`
	// IdleAfter is too, if the job is grouped, since its results then depend on that.
	IdleAfter settings.Duration `json:"idle_after,omitempty"`
	Before    windowing.Earlier `json:"before_change,omitzero"`

	Watermark settings.Instant `json:"watermark"`
	// A file of late events that Waits can be replayed once its To is no later than DeadBefore.
	DeadBefore settings.Instant `json:"dead_before"`
	// Open counts the windows of time that are open and hold events, or the open sessions.
	Open int64 `json:"open_windows"`
	// Due is the watermark at which the next window closes or dies.
	Due settings.Instant `json:"due"`
	// Accumulators counts those of all keys and windows that are alive.
	Accumulators int64 `json:"accumulators"`
	// Keys and IDs count those in memory.
	Keys int64 `json:"keys"`
	IDs  int64 `json:"ids"`
	Condition
	// Backlog is how much the source had left to read at the last commit.
	Backlog     int64            `json:"backlog"`
	CommittedAt settings.Instant `json:"committed_at,omitzero"`
	// StalledSince is when the job first read events without the watermark moving on, and ReadAt when it last read any.
	StalledSince settings.Instant `json:"stalled_since,omitzero"`
	ReadAt       settings.Instant `json:"read_at,omitzero"`
	// Offsets says how far each partition of a log has been read.
	Offsets []Offset `json:"offsets,omitempty"`
	Notes   Notes    `json:"notes,omitzero"`
	// RecentTimes has those of the last events, by which retention goes. HeldSince is since when that has waited for a replay.
	RecentTimes []byte           `json:"recent_times,omitempty"`
	HeldSince   settings.Instant `json:"retention_held_since,omitzero"`
	// Store is nil unless the job has a join or versions.
	Store *Store `json:"store,omitempty"`
	// Ended says that the source has ended and every window has closed, and Finished that a command has seen so.
	Ended    bool `json:"ended,omitempty"`
	Finished bool `json:"finished,omitempty"`
	// Unprinted is the last commit's results, which a crash may have kept from the job's watchers.
	Unprinted []File `json:"unprinted,omitempty"`
	// FinalPosition is the source's once the job has finished, and has no journal any more.
	FinalPosition []byte `json:"final_position,omitempty"`
	// KafkaConfig is the path of the file with which a replay publishes.
	KafkaConfig string `json:"kafka_config,omitempty"`

	// Epoch tells the source's latest start. Batch is the last that was committed, and Checkpoint the last of those
	// after which the shards were stored.
	Epoch      int64 `json:"epoch,omitempty"`
	Batch      int64 `json:"batch,omitempty"`
	Checkpoint int64 `json:"checkpoint,omitempty"`
	// Submitted says that Dataflow has taken the job.
	Submitted bool `json:"submitted,omitempty"`
	// Recent names the latest commits of a job without a journal, so that a retried one is known.
	Recent []string `json:"recent,omitempty"`
	// Such commits come in any order. All up to the number Landed are in, and Ahead holds the DeadBefore of later ones.
	Landed int64                      `json:"landed,omitempty"`
	Ahead  map[int64]settings.Instant `json:"ahead,omitempty"`
	// Merged holds the files that were merged into others. They stay a while, for those who are reading them.
	Merged []retiredFiles `json:"merged,omitempty"`
}

// ProgressOf gives the progress of a live folder. That of any other is zero.
func ProgressOf(summary *Summary) (progress Progress, err error) {
	if summary.Kind != KindLive {
		return progress, nil
	}
	if err := json.Unmarshal(summary.Live, &progress); err != nil {
		return progress, fmt.Errorf("the live part of summary.json is damaged: %w", err)
	}
	if progress.Version < 1 || progress.Version > ProgressVersion {
		return progress, fmt.Errorf("the folder's live state has version %d, and this program reads %d; upgrade tidemark", progress.Version, ProgressVersion)
	}
	return progress, nil
}

// StoreIn makes it a summary's.
func (p *Progress) StoreIn(summary *Summary) (err error) {
	summary.Live, err = json.Marshal(p)
	return err
}

// Stalled is for how long events have been read while the watermark stood still. It doesn't grow while none come.
func (p *Progress) Stalled() time.Duration {
	if !p.StalledSince.Known {
		return 0
	}
	return time.Duration(p.ReadAt.Millis-p.StalledSince.Millis) * time.Millisecond
}

// Topics holds the addresses of sinks. Each may be empty.
type Topics struct {
	Results  string `json:"results,omitempty"`
	Late     string `json:"late,omitempty"`
	Rejected string `json:"rejected,omitempty"`
}

// Of gives the address that a file goes to.
func (t Topics) Of(file File) string {
	return map[Area]string{Results: t.Results, Late: t.Late, Rejected: t.Rejected}[file.Area()]
}

// retiredLife is how long a file that is no longer listed stays, for those who read the summary before.
const retiredLife = time.Minute

type retiredFiles struct {
	Until settings.Instant `json:"until"`
	Paths []string         `json:"paths"`
}

// Retire records that files are no longer listed, and gives those of earlier calls that nobody can still be reading.
func (p *Progress) Retire(files []File, now time.Time) (unused []File) {
	for len(p.Merged) > 0 && p.Merged[0].Until.Millis <= now.UnixMilli() {
		for _, path := range p.Merged[0].Paths {
			unused = append(unused, File{Path: path})
		}
		p.Merged = p.Merged[1:]
	}
	retired := retiredFiles{Until: settings.InstantOf(now.Add(retiredLife))}
	for _, file := range files {
		retired.Paths = append(retired.Paths, file.Path)
	}
	p.Merged = append(p.Merged, retired)
	return unused
}
