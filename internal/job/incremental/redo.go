package incremental

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/keytable"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/batch/scan"
	"github.com/tidemark-stream/tidemark/internal/batch/spill"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A claim is a row on its way to a verdict.
type claim struct {
	windowing.Rank
	chunk, row int
	// record is as in row, and content hashes what the row would add to a result.
	record  int64
	content uint64
	id      wire.Hash
	status  status
	// withdrawn says that the row no longer competes for its id.
	withdrawn bool
	// version is nil unless the job has them, and content is then the row's own. Removes says that it is in no session.
	version decimal.Tuple
	removes bool
}

func claimOf(c *chunk, i int, r *row, s status) claim {
	made := claim{Rank: r.Rank, chunk: c.Number, row: i, record: r.record, content: r.content, id: r.id, status: s, withdrawn: c.Dropped, version: r.version, removes: r.void >= filteredVersion}
	if r.version == nil {
		made.content = xxh3.HashSeed(r.values, xxh3.Hash(r.key))
	}
	return made
}

func (c *claim) append(dst []byte) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(c.id.Append(dst), c.Cursor), c.Time-c.Cursor)
	dst = binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(dst, uint64(c.chunk)), uint64(c.row)), uint64(c.record)-uint64(c.row))
	dst = append(binary.LittleEndian.AppendUint64(dst, c.content), byte(c.status)<<1|bit(c.withdrawn))
	if c.version == nil {
		return append(dst, 0)
	}
	return wire.AppendBytes(append(dst, 1+bit(c.removes)), c.version)
}

