package incremental

import (
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/batch/join"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// readSides brings the table of each join up to date, and notes what has changed in them. Earlier is the folder's summary, also
// in a full refresh, or nil.
func (p *Plan) readSides(ctx context.Context, earlier *folder.Summary) error {
	var changes []byte
	model := join.Task{Run: p.Job.Run, Spec: record.Spec{Reading: p.Job.Settings.Reading}, Events: p.Inputs}
	for i, task := range join.Tasks(model, p.JoinInputs) {
		keeper := join.Keeper{Task: task, Area: folder.State, Replaced: string(p.Replaced), Erased: p.Job.erasedStored(), ExpiredBefore: p.Job.keptFrom(&p.Index)}
		table, err := keeper.Update(ctx, earlier, join.Start{Afresh: p.Earlier == nil, DiscardsHistory: p.DiscardHistory})
		if err != nil {
			return err
		}
		if err := p.checkUnstored(ctx, task, table); err != nil {
			return err
		}
		p.Sides, p.Job.Tables, changes = append(p.Sides, table.Side), append(p.Job.Tables, table.File.Path), append(changes, table.Changes...)
		p.Job.JoinTables, p.Job.UnitBySize = append(p.Job.JoinTables, record.JoinTable{Self: table.Self}), table.Listing.UnitBySize
		p.Job.Joined = append(p.Job.Joined, table.Joined...)
		var changed scan.TimeSpan
		_ = store.EachChange(table.Changes, func(c store.Change) { // They have just been written.
			changed.Join(scan.TimeSpan{Least: c.Times.Start, Greatest: c.Times.Last(), Known: true})
		})
		p.ChangedTimes.Join(changed)
		if changed.Known && p.Earlier != nil {
			p.JoinChanges = append(p.JoinChanges, folder.Cause{Name: p.Job.Compiled.Joins[i].Input, From: changed.Least, To: changed.Greatest})
		}
		if p.Earlier != nil && table.IsFirst {
			counts, retired := p.Earlier.Joins[p.Job.Compiled.Joins[i].Name], &p.Index.Retired.Accounts.Joins
			retired.Joined, retired.Matched = counts.Matched+counts.Unmatched, append(retired.Matched, counts.Matched)
		}
	}
	if changes == nil {
		return nil
	}
	p.Job.Changes = p.Job.work().NewPath()
	return storage.WriteFile(ctx, p.Job.Changes, storage.Scratch, changes)
}

// keptFrom gives the time from which stored events may need their matches again.
func (j *Job) keptFrom(x *index) (from settings.Instant) {
	from = j.ExpiredBefore
	for i := 0; i < len(x.Chunks) && from.Known && !j.Compiled.FixedWindows(); i++ { // A session may have started any time before.
		if c := &x.Chunks[i]; c.Times.Known {
			from.Millis = min(from.Millis, c.Times.Least)
		}
	}
	return from
}

// checkUnstored is for a folder from before format 4, which stored no events. Once a table changes, those are read again.
func (p *Plan) checkUnstored(ctx context.Context, task join.Task, table join.Table) error {
	if !slices.ContainsFunc(p.Index.Chunks, func(c chunk) bool { return !c.Stored && !c.Expired }) {
		return nil
	}
	j, changed := p.Job.Compiled.Joins[task.Number], table.Changes != nil
	if was := p.Earlier.Joins[j.Name]; table.IsFirst {
		task.Rules = windowing.Rules{AllowedLateness: eventtime.Unlimited}
		side, err := task.Read(ctx)
		if err != nil {
			return err
		}
		if changed = side.Hash != was.Hash; j.Form != settings.Lookup && side.Read < was.Read && p.Replaced != Corrected {
			return join.LossError(j.Name, j.Input)
		}
	}
	if changed {
		p.Rejoined = j.Input
	}
	return nil
}

// readAgain drops every chunk, and has the files read again. One that has given way to another file stays unread.
func (p *Plan) readAgain() {
	x := &p.Index
	x.Chunks = slices.DeleteFunc(x.Chunks, func(c chunk) bool { return c.Fresh != nil })
	for i := range x.Chunks {
		c := &x.Chunks[i]
		c.ID, c.Parent, c.Sample, c.Dropped, c.Superseded = "joined-"+c.ID, "", nil, true, true
	}
	x.Files = slices.DeleteFunc(x.Files, func(f indexedFile) bool { return !f.Present || f.Last != "" })
	p.Changed = slices.DeleteFunc(p.AllFiles, func(file source.File) bool {
		return slices.ContainsFunc(x.Files, func(f indexedFile) bool { return f.Path == file.Path })
	})
	p.AllFiles, p.Report.FilesRead, x.Retired.Accounts.Joins = nil, namesOf(p.Changed), joinAccounts{}
}

// summariseJoins adds the sides to a summary. A replay has none, and keeps the last run's.
func (p *Plan) summariseJoins(summary *folder.Summary) {
	summary.Files = append(summary.Files, p.JoinFiles...)
	all := p.Index.accounts().Joins
	for i := range p.Sides {
		var thisRun record.JoinCounts
		if i < len(p.JoinCounts) {
			thisRun = p.JoinCounts[i]
		}
		if side := &p.Sides[i]; all.Joined > 0 { // The summary adds this run's again.
			side.Matched, side.Unmatched = all.Matched[i]-thisRun.Matched, all.Joined-all.Matched[i]-thisRun.Unmatched
		}
	}
	join.Summarise(summary, p.Sides, p.JoinCounts)
}
