package sides

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/textfmt"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/join"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
	"github.com/tidemark-stream/tidemark/internal/stream"
)

// A topicTable is a lookup in which each key's last record counts.
//
// A record also takes the place of the last one with its Kafka key, and so does a tombstone, or a record that the join's
// condition drops. A stored row has the hash of that key as its serial.
type topicTable struct {
	*worker
	messages
	listing store.Listing

	rows     map[string]topicRow
	bySender map[folder.Serial]string
	// unbased has the keys that have changed since the listing's first segment, and unsaved what they had at its last version.
	unbased map[string]bool
	unsaved map[string]string
}

type topicRow struct {
	payload string
	sender  folder.Serial
}

// senderOf gives zero for a record with no Kafka key.
func senderOf(m *stream.Message) (sender folder.Serial, key string) {
	key, _ = m.Field("kafka.key")
	if key == "" {
		return sender, key
	}
	hash := wire.HashOf([]byte(key))
	return folder.Serial{Batch: int64(hash.Hi >> 1), N: int64(hash.Lo >> 1)}, key
}

func (w *worker) keepTopic(ctx context.Context) (err error) {
	t := &topicTable{worker: w, rows: map[string]topicRow{}, bySender: map[folder.Serial]string{}, unbased: map[string]bool{}, unsaved: map[string]string{}}
	if err := t.load(ctx); err != nil {
		return err
	}
	if t.messages, err = w.openMessages(ctx); err != nil {
		return err
	}
	defer t.Close()
	var (
		savedAt time.Time
		last    stream.Status
	)
	for err == nil {
		var next take
		if next.status, err = t.read(ctx, t.take); err != nil {
			return err
		}
		if len(t.rows) > join.MostRecords {
			return fmt.Errorf("the other input is past the limit of %s keys; choose fewer with if", textfmt.Number(join.MostRecords))
		}
		isWhole := next.status.Backlog == 0 && next.status.Hold != stream.Connecting
		hasRead := len(t.report.Joins) > 0 && time.Since(savedAt) >= pollEvery
		switch {
		case savedAt.IsZero() && !isWhole:
			if next.status.Hold != last.Hold {
				next.incomplete = true
				err = w.give(ctx, next)
			}
		case savedAt.IsZero() || hasRead:
			savedAt, err = time.Now(), t.save(ctx, next)
		case next.status.Hold != last.Hold:
			err = w.give(ctx, next)
		}
		last = next.status
	}
	return err
}

func (t *topicTable) load(ctx context.Context) (err error) {
	if t.listing, err = store.ReadListing(ctx, t.job.Run, t.place.Table); err != nil {
		return err
	}
	for n, file := range t.listing.Segments {
		_, err := store.ReadAll(ctx, t.job.Run, []folder.File{file}, func(e *store.Entry) bool {
			row := e.Record()
			if record.Payload(row.Payload).Is(record.Removed) {
				t.remove(string(row.Key))
			} else {
				t.put(row, e.Serial)
			}
			return false
		})
		if err != nil {
			return err
		}
		if n == 0 {
			clear(t.unbased)
		}
	}
	clear(t.unsaved)
	fields := len(t.job.suppliedBy(t.number)) + 1
	if t.listing.Fields != fields { // The job reads more of each record now.
		t.listing.Fields, t.place.Position = fields, nil
	}
	return nil
}

func (t *topicTable) take(b *stream.Batch, picked *source.Batch) {
	var tombstones []int32
	for n := range int32(b.Rows) {
		if b.Message(n).Data == nil {
			tombstones = append(tombstones, n)
		}
	}
	t.project(b, picked, eventtime.EndOfTime, tombstones)
	t.report.Of(t.number).OnTime += int64(len(t.Events.Rows))
	records, rejected := t.Events.Rows, t.Rejected
	for n := range int32(b.Rows) {
		if len(rejected) > 0 && rejected[0].Row == n { // The last record that could be read stays.
			rejected = rejected[1:]
			continue
		}
		m := b.Message(n)
		sender, key := senderOf(m)
		if earlier, known := t.bySender[sender]; known {
			t.remove(earlier)
		} else if m.Data == nil && t.rows[asJoinKey(key)].sender == (folder.Serial{}) {
			t.remove(asJoinKey(key))
		}
		if len(records) > 0 && records[0] == n {
			records = records[1:]
			if row, keep := t.row(n, 0); keep && m.Data != nil {
				t.put(row, sender)
			}
		}
	}
}

func asJoinKey(text string) string { return string(record.AppendKeyValue(nil, []byte(text))) }

func (t *topicTable) remove(key string) {
	old, found := t.rows[key]
	if _, noted := t.unsaved[key]; !noted {
		t.unsaved[key] = old.payload
	}
	if found {
		t.unbased[key] = true
		delete(t.rows, key)
		delete(t.bySender, old.sender)
	}
}

func (t *topicTable) put(row timeindex.Row, sender folder.Serial) {
	key := string(row.Key)
	t.remove(key)
	t.rows[key], t.unbased[key] = topicRow{string(row.Payload), sender}, true
	if sender != (folder.Serial{}) {
		t.bySender[sender] = key
	}
}

// save gives a take with the table as it is. A new version writes only the keys that have changed, until those are many.
func (t *topicTable) save(ctx context.Context, next take) error {
	const leastRebased, share = 1000, 16
	w := t.worker
	next.report, w.place.Position = t.Finish(), t.Position()
	for key, was := range t.unsaved {
		if w.place.Table != "" && t.rows[key].payload != was {
			next.report.Pending.AddChange(store.ChangeOfRecord(w.number, t.join, timeindex.Row{Key: []byte(key)}))
		}
	}
	if len(t.unsaved) == 0 && w.place.Table != "" {
		return w.give(ctx, next)
	}
	listing, keys := store.Listing{Fields: t.listing.Fields}, maps.Keys(t.rows)
	if len(t.listing.Segments) > 0 && len(t.unbased) <= max(leastRebased, len(t.rows)/share) {
		listing.Segments, keys = []folder.File{t.listing.Segments[0]}, maps.Keys(t.unbased)
	} else {
		t.unbased = map[string]bool{}
	}
	var (
		entries []byte
		e       store.Entry
	)
	for key := range keys {
		row, payload := t.rows[key], []byte(record.Tombstone)
		if row.payload != "" {
			payload = []byte(row.payload)
		}
		e.Serial = row.sender
		e.SetRecord(timeindex.Row{Key: []byte(key), Payload: payload})
		entries = e.Append(entries)
	}
	run := w.job.Run.WithOwnName()
	segment, err := store.Write(run.CreateNamed(ctx, folder.Tables, w.number, folder.TableExtension), entries, func(times eventtime.Window) eventtime.Window { return times })
	if err != nil {
		return err
	}
	segment.Input = t.join.Name
	if segment.Records > 0 {
		listing.Segments = append(listing.Segments, segment)
	}
	file, err := listing.Write(run.CreateNamed(ctx, folder.Tables, w.number, folder.ListingExtension))
	if err != nil {
		return err
	}
	next.unused, t.listing, t.unsaved = w.replace(t.listing, listing, file.Path), listing, map[string]string{}
	w.place.Records = int64(len(t.rows))
	return w.give(ctx, next)
}
