package window

import (
	"bytes"
	"context"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/batch/tasks"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

type accumulator = *aggregate.Accumulator

type closeTask struct {
	Job      job
	Shard    int
	Shuffled spill.Index
	// Greatest is the input's greatest event time.
	Greatest int64
}

type closeResult struct {
	Files       []folder.File
	Windows     int64
	First       []Preview
	Verdicts    folder.Verdicts
	SideOutputs spill.Index
}

func (p *Plan) closeTasks() (tasks []closeTask) {
	block := p.Scan.Job.Tuning.Bytes()
	for i, shuffled := range spill.Deal(p.Shuffled, block/64, block) {
		tasks = append(tasks, closeTask{p.job(), i, shuffled, p.greatest()})
	}
	return tasks
}

// greatest gives the input's greatest event time.
func (p *Plan) greatest() int64 {
	var all scan.TimeSpan
	for _, span := range p.Scan.Spans {
		all.Join(span)
	}
	return all.Greatest
}

// An output writes what the machine gives for one key after another.
type output struct {
	closeResult
	*folder.Encoder
	results, states *folder.Writer
	key             []byte
	// fills has the windows after the input's end, which a backfill may reach.
	fills folder.Fills
	// healing says that only the states are wanted.
	allStates, healing bool
}

func (t closeTask) run(ctx context.Context) (_ closeResult, err error) {
	extension, fillsExtension := folder.StatesExtension, folder.FillsExtension
	if t.Job.Healing { // The files of the two passes are kept apart.
		extension, fillsExtension = folder.HealedExtension, ".second"+folder.FillsExtension
	}
	out := &output{Encoder: folder.NewEncoder(t.Job.Compiled), allStates: t.Job.AllStates, results: t.Job.Run.Create(ctx, folder.Results, t.Shard), healing: t.Job.Healing}
	out.states = t.Job.Run.CreateNamed(ctx, folder.State, t.Shard, extension)
	fills := t.Job.Run.CreateNamed(ctx, folder.State, t.Shard, fillsExtension)
	out.fills = folder.Fills{}
	defer fills.Discard()
	defer out.results.Discard()
	defer out.states.Discard()
	if t.Job.byKey() {
		err = t.closeSessions(ctx, out)
	} else {
		err = t.closeWindows(ctx, out)
	}
	tasks.Yield(ctx)
	if err == nil {
		fills.WriteFills(out.fills, t.Job.Compiled.Rules.Windows)
		out.Files, err = folder.Close(out.results, out.states, fills)
	}
	return out.closeResult, err
}

func (o *output) Pane(pane folder.Pane) {
	if !o.healing {
		o.WritePane(o.results, o.key, pane)
	}
}

// count counts a window that has given its last pane.
func (o *output) count(state folder.WindowState) {
	o.Windows++
	this := Preview{Start: state.Window.Start, Key: o.key}
	if o.healing || len(o.First) == previewed && this.compare(o.First[previewed-1]) > 0 {
		return
	}
	this.Key, this.Line = bytes.Clone(o.key), o.AppendPane(nil, o.key, folder.Pane{Window: state.Window, Revision: state.Revision, Value: state.Value})
	o.First = firstPreviews(append(o.First, this))
}

// A fixedOutput is the output of windows other than sessions. It keeps the states of only those windows that late
// events missed, since no others can be replayed.
type fixedOutput struct {
	*output
	missed eventtime.Window
	merges *aggregate.Arena
}

func (o *fixedOutput) Dead(state folder.WindowState) {
	o.count(state)
	if o.allStates || o.missed.Start <= state.Window.Start && state.Window.End <= o.missed.End {
		o.states.WriteState(o.Store(o.key, state))
	}
	o.merges.Reset() // They were made for the panes so far, and large sets would pile up.
}

func (t closeTask) closeWindows(ctx context.Context, to *output) error {
	partials, out := sparePartials.Get().(*partials), &fixedOutput{output: to, merges: to.Set.NewArena()}
	defer sparePartials.Put(partials)
	machine := windowing.NewMachine[accumulator](t.Job.Compiled.Rules, out.merges)
	if machine.SharesMerges() { // The arena is reset after each window.
		machine = windowing.NewMachine[accumulator](t.Job.Compiled.Rules, to.Set)
	}
	return t.Job.Work.Receive(ctx, t.Shuffled, func(in spill.Inbox) error {
		partials.reset(t.Job.Compiled.Rules.Windows, to.Set)
		return partials.unpack(ctx, in, func() {
			partials.Finish(machine, func(key []byte, missed eventtime.Window) { out.key, out.missed = key, missed }, out)
		})
	})
}

func (p *Plan) addClosed(result closeResult) {
	p.Files, p.SideOutputs = append(p.Files, result.Files...), append(p.SideOutputs, result.SideOutputs...)
	p.Windows += result.Windows
	p.Verdicts.Add(result.Verdicts)
	p.Report.FirstWindows = firstPreviews(append(p.Report.FirstWindows, result.First...))
}
