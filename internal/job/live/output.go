package live

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// instant gives a watermark as a time that can be written. Those outside stand for none yet, and for a drained job.
func instant(t int64) settings.Instant {
	if t < eventtime.EarliestTime {
		return settings.Instant{}
	}
	return settings.At(min(t, eventtime.LatestTime))
}

// lastCommits holds the Progress of each run's last commit in this process. A source that shares the process with the
// commits learns of them from here, sooner and more cheaply than from the folder.
var lastCommits sync.Map

func loadProgress(ctx context.Context, dir string) (folder.Progress, error) {
	summary, err := folder.Load(ctx, dir)
	if err != nil {
		return folder.Progress{}, err
	}
	return folder.ProgressOf(summary)
}

// output gives the job's folder. On Dataflow the first commit may come before the launcher has written a summary.
func (j Job) output() folder.Live {
	output := folder.Live{Run: j.Run, ID: j.Folder}
	if !j.host().Ordered() && j.Run.Base == "" {
		output.First = j.firstSummary
	}
	return output
}

// update commits a change to the folder's summary and progress. Edit may be called again.
func (j Job) update(ctx context.Context, edit func(*folder.Summary, *folder.Progress) error) (*folder.Summary, error) {
	return j.output().Update(ctx, func(summary *folder.Summary, progress *folder.Progress) error {
		progress.KafkaConfig = j.Options.KafkaConfig
		return edit(summary, progress)
	})
}

func (j Job) firstSummary() *folder.Summary {
	var store *folder.Store
	if compiled, _ := plan.Of(j.Settings); compiled.Stores() { // The job has been compiled.
		store = &folder.Store{Sides: j.Sides}
	}
	live, _ := json.Marshal(folder.Progress{
		Version: folder.ProgressVersion, Folder: j.Folder, Journaled: j.Host == Journal, Shards: j.Shards, Topics: j.Topics,
		Backlog: -1, Horizon: settings.Duration(j.Horizon), Store: store,
	})
	return &folder.Summary{
		Kind: folder.KindLive, Inputs: j.Inputs, Settings: j.Settings, Verdicts: new(folder.Verdicts), Forgotten: j.Forgotten, Live: live, Opening: new(folder.Opening),
	}
}
