package replay

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// An itemKind leads each item that a read task sends. All but windowsToFill are then a folder.StoredState.
type itemKind uint64

const (
	// missedEvents is the accumulator of the late events that a window lacks.
	missedEvents itemKind = iota
	storedState
	// joinSessions asks for the key's stored sessions to be joined where they overlap.
	joinSessions
	// windowsToFill is a key and a span of windows, each of which must have a row.
	windowsToFill
)

// A readTask sends late events, or stored states, to the tasks that heal their windows.
type readTask struct {
	Job           Job
	Late          []lateFile
	Backfilled    []folder.Range
	States, Fills []folder.File
	// Range and JoinsFrom are the plan's.
	Range     eventtime.Window
	JoinsFrom int
}

func (p *Plan) groups(files []folder.File) [][]folder.File {
	return scan.Group(files, func(file folder.File) int64 { return file.Bytes }, p.Job.Tuning.Bytes(), 1000)
}

func (p *Plan) readTasks() (tasks []readTask) {
	for _, files := range p.lateGroups() {
		tasks = append(tasks, readTask{Job: p.Job, Late: files, Backfilled: p.Report.Summary.Backfilled})
	}
	if len(p.Fills) > 0 {
		tasks = append(tasks, readTask{Job: p.Job, Fills: p.Fills})
	}
	for _, files := range p.groups(p.States) {
		tasks = append(tasks, readTask{Job: p.Job, States: files, Range: p.Range, JoinsFrom: p.JoinsFrom})
	}
	return tasks
}

func (t readTask) run(ctx context.Context) ([]spill.Segment, error) {
	encoder := folder.NewEncoder(t.Job.Compiled)
	out, replay := spill.NewOutbox(), core.NewReplay(t.Job.Compiled.Rules, encoder.Set.NewArena())
	start := func(kind itemKind, key []byte, window eventtime.Window) *spill.Box {
		var group keytable.Tag
		if !t.Job.FillsLate { // A span of windows is sent whole, so with a fill all of a key's must meet.
			group = replay.Group(window)
		}
		box := out.Item(spill.Pick(keytable.Hash(key, group), t.Job.Receivers))
		box.Data = binary.AppendUvarint(box.Data, uint64(kind))
		return box
	}
	send := func(kind itemKind, state folder.StoredState) {
		box := start(kind, state.Key, state.Window)
		box.Data = state.Append(box.Data)
	}
	for _, file := range t.States {
		err := folder.States(ctx, t.Job.Run.Dir, file, func(state folder.StoredState) {
			if !state.Window.Overlaps(t.Range) {
				return
			}
			send(storedState, state)
			if t.JoinsFrom > 0 && file.Commit >= t.JoinsFrom {
				send(joinSessions, folder.StoredState{Key: state.Key, Window: state.Window})
			}
		})
		if err != nil {
			return nil, err
		}
	}
	fills, judge := folder.Fills{}, windowing.NewJudge(t.Job.Compiled.Rules)
	if err := fills.Read(ctx, t.Job.Run.Dir, t.Fills); err != nil {
		return nil, err
	}
	fills = fills.Within(t.Job.Dead)
	for _, file := range t.Late {
		copies := map[int64]bool{}
		if err := t.Job.work().Items(ctx, file.Copies, func(r *wire.Reader) { copies[r.Int()] = true }); err != nil {
			return nil, err
		}
		err := file.each(ctx, t.Job.Run.Dir, t.Job.Compiled.Settings.Keys, func(miss *folder.Miss) {
			archived, repeated := copies[withFlag(miss.Line, true)], copies[withFlag(miss.Line, false)]
			if !repeated && t.Job.FillsLate {
				fills.Add(string(miss.Key), t.Job.fillsOf(judge, miss))
			}
			for _, window := range miss.Windows {
				if !repeated && (!archived || !folder.InAny(t.Backfilled, window)) {
					encoder.Set.Add(*replay.Missed(miss.Key, window), miss.Values)
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	for key, spans := range fills {
		for _, span := range spans {
			box := start(windowsToFill, []byte(key), eventtime.Window{})
			box.Data = binary.AppendVarint(binary.AppendVarint(wire.AppendBytes(box.Data, []byte(key)), span.From), span.To)
		}
	}
	for key, state := range replay.Late {
		send(missedEvents, encoder.Store(key, state))
	}
	return out.Send(ctx, t.Job.work())
}

func (p *Plan) joinShuffled(_ context.Context, results [][]spill.Segment) error {
	p.Shuffled = append(p.Shuffled, slices.Concat(results...)...)
	return nil
}
