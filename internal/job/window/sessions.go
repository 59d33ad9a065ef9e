package window

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// sessionOutput holds dead sessions back, because only later events show which of them a replay will need.
type sessionOutput struct {
	*output
	// reuses says that a dead window's accumulator is part of no other.
	onePane, reuses bool
	dead            []byte
	spare           []accumulator
}

func (o *sessionOutput) New() accumulator {
	if len(o.spare) == 0 {
		return o.Set.New()
	}
	acc := o.spare[len(o.spare)-1]
	o.spare = o.spare[:len(o.spare)-1]
	acc.Reset()
	return acc
}

func (o *sessionOutput) Merge(into, from accumulator) accumulator { return o.Set.Merge(into, from) }

func (o *sessionOutput) Pane(key string, pane folder.Pane) {
	if !o.onePane {
		o.key = append(o.key[:0], key...)
		o.output.Pane(pane)
	}
}

func (o *sessionOutput) Dead(key string, state folder.WindowState) {
	o.key = append(o.key[:0], key...)
	if o.onePane {
		state.Revision = 1
		o.output.Pane(folder.Pane{Window: state.Window, Timing: eventtime.TimingOnTime, Revision: 1, Value: state.Value})
	}
	o.count(state)
	o.dead = o.Store(o.key, state).Append(o.dead)
	if o.reuses {
		o.spare = append(o.spare, state.Value)
	}
}

func (t closeTask) closeSessions(ctx context.Context, to *output) error {
	records := newLateOutbox()
	err := t.Job.Work.Receive(ctx, t.Shuffled, func(in spill.Inbox) error { return t.judgeSessions(ctx, in, to, records) })
	if err == nil {
		to.SideOutputs, err = records.Send(ctx, t.Job.Work)
	}
	return err
}

// A keyedPayload is what the events that are sent to their key's task have besides a time, a watermark and a key.
type keyedPayload struct {
	values []byte
	place  scan.Place
}

// feedInbox gives a feed every event of some keys, in arrival order.
func feedInbox(ctx context.Context, in spill.Inbox, feed *core.Feed[keyedPayload]) error {
	err := in.Each(ctx, func(r *wire.Reader) {
		for e := (keyedEvent{}); r.More(); {
			e.readNext(r)
			feed.Add(e.key, e.time, e.watermark, e.keyedPayload)
		}
		_ = feed.Flush() // The reader's memory is used again. The last Flush gives any fault.
	})
	return cmp.Or(err, feed.Flush())
}

// newWindows gives the operator for an inbox, which has had its first look at that if it needs one.
func (t closeTask) newWindows(ctx context.Context, in spill.Inbox, spec core.WindowsSpec[accumulator]) (*core.Windows[accumulator], error) {
	spec.Rules, spec.Policy.Closing = t.Job.Compiled.Rules, core.ByKey
	if t.Job.Compiled.Grouped() && !t.Job.Compiled.Sessions() { // A key's events may have met several watermarks, so none closes its windows.
		spec.Policy.Closing = core.ByStep
	}
	windows := core.NewWindows(spec)
	windows.Reach(t.Greatest)
	if !windows.Filling() {
		return windows, nil
	}
	return windows, feedInbox(ctx, in, core.NewFeed[keyedPayload](windows.Foresee))
}

func (t closeTask) countFilled(ctx context.Context) (rows int64, _ error) {
	err := t.Job.Work.Receive(ctx, t.Shuffled, func(in spill.Inbox) error {
		windows, err := t.newWindows(ctx, in, core.WindowsSpec[accumulator]{})
		rows += windows.EmptyRows()
		return err
	})
	return rows, err
}

func (*Plan) checkFilled(_ context.Context, rows []int64) error { return core.CheckFilled(rows) }

// judgeSessions has every event of some keys.
func (t closeTask) judgeSessions(ctx context.Context, in spill.Inbox, to *output, records *lateOutbox) error {
	var feed *core.Feed[keyedPayload]
	out, lateTimes := &sessionOutput{output: to, onePane: t.Job.Compiled.Grouped(), reuses: t.Job.Compiled.Sessions()}, map[string][]int64{}
	add := func(into accumulator, row int32) accumulator {
		to.Set.Add(into, feed.Payload[row].values)
		return into
	}
	judged := func(row int32, verdict windowing.Verdict) {
		folder.CountIn(&out.Verdicts, verdict.Outcome)
		if verdict.Outcome == windowing.Late {
			key := string(feed.Keys.Of(row))
			lateTimes[key] = append(lateTimes[key], feed.Time[row])
			records.add(sideRecord{feed.Payload[row].place, feed.Time[row], feed.Watermark[row], verdict.LateBy})
		}
	}
	windows, err := t.newWindows(ctx, in, core.WindowsSpec[accumulator]{Accumulators: out, Fold: core.RowFold[accumulator](add), Sink: out, Judged: judged})
	if err != nil {
		return err
	}
	for key, span := range windows.FillsAfterInput {
		to.fills.Add(key, span)
	}
	feed = core.NewFeed[keyedPayload](windows.Take)
	if err := feedInbox(ctx, in, feed); err != nil {
		return err
	}
	windows.End()
	gap := int64(1)
	if t.Job.Compiled.Sessions() {
		gap = t.Job.Compiled.Rules.Windows.Size().Milliseconds()
	}
	out.keepTouched(lateTimes, gap)
	return nil
}

// keepTouched writes the states of the sessions that a late event would have joined.
func (o *sessionOutput) keepTouched(lateTimes map[string][]int64, gap int64) {
	for _, times := range lateTimes {
		slices.Sort(times)
	}
	for r := wire.NewReader(o.dead); (o.allStates || len(lateTimes) > 0) && r.More(); {
		state := folder.ReadState(&r)
		times := lateTimes[string(state.Key)]
		if at, _ := slices.BinarySearch(times, state.Window.Start-gap+1); o.allStates || at < len(times) && times[at] < state.Window.End {
			o.states.WriteState(state)
		}
	}
}
