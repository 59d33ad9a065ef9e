package kafka_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/connectors/kafka"
	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/transforms"
)

func init() {
	transforms.RegisterJoin[tap, tap](matchTime, tappedTime, tappedID, tappedVersion, tapIsUndone, tappedIsUndone)
}

type tapped = transforms.Pair[tap, page]

func tapIsUndone(t tap) bool                    { return t.Time.IsZero() }
func tappedIsUndone(p tapped) bool              { return tapIsUndone(p.Left) }
func tappedTime(p tapped) time.Time             { return p.Left.Time }
func tappedID(p tapped) string                  { return p.Left.ID }
func tappedVersion(p tapped) transforms.Version { return transforms.VersionOf(p.Left.Stamp.Position) }

func matchTime(p transforms.Pair[tap, tap]) kafka.Record {
	if p.Right == nil {
		return kafka.Record{Value: []byte("none")}
	}
	return kafka.Record{Value: []byte(p.Right.Time.UTC().Format("15:04"))}
}

func tapAt(minutesAfterTen int) string {
	return fmt.Sprintf(`{"time":%q}`, ten.Add(time.Duration(minutesAfterTen)*time.Minute).Format(time.RFC3339))
}

// join joins the taps with another topic, by time alone.
func (c *counting) join(right kafka.ReadOptions, reach transforms.Reach) transforms.Joined {
	c.t.Helper()
	lefts, err := kafka.ReadAs(c.s, c.options(""), tapRules)
	c.Check(err)
	rules := transforms.Rules[tap]{Time: tapTime}
	rights, err := kafka.ReadAs(c.s, right, rules)
	c.Check(err)
	out, err := transforms.Join(c.s, lefts.Elements, rights.Elements, reach, tapRules, rules)
	c.Check(err)
	return out
}

func (c *counting) writeMatches(out transforms.Joined) {
	c.Check(kafka.Write(c.s, kafka.WriteOptions{Topic: c.Address(c.panes)}, beam.ParDo(c.s, matchTime, out.Pairs)))
}

func (c *counting) hasWritten(n int) func() bool { return func() bool { return len(c.written()) >= n } }

func onLocalRunners(t *testing.T, check func(*testing.T, runners.Options)) {
	t.Run("direct", func(t *testing.T) { check(t, runners.Options{}) })
	if !testing.Short() {
		t.Run("prism", func(t *testing.T) { check(t, runners.Options{Runner: "prism"}) })
	}
}

// The right topic's second partition is empty, and its first ends before the taps begin.
func aQuietAsOfSideHoldsNoWindowOpen(t *testing.T, on runners.Options) {
	for _, length := range []time.Duration{time.Hour, eventtime.Unlimited} {
		c := newCounting(t, 1)
		rates := c.Topic(2)
		c.Send(rates, 0, tapAt(-30))
		c.Send(c.taps, 0, tapAt(0), tapAt(0), tapAt(2))
		out := c.join(kafka.ReadOptions{Topics: []string{c.Address(rates)}}, transforms.AsOf(length))
		count(c, out.Pairs, transforms.Rules[transforms.Pair[tap, tap]]{Windows: tapRules.Windows})
		if on.StateDir != "" {
			on.StateDir = t.TempDir()
		}
		c.want(map[string]int64{"matched": 3, "read": 4, "on_time": 4}, c.run(on, c.has(2)))
	}
}

func TestKafkaAQuietAsOfSideHoldsNoWindowOpen(t *testing.T) {
	onLocalRunners(t, aQuietAsOfSideHoldsNoWindowOpen)
}

func TestKafkaAQuietAsOfSideHoldsNoWindowOpenOnFlink(t *testing.T) {
	aQuietAsOfSideHoldsNoWindowOpen(t, onFlink(t))
}

func TestKafkaAnUnlimitedAsOfSideIsReadToItsEndFirst(t *testing.T) {
	onLocalRunners(t, func(t *testing.T, on runners.Options) {
		c := newCounting(t, 1)
		rates := c.Topic(1)
		for range 5 {
			c.Send(rates, 0, tapsAt(ten.Add(time.Hour), 10_000, time.Second)...)
		}
		c.Send(rates, 0, tapAt(-1), tapAt(-2))
		c.Send(c.taps, 0, tapAt(0))
		c.writeMatches(c.join(kafka.ReadOptions{Topics: []string{c.Address(rates)}}, transforms.AsOf(eventtime.Unlimited)))
		c.run(on, c.hasWritten(1))
		c.wantWritten("09:59")
	})
}

func TestKafkaAnUnmatchedElementComesOutWhenBothTopicsAreIdle(t *testing.T) {
	c := newCounting(t, 1)
	payments := c.Topic(1)
	c.Send(payments, 0, fmt.Sprintf(`{"time":%q}`, ten.Add(-time.Millisecond).Format(time.RFC3339Nano)))
	c.Send(c.taps, 0, tapAt(0))
	c.writeMatches(c.join(kafka.ReadOptions{Topics: []string{c.Address(payments)}, IdleAfter: 100 * time.Millisecond}, transforms.Within(10*time.Millisecond)))
	c.run(runners.Options{}, c.hasWritten(1))
	c.wantWritten("none")
}

func TestKafkaAStreamJoinsATopicThatIsReadToItsEnd(t *testing.T) {
	onLocalRunners(t, func(t *testing.T, on runners.Options) {
		c := newCounting(t, 1)
		payments := c.Topic(1)
		c.Send(payments, 0, tapAt(1), tapAt(2))
		c.Send(c.taps, 0, tapAt(0), tapAt(5))
		c.writeMatches(c.join(kafka.ReadOptions{Topics: []string{c.Address(payments)}, Until: "end"}, transforms.Within(time.Hour)))
		c.run(on, c.hasWritten(2))
		c.wantWritten("10:01", "none")
	})
}

func TestKafkaATombstoneDeletesThroughALookup(t *testing.T) {
	onLocalRunners(t, func(t *testing.T, on runners.Options) {
		c, rules := newCounting(t, 1), tapRules
		pages := c.Topic(1)
		c.put(pages, 0, 0, "kept", titled("kept", "a page"))
		for _, record := range [][2]string{{"kept", tapAt(0)}, {"undone", tapAt(0)}, {"undone", ""}, {"last", tapAt(2)}} {
			c.put(c.taps, 0, 0, record[0], record[1])
		}
		rules.Deleted = tapIsUndone
		taps, err := kafka.ReadAs(c.s, c.options(""), rules)
		c.Check(err)
		table, err := kafka.ReadTable(c.s, kafka.ReadOptions{Topics: []string{c.Address(pages)}}, pageID)
		c.Check(err)
		pairs, err := transforms.Lookup(c.s, taps.Elements, table, tapID, pageID)
		c.Check(err)
		count(c, pairs, transforms.Rules[tapped]{Time: tappedTime, ID: tappedID, Version: tappedVersion, Deleted: tappedIsUndone, Windows: rules.Windows})
		c.want(map[string]int64{"matched": 1, "unmatched": 3, "read": 4, "on_time": 4}, c.run(on, c.has(1)))
		if got := c.counted(); got != 1 {
			t.Errorf("the minute has %d taps, want the one that was kept", got)
		}
	})
}
