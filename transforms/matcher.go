package transforms

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/shard"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/input/record"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A matching is the program of Join and Lookup. A lookup is a join in which everything has the same time.
type matching struct {
	Reach           timeindex.Reach
	Lookup, Keyless bool
	Left, Right     windowing.Rules
	// These say which sides are bounded.
	LeftEnds, RightEnds bool
}

// wait is how far the right side's watermark must be past a left element for its match to be known.
func (p matching) wait() int64 { return p.Reach.Lookahead() + p.Right.Corrections.Milliseconds() }

// keptFrom gives the time of the oldest left element that is still matched at a watermark of the left side.
func (p matching) keptFrom(watermark int64) int64 {
	if p.RightEnds || watermark < eventtime.EarliestTime {
		return eventtime.BeginningOfTime
	}
	if p.LeftEnds || watermark > eventtime.LatestTime { // No more will come.
		return watermark
	}
	alive := watermark - p.Left.Corrections.Milliseconds()
	if windows := p.Left.Windows; windows.Kind() != eventtime.KindSession {
		alive = min(alive, windows.At(windows.Of(alive).From).Start)
	}
	return min(alive, watermark-p.Left.Horizon.Milliseconds())
}

// A matcher runs the join operator on the events of one shard or bucket.
type matcher struct {
	matching
	join  *core.Join
	inbox shard.Inbox
	// passed is the time before which the match of a left element is known, and given the latest of one that has come out.
	passed, given int64
	// unstamped counts the right elements of a stream that had no stamp. Their coming is all that orders them.
	unstamped int64

	pairs    blocks.Pairs
	verdicts blocks.Verdicts
	report   func([]byte)
	payload  []byte
}

// A right element's payload is its identity, its place in its input, and its body. It sorts by what follows the identity.
const identityEnd, placeEnd = 8, 32

func (p matching) newMatcher(report func([]byte)) *matcher {
	m := &matcher{matching: p, join: core.NewJoin(p.Reach), passed: eventtime.BeginningOfTime, given: eventtime.BeginningOfTime, report: report}
	if !p.Lookup {
		m.join.Order = func(a, b []byte) int { return bytes.Compare(a[identityEnd:], b[identityEnd:]) }
	}
	return m
}

func (m *matcher) hasKey(e *blocks.Event) bool { return m.Keyless || record.IsJoinKey(e.Key) }

func (m *matcher) rowOf(e *blocks.Event, label joinLabel, payload []byte) timeindex.Row {
	if m.Lookup {
		return timeindex.Row{Key: e.Key, Payload: payload}
	}
	return timeindex.Row{Key: e.Key, Time: wire.Time{Millis: e.Time, Nanos: label.nanos}, Payload: payload}
}

func (m *matcher) takeRight(e *blocks.Event) {
	label := takeJoinLabel(e)
	if !m.Lookup && !m.judgeRight(e) || !m.hasKey(e) {
		return
	}
	var turn int64
	if !e.Own && !m.RightEnds {
		m.unstamped++
		turn = m.unstamped
	}
	m.payload = binary.LittleEndian.AppendUint64(m.payload[:0], label.identity)
	for _, n := range [...]int64{e.Arrival, e.Position, turn} {
		m.payload = binary.BigEndian.AppendUint64(m.payload, uint64(n^math.MinInt64))
	}
	m.payload = append(m.payload, e.Body...)
	m.join.AddRecord(m.rowOf(e, label, m.payload))
}

// judgeRight reports whether a right element may be matched.
func (m *matcher) judgeRight(e *blocks.Event) bool {
	defer m.flush(blocks.BlockSize)
	if m.verdicts.SetAside(e) {
		return false
	}
	lefts := m.Reach.Events(eventtime.Window{Start: e.Time, End: e.Time + 1})
	canBeLate := !m.Reach.Unlimited()
	switch lateBy := e.Watermark - m.Right.Death(e.Time); {
	case canBeLate && lateBy > 0:
		m.verdicts.Count(e, windowing.Late, &m.Right)
		m.verdicts.SetLate(e, lateBy, lefts)
		return false
	case lefts.Start <= m.given && m.hasKey(e):
		e.Watermark, lefts.End = max(e.Watermark, m.passed+m.wait()), min(lefts.End, m.given+1)
		m.verdicts.Count(e, windowing.Late, &m.Right)
		m.verdicts.SetOvertaken(e, e.Watermark-m.Right.Death(e.Time), lefts)
	case canBeLate && e.Time < e.Watermark:
		m.verdicts.Count(e, windowing.Corrected, &m.Right)
	default:
		m.verdicts.Count(e, windowing.OnTime, &m.Right)
	}
	return true
}

// takeLeft holds even an element that can match nothing, so that those of one key and time come out in their order. A late
// copy would otherwise overtake its original, and make that the duplicate.
func (m *matcher) takeLeft(e *blocks.Event) {
	label, timestamp, match := takeJoinLabel(e), e.Time, blocks.Unmatched
	if e.Rejection != nil {
		timestamp = e.Rejection.Timestamp
	}
	switch {
	case m.Lookup:
	case e.Rejection != nil:
		m.give(blocks.Pair{Timestamp: timestamp, Match: blocks.Unknown, Left: e.Body})
		return
	case m.expired(e):
		match = blocks.Unknown
	}
	m.payload = binary.LittleEndian.AppendUint64(m.payload[:0], label.identity)
	m.payload = append(binary.AppendVarint(append(m.payload, byte(match)), timestamp), e.Body...)
	if row := m.rowOf(e, label, m.payload); row.Time.Millis < m.passed {
		m.match(row)
	} else {
		m.join.Hold(row)
	}
}

