package live

import (
	"context"
	"slices"
	"sync"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/sides"
)

// A fileKind is what a file of the job holds.
type fileKind int

const (
	fileResults fileKind = iota
	fileLate
	// fileLateWaiting holds late events whose windows aren't dead yet, so that they keep no others from a replay.
	fileLateWaiting
	fileRejected
	fileStates
	fileKinds
)

var areas = [fileKinds]folder.Area{folder.Results, folder.Late, folder.Late, folder.Rejected, folder.State}

// largeBuffer is the size from which a shard writes a file of its own, and doesn't send the records to the commit.
const largeBuffer = 1 << 20

// A buffer is records for one file.
type buffer struct {
	Data    []byte
	Records int64
	// About bounds their windows, unless it is zero.
	About eventtime.Window
}

// added counts records that have been appended to Data.
func (p *buffer) added(records int64, about eventtime.Window) {
	if p.Records > 0 && records > 0 {
		about = p.About.Hull(about)
	}
	if records > 0 {
		p.Records, p.About = p.Records+records, about
	}
}

func (p *buffer) add(other buffer) {
	p.Data = append(p.Data, other.Data...)
	p.added(other.Records, other.About)
}

// A report is what some steps of some shards have to commit.
type report struct {
	Tally      folder.Tally
	Verdicts   folder.Verdicts
	RejectedBy folder.Rejections
	// Rows is how many more rows show will give.
	Rows int64
	// Files are written already, and come before the buffers.
	Files []folder.File
	Piles [fileKinds]buffer // The buffers, under the name that running jobs have stored them by.
	// IDs holds stored ids. Gob fixes the length of Piles.
	IDs buffer
	// Arrivals is of a job that can be estimated.
	Arrivals arrivalsReport
	Opening  openingReport
	// Store is of a job that stores its events.
	Store sides.Report
	// Gauges holds the latest of each shard that has windows.
	Gauges map[gaugeID]gauge
	// Condition and Backlog are the source's, in the one report that it gives for each batch.
	Condition *stream.Condition
	Backlog   int64
	Notes     folder.Notes
	// Greatest is the greatest event time, in a job with a fill.
	Greatest settings.Instant
	// Times is of the last events, in a job with retention.
	Times folder.RecentTimes
	// Offsets has one for each partition of a log that was read.
	Offsets []readOffset
}

// reports encodes the report that each shard sends for each batch.
var reports = sync.OnceValue(wire.NewCodec[report])

// A readOffset is a partition's offset after some reading, and the number of records before that reading.
type readOffset struct {
	stream.Offset
	RecordsBefore int64
}

func (r *report) isEmpty() bool {
	hasRecords := r.IDs.Records > 0 || r.Opening.Supplied != nil || r.Opening.First.Known || r.Opening.Events.Records > 0 ||
		r.Arrivals.Pooled.Records > 0 || r.Arrivals.Last.Known || slices.ContainsFunc(r.Piles[:], func(p buffer) bool { return p.Records > 0 })
	return r.Tally.Read == 0 && !hasRecords && r.Files == nil && r.Gauges == nil && r.Offsets == nil && r.Times == nil && r.Store.IsEmpty()
}

func later(a, b settings.Instant) settings.Instant {
	if b.Known && b.Millis >= a.Or(b.Millis) {
		return b
	}
	return a
}

// skip counts a filtered or rejected event.
func (r *report) skip(kind kind, e *event) {
	if kind == kindFiltered {
		r.Tally.Add(folder.Tally{Read: 1, Filtered: 1})
		return
	}
	r.Tally.Add(folder.Tally{Read: 1, Rejected: 1})
	r.RejectedBy.Add(folder.Rejections{record.Reason(e.Key): 1})
	p := &r.Piles[fileRejected]
	p.Data = append(p.Data, e.Raw...)
	p.added(1, eventtime.Window{})
}

type gaugeID struct {
	Stage stage
	Shard int
}

