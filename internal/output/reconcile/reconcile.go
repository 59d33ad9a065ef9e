// Package reconcile writes the panes that take a folder's results from what they were to what they now are.
//
// A replay, a backfill and an incremental run each find a key's rows in their own way. Here the two sets are compared, and
// the panes get their revisions, timings and retractions. Outside eventtime, nothing else does that.
package reconcile

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
)

// A Row is one key's result in one window.
type Row struct {
	// Window runs from the first event time to the last for a session that a field names.
	Window eventtime.Window
	// Value is nil for an old row that was read from results/. Texts then has its columns, with "" for null.
	Value *aggregate.Accumulator
	Texts []string
	// Revision is that of an old row's last pane, and Retracted says that this removed it.
	Revision  int
	Retracted bool
	// Timing is that pane's, where it is known.
	Timing eventtime.Timing
}

// A Policy is how one kind of run numbers and labels its panes.
type Policy struct {
	// Timing is that of every pane. FirstTiming, if set, is that of a new row's.
	Timing, FirstTiming eventtime.Timing
	// Revision, if set, is that of every pane. It must be higher than any before, and old rows then need none.
	Revision int
	// Merged says that each new row is the merge of the old ones with more events. It gets a pane even if its columns
	// are the same, since two states with one revision would be taken for shards. The rows that it absorbs are part of its change.
	Merged bool
	// Unlisted only counts the changes.
	Unlisted bool
}

// An Outcome is what some panes do to the results.
type Outcome struct {
	// Added is how many more rows there are. Retractions can make it negative.
	Added   int64
	Changes Changes
}

// Join adds another task's outcome.
func (o *Outcome) Join(other Outcome) {
	o.Added += other.Added
	o.Changes.Join(other.Changes)
}

// A Reconciler is for one goroutine.
type Reconciler struct {
	// Results gets the panes. With nil they are only counted.
	Results *folder.Writer
	// Store, if set, gets the state from which a later replay goes on, for each row that is or was one.
	Store func(folder.StoredState)

	plan    *plan.Plan
	policy  Policy
	encoder *folder.Encoder
	outcome Outcome
}

// New gives a Reconciler that writes nothing yet.
func New(p *plan.Plan, policy Policy) *Reconciler {
	return &Reconciler{plan: p, policy: policy, encoder: folder.NewEncoder(p)}
}

// Retime gives the next panes another timing. A row's first result after its window has closed is written even if an early
// pane had the same.
func (r *Reconciler) Retime(timing eventtime.Timing) { r.policy.Timing = timing }

// Outcome gives that of all the calls so far.
func (r *Reconciler) Outcome() Outcome {
	r.outcome.Changes.Join(Changes{})
	return r.outcome
}

// Reconcile makes a key's old rows the current ones. Both are in order of their starts. An old row that isn't among the
// current ones is retracted, before any session that takes its place is written.
func (r *Reconciler) Reconcile(key []byte, old, current []Row) {
	for i := range old {
		if !old[i].Retracted && r.find(current, old[i].Window) == nil {
			r.retract(key, &old[i])
		}
	}
	for i := range current {
		r.put(key, &current[i], old)
	}
}

// find gives nil if no row is that of the window. A named session is the same row whatever its bounds.
func (r *Reconciler) find(rows []Row, window eventtime.Window) *Row {
	if r.plan.NamedSessions() && len(rows) > 0 {
		return &rows[0]
	}
	at, _ := slices.BinarySearchFunc(rows, window.Start, func(row Row, start int64) int { return cmp.Compare(row.Window.Start, start) })
	for ; at < len(rows) && rows[at].Window.Start == window.Start; at++ {
		if rows[at].Window == window {
			return &rows[at]
		}
	}
	return nil
}

// revisionAfter takes a state with windowing.EveryRevision for one with no pane.
func (r *Reconciler) revisionAfter(last int) int { return cmp.Or(r.policy.Revision, max(last, 0)+1) }

