package live

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/sides"
	"github.com/tidemark-stream/tidemark/internal/stream/stored"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A decoder turns batches of messages into items for the first stage that has state.
type decoder struct {
	parsedJob
	picker  *stream.Picker
	records *plan.Chain
	// fields is those of the records, and of the joins whose other input they are too.
	fields   []string
	ownSides []*sides.Decoder
	// storing is that of the read stage, where the decoder is in one.
	storing *storing
	// now is the clock of the future guard, and watermark the job's. See begin.
	now, watermark int64

	out                outbox
	report, lastReport report
	scrubber           *scrubber // nil unless a value has been forgotten
	// combiner is nil unless timely events can be added up here, so that one item for each key and window is sent on.
	combiner *core.Combiner[*aggregate.Accumulator]
	arena    *aggregate.Arena
	// arrivals is nil unless the job keeps a record of them here. LastStep is that of the last arrival.
	arrivals *arrivalRecorder
	// timelyArrivals, if the record has all the aggregates, takes the timely events for the combiner too. So each is added up only once.
	timelyArrivals *arrivalRecorder
	lastStep       eventtime.Window
	// recordsUntil is the time before which events go into the record of the job's opening.
	recordsUntil settings.Instant
	// sequence counts the messages since begin.
	sequence int64
	// longestJump and ambiguous are what the notes have said already.
	longestJump, ambiguous int64
	// greatest is the greatest event time since begin.
	greatest settings.Instant
	presence presenceCounter
	err      error

	// These are of the batch in hand. An event's own watermark is its input's, and it has met that or the job's.
	fold     aggregate.Fold
	blanked  aggregate.Encoded
	own, met []int64
	shards   []int32

	event                   stored.Event
	values, scratch, object []byte
}

func newDecoder(job Job, storing *storing) (d *decoder, err error) {
	d = &decoder{out: make(outbox, job.Shards), storing: storing, scrubber: newScrubber(job), watermark: eventtime.EndOfTime}
	if d.parsedJob, err = job.parse(); err != nil {
		return nil, err
	}
	if d.records, err = plan.NewChain(context.Background(), d.spec()); err != nil {
		return nil, err
	}
	if d.ownSides, d.fields, err = job.Others(d.compiled).OwnDecoders(d.records.Fields); err != nil {
		return nil, err
	}
	d.picker, d.fold.Set = stream.NewPicker(d.fields), d.Set
	if !d.deduplicates() {
		d.arrivals = d.newArrivalRecorder()
	}
	if d.combines() {
		d.combiner, d.arena = &core.Combiner[*aggregate.Accumulator]{Fold: &d.fold}, d.Set.NewArena()
		d.combiner.Reset(d.rules, d.arena)
		if d.arrivals != nil && d.Set.IsAdditive() {
			d.timelyArrivals = d.newArrivalRecorder()
		}
	}
	return d, nil
}

// combines reports whether an event's own watermark can settle its verdict where it is read, and no later stage needs
// to see its id or its time.
func (job parsedJob) combines() bool {
	settled := job.host().Ordered() && job.compiled.FixedWindows() && !job.compiled.Grouped()
	return settled && !job.deduplicates() && !job.compiled.Fills() && job.projectsAtOnce()
}

// begin starts a batch of the job. Its watermark during that is at most the one given, which may be eventtime.EndOfTime.
func (d *decoder) begin(now, watermark int64) { d.now, d.watermark, d.sequence = now, watermark, 0 }

// add is a [stream.Handler].
func (d *decoder) add(b *stream.Batch) {
	picked, events := d.picker.PickBatch(b), &d.records.Events
	d.presence.count(picked, d.records.Fields)
	d.records.Now = min(d.now, d.Settings.Now.Or(eventtime.EndOfTime))
	if err := d.records.Run(picked); err != nil {
		d.err = cmp.Or(d.err, err)
		return
	}
	d.fold.Values = d.records.Values
	if d.scrubber != nil {
		d.dropForgotten()
	}
	d.noteOpening(b)
	d.stamp(b)
	d.skipOthers(b)
	if d.estimable {
		d.noteArrivals()
		if d.timelyArrivals != nil && events.Arrival != nil {
			d.err = cmp.Or(d.err, d.timelyArrivals.takeTimely(events, d.fold.Values))
		}
		d.err = cmp.Or(d.err, d.arrivals.record(events, events.Arrival, d.fold.Values))
	}
	if d.compiled.Stores() {
		d.takeStored(b, picked)
	}
	if d.combiner != nil {
		d.combine()
	}
	for _, row := range events.Rows {
		d.sendEvent(b, row)
	}
	d.sequence += int64(b.Rows)
}

