package kafka_test

import (
	"strings"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/transforms"
)

// These tests put a user's own steps between a source and a transform.

func init() {
	transforms.Register[wrapped](wrap, wrappedTime)
	transforms.Register[embedding](embed, embeddingTime)
	transforms.Register[pointing](point, pointingTime)
	transforms.Register[pair](pairUp)
	transforms.Register[transforms.Late[tap]]()
	transforms.Register[tap](dropStamp, clearStamp, moveBack, moveBothBack, earlierTime)
}

type (
	wrapped   struct{ Tap tap }
	embedding struct {
		Country string
		wrapped
	}
	pointing struct{ Wrapped *wrapped }
	pair     struct{ A, B tap }
)

func wrap(t tap) wrapped                  { return wrapped{t} }
func embed(t tap) embedding               { return embedding{"NO", wrapped{t}} }
func point(t tap) pointing                { return pointing{&wrapped{t}} }
func pairUp(t tap) pair                   { return pair{t, t} }
func wrappedTime(w wrapped) time.Time     { return w.Tap.Time }
func embeddingTime(e embedding) time.Time { return e.Tap.Time }
func pointingTime(p pointing) time.Time   { return p.Wrapped.Tap.Time }
func dropStamp(t tap) bareTap             { return bareTap{t.Time} }
func clearStamp(t tap) tap                { return tap{Time: t.Time} }
func earlierTime(t tap) time.Time         { return t.Time.Add(-5 * time.Minute) }

func moveBack(t tap) tap {
	t.Time = earlierTime(t)
	return t
}

func moveBothBack(t tap) (beam.EventTime, tap) { return mtime.FromTime(earlierTime(t)), moveBack(t) }

func minutesBy[T any](timeOf func(T) time.Time) transforms.Rules[T] {
	return transforms.Rules[T]{Time: timeOf, Windows: tapRules.Windows, AllowedLateness: tapRules.AllowedLateness}
}

// withTwoLate has a partition with two late records, beside one that is hours behind and so holds the runner's watermark back.
func withTwoLate(t *testing.T) *counting {
	t.Helper()
	c := newCounting(t, 2)
	c.Send(c.taps, 0, tapsAt(ten.Add(5*time.Hour), 3, -10*time.Minute)...)
	c.Send(c.taps, 1, tapsAt(ten, 2, time.Hour)...)
	return c
}

func (c *counting) through(step any, until string) beam.PCollection {
	c.t.Helper()
	taps, err := kafka.ReadAs(c.s, c.options(until), tapRules)
	c.Check(err)
	return beam.ParDo(c.s, step, taps.Elements)
}

func TestKafkaAStampIsFoundInsideAnotherStruct(t *testing.T) {
	for name, build := range map[string]func(c *counting, until string){
		"a field":   func(c *counting, until string) { count(c, c.through(wrap, until), minutesBy(wrappedTime)) },
		"embedded":  func(c *counting, until string) { count(c, c.through(embed, until), minutesBy(embeddingTime)) },
		"a pointer": func(c *counting, until string) { count(c, c.through(point, until), minutesBy(pointingTime)) },
	} {
		for _, until := range []string{"", "end"} {
			t.Run(name+" until "+until, func(t *testing.T) {
				c := withTwoLate(t)
				build(c, until)
				done := map[string]func() bool{"": c.has(1)}
				c.want(map[string]int64{"read": 5, "on_time": 3, "late": 2}, c.run(runners.Options{}, done[until]))
			})
		}
	}
}

func TestKafkaLateElementsAreNotJudgedByTheirStampsAgain(t *testing.T) {
	c := withTwoLate(t)
	c.Send(c.taps, 0, tapsAt(ten.Add(9*time.Hour), 1, 0)...)
	c.Send(c.taps, 1, tapsAt(ten.Add(9*time.Hour), 1, 0)...)
	taps, err := kafka.ReadAs(c.s, c.options(""), tapRules)
	c.Check(err)
	out, err := transforms.Aggregate(c.s, taps.Elements, tapRules, transforms.Count[tap]{})
	c.Check(err)
	count(c, out.Late, transforms.Rules[transforms.Late[tap]]{Windows: eventtime.Tumbling(time.Minute), Name: "late"})
	c.want(map[string]int64{"read": 9, "on_time": 7, "late": 2}, c.run(runners.Options{}, c.has(2)))
}

