package incremental

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

type readResult struct {
	Chunks []chunk
	Packs  []folder.File
	folder.Scanned
	// Unfinished counts the rejected records that end a file, and may be half written.
	Unfinished int64
	// Forgotten counts the records that were filtered without a look at their other fields.
	Forgotten int64
}

func (p *Plan) readTasks() (tasks []chunkTask) {
	fresh := slices.DeleteFunc(slices.Clone(p.Index.Chunks), func(c chunk) bool { return c.Fresh == nil })
	for _, group := range scan.Group(fresh, func(c chunk) int64 { return c.Fresh.Block.To - c.Fresh.Block.From }, p.Job.Tuning.Bytes(), 256) {
		tasks = append(tasks, chunkTask{Job: p.Job, Chunks: group})
	}
	return tasks
}

// note counts a row's status in its chunk.
func (c *chunk) note(j *Job, r *row, s status) {
	switch s = s.plain(); {
	case s == gone:
		return
	case s == pending && r.Cursor >= j.Schedule.StartDate.Or(eventtime.BeginningOfTime):
		c.Waiting.Add(r.Cursor)
	case s == lateLoaded && (c.Counts[s] == 0 || r.Cursor < c.FirstLateLoaded):
		c.FirstLateLoaded = r.Cursor
	}
	c.Counts[s]++
	if r.present {
		c.Joins.note(len(j.Settings.Joins), r, s)
	}
}

// resetCounts comes before every row is noted again.
func (c *chunk) resetCounts() {
	c.Counts, c.Joins, c.Waiting, c.FirstLateLoaded = [statuses]int64{}, joinAccounts{}, scan.TimeSpan{}, 0
}

// enter puts the chunks that have been read in the index, and settles what they replace. It gives all that was read.
func (p *Plan) enter(ctx context.Context, results []readResult) ([]readResult, error) {
	for _, result := range results {
		for _, c := range result.Chunks {
			p.Index.Chunks[c.Number] = c
		}
	}
	tails, err := p.settleReplaced(ctx)
	return append(results, tails...), err
}

func (p *Plan) joinRead(ctx context.Context, results []readResult) error {
	results, err := p.enter(ctx, results)
	if err != nil {
		return err
	}
	var (
		all                   folder.Scanned
		unfinished, forgotten int64
	)
	for _, result := range results {
		p.Index.NewPacks = append(p.Index.NewPacks, result.Packs...)
		all.Add(result.Scanned)
		unfinished, forgotten = unfinished+result.Unfinished, forgotten+result.Forgotten
	}
	p.Report.Tally, p.Report.RejectedBy, p.Report.Examples = all.Tally, all.RejectedBy, all.Examples
	p.JoinCounts = all.Matches
	soFar := all
	if p.Earlier != nil { // One batch may be filtered out whole, by chance or because its value was forgotten.
		soFar.Tally.Add(p.Earlier.Tally)
	}
	p.Report.Warnings = append(p.Report.Warnings, soFar.Ambiguities(p.Job.Settings.TimeZone)...)
	p.Report.Warnings = append(p.Report.Warnings, all.DateWarnings(p.Job.Settings)...)
	projection, err := record.NewProjection(p.Job.spec())
	if err != nil {
		return err
	}
	required, seenBefore := p.Job.required(projection.Fields), p.Index.Seen
	p.Index.Seen = slices.Compact(slices.Sorted(slices.Values(slices.Concat(seenBefore, all.Seen))))
	if p.Earlier == nil || p.Earlier.Read == 0 {
		if forgotten == all.Tally.Read {
			return nil
		}
		return all.Check(p.Sample, required)
	}
	// A later batch may lack a field by chance, or be only a line in mid-write.
	for _, name := range projection.Fields {
		expected := slices.Contains(required, name) || slices.Contains(seenBefore, name) && name != settings.TrueColumn
		if expected && all.Tally.Rejected+forgotten < all.Tally.Read && !slices.Contains(all.Seen, name) {
			p.Report.Warnings = append(p.Report.Warnings, fmt.Sprintf("No new record has the field %q, so it counts as empty.", name))
		}
	}
	if err := all.CheckAnyKept(); err != nil && unfinished < all.Tally.Rejected {
		p.Report.AllRejected = err.Error()
	}
	return nil
}
