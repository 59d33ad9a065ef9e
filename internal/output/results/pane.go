// Package results reads the panes of an output folder, window by window and in bounded memory, and compacts them.
package results

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/jsonfields"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A Pane is a line of results/.
type Pane struct {
	// For a session of an incremental run, Window is its first and last event time.
	Window    eventtime.Window
	Key       []byte
	Timing    eventtime.Timing
	Revision  int32
	Retracted bool
	// Commit is the number of the commit that brought the pane.
	Commit      int
	CommittedAt settings.Instant
	// Cause names the files that a run on files took in for the pane's window.
	Cause string

	values []byte
	// line is the pane as it was first written. Only a compaction keeps it.
	line []byte
}

// Values gives the text of each aggregate, with "" for null. A session with an id has its count first.
func (p *Pane) Values() []string { return record.KeyValues(p.values) }

// EncodedValues is Values as a series of [wire.Reader.Bytes], which saves the strings.
func (p *Pane) EncodedValues() []byte { return p.values }

// A History is the panes of one key's window, in order. Compaction drops the early ones.
type History []Pane

// Last is the current pane.
func (h History) Last() *Pane { return &h[len(h)-1] }

func (h History) firstFinal() int {
	return slices.IndexFunc(h, func(p Pane) bool { return p.Timing != eventtime.TimingEarly })
}

// First gives the window's on-time result, or nil if late data made the window.
func (h History) First() *Pane {
	at := h.firstFinal()
	if at < 0 || h[at].Timing != eventtime.TimingOnTime || h[at].Retracted {
		return nil
	}
	return &h[at]
}

// Clone gives a history that outlasts the call that was given h.
func (h History) Clone() History {
	h = slices.Clone(h)
	key := bytes.Clone(h[0].Key)
	for i := range h {
		h[i].Key, h[i].values, h[i].line = key, bytes.Clone(h[i].values), nil
	}
	return h
}

var timings = [...]eventtime.Timing{"", eventtime.TimingOnTime, eventtime.TimingCorrection, eventtime.TimingReplay, eventtime.TimingEarly, eventtime.TimingBackfill}

func timingOf(text []byte) eventtime.Timing {
	for _, timing := range timings {
		if string(text) == string(timing) {
			return timing
		}
	}
	return ""
}

// append encodes the pane for a sort.
func (p *Pane) append(dst []byte) []byte {
	flags := int64(slices.Index(timings[:], p.Timing)) << 2
	if p.Retracted {
		flags |= 1
	}
	if p.CommittedAt.Known {
		flags |= 2
	}
	for _, n := range [...]int64{flags, p.Window.Start, p.Window.End - p.Window.Start, int64(p.Revision), int64(p.Commit), p.CommittedAt.Millis} {
		dst = binary.AppendVarint(dst, n)
	}
	return wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(dst, p.Key), p.values), p.line), []byte(p.Cause))
}

// read appends the panes that data encodes. They point into it.
func (h History) read(data []byte) History {
	for r := wire.NewReader(data); r.More(); {
		flags, start := r.Int(), r.Int()
		h = append(h, Pane{
			Timing: timings[flags>>2], Retracted: flags&1 != 0, Window: eventtime.Window{Start: start, End: start + r.Int()},
			Revision: int32(r.Int()), Commit: int(r.Int()), CommittedAt: settings.Instant{Millis: r.Int(), Known: flags&2 != 0},
			Key: r.Bytes(), values: r.Bytes(), line: r.Bytes(), Cause: string(r.Bytes()),
		})
	}
	return h
}

// A Parser reads lines of results/. It is for one goroutine.
type Parser struct {
	lines, stamps *folder.LineParser
	named         bool
	columns       int
	key, values   []byte
	// calculator is nil unless there are computed columns. A line has them as they were defined when it was written.
	calculator *folder.Calculator
	aggregates [][]byte
	extremes   []extremeColumn
	causes     folder.CauseReader
}

// An extremeColumn is a min or a max, by its place among a line's values.
type extremeColumn struct {
	place   int
	ofTimes bool
}

// inOneForm is for a field that has both times and numbers, which are then taken for milliseconds.
func inOneForm(value jsonfields.Value, asTime bool) []byte {
	switch {
	case len(value.Text) == 0 || asTime == (value.Kind == jsonfields.String):
		return value.Text
	case asTime:
		millis, _ := strconv.ParseFloat(string(value.Text), 64) // It is a number.
		return []byte(timetext.FormatTime(int64(min(max(millis, float64(eventtime.EarliestTime)), float64(eventtime.LatestTime)))))
	}
	millis, _ := timetext.ParseTime(value.Text) // We wrote it.
	return strconv.AppendInt(nil, millis, 10)
}

const firstColumn = 6

