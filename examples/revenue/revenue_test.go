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

// inBothModes runs a script through the program's own transforms, as a stream and as bounded input.
func inBothModes(t *testing.T, script func(*windowtest.Test[Order]), expect func(test *windowtest.Test[Order], minutes, hours transforms.Aggregated)) {
	t.Helper()
	for name, input := range map[string]func(*windowtest.Test[Order]) (beam.Scope, beam.PCollection){
		"stream": (*windowtest.Test[Order]).Stream, "bounded": (*windowtest.Test[Order]).Bounded,
	} {
		t.Run(name, func(t *testing.T) {
			test := windowtest.New[Order](t)
			script(test)
			minutes, hours, err := revenueOf(input(test))
			test.Must(err)
			expect(test, minutes, hours)
			test.Run()
		})
	}
}

func TestAnOrderFarBehindItsPartitionIsLate(t *testing.T) {
	forgotten := order("10:00:20", 4)
	inBothModes(t, func(test *windowtest.Test[Order]) {
		test.Add(order("10:00:10", 1), order("10:12:00", 2), forgotten)
	}, func(test *windowtest.Test[Order], minutes, hours transforms.Aggregated) {
		windowtest.Expect(test, minutes.Results, onTime("10:00", "10:01", 1, 100), onTime("10:12", "10:13", 1, 200))
		windowtest.Expect(test, hours.Results, onTime("10:00", "11:00", 2, 300))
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

func TestAnOrderJustBehindCorrectsItsMinute(t *testing.T) {
	test := windowtest.New[Order](t)
	test.Add(order("10:00:10", 1), order("10:01:40", 2)).Add(order("10:00:20", 4))
	minutes, _, err := revenueOf(test.Stream())
	test.Must(err)
	corrected := onTime("10:00", "10:01", 2, 500)
	corrected.Timing, corrected.Revision = eventtime.TimingCorrection, 2
	windowtest.Expect(test, minutes.Results, onTime("10:00", "10:01", 1, 100), corrected, onTime("10:01", "10:02", 1, 200))
	test.Run()
}
