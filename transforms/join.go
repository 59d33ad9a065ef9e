package transforms

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/timeindex"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/beamx/coders"
)

// A Reach says where in time [Join] looks for an element's match. Make one with [Within] or [AsOf].
type Reach struct {
	form   string
	length time.Duration
}

// Within matches an element at time t with the earliest from t to t+d, both included. Of equal times, that is the first in
// the right input.
func Within(d time.Duration) Reach { return Reach{"Within", d} }

// AsOf matches an element at time t with the latest from t-d to t, both included. Of equal times, that is the last in the
// right input. With eventtime.Unlimited the right input is a table in any order, and none of it is too late to be matched.
func AsOf(d time.Duration) Reach { return Reach{"AsOf", d} }

func (r Reach) check() error {
	switch {
	case r.form == "":
		return errors.New("the Reach is empty; make one with transforms.Within or transforms.AsOf")
	case r.length == eventtime.Unlimited && r.form == "Within":
		return errors.New("with Within(eventtime.Unlimited), an element with no match would wait for ever; set a limit")
	case r.length < 0 || r.length != eventtime.Unlimited && r.length%time.Millisecond != 0:
		return fmt.Errorf("%s has %v, but needs a whole number of milliseconds that is not negative", r.form, r.length)
	}
	return nil
}

func (r Reach) search() timeindex.Reach {
	search := timeindex.Reach{Backward: r.form == "AsOf", Millis: r.length.Milliseconds()}
	if r.length == eventtime.Unlimited {
		search.Millis = eventtime.EndOfTime
	}
	return search
}

// Joined is what [Join] gives. All of it is in the global window.
type Joined struct {
	// Pairs holds a Pair[L, R] for each left element.
	Pairs beam.PCollection
	// Late holds a Late[R] for each right element that left ones may lack. Its Missed has the times of those.
	Late beam.PCollection
	// Rejected holds a Rejected[R] for each right element with no valid time.
	Rejected beam.PCollection
}

// Join gives each element of a PCollection<L> once, with its match by key and time in a PCollection<R>, if it has one.
// Either may be bounded or a stream. Pass the two types to [RegisterJoin].
//
// Each side's rules give its time and its watermark, and need no Windows. Their Keys are what must be equal, and may both be
// nil. An empty key matches nothing, and neither does NULL, \N, undefined or the UUID of zeros. Times are compared to the
// nanosecond. An element never matches itself or, if the left rules have an ID, its own copy.
//
// A right element that is behind its own watermark by more than the right rules' corrections is late, and matches nothing.
// So a left element waits until that watermark is past all that it could match, and past the corrections too. The watermark of
// the pairs waits with it. A Kafka topic that only AsOf joins read counts as having reached the time of day whenever it has been
// read to its end. If one of its elements then turns out to be older, it is in Late, but still matches the left elements after it.
//
// On a stream, right elements are kept for the left ones that are up to the left rules' Horizon behind their watermark, or
// whose Windows are alive. The pair of an older one has MatchUnknown. A bounded right side is kept whole.
//
// The counters are in the namespace "tidemark.join", or "tidemark.NAME.join" by the Name of the left rules: matched,
// unmatched and match_unknown for the left elements, and those of the other transforms for the right ones.
func Join[L, R any](s beam.Scope, left, right beam.PCollection, reach Reach, leftRules Rules[L], rightRules Rules[R]) (Joined, error) {
	out, err := joinByTime(s.Scope("tidemark.Join"), left, right, reach, leftRules, rightRules)
	if err != nil {
		return Joined{}, fmt.Errorf("transforms.Join: %w", err)
	}
	return out, nil
}