func readClaim(r *wire.Reader) (c claim) {
	c.id, c.Cursor = r.Hash(), r.Int()
	c.Time, c.chunk, c.row = c.Cursor+r.Int(), int(r.Uint()), int(r.Uint())
	c.record, c.content = int64(c.row)+int64(r.Uint()), r.Fixed()
	flags := r.Uint()
	c.status, c.withdrawn = status(flags>>1), flags&1 == 1
	if kind := r.Uint(); kind > 0 {
		c.version, c.removes = bytes.Clone(r.Bytes()), kind == 2
	}
	return c
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// decide sends the row's new status to its chunk, if that is a change.
func (c *claim) decide(verdicts *spill.Outbox, s status) {
	if s != c.status.plain() {
		box := verdicts.Item(c.chunk)
		box.Data = append(binary.AppendUvarint(box.Data, uint64(c.row)), byte(s))
	}
}

func (j *Job) selects(c *chunk) bool {
	if j.Replay {
		return c.Counts[lateLoaded] > 0
	}
	return c.Dropped || j.Range.overlaps(c.Cursors) || c.Waiting.Known && c.Waiting.Least <= j.Range.To
}

func selected(c *chunk) bool { return c.Selected }

type selectResult struct {
	Units unitsRef
	// Reached is the cursor times of the rows that stop being pending.
	Reached scan.TimeSpan
}

func (p *Plan) selectTasks() []chunkTask {
	return p.chunkTasks(func(c *chunk) bool { return p.Report.Stepped && p.Job.selects(c) }, none)
}

func (t chunkTask) selectUnits(ctx context.Context) (result selectResult, err error) {
	touched, units := newUnitsWriter(), t.Job.newUnits()
	for i := 0; i < len(t.Chunks) && err == nil; i++ {
		c := &t.Chunks[i]
		if t.Job.takesWhole(c) {
			result.Reached.Join(c.Cursors)
			err = t.Job.visitPartials(ctx, c, func(r *row, keyHash uint64) { touched.add(unit{keyHash, units.of(r.Time)}) })
			continue
		}
		err = t.Job.visit(ctx, c, func(_ int, r *row, keyHash uint64, s status) error {
			if s == pending && !c.Dropped && t.Job.reaches(r, s) {
				result.Reached.Add(r.Cursor)
			}
			if t.Job.touches(c, r, keyHash, s) {
				touched.add(unit{keyHash, units.of(r.Time)})
			}
			return nil
		})
	}
	if err == nil {
		result.Units, err = touched.send(ctx, t.Job.work())
	}
	return result, err
}

func (p *Plan) joinSelected(_ context.Context, results []selectResult) error {
	for _, result := range results {
		p.Units.join(result.Units)
		if result.Reached.Known && p.Job.Schedule.Cursor != "" {
			p.Job.Cursor = settings.At(max(result.Reached.Greatest, p.Job.Cursor.Or(eventtime.BeginningOfTime)))
		}
	}
	for i := range p.Index.Chunks {
		c := &p.Index.Chunks[i]
		c.Selected = p.Report.Stepped && p.Job.selects(c)
		c.Whole = c.Selected && p.Job.takesWhole(c)
	}
	p.expect(selected)
	return nil
}

func (p *Plan) gatherTasks() []chunkTask {
	// A report has no limit of length, so all that it can find in other chunks is late-loaded rows.
	return p.chunkTasks(selected, func(c *chunk) bool {
		return p.Units.mayBeIn(c) && (p.Job.Compiled.NamedSessions() || c.Counts[lateLoaded] > 0)
	})
}

// A gatherer sends claims to the tasks of their units.
type gatherer struct {
	chunkTask
	out     *spill.Outbox
	units   *units
	touched keytable.Table
}

func (t chunkTask) gather(ctx context.Context) ([]spill.Segment, error) {
	g := &gatherer{chunkTask: t, out: spill.NewOutbox(), units: t.Job.newUnits()}
	err := g.search(ctx, selected, keyColumn, func(c *chunk) error {
		if c.Whole { // Its rows need no verdicts, so only their units are sent, to be counted.
			return g.Job.visitPartials(ctx, c, func(r *row, _ uint64) { g.send(r, claim{withdrawn: true}, true) })
		}
		return g.Job.visit(ctx, c, func(i int, r *row, keyHash uint64, s status) error {
			touches := g.Job.touches(c, r, keyHash, s)
			if !touches {
				if c.Dropped || r.excluded != pending || s == expired || !g.Job.reaches(r, s) {
					return nil
				}
				if redone, err := g.has(ctx, keyHash, r.Time); !redone {
					return err
				}
			}
			g.send(r, claimOf(c, i, r, s), touches)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return g.out.Send(ctx, t.Job.work())
}

func (g *gatherer) send(r *row, c claim, touches bool) {
	// The unit's start makes a report's windows units of their own.
	unit := wire.HashOf(r.key)
	unit.Lo += uint64(g.units.of(r.Time).Start) * 0x9e3779b97f4a7c15
	to := spill.Pick(unit.Lo, g.Receivers)
	if !g.Job.Compiled.NamedSessions() {
		// A report's rows needn't meet, and one window may have them all. Only a unit's first goes there, to be counted.
		known := g.touched.Len()
		touches = touches && g.touched.Number(nil, keytable.Tag{int64(unit.Hi), int64(unit.Lo)}) == known
		if !touches {
			to = (c.chunk + c.row>>12) % g.Receivers
		}
	}
	box := g.out.Item(to)
	box.Data = c.append(append(unit.Append(box.Data), bit(touches)))
}

type trimResult struct {
	Redone           int64
	Claims, Verdicts []spill.Segment
	IDs              unitsRef
}

// trim sets aside what is over long, and passes on the rows that start or stop competing for an id.
func (t shuffledTask) trim(ctx context.Context) (result trimResult, err error) {
	type session struct {
		first   int64
		touched bool
	}
	var (
		numbers  keytable.Table
		sessions []session
	)
	next := func(r *wire.Reader) (*session, bool, claim) {
		n := numbers.Number(r.Take(16), keytable.Tag{})
		if n == len(sessions) {
			sessions = append(sessions, session{first: eventtime.EndOfTime})
		}
		return &sessions[n], r.Uint() == 1, readClaim(r)
	}
	err = t.Job.work().Items(ctx, t.Items, func(r *wire.Reader) {
		s, touches, c := next(r)
		if !c.withdrawn && !c.removes {
			s.first = min(s.first, c.Cursor)
		}
		if touches && !s.touched {
			s.touched = true
			result.Redone++
		}
	})
	if err != nil {
		return result, err
	}
	claims, verdicts, ids, longest := spill.NewOutbox(), spill.NewOutbox(), newUnitsWriter(), settings.Hours(24*t.Job.Schedule.MaxSessionDays)
	err = t.Job.work().Items(ctx, t.Items, func(r *wire.Reader) {
		s, _, c := next(r)
		if !c.withdrawn && !c.removes && t.Job.Compiled.NamedSessions() && windowing.OverLong(c.Cursor, s.first, longest) {
			c.withdrawn = true
			c.decide(verdicts, overLong)
		}
		switch {
		case c.withdrawn != c.status.competes(): // as it was
		case c.id.Hi != 0:
			box := claims.Item(spill.Pick(c.id.Lo, t.Receivers))
			box.Data = c.append(box.Data)
			ids.add(unit{c.id.Lo, allTime})
		case !c.withdrawn:
			c.decide(verdicts, counted)
		}
	})
	if err != nil {
		return result, err
	}
	if result.Claims, err = claims.Send(ctx, t.Job.work()); err != nil {
		return result, err
	}
	if result.Verdicts, err = verdicts.Send(ctx, t.Job.work()); err != nil {
		return result, err
	}
	result.IDs, err = ids.send(ctx, t.Job.work())
	return result, err
}

func (p *Plan) joinTrimmed(ctx context.Context, results []trimResult) error {
	p.Shuffled, p.Units = nil, unitsRef{}
	for _, result := range results {
		p.Report.Redone += result.Redone
		p.Shuffled, p.Verdicts = append(p.Shuffled, result.Claims...), append(p.Verdicts, result.Verdicts...)
		p.Units.join(result.IDs)
	}
	if len(p.probeTasks()) == 0 {
		return nil
	}
	return p.Units.condense(ctx, &p.Job)
}