// expired goes by the element's own watermark, which may be ahead of the shard's. So the answer is the same at any pace.
func (m *matcher) expired(e *blocks.Event) bool {
	pastHorizon := e.Time < e.Watermark-m.Left.Horizon.Milliseconds()
	return pastHorizon && e.Time < m.keptFrom(e.Watermark) || !m.join.Knows(e.Time)
}

func (m *matcher) match(left timeindex.Row) {
	r := wire.NewReader(left.Payload)
	identity, pair := r.Fixed(), blocks.Pair{Match: blocks.Match(r.Uint()), Timestamp: r.Int()}
	pair.Left = r.Take(uint64(r.Left()))
	if pair.Match == blocks.Unknown {
		m.give(pair)
		return
	}
	isAnother := func(right []byte) bool {
		if identity == 0 || binary.LittleEndian.Uint64(right) != identity {
			return true
		}
		if identity&identityKinds == byBytes {
			identity = 0
		}
		return false
	}
	if right, found := m.join.Match(left.Key, left.Time, isAnother); found {
		pair.Match, pair.Right = blocks.Matched, right[placeEnd:]
	}
	m.given = max(m.given, left.Time.Millis)
	m.give(pair)
}

func (m *matcher) give(pair blocks.Pair) {
	m.pairs.Add(pair)
	m.flush(blocks.BlockSize)
}

// pass gives the left elements before a time.
func (m *matcher) pass(before int64) error {
	if before <= m.passed {
		return nil
	}
	if m.Lookup {
		if err := m.checkTable(); err != nil {
			return err
		}
	}
	m.passed = before
	m.join.Release(before, m.match)
	return nil
}

// checkTable keeps one of each key's rows, and fails unless they are all the same.
func (m *matcher) checkTable() (err error) {
	contents := map[string]uint64{}
	m.join.Edit(func(*timeindex.Row) bool { return true }, func(row *timeindex.Row) bool {
		content := binary.LittleEndian.Uint64(row.Payload)
		first, repeated := contents[string(row.Key)]
		if repeated && content != first {
			err = fmt.Errorf("the table of transforms.Lookup has two rows with the key %q, and they differ; "+
				"it needs one for each key, and transforms.Join with AsOf takes the latest", row.Key)
		}
		contents[string(row.Key)] = content
		return !repeated
	})
	return err
}

// flush passes on the reports that have more than so many bytes, and with 0 all.
func (m *matcher) flush(least int) {
	if m.pairs.Len() > least {
		m.report(m.pairs.Take())
	}
	if m.verdicts.Len() < least {
		return
	}
	if report := m.verdicts.Take(); report != nil {
		m.report(report)
	}
}

// A matchShard is a matcher on a stream.
type matchShard struct {
	*matcher
	shard int
}

func (p matching) NewMachine(shard int) (core.Machine, error) {
	return matchShard{p.newMatcher(nil), shard}, nil
}

func (m matchShard) Apply(step core.Step, emit core.Emit) (err error) {
	m.report = func(report []byte) { emit(m.shard, report) }
	if shard.IsRelayed(step.Block) {
		err = m.inbox.Receive(step.Block, m.applyRight)
	} else {
		err = blocks.OfStep(step, m.takeLeft)
	}
	if !m.RightEnds {
		m.join.KeepFrom(min(m.keptFrom(step.Watermark), m.passed))
	}
	m.flush(0)
	return err
}

func (m matchShard) applyRight(step core.Step) error {
	err := blocks.Each(step.Block, func(e *blocks.Event) {
		if !e.Own {
			e.Watermark = step.Watermark
		}
		m.takeRight(e)
	})
	switch {
	case err != nil || step.Watermark == eventtime.BeginningOfTime:
		return err
	case m.RightEnds: // Its watermark moves only when it is complete.
		return m.pass(eventtime.EndOfTime)
	}
	return m.pass(step.Watermark - m.wait())
}

// Due asks for no step, since the relay's are enough.
func (matchShard) Due() int64 { return math.MaxInt64 }

func (m matchShard) Snapshot() []byte {
	var data []byte
	for _, n := range [...]int64{m.passed, m.given, m.unstamped} {
		data = binary.AppendVarint(data, n)
	}
	return append(wire.AppendBytes(data, m.inbox.Snapshot()), m.join.Snapshot()...)
}

func (m matchShard) Restore(snapshot []byte) error {
	r := wire.NewReader(snapshot)
	m.passed, m.given, m.unstamped = r.Int(), r.Int(), r.Int()
	inboxErr := m.inbox.Restore(r.Bytes())
	return cmp.Or(inboxErr, r.Err(), m.join.Restore(r.Take(uint64(r.Left()))))
}
