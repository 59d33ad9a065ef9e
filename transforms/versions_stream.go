package transforms

import (
	"cmp"
	"maps"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// streamVersions judges each version in the shard of its id. To the shards of the keys it sends a [heldPane] for each change:
// the element in its windows, and a retraction in those that it leaves. Their revisions rise, so they may come in any order.
func (p plan[T]) streamVersions(s beam.Scope, input beam.PCollection) (beam.PCollection, error) {
	events, options := p.inOrder(s, p.read(s, input, blocks.ByID, p.shards.Shards)), p.shards
	options.Early, options.Clock.Hold = 0, -options.Clock.Lag
	return shard.Run(s.Scope("Versions"), amending{Rules: p.rules, Shards: options.Shards}, options, events)
}

type amending struct {
	Rules  windowing.Rules
	Shards int
}

func (p amending) NewMachine(shard int) (core.Machine, error) {
	return &amendShard{
		amender: newAmender(p.Rules), versions: core.NewVersions(p.Rules), shard: shard, changes: make([]blocks.Writer, p.Shards),
		amendState: amendState{Latest: map[wire.Hash]versionPlace{}, BeforeLate: map[wire.Hash]versionPlace{}},
	}, nil
}

// An amendShard runs the versions operator. A version's Record is its key.
type amendShard struct {
	amender
	amendState
	versions *core.Versions
	shard    int
	changes  []blocks.Writer
	scratch  []byte
}

// An amendState is stored by the names of its fields.
type amendState struct {
	// Revision is that of the last change.
	Revision int
	// Forgot says that some id has been forgotten.
	Forgot bool
	// Latest has the place of each id's latest version, if that has a stamp.
	Latest map[wire.Hash]versionPlace
	// BeforeLate has the ids whose latest version was late, each with its last one that wasn't, or else with the zero place.
	BeforeLate map[wire.Hash]versionPlace
	// Versions is set only in a snapshot.
	Versions []byte
}

// A versionPlace is where a version was read. A join can let an element overtake those before it in its partition.
type versionPlace struct {
	// Number is a decimal.Tuple.
	Number             string
	Content, Partition uint64
	Position, Received int64
}

// precedes reports whether it was read before another. Not every source's positions have an order, so the times must agree.
func (p versionPlace) precedes(other versionPlace) bool {
	return p.Partition == other.Partition && p.Position < other.Position && p.Received <= other.Received
}

func (a *amendShard) Apply(step core.Step, emit core.Emit) error {
	err := blocks.OfStep(step, a.take)
	a.forget(step.Watermark)
	if report := a.report(); report != nil {
		a.changes[a.shard].Add(report)
	}
	for to := range a.changes {
		if w := &a.changes[to]; w.Len() > 0 {
			emit(to, w.Take())
		}
	}
	return err
}

func (a *amendShard) take(e *blocks.Event) {
	label := takeVersionLabel(e)
	if a.verdicts.SetAside(e) {
		return
	}
	ruling := a.rule(e, label)
	if setAside(&a.amender, e, ruling) {
		return
	}
	var joins eventtime.Span
	if !label.deletes {
		joins = a.rules.Windows.Of(e.Time)
	}
	if joins.Empty() && !label.deletes {
		ruling.Verdict.Outcome = windowing.Unwindowed
	}
	a.verdicts.Record(e, ruling.Verdict, a.judge, &a.rules)
	// The element goes first, so that no early pane lacks it in a window that it stays in.
	a.Revision += 2
	row := string(e.ID.Append(nil))
	if !joins.Empty() {
		a.send(e.Key, e.Time, e.Watermark, heldPane{Row: row, Revision: a.Revision, Value: e.Body})
	}
	old := ruling.Replaced
	if old != nil && (old.Record != string(e.Key) || a.rules.Windows.Of(old.Time) != joins) {
		a.send([]byte(old.Record), old.Time, e.Watermark, heldPane{Row: row, Revision: a.Revision - 1, Retracted: true})
	}
}

func (a *amendShard) rule(e *blocks.Event, label versionLabel) core.Ruling[string] {
	version, now := versionOf(e, label, string(e.Key)), max(e.Time, e.Watermark)
	if label.deletes { // Its own time says nothing of how long older versions may still come.
		now = max(label.received, e.Watermark)
	}
	place := versionPlace{string(label.number), label.content, label.partition, e.Position, label.received}
	latest, found := a.Latest[e.ID]
	if found && place.precedes(latest) && label.number.Compare(decimal.Tuple(latest.Number)) <= 0 {
		return a.ruleOnOvertaken(e.ID, version, place)
	}
	ruling := a.versions.Add(e.ID, version, now)
	if !ruling.Duplicate && label.partition != 0 {
		a.setLatest(e.ID, place, ruling.Verdict.Outcome == windowing.Late)
	}
	if ruling.First && label.deletes && a.Forgot {
		return a.ruleOnUnknownDeletion(e)
	}
	return ruling
}

func (a *amendShard) setLatest(id wire.Hash, place versionPlace, late bool) {
	if _, wasLate := a.BeforeLate[id]; !late {
		delete(a.BeforeLate, id)
	} else if !wasLate {
		a.BeforeLate[id] = a.Latest[id]
	}
	a.Latest[id] = place
}

// ruleOnOvertaken takes a version that its id's latest has overtaken. That replaces it, unless it was late and so changed nothing.
func (a *amendShard) ruleOnOvertaken(id wire.Hash, version core.Version[string], place versionPlace) core.Ruling[string] {
	timely, latestIsLate := a.BeforeLate[id]
	if !latestIsLate || place.Number == timely.Number && place.precedes(timely) {
		a.versions.PassOver(id, version)
		return core.Ruling[string]{Duplicate: true}
	}
	ruling := a.versions.AddAfter(id, core.Version[string]{Number: decimal.Tuple(timely.Number), Content: timely.Content}, version)
	if !ruling.Duplicate && ruling.Verdict.Outcome != windowing.Late {
		a.BeforeLate[id] = place
	}
	return ruling
}

// ruleOnUnknownDeletion finds a deletion late unless its own time shows that its id would still be known.
func (a *amendShard) ruleOnUnknownDeletion(e *blocks.Event) core.Ruling[string] {
	if e.Time == eventtime.EarliestTime {
		return core.Ruling[string]{Verdict: windowing.Verdict{Outcome: windowing.Late}, Missed: windowing.NoTime}
	}
	if verdict := a.judge.Verdict(e.Time, e.Watermark); verdict.Outcome == windowing.Late {
		return core.Ruling[string]{Verdict: verdict, Missed: e.Time}
	}
	return core.Ruling[string]{}
}

func (a *amendShard) send(key []byte, t, watermark int64, change heldPane) {
	a.scratch = change.append(a.scratch[:0])
	e := &blocks.Event{Order: blocks.Order{Time: t}, Watermark: watermark, Own: true, Key: key, Body: a.scratch}
	a.changes[blocks.ByKey.Of(e, "", len(a.changes))].Add(e)
}

func (a *amendShard) forget(watermark int64) {
	known := a.versions.Len()
	a.versions.Forget(core.Marks{Watermark: watermark, Frontier: watermark})
	if a.versions.Len() < known {
		a.Forgot = true
		forgotten := func(id wire.Hash, _ versionPlace) bool { return !a.versions.Knows(id) }
		maps.DeleteFunc(a.Latest, forgotten)
		maps.DeleteFunc(a.BeforeLate, forgotten)
	}
}

func (a *amendShard) Due() int64 { return a.versions.Due() }

func (a *amendShard) Snapshot() []byte {
	stored := a.amendState
	stored.Versions = a.versions.Snapshot()
	return wire.Encode(stored)
}

func (a *amendShard) Restore(snapshot []byte) error {
	stored, err := wire.Decode[amendState](snapshot)
	a.Revision, a.Forgot = stored.Revision, stored.Forgot
	maps.Copy(a.Latest, stored.Latest)
	maps.Copy(a.BeforeLate, stored.BeforeLate)
	return cmp.Or(err, a.versions.Restore(stored.Versions))
}