// dropForgotten leaves an event of a forgotten key among those that move the watermark, as it did before it was forgotten.
func (d *decoder) dropForgotten() {
	events := &d.records.Events
	events.Rows = slices.DeleteFunc(events.Rows, func(row int32) bool {
		if d.scrubber.stored == nil {
			return d.scrubber.Key(events.Keys.Of(row))
		}
		d.event.SetEvent(d.records.Projection, row, wire.Hash{})
		return d.scrubber.Key(events.Keys.Of(row)) || d.scrubber.stored.Event(&d.event.Entry)
	})
	if d.compiled.Stores() { // Its values are made later.
		return
	}
	d.blanked.Reset(d.records.Batch.Rows)
	for _, row := range events.Rows {
		d.values = d.records.AppendValues(d.values[:0], row)
		values, _ := d.scrubber.Blank.Values(d.values)
		d.blanked.Set(row, values)
	}
	d.fold.Values = &d.blanked
}

// stamp gives each event the watermark that it met, and moves the input's greatest event time.
func (d *decoder) stamp(b *stream.Batch) {
	events := &d.records.Events
	d.own, d.met = wire.Resized(d.own, b.Rows), wire.Resized(d.met, b.Rows)
	events.Watermark = d.met
	latest, own := b.Latest, d.rules.Watermark(b.Latest)
	for _, row := range d.records.Moving {
		if b.Latest != latest {
			latest, own = b.Latest, d.rules.Watermark(b.Latest)
		}
		t := events.Time[row]
		d.own[row], d.met[row] = own, max(own, d.watermark)
		if t == windowing.NoTime {
			continue
		}
		if b.Ordered && t-latest > d.longestJump && latest != eventtime.BeginningOfTime {
			d.noteJump(b, row)
		}
		if d.Settings.Arrival != "" {
			t = windowing.Reach(t, events.Arrival[row])
		}
		b.Count(row, t)
	}
	if d.compiled.Amends() { // A version that doesn't count needs no time.
		d.records.Moving = slices.DeleteFunc(d.records.Moving, func(row int32) bool { return events.Time[row] == windowing.NoTime })
	}
	if d.rules.Fill > 0 {
		for _, row := range d.records.Moving {
			d.greatest = later(d.greatest, settings.At(events.Time[row]))
		}
	}
	if d.Retain > 0 {
		for _, row := range d.records.Moving {
			d.report.Times.Add(events.Time[row])
		}
	}
}

// skipOthers accounts for the messages that are no events.
func (d *decoder) skipOthers(b *stream.Batch) {
	events, rejected := d.records.Events.Rows, d.records.Rejected
	if !b.MayRepeat() {
		filtered := int64(d.records.Filtered())
		d.report.Tally.Add(folder.Tally{Read: filtered, Filtered: filtered})
		for _, r := range rejected {
			d.skip(b.Message(r.Row), r.Rejection)
		}
		return
	}
	for row := range int32(b.Rows) {
		switch {
		case len(events) > 0 && events[0] == row:
			events = events[1:]
		case len(rejected) > 0 && rejected[0].Row == row:
			d.skip(b.Message(row), rejected[0].Rejection)
			rejected = rejected[1:]
		default:
			d.skip(b.Message(row), nil)
		}
	}
}

// combine takes the timely events out of the selection.
func (d *decoder) combine() {
	events := &d.records.Events
	if d.spreads {
		d.shards = wire.Resized(d.shards, d.records.Batch.Rows)
		for _, row := range events.Rows {
			d.values = d.fold.Values.Append(d.values[:0], row)
			d.shards[row] = int32(d.windowShard(events.Keys.Of(row), d.values))
		}
		d.combiner.Spread = d.shards
	}
	d.err = cmp.Or(d.err, d.combiner.Take(events))
}

// sendCombined gives each partial as an event, by whose time the next stage finds its windows.
func (d *decoder) sendCombined() {
	for n, t := range d.combiner.Times {
		key, to, value := d.combiner.Combined(n)
		if !d.spreads {
			to = d.windowShard(key, nil)
		}
		d.values = d.arena.Append(d.values[:0], value)
		e := event{Time: t, Key: key, Values: d.values}
		d.scratch = e.append(d.scratch[:0])
		d.out.add(to, kindCombined, d.scratch)
	}
	d.arena.Reset()
	d.combiner.Empty()
}

func (d *decoder) sendEvent(b *stream.Batch, row int32) {
	events := &d.records.Events
	d.values = d.fold.Values.Append(d.values[:0], row)
	e := event{
		Time: events.Time[row], Arrival: d.records.Arrival(row), ID: d.records.ID(row), Key: events.Keys.Of(row), Values: d.values,
		Ordered: b.Ordered, Watermark: d.own[row], Sequence: d.sequence + int64(row) + 1,
	}
	d.completeLate(b, row, &e)
	d.send(kindEvent, &e)
}

// completeLate gives an event that may be late, or may come again, all that its message has.
func (d *decoder) completeLate(b *stream.Batch, row int32, e *event) {
	if timely := b.Ordered && !d.compiled.Grouped() && !d.compiled.Amends() && e.Time >= d.met[row]; timely {
		return
	}
	m := b.Message(row)
	if !b.Ordered {
		if d.estimable && e.Arrival != m.Arrival {
			e.Stated = settings.At(e.Arrival)
		}
		e.Arrival = m.Arrival
	}
	d.keepRecord(m, row, e)
	e.Message = hashOfDelivery(m)
}

