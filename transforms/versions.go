package transforms

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/base/decimal"
	"github.com/tidemark-stream/tidemark/internal/base/wire"
	"github.com/tidemark-stream/tidemark/internal/beamx/blocks"
	"github.com/tidemark-stream/tidemark/internal/core"
	"github.com/tidemark-stream/tidemark/internal/runner/cause"
	"github.com/tidemark-stream/tidemark/internal/windowing"
)

// A Version orders the elements of one id. See Rules.Version. The zero value is a missing version.
type Version struct {
	// numbers is a decimal.Tuple. Fault says why there is none.
	numbers, fault string
}

// VersionOf makes a version of one or more values, of which the later ones break ties. Each is a number, a number as text,
// a time.Time, or a pointer to one of those. Nil, the empty text and the zero time are missing, which is lower than any
// other value. An element with anything else in its version is rejected.
func VersionOf(values ...any) Version {
	var numbers decimal.Tuple
	for _, value := range values {
		text, known := versionText(reflect.Indirect(reflect.ValueOf(value)))
		number, valid := decimal.Parse([]byte(text))
		switch {
		case known && text == "":
			numbers = numbers.AppendMissing()
		case known && valid:
			numbers = numbers.Append(number)
		default:
			return Version{fault: fmt.Sprintf("its version has the %T %q, which is neither a number nor a time.Time", value, fmt.Sprint(value))}
		}
	}
	return Version{numbers: string(numbers)}
}

// versionText gives a value as a decimal, which for a time is nanoseconds from the year 1, or "" if it is missing.
func versionText(value reflect.Value) (text string, known bool) {
	switch {
	case !value.IsValid():
		return "", true
	case value.CanInt():
		return strconv.FormatInt(value.Int(), 10), true
	case value.CanUint():
		return strconv.FormatUint(value.Uint(), 10), true
	case value.CanFloat():
		return strconv.FormatFloat(value.Float(), 'f', -1, 64), true
	case value.Kind() == reflect.String:
		return value.String(), true
	}
	t, isTime := reflect.TypeAssert[time.Time](value)
	if !isTime || t.IsZero() {
		return "", isTime
	}
	return fmt.Sprintf("%d%09d", t.Unix()-time.Time{}.Unix(), t.Nanosecond()), true
}

// checkVersions is for Aggregate, the one transform that takes them.
func (r Rules[T]) checkVersions(stream bool) error {
	switch {
	case r.Version == nil && r.Deleted == nil:
		return nil
	case r.Version == nil || r.ID == nil:
		return errors.New("Rules.Version needs Rules.ID, and Rules.Deleted needs both")
	case isPane[T]():
		return errors.New("panes have revisions of their own, so leave Rules.Version out")
	case stream && r.Trigger.Discards():
		return errors.New("the trigger can't be Discarding with Rules.Version on a stream, since what a pane has given can't be taken back")
	case stream && r.Windows.Kind() == eventtime.KindSession:
		return errors.New("sessions on a stream can't have Rules.Version, since a session that loses an element may fall into two; use bounded input, or other windows")
	}
	return nil
}

// refuseVersions is for the transforms that can't take an element back.
func (r Rules[T]) refuseVersions() error {
	if r.Version != nil || r.Deleted != nil {
		return errors.New("only transforms.Aggregate can replace an element with a later version; use that, or leave Rules.Version and Rules.Deleted out")
	}
	return nil
}

// An amender records what becomes of versions, on a stream and in bounded input.
type amender struct {
	rules    windowing.Rules
	judge    *windowing.Judge
	verdicts blocks.Verdicts
}

func newAmender(rules windowing.Rules) amender {
	return amender{rules: rules, judge: windowing.NewJudge(rules)}
}

func versionOf[R any](e *blocks.Event, label versionLabel, record R) core.Version[R] {
	v := core.Version[R]{Number: label.number, Content: label.content, Time: e.Time, Watermark: e.Watermark, Record: record}
	if label.deletes {
		v.Time = windowing.NoTime
	}
	return v
}

// setAside takes a version that changes nothing, and reports whether this is one.
func setAside[R any](a *amender, e *blocks.Event, ruling core.Ruling[R]) bool {
	e.Duplicate = ruling.Duplicate
	if ruling.Verdict.Outcome != windowing.Late {
		return a.verdicts.SetAside(e)
	}
	var missed []eventtime.Window
	if ruling.Missed != windowing.NoTime {
		missed = a.judge.Missed(ruling.Missed, ruling.Verdict)
	}
	a.verdicts.Count(e, windowing.Late, &a.rules)
	a.verdicts.SetLate(e, ruling.Verdict.LateBy, missed...)
	return true
}

// report gives the verdicts so far as an event, or nil.
func (a *amender) report() *blocks.Event {
	if report := a.verdicts.Take(); report != nil {
		return &blocks.Event{Own: true, Report: true, Body: report}
	}
	return nil
}

// boundedVersions gives runs with the version of each id that counts, and with reports on all the others.
func (p plan[T]) boundedVersions(s beam.Scope, input beam.PCollection) beam.PCollection {
	runs := p.stampedRuns(s, input)
	s = s.Scope("Versions")
	return beam.ParDo(s, &amendBucketFn{Rules: p.rules, Host: blocks.NewHost()}, beam.GroupByKey(s, blocks.ToBuckets(s, p.rules, blocks.ByID, runs)))
}

type amendBucketFn struct {
	Rules windowing.Rules
	Host  blocks.Host
}

// A heldVersion has come in time.
type heldVersion struct {
	*blocks.Event
	outcome windowing.Outcome
	counts  bool
}

func (f *amendBucketFn) ProcessElement(ctx context.Context, _ int64, parked func(*[]byte) bool, emit func([]byte)) error {
	events, err := blocks.InArrivalOrder(parked)
	a, amendments, runs := newAmender(f.Rules), core.NewAmendments[*heldVersion](f.Rules), blocks.RunWriter{Host: f.Host}
	give := func(e *blocks.Event) {
		if e != nil && err == nil {
			err = runs.Add(ctx, e, emit)
		}
	}
	var held []*heldVersion
	for _, e := range events {
		if a.verdicts.Len() >= blocks.BlockSize {
			give(a.report())
		}
		label, version := takeVersionLabel(e), &heldVersion{Event: e}
		if a.verdicts.SetAside(e) {
			continue
		}
		ruling := amendments.Add(e.ID, versionOf(e, label, version))
		if setAside(&a, e, ruling) {
			continue
		}
		if ruling.Replaced != nil {
			ruling.Replaced.Record.counts = false
		}
		version.outcome, version.counts = ruling.Verdict.Outcome, !label.deletes
		held = append(held, version)
	}
	for _, version := range held {
		if version.counts {
			version.Own, version.ID = true, wire.Hash{} // It keeps the watermark that it met.
			give(version.Event)
		} else {
			a.verdicts.Count(version.Event, version.outcome, &a.rules)
		}
	}
	give(a.report())
	return cause.Mark(cmp.Or(err, runs.Flush(ctx, emit)))
}
