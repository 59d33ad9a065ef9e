package store

import (
	"context"
	"slices"
	"sync"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// Pending is what a live job has yet to write, and what it has to tell a commit about that. It travels between the job's
// stages, and its journal may hold it.
type Pending struct {
	Buffers []Buffer
	// Stale has event times whose windows need new panes, as far as those are alive.
	Stale windowing.Spans
}

// A Buffer is the records of one file.
type Buffer struct {
	Area      folder.Area
	Extension string
	// Input names a join, or is empty.
	Input   string
	Data    []byte
	Records int64
	// About is for a file that is no segment.
	About eventtime.Window
}

func (p *Pending) buffer(area folder.Area, extension, input string) *Buffer {
	for i := range p.Buffers {
		if b := &p.Buffers[i]; b.Extension == extension && b.Area == area && b.Input == input {
			return b
		}
	}
	p.Buffers = append(p.Buffers, Buffer{Area: area, Extension: extension, Input: input})
	return &p.Buffers[len(p.Buffers)-1]
}

// spareData has the memory of buffers that have been written.
var spareData = sync.Pool{New: func() any { return new([]byte) }}

func (p *Pending) addEntry(extension, input string, e *Entry) {
	b := p.buffer(folder.State, extension, input)
	if room := len(e.Keys) + len(e.Body) + 64; cap(b.Data)-len(b.Data) < room {
		b.grow(room)
	}
	b.Data, b.Records = e.Append(b.Data), b.Records+1
}

// grow at least doubles the buffer, where append would copy a large one five times over.
func (b *Buffer) grow(room int) {
	const large = 32 << 10
	if len(b.Data) >= large {
		if spare := *spareData.Get().(*[]byte); cap(spare) >= 2*len(b.Data)+room {
			b.Data = append(spare[:0], b.Data...)
			return
		}
	}
	b.Data = slices.Grow(b.Data, len(b.Data)+room)
}

// AddEvent stores an event.
func (p *Pending) AddEvent(e *Entry) { p.addEntry(folder.EventsExtension, "", e) }

// AddRuling stores a ruling.
func (p *Pending) AddRuling(e *Entry) { p.addEntry(folder.RulingsExtension, "", e) }

// AddRecord stores a record of a join whose other input is a stream.
func (p *Pending) AddRecord(join string, e *Entry) { p.addEntry(folder.RecordsExtension, join, e) }

// AddChange leaves a change for the next replay.
func (p *Pending) AddChange(c Change) {
	b := p.buffer(folder.State, folder.ChangesExtension, "")
	b.Data = c.Append(b.Data)
	b.added(1, eventtime.Window{})
}

// AddLine sets aside a record of a join, with its line of late/ or rejected/. A rejected one is about no time.
func (p *Pending) AddLine(area folder.Area, join string, line []byte, about eventtime.Window) {
	b := p.buffer(area, ".jsonl", join)
	b.Data = folder.WithInput(append(b.Data, line...), join)
	b.added(1, about)
}

// Recheck says that the events of some times may lack their best match.
func (p *Pending) Recheck(times eventtime.Window) {
	p.AddChange(Change{Kind: OfTimes, Times: times})
	p.MarkStale(times)
}

// MarkStale adds to Stale.
func (p *Pending) MarkStale(times eventtime.Window) {
	p.Stale.Add(eventtime.Span{From: times.Start, To: times.End})
	if len(p.Stale) > 2*mostSpans {
		p.Stale = Coarsen(p.Stale)
	}
}

func (b *Buffer) added(records int64, about eventtime.Window) {
	if b.Records > 0 {
		about = about.Hull(b.About)
	}
	b.Records, b.About = b.Records+records, about
}

// Add adds what is pending of later steps, and may keep its memory.
func (p *Pending) Add(later Pending) {
	for _, more := range later.Buffers {
		b := p.buffer(more.Area, more.Extension, more.Input)
		if b.Records == 0 {
			*b = more
		} else if more.Records > 0 {
			if cap(b.Data)-len(b.Data) < len(more.Data) {
				b.grow(len(more.Data))
			}
			b.Data = append(b.Data, more.Data...)
			b.added(more.Records, more.About)
		}
	}
	for _, span := range later.Stale {
		p.MarkStale(eventtime.Window{Start: span.From, End: span.To})
	}
}

// IsEmpty reports whether there is nothing.
func (p *Pending) IsEmpty() bool { return len(p.Buffers)+len(p.Stale) == 0 }

// Flush turns the buffers of at least a given size into files. Each has a name of its own that starts with the run's role.
// Nothing else may hold their memory.
func (p *Pending) Flush(ctx context.Context, run folder.Run, job *plan.Plan, least int) (files []folder.File, _ error) {
	var left []Buffer
	for _, b := range p.Buffers {
		if len(b.Data) < least {
			left = append(left, b)
		} else if b.Records > 0 {
			file, err := b.write(run.WithOwnName().CreateNamed(ctx, b.Area, 0, b.Extension), job)
			if err != nil {
				return files, err
			}
			file.Input = b.Input
			files = append(files, file)
			spareData.Put(new(b.Data))
		}
	}
	p.Buffers = left
	return files, nil
}

func (b *Buffer) write(w *folder.Writer, job *plan.Plan) (folder.File, error) {
	if b.Area == folder.State && b.Extension != folder.ChangesExtension {
		return Write(w, b.Data, func(times eventtime.Window) eventtime.Window { return neededFor(job, b.Input, times) })
	}
	defer w.Discard()
	w.WriteMany(b.Records, b.About, b.Data)
	return w.CloseOne()
}

// neededFor gives the times whose rows may depend on some entries, of the job's own or of a join. A segment's file has those
// as its bounds, so that retention keeps it for as long.
func neededFor(job *plan.Plan, input string, times eventtime.Window) eventtime.Window {
	if at := slices.IndexFunc(job.Joins, func(j settings.Join) bool { return j.Name == input }); at >= 0 {
		times = job.Joins[at].Search().Events(times)
	}
	if job.Rules.Fill != eventtime.Unlimited { // With that, a window's keys are those of the one before.
		times.End += job.Rules.Fill.Milliseconds()
	}
	return eventtime.Window{Start: max(times.Start, eventtime.EarliestTime), End: min(times.End, eventtime.LatestTime)}
}
