// Package join reads the other inputs of a job's joins into the tables that its events are matched with.
package join

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/fault"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/operator"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Task reads one join's other input.
type Task struct {
	Run folder.Run
	// Spec and Rules are the job's, and Number is the join's place in it. With unlimited lateness no record is late.
	Spec   record.Spec
	Rules  windowing.Rules
	Number int
	// Input is the join's, and Events are the job's own.
	Input  source.Input
	Events []source.Input
}

// A Side is what came of a task.
type Side struct {
	Table record.JoinTable
	folder.JoinSummary
	// Files holds its late and rejected records.
	Files    []folder.File
	Warnings []string
	// Key is that of its first record that has one, and UnitBySize is for the job's spec.
	Key        []string
	UnitBySize bool
	// IsStream says that a live job keeps only its latest records in memory.
	IsStream bool
}

// Locate finds the other input of each join.
func Locate(ctx context.Context, reading settings.Reading) ([]source.Input, error) {
	compiled, err := plan.OfReading(reading)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, j := range compiled.Joins {
		names = append(names, j.Input)
	}
	return source.Locate(ctx, names, nil, "")
}

// Tasks gives one task like the model for each of the inputs that Locate gave.
func Tasks(model Task, inputs []source.Input) (tasks []Task) {
	for model.Number, model.Input = range inputs {
		tasks = append(tasks, model)
	}
	return tasks
}

// A reader is a task at work.
type reader struct {
	Task
	Side
	join           settings.Join
	records        *record.JoinSide
	scanned        folder.Scanned
	encoder        *folder.Encoder
	late, rejected *folder.Writer
	latest         int64
	table          tableRows
	payload        []byte
	lookup         lookupKeys
	object         []byte
	files          []source.File
	sample         record.Sample
	// reject takes a record's line of rejected/, and its text.
	reject func(line, raw []byte)
	// events is of the job's own input, and hasHeader says that the other is a table.
	events    record.Sample
	hasHeader bool
}

// Read runs the task.
func (t Task) Read(ctx context.Context) (Side, error) {
	side, err := t.read(ctx)
	if side.Read > manyRecords { // The table is about to be loaded, perhaps here, and can have the memory that made it.
		runtime.GC()
	}
	return side, err
}

const manyRecords = 500_000

func (t Task) read(ctx context.Context) (Side, error) {
	r, err := t.newReader(ctx)
	if err != nil {
		return Side{}, err
	}
	defer r.discard()
	if err := r.readAll(ctx); err != nil {
		return Side{}, r.blame(err)
	}
	r.Tally, r.Hash, r.Table.Path = r.scanned.Tally, r.table.hash(), spill.Dir(t.Run.Work()).NewPath()
	return r.Side, cmp.Or(r.closeFiles(), storage.WriteFile(ctx, r.Table.Path, storage.Scratch, r.table.pieces...))
}

func (t Task) newReader(ctx context.Context) (*reader, error) {
	compiled, err := plan.OfReading(t.Spec.Reading)
	if err != nil {
		return nil, err
	}
	r := &reader{Task: t, join: compiled.Joins[t.Number], encoder: folder.NewEncoder(compiled), latest: eventtime.BeginningOfTime}
	r.late, r.rejected = t.Run.CreateNamed(ctx, folder.Late, t.Number, ".joined.jsonl"), t.Run.CreateNamed(ctx, folder.Rejected, t.Number, ".joined.jsonl")
	r.reject = func(line, _ []byte) {
		r.rejected.Buffer = folder.WithInput(append(r.rejected.Buffer, line...), r.join.Name)
		r.rejected.Wrote()
	}
	return r, nil
}

func (r *reader) discard() {
	r.late.Discard()
	r.rejected.Discard()
}

func (r *reader) blame(err error) error {
	if err == nil {
		return nil
	}
	return fault.OfItem("join", r.Number, fmt.Errorf("the join %s: %w", r.join.Name, err))
}

func (r *reader) closeFiles() error {
	files, err := folder.Close(r.late, r.rejected)
	for _, file := range files {
		file.Input = r.join.Name
		r.Files = append(r.Files, file)
	}
	return err
}

func (r *reader) readAll(ctx context.Context) (err error) {
	if r.files, err = source.List(ctx, []source.Input{r.Input}, r.Run.Dir); err != nil {
		return err
	}
	if err := r.lookAtEvents(ctx); err != nil {
		return err
	}
	if err := r.prepare(ctx); err != nil {
		return err
	}
	for n := range r.files {
		if err := r.readFile(ctx, n); err != nil {
			return err
		}
	}
	r.finish()
	return r.checkFields()
}

func (r *reader) lookAtEvents(ctx context.Context) error {
	events, _ := source.List(ctx, r.Events, r.Run.Dir) // The job itself reports a fault.
	r.Table.Self = r.Table.Self || slices.ContainsFunc(events, func(event source.File) bool {
		return slices.ContainsFunc(r.files, func(file source.File) bool { return file.Path == event.Path })
	})
	return r.sampleEvents(ctx, events)
}

