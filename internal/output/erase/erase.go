// Package erase writes an output folder's files again without the records that hold a forgotten value.
package erase

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/results"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Counts is how much was erased.
type Counts struct {
	// Rows counts current results, and Panes the lines of results/, which have their history too.
	Rows  int64 `json:"rows"`
	Panes int64 `json:"panes"`
	// Blanked counts the lines of results/ under other keys in which the value of a first or last became null.
	Blanked int64 `json:"blanked"`
	// Late and Rejected count the records that had been set aside.
	Late     int64 `json:"late"`
	Rejected int64 `json:"rejected"`
	// Stored counts the events, states of windows and records of delays that were kept for later runs.
	Stored int64 `json:"stored"`
}

// Lines finds the lines that hold a value which a summary has as forgotten. It is for one goroutine.
type Lines struct {
	*folder.Matcher
	Blank          *Blanker
	late, rejected *folder.LineParser
}

// NewLines takes a summary that has forgotten something.
func NewLines(summary *folder.Summary) *Lines { return newLines(summary, "") }

// newLines is for the records of the join with a name, or else for the job's own.
func newLines(summary *folder.Summary, join string) *Lines {
	p, _ := plan.Of(summary.Settings) // Whatever reads the folder's results reports a fault.
	forgotten := folder.ThroughJoins(summary.Forgotten, p)
	if join != "" {
		forgotten = folder.InJoin(forgotten, join)
	}
	match := folder.NewMatcher(forgotten, summary.KeyFields())
	return &Lines{
		match, newBlanker(p, match),
		folder.NewLineParser(summary.Settings.Keys, "event", "attributes", "values"), folder.NewLineParser(nil, "record", "attributes", "reason"),
	}
}

// Late tests a line of late/.
func (l *Lines) Late(line []byte) (bool, error) {
	l.late.Parse(line)
	_, inValues := l.Blank.Values(l.late.Bytes(2, nil)) // A computed field is there, and not in the record.
	return inValues || l.Key(l.late.Key()) || l.Record(l.late.Values[0].Text) || l.Text(l.late.Values[1].Text), l.late.Err()
}

// Rejected tests a line of rejected/, and gives its reason.
func (l *Lines) Rejected(line []byte) (bool, record.Reason, error) {
	l.rejected.Parse(line)
	values := l.rejected.Values
	return l.Record(values[0].Text) || l.Text(values[1].Text), record.Reason(values[2].Text), l.rejected.Err()
}

// Files writes again those of a summary's files that hold a forgotten value, and lists them in place of the old ones. Of
// an incremental folder it takes only the results, losses and fills, since the rest belongs to its index.
func Files(ctx context.Context, run folder.Run, summary *folder.Summary) (erased Counts, err error) {
	reader, err := results.NewReader(run.Dir, summary)
	if err != nil {
		return erased, err
	}
	var stale store.Pending
	match, parser := NewLines(summary), reader.NewParser()
	err = reader.Each(ctx, summary.FilesIn(folder.Results), func(pane *results.Pane) bool { return match.Key(pane.Key) }, func(h results.History) error {
		if !h.Last().Retracted {
			erased.Rows++
		}
		return nil
	})
	for i := 0; i < len(summary.Files) && err == nil; i++ {
		r, match := rewriter{run, &summary.Files[i], i}, match
		if r.file.Input != "" {
			match = newLines(summary, r.file.Input)
		}
		switch {
		case r.file.In(folder.Results):
			err = r.lines(ctx, folder.Results, func(line []byte) ([]byte, error) {
				if pane, err := parser.Pane(line); err != nil || match.Key(pane.Key) {
					erased.Panes++
					return nil, err
				}
				line, changed, err := match.Blank.Pane(line)
				if changed {
					erased.Blanked++
				}
				return line, err
			})
		case r.file.HoldsLosses():
			err = r.losses(ctx, &erased.Stored, match.Key)
		case r.file.HoldsFills():
			err = r.fills(ctx, &erased.Stored, summary.Settings, match.Key)
		case summary.Kind == folder.KindIncremental && r.file.Input == "":
		case r.file.Holds(folder.ListingExtension):
			err = r.table(ctx, &erased.Stored, summary)
		case r.file.Holds(folder.EventsExtension) || r.file.Holds(folder.RecordsExtension):
			err = r.entries(ctx, &erased.Stored, NewStored(summary), &stale)
		case r.file.In(folder.Late):
			err = r.lines(ctx, folder.Late, dropping(&erased.Late, match.Late))
		case r.file.In(folder.Rejected):
			err = r.lines(ctx, folder.Rejected, dropping(&erased.Rejected, func(line []byte) (bool, error) {
				found, _, err := match.Rejected(line)
				return found, err
			}))
		case r.file.HoldsStates() || r.file.HoldsHealed():
			err = r.states(ctx, &erased.Stored, match)
		case r.file.HoldsDelays():
			err = r.delays(ctx, &erased.Stored, match.Key)
		case r.file.Holds(folder.KeyedArrivalsExtension):
			err = r.arrivals(ctx, &erased.Stored, match.Key)
		}
	}
	summary.Files = slices.DeleteFunc(summary.Files, func(file folder.File) bool { return file.Path == "" })
	err = cmp.Or(err, markStale(summary, stale.Stale))
	summary.Warnings = slices.DeleteFunc(summary.Warnings, func(warning string) bool { return match.Text([]byte(warning)) })
	if summary.Windows -= erased.Rows; summary.HasSessionIDs() {
		summary.Sessions = summary.Windows
	}
	return erased, err
}

