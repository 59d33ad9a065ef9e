package stream

import (
	"context"
	"slices"
	"sync"
)

// Sharing says that several jobs read the same inputs, as the reports of a run do.
type Sharing struct {
	ID      string
	Readers int
}

// A share is what the reports of a run have in common in one process. Whichever report first comes to a message picks
// the fields of them all, and the others project the same batch. Each report still has its own journal and pace:
// share_log.go says how they go through a log, and share_once.go through a source that can be read only once.
type share struct {
	Sharing
	mutex sync.Mutex
	// fields is those of all the reports so far. It is replaced, and never changed.
	fields []string
	users  int

	log  sharedLog
	once sharedOnce
}

// shares is by Sharing.ID, since a report's parts are made in a runner's workers, from their settings alone.
var shares = struct {
	sync.Mutex
	byID map[string]*share
}{byID: map[string]*share{}}

// join gives nil for a job that is alone. Any other user must leave.
func (s Sharing) join(fields []string) *share {
	if s.Readers < 2 {
		return nil
	}
	shares.Lock()
	defer shares.Unlock()
	joined := shares.byID[s.ID]
	if joined == nil {
		joined = &share{Sharing: s}
		shares.byID[s.ID] = joined
	}
	joined.users++
	joined.mutex.Lock()
	defer joined.mutex.Unlock()
	for _, name := range fields {
		if !slices.Contains(joined.fields, name) {
			joined.fields = append(slices.Clip(joined.fields), name)
		}
	}
	return joined
}

// leave reports whether it was the last user's.
func (s *share) leave() (last bool) {
	shares.Lock()
	defer shares.Unlock()
	s.users--
	if s.users == 0 {
		delete(shares.byID, s.ID)
	}
	return s.users == 0
}

// A sharedPicker picks the fields of all the reports. It is for one goroutine.
type sharedPicker struct {
	share  *share
	picker *Picker
}

// keep picks a source's batch for all the reports, and holds its messages.
func (p *sharedPicker) keep(b *Batch) *messages {
	p.share.mutex.Lock()
	fields := p.share.fields
	p.share.mutex.Unlock()
	if p.picker == nil || len(p.picker.names) != len(fields) {
		p.picker = NewPicker(fields)
	}
	m := b.messages
	p.picker.pickAll(b, &m.picked)
	m.isPicked = true
	m.hold()
	return m
}

// OpenShared is [Source.Open] for a job that needs these fields, and that may be one of several reports.
func OpenShared(ctx context.Context, source Source, sharing Sharing, fields []string, position []byte) (Reader, error) {
	if sharing.Readers < 2 || !GivesOnce(source) {
		return source.Open(ctx, position)
	}
	return sharing.join(fields).openOnce(ctx, source, position), nil
}