// A gauge is how a shard stands.
type gauge struct {
	// Due is the least watermark that it needs to hear of.
	Due int64
	// Open holds the numbers of its open windows.
	Open []eventtime.Span
	// Sessions counts its open sessions, and FirstStart is the start of the first that isn't dead.
	Sessions, FirstStart int64
	// Accumulators, Keys and IDs count all that it holds.
	Accumulators, Keys, IDs int64
	// LeastWatermark is that of the groups that have windows alive, in a grouped job.
	LeastWatermark int64
	// Holding is of a join.
	Holding sides.Holding
}

func (r *report) addPane(encoder *folder.Encoder, key []byte, pane folder.Pane) {
	p := &r.Piles[fileResults]
	p.Data = encoder.AppendPane(p.Data, key, pane)
	p.added(1, pane.Window)
	if pane.Retracted {
		r.Rows--
	} else if pane.Revision == 1 {
		r.Rows++
	}
}

func (r *report) addState(encoder *folder.Encoder, key []byte, state folder.WindowState) {
	p := &r.Piles[fileStates]
	p.Data = encoder.Store(key, state).Append(p.Data)
	p.added(1, state.Window)
}

func (r *report) addID(id folder.StoredID) {
	r.IDs.Data = id.Append(r.IDs.Data)
	r.IDs.added(1, id.Moment())
}

func (r *report) add(other report) {
	r.Tally.Add(other.Tally)
	r.Verdicts.Add(other.Verdicts)
	r.RejectedBy.Add(other.RejectedBy)
	r.Notes.Merge(other.Notes)
	r.Notes.Presence.Add(other.Notes.Presence)
	r.Greatest = later(r.Greatest, other.Greatest)
	r.Times.Add(other.Times...)
	r.Rows, r.Files, r.Offsets = r.Rows+other.Rows, append(r.Files, other.Files...), append(r.Offsets, other.Offsets...)
	if other.Condition != nil {
		r.Condition, r.Backlog = other.Condition, other.Backlog
	}
	for i, p := range other.Piles {
		r.Piles[i].add(p)
	}
	r.IDs.add(other.IDs)
	r.Opening.add(other.Opening)
	r.Arrivals.add(other.Arrivals)
	r.Store.Add(other.Store)
	for id, g := range other.Gauges {
		if r.Gauges == nil {
			r.Gauges = map[gaugeID]gauge{}
		}
		r.Gauges[id] = g
	}
}

// flush turns the buffers of at least a given size into files.
func (r *report) flush(ctx context.Context, job *parsedJob, least int) error {
	run := job.Run
	stored, err := r.Store.Pending.Flush(ctx, run, job.compiled, least)
	if r.Files = append(r.Files, stored...); err != nil {
		return err
	}
	for i, p := range r.Piles {
		if p.Records == 0 || len(p.Data) < least {
			continue
		}
		file, err := p.write(run.WithOwnName().Create(ctx, areas[i], 0))
		if err != nil {
			return err
		}
		file.Waits = fileKind(i) == fileLateWaiting
		r.Files, r.Piles[i] = append(r.Files, file), buffer{}
	}
	for _, state := range []struct {
		*buffer
		extension string
	}{
		{&r.IDs, folder.IDsExtension}, {&r.Opening.Events, folder.OpeningExtension},
		{&r.Arrivals.Pooled, folder.PooledArrivalsExtension}, {&r.Arrivals.Keyed, folder.KeyedArrivalsExtension},
	} {
		if state.Records == 0 || len(state.Data) < least {
			continue
		}
		file, err := state.write(run.WithOwnName().CreateNamed(ctx, folder.State, 0, state.extension))
		if err != nil {
			return err
		}
		r.Files, *state.buffer = append(r.Files, file), buffer{}
	}
	return nil
}

func (p *buffer) write(w *folder.Writer) (folder.File, error) {
	defer w.Discard()
	w.WriteMany(p.Records, p.About, p.Data)
	return w.CloseOne()
}
