package sides

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/join"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/settings"
)

// Marks is what every shard must know of a batch, in a job that stores its events.
type Marks struct {
	Batch int64
	// Own is the watermark of the job's own input, by which its events are judged. Those before Release no longer wait for a match.
	Own, Release int64
	// Tables has, by join, the path of the listing that the batch meets.
	Tables []string
}

// Append appends m for [ReadMarks].
func (m Marks) Append(dst []byte) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(dst, m.Batch), m.Own), m.Release)
	for _, path := range m.Tables {
		dst = wire.AppendBytes(dst, []byte(path))
	}
	return dst
}

// ReadMarks reads them.
func ReadMarks(data []byte) (Marks, error) {
	r := wire.NewReader(data)
	m := Marks{Batch: r.Int(), Own: r.Int(), Release: r.Int()}
	for r.More() {
		m.Tables = append(m.Tables, string(r.Bytes()))
	}
	return m, r.Err()
}

// A Report is what some steps have to commit about the store and the joins. Journals hold it.
type Report struct {
	Pending  store.Pending
	Joins    []News
	Warnings []string
	// Marks is set in the one report that the source gives for each batch. Its Joins then tell how the other inputs stand.
	Marks *Marks
}

// News is of one join. Its counts are to be added to the folder's.
type News struct {
	folder.JoinSummary
	Counts record.JoinCounts
	// Key is that of some record, and Missing has the fields that none of these records had.
	Key, Missing []string
}

// Of gives the news of the join with a place.
func (r *Report) Of(number int) *News {
	for len(r.Joins) <= number {
		r.Joins = append(r.Joins, News{})
	}
	return &r.Joins[number]
}

// IsEmpty reports whether there is nothing to commit.
func (r *Report) IsEmpty() bool { return r.Pending.IsEmpty() && r.Joins == nil && r.Warnings == nil }

// CountMatches takes what a projection's joins have counted, and lets them start again.
func (r *Report) CountMatches(p *record.Projection) {
	for i := range p.Joins {
		if counts := &p.Joins[i].Counts; counts.Matched+counts.Unmatched > 0 {
			r.Of(i).add(News{Counts: *counts})
			*counts = record.JoinCounts{}
		}
	}
}

// Add adds a later report.
func (r *Report) Add(later Report) {
	r.Pending.Add(later.Pending)
	r.Warnings = append(r.Warnings, later.Warnings...)
	for i, news := range later.Joins {
		own := r.Of(i)
		own.add(news)
		if later.Marks != nil {
			own.setStanding(news.JoinSummary)
		}
	}
	if later.Marks != nil {
		r.Marks = later.Marks
	}
}

func (n *News) add(later News) {
	if n.Read == 0 {
		n.Missing = later.Missing
	} else if later.Read > 0 {
		n.Missing = slices.DeleteFunc(n.Missing, func(name string) bool { return !slices.Contains(later.Missing, name) })
	}
	if n.Key == nil {
		n.Key = later.Key
	}
	n.Count(later.JoinSummary)
	n.Counts = record.AddJoinCounts([]record.JoinCounts{n.Counts}, []record.JoinCounts{later.Counts})[0]
}

func (n *News) setStanding(now folder.JoinSummary) {
	n.Watermark, n.Holds, n.Fault, n.Records = now.Watermark, now.Holds, now.Fault, now.Records
}

// Erase takes forgotten values out of a report of the source, and reports whether it had any. With nil, nothing is forgotten.
func (r *Report) Erase(match *erase.Stored) (found bool) {
	if match == nil {
		return false
	}
	for i := range r.Joins {
		news := &r.Joins[i]
		found = match.Keys(&news.Key, &news.Counts) || found
		if match.Text([]byte(news.Fault)) {
			news.Fault, found = "", true
		}
	}
	for i := range r.Pending.Buffers {
		b, kept := &r.Pending.Buffers[i], []byte(nil)
		if b.Area == folder.State {
			continue
		}
		for line := range bytes.Lines(b.Data) {
			if match.Line(match.NumberOf(b.Input), b.Area, line) {
				b.Records, found = b.Records-1, true
			} else {
				kept = append(kept, line...)
			}
		}
		b.Data = kept
	}
	warnings := len(r.Warnings)
	r.Warnings = slices.DeleteFunc(r.Warnings, func(warning string) bool { return match.Text([]byte(warning)) })
	return found || len(r.Warnings) < warnings
}

// A Holding is how many events and records the shards of a join with a stream have in memory.
type Holding struct{ Events, Records int64 }

// Commit adds the report to a summary, whose warnings have just been made anew. Holdings is by join.
func (r *Report) Commit(summary *folder.Summary, sides []folder.Side, joins []settings.Join, holdings map[int]Holding) {
	for i, j := range joins {
		if summary.Joins == nil {
			summary.Joins = map[string]folder.JoinSummary{}
		}
		side := &sides[i]
		all := News{JoinSummary: summary.Joins[j.Name], Counts: side.Counts, Key: side.Key, Missing: side.Missing}
		all.add(*r.Of(i))
		if r.Marks != nil {
			all.setStanding(r.Of(i).JoinSummary)
		}
		if side.Kind.IsStream() {
			all.Held, all.Records = holdings[i].Events, holdings[i].Records
		}
		all.Matched, all.Unmatched = all.Counts.Matched, all.Counts.Unmatched
		summary.Joins[j.Name], side.Counts, side.Key, side.Missing = all.JoinSummary, all.Counts, all.Key, all.Missing
		summary.Warnings = append(summary.Warnings, notes(j, side, all.JoinSummary)...)
	}
}

func notes(j settings.Join, side *folder.Side, summary folder.JoinSummary) (notes []string) {
	for _, name := range side.Missing {
		notes = append(notes, fmt.Sprintf("No record of the join %s so far has the field %q.", j.Name, name))
	}
	return append(notes, join.Side{JoinSummary: summary, Key: side.Key, IsStream: side.Kind.IsStream()}.Notes(j, side.Counts)...)
}