// NewParser makes the parser of a folder's panes.
func (r Reader) NewParser() *Parser {
	names, keys := []string{"window_start", "window_end", "timing", "revision", "retracted", "session_id"}, r.Summary.Settings.Keys
	if r.Summary.HasSessionIDs() {
		names[0], names[1], keys = "start_tstamp", "end_tstamp", nil
		names = append(names, "total_events")
	} else {
		names[5] = "timing" // Windows have no session_id, and looking for a missing member is slow.
	}
	var extremes []extremeColumn
	for _, column := range r.Columns[:len(r.Columns)-r.Computed] {
		if column.IsExtreme() {
			extremes = append(extremes, extremeColumn{len(names), column.Type == aggregate.Time})
		}
		names = append(names, column.Name)
	}
	p := &Parser{
		lines: folder.NewLineParser(keys, names...), stamps: folder.NewLineParser(nil, "commit", "committed_at", "first_pane", "later_panes", "caused_by"),
		named: r.Summary.HasSessionIDs(), columns: len(names) - firstColumn, extremes: extremes,
	}
	if r.Computed > 0 {
		p.calculator = folder.NewCalculator(r.Plan)
	}
	return p
}

// Pane reads a line. The pane lasts until the next call.
func (p *Parser) Pane(line []byte) (Pane, error) {
	l := p.lines
	l.Parse(line)
	pane := Pane{Timing: timingOf(l.Values[2].Text), Revision: int32(l.Int(3)), Retracted: string(l.Values[4].Text) == "true", Key: l.Key()}
	if p.named {
		p.key = record.AppendKeyValue(p.key[:0], l.Values[5].Text)
		pane.Key = p.key
	}
	if !p.named || !pane.Retracted {
		pane.Window = eventtime.Window{Start: l.Time(0), End: l.Time(1)}
	}
	p.values = p.values[:0]
	for _, at := range p.extremes {
		value := &l.Values[at.place]
		value.Text = inOneForm(*value, at.ofTimes)
	}
	for _, value := range l.Values[firstColumn:][:p.columns] {
		p.values = wire.AppendBytes(p.values, value.Text)
	}
	if p.calculator != nil {
		p.compute(pane.Retracted)
	}
	pane.values = p.values
	return pane, l.Err()
}

func (p *Parser) compute(retracted bool) {
	p.aggregates = p.aggregates[:0]
	for i, value := range p.lines.Values[firstColumn:][:p.columns] {
		if i > 0 || !p.named {
			p.aggregates = append(p.aggregates, value.Text)
		}
	}
	p.calculator.Compute(p.aggregates, func(_ int, text []byte) {
		if retracted {
			text = nil
		}
		p.values = wire.AppendBytes(p.values, text)
	})
}

// split divides a compacted line into the pane as it was first written, and an object of the members added since.
// A key may be called retracted too, but its value is text or null.
func split(line []byte) (pane, stamps []byte) {
	const last = `,"retracted":`
	for at := 0; ; at += len(last) {
		found := bytes.Index(line[at:], []byte(last))
		if found < 0 {
			return line, nil
		}
		at += found
		if value := line[at+len(last):]; bytes.HasPrefix(value, []byte("true,")) || bytes.HasPrefix(value, []byte("false,")) {
			end := at + len(last) + bytes.IndexByte(value, ',')
			return append(line[:end:end], '}'), append([]byte{'{'}, line[end+1:]...)
		}
	}
}

// each visits the panes of one of a file's lines, which in a compacted file may hold the window's earlier results too.
func (p *Parser) each(file *folder.File, line []byte, visit func(*Pane) error) error {
	var stamps []byte
	if file.Compacted {
		line, stamps = split(line)
	}
	pane, err := p.Pane(line)
	if err != nil {
		return err
	}
	pane.Commit, pane.CommittedAt, pane.line = file.Commit, file.CommittedAt, line
	if !file.Compacted {
		pane.Cause = p.causes.Of(file, pane.Window)
		return visit(&pane)
	}
	p.stamps.Parse(stamps)
	pane.Cause = string(p.stamps.Values[4].Text)
	pane.Commit, pane.CommittedAt = int(p.stamps.Int(0)), settings.Instant{}
	if len(p.stamps.Values[1].Text) > 0 {
		pane.CommittedAt = settings.At(p.stamps.Time(1))
	}
	var earlier []json.RawMessage
	if later := p.stamps.Values[3].Text; len(later) > 0 {
		err = json.Unmarshal(later, &earlier)
	}
	if first := p.stamps.Values[2].Text; len(first) > 0 {
		earlier = append(earlier, first)
	}
	if err = cmp.Or(err, p.stamps.Err()); err == nil {
		err = visit(&pane)
	}
	for i := 0; i < len(earlier) && err == nil; i++ {
		err = p.each(file, earlier[i], visit)
	}
	return err
}
