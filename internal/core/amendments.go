package core

import (
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Version is one event of an id. R says where a host has it.
type Version[R any] struct {
	Number decimal.Tuple
	// Content is the same for records that are.
	Content uint64
	// Time is windowing.NoTime if it leaves its id with no event.
	Time, Watermark int64
	Record          R
}

// A Ruling is what became of a version when it arrived.
type Ruling[R any] struct {
	// Duplicate says that it is less than an earlier one, or a copy of one. Otherwise Verdict judges the windows that it leaves and joins.
	Duplicate bool
	Verdict   windowing.Verdict
	// Missed is a time in the dead windows that make it late.
	Missed int64
	// Replaced is the version that no longer counts because of it, or nil.
	Replaced *Version[R]
	// First says that [Versions] didn't know its id, which is new or has been forgotten.
	First bool
}

// Amendments keeps the greatest version of each id that came in time. Of equal ones it keeps the last.
type Amendments[R any] struct {
	rules windowing.Rules
	judge *windowing.Judge
	ids   Duplicates[*amended[R]]
}

type amended[R any] struct {
	greatest decimal.Tuple
	// first is the content of the first record with that version, and later has those of any others.
	first   uint64
	later   map[uint64]bool
	counted *Version[R]
	// On a stream the id is kept until the frontier has reached until, and the watermark lateFrom.
	until, lateFrom int64
}

func (a *amended[R]) addLater(content uint64) {
	if a.later == nil {
		a.later = map[uint64]bool{}
	}
	a.later[content] = true
}

// takes reports whether a version is news, and remembers it if so.
func (a *amended[R]) takes(v Version[R]) bool {
	order := 1
	if a.greatest != nil {
		order = v.Number.Compare(a.greatest)
	}
	switch {
	case order > 0:
		a.greatest, a.first, a.later = append(a.greatest[:0], v.Number...), v.Content, nil
	case order < 0 || v.Content == a.first || a.later[v.Content]:
		return false
	default:
		a.addLater(v.Content)
	}
	return true
}

// NewAmendments takes valid rules.
func NewAmendments[R any](rules windowing.Rules) *Amendments[R] {
	return &Amendments[R]{rules: rules, judge: windowing.NewJudge(rules)}
}

// Add takes an id's versions in arrival order. A late one changes nothing.
func (a *Amendments[R]) Add(id wire.Hash, v Version[R]) Ruling[R] {
	state, _ := a.of(id)
	return a.rule(state, v)
}

// Supersedes is Add for versions of which none is late. It reports whether this one is now its id's greatest.
func (a *Amendments[R]) Supersedes(id wire.Hash, number decimal.Tuple, content uint64) bool {
	state, _ := a.of(id)
	return state.takes(Version[R]{Number: number, Content: content})
}

func (a *Amendments[R]) of(id wire.Hash) (_ *amended[R], known bool) {
	kept, known := a.ids.Of(id)
	if !known {
		*kept = new(amended[R])
	}
	return *kept, known
}

func (a *Amendments[R]) rule(state *amended[R], v Version[R]) (r Ruling[R]) {
	if !state.takes(v) {
		return Ruling[R]{Duplicate: true}
	}
	v.Number = nil // It is the caller's.
	times := []int64{v.Time}
	if state.counted != nil {
		times = append(times, state.counted.Time)
	}
	for _, t := range times {
		if verdict := a.verdict(t, v.Watermark); verdict.Outcome > r.Verdict.Outcome && verdict.Outcome != windowing.Unwindowed || verdict.LateBy > r.Verdict.LateBy {
			r.Verdict, r.Missed = verdict, t
		}
	}
	if r.Verdict.Outcome == windowing.Late {
		return r
	}
	r.Replaced, state.counted = state.counted, nil
	if v.Time != windowing.NoTime {
		state.counted = &v
	}
	return r
}

// verdict judges a session by the shortest that an event can be in.
func (a *Amendments[R]) verdict(t, watermark int64) windowing.Verdict {
	if t == windowing.NoTime {
		return windowing.Verdict{}
	}
	if a.rules.Windows.Kind() != eventtime.KindSession {
		return a.judge.Verdict(t, watermark)
	}
	if death := a.rules.Death(t + a.rules.Windows.Size().Milliseconds()); death <= watermark {
		return windowing.Verdict{Outcome: windowing.Late, LateBy: watermark - death + 1}
	}
	return windowing.Verdict{}
}
