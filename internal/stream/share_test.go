package stream

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A countingLog has the record {"n":N,"twice":2N} at each offset N, but that every 2,700th is no JSON. It counts the
// records that it has sent.
type countingLog struct {
	Log
	LogClient
	sent *atomic.Int64
}

func (l countingLog) Connect(context.Context) (LogClient, error) { return l, nil }
func (countingLog) Close()                                       {}

func (countingLog) Field(m *Message, name string) (string, bool) {
	return fmt.Sprint(m.Position), name == "offset"
}

func (countingLog) Origin(*Message) (folder.Source, map[string]string) { return folder.Source{}, nil }

func (l countingLog) Fetch(_ context.Context, r Range, handle Handler) (next int64, _ Epoch, _ error) {
	batcher := Batcher{Handle: handle}
	for next = r.From; next < min(r.To, r.From+1500); next++ {
		m := Message{Data: fmt.Appendf(nil, `{"n":%d,"twice":%d}`, next, 2*next), Arrival: windowing.NoTime, Position: next, Metadata: l}
		if next%2700 == 1 {
			m.Data = []byte("?")
		}
		batcher.Add(&m)
	}
	batcher.Flush()
	l.sent.Add(next - r.From)
	return next, 1, nil
}

// A logReport reads one field of a countingLog.
type logReport struct {
	field  string
	client LogClient
	picker *Picker
	got    []string
	// pickedAlone counts the records that it had to pick for itself.
	pickedAlone int
}

func newLogReport(t *testing.T, log Log, sharing Sharing, field string) *logReport {
	t.Helper()
	client, err := ConnectShared(t.Context(), log, sharing, []string{field})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return &logReport{field: field, client: client, picker: NewPicker([]string{field})}
}

func (r *logReport) read(t *testing.T, to, rangeLength int64) {
	t.Helper()
	for next := int64(len(r.got)); next < to; {
		var err error
		next, _, err = r.client.Fetch(t.Context(), Range{From: next, To: min(to, next+rangeLength)}, func(b *Batch) {
			picked := r.picker.PickBatch(b)
			if picked == &r.picker.own {
				r.pickedAlone += b.Rows
			}
			texts := picked.Columns[slices.Index(picked.Names, r.field)].Texts()
			for row := range int32(b.Rows) {
				r.got = append(r.got, fmt.Sprintf("%d: %s of %s", b.Message(row).Position, texts.At(row).Text, picked.Record(row).Raw))
			}
		})
		if err != nil {
			t.Error(err)
			return
		}
	}
}

func TestReportsShareOnePickWhateverTheirRanges(t *testing.T) {
	const records = 20_000
	log, sharing := countingLog{sent: new(atomic.Int64)}, Sharing{ID: t.Name(), Readers: 3}
	reports := map[int64]*logReport{}
	for rangeLength, field := range map[int64]string{333: "n", 1024: "twice", 5000: "offset"} {
		reports[rangeLength] = newLogReport(t, log, sharing, field)
	}
	var running sync.WaitGroup
	for rangeLength, r := range reports {
		running.Go(func() { r.read(t, records, rangeLength) })
	}
	running.Wait()
	if sent, kept := log.sent.Load(), shares.byID[sharing.ID].log.bytes; sent != records || kept != 0 {
		t.Errorf("the log sent %d records, want %d; %d bytes are still kept", sent, records, kept)
	}
	for _, r := range reports {
		alone := newLogReport(t, log, Sharing{}, r.field)
		alone.read(t, records, records)
		if diff := cmp.Diff(alone.got, r.got); diff != "" {
			t.Errorf("the field %s (-alone +shared):\n%.1000s", r.field, diff)
		}
		// Only a batch with a fault is picked again.
		if most := (records/2700 + 1) * source.BatchRows; r.pickedAlone > most {
			t.Errorf("the report of %s picked %d records itself, want at most %d", r.field, r.pickedAlone, most)
		}
	}
}

func TestAReportThatComesLaterPicksItsOwnFields(t *testing.T) {
	log, sharing := countingLog{sent: new(atomic.Int64)}, Sharing{ID: t.Name(), Readers: 2}
	first := newLogReport(t, log, sharing, "n")
	first.got = make([]string, 2)
	first.read(t, 4, 10)
	later := newLogReport(t, log, sharing, "twice")
	later.read(t, 5, 10)
	want := []string{`0: 0 of {"n":0,"twice":0}`, "1:  of ?", `2: 4 of {"n":2,"twice":4}`, `3: 6 of {"n":3,"twice":6}`, `4: 8 of {"n":4,"twice":8}`}
	if diff := cmp.Diff(want, later.got); diff != "" || log.sent.Load() != 5 {
		t.Errorf("the log sent %d of 5 records (-want +got):\n%s", log.sent.Load(), diff)
	}
}

func TestAReportWaitsOnlyForOneThatIsNearAndAtWork(t *testing.T) {
	const batch = 100
	s, ours, other := new(share), new(Planner), new(Planner)
	s.notePace(ours, 0)
	s.notePace(other, 1000)
	for planned, want := range map[int64]bool{500: false, 1000 + batch: false, 1000 + 2*batch: true, 1001 + mostLead*batch: false} {
		if got := s.shouldWait(ours, planned, batch); got != want {
			t.Errorf("with %d planned and the other at 1000, waiting is %t", planned, got)
		}
	}
	s.log.paces[other] = pace{1000, time.Now().Add(-stalledAfter)}
	s.notePace(other, 1000)
	if s.shouldWait(ours, 1000+2*batch, batch) {
		t.Error("it waits for a report that has stalled")
	}
}
