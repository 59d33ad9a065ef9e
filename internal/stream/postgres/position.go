package postgres

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// positionsName is the table, beside those that sync keeps, that says how far each has come.
const positionsName = "tidemark_sync"

// positionVersion covers a position and the layout of the table that it describes. Version 2 added timing and missed, and
// version 3 the folder and its run.
const positionVersion = 3

// A position is the commit that a table equals.
type position struct {
	Version int `json:"version"`
	// Folder is the id of the folder that the table belongs to. Dir is where that was, for people.
	Folder  string `json:"folder"`
	Dir     string `json:"dir"`
	Lineage string `json:"lineage"`
	// Commit and Run name the commit. See [folder.RunOf]. Read is how many records the folder had read by then.
	Commit      int              `json:"commit"`
	Run         int64            `json:"run"`
	CommittedAt settings.Instant `json:"committed_at"`
	Read        int64            `json:"read"`
	// Missed stands for the late events that the column missed counts.
	Missed string `json:"missed,omitempty"`
	// Whole counts the ranges that the column partial goes by.
	Whole int `json:"whole,omitempty"`
	// Altered says that the table's columns have changed, and that its rows are yet to follow. Added names the new ones.
	Altered bool     `json:"altered,omitempty"`
	Added   []string `json:"added,omitempty"`
	// Computed has the expression of each computed column, by its name in the table. That of a column which stays only
	// for a view is empty.
	Computed map[string]string `json:"computed,omitempty"`
	// Files has the files that a table of late events holds, and whether each was replayed.
	Files map[string]bool `json:"files,omitempty"`
	// Pipeline is nil unless the table is that of a library's pipeline. It then has no folder.
	Pipeline *owner `json:"pipeline,omitempty"`
	// Refusal is the server's reason, if it has refused a sync since.
	Refusal string `json:"refusal,omitempty"`
}

func positionOf(dir string, summary *folder.Summary) position {
	run, _ := folder.RunOf(summary, summary.Generation) // The last is always listed.
	whole := 0
	if summary.HasPartialRows() {
		whole = len(summary.WholeRanges())
	}
	return position{
		Whole: whole, Version: positionVersion, Folder: summary.ID, Dir: dir, Lineage: summary.Lineage,
		Commit: summary.Generation, Run: run, CommittedAt: summary.CommittedAt, Read: summary.Read,
	}
}

// standsFor reports whether a table that gains nothing may keep the position in place of a later one. Another run's must
// be stored, because a folder lists only its latest runs.
func (p position) standsFor(later position) bool {
	return p.Version == later.Version && p.Run == later.Run && p.Refusal == ""
}

// belongsTo goes by the lineage if the position is from before folders had ids.
func (p position) belongsTo(summary *folder.Summary) bool {
	return p.Pipeline == nil && (cmp.Or(p.Folder, p.Lineage) == summary.ID || p.Lineage == summary.Lineage)
}

// leadsTo reports whether a summary's results follow on from the position.
func (p position) leadsTo(summary *folder.Summary) bool {
	if p.Lineage != summary.Lineage || p.Commit > summary.Generation {
		return false
	}
	if p.Version >= 3 {
		run, listed := folder.RunOf(summary, p.Commit)
		return listed && run == p.Run
	}
	// An older position has only its time to tell it from another commit with that number.
	return !slices.ContainsFunc(summary.Files, func(file folder.File) bool {
		return file.Commit < p.Commit && file.CommittedAt.Millis > p.CommittedAt.Millis || file.Commit == p.Commit && file.CommittedAt != p.CommittedAt
	})
}

// isAheadOf reports whether the table has come further than a copy of its folder. A job commits even when it has read
// nothing, so a copy that reached the table's number only afterwards must also have read as much.
func (p position) isAheadOf(summary *folder.Summary) bool {
	if p.Commit > summary.Generation {
		return true
	}
	run, listed := folder.RunOf(summary, p.Commit)
	return listed && run > p.Run && summary.Read < p.Read
}

// An OtherFolderError refuses a table that another folder has made.
type OtherFolderError struct {
	table string
	at    position
}

func (e OtherFolderError) Error() string {
	if e.at.Pipeline != nil {
		return fmt.Sprintf("the table %s belongs to %v, and may be the only copy of its results, so it is left alone\n"+
			"name another table; to replace the table's rows, give --discard-history once to run or sync", e.table, e.at.Pipeline)
	}
	return fmt.Sprintf("the table %s belongs to another folder (%s, as of %v), and may be the only copy of its results, so it is left alone\n"+
		"restore that folder if it was lost, or name another table; to replace the table's rows, give --discard-history once to run or sync",
		e.table, cmp.Or(e.at.Dir, "the one with the lineage "+e.at.Lineage), e.at.CommittedAt)
}

// An AheadError refuses a table that has come further than the folder.
type AheadError struct {
	table   string
	at      position
	summary *folder.Summary
}

func (e AheadError) Error() string {
	gap := fmt.Sprintf("the table is at commit %d, and the folder at %d", e.at.Commit, e.summary.Generation)
	if e.at.Commit <= e.summary.Generation {
		gap = fmt.Sprintf("the table is of %s, and the folder has read %s", textfmt.Count(e.at.Read, "record"), textfmt.Number(e.summary.Read))
	}
	return fmt.Sprintf("the folder is behind the table %s, as a stale copy or a restored backup is, so the table is left alone: %s\n"+
		"use the newer folder; to replace the table's rows with this one's, give --discard-history once to run or sync", e.table, gap)
}