// hashOfDelivery gives zero for a message that comes only once.
func hashOfDelivery(m *stream.Message) wire.Hash {
	if id := m.DeliveryID(); id != "" {
		return wire.HashOf([]byte(id))
	}
	return wire.Hash{}
}

// keepRecord gives an event what its line of late/ would need.
func (d *decoder) keepRecord(m *stream.Message, row int32, e *event) {
	origin, attributes := m.Origin()
	e.Raw, e.MessageID, e.Attributes = m.Data, []byte(origin.MessageID), attributesJSON(attributes)
	if e.Ordered {
		e.Source, _ = origin.MarshalJSON() // It never fails.
	}
	if m.Layout != nil {
		d.object = d.records.Batch.AppendObject(d.object[:0], row)
		e.Raw = d.object
	}
	if d.scrubber != nil {
		d.scrubber.blank(e)
	}
}

func attributesJSON(attributes map[string]string) (text []byte) {
	if len(attributes) > 0 {
		text, _ = json.Marshal(attributes) // A map of strings always has JSON.
	}
	return text
}

// skip accounts for a message that is filtered or rejected. One that may be delivered again is counted by the ids stage.
func (d *decoder) skip(m *stream.Message, why *record.Rejection) {
	kind, e := kindFiltered, event{Arrival: m.Arrival, Message: hashOfDelivery(m)}
	if why != nil && !d.scrubber.holds(m) {
		origin, attributes := m.Origin()
		d.report.Notes.Reject(*why, origin)
		kind, e.Key = kindRejected, []byte(why.Reason)
		e.Raw = withAttributes(folder.AppendRejected(nil, why, origin, m.Data), attributesJSON(attributes))
	}
	if e.Message == (wire.Hash{}) {
		d.report.skip(kind, &e)
	} else {
		d.send(kind, &e)
	}
}

func (d *decoder) send(kind kind, e *event) {
	// A redelivery has the same id, if it has one, so it comes to the same shard either way.
	to := shardOf(cmp.Or(e.ID, e.Message), len(d.out))
	if cmp.Or(e.ID, e.Message) == (wire.Hash{}) {
		to = d.windowShard(e.Key, e.Values)
	}
	d.scratch = e.append(d.scratch[:0])
	d.out.add(to, kind, d.scratch)
}

// finish puts the batch's combined events in the outbox, and gives its report.
func (d *decoder) finish() (report, error) {
	if d.timelyArrivals != nil {
		d.timelyArrivals.addTo(d.combiner)
		d.timelyArrivals.finish(&d.report.Arrivals)
	}
	if d.combiner != nil {
		d.sendCombined()
	}
	for to := 0; to < len(d.out) && d.greatest.Known; to++ {
		d.out.add(to, kindGreatest, binary.AppendVarint(nil, d.greatest.Millis))
	}
	for _, side := range d.ownSides {
		d.report.Store.Add(side.Finish())
	}
	d.arrivals.finish(&d.report.Arrivals)
	d.report.Store.CountMatches(d.records.Projection)
	r := d.report
	r.Greatest, r.Notes.Presence, d.greatest = d.greatest, d.presence.finish(d.records.Projection), settings.Instant{}
	if d.sequence > 0 {
		r.Notes.Finish(d.records.Projection)
		if d.scrubber != nil {
			d.scrubber.notes(&r.Notes)
		}
		r.Notes.Kept = true
		r.Notes.AmbiguousTimes, d.ambiguous = r.Notes.AmbiguousTimes-d.ambiguous, r.Notes.AmbiguousTimes
	}
	d.report, d.sequence = report{}, 0
	return r, d.err
}

// noteJump notes how far a record moves its input's greatest event time, if it is an event and none has moved it further.
func (d *decoder) noteJump(b *stream.Batch, row int32) {
	_, isEvent := slices.BinarySearch(d.records.Events.Rows, row)
	m, t := b.Message(row), d.records.Events.Time[row]
	to, ahead := t, t-d.now
	if m.Arrival != windowing.NoTime { // Its arrival has held the watermark already.
		to, ahead = windowing.Reach(t, m.Arrival), 0
	}
	if !isEvent || to-b.Latest <= d.longestJump {
		return
	}
	origin, _ := m.Origin()
	d.longestJump = to - b.Latest
	d.report.Notes.Jump, d.report.Notes.JumpAhead = &folder.Jump{Millis: d.longestJump, To: settings.At(to), Source: origin}, ahead
}

// withAttributes adds a member to the last line of late/ or rejected/ in lines.
func withAttributes(lines, attributes []byte) []byte {
	if len(attributes) == 0 {
		return lines
	}
	return append(append(append(bytes.TrimSuffix(lines, []byte("}\n")), `,"attributes":`...), attributes...), "}\n"...)
}
