package incremental

import (
	"cmp"
	"context"
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/storage"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A unit is what is redone whole: a key's events within some times. For a
// session, that is all time. In a set of ids, the hash is an id's.
type unit struct {
	hash  uint64
	times eventtime.Window
}

var allTime = eventtime.Window{Start: eventtime.BeginningOfTime, End: eventtime.EndOfTime}

// units finds the times of events' units.
type units struct {
	windows eventtime.Windows
	judge   *windowing.Judge // nil where a unit has all of a key's events
	// times is the unit of the event times in alike, which neighbouring events mostly share. It is empty between windows.
	alike, times eventtime.Window
}

func (j *Job) newUnits() *units {
	if !j.Compiled.FixedWindows() {
		return &units{alike: allTime, times: allTime}
	}
	return &units{windows: j.Compiled.Rules.Windows, judge: windowing.NewJudge(j.Compiled.Rules)}
}

// none reports whether an event falls between a report's windows.
func (u *units) none(t int64) bool { return u.of(t) == eventtime.Window{} }

// of covers all an event's windows.
func (u *units) of(t int64) eventtime.Window {
	if t < u.alike.Start || t >= u.alike.End {
		u.find(t)
	}
	return u.times
}

func (u *units) find(t int64) {
	span := u.judge.Verdict(t, eventtime.BeginningOfTime).Open
	u.alike, u.times = u.judge.Alike(), eventtime.Window{}
	if !span.Empty() {
		u.times = u.windows.Bounds(span)
	}
}

// A unitsRef is a set of units in spill files.
type unitsRef struct {
	Segments []spill.Segment
	// Times surrounds them all.
	Times scan.TimeSpan
	// Bitmap, if set, is a file that stands for a large set of ids. It takes some others for members too.
	Bitmap string
}

// condense gives a set of ids a bitmap if it is too large for each task to hold. The stored rows of an id that is taken
// for a member by chance only compete again, with the same outcome.
func (r *unitsRef) condense(ctx context.Context, j *Job) error {
	const bitsPerID, mostBytes = 16, 64 << 20
	count := spill.Count(r.Segments)
	if count <= 4*j.Tuning.Events() {
		return nil
	}
	set := unitSet{bitmap: make([]byte, min(1<<bits.Len(uint(count*bitsPerID/8)), mostBytes))}
	if err := j.work().Items(ctx, r.Segments, func(r *wire.Reader) { set.mark(readUnit(r).hash) }); err != nil {
		return err
	}
	r.Bitmap = j.work().NewPath()
	return storage.WriteFile(ctx, r.Bitmap, storage.Scratch, set.bitmap)
}

func readUnit(r *wire.Reader) unit {
	u := unit{r.Fixed(), allTime}
	if length := int64(r.Uint()); length > 0 {
		u.times.Start = r.Int()
		u.times.End = u.times.Start + length
	}
	return u
}

func (r *unitsRef) join(other unitsRef) {
	r.Segments = append(r.Segments, other.Segments...)
	r.Times.Join(other.Times)
}

// mayBeIn tells from a chunk's times alone.
func (r *unitsRef) mayBeIn(c *chunk) bool {
	return r.Times.Known && Range{r.Times.Least, r.Times.Greatest}.overlaps(c.Times)
}

// A unitsWriter writes a task's part of a set.
type unitsWriter struct {
	ref unitsRef
	out *spill.Outbox
	// recent drops most repeats, at a fraction of the cost of dropping all.
	recent [1 << 12]unit
}

func newUnitsWriter() *unitsWriter { return &unitsWriter{out: spill.NewOutbox()} }

func (w *unitsWriter) add(u unit) {
	recent := &w.recent[(u.hash+uint64(u.times.Start))%uint64(len(w.recent))]
	if *recent == u {
		return
	}
	*recent = u
	w.ref.Times.Join(scan.TimeSpan{Least: u.times.Start, Greatest: u.times.Last(), Known: true})
	box := w.out.Item(0)
	box.Data = binary.LittleEndian.AppendUint64(box.Data, u.hash)
	if u.times == allTime {
		box.Data = append(box.Data, 0)
	} else {
		box.Data = binary.AppendVarint(binary.AppendUvarint(box.Data, uint64(u.times.End-u.times.Start)), u.times.Start)
	}
}

func (w *unitsWriter) send(ctx context.Context, dir spill.Dir) (_ unitsRef, err error) {
	w.ref.Segments, err = w.out.Send(ctx, dir)
	return w.ref, err
}

// A unitSet is sorted, with a bitmap in front that answers most searches.
type unitSet struct {
	units  []unit
	bitmap []byte
	// inexact says that there is only the bitmap.
	inexact bool
}

// set loads the task's units when they are first needed. A first run, whose set is the largest, needs none.
func (t *chunkTask) set(ctx context.Context) (*unitSet, error) {
	if t.loaded != nil {
		return t.loaded, nil
	}
	if t.Units.Bitmap != "" {
		bitmap, err := storage.ReadFile(ctx, t.Units.Bitmap)
		t.loaded = &unitSet{bitmap: bitmap, inexact: true}
		return t.loaded, err
	}
	all := make([]unit, 0, spill.Count(t.Units.Segments))
	err := t.Job.work().Items(ctx, t.Units.Segments, func(r *wire.Reader) { all = append(all, readUnit(r)) })
	slices.SortFunc(all, func(a, b unit) int {
		return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(a.times.Start, b.times.Start))
	})
	t.loaded = &unitSet{units: all[:0], bitmap: make([]byte, 8<<bits.Len(uint(len(all))))}
	for _, u := range all {
		t.loaded.add(u)
	}
	return t.loaded, err
}

