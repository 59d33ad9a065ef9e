package incremental

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/join"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/output/erase"
	"github.com/tidemark-stream/tidemark/internal/output/folder"
	"github.com/tidemark-stream/tidemark/internal/output/store"
)

// In a job with a join or with versions, every record that reaches those has a row, and competes for its id. One that then
// adds nothing to a result is void. With a join the chunk also has a segment of package store, from which its rows are made again.

// A void says why a row adds nothing. Rows hold these values.
type void uint8

const (
	notVoid void = iota
	// These two are for its matches.
	filteredByJoin
	rejectedByJoin
	// These are a version's own.
	filteredVersion
	deletingVersion
	windowlessVersion
	voids
)

// An amendable is the part of a row that only such a job has.
type amendable struct {
	// present is false in any other job, and in a row that was stored before format 4.
	present bool
	void    void
	// matched has a bit for each join in which it has a match.
	matched uint64
	// version is nil unless the job has them. Content is then the hash of the record.
	version decimal.Tuple
	content uint64
}

// These are added to the byte of a row's exclusion.
const hasArrival, hasAmendable, hasVersion = 0x10, 0x20, 0x40

func (a *amendable) flags() byte {
	return bit(a.present)*hasAmendable | bit(a.version != nil)*hasVersion
}

func (a *amendable) append(dst []byte) []byte {
	if a.present {
		dst = binary.AppendUvarint(append(dst, byte(a.void)), a.matched)
	}
	if a.version != nil {
		dst = wire.AppendBytes(binary.LittleEndian.AppendUint64(dst, a.content), a.version)
	}
	return dst
}

func readAmendable(r *wire.Reader, flags uint64) (a amendable) {
	if a.present = flags&hasAmendable != 0; a.present {
		a.void, a.matched = void(min(r.Uint(), uint64(voids))), r.Uint()
	}
	if flags&hasVersion != 0 {
		a.content, a.version = r.Fixed(), r.Bytes()
	}
	return a
}

// isJoined reports whether the row's event has been through the joins.
func (a *amendable) isJoined() bool { return a.present && a.void <= rejectedByJoin }

// recordHash knows an amendable row again, whatever its matches are.
func (r *row) recordHash() uint64 {
	if r.version != nil {
		return r.content
	}
	return r.digest + r.id.Lo + uint64(r.Time)*0x9e3779b97f4a7c15 + uint64(r.Cursor)
}

// adds reports whether a row with a status is in a result.
func (r *row) adds(s status) bool { return s.plain() == counted && r.void == notVoid }

// joinAccounts is how the rows of some chunks have fared.
type joinAccounts struct {
	// Void counts the rows that are counted, by their void.
	Void [voids]int64 `json:"void,omitzero"`
	// Matched is by join, and of the Joined rows.
	Joined  int64   `json:"joined,omitempty"`
	Matched []int64 `json:"matched,omitempty"`
}

func (a *joinAccounts) note(joins int, r *row, s status) {
	if s == counted && r.void != notVoid {
		a.Void[r.void]++
	}
	if joins == 0 || !r.isJoined() {
		return
	}
	if a.Joined++; a.Matched == nil {
		a.Matched = make([]int64, joins)
	}
	for i := range a.Matched {
		a.Matched[i] += int64(r.matched >> i & 1)
	}
}

func (a *joinAccounts) add(other joinAccounts) {
	for v, n := range other.Void {
		a.Void[v] += n
	}
	matched := slices.Clone(a.Matched)
	if matched == nil && other.Matched != nil {
		matched = make([]int64, len(other.Matched))
	}
	for i, n := range other.Matched {
		matched[i] += n
	}
	a.Joined, a.Matched = a.Joined+other.Joined, matched
}

// adjust gives the void rows their outcomes, in a summary that has them as counted. A deletion stays so.
func (a *joinAccounts) adjust(s *folder.Summary) {
	filtered, rejected := a.Void[filteredByJoin]+a.Void[filteredVersion], a.Void[rejectedByJoin]
	s.Filtered, s.Rejected, s.NoSession = s.Filtered+filtered, s.Rejected+rejected, s.NoSession+a.Void[windowlessVersion]
	if s.Counted -= filtered + rejected + a.Void[windowlessVersion]; rejected > 0 {
		s.RejectedBy.Add(folder.Rejections{record.BadValue: rejected})
	}
}

// A joiner gives rows the keys and values that their events have with their matches.
type joiner struct {
	*Job
	*join.Projector
	erased *erase.Lines
	values []byte
}

func (j *Job) newJoiner(ctx context.Context) (*joiner, error) {
	projector, err := join.NewProjector(ctx, j.Run, j.spec(), j.Tables)
	return &joiner{Job: j, Projector: projector, erased: j.erasedLines()}, err
}

// join changes the row of each event. It calls each after a batch with the place of its first, while the chain has those that add.
func (j *joiner) join(ctx context.Context, events []record.Stored, rowOf func(event int) *row, each func(first int) error) error {
	var text []byte
	keep := func(data []byte) []byte {
		if len(text)+len(data) > cap(text) {
			text = make([]byte, 0, max(len(data), 64<<10))
		}
		text = append(text, data...)
		return slices.Clip(text[len(text)-len(data):])
	}
	return j.Project(ctx, events, func(first int) error {
		found := &j.Events
		if j.erased != nil {
			found.Rows = slices.DeleteFunc(found.Rows, func(n int32) bool { return j.erased.Key(found.Keys.Of(n)) })
		}
		for n := range j.Batch.Rows {
			r := rowOf(first + n)
			r.void, r.values, r.matched = filteredByJoin, nil, j.Matches(int32(n))
			if !j.Compiled.NamedSessions() { // A session's key is its own, and its length goes by all its rows.
				r.key = nil
			}
		}
		for _, rejected := range j.Rejected {
			rowOf(first + int(rejected.Row)).void = rejectedByJoin
		}
		for _, n := range found.Rows {
			if j.values = j.AppendValues(j.values[:0], n); j.erased != nil {
				j.values, _ = j.erased.Blank.Values(j.values)
			}
			r := rowOf(first + int(n))
			r.void, r.key, r.values = notVoid, keep(found.Keys.Of(n)), keep(j.values)
		}
		return each(first)
	})
}

// appendUnusable appends the line of rejected/ of an event whose match can't be used. Only its stored fields stand for its record.
func (j *joiner) appendUnusable(dst []byte, c *chunk, r *row, event record.Stored, why *record.Rejection) []byte {
	return folder.AppendRejected(dst, why, folder.Source{File: c.Name, Line: r.line}, j.AppendObject(nil, event))
}

// writeEvents stores a chunk's entries.
func (w *stateWriter) writeEvents(ctx context.Context, c *chunk, entries []byte) error {
	var writeErr error
	err := store.Encode(entries, func(count int64, _ eventtime.Window, parts ...[]byte) {
		c.Events, writeErr = w.write(ctx, c, count, parts...)
	})
	return cmp.Or(err, writeErr)
}

func (j *Job) openEvents(ctx context.Context, c *chunk) (*store.Segment, error) {
	return store.Open(ctx, storage.Join(j.Run.DirOf(c.Events.File), c.Events.Path), c.Events.Offset)
}
