package backfill

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/extsort"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/reconcile"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A merger is a job at work.
type merger struct {
	Report
	job     Job
	encoder *folder.Encoder
	plan    *plan.Plan
	retain  time.Duration
	// archived is the files of the archive's states, and timing that of the panes which they bring.
	archived []folder.File
	timing   eventtime.Timing

	// reach surrounds the rows that matter: those of the range, or with a fill all.
	reach   eventtime.Window
	filling filling

	sorter extsort.Sorter
	record []byte
	fault  error
	late   []lateEvent
	// inArchive has the id of each late event, and settled the windows in which the archive stands for one, by file and line.
	inArchive map[folder.StoredID]bool
	settled   map[string]map[int64][]eventtime.Window
	// straddling has each key's sessions that cross an end of the range, and so stay as they are.
	straddling map[string][]eventtime.Window

	create     func(extension string) *folder.Writer
	reconciler *reconcile.Reconciler
	writers    []*folder.Writer
	byClass    map[folder.Class]*folder.Writer
	losses     folder.Losses
	lateFiles  []folder.File
	dropped    map[string]bool
	// shrinking counts the windows that would lose events.
	shrinking      int64
	shrinkingNames []string
}

func newMerger(ctx context.Context, j Job, timing eventtime.Timing) (m *merger, err error) {
	m = &merger{
		job: j, reach: j.Range.Bounds(), timing: timing, Report: Report{Summary: j.Summary},
		inArchive: map[folder.StoredID]bool{}, settled: map[string]map[int64][]eventtime.Window{},
		byClass: map[folder.Class]*folder.Writer{}, dropped: map[string]bool{}, straddling: map[string][]eventtime.Window{},
	}
	if m.plan, err = plan.Of(j.Summary.Settings); err != nil {
		return nil, err
	}
	m.encoder = folder.NewEncoder(m.plan)
	m.reconciler = reconcile.New(m.plan, reconcile.Policy{Timing: timing})
	m.reconciler.Results = j.Run.Create(ctx, folder.Results, 0)
	m.writers = []*folder.Writer{m.reconciler.Results}
	m.create = func(extension string) *folder.Writer {
		return j.Run.CreateNamed(ctx, folder.State, len(m.writers), extension)
	}
	m.retain, err = folder.RetentionOf(j.Summary)
	return m, err
}

func (m *merger) discard() {
	m.sorter.Close()
	for _, w := range m.writers {
		w.Discard()
	}
}

// writer gives the file for state about a window, which retention can drop whole. It gives nil if that is expired already.
func (m *merger) writer(extension string, about eventtime.Window) *folder.Writer {
	if about.End <= m.job.Summary.ExpiredBefore.Or(eventtime.BeginningOfTime) {
		return nil
	}
	class := folder.ClassOf(folder.File{Path: string(folder.State) + "/" + extension, To: settings.At(about.End)}, m.retain)
	if m.byClass[class] == nil {
		m.byClass[class] = m.create(extension)
		m.writers = append(m.writers, m.byClass[class])
	}
	return m.byClass[class]
}

func (m *merger) store(state folder.StoredState) {
	if w := m.writer(folder.StatesExtension, state.Window); w != nil {
		w.WriteState(state)
	}
}

// compare takes the items one window at a time. Sessions that overlap are taken together, since the archive may join or split them.
func (m *merger) compare(ctx context.Context) error {
	var (
		group []item
		hull  eventtime.Window
	)
	err := m.sorter.Each(func(record []byte) error {
		it := readItem(record)
		if len(group) > 0 && bytes.Equal(it.Key, group[0].Key) && (it.Window == hull || m.plan.Sessions() && it.Window.Overlaps(hull)) {
			group, hull = append(group, it), hull.Hull(it.Window)
			return nil
		}
		m.take(group, hull)
		group, hull = append(group[:0], it), it.Window
		return ctx.Err()
	})
	m.take(group, hull)
	return cmp.Or(err, m.fault)
}

func (m *merger) take(group []item, hull eventtime.Window) {
	if len(group) == 0 {
		return
	}
	m.turnTo(group[0].Key)
	if m.job.Range.Holds(hull) {
		m.replace(group, hull)
		return
	}
	refilled := m.plan.Fills() && m.refill(group, hull)
	if m.plan.Sessions() && m.overlaps(hull) {
		m.straddling[string(group[0].Key)] = append(m.straddling[string(group[0].Key)], hull)
	}
	for _, it := range group {
		switch {
		case it.kind == stored && !refilled:
			m.store(it.StoredState)
		case it.kind == lost:
			m.losses.Add(folder.Loss{Key: it.Key, Window: it.Window, Events: it.number})
		}
	}
}

