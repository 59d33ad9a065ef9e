package live

import (
	"bytes"
	"cmp"
	"context"

	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/plan"
	"github.com/tidemark-stream/tidemark/internal/stream"
	"github.com/tidemark-stream/tidemark/internal/stream/journal"
	"github.com/tidemark-stream/tidemark/internal/stream/stored"
)

// A scrubber keeps forgotten values out of items. It is for one goroutine.
type scrubber struct {
	*erase.Lines
	// stored is nil unless the job stores its events.
	stored *erase.Stored
}

// newScrubber gives nil if nothing is forgotten.
func newScrubber(job Job) *scrubber {
	if len(job.Forgotten) == 0 {
		return nil
	}
	summary := &folder.Summary{Kind: folder.KindLive, Settings: job.Settings, Forgotten: job.Forgotten}
	s := &scrubber{Lines: erase.NewLines(summary)}
	if compiled, _ := plan.Of(job.Settings); compiled.Stores() { // Whatever runs the job reports a fault.
		s.stored = erase.NewStored(summary)
	}
	return s
}

// holds reports whether a message that is being rejected holds a forgotten value. The scrubber may be nil.
func (s *scrubber) holds(m *stream.Message) bool {
	if s == nil {
		return false
	}
	_, attributes := m.Origin()
	return s.Record(stream.Object(m.Data)) || s.Text(attributesJSON(attributes))
}

// blank takes the record from an event that holds a forgotten value outside its key. The event still counts, because a
// job that recovers must give the results that it gave before.
func (s *scrubber) blank(e *event) bool {
	if len(e.Raw) == 0 || !s.Record(stream.Object(e.Raw)) && !s.Text(e.Attributes) {
		return false
	}
	e.Raw, e.Attributes = []byte("{}"), nil
	return true
}

// block gives a block without the forgotten values, and counts the items that it changed.
func (s *scrubber) block(block []byte) (_ []byte, changed int64, err error) {
	out := make(outbox, 1)
	err = eachItem(block, func(kind kind, body []byte) (err error) {
		scrubbed := body
		switch kind {
		case kindEvent, kindCombined, kindSupplied, kindRejected, kindUnchecked:
			scrubbed, err = s.event(kind, body)
		case kindStored:
			scrubbed, err = s.storedEvent(body)
		case kindRecord:
			scrubbed, err = s.record(body)
		case kindReport:
			scrubbed, err = s.report(body)
		}
		if !bytes.Equal(body, scrubbed) {
			changed++
		}
		if scrubbed != nil {
			out.add(0, kind, scrubbed)
		}
		return err
	})
	return out[0], changed, err
}

// event gives nil for an item that must go.
func (s *scrubber) event(kind kind, body []byte) ([]byte, error) {
	e, err := readEvent(body)
	switch {
	case err != nil:
		return nil, err
	case kind == kindRejected:
		if found, _, err := s.Rejected(bytes.TrimSpace(e.Raw)); found || err != nil {
			return nil, err
		}
		return body, nil
	case s.Key(e.Key):
		return nil, nil
	}
	var changed bool
	if kind == kindCombined || kind == kindSupplied {
		e.Values, changed, err = s.Blank.Encoded(e.Values)
	} else {
		e.Values, changed = s.Blank.Values(e.Values)
	}
	if s.blank(&e) || changed {
		return e.append(nil), err
	}
	return body, err
}

// storedEvent gives nil for one that must go. All joins release an event in the same batch, so none is stored with a match.
func (s *scrubber) storedEvent(body []byte) ([]byte, error) {
	var entry stored.Event
	e, err := readEvent(body)
	if err = cmp.Or(err, stored.ReadEvent(e.Values, &entry)); err != nil || s.stored.Event(&entry.Entry) || len(e.Key) > 0 && s.Key(e.Key) {
		return nil, err
	}
	if s.blank(&e) {
		return e.append(nil), nil
	}
	return body, nil
}

func (s *scrubber) record(body []byte) ([]byte, error) {
	r, err := stored.ReadRecord(body)
	if err != nil {
		return nil, err
	}
	if keep, _ := s.stored.Row(r.Join, &r.Row); !keep {
		return nil, nil
	}
	return r.Append(nil), nil
}

func (s *scrubber) report(body []byte) ([]byte, error) {
	r, err := reports().Decode(body)
	if err != nil {
		return nil, err
	}
	var kept buffer
	for line := range bytes.Lines(r.Piles[fileRejected].Data) {
		if found, _, err := s.Rejected(bytes.TrimSpace(line)); err != nil {
			return nil, err
		} else if !found {
			kept.Data, kept.Records = append(kept.Data, line...), kept.Records+1
		}
	}
	if noted, ofJoins := s.notes(&r.Notes), r.Store.Erase(s.stored); !noted && !ofJoins && kept.Records == r.Piles[fileRejected].Records {
		return body, nil
	}
	r.Piles[fileRejected] = kept
	return reports().Encode(r), nil
}

// notes clears the quotations of a forgotten value, and reports whether there were any.
func (s *scrubber) notes(n *folder.Notes) (found bool) {
	quotations := []*string{&n.SpacedValue}
	for i := range n.Examples {
		quotations = append(quotations, &n.Examples[i].Detail)
	}
	for _, text := range quotations {
		if s.Text([]byte(*text)) {
			*text, found = "", true
		}
	}
	return found
}

// ForgetNotes takes what a summary has as forgotten out of its progress.
func ForgetNotes(summary *folder.Summary) error {
	progress, err := folder.ProgressOf(summary)
	if err != nil {
		return err
	}
	s := newScrubber(jobOf("", summary, progress))
	s.notes(&progress.Notes)
	if progress.Store != nil {
		s.stored.Notes(summary, progress.Store.Sides)
	}
	return progress.StoreIn(summary)
}

// ForgetJournal takes what a summary has as forgotten out of the journal of a stopped job: the messages that it would go
// through again, and the open windows. Each file is replaced in one write.
func ForgetJournal(ctx context.Context, run folder.Run, summary *folder.Summary, erased *erase.Counts) error {
	progress, err := folder.ProgressOf(summary)
	if err != nil {
		return err
	}
	job := jobOf(run.Dir, summary, progress)
	s, snapshots := newScrubber(job), map[string]journal.Edit{}
	parsed, err := job.parse()
	if err != nil {
		return err
	}
	for _, p := range parsed.programs() {
		if erase := p.Stage.definition().erase; erase != nil {
			snapshots[string(p.Stage)] = func(snapshot []byte) ([]byte, int64, error) { return erase(p, s, snapshot) }
		}
	}
	changed, err := job.journal().Rewrite(ctx, progress.Checkpoint, s.block, snapshots)
	erased.Stored += changed
	if err != nil || progress.Store == nil {
		return err
	}
	return erase.Tables(ctx, run, summary, erased)
}
