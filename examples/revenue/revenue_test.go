package main

import (
	"os"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/runners"
	"github.com/tidemark-stream/tidemark/testing/windowtest"
	"github.com/tidemark-stream/tidemark/transforms"
)

func TestMain(m *testing.M) {
	runners.Init()
	os.Exit(m.Run())
}

func order(clock string, amount float64) Order {
	return Order{Placed: windowtest.At(clock), Shop: "north", Amount: amount}
}

func onTime(start, end string, orders, cents int64) transforms.Pane[Revenue] {
	return transforms.Pane[Revenue]{
		Key: "north", Window: windowtest.Window(start, end), Timing: eventtime.TimingOnTime, Revision: 1, Value: Revenue{orders, cents},
	}
}

func healed(start, end string, orders, cents int64) transforms.Pane[Revenue] {
	pane := onTime(start, end, orders, cents)
	pane.Timing, pane.Revision = eventtime.TimingReplay, 2
	return pane
}

// inBothModes runs a script by the program's own rules, as a stream and as bounded input.
func inBothModes(t *testing.T, script func(*windowtest.Test[Order]), expect func(test *windowtest.Test[Order], minutes, hours transforms.Aggregated)) {
	t.Helper()
	for name, input := range map[string]func(*windowtest.Test[Order]) (beam.Scope, beam.PCollection){
		"stream": (*windowtest.Test[Order]).Stream, "bounded": (*windowtest.Test[Order]).Bounded,
	} {
		t.Run(name, func(t *testing.T) {
			test := windowtest.New[Order](t)
			script(test)
			s, orders := input(test)
			minutes, err := transforms.Aggregate(s, orders, rules, &RevenueFn{})
			test.Must(err)
			hours, err := transforms.RollUp(s, minutes, eventtime.Tumbling(time.Hour), &RevenueFn{})
			test.Must(err)
			expect(test, minutes, hours)
			test.Run()
		})
	}
}

func TestALateOrderHealsItsMinuteAndItsHour(t *testing.T) {
	inBothModes(t, func(test *windowtest.Test[Order]) {
		test.Add(order("10:00:10", 1), order("10:12:00", 2), order("10:00:20", 4))
	}, func(test *windowtest.Test[Order], minutes, hours transforms.Aggregated) {
		windowtest.Expect(test, minutes.Results, onTime("10:00", "10:01", 1, 100), healed("10:00", "10:01", 2, 500), onTime("10:12", "10:13", 1, 200))
		windowtest.Expect(test, hours.Results, onTime("10:00", "11:00", 3, 700))
		windowtest.ExpectNone(test, minutes.Late)
	})
}

func TestAnOrderOlderThanAMonthIsSetAside(t *testing.T) {
	forgotten := order("10:00:20", 4)
	forgotten.Placed = forgotten.Placed.AddDate(0, 0, -31)
	inBothModes(t, func(test *windowtest.Test[Order]) {
		test.Add(order("10:00:10", 1), forgotten)
	}, func(test *windowtest.Test[Order], minutes, _ transforms.Aggregated) {
		windowtest.Expect(test, minutes.Results, onTime("10:00", "10:01", 1, 100))
		windowtest.ExpectLate(test, minutes.Late, forgotten)
	})
}

func TestASlowPartitionLosesNothing(t *testing.T) {
	inBothModes(t, func(test *windowtest.Test[Order]) {
		test.Partition(0).Add(order("10:00:10", 1), order("10:12:00", 2))
		test.Partition(1).Add(order("10:00:20", 4))
	}, func(test *windowtest.Test[Order], minutes, _ transforms.Aggregated) {
		windowtest.Expect(test, minutes.Results, onTime("10:00", "10:01", 2, 500), onTime("10:12", "10:13", 1, 200))
		windowtest.ExpectNone(test, minutes.Late)
	})
}

func TestAnOrderFromTheFutureMakesNoOtherLate(t *testing.T) {
	inBothModes(t, func(test *windowtest.Test[Order]) {
		test.Add(Order{Placed: time.Now().Add(time.Hour), Shop: "north"}).Add(order("10:00:10", 1))
	}, func(test *windowtest.Test[Order], minutes, _ transforms.Aggregated) {
		windowtest.Expect(test, minutes.Results, onTime("10:00", "10:01", 1, 100))
	})
}

func TestALateOrderJoinsTwoRushes(t *testing.T) {
	test := windowtest.New[Order](t)
	test.Add(order("10:00", 1), order("10:03", 2), order("11:00", 8)).Add(order("10:01:30", 4))
	s, orders := test.Stream()
	rushes, err := transforms.Aggregate(s, orders, rushRules(), &RevenueFn{})
	test.Must(err)
	retracted := func(start, end string) transforms.Pane[Revenue] {
		pane := healed(start, end, 0, 0)
		pane.Retracted = true
		return pane
	}
	joined := healed("10:00", "10:05", 3, 700)
	joined.Revision = 1
	windowtest.Expect(test, rushes.Results, onTime("10:00", "10:02", 1, 100), onTime("10:03", "10:05", 1, 200),
		retracted("10:00", "10:02"), retracted("10:03", "10:05"), joined, onTime("11:00", "11:02", 1, 800))
	test.Run()
}