func (m *merger) accumulatorOf(it item) *aggregate.Accumulator {
	acc, r := m.encoder.Set.New(), wire.NewReader(it.Accumulator)
	m.encoder.Set.Read(&r, acc)
	m.fault = cmp.Or(m.fault, r.Err())
	return acc
}

func find(group []item, kind kind, window eventtime.Window) *item {
	if at := slices.IndexFunc(group, func(it item) bool { return it.kind == kind && it.Window == window }); at >= 0 {
		return &group[at]
	}
	return nil
}

// replace makes a group's windows those of the archive.
func (m *merger) replace(group []item, hull eventtime.Window) {
	var (
		has, gets int64
		current   []reconcile.Row
	)
	for _, it := range group {
		switch it.kind {
		case result:
			has += m.eventsOf(it, group)
		case lost:
			has += it.number
		case waiting:
			has += m.settle(m.late[it.number], it.Window)
		case archived:
			value := m.accumulatorOf(it)
			current, gets = append(current, reconcile.Row{Window: it.Window, Value: value}), gets+value.Count
		}
	}
	m.filling.shrunk = m.filling.shrunk || gets < has
	stillWaits := slices.ContainsFunc(group, func(it item) bool { return it.kind == waiting && !m.inArchive[m.late[it.number].id] })
	if m.plan.Fills() && (gets > 0 || stillWaits) {
		m.holdsEvents(hull)
	}
	m.Windows += int64(len(current))
	wantsRow := find(group, result, hull) != nil || find(group, filled, hull) != nil
	if current == nil && wantsRow && m.justifies(hull) { // An event from outside the archive fills it.
		current = m.emptyRow(hull)
	}
	m.reconcile(group, current)
	if gets < has {
		m.noteShrinking(group[0].Key, hull, has, gets)
	}
}

// reconcile makes a group's rows those of some states.
func (m *merger) reconcile(group []item, current []reconcile.Row) {
	var old []reconcile.Row
	for _, it := range group {
		if it.isRow() {
			old = append(old, reconcile.Row{Window: it.Window, Texts: record.KeyValues(it.Accumulator), Revision: it.Revision, Retracted: it.kind == retraction})
		}
	}
	m.reconciler.Reconcile(group[0].Key, old, current)
}

func (m *merger) emptyRow(window eventtime.Window) []reconcile.Row {
	return []reconcile.Row{{Window: window, Value: m.plan.Set.New()}}
}

func (m *merger) noteShrinking(key []byte, hull eventtime.Window, has, gets int64) {
	m.shrinking++
	if m.shrinking <= namedWindows {
		m.shrinkingNames = append(m.shrinkingNames, fmt.Sprintf("%s to %s %s has %s, and would get %s", timetext.FormatTime(hull.Start), timetext.FormatTime(hull.End),
			strings.Join(record.KeyValues(key), " "), textfmt.Count(has, "event"), textfmt.Number(gets)))
	}
}

// leastEvents gives a row's number of events from its count. With none, it is known to have one, unless it may be filled.
func leastEvents(set *aggregate.Set, fills bool, values []string) int64 {
	events := int64(1)
	if fills && !slices.ContainsFunc(values, func(value string) bool { return value != "" && value != "0" }) {
		events = 0
	}
	if column := slices.IndexFunc(set.Columns, aggregate.Column.CountsAll); column >= 0 {
		count, _ := strconv.ParseInt(values[column], 10, 64) // A null is 0.
		events = max(events, count)
	}
	return events
}

// eventsOf gives a row's number of events, from its state if it has one.
func (m *merger) eventsOf(row item, group []item) int64 {
	events := leastEvents(m.encoder.Set, m.plan.Fills(), record.KeyValues(row.Accumulator))
	for _, it := range group {
		if it.kind == stored && it.Window == row.Window {
			events = max(events, m.accumulatorOf(it).Count)
		}
	}
	return events
}

// settle lets the archive stand for a late event if it has it, and gives how many events the archive must have for that.
func (m *merger) settle(late lateEvent, window eventtime.Window) int64 {
	if !m.inArchive[late.id] {
		return 0
	}
	if m.settled[late.file] == nil {
		m.settled[late.file] = map[int64][]eventtime.Window{}
	}
	m.settled[late.file][late.line] = append(m.settled[late.file][late.line], window)
	if late.unchecked { // It may be a copy of one that counts.
		return 0
	}
	return 1
}
