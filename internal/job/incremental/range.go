package incremental

import (
	"context"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Range is the cursor times that a run takes, with both ends included.
type Range struct {
	From, To int64
}

// noRange has no time in it, and ends nothing.
var noRange = Range{eventtime.EndOfTime, eventtime.EndOfTime}

func (r Range) overlaps(span scan.TimeSpan) bool {
	return span.Known && span.Least <= r.To && r.From <= span.Greatest
}

// reaches reports whether a row is, or becomes in this run, more than pending.
func (j *Job) reaches(r *row, s status) bool {
	return s != pending || !j.Replay && r.Cursor <= j.Range.To && r.Cursor >= j.Schedule.StartDate.Or(eventtime.BeginningOfTime)
}

// touches reports whether a row makes the run redo its unit.
func (j *Job) touches(c *chunk, r *row, keyHash uint64, s status) bool {
	switch {
	case s == expired || j.ExpiredSessions[keyHash]:
		return false
	case c.Dropped:
		return s.competes() || s.plain() == overLong
	case r.excluded != pending || !j.reaches(r, s):
		return false
	case j.Replay:
		return s.plain() == lateLoaded
	}
	// A load time says that an event is new, and so does its turning up where there is no cursor.
	return j.Range.From <= r.Cursor && r.Cursor <= j.Range.To || s == pending && (j.Schedule.Cursor == "" || j.Schedule.Cursor == settings.LoadColumn)
}

// chooseRange takes all the run's steps as one range. Each step redoes sessions
// whole and none looks further back than the first, so that gives the same result.
func (p *Plan) chooseRange(ctx context.Context) (err error) {
	j, now := &p.Job, p.Job.Settings.Now.Millis
	j.Range = noRange
	if j.Schedule.Cursor == "" {
		now = eventtime.EndOfTime
	}
	p.Report.Stepped = !j.Replay && p.Earlier != nil && p.Earlier.Schedule.LookbackWindowHours != j.Schedule.LookbackWindowHours
	for _, c := range p.Index.Chunks {
		due := c.Fresh != nil || c.Dropped || c.Waiting.Known && c.Waiting.Least <= now
		p.Report.Stepped = p.Report.Stepped || j.Replay && c.Counts[lateLoaded] > 0 || j.foldsLateSent(&c) || !j.Replay && due
	}
	if p.Report.Stepped && !j.Replay && j.Schedule.Cursor != "" {
		j.Range = Range{j.Schedule.StartDate.Or(p.earliest(now)), now}
		if j.Cursor.Known {
			j.Range.From = windowing.RangeStart(j.Cursor.Millis, settings.Hours(j.Schedule.LookbackWindowHours))
		}
		if p.Steps > 0 {
			j.Range.To, err = p.endAfterSteps(ctx, now)
		}
	}
	p.Report.Range = j.Range
	if err != nil || !p.Report.Stepped {
		return err
	}
	return p.writeOrigins(ctx)
}

func (p *Plan) earliest(earliest int64) int64 {
	for _, c := range p.Index.Chunks {
		if c.Waiting.Known && !c.Dropped {
			earliest = min(earliest, c.Waiting.Least)
		}
	}
	return earliest
}

func (p *Plan) endAfterSteps(ctx context.Context, now int64) (int64, error) {
	backfill := settings.Hours(24 * p.Job.Schedule.BackfillLimitDays)
	cursor := p.Job.Cursor.Or(p.Job.Range.From)
	// At the start, an event at the very cursor is still ahead.
	passed := p.Job.Cursor.Or(cursor - 1)
	end := windowing.StepEnd(cursor, cursor, now, backfill)
	for range p.Steps {
		ahead, err := p.waitingWithin(ctx, passed+1, now)
		if err != nil || !ahead.Known {
			return end, err
		}
		end = windowing.StepEnd(cursor, ahead.Least, now, backfill)
		taken, err := p.waitingWithin(ctx, passed+1, end)
		if err != nil {
			return 0, err
		}
		cursor, passed = taken.Greatest, taken.Greatest
	}
	return end, nil
}

// waitingWithin gives the least and greatest cursor time of the pending rows from one time to another.
func (p *Plan) waitingWithin(ctx context.Context, from, to int64) (found scan.TimeSpan, err error) {
	for i := 0; i < len(p.Index.Chunks) && err == nil; i++ {
		switch c := &p.Index.Chunks[i]; {
		case c.Dropped || !(Range{from, to}).overlaps(c.Waiting):
		case from <= c.Waiting.Least && c.Waiting.Greatest <= to:
			found.Join(c.Waiting)
		default:
			err = p.Job.visit(ctx, c, func(_ int, r *row, _ uint64, s status) error {
				if s == pending && max(from, c.Waiting.Least) <= r.Cursor && r.Cursor <= to {
					found.Add(r.Cursor)
				}
				return nil
			})
		}
	}
	return found, err
}
