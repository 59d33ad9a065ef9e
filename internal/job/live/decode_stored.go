package live

import (
	"cmp"
	"context"

	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/stored"
)

// projectsAtOnce reports whether an event's key and values can be made where it is read. In a job that stores its events, that
// takes a read stage, which knows each batch's tables, and nothing to wait for.
func (job parsedJob) projectsAtOnce() bool {
	return !job.compiled.Stores() || !job.deduplicates() && job.nextJoin(-1) < 0 && len(job.Forgotten) == 0
}

func (d *decoder) spec() record.Spec {
	if d.projectsAtOnce() {
		return d.Others(d.compiled).Spec(record.Whole)
	}
	return d.Others(d.compiled).Spec(record.BeforeJoins)
}

// beginStored follows begin, in the read stage.
func (d *decoder) beginStored(ctx context.Context) error {
	d.watermark = d.storing.Watermark()
	if !d.projectsAtOnce() {
		return nil
	}
	return d.storing.UseTables(ctx, d.records)
}

// takeStored sends on the batch's records of joins, and its events unless they have been projected. Those it only stores.
func (d *decoder) takeStored(b *stream.Batch, picked *source.Batch) {
	for _, side := range d.ownSides {
		side.TakeOwn(b, picked, d.records.Now, func(message int32, row timeindex.Row) {
			r := stored.Record{Join: side.Number(), Row: row}
			if b.MayRepeat() {
				r.Delivery = hashOfDelivery(b.Message(message))
			}
			d.sendRecord(r)
		})
	}
	events := &d.records.Events
	if !d.projectsAtOnce() {
		for _, row := range events.Rows {
			d.sendStored(b, row)
		}
		events.Rows = events.Rows[:0]
		return
	}
	kept := events.Rows
	for _, row := range d.records.Reached {
		d.setEvent(row, wire.Hash{})
		d.storing.Store(&d.event.Entry, d.met[row])
		if len(kept) > 0 && kept[0] == row {
			kept = kept[1:]
		} else {
			d.storing.Withhold(events.Time[row], d.met[row])
		}
	}
}

func (d *decoder) sendRecord(r stored.Record) {
	d.scratch = r.Append(d.scratch[:0])
	d.out.add(stored.ShardOf(r.Key, len(d.out)), kindRecord, d.scratch)
}

// setEvent numbers an event by the place of its message, which no later erasure changes.
func (d *decoder) setEvent(row int32, id wire.Hash) {
	d.event.SetEvent(d.records.Projection, row, id)
	d.event.Serial.N = d.sequence + int64(row)
	if d.storing != nil {
		d.event.Serial.N += int64(d.storing.id.Shard) << 28
	}
}

func (d *decoder) sendStored(b *stream.Batch, row int32) {
	e := event{
		Time: d.records.Events.Time[row], Arrival: d.records.Arrival(row), ID: d.records.ID(row), Ordered: b.Ordered, Watermark: d.own[row], Sequence: d.sequence + int64(row) + 1,
	}
	if d.compiled.Amends() { // One that is late gets no other key.
		e.ID, e.Key = d.records.Versions[row].ID, d.records.Events.Keys.Of(row)
	}
	d.completeLate(b, row, &e)
	d.setEvent(row, e.ID)
	if !d.deduplicates() {
		d.storing.store(&e, &d.event)
		return
	}
	d.values = d.event.Append(d.values[:0])
	e.Values = d.values
	d.scratch = e.append(d.scratch[:0])
	d.out.add(shardOf(cmp.Or(e.ID, e.Message), len(d.out)), kindStored, d.scratch)
}