func (r *Reconciler) retract(key []byte, row *Row) {
	revision := r.revisionAfter(row.Revision)
	r.write(key, folder.Pane{Window: row.Window, Timing: r.policy.Timing, Revision: revision, Retracted: true})
	r.outcome.Added--
	if !r.policy.Merged {
		r.note(key, row.Window, func(c *Change) { c.Before = r.columns(row) })
	}
	if r.Store != nil && r.plan.FixedWindows() { // If the window gets a row again, that must go on from this revision.
		r.Store(r.encoder.Store(key, folder.WindowState{Window: row.Window, Revision: revision, Value: r.plan.Set.New(), Original: true}))
	}
}

func (r *Reconciler) put(key []byte, row *Row, old []Row) {
	revision, timing := 0, r.policy.Timing
	was := r.find(old, row.Window)
	if was != nil {
		revision = was.Revision
	}
	if was == nil || was.Retracted {
		was, timing = nil, cmp.Or(r.policy.FirstTiming, timing)
		r.outcome.Added++
	}
	becomesFinal := was != nil && was.Timing == eventtime.TimingEarly && timing != eventtime.TimingEarly
	if was == nil || r.policy.Merged || becomesFinal || !r.same(was, row) {
		revision = r.revisionAfter(revision)
		r.write(key, folder.Pane{Window: row.Window, Timing: timing, Revision: revision, Value: row.Value})
		r.note(key, row.Window, func(c *Change) {
			c.After = r.columns(row)
			if r.policy.Merged {
				r.describeMerged(c, old)
			} else if was != nil {
				c.Before = r.columns(was)
			}
		})
	}
	if r.Store != nil {
		r.Store(r.encoder.Store(key, folder.WindowState{Window: row.Window, Revision: revision, Value: row.Value}))
	}
}

func (r *Reconciler) write(key []byte, pane folder.Pane) {
	switch {
	case r.Results == nil:
	case r.plan.NamedSessions():
		r.Results.Buffer = r.encoder.AppendSession(r.Results.Buffer, record.KeyValues(key)[0], pane)
		r.Results.Wrote()
	default:
		r.encoder.WritePane(r.Results, key, pane)
	}
}

func (r *Reconciler) note(key []byte, window eventtime.Window, describe func(*Change)) {
	if r.policy.Unlisted {
		r.outcome.Changes.Count++
	} else {
		r.outcome.Changes.Add(key, window, describe)
	}
}

// describeMerged takes all the old rows together for what a merged row was before.
func (r *Reconciler) describeMerged(c *Change, old []Row) {
	before, existed := r.plan.Set.New(), false
	for _, row := range old {
		if row.Retracted {
			continue
		}
		existed = true
		r.plan.Set.Merge(before, row.Value)
		if row.Window != c.Window {
			c.Absorbed++
		}
	}
	if existed {
		c.Before = r.encoder.Results(before)
	}
}

// columns gives a row's values as a [Change] shows them.
func (r *Reconciler) columns(row *Row) []string {
	if row.Value == nil {
		texts := slices.Clone(row.Texts)
		for i := range texts {
			texts[i] = cmp.Or(texts[i], "null")
		}
		return texts
	}
	results := r.encoder.Results(row.Value)
	if r.plan.NamedSessions() {
		return slices.Insert(results, 0, strconv.FormatInt(row.Value.Count, 10))
	}
	return results
}

// same reports whether a row needs no new pane. In one that was read from results/, an aggregate that has been taken
// out keeps its value if the others do.
func (r *Reconciler) same(old, current *Row) bool {
	was, is := r.columns(old), r.columns(current)
	if old.Value != nil {
		return old.Window == current.Window && slices.Equal(was, is)
	}
	for i, column := range r.plan.Set.Columns {
		text := is[i]
		if strings.HasPrefix(text, `"`) {
			_ = json.Unmarshal([]byte(text), &text) // We wrote it.
		}
		if !column.Removed() && text != was[i] {
			return false
		}
	}
	return true
}