// add takes units in order, and joins those of one key that overlap.
func (s *unitSet) add(u unit) {
	if last := len(s.units) - 1; last >= 0 && s.units[last].hash == u.hash && u.times.Start <= s.units[last].times.End {
		s.units[last].times.End = max(s.units[last].times.End, u.times.End)
		return
	}
	s.units = append(s.units, u)
	s.mark(u.hash)
}

func (s *unitSet) mark(hash uint64) { s.bitmap[hash>>3&uint64(len(s.bitmap)-1)] |= 1 << (hash & 7) }

func (s *unitSet) mayHave(hash uint64) bool {
	return s.bitmap[hash>>3&uint64(len(s.bitmap)-1)]&(1<<(hash&7)) != 0
}

// next gives the first unit with the hash that ends after t, or nil.
func (s *unitSet) next(hash uint64, t int64) *unit {
	at := sort.Search(len(s.units), func(i int) bool {
		return s.units[i].hash > hash || s.units[i].hash == hash && s.units[i].times.End > t
	})
	if at == len(s.units) || s.units[at].hash != hash {
		return nil
	}
	return &s.units[at]
}

func (s *unitSet) hasAny(hash uint64) bool {
	return s.inexact || s.next(hash, eventtime.BeginningOfTime) != nil
}

// has reports whether the task's set has a unit with the hash and the time.
func (t *chunkTask) has(ctx context.Context, hash uint64, time int64) (bool, error) {
	set, err := t.set(ctx)
	if err != nil || !set.mayHave(hash) {
		return false, err
	}
	if set.inexact {
		return true, nil
	}
	u := set.next(hash, time)
	return u != nil && u.times.Start <= time, nil
}

// search visits the rows of each chunk that is certain to matter, or has one of the set in a column.
func (t *chunkTask) search(ctx context.Context, certain func(*chunk) bool, column int64, through func(*chunk) error) error {
	for i := range t.Chunks {
		c := &t.Chunks[i]
		matters, err := certain(c), error(nil)
		if !matters {
			matters, err = t.mayHold(ctx, c, column)
		}
		if matters {
			err = through(c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