func joinByTime[L, R any](s beam.Scope, left, right beam.PCollection, reach Reach, leftRules Rules[L], rightRules Rules[R]) (Joined, error) {
	faults := []error{reach.check()}
	if (leftRules.Key == nil) != (rightRules.Key == nil) {
		faults = append(faults, errors.New("only one side's rules have a Key; give both the key that the join is on, or neither"))
	}
	if rightRules.Version != nil || rightRules.Deleted != nil {
		faults = append(faults, errors.New("the right rules have a Version or Deleted, but a pair can't be taken back; join AsOf by the time of each version"))
	}
	if err := errors.Join(append(faults, checkSides[L, R](left, right))...); err != nil {
		return Joined{}, err
	}
	j := joining[L, R]{left: left, right: right, program: matching{Reach: reach.search(), Keyless: leftRules.Key == nil}}
	if err := j.plan(s, leftRules, rightRules, joinedByTime, joinedByTime); err != nil {
		return Joined{}, err
	}
	if idOf, sameType := any(leftRules.ID).(func(R) string); sameType && blocks.HaveOneOrigin(s, left, right) {
		var faults []error
		j.lefts.reader.Side = side[L]{joinedByTime, true, coders.FuncOf("Rules.ID", leftRules.ID, &faults)}
		j.rights.reader.Side = side[R]{joinedByTime, true, coders.Unchecked(idOf)}
		if err := errors.Join(faults...); err != nil {
			return Joined{}, err
		}
	}
	namespace := j.lefts.namespace + ".join"
	j.rights.namespace, j.rights.unhealable = namespace, lateForJoin
	reports := j.reports(s)
	aside := j.rights.verdicts(s, reports)
	return Joined{Pairs: j.pairs(s, reports, namespace), Late: aside.Late, Rejected: aside.Rejected}, nil
}

// Lookup gives each element of a PCollection<L> once, as a Pair[L, R] with the row of a table that has its key, if there is
// one. Pass the two types and the two functions to [RegisterJoin]. The pairs are in the global window.
//
// The table is any bounded PCollection<R>, such as that of kafka.ReadTable or [Read]. No element comes out before all of it
// has been read. It then stays as it is, and a job that resumes from a checkpoint has the same one. For a table that changes,
// use [Join] with AsOf(eventtime.Unlimited).
//
// An empty key matches nothing, and neither does NULL, \N, undefined or the UUID of zeros. Two rows that have one key and
// differ fail the job. The counters matched and unmatched are in the namespace "tidemark.lookup".
func Lookup[L, R any](s beam.Scope, elements, table beam.PCollection, keyOfElement func(L) string, keyOfRow func(R) string) (beam.PCollection, error) {
	pairs, err := lookUp(s.Scope("tidemark.Lookup"), elements, table, keyOfElement, keyOfRow)
	if err != nil {
		return beam.PCollection{}, fmt.Errorf("transforms.Lookup: %w", err)
	}
	return pairs, nil
}

func lookUp[L, R any](s beam.Scope, elements, table beam.PCollection, keyOfElement func(L) string, keyOfRow func(R) string) (beam.PCollection, error) {
	faults := []error{checkSides[L, R](elements, table)}
	coders.FuncOf("the elements' key", keyOfElement, &faults)
	coders.FuncOf("the table's key", keyOfRow, &faults)
	if keyOfElement == nil || keyOfRow == nil {
		faults = append(faults, errors.New("it needs the key of an element and the key of a row, and one of the two functions is nil"))
	}
	if table.IsValid() && !blocks.IsBounded(table) {
		faults = append(faults, errors.New("the table is a stream, so it would never be complete; "+
			"read a topic with kafka.ReadTable, or follow its changes with transforms.Join and AsOf(eventtime.Unlimited)"))
	}
	if err := errors.Join(faults...); err != nil {
		return beam.PCollection{}, err
	}
	j := joining[L, R]{left: elements, right: table, program: matching{Reach: AsOf(eventtime.Unlimited).search(), Lookup: true}}
	if err := j.plan(s, onlyKey(keyOfElement), onlyKey(keyOfRow), lookedUp, tableRow); err != nil {
		return beam.PCollection{}, err
	}
	return j.pairs(s, j.reports(s), blocks.Namespace+".lookup"), nil
}

// onlyKey gives rules that ask nothing of an element's time or stamp.
func onlyKey[T any](key func(T) string) Rules[T] {
	return Rules[T]{Key: key, MaxFuture: eventtime.Unlimited, RunnerWatermark: true}
}

func checkSides[L, R any](left, right beam.PCollection) error {
	err := errors.Join(checkElements[L](left), checkElements[R](right))
	if !coders.Registered[pairsFn[L, R]]() {
		err = errors.Join(err, fmt.Errorf("the two types are not registered together; call transforms.RegisterJoin[%v, %v] in an init function",
			reflect.TypeFor[L](), reflect.TypeFor[R]()))
	}
	return err
}