// prepare makes the projection, from a sample of the files.
func (r *reader) prepare(ctx context.Context) error {
	r.Spec.UnitBySize = r.UnitBySize
	spec, err := record.SideSpec(r.Spec, r.join, r.Table.Self)
	if err != nil {
		return err
	}
	if r.sample, err = record.TakeSample(ctx, r.files, spec); err != nil {
		return err
	}
	if err := r.sample.Require(r.join.At); err != nil {
		return fmt.Errorf("%w; name the other input's time with at FIELD", err)
	}
	spec.Units = r.sample.Units
	if r.records, err = record.NewJoinSide(r.Spec, r.join, r.Table.Self, spec); err != nil {
		return err
	}
	return r.checkCount(ctx, r.sample)
}

// finish tells of what the projection has noticed.
func (r *reader) finish() {
	r.scanned.Finish(r.records.Projection)
	r.Warnings = append(r.Warnings, Ambiguities(r.join, r.scanned, r.Spec.TimeZone)...)
}

func (r *reader) checkFields() error {
	return cmp.Or(r.checkCondition(r.sample), r.scanned.Check(r.sample, r.records.Required))
}

func (r *reader) sourceOf(file int, row int32) folder.Source {
	return folder.Source{File: r.files[file].Name, Line: int64(r.records.Batch.Record(row).Line)}
}

func (r *reader) readFile(ctx context.Context, file int) error {
	return r.records.Read(ctx, r.files[file], func() error {
		r.hasHeader = r.records.Batch.Layout().Header != nil
		r.scanned.Count(r.records.Projection, func(row int32) folder.Source { return r.sourceOf(file, row) })
		for _, rejected := range r.records.Rejected {
			raw := r.records.Batch.Record(rejected.Row).Raw
			r.reject(folder.AppendRejected(nil, rejected.Rejection, r.sourceOf(file, rejected.Row), raw), raw)
		}
		for _, row := range r.records.Events.Rows {
			if err := r.take(ctx, file, row); err != nil {
				return err
			}
		}
		return r.checkSize()
	})
}

func (r *reader) take(ctx context.Context, file int, row int32) error {
	t := r.records.Events.Time[row]
	if !r.records.HasKey(row) {
		r.judge(file, row)
		return nil
	}
	key := r.records.Events.Keys.Of(row)
	if r.table.size == 0 {
		r.Key = record.KeyValues(key)
	}
	if r.join.Form == settings.Lookup {
		r.object = r.records.Batch.AppendObject(r.object[:0], row)
		switch known, same := r.lookup.add(&r.table, key, xxh3.Hash(r.object)); {
		case same:
			r.scanned.Tally.Duplicate++
			return nil
		case known:
			return r.conflict(ctx, r.sourceOf(file, row), slices.Clone(key))
		}
	}
	var flags record.Flags
	if r.lateBy(t) > 0 {
		flags = record.Late
	}
	kept := operator.RowOf(r.records, r.payload[:0], row, flags)
	r.payload = kept.Payload
	r.table.add(kept.Append)
	r.judge(file, row)
	return nil
}

// lateBy is positive for a record that is late.
func (r *reader) lateBy(t int64) int64 {
	if !r.join.CanBeLate() {
		return 0
	}
	return r.Rules.Watermark(r.latest) - r.Rules.Death(t)
}

// judge counts a record by its own input's watermark, and sets it aside if it is late.
func (r *reader) judge(file int, row int32) {
	t, watermark := r.records.Events.Time[row], r.Rules.Watermark(r.latest)
	switch {
	case r.lateBy(t) > 0:
		r.Late++
		r.object = r.records.Batch.AppendObject(r.object[:0], row)
		late := folder.LateEvent{
			Time: t, Arrival: record.NoTime, Watermark: watermark, LateBy: r.lateBy(t),
			Source: r.sourceOf(file, row), Object: r.object, Raw: r.records.Batch.Record(row).Raw,
		}
		r.late.Buffer = folder.WithInput(r.encoder.AppendLate(r.late.Buffer, &late), r.join.Name)
		r.late.Wrote()
	case r.join.CanBeLate() && t < watermark:
		r.Corrected++
	default:
		r.OnTime++
	}
	r.latest = max(r.latest, t)
}

// Use makes a spec search the sides' tables, and gives the fields that the job's own input needn't have because of that.
func Use(spec *record.Spec, sides []Side) (joined []string, err error) {
	events, err := record.NewProjection(*spec)
	if err != nil {
		return nil, err
	}
	for i, side := range sides {
		spec.JoinTables, spec.UnitBySize = append(spec.JoinTables, side.Table), side.UnitBySize
		joined = append(joined, events.JoinedFields(events.Joins[i].Join)...)
	}
	return joined, nil
}
