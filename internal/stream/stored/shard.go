// Package stored has the steps that a live job with joins or versions takes between reading an event and its windows.
//
//	store ─▶ ([Versions]) ─▶ (a [Join] for each stream) ─▶ [Projector]
//
// An event is stored as it stood before its joins, and the later steps give it the best match that is known at the time. Whatever
// may make that wrong marks windows as stale, or leaves a change for the next replay. See package recompute for what follows.
package stored

import (
	"context"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/stream/sides"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Shard is what the steps in one shard of a stage have in common.
type Shard struct {
	sides.Job
	// Report gathers what the steps have to commit.
	Report sides.Report

	rules windowing.Rules
	marks sides.Marks
	// closing is the job's watermark.
	closing int64
	judge   *windowing.Judge
	// tables is by join, and has the versions that the marks named when they were last used.
	tables []table
}

type table struct {
	store.Loaded
	path string
}

// NewShard takes a job whose plan Stores, and its rules on a stream.
func NewShard(job sides.Job, rules windowing.Rules) *Shard {
	return &Shard{Job: job, rules: rules, judge: windowing.NewJudge(rules), tables: make([]table, len(job.Sides))}
}

// Begin starts a step, which has the job's watermark.
func (s *Shard) Begin(marks sides.Marks, watermark int64) { s.marks, s.closing = marks, watermark }

// Watermark is that of the job's own input. An event is judged by it even while another input holds its window open.
func (s *Shard) Watermark() int64 { return max(s.marks.Own, s.closing) }

// UseTables gives a chain's joins the versions of their tables that the step's batch has met.
func (s *Shard) UseTables(ctx context.Context, chain *plan.Chain) (err error) {
	for i, side := range s.Sides {
		t, path := &s.tables[i], s.marks.Tables[i]
		if side.Kind.IsStream() || t.path == path {
			continue
		}
		if t.Loaded, err = store.LoadTable(ctx, s.Run, s.Plan.Joins[i], path); err != nil {
			return err
		}
		t.path, chain.Joins[i].Records = path, t.Table
	}
	return nil
}

// Store takes an event that has met a watermark, and has the N of its serial. One that is Void may be a copy.
func (s *Shard) Store(e *store.Entry, met int64) {
	s.add(e, met)
	// A replay or a backfill may have brought another event with the id to a window that is dead.
	mayBeCopy := e.Flags&store.Void != 0 || e.Behind > s.rules.Corrections.Milliseconds() || s.Plan.Grouped() && e.Time < met
	if mayBeCopy && len(e.Key(store.IDKey)) > 0 {
		s.Report.Pending.AddChange(store.ChangeOfID(e, e.Moment()))
	}
}

func (s *Shard) add(e *store.Entry, met int64) {
	e.Serial.Batch, e.Behind = s.batch(), 0
	if e.Time < met && !s.Plan.Grouped() { // There only the windows know an event's watermark.
		e.Behind = met - e.Time
	}
	s.Report.Pending.AddEvent(e)
}

// batch is that of the serials of what the step stores.
func (s *Shard) batch() int64 { return 2 * s.marks.Batch }

// Withhold is for a stored event that doesn't reach its windows. If it is late, no line of late/ would tell a replay of it.
func (s *Shard) Withhold(t, met int64) {
	if t < met && s.Plan.FixedWindows() && !s.Plan.Grouped() && s.judge.Verdict(t, met).Outcome == windowing.Late {
		s.Report.Pending.AddChange(store.ChangeOfLate(t, met))
	}
}

// DeadBefore gives a time from which no event is in a window that is dead.
func (s *Shard) DeadBefore() int64 { return s.rules.DeadBefore(s.closing, eventtime.EndOfTime) }

// TakeReport gives the report, and starts another.
func (s *Shard) TakeReport() sides.Report {
	report := s.Report
	s.Report = sides.Report{}
	return report
}