// A rewriter copies a file, and keeps the copy only if it differs.
type rewriter struct {
	run   folder.Run
	file  *folder.File
	shard int
}

func (r rewriter) create(ctx context.Context, area folder.Area) *folder.Writer {
	_, extension, _ := strings.Cut(path.Base(r.file.Path), ".")
	return r.run.CreateNamed(ctx, area, r.shard, ".erased."+strings.TrimPrefix(extension, "erased."))
}

func (r rewriter) finish(w *folder.Writer, differs bool, err error) error {
	if err != nil || !differs {
		return err
	}
	written, err := w.CloseOne()
	r.file.Path, r.file.Bytes, r.file.Records, r.file.CRC32C = written.Path, written.Bytes, written.Records, written.CRC32C
	return err
}

// An edit gives a line as it should be, or nil if it must go.
type edit func(line []byte) ([]byte, error)

// dropping drops the lines that match, and counts them.
func dropping(erased *int64, matches func([]byte) (bool, error)) edit {
	return func(line []byte) ([]byte, error) {
		found, err := matches(line)
		if found {
			*erased++
			line = nil
		}
		return line, err
	}
}

func (r rewriter) lines(ctx context.Context, area folder.Area, edit edit) error {
	w, differs := r.create(ctx, area), false
	defer w.Discard()
	err := folder.Lines(ctx, r.run.Dir, []folder.File{*r.file}, func(line []byte) error {
		edited, err := edit(line)
		if differs = differs || !bytes.Equal(line, edited); edited != nil {
			w.Buffer = append(append(w.Buffer, edited...), '\n')
			w.Wrote()
		}
		return err
	})
	return r.finish(w, differs, err)
}

func (r rewriter) states(ctx context.Context, erased *int64, match *Lines) error {
	w, before := r.create(ctx, folder.State), *erased
	defer w.Discard()
	var fault error
	err := folder.States(ctx, r.run.Dir, *r.file, func(state folder.StoredState) {
		if match.Key(state.Key) {
			*erased++
			return
		}
		blanked, changed, err := match.Blank.Encoded(state.Accumulator)
		if changed {
			*erased++
		}
		state.Accumulator, fault = blanked, cmp.Or(fault, err)
		w.WriteState(state)
	})
	return r.finish(w, *erased > before, cmp.Or(err, fault))
}

func (r rewriter) delays(ctx context.Context, erased *int64, matches func(key []byte) bool) error {
	w, before := r.create(ctx, folder.State), *erased
	defer w.Discard()
	err := folder.EachDelay(ctx, r.run.Dir, *r.file, func(d folder.Delay) error {
		if matches(d.Key) {
			*erased++
		} else {
			w.WriteDelay(d)
		}
		return nil
	})
	return r.finish(w, *erased > before, err)
}

func (r rewriter) arrivals(ctx context.Context, erased *int64, matches func(key []byte) bool) error {
	w, before := r.create(ctx, folder.State), *erased
	defer w.Discard()
	err := folder.EachArrival(ctx, r.run.Dir, *r.file, func(a folder.Arrival) error {
		if matches(a.Key) {
			*erased++
		} else {
			w.Buffer = a.Append(w.Buffer)
			w.WroteAbout(r.file.Bounds())
		}
		return nil
	})
	return r.finish(w, *erased > before, err)
}

func (r rewriter) fills(ctx context.Context, erased *int64, job settings.Job, matches func(key []byte) bool) error {
	p, _ := plan.Of(job) // The job has run with them.
	w, fills := r.create(ctx, folder.State), folder.Fills{}
	defer w.Discard()
	err := fills.Read(ctx, r.run.Dir, []folder.File{*r.file})
	keys := len(fills)
	maps.DeleteFunc(fills, func(key string, _ windowing.Spans) bool { return matches([]byte(key)) })
	*erased += int64(keys - len(fills))
	w.WriteFills(fills, p.Rules.Windows)
	return r.finish(w, len(fills) < keys, err)
}

func (r rewriter) losses(ctx context.Context, erased *int64, matches func(key []byte) bool) error {
	w, before := r.create(ctx, folder.State), *erased
	defer w.Discard()
	err := folder.EachLoss(ctx, r.run.Dir, []folder.File{*r.file}, func(loss folder.Loss) {
		if matches(loss.Key) {
			*erased++
		} else {
			w.WriteLoss(loss)
		}
	})
	return r.finish(w, *erased > before, err)
}
