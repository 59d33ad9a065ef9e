package incremental

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
)

func (j *Job) matcher() *folder.Matcher {
	return folder.NewMatcher(folder.ThroughJoins(j.Forgotten, j.Compiled), j.spec().Keys)
}

func (j *Job) forgetting() *folder.Summary {
	return &folder.Summary{Kind: folder.KindIncremental, Settings: j.Settings, Forgotten: j.Forgotten, Batches: &folder.Batches{Schedule: j.Schedule}}
}

// erasedStored and erasedLines give nil if nothing is forgotten.
func (j *Job) erasedStored() *erase.Stored { return erase.NewStored(j.forgetting()) }

func (j *Job) erasedLines() *erase.Lines {
	if len(j.Forgotten) == 0 {
		return nil
	}
	return erase.NewLines(j.forgetting())
}

// forgottenIn gives a test for the records of a file that hold a forgotten value, or nil if nothing is forgotten.
func (j *Job) forgottenIn(layout source.Layout) func(raw []byte) bool {
	m := j.matcher()
	if m == nil {
		return nil
	}
	fields := layout.Fields(m.Fields)
	return func(raw []byte) bool { return m.Picked(fields.Pick, raw) }
}

// Compact packs the state, late and rejected records of a folder into few files, and lists those in the summary.
func Compact(ctx context.Context, run folder.Run, summary *folder.Summary) error {
	return revise(ctx, run, summary, func(*Job, *chunk) error { return nil })
}

// Forget writes the state, late and rejected records again without those that the summary has as forgotten. They then
// count as filtered. An event that counts under another key stays, with the value blanked if a first or last reads it.
func Forget(ctx context.Context, run folder.Run, summary *folder.Summary, erased *erase.Counts) error {
	match := erase.NewStored(summary)
	return revise(ctx, run, summary, func(j *Job, c *chunk) error {
		return errors.Join(j.forgetRows(ctx, c, match, erased), j.forgetRejected(ctx, c, match.Lines, erased))
	})
}

func revise(ctx context.Context, run folder.Run, summary *folder.Summary, change func(*Job, *chunk) error) error {
	x, err := loadIndex(ctx, run.Dir, summary)
	if err != nil {
		return err
	}
	j, err := jobOf(run, summary)
	for i := 0; i < len(x.Chunks) && err == nil; i++ {
		err = change(&j, &x.Chunks[i])
	}
	if err != nil {
		return err
	}
	x.count(summary)
	summary.Files = slices.DeleteFunc(summary.Files, belongsToIndex)
	return errors.Join(summary.CheckTotal(), x.store(ctx, run, summary, true))
}

func (j *Job) forgetRows(ctx context.Context, c *chunk, match *erase.Stored, erased *erase.Counts) error {
	old, err := j.load(ctx, c)
	if err != nil {
		return err
	}
	lateLines, err := c.Late.read(ctx, j.Run)
	if err != nil {
		return err
	}
	unusableLines, err := c.Unusable.read(ctx, j.Run)
	if err != nil {
		return err
	}
	var (
		rows      rowsWriter
		encoded   []byte
		next, was = *c, *erased
		gone      = map[int64]bool{}
	)
	late, unusable := j.Run.Create(ctx, folder.Late, c.Number), j.Run.CreateNamed(ctx, folder.Rejected, c.Number, unusableExtension)
	defer late.Discard()
	defer unusable.Discard()
	next.resetCounts()
	err = old.each(func(i int, r *row, _ uint64) error {
		s, goes := old.status[i], match.Key(r.key)
		var why []byte
		if r.void == rejectedByJoin {
			why, unusableLines, _ = bytes.Cut(unusableLines, []byte("\n"))
			goes = goes || match.Text(why)
		}
		if s.reason() != "" {
			var line []byte
			line, lateLines, _ = bytes.Cut(lateLines, []byte("\n"))
			if found, err := match.Late(line); err != nil {
				return err
			} else if found || goes {
				erased.Late++
				s, goes = s.plain(), goes || !s.competes()
			} else {
				late.Buffer = append(append(late.Buffer, line...), '\n')
				late.Wrote()
			}
		}
		if goes {
			erased.Stored++
			next.Tally.Filtered++
			gone[r.record] = true
			return nil
		}
		if why != nil {
			unusable.Buffer = append(append(unusable.Buffer, why...), '\n')
			unusable.Wrote()
		}
		if blanked, changed := match.Blank.Values(r.values); changed {
			erased.Stored++
			r.values = blanked
		}
		rows.add(r)
		next.note(j, r, s)
		encoded = append(encoded, byte(s))
		return nil
	})
	if err == nil {
		err = j.forgetEvents(ctx, &next, match, gone, erased)
	}
	if err != nil || *erased == was {
		return err
	}
	var faults [4]error
	next.Unusable, faults[3] = closeOne(unusable)
	next.Late, faults[0] = closeOne(late)
	next.Rows, faults[1] = j.writeState(ctx, c, ".rows", int64(len(encoded)), rows.keys, rows.ids, rows.rest)
	next.Status, faults[2] = j.writeState(ctx, c, ".status", int64(len(encoded)), encoded)
	next.Columns = rows.checksums()
	*c = next
	return errors.Join(faults[:]...)
}

// forgetEvents takes out those of the records that are gone, and any that holds a forgotten value. The row of such a one keeps its matches.
func (j *Job) forgetEvents(ctx context.Context, c *chunk, match *erase.Stored, gone map[int64]bool, erased *erase.Counts) error {
	if c.Events.Path == "" {
		return nil
	}
	segment, err := j.openEvents(ctx, c)
	if err != nil {
		return err
	}
	left := c.Events.Records
	entries, err := segment.Entries(ctx, nil, func(e *store.Entry) bool {
		holds := !gone[e.Serial.N] && match.Event(e)
		erased.Stored, left = erased.Stored+int64(bit(holds)), left-int64(bit(holds || gone[e.Serial.N]))
		return !holds && !gone[e.Serial.N]
	})
	if err != nil || left == c.Events.Records {
		return err
	}
	return j.newStateWriter(ctx, nil, folder.EventsExtension).writeEvents(ctx, c, entries)
}

func (j *Job) forgetRejected(ctx context.Context, c *chunk, match *erase.Lines, erased *erase.Counts) error {
	w, was := j.Run.Create(ctx, folder.Rejected, c.Number), erased.Rejected
	defer w.Discard()
	err := c.Rejected.lines(ctx, j.Run, func(line []byte) error {
		found, reason, err := match.Rejected(line)
		if found {
			erased.Rejected++
			c.Tally.Add(folder.Tally{Rejected: -1, Filtered: 1})
			c.RejectedBy.Add(folder.Rejections{reason: -1})
			maps.DeleteFunc(c.RejectedBy, func(_ record.Reason, n int64) bool { return n == 0 })
		} else {
			w.Buffer = append(append(w.Buffer, line...), '\n')
			w.Wrote()
		}
		return err
	})
	if err == nil && erased.Rejected > was {
		c.Rejected, err = closeOne(w)
	}
	return err
}