// refusalOf gives the error of building a count, or else that of running it until it has a result.
func refusalOf[T any](c *counting, input beam.PCollection, rules transforms.Rules[T]) error {
	out, err := transforms.Aggregate(c.s, input, rules, transforms.Count[T]{})
	if err != nil {
		return err
	}
	c.Check(kafka.WriteJSON(c.s, kafka.WriteOptions{Topic: c.Address(c.panes)}, out.Results))
	c.Check(kafka.WriteJSON(c.s, kafka.WriteOptions{Topic: c.Address(c.panes)}, out.Late))
	_, err = c.try(runners.Options{}, func() bool { return len(c.On(c.panes)) > 0 })
	return err
}

func TestKafkaAStampThatIsLostOrOfAnotherTimeIsAnError(t *testing.T) {
	const none, empty, moved = "bareTap has no eventtime.Stamp", "empty eventtime.Stamp", "its stamp is of another time"
	for name, test := range map[string]struct {
		want string
		try  func(c *counting) error
	}{
		"a type with none": {none, func(c *counting) error { return refusalOf(c, c.through(dropStamp, ""), minutesBy(bareTapTime)) }},
		"a type with two":  {"both A.Stamp and B.Stamp", func(c *counting) error { return refusalOf(c, c.through(pairUp, ""), minutesBy[pair](nil)) }},
		"not copied":       {empty, func(c *counting) error { return refusalOf(c, c.through(clearStamp, ""), tapRules) }},
		"a parser that drops it": {none, func(c *counting) error {
			return refusalOf(c, beam.Flatten(c.s, beam.ParDo(c.s, bareTapOf, c.read(c.options("")))), minutesBy(bareTapTime))
		}},
		"a parser that copies it": {moved, func(c *counting) error { return refusalOf(c, beam.ParDo(c.s, tapOf, c.read(c.options(""))), tapRules) }},
		"a moved field":           {moved, func(c *counting) error { return refusalOf(c, c.through(moveBack, ""), tapRules) }},
		"a moved timestamp":       {moved, func(c *counting) error { return refusalOf(c, c.through(moveBothBack, ""), minutesBy[tap](nil)) }},
		"moved in bounded input":  {moved, func(c *counting) error { return refusalOf(c, c.through(moveBack, "end"), tapRules) }},
	} {
		t.Run(name, func(t *testing.T) {
			err := test.try(withTwoLate(t))
			if err == nil || !strings.Contains(err.Error(), test.want) || !strings.Contains(err.Error(), "Rules.RunnerWatermark") {
				t.Errorf("got %v, want an error with %q that names Rules.RunnerWatermark", err, test.want)
			}
		})
	}
}

func TestKafkaEachSourceCountsWhatItCannotRead(t *testing.T) {
	for _, until := range []string{"", "end"} {
		c := newCounting(t, 1)
		c.Send(c.taps, 0, append([]string{"not JSON", "{"}, tapsAt(ten, 2, time.Hour)...)...)
		longer, done := tapRules, map[string]func() bool{"": c.has(2)}
		longer.Windows = eventtime.Tumbling(10 * time.Minute)
		c.readAs(c.options(until), tapRules)
		c.readAs(c.options(until), longer)
		c.want(map[string]int64{"read": 4, "on_time": 4, "unreadable": 4}, c.run(runners.Options{}, done[until]))
	}
}

func TestKafkaTheRunnersWatermarkJudgesThoseWhoAskForIt(t *testing.T) {
	for _, step := range []any{clearStamp, moveBack} {
		c, rules := withTwoLate(t), tapRules
		rules.RunnerWatermark = true
		count(c, c.through(step, ""), rules)
		c.want(map[string]int64{"read": 5, "on_time": 5}, c.run(runners.Options{}, c.has(1)))
	}
}

func TestKafkaASourceThatIsToldTheMovedTimeGivesItsVerdicts(t *testing.T) {
	c := withTwoLate(t)
	taps, err := kafka.ReadAs(c.s, c.options(""), minutesBy(earlierTime))
	c.Check(err)
	count(c, beam.ParDo(c.s, moveBack, taps.Elements), tapRules)
	c.want(map[string]int64{"read": 5, "on_time": 3, "late": 2}, c.run(runners.Options{}, c.has(1)))
}
